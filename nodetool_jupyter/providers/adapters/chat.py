"""OpenAI's chat completions protocol, which most servers speak."""

import json
from typing import Any

from ...core.tools import Tool
from ...core.values import Json
from .. import schemas
from ..history import wire_name
from ..messages import Entry, Listener, Request, Say, ToolResult, Usage
from .adapter import Adapter, given
from .reply import Reply, new_call_id, read_arguments

_THINKING_KEYS = ("reasoning_content", "reasoning")


def _call_record(id: str, name: str, arguments: str) -> Json:
    return {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}


def declaration(tool: Tool, parameters: Json) -> Json:
    function = {"name": wire_name(tool.name), "description": tool.description, "parameters": parameters}
    return {"type": "function", "function": function}


class ChatReply(Reply):
    protocol_name = "chat completions"

    def __init__(self, listener: Listener) -> None:
        super().__init__(listener)
        self._thinking_key = ""
        self._calls: list[Json] = []
        self._call_at: dict[Any, Json] = {}
        self._details: dict[Any, Json] = {}
        self._extra: Json = {}
        self._refused = self._began = False

    def done_marker(self) -> None:
        self.ended = self._began

    @property
    def is_complete(self) -> bool:
        return self.ended or self.finish is not None

    def add_whole(self, body: Json) -> None:
        self.add(body)
        self.ended = bool(body["choices"][0]["message"])

    def add(self, event: Json) -> None:
        self.is_ollama |= event.get("system_fingerprint") == "fp_ollama"
        if usage := event.get("usage"):
            self.usage = _usage(usage)
        for choice in (event.get("choices") or ())[:1]:
            if choice.get("index"):
                continue  # Another sample, asked for with `n`.
            self._began = True
            self._add_delta(choice.get("delta") or choice.get("message") or {})
            self.finish = "refusal" if self._refused else choice.get("finish_reason") or self.finish

    def _add_delta(self, delta: Json) -> None:
        content = delta.get("content")
        if isinstance(content, list):
            for part in content:
                self.say(part.get("text"))
                for thought in part.get("thinking") or ():
                    self.think(thought.get("text"))
        else:
            self.say(content)
        if len(delta) > 1 or "content" not in delta:
            self._add_other_parts(delta)

    def _add_other_parts(self, delta: Json) -> None:
        if key := next((key for key in _THINKING_KEYS if delta.get(key)), None):
            self._thinking_key = key
            self.think(delta[key])
        if delta.get("refusal"):
            self._refused = True
            self.say(delta["refusal"])
        for fragment in delta.get("reasoning_details") or ():
            detail = self._details.setdefault((fragment.get("index"), fragment.get("type")), {})
            joined = {k: (detail.get(k) or "") + fragment[k] for k in ("text", "summary") if fragment.get(k)}
            detail |= {key: value for key, value in fragment.items() if value or key not in detail} | joined
        if delta.get("extra_content"):
            self._extra["extra_content"] = delta["extra_content"]
        for fragment in delta.get("tool_calls") or ():
            self._add_call_fragment(fragment)

    def _add_call_fragment(self, fragment: Json) -> None:
        function = fragment.get("function") or {}
        id, name, arguments = fragment.get("id"), function.get("name"), function.get("arguments") or ""
        call = self._call_at.get(fragment.get("index"))
        # Servers omit or repeat the index, and some repeat the id and the name.
        if call is None or (id != call["id"] if id and call["id"] else name and _is_whole(call)):
            call = self._call_at[fragment.get("index")] = _call_record("", "", "")
            self._calls.append(call)
        call["id"] = call["id"] or id or ""
        call["function"]["name"] = call["function"]["name"] or name or ""
        call["function"]["arguments"] += arguments if isinstance(arguments, str) else json.dumps(arguments)
        if fragment.get("extra_content"):
            call["extra_content"] = fragment["extra_content"]

    def calls(self) -> list[tuple[str, str, Any]]:
        for record in self._calls:
            record["id"] = record["id"] or new_call_id()
        return [(record["id"], record["function"]["name"], record["function"]["arguments"]) for record in self._calls]

    def received(self) -> Json:
        text, thinking = "".join(self.texts), "".join(self.thoughts)
        message: Json = {"role": "assistant", "content": text, **self._extra}
        if self._thinking_key:
            message[self._thinking_key] = thinking
        elif thinking:
            thought = {"type": "thinking", "thinking": [{"type": "text", "text": thinking}]}
            message["content"] = [thought, {"type": "text", "text": text}] if text else [thought]
        # Servers refuse a history whose arguments do not parse.
        calls = [
            call
            if read_arguments(call["function"]["arguments"])[0]
            else call | {"function": call["function"] | {"arguments": "{}"}}
            for call in self._calls
        ]
        return message | given(tool_calls=calls, reasoning_details=list(self._details.values()))


def _is_whole(call: Json) -> bool:
    arguments = call["function"]["arguments"]
    return bool(arguments) and read_arguments(arguments)[1] is None


def _usage(usage: Json) -> Usage:
    prompt, details = usage.get("prompt_tokens") or 0, usage.get("prompt_tokens_details") or {}
    # Gemini and xAI leave thinking out of the completion tokens, and charge for it.
    output = max(usage.get("completion_tokens") or 0, (usage.get("total_tokens") or 0) - prompt)
    cached = details.get("cached_tokens") or usage.get("prompt_cache_hit_tokens") or 0
    cost = usage.get("cost")
    return Usage(prompt, output, cached, cost=cost if isinstance(cost, int | float) else None)


class ChatAdapter(Adapter):
    reply_class = ChatReply
    path = "/chat/completions"

    def body(self, request: Request) -> Json:
        profile, kind = self.profile, self.profile.kind
        return given(
            model=profile.model,
            messages=[self._message(entry) for entry in request.entries],
            stream=True,
            stream_options={"include_usage": True} if kind.asks_for_usage else None,
            tools=[declaration(tool, self.schema_for_wire(tool.parameters)) for tool in request.tools],
            response_format=request.schema and {"type": "json_schema", "json_schema": self._format(request.schema)},
            temperature=profile.temperature,
            reasoning_effort=profile.reasoning,
            **{kind.max_tokens_field: profile.max_tokens},
        )

    def _format(self, schema: Json) -> Json:
        closed = schemas.strict(schema)
        return {"name": "answer", "schema": self.schema_for_wire(closed or schema), "strict": closed is not None}

    def _message(self, entry: Entry) -> Json:
        if isinstance(entry, Say):
            images = [{"type": "image_url", "image_url": {"url": image.data_url}} for image in entry.images]
            parts = [{"type": "text", "text": entry.text}] if entry.text else []
            return {"role": entry.role, "content": [*parts, *images] if images else entry.text}
        if isinstance(entry, ToolResult):
            return {"role": "tool", "tool_call_id": entry.call.id, "content": entry.text}
        if entry.received is not None:
            return dict(entry.received)
        kind = self.profile.kind
        calls = [
            _call_record(call.id, wire_name(call.name), json.dumps(call.arguments)) | dict(kind.foreign_call_fields)
            for call in entry.tool_calls
        ]
        return {"role": "assistant", "content": entry.text} | (
            {"tool_calls": calls, **kind.foreign_turn_fields} if calls else {}
        )


ADAPTER = ChatAdapter
