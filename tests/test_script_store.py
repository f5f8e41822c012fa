"""Stored scripts: saving, versions, calling each other, and linked nodes."""

import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

import nodetool_jupyter as nt

from .support import CODE, OUTPUT, evaluate, script, wires

TOOLS = "import tools from '@nodetool-ai/sandbox-nodetool/js-scripts';"


@pytest.fixture
def double():
    return script("await output('out', inputs.n * 2)", ["n"], description="Twice as much", future=[1]).save("double")


def caller_of(name, **fields):
    code = (
        f"const run = await tools.run_js_script({{name: '{name}'}}); await output('out', run.error ?? run.outputs.out)"
    )
    return script(TOOLS + code, **fields)


def test_reading_makes_no_database():
    assert (nt.jsscripts.list(), "x" in nt.jsscripts, Path(".nodetool").exists()) == ([], False, False)


def test_a_script_is_found_by_id_name_and_description(double):
    assert nt.jsscripts["DOUBLE"].to_dict() == nt.jsscripts[double.id].to_dict() == double.to_dict()
    assert [[found["name"] for found in nt.jsscripts.list(query)] for query in ("twice", "%")] == [["double"], []]
    with pytest.raises(nt.ScriptError, match="Did you mean 'double'"):
        nt.jsscripts["dooble"]
    with pytest.raises(nt.ScriptConflictError, match="already a script"):
        script("", outputs=[]).save("Double")


def test_an_invalid_or_unchanged_document_makes_no_version(double):
    with pytest.raises(nt.ScriptError, match="not saved"):
        double.save(code="nothing")
    with pytest.raises(nt.ScriptError, match="only JSON"):
        double.save(tests=[{"name": "t", "inputs": {"n": b""}}])
    assert (double.save().version, double(n=2)) == (1, {"out": 4})


def test_a_save_over_a_change_made_meanwhile_is_refused(double):
    nt.jsscripts["double"].edit({"old": "* 2", "new": "* 3"})
    for change in (lambda: double.save(description="mine"), lambda: double.edit({"old": "* ", "new": "+ "})):
        with pytest.raises(nt.ScriptConflictError, match="now version 2"):
            change()
    assert double.reload()(n=1) == {"out": 3}


def test_two_kernels_lose_no_save():
    code = """
import nodetool_jupyter as nt
done = 0
while done < 25:
    counter = nt.jsscripts["counter"]
    try:
        counter.save(description=counter.document.description + "x")
        done += 1
    except nt.ScriptConflictError:
        pass
"""
    script("", outputs=[]).save("counter")
    kernels = [subprocess.Popen([sys.executable, "-c", code]) for _ in range(2)]
    assert [kernel.wait() for kernel in kernels] == [0, 0]
    assert (nt.jsscripts["counter"].document.description, nt.jsscripts["counter"].version) == ("x" * 50, 51)


@pytest.mark.parametrize(
    ("op", "message"),
    [
        ({"old": "inputs.m", "new": ""}, r"ops\[1\].*matches nothing"),
        ({"old": "out", "new": ""}, r"ops\[1\].*ambiguous"),
        ({"old": "", "new": "a"}, "not empty"),
        ({"old": "inputs.n", "new": "inputs.m"}, "not saved"),
    ],
)
def test_an_edit_applies_whole_or_not_at_all(double, op, message):
    with pytest.raises(nt.ScriptError, match=message):
        double.edit({"old": "2", "new": "3"}, op)
    assert nt.jsscripts["double"].version == 1


def test_versions(double):
    double.edit({"old": "2", "new": "3"}).snapshot("tripled")
    assert "-await output('out', inputs.n * 2)\n+await output('out', inputs.n * 3)" in double.diff(1)
    assert double.restore(1)(n=1) == {"out": 2}
    assert double.restore(3)(n=1) == {"out": 3}
    double.delete_version(2)
    listed = [(version["version"], version["label"]) for version in double.versions()]
    assert listed == [(5, "Restored version 3"), (4, "Restored version 1"), (3, "tripled"), (1, "")]
    assert nt.jsscripts.get("double", 1)(n=1) == {"out": 2}
    for version, message in ((5, "current"), (2, "no version 2")):
        with pytest.raises(nt.ScriptError, match=message):
            double.delete_version(version)


def test_a_damaged_or_newer_database_is_named_and_left_alone(double):
    path = Path(".nodetool/script-history.db")
    with closing(sqlite3.connect(path)) as db:
        db.execute("PRAGMA user_version = 99")
    with pytest.raises(nt.ScriptError, match="newer"):
        nt.jsscripts.list()
    path.write_text("not a database, " * 20)
    with pytest.raises(nt.ScriptError, match="script-history.db"):
        double.save(description="x")
    assert path.read_text().startswith("not a database")


def test_the_guest_uses_the_same_operations(double):
    before = f"""{TOOLS}
        const {{document, updated_at, id}} = await tools.get_js_script({{name: 'double'}});
        await tools.edit_js_script({{js_script_id: id, ops: [{{old: '2', new: '5'}}]}});
        const stale = await tools.save_js_script({{js_script_id: id, document, base_updated_at: updated_at}})
            .catch(String);
        const cases = [{{inputs: {{n: 1}}, expect: {{out: 5}}, expected_streamed: []}}];
        const own = await tools.save_js_script({{name: 'own', document}});
    """
    parts = [
        "stale.includes('nothing was saved')",
        "(await tools.test_js_script({name: 'double', cases})).passed",
        "(await tools.list_js_script_versions({name: 'double'})).versions.map(v => v.author)",
        "(await tools.diff_js_script_versions({name: 'double', version: 1})).includes('+await')",
        "(await tools.validate_js_script({document})).warnings[0].code",
        "(await tools.delete_js_script({name: 'double'}).catch(String)).includes('may delete only')",
        "(await tools.delete_js_script({name: 'own'})).deleted === own.id",
        "(await tools.list_js_scripts({qeury: 1}).catch(String)).includes('no argument')",
    ]
    expected = [True, 1, ["code in the sandbox", "Python"], True, "js_script_no_tests", True, True, True]
    assert evaluate(f"[{', '.join(parts)}]", before) == expected


def test_scripts_call_scripts_four_deep():
    script("await output('out', 'reached')").save("s1")
    callers = [caller_of(f"s{n}").save(f"s{n + 1}") for n in range(1, 5)]
    assert callers[2]() == {"out": "reached"}
    assert "nested 4 deep, and this is s5 → s4 → s3 → s2 → s1" in callers[3]()["out"]


def test_a_cycle_is_named():
    first = caller_of("b").save("a")
    caller_of("a").save("b")
    assert "cycle: a → b → a" in first()["out"]


def test_a_called_script_gets_only_secrets_that_it_declares_and_its_caller_has(monkeypatch):
    monkeypatch.setenv("A", "value-a")
    monkeypatch.setenv("B", "value-b")
    child = script("await output('out', await nodetool.secrets.list())", secrets=["A", "B"]).save("child")
    child.grant(secrets=["A", "B"])
    parent = caller_of("child", secrets=["A"])
    assert parent() == {"out": []}
    parent.grant(secrets="A")
    assert parent() == {"out": ["A"]}
    evaluate("await tools.edit_js_script({name: 'child', ops: [{old: 'await output', new: '1; await output'}]})", TOOLS)
    assert parent() == {"out": []}


def test_run_code_is_hermetic_and_takes_the_older_contract():
    assert nt.jsscripts.run_code("inputs.a + 1", {"a": 1}).outputs == {"output": 2}
    assert nt.jsscripts.run_code("yield {a: 1}; yield {a: 2}").by_output() == {"a": [1, 2]}
    assert "not available" in nt.jsscripts.run_code(TOOLS + "return tools.list_js_scripts()").error
    assert nt.jsscripts.test_code("return {b: 1}", [{"expect": {"b": 1}}, {"expect": {"b": 2}}]).passed == 1


def linked(wf, double):
    wf.add(OUTPUT, "out", value=wf.add(double, "js", n=1))
    return wf


def test_a_linked_node_runs_without_the_store(wf, double):
    assert linked(wf, double).nodes["js"].properties["script"] == {"id": double.id, "version": 1}
    Path(".nodetool/script-history.db").unlink()
    assert nt.Workflow.from_dict(wf.to_dict()).run()["out"] == 2


def test_a_node_stays_pinned_until_it_is_updated_and_can_be_detached(wf, double):
    linked(wf, double)
    evaluate("await tools.edit_js_script({name: 'double', ops: [{old: '2', new: '3'}]})", TOOLS)
    assert wf.run()["out"] == 2
    wf.update_script("js")
    assert (wf.run()["out"], wf.nodes["js"].properties["script"]["version"]) == (3, 2)
    wf.detach_script("js")
    double.reload().edit({"old": "3", "new": "4"})
    assert wf.run()["out"] == 3
    with pytest.raises(nt.EditError, match="not linked"):
        wf.update_script("js")


def test_a_change_of_ports_reaches_the_node_and_is_undone_in_one_step(wf, double, capsys):
    before = linked(wf, double).to_dict()
    double.save(code="await output('other', 1)", inputs=[], outputs=[{"name": "other"}])
    assert (wires(wf), wf.validate().ok, "n" in wf.nodes["js"].inputs) == (set(), True, False)
    assert "Removed the edge js.out → out.value" in capsys.readouterr().out
    wf.undo()
    assert wf.to_dict() == before


def test_a_node_whose_code_was_edited_is_not_overwritten(wf, double, capsys):
    linked(wf, double).set("js", code="await output('out', -inputs.n)")
    double.edit({"old": "2", "new": "3"})
    assert (wf.run()["out"], "keeps its other code" in capsys.readouterr().out) == (-1, True)


def test_extracting_stores_a_script_and_links_the_node(wf):
    wf.add(CODE, "js", code="await output('b', inputs.a + 1)", a=1)
    extracted = wf.extract_script("js", "increment")
    assert nt.jsscripts["increment"](a=2) == {"b": 3}
    extracted.edit({"old": "1", "new": "10"})
    assert wf.run()["js"] == 11
