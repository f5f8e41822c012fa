"""What the agent sends to insert one node, on a small graph and on a large one.

python -m benchmarks.agent
"""

import time

import nodetool_jupyter as nt
from nodetool_jupyter.testing import ScriptedModel, edit


def measure(size):
    wf = nt.Workflow()
    last = wf.add("nodetool.input.StringInput", "n0")
    for index in range(1, size):
        last = wf.add("nodetool.text.Prompt", f"n{index}", prompt=f"Step {index}: {{{{ text }}}}", text=last)
    source, target = f"n{size - 2}", f"n{size - 1}"
    inserting = {"op": "insert", "id": "trim", "type": "nodetool.text.TrimWhitespace", "from": source, "to": target}
    with ScriptedModel(edit(inserting), "Done.") as model:
        began = time.perf_counter()
        task = nt.Agent(wf, model.profile).ask(f"Insert a node between {source} and {target} that trims whitespace")
        seconds = time.perf_counter() - began
    briefing = model.requests[0]["messages"][1]["content"]
    assert task.status == "completed"
    assert f"{target} (" in briefing
    assert inserting["type"] in briefing
    sizes = [int(headers["content-length"]) for headers in model.headers]
    return f"{size:,} nodes: {len(task.activity)} tool call, requests of {sizes} bytes, {seconds * 1e3:.0f} ms"


if __name__ == "__main__":
    print(*[measure(size) for size in (3, 3, 1000, 10_000)][1:], sep="\n")
