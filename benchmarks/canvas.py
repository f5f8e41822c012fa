"""The editor in a real JupyterLab, beside pyironflow and panel-reactflow.

    python -m benchmarks.canvas [PYTHON]

PYTHON belongs to an environment with `pyironflow panel-reactflow jupyter_bokeh jupyterlab`. Without it, one is made.
"""

import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from playwright.sync_api import sync_playwright

from tests.browser import chromium, lab
from tests.browser.test_citizen import MANY_ITEMS

ROUNDS, MOVES, EDITS = 3, 30, 5
IN_VIEW, MIDDLE = "n34", "n2755"


class Contender(NamedTuple):
    """`build` makes rows of ten chained nodes. `edit` puts the text NEW on a node in view."""

    build: str
    show: str
    edit: str
    zoomed_out: bool = False


def ours(size, zoomed_out=False):
    build = f"""
import nodetool_jupyter as nt, nodetool_jupyter.widgets.editor

@nt.node
def step(x: int = 0) -> int:
    return x + 1

wf = nt.Workflow()
with wf.transaction():
    for i in range({size}):
        last = wf.add(step, f"n{{i}}", **({{"x": last}} if i % 10 else {{}}))
        place = {{"x": (i // 500 * 10 + i % 10) * 260, "y": i % 500 // 10 * 160}}
        wf.patch({{f"n{{i}}": {{"ui_properties": {{"position": place}}}}}})
"""
    edit = 'wf.patch({"ID": {"ui_properties": {"title": "NEW"}}})'.replace("ID", MIDDLE if zoomed_out else IN_VIEW)
    return Contender(build, "wf", edit, zoomed_out)


PYIRONFLOW = Contender(
    """
import pathlib
pathlib.Path("steps.py").write_text("def step(x: int = 0) -> int:\\n    y = x + 1\\n    return y\\n")
import pyironflow, pyiron_workflow as pwf
from pyironflow.wf_extensions import set_position
from steps import step

wf = pwf.Workflow("rows")
for i in range(100):
    setattr(wf, f"n{i}", pwf.node(step)(**({"x": last} if i % 10 else {})))
    last = wf.nodes[f"n{i}"]
    set_position(last, (i % 10 * 260, i // 10 * 160))
""",
    "pf = pyironflow.PyironFlow([wf], None)\npf.gui",
    'pf.wf_widgets[0].add_node(pwf.node(step, "NEW"))',
)
PANEL_REACTFLOW = Contender(
    """
import panel as pn
from panel_reactflow import ReactFlow
pn.extension("jsoneditor", inline=True)

def node(id, i):
    return {"id": id, "label": id, "data": {}, "position": {"x": i % 10 * 260, "y": i // 10 * 160}}

nodes = [node(f"n{i}", i) for i in range(100)]
edges = [{"id": f"e{i}", "source": f"n{i - 1}", "target": f"n{i}"} for i in range(100) if i % 10]
""",
    "flow = ReactFlow(nodes=nodes, edges=edges, height=520, width=1200)\nflow",
    'flow.add_node(node("NEW", 0))',
)

# Shadow roots are searched too, because Panel draws in them.
_UNTIL_PAINTED = """async ([code, text]) => {
    const roots = root => [root, ...[...root.querySelectorAll("[class*=bk-]")].flatMap(
        element => element.shadowRoot ? roots(element.shadowRoot) : [])];
    const isThere = () => roots(document).some(root => [...root.querySelectorAll(".react-flow__node")].some(
        node => node.textContent.includes(text) && node.style.visibility !== "hidden"));
    const began = performance.now();
    if (code) jupyterapp.shell.currentWidget.sessionContext.session.kernel.requestExecute({code});
    else jupyterapp.commands.execute("notebook:run-cell");
    do await new Promise(requestAnimationFrame); while (!isThere() && performance.now() - began < 60000);
    await new Promise(resolve => setTimeout(resolve));
    if (!isThere()) throw new Error(`${text} was never drawn`);
    return performance.now() - began;
}"""
_LONGEST_FRAME = """async () => {
    let longest = 0;
    for (let last = performance.now(); !/Completed/.test(document.querySelector(".nt-activity").textContent); ) {
        await new Promise(requestAnimationFrame);
        longest = Math.max(longest, -last + (last = performance.now()));
    }
    return longest;
}"""


def drag(page, node):
    """Milliseconds for each move: on the clock, which cannot go under one frame, and of the page's main thread."""
    devtools = page.context.new_cdp_session(page)
    devtools.send("Performance.enable", {"timeDomain": "threadTicks"})

    def busy():
        return next(
            m["value"] for m in devtools.send("Performance.getMetrics")["metrics"] if m["name"] == "TaskDuration"
        )

    box = node.bounding_box()
    x, y = box["x"] + box["width"] / 2, box["y"] + min(6, box["height"] / 4)
    page.mouse.move(x, y)
    page.mouse.down()
    page.mouse.move(x + 4, y + 4, steps=2)
    began, was_busy = time.perf_counter(), busy()
    page.mouse.move(x + 4 + 2 * MOVES, y + 4 + MOVES, steps=MOVES)
    page.evaluate("new Promise(requestAnimationFrame)")
    taken = (time.perf_counter() - began) * 1000 / MOVES, (busy() - was_busy) * 1000 / MOVES
    page.mouse.up()
    assert node.bounding_box()["x"] > box["x"] + MOVES, "the node did not move"
    return taken


def measure(server, page, contender):
    notebook = lab.Notebook(server, page).open(contender.build, contender.show)
    notebook.run(0)
    page.wait_for_timeout(1500)
    page.evaluate("jupyterapp.shell.currentWidget.content.activeCellIndex = 1")
    first_paint = page.evaluate(_UNTIL_PAINTED, ["", "n0"])
    page.wait_for_timeout(1500)
    if contender.zoomed_out:
        notebook.editor().root.press("/")
        page.keyboard.type(f"{MIDDLE}\n")
        notebook.editor().fit()
    edits = []
    for number in range(EDITS):
        edits.append(page.evaluate(_UNTIL_PAINTED, [contender.edit.replace("NEW", f"new{number}"), f"new{number}"]))
        page.wait_for_timeout(400)
    node = page.locator(f'.react-flow__node[data-id="{MIDDLE if contender.zoomed_out else IN_VIEW}"]')
    on_the_clock, main_thread = drag(page, node)
    server.end_sessions()
    edit = statistics.median(edits)
    return {"first paint": first_paint, "drag": on_the_clock, "drag, main thread": main_thread, "edit to paint": edit}


def long_run(server, page):
    notebook = lab.Notebook(server, page).open(MANY_ITEMS)
    notebook.run(0)
    notebook.editor().button("Run").click()
    print(f"A run of 100,000 items: the longest frame took {page.evaluate(_LONGEST_FRAME):.0f} ms")


def peer_python(folder):
    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    wanted = ("pyironflow", "panel-reactflow", "jupyter_bokeh", "jupyterlab")
    subprocess.run([folder / "bin/python", "-m", "pip", "install", "--quiet", *wanted], check=True)
    return folder / "bin/python"


def main(python=None):
    with ExitStack() as stack:
        folders = [Path(stack.enter_context(tempfile.TemporaryDirectory())) for _ in range(3)]
        python = Path(python or peer_python(folders[2]))
        own = stack.enter_context(lab.serve(folders[0]))
        peers = stack.enter_context(lab.serve(folders[1], (python, "-m", "jupyterlab"), extension=None))
        browser = chromium.launch(stack.enter_context(sync_playwright()))
        context = browser.new_context(viewport={"width": 1400, "height": 1500})
        field = {
            "ours, 100 nodes": (own, ours(100)),
            "pyironflow, 100 nodes": (peers, PYIRONFLOW),
            "panel-reactflow, 100 nodes": (peers, PANEL_REACTFLOW),
            "ours, 5,000 nodes": (own, ours(5000)),
            "ours, 5,000 nodes zoomed out": (own, ours(5000, zoomed_out=True)),
        }
        samples = defaultdict(list)
        for _ in range(ROUNDS):
            for name, (server, contender) in field.items():
                with context.new_page() as page:
                    samples[name].append(measure(server, page, contender))
        for name, rounds in samples.items():
            figures = (f"{what} {statistics.median(one[what] for one in rounds):.1f}" for what in rounds[0])
            print(f"{name}, ms: {'; '.join(figures)}")
        long_run(own, context.new_page())


if __name__ == "__main__":
    main(*sys.argv[1:2])
