"""Fetching a result. Its address comes from a vendor, or from a stranger's model that the vendor hosts."""

from dataclasses import replace
from urllib.parse import urljoin, urlsplit

import httpx

from ...core.addresses import reach_of
from ...core.errors import ProviderError
from ..credentials import Credentials
from ..metering import show_progress
from ..profile import Profile, is_loopback, origin_of
from ..transport import Connection
from .orders import File, Link

MOST_MB = 1024
_MOST_REDIRECTS = 5
_REDIRECTS = (301, 302, 303, 307, 308)
# Stores differ in how they refuse a link that has expired.
_DENIED, _GONE = (400, 401, 403), (404, 410)


async def read_file(response: httpx.Response) -> File:
    content, size = bytearray(), int(response.headers.get("content-length") or 0)
    async for chunk in response.aiter_bytes():
        content += chunk
        if max(size, len(content)) > MOST_MB << 20:
            raise ProviderError(f"The result is larger than {MOST_MB:,} MB.", "protocol")
        show_progress(min(1, len(content) / size) if size else 0, "Downloading")
    return File(bytes(content), response.headers.get("content-type", "").partition(";")[0].strip())


async def _read_or_redirect(response: httpx.Response) -> File | str:
    if response.status_code in _GONE:
        raise _expired(response.url.host)
    if response.status_code in _DENIED:
        raise ProviderError(f"{response.url.host} refused the download ({response.status_code}).", "auth")
    return await read_file(response) if response.is_success else response.headers["location"]


def _expired(host: str | None) -> ProviderError:
    return ProviderError(f"The result is no longer at {host}: its link has expired or was withdrawn.", "failed")


def may_fetch(url: str, profile: Profile) -> bool:
    """Apart from the profile's own server, only over TLS, so that a name cannot stand in for a local service."""
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or "@" in parts.netloc:
        return False
    if origin_of(url) == profile.origin or (profile.is_local and is_loopback(url)):
        return True
    try:
        is_public = reach_of(parts.hostname) == "public"
    except ValueError:
        is_public = parts.hostname.rstrip(".").rpartition(".")[2][:1].isalpha() and "." in parts.hostname.rstrip(".")
    return parts.scheme == "https" and is_public and not parts.hostname.rstrip(".").endswith(".localhost")


async def download(link: Link, connection: Connection, *, keeps_own_files: bool) -> File:
    url = link.url
    if url.startswith("data:"):
        heading, _, content = url.partition(",")
        return replace(File.from_base64(content, heading[5:].partition(";")[0]), source=link.source)
    for _ in range(_MOST_REDIRECTS + 1):
        found = await _fetch(url, connection, keeps_own_files)
        if isinstance(found, File):
            return replace(found, source=link.source)
        url = urljoin(url, found)
    raise ProviderError(f"The result's address redirects more than {_MOST_REDIRECTS} times.", "protocol")


async def _fetch(url: str, connection: Connection, keeps_own_files: bool) -> File | str:
    profile, parts = connection.profile, urlsplit(url)
    if not may_fetch(url, profile):
        where = f"{parts.scheme}://{parts.hostname or ''}"
        raise ProviderError(f"The result is at {where}, which is not a public https address.", "protocol")
    keyless = Connection(replace(profile, endpoint=f"{parts.scheme}://{parts.netloc}"), Credentials())
    statuses = (*_REDIRECTS, *_DENIED, *_GONE)
    try:
        return await keyless.send(url, None, _read_or_redirect, also_reads=statuses)
    except ProviderError as error:
        if error.kind != "auth":
            raise
    if keeps_own_files and origin_of(url) == profile.origin:
        return await connection.send(url, None, _read_or_redirect, also_reads=statuses)
    raise _expired(parts.hostname)
