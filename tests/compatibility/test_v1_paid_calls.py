import json
from pathlib import Path

import pytest

from nodetool_jupyter.engine import job_stores

from . import scenarios


@pytest.fixture(autouse=True)
def original_project_directory(monkeypatch):
    """A version 1 journal is named after the path of its project."""
    monkeypatch.setattr(job_stores, "get_start_directories", lambda: (Path(scenarios.PROJECT_DIRECTORY),))


@pytest.fixture
def expected():
    return json.loads(Path("expected.json").read_text())


def test_cached_responses_are_not_billed_again(vendors, expected):
    result = scenarios.build_cached_workflow().run()
    assert {name: result[name] for name in expected["cached"]} == expected["cached"]
    assert (result["drawing"].to_bytes(), vendors.billed) == (scenarios.PNG, [])


def test_capped_batch_keeps_its_responses_and_its_spending(vendors, expected):
    wf = scenarios.build_batch_workflow()
    capped = wf.map(scenarios.BATCH_ROWS, max_cost=7, concurrency=1)
    assert (capped["answer"].dropna().tolist(), vendors.billed) == (expected["batch"], [])
    assert (wf.map(scenarios.BATCH_ROWS)["answer"].count(), len(vendors.billed)) == (5, 3)


def test_pending_media_jobs_are_collected(vendors):
    result = scenarios.build_media_workflow().run()
    assert (result["polled"].to_bytes(), result["linked"].to_bytes()) == (scenarios.PNG, scenarios.PNG)
    assert vendors.billed == []
