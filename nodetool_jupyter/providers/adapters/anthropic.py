"""Anthropic's Messages protocol."""

import re
from collections.abc import Mapping
from typing import Any

from ...core.errors import ProviderError
from ...core.values import Json
from .. import schemas
from ..history import wire_name
from ..messages import Entry, Listener, Request, Say, ToolResult, Turn, Usage
from .adapter import Adapter, given, in_alternation
from .reply import Reply, read_arguments

DEFAULT_MAX_TOKENS = 16_384

_VERSION = {"anthropic-version": "2023-06-01"}
_BINDING_BETA = {"anthropic-beta": "thinking-binding-controls-2026-08-01"}
# Models up to 4.5 take a budget for thinking, and later ones an effort.
_TAKES_A_BUDGET = re.compile(r"claude-(3|[a-z]+-4(-[0-5])?(-\d{8})?$)")
_BUDGETS = {"low": 1024, "medium": 4096, "high": 12_000}


class AnthropicReply(Reply):
    protocol_name = "Messages"

    def __init__(self, listener: Listener) -> None:
        super().__init__(listener)
        self._blocks: dict[int, Json] = {}
        self._fragments: dict[tuple[int, str], list[str]] = {}
        self._counts: Json = {}

    def add(self, event: Json) -> None:
        match event["type"]:
            case "content_block_delta":
                self._add_delta(event["index"], event["delta"])
            case "content_block_start":
                self._start(event["index"], event["content_block"])
            case "message_start":
                self._count(event["message"].get("usage"))
            case "message_delta":
                self.finish = event["delta"].get("stop_reason") or self.finish
                self._count(event.get("usage"))
            case "message_stop":
                self.ended = True

    def add_whole(self, body: Json) -> None:
        for index, block in enumerate(body["content"]):
            self._start(index, block)
        self._count(body.get("usage"))
        self.finish, self.ended = body["stop_reason"], True

    def _start(self, index: int, block: Json) -> None:
        self._blocks[index] = dict(block)
        self.say(block.get("text"))
        self.think(block.get("thinking"))

    def _add_delta(self, index: int, delta: Json) -> None:
        self._blocks[index]
        for key in ("text", "thinking", "signature", "partial_json"):
            if key in delta:
                self._fragments.setdefault((index, key), []).append(delta[key] + "")
        self.say(delta.get("text"))
        self.think(delta.get("thinking"))

    def _count(self, usage: Json | None) -> None:
        counts = self._counts = self._counts | {key: value for key, value in (usage or {}).items() if value}
        read, written = (counts.get(f"cache_{kind}_input_tokens", 0) for kind in ("read", "creation"))
        self.usage = Usage(
            counts.get("input_tokens", 0) + read + written, counts.get("output_tokens", 0), read, written
        )

    def _whole_blocks(self) -> list[Json]:
        blocks = {index: dict(block) for index, block in self._blocks.items()}
        for (index, key), fragments in self._fragments.items():
            blocks[index][key] = (blocks[index].get(key) or "") + "".join(fragments)
        for block in blocks.values():
            if text := block.pop("partial_json", None):
                block["input"] = text
        return list(blocks.values())

    def calls(self) -> list[tuple[str, str, Any]]:
        return [(b["id"], b["name"], b.get("input")) for b in self._whole_blocks() if b["type"] == "tool_use"]

    def received(self) -> list[Json]:
        # An empty text block is refused. An empty thinking block still carries its signature.
        blocks = [block for block in self._whole_blocks() if block["type"] != "text" or block.get("text", "").strip()]
        return [
            b | {"input": read_arguments(b.get("input"))[0]} if b["type"].endswith("tool_use") else b for b in blocks
        ]


class AnthropicAdapter(Adapter):
    reply_class = AnthropicReply
    path = "/messages"
    _drops_unbound_thinking = False

    def headers(self) -> Mapping[str, str]:
        return _VERSION | _BINDING_BETA if self._drops_unbound_thinking else _VERSION

    def enforces(self, request: Request) -> bool:
        return schemas.strict(request.schema or {}) is not None

    def body(self, request: Request) -> Json:
        profile = self.profile
        budget = _BUDGETS[profile.reasoning] if profile.reasoning and _TAKES_A_BUDGET.search(profile.model) else 0
        thinking: Json = {"type": "enabled", "budget_tokens": budget} if budget else {}
        if profile.reasoning and not budget:
            thinking = {"type": "adaptive", "display": "summarized"}
        if self._drops_unbound_thinking:
            thinking = (thinking or {"type": "adaptive"}) | {
                "block_binding": {"prefix_mismatch_behavior": "drop_block"}
            }
        answer_format = request.schema and {"type": "json_schema", "schema": schemas.strict(request.schema)}
        return given(
            model=profile.model,
            max_tokens=(profile.max_tokens or DEFAULT_MAX_TOKENS) + budget,
            system=request.system,
            messages=in_alternation([_message(entry) for entry in request.conversation]),
            stream=True,
            tools=[
                {"name": wire_name(t.name), "description": t.description, "input_schema": t.parameters}
                for t in request.tools
            ],
            # Writing to the cache costs extra, which pays only where the same start will be sent again.
            cache_control={"type": "ephemeral"} if request.tools else None,
            thinking=thinking,
            output_config=given(format=answer_format, effort=None if budget else profile.reasoning),
            temperature=profile.temperature,
        )

    async def complete(self, request: Request) -> Turn:
        try:
            return await super().complete(request)
        except ProviderError as error:
            if "different conversation" not in str(error) or self._drops_unbound_thinking:
                raise
        # Thinking is bound to all that came before it, and the caller has changed that.
        self._drops_unbound_thinking = True
        return await super().complete(request)

    async def list_models(self) -> list[str]:
        answer = await self.connection.get(f"{self.base_url}/models?limit=1000", _VERSION)
        return [model["id"] for model in answer["data"] if model.get("lifecycle") != "retired"]

    async def embed(self, texts: list[str]) -> tuple[list[list[float]], Usage]:
        raise ProviderError("Anthropic has no embedding models. Use a profile of another provider.")


def _message(entry: Entry) -> Json:
    if isinstance(entry, ToolResult):
        return {
            "role": "user",
            "content": [{"type": "tool_result", "tool_use_id": entry.call.id, "content": entry.text}],
        }
    text = [{"type": "text", "text": entry.text}] if entry.text.strip() else []
    if isinstance(entry, Say):
        sources = ({"type": "base64", "media_type": image.media_type, "data": image.base64} for image in entry.images)
        return {"role": entry.role, "content": [*({"type": "image", "source": source} for source in sources), *text]}
    calls = [
        {"type": "tool_use", "id": c.id, "name": wire_name(c.name), "input": c.arguments} for c in entry.tool_calls
    ]
    return {"role": "assistant", "content": [*text, *calls] if entry.received is None else entry.received}


ADAPTER = AnthropicAdapter
