import asyncio
import contextlib
import itertools
import random
import sqlite3
import threading
import time
from collections.abc import AsyncIterator, Iterator
from typing import TypedDict

import pytest

import nodetool_jupyter as nt
from nodetool_jupyter.engine.tasks import CHANNEL_CAPACITY

from .support import CODE, OUTPUT, STRING, eventually

MANY = 10 * CHANNEL_CAPACITY


def count(n: int) -> Iterator[int]:
    yield from range(n)


async def count_async(n: int) -> AsyncIterator[int]:
    for number in range(n):
        yield number


def square(x: int) -> int:
    return x * x


async def square_async(x: int) -> int:
    if x % 7 == 0:
        await asyncio.sleep(0)
    return x * x


def pair(a, b):
    return a, b


class Parity(TypedDict, total=False):
    even: int
    odd: int


def split(x: int) -> Parity:
    return {"odd": x} if x % 2 else {"even": x}


@pytest.mark.parametrize("source", [count, count_async])
@pytest.mark.parametrize("stage", [square, square_async])
@pytest.mark.parametrize("n", [0, 1, MANY])
def test_an_output_keeps_every_item_in_order(wf, source, stage, n):
    wf.add(OUTPUT, "out", value=wf.add(stage, x=wf.add(source, n=n)))
    assert wf.run()["out"] == [x * x for x in range(n)]


def test_a_single_value_is_reused_for_each_item(wf):
    def late() -> str:
        time.sleep(0.05)
        return "x"

    wf.add(pair, "out", a=wf.add(count, n=MANY), b=wf.add(late))
    assert wf.run()["out"] == [(x, "x") for x in range(MANY)]


def test_a_filter_on_one_branch_does_not_shift_the_other(wf):
    items = wf.add(count, n=MANY)
    wf.add(pair, "out", a=wf.add(square, x=wf.add(split, x=items)["odd"]), b=wf.add(square_async, x=items))
    assert wf.run()["out"] == [(x * x, x * x) for x in range(1, MANY, 2)]


def test_inner_items_meet_their_own_outer_item(wf):
    outer = wf.add(count, n=90)
    wf.add(pair, "out", a=outer, b=wf.add(count, n=outer))
    assert wf.run()["out"] == [(a, b) for a in range(90) for b in range(a)]


def test_a_stream_can_meet_a_value_that_needs_its_end(wf):
    def total(values: list[int]) -> int:
        return sum(values)

    items = wf.add(count, n=MANY)
    wf.add(pair, "out", a=items, b=wf.add(total, values=[items, wf.add(square, x=0)]))
    assert wf.run()["out"] == [(x, sum(range(MANY))) for x in range(MANY)]


def test_a_branch_not_taken_is_skipped(wf):
    parity = wf.add(split, x=3)
    wf.add(square, "odd", x=parity["odd"])
    wf.add(square, "even", x=parity["even"])
    result = wf.run()
    assert result.outputs == {"odd": [9], "even": []}
    with pytest.raises(KeyError, match="no value.*skipped"):
        result["even"]


def test_a_slow_consumer_holds_the_producer_back(wf):
    lead = []
    produced = 0

    def eager() -> Iterator[int]:
        nonlocal produced
        for number in range(MANY):
            produced = number
            yield number

    def slow(x: int) -> None:
        time.sleep(0.02 if x % 100 == 0 else 0)
        lead.append(produced - x)

    wf.add(slow, x=wf.add(eager))
    wf.run()
    assert len(lead) == MANY
    assert max(lead) <= CHANNEL_CAPACITY + 1


def test_a_generator_stays_on_its_thread(wf):
    def rows() -> Iterator[int]:
        query = f"with recursive n(x) as (select 0 union all select x + 1 from n limit {MANY}) select x from n"
        with contextlib.closing(sqlite3.connect(":memory:")) as database:
            yield from (x for (x,) in database.execute(query))

    def slow(x: int) -> int:
        time.sleep(0.01 if x % 50 == 0 else 0)
        return x

    wf.add(slow, "out", x=wf.add(rows))
    assert wf.run()["out"] == list(range(MANY))


def endless(closed):
    def forever() -> Iterator[int]:
        try:
            yield from itertools.count()
        finally:
            closed.set()

    return forever


def test_a_failure_keeps_earlier_items_and_stops_a_stream_that_nobody_reads(wf):
    def fussy(x: int) -> int:
        if x == 9:
            raise ValueError("nine")
        return x

    closed = threading.Event()
    wf.add(OUTPUT, "out", value=wf.add(fussy, x=wf.add(square, x=wf.add(endless(closed)))))
    with pytest.raises(nt.RunError, match="nine") as caught:
        wf.run()
    assert caught.value.result["out"] == [0, 1, 4]
    assert closed.is_set()


def test_a_failure_in_one_reader_leaves_the_stream_to_the_other(wf):
    def broken(x: int) -> int:
        raise ValueError

    items = wf.add(count, n=MANY)
    wf.add(broken, x=items)
    wf.add(square, "out", x=items)
    assert len(wf.start().wait()["out"]) == MANY


def test_cancel_closes_an_endless_generator(wf):
    closed = threading.Event()
    wf.add(square_async, x=wf.add(endless(closed)))
    run = wf.start()
    eventually(lambda: run.tasks[-1].items > MANY)
    run.cancel()
    assert closed.wait(10)


def test_a_code_node_streams_and_gives_a_final_value(wf):
    code = f'for (let i = 0; i < {MANY}; i++) await emit("item", inputs.prefix + i); await output("total", {MANY})'
    js = wf.add(CODE, code=code, prefix=wf.add(STRING, value="n"))
    wf.add(pair, "out", a=js["item"], b=js["total"])
    assert wf.run()["out"] == [(f"n{i}", MANY) for i in range(MANY)]


def random_graph(wf, rng):
    """Adds random nodes, and gives what each must send as {tag: value}, worked out without the engine."""

    def mix(a: int, b: int) -> int:
        return (3 * a + b) % 101

    async def mix_async(a: int, b: int) -> int:
        return mix(a, b)

    def few(x: int) -> Iterator[int]:
        yield from range(x % 3)

    size = rng.randrange(150)
    ports = [(wf.add(count, "root", n=size), ("root",), {(i,): i for i in range(size)})]
    ports.append((wf.add(square, x=3), (), {(): 9}))
    for index in range(12):
        (left, scope, values), (right, other_scope, others) = sorted(rng.choices(ports, k=2), key=lambda p: -len(p[1]))
        id, choice = f"n{index}", rng.random()
        if choice < 0.2 and scope:
            odd = {tag: x for tag, x in values.items() if x % 2}
            ports.append((wf.add(split, id, x=left)["odd"], scope, odd))
        elif choice < 0.4 and len(scope) in (1, 2):
            inner = {(*tag, i): i for tag, x in values.items() for i in range(x % 3)}
            ports.append((wf.add(few, id, x=left), (*scope, id), inner))
        elif scope[: (depth := len(other_scope))] == other_scope:
            mixed = {tag: mix(x, others[tag[:depth]]) for tag, x in values.items() if tag[:depth] in others}
            ports.append((wf.add(rng.choice([mix, mix_async]), id, a=left, b=right), scope, mixed))
    return {wf.add(OUTPUT, value=port).id: list(values.values()) for port, _, values in ports}


@pytest.mark.parametrize("seed", range(40))
def test_random_graphs_agree_with_a_plain_evaluation(wf, seed):
    expected = random_graph(wf, random.Random(seed))
    assert wf.run().outputs == expected
