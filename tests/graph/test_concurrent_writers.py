"""Two kernels and an external editor write one file, and no edit that a save acknowledged is lost."""

import json
import random
import subprocess
import sys
from contextlib import ExitStack

import pytest

from ..support import STRING, document, node, write
from .support import PATH, edit_externally, open_copy

# Each request is a Python expression. With `kill_at_sync`, the next save dies between its write and its rename.
KERNEL = f"""
import json, os, sys
import nodetool_jupyter as nt

def kill_at_sync():
    os.fsync = lambda _: os.kill(os.getpid(), 9)

replies, sys.stdout = sys.stdout, sys.stderr
wf = nt.Workflow.open("{PATH}")
for line in sys.stdin:
    result = eval(line)
    print(json.dumps(result if isinstance(result, dict) else None), file=replies, flush=True)
"""
WRITERS = ("first", "second", "editor")
TEMPLATE = "nodetool.text.Template"


class Kernel:
    def __init__(self, stack):
        self._stack = stack
        self.start()

    def start(self):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        self.process = self._stack.enter_context(subprocess.Popen([sys.executable, "-c", KERNEL], **pipes))
        self._stack.callback(self.process.kill)
        self.unacknowledged = {}

    def send(self, expression):
        print(expression, file=self.process.stdin, flush=True)

    def evaluate(self, expression):
        self.send(expression)
        return json.loads(self.process.stdout.readline())


def flatten(content):
    """Each property and edge as a key. A writer's counters only increase, and its nodes and edges stay."""
    records, edges = content["graph"]["nodes"], content["graph"]["edges"]
    values = {
        (record["id"], name): value
        for record in records
        for name, value in (record["data"] | record.get("dynamic_properties", {})).items()
    }
    return values | {(edge["source"], edge["targetHandle"]): "edge" for edge in edges}


@pytest.mark.parametrize("seed", range(3))
def test_interleaved_edits_saves_and_kills_lose_no_acknowledged_edit(seed):
    rng, acknowledged = random.Random(seed), {}
    write(PATH, document([node("shared", TEMPLATE, string="")]))
    with ExitStack() as stack:
        kernels = {name: Kernel(stack) for name in WRITERS[:2]}
        for step in range(120):
            writer, value = rng.choice(WRITERS), f"v{step:03}"
            if writer == "editor":
                acknowledged |= edit_as_external_editor(rng, value)
            else:
                acknowledged |= act_as_kernel(kernels[writer], writer, rng, value)
            stored = flatten(json.loads(PATH.read_bytes()))
            assert [key for key, expected in acknowledged.items() if stored.get(key, "") < expected] == []
        for kernel in kernels.values():
            kernel.evaluate("wf.save()")
        for kernel in kernels.values():
            assert kernel.evaluate("wf.to_dict()") == json.loads(PATH.read_bytes())
    assert open_copy().validate().ok
    assert list(PATH.parent.glob(".*.tmp")) == []
    assert len(acknowledged) > 15


def edit_as_external_editor(rng, value):
    with edit_externally() as content:
        records = content["graph"]["nodes"]
        if rng.random() < 0.3:
            PATH.write_text(json.dumps(content)[: rng.randrange(40)])  # What a reader sees during a slow write.
        if rng.random() < 0.5:
            records.insert(rng.randrange(len(records)), node(value, STRING, value=value))
            return {(value, "value"): value}
        shared = next(record for record in records if record["id"] == "shared")
        shared.setdefault("dynamic_properties", {})["editor"] = value
        return {("shared", "editor"): value}


def act_as_kernel(kernel, name, rng, value):
    match rng.choices(["set", "add", "save", "kill", "kill in save"], [16, 8, 12, 1, 1])[0]:
        case "set":
            kernel.evaluate(f"wf.set('shared', {name}={value!r})")
            kernel.unacknowledged["shared", name] = value
        case "add":
            kernel.evaluate(f"wf.set('shared', {value}=wf.add({STRING!r}, {value!r}, value={value!r}))")
            kernel.unacknowledged |= {(value, "value"): value, (value, value): "edge"}
        case "save":
            kernel.evaluate("wf.save()")
            return kernel.unacknowledged
        case action:
            if action == "kill":
                kernel.process.kill()
            else:
                kernel.send(f"kill_at_sync(), wf.set('shared', {name}={value!r}), wf.save()")
            kernel.process.wait(30)
            kernel.start()
            kernel.evaluate("None")
    return {}
