"""A paid order for media is placed once, whatever is retried, interrupted or resumed."""

import _thread
import json
import subprocess
import sys
import threading

import pytest

import nodetool_jupyter as nt

from ..support import CODE, OUTPUT, STRING_INPUT, eventually
from .vendors import FILES, workflow_for

ROWS = [{"prompt": text} for text in "abc"]


def drawing(wf):
    node = wf.add("nodetool.image.TextToImage", "node", prompt=wf.add(STRING_INPUT, "prompt", name="prompt"))
    wf.add(OUTPUT, "out", name="out", value=node)
    return wf


@pytest.mark.parametrize(
    "instead", [{"POST": [None]}, {"POST": [{}]}, {"status": [{"status": "COMPLETED", "error": "No memory"}]}]
)
def test_a_node_is_not_tried_again_once_it_has_ordered(vendor, instead):
    server = vendor("fal_ai")
    server.instead = instead
    assert workflow_for("text_to_image").start(retries=3).wait().error
    assert len(server.asked("POST")) == 1


def test_a_node_is_tried_again_if_its_order_was_refused(vendor):
    vendor("fal_ai", retries=0).instead["POST"] = [(429, {})]
    assert workflow_for("text_to_image").run(retries=1)["out"].to_bytes() == FILES["out.png"]


def test_nor_after_its_timeout(vendor):
    server = vendor("fal_ai")
    workflow_for("text_to_image", seed=1).run()
    server.polls = 10**6
    assert "Timeout" in workflow_for("text_to_image").start(retries=3, timeout=0.5).wait().error
    assert [job.cancelled for job in server.jobs.values()] == [False, True]


def test_nor_is_code_that_fails_after_it_has_ordered(vendor, wf):
    server = vendor("fal_ai")
    body = """import "@nodetool-ai/sandbox-nodetool/flow";
        import { textToImage } from "@nodetool-ai/sandbox-flow/nodetool.image";
        await textToImage({ prompt: "a fox" });
        throw new Error("afterwards");"""
    wf.add(CODE, "code", code=body)
    assert "afterwards" in wf.start(retries=2).wait().error
    assert len(server.jobs) == 1


def test_one_failed_sample_does_not_fail_its_equals(vendor, wf):
    vendor("fal_ai").instead["POST"] = [None]
    errors = drawing(wf).map([{"prompt": "a"}] * 3, concurrency=1, retries=1)["error"]
    assert errors.notna().tolist() == [True, False, False]


def test_a_job_that_was_lost_sight_of_is_collected_by_the_next_run(vendor):
    server, wf = vendor("fal_ai", retries=0), workflow_for("text_to_image", negative_prompt="fur")
    server.instead["status"] = [None] * 5
    assert "asks after job job0" in wf.start().wait().error
    result = wf.run()
    assert (result["out"].to_bytes(), len(server.jobs)) == (FILES["out.png"], 1)
    assert "negative_prompt" in str(result.notes)


def test_a_job_that_was_cancelled_is_ordered_anew(vendor):
    server, wf = vendor("replicate"), workflow_for("text_to_image")
    server.polls = 10**6
    run = wf.start()
    eventually(lambda: server.jobs and server.jobs["job0"].polls)
    run.cancel()
    eventually(lambda: server.jobs["job0"].cancelled and run.done)
    server.polls = 0
    assert (wf.run()["out"].to_bytes(), len(server.jobs)) == (FILES["out.png"], 2)


def test_a_killed_batch_collects_its_jobs_and_reports_the_order_that_was_on_its_way(vendor):
    server = vendor("fal_ai", call_prices={"fal-ai/flux/schnell": 1})
    wf = drawing(nt.Workflow.open("draw.json", create=True))
    wf.save()
    killed = threading.Event()
    server.polls, server.instead["POST"] = 10**6, [lambda: killed.wait() and None]
    code = f"import nodetool_jupyter as nt; nt.Workflow.open('draw.json').map({json.dumps(ROWS)}, cache=False)"
    with subprocess.Popen([sys.executable, "-c", code]) as kernel:
        try:
            eventually(lambda: sum(job.polls > 0 for job in list(server.jobs.values())) == 2, 60)
            eventually(lambda: len(server.asked("POST")) == 3)
        finally:
            kernel.kill()
            killed.set()
    server.polls = 0
    (error,) = wf.map(ROWS, cache=False, max_cost=3)["error"].dropna()
    assert ("may have been carried out and charged" in error, len(server.asked("POST"))) == (True, 3)
    assert "$3.00 is spent" in wf.map(ROWS, cache=False, max_cost=3)["error"].dropna().item()
    assert (wf.map(ROWS, cache=False)["error"].isna().all(), len(server.asked("POST"))) == (True, 4)


def test_the_spending_cap_holds_for_media(vendor, wf):
    server = vendor("replicate", call_prices={"black-forest-labs/flux-schnell": 0.4})
    assert (drawing(wf).map(ROWS, max_cost=1).attrs["cost"], len(server.jobs)) == (0.8, 2)
    assert (len(wf.map(ROWS, max_cost=2)), len(server.jobs)) == (3, 3)


def dollar_each(vendor, **fields):
    return vendor("openai_compatible", model="m", call_prices={"m": 1}, retries=0, **fields)


def drawn_by_m(wf):
    drawing(wf).set("node", model="openai_compatible/m")
    return wf


def prompts(count):
    return [{"prompt": f"p{number}"} for number in range(count)]


def linking(server, *downloads):
    server.instead["POST"] = [{"data": [{"url": f"{server.storage.url}/out.png"}]}] * 9
    server.storage.instead["GET"] = list(downloads)
    return server


@pytest.mark.parametrize("trial", [None, 1])
@pytest.mark.parametrize("answer", [(503, {}), (500, {}), None])
def test_a_failed_download_is_repeated_alone_and_counted_once(vendor, wf, answer, trial):
    server = linking(dollar_each(vendor), answer, answer)
    *failed, last = [drawn_by_m(wf).map(prompts(1), max_cost=1, retries=1, trial=trial) for _ in range(3)]
    assert all("was carried out" in out["error"][0] and "may have" not in out["error"][0] for out in failed)
    assert (last["out"][0].to_bytes(), len(server.asked("POST"))) == (FILES["out.png"], 1)
    assert [out.attrs["cost"] for out in (*failed, last)] == [1, 0, 0]


@pytest.mark.parametrize("status", [400, 403, 404, 410])
def test_an_expired_link_is_reported_and_then_ordered_anew(vendor, wf, status):
    server, given = linking(dollar_each(vendor), (503, {}), (status, {})), {"prompt": "a"}
    assert "only the download" in drawn_by_m(wf).start(given).wait().error
    assert ("has expired" in wf.start(given, retries=2).wait().error, len(server.asked("POST"))) == (True, 1)
    assert "$1.00 is spent" in wf.start(given, max_cost=1).wait().error
    assert (wf.run(given)["out"].to_bytes(), len(server.asked("POST"))) == (FILES["out.png"], 2)


def test_one_resume_finishes_an_interrupted_batch(vendor, wf, capsys):
    server, stopped = dollar_each(vendor), threading.Event()
    all_there = threading.Barrier(8, _thread.interrupt_main)

    def keep_waiting():
        all_there.wait(30)
        stopped.wait(30)

    server.instead["POST"] = [keep_waiting] * 8
    with pytest.raises(KeyboardInterrupt):
        drawn_by_m(wf).map(prompts(20), max_cost=28)
    stopped.set()
    said = capsys.readouterr().out
    assert ("$8.00" in said, "includes 8 model calls" in said) == (True, True)
    assert "$8.00 is spent" in wf.map(prompts(20), max_cost=8)["error"][0]
    out = wf.map(prompts(20), max_cost=28)
    assert (out["out"].count(), out.attrs["cost"], len(server.asked("POST"))) == (20, 20, 28)


def test_orders_with_no_answer_count_at_their_price_and_halt_nothing(vendor, wf):
    dollar_each(vendor).instead["POST"] = [None] * 4 + [(400, {})]
    out = drawn_by_m(wf).map(prompts(7), max_cost=100, concurrency=1)
    assert (out["out"].count(), out.attrs["cost"]) == (2, 6)
    assert wf.map(prompts(7), max_cost=10)["out"].count() == 6


def test_a_stop_does_not_count_orders_that_were_never_sent(vendor, wf):
    server, stopped = dollar_each(vendor, concurrency=1), threading.Event()
    server.instead["POST"] = [lambda: stopped.wait(30) and None]
    batch = drawn_by_m(wf).start_map(prompts(5))
    eventually(lambda: server.asked("POST"))
    batch.cancel()
    stopped.set()
    assert batch.result().attrs["cost"] == 1


def test_a_cancelled_job_is_not_ordered_anew_past_the_cap(vendor):
    server = vendor("replicate", call_prices={"black-forest-labs/flux-schnell": 1})
    server.polls, wf = 10**6, workflow_for("text_to_image")
    run = wf.start()
    eventually(lambda: server.jobs and server.jobs["job0"].polls)
    run.cancel()
    eventually(lambda: server.jobs["job0"].cancelled)
    assert ("spending cap" in wf.start(max_cost=1).wait().error, len(server.jobs)) == (True, 1)


def test_a_trial_shows_a_cost_with_no_tokens_and_its_orders_are_counted_once(vendor, wf, capsys):
    linking(dollar_each(vendor))
    drawn_by_m(wf).map(prompts(6), trial=3)
    progress, projection = capsys.readouterr().out.splitlines()
    assert (progress.endswith(" · $3.00"), "about: $6.00, " in projection) == (True, True)
    wf.map(prompts(6))
    assert ": 3 model calls paid for" in capsys.readouterr().out
