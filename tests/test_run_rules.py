"""Nested streams, gathering, loops, and items that overlap."""

import asyncio
import itertools
import random
import threading
import time
import tracemalloc
from collections.abc import Iterator

import pytest

import nodetool_jupyter as nt

from .support import CODE, OUTPUT, edge, node, workflow
from .test_streams import MANY, count, endless, pair, split, square


def control(wf, name, id=None, **values):
    return wf.add(f"nodetool.control.{name}", id, **values)


def test_collect_gives_one_list_for_each_outer_item_even_an_empty_one(wf):
    outer = wf.add(count, n=5)
    lists = control(wf, "Collect", input_item=wf.add(square, x=wf.add(count, n=outer)))
    wf.add(pair, "out", a=outer, b=lists)
    assert wf.run()["out"] == [(n, [x * x for x in range(n)]) for n in range(5)]


def test_an_outer_item_that_was_filtered_out_gets_no_list(wf):
    odd = wf.add(split, x=wf.add(count, n=6))["odd"]
    control(wf, "Count", "out", input_item=wf.add(count, n=odd))
    assert wf.run()["out"] == [1, 3, 5]


def test_a_stream_meets_its_own_collect(wf):
    items = wf.add(count, n=MANY)
    wf.add(pair, "out", a=items, b=control(wf, "Count", input_item=items))
    assert wf.run()["out"] == [(x, MANY) for x in range(MANY)]


def test_filters_keep_the_pairing(wf):
    items = wf.add(count, n=12)
    kept = control(wf, "FilterCode", input_item=items, predicate="item % 2 === 1")
    late = control(wf, "DropWhile", input_item=kept, predicate="item < 4")
    wf.add(pair, "out", a=control(wf, "Take", input_item=late, n=3), b=wf.add(square, x=items))
    assert wf.run()["out"] == [(5, 25), (7, 49), (9, 81)]


def test_take_and_text_start_afresh_for_each_outer_item(wf):
    taken = control(wf, "Take", input_item=wf.add(count, n=wf.add(count, n=5)), n=2)
    control(wf, "Last", "out", input_item=wf.add("nodetool.text.Collect", input_item=taken, separator="-"))
    assert wf.run()["out"] == ["0", "0-1", "0-1", "0-1"]


def test_take_and_zip_stop_an_endless_stream(wf):
    closed = threading.Event()
    control(wf, "Take", "first", input_item=wf.add(square, x=wf.add(forever := endless(closed))), n=3)
    control(wf, "Zip", "pairs", left=wf.add(forever), right=control(wf, "ForEach", input_list=["a", "b"]))
    result = wf.run()
    assert (result["first"], result["pairs"]) == ([0, 1, 4], [{"left": 0, "right": "a"}, {"left": 1, "right": "b"}])
    assert closed.is_set()
    assert "left had more" in result.notes[0]


def test_chunk_and_cross(wf):
    control(wf, "Chunk", "chunks", input_item=wf.add(count, n=5), size=2)
    both = control(wf, "Cross", "cross", left=wf.add(count, n=2), right=control(wf, "Collection", items=["a", "b"]))
    wf.add(pair, "out", a=both["left"], b=both["right"])
    assert dict(wf.run()) == {"chunks": [[0, 1], [2, 3], [4]], "out": [(0, "a"), (0, "b"), (1, "a"), (1, "b")]}
    wf.set("cross", max_output_count=3)
    with pytest.raises(nt.RunError, match="more than 3 combinations"):
        wf.run()


def test_a_function_takes_a_whole_stream_as_an_iterator(wf):
    def mean(values: Iterator[int]) -> float:
        values = list(values)
        return sum(values) / len(values)

    wf.add(mean, "out", values=wf.add(count, n=MANY))
    assert wf.run()["out"] == (MANY - 1) / 2


def test_collect_gives_nothing_after_a_failure_and_an_empty_list_after_a_branch_not_taken(wf):
    def fussy(x: int) -> int:
        return 1 // (x - 3)

    control(wf, "Collect", "partial", input_item=wf.add(fussy, x=wf.add(count, n=9)))
    control(wf, "Collect", "untaken", input_item=control(wf, "If", condition=False, value=1)["if_true"])
    assert wf.start().wait().outputs == {"partial": [], "untaken": [[]]}


def double(x: int) -> int:
    return 2 * x


def below(x: int, limit: int) -> bool:
    return x < limit


def doubling(wf, initial, **values):
    loop = control(wf, "Loop", "loop", initial=initial, **values)
    doubled = wf.add(double, "doubled", x=loop["value"])
    wf.set(loop, next=doubled, condition=wf.add(below, x=doubled, limit=100))
    wf.add(OUTPUT, "out", value=loop["done"])


def test_a_loop_runs_until_its_condition_fails_or_its_limit(wf):
    doubling(wf, 3)
    assert wf.run()["out"] == 192
    wf.set("loop", max_iterations=2)
    result = wf.run()
    assert (result["out"], "max_iterations" in result.notes[0]) == (12, True)


def test_a_loop_runs_for_each_item_of_a_stream(wf):
    doubling(wf, control(wf, "ForEach", input_list=[3, 500, 25] * 40))
    assert wf.run()["out"] == [192, 1000, 100] * 40


def test_a_body_may_hold_a_gathered_stream_and_may_send_nothing_back(wf):
    loop = control(wf, "Loop", initial=1, max_iterations=50)
    more = wf.add(double, x=control(wf, "Count", input_item=wf.add(count, n=loop["value"])))
    wf.set(loop, next=control(wf, "If", condition=wf.add(below, x=more, limit=20), value=more)["if_true"])
    wf.add(OUTPUT, "out", value=loop["done"])
    assert wf.run()["out"] == 16


@pytest.mark.parametrize("through", ["Count", "done"])
def test_a_body_that_waits_for_its_loop_is_refused(wf, through):
    loop = control(wf, "Loop", initial=1)
    late = loop["done"] if through == "done" else control(wf, "Count", input_item=loop["value"])
    wf.set(loop, next=wf.add(pair, a=loop["value"], b=late))
    assert [problem.code for problem in wf.validate().errors] == ["loop_body"]


def test_a_cycle_that_is_not_a_loop_is_refused():
    wf = workflow(
        [node("a", "nodetool.control.Loop"), node("b", "nodetool.control.Tap")], [edge("a.value", "b.input_item")]
    )
    with pytest.raises(nt.EditError, match="cycle"):
        wf.connect("b.output", "a.initial")


def test_a_variable_is_read_for_its_own_item(wf):
    stored = wf.add("nodetool.variable.SetVariable", name="v", value=wf.add(count, n=MANY))
    wf.add("nodetool.variable.GetVariable", "out", name="v", trigger=stored)
    assert wf.run()["out"] == list(range(MANY))


def test_a_manual_trigger_sends_what_is_fired(wf):
    wf.add(square, "out", x=wf.add("nodetool.triggers.ManualTrigger", name="go"))
    with pytest.raises(nt.RunError, match="Nobody could fire"):
        wf.run()
    run = wf.start()
    run.fire("go", 2)
    wf.fire("go", 3, last=True)
    assert run.result()["out"] == [4, 9]


class Overlap:
    def __init__(self):
        self.now = self.most = 0

    def __enter__(self):
        self.now += 1
        self.most = max(self.most, self.now)

    def __exit__(self, *_):
        self.now -= 1


@pytest.mark.parametrize("style", ["plain", "async"])
@pytest.mark.parametrize(("own", "asked", "most"), [(None, None, 8), (None, 3, 3), (1, 8, 1), (2, 8, 2)])
def test_slow_items_overlap_and_leave_in_order(wf, style, own, asked, most):
    overlap = Overlap()

    def plain(x: int) -> int:
        with overlap:
            time.sleep(0.004 + 0.01 * (x % 3))
        return x

    async def waiting(x: int) -> int:
        with overlap:
            await asyncio.sleep(0.004 + 0.01 * (x % 3))
        return x

    slow = nt.node(plain if style == "plain" else waiting, concurrency=own)
    wf.add(slow, "out", x=wf.add(count, n=40))
    assert (wf.run(concurrency=asked)["out"], overlap.most) == (list(range(40)), most)


def test_code_items_overlap_only_if_the_body_waits_and_has_no_state(wf):
    items = wf.add(count, n=12)
    wf.add(CODE, "waits", code='await sleep(150); await output("out", [inputs.x, Date.now()])', x=items)
    wf.add(CODE, "counts", code='await sleep(1); await output("out", state.n = (state.n ?? 0) + 1)', x=items)
    result = wf.run()
    assert ([x for x, _ in result["waits"]], result["counts"]) == (list(range(12)), list(range(1, 13)))
    assert min(abs(a - b) for (_, a), (_, b) in itertools.pairwise(result["waits"])) < 150


async def fussy(x: int) -> int:
    await asyncio.sleep(0.001 * (x % 4))
    if x % 10 == 5:
        raise ValueError(f"not {x}")
    return x


def test_a_failure_among_overlapping_items_keeps_exactly_the_earlier_ones(wf):
    wf.add(fussy, "out", x=wf.add(count, n=MANY))
    assert wf.start().wait()["out"] == [0, 1, 2, 3, 4]


def test_with_keep_going_a_failed_item_stands_in_its_place(wf):
    items = wf.add(count, n=20)
    squares = wf.add(square, x=wf.add(fussy, "fussy", x=items))
    wf.add(OUTPUT, "out", value=squares)
    control(wf, "TryCatch", "caught", value=squares, fallback=-1)
    wf.add("notebook.data.ToDataFrame", "table", rows=wf.add("notebook.data.Record", x=items, square=squares))
    result = wf.run(keep_going=True)
    assert result["caught"] == [-1 if x % 10 == 5 else x * x for x in range(20)]
    assert [result["out"][5], result["out"][15]] == result.failures
    assert result["table"]["error"].dropna().to_dict() == {
        x: f"Node 'fussy' failed: ValueError: not {x}" for x in (5, 15)
    }


def test_a_stream_into_count_takes_flat_memory(wf):
    control(wf, "Count", "out", input_item=wf.add(square, x=wf.add(count, "items", n=0)))

    def peak(n):
        wf.set("items", n=n)
        tracemalloc.start()
        assert wf.run()["out"] == n
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    # Other threads of the process count too, and only ever add. Growth would show in every try.
    limit = peak(3000) + 100_000
    assert any(peak(30_000) < limit for _ in range(5))


def random_graph(wf, rng):
    """Adds random nodes, and gives what each must send, worked out without the engine.

    A port is its handle, its scope, its values by tag, and for each enclosing stream the outer tags that started it.
    """

    def mix(a: int, b: int) -> int:
        return (3 * a + b) % 101

    async def mix_later(a: int, b: int) -> int:
        await asyncio.sleep(0.0005 * (a % 13 == 0))
        return mix(a, b)

    def few(x: int) -> Iterator[int]:
        yield from range(x % 4)

    def total(values: Iterator[int]) -> int:
        return sum(values)

    def first(values: Iterator[int]) -> int:
        return next(values, 7)

    size, started = rng.randrange(150), {"root": [()]}
    ports = [(wf.add(count, "root", n=size), ("root",), {(i,): i for i in range(size)})]
    for index in range(16):
        (left, scope, values), (right, other_scope, others) = sorted(rng.choices(ports, k=2), key=lambda p: -len(p[1]))
        id, choice = f"n{index}", rng.random()
        if choice < 0.15 and scope:
            ports.append((wf.add(split, id, x=left)["odd"], scope, {tag: x for tag, x in values.items() if x % 2}))
        elif choice < 0.35 and len(scope) in (1, 2):
            started[id] = list(values)
            inner = {(*tag, i): i for tag, x in values.items() for i in range(x % 4)}
            ports.append((wf.add(few, id, x=left), (*scope, id), inner))
        elif choice < 0.6 and scope:
            fold = rng.choice([total, first])
            groups = {outer: [] for outer in started[scope[-1]]}
            for tag, x in values.items():
                groups[tag[:-1]].append(x)
            ports.append((wf.add(fold, id, values=left), scope[:-1], {t: fold(iter(g)) for t, g in groups.items()}))
        elif scope[: (depth := len(other_scope))] == other_scope:
            mixed = {tag: mix(x, others[tag[:depth]]) for tag, x in values.items() if tag[:depth] in others}
            ports.append((wf.add(rng.choice([mix, mix_later]), id, a=left, b=right), scope, mixed))
    return {wf.add(OUTPUT, value=port).id: list(values.values()) for port, _, values in ports}


@pytest.mark.parametrize("seed", range(60))
def test_random_graphs_that_gather_agree_with_a_plain_evaluation(wf, seed):
    expected = random_graph(wf, random.Random(seed))
    assert wf.run().outputs == expected
