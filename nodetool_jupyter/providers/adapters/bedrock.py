"""Amazon Bedrock's Converse protocol."""

import base64
import json
from collections.abc import AsyncGenerator
from typing import Any
from urllib.parse import quote

import httpx

from ...core.errors import ProviderError
from ...core.extras import require
from ...core.tools import Tool
from ...core.values import Json
from .. import schemas
from ..failures import reported
from ..history import wire_name
from ..messages import Entry, Listener, Request, Say, ToolResult, Turn, Usage
from .adapter import Adapter, given, in_alternation
from .reply import Reply, read_arguments


class BedrockReply(Reply):
    protocol_name = "Converse"

    def __init__(self, listener: Listener) -> None:
        super().__init__(listener)
        self._blocks: dict[int, Json] = {}

    @property
    def is_complete(self) -> bool:
        return self.finish is not None

    def add(self, event: Json) -> None:
        match event:
            case {"contentBlockStart": {"contentBlockIndex": index, "start": {"toolUse": call}}}:
                self._blocks[index] = {"id": call["toolUseId"], "name": call["name"], "input": ""}
            case {"contentBlockDelta": {"contentBlockIndex": index, "delta": delta}}:
                self._add_delta(self._blocks.setdefault(index, {}), delta)
            case {"messageStop": stop}:
                self.finish = stop["stopReason"]
            case {"metadata": {"usage": usage}}:
                read, written = (usage.get(f"cache{kind}InputTokens") or 0 for kind in ("Read", "Write"))
                self.usage = Usage(usage["inputTokens"] + read + written, usage["outputTokens"], read, written)

    def _add_delta(self, block: Json, delta: Json) -> None:
        reasoning = delta.get("reasoningContent") or {}
        fragments: Json = {
            "text": delta.get("text"),
            "input": (delta.get("toolUse") or {}).get("input"),
            "thinking": reasoning.get("text"),
            "signature": reasoning.get("signature"),
            "redacted": base64.b64decode(reasoning["redactedContent"]) if "redactedContent" in reasoning else None,
        }
        for key, fragment in fragments.items():
            if fragment:
                block[key] = block[key] + fragment if key in block else fragment
        self.say(fragments["text"])
        self.think(fragments["thinking"])

    def calls(self) -> list[tuple[str, str, Any]]:
        return [(block["id"], block["name"], block["input"]) for block in self._blocks.values() if "name" in block]

    def received(self) -> list[Json]:
        return [content for block in self._blocks.values() for content in _contents(block)]


def _contents(block: Json) -> list[Json]:
    if "name" in block:
        return [
            {"toolUse": {"toolUseId": block["id"], "name": block["name"], "input": read_arguments(block["input"])[0]}}
        ]
    if "redacted" in block:
        return [{"reasoningContent": {"redactedContent": base64.b64encode(block["redacted"]).decode()}}]
    if "thinking" in block or "signature" in block:
        thought = {"text": block.get("thinking", "")} | given(signature=block.get("signature"))
        return [{"reasoningContent": {"reasoningText": thought}}]
    return _text(block.get("text", ""))


def _text(text: str) -> list[Json]:
    """Blank text is refused."""
    return [{"text": text}] if text.strip() else []


class BedrockAdapter(Adapter):
    reply_class = BedrockReply

    def url(self, action: str = "converse-stream") -> str:
        return f"{self.base_url}/model/{quote(self.profile.model, safe='')}/{action}"

    def enforces(self, request: Request) -> bool:
        return schemas.strict(request.schema or {}) is not None

    def body(self, request: Request) -> Json:
        profile = self.profile
        require("botocore.eventstream", "bedrock")  # Before anything is paid for.
        # A history with calls is refused unless tools are declared.
        called = {call.name for turn in request.entries if isinstance(turn, Turn) for call in turn.tool_calls}
        tools = request.tools or [Tool(name, "No longer available.") for name in sorted(called)]
        specs = [
            given(name=wire_name(t.name), description=t.description, inputSchema={"json": t.parameters}) for t in tools
        ]
        schema = request.schema and {"name": "answer", "schema": json.dumps(schemas.strict(request.schema))}
        text_format = schema and {"type": "json_schema", "structure": {"jsonSchema": schema}}
        return given(
            system=_text(request.system),
            messages=in_alternation([_message(entry) for entry in request.conversation]),
            toolConfig=given(tools=[{"toolSpec": spec} for spec in specs]),
            inferenceConfig=given(maxTokens=profile.max_tokens, temperature=profile.temperature),
            outputConfig=given(textFormat=text_format, effort=profile.reasoning),
        )

    def is_stream(self, response: httpx.Response) -> bool:
        return "eventstream" in response.headers.get("content-type", "")

    async def events(self, response: httpx.Response) -> AsyncGenerator[str]:
        eventstream = require("botocore.eventstream", "bedrock")
        frames = eventstream.EventStreamBuffer()
        async for chunk in response.aiter_bytes():
            frames.add_data(chunk)
            try:
                arrived = list(frames)
            except eventstream.ParserError as error:
                raise ProviderError(f"The reply was damaged on its way: {error}.", "cut") from None
            for frame in arrived:
                headers, payload = frame.headers, frame.payload.decode()
                if headers.get(":message-type") != "event":
                    kind = headers.get(":exception-type") or headers.get(":error-code")
                    raise reported(
                        {"type": kind, "message": headers.get(":error-message"), **json.loads(payload or "{}")}
                    )
                yield f"{{{json.dumps(headers[':event-type'])}: {payload}}}"

    async def list_models(self) -> list[str]:
        # The lists are on the region's other Bedrock host. A custom endpoint is asked itself.
        host = self.base_url if self.profile.endpoint else self.base_url.replace("bedrock-runtime.", "bedrock.")
        routed = (await self.connection.get(f"{host}/inference-profiles?maxResults=1000"))["inferenceProfileSummaries"]
        direct = (await self.connection.get(f"{host}/foundation-models?byInferenceType=ON_DEMAND"))["modelSummaries"]
        return [*(model["inferenceProfileId"] for model in routed), *(model["modelId"] for model in direct)]

    async def embed(self, texts: list[str]) -> tuple[list[list[float]], Usage]:
        if "titan-embed" not in self.profile.model:
            raise ProviderError("On Bedrock, only the amazon.titan-embed-text models are built for embeddings.")
        answers = [await self.connection.post(self.url("invoke"), {"inputText": text}) for text in texts]
        return [answer["embedding"] for answer in answers], Usage(sum(a["inputTextTokenCount"] for a in answers))


def _message(entry: Entry) -> Json:
    if isinstance(entry, ToolResult):
        result = {"toolUseId": entry.call.id, "content": _text(entry.text) or _text("(nothing)")}
        return {"role": "user", "content": [{"toolResult": result}]}
    if isinstance(entry, Say):
        images = [
            {"image": {"format": i.media_type.partition("/")[2], "source": {"bytes": i.base64}}} for i in entry.images
        ]
        return {"role": entry.role, "content": [*images, *_text(entry.text)]}
    calls = [
        {"toolUse": {"toolUseId": c.id, "name": wire_name(c.name), "input": c.arguments}} for c in entry.tool_calls
    ]
    return {"role": "assistant", "content": [*_text(entry.text), *calls] if entry.received is None else entry.received}


ADAPTER = BedrockAdapter
