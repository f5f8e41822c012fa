"""Replaced code becomes a version, unchanged cells revert nothing, and every handle sees the latest version."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

import nodetool_jupyter as nt
from nodetool_jupyter.cli import main
from nodetool_jupyter.core.loop import run_blocking
from nodetool_jupyter.testing import Call, edit
from nodetool_jupyter.widgets import script_panel

from .support import CODE, OUTPUT, script

CODE_PATH, DATABASE_PATH = Path("scripts/scale.js"), Path(".nodetool/script-history.db")


def create_code(factor):
    return f'await output("out", inputs.n * {factor});'


@pytest.fixture
def shell():
    return start_shell()


def start_shell():
    shell = InteractiveShell(config=Config({"HistoryManager": {"enabled": False}}), ipython_dir=str(Path.cwd()))
    shell.run_line_magic("load_ext", "nodetool_jupyter")
    return shell


def run_cell(shell, factor, options=""):
    return shell.run_cell_magic("jsscript", f"scale --in n --out out {options}", create_code(factor))


def open_workflow():
    return nt.Workflow.open("a.workflow.json", create=True)


@pytest.fixture
def wf(shell):
    wf = open_workflow()
    wf.add(run_cell(shell, 2), "js", n=1)
    return wf


def type_code(wf, code, id="js"):
    with wf._store.edit("Edit value", "canvas") as canvas_edit:
        canvas_edit.set(id, {"code": code})


def use_panel(wf, action, **request):
    return run_blocking(script_panel.carry_out(wf._store, action, {"node": "js", **request}))


def get_announced_codes(text):
    return [nt.jsscripts.get(name, int(number)).code for name, number in re.findall(r'get\("(.+?)", (\d+)\)', text)]


def set_in_transaction(wf, shell, model):
    with wf.transaction():
        wf.set("js", code=create_code(3))


def replace_by_agent(wf, shell, model):
    ops = [{"old": "* 2", "new": "* 3"}]
    setting = edit({"op": "set", "id": "js", "properties": {"code": create_code(3)}})
    model.replies += [Call("edit_js_script", {"name": "scale", "ops": ops}), setting, "Done."]
    task = nt.Agent(wf, model.profile).ask("Change the factor")
    assert (task.status, nt.jsscripts["scale"].code) == ("completed", create_code(3))
    print(*task.changes)


def replace_on_disk(wf, shell, model):
    path = wf.save()
    path.write_text(path.read_text().replace("* 9", "* 33"))
    assert wf.run()["js"] == 33


def delete_on_canvas(wf, shell, model):
    wf.editor.refresh()
    wf.editor.handle("delete", {"nodes": ["js"], "edges": []})
    wf.editor.refresh()
    print(*wf._saver.notices.undismissed)


ROUTES = {
    "add another script": lambda wf, shell, model: wf.add(script(create_code(3), ["n"]).save("other"), "js", n=1),
    "add another type": lambda wf, shell, model: wf.add("nodetool.constant.String", "js"),
    "set": lambda wf, shell, model: wf.set("js", code=create_code(3)),
    "patch": lambda wf, shell, model: wf.patch({"js": {"data": {"code": create_code(3)}}}),
    "update_script": lambda wf, shell, model: wf.update_script("js"),
    "remove": lambda wf, shell, model: wf.remove("js"),
    "use version": lambda wf, shell, model: print(use_panel(wf, "script_use", version=1)),
    "transaction": set_in_transaction,
    "agent": replace_by_agent,
    "disk": replace_on_disk,
    "canvas": delete_on_canvas,
}


@pytest.mark.parametrize("route", ROUTES)
def test_edited_code_becomes_an_announced_version_by_every_route(wf, shell, model, capsys, route):
    type_code(wf, create_code(8))
    type_code(wf, create_code(9))
    assert len(nt.jsscripts.versions("scale")) == 1
    ROUTES[route](wf, shell, model)
    assert create_code(9) in get_announced_codes(capsys.readouterr().out)
    assert "* 9" not in json.dumps(wf.to_dict()) + CODE_PATH.read_text()


def test_code_of_an_unlinked_node_is_kept_without_creating_a_script(capsys):
    wf = open_workflow()
    wf.add(CODE, "js", code=create_code(2), n=1)
    type_code(wf, create_code(9))
    wf.add(CODE, "js", code=create_code(3), n=1)
    assert get_announced_codes(capsys.readouterr().out) == [create_code(9)]
    wf.set("js", code=create_code(9))
    wf.set("js", code=create_code(3))
    assert (len(nt.jsscripts.versions("a.js")), nt.jsscripts.list(), Path("scripts").exists()) == (2, [], False)
    assert nt.jsscripts.restore("a.js", 1)(n=1) == {"out": 9}


def test_edit_is_refused_if_the_replaced_code_cannot_be_stored(wf, capsys):
    type_code(wf, create_code(9))
    DATABASE_PATH.write_text("not a database, " * 20)
    with pytest.raises(nt.EditError, match="cannot be stored first"):
        wf.set("js", code=create_code(3))
    assert (wf.run()["js"], "not compared with their scripts" in capsys.readouterr().out) == (9, True)


NEWER_VERSIONS = {
    "panel": lambda wf: (type_code(wf, create_code(5)), use_panel(wf, "script_save")),
    "file": lambda wf: CODE_PATH.write_text(create_code(5)),
    "handle": lambda wf: nt.jsscripts["scale"].save(code=create_code(5)),
    "kernel": lambda wf: subprocess.run(
        [sys.executable, "-c", f"import nodetool_jupyter as nt; nt.jsscripts['scale'].save(code={create_code(5)!r})"]
    ),
}


@pytest.mark.parametrize("route", NEWER_VERSIONS)
def test_every_handle_and_linked_node_runs_a_newer_version(wf, shell, route):
    variable, pinned = shell.user_ns["scale"], nt.jsscripts.get("scale", 1)
    wf.add(variable, "second", n=10)
    shell.run_cell_magic("jstest", "scale", "- {inputs: {n: 1}, expect: {out: 2}}")
    NEWER_VERSIONS[route](wf)
    assert (variable(n=1), variable.code, variable.version) == ({"out": 5}, create_code(5), 3)
    assert (shell.run_line_magic("jsscript", "run scale n=1").outputs, pinned(n=1)) == ({"out": 5}, {"out": 2})
    with pytest.raises(nt.ScriptError, match="expected 2, got 5"):
        shell.run_line_magic("jsscript", "test scale")
    assert dict(wf.run()) == {"js": 5, "second": 50}


@pytest.mark.parametrize("has_history", [True, False])
@pytest.mark.parametrize("route", ["panel", "file"])
def test_unchanged_cell_keeps_a_newer_version_and_a_changed_cell_replaces_it(wf, shell, capsys, route, has_history):
    NEWER_VERSIONS[route](wf)
    wf.close()
    if not has_history:
        DATABASE_PATH.unlink()
    wf = open_workflow()
    for _ in range(2):
        wf.add(run_cell(shell, 2), "js", n=1)
    cell_version = re.search(r"restore scale (\d+)", capsys.readouterr().out)[1]
    assert (wf.run()["js"], nt.jsscripts.get("scale", int(cell_version)).code) == (5, create_code(2))
    assert len(nt.jsscripts.versions("scale")) == 2
    run_cell(shell, 3)
    replaced_version = re.search(r"This cell replaced version (\d+)", capsys.readouterr().out)[1]
    assert (wf.run()["js"], nt.jsscripts.get("scale", int(replaced_version)).code) == (3, create_code(5))


def test_cell_from_before_a_pull_does_not_revert_the_pulled_cell(shell):
    run_cell(shell, 2)
    shutil.copy(DATABASE_PATH, "before.db")
    run_cell(shell, 3)
    shutil.copy("before.db", DATABASE_PATH)
    shell = start_shell()
    assert [run_cell(shell, factor)(n=1)["out"] for factor in (2, 2, 3, 2)] == [3, 3, 3, 2]


def test_unchanged_test_cell_keeps_newer_tests(wf, shell, capsys):
    cases = "- {name: first, inputs: {n: 1}, expect: {out: 2}}"
    shell.run_cell_magic("jstest", "scale", cases)
    manifest = Path("scripts/scale.script.json")
    manifest.write_text(manifest.read_text().replace("first", "edited"))
    assert [case.name for case in shell.run_cell_magic("jstest", "scale", cases).results] == ["edited"]
    assert shell.run_cell_magic("jstest", "scale", cases.replace("first", "second")).results[0].name == "second"
    assert "This cell replaced version 3" in capsys.readouterr().out


def test_cell_grants_nothing_to_newer_code_from_a_file(shell, monkeypatch, capsys):
    monkeypatch.setenv("TOKEN", "abc")
    factor = '(await getSecret("TOKEN")).length'
    assert run_cell(shell, factor, "--secret TOKEN")(n=1) == {"out": 3}
    CODE_PATH.write_text(create_code(f"2 * {factor}"))
    assert "not granted" in run_cell(shell, factor, "--secret TOKEN").run({"n": 1}).error
    assert "apply only to this cell's code" in capsys.readouterr().out


def test_grant_applies_to_the_code_that_the_next_run_takes_from_a_file(wf, monkeypatch, capsys):
    monkeypatch.setenv("TOKEN", "abc")
    wf.set("js", secrets=["TOKEN"])
    CODE_PATH.write_text(create_code('(await getSecret("TOKEN")).length'))
    wf.grant("js", secrets="TOKEN")
    assert wf.run()["js"] == 3
    wf.close()
    CODE_PATH.write_text(create_code('2 * (await getSecret("TOKEN")).length'))
    capsys.readouterr()
    assert main(["run", "a.workflow.json", "--grant", "secret:TOKEN", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["outputs"] == {"js": [6]}


def test_unchanged_cell_runs_newer_files_in_a_read_only_project(shell, monkeypatch):
    run_cell(shell, 2)
    CODE_PATH.write_text(create_code(5))
    for module in ("core.database", "scripts.store", "scripts.replay", "magics.cells", "magics.cell_tracking"):
        monkeypatch.setattr(f"nodetool_jupyter.{module}.is_read_only", lambda path: True)
    content = DATABASE_PATH.read_bytes()
    assert (run_cell(shell, 2)(n=1), DATABASE_PATH.read_bytes()) == ({"out": 5}, content)


def test_outdated_node_in_a_nested_workflow_is_reported(wf, capsys):
    wf.add(OUTPUT, "out", value=wf.nodes["js"])
    outer = nt.Workflow()
    outer.add(wf, "inner")
    CODE_PATH.write_text(create_code(5))
    assert outer.run()["inner"] == 2
    assert "nested node 'js' does not run the latest version of scale" in capsys.readouterr().out


def test_cell_record_is_not_written_through_a_symbolic_link(shell):
    run_cell(shell, 2)
    (record,) = Path("scripts/.cells").glob("*.jsscript")
    Path("private.txt").write_text("private")
    record.unlink()
    record.symlink_to(Path("private.txt").resolve())
    assert (run_cell(shell, 3)(n=1), Path("private.txt").read_text()) == ({"out": 3}, "private")


def test_cell_becomes_the_author_of_equal_code_in_a_clone(shell):
    run_cell(shell, 2)
    DATABASE_PATH.unlink()
    assert [row["author"] for row in nt.jsscripts.versions("scale")] == ["a change on disk"]
    assert [row["author"] for row in run_cell(shell, 2).versions()] == ["a cell"]


@pytest.mark.parametrize("has_history", [True, False])
def test_only_nodes_that_are_neither_pinned_nor_edited_follow_a_file(wf, shell, capsys, has_history):
    scale = run_cell(shell, 3)
    wf.add(scale, "edited", n=1)
    wf.add(scale, "pinned", n=1)
    wf.add(nt.jsscripts.get("scale", 1), "old", n=1)
    wf.update_script("pinned", 1)
    type_code(wf, create_code(9), "edited")
    wf.set("js", timeout=7)
    CODE_PATH.write_text(create_code(5))
    if not has_history:
        DATABASE_PATH.unlink()
    capsys.readouterr()
    for _ in range(2):
        assert dict(wf.run()) == {"js": 5, "edited": 9, "pinned": 2, "old": 2}
    output = capsys.readouterr().out
    assert (output.count("edited: keeps its other code"), get_announced_codes(output)) == (1, [create_code(3)])
    assert wf.nodes["js"].properties["timeout"] == 7
    wf.update_script("pinned", 1)
    assert wf.run()["pinned"] == 2


@pytest.mark.parametrize("has_history", [True, False])
def test_node_without_link_state_follows_a_file(wf, has_history):
    document = wf.to_dict()
    del document["graph"]["nodes"][0]["linked_script"]
    older = nt.Workflow.from_dict(document)
    assert (older.run()["js"], older.to_dict()) == (2, document)
    CODE_PATH.write_text(create_code(5))
    if not has_history:
        DATABASE_PATH.unlink()
    assert older.run()["js"] == 5


def test_undone_update_stays_undone_until_the_file_changes_again(wf):
    CODE_PATH.write_text(create_code(5))
    results = [wf.run()["js"], wf.undo() and wf.run()["js"]]
    CODE_PATH.write_text(create_code(6))
    assert [*results, wf.run()["js"]] == [5, 2, 6]


def test_invalid_code_in_a_file_stops_a_run_with_its_line(wf):
    CODE_PATH.write_text(create_code(5) + "\nlet x = ;")
    with pytest.raises(nt.RunError, match="(?s)'js' cannot be updated.*scale is not valid.*line 2"):
        wf.run()


def test_version_numbers_of_a_clone_do_not_change_the_workflow_file(wf, shell):
    def run_all():
        wf = open_workflow()
        scale = run_cell(shell, 4)
        wf.add(scale, "js", n=1)
        wf.add(scale, "limited", n=1, timeout=5)
        wf.add(scale, "edited", n=1)
        wf.update_script("js")
        return wf

    run_cell(shell, 3)
    type_code(run_all(), create_code(9), "edited")
    wf.close()
    content = wf.path.read_bytes()
    DATABASE_PATH.unlink()
    clone = run_all()
    assert (dict(clone.run()), clone.save().read_bytes()) == ({"js": 4, "limited": 4, "edited": 9}, content)


def test_save_version_names_a_version_that_the_node_had_not_seen(wf):
    type_code(wf, create_code(9))
    CODE_PATH.write_text(create_code(5))
    assert "This replaced version 2, from a change on disk" in use_panel(wf, "script_save")
    assert nt.jsscripts.get("scale", 2).code == create_code(5)


def test_panel_reports_an_invalid_file(wf):
    Path("scripts/scale.script.json").write_text("{")
    assert "scale.script.json, line 1" in use_panel(wf, "script_versions")["error"]


def test_handle_of_a_deleted_script_runs_its_last_version():
    scale = script(create_code(2), ["n"]).save("scale")
    nt.jsscripts.delete("scale")
    assert scale(n=1) == {"out": 2}
