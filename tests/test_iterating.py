"""Parts of a run, pins, stale marks and the cache."""

import subprocess
import sys
import threading
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import nodetool_jupyter as nt
from nodetool_jupyter.engine.caching.fingerprint import fingerprint

from .support import CODE, INTEGER_INPUT, OUTPUT, PROMPT, greeting

calls = []


@pytest.fixture(autouse=True)
def no_calls_yet():
    calls.clear()


def load(n: int) -> list:
    calls.append("load")
    return list(range(n))


def grow(items: list, extra: int = 9) -> list:
    calls.append("grow")
    items.append(extra)
    return items


@pytest.fixture
def chain(wf):
    wf.add(OUTPUT, "out", value=wf.add(grow, "grow", items=wf.add(load, "load", n=wf.add(INTEGER_INPUT, "n", value=2))))
    return wf


def test_until_runs_only_what_a_node_needs(chain):
    assert (dict(chain.run(until="load")), calls) == ({"load": [0, 1]}, ["load"])
    with pytest.raises(nt.RunError, match="Did you mean 'load'"):
        chain.run(until="laod")


def test_starting_at_a_node_uses_the_results_shown_as_they_were_given(chain):
    chain.run({"n": 3})
    chain.set("grow", extra=7)
    assert [chain.run(start_at="grow")["out"] for _ in range(2)] == [[0, 1, 2, 7]] * 2
    assert calls.count("load") == 1
    assert chain.run({"n": 1}, start_at="grow")["out"] == [0, 7]


def test_a_pin_is_used_listed_unharmed_and_not_saved(chain):
    before = chain.to_dict()
    chain.run()
    chain.pin("load")
    results = [chain.run({"n": 5}) for _ in range(2)]
    assert [(result["out"], result.pins) for result in results] == [([0, 1, 9], ["load"])] * 2
    assert (calls.count("load"), chain.to_dict(), chain.nodes["load"].value) == (1, before, [0, 1])
    with pytest.raises(nt.RunError, match="'load' is pinned, and depends on the rows"):
        chain.map([{"n": 1}])
    chain.pin("load", [4])
    assert chain.run()["out"] == [4, 9]
    chain.unpin()
    assert (chain.run().pins, chain.pins) == ([], [])


def test_a_pinned_frame_serves_every_row_unchanged(wf):
    def table() -> pd.DataFrame:
        calls.append("table")
        return pd.DataFrame({"a": [1]})

    def bump(frame: pd.DataFrame, by: int) -> int:
        frame.loc[0, "a"] += by
        return int(frame["a"][0])

    wf.add(bump, "out", frame=wf.add(table, "table"), by=wf.add(INTEGER_INPUT, "by", value=50))
    wf.run()
    wf.pin("table")
    assert (list(wf.map([{"by": 1}, {"by": 2}])["out"]), calls) == ([2, 3], ["table"])


def test_a_short_stream_can_be_pinned(wf):
    def lists() -> Iterator[list]:
        calls.append("lists")
        yield from ([1], [2])

    wf.add(grow, "out", items=wf.add(lists, "lists"))
    wf.run()
    wf.pin("lists")
    assert (wf.run()["out"], calls.count("lists")) == ([[1, 9], [2, 9]], 1)
    with pytest.raises(nt.NodetoolError, match="inside a stream"):
        wf.pin("out")


def test_objects_pass_and_are_read_back_as_themselves(wf):
    lock = threading.Lock()

    def make():
        return lock

    def check(given) -> bool:
        return given is lock

    made = wf.add(make)
    wf.add(check, "out", given=made)
    assert (wf.run()["out"], made.value, made["output"].value) == (True, lock, lock)


def test_nodes_go_stale_below_a_change(chain):
    chain.run()
    chain.patch({"load": {"ui_properties": {"position": {"x": 1, "y": 1}}}})
    assert chain.stale == []
    chain.set("n", value=4)
    assert chain.stale == ["n", "load", "grow", "out"]
    chain.undo()
    chain.run({"n": 3}, until="load")
    assert (chain.stale, chain.nodes["load"].stale) == (["grow", "out"], False)
    chain.run()
    chain.pin("load")
    chain.set("n", value=4)
    assert chain.stale == ["n"]


def test_a_redefined_function_or_helper_makes_its_nodes_stale(wf):
    cell = {"nt": nt, "__name__": "__main__"}
    exec("def helper(x): return x\n@nt.node\ndef loud(text): return helper(text)", cell)
    greeting(wf).add(cell["loud"], "loud", text=wf.nodes["name"])
    for change in ("def helper(x): return x * 2", "@nt.node\ndef loud(text): return 1"):
        wf.run()
        assert wf.stale == []
        exec(change, cell)
        assert wf.stale == ["loud", "out"]
    assert "stale: loud" in wf.run(start_at="out").notes[0]


def test_only_what_asks_is_cached_and_mutation_does_not_reach_it(chain):
    chain.run()
    chain.run()
    assert calls.count("load") == 2
    asking = nt.node(lambda n: load(n), name="asking", cache=True)
    chain.add(asking, "load", n=chain.nodes["n"])
    results = [chain.run() for _ in range(3)]
    assert [(r["out"], r.nodes["load"].cached) for r in results] == [
        ([0, 1, 9], cached) for cached in (False, True, True)
    ]
    assert not chain.run(cache=False).nodes["load"].cached
    nt.cache.clear()
    assert (len(nt.cache), chain.run().nodes["load"].cached) == (0, False)


def test_pure_nodes_code_that_asks_and_generators_are_cached(wf):
    @nt.node(cache=True)
    def items() -> Iterator[int]:
        yield from np.random.default_rng().integers(1 << 40, size=3).tolist()

    wf.add(items, "items")
    wf.add(PROMPT, "prompt", prompt="Hi {{ x }}", x=wf.add(CODE, "asks", code="return Math.random()", cache=True))
    wf.add(CODE, "plain", code="return Math.random()")
    first, second = wf.run(), wf.run()
    assert {id for id, node in second.nodes.items() if node.cached} == {"items", "prompt", "asks"}
    assert [first[name] == second[name] for name in ("items", "prompt", "plain")] == [True, True, False]


CELL = """
import nodetool_jupyter as nt, pandas as pd
WORDS = {"a", "b", "c"}
class Scale:
    def apply(self, x): return x * 2
scale = Scale()
def helper(x): return scale.apply(x) + len(WORDS) * (x not in {"p", "q"})
@nt.node(cache=True)
def table(path: str): return pd.DataFrame({"a": [helper(len(open(path).read()))], "b": ["x"]}).T
@nt.node(cache=True)
def first(frame): return frame.iloc[0, 0]
wf = nt.Workflow()
wf.add(first, "out", frame=wf.add(table, path="data.txt"))
result = wf.run()
print(result["out"], *(node.cached for node in result.nodes.values()))
"""


def test_the_cache_survives_a_restart_and_follows_all_that_a_function_reads():
    def run(source):
        return subprocess.run([sys.executable, "-c", source], capture_output=True, text=True, check=True).stdout.strip()

    Path("data.txt").write_text("x")
    assert [run(CELL), run(f"\n\n{CELL}")] == ["5 False False", "5 True True"]
    assert run(CELL.replace("x * 2", "x * 3")) == "6 False False"
    assert run(CELL.replace(', "c"', "")) == "4 False False"
    Path("data.txt").write_text("xx")
    assert run(CELL) == "7 False False"


def test_values_that_differ_have_different_fingerprints():
    frame = pd.DataFrame({"a": [1, 2]})
    values = [1, 1.0, True, "1", b"1", [1], (1,), {"a": 1, "b": 2}, {"b": 2, "a": 1}, np.array([1]), np.array([[1]])]
    values += [
        frame,
        frame.astype(float),
        frame[::-1],
        frame.rename(columns={"a": "b"}),
        frame.set_axis([5, 6]),
        frame["a"],
    ]
    assert len({*map(fingerprint, values)}) == len(values)
    assert fingerprint(frame) == fingerprint(pd.DataFrame({"b": 0, "a": [1, 2]})[["a"]])


def test_the_cache_is_bounded_and_a_damaged_one_only_misses(wf, monkeypatch):
    @nt.node(cache=True)
    def blob(n: int) -> bytes:
        return bytes(100_000)

    monkeypatch.setenv("NODETOOL_JUPYTER_CACHE_MB", "1")
    wf.add(blob, "blob", n=wf.add(INTEGER_INPUT, "n"))
    for n in range(30):
        wf.run({"n": n})
        assert wf.run({"n": 0}).nodes["blob"].cached
    assert (nt.cache.path.stat().st_size < 1.2 * 2**20, wf.run({"n": 1}).nodes["blob"].cached) == (True, False)
    nt.cache.path.write_bytes(b"damaged" * 1000)
    assert "nt.cache.clear()" in wf.run().notes[0]
    nt.cache.clear()
    assert [wf.run().nodes["blob"].cached for _ in range(2)] == [False, True]


@pytest.mark.parametrize(
    ("body", "change"),
    [
        ('F["b"] = F.a * 2; return int(F.b.sum())', 'F = pd.DataFrame({"a": [7]})'),
        ('C["calls"] += 1; return C["rate"]', 'C["rate"] = 5'),
        ('return len(F.query("a > @LIMIT"))', "LIMIT = 5"),
        ("return P.read_text()", 'P.write_text("newer")'),
        ('return os.getenv("NT_TEST_RATE")', 'monkeypatch.setenv("NT_TEST_RATE", "2")'),
        (
            "import own_helper; return own_helper.N",
            'Path("own_helper.py").write_text("N = 22"); del sys.modules["own_helper"]',
        ),
    ],
)
def test_a_cached_function_notices_an_ordinary_change(wf, monkeypatch, tmp_path, body, change):
    Path("own_helper.py").write_text("N = 1")
    Path("data").write_text("old")
    monkeypatch.syspath_prepend(tmp_path)
    cell = globals() | {"__name__": "__main__", "monkeypatch": monkeypatch, "P": Path("data"), "LIMIT": 0}
    exec(f'import os\nF = pd.DataFrame({{"a": [1]}})\nC = {{"calls": 0, "rate": 1}}\ndef f(): {body}', cell)
    wf.add(nt.node(cell["f"], cache=True), "out")
    wf.run()  # A call that changes a global which it reads is not stored.
    first, second = wf.run(), wf.run()
    exec(change, cell)
    assert (second.nodes["out"].cached, wf.run()["out"] != first["out"]) == (True, True)
