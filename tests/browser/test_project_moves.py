"""A workflow that is moved within its project."""

import json

from playwright.sync_api import expect

from ..support import eventually
from .lab import Editor

BUILD = """
import nodetool_jupyter as nt

ports = {"inputs": [{"name": "text", "type": "str"}], "outputs": [{"name": "loud", "type": "str"}]}
code = "await output('loud', inputs.text.toUpperCase())"
script = nt.Script.from_dict({"schemaVersion": 1, "code": code, **ports}).save()
wf = nt.Workflow.open("a.workflow.json", create=True)
wf.add(script, "shout", text=wf.add("notebook.files.ReadText", "read"))
wf
"""


def test_moved_workflow_runs_in_a_tab_with_its_upload_and_its_script(notebook, page, tmp_path):
    notebook.open(BUILD, "wf.close()").run(0)
    editor = notebook.editor()
    editor.fit()
    editor.select("read")
    (tmp_path / "note.txt").write_text("uploaded")
    editor.inspector.get_by_label("Upload path", exact=True).set_input_files(tmp_path / "note.txt")
    path = notebook.folder / "a.workflow.json"
    eventually(lambda: "note.txt" in json.dumps(json.loads(path.read_bytes())["graph"]))
    notebook.run(1)

    (directory := notebook.folder / "flows").mkdir()
    path.rename(directory / path.name)
    notebook.command("docmanager:open", path=f"{notebook.folder.name}/flows/{path.name}")
    tab = Editor(page, page.locator(".nt-host > .nt-editor"))
    tab.button("Run").click()
    expect(tab.result("shout")).to_contain_text("UPLOADED")
    tab.select("shout")
    expect(tab.inspector.get_by_label("Compare with a version")).to_contain_text("version 1")
    assert not (directory / ".nodetool").exists()
