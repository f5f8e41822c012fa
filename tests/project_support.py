"""Helpers for tests that use several directories, kernels or clones."""

import json
import os
import subprocess
import sys
from pathlib import Path

import nodetool_jupyter as nt
from nodetool_jupyter.core.project import reset_default_project

from .media_support import encoded, flat
from .support import OUTPUT, eventually
from .test_canvas_model import Browser

READ_TEXT = "notebook.files.ReadText"
IMAGE_INPUT = "nodetool.input.ImageInput"
GET_METADATA = "nodetool.image.GetMetadata"


def start_kernel(directory):
    """Continue as a new process in `directory` would."""
    for wf in list(nt.Workflow._by_path.values()):
        wf.close()
    Path(directory).mkdir(parents=True, exist_ok=True)
    os.chdir(directory)
    reset_default_project()


def create_file(path, text=""):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)
    return Path(path).resolve()


def upload(wf, node_id, port, file_name, content):
    browser = Browser(wf.editor)
    request = {"action": "upload", "node": node_id, "name": port, "file": file_name, "size": len(content)}
    wf.editor._receive(None, request | {"id": "upload", "upload": "1", "start": 0}, [memoryview(content)])
    text = eventually(lambda: browser.replies.get("upload"))["result"]
    assert "error" not in browser.request("set", node=node_id, name=port, text=text)


def build_upload_workflow(path, text="uploaded", width=7):
    """Its outputs are the `text` of an uploaded file and the `width` of an uploaded image."""
    wf = nt.Workflow.open(path, create=True)
    wf.add(OUTPUT, "text_output", name="text", value=wf.add(READ_TEXT, "read"))
    metadata = wf.add(GET_METADATA, "metadata", image=wf.add(IMAGE_INPUT, "photo", name="photo"))
    wf.add(OUTPUT, "width_output", name="width", value=metadata["width"])
    upload(wf, "read", "path", "note [1].txt", text.encode())
    upload(wf, "photo", "value", "photo.png", encoded(flat((1, 2, 3), (width, 5))))
    wf.close()
    return nt.Workflow.open(path)


def run_cli(*arguments, cwd=".", **variables):
    command = [sys.executable, "-m", "nodetool_jupyter", *map(str, arguments)]
    return subprocess.run(command, cwd=cwd, env=os.environ | variables, capture_output=True, text=True, check=False)


def run_workflow(path, *arguments, **options):
    """Return the first value of each output of `nodetool-jupyter run`."""
    process = run_cli("run", path, *arguments, "--json", **options)
    assert process.returncode == 0, process.stderr
    return {name: values[0] for name, values in json.loads(process.stdout)["outputs"].items()}
