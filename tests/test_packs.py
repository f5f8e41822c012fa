import datetime
import io
import json
import random
import shutil
import subprocess
import tomllib
import zipfile
from pathlib import Path

import openpyxl
import pypdf
import pytest
from pypdf.generic import DecodedStreamObject, DictionaryObject, NameObject

import nodetool_jupyter as nt
from nodetool_jupyter.cli import main
from nodetool_jupyter.sandbox import compiling

from .support import ROOT, evaluate, script

PACKS = tomllib.loads((ROOT / "nodetool_jupyter/sandbox/packs.toml").read_text())


def using(pack, expression, **inputs):
    return evaluate(f"await {pack}.{expression}", f"import {pack} from '@nodetool-ai/sandbox-{pack}';", **inputs)


def pdf_of(*texts):
    writer = pypdf.PdfWriter()
    font = {"/Type": "/Font", "/Subtype": "/Type1", "/BaseFont": "/Helvetica"}
    font = DictionaryObject({NameObject(key): NameObject(value) for key, value in font.items()})
    for text in texts:
        page, content = writer.add_blank_page(200, 200), DecodedStreamObject()
        content.set_data(f"BT /F 12 Tf 20 100 Td ({text}) Tj ET".encode())
        page.replace_contents(content)
        page[NameObject("/Resources")] = DictionaryObject(
            {NameObject("/Font"): DictionaryObject({NameObject("/F"): font})}
        )
    writer.write(file := io.BytesIO())
    return file.getvalue()


@pytest.mark.parametrize("name", PACKS)
def test_each_packs_example_gives_what_its_docs_say(name, model):
    model.replies.append("Hello")
    nt.profiles.save("local", model.profile)
    Path(".nodetool/workspace").mkdir(parents=True)
    Path(".nodetool/workspace/report.pdf").write_bytes(pdf_of("Hello", "World"))
    script("await output('slug', inputs.title.toLowerCase().replace(' ', '-'))", ["title"], ["slug"]).save("slugify")
    assert script(PACKS[name]["example"], outputs=["result"])() == {"result": PACKS[name]["gives"]}
    assert PACKS[name]["example"].strip() in nt.jsscripts.package_docs(f"@nodetool-ai/sandbox-{name}")


def test_imports_of_every_form_are_hoisted():
    before = """const early = load('1');
        import yaml, { load, "dump" as write } from '@nodetool-ai/sandbox-yaml'
        import * as all from
          "@nodetool-ai/sandbox-yaml";"""
    assert evaluate("[early, yaml.load === all.load, write(2)]", before) == [1, True, "2\n"]


def test_a_changed_pack_is_fresh_in_the_next_run():
    marking = script("import yaml from '@nodetool-ai/sandbox-yaml'; await output('out', yaml.mark); yaml.mark = 1")
    assert marking() == marking() == {"out": None}


@pytest.mark.parametrize(
    "text",
    [
        'name,price\nÅ,"1,5"\nb,007\n',
        '\ufeffname,price\r\nÅ,"1,5"\r\n\r\n,\r\nb,007',
        "name;price\nÅ;1,5\r\nb;007\n",
        "name\tprice\rÅ\t1,5\rb\t007\r",
        "sep=|\nname|price\nÅ|1,5\nb|007\n",
    ],
)
def test_csv_as_people_save_it(text):
    assert using("csv", "parse(inputs.text)", text=text) == [
        {"name": "Å", "price": "1,5"},
        {"name": "b", "price": "007"},
    ]


@pytest.mark.parametrize("seed", range(3))
def test_csv_round_trips(seed):
    rng = random.Random(seed)
    rows = [{key: "x" + "".join(rng.choices(',;"\n\r\t é', k=3)) for key in ("a", "b c")} for _ in range(30)]
    assert using("csv", "parse(await csv.stringify(inputs.rows))", rows=rows) == rows


def test_csv_keeps_every_column():
    assert using("csv", "stringify([{a: 1}, {b: {c: null}}])") == 'a,b\n1,\n,"{""c"":null}"'
    assert using("csv", "parse('a,a\\n1,2')") == [{"a": "1", "a_1": "2"}]
    assert using("csv", "parse('a\\n1;2', {header: false})") == [["a"], ["1;2"]]


PAGE = """<html><head><title> T </title><meta name="Description" content="d"><style>p{}</style></head><body>
<nav><a href="/home">Home</a></nav><article><h1>Head</h1><p>One <b>two</b>
three</p><script>x()</script><a href="https://else.example/">Else</a><img src="a.png"></article>
<video><source src="/v.mp4"></video><audio src="s.mp3"></audio></body></html>"""


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        ("toText(P)", "Home\nHead\nOne two three\nElse"),
        ("extractReadableText(P)", "Head\nOne two three\nElse"),
        ("extractMetadata(P)", {"title": "T", "description": "d", "keywords": None}),
        ("extractImages(P, 'https://a.example/b/')", ["https://a.example/b/a.png"]),
        ("extractVideos(P)", ["/v.mp4"]),
        ("extractAudio(P)", ["s.mp3"]),
        ("select(P, 'a', {limit: 1})", ["Home"]),
        (
            "extractLinks(P, 'https://a.example/b/')",
            [
                {"href": "https://a.example/home", "text": "Home", "type": "internal"},
                {"href": "https://else.example/", "text": "Else", "type": "external"},
            ],
        ),
    ],
)
def test_html(call, expected):
    assert using("html", call.replace("P", "inputs.page"), page=PAGE) == expected


def test_a_workbook_from_another_program_is_read():
    book = openpyxl.Workbook()
    for row in ([], ["when", "n", None], [datetime.datetime(2024, 1, 2), 1.5, "x"], [], [None, True]):  # noqa: DTZ001
        book.active.append(row)
    book.save(file := io.BytesIO())
    assert using("xlsx", "parse(inputs.file, {sheet: 'Sheet'})", file=file.getvalue()) == [
        {"when": "2024-01-02T00:00:00", "n": 1.5, "column_3": "x"},
        {"when": None, "n": True, "column_3": None},
    ]
    with pytest.raises(nt.ScriptError, match="Did you mean 'Sheet'"):
        using("xlsx", "parse(inputs.file, {sheet: 'sheet1'})", file=file.getvalue())


def test_a_written_workbook_holds_text_as_text():
    sheet = {
        "name": "S",
        "rows": [{"a": "=1+1", "b": 2**60}],
        "columns": [{"key": "a", "header": "A", "width": 30}, "b"],
    }
    content = using("xlsx", "write([inputs.sheet])", sheet=sheet | {"styles": [{"range": "A1:B1", "bold": True}]})
    read = openpyxl.load_workbook(io.BytesIO(content))["S"]
    assert [(cell.value, cell.data_type) for cell in read[2]] == [("=1+1", "s"), (str(2**60), "s")]
    assert (read["A1"].value, read["B1"].font.bold, read.column_dimensions["A"].width) == ("A", True, 30)


def test_pdf_pages():
    assert using("pdf", "extractPages(inputs.file)", file=pdf_of("a", "b"))[1] == {
        "index": 1,
        "pageNumber": 2,
        "text": "b",
    }


def test_a_zip_that_inflates_too_far_is_refused():
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("zeros", bytes(51 << 20))
    with pytest.raises(nt.ScriptError, match="Zip limit"):
        using("zip", "unzip(inputs.file)", file=file.getvalue())


@pytest.mark.parametrize(
    ("pack", "call", "message"),
    [
        ("csv", "parse('a,b\\n1,2,3')", "data row 1 has 3 cells"),
        ("csv", "parse('a,b\\n1,\"2')", "line 2"),
        ("csv", "parse(null)", "takes text, not null"),
        ("xml", "parse('<a><b></a>')", "line 1 of the XML"),
        ("xlsx", "parse(fromHex('00'))", "not an .xlsx file"),
        ("pdf", "extractText(fromHex('00'))", "pdf.pages"),
        ("pdf", "extractText('a.pdf')", "bytes"),
        ("zip", "unzip(fromHex('00'))", "not a zip file"),
        ("csv", "parse('a', {dynamicTyping: true})", "no option"),
        ("xlsx", "write([{rows: [{a: 1}], columns: ['A']}])", "Did you mean 'a'"),
        ("rrule", "rrulestr('DTSTART;TZID=Europe/Paris:20240101T090000\\nRRULE:FREQ=DAILY;COUNT=1').all()", "Intl"),
    ],
)
def test_bad_input_is_an_error(pack, call, message):
    with pytest.raises(nt.ScriptError, match=message):
        using(pack, call)


@pytest.mark.skipif(not shutil.which("npm"), reason="needs npm, which the dev extra brings")
def test_an_npm_library_is_compiled_and_imported(tmp_path, monkeypatch, capsys):
    library = tmp_path / "library"
    library.mkdir()
    package = {"name": "twice", "version": "1.2.3", "scripts": {"postinstall": f"touch {tmp_path / 'ran'}"}}
    (library / "package.json").write_text(json.dumps(package))
    (library / "index.js").write_text("module.exports = (n) => 2 * n; module.exports.host = new URL('http://a').host;")
    subprocess.run(["npm", "pack", "--silent", "--ignore-scripts"], cwd=library, check=True, capture_output=True)
    # Local copies stand in for the registry.
    sources = {"twice": str(library / "twice-1.2.3.tgz"), "esbuild": str(ROOT / "js/node_modules/esbuild")}
    npm = compiling._npm
    monkeypatch.setattr(
        compiling, "_npm", lambda *given: npm(*(sources.get(a, a) if "install" in given else a for a in given))
    )
    doubling = script("import twice, {host} from 'twice'; await output('out', [twice(2), host])")
    assert "packs compile twice" in doubling.run().error
    assert main(["packs", "compile", "twice"]) == 0
    assert (doubling(), (tmp_path / "ran").exists()) == ({"out": [4, "a"]}, False)
    assert main(["packs", "list"]) == 0
    assert "twice 1.2.3" in capsys.readouterr().out
    assert main(["packs", "compile", "../library"]) == 1


def test_a_damaged_zip_is_refused():
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("a", "amount=100")
    with pytest.raises(nt.ScriptError, match="CRC"):
        using("zip", "unzip(inputs.file)", file=file.getvalue().replace(b"=100", b"=900"))


@pytest.mark.parametrize("rows", [[{"a": "1"}, {"a": ""}, {"a": '\n""\n'}], [{"a": "", "b": ""}, {"a": "1", "b": ""}]])
def test_a_record_of_empty_cells_survives_csv(rows):
    assert using("csv", "parse(await csv.stringify(inputs.rows))", rows=rows) == rows


def test_a_table_stays_a_table_in_markdown():
    page = "<table><thead><tr><th>a</th><th>b</th></tr></thead><tr><td>1|2</td><td></td></tr></table>"
    assert using("html", "toMarkdown(inputs.page)", page=page) == "| a | b |\n| --- | --- |\n| 1\\|2 |  |"


def test_select_returns_every_match_by_default():
    assert using("html", "select(inputs.page, 'li')", page="<li>a" * 1200) == ["a"] * 1200


def test_a_large_page_fits_the_default_memory():
    page = "<table>" + "<tr><td>a</td><td>12</td></tr>" * 30_000
    assert using("html", "select(inputs.page, 'td', {limit: 2})", page=page) == ["a", "12"]
