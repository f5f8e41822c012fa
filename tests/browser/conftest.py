import shutil

import pytest
from playwright.sync_api import sync_playwright

from . import chromium, lab

VIEWPORT = {"width": 1400, "height": 1500}


@pytest.fixture(scope="session")
def context():
    """One for all tests, so that JupyterLab's own code is fetched and compiled once."""
    with sync_playwright() as playwright:
        yield chromium.launch(playwright).new_context(viewport=VIEWPORT)


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    with lab.serve(tmp_path_factory.mktemp("lab")) as server:
        yield server


@pytest.fixture(scope="session")
def idle_pages():
    """At most one page with JupyterLab loaded and no tab open. Loading it takes seconds, so the next test reuses it."""
    return []


@pytest.fixture
def page(context, idle_pages, request):
    uses_shared_server = "notebook" in request.fixturenames
    # Requested here, so that its sessions end after the page has closed its tabs.
    server = request.getfixturevalue("clean_server") if uses_shared_server else None
    page = idle_pages.pop() if idle_pages and uses_shared_server else context.new_page()
    failure_count = request.session.testsfailed
    crashes = []

    def record_crash(error):
        crashes.append(error.stack or "")

    page.on("pageerror", record_crash)
    yield page
    page.unroute_all()
    if (
        uses_shared_server
        and request.session.testsfailed == failure_count
        and page.viewport_size == VIEWPORT
        and lab.has_application(page, server)
        and lab.reset_application(page)
    ):
        idle_pages.append(page)
    else:
        page.close()
    page.remove_listener("pageerror", record_crash)
    # Our bundles are loaded from blob URLs; JupyterLab's own errors are not ours to fail on.
    assert [stack for stack in crashes if "blob:" in stack] == []


@pytest.fixture
def clean_server(server):
    yield server
    server.end_sessions()
    shutil.rmtree(server.root.parent / "nodetool_jupyter_home", ignore_errors=True)


@pytest.fixture
def notebook(clean_server, page):
    return lab.Notebook(clean_server, page)
