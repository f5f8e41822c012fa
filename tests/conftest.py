import re
import signal
import socket

import keyring
import keyring.backends.fail
import pytest

import nodetool_jupyter as nt
from nodetool_jupyter.core import masking, prompts, secrets
from nodetool_jupyter.graph.persistence import background
from nodetool_jupyter.graph.registry import PYTHON_PREFIX, registry
from nodetool_jupyter.providers import client, transport
from nodetool_jupyter.testing import ScriptedModel

# A shell starts a background job with interrupts ignored, and tests send them.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """Each test has its own project folder and its own user folder, and never sees the real keyring."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("NODETOOL_JUPYTER_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("NODETOOL_JUPYTER_SITE_PROFILES", str(tmp_path / "site.json"))
    monkeypatch.setattr(transport, "FIRST_BACKOFF_SECONDS", 0.001)
    keyring.set_keyring(keyring.backends.fail.Keyring())
    client._learned.clear()
    prompts.watchers.clear()
    masking.known_secrets.__init__(pieces=True)
    secrets._secret_variables.clear()
    yield
    background.close_all()


@pytest.fixture(autouse=True)
def own_functions():
    """The agent and the palette list every `@nt.node` function, so one test's must not outlive it."""
    before = {name: registry[name] for name in registry.names() if name.startswith(PYTHON_PREFIX)}
    yield
    for watcher in list(registry.watchers):
        if hasattr(watcher, "comm"):
            watcher.close()
    registry._types = {name: kind for name, kind in registry._types.items() if not name.startswith(PYTHON_PREFIX)}
    registry.register(*before.values())


@pytest.fixture(autouse=True)
def offline(monkeypatch, request):
    """Real workflows hold real addresses. No test may so much as look one up."""
    look_up, asked = socket.getaddrinfo, []

    def guarded(host, *more, **options):
        name = host.decode() if isinstance(host, bytes) else host or ""
        if re.search(r"\.[a-z]+\.?$", name) and "live" not in request.path.parts:
            asked.append(name)
            raise socket.gaierror(socket.EAI_NONAME, "Tests are offline")
        return look_up(host, *more, **options)

    monkeypatch.setattr(socket, "getaddrinfo", guarded)
    yield
    assert asked == []


@pytest.fixture
def wf():
    return nt.Workflow()


@pytest.fixture
def model():
    with ScriptedModel() as model:
        yield model
