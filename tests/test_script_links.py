"""`wf.add`, runs and merges agree on which code a linked node has."""

import json
from pathlib import Path

import pytest

import nodetool_jupyter as nt
from nodetool_jupyter.cli import main
from nodetool_jupyter.core.loop import run_blocking
from nodetool_jupyter.scripts.callers import CODE_AUTHOR, Caller
from nodetool_jupyter.scripts.operations import Operations
from nodetool_jupyter.testing import Call

from .support import script
from .test_script_versions import CODE_PATH, create_code, get_announced_codes, open_workflow, type_code

MANIFEST_PATH = Path("scripts/scale.script.json")


@pytest.fixture
def wf():
    wf = open_workflow()
    wf.add(script(create_code(2), ["n"]).save("scale").save(code=create_code(3)), "js", n=1)
    wf.save()
    return wf


@pytest.mark.parametrize(
    ("change_node", "factor", "advice"),
    [
        (lambda wf: type_code(wf, create_code(9)), 9, 'wf.update_script("js")'),
        (lambda wf: wf.update_script("js", 1), 2, 'wf.update_script("js")'),
        (lambda wf: wf.detach_script("js"), 3, 'wf.remove("js")'),
    ],
)
def test_repeated_add_leaves_an_edited_pinned_or_detached_node(wf, capsys, change_node, factor, advice):
    change_node(wf)
    document = wf.to_dict()
    CODE_PATH.write_text(create_code(5))
    capsys.readouterr()
    wf.add(nt.jsscripts["scale"], "js", n=1)
    (note,) = capsys.readouterr().out.splitlines()
    assert (advice in note, wf.to_dict(), wf.run()["js"]) == (True, document, factor)
    wf.add(nt.jsscripts["scale"], "js", n=10)
    assert wf.run()["js"] == 10 * factor
    wf.remove("js")
    wf.add(nt.jsscripts["scale"], "js", n=1)
    assert wf.run()["js"] == 5


def test_repeated_add_does_not_take_code_that_the_sandbox_wrote(wf):
    run_blocking(Operations(Caller(CODE_AUTHOR)).edit_js_script([{"old": "* 3", "new": "* 4"}], name="scale"))
    wf.add(nt.jsscripts["scale"], "js", n=1)
    assert wf.run()["js"] == 3


def test_add_applies_a_changed_version_argument(wf):
    results = []
    for version in (1, 1, None, 1):
        wf.add(nt.jsscripts.get("scale", version), "js", n=1)
        results.append(wf.run()["js"])
    assert results == [2, 2, 3, 2]


def follow_file(factor):
    def update_node(wf):
        CODE_PATH.write_text(create_code(factor))
        wf.update_script("js")

    return update_node


def merge_copies(wf, edit_local, edit_remote):
    """Edit `wf` and a copy of its file independently, and then merge that copy into `wf`."""
    remote = nt.Workflow.from_dict(wf.to_dict())
    with wf._saver.lock:  # Blocks its autosave and its polling.
        edit_local(wf)
        edit_remote(remote)
        wf.path.write_text(json.dumps(remote.to_dict()))
        wf._saver.pull()
    return remote


def get_linked_values(wf):
    (record,) = wf.to_dict()["graph"]["nodes"]
    return record["data"]["code"], record["data"].get("script"), record.get("linked_script")


def renumber_link(wf):
    follow_file(5)(wf)
    wf.set("js", script=wf.nodes["js"].properties["script"] | {"version": 17})


@pytest.mark.parametrize("edit_remote", [renumber_link, follow_file(6)])
def test_automatic_updates_on_both_sides_do_not_conflict(wf, edit_remote):
    remote = merge_copies(wf, follow_file(5), edit_remote)
    assert (wf._saver.conflicts, get_linked_values(wf)) == ([], get_linked_values(remote))
    CODE_PATH.write_text(create_code(7))
    assert wf.run()["js"] == 7


@pytest.mark.parametrize("is_local", [True, False])
@pytest.mark.parametrize(
    ("edit_node", "expected"),
    [
        (lambda wf: wf.update_script("js", 1), {"js": 2}),
        (lambda wf: wf.detach_script("js"), {"js": 3}),
        (lambda wf: wf.remove("js"), {"other": 5}),
    ],
)
def test_pin_detach_or_removal_takes_precedence_over_an_automatic_update(wf, edit_node, expected, is_local):
    merge_copies(wf, *(edit_node, follow_file(5))[:: 1 if is_local else -1])
    if "other" in expected:
        wf.add(nt.jsscripts["scale"], "other", n=1)
    assert (wf._saver.conflicts, dict(wf.run())) == ([], expected)


@pytest.mark.parametrize("keep_local", [True, False])
def test_link_comes_from_the_side_whose_code_is_chosen(wf, keep_local):
    def update_and_type(wf):
        follow_file(5)(wf)
        type_code(wf, create_code(9))
        local_values.extend(get_linked_values(wf))

    local_values = []
    remote = merge_copies(wf, update_and_type, follow_file(6))
    assert [conflict.label for conflict in wf._saver.conflicts] == ["js.code"]
    wf._saver.resolve_conflicts(["js.code"], keep_local=keep_local)
    assert get_linked_values(wf) == (tuple(local_values) if keep_local else get_linked_values(remote))


def test_undo_keeps_an_announced_version_and_no_number_is_reused(wf, model, capsys):
    model.replies += [Call("edit_js_script", {"name": "scale", "ops": [{"old": "* 3", "new": "* 33"}]}), "Done."]
    nt.Agent(wf, model.profile).ask("Change the factor")
    capsys.readouterr()
    wf.set("js", code=create_code(4))
    note = capsys.readouterr().out
    for move, expected_version in [(wf.undo, 3), (wf.undo, 2), (wf.redo, 3), (wf.undo, 2)]:
        move()
        assert (nt.jsscripts["scale"].version, get_announced_codes(note)) == (expected_version, [create_code(33)])
    scale = nt.jsscripts["scale"]
    scale.delete_version(3)
    assert scale.save(code=create_code(5)).version == 4


def test_numbers_rewritten_as_floats_change_nothing(wf, capsys):
    wf.close()
    for path in (wf.path, MANIFEST_PATH):
        path.write_text(json.dumps(json.loads(path.read_text(), parse_int=float)))
    wf, content = open_workflow(), wf.path.read_bytes()
    capsys.readouterr()
    wf.add(scale := nt.jsscripts["scale"], "js", n=1)
    assert (wf.run()["js"], scale.version, capsys.readouterr().out, wf.save().read_bytes()) == (3, 2, "", content)
    CODE_PATH.write_text(create_code(5))
    assert wf.run()["js"] == 5


@pytest.mark.parametrize("path", [CODE_PATH, MANIFEST_PATH])
def test_either_file_of_a_script_opens_and_runs(wf, path, capsys):
    assert (nt.Script.open(path)(n=1), nt.Script.open(path).id) == ({"out": 3}, nt.jsscripts["scale"].id)
    assert main(["jsscript", "run", str(path), "--inputs", '{"n": 2}', "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["outputs"] == {"out": 6}
    Path("scripts").rename("elsewhere")
    copy = nt.Script.open(Path("elsewhere", path.name))
    assert (copy(n=1), copy.name, copy.id) == ({"out": 3}, "scale", None)
    Path("elsewhere", MANIFEST_PATH.name).unlink()
    with pytest.raises(nt.ScriptError, match="scale.script.json is missing"):
        nt.Script.open("elsewhere/scale.js")


@pytest.mark.parametrize(("code", "cause"), [("", "is empty"), ("// nothing", "never calls output or emit")])
def test_error_for_a_file_with_no_output_call_names_the_file_and_the_cause(wf, code, cause):
    CODE_PATH.write_text(code)
    scale = nt.jsscripts["scale"]
    for action in (wf.run, lambda: scale(n=1), lambda: wf.add(scale, "js", n=1)):
        with pytest.raises(nt.NodetoolError, match=f"scripts/scale.js: .*The code {cause}"):
            action()
