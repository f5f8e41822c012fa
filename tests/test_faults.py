"""Kills, rivals and long lives: nothing committed is lost, and nothing piles up."""

import gc
import json
import random
import subprocess
import sys
import threading
import time
from pathlib import Path

import psutil
import pytest

import nodetool_jupyter as nt

from .support import STRING, STRING_INPUT, eventually, greeting, script, serving

SAVING_FOR_EVER = """
import itertools, nodetool_jupyter as nt
wf = nt.Workflow.open("a.json")
for number in itertools.count():
    with wf.transaction():
        for id in ("first", "last"):
            wf.set(id, value=f"{number} " + "x" * 500_000)
    wf.save()
    print(number, flush=True)
"""
RIVAL = """
import sys, nodetool_jupyter as nt
for line in sys.stdin:
    wf = nt.Workflow.open(line.strip())
    wf.add("nodetool.constant.String", sys.argv[1])
    print("ready", flush=True)
    sys.stdin.readline()
    try:
        wf.save()
        print("saved", flush=True)
    except nt.FileChangedError:
        print("refused", flush=True)
"""


def python(code, *arguments):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    return subprocess.Popen([sys.executable, "-c", code, *arguments], text=True, bufsize=1, **pipes)


@pytest.mark.parametrize("seed", range(5))
def test_a_kill_during_a_save_leaves_a_whole_file_with_the_last_saved_edit(wf, seed):
    for id in ("first", "last"):
        wf.add(STRING, id)
    wf.save("a.json")
    with python(SAVING_FOR_EVER) as process:
        saved = [process.stdout.readline()]
        time.sleep(random.Random(seed).uniform(0, 0.1))
        process.kill()
        saved += process.stdout.readlines()
    first, last = (node["data"]["value"] for node in json.loads(Path("a.json").read_bytes())["graph"]["nodes"])
    assert first == last
    assert int(first.split()[0]) - int(saved[-1]) in (0, 1)


def test_of_two_kernels_that_save_one_file_at_once_neither_loses_its_edit():
    with python(RIVAL, "left") as left, python(RIVAL, "right") as right:

        def tell_both(line):
            for process in (left, right):
                print(line, file=process.stdin)
            return {"left": left.stdout.readline().strip(), "right": right.stdout.readline().strip()}

        for number in range(20):
            path = nt.Workflow().save(f"file{number}.json")
            tell_both(path)
            assert tell_both("save") == {"left": "saved", "right": "saved"}
            assert [name for name in ("left", "right") if f'"{name}"' not in path.read_text()] == []


@pytest.mark.parametrize("seed", range(2))
def test_streams_that_drop_or_stall_never_give_a_batch_half_an_answer(wf, seed):
    chance, over = random.Random(seed), threading.Event()

    def events(text):
        for delta in (text, " and", " the end"):
            yield f"data: {json.dumps({'choices': [{'delta': {'content': delta}}]})}\n\n".encode()
            if (luck := chance.random()) < 0.15:
                over.wait(5 if luck < 0.05 else 0)
                return
        yield b'data: {"choices": [{"delta": {}, "finish_reason": "stop"}]}\n\ndata: [DONE]\n\n'

    def answer(request):
        return 200, {"Content-Type": "text/event-stream"}, events(json.loads(request.body)["messages"][-1]["content"])

    rows = [{"text": f"row {number}"} for number in range(30)]
    with serving(answer) as url:
        profile = nt.Profile(model="m", endpoint=url, idle_timeout=0.3, retries=0)
        agent = wf.add("nodetool.agents.Agent", model=profile, prompt=wf.add(STRING_INPUT, "text"))
        wf.add("nodetool.output.Output", "said", value=agent["text"])
        tries = [wf.map(rows)]
        while tries[-1]["error"].notna().any() and len(tries) < 20:
            tries.append(wf.map(rows))
        over.set()
    whole = [f"{row['text']} and the end" for row in rows]
    assert (len(tries) > 1, tries[-1]["said"].tolist()) == (True, whole)
    assert {said for frame in tries for said in frame["said"].dropna()} <= set(whole)


def test_after_10_000_script_runs_and_200_editors_memory_threads_and_processes_are_level():
    double, this = script('await output("out", inputs.n * 2)', ["n"]), psutil.Process()

    def work(runs, editors):
        assert all(double(n=n)["out"] == 2 * n for n in range(runs))
        for _ in range(editors):
            wf = greeting(nt.Workflow())
            wf._repr_mimebundle_()
            wf.editor._receive(None, {"action": "hello"}, [])
            wf.run()
            wf.close()

    def held():
        gc.collect()
        workers = this.children()
        memory = sum(process.memory_info().rss for process in workers) >> 20
        return len(gc.get_objects()), threading.active_count(), len(workers), this.num_fds(), memory

    work(200, 10)
    before, slack = held(), (1000, 2, 1, 4, 20)
    work(10_000, 200)
    eventually(lambda: all(now <= then + more for now, then, more in zip(held(), before, slack, strict=True)))
