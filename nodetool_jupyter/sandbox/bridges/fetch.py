"""`fetch`, which reaches a private address only with a grant."""

import asyncio
import json
import socket
import sys
from typing import Any

import httpx

from ...core.addresses import reach_of
from ...core.errors import ScriptError
from ...core.http import client_for
from ...core.text_encoding import decode_text
from ...core.values import Json
from ..access import Access
from ..limits import Limits
from ..values import as_bytes

MOST_REDIRECTS = 5

_DEFAULT_HEADERS = {"accept": "*/*", "accept-encoding": "gzip", "user-agent": "nodetool-jupyter"}
# Any other header may hold a credential, so it does not follow a redirect to another site.
_HARMLESS_HEADERS = {*_DEFAULT_HEADERS, "accept-language", "content-type", "range"}


async def resolve(host: str) -> list[str]:
    found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    return [str(address[0]) for *_, address in found]


class Fetcher:
    def __init__(self, access: Access, limits: Limits) -> None:
        self._access, self._limits = access, limits
        self._count = 0

    async def fetch(self, url: str, method: str | None, headers: Any, body: Any, is_form: bool) -> Json:
        return _received(*await self.download(url, method, headers, body, is_form))

    async def download(
        self, url: str, method: str | None = None, headers: Any = None, body: Any = None, is_form: bool = False
    ) -> tuple[httpx.Response, bytes]:
        limits = self._limits
        self._count += 1
        if self._count > limits.max_fetches:
            raise ScriptError(f"Fetch limit: more than {limits.max_fetches:g} calls (max_fetches)")
        request = _request(url, method, headers, body, is_form)
        sys.audit("nodetool_jupyter.request", request.method)  # The engine tracks what a row depends on.
        host = request.url.host
        try:
            async with asyncio.timeout(limits.fetch_timeout):
                for _ in range(MOST_REDIRECTS + 1):
                    host, response = request.url.host, await self._send(request)
                    try:
                        if not response.has_redirect_location:
                            return response, await self._read(response)
                    finally:
                        await response.aclose()
                    request = _redirected(request, response)
        except TimeoutError:
            raise ScriptError(
                f"Fetch timeout: {host} took more than {limits.fetch_timeout:g} s (fetch_timeout)"
            ) from None
        except socket.gaierror:
            raise ScriptError(f"fetch cannot find the host {host}") from None
        except httpx.HTTPError as error:
            raise ScriptError(f"fetch failed for {host}: {error or type(error).__name__}") from None
        raise ScriptError(f"Redirect limit: {host} redirected more than {MOST_REDIRECTS} times")

    async def _send(self, request: httpx.Request) -> httpx.Response:
        host = request.url.raw_host.decode()
        if request.url.scheme not in ("http", "https") or not host:
            raise ScriptError("fetch takes a URL that starts with http:// or https://")
        for address in await resolve(host):
            self._check(host, address)
        direct = True

        async def check_connection(event: str, details: Json) -> None:
            # The name is looked up again to connect, and a hostile one may answer differently that time.
            nonlocal direct
            if event.endswith("connect_tcp.started"):
                direct = details["host"] == host  # If not, it is the user's own proxy.
            elif event.endswith("connect_tcp.complete") and direct:
                try:
                    self._check(host, details["return_value"].get_extra_info("server_addr")[0])
                except ScriptError:
                    await details["return_value"].aclose()
                    raise

        request.extensions["trace"] = check_connection
        # A kept connection is not checked again, so bodies with and without the grant share none.
        return await client_for(("fetch", self._access.grant.local_network)).send(request, stream=True)

    def _check(self, host: str, address: str) -> None:
        reach, where = reach_of(address), host if host == address else f"{host} ({address})"
        if reach == "never":
            raise ScriptError(f"fetch never connects to {where}: it is a link-local, multicast or metadata address")
        if reach == "local" and not self._access.grant.local_network:
            reason = f"fetch refused {where}, a private address on the local network"
            raise self._access.refusal(reason, "local_network=True", "local-network")

    async def _read(self, response: httpx.Response) -> bytes:
        content, most = bytearray(), self._limits.max_response_mb
        async for chunk in response.aiter_bytes():
            content += chunk
            if len(content) > most * 2**20:
                raise ScriptError(f"Response limit: {response.url.host} sent more than {most:g} MB (max_response_mb)")
        return bytes(content)


def _request(url: str, method: str | None, headers: Any, body: Any, is_form: bool) -> httpx.Request:
    if not isinstance(headers, dict | list | None):
        raise ScriptError("fetch takes its headers as an object of names and values")
    given = {str(name).lower(): str(value).strip() for name, value in dict(headers or ()).items()}
    if faulty := [name for name, value in given.items() if not value.replace("\t", " ").isprintable()]:
        raise ScriptError(f"The header {faulty[0]!r} holds a line break or another control character")
    kind = "application/x-www-form-urlencoded" if is_form else "text/plain;charset=UTF-8"
    if isinstance(body, bytes):
        kind = "application/octet-stream"
    elif not isinstance(body, str | None):
        kind, body = "application/json", json.dumps(body)
    own = _DEFAULT_HEADERS | ({} if body is None else {"content-type": kind})
    target = httpx.URL(url)
    if target.userinfo:
        raise ScriptError("fetch takes no login in the URL. Send it in an Authorization header")
    content = b"" if body is None else as_bytes(body)
    return httpx.Request(str(method or "GET"), target, headers=own | given, content=content)


def _redirected(request: httpx.Request, response: httpx.Response) -> httpx.Request:
    old, new = request.url, request.url.join(response.headers["location"])
    same_site = (old.scheme, old.netloc) == (new.scheme, new.netloc)
    becomes_get = (
        request.method != "HEAD"
        if response.status_code == 303
        else (response.status_code in (301, 302) and request.method == "POST")
    )
    dropped = {"host", "content-length", *(["content-type"] if becomes_get else [])}
    headers = {n: v for n, v in request.headers.items() if n not in dropped and (same_site or n in _HARMLESS_HEADERS)}
    method, content = ("GET", b"") if becomes_get else (request.method, request.content)
    return httpx.Request(method, new, headers=headers, content=content)


def is_text_type(content_type: str) -> bool:
    media_type = content_type.partition(";")[0].strip().lower()
    return media_type.startswith("text/") or media_type in ("application/xml", "application/xhtml+xml")


def _received(response: httpx.Response, content: bytes) -> Json:
    # httpx's `encoding` is the header's charset, or else UTF-8, as JSON always is.
    is_undeclared = is_text_type(response.headers.get("content-type", "text/html")) and not response.charset_encoding
    text, _ = decode_text(content, None if is_undeclared else response.encoding, errors="replace")
    fields = {
        "status": response.status_code,
        "statusText": response.reason_phrase,
        "url": str(response.url),
        "headers": dict(response.headers),
        "body": text,
    }
    return fields if text.encode(errors="replace") == content else fields | {"bytes": content}
