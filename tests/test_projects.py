"""Which project a workflow belongs to, and what survives `os.chdir` and a move."""

import json
import os
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import pytest

import nodetool_jupyter as nt
from nodetool_jupyter.core.grants import hash_subject
from nodetool_jupyter.core.project import get_project
from nodetool_jupyter.engine.caching import journal_files
from nodetool_jupyter.engine.caching.fingerprint import fingerprint
from nodetool_jupyter.testing import edit

from .media_support import RED, flat
from .project_support import (
    GET_METADATA,
    READ_TEXT,
    build_upload_workflow,
    create_file,
    run_workflow,
    start_kernel,
)
from .support import CODE, LIST, OUTPUT, STRING, STRING_INPUT, document, eventually, node, script, write
from .test_canvas_model import Browser

UPLOADED = {"text": "uploaded", "width": 7}
PATH_INPUT = "nodetool.input.FilePathInput"


@pytest.fixture(autouse=True)
def restore_kernel(isolated, tmp_path):
    yield
    start_kernel(tmp_path)


def move_file(source, target):
    Path(target).parent.mkdir(parents=True, exist_ok=True)
    return shutil.move(source, target)


@pytest.mark.parametrize(
    ("directories", "expected_root"),
    [
        ([], "user/repo/a/b"),
        (["user/repo/.git"], "user/repo"),
        (["user/repo/.git", "user/repo/a/.nodetool"], "user/repo/a"),
        (["user/repo/a/.git", "user/repo/.nodetool"], "user/repo/a"),
        (["user/repo/.nodetool", "user/repo/a/.nodetool"], "user/repo/a"),
        (["user/.nodetool", "user/.git", ".nodetool"], "user/repo/a/b"),
    ],
)
def test_search_goes_upwards_and_stops_at_git_root_and_home(tmp_path, monkeypatch, directories, expected_root):
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    for directory in ("user/repo/a/b", *directories):
        Path(directory).mkdir(parents=True)
    assert nt.Project.find("user/repo/a/b").root == tmp_path / expected_root
    assert nt.Project.find("user").root == tmp_path / "user"


def test_search_stops_below_a_directory_that_all_users_can_write(tmp_path):
    Path("shared/.nodetool").mkdir(parents=True)
    Path("shared").chmod(0o1777)
    assert nt.Project.find("shared/mine").root == tmp_path / "shared/mine"


def test_default_project_is_fixed_at_first_use_not_at_import(tmp_path):
    code = """import os, nodetool_jupyter as nt
nt.Workflow; os.chdir("a"); first = nt.Workflow()
os.chdir("../b"); print(first.project.root, nt.Workflow().project.root)"""
    for name in "ab":
        Path(name).mkdir()
    output = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert output.split() == [str(tmp_path / "a")] * 2


def test_kernel_uses_its_notebook_directory_after_an_early_chdir(tmp_path, monkeypatch):
    import IPython

    shell = type("Shell", (), {"kernel": None, "user_ns": {"_dh": [tmp_path]}})
    monkeypatch.setattr(IPython, "get_ipython", lambda: shell)
    start_kernel("data")
    assert get_project().root == tmp_path


@pytest.mark.parametrize("has_git", [True, False])
def test_notebook_tab_and_shell_agree_before_there_is_any_data(tmp_path, has_git):
    root, path = tmp_path / "project", tmp_path / "project/flows/a.json"
    (root / ".git" if has_git else root).mkdir(parents=True)
    start_kernel(root / "notebooks" if has_git else root)
    wf = nt.Workflow.open(path, create=True)
    wf.add(CODE, "code", code="await output('root', await workspace.root())")
    assert wf.project.root == root
    start_kernel(path.parent)
    assert (nt.Workflow.open(path.name).project.root, (root / ".nodetool").exists()) == (root, False)
    assert list(run_workflow(path, cwd=tmp_path).values()) == [str(root / ".nodetool/workspace")]


def test_shell_in_an_unrelated_directory_creates_no_data_there(tmp_path):
    path = write(
        create_file("flows/a.json"),
        document([node("code", CODE, code="await workspace.write('a', 'b'); await output('o', 1)")]),
    )
    Path("elsewhere").mkdir()
    run_workflow(path, cwd="elsewhere")
    assert [found.parent.name for found in tmp_path.rglob(".nodetool")] == ["flows"]


def test_notebook_data_serves_a_workflow_that_is_not_below_it(tmp_path):
    start_kernel("notebooks")
    stored = script("await output('out', 1)").save()
    assert dict(build_upload_workflow("../flows/a.json").run()) == UPLOADED
    start_kernel(tmp_path / "flows")
    wf = nt.Workflow.open("a.json")
    wf.add(CODE, "code", code="", script={"id": stored.id, "version": 1})
    wf.update_script("code")
    assert (wf.project.root, dict(wf.run(until=["text_output", "width_output"]))) == (tmp_path / "notebooks", UPLOADED)
    assert not Path(".nodetool").exists()


def test_second_data_directory_of_a_version_1_tab_joins_the_notebook_project(tmp_path):
    start_kernel("flows")
    build_upload_workflow("a.json").close()
    for path in [*Path(".nodetool").rglob(".gitignore"), *Path(".nodetool").glob("project-*")]:
        path.unlink()
    shutil.rmtree(tmp_path / "home")
    start_kernel(tmp_path)
    script("await output('out', 1)").save()
    for directory in (tmp_path / "flows", tmp_path):
        start_kernel(directory)
        wf = nt.Workflow.open(tmp_path / "flows/a.json")
        assert (wf.project.root, dict(wf.run())) == (tmp_path, UPLOADED)


def test_moved_workflow_keeps_uploads_and_script_links_in_any_directory(tmp_path):
    wf, stored = build_upload_workflow("a.json"), script("await output('out', 1)").save()
    wf.add(OUTPUT, "script_output", name="number", value=wf.add(stored, "code"))
    start_kernel("flows/deep")
    wf = nt.Workflow.open(move_file(tmp_path / "a.json", "b.json"))
    wf.update_script("code")
    os.chdir(tmp_path.parent)
    assert dict(wf.run()) == run_workflow(wf.path) == UPLOADED | {"number": 1}
    assert len(list(tmp_path.rglob(".nodetool"))) == 1


def test_workflow_moved_to_another_project_brings_its_uploads(tmp_path):
    start_kernel("first")
    build_upload_workflow("a.json")
    start_kernel(tmp_path / "second")
    script("await output('out', 1)").save()
    assert dict(nt.Workflow.open(move_file("../first/a.json", "a.json")).run()) == UPLOADED


def read_file(path: str) -> str:
    return Path(path).read_text()


def get_file_name() -> str:
    return "note.txt"


def build_reading_workflow(path):
    wf = nt.Workflow.open(path, create=True)
    wf.add(READ_TEXT, "port", path="note.txt")
    wf.add(READ_TEXT, "wired", path=wf.add(PATH_INPUT, "file", name="file", value="note.txt"))
    wf.add(read_file, "function", path=wf.nodes["file"])
    each = wf.add("nodetool.control.ForEach", "each", input_list=wf.add(LIST, "list", value=["photo.png"]))
    for id, image in {"text": "photo.png", "ref": nt.ImageRef.of("photo.png"), "item": each["output"]}.items():
        wf.add(OUTPUT, f"{id}_output", name=id, value=wf.add(GET_METADATA, id, image=image)["width"])
    for id in ("port", "wired", "function"):
        wf.add(OUTPUT, f"{id}_output", name=id, value=wf.nodes[id])
    return wf


def create_inputs(directory, text, width):
    create_file(Path(directory, "note.txt"), text)
    flat(RED, (width, 1)).save(Path(directory, "photo.png"))


@pytest.mark.parametrize("notebook_directory", [".", "notebooks"])
def test_stored_relative_paths_survive_chdir_and_a_move(tmp_path, notebook_directory):
    Path(".git").mkdir()
    for directory in (".", "other"):
        create_inputs(directory, "wrong", 1)
    create_inputs(notebook_directory, "right", 4)
    start_kernel(notebook_directory)
    wf = build_reading_workflow("a.json")
    expected = {name: ["right"] for name in ("port", "wired", "function")} | {n: [4] for n in ("text", "ref", "item")}
    assert wf.nodes["port"].properties["path"] == "note.txt"
    os.chdir(tmp_path / "other")
    assert wf.run().outputs == expected
    start_kernel(tmp_path / "other")
    assert nt.Workflow.open(move_file(wf.path, "b.json")).run().outputs == expected


def test_paths_from_python_start_at_the_working_directory(wf):
    create_inputs(".", "root", 1)
    create_inputs("sub", "sub", 4)
    wf.add(READ_TEXT, "input", path=wf.add(PATH_INPUT, "file", name="file", value="note.txt"))
    wf.add(READ_TEXT, "function", path=wf.add(get_file_name))
    wf.add(GET_METADATA, "image", image=wf.add("nodetool.input.ImageInput", "photo", name="photo"))
    os.chdir("sub")
    wf.add("notebook.files.WriteJSON", "write", data=1, path="out.json")
    result = wf.run({"file": "note.txt", "photo": "photo.png"})
    assert (result["input"], result["function"], result["image"]["width"]) == ("sub", "sub", 4)
    assert Path("out.json").exists()


def test_export_from_a_subdirectory_builds_an_equal_graph(wf):
    create_inputs("sub", "sub", 4)
    os.chdir("sub")
    wf.add(READ_TEXT, "read", path="note.txt")
    exec(wf.to_python(), namespace := {})
    assert (namespace["wf"].nodes["read"].properties, namespace["wf"].run()["read"]) == (
        {"path": "sub/note.txt"},
        "sub",
    )


def test_version_1_paths_and_grants_of_a_notebook_below_the_git_root(tmp_path):
    Path(".git").mkdir()
    create_file("note.txt", "wrong")
    note = create_file("notebooks/note.txt", "right")
    write("notebooks/a.json", document([node("read", READ_TEXT, path="note.txt")]))
    records = {hash_subject(json.dumps([READ_TEXT, "read", None])): {"folders": [str(note)]}}
    write(create_file("home/grants.json"), {"version": 1, "projects": {str(note.parent): records}})
    start_kernel("notebooks")
    assert nt.Workflow.open("a.json").run()["read"] == "right"
    assert run_workflow(note.with_name("a.json"), cwd=tmp_path) == {"read": "right"}


def report_projects() -> list:
    with ThreadPoolExecutor() as pool:
        return [get_project().root.name, pool.submit(get_project).result().root.name]


@pytest.mark.parametrize("executor", [None, "threads", "processes"])
def test_two_projects_in_one_kernel(executor):
    pool = ProcessPoolExecutor(1, get_context("spawn")) if executor == "processes" else ThreadPoolExecutor()
    with pool:
        for name in ("first", "second"):
            Path(name, ".nodetool").mkdir(parents=True)
            wf = nt.Workflow.open(f"{name}/a.json", create=True)
            wf.add(CODE, "code", code=f"await workspace.write('{name}', '')")
            wf.add(report_projects, "report")
            assert wf.run(executor=executor and pool)["report"] == [name, name]
            assert Path(name, ".nodetool/workspace", name).exists()
    assert not Path(".nodetool").exists()


def test_canvas_and_agent_use_the_project_of_the_workflow(model):
    Path("other/.nodetool").mkdir(parents=True)
    wf = build_upload_workflow("other/a.json")
    with wf.project.activate():
        stored = script("await output('out', 1)").save()
    model.replies += [edit({"op": "add", "id": "code", "type": f"script:{stored.name}"}), "Done."]
    assert nt.Agent(wf, model.profile).ask("Add the script").status == "completed"
    assert wf.nodes["code"].properties["script"]["id"] == stored.id
    Browser(wf.editor).request("run")
    assert (wf._runner.latest.wait()["width"], Path(".nodetool").exists()) == (7, False)


def test_uploaded_image_of_another_project_is_readable_after_the_run():
    Path("other/.nodetool").mkdir(parents=True)
    wf = build_upload_workflow("other/a.json")
    assert wf.run(until="photo")["photo"].to_pil().width == 7


def test_finished_rows_are_resumed_after_chdir():
    def join(text: str, note: str) -> str:
        if text == "stop" and os.environ.get("NT_BLOCK"):
            threading.Event().wait(1)
        return text + note

    create_file("note.txt", "!")
    wf = nt.Workflow.open("a.json", create=True)
    wf.add(
        join, "join", text=wf.add(STRING_INPUT, "text", name="text"), note=wf.add(READ_TEXT, "read", path="note.txt")
    )
    rows = [{"text": "go"}, {"text": "stop"}]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NT_BLOCK", "1")
        handle = wf.start_map(rows, concurrency=1)
        eventually(lambda: handle.progress.done)
        handle.cancel()
    os.chdir(create_file("sub/note.txt", "wrong").parent)
    handle = wf.start_map(rows)
    assert (handle.result()["join"].tolist(), handle.progress.resumed) == (["go!", "stop!"], 1)


@pytest.mark.parametrize(
    ("expression", "is_reused"),
    [
        ("2", True),
        ("open(ROOT + '/note.txt').read()", True),
        ("open('note.txt').read()", False),
        ("Path('note.txt').read_text()", False),
        ("os.getcwd()", False),
        ("os.path.abspath('a')", False),
        ("str(Path('a').absolute())", False),
        ("str(Path('a').resolve())", False),
        ("os.listdir()", False),
    ],
)
def test_cached_result_survives_chdir_unless_it_depends_on_the_directory(wf, tmp_path, expression, is_reused):
    create_file("note.txt", "root")
    create_file("sub/note.txt", "sub")
    exec(f"def f(): return {expression}", namespace := {"os": os, "Path": Path, "ROOT": str(tmp_path)})
    wf.add(nt.node(namespace["f"], cache=True), "f")
    wf.run()
    assert wf.run().nodes["f"].cached
    os.chdir("sub")
    result = wf.run()
    assert (result["f"], bool(result.nodes["f"].cached)) == (namespace["f"](), is_reused)


def open_granted_workflow(path="a.json"):
    wf = nt.Workflow.open(path, create=True)
    wf.add(READ_TEXT, "read", path=str(create_file("private.txt", "private")))
    wf.close()
    return wf


def is_granted(path):
    return nt.Workflow.open(path).start().wait().status == "completed"


def test_grants_follow_a_move_and_leave_the_old_path():
    content = open_granted_workflow().path.read_bytes()
    assert is_granted(move_file("a.json", "sub/b.json"))
    Path("a.json").write_bytes(content)
    assert (is_granted("a.json"), is_granted("sub/b.json")) == (False, True)


def test_copy_gets_no_grants_even_once_the_original_is_deleted(tmp_path):
    open_granted_workflow()
    assert not is_granted(shutil.copy("a.json", "copy.json"))
    Path("a.json").unlink()
    start_kernel(tmp_path)
    assert not is_granted("copy.json")


def test_different_file_gets_no_grants_of_a_deleted_one():
    content = open_granted_workflow().path.read_bytes()
    Path("a.json").unlink()
    assert not is_granted(create_file("sub/a.json", content.decode().replace('"name": "a"', '"name": "b"')))


def test_empty_workflow_gets_no_grants_of_a_deleted_one():
    open_granted_workflow()
    (wf := nt.Workflow.open("a.json")).remove("read")
    wf.close()
    moved = nt.Workflow.open(move_file("a.json", "b.json"))
    moved.patch({"read": node("read", READ_TEXT, path=str(Path("private.txt").resolve()))})
    assert not is_granted("b.json")


def test_grants_follow_an_open_file_when_two_kernels_report_the_move(tmp_path):
    open_granted_workflow()
    wf = nt.Workflow.open("a.json")
    assert run_workflow(move_file("a.json", tmp_path / "b.json")) == {"read": "private"}
    wf._follow_move(tmp_path / "b.json")
    assert wf.run()["read"] == "private"


def build_failing_workflow(path, model):
    """It pays for a call and has a side effect, and then fails while the file `fail` exists."""
    root = Path.cwd()

    def send(text: str) -> str:
        with (root / "sent.txt").open("a") as file:
            file.write("x")
        return nt.complete(model.profile, text).text

    def check(text: str) -> str:
        assert not (root / "fail").exists()
        return text

    def ask(text: str) -> str:
        return nt.complete(model.profile, text).text

    model.otherwise = "Reply."
    create_file("fail")
    wf = nt.Workflow.open(path, create=True)
    sent = wf.add(nt.node(send, idempotent=False), "send", text=wf.add(STRING_INPUT, "text", name="text", value="a"))
    wf.add(check, "check", text=wf.add(ask, "ask", text=sent))
    wf.close()
    return nt.Workflow.open(path)


def run_once(wf, is_batch):
    return wf.map([{"text": "a"}]).attrs["status"] if is_batch else wf.start().wait().status


@pytest.mark.parametrize("is_batch", [False, True])
@pytest.mark.parametrize("is_open", [False, True])
def test_journals_follow_a_move_and_a_new_file_at_the_old_path_has_none(tmp_path, model, is_open, is_batch):
    wf = build_failing_workflow("a.json", model)
    assert run_once(wf, is_batch) == "failed"
    move_file("a.json", target := tmp_path / "sub/b.json")
    if is_open:
        wf._follow_move(target)
    else:
        start_kernel("sub")
    os.chdir(tmp_path / "sub")
    wf = nt.Workflow.open(target)
    assert (run_once(wf, is_batch), len(model.requests), (tmp_path / "sent.txt").read_text()) == ("failed", 2, "x")
    run_once(nt.Workflow.open(shutil.copy(target, tmp_path / "a.json")), is_batch)
    assert (len(model.requests), (tmp_path / "sent.txt").read_text()) == (4, "xx")


def test_journal_named_after_the_notebook_directory_is_resumed(tmp_path, model):
    Path(".git").mkdir()
    start_kernel("notebooks")
    wf = build_failing_workflow("../flows/a.json", model)
    assert run_once(wf, True) == "failed"
    (directory,) = {path.parent for path in journal_files.list_journals()}
    directory.rename(directory.with_name(fingerprint((str(Path.cwd() / ".nodetool"), str(wf.path))).hex()))
    Path("fail").unlink()
    start_kernel(tmp_path)
    assert (run_once(nt.Workflow.open(wf.path), True), len(model.requests)) == ("completed", 2)


def test_drafts_stay_in_the_project_after_chdir(wf, tmp_path):
    wf.add(STRING, "text")
    os.chdir(create_file("sub/a").parent)
    Browser(wf.editor).request("set", node="text", name="value", text="edited")
    wf.close()
    assert [path.parent for path in nt.Workflow.drafts()] == [tmp_path / ".nodetool/drafts"]
