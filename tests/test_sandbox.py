import datetime
import math
import os
import random
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import nodetool_jupyter as nt
from nodetool_jupyter.sandbox.globals import GLOBALS, defined_names
from nodetool_jupyter.sandbox.pool import pool

from .support import CODE, evaluate, eventually, script

ECHO = script('await output("out", inputs.x)', ["x"])
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


def test_outputs_emits_and_logs_come_back():
    code = 'console.log("a", {b: 1}); console.warn(2); await emit("row", 1); await emit("row", 2); await output("n", 2)'
    run = script(code, outputs=["row", "n"]).run()
    assert (run.ok, run.error, run.outputs, run.logs) == (True, None, {"n": 2}, ['a {"b":1}', "[warn] 2"])
    assert run.streamed == [{"name": "row", "value": 1}, {"name": "row", "value": 2}]
    assert run.by_output() == {"row": [1, 2], "n": 2}


def random_value(rng, depth=0):
    leaves = [None, True, 0, -1.5, 2**40 + 5, 2**53 + 1, -(10**30), "", "\0\n\u2028é🙂\ud800", b"\0\xff", math.inf]
    if depth > 3 or rng.random() < 0.4:
        return rng.choice(leaves)
    items = [random_value(rng, depth + 1) for _ in range(rng.randrange(4))]
    return items if rng.random() < 0.5 else dict(zip(["a", "__proto__", "é"], items, strict=False))


@pytest.mark.parametrize("seed", range(5))
def test_values_cross_both_ways_unchanged(seed):
    rng = random.Random(seed)
    for _ in range(40):
        value = random_value(rng)
        assert repr(ECHO(x=value)["out"]) == repr(value)


def test_notebook_values_arrive_as_expected():
    frame = pd.DataFrame({"n": [1, None], "when": pd.to_datetime(["2024-01-02", None]), "big": [2**60, 1]})
    assert ECHO(x=frame)["out"] == [
        {"n": 1, "when": "2024-01-02T00:00:00", "big": 2**60},
        {"n": None, "when": None, "big": 1},
    ]
    assert ECHO(x=[np.int64(3), np.array([1.5, np.nan]), datetime.date(2024, 1, 2)])["out"] == [
        3,
        [1.5, None],
        "2024-01-02",
    ]
    assert evaluate("typeof inputs.x", x=2**53) == "bigint"
    assert evaluate("[new Map([['a', 1]]), new Set([1]), new Date(0), undefined]") == [
        *({"a": 1}, [1], "1970-01-01T00:00:00.000Z", None)
    ]


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ('await output("out", {a: [() => 1]})', r'output\("out"\).a\[0\] is a function'),
        ('const a = {}; a.a = a; await output("out", a)', "holds itself"),
        ('await output("out", Promise.resolve(1))', "await it first"),
        ('await output("out", 1); await output("out", 2)', "called twice"),
        ('await output("o" + "ther", 1)', "not a declared output"),
        ('await output("out", 1);\n  throw new RangeError("é🙂")', r"RangeError: é🙂 \(line 2, column \d+\)"),
        ('await output("out", 1); throw "text"', "Uncaught text"),
        ('await output("out", await new Promise(() => {}))', "nothing will ever settle"),
        ('await output("out", (() => {}).constructor("return 1")())', "not available"),
        ('await output("out", 1); Array.prototype.toJSON = () => 1; progress(1)', "changing a built-in"),
    ],
)
def test_a_failure_is_explained_and_gives_no_outputs(code, message):
    failing = script(code)
    assert failing.run().outputs == {}
    with pytest.raises(nt.ScriptError, match=message):
        failing()


def test_an_input_that_cannot_cross_is_named():
    assert "'x' cannot enter the sandbox" in ECHO.run({"x": object()}).error
    assert "no input 'y'" in ECHO.run({"y": 1}).error


@pytest.mark.parametrize(
    ("code", "limit"),
    [
        ("for (;;) {}", "Timeout"),
        ("for (;;) await 0;", "Timeout"),
        ("/(a+)+$/.test('a'.repeat(60) + '!')", "Timeout"),
        ("for (;;) await emit('out', 1);", "Timeout"),
        ("for (;;) progress(1);", "Timeout"),
        ("const all = []; for (;;) all.push({n: all.length});", "Memory limit"),
        ("new Uint8Array(2 ** 30)", "Memory limit"),
        ("let s = 'x'; for (;;) s += s;", "Memory limit"),
        ("const f = () => f() + 1; f();", "Recursion limit"),
        ("for (;;) console.log('x');", "Log limit"),
        ("for (;;) console.log('x'.repeat(1e6));", "Log limit"),
        ("const f = () => Promise.resolve().then(f); f();", "Timeout"),
        ("for (;;) await sleep(1);", "Timeout"),
        ("stream.first('x'); for (;;) {}", "Timeout"),
        ("for (;;) sleep(5000);", "Call limit"),
        ("const f = async () => { await f() }; await f();", "Recursion limit"),
        ("JSON.parse('['.repeat(1e6))", "Recursion limit"),
        ("for (;;) await emit('out', 'x'.repeat(1e7));", "Output limit"),
        ("await sleep(5001)", "Error: Sleep limit"),
    ],
)
def test_a_runaway_body_ends_in_a_named_error(code, limit):
    runaway = script(f"{code}; await output('out', 1)", ["x"])
    assert runaway.run(timeout=0.3 if limit == "Timeout" else 30).error.startswith(limit)
    assert ECHO(x=1) == {"out": 1}


def test_the_memory_limit_can_be_raised():
    hungry = script('await output("out", new Uint8Array(100e6).length)')
    assert (hungry.run().ok, hungry.run(memory_mb=200).ok) == (False, True)


def test_waiting_for_a_slow_consumer_does_not_count_as_running(wf):
    def slow(item):
        time.sleep(1.5 if item[0] == 0 else 0)

    js = wf.add(CODE, code="for (let i = 0; i < 300; i++) await emit('item', [i, 'x'.repeat(9999)])", timeout=1)
    wf.add(slow, "slow", item=js["item"])
    assert len(wf.run()["slow"]) == 300


def test_nothing_carries_from_one_run_to_the_next():
    marking = script('await output("out", [globalThis.mark, [].mark]); globalThis.mark = Array.prototype.mark = 1')
    assert marking() == marking() == {"out": [None, None]}


def test_the_guest_has_the_documented_globals_and_no_way_out():
    assert set(GLOBALS) <= defined_names().keys()
    assert not {"eval", "Function", "require", "process", "std", "os", "setTimeout"} & defined_names().keys()
    assert evaluate("Object.getOwnPropertyNames(globalThis).filter(name => name[0] === '$')") == []


def is_running(pid):
    stat = Path(f"/proc/{pid}/stat")
    try:
        return stat.read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


@on_linux
def test_a_worker_gets_none_of_the_kernels_environment():
    ECHO(x=1)
    environment = Path(f"/proc/{pool._idle[-1]._process.pid}/environ").read_text()
    assert {entry.partition("=")[0] for entry in environment.split("\0")} <= {"", "TZ", "LD_LIBRARY_PATH"}


@on_linux
def test_cancel_kills_the_worker(wf):
    ECHO(x=1)
    pid = pool._idle[-1]._process.pid
    wf.add(CODE, code="console.log('in'); for (;;) {}", timeout=0)
    run = wf.start()
    eventually(lambda: run.tasks[0].logs)
    run.cancel()
    eventually(lambda: not is_running(pid))


@on_linux
def test_a_busy_worker_does_not_outlive_a_killed_kernel():
    code = """
import nodetool_jupyter as nt
from nodetool_jupyter.sandbox.pool import pool
script = nt.Script.from_dict({"schemaVersion": 1, "code": "while (inputs.spin);", "inputs": [{"name": "spin"}]})
script(spin=False)
print(pool._idle[0]._process.pid, flush=True)
script(spin=True)
"""
    with subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE) as kernel:
        pid = int(kernel.stdout.readline())
        eventually(lambda: int(Path(f"/proc/{pid}/stat").read_text().split()[13]) > 20)
        kernel.kill()
    eventually(lambda: not is_running(pid))


@on_linux
def test_a_worker_that_died_idle_is_replaced():
    ECHO(x=1)
    worker = pool._idle[-1]
    os.kill(worker._process.pid, signal.SIGKILL)
    eventually(lambda: not worker.alive)
    assert ECHO(x=2) == {"out": 2}


def test_many_code_nodes_share_a_few_workers(wf):
    for number in range(100):
        wf.add(CODE, f"js{number}", code='await output("out", inputs.x)', x=number)
    assert wf.run().outputs == {f"js{number}": [number] for number in range(100)}
    eventually(lambda: pool._busy == 0)


def test_limits_are_overridable_up_to_a_ceiling():
    emitting = script("for (let i = 0; i < 5; i++) await emit('out', i)")
    assert emitting.run(max_emits=4).error.startswith("Emit limit")
    assert emitting.run(timeout=999).logs == ["[warn] timeout=999 is above its ceiling, so 120 was used."]
    assert "Did you mean 'timeout'" in emitting.run(timout=1).error
    assert "above 0" in emitting.run(memory_mb=-1).error


def test_a_hundred_thousand_rows_go_in_and_out_under_the_defaults():
    frame = pd.DataFrame({"n": range(100_000), "text": "a support ticket " * 5, "score": [0.5, None] * 50_000})
    rows = evaluate("inputs.rows.map(row => ({...row, double: row.n * 2}))", rows=frame)
    assert (len(rows), rows[-1]["double"], rows[-1]["score"]) == (100_000, 199_998, None)
    assert len(evaluate("Array.from({length: 1e5}, (_, n) => ({n, name: 'row ' + n, even: n % 2 == 0}))")) == 100_000


@on_linux
def test_an_idle_worker_is_small_even_after_a_large_run():
    evaluate("inputs.rows.length", rows=[{"n": n, "text": "x" * 100} for n in range(200_000)])
    eventually(lambda: all(worker.resident_bytes < 30e6 for worker in pool._idle if worker.alive))
    assert ECHO(x=1) == {"out": 1}


def test_infinity_is_not_taken_for_a_missing_value():
    assert ECHO(x=[None, math.nan, -math.inf, np.float32("inf")])["out"] == [None, None, -math.inf, math.inf]


def test_what_was_sent_before_a_timeout_is_kept():
    run = script("console.log('a'); await emit('out', 1); for (;;) {}").run(timeout=0.5)
    assert (run.logs, run.by_output()) == (["a"], {"out": [1]})


def test_pandas_labels_are_kept():
    frame = pd.DataFrame({"g": ["a", "a", "b"], "v": [1, 3, 2]})
    assert ECHO(x=frame.groupby("g").v.sum())["out"] == {"a": 4, "b": 2}
    assert ECHO(x=frame[frame.v > 1].v)["out"] == [3, 2]
    assert ECHO(x=frame.groupby("g").agg({"v": ["sum"]}))["out"][0] == {"g": "a", "v_sum": 4}
    assert ECHO(x=frame.describe())["out"][0] == {"index": "count", "v": 3}
    assert ECHO(x=frame.assign(v=pd.cut(frame.v, [0, 5])))["out"][0] == {"g": "a", "v": "(0, 5]"}
    assert evaluate("JSON.stringify(inputs.x)", x=[2**60]) == f"[{2**60}]"


def test_a_limit_that_the_body_catches_is_logged():
    assert "Sleep limit" in script("await output('out', await sleep(9000).catch(() => 1))").run().logs[0]
