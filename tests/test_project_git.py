"""A project in git, and `nodetool-jupyter clean`."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

import nodetool_jupyter as nt
from nodetool_jupyter.cli import main
from nodetool_jupyter.media import assets
from nodetool_jupyter.media.refs import stored_ref
from nodetool_jupyter.media.timelines.store import Owner, TimelineStore
from nodetool_jupyter.scripts.store import ScriptStore

from .project_support import build_upload_workflow, create_file, run_workflow, start_kernel, upload
from .support import CODE, STRING, document, node, script, write

needs_git = pytest.mark.skipif(not shutil.which("git"), reason="git is not installed")


@pytest.fixture(autouse=True)
def restore_kernel(isolated, tmp_path):
    yield
    start_kernel(tmp_path)


def run_git(*arguments):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid", "-c", "pull.rebase=false"]
    environment = os.environ | {"GIT_CONFIG_GLOBAL": os.devnull}
    process = subprocess.run(
        ["git", *identity, *arguments], env=environment, capture_output=True, text=True, check=False
    )
    assert process.returncode == 0, process.stderr
    return process.stdout


def commit_all():
    """Return the files under `.nodetool/` that git then tracks, apart from the marker."""
    run_git("add", "-A")
    run_git("commit", "--allow-empty", "-m", "Change")
    paths = [Path(name) for name in run_git("ls-files", "-z").split("\0") if ".nodetool/" in name]
    return sorted(
        path.name if "uploads" in path.parts else path.suffix for path in paths if "project-" not in path.name
    )


def create_repository():
    start_kernel("origin")
    run_git("init")


@needs_git
@pytest.mark.parametrize("project_directory", [".", "analysis"])
def test_clone_has_what_the_workflow_needs_and_nothing_private(tmp_path, project_directory):
    create_repository()
    Path(project_directory, ".nodetool").mkdir(parents=True)
    start_kernel(project_directory)
    wf = build_upload_workflow("flows/a.json", "replaced", 3)
    upload(wf, "read", "path", "used.txt", b"used")
    wf.add(script("await workspace.write('output.txt', 'private'); await output('out', 1)").save(), "code")
    wf.run()
    wf.close()
    stored_ref(b"a run's output", "text/plain")
    draft = build_upload_workflow(".nodetool/drafts/draft.workflow.json", "draft", 9)
    create_file(".nodetool/scripts.lock")
    TimelineStore().save(Owner(), "Intro", {}, 1)
    assert (draft.run()["width"], commit_all()) == (9, [".png", "used.txt"])

    run_git("clone", str(tmp_path / "origin"), str(clone := tmp_path / "clone"))
    path = clone / project_directory / "flows/a.json"
    outputs = run_workflow(path, cwd=tmp_path, NODETOOL_JUPYTER_HOME=str(tmp_path / "colleague"))
    assert (outputs["text"], outputs["width"]) == ("used", 3)
    assert (clone / project_directory / ".nodetool/workspace/output.txt").exists()
    assert run_git("-C", str(clone), "status", "--porcelain") == ""


@needs_git
@pytest.mark.parametrize("is_committed", [True, False])
def test_two_clones_that_add_different_uploads_merge(tmp_path, is_committed):
    create_repository()
    commit_all()
    run_git("clone", ".", "../clone")
    build_upload_workflow("a.json", "first", 3)
    commit_all()
    start_kernel("../clone")
    build_upload_workflow("b.json", "second", 4)
    if is_committed:
        commit_all()
    run_git("pull", "--no-edit")
    assert commit_all() == [".png", ".png", "note [1].txt", "note [1].txt"]
    assert [nt.Workflow.open(name).run()["text"] for name in ("a.json", "b.json")] == ["first", "second"]


@needs_git
def test_existing_project_gets_its_ignore_file_with_the_uploads_of_unopened_workflows(tmp_path):
    create_repository()
    build_upload_workflow("flows/a.json").close()
    create_file(".nodetool/drafts/private.workflow.json")
    for path in [*Path(".nodetool").rglob(".gitignore"), *Path(".nodetool").glob("project-*")]:
        path.unlink()
    shutil.rmtree(tmp_path / "home")
    nt.Workflow.open("other.json", create=True)
    assert commit_all() == [".png", "note [1].txt"]


@needs_git
def test_uploads_of_a_moved_workflow_are_committed_and_those_of_a_deleted_one_are_not():
    create_repository()
    build_upload_workflow("moved é.json", "moved", 3).close()
    build_upload_workflow("deleted.json", "deleted", 4).close()
    shutil.move("moved é.json", create_file("flows/moved.json"))
    Path("deleted.json").unlink()
    nt.Workflow.open("other.json", create=True)
    assert commit_all() == [".png", "note [1].txt"]
    assert run_git("grep", "-h", "", "--", ".nodetool/workspace") == "moved\n"


@needs_git
def test_edits_of_the_ignore_file_stay():
    create_repository()
    build_upload_workflow("a.json")
    rules = Path(".nodetool/.gitignore").read_text() + "!/timelines.db\n"
    Path(".nodetool/.gitignore").write_text(rules)
    TimelineStore().save(Owner(), "Intro", {}, 1)
    build_upload_workflow("b.json", "second")
    assert (Path(".nodetool/.gitignore").read_text(), ".db" in commit_all()) == (rules, True)


def test_link_in_a_cloned_project_is_not_written_through():
    victim = create_file("victim.txt", "intact")
    Path(".nodetool/assets/v1").mkdir(parents=True)
    for link in (".nodetool/.gitignore", ".nodetool/assets/v1/.gitignore"):
        Path(link).symlink_to(victim)
    build_upload_workflow("a.json")
    assert victim.read_text() == "intact"


def run_clean(capsys, *arguments):
    capsys.readouterr()
    assert main(["clean", "--json", *arguments]) == 0
    return json.loads(capsys.readouterr().out)["files"]


def test_clean_removes_only_old_unused_files(capsys):
    wf = build_upload_workflow("flows/a.json", "replaced")
    upload(wf, "read", "path", "used.txt", b"used")
    wf.close()
    unused_asset = assets.store(b"unused", "text/plain")
    output = create_file(".nodetool/workspace/output.txt")
    assert run_clean(capsys) == []
    listed = run_clean(capsys, "flows", "--min-age", "0", "--dry-run")
    assert ([Path(name).name for name in listed], unused_asset.exists()) == ([unused_asset.name, "note [1].txt"], True)
    assert run_clean(capsys, "--min-age", "0") == listed
    assert (any(Path(name).exists() for name in listed), output.exists()) == (False, True)
    assert dict(nt.Workflow.open("flows/a.json").run()) == {"text": "used", "width": 7}


def refer_from_outside_workflow(ref):
    nt.Workflow.open(write("../outside.json", document([node("text", STRING, value=ref["uri"])])))


def refer_from_unopened_outside_workflow(ref):
    write("../outside.json", document([node("text", STRING, value=ref["uri"])]))
    write("a.ipynb", {"cells": [{"source": 'nt.Workflow.open("../outside.json")'}]})


def refer_from_script_history(ref):
    stored = script(f"// {'x' * 5000}\nawait output('out', '{ref['asset_id']}')").save()
    base = ScriptStore().get(stored.id)
    ScriptStore().update(base, script("await output('out', 1)").document, "a test")


def refer_from_stored_result(ref, **options):
    def produce() -> nt.DocumentRef:
        return nt.DocumentRef(uri=uri)

    def fail(value) -> None:
        raise ValueError

    uri, wf = ref["uri"], nt.Workflow()
    wf.add(fail, value=wf.add(nt.node(produce, **options)))
    assert wf.start().wait().status == "failed"


def refer_from_sibling_workflow(ref):
    Path("../.git").mkdir()
    write(create_file("../flows/a.json"), document([node("code", CODE, image=dict(ref))]))


def refer_from_named_directory(ref):
    create_file("program.py", 'FLOWS = Path("../flows")')
    write(create_file("../flows/a.json"), document([node("code", CODE, image=dict(ref))]))


REFERRERS = {
    "workflow in the repository": refer_from_sibling_workflow,
    "workflow in a named directory": refer_from_named_directory,
    "workflow": lambda ref: write(create_file("a/b/c.json"), document([node("code", CODE, image=dict(ref))])),
    "outside workflow": refer_from_outside_workflow,
    "unopened outside workflow": refer_from_unopened_outside_workflow,
    "draft": lambda ref: write(create_file(".nodetool/drafts/a.workflow.json"), dict(ref)),
    "notebook": lambda ref: write("a.ipynb", {"cells": [{"source": f"1\n{ref['asset_id']}"}]}),
    "script test": lambda ref: script(
        "await output('out', inputs.a)", ["a"], tests=[{"name": "a", "inputs": {"a": ref["uri"]}}]
    ).save(),
    "script history": refer_from_script_history,
    "timeline": lambda ref: TimelineStore().save(Owner(), "A", {"currentAssetId": ref["asset_id"]}, 1),
    "cache": lambda ref: refer_from_stored_result(ref, cache=True),
    "journal": lambda ref: refer_from_stored_result(ref, idempotent=False),
}


@pytest.mark.parametrize("referrer", REFERRERS)
def test_clean_keeps_an_asset_that_is_referred_to(capsys, referrer):
    start_kernel("project")
    unused_asset = assets.store(b"unused", "text/plain")
    REFERRERS[referrer](ref := stored_ref(b"used", "text/plain"))
    assert [Path(name).name for name in run_clean(capsys, "--min-age", "0")] == [unused_asset.name]
    assert assets.find(ref["asset_id"]).read_bytes() == b"used"


def test_clean_removes_nothing_if_a_database_is_unreadable(capsys):
    asset = assets.store(b"unused", "text/plain")
    Path(".nodetool/timelines.db").write_bytes(b"SQLite format 3\0" + b"damaged" * 100)
    assert (main(["clean", "--min-age", "0"]), asset.exists()) == (1, True)
    assert "Nothing was removed" in capsys.readouterr().err


@needs_git
@pytest.mark.parametrize("path", ["private/a.workflow.json", "../outside/a.workflow.json"])
def test_uploads_of_a_workflow_that_git_leaves_out_are_not_committed(path):
    start_kernel("repository")
    run_git("init")
    create_file(".gitignore", "private/")
    Path(".nodetool").mkdir()
    assert build_upload_workflow(path).run()["text"] == "uploaded"
    assert commit_all() == []


@needs_git
def test_a_workflow_beside_the_notebooks_project_runs_in_a_clone(tmp_path):
    start_kernel("repository/notebooks")
    run_git("init", "..")
    Path(".nodetool").mkdir()
    create_file("program.py")
    build_upload_workflow("../flows/a.workflow.json")
    commit_all()
    run_git("clone", "..", str(tmp_path / "clone"))
    assert run_workflow("flows/a.workflow.json", cwd=tmp_path / "clone") == {"text": "uploaded", "width": 7}


@needs_git
def test_the_data_directory_of_a_version_1_tab_is_not_committed(tmp_path):
    start_kernel("tab")
    build_upload_workflow("a.workflow.json")
    create_file(".nodetool/workspace/uploads/0123456789ab/private.txt")
    start_kernel(tmp_path / "repository")
    run_git("init")
    create_file(".nodetool/project-v1-test")
    shutil.copytree(tmp_path / "tab", "flows", ignore=shutil.ignore_patterns(".gitignore", "project-v1-*"))
    assert nt.Workflow.open("flows/a.workflow.json").run()["text"] == "uploaded"
    assert len(commit_all()) == 2
    assert run_git("ls-files", "flows") == "flows/a.workflow.json\n"
