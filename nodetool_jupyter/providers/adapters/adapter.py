"""What the adapters share: sending a turn's request, and reading its stream of events."""

import asyncio
import contextlib
import json
from collections.abc import AsyncGenerator, Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import httpx
from httpx_sse import EventSource

from ...core.errors import ProviderError
from ...core.values import Json
from .. import schemas
from ..failures import reported
from ..messages import Request, Turn, Usage
from ..transport import Connection
from .reply import Reply

MAX_REPLY_MB = 256
# Reading to the end lets the connection be used again, but some servers never close the stream.
_END_OF_STREAM_SECONDS = 1


@dataclass(frozen=True)
class ModelFacts:
    """What a server says of a model. None is unknown."""

    tools: bool | None = None
    vision: bool | None = None
    context_length: int | None = None


class Adapter:
    reply_class: ClassVar[type[Reply]]
    path: ClassVar[str]

    def __init__(self, connection: Connection) -> None:
        self.connection, self.profile = connection, connection.profile
        self.base_url = self.profile.base_url
        self.facts = ModelFacts()
        self.is_ollama = False

    def body(self, request: Request) -> Json:
        raise NotImplementedError

    def url(self) -> str:
        return self.base_url + self.path

    def headers(self) -> Mapping[str, str]:
        return {}

    def enforces(self, request: Request) -> bool:
        """Whether the server can hold the reply to this request's schema."""
        return True

    def schema_for_wire(self, schema: Json) -> Json:
        return schemas.plain(schema) if self.profile.kind.plain_schemas else schema

    async def complete(self, request: Request) -> Turn:
        async def read(response: httpx.Response) -> Turn:
            reply = self.reply_class(self.connection.listener)
            try:
                await self._gather(response, reply)
                reply.require_whole()
            except ProviderError as error:
                with contextlib.suppress(KeyError, TypeError, AttributeError):
                    error.partial = replace(reply.turn(request.tools), received=None)
                raise
            self.is_ollama = reply.is_ollama
            return reply.turn(request.tools)

        body = merged(merged(self.body(request), self.profile.kind.extra_body), self.profile.extra_body or {})
        return await self.connection.send(self.url(), body, read, self.headers())

    async def _gather(self, response: httpx.Response, reply: Reply) -> None:
        data: Any = ""
        try:
            if not self.is_stream(response):
                data = (await response.aread()).decode(errors="replace")
                reply.add_whole(_checked(json.loads(data)))
                return
            async with contextlib.aclosing(self.events(response)) as events:
                async for data in events:
                    if data == "[DONE]":
                        reply.done_marker()
                    else:
                        reply.add(_checked(json.loads(data)))
                    if response.num_bytes_downloaded > MAX_REPLY_MB << 20:
                        raise ProviderError(f"The reply is larger than {MAX_REPLY_MB} MB.", "protocol")
                    if reply.ended:
                        break
                with contextlib.suppress(TimeoutError, httpx.HTTPError):
                    async with asyncio.timeout(_END_OF_STREAM_SECONDS):
                        async for _ in events:
                            pass
        except ValueError, TypeError, AttributeError, LookupError, RecursionError:
            raise ProviderError(f"The reply is not in the {reply.protocol_name} format: {data}", "protocol") from None

    def is_stream(self, response: httpx.Response) -> bool:
        return "text/event-stream" in response.headers.get("content-type", "")

    async def events(self, response: httpx.Response) -> AsyncGenerator[str]:
        """The JSON text of each event."""
        async with contextlib.aclosing(EventSource(response).aiter_sse()) as events:
            async for event in events:
                if event.event == "error" and '"error"' not in event.data:
                    raise reported(json.loads(event.data) if event.data.startswith("{") else event.data)
                if event.data:
                    yield event.data

    async def find_facts(self) -> ModelFacts:
        """llama.cpp answers in prose, with no error, when its template has no place for tools."""
        try:
            props = await self.connection.get(self.base_url.removesuffix("/v1") + "/props")
            return ModelFacts(props["chat_template_caps"]["supports_tools"], props.get("modalities", {}).get("vision"))
        except ProviderError, KeyError, TypeError:
            return ModelFacts()

    async def list_models(self) -> list[str]:
        answer = await self.connection.get(f"{self.base_url}/models")
        return [
            model["id"].removeprefix("models/")
            for model in (answer if isinstance(answer, list) else answer["data"] or ())
        ]

    async def embed(self, texts: list[str]) -> tuple[list[list[float]], Usage]:
        answer = await self.connection.post(
            f"{self.base_url}/embeddings", {"model": self.profile.model, "input": texts}
        )
        items = sorted(_checked(answer)["data"], key=lambda item: item.get("index") or 0)
        return [item["embedding"] for item in items], Usage((answer.get("usage") or {}).get("prompt_tokens") or 0)


def _checked(event: Any) -> Json:
    """HTTP 200 proves nothing."""
    if isinstance(event, list) or event.get("error"):
        raise reported(event)
    checked: Json = event
    return checked


def merged(body: Json, extra: Mapping[str, Any]) -> Json:
    both = (key for key, value in extra.items() if isinstance(value, Mapping) and isinstance(body.get(key), dict))
    return body | dict(extra) | {key: merged(body[key], extra[key]) for key in both}


def given(**fields: Any) -> Json:
    """The fields that have a value. Vendors refuse null and empty lists in many places."""
    return {name: value for name, value in fields.items() if value is not None and value not in ("", [], {})}


def in_alternation(messages: list[Json]) -> list[Json]:
    """Messages of one role in a row become one, and empty ones go. Their content is a list of blocks."""
    joined: list[Json] = []
    for message in filter(lambda message: message["content"], messages):
        if joined and joined[-1]["role"] == message["role"]:
            joined[-1] = {"role": message["role"], "content": joined[-1]["content"] + message["content"]}
        else:
            joined.append(message)
    return joined
