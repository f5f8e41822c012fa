"""Builders and helpers that the tests share."""

import json
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

import nodetool_jupyter as nt

ROOT = Path(__file__).parent.parent
SHARED = ROOT.parent / "shared" / "data"
needs_shared = pytest.mark.skipif(not SHARED.exists(), reason="third-party data is not beside the checkout")

STRING_INPUT = "nodetool.input.StringInput"
INTEGER_INPUT = "nodetool.input.IntegerInput"
OUTPUT = "nodetool.output.Output"
REROUTE = "nodetool.control.Reroute"
STRING = "nodetool.constant.String"
INTEGER = "nodetool.constant.Integer"
LIST = "nodetool.constant.List"
PROMPT = "nodetool.text.Prompt"
CONCAT = "nodetool.text.Concat"
CODE = "nodetool.code.Code"


def shout(text: str, marks: int = 1) -> str:
    return text.upper() + "!" * marks


def greeting(wf, **shout_values):
    name = wf.add(STRING_INPUT, "name", name="name", value="ada")
    loud = wf.add(shout, "loud", text=name, **shout_values)
    wf.add(OUTPUT, "out", name="greeting", value=loud)
    return wf


def node(id, type, **data):
    return {"id": id, "type": type, "data": data}


def edge(source, target, **more):
    (source, source_handle), (target, target_handle) = source.split("."), target.split(".")
    return {"source": source, "sourceHandle": source_handle, "target": target, "targetHandle": target_handle, **more}


def document(nodes, edges=(), **more):
    return {"graph": {"nodes": list(nodes), "edges": list(edges)}, **more}


def workflow(nodes, edges=(), **more):
    """Built from a document, so it may hold what an edit would refuse."""
    return nt.Workflow.from_dict(document(nodes, edges, **more))


def write(path, content):
    Path(path).write_text(json.dumps(content))
    return Path(path)


def wires(wf):
    return {f"{e.source}.{e.source_handle}>{e.target}.{e.target_handle}" for e in wf.edges}


def script(code, inputs=(), outputs=("out",), **fields):
    ports = {
        side: [{"name": name, "type": "any"} for name in names]
        for side, names in (("inputs", inputs), ("outputs", outputs))
    }
    return nt.Script.from_dict({"schemaVersion": 1, "code": code, **ports, **fields})


def evaluate(expression, before="", **inputs):
    return script(f'{before}\nawait output("out", {expression})', inputs)(**inputs)["out"]


@contextmanager
def serving(answer, host="127.0.0.1"):
    """A server on loopback. `answer(request)` gives `(status, headers, body)`. Yields its URL."""

    class Handler(BaseHTTPRequestHandler):
        def handle_any(self):
            self.body = self.rfile.read(int(self.headers["Content-Length"] or 0))
            status, headers, body = answer(self)
            with suppress(ConnectionError):
                self.send_response(status)
                for name, value in headers.items():
                    self.send_header(name, value)
                self.end_headers()
                for piece in [body] if isinstance(body, bytes) else body:
                    self.wfile.write(piece)

        do_GET = do_HEAD = do_POST = do_PUT = handle_any  # noqa: N815

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer((host, 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://{host}:{server.server_port}"
        finally:
            server.shutdown()


def eventually(condition, seconds=10):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.01)
    return value
