import collections
import copy
import json
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

import nodetool_jupyter as nt
from nodetool_jupyter.engine import isolation
from nodetool_jupyter.engine.caching import fingerprint

from ..support import OUTPUT
from .support import OBJECT_INPUT, build_rows, build_workflow, run_cell

LARGE = isolation.MAX_COPIED_ITEMS + 1
Pair = collections.namedtuple("Pair", "first second")
# An expression that builds a value of `n` items, and the path to one number in it.
VALUES = {
    "list": ("[0] * n", "v[0]"),
    "nested dict": ("{'a': [{'b': 0} for _ in range(n)]}", "v['a'][0]['b']"),
    "named tuple": ("Pair([0] * n, 1)", "v.first[0]"),
    "defaultdict": ("collections.defaultdict(int, dict.fromkeys(range(n), 0))", "v[-1]"),
    "counter": ("collections.Counter(range(1, n + 1))", "v[0]"),
    "array": ("np.zeros(n * 200)", "v[0]"),
    "object array": ("np.fromiter(([0] for _ in range(n)), object)", "v[0][0]"),
    "table": ("pd.DataFrame({'a': [0] * n})", "v.loc[0, 'a']"),
    "table in a dict": ("{'t': pd.DataFrame({'a': [0] * n})}", "v['t'].loc[0, 'a']"),
    "cell of a table": ("pd.DataFrame({'a': [[0] for _ in range(n)]})", "v['a'][0][0]"),
    "cell of a series": ("pd.Series([{'b': 0} for _ in range(n)])", "v[0]['b']"),
}


def define(name, size, definition="def"):
    expression, item = VALUES[name]
    namespace = {"__name__": "__main__", "n": size, "np": np, "pd": pd, "collections": collections, "Pair": Pair}
    source = (
        f"value = {expression}\n{definition} bump(v, x=0):\n {item} += 1\n return int({item})\nread = lambda v: {item}"
    )
    return run_cell(source, namespace)


@pytest.mark.parametrize("name", VALUES)
@pytest.mark.parametrize("size", [2, LARGE])
@pytest.mark.parametrize("mode", ["def", "async def", "executor"])
def test_branches_runs_and_the_caller_see_no_mutation(wf, name, size, mode):
    namespace = define(name, size, "def" if mode == "executor" else mode)
    value = wf.add(OBJECT_INPUT, "v")
    for branch in "ab":
        wf.add(namespace["bump"], branch, v=value)
    with ThreadPoolExecutor(1) as pool:
        for _ in range(2):
            result = wf.run({"v": namespace["value"]}, executor=pool if mode == "executor" else None)
            assert (dict(result), namespace["read"](namespace["value"])) == ({"a": 1, "b": 1}, 0)


def share_with_rows(wf, namespace, source):
    """Return the three results or errors of `bump` on one shared value."""
    value, rows, inputs = namespace["value"], build_rows(3), {}
    if source == "stream":
        wf.add(
            namespace["bump"],
            "out",
            v=wf.add(OBJECT_INPUT, "v"),
            x=wf.add("nodetool.control.ForEach", input_list=[1, 2, 3]),
        )
        return [str(item) for item in wf.run({"v": value}, keep_going=True)["out"]]
    if source == "pin":
        wf.pin(shared := wf.add("nodetool.control.Reroute"), value)
    elif source == "cached function":
        shared = wf.add(nt.node(run_cell("def load(): return value", namespace)["load"], cache=True))
    else:
        shared = wf.add(OBJECT_INPUT, "v")
        rows, inputs = ([row | {"v": value} for row in rows], {}) if source == "cells" else (rows, {"v": value})
    wf.add(namespace["bump"], "out", v=shared, x=wf.add(OBJECT_INPUT, "x"))
    table = wf.map(rows, inputs=inputs)
    return [error or str(result) for result, error in zip(table["out"], table["error"], strict=True)]


@pytest.mark.parametrize("name", VALUES)
@pytest.mark.parametrize("size", [2, LARGE])
@pytest.mark.parametrize("source", ["inputs", "cells", "pin", "cached function", "stream"])
def test_rows_get_their_own_copy_or_a_read_only_value(wf, name, size, source):
    results = share_with_rows(wf, namespace := define(name, size), source)
    if size == LARGE and not name.startswith("table"):
        assert ["read-only" in result for result in results] == [True] * 3
    else:
        assert results == ["1"] * 3
    assert namespace["read"](namespace["value"]) == 0


def test_large_shared_value_is_frozen_converted_and_hashed_once(wf, monkeypatch):
    counts = collections.Counter()
    for owner, name in ((isolation._Copier, "_copy_container"), (fingerprint._Hasher, "_hash_members")):
        original = getattr(owner, name)

        def count_large(self, *arguments, original=original, name=name):
            counts[name] += len(arguments[-1]) >= LARGE
            return original(self, *arguments)

        monkeypatch.setattr(owner, name, count_large)
    namespace = run_cell("G = list(range(20_000))\ndef f(v: list[int], x): return v[x] + G[x]")
    wf = build_workflow(nt.node(namespace["f"], cache=True), "v", "x")
    totals = []
    for rows in (build_rows(5), build_rows(60)[5:]):
        counts.clear()
        assert wf.map(rows, inputs={"v": list(range(LARGE))}, concurrency=1)["out"][1] == 2 * rows[1]["x"]
        totals.append(dict(counts))
    assert totals[0] == totals[1]


def test_frozen_value_behaves_as_its_type_and_copies_are_mutable():
    frozen = isolation.SharedValue({"a": [[0]] * LARGE, "c": collections.Counter("aab"), "s": {1}}).get()
    assert (json.dumps(frozen["a"][0]), frozen["c"].most_common(1), frozen["s"] | {2}) == ("[0]", [("a", 2)], {1, 2})
    duplicate = copy.deepcopy(frozen)
    duplicate["a"][0].append(1)
    assert [type(member) for member in duplicate.values()] == [list, collections.Counter, set]
    assert [type(member.copy()) for member in frozen.values()] == [list, collections.Counter, set]


def test_models_and_connections_stay_shared(wf):
    class Model:
        pass

    shared = Model()
    check = nt.node(lambda v, x: v["model"] is shared, name="check")
    assert build_workflow(check, "v", "x").map(build_rows(2), inputs={"v": {"model": shared}})["out"].all()
    wf.pin(pinned := wf.add("nodetool.control.Reroute"), {"model": shared})
    wf.add(check, "out", v=pinned, x=wf.add(OBJECT_INPUT, "x"))
    assert (wf.map(build_rows(2))["out"].all(), wf.run({"x": 1})["out"]) == (True, True)


def test_generator_may_refill_the_list_that_it_yielded(wf):
    def generate_batches() -> Iterator[list]:
        batch = []
        for number in range(3):
            batch[:] = [number]
            yield batch

    wf.add(OUTPUT, "out", value=wf.add(generate_batches))
    assert wf.run()["out"] == [[0], [1], [2]]


def test_cells_of_the_result_are_not_each_other_or_the_input(wf):
    wf.add(OUTPUT, "out", value=wf.add(OBJECT_INPUT, "v"))
    wf.add(OBJECT_INPUT, "x")
    cells = wf.map(build_rows(2), inputs={"v": (shared := [0])})["out"]
    cells[0].append(1)
    assert (cells[1], shared) == ([0], [0])


@dataclass
class Basket:
    items: list


def test_instance_built_from_a_dict_does_not_contain_the_original_list():
    def add_item(v: Basket, x) -> int:
        v.items.append(x)
        return len(v.items)

    table = build_workflow(add_item, "v", "x").map(build_rows(3), inputs={"v": {"items": []}})
    assert table["out"].tolist() == [1, 1, 1]


def test_gathered_items_are_copies(wf):
    def clear_all(items: Iterator[list]) -> int:
        return len([item.clear() for item in items])

    stream = wf.add("nodetool.control.ForEach", input_list=[[1], [2]])
    wf.add(clear_all, items=stream)
    wf.add(OUTPUT, "out", value=stream)
    assert wf.run()["out"] == [[1], [2]]


def test_nearest_takes_a_table_of_vectors(wf):
    vectors, items = wf.add(OBJECT_INPUT, "vectors"), wf.add(OBJECT_INPUT, "items")
    wf.add("notebook.vectors.Nearest", "best", query=[0, 0, 1], vectors=vectors, items=items, k=1)
    labels = pd.Series(["x", "y", "z"], index=[2, 1, 0])
    for table in (pd.DataFrame(np.eye(3)), pd.DataFrame({"vector": list(np.eye(3))}), pd.Series(list(np.eye(3)))):
        assert wf.run({"vectors": table, "items": labels})["best"] == [{"index": 2, "score": 1, "item": "z"}]
