import json
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import nodetool_jupyter as nt
from nodetool_jupyter.core.storage import replacing
from nodetool_jupyter.graph import files
from nodetool_jupyter.testing import edit

from ..support import STRING, document, eventually, node, write
from .support import PATH, edit_externally, open_copy, read_values, set_externally, set_on_canvas


@pytest.fixture
def wf():
    return nt.Workflow.open(write(PATH, document([node(name, STRING, value="first") for name in "ab"])))


def run_and_kill(source):
    prelude = f"import os, pathlib, nodetool_jupyter as nt\nwf = nt.Workflow.open('{PATH}')"
    program = f"{prelude}\n{source}\nos.kill(os.getpid(), 9)"
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == -signal.SIGKILL


def test_a_change_on_disk_arrives_without_any_call(wf):
    handle = wf.nodes["a"]
    set_externally("a", value="second")
    eventually(lambda: handle.properties["value"] == "second")


def test_a_change_of_equal_size_and_timestamp_arrives_before_a_run(wf, capsys, monkeypatch):
    wf.run()
    stamp = files.read_stamp(PATH)
    monkeypatch.setattr(files, "read_stamp", lambda path: stamp._replace(ctime_ns=2**62))
    wf.run()
    PATH.write_text(PATH.read_text().replace("first", "fresh", 1))
    assert wf.run()["a"] == "fresh"
    assert capsys.readouterr().err == "flow.workflow.json changed on disk: Set a.value to 'fresh'.\n"


@pytest.mark.parametrize("value", ["first", "local"])
def test_an_edit_right_after_a_change_on_disk_applies_on_top_of_it(wf, value, capsys):
    with wf._saver.lock:
        set_externally("a", value="remote")
        wf.set("a", value=value)
    assert (wf.run()["a"], read_values(wf.save())["a"]) == (value, {"value": value})
    (draft,) = nt.Workflow.drafts()
    assert (read_values(draft)["a"], str(draft) in capsys.readouterr().out) == ({"value": "remote"}, True)


def test_an_edit_and_a_gesture_see_a_node_that_was_just_added_on_disk(wf):
    editor = wf.editor
    with edit_externally() as content:
        content["graph"]["nodes"].append(node("c", STRING))
    with editor._tables_lock:
        wf.connect("a", "c.value")
        editor.handle("tidy", {})
    assert (wf.run()["c"], nt.Workflow.drafts()) == ("first", [])


def test_a_committed_request_is_sent_again_after_the_file_was_reverted(wf, model):
    original = PATH.read_bytes()
    model.replies += [edit({"op": "set", "id": "a", "properties": {"value": "new"}}), "Done."] * 2
    for _ in range(2):
        assert nt.Agent(wf, model.profile).ask("Set the value of a to new").reason == "committed"
        PATH.write_bytes(original)


def test_a_change_is_one_undo_step_between_local_steps(wf):
    wf.set("a", value="local")
    wf.save()
    with edit_externally() as content:
        content["graph"]["nodes"][1]["data"]["value"] = "remote"
        content["graph"]["nodes"].insert(1, node("inserted", STRING, value="remote"))
    assert wf.to_dict() == content
    wf.set("b", value="later")
    states = []
    while wf.undo():
        states.append([values["value"] for values in read_values(wf.save()).values()])
    assert states == [["local", "remote", "remote"], ["local", "first"], ["first", "first"]]
    while wf.redo():
        pass
    assert dict(wf.run()) == {"a": "local", "inserted": "remote", "b": "later"}


def test_repeated_insertions_at_one_index_keep_the_order_of_the_file(wf):
    for index in range(80):
        with edit_externally() as content:
            content["graph"]["nodes"].insert(1, node(f"n{index}", STRING))
        assert wf.to_dict() == content


def test_reformatting_the_file_is_no_undo_step_and_is_not_written_back(wf):
    wf.add(STRING, "c")
    content = json.dumps(json.loads(wf.save().read_bytes()), indent="\t")
    PATH.write_text(content)
    wf.run()
    assert [step.label for step in wf._store.done] == ["Add c"]
    assert wf.save().read_text() == content


def test_a_merge_keeps_the_pins_of_unchanged_nodes(wf):
    wf.pin("a", "pinned")
    set_externally("b", value="second")
    assert dict(wf.run()) == {"a": "pinned", "b": "second"}


@pytest.mark.parametrize("content", ["", '{"graph": {"nodes": [{"id"', "<<<<<<< HEAD\n", "{}", '{"nodes": [1]}'])
def test_an_invalid_file_replaces_nothing_and_is_not_overwritten(wf, content, capsys):
    valid = PATH.read_text()
    PATH.write_text(content)
    wf.set("a", value="local")
    assert dict(wf.run()) == {"a": "local", "b": "first"}
    assert "last valid version" in capsys.readouterr().err
    with pytest.raises(nt.FileChangedError, match="Your edits are kept in"):
        wf.save()
    assert PATH.read_text() == content
    write(PATH, json.loads("remote".join(valid.rsplit("first", 1))))
    eventually(lambda: read_values() == {"a": {"value": "local"}, "b": {"value": "remote"}})
    eventually(lambda: nt.Workflow.drafts() == [])


def test_overwriting_an_invalid_file_keeps_its_text(wf):
    PATH.write_text("half")
    wf.save(overwrite=True)
    assert list(read_values()) == ["a", "b"]
    assert [path.read_text() for path in nt.Workflow.drafts()] == ["half"]


def test_a_write_during_a_save_is_merged(wf, monkeypatch):
    write_file = files.write_file

    def write_after_another_program(*arguments):
        PATH.write_text(PATH.read_text().replace('"id": "b"', '"id": "c"'))
        write_file(*arguments)

    monkeypatch.setattr(files, "write_file", write_after_another_program)
    wf.set("a", value="local")
    assert read_values(wf.save()) == {"a": {"value": "local"}, "c": {"value": "first"}}


def test_reload_takes_the_file_exactly_and_undo_restores_local_edits(wf):
    with wf._saver.lock:
        wf.set("a", value="local")
        set_externally("b", value="remote")
        content = PATH.read_bytes()
        wf.reload()
    assert (dict(wf.run()), wf.save().read_bytes()) == ({"a": "first", "b": "remote"}, content)
    assert read_values(*nt.Workflow.drafts())["a"] == {"value": "local"}
    wf.undo()
    assert dict(wf.run()) == {"a": "local", "b": "first"}


def test_saving_an_old_buffer_over_canvas_edits_keeps_them_in_a_draft(wf, capsys):
    old_buffer = PATH.read_text()
    set_on_canvas(wf, "b", "value", "typed")
    wf.save()
    PATH.write_text(old_buffer.replace("first", "remote", 1))
    assert dict(wf.run()) == {"a": "remote", "b": "first"}
    (draft,) = nt.Workflow.drafts()
    assert read_values(draft)["b"] == {"value": "typed"}
    assert str(draft) in capsys.readouterr().out
    assert str(draft) in wf.editor._document_row()["notices"][0]


@pytest.mark.parametrize(("changed_id", "expected_conflicts"), [("a", [("typed", "remote")]), ("b", [])])
def test_text_typed_during_a_change_of_the_same_field_is_a_conflict(wf, changed_id, expected_conflicts):
    set_externally(changed_id, value="remote")
    wf.editor.handle("set", {"node": "a", "name": "value", "text": "typed", "baseText": "first"})
    wf._saver.flush()
    assert [(row["local"], row["remote"]) for row in wf.editor._document_row()["conflicts"]] == expected_conflicts
    assert read_values()[changed_id] == {"value": "remote"}
    assert read_values(wf.save(overwrite=True))["a"] == {"value": "typed"}


def test_an_open_workflow_follows_its_file_with_history_and_unsaved_edits(wf):
    Path("sub").mkdir()
    with wf._saver.lock:
        wf.set("a", value="local")
        moved = PATH.rename("sub/moved.workflow.json").resolve()
    assert read_values(wf.save())["a"] == {"value": "local"}
    assert (wf.path, nt.Workflow.open(moved), PATH.exists(), wf.undo()) == (moved, wf, False, True)


def test_a_copy_of_a_deleted_file_is_not_written_to(wf):
    copy = Path(shutil.copy2(PATH, "backup.workflow.json"))
    PATH.unlink()
    wf.set("a", value="local")
    with pytest.raises(nt.FileChangedError, match="moved or deleted"):
        wf.save()
    assert (read_values(copy)["a"], PATH.exists()) == ({"value": "first"}, False)
    assert read_values(wf.save(overwrite=True))["a"] == {"value": "local"}


def test_the_agent_reads_a_change_on_disk_and_completes_with_its_edit_saved(wf, model, monkeypatch):
    monkeypatch.setattr("nodetool_jupyter.graph.persistence.saver.AUTOSAVE_SECONDS", 60)
    with edit_externally() as content:
        content["graph"]["nodes"].append(node("c", STRING))
    model.replies += [edit({"op": "set", "id": "c", "properties": {"value": "new"}}), "Done."]
    assert nt.Agent(wf, model.profile).ask("Set the value of c to new").status == "completed"
    assert read_values()["c"] == {"value": "new"}


def test_the_end_of_a_cell_saves_its_edits(wf):
    run_and_kill(
        "from IPython import InteractiveShell\n"
        "nt.graph.persistence.saver.AUTOSAVE_SECONDS = 60\n"
        "InteractiveShell.instance(user_ns={'wf': wf}).run_cell('wf.set(\"a\", value=\"cell\")')"
    )
    assert read_values()["a"] == {"value": "cell"}


def test_a_kill_during_a_save_leaves_the_file_whole_and_opening_removes_the_temporary_file(wf):
    run_and_kill("os.fsync = lambda _: os.kill(os.getpid(), 9)\nwf.set('a', value='x')\nwf.save()")
    assert len(list(Path().glob(".*.tmp"))) == 1
    assert open_copy().run()["a"] == "first"
    assert list(Path().glob(".*.tmp")) == []


def test_opening_removes_a_version_1_temporary_file_and_not_that_of_a_live_writer(wf):
    leftover = Path(f".{PATH}.0123abcd.tmp")
    leftover.write_text("{")
    with replacing(Path(f"{PATH}.backup")) as file:
        file.write(b"whole")
        open_copy()
    assert (leftover.exists(), Path(f"{PATH}.backup").read_text()) == (False, "whole")


def leave_draft(wf, **values):
    """Edit while the file is invalid, close, and repair the file."""
    valid = PATH.read_text()
    PATH.write_text("")
    for name, value in values.items():
        wf.set(name, value=value)
    wf.close()
    PATH.write_text(valid)


def test_a_draft_is_announced_on_closing_and_merged_on_request_after_reopening(wf, capsys):
    leave_draft(wf, a="drafted")
    (draft,) = nt.Workflow.drafts()
    assert f"edits that exist only in {draft}" in capsys.readouterr().err
    set_externally("b", value="later")
    reopened = nt.Workflow.open(PATH)
    assert "Set a.value to 'drafted'. wf.restore_draft()" in capsys.readouterr().err
    assert reopened.run()["a"] == "first"
    reopened.restore_draft()
    assert read_values() == {"a": {"value": "drafted"}, "b": {"value": "later"}}
    assert open_copy().editor._document_row()["draftOffer"] is None


def test_restoring_takes_later_edits_of_the_draft_file_and_then_deletes_it(wf):
    leave_draft(wf, a="drafted")
    draft = nt.Workflow.open(*nt.Workflow.drafts())
    draft.set("b", value="also drafted")
    draft.close()
    nt.Workflow.open(PATH).restore_draft()
    assert (read_values(), nt.Workflow.drafts()) == ({"a": {"value": "drafted"}, "b": {"value": "also drafted"}}, [])


def test_canvas_edits_of_a_deleted_file_are_offered_when_code_builds_it_again(wf):
    set_on_canvas(wf, "a", "value", "typed")
    wf.save().unlink()
    rebuilt = nt.Workflow.open(PATH, create=True)
    rebuilt.add(STRING, "a", value="from code")
    rebuilt.restore_draft()
    assert dict(nt.Workflow.open(rebuilt.save(overwrite=True)).run()) == {"a": "typed", "b": "first"}


def test_a_read_only_project_keeps_its_draft_in_the_user_directory(wf, monkeypatch):
    home = Path("home").resolve()
    monkeypatch.setattr("os.access", lambda path, mode: Path(path).is_relative_to(home))  # Root ignores modes.
    wf.set("a", value="local")
    wf.close()
    (draft,) = nt.Workflow.drafts()
    assert (draft.is_relative_to(home), read_values(draft)["a"]) == (True, {"value": "local"})


def test_a_restored_draft_conflicts_with_a_newer_value_in_the_file(wf):
    leave_draft(wf, a="drafted")
    set_externally("a", value="later")
    reopened = nt.Workflow.open(PATH)
    reopened.restore_draft()
    with pytest.raises(nt.FileChangedError, match="(?s)drafted.*later"):
        reopened.save()


def test_a_discarded_draft_is_kept_and_no_longer_offered(wf):
    leave_draft(wf, a="drafted")
    nt.Workflow.open(PATH).discard_draft()
    with pytest.raises(nt.WorkflowFileError, match="No draft"):
        open_copy().restore_draft()
    assert read_values(*nt.Workflow.drafts())["a"] == {"value": "drafted"}


def test_a_draft_follows_a_file_that_was_moved_while_closed(wf):
    leave_draft(wf, a="drafted")
    moved = nt.Workflow.open(PATH.rename("moved.workflow.json"))
    moved.restore_draft()
    assert moved.run()["a"] == "drafted"


def test_the_draft_of_a_killed_kernel_is_offered_and_that_of_a_live_one_is_not(wf):
    with wf._saver.lock:
        wf.set("a", value="live")
        set_externally("a", value="remote")
        wf._saver.flush()
    assert open_copy().editor._document_row()["draftOffer"] is None
    run_and_kill("wf.path.unlink()\nwf.set('b', value='killed')\nwf._saver.flush()")
    with pytest.raises(FileNotFoundError, match="unsaved edits are in"):
        open_copy()
    recreated = nt.Workflow.open(PATH, create=True)
    recreated.editor.handle("restore_draft", {})
    assert dict(recreated.run()) == {"a": "remote", "b": "killed"}


def test_canvas_edits_of_a_workflow_with_no_file_are_offered_after_a_restart():
    def build_workflow():
        wf = nt.Workflow()
        wf.add(STRING, "a", value="from code")
        return wf

    first = build_workflow()
    set_on_canvas(first, "a", "value", "typed")
    first.close()
    second = build_workflow()
    assert "Set a.value to 'typed'" in second.editor._document_row()["draftOffer"]
    second.editor.handle("restore_draft", {})
    assert (second.run()["a"], second.editor._document_row()["draftOffer"]) == ("typed", None)
