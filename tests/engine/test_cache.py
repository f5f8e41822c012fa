import dataclasses
import datetime
import sqlite3
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from decimal import Decimal
from multiprocessing import get_context
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import nodetool_jupyter as nt
from nodetool_jupyter.engine.caching.fingerprint import fingerprint
from nodetool_jupyter.engine.caching.store import get_cache

from ..support import CODE, OUTPUT
from .support import build_rows, build_workflow, get_dollar_profile, run_cell, run_script


def build_cached(namespace, *input_names, **options):
    return build_workflow(nt.node(namespace["f"], cache=True, **options), *input_names)


def run_twice(wf, inputs=None, **options):
    """Return the value, and whether the second run was a hit."""
    first, second = wf.run(inputs, **options), wf.run(inputs, **options)
    assert first["out"] == second["out"]
    return first["out"], second.nodes["node"].cached


CODE_CHANGES = {
    "private attribute": ("class A:\n _k = 1\ndef f(): return A._k", "A._k = 2"),
    "instance with a lock": (
        "class A: pass\na = A(); a.lock, a.k = threading.Lock(), {'a': 1}\ndef f(): return a.k['a']",
        "a.k['a'] = 2",
    ),
    "attribute that __getstate__ drops": (
        "class A:\n k = 0\n def __getstate__(self): return {}\na = A(); a.k = 1\ndef f(): return a.k",
        "a.k = 2",
    ),
    "slots": ("class A: __slots__ = ('k',)\na = A(); a.k = 1\ndef f(): return a.k", "a.k = 2"),
    "method named like a mutator": ("S = pd.Series([1])\ndef f(): return int(S.add(0).sum())", "S = pd.Series([2])"),
    "set that is read too": ("S = {0}\ndef f(): S.add(0); return len(S)", "S.add(5)"),
    "function in a dict": ("def g(): return 1\nH = {'a': g}\ndef f(k='a'): return H[k]()", "H['a'] = lambda: 2"),
    "property": ("K = 1\nclass A:\n @property\n def k(self): return K\ndef f(): return A().k", "K = 2"),
    "base class": ("class A:\n def k(self): return 1\nclass B(A): pass\ndef f(): return B().k()", "A.k = lambda s: 2"),
    "partial": ("def g(k): return k\np = functools.partial(g, 1)\ndef f(): return p()", "p = functools.partial(g, 2)"),
    "singledispatch": (
        "@functools.singledispatch\ndef g(x): return 1\ndef f(): return g(0)",
        "g.register(int, lambda x: 2)",
    ),
    "context manager": (
        "import contextlib\nK = 1\n@contextlib.contextmanager\ndef g(): yield K\ndef f():\n with g() as k: return k",
        "K = 2",
    ),
    "function attribute": ("def g(): return g.k\ng.k = 1\ndef f(): return g()", "g.k = 2"),
    "nested generator": ("K = 1\ndef f(): return sum(K for _ in 'a')", "K = 2"),
    "dataclass default": (
        "import dataclasses\n@dataclasses.dataclass\nclass A: k: int = 1\ndef f(): return A().k",
        "@dataclasses.dataclass\nclass A: k: int = 2",
    ),
    "pydantic default": (
        "import pydantic\nclass A(pydantic.BaseModel): k: int = 1\ndef f(): return A().k",
        "class A(pydantic.BaseModel): k: int = 2",
    ),
    "enum": ("import enum\nclass A(enum.Enum): K = 1\ndef f(): return A.K.value", "class A(enum.Enum): K = 2"),
    "type alias": (
        "import typing\ntype A = typing.Literal[1]\ndef f(x: Undefined = 0): return A.__value__.__args__[0]",
        "type A = typing.Literal[2]",
    ),
    "attrs": ("T = pd.DataFrame(); T.attrs['k'] = 1\ndef f(): return T.attrs['k']", "T.attrs['k'] = 2"),
    "named tuple": (
        "import typing\nclass A(typing.NamedTuple): k: int = 1\ndef f(): return A().k",
        "class A(typing.NamedTuple): k: int = 2",
    ),
    "timestamp": ("T = pd.Timestamp('2020-01-01')\ndef f(): return T.day", "T += pd.Timedelta(days=1)"),
    "intervals": ("T = pd.cut([1], [0, 1])\ndef f(): return int(T[0].right)", "T = pd.cut([1], [0, 2])"),
    "arrow table": ("import pyarrow\nT = pyarrow.array([1])\ndef f(): return T[0].as_py()", "T = pyarrow.array([2])"),
    "distribution": ("from scipy import stats\nD = stats.norm(1)\ndef f(): return int(D.mean())", "D = stats.norm(2)"),
    "pandas accessor": (
        "K = 1\n@pd.api.extensions.register_series_accessor('own_k')\nclass A:\n def __init__(self, s): self.k = K\n"
        "def f(): return pd.Series().own_k.k",
        "K = 2",
    ),
    "query in a list": (
        "K, Q = 0, ['a > @K']\ndef f(): return 3 - len(pd.DataFrame({'a': [1, 2]}).query(Q[0]))",
        "K = 1",
    ),
    "dict view": ("D = {1: 0}; V = D.keys()\ndef f(): return max(V)", "D[2] = 0"),
    "arrow dataset": (
        "import pyarrow.dataset\ndef save(k): pd.DataFrame({'a': [k]}).to_parquet('a.parquet')\nsave(1)\n"
        "D = pyarrow.dataset.dataset('a.parquet'); D.to_table()\ndef f(): return D.to_table()['a'][0].as_py()",
        "save(2); D = pyarrow.dataset.dataset('a.parquet'); D.to_table()",
    ),
    "large global": ("A = [1] * 100_000\ndef f(): return A[-1]", "A[-1] = 2"),
    "query in a global": ("K, Q = 0, 'a > @K'\ndef f(): return 3 - len(pd.DataFrame({'a': [1, 2]}).query(Q))", "K = 1"),
    "computed variable name": ("def f(): return int(os.getenv('NT_' + 'k'.upper(), 1))", "os.environ['NT_K'] = '2'"),
    "copied environment": ("def f(): return int(dict(os.environ).get('NT_K', 1))", "os.environ['NT_K'] = '2'"),
}
if sys.version_info >= (3, 15):
    CODE_CHANGES["frozendict"] = ("D = frozendict(k=1)\ndef f(): return D['k']", "D = frozendict(k=2)")


@pytest.mark.parametrize(("source", "change"), CODE_CHANGES.values(), ids=CODE_CHANGES)
def test_change_that_the_function_can_reach_is_a_miss(source, change, monkeypatch):
    monkeypatch.setenv("NT_K", "")
    monkeypatch.delenv("NT_K")
    wf = build_cached(namespace := run_cell(source))
    assert run_twice(wf) == (1, True)
    run_cell(change, namespace)
    assert run_twice(wf) == (2, True)


@pytest.mark.parametrize(
    "statement",
    ["LOG.append(1)", "COUNTS['a'] += 1", "COUNTS[str(1) + 'b'] = 1", "global N; N += 1", "stats.n += 1", "print(1)"],
)
def test_global_that_is_only_written_is_not_in_the_key(statement):
    source = "import types\nLOG, COUNTS, N, stats = [], {'a': 0}, 0, types.SimpleNamespace(n=0)\n"
    assert run_twice(build_cached(run_cell(f"{source}def f():\n {statement}\n return 1"))) == (1, True)


def test_function_that_changes_what_it_reads_is_not_cached():
    source = "seen = set()\ndef f(x):\n is_new = x not in seen\n seen.add(x)\n return is_new"
    for _ in range(2):  # The second namespace is a restarted kernel.
        wf = build_cached(run_cell(source), "x")
        assert wf.map([{"x": 1}] * 2, concurrency=1)["out"].tolist() == [True, False]


@pytest.mark.parametrize("size", [1, 100_000])
def test_global_that_an_upstream_node_sets_is_read_at_the_call(wf, size):
    namespace = run_cell(f"A = [0] * {size}\ndef load(x): A[0] = x; return 0\ndef f(ready): return A[0]")
    ready = wf.add(namespace["load"], x=wf.add("nodetool.input.IntegerInput", "x"))
    wf.add(nt.node(namespace["f"], cache=True), "out", ready=ready)
    assert [wf.run({"x": x})["out"] for x in (1, 2, 2, 1)] == [1, 2, 2, 1]


@pytest.mark.parametrize("target", ["Config.k", "g.k", "state['k']", "values[0]", "box.k"])
def test_state_that_an_upstream_node_sets_for_each_row_is_read_at_each_call(wf, target):
    source = "class Config: k = 0\ndef g(): pass\ng.k, state, values, box = 0, {'k': 0}, [0], Config()\n"
    namespace = run_cell(f"{source}def load(x): {target} = x\ndef f(ready): return {target}")
    ready = wf.add(namespace["load"], x=wf.add("nodetool.input.IntegerInput", "x"))
    wf.add(nt.node(namespace["f"], cache=True), "out", ready=ready)
    assert wf.map(build_rows(3) * 2, concurrency=1)["out"].tolist() == [0, 1, 2] * 2


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ("import sqlite3\nDB = sqlite3.connect(':memory:')\ndef f(): return DB is None", "sqlite3.Connection"),
        ("K = 1\ndef f(): return globals()['K']", "uses globals"),
        ("import importlib\ndef f(): return importlib.import_module('os').sep", "uses importlib"),
        ("import subprocess\ndef f(): return subprocess.call(['true'])", "starts another process"),
        ("class A: pass\ndef f(): return len(A.__subclasses__())", "uses __subclasses__"),
        ("W = nt.Workflow()\ndef f(): return W.path", "contains a Workflow"),
    ],
)
def test_what_cannot_be_compared_is_uncached_with_one_note(source, reason):
    wf = build_cached(run_cell(source.replace("f()", "f(x)")), "x")
    assert run_twice(wf, {"x": 1})[1] is False
    (note,) = wf.map(build_rows(3)).attrs["notes"]
    assert reason in note


FILE_READERS = {
    "open": "return Path('data/a.txt').read_text()",
    "pyarrow with a computed path": "return pq.read_table(f'data/{name}.parquet')['v'][0].as_py()",
    "pyarrow with a keyword": "return pq.read_table(columns=['v'], source='data/' + name + '.parquet')['v'][0].as_py()",
    "pyarrow with a directory": "return pq.read_table('dataset')['v'][0].as_py()",
    "native method": "return pa.fs.LocalFileSystem().open_input_file(f'data/{name}.txt').read().decode()",
    "native class with a Path": "return pa.OSFile(str(Path('data') / f'{name}.txt')).read().decode()",
    "thread": "out = []; t = threading.Thread(target=lambda: out.append(read())); t.start(); t.join(); return out[0]",
    "pool from an earlier cell": "return POOL.submit(read).result()",
    "reader passed to map": "return next(map(pd.read_parquet, ['data/a.parquet']))['v'][0]",
    "reader from a variable": "return [read(f'data/{name}.txt') for read in (str, pa.OSFile)][1].read().decode()",
    "joined argument": "return pa.fs.LocalFileSystem().open_input_file(os.path.join('data', 'a.txt')).read().decode()",
    "temporary directory": "\n with tempfile.TemporaryDirectory() as d: "
    "return Path(shutil.copy('data/a.txt', d)).read_text()",
    "directory listing": "return os.listdir('names')[0]",
    "glob": "return next(Path('names').glob('*')).name",
    "existence": "return 'new' if os.path.exists('names/new') else 'old'",
    "sqlite": "return sqlite3.connect('data.db').execute('select v from t').fetchone()[0]",
}


@pytest.mark.parametrize("body", FILE_READERS.values(), ids=FILE_READERS)
def test_changed_file_is_a_miss_however_it_is_read(body):
    source = """
        import concurrent.futures, shutil, sqlite3, tempfile, pyarrow as pa, pyarrow.fs, pyarrow.parquet as pq
        POOL = concurrent.futures.ThreadPoolExecutor(1); POOL.submit(int).result()
        def read(): return Path('data/a.txt').read_text()
    """
    wf = build_cached(run_cell(f"def f(name='a'): {body}", run_cell(source)))
    database = sqlite3.connect("data.db", autocommit=True)
    database.executescript("pragma journal_mode=wal; create table t (v); insert into t values ('')")
    for directory in ("data", "dataset", "names"):
        Path(directory).mkdir()
    for value in ("old", "new"):  # Of one size, and within one tick of a coarse clock.
        Path("data/a.txt").write_text(value)
        for path in ("data/a.parquet", "dataset/part.parquet"):
            pyarrow.parquet.write_table(pyarrow.table({"v": [value]}), path)
        Path("names/old").unlink(missing_ok=True)
        Path("names", value).touch()
        database.execute("update t set v = ?", (value,))
        assert run_twice(wf) == (value, True)
    database.close()


def test_function_that_changes_an_object_argument_is_not_cached(wf):
    namespace = run_cell(
        "class Model: k = 0\ndef load(): return Model()\ndef f(m): m.k = 7\ndef use(m, ready): return m.k"
    )
    model = wf.add(namespace["load"])
    wf.add(namespace["use"], "out", m=model, ready=wf.add(nt.node(namespace["f"], cache=True), m=model))
    assert [wf.run()["out"] for _ in range(2)] == [7, 7]


def test_lru_cache_depends_on_what_it_read_for_an_earlier_row():
    source = "@functools.cache\ndef load(): return Path('a' + '.txt').read_text()\ndef f(x): return load()"
    for value in ("old", "new"):
        Path("a.txt").write_text(value)
        wf = build_cached(run_cell(source), "x")
        assert wf.map(build_rows(3), concurrency=1)["out"].tolist() == [value] * 3
        assert wf.run({"x": 2}).nodes["node"].cached


def test_stale_lru_cache_does_not_poison_the_cache():
    source = "@functools.lru_cache\ndef load(): return Path('a.txt').read_text()\ndef f(): return load()"
    Path("a.txt").write_text("old")
    namespace = run_cell(f"{source}\nload()")
    Path("a.txt").write_text("new")
    assert build_cached(namespace).run()["out"] == "old"
    assert build_cached(run_cell(source)).run()["out"] == "new"


@pytest.mark.parametrize(
    "statement",
    [
        "Path('out.bin').write_text(x)",
        "Path('tmp').write_text(x); os.replace('tmp', 'out.bin')",
        "file = pa.OSFile('out' + '.bin', 'w'); file.write(x.encode()); file.close()",
    ],
)
def test_written_file_is_written_again_once_it_differs(statement):
    wf = build_cached(run_cell(f"import pyarrow as pa\ndef f(x): {statement}"), "x")
    for value in ("a", "b", "a", "a"):
        wf.run({"x": value})
        assert Path("out.bin").read_text() == value
    assert wf.run({"x": "a"}).nodes["node"].cached
    Path("out.bin").unlink()
    wf.run({"x": "a"})
    assert Path("out.bin").read_text() == "a"


def test_appending_to_a_log_keeps_earlier_entries():
    wf = build_cached(run_cell("def f(x):\n with open('log.txt', 'a') as log: log.write('.')"), "x")
    for _ in range(2):
        wf.map(build_rows(5))
    assert Path("log.txt").read_text() == "." * 5


def test_file_saved_during_the_call_is_a_miss():
    started, saved = threading.Event(), threading.Event()
    threading.Thread(target=lambda: started.wait(30) and Path("a.txt").write_text("new") and saved.set()).start()
    source = (
        "def f():\n text = Path('a.txt').read_text()\n while Path('a.txt').read_text() == 'old': S.put(1)\n return text"
    )
    namespace = run_cell(f"import queue\nS = queue.SimpleQueue()\n{source}")
    threading.Thread(target=lambda: namespace["S"].get(timeout=30) and started.set()).start()
    Path("a.txt").write_text("old")
    result = (wf := build_cached(namespace)).run()
    saved.wait(30)
    assert (result["out"], "changed while it ran" in result.notes[0], wf.run()["out"]) == ("old", True, "new")


def test_file_that_a_worker_reads_counts():
    wf = build_cached(run_cell("def f(): return Path('a.txt').read_text()"))
    with ProcessPoolExecutor(1, get_context("spawn")) as executor:
        for value in ("old", "new"):
            Path("a.txt").write_text(value)
            assert run_twice(wf, executor=executor) == (value, True)


SCRIPT = """
{header}
@nt.node(cache=True)
def f():
    {body}
wf = nt.Workflow()
wf.add(f, "out")
result = wf.run()
print(result["out"], result.nodes["out"].cached)
"""
IMPORTS = [
    ("import own.text", "return own.text.get()"),
    ("from own import text", "return getattr(text, 'get')()"),
    ("", "from own.text import get; return get()"),
    ("", "import own.text; return own.text.get()"),
    ("import own", "return own.load()"),
    *[("lazy from own.text import get", "return get()")] * (sys.version_info >= (3, 15)),
]


@pytest.mark.parametrize(("header", "body"), IMPORTS)
def test_edited_module_is_a_miss_after_a_restart(header, body):
    Path("own").mkdir()
    Path("own/__init__.py").write_text("def load():\n from .text import get\n return get()")
    results = []
    for value in (1, 1, 2):
        Path("own/text.py").write_text(f"_K = {value}\ndef get(): return _K")
        results.append(run_script(SCRIPT.format(header=header, body=body)))
    assert results == ["1 False", "1 True", "2 False"]


def test_library_in_a_target_directory_counts_by_version():
    Path("site/lib-1.0.dist-info").mkdir(parents=True)
    Path("site/lib-1.0.dist-info/RECORD").write_text("targetlib.py,,\n")
    Path("site/targetlib.py").write_text("import socket\nS = socket.socket()\ndef get(): return S and 1")
    script = SCRIPT.format(
        header="import sys; sys.path.append('site'); import targetlib", body="return targetlib.get()"
    )
    results = [run_script(script), run_script(script)]
    Path("site/lib-1.0.dist-info").rename("site/lib-1.1.dist-info")
    assert [*results, run_script(script)] == ["1 False", "1 True", "1 False"]


def test_other_project_is_a_miss(monkeypatch, tmp_path):
    for project in ("a", "b"):
        (tmp_path / project).mkdir()
        monkeypatch.chdir(tmp_path / project)
        assert run_twice(build_cached(run_cell("def f(): return Path.cwd().name"))) == (project, True)


def test_cached_code_node_follows_the_function_that_it_calls(wf):
    code = """import "@nodetool-ai/sandbox-nodetool/flow";
        import { f } from "@nodetool-ai/sandbox-flow/python";
        await output("o", (await f({})).output);"""
    namespace = run_cell("K = 1\n@nt.node\ndef f(): return K")
    wf.add(OUTPUT, "out", value=wf.add(CODE, "node", code=code, cache=True))
    assert run_twice(wf) == (1, True)
    run_cell("K = 2", namespace)
    assert run_twice(wf) == (2, True)


def test_ttl_and_refresh_replace_the_result():
    namespace = run_cell("import time\ndef f(): return time.time_ns()")
    first, _ = run_twice(wf := build_cached(namespace, ttl=3600))
    refreshed = wf.run(refresh=["node"])["out"]
    assert (refreshed != first, wf.run()["out"]) == (True, refreshed)
    time.sleep(0.02)
    assert build_cached(namespace, ttl=0.01).run()["out"] != refreshed
    with pytest.raises(nt.RunError, match="Did you mean 'node'"):
        wf.run(refresh="nod")
    with pytest.raises(nt.EditError, match="ttl requires cache=True"):
        nt.node(ttl=1)


def test_ttl_and_refresh_apply_to_model_calls(wf, model):
    model.replies += ["a", "b", "c"]
    namespace = run_cell("def f(): return nt.complete(P, 'hi').text")
    namespace["P"] = get_dollar_profile(model)
    wf = build_cached(namespace, ttl=3600)
    assert [wf.run(refresh=refresh)["out"] for refresh in ([], [], ["node"], [])] == ["a", "a", "b", "b"]
    time.sleep(0.02)
    assert build_cached(namespace, ttl=0.01).run()["out"] == "c"


@pytest.mark.parametrize("definition", ["def f(x):", "async def f(x):"])
def test_concurrent_misses_share_one_call(definition):
    pause = "await asyncio.sleep(0.1)" if "async" in definition else "time.sleep(0.1)"
    namespace = run_cell(f"import asyncio, time\ncalls = []\n{definition}\n calls.append(x)\n {pause}\n return x")
    assert build_cached(namespace, "x").map([{"x": 1}, {"x": 2}] * 4)["out"].tolist() == [1, 2] * 4
    assert sorted(namespace["calls"]) == [1, 2]


def test_equal_generators_that_are_zipped_do_not_wait_for_each_other(wf):
    generator = nt.node(run_cell("def f(): yield from range(200)")["f"], cache=True)
    wf.add("nodetool.control.Zip", "out", left=wf.add(generator, "a"), right=wf.add(generator, "b"))
    assert len(wf.run()["out"]) == 200


def test_unreadable_entries_are_misses(wf, model):
    model.otherwise = "hi"
    text = wf.add("nodetool.agents.Agent", "agent", model=model.profile, prompt="hi")["text"]
    wf.add(nt.node(run_cell("def f(x): return x * 2")["f"], cache=True), "out", x=text)
    for content in (b"damaged", b'{"version": 2}', b'{"version": 2, "time": 1, "response": {"type": "turn"}}', b"[]"):
        wf.run()
        with sqlite3.connect(get_cache().path) as database:
            database.execute("update contents set content = ?", (content,))
        database.close()
        result = wf.run()
        assert (result["out"], result.nodes["agent"].cached, result.nodes["out"].cached) == ("hihi", False, False)


@dataclasses.dataclass
class Point:
    x: int


def test_values_that_differ_in_one_detail_have_different_fingerprints():
    moment = pd.Timestamp("2020-01-01", tz="UTC")
    values = [
        *(pd.Series([2**53 + n, None], dtype=dtype) for n in (0, 1) for dtype in ("Int64", "int64[pyarrow]")),
        *(pd.Series([moment.tz_convert(zone)]) for zone in ("UTC", "Europe/Oslo", "Europe/Rome")),
        *(pd.Series(["a"], dtype=pd.CategoricalDtype(names)) for names in (["a", "b"], ["b", "a"])),
        *(pd.Series([cell], dtype=object) for cell in (1, 1.0, True, "1", None, np.nan, [1], Decimal(1))),
        *(pd.Series([text, None], dtype="str") for text in ("a", "None")),
        *(pd.Series([1], index=index) for index in ([0], [1], pd.MultiIndex.from_tuples([(0, 1)]))),
        *(datetime.datetime(2020, 1, 1, tzinfo=ZoneInfo(zone)) for zone in ("Europe/Oslo", "Europe/Rome")),
        *(np.ma.masked_array([1], [mask]) for mask in (True, False)),
        *(np.array(["2020"], dtype=f"datetime64[{unit}]") for unit in "Ds"),
        *(Decimal("1.0"), Decimal("1.00"), 0.0, -0.0, Point(1), Point(2), {1}, frozenset({1}), "\ud83d", "\ud83e"),
    ]
    assert len({*map(fingerprint, values)}) == len(values)


JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=3) | st.binary(max_size=3),
    lambda members: st.lists(members, max_size=3) | st.tuples(members) | st.dictionaries(st.text(max_size=2), members),
    max_leaves=6,
)


@settings(derandomize=True, max_examples=300, deadline=None)
@given(JSON_VALUES, JSON_VALUES)
def test_fingerprints_are_equal_exactly_for_equal_values(left, right):
    assert (fingerprint(left) == fingerprint(right)) == (repr(left) == repr(right))
    assert fingerprint([left, left]) == fingerprint([left, eval(repr(left))])
