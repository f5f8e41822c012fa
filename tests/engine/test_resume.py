import os
import random
import threading
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import pytest

import nodetool_jupyter as nt
from nodetool_jupyter.engine.caching import journal_files
from nodetool_jupyter.engine.caching.record_log import RecordLog
from nodetool_jupyter.engine.middleware import retries
from nodetool_jupyter.testing import Call, Raw

from ..support import CODE, OUTPUT, eventually, serving
from .support import OBJECT_INPUT, build_rows, build_workflow, get_dollar_profile, map_until_row, run_cell

AGENT = "nodetool.agents.Agent"
FLAKY = "calls, BAD = [], {2}\n@nt.node\ndef f(x):\n calls.append(x)\n return 10 * x // (x not in BAD)"


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr(retries, "FIRST_BACKOFF_SECONDS", 0.001)


@pytest.mark.parametrize("cache", [True, False])
def test_rerun_of_a_finished_batch_calls_every_function_again(cache, capsys):
    wf = build_workflow((namespace := run_cell(FLAKY))["f"], "x")
    assert [wf.map(build_rows(4), cache=cache).attrs["resumed"] for _ in range(2)] == [0, 0]
    assert Counter(namespace["calls"]) == dict.fromkeys(range(4), 2)
    assert "only_failed=True) runs only the failed rows. A plain rerun calls your functions" in capsys.readouterr().out


@pytest.mark.parametrize("path", [None, "a.workflow.json"])
@pytest.mark.parametrize("is_restarted", [False, True])
def test_only_failed_keeps_good_rows_through_edits(path, is_restarted):
    def open_workflow(source):
        wf = nt.Workflow.open(path, create=True) if path else nt.Workflow()
        return build_workflow(run_cell(source)["f"], "x", wf=wf)

    (wf := open_workflow(FLAKY)).map(build_rows(4))
    edited = "@nt.node\ndef f(x): return -x"
    if is_restarted:
        wf.close()
        wf = open_workflow(edited)
    run_cell(edited)
    wf.set("out", value=wf.add("nodetool.control.Reroute", "added", input_value=wf.nodes["node"]))
    for _ in range(2):
        table = wf.map(build_rows(5), only_failed=True)
        assert (table["out"].tolist(), table["error"].count()) == ([0, 10, -2, 30, -4], 0)
    assert wf.map(build_rows(5))["out"].tolist() == [0, -1, -2, -3, -4]


def test_only_failed_takes_the_rows_of_its_own_workflow_and_inputs():
    def scale(x, factor, offset=0):
        return factor * 6 // x + offset

    first, second = build_workflow(scale, "x", "factor"), build_workflow(scale, "x", "factor")
    second.set("node", offset=100)
    jobs = [(first, 1, 6), (first, 2, 12), (second, 1, 106)]
    for only_failed in (False, True):
        for wf, factor, expected in jobs:
            table = wf.map(build_rows(2), inputs={"factor": factor}, only_failed=only_failed)
            assert (table["out"][1], table.attrs["resumed"]) == (expected, only_failed)


def test_interrupted_rerun_does_not_lose_the_good_rows(monkeypatch):
    (wf := build_workflow(run_cell(FLAKY)["f"], "x")).map(build_rows(9))
    map_until_row(wf, build_rows(9), 1, monkeypatch)
    assert wf.map(build_rows(9), only_failed=True).attrs["resumed"] == 8


def test_interrupted_batch_resumes_with_more_rows_and_a_small_one_leaves_it(monkeypatch):
    wf = build_workflow(run_cell("def f(x): return x")["f"], "x")
    map_until_row(wf, build_rows(10), 6, monkeypatch)
    assert [wf.map(build_rows(count)).attrs["resumed"] for count in (2, 20, 20, 10)] == [0, 6, 0, 0]


@pytest.mark.parametrize(
    ("source", "change", "reason"),
    [
        ("def f(x): return K", "K = 2", "the function f, or a global that it reads, has changed"),
        ("def g(): return 1\ndef f(x): return g()", "def g(): return 2", "the function f"),
        ("def f(x): return int(Path('k').read_text())", "Path('k').write_text('2')", "/k has changed"),
        ("def f(x): return int(os.environ['NT_K'])", "os.environ['NT_K'] = '2'", "variable NT_K has changed"),
        (
            "import sqlite3\nD = sqlite3.connect('d', check_same_thread=False); D.execute('pragma user_version=1')\n"
            "def f(x): return D.execute('pragma user_version').fetchone()[0]",
            "D.execute('pragma user_version=2')",
            "'D', which f reads, contains a sqlite3.Connection",
        ),
        (
            "import subprocess\ndef f(x): return int(subprocess.check_output('cat k', shell=True))",
            "Path('k').write_text('2')",
            "starts another process",
        ),
    ],
)
def test_resume_recomputes_rows_whose_dependencies_changed_and_says_why(source, change, reason, monkeypatch):
    monkeypatch.setenv("NT_K", "1")
    Path("k").write_text("1")
    wf = build_workflow((namespace := run_cell(f"K = 1\n{source}"))["f"], "x")
    assert map_until_row(wf, build_rows(4), 2, monkeypatch, concurrency=1)["out"][1] == 1
    run_cell(change, namespace)
    table = wf.map(build_rows(4), concurrency=1)
    assert table["out"].tolist() == [2] * 4
    assert "2 finished rows will run again" in table.attrs["notes"][0]
    assert reason in table.attrs["notes"][0]


def test_only_the_rows_that_read_a_changed_file_run_again(monkeypatch):
    source = "def f(x):\n with open('log', 'a') as log: log.write('.')\n return Path(f'{x}.txt').read_text()"
    for number in range(4):
        Path(f"{number}.txt").write_text("old")
    map_until_row(wf := build_workflow(run_cell(source)["f"], "x"), build_rows(4), 3, monkeypatch)
    Path("1.txt").write_text("new")
    table = wf.map(build_rows(4))
    assert (table["out"].tolist(), table.attrs["resumed"]) == (["old", "new", "old", "old"], 2)


def test_rows_that_build_up_a_global_run_again_after_a_restart(monkeypatch):
    source = "total = 0\ndef f(x):\n global total\n total += x\n return total"
    map_until_row(build_workflow(run_cell(source)["f"], "x"), build_rows(5), 3, monkeypatch, concurrency=1)
    assert build_workflow(run_cell(source)["f"], "x").map(build_rows(5), concurrency=1)["out"][4] == 10


@pytest.mark.parametrize(("method", "expected"), [("GET", "newnew"), ("POST", "oldnew"), ("python", "newnew")])
def test_resume_repeats_a_read_from_the_network_and_not_a_post(wf, monkeypatch, method, expected):
    def fetch(url):
        import urllib.request

        return urllib.request.urlopen(url).read().decode()

    body = [b"old"]
    with serving(lambda request: (200, {"Content-Type": "text/plain"}, body[0])) as url:
        x = wf.add(OBJECT_INPUT, "x")
        if method == "python":
            wf.add(fetch, "out", url=wf.add("nodetool.text.Template", string=url + "/{{ x }}", x=x))
        else:
            wf.grant(
                wf.add("notebook.http.Request", "out", url=url + "/{{ x }}", method=method, x=x), local_network=True
            )
        map_until_row(wf, build_rows(2), 1, monkeypatch)
        body[0] = b"new"
        assert "".join(wf.map(build_rows(2))["out"]) == expected


def test_resume_sees_an_edit_to_a_function_that_javascript_calls(wf, monkeypatch):
    code = """import "@nodetool-ai/sandbox-nodetool/flow";
        import { f } from "@nodetool-ai/sandbox-flow/python";
        await output("o", (await f({ x: inputs.x })).output);"""
    run_cell("@nt.node\ndef f(x): return 1")
    wf.add(CODE, "out", code=code, x=wf.add(OBJECT_INPUT, "x"))
    map_until_row(wf, build_rows(4), 1, monkeypatch)
    assert map_until_row(wf, build_rows(4), 2, monkeypatch).attrs["resumed"] == 1
    run_cell("@nt.node\ndef f(x): return 2")
    assert wf.map(build_rows(4))["out"].tolist() == [2] * 4


def test_rows_that_cannot_be_compared_are_never_replayed(monkeypatch):
    wf = build_workflow(run_cell("def f(x): return next(x)")["f"], "x")
    map_until_row(wf, [{"x": (n for n in [1])} for _ in range(3)], 2, monkeypatch)
    assert wf.map([{"x": (n for n in [2])} for _ in range(3)])["out"].tolist() == [2] * 3


def test_journal_torn_anywhere_keeps_its_whole_records(monkeypatch):
    wf, generator = build_workflow(run_cell("def f(x): return x")["f"], "x"), random.Random(1)
    map_until_row(wf, build_rows(31), 30, monkeypatch)
    (path,) = journal_files.list_journals()
    content, counts = path.read_bytes(), []
    for size in [*sorted(generator.sample(range(len(content)), 25)), len(content)]:
        path.with_suffix(".finished").unlink(missing_ok=True)
        path.write_bytes(content[:size] + generator.choice([b"", bytes(40), generator.randbytes(9)]))
        table = wf.map(build_rows(31))
        assert table["out"].tolist() == list(range(31))
        counts.append(table.attrs["resumed"])
    assert (counts == sorted(counts), len(set(counts)) > 10, counts[-1]) == (True, True, 30)


def test_record_log_matches_a_dict_through_reopening_and_compaction(tmp_path):
    generator, expected = random.Random(2), {}
    for _ in range(12):
        log = RecordLog(tmp_path / "log")
        assert {key: log.get(2, key) for key in log.get_keys(2)} == expected
        for key in (generator.randbytes(1)[:1] for _ in range(400)):
            expected[key := bytes([key[0] % 20])] = generator.randbytes(generator.choice([0, 5, 3000]))
            log.put(2, key, expected[key])
        expected = {key: value for key, value in expected.items() if value}
        log.close()
    assert (tmp_path / "log.journal").stat().st_size < 2 << 20


def test_finished_journals_are_bounded_and_expire(monkeypatch):
    wf = build_workflow(run_cell(FLAKY)["f"], "x")
    for day in range(1, 40):
        wf.map([{"x": 2}, *({"x": day * 10 + number} for number in range(3))])
    assert len(journal_files.list_journals()) == journal_files.MAX_RECENT_JOURNALS
    for path in journal_files.list_journals():
        os.utime(path, (0, time.time() - 31 * 86_400))
    journal_files._prune_times.clear()
    wf.map(build_rows(1))
    assert len(journal_files.list_journals()) == 1


SEND = """
sent, IS_DOWN = [], [True]
@nt.node(idempotent=False)
def send(x):
    sent.append(x)
    return f"sent {x}"
@nt.node
def check(text):
    assert not (IS_DOWN[0] and "1" in text)
    return text
"""


def build_sending_workflow(namespace):
    wf = nt.Workflow()
    wf.add(namespace["check"], "out", text=wf.add(namespace["send"], "send", x=wf.add(OBJECT_INPUT, "x")))
    return wf


@pytest.mark.parametrize("options", [{}, {"only_failed": True}, {"cache": False}])
def test_side_effect_is_not_repeated_until_the_batch_has_completed(options):
    wf, rows = build_sending_workflow(namespace := run_cell(SEND)), [{"x": 0}, {"x": 0}, {"x": 1}]
    wf.map(rows)
    run_cell("IS_DOWN = [False]\n@nt.node(idempotent=False)\ndef send(x): sent.append(x)", namespace)
    assert wf.map(rows, **options)["out"].tolist() == ["sent 0", "sent 0", "sent 1"]
    assert sorted(namespace["sent"]) == [0, 0, 1]
    wf.map(rows)
    assert len(namespace["sent"]) == 6


def test_side_effect_of_a_trial_a_subset_or_a_failed_run_is_not_repeated():
    wf = build_sending_workflow(namespace := run_cell(SEND))
    wf.map(build_rows(8), trial=2)
    wf.map(build_rows(8))
    wf.start({"x": 11}).wait()
    run_cell("IS_DOWN = [False]", namespace)
    assert (wf.map([{"x": 1}])["out"][0], wf.run({"x": 11})["out"]) == ("sent 1", "sent 11")
    assert (wf.map(build_rows(9))["error"].count(), sorted(namespace["sent"])) == (0, [*range(9), 11])


@pytest.mark.parametrize("options", [{"until": "send"}, {"rows": build_rows(10)[2:]}])
def test_completed_part_of_a_failed_batch_leaves_its_side_effects_in_the_journal(options):
    (wf := build_sending_workflow(namespace := run_cell(SEND))).map(build_rows(10))
    assert wf.map(**{"rows": build_rows(10)} | options)["error"].count() == 0
    wf.map(build_rows(10))
    assert len(namespace["sent"]) == 10
    wf.map(**{"rows": build_rows(10)} | options)  # Repeating what has completed is a new job.
    assert len(namespace["sent"]) >= 18


def test_side_effects_survive_a_rebuilt_workflow_whose_failing_node_was_replaced():
    build_sending_workflow(namespace := run_cell(SEND)).map(build_rows(3))
    run_cell("def other(text): return text\ncheck = other", namespace)
    assert (build_sending_workflow(namespace).map(build_rows(3))["error"].count(), len(namespace["sent"])) == (0, 3)


def test_rows_that_write_natively_into_one_directory_are_replayed(monkeypatch):
    Path("output").mkdir()
    wf = build_workflow(run_cell("def f(x): pd.DataFrame({'a': [x]}).to_parquet(f'output/{x}.parquet')")["f"], "x")
    map_until_row(wf, build_rows(6), 4, monkeypatch)
    Path("output/1.parquet").unlink()
    assert (wf.map(build_rows(6)).attrs["resumed"], len(list(Path("output").iterdir()))) == (3, 6)


def test_resume_false_repeats_side_effects():
    wf = build_sending_workflow(namespace := run_cell(SEND))
    for resume in (True, False, True):
        wf.map(build_rows(2), resume=resume)
    assert sorted(namespace["sent"]) == [0, 0, 1, 1]


@pytest.mark.parametrize("uses_workers", [False, True])
def test_side_effect_that_finishes_after_an_interrupt_is_not_repeated(uses_workers):
    source = """
        import time
        def f(x):
            Path(f"{x}.started").touch()
            while not Path("go").exists(): time.sleep(0.01)
            with open("sent", "a") as file: file.write(str(x))
    """
    wf = build_workflow(nt.node(run_cell(source)["f"], idempotent=False), "x")
    with ProcessPoolExecutor(2, get_context("spawn")) as pool:
        options = {"concurrency": 2, "executor": pool if uses_workers else None}
        batch = wf.start_map(build_rows(4), **options)
        eventually(lambda: len(list(Path().glob("*.started"))) == 2, 60)
        batch.cancel()
        threading.Timer(0.2, Path("go").resolve().touch).start()
        wf.map(build_rows(4), **options)
    assert sorted(Path("sent").read_text()) == list("0123")


@pytest.mark.parametrize(("definition", "expected"), [("def", "ab"), ("async def", "aab")])
def test_interrupt_stops_an_async_tool_and_records_one_on_a_thread(wf, model, definition, expected):
    pause = "await asyncio.sleep(0.5)" if "async" in definition else "time.sleep(0.5)"
    namespace = run_cell(
        f"import asyncio, time\nlog = []\n{definition} tool(): log.append('a'); {pause}; log.append('b')"
    )
    model.replies += [Call("tool"), "Done."]
    wf.add(AGENT, "out", model=get_dollar_profile(model), prompt="Go", tools=[namespace["tool"]])
    run = wf.start()
    eventually(lambda: namespace["log"])
    run.cancel()
    assert (wf.run()["out"], "".join(namespace["log"]), len(model.requests)) == ("Done.", expected, 2)


def test_retry_of_an_agent_replays_its_turns_and_tools(wf, model):
    namespace = run_cell("refunds = []\ndef refund(order: int): refunds.append(order); return len(refunds)")
    model.replies += [[Call("refund", {"order": 9})] * 2, Raw("{}", 500), "Done."]
    wf.add(AGENT, "out", model=get_dollar_profile(model), prompt="Refund", tools=[namespace["refund"]])
    result = wf.run(retries=1)
    assert (result["out"], result.usage.cost, namespace["refunds"]) == ("Done.", 2, [9, 9])
    assert [message["content"] for message in model.requests[-1]["messages"][-2:]] == ["1", "2"]


@pytest.mark.parametrize(("idempotent", "expected"), [(True, "2"), (False, "1")])
def test_edited_tool_runs_again_unless_it_has_side_effects(wf, model, idempotent, expected):
    model.otherwise = lambda request: request["messages"][-1]["content"] if request["messages"][1:] else Call("tool")
    source = f"@nt.node(idempotent={idempotent})\ndef tool(): return K\ndef check(text): assert K == 2; return text"
    namespace = run_cell(f"K = 1\n{source}")
    answer = wf.add(AGENT, model=get_dollar_profile(model), prompt="Go", tools=[namespace["tool"]])
    wf.add(namespace["check"], "out", text=answer["text"])
    assert wf.start().wait().status == "failed"
    run_cell("K = 2", namespace)
    assert wf.run()["out"] == expected


def test_side_effect_whose_result_cannot_be_stored_fails_in_place_of_repeating():
    namespace = run_cell(SEND.replace('f"sent {x}"', "threading.Lock()"))
    wf = build_sending_workflow(namespace)
    errors = [wf.start({"x": 1}).wait().error for _ in range(2)]
    assert ("has already finished" in errors[1], namespace["sent"]) == (True, [1])


@pytest.mark.parametrize("source", ["def load(): calls.append(1); return 5", "def load(): calls.append(1); 1 / 0"])
def test_cached_node_that_does_not_depend_on_the_row_runs_once(wf, source):
    namespace = run_cell(f"calls = []\n{source}\ndef add(a, x): return a + x")
    wf.add(namespace["add"], "out", a=wf.add(nt.node(namespace["load"], cache=True)), x=wf.add(OBJECT_INPUT, "x"))
    table = wf.map(build_rows(20))
    assert (len(namespace["calls"]), table["error"].count()) == (1, 20 if "1 / 0" in source else 0)
    wf.map(build_rows(20), cache=False)
    assert len(namespace["calls"]) == 21


def test_model_call_below_an_uncached_constant_function_is_shared_by_all_rows(wf, model):
    namespace = run_cell("def load(): return 'style guide'\ndef join(a, x): return f'{a} {x}'")
    model.otherwise = "rules"
    rules = wf.add(AGENT, model=model.profile, prompt=wf.add(namespace["load"]))["text"]
    wf.add(namespace["join"], "out", a=rules, x=wf.add(OBJECT_INPUT, "x"))
    assert (wf.map(build_rows(20))["out"][19], len(model.requests)) == ("rules 19", 1)


def test_pin_does_not_pass_to_another_node_with_its_id(wf):
    wf.add("nodetool.constant.Integer", "number", value=4)
    wf.pin("number", 5)
    wf.add("nodetool.constant.Float", "number", value=1.5)
    assert (wf.run()["number"], wf.pins) == (1.5, [])
    wf.remove("number")
    wf.add(OUTPUT, "out", value=wf.add("nodetool.constant.Float", "number", value=2.5))
    assert wf.run(start_at="out")["out"] == 2.5
