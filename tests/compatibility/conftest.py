import shutil
from pathlib import Path

import pytest

from nodetool_jupyter.providers import transport
from nodetool_jupyter.providers.generation import jobs

from . import scenarios


@pytest.fixture(autouse=True)
def v1_stores(isolated, tmp_path, monkeypatch):
    """The project and the user directory as commit 9ce2539 wrote them."""
    shutil.copytree(Path(__file__).parent / "v1", tmp_path, dirs_exist_ok=True)
    grants = tmp_path / "home/grants.json"
    grants.write_text(grants.read_text().replace(scenarios.PROJECT_DIRECTORY, tmp_path.as_posix()))
    monkeypatch.setenv("FIXTURE_KEY", "fixture-key-0123456789")


@pytest.fixture
def vendors(monkeypatch):
    fake = scenarios.FakeVendors()
    monkeypatch.setattr(transport, "client_for", lambda *_, **__: fake.client)
    monkeypatch.setattr(jobs, "FIRST_POLL_SECONDS", 0.001)
    return fake
