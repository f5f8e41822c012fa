import pytest

from . import servers


@pytest.fixture(scope="session")
def ollama():
    with servers.ollama() as url:
        yield url


@pytest.fixture(scope="session")
def llama_cpp(ollama):
    with servers.llama_cpp() as url:
        yield url


@pytest.fixture(autouse=True)
def key(monkeypatch):
    monkeypatch.setenv("LLAMA_KEY", servers.LLAMA_KEY)
