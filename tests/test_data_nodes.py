"""Tables, files, HTTP, text, workflows as nodes, and nodes from packages."""

import csv
import json
import random
import sys
from pathlib import Path

import pandas as pd
import pytest

import nodetool_jupyter as nt
from nodetool_jupyter.nodes import plugins, strings

from .support import OUTPUT, PROMPT, edge, greeting, node, serving, workflow

READ_CSV, WRITE_CSV = "notebook.files.ReadCSV", "notebook.files.WriteCSV"
FOR_EACH, REQUEST = "nodetool.control.ForEach", "notebook.http.Request"


def only(kind, **values):
    wf = nt.Workflow()
    wf.add(kind, "out", **values)
    return wf.run()["out"]


def test_rows_go_out_of_a_csv_and_into_each_format(wf):
    Path("in.csv").write_text("zip,n,word,big,ok\n007,1,NA,12345678901234567890,true\n010,,=1+1,5,false\n")
    rows = wf.add("nodetool.data.ForEachRow", dataframe=wf.add(READ_CSV, path="in.csv"))
    record = wf.add("notebook.data.Record", row=rows, loud=wf.add("nodetool.text.ToUppercase", text=rows["zip"]))
    table = wf.add("notebook.data.ToDataFrame", rows=record)
    for kind, path in (("CSV", "o.csv"), ("JSON", "o.jsonl"), ("Parquet", "o.parquet")):
        wf.add(f"notebook.files.Write{kind}", data=table, path=path)
    assert "got a ' in front" in wf.run().notes[0]
    first = {"zip": "007", "n": 1, "word": "NA", "big": "12345678901234567890", "ok": True, "loud": "007"}
    assert only("notebook.files.ReadJSON", path="o.jsonl")[0] == first
    assert only("notebook.files.ReadParquet", path="o.parquet").to_dict("records")[0] == first
    assert Path("o.csv").read_text().splitlines()[2] == "010,,'=1+1,5,false,010"


@pytest.mark.parametrize("seed", range(30))
def test_any_text_survives_a_csv_file(seed):
    rng = random.Random(seed)
    names = [f"c{number}" for number in range(rng.randint(2, 4))]
    rows = [["x" + "".join(rng.choices(" ,;\t|\"\n\r'é\u2028", k=rng.randrange(5))) for _ in names] for _ in range(6)]
    with Path("t.csv").open("w", newline="", encoding=rng.choice(["utf-8", "utf-8-sig"])) as file:
        csv.writer(file, delimiter=rng.choice(",;\t|")).writerows([names, *rows[:3], [], *rows[3:]])
    assert only(READ_CSV, path="t.csv").to_dict("list") == {
        name: [row[at] for row in rows] for at, name in enumerate(names)
    }


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"a,b\n1,2\n1,2,3\n", "line 3: it has 3 cells"),
        (b'a,b\n1,"x\n2,3\n', "line 2: a quote is not closed"),
        (b"a,b\n1,\x81\x40\n", "not UTF-8, UTF-16 or Windows-1252 text"),
        (b"a,a\n1,2\n", "two columns are named 'a'"),
        (b"a,b;c\n", "could be ',' or ';'"),
        (b"\n\n", "is empty"),
    ],
)
def test_a_csv_that_cannot_be_read_names_the_cause(content, message):
    Path("t.csv").write_bytes(content)
    with pytest.raises(nt.RunError, match=message):
        only(READ_CSV, path="t.csv")


def test_a_stream_does_not_overwrite_one_file(wf):
    Path("o.csv").write_text("kept")
    wf.add(WRITE_CSV, data=wf.add(FOR_EACH, input_list=[[{"a": 1}], [{"a": 2}]]), path="o.csv")
    assert ("more than once" in wf.start().wait().error, Path("o.csv").read_text()) == (True, "kept")
    saving = nt.Workflow()
    saving.add("nodetool.text.SaveText", "out", text=saving.add(FOR_EACH, input_list=["a", "b"]), name="%Y.txt")
    assert [path.read_text() for path in saving.run()["out"]] == ["a", "b"]


def test_a_path_from_a_file_needs_a_grant_and_a_typed_one_does_not():
    Path("docs").mkdir()
    Path("docs/a.TXT").write_text("A")
    Path("docs/.b.txt").write_text("B")
    Path("private.txt").write_text("P")
    Path("docs/link.txt").symlink_to("../private.txt")
    nodes = [
        node("in", "nodetool.input.FolderPathInput", value="docs"),
        node("ls", "notebook.files.ListFiles", pattern="*.txt"),
    ]
    wf = workflow(
        [*nodes, node("out", "notebook.files.ReadText")], [edge("in.output", "ls.folder"), edge("ls.path", "out.path")]
    )
    with pytest.raises(nt.RunError, match=r'outside the workspace.*wf.grant\("ls", folders='):
        wf.run()
    assert wf.run({"in": "docs"})["out"] == ["A"]
    wf.grant("ls", folders="docs")
    assert wf.run()["out"] == ["A"]
    wf.revoke()
    wf.set("in", value="docs")
    assert wf.run()["out"] == ["A"]
    wf.set("out", path=wf.add(PROMPT, prompt="docs/../private.txt"))
    assert "outside the workspace" in wf.start().wait().error
    with pytest.raises(nt.RunError, match="no grant covers"):
        only("notebook.files.WriteJSON", data=1, path="home/grants.json")


def test_a_request_escapes_its_values_and_needs_its_grants(wf, monkeypatch):
    monkeypatch.setenv("TOKEN", "a-long-secret-value")

    def answer(request):
        echo = {"path": request.path, "auth": request.headers["Authorization"], "body": json.loads(request.body)}
        return (
            404 if "missing" in request.path else 200,
            {"Content-Type": "application/json"},
            json.dumps(echo).encode(),
        )

    with serving(answer) as url:
        values = {
            "method": "POST",
            "query": {"q": "a&b"},
            "body": {"n": 1},
            "headers": {"Authorization": "Bearer {{ TOKEN }}"},
        }
        wf.add(REQUEST, "out", url=url + "/items/{{ id }}", secrets=["TOKEN"], id="../x?y", **values)
        wf.grant("out", secrets="TOKEN")
        assert "private address" in wf.start().wait().error
        wf.grant("out", local_network=True)
        assert wf.run()["out"] == {"path": "/items/..%2Fx%3Fy?q=a%26b", "auth": "Bearer [TOKEN]", "body": {"n": 1}}
        wf.set("out", id="missing")
        assert "answered 404" in wf.start().wait().error
        wf.set("out", url=url + "/other")
        assert "not granted" in wf.start().wait().error


def test_a_workflow_is_a_node(wf):
    inner = wf.add(greeting(nt.Workflow()), "inner", name=wf.add(FOR_EACH, input_list=["a", "b"]))
    wf.add(OUTPUT, "out", value=inner)
    assert (wf.run()["out"], inner.outputs) == (["A!", "B!"], {"greeting": "any"})

    @nt.node
    def shout(text: str):
        raise ValueError(text)

    assert wf.stale == ["inner", "out"]
    assert wf.start().wait().error == "Node 'inner' failed: Node 'loud' failed: ValueError: a"


def test_a_package_adds_nodes_by_entry_point(monkeypatch, tmp_path):
    Path("acme-1.dist-info").mkdir()
    Path("acme-1.dist-info/entry_points.txt").write_text(
        f"[{plugins.GROUP}]\nacme.text = acme_nodes:NODES\nbad = absent:x\n"
    )
    Path("acme-1.dist-info/METADATA").write_text("Name: acme\nVersion: 1\n")
    Path("acme_nodes.py").write_text("def mirror(text: str) -> str:\n    return text[::-1]\nNODES = [mirror]")
    monkeypatch.syspath_prepend(tmp_path)
    plugins.load_plugins.cache_clear()
    with pytest.warns(UserWarning, match="absent:x cannot be loaded"):
        assert only("acme.text.mirror", text="ab") == "ba"
    del sys.modules["acme_nodes"]


def test_a_column_that_is_not_there_is_named(wf):
    rows = wf.add("nodetool.data.ForEachRow", dataframe=wf.add("nodetool.input.DataframeInput", "table"))
    wf.add(OUTPUT, value=rows["txt"])
    with pytest.raises(nt.RunError, match="Did you mean 'text'"):
        wf.run({"table": pd.DataFrame({"text": ["a"]})})


TEXT_CASES = {
    "ToString": ({"value": [1, None]}, "[1, null]"),
    "Replace": ({"text": "aba", "old": "a", "new": "$&"}, "$&b$&"),
    "Split": ({"text": "a,b"}, ["a", "b"]),
    "Extract": ({"text": "abcd", "start": 1, "end": 3}, "bc"),
    "Slice": ({"text": "abcd", "step": -1}, "dcba"),
    "Chunk": ({"text": "a b c d e", "length": 3, "overlap": 1}, ["a b c", "c d e"]),
    "ExtractRegex": ({"text": "A-12", "regex": r"(?<l>a)-(\d+)", "ignorecase": True}, ["A", "12"]),
    "FindAllRegex": ({"text": "a1 b2", "regex": r"(\w)\d"}, ["a1", "b2"]),
    "RegexMatch": ({"text": "a1 b2", "pattern": r"(\w)\d", "group": 1}, ["a", "b"]),
    "RegexReplace": ({"text": "a1 b2", "pattern": r"(\w)(\d)", "replacement": r"$2\1$&", "count": 1}, "1aa1 b2"),
    "RegexSplit": ({"text": "a1b2c", "pattern": r"\d", "maxsplit": 1}, ["a", "b2c"]),
    "RegexValidate": ({"text": "a1", "pattern": r"^\d"}, False),
    "ParseJSON": ({"text": '{"a": 1}'}, {"a": 1}),
    "ExtractJSON": (
        {"text": '{"a": [{"n": 1}, {"b": {"n": 2}}]}', "json_path": "$['a'][*]..n", "find_all": True},
        [1, 2],
    ),
    "Compare": ({"text_a": "a", "text_b": "B", "case_sensitive": False}, "less"),
    "Equals": ({"text_a": " a", "text_b": "a", "trim_whitespace": True}, True),
    "ToUppercase": ({"text": "é"}, "É"),
    "ToLowercase": ({"text": "É"}, "é"),
    "ToTitlecase": ({"text": "it's OK"}, "It's Ok"),
    "CapitalizeText": ({"text": "aB"}, "Ab"),
    "StartsWith": ({"text": "ab", "prefix": "b"}, False),
    "EndsWith": ({"text": "ab", "suffix": "b"}, True),
    "Contains": ({"text": "ab", "search_values": ["a", "c"], "match_mode": "all"}, False),
    "TrimWhitespace": ({"text": " a ", "trim_end": False}, "a "),
    "CollapseWhitespace": ({"text": " a  b\nc", "preserve_newlines": True}, "a b\nc"),
    "IsEmpty": ({"text": " "}, True),
    "RemovePunctuation": ({"text": "a, b!"}, "a b"),
    "StripAccents": ({"text": "café 한"}, "cafe 한"),
    "Slugify": ({"text": " Café au_lait! "}, "cafe-au-lait"),
    "HasLength": ({"text": "abc", "min_length": 1, "max_length": 2}, False),
    "TruncateText": ({"text": "abcdef", "max_length": 4, "ellipsis": "…"}, "abc…"),
    "PadText": ({"text": "a", "length": 4, "pad_character": "-", "direction": "both"}, "-a--"),
    "Length": ({"text": "a b\nc", "measure": "words"}, 3),
    "IndexOf": ({"text": "aXax", "substring": "x", "case_sensitive": False}, 1),
    "SurroundWith": ({"text": "a", "prefix": "(", "suffix": ")"}, "(a)"),
    "Join": ({"strings": ["a", 1], "separator": "+"}, "a+1"),
}


@pytest.mark.parametrize("name", [kind.name for kind in strings.TYPES])
def test_a_removed_text_node_loads_and_runs(name):
    values, expected = TEXT_CASES[name.rpartition(".")[2]]
    assert workflow([node("out", name, **values)]).run()["out"] == expected


def test_an_empty_cell_of_a_single_column_is_a_row_and_a_blank_line_is_not(wf):
    Path("one.csv").write_text('text\na\n""\n\nb\n')
    wf.add("notebook.files.ReadCSV", "read", path="one.csv")
    assert wf.run()["read"]["text"].fillna("missing").tolist() == ["a", "missing", "b"]
