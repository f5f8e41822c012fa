"""HTTP clients with the system's proxy and certificates. They follow no redirect and keep no cookie."""

import os
import ssl
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from http.cookiejar import CookieJar, DefaultCookiePolicy

import httpx
import truststore

from .loop import after_fork

_BUNDLE_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")
_PROXY_VARIABLES = tuple(case(f"{kind}_proxy") for kind in ("http", "https", "all", "no") for case in (str, str.upper))


_lanes_in_use: defaultdict[object, set[int]] = defaultdict(set)


@contextmanager
def lane(purpose: object) -> Iterator[object]:
    """A purpose that no other request has just now. httpx's own pool slows with the square of its connections."""
    in_use = _lanes_in_use[purpose]
    in_use.add(number := next(number for number in range(len(in_use) + 1) if number not in in_use))
    try:
        yield purpose, number
    finally:
        in_use.discard(number)


def client_for(purpose: object, *, direct: bool = False) -> httpx.AsyncClient:
    """Connections are kept, and shared only within a purpose. `direct` leaves the proxy out."""
    # A notebook may set these after its first request.
    return _client(purpose, direct, tuple(map(os.environ.get, _BUNDLE_VARIABLES + _PROXY_VARIABLES)))


@lru_cache(maxsize=2048)
def _client(purpose: object, direct: bool, settings: tuple[str | None, ...]) -> httpx.AsyncClient:
    return httpx.AsyncClient(
        verify=_certificates(settings[: len(_BUNDLE_VARIABLES)]),
        trust_env=not direct,
        cookies=CookieJar(DefaultCookiePolicy(allowed_domains=[])),
        limits=httpx.Limits(max_connections=None, max_keepalive_connections=16, keepalive_expiry=30),
        timeout=None,
    )


@lru_cache
def _certificates(bundles: tuple[str | None, ...]) -> ssl.SSLContext:
    context = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    for bundle in filter(None, bundles):
        context.load_verify_locations(bundle)
    return context


after_fork(_client.cache_clear)
