"""Each operation on a chain of nodes, and on one ten times as long.

python -m benchmarks.scaling
"""

import itertools
import tempfile
import time
from pathlib import Path

import nodetool_jupyter as nt

from .timing import interleaved


def add_one(x: int) -> int:
    return x + 1


def measure(size, folder):
    times, numbers = {}, itertools.count(1)

    def timed(name, work):
        began = time.perf_counter()
        value = work()
        times[name] = time.perf_counter() - began
        return value

    def build():
        last = 0
        for index in range(size):
            last = wf.add(add_one, f"n{index}", x=last)

    def after_an_edit(work):
        return lambda: (wf.set("n0", x=next(numbers)), work())

    wf = nt.Workflow()
    timed("build", build)
    timed("first save", lambda: wf.save(folder / f"{size}.json"))
    wf.close()
    wf = timed("open", lambda: nt.Workflow.open(wf.path))
    timed("validate", wf.validate)
    assert timed("first run", wf.run)[f"n{size - 1}"] == size
    timed("next run", wf.run)
    editor = timed("lay out and describe for the canvas", lambda: wf.editor)
    repeated = {"one edit, to its patch": after_an_edit(editor.refresh), "one edit, saved": after_an_edit(wf.save)}
    times |= interleaved(repeated, rounds=5, clock=time.perf_counter)
    wf.close()
    return times


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        _, small, large = (measure(size, Path(folder)) for size in (10, 1000, 10_000))
    for name in small:
        print(f"{name}: {small[name] * 1e3:.1f} ms at 1,000 nodes, {large[name] * 1e3:.1f} ms at 10,000")
