import codecs
import contextlib
import difflib
import errno
import json
import os
import random
import subprocess
import sys
import time
from pathlib import Path

import pytest

import nodetool_jupyter as nt
from nodetool_jupyter.graph import fileformat

from .support import OUTPUT, STRING, STRING_INPUT, document, edge, eventually, greeting, node, write

PATH = Path("flow.workflow.json")
ODD = {
    "future": {"kept": [1, 1.0, True, None, 2**70, "\ud800 é 🙂 \u2028"]},
    "graph": {
        "edges": [edge("x.text", "7.value", extra=1), edge("x.text", "7.value"), edge("x.a", "nowhere.b", id=None)],
        "viewport": {"zoom": 2},
        "nodes": [
            {"type": "vendor.Thing", "id": "x", "data": None, "odd": {}, "position": {"x": 1.5, "y": 2}},
            {"id": 7, "type": OUTPUT, "ui_properties": None},
            node("s", STRING, value="old", leftover=[]),
        ],
    },
    "name": None,
}


def on_disk(id, path=PATH):
    return next((n["data"] for n in json.loads(path.read_bytes())["graph"]["nodes"] if n["id"] == id), None)


@pytest.fixture
def wf():
    return nt.Workflow.open(write(PATH, document([node("s", STRING, value="first")])))


def test_a_missing_file_is_an_error_unless_created():
    with pytest.raises(FileNotFoundError, match="flow.workflow.json"):
        nt.Workflow.open(PATH)
    assert not nt.Workflow.open("deep/er.workflow.json", create=True).nodes
    assert json.loads(Path("deep/er.workflow.json").read_text()) == {"name": "er", **document([])}


def test_there_is_one_object_for_a_path(wf):
    Path("link.json").symlink_to(PATH)
    assert nt.Workflow.open(PATH.resolve()) is nt.Workflow.open("link.json") is wf


def test_opening_showing_and_running_write_nothing(wf):
    before = PATH.read_bytes(), PATH.stat().st_mtime_ns
    wf._repr_mimebundle_()
    wf.run()
    wf.close()
    assert (PATH.read_bytes(), PATH.stat().st_mtime_ns) == before
    assert list(Path().iterdir()) == [PATH]


def test_unknown_keys_types_and_order_survive_an_edit():
    wf = nt.Workflow.open(write(PATH, ODD))
    wf.set("s", value="new")
    wf.save()
    assert json.dumps(json.loads(PATH.read_bytes())) == json.dumps(ODD).replace('"old"', '"new"')


def test_one_edit_is_one_line_of_diff():
    wf = greeting(nt.Workflow.open(PATH, create=True), marks=2)
    before = wf.save().read_text()
    assert before == json.dumps(wf.to_dict(), indent=2) + "\n"
    wf.set("loud", marks=3)
    diff = difflib.ndiff(before.splitlines(), wf.save().read_text().splitlines())
    assert [line.split() for line in diff if line[0] in "+-"] == [["-", '"marks":', "2"], ["+", '"marks":', "3"]]


@pytest.mark.parametrize(
    "encode",
    [
        lambda text: codecs.BOM_UTF8 + text.encode(),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.encode("utf-16"),
        lambda text: f"\n\n{text}\n\n".encode(),
    ],
)
def test_a_file_as_editors_save_it_reads_the_same(encode):
    content = document([node("s", STRING, value="né")])
    PATH.write_bytes(encode(json.dumps(content, indent=2, ensure_ascii=False)))
    assert nt.Workflow.open(PATH).to_dict() == content


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "empty"),
        (b'{\n  "graph": {\n    "nodes": [,]', "line 3, column 15"),
        (b'{\n<<<<<<< HEAD\n"a": 1}', "line 2.*merge conflict"),
        (b'{\n"name": "caf\xe9"}', "line 2.*UTF-8"),
        (b"[" * 100_000, "nested more than"),
        (b'{"graph": {}, "a": ' + b"[" * 200 + b"]" * 200 + b"}", "nested more than"),
        ([], "top level"),
        ({"name": "a"}, "top level"),
        ({"nodes": [{"id": "a"}]}, r"at nodes\[0\]\.type"),
        ({"graph": {"nodes": {"a": 1}}}, r"graph\.nodes, expected a list"),
        (document(["a"]), r"graph\.nodes\[0\], expected an object"),
        (document([node("a", STRING), {"id": "b"}]), r"nodes\[1\]\.type"),
        (document([node("a", STRING), node("a", STRING)]), r"nodes\[1\]\.id.*also has the id 'a'"),
        (document([{"id": "a", "type": "t", "data": [1]}]), r"nodes\[0\]\.data"),
        (document([], [{"source": "a"}]), r"edges\[0\]\.target"),
        (document([], [{"source": "a", "target": "b", "sourceHandle": 3}]), r"edges\[0\]\.sourceHandle"),
        (document([], nodetool_jupyter={"version": 99}), "newer nodetool-jupyter"),
        (document([], nodetool_jupyter={"version": 1, "added": {"a": 1}}), r"added\.a"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_broken_file_is_named_with_the_place(content, message):
    PATH.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
    with pytest.raises(nt.WorkflowFileError, match=f"flow.workflow.json.*{message}"):
        nt.Workflow.open(PATH, create=True)


def test_a_file_over_the_limit_is_refused_unread():
    with PATH.open("wb") as file:
        file.truncate(fileformat.MAX_FILE_BYTES + 1)
    with pytest.raises(nt.WorkflowFileError, match="over 256 MB"):
        nt.Workflow.open(PATH)


def mutated(value, rng):
    if rng.random() < 0.02:
        return rng.choice([None, 0, -1.5, 10**400, "", "s", True, [], [[]], {}, {"x": {}}])
    if isinstance(value, dict):
        return {key: mutated(item, rng) for key, item in value.items() if rng.random() > 0.01}
    return [mutated(item, rng) for item in value] if isinstance(value, list) else value


@pytest.mark.parametrize("seed", range(10))
def test_a_mangled_file_is_refused_or_kept_whole_and_usable(seed):
    rng = random.Random(seed)
    source = greeting(nt.Workflow())
    source.add("nodetool.text.Prompt", "p", prompt="{{ a }}", a="x")
    source.add("nodetool.input.IntegerInput", "i", min=1, max=2)
    original = source.to_dict()
    for record in original["graph"]["nodes"]:
        record["ui_properties"] = {"position": {"x": 1, "y": 2}, "width": 200, "title": "t"}
        record |= {"dynamic_inputs": {"a": {"type": {"type": "str"}}}, "parent_id": None}
    opened = 0
    for _ in range(60):
        content = mutated(original, rng)
        try:
            wf = nt.Workflow.from_dict(content)
        except nt.WorkflowFileError:
            continue
        opened += 1
        assert wf.to_dict() == content
        assert set(wf.editor.tables["nodes"]) == set(wf.nodes)
        if wf.validate().ok:
            with contextlib.suppress(nt.RunError):
                wf.run()
        wf.close()
    assert opened > 5


def test_an_edit_is_saved_without_being_asked(wf):
    PATH.chmod(0o640)
    wf.set("s", value="second")
    eventually(lambda: on_disk("s") == {"value": "second"})
    assert PATH.stat().st_mode & 0o777 == 0o640


def test_a_steady_run_of_edits_does_not_put_off_the_save(wf):
    eventually(lambda: wf.set("s", value=str(time.time())) or on_disk("s") != {"value": "first"})


def test_an_edit_just_before_exit_is_saved():
    code = f"import nodetool_jupyter as nt; nt.Workflow.open('{PATH}', create=True).add('{STRING}', 's', value='last')"
    subprocess.run([sys.executable, "-c", code], check=True)
    assert on_disk("s") == {"value": "last"}


def test_a_full_disk_leaves_the_file_whole_and_the_edit_is_saved_later(wf, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        wf.set("s", value="second")
        with pytest.raises(nt.WorkflowFileError, match="No space left"):
            wf.save()
        with wf._saver.lock:  # No retry is in progress.
            assert on_disk("s") == {"value": "first"}
            assert not list(Path().rglob("*.tmp"))
    eventually(lambda: on_disk("s") == {"value": "second"})


def test_touching_the_file_is_no_change(wf):
    PATH.write_bytes(PATH.read_bytes())
    wf.set("s", value="second")
    assert on_disk("s", wf.save()) == {"value": "second"}


def test_deleting_the_file_starts_afresh(wf):
    PATH.unlink()
    assert not nt.Workflow.open(PATH, create=True).nodes


def test_without_a_file_canvas_edits_are_kept_in_a_draft_until_saved():
    wf = nt.Workflow()
    wf.add(STRING_INPUT, "s")
    wf._saver.flush()
    assert nt.Workflow.drafts() == []
    wf.editor.handle("set", {"node": "s", "name": "value", "text": "typed"})
    [draft] = eventually(nt.Workflow.drafts)
    assert nt.Workflow.open(draft).run()["s"] == "typed"
    wf.save(PATH)
    assert nt.Workflow.drafts() == []
    assert nt.Workflow.open(PATH) is wf


def test_saving_over_another_workflow_keeps_it_in_a_draft(wf, capsys):
    greeting(nt.Workflow()).save(PATH)
    assert on_disk("s", *nt.Workflow.drafts()) == {"value": "first"}
    assert "held another version" in capsys.readouterr().out


def test_saving_elsewhere_writes_a_copy(wf):
    copy = wf.save("copy.json")
    wf.set("s", value="second")
    assert (on_disk("s", wf.save()), on_disk("s", copy)) == ({"value": "second"}, {"value": "first"})
