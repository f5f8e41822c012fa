import datetime
import json

import pandas as pd
import pytest
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

import nodetool_jupyter as nt

from .support import script

SLUGIFY = 'await output("slug", inputs.title.toLowerCase().replace(/\\W+/g, "-"));\n'


@pytest.fixture
def shell(tmp_path):
    shell = InteractiveShell(config=Config({"HistoryManager": {"enabled": False}}), ipython_dir=str(tmp_path))
    shell.run_line_magic("load_ext", "nodetool_jupyter")
    shell.run_cell_magic("jsscript", "slugify --in title:str --out slug:str", SLUGIFY)
    return shell


def test_jsscript_defines_a_callable_script(shell):
    slugify = shell.user_ns["slugify"]
    assert slugify(title="A B") == {"slug": "a-b"}
    assert repr(slugify) == "<Script slugify(title: str) → slug: str>"
    with pytest.raises(nt.ScriptError, match="'title' takes str"):
        slugify(title=3)


def test_jsscript_takes_several_ports_a_timeout_and_a_description(shell):
    line = "add --in a:int b:int --in c --out sum:list[int] --timeout 2 --description 'costs $5 {x}'"
    added = shell.run_cell_magic("jsscript", line, 'await output("sum", [inputs.a + inputs.b + inputs.c])')
    record = added.to_dict()
    assert (record["timeoutSeconds"], record["description"], added(a=1, b=2, c=3)) == (2, "costs $5 {x}", {"sum": [6]})


@pytest.mark.parametrize(
    ("line", "code", "message"),
    [
        ("slugify --out a", "let ok;\nlet x = ;", r"Syntax error.*line 2, column 9"),
        ("slugify --out a", 'await output("a", (1)', "Unexpected end"),
        ("slugify", "} {", "Unexpected"),
        ("slugify --in title --out a", 'await output("a", title)', "Did you mean inputs.title"),
        ("slugify --in title --out a", 'await output("a", inputs.titel)', "Did you mean 'title'"),
        ("slugify --out a", 'await output("b", 1)', "'b' is not declared"),
        ("slugify --out a", "return {a: 1}", "cannot give values by return"),
        ("slugify --in my-port", "1", "not a name"),
        ("slugify --in a:strr", "inputs.a", "Did you mean 'str'"),
        ("slugify --timeout 500", "1", "at most 120"),
        ("slugify --bogus", "1", "unrecognized"),
        ("not-a-name", "1", "Python variable"),
    ],
)
def test_an_invalid_cell_raises_and_leaves_the_old_script(shell, line, code, message):
    with pytest.raises(nt.ScriptError, match=message):
        shell.run_cell_magic("jsscript", line, code)
    assert shell.user_ns["slugify"](title="A B") == {"slug": "a-b"}


@pytest.mark.parametrize(
    "cases",
    [
        "- name: spaces\n  inputs: {title: Hello World}\n  expect: {slug: hello-world}",
        '[\n\t{"name": "spaces", "inputs": {"title": "A B"}, "expect": {"slug": "a-b"}}]',
        "- {name: spaces, inputs: {title: no}, expect: {slug: no}}",
        "- {name: spaces, inputs: {title: 2024-01-02}, expect: {slug: 2024-01-02}}",
    ],
)
def test_jstest_runs_and_saves_cases(shell, cases):
    assert repr(shell.run_cell_magic("jstest", "slugify", cases)) == "PASS  spaces\n1 passed, 0 failed"
    shell.run_cell_magic("jsscript", "slugify --in title:str --out slug:str", 'await output("slug", inputs.title + 1)')
    assert shell.user_ns["slugify"].test().failed == 1


@pytest.mark.parametrize(
    ("cases", "message"),
    [
        ("- {name: a, inputs: {title: A}, expect: {slug: b}}", "FAIL  a\n +slug: expected 'b', got 'a'"),
        ("- {name: a}", "TypeError"),
        ("- {name: a, inputs: {title: A}, expects: {slug: b}}", "Did you mean 'expect'"),
        ("- {name: a, inputs: {title: A}, expect: {slog: a}}", "output 'slog'"),
        ("- name: a\n inputs: {", "line 2"),
        ("just text", "list of cases"),
        ("- {expect: {slug: a}, expect: {}}", "repeats the key"),
    ],
)
def test_jstest_raises_on_a_failing_or_faulty_case(shell, cases, message):
    with pytest.raises(nt.ScriptError, match=message):
        shell.run_cell_magic("jstest", "slugify", cases)


def test_tests_compare_structure_and_streams():
    emitting = script('await emit("row", 1); await output("out", {a: 1, b: true})', outputs=["row", "out"])
    report = emitting.test(
        [
            {"name": "key order", "expect": {"out": {"b": True, "a": 1.0}}},
            {"name": "true is not 1", "expect": {"out": {"a": 1, "b": 1}}},
            {"name": "too few", "expectedStreamed": []},
            {"name": "wrong item", "expectedStreamed": [{"name": "row", "value": 2}]},
        ]
    )
    assert [[m.output for m in case.mismatches] for case in report.results] == [
        [],
        ["out"],
        ["streamed"],
        ["streamed[0]"],
    ]
    assert (report.ok, report.passed, report.failed) == (False, 1, 3)


def test_a_document_round_trips_in_each_of_its_wrappings():
    record = {"schemaVersion": 1, "code": "", "future": [1]}
    for wrapped in (record, {"name": "n", "document": record}, {"document": json.dumps(record)}):
        assert nt.Script.from_dict(wrapped).to_dict() == record
    with pytest.raises(nt.ScriptError, match="schemaVersion and code"):
        nt.Script.from_dict({"code": ""})


def define(shell, code, line="slugify --in title:str --out slug:str"):
    return shell.run_cell_magic("jsscript", line, code)


CASE = "- {name: a, inputs: {title: A B}, expect: {slug: a-b}}"
UPPER = 'await output("slug", inputs.title.toUpperCase())'


def test_running_every_cell_again_makes_no_version_and_leaves_the_workflow(shell, capsys):
    def run_all():
        wf = nt.Workflow.open("a.workflow.json", create=True)
        wf.add(define(shell, SLUGIFY), "slug", title="A B")
        shell.run_cell_magic("jstest", "slugify", CASE)
        wf.close()
        return wf.path.read_bytes(), nt.jsscripts["slugify"].version

    first = run_all()
    del shell.user_ns["slugify"]
    assert (run_all(), capsys.readouterr().out) == (first, "")


def test_a_changed_cell_updates_linked_nodes_undoably(shell, wf):
    wf.add(shell.user_ns["slugify"], "slug", title="a b")
    shell.run_cell_magic("jstest", "slugify", CASE)
    define(shell, UPPER)
    assert wf.run()["slug"] == "A B"
    wf.undo()
    assert wf.run()["slug"] == "a-b"


def test_tests_that_no_longer_fit_are_reported_and_kept(shell, capsys):
    shell.run_cell_magic("jstest", "slugify", CASE)
    changed = define(shell, 'await output("slug", inputs.text)', "slugify --in text --out slug")
    assert "warning: Test 'a' names the input 'title'" in capsys.readouterr().out
    assert (changed(text="x"), len(changed.document.tests)) == ({"slug": "x"}, 1)


def test_a_cell_that_replaces_a_version_from_elsewhere_says_so(shell, capsys):
    nt.jsscripts["slugify"].save(code=UPPER)
    assert define(shell, f"// changed\n{SLUGIFY}").version == 3
    assert "replaced version 2, made by Python. That version is kept" in capsys.readouterr().out
    shell.run_line_magic("jsscript", "restore slugify 2")
    assert shell.user_ns["slugify"](title="a") == {"slug": "A"}


def test_run_takes_notebook_variables_and_prints_logs(shell, capsys):
    line = "loud --in title --out slug --run"
    with pytest.raises(nt.ScriptError, match="no variable 'title'"):
        define(shell, UPPER, line)
    shell.user_ns["title"] = "a"
    assert define(shell, f"console.log('hi'); {UPPER}", line).outputs == {"slug": "A"}
    assert capsys.readouterr().out == "hi\n"


def test_a_flag_grants_while_the_cell_has_it(shell, monkeypatch, tmp_path):
    monkeypatch.setenv("TOKEN", "abc")
    (tmp_path / "a.txt").write_text("d")
    code = 'await output("a", await getSecret("TOKEN") + await workspace.read("../../a.txt"))'
    assert define(shell, code, "reader --out a --secret TOKEN --grant folder:.")() == {"a": "abcd"}
    assert "outside the workspace" in define(shell, code, "reader --out a --secret TOKEN").run().error
    with pytest.raises(nt.NodetoolError, match="--grant takes"):
        define(shell, code, "reader --out a --grant everything")


def test_the_line_magics(shell):
    def magic(line):
        return shell.run_line_magic("jsscript", line)

    shell.run_cell_magic("jstest", "slugify", CASE)
    shell.user_ns["word"] = "C"
    assert repr(magic("list")).splitlines()[1].split()[:2] == ["slugify", "2"]
    assert repr(magic("show slugify 1")) == f"%%jsscript slugify --in title:str --out slug:str\n{SLUGIFY.strip()}"
    assert magic('run slugify title=word + " D"').outputs == {"slug": "c-d"}
    assert magic("test slugify").passed == shell.run_line_magic("jstest", "slugify").passed == 1
    assert (len(magic("versions slugify")), "+tests" in magic("diff slugify 1")) == (2, True)
    for line, message in (
        ("show nope", "no script"),
        ("run slugify A B", "as in a Python call"),
        ("explode", "choose"),
    ):
        with pytest.raises(nt.ScriptError, match=message):
            magic(line)


def test_a_script_is_still_defined_where_it_cannot_be_stored(shell, tmp_path, capsys):
    (tmp_path / "other").mkdir()
    (tmp_path / "other" / ".nodetool").touch()
    with nt.Project(tmp_path / "other").activate():
        assert define(shell, UPPER)(title="a") == {"slug": "A"}
    assert "not stored" in capsys.readouterr().out


def test_markup_stays_text_in_every_result():
    markup = "<img src=x onerror=alert(1)>"
    code = f"console.log('{markup}'); await output('out', '{markup}'); // {markup}"
    made = script(code, description=markup, tests=[{"name": markup, "expect": {"out": markup * 9}}]).save(markup)
    made.edit({"old": "// ", "new": "//"})
    failing = script(f"await output('out', 1); throw '{markup}'")
    shown = [
        made,
        made.run(),
        made.test(),
        made.diff(1),
        nt.jsscripts,
        failing.run(),
        script(f"'{markup}' x").validate(),
    ]
    assert all("&lt;img" in page and "<img" not in page for page in (value._repr_html_() for value in shown))


def test_a_long_mismatch_is_shown_as_a_diff():
    rows = [{"n": n} for n in range(5000)]
    case = {"inputs": {"x": rows}, "expect": {"out": [*rows[:4000], {"n": -1}, *rows[4001:]]}}
    text = repr(script("await output('out', inputs.x)", ["x"]).test([case]))
    assert ('-    "n": -1' in text, '+    "n": 4000' in text, len(text) < 1000) == (True, True, True)


def test_typed_inputs_are_judged_by_what_the_body_sees():
    ports = [{"name": "a", "type": "str"}, {"name": "b", "type": "list[int]"}]
    typed = nt.Script.from_dict({"schemaVersion": 1, "code": "", "inputs": ports})
    for inputs in ({"a": datetime.date(2024, 1, 2)}, {"a": float("nan")}, {"a": pd.NA}, {"b": pd.Series([1])}):
        assert typed.run(inputs).ok
    for inputs in ({"a": 1}, {"b": 1}, {"b": ["1"]}):
        assert "takes" in typed.run(inputs).error


def test_a_cell_that_is_changed_back_before_a_restart_reaches_its_node(shell):
    wf = nt.Workflow.open("a.workflow.json", create=True)
    wf.add(define(shell, SLUGIFY), "slug", title="a b")
    define(shell, UPPER)
    wf.close()
    again = define(shell, SLUGIFY)
    wf = nt.Workflow.open("a.workflow.json")
    wf.add(again, "slug", title="a b")
    assert wf.run()["slug"] == "a-b"
