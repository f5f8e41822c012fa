import pytest

import nodetool_jupyter as nt
from nodetool_jupyter.providers import transport
from nodetool_jupyter.providers.generation import jobs

from .vendors import SERVERS, Server
from .wire import KEY, Wire


@pytest.fixture
def wire(monkeypatch):
    """In place of the network, so that presets can keep their real addresses."""
    fake = Wire()
    monkeypatch.setattr(transport, "client_for", lambda *_, **__: fake.client)
    monkeypatch.setenv("MY_KEY", KEY)
    return fake


@pytest.fixture
def vendor(monkeypatch):
    """Starts a provider's server, and saves a profile for it under the provider's id."""
    monkeypatch.setenv("MY_KEY", KEY)
    monkeypatch.setattr(jobs, "FIRST_POLL_SECONDS", 0.001)
    servers = [Server()]

    def start(provider, **fields):
        servers.append(server := SERVERS[provider](servers[0]))
        nt.profiles.save(provider, server.profile(provider, **fields))
        return server

    yield start
    for server in servers:
        server.close()
