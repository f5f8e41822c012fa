"""The engine beside other runners. Building each graph is left out.

pip install -e ".[benchmarks]" && python -m benchmarks.engine
"""

import asyncio
import json
import sys
import time
import types

import dask
import psutil
from hamilton import driver

import nodetool_jupyter as nt

from .timing import interleaved, report

NODES = 1000
ITEMS = 10_000
STAGES = 5


def add_one(x: int) -> int:
    return x + 1


def total(values: list[int]) -> int:
    return sum(values)


def count(n: int):
    yield from range(n)


async def pause() -> None:
    await asyncio.sleep(0.05)


def checked(work, expected):
    def run():
        assert work() == expected

    return run


def ours(wf, name=None, expected=None):
    """Bare, and as a user has it: the same graph with default settings and an editor that samples it."""
    shown = nt.Workflow.from_dict(wf.to_dict())
    editor = shown.editor
    editor.is_watched, editor.send = True, json.dumps  # As with a browser: it sends patches, which are encoded.

    def with_editor():
        result = shown.run()
        editor._flush()  # Everything that the canvas is told, if the run was too quick for its next frame.
        return result

    runs = {"ours": lambda: wf.run(cache=False), "with an editor": with_editor}
    return {label: checked(lambda run=run: run()[name], expected) if name else run for label, run in runs.items()}


def chain():
    wf = nt.Workflow()
    last = 0
    for _ in range(NODES):
        last = wf.add(add_one, x=last)
    module = sys.modules["chain_nodes"] = types.ModuleType("chain_nodes")
    exec("".join(f"def n{i + 1}(n{i}: int) -> int: return n{i} + 1\n" for i in range(NODES)), vars(module))
    sys.setrecursionlimit(20 * NODES)
    hamilton = driver.Builder().with_modules(module).build()
    return {
        **ours(wf, last.id, NODES),
        "Hamilton": checked(lambda: hamilton.execute([f"n{NODES}"], inputs={"n0": 0})[f"n{NODES}"], NODES),
    }


def fan():
    wf = nt.Workflow()
    wf.add(total, "total", values=[wf.add(add_one, x=x) for x in range(NODES)])
    graph = {f"n{x}": (add_one, x) for x in range(NODES)}
    graph["total"] = (total, list(graph))
    expected = sum(range(1, NODES + 1))
    return {
        **ours(wf, "total", expected),
        "dask.get": checked(lambda: dask.get(graph, "total"), expected),
    }


async def bare_stream():
    queues = [asyncio.Queue(64) for _ in range(STAGES + 1)]

    async def feed():
        for item in count(ITEMS):
            await queues[0].put(item)

    async def stage(source, target):
        for _ in range(ITEMS):
            await target.put(add_one(await source.get()))

    async def drain():
        return [await queues[-1].get() for _ in range(ITEMS)]

    return (await asyncio.gather(feed(), *map(stage, queues[:-1], queues[1:], strict=True), drain()))[-1]


def stream():
    wf = nt.Workflow()
    last = wf.add(count, n=ITEMS)
    for _ in range(STAGES):
        last = wf.add(add_one, x=last)
    expected = list(range(STAGES, ITEMS + STAGES))
    return {
        **ours(wf, last.id, expected),
        "bare asyncio": checked(lambda: asyncio.run(bare_stream()), expected),
    }


def waits():
    async def bare():
        await asyncio.gather(*(pause() for _ in range(100)))

    wf = nt.Workflow()
    for _ in range(100):
        wf.add(pause)
    return {**ours(wf), "bare asyncio": lambda: asyncio.run(bare())}


def code():
    wf = nt.Workflow()
    wf.add("nodetool.code.Code", "js", code='await output("y", inputs.x + 1)', x=wf.add(count, n=ITEMS))
    return ours(wf, "js", list(range(1, ITEMS + 1)))


def million():
    wf = nt.Workflow()
    wf.add("nodetool.control.Count", "count", input_item=wf.add(count, "items", n=0))
    for label in ("ours", "with an editor"):
        for size in (100_000, 1_000_000):
            wf.set("items", n=size)
            before, began = psutil.Process().memory_info().rss, time.perf_counter()
            run, peak = wf.start(), 0
            while not run.done:
                peak = max(peak, psutil.Process().memory_info().rss - before)
                time.sleep(0.01)
            assert run.result()["count"] == size
            print(
                f"{size:,} items into Count, {label}: {time.perf_counter() - began:.2f} s, {peak / 2**20:.1f} MB more"
            )
        assert wf.editor


if __name__ == "__main__":
    report("Chain", interleaved(chain()), "CPU µs per node", 1e6 / NODES)
    report("Fan", interleaved(fan()), "CPU µs per node", 1e6 / NODES)
    report("Stream", interleaved(stream()), "CPU µs per item and stage", 1e6 / ITEMS / STAGES)
    report("100 waits of 50 ms", interleaved(waits(), clock=time.perf_counter), "ms", 1e3)
    report("Code node", interleaved(code(), rounds=5, clock=time.perf_counter), "µs per item", 1e6 / ITEMS)
    million()
