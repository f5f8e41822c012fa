"""OpenAI's Responses protocol. Nothing is stored at the vendor, so reasoning comes back encrypted, to be replayed."""

import json
from typing import Any

from ...core.values import Json
from .. import schemas
from ..failures import reported
from ..history import wire_name
from ..messages import Entry, Listener, Request, Say, ToolResult, Usage
from .adapter import Adapter, given
from .reply import Reply, read_arguments


class ResponsesReply(Reply):
    protocol_name = "Responses"

    def __init__(self, listener: Listener) -> None:
        super().__init__(listener)
        self._items: list[Json] = []

    def add(self, event: Json) -> None:
        match event["type"]:
            case "response.output_text.delta" | "response.refusal.delta":
                self.say(event["delta"])
            case "response.reasoning_summary_text.delta" | "response.reasoning_text.delta":
                self.think(event["delta"])
            case "response.output_item.done":
                self._items.append(event["item"])
            case "response.completed" | "response.incomplete" | "response.failed":
                self.add_whole({"status": event["type"].partition(".")[2]} | event["response"])
            case "error":
                raise reported(event)

    def add_whole(self, body: Json) -> None:
        usage = body.get("usage") or {}
        cached = (usage.get("input_tokens_details") or {}).get("cached_tokens") or 0
        self.usage = Usage(usage.get("input_tokens") or 0, usage.get("output_tokens") or 0, cached)
        if body.get("error") or body["status"] == "failed":
            raise reported(body.get("error") or "the response failed")
        output = body.get("output") or []
        self._items = output if len(output) > len(self._items) else self._items
        parts = [part for item in self._items if item["type"] == "message" for part in item["content"]]
        if not self.texts:
            self.say("".join(part.get("text") or part.get("refusal") or "" for part in parts))
        reason = (body.get("incomplete_details") or {}).get("reason")
        status = "completed" if body["status"] == "completed" else reason or "incomplete"
        self.finish = "refusal" if any(part.get("type") == "refusal" for part in parts) else status
        self.ended = True

    def require_whole(self) -> None:
        super().require_whole()
        if self.finish != "completed":
            raise reported(f"the response is incomplete ({self.finish})")

    def calls(self) -> list[tuple[str, str, Any]]:
        return [(i["call_id"], i["name"], i.get("arguments")) for i in self._items if i["type"] == "function_call"]

    def received(self) -> list[Json]:
        def is_unreadable(item: Json) -> bool:
            return item["type"] == "function_call" and not read_arguments(item.get("arguments"))[0]

        items = [item | {"arguments": "{}"} if is_unreadable(item) else item for item in self._items]
        return items or [_assistant("".join(self.texts))]


class ResponsesAdapter(Adapter):
    reply_class = ResponsesReply
    path = "/responses"

    def body(self, request: Request) -> Json:
        profile = self.profile
        tools = [
            {
                "type": "function",
                "name": wire_name(t.name),
                "description": t.description,
                "parameters": t.parameters,
                "strict": False,
            }
            for t in request.tools
        ]
        return given(
            model=profile.model,
            instructions=request.system,
            input=[item for entry in request.conversation for item in _items(entry)],
            stream=True,
            store=False,
            include=["reasoning.encrypted_content"],
            tools=tools,
            text=request.schema and {"format": _format(request.schema)},
            max_output_tokens=profile.max_tokens,
            temperature=profile.temperature,
            reasoning=profile.reasoning and {"effort": profile.reasoning, "summary": "auto"},
        )


def _format(schema: Json) -> Json:
    closed = schemas.strict(schema)
    return {"type": "json_schema", "name": "answer", "schema": closed or schema, "strict": closed is not None}


def _assistant(text: str) -> Json:
    return {"type": "message", "role": "assistant", "content": text}


def _items(entry: Entry) -> list[Json]:
    if isinstance(entry, Say):
        images = [{"type": "input_image", "image_url": image.data_url, "detail": "auto"} for image in entry.images]
        content = [{"type": "input_text", "text": entry.text}, *images] if images else entry.text
        return [{"type": "message", "role": entry.role, "content": content}]
    if isinstance(entry, ToolResult):
        return [{"type": "function_call_output", "call_id": entry.call.id, "output": entry.text}]
    if entry.received is not None:
        return list(entry.received)
    calls = [
        {
            "type": "function_call",
            "call_id": call.id,
            "name": wire_name(call.name),
            "arguments": json.dumps(call.arguments),
        }
        for call in entry.tool_calls
    ]
    return [_assistant(entry.text), *calls] if entry.text else calls


ADAPTER = ResponsesAdapter
