"""A notebook's namespace, a billing server, and batches that stop part-way."""

import json
import subprocess
import sys
import textwrap
from pathlib import Path

import nodetool_jupyter as nt
from nodetool_jupyter.testing import Raw

from ..support import OUTPUT, eventually

OBJECT_INPUT = "notebook.input.ObjectInput"
PRELUDE = (
    "import functools, os, threading\nfrom pathlib import Path\nimport pandas as pd\nimport nodetool_jupyter as nt\n"
)


def run_cell(source, namespace=None):
    """Return the globals of a notebook after one more cell."""
    if namespace is None:
        exec(PRELUDE, namespace := {"__name__": "__main__"})
    exec(textwrap.dedent(source), namespace)
    return namespace


def run_script(source, directory="."):
    """Return the last line that a new process prints."""
    Path(directory, "job.py").write_text(f"import nodetool_jupyter as nt\n{textwrap.dedent(source)}")
    process = subprocess.run([sys.executable, "-B", "job.py"], cwd=directory, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    return process.stdout.splitlines()[-1]


def build_workflow(function, *input_names, wf=None):
    """One function, with an input node for each name."""
    wf = wf or nt.Workflow()
    inputs = {name: wf.add(OBJECT_INPUT, name) for name in input_names}
    wf.add(OUTPUT, "out", value=wf.add(function, "node", **inputs))
    return wf


def build_rows(count):
    return [{"x": number} for number in range(count)]


def build_reply(text, input_tokens=1, output_tokens=1, finish_reason="stop"):
    usage = {"prompt_tokens": input_tokens, "completion_tokens": output_tokens}
    event = {"choices": [{"delta": {"content": text}, "finish_reason": finish_reason}], "usage": usage}
    return Raw(f"data: {json.dumps(event)}\n\ndata: [DONE]\n\n", content_type="text/event-stream")


def get_dollar_profile(model):
    return nt.Profile(model="m", endpoint=model.endpoint, call_prices={"m": 1}, retries=0)


def get_prompt(request):
    return [message for message in request["messages"] if message["role"] == "user"][0]["content"]  # noqa: RUF015


def map_until_row(wf, rows, row_count, monkeypatch, **options):
    """Run a batch, and cancel it once `row_count` rows have ended."""
    from nodetool_jupyter.engine.batch import Batch

    start_row = Batch._start_row

    def start_unless_reached(batch, index):
        if index < row_count:
            start_row(batch, index)
        else:
            batch._is_cancelled = True

    with monkeypatch.context() as patch:
        patch.setattr(Batch, "_start_row", start_unless_reached)
        run = wf.start_map(rows, **options)
        eventually(lambda: run.status != "running")
    return run.result()
