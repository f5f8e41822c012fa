import json
from contextlib import contextmanager
from pathlib import Path

import nodetool_jupyter as nt
from nodetool_jupyter.graph import files

PATH = Path("flow.workflow.json")


def open_copy(path=PATH):
    """Open the file as another kernel would: with a graph, history and saver of its own."""
    nt.Workflow._by_path.pop(path.resolve(), None)
    return nt.Workflow.open(path)


def read_values(path=PATH):
    return {record["id"]: record["data"] for record in json.loads(path.read_bytes())["graph"]["nodes"]}


@contextmanager
def edit_externally(path=PATH):
    """Yield the file's document, and write it back. The lock keeps an autosave from landing in between."""
    with files.hold_save_lock():
        content = json.loads(path.read_bytes())
        yield content
        path.write_text(json.dumps(content, indent=2))


def set_externally(node_id, **values):
    with edit_externally() as content:
        next(record for record in content["graph"]["nodes"] if record["id"] == node_id)["data"].update(values)


def set_on_canvas(wf, node_id, name, text):
    wf.editor.handle("set", {"node": node_id, "name": name, "text": text})
