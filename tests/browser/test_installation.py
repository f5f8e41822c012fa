"""The package as users get it: built from git, and used outside the checkout with no Node on the PATH."""

import shutil
import subprocess
import sys
import zipfile

import pytest
from playwright.sync_api import expect

from ..support import ROOT
from . import lab


@pytest.fixture
def path_without_node(tmp_path):
    folder = tmp_path / "bin"
    folder.mkdir()
    for program in ("git", "sh"):
        (folder / program).symlink_to(shutil.which(program))
    return str(folder)


@pytest.mark.timeout(600)
@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="needs a git checkout")
def test_a_wheel_built_from_git_has_a_working_editor(tmp_path, page, path_without_node):
    def pip(*arguments):
        subprocess.run([sys.executable, "-m", "pip", *arguments, "--quiet", "--no-deps"], check=True)

    pip("wheel", f"git+{ROOT.as_uri()}", "--wheel-dir", tmp_path)
    [wheel] = tmp_path.glob("*.whl")
    notices = zipfile.ZipFile(wheel).read("nodetool_jupyter/static/THIRD_PARTY_NOTICES.txt").decode()
    assert all(f"\n{name} " in f"\n{notices}" for name in ("@xyflow/react", "react-dom", "acorn", "marked"))
    pip("install", wheel, "--target", tmp_path / "site")

    extension = tmp_path / "site/share/jupyter/labextensions/nodetool-jupyter"
    assert (extension / "package.json").exists()
    with lab.serve(tmp_path, extension=extension, PYTHONPATH=str(tmp_path / "site"), PATH=path_without_node) as server:
        cell = """
import nodetool_jupyter as nt
wf = nt.Workflow()
wf.add("nodetool.code.Code", "js", code='await output("answer", 6 * 7)')
wf"""
        notebook = lab.Notebook(server, page).open(cell)
        notebook.run(0)
        assert notebook.value("nt.__file__").startswith(str(tmp_path / "site"))
        notebook.editor().button("Run").click()
        expect(notebook.editor().result("js")).to_have_text("42")
