"""HTTP for every adapter: TLS verified, no redirects, bounded waits, retries, and no key in any error or log."""

import asyncio
import itertools
import json
import logging
import random
import ssl
from collections.abc import Awaitable, Callable, Container, Mapping
from typing import Any, NamedTuple

import httpx

from ..core.deadline import not_timed
from ..core.errors import ProviderError
from ..core.http import client_for, lane
from ..core.values import Json
from .aws import signed
from .credentials import Credentials, known_keys
from .failures import RETRIED, failure
from .messages import Listener, Turn
from .metering import report_billable, report_discarded_usage
from .profile import Profile, origin_of
from .throttle import CHARACTERS_PER_TOKEN, throttle_of

type Reader[T] = Callable[[httpx.Response], Awaitable[T]]

log = logging.getLogger("nodetool_jupyter.http")

FIRST_BACKOFF_SECONDS = 0.5
MOST_WAIT_SECONDS = 120
_MOST_ERROR_BYTES = 1 << 16
_MESSAGE_CHARACTERS = 2000
_LOGGED_HEADERS = ("host", "content-type", "content-length", "anthropic-version", "retry-after", "x-request-id")
_NEVER_SENT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError, httpx.InvalidURL, ImportError)

UNSETTLED = "It may have been carried out and charged, so it was not sent again. Running it again orders it anew."


class Payload(NamedTuple):
    """A body that is not JSON."""

    content: bytes
    content_type: str


class _Call(NamedTuple):
    method: str
    url: str
    content: bytes | None
    headers: Mapping[str, str]
    once: bool
    also_reads: Container[int]


def form(fields: Json, files: list[tuple[str, tuple[str, bytes, str]]]) -> Payload:
    """A multipart body. Each file is its field, and its name, content and type."""
    request = httpx.Request("POST", "/", data=known_keys.in_json(fields), files=files)
    return Payload(request.read(), request.headers["content-type"])


async def read_json(response: httpx.Response) -> Any:
    try:
        return json.loads(await response.aread())
    except ValueError:
        raise ProviderError(f"{response.url} did not answer with JSON. Check the endpoint.", "protocol") from None


class Connection:
    """Requests to one profile's endpoint, which is the only place that its key goes."""

    def __init__(self, profile: Profile, credentials: Credentials, listener: Listener | None = None) -> None:
        self.profile, self.credentials, self.listener = profile, credentials, listener or Listener()
        self.server = ""
        """What the server called itself in its latest answer."""

    async def get(self, url: str, headers: Mapping[str, str] | None = None) -> Any:
        return await self.send(url, None, read_json, headers)

    async def post(self, url: str, body: Json) -> Any:
        return await self.send(url, body, read_json)

    async def send[T](
        self,
        url: str,
        body: Json | Payload | None,
        read: Reader[T],
        headers: Mapping[str, str] | None = None,
        *,
        method: str | None = None,
        once: bool = False,
        also_reads: Container[int] = (),
    ) -> T:
        """Gives what `read` makes of a successful response. Any failure, in `read` too, is a `ProviderError`.

        With `once`, a request that the server may have acted on is not repeated, and fails as "unsettled".
        `also_reads` has the other statuses that `read` deals with.
        """
        if origin_of(url) != self.profile.origin:
            raise ProviderError(f"{origin_of(url)} is not the profile's endpoint, so it was not asked.", "protocol")
        if isinstance(body, dict):
            body = Payload(known_keys(json.dumps(body, separators=(",", ":"))).encode(), "application/json")
        content, typed = (body.content, {"Content-Type": body.content_type}) if body else (None, {})
        method = method or ("POST" if body else "GET")
        call = _Call(method, url, content, {**(headers or {}), **typed}, once, also_reads)
        throttle, estimate = throttle_of(self.profile), len(content or b"") // CHARACTERS_PER_TOKEN
        for attempt in itertools.count():
            async with throttle.turn(estimate):
                with lane("models") as purpose:
                    outcome = await self._attempt(purpose, call, read)
            if isinstance(outcome, Turn) and outcome.usage.tokens:
                throttle.spend(outcome.usage.tokens - estimate)
            if not isinstance(outcome, ProviderError):
                return outcome
            backoff = FIRST_BACKOFF_SECONDS * 2**attempt * random.uniform(1, 1.5)
            wait = min(backoff, MOST_WAIT_SECONDS) if outcome.retry_after is None else outcome.retry_after
            if outcome.kind not in (*RETRIED, "dropped") or attempt >= self.profile.retries:
                break
            if wait > MOST_WAIT_SECONDS:
                outcome.args = (f"{outcome} The server asks for a wait of {wait:,.0f} s.",)
                break
            if outcome.partial:
                report_discarded_usage(outcome.partial.usage)
            self.listener.on_retry(f"{outcome} Trying again in {wait:.0f} s.")
            with not_timed():
                await (asyncio.sleep if outcome.retry_after is None else throttle.hold)(wait)
        assert isinstance(outcome, ProviderError)
        raise outcome

    async def _attempt[T](self, purpose: object, call: _Call, read: Reader[T]) -> T | ProviderError:
        """An error is returned, new, so that no traceback or chained error holds the request and its key."""
        profile, response, sent = self.profile, None, True
        try:
            async with asyncio.timeout(profile.request_timeout):
                # The system's proxy applies to other machines, but could not reach this one.
                client = client_for(purpose, direct=profile.is_local)
                request = self._request(call)
                report_billable(True)
                response = await client.send(request, stream=True)
                try:
                    self.server = response.headers.get("server", "")
                    _log(f"{response.status_code} from {call.url}", response.headers)
                    if not (response.is_success or response.status_code in call.also_reads):
                        raise await _refusal(response)
                    return await read(response)
                finally:
                    await response.aclose()
        except ProviderError as raised:
            error = raised
        except (httpx.HTTPError, httpx.InvalidURL, OSError, ImportError) as raised:
            error = _explain(raised, profile, answered=response is not None)
            sent = not isinstance(raised, _NEVER_SENT)
        report_billable(error.kind in ("timeout", "cut"))
        refused = response is not None and 300 <= response.status_code < 500 and response.status_code != 408
        if call.once and sent and not refused:
            error = ProviderError(f"{str(error).removesuffix(' Try again later.')} {UNSETTLED}", "unsettled")
        message = self.credentials.hide_in(str(error))
        message = message if len(message) <= _MESSAGE_CHARACTERS else f"{message[:1500]} … {message[-300:]}"
        clean = ProviderError(message, error.kind, retry_after=error.retry_after)
        clean.partial = error.partial
        return clean

    def _request(self, call: _Call) -> httpx.Request:
        profile, key = self.profile, self.credentials.key
        method, url, content = call.method, call.url, call.content
        headers = {"User-Agent": "nodetool-jupyter", **call.headers}
        if self.credentials.access_key_id:
            headers = signed(method, url, content, headers, profile, self.credentials)
        elif key:
            name, scheme = profile.auth_header or profile.kind.auth_header, f"{profile.kind.auth_scheme} "
            headers[name] = scheme + key.removeprefix(scheme) if name.lower() == "authorization" else key
        waits = httpx.Timeout(profile.idle_timeout, connect=profile.connect_timeout).as_dict()
        request = httpx.Request(method, url, content=content, headers=headers, extensions={"timeout": waits})
        _log(f"{method} {url} for {profile.provider} {profile.model}", request.headers)
        return request


def _log(routing: str, headers: httpx.Headers) -> None:
    if log.isEnabledFor(logging.DEBUG):
        shown = {name: value if name in _LOGGED_HEADERS else "[redacted]" for name, value in headers.items()}
        log.debug("%s", known_keys(f"{routing} {shown}"))


async def _refusal(response: httpx.Response) -> ProviderError:
    if 300 <= response.status_code < 400:
        advice = "Use the final address as the endpoint."
        return ProviderError(
            f"{response.url} redirects elsewhere, and redirects are not followed. {advice}", "protocol"
        )
    content = b""
    async for chunk in response.aiter_bytes():
        content += chunk
        if len(content) > _MOST_ERROR_BYTES:
            break
    try:
        body = json.loads(content)
    except ValueError:
        body = content.decode(errors="replace") or response.reason_phrase
    return failure(f"{response.url} answered {response.status_code}", body, response.status_code, response.headers)


def _explain(error: Exception, profile: Profile, *, answered: bool) -> ProviderError:
    where = profile.address
    if isinstance(error, ssl.SSLError) or "CERTIFICATE_VERIFY_FAILED" in str(error):
        advice = "If its authority is one that you trust, put that certificate's path in SSL_CERT_FILE."
        return ProviderError(f"The certificate of {where} was not accepted ({error}). {advice}", "connection")
    if isinstance(error, httpx.ConnectError | httpx.ConnectTimeout):
        advice = "Is the server running?" if profile.is_local else "Check the endpoint and the network."
        if profile.kind.protocol == "ollama" and profile.is_local:
            advice = "Ollama is not running there. Start its app, or run: ollama serve"
        return ProviderError(f"Cannot connect to {where} ({str(error) or 'timed out'}). {advice}", "connection")
    if isinstance(error, httpx.TimeoutException):
        return ProviderError(f"{where} sent nothing for {profile.idle_timeout:g} s (idle_timeout).", "timeout")
    if isinstance(error, TimeoutError):
        return ProviderError(
            f"{where} did not finish within {profile.request_timeout:g} s (request_timeout).", "timeout"
        )
    # A server may close a kept connection just as it is used again.
    dropped = not answered and isinstance(error, httpx.RemoteProtocolError | httpx.ReadError | httpx.WriteError)
    kind = "dropped" if dropped else "cut" if answered else "connection"
    return ProviderError(f"The connection to {where} failed: {str(error) or type(error).__name__}.", kind)
