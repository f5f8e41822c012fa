"""`stream` and `state`, staged and in a graph."""

import threading
import time

import pandas as pd
import pytest

import nodetool_jupyter as nt
from nodetool_jupyter.sandbox.pool import pool

from .support import CODE, eventually, script

SUM = "let sum = 0; for await (const n of stream('n')) sum += n; await output('out', sum)"


def count(to: int):
    yield from range(to)


def test_staged_streams_reach_any_in_turn():
    merging = script("for await (const pair of stream.any()) await emit('out', pair.join(''))", ["a", "b"])
    assert merging.run({}, {"b": [7, 8], "a": [1, 2, 3]}).by_output() == {"out": ["a1", "b7", "a2", "b8", "a3"]}


def test_first_open_and_breaking_off_lose_no_item():
    code = """
        const seen = [stream.open('a'), await stream.first('a')];
        for await (const item of stream('a')) { seen.push(item); break }
        for await (const pair of stream.any()) seen.push(pair.join(''));
        await output('out', [...seen, stream.open('a'), (await stream.first('a')) === undefined]);
    """
    run = script(code, ["a", "b"]).run({}, {"a": [1, 2, None, 4], "b": [7]})
    assert run.outputs == {"out": [True, 1, 2, "b7", "a", "a4", False, True]}


def test_calling_a_script_stages_what_it_streams():
    assert script(SUM, ["n"])(n=range(1000)) == {"out": 499_500}
    rows = script("for await (const row of stream('rows')) await emit('out', row.a * inputs.by)", ["rows", "by"])
    assert rows(rows=pd.DataFrame({"a": [1, 2]}), by=10) == {"out": [10, 20]}
    assert "takes a list" in script(SUM, ["n"]).run({}, {"n": "12"}).error
    assert "give it in input_streams" in script(SUM, ["n"]).run({"n": [1]}).logs[0]


def test_a_streaming_body_runs_once_and_gives_a_single_value(wf):
    wf.add(CODE, "sum", code=SUM, n=wf.add(count, to=1000))
    result = wf.run()
    assert (result["sum"], result.nodes["sum"].calls) == (499_500, 1)


@pytest.mark.parametrize(
    "mention", ["// stream\n", "'stream(n)';", "const stream = 1;", "({stream: 1}).stream;", "((stream) => stream)(1);"]
)
def test_the_word_stream_alone_does_not_change_the_mode(wf, mention):
    wf.add(CODE, "js", code=f"{mention} await output('out', inputs.n)", n=wf.add(count, to=3))
    assert wf.run()["js"] == [0, 1, 2]


def test_state_lasts_across_items_and_not_across_runs(wf):
    code = "state.sum = (state.sum ?? 0) + inputs.n; await output('out', state.sum)"
    source = wf.add(count, to=4)
    wf.add(CODE, "a", code=code, n=source)
    wf.add(CODE, "b", code=code, n=source)
    assert dict(wf.run()) == dict(wf.run()) == {"a": [0, 1, 3, 6], "b": [0, 1, 3, 6]}
    eventually(lambda: pool._busy == 0)


def test_reading_one_stream_to_its_end_before_its_twin_does_not_deadlock(wf):
    source = wf.add(count, to=500)
    code = "let n = 0; for (const name of ['a', 'b']) for await (const _ of stream(name)) n++; await output('out', n)"
    wf.add(CODE, "js", code=code, a=source, b=source)
    assert wf.run()["js"] == 1000


def test_unrelated_streams_meet_in_a_streaming_body_and_leave_as_one(wf):
    code = "for await (const [name, n] of stream.any()) await emit('out', name + n + inputs.mark)"
    wf.add(CODE, "js", code=code, a=wf.add(count, to=2), b=wf.add(count, to=1), mark="!")
    assert sorted(wf.run()["js"]) == ["a0!", "a1!", "b0!"]


def test_waiting_for_upstream_items_is_not_counted(wf):
    def slow():
        for n in (1, 2):
            time.sleep(0.7)
            yield n

    wf.add(CODE, "sum", code=SUM, n=wf.add(slow), timeout=0.5)
    assert wf.run()["sum"] == 3


def test_a_failure_upstream_gives_no_partial_result(wf):
    def breaking():
        yield 1
        raise ValueError("broken")

    wf.add(CODE, "sum", code=f"try {{ {SUM} }} catch {{ await output('out', -1) }}", n=wf.add(breaking))
    result = wf.start().wait()
    assert (result.status, result.outputs["sum"], result.nodes["sum"].status) == ("failed", [], "skipped")
    eventually(lambda: pool._busy == 0)


def test_a_slow_streaming_body_holds_its_producer_back_and_stops_at_once(wf):
    made = []

    def endless():
        while True:
            made.append(1)
            yield 1

    wf.add(CODE, code="for await (const n of stream('n')) { console.log(n); await sleep(50) }", n=wf.add(endless))
    run = wf.start()
    eventually(lambda: len(run.tasks[1].logs or ()) > 3)
    run.cancel()
    assert len(made) < 300
    eventually(lambda: pool._busy == 0)


def test_emit_waits_for_a_slow_reader(wf):
    go = threading.Event()

    def held(item):
        go.wait(20)

    js = wf.add(CODE, code="for (let i = 0; i < 2000; i++) { await emit('item', 'x'.repeat(9999)); progress(i / 20) }")
    wf.add(held, item=js["item"])
    run = wf.start()
    eventually(lambda: run.tasks[0].items >= 64)
    time.sleep(0.3)
    assert run.tasks[0].items < 70
    go.set()
    assert run.result().nodes["held"].calls == 2000


def test_a_wired_input_of_a_streaming_body_is_not_on_inputs(wf):
    wf.add(CODE, "js", code=SUM + "; inputs.k", n=wf.add(count, to=1), k=wf.add(count, to=1))
    with pytest.raises(nt.RunError, match=r'stream.first\("k"\)'):
        wf.run()
