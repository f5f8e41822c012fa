import asyncio
import dataclasses
import itertools
import json
import os
import subprocess
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import pytest

import nodetool_jupyter as nt
from nodetool_jupyter.cli import main
from nodetool_jupyter.engine.caching import journal_files, record_log
from nodetool_jupyter.engine.middleware import retries
from nodetool_jupyter.testing import Raw

from .support import CODE, INTEGER_INPUT, OUTPUT, STRING_INPUT, eventually, greeting
from .test_run_rules import Overlap


def through(wf, function, **options):
    wf.add(OUTPUT, "out", value=wf.add(nt.node(function, **options), "work", x=wf.add(INTEGER_INPUT, "x")))
    return wf


def numbers(count):
    return pd.DataFrame({"x": range(count)})


def journals():
    return list(journal_files.get_journal_directory().rglob("*.journal"))


def test_rows_keep_their_order_and_index_and_a_failure_stays_in_place(wf):
    rows = pd.DataFrame({"name": ["a", None, "c"], "other": 1}, index=["z", "y", "z"])
    out = greeting(wf).map(rows)
    assert (list(out.index), list(out.columns), list(out["greeting"])) == (
        ["z", "y", "z"],
        ["greeting", "error"],
        ["A!", None, "C!"],
    )
    assert [error and error[:23] for error in out["error"]] == [None, "Input 'name' is missing", None]
    assert [(row["node"], row["calls"]) for row in out.attrs["nodes"]] == [("name", 2), ("loud", 2), ("out", 2)]
    out.head().to_parquet("out.parquet")


def test_dicts_a_series_and_no_rows(wf):
    greeting(wf)
    assert (
        list(wf.map({"name": name} for name in "ab")["greeting"])
        == list(wf.map(pd.Series(["a", "b"]))["greeting"])
        == ["A!", "B!"]
    )
    assert list(wf.map([]).columns) == ["greeting", "error"]
    assert wf.map([{"name": "a"}, {}])["error"][1] == "The row has no 'name'."


def test_an_input_needs_a_column_or_an_explicit_value(wf):
    greeting(wf)
    wf.set("loud", marks=wf.add(INTEGER_INPUT, "marks", value=3))
    with pytest.raises(nt.RunError, match="'name' has no column. Rename the column 'Name'"):
        wf.map([{"Name": "a", "marks": 1}])
    with pytest.raises(nt.RunError, match="'marks' has no column"):
        wf.map([{"name": "a"}])
    assert wf.map([{"name": "a"}], inputs={"marks": 2})["greeting"][0] == "A!!"


def test_whole_numbers_stay_whole_beside_a_failed_row(wf):
    def huge(x: int) -> int:
        return 2**60 + 1 // x

    assert through(wf, huge).map(numbers(2))["out"][1] == 2**60 + 1


@pytest.mark.parametrize(("own", "most"), [(None, 5), (2, 2)])
def test_rows_overlap_up_to_the_limit(wf, own, most):
    overlap = Overlap()

    def slow(x: int) -> int:
        with overlap:
            time.sleep(0.03)
        return x

    assert list(through(wf, slow, concurrency=own).map(numbers(20), concurrency=5)["out"]) == list(range(20))
    assert overlap.most == most


def test_retries_and_the_timeout(wf, monkeypatch):
    monkeypatch.setattr(retries, "FIRST_BACKOFF_SECONDS", 0.001)
    calls, release = Counter(), threading.Event()

    def shaky(x: int) -> int:
        calls[x] += 1
        if x == 3:
            release.wait()
        return x // (calls[x] > x)

    out = through(wf, shaky).map(numbers(5), retries=2, timeout=0.3)
    release.set()
    assert list(out["out"][:3]) == [0, 1, 2]
    assert ("abandoned" in out["error"][3], "ZeroDivisionError" in out["error"][4]) == (True, True)
    assert calls == {0: 1, 1: 2, 2: 3, 3: 1, 4: 3}


def test_a_changed_function_or_constant_does_not_resume(wf):
    factor = 2

    def scale(x: int) -> int:
        return factor * 6 // x

    through(wf, scale).map(numbers(3))
    factor = 3
    assert list(wf.map(numbers(3))["out"][1:]) == [18, 9]


def test_the_same_batch_cannot_run_twice_at_once_and_cancel_keeps_what_is_done(wf, monkeypatch):
    async def stall(x: int) -> int:
        await asyncio.sleep(60 if x > 4 and "GO" not in os.environ else 0)
        return x

    running = through(wf, stall).start_map(numbers(30))
    eventually(lambda: running.progress.done == 5)
    with pytest.raises(nt.NodetoolError, match="already running"):
        wf.map(numbers(30))
    running.cancel()
    assert running.result()["error"][29] == "Not run. The batch was cancelled."
    monkeypatch.setenv("GO", "")
    assert wf.map(numbers(30)).attrs["resumed"] == 5


def priced(model, **fields):
    """Each call costs a dollar."""
    counter = itertools.count()

    def answer(request):
        choice = {
            "delta": {"content": f"{request['messages'][-1]['content']} {next(counter)}"},
            "finish_reason": "stop",
        }
        event = {"choices": [choice], "usage": {"prompt_tokens": 9, "completion_tokens": 1}}
        return Raw(f"data: {json.dumps(event)}\n\n", content_type="text/event-stream")

    model.otherwise = answer
    nt.profiles.save("work", dataclasses.replace(model.profile, input_price=0, output_price=1e6, **fields))


def asking(wf):
    wf.add(OUTPUT, "out", value=wf.add("nodetool.agents.Agent", "ask", prompt=wf.add(STRING_INPUT, "text")))
    return wf


def texts(count):
    return pd.DataFrame({"text": [f"t{number}" for number in range(count)]})


def test_a_trial_projects_the_cost_and_is_not_paid_for_twice(wf, model, capsys):
    priced(model)
    trial = asking(wf).map(texts(100), trial=4)
    assert (list(trial.index), trial.attrs["projected_cost"]) == ([0, 25, 50, 75], 100)
    assert "All 100 rows would take about: $100.00, 1,000 tokens" in capsys.readouterr().out
    out = wf.map(texts(100), cache=False)
    assert (len(model.requests), out.attrs["cost"], out["out"][25]) == (100, 96, trial["out"][25])


def test_the_cap_is_never_passed_and_covers_a_resumed_batch(wf, model):
    priced(model)
    for cap, paid in ((10.5, 10), (10.5, 10), (25, 25), (100, 40)):
        out = asking(wf).map(texts(40), max_cost=cap, cache=False)
        assert (len(model.requests), out["out"].count()) == (paid, paid)
        assert all("spending cap" in error for error in out["error"].dropna())


def test_a_cap_with_no_price_pays_for_nothing(wf, model):
    nt.profiles.save("work", model.profile)
    assert ("no price is known" in asking(wf).map(texts(3), max_cost=5)["error"][0], model.requests) == (True, [])


def test_calls_from_a_function_or_from_code_count_too(wf, model):
    priced(model)

    def own(x: int) -> str:
        return nt.complete("work", str(x)).text

    through(wf, own)
    body = 'import { generate_text } from "@nodetool-ai/sandbox-nodetool/models";'
    body += "return generate_text({ prompt: inputs.t })"
    wf.add(CODE, "js", code=body, t=wf.nodes["work"])
    out = wf.map(numbers(3))
    assert {row["node"]: row["cost"] for row in out.attrs["nodes"]} == {"x": 0, "work": 3, "out": 0, "js": 3}
    assert wf.map(numbers(3)).attrs["cost"] == 6


def test_equal_prompts_get_their_own_samples_across_a_resume(wf, model):
    priced(model)
    rows = pd.DataFrame({"text": ["same"] * 9})
    asking(wf).map(rows, max_cost=4)
    first = wf.map(rows)["out"]
    assert (first.nunique(), sorted(wf.map(rows)["out"]), len(model.requests)) == (9, sorted(first), 9)


def test_a_wrong_key_stops_the_batch_early(wf, model):
    nt.profiles.save("work", model.profile)
    model.otherwise = Raw('{"error": "invalid api key"}', 401)
    assert "in a row failed" in asking(wf).map(texts(500))["error"][499]
    assert len(model.requests) < 40


def test_a_profile_limits_concurrency_and_rate_and_waiting_is_not_timed(wf, model):
    priced(model, concurrency=2, requests_per_minute=1200)
    overlap, answer, times = Overlap(), model.otherwise, []

    def watched(request):
        with overlap:
            times.append(time.monotonic())
            time.sleep(0.12)
        return answer(request)

    model.otherwise = watched
    assert asking(wf).map(texts(16), concurrency=16, timeout=0.8)["error"].isna().all()
    assert overlap.most == 2
    priced(model, requests_per_minute=1200)
    assert wf.map(texts(11), cache=False).attrs["seconds"] >= 0.5
    priced(model, tokens_per_minute=6000)
    assert wf.map(texts(6), cache=False).attrs["seconds"] >= 0.5


def test_a_stream_resumes_its_paid_calls(wf, model):
    priced(model)
    rows = wf.add("nodetool.data.ForEachRow", dataframe=wf.add("nodetool.input.DataframeInput", "table"))
    wf.add("nodetool.agents.Agent", "out", prompt=rows["text"])
    with pytest.raises(nt.RunError, match="spending cap"):
        wf.run({"table": texts(30)}, max_cost=12, cache=False)
    result = wf.run({"table": texts(30)}, cache=False)
    assert [text.split()[0] for text in result["out"]] == list(texts(30)["text"])
    assert (len(model.requests), "Resumed" in result.notes[0], journals()) == (30, True, [])


def test_after_a_kill_only_what_was_in_flight_is_paid_for_again(wf, model):
    priced(model)
    asking(wf).save("ask.json")
    texts(400).to_csv("rows.csv", index=False)
    command = [
        sys.executable,
        "-m",
        "nodetool_jupyter",
        "run",
        "ask.json",
        "--map",
        "rows.csv",
        "-o",
        "out.csv",
        "--no-cache",
    ]
    with subprocess.Popen(command) as first:
        eventually(lambda: len(model.requests) > 150, 60)
        first.kill()
    assert len(model.requests) < 400
    assert "Resumed an unfinished batch" in subprocess.run(command, capture_output=True, text=True, check=True).stderr
    out = pd.read_csv("out.csv")
    assert list(out["out"].str.split().str[0]) == list(out["text"]) == list(texts(400)["text"])
    assert 400 <= len(model.requests) <= 408


def test_a_full_disk_stops_the_batch_before_more_is_paid_for(wf, model, monkeypatch):
    def full(*arguments):
        if model.requests:
            raise OSError(28, os.strerror(28))
        put(*arguments)

    put = record_log.RecordLog.put

    priced(model)
    monkeypatch.setattr(record_log.RecordLog, "put", full)
    assert "No space left" in asking(wf).map(texts(100))["error"][99]
    assert len(model.requests) <= 8


@pytest.mark.parametrize(
    "content",
    [
        b"name,marks\n007,2\nNA,0\n",
        b"\xef\xbb\xbf\r\nname ;marks;\r\n007;2;\r\n;;\r\nNA;0.0;\r\n",
        b'sep=|\n"name"|marks\n007|2\nNA|0',
    ],
)
def test_the_command_line_maps_a_file_as_people_save_it(wf, capfd, content):
    wf.add(
        OUTPUT,
        "out",
        value=wf.add("nodetool.text.PadText", text=wf.add(STRING_INPUT, "name"), length=wf.add(INTEGER_INPUT, "marks")),
    )
    wf.save("pad.json")
    Path("rows.csv").write_bytes(content)
    assert main(["run", "pad.json", "--map", "rows.csv", "--json"]) == 0
    assert [row["out"] for row in json.loads(capfd.readouterr().out)["rows"]] == ["007", "NA"]
    Path("rows.jsonl").write_text('{"name": "a", "marks": 2}\n\n{"name": "b", "marks": "x"}\n')
    assert main(["run", "pad.json", "--map", "rows.jsonl"]) == 1
    first, second = map(json.loads, capfd.readouterr().out.splitlines())
    assert (first, "takes int" in second["error"]) == ({"name": "a", "marks": 2, "out": "a ", "error": None}, True)


def test_a_fallback_cannot_hide_the_cap_and_a_thread_cannot_escape_it(wf, model):
    priced(model)

    def careful(x: int) -> str:
        with ThreadPoolExecutor(1) as pool:
            asked = pool.submit(nt.complete, "work", str(x))
        return "unknown" if asked.exception() else asked.result().text

    assert through(wf, careful).map(numbers(12), max_cost=5, concurrency=1)["out"].count() == len(model.requests) == 5
    assert "unknown" not in list(wf.map(numbers(12))["out"])


def test_calls_that_time_out_stop_a_capped_batch(wf, model):
    priced(model)
    model.otherwise = lambda _: time.sleep(0.3) or "late"
    out = asking(wf).map(texts(20), max_cost=5, timeout=0.1, retries=2)
    assert (len(model.requests) <= 4, "perhaps still billed" in out.attrs["notes"][0]) == (True, True)
