"""Each job through each interface that offers it, at one size and at ten times that.

The canvas and the chat are timed in the kernel, from a request to its encoded answer. `canvas` times the browser.
"""

import contextlib
import io
import json
import os
import random
import subprocess
import sys
import tempfile
import time

import pandas
from IPython.core.interactiveshell import InteractiveShell

import nodetool_jupyter as nt
from nodetool_jupyter.testing import ScriptedModel, edit
from tests.support import eventually
from tests.test_canvas_model import Browser

FILE = "made.workflow.json"
DOUBLE = 'await output("out", inputs.rows.map(row => ({...row, n: row.n * 2})));'


def cli(*arguments):
    subprocess.run([sys.executable, "-m", "nodetool_jupyter", *arguments], check=True, capture_output=True)


def tangle(size):
    """Text nodes, each fed by one or two random earlier ones."""
    chance, wf = random.Random(size), nt.Workflow()
    nodes = [wf.add("nodetool.input.StringInput", "text", value="a")]
    for number in range(1, size):
        sources = {name: chance.choice(nodes[-20:]) for name in "ab"[: chance.randint(1, 2)]}
        nodes.append(wf.add("nodetool.text.Template", f"n{number}", string="{{ a|truncate(9) }}.", **sources))
    wf.save(FILE)
    return wf


def graph_jobs(size, model):
    wf, marks = tangle(size), iter(range(100))
    browser = Browser(wf.editor)

    def script_a_change():
        model.replies += [edit({"op": "set", "id": "text", "properties": {"value": f"v{next(marks)}"}}), "Done."]
        return f"Change the text, take {next(marks)}"

    def ask_in_the_chat():
        browser.request("ask", text=script_a_change())
        eventually(lambda: not model.replies and not browser.tables["state"]["document"]["agentWorking"], 60)

    def run_on_the_canvas():
        browser.request("run")
        eventually(lambda: browser.tables["state"]["run"]["status"] == "completed", 60)

    def copy_and_paste():
        text = browser.request("copy", nodes=list(wf.nodes))["result"]
        browser.request("paste", text=text, x=0, y=0)
        browser.request("undo")

    return {
        "run, Python": lambda: wf.run(cache=False),
        "run, Python, cache on": wf.run,
        "run, canvas": run_on_the_canvas,
        "run, CLI": lambda: cli("run", FILE),
        "validate, Python": wf.validate,
        "validate, CLI": lambda: cli("validate", FILE),
        "export, Python": wf.to_python,
        "export, CLI": lambda: cli("export", FILE),
        "set a value, canvas": lambda: browser.request("set", node="text", name="value", text=f"v{next(marks)}"),
        "list what can be wired, canvas": lambda: browser.request("sources", node="n9", name="a"),
        "tidy, canvas": lambda: browser.request("tidy"),
        "copy, paste and undo all, canvas": copy_and_paste,
        "agent edit, Python": lambda: nt.Agent(wf).ask(script_a_change()),
        "agent edit, chat": ask_in_the_chat,
        "agent edit, CLI": lambda: cli("agent", wf.save("copy.json"), script_a_change()),
    }


def row_jobs(size, model):
    frame = pandas.DataFrame({"text": [f"row {n}" for n in range(size)], "n": range(size)})
    frame.to_csv("rows.csv", index=False)
    wf, shell = nt.Workflow(), InteractiveShell.instance()
    wf.add("nodetool.text.Template", string="{{ a|upper }}", a=wf.add("nodetool.input.StringInput", "text"))
    wf.save("rows.json")
    shell.run_line_magic("load_ext", "nodetool_jupyter")
    shell.user_ns["rows"] = frame
    shell.run_cell_magic("jsscript", "double --in rows --out out", DOUBLE)
    cases = json.dumps(
        [{"inputs": {"rows": [{"n": n}]}, "expect": {"out": [{"n": 2 * n}]}} for n in range(size // 100)]
    )
    return {
        "map, Python": lambda: wf.map(frame),
        "map, CLI": lambda: cli("run", "rows.json", "--map", "rows.csv", "--output", "out.csv"),
        "script on the rows, Python": lambda: shell.user_ns["double"](rows=frame),
        "script on the rows, magic": lambda: shell.run_line_magic("jsscript", "run double"),
        "a test for each 100 rows, magic": lambda: shell.run_cell_magic("jstest", "double", cases),
        "a test for each 100 rows, CLI": lambda: cli("jsscript", "test", "double"),
    }


def timed(make_jobs, size):
    """The least of three, in ms."""
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder), ScriptedModel() as model:
        os.environ["NODETOOL_JUPYTER_HOME"] = f"{folder}/home"
        nt.profiles.save("work", model.profile)
        times = {}
        for name, job in make_jobs(size, model).items():
            for _ in range(3):
                began = time.perf_counter()
                job()
                times[name] = min(times.get(name, float("inf")), (time.perf_counter() - began) * 1000)
        nt.graph.persistence.background.flush_all()
        return times


def main():
    for make_jobs, size, unit in ((graph_jobs, 300, "nodes"), (row_jobs, 4000, "rows")):
        with contextlib.redirect_stdout(io.StringIO()):
            small, large = timed(make_jobs, size), timed(make_jobs, size * 10)
        print(f"ms for {size:,} and {size * 10:,} {unit}")
        for name in small:
            print(f"  {name}: {small[name]:.0f}, {large[name]:.0f} (× {large[name] / small[name]:.1f})")


if __name__ == "__main__":
    main()
