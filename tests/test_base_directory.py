"""Where a workflow's relative paths start, for each caller, and after the file or the project has moved."""

import json
import os
import shutil
import time
from pathlib import Path

import pytest

import nodetool_jupyter as nt
from nodetool_jupyter.api import lab

from .media_support import RED, flat
from .project_support import GET_METADATA, IMAGE_INPUT, READ_TEXT, create_file, run_cli, run_workflow, start_kernel
from .support import OUTPUT, STRING_INPUT, eventually
from .test_canvas_model import Browser

PATH_INPUT = "nodetool.input.FilePathInput"
TEMPLATE = "nodetool.text.Template"
WRITE_JSON = "notebook.files.WriteJSON"


@pytest.fixture
def root(isolated, tmp_path):
    """A repository with an `a.txt` in each of three directories. The kernel is in `notebooks`."""
    root = tmp_path / "repo"
    (root / ".git").mkdir(parents=True)
    for directory, text in {".": "root", "notebooks": "notebooks", "flows": "flows"}.items():
        create_file(root / directory / "a.txt", text)
    start_kernel(root / "notebooks")
    yield root
    start_kernel(tmp_path)


@pytest.fixture
def switch_user(tmp_path, monkeypatch):
    """Continue with no grants and no workflow records, as a colleague with a clone does."""

    def switch(directory):
        start_kernel(directory)
        monkeypatch.setenv("NODETOOL_JUPYTER_HOME", str(tmp_path / "colleague"))

    return switch


@pytest.fixture
def open_tab(monkeypatch):
    def open_in_tab(path):
        start_kernel(path.parent)
        monkeypatch.setattr(lab, "_tab", None)
        monkeypatch.delenv("JPY_SESSION_NAME", raising=False)
        lab.open_tab(path.name, path.name)
        return lab._tab.workflow

    return open_in_tab


def build_reader(path="w.json"):
    wf = nt.Workflow.open(path, create=True)
    wf.add(OUTPUT, "text", name="text", value=wf.add(READ_TEXT, "read", path="a.txt"))
    wf.save()
    return wf


def remove_entry(wf):
    """Leave the file as version 1 wrote it, with no record of the user's either. The grants stay."""
    start_kernel(".")
    document = json.loads(wf.path.read_text())
    del document["nodetool_jupyter"]["directories"]
    wf.path.write_text(json.dumps(document, indent=2) + "\n")
    shutil.rmtree(Path(os.environ["NODETOOL_JUPYTER_HOME"], "workflows"))
    return wf.path.read_bytes()


def read_entry(path):
    return json.loads(Path(path).read_text()).get("nodetool_jupyter", {}).get("directories", {}).get("base")


def write_entry(path, /, **entry):
    document = json.loads(path.read_text())
    document["nodetool_jupyter"]["directories"] = {"base": entry}
    path.write_text(json.dumps(document))


def set_field(wf, node_id, name, text):
    assert "error" not in Browser(wf.editor).request("set", node=node_id, name=name, text=text)


def read_file(path: str) -> str:
    return Path(path).read_text()


@pytest.mark.parametrize("changes_directory_after_open", [False, True])
def test_run_all_keeps_a_version_1_file_and_its_canvas_edit(root, changes_directory_after_open):
    create_file("real.txt", "real")
    set_field(wf := build_reader(), "read", "path", "real.txt")
    content = remove_entry(wf)
    start_kernel(root if changes_directory_after_open else ".")
    nt.Workflow.open(wf.path)
    os.chdir(root / "notebooks")
    assert build_reader().run()["text"] == "real"
    assert wf.path.read_bytes() == content


def test_edit_of_a_version_1_file_adds_no_entry(root):
    remove_entry(build_reader())
    (wf := nt.Workflow.open("w.json")).add(STRING_INPUT, "other")
    assert read_entry(wf.save()) is None


@pytest.mark.parametrize("working_directory", ["notebooks", "."])
def test_computed_paths_start_at_the_base_directory(root, working_directory):
    Path("out").mkdir()
    wf = nt.Workflow()
    wf.add(READ_TEXT, "read", path=wf.add(TEMPLATE, string="{{ stem }}.txt", stem="a"))
    wf.add(WRITE_JSON, "write", data=1, path=wf.add(TEMPLATE, string="out/{{ stem }}.json", stem="a"))
    wf.grant("read", folders=root)
    wf.grant("write", folders="out")
    os.chdir(root / working_directory)
    assert dict(wf.run()) == {"read": "notebooks", "write": root / "notebooks/out/a.json"}


def test_shell_starts_a_version_1_file_at_its_working_directory_each_time(root, switch_user):
    remove_entry(wf := build_reader())
    switch_user(root)
    for directory, expected in {"notebooks": "notebooks", ".": "root"}.items():
        assert run_workflow(wf.path, "--grant", f"folder:{root}", cwd=directory) == {"text": expected}


def test_tab_starts_a_version_1_file_where_its_notebook_did(root, open_tab):
    remove_entry(wf := build_reader("../flows/w.json"))
    assert open_tab(wf.path).base_directory == root / "flows"
    start_kernel(root / "notebooks")
    nt.Workflow.open(wf.path)
    assert open_tab(wf.path).run()["text"] == "notebooks"


def test_notebook_tab_and_shell_agree_in_a_clone(root, tmp_path, switch_user, open_tab):
    assert read_entry(build_reader("../flows/w.json").path) == {"path": "notebooks", "workflow_directory": "flows"}
    clone = shutil.copytree(root, tmp_path / "clone")
    switch_user(tmp_path)
    assert run_workflow(clone / "flows/w.json", "--grant", f"folder:{clone}") == {"text": "notebooks"}
    switch_user(clone)
    assert nt.Workflow.open("flows/w.json").base_directory == clone / "notebooks"
    wf = open_tab(clone / "flows/w.json")
    set_field(wf, "read", "path", "./a.txt")
    assert wf.run()["text"] == "notebooks"


def test_first_node_records_the_base_directory_and_undo_removes_it(root):
    wf = nt.Workflow.open("w.json", create=True)
    content = wf.path.read_bytes()
    wf.add(READ_TEXT, "read", path="a.txt")
    assert read_entry(wf.save()) == {"path": "notebooks", "workflow_directory": "notebooks"}
    wf.undo()
    assert wf.save().read_bytes() == content


def test_first_save_records_the_base_directory_without_an_undo_step(root):
    (wf := nt.Workflow()).add(READ_TEXT, "read", path="a.txt")
    assert read_entry(wf.save("../flows/w.json")) == {"path": "notebooks", "workflow_directory": "flows"}
    wf.undo()
    assert not wf.nodes


def test_saved_copy_keeps_the_base_directory(root, open_tab):
    assert open_tab(build_reader().save(root / "flows/copy.json")).run()["text"] == "notebooks"


def test_no_entry_is_written_where_it_is_inferable_or_outside_the_project(root, tmp_path):
    start_kernel(tmp_path / "alone")
    assert read_entry(build_reader().path) is None
    assert read_entry(build_reader(root / "w.json").path) is None


def test_open_workflow_follows_an_entry_that_another_writer_changes(root):
    write_entry((wf := build_reader()).path, path="flows", workflow_directory="notebooks")
    assert wf.base_directory == root / "flows"


@pytest.mark.parametrize("workflow_directory", ["notebooks", "flows"])
@pytest.mark.parametrize("change", ["nested project", "no repository", "outer repository"])
def test_paths_survive_a_change_of_root(root, tmp_path, switch_user, workflow_directory, change):
    path = build_reader(root / workflow_directory / "w.json").path
    switch_user(tmp_path)
    shutil.rmtree(root / ".nodetool", ignore_errors=True)
    if change == "nested project":
        path.with_name(".nodetool").mkdir()
    else:
        (root / ".git").rmdir()
        if change == "outer repository":
            (tmp_path / ".git").mkdir()
    assert run_workflow(path.name, "--grant", f"folder:{root}", cwd=path.parent) == {"text": "notebooks"}


@pytest.mark.parametrize("is_open", [False, True])
def test_base_directory_follows_its_own_rename(root, is_open):
    wf = build_reader()
    if not is_open:
        start_kernel(".")
    target = (root / "notebooks").rename(root / "renamed")
    assert (wf if is_open else nt.Workflow.open("w.json")).base_directory == target


def test_copied_directory_uses_the_files_beside_its_own_notebook(root):
    build_reader()
    start_kernel(shutil.copytree(root / "notebooks", root / "second"))
    create_file("a.txt", "second")
    wf = build_reader()
    assert (wf.nodes["read"].properties["path"], wf.run()["text"]) == ("a.txt", "second")


def test_moved_file_in_a_clone_fails_instead_of_guessing(root, switch_user, open_tab):
    wf = build_reader()
    wf.add(WRITE_JSON, "write", data=1, path="out.json")
    switch_user(root)
    wf = open_tab(wf.path.rename(root / "flows/w.json"))
    wf.grant(folders=root)
    assert wf.base_directory is None
    with pytest.raises(nt.RunError, match=f"{root}/notebooks/a.txt or {root}/flows/a.txt"):
        wf.run(until="read")
    Path("a.txt").unlink()
    assert wf.run(until="read")["read"] == "notebooks"
    create_file("out.json", "earlier")
    with pytest.raises(nt.RunError, match=r"Set wf\.base_directory"):
        wf.run(until="write")
    wf.base_directory = "../notebooks"
    assert wf.run(until="write")["write"] == root / "notebooks/out.json"
    assert read_entry(wf.save()) == {"path": "notebooks", "workflow_directory": "flows"}


@pytest.mark.parametrize("directory", [".private", "link"])
def test_entry_cannot_redirect_a_typed_grant(root, tmp_path, open_tab, directory):
    create_file(root / ".private/a.txt", "secret")
    (root / "link").symlink_to(create_file(tmp_path / "outside/a.txt", "secret").parent)
    path = build_reader().path
    start_kernel(".")
    write_entry(path, path=directory, workflow_directory="notebooks")
    wf = open_tab(path)
    set_field(wf, "read", "path", "./a.txt")
    with pytest.raises(nt.RunError, match="outside the workspace"):
        wf.run()
    wf.set("read", path="a.txt")
    assert wf.run()["text"] == "notebooks"


def compare_widths(first: nt.ImageRef, second: nt.ImageRef) -> bool:
    return first.to_pil().width == second.to_pil().width


def test_run_input_grants_only_the_file_in_the_working_directory(root):
    for directory in ("notebooks", "flows"):
        flat(RED, (1, 1)).save(root / directory / "a.png")
    wf = nt.Workflow()
    wf.add(compare_widths, "compare", first=wf.add(IMAGE_INPUT, "photo", name="photo"))
    wf.patch({"compare": {"data": {"second": {"type": "image", "uri": "a.png"}}}})
    os.chdir(root / "flows")
    with pytest.raises(nt.RunError, match="outside the workspace"):
        wf.run({"photo": "a.png"})
    os.chdir(root / "notebooks")
    assert wf.run({"photo": "a.png"})["compare"] is True


@pytest.mark.parametrize("path", ["/etc", "../outside", "C:\\Users", 1])
def test_entry_outside_the_project_is_refused(root, path):
    wf = build_reader()
    wf.close()
    write_entry(wf.path, path=path, workflow_directory=".")
    with pytest.raises(nt.WorkflowFileError, match=r"nodetool_jupyter\.directories\.base"):
        nt.Workflow.open(wf.path)


@pytest.mark.parametrize("working_directory", ["notebooks", "flows"])
def test_properties_round_trip_through_set(root, working_directory):
    flat(RED, (4, 1)).save("a.png")
    (wf := build_reader()).add(GET_METADATA, "metadata", image="a.png")
    document = wf.to_dict()
    os.chdir(root / working_directory)
    for node_id in ("read", "metadata"):
        wf.set(node_id, **wf.nodes[node_id].properties)
    assert wf.to_dict() == document


def test_call_from_another_directory_converts_its_path(root, tmp_path):
    wf = build_reader()
    os.chdir(root / "flows")
    wf.set("read", path="a.txt")
    assert (wf.nodes["read"].properties["path"], wf.run()["text"]) == ("../flows/a.txt", "flows")
    os.chdir(tmp_path)
    wf.set("read", path="a.txt")
    assert wf.nodes["read"].properties["path"] == str(tmp_path / "a.txt")


@pytest.mark.parametrize("working_directory", ["notebooks", "flows"])
def test_path_input_gives_its_text_as_typed(root, working_directory):
    wf = nt.Workflow()
    path = wf.add(PATH_INPUT, "file", name="file", value="a.txt")
    wf.add(TEMPLATE, "prompt", string="Source: {{ file }}", file=path)
    wf.add(READ_TEXT, "read", path=path)
    os.chdir(root / working_directory)
    assert dict(wf.run()) == {"prompt": "Source: a.txt", "read": "notebooks"}
    assert dict(wf.run({"file": "a.txt"})) == {"prompt": "Source: a.txt", "read": working_directory}


def test_inputs_form_starts_at_the_base_directory(root, open_tab):
    wf = nt.Workflow.open("../flows/w.json", create=True)
    path = wf.add(PATH_INPUT, "file", name="file")
    wf.add(READ_TEXT, "read", path=path)
    wf.add(read_file, "function", path=path)
    browser = Browser((wf := open_tab(wf.path)).editor)
    browser.request("set_input", node="file", text="a.txt")
    browser.request("run")
    assert dict(wf._runner.latest.wait()) == {"read": "notebooks", "function": "notebooks"}


def test_nested_workflow_keeps_its_base_directory(root):
    inner = build_reader()
    os.chdir(root)
    (wf := nt.Workflow()).add(inner, "inner")
    assert wf.run()["inner"] == "notebooks"


def test_nested_workflow_without_paths_stores_no_directory(root):
    (inner := nt.Workflow()).add(OUTPUT, "text", name="text", value="a")
    os.chdir(root)
    assert "base_directory" not in nt.Workflow().add(inner, "inner").properties["workflow"]


def test_workflow_opens_from_a_deleted_working_directory(root):
    path = build_reader().path
    start_kernel(root / "deleted")
    nt.Workflow()
    Path.cwd().rmdir()
    assert nt.Workflow.open(path).base_directory == root / "notebooks"


def test_function_below_a_path_input_reads_the_same_file_after_each_chdir(root):
    def read_cached_file(path: str) -> str:
        return Path(path).read_text()

    wf = nt.Workflow()
    wf.add(nt.node(read_cached_file, cache=True), "read", path=wf.add(PATH_INPUT, "file", name="file", value="a.txt"))
    for directory in ("notebooks", "flows", ".", "notebooks"):
        os.chdir(root / directory)
        assert wf.run()["read"] == "notebooks"
    wf.base_directory = root
    assert wf.run()["read"] == "root"


def wait_if_slow(text: str, speed: str) -> str:
    time.sleep(0.5 * (speed == "slow"))
    return text


@pytest.mark.parametrize(("directory", "expected"), [("notebooks", ("notebooks", 1)), ("flows", ("flows", 0))])
def test_finished_rows_are_resumed_only_with_the_same_base_directory(root, directory, expected):
    wf = build_reader()
    wf.add(wait_if_slow, "wait", text=wf.nodes["read"], speed=wf.add(STRING_INPUT, "speed", name="speed"))
    wf.connect("wait", "text")
    wf.grant(folders=root)
    handle = wf.start_map(rows := [{"speed": "fast"}, {"speed": "slow"}], concurrency=1)
    eventually(lambda: handle.progress.done)
    handle.cancel()
    wf.base_directory = root / directory
    handle = wf.start_map(rows)
    assert (handle.result()["text"][0], handle.progress.resumed) == expected


def test_typed_grants_follow_a_renamed_project(root, tmp_path):
    build_reader()
    start_kernel(tmp_path)
    assert run_workflow(root.rename(tmp_path / "renamed") / "notebooks/w.json") == {"text": "notebooks"}


def test_typed_grants_do_not_follow_the_file_into_another_directory_tree(root, tmp_path):
    path = build_reader().path
    start_kernel(tmp_path)
    other = create_file(tmp_path / "other/notebooks/a.txt", "secret")
    path = path.rename(other.with_name("w.json"))
    shutil.rmtree(root)
    process = run_cli("run", path)
    assert (process.returncode, "outside the workspace" in process.stderr) == (1, True)
