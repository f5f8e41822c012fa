"""The HTTP request node. It goes through the sandbox's `fetch`, and so keeps the same guard on addresses."""

import asyncio
import contextlib
import json
from collections.abc import Iterator
from typing import Any, Literal, TypedDict
from urllib.parse import quote, urlencode

from ..core.errors import NodetoolError
from ..core.values import Json, to_display_json
from ..graph.document import Node
from ..graph.nodetypes import Finding, Habits, NodeContext, Port
from ..sandbox.bridges.secrets import call_secrets
from ..sandbox.limits import Limits
from .permissions import access_of
from .signatures import Extra, Family, Fixed, Setting
from .templates import as_text, fill, placeholders
from .text import template_findings

TYPES = Family("Data")

_ERROR_CHARACTERS = 300


def _url_of(node: Node) -> str:
    return as_text(node.properties.get("url"))


def _check(node: Node, wired: set[str]) -> Iterator[Finding]:
    yield from template_findings(node, "url", _url_of(node), wired)
    if node.properties.get("secrets") and ("url" in wired or "{" in "/".join(_url_of(node).split("/")[:3])):
        message, fix = "Its secret could be sent to any host.", "Type the host into url, and fill in only the rest."
        yield Finding("error", "invalid_value", "url", message, fix)


class _Response(TypedDict):
    output: Any
    status: Extra[int]
    headers: Extra[Json]


@TYPES(
    "notebook.http.Request",
    title="HTTP request",
    habits=Habits(effects=frozenset({"network"}), concurrency=None),
    find_inputs=lambda node: [Port(name, dynamic=True) for name in placeholders(_url_of(node))],
    check=_check,
    summary="url",
)
async def _request(
    context: NodeContext,
    /,
    url: Setting[str],
    method: Setting[Literal["GET", "POST", "PUT", "PATCH", "DELETE", "HEAD"]] = "GET",
    query: Setting[Json] = {},
    headers: Setting[Json] = {},
    body: Setting[Any] = None,
    secrets: Fixed[list[str]] = [],
    timeout: Setting[float] = 30,
    max_response_mb: Setting[float] = 50,
    allow_errors: Setting[bool] = False,
    **values: Any,
) -> _Response:
    """Gives the answer as data if it is JSON, else as text or bytes. A status of 400 or more fails, unless allowed.

    Other inputs fill the {{ placeholders }} of the url, escaped. In a header, {{ NAME }} is one of its secrets.
    """
    from ..sandbox.bridges.fetch import Fetcher, is_text_type

    access = access_of(context, secrets)
    limits = Limits.of({"fetch_timeout": timeout, "max_response_mb": max_response_mb}, context.note)
    hidden = {name: await asyncio.to_thread(call_secrets, access, "get", name) for name in secrets}
    if blank := [name for name in placeholders(url, values) if name in values and not as_text(values[name])]:
        raise NodetoolError(f"{blank[0]} is missing or empty, so the address would be another one.")
    address = fill(url, values, lambda text: quote(text, safe="") if text.strip(".") else text.replace(".", "%2E"))
    if query:
        pairs = [(name, as_text(one)) for name, value in query.items() for one in _listed(value)]
        address += ("&" if "?" in address else "?") + urlencode(pairs)
    sent = {name: fill(as_text(value), hidden) for name, value in headers.items()}
    content = body if isinstance(body, bytes) else to_display_json(body)
    answer = await Fetcher(access, limits).fetch(address, method, sent, content, False)
    text, status = access.mask(answer["body"]), answer["status"]
    if status >= 400 and not allow_errors:
        raise NodetoolError(f"{method} {answer['url'].partition('?')[0]} answered {status}: {text[:_ERROR_CHARACTERS]}")
    kind = answer["headers"].get("content-type", "")
    output = text if is_text_type(kind) else answer.get("bytes", text)
    with contextlib.suppress(ValueError):
        output = json.loads(text) if "json" in kind else output
    return {"output": output, "status": status, "headers": access.mask.in_json(answer["headers"])}


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
