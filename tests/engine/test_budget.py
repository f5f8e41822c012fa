import contextlib
import json
import subprocess
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context

import pytest
from distributed import Client, LocalCluster

import nodetool_jupyter as nt
from nodetool_jupyter.testing import Raw

from ..support import OUTPUT, STRING_INPUT, eventually
from .support import build_reply, build_rows, build_workflow, get_dollar_profile, get_prompt, run_cell

AGENT = "nodetool.agents.Agent"


def build_asking_workflow(profile, node_type=AGENT, wf=None, **values):
    wf = wf or nt.Workflow()
    port = "prompt" if node_type == AGENT else "text"
    answer = wf.add(node_type, "ask", model=profile, **{port: wf.add(STRING_INPUT, "text")}, **values)
    wf.add(OUTPUT, "out", value=answer)
    return wf


def build_texts(count):
    return [{"text": f"row {number}"} for number in range(count)]


@pytest.mark.parametrize(
    ("reply", "requests_per_row"),
    [("no category", 2), (build_reply("cut", finish_reason="length"), 1), (build_reply("", 1, 1, "content_filter"), 1)],
)
def test_unusable_responses_are_paid_once_and_counted_across_resumes(model, reply, requests_per_row):
    model.otherwise = reply
    wf = build_asking_workflow(get_dollar_profile(model), "nodetool.agents.Classifier", categories=["a", "b"])
    costs = [wf.map(build_texts(6), max_cost=cap).attrs["cost"] for cap in (5, 5, 100, 100)]
    assert (costs, len(model.requests)) == ([5, 0, 6 * requests_per_row - 5, 0], 6 * requests_per_row)
    assert "only_failed=True" in wf.map(build_texts(6))["error"][0]
    model.otherwise = '{"value": "a"}'
    assert wf.map(build_texts(6), only_failed=True)["out"].tolist() == ["a"] * 6


def test_response_that_a_retry_got_is_cached(model):
    model.replies += [build_reply("cut", finish_reason="length"), "whole"]
    wf = build_asking_workflow(get_dollar_profile(model))
    assert [wf.map(build_texts(1), retries=1).attrs["cost"] for _ in range(2)] == [2, 0]


def test_rerun_of_a_failed_run_asks_for_a_new_response_under_the_same_cap(model):
    model.otherwise = build_reply("cut", finish_reason="length")
    wf = build_asking_workflow(get_dollar_profile(model))
    errors = [wf.start({"text": "a"}, max_cost=2).wait().error for _ in range(3)]
    assert (["spending cap" in error for error in errors], len(model.requests)) == ([False, False, True], 2)


@pytest.mark.parametrize("long_part", ["prompt", "response"])
def test_cap_is_passed_by_at_most_one_call_when_calls_grow(model, long_part):
    def answer(request):
        time.sleep(0.05)
        is_long = long_part == "response" and get_prompt(request) != "short"
        return build_reply("ok", len(get_prompt(request)) // 4, 5000 if is_long else 1)

    model.otherwise = answer
    wf = build_asking_workflow(nt.Profile(model="m", endpoint=model.endpoint, input_price=60, output_price=60))
    padding = "word" * 5000 * (long_part == "prompt")
    rows = [{"text": "short"}, *({"text": f"{number} {padding}"} for number in range(20))]  # $0.30 each
    assert 0.6 < sum(wf.map(rows, max_cost=1).attrs["cost"] for _ in range(3)) < 1.31


def test_calls_overlap_far_below_the_cap(model):
    barrier = threading.Barrier(4)
    model.replies.append("first")
    model.otherwise = lambda request: str(barrier.wait(20))
    wf = build_asking_workflow(nt.Profile(model="m", endpoint=model.endpoint, input_price=3, output_price=15))
    assert wf.map(build_texts(5), max_cost=5)["error"].count() == 0


def test_spending_on_an_earlier_version_does_not_count(model):
    model.otherwise = "ok"
    wf = build_asking_workflow(get_dollar_profile(model), wf=nt.Workflow.open("a.json", create=True))
    assert wf.map(build_texts(9), max_cost=4).attrs["cost"] == 4
    wf.patch({"ask": {"ui_properties": {"position": {"x": 5, "y": 5}}}})
    assert wf.map(build_texts(9), max_cost=4).attrs["cost"] == 0
    wf.set("ask", system="Be brief.")
    assert wf.map(build_texts(9), max_cost=4).attrs["cost"] == 4


def test_requests_in_flight_at_a_kill_count_against_the_cap(model):
    killed = threading.Event()
    model.otherwise = lambda request: killed.wait(60) and "ok"
    nt.profiles.save("work", get_dollar_profile(model))
    wf = build_asking_workflow("work", wf=nt.Workflow.open("a.json", create=True))
    wf.save()
    code = f"import nodetool_jupyter as nt; nt.Workflow.open('a.json').map({json.dumps(build_texts(30))}, max_cost=10)"
    with subprocess.Popen([sys.executable, "-c", code]) as kernel:
        try:
            eventually(lambda: len(model.requests) == 8, 60)
        finally:
            kernel.kill()
            killed.set()
    assert (wf.map(build_texts(30), max_cost=10).attrs["cost"], len(model.requests)) == (2, 10)


def test_tokens_of_a_stream_that_broke_off_and_was_retried_are_counted(model):
    events = [
        {"choices": [], "usage": {"prompt_tokens": 7, "completion_tokens": 0}},
        {"error": {"message": "Overloaded"}},
    ]
    model.replies.append(Raw("".join(f"data: {json.dumps(event)}\n\n" for event in events), 200, "text/event-stream"))
    model.replies.append(build_reply("ok", 7))
    wf = build_asking_workflow(nt.Profile(model="m", endpoint=model.endpoint, input_price=1e6, output_price=0))
    assert wf.run({"text": "a"}).usage.cost == 14


def test_concurrent_runs_share_one_cached_call(model):
    model.otherwise = lambda request: time.sleep(0.2) or "ok"
    wf = build_asking_workflow(get_dollar_profile(model))
    runs = [wf.start({"text": "a"}) for _ in range(3)]
    assert (sum(run.result().usage.cost for run in runs), len(model.requests)) == (1, 1)


@pytest.mark.parametrize("timeout", [0.1, None])
def test_thread_that_outlives_its_row_cannot_escape_the_cap(model, timeout):
    model.otherwise = lambda request: time.sleep(0.05) or "ok"
    profile, threads = get_dollar_profile(model), []

    def ask_repeatedly():
        with contextlib.suppress(nt.NodetoolError):
            for number in range(20):
                nt.complete(profile, str(number))

    def start_thread(x):
        threads.append(thread := threading.Thread(target=ask_repeatedly))
        thread.start()
        time.sleep(0.2)

    table = build_workflow(start_thread, "x").map(build_rows(2), max_cost=9, concurrency=1, timeout=timeout)
    for thread in threads:
        thread.join(30)
    assert len(model.requests) <= table.attrs["cost"] <= 9


def test_shared_pool_bills_each_call_to_its_own_submitter(model):
    model.otherwise = "ok"
    profile, started, finished = get_dollar_profile(model), threading.Event(), threading.Event()

    def ask_and_wait():
        pool.submit(nt.complete, profile, "from the node").result()
        started.set()
        finished.wait(30)

    with ThreadPoolExecutor(1) as pool:
        run = build_workflow(ask_and_wait).start(max_cost=1)
        started.wait(30)
        assert pool.submit(nt.complete, profile, "from a cell").result().text == "ok"
        finished.set()
    assert run.result().usage.cost == 1


@pytest.mark.parametrize("executor_type", ["processes", "dask", "inside the function"])
def test_calls_in_other_processes_are_counted_capped_and_journalled(model, executor_type):
    model.otherwise = get_prompt
    profile = get_dollar_profile(model)
    namespace = {"__name__": "__main__", "nt": nt, "P": profile}
    function = run_cell("def f(x): return nt.complete(P, str(x)).text", namespace)["f"]
    with ProcessPoolExecutor(2, get_context("spawn")) as pool:
        if executor_type == "dask":
            cluster = LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
            with cluster, Client(cluster) as client:
                assert_capped(model, function, executor=client)
        elif executor_type == "processes":
            assert_capped(model, function, executor=pool)
        else:
            assert_capped(model, nt.node(lambda x: pool.submit(nt.complete, profile, str(x)).result().text, name="f"))


def assert_capped(model, function, **options):
    wf = build_workflow(function, "x")
    table = wf.map(build_rows(10), max_cost=4, **options)
    assert (table.attrs["cost"], table.attrs["requests"], len(model.requests)) == (4, 4, 4)
    table = wf.map(build_rows(10), **options)
    assert (table["out"].tolist(), table.attrs["cost"], len(model.requests)) == ([*"0123456789"], 6, 10)


def test_run_inside_a_function_is_billed_and_replayed_by_the_outer_batch(model):
    model.otherwise = get_prompt
    inner = build_asking_workflow(get_dollar_profile(model))
    outer = build_workflow(nt.node(lambda x: inner.run({"text": str(x)}, cache=False)["out"], name="nested"), "x")
    assert outer.map(build_rows(6), max_cost=3).attrs["cost"] == 3
    table = outer.map(build_rows(6)[::-1])
    assert (table["out"].tolist(), table.attrs["cost"], len(model.requests)) == ([*"543210"], 3, 6)
