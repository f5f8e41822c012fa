"""Model calls as versioned plain data. Keys and stored responses name no Python class, so a rename costs nothing."""

import base64
import hashlib
import json
from array import array
from collections.abc import Mapping
from typing import Any

from ...core.errors import ProviderError
from ...core.values import Json
from ...providers.generation.orders import File, Link, Order, Outcome, Product
from ...providers.messages import Embeddings, Encoded, Entry, Request, Say, ToolCall, Turn, Usage
from ...providers.metering import ModelCall
from ..caching.fingerprint import hash_bytes, identify_value

VERSION = 2

_BYTES_TAG, _FLOATS_TAG = "\0bytes", "\0floats"


def hash_call(path: tuple[str, ...], call: ModelCall) -> bytes:
    """Return the digest of what decides the response: the node, the model's settings and the request."""
    data = [VERSION, path, call.profile.answering, _describe_request(call.request)]
    return hash_bytes(json.dumps(data, default=_describe_member, separators=(",", ":")).encode())


def _describe_request(request: Any) -> Json:
    if isinstance(request, Request):
        tools = [[tool.name, tool.description, tool.parameters] for tool in request.tools]
        return {"messages": [*map(_describe_entry, request.entries)], "tools": tools, "schema": request.schema}
    if isinstance(request, Order):
        return {"order": [request.capability, request.settings, request.defaults, request.options]}
    return {"embed": request}


def _describe_entry(entry: Entry) -> list[Any]:
    if isinstance(entry, Say):
        return [entry.role, entry.text, entry.images]
    if isinstance(entry, Turn):  # What it cost, and in which fragments it came, is not part of the request.
        return ["turn", entry.text, [*map(_encode_tool_call, entry.tool_calls)]]
    return ["tool", entry.text, _encode_tool_call(entry.call)]


def _describe_member(value: Any) -> Any:
    if isinstance(value, Encoded):
        return {"sha256": hashlib.sha256(value.content).hexdigest(), "media_type": value.media_type}
    return dict(value) if isinstance(value, Mapping) else {"digest": identify_value(value).hex()}


def dump_record(data: Json) -> bytes:
    return json.dumps({"version": VERSION, **data}, default=_encode_binary, separators=(",", ":")).encode()


def load_record(content: bytes | None, *required_fields: str) -> Json | None:
    """Return None for a record that is absent, damaged or of another version."""
    try:
        data: Json = json.loads(content, object_hook=_decode_binary) if content else {}
        return data if data.get("version") == VERSION and data.keys() >= {*required_fields} else None
    except ValueError, AttributeError:
        return None


def _encode_binary(value: Any) -> Json:
    return {_FLOATS_TAG if isinstance(value, array) else _BYTES_TAG: base64.b64encode(value).decode()}


def _decode_binary(data: Json) -> Any:
    if _FLOATS_TAG in data:
        return array("d", base64.b64decode(data[_FLOATS_TAG]))
    return base64.b64decode(data[_BYTES_TAG]) if _BYTES_TAG in data else data


def encode_response(response: Turn | Embeddings | Product | ProviderError) -> Json:
    if isinstance(response, ProviderError):
        partial = response.partial and encode_response(response.partial)
        return {"type": "error", "message": str(response), "kind": response.kind, "partial": partial}
    usage = _encode_usage(response.usage)
    if isinstance(response, Embeddings):
        return {"type": "embeddings", "vectors": [array("d", vector) for vector in response], "usage": usage}
    if isinstance(response, Product):
        files = [*map(_encode_file, response.files)]
        return {"type": "media", "files": files, "text": response.text, "usage": usage, "notes": response.notes}
    return {
        "type": "turn",
        "text": response.text,
        "tool_calls": [*map(_encode_tool_call, response.tool_calls)],
        "thinking": response.thinking,
        "value": response.value,
        "usage": usage,
        "finish": response.finish,
        "provider": response.provider,
        "model": response.model,
        "author": response.author,
        "received": response.received,
    }


def decode_response(data: Json | None) -> Any:
    """Return None if the data is absent or lacks a field."""
    try:
        return data and _decode_response(data)
    except LookupError, TypeError:
        return None


def _decode_response(data: Json) -> Any:
    if data["type"] == "error":
        error = ProviderError(data["message"], data["kind"])
        error.partial = decode_response(data["partial"])
        return error
    usage = _decode_usage(data["usage"])
    if data["type"] == "embeddings":
        embeddings = Embeddings(map(list, data["vectors"]))
        embeddings.usage = usage
        return embeddings
    if data["type"] == "media":
        return Product([*map(_decode_file, data["files"])], data["text"], usage, data["notes"])
    calls = [ToolCall(call["id"], call["name"], call["arguments"], call["fault"]) for call in data["tool_calls"]]
    answer = data["text"], calls, data["thinking"], data["value"], usage, data["finish"]
    return Turn(*answer, data["provider"], data["model"], tuple(data["author"]), data["received"])


def encode_ticket(ticket: Json) -> Json:
    if (outcome := ticket.get("outcome")) is None:
        return ticket
    files, usage = [*map(_encode_file, outcome.files)], _encode_usage(outcome.usage)
    return ticket | {
        "outcome": {"files": files, "text": outcome.text, "usage": usage, "media_usage": outcome.media_usage}
    }


def decode_ticket(data: Json) -> Json:
    if (outcome := data.get("outcome")) is None:
        return data
    files, usage = [*map(_decode_file, outcome["files"])], _decode_usage(outcome["usage"])
    return data | {"outcome": Outcome(files, outcome["text"], usage, outcome["media_usage"])}


def _encode_tool_call(call: ToolCall) -> Json:
    return {"id": call.id, "name": call.name, "arguments": call.arguments, "fault": call.fault}


def _encode_file(file: File | Link) -> Json:
    if isinstance(file, Link):
        return {"url": file.url, "source": file.source}
    return {"content": file.content, "media_type": file.media_type, "source": file.source}


def _decode_file(data: Json) -> Any:
    if "url" in data:
        return Link(data["url"], data["source"])
    return File(data["content"], data["media_type"], data["source"])


def _encode_usage(usage: Usage) -> Json:
    return {
        "input_tokens": usage.input_tokens,
        "output_tokens": usage.output_tokens,
        "cache_read_tokens": usage.cache_read_tokens,
        "cache_write_tokens": usage.cache_write_tokens,
        "cost": usage.cost,
    }


def _decode_usage(data: Json) -> Usage:
    cached_tokens = data["cache_read_tokens"], data["cache_write_tokens"]
    return Usage(data["input_tokens"], data["output_tokens"], *cached_tokens, data["cost"])
