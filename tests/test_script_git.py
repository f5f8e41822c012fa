"""Two clones change scripts, git merges them, and Run All agrees with the command line."""

import json
import os
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

import nodetool_jupyter as nt
from nodetool_jupyter.media.refs import stored_ref

from .support import script

CELLS = [
    "%load_ext nodetool_jupyter\nimport json, nodetool_jupyter as nt",
    "%%jsscript scale --in n --out out\nconst factor = 2;\n\nconst offset = 0;\n"
    'await output("out", inputs.n * factor + offset);',
    "%%jstest scale\n- {name: runs, inputs: {n: 1}}",
    '%%jsscript greet --in name --out out\nawait output("out", "Hello " + inputs.name);',
    '%%jsscript shout --in text --out out\nawait output("out", inputs.text + "!");',
    """wf = nt.Workflow.open("a.workflow.json", create=True)
wf.add(scale, "scale", n=10)
wf.add(shout, "shout", text=wf.add(greet, "greet", name="Ada"))
results = dict(wf.run())
wf.save()""",
    "print(json.dumps(results))",
]


def run_git(directory, *arguments):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    environment = os.environ | {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    done = subprocess.run(
        ["git", *identity, *arguments], cwd=directory, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def commit_all(directory):
    run_git(directory, "add", "-A")
    run_git(directory, "commit", "-m", "Change")


def run_all(directory):
    notebook = nbformat.read(directory / "a.ipynb", 4)
    NotebookClient(notebook, kernel_name="python3", resources={"metadata": {"path": directory}}).execute()
    return json.loads(notebook.cells[-1].outputs[-1].text)


def run_command_line(directory):
    command = [sys.executable, "-m", "nodetool_jupyter", "run", "a.workflow.json", "--json"]
    done = subprocess.run(command, cwd=directory, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return {name: value for name, (value,) in json.loads(done.stdout)["outputs"].items()}


def replace_text(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def test_merged_clones_give_the_same_results_from_run_all_and_the_command_line():
    first, second, third, fourth = (Path(name).resolve() for name in ("first", "second", "third", "fourth"))
    run_git(".", "init", "-b", "main", first)
    nbformat.write(nbformat.v4.new_notebook(cells=[*map(nbformat.v4.new_code_cell, CELLS)]), first / "a.ipynb")
    assert run_all(first) == {"scale": 20, "shout": "Hello Ada!"}
    commit_all(first)
    run_git(".", "clone", "-c", "core.autocrlf=true", first, second)

    # Each clone changes another script and runs it, and both change different lines of a third.
    replace_text(first / "a.ipynb", "Hello", "Welcome")
    assert run_all(first)["shout"] == "Welcome Ada!"
    replace_text(first / "scripts/scale.js", "factor = 2", "factor = 3")
    commit_all(first)
    replace_text(second / "scripts/shout.js", "!", "?")
    assert run_command_line(second)["shout"] == "Hello Ada?"
    replace_text(second / "scripts/scale.js", "offset = 0", "offset = 1")
    commit_all(second)
    run_git(second, "pull", "--no-rebase", "--no-edit")

    expected = {"scale": 31, "shout": "Welcome Ada?"}
    run_git(".", "clone", second, third)
    assert run_command_line(third) == run_all(second) == expected

    commit_all(second)
    run_git(".", "clone", second, fourth)
    assert run_all(fourth) == run_command_line(fourth) == expected
    assert run_git(fourth, "status", "--porcelain") == ""


@pytest.mark.parametrize("is_outside_edit", [False, True])
def test_asset_in_the_tests_of_a_script_is_committed_until_the_script_is_deleted(is_outside_edit):
    def list_addable_assets():
        command = ["git", "ls-files", "--others", "--exclude-standard", ".nodetool/assets"]
        return [Path(line).suffix for line in subprocess.check_output(command, text=True).splitlines()]

    subprocess.run(["git", "init", "-q"], check=True)
    stored = script("await output('out', inputs.file)", ["file"]).save("echo")
    cases = [{"name": "a", "inputs": {"file": {"uri": stored_ref(b"used", "text/plain").uri}}}]
    stored_ref(b"{}", "application/json")
    assert list_addable_assets() == []
    if is_outside_edit:
        path = Path("scripts/echo.script.json")
        path.write_text(json.dumps(json.loads(path.read_text()) | {"tests": cases}))
    else:
        stored.save(tests=cases)
    assert (stored.version, list_addable_assets()) == (2, [".txt"])
    nt.jsscripts.delete("echo")
    assert list_addable_assets() == []
