import dataclasses
import logging
import socket
import ssl
import threading
import traceback
from http.server import ThreadingHTTPServer

import pytest
import trustme

import nodetool_jupyter as nt
from nodetool_jupyter import testing
from nodetool_jupyter.core.http import client_for
from nodetool_jupyter.core.loop import submit
from nodetool_jupyter.providers import client, transport
from nodetool_jupyter.providers.messages import Request, Say
from nodetool_jupyter.testing import Raw, ScriptedModel

from ..support import eventually, serving
from .wire import KEY, SSE, error, profile_of, reply


@pytest.fixture
def keyed(model, monkeypatch):
    monkeypatch.setenv("MY_KEY", KEY)
    return dataclasses.replace(model.profile, env_var="MY_KEY")


@pytest.fixture
def waits(monkeypatch):
    slept = []

    async def sleep(seconds):
        slept.append(seconds)

    monkeypatch.setattr(transport.asyncio, "sleep", sleep)
    return slept


def test_rate_limits_and_overload_are_retried_after_the_wait_asked_for(wire, waits):
    wire.replies += [error(429, {}, retry_after="7"), error(529, {}), error(503, {}), reply("groq", "ok")]
    assert nt.complete(profile_of("groq"), "hi").text == "ok"
    assert (waits[0], 0 < waits[1] < waits[2] < 1) == (7, True)


@pytest.mark.parametrize(
    ("answer", "kind", "requests", "advice"),
    [
        (error(429, {"error": {"message": "Slow down"}}), "rate_limit", 5, "Try again later"),
        (error(429, {}, retry_after="3600"), "rate_limit", 1, "wait of 3,600 s"),
        (error(429, {"error": {"code": "insufficient_quota", "message": "No"}}), "quota", 1, "credit"),
        (error(401, {"error": {"message": "Wrong"}}), "auth", 1, "Check the API key"),
        (error(400, [{"error": {"message": "API key not valid"}}]), "auth", 1, "Check the API key"),
        (error(400, {"message": "Invalid model: x"}), "model", 1, "model's name"),
        (error(400, {"error": {"message": "prompt is too long: 9 > 8"}}), "context", 1, "Shorten"),
        (error(400, {"error": "x does not support tools"}), "tools", 1, 'tools="json"'),
        (error(500, {"error": "invalid grammar"}), "server", 1, "invalid grammar"),
        (("text/html", b"<html>Log in</html>"), "protocol", 1, "not in the chat completions format"),
    ],
)
def test_an_error_says_what_to_do(wire, waits, answer, kind, requests, advice):
    wire.replies += [answer] * 9
    with pytest.raises(nt.ProviderError, match=advice) as caught:
        nt.complete(profile_of("groq"), "hi")
    assert (caught.value.kind, len(wire.requests)) == (kind, requests)


@pytest.mark.parametrize("answer", [Raw(f'{{"error": "Bad key {KEY}"}}', 401), Raw(f"<p>{KEY}</p>", 200, "text/html")])
def test_no_error_traceback_or_log_holds_the_key(model, keyed, answer, caplog):
    model.replies.append(answer)
    with caplog.at_level(logging.DEBUG), pytest.raises(nt.ProviderError, match=r"\[key\]") as caught:
        nt.complete(keyed, "a private prompt")
    frames = traceback.TracebackException.from_exception(caught.value, capture_locals=True)
    del frames.stack[0]  # This test's own.
    assert KEY not in "".join(frames.format()) + caplog.text
    assert ("'authorization': '[redacted]'" in caplog.text, "private prompt" in caplog.text) == (True, False)


def test_a_key_is_kept_out_of_prompts_and_answers(model, keyed):
    model.replies.append(f"Your key is {KEY}")
    assert nt.complete(keyed, f"My key is {KEY}").text == "Your key is [key]"
    assert (KEY in str(model.requests), model.headers[0]["authorization"]) == (False, f"Bearer {KEY}")


def test_a_custom_header_carries_the_bare_key(model, keyed):
    model.replies.append("ok")
    nt.complete(dataclasses.replace(keyed, auth_header="api-key"), "hi")
    assert (model.headers[0]["api-key"], "authorization" in model.headers[0]) == (KEY, False)


def test_a_key_does_not_cross_plain_http_to_another_machine_unasked(wire):
    remote = profile_of("vllm", endpoint="http://a.example")
    with pytest.raises(nt.ProviderError, match="not encrypted"):
        nt.complete(remote, "hi")
    assert wire.requests == []
    wire.replies.append(reply("vllm", "ok"))
    assert nt.complete(dataclasses.replace(remote, allow_insecure_http=True), "hi").text == "ok"


def test_a_redirect_is_not_followed(model, keyed):
    with ScriptedModel("followed") as elsewhere:
        model.replies.append(Raw(b"", 307, headers={"Location": f"{elsewhere.endpoint}/v1/chat/completions"}))
        with pytest.raises(nt.ProviderError, match="redirects"):
            nt.complete(keyed, "hi")
        assert elsewhere.requests == []


def test_connections_are_reused(model, monkeypatch):
    connections, accept = [], ThreadingHTTPServer.get_request
    monkeypatch.setattr(testing._Server, "get_request", lambda server: connections.append(1) or accept(server))
    model.otherwise = "ok"
    for _ in range(5):
        nt.complete(model.profile, "hi")
    assert connections == [1]


def test_waits_are_bounded():
    def trickle(request):
        def pieces():
            while not done.wait(0.02 if "busy" in request.path else 5):
                yield b": still here\n\n"

        return 200, {"Content-Type": SSE}, pieces()

    done = threading.Event()
    with serving(trickle) as url:
        for path, message in (("idle", "sent nothing for 0.3 s"), ("busy", "did not finish within 0.6 s")):
            with pytest.raises(nt.ProviderError, match=message):
                nt.complete(
                    nt.Profile(model="m", endpoint=f"{url}/{path}", idle_timeout=0.3, request_timeout=0.6), "hi"
                )
        done.set()


def test_cancelling_closes_the_connection():
    closed, started = threading.Event(), threading.Event()

    def endless(request):
        def pieces():
            try:
                while True:
                    started.set()
                    yield b'data: {"choices": [{"delta": {"content": "a"}}]}\n\n'
            finally:
                closed.set()

        return 200, {"Content-Type": SSE}, pieces()

    with serving(endless) as url:
        call = submit(client.complete(nt.Profile(model="m", endpoint=url), Request([Say("user", "hi")])))
        eventually(started.is_set)
        call.cancel()
        eventually(closed.is_set)


def test_a_server_that_is_not_running_is_named():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        with pytest.raises(nt.ProviderError, match="ollama serve"):
            nt.complete(
                nt.Profile(provider="ollama", model="m", endpoint=f"http://127.0.0.1:{unheard.getsockname()[1]}"), "hi"
            )


def test_certificates_are_verified_against_the_systems_settings(model, monkeypatch, tmp_path):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    model._server.socket = context.wrap_socket(model._server.socket, server_side=True)
    model.replies.append("ok")
    secure = dataclasses.replace(model.profile, endpoint=model.endpoint.replace("http:", "https:"))
    with pytest.raises(nt.ProviderError, match="SSL_CERT_FILE"):
        nt.complete(secure, "hi")
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    assert nt.complete(secure, "hi").text == "ok"


def test_the_systems_proxy_is_used_for_other_machines(model, monkeypatch):
    model.otherwise = "ok"
    for name in ("no_proxy", "NO_PROXY", "HTTP_PROXY", "all_proxy", "ALL_PROXY"):
        monkeypatch.delenv(name, raising=False)
    with ScriptedModel("through the proxy") as proxy:
        monkeypatch.setenv("http_proxy", proxy.endpoint)
        assert nt.complete(model.profile, "hi").text == "ok"
        # The same server, taken for another machine.
        monkeypatch.setattr(transport, "client_for", lambda purpose, direct: client_for(purpose))
        assert nt.complete(model.profile, "hi").text == "through the proxy"
