"""Tools for a model that has no tool calling of its own: it answers in one JSON form, which we validate."""

import json
from dataclasses import replace

from ..core.schemas import argument_fault
from ..core.values import Json
from . import schemas
from .adapters.reply import new_call_id
from .messages import Entry, Request, Say, ToolCall, ToolResult, Turn

_RULES = """You can call these tools:
{tools}

Always answer with one JSON object and nothing else. To call tools:
{{"tool_calls": [{{"name": "TOOL", "arguments": {{}}}}], "answer": null}}
Their results come in the next message. When you need no more tools:
{{"tool_calls": [], "answer": {answer}}}"""


def _form(call: Json, answer: Json) -> Json:
    properties = {"tool_calls": {"type": "array", "items": call}, "answer": answer}
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def _call(name: Json, arguments: Json) -> Json:
    properties = {"name": name, "arguments": arguments}
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def to_plain(request: Request) -> Request:
    """The request with no tools, and with the schema that constrains the reply where a server can."""
    listed = (
        json.dumps({"name": t.name, "description": t.description, "parameters": t.parameters}) for t in request.tools
    )
    answer = f"a value that fits this JSON Schema: {json.dumps(request.schema)}" if request.schema else '"your reply"'
    calls = [_call({"type": "string", "enum": [tool.name]}, tool.parameters) for tool in request.tools]
    form = _form({"anyOf": calls}, {"anyOf": [request.schema or {"type": "string"}, {"type": "null"}]})
    plain = Request([_as_text(entry) for entry in request.entries], (), form)
    return plain.instructed(_RULES.format(tools="\n".join(listed), answer=answer))


def _as_text(entry: Entry) -> Entry:
    if isinstance(entry, ToolResult):
        return Say("user", f"Result of {entry.call.name}:\n{entry.text}")
    if isinstance(entry, Turn):
        calls = [{"name": call.name, "arguments": call.arguments} for call in entry.tool_calls]
        return replace(entry, text=json.dumps({"tool_calls": calls, "answer": entry.text or None}), tool_calls=[])
    return entry


def from_plain(turn: Turn, request: Request) -> Turn:
    """Raises ValueError, in words for the model, if the reply is not in the form."""
    loose = _form(_call({"enum": [tool.name for tool in request.tools]}, {"type": "object"}), {})
    loose["properties"]["tool_calls"]["items"]["required"] = ["name"]
    reply = schemas.read_json(turn.text, loose | {"required": [], "minProperties": 1})
    parameters = {tool.name: tool.parameters for tool in request.tools}
    calls = []
    for call in reply.get("tool_calls", ()):
        arguments = call.get("arguments", {})
        fault = argument_fault(arguments, parameters[call["name"]])
        calls.append(ToolCall(new_call_id(), call["name"], arguments, fault))
    answer = reply.get("answer")
    if answer is None and not calls:
        raise ValueError("it has neither a tool call nor an answer")
    return replace(turn, text=answer or "" if isinstance(answer, str | None) else json.dumps(answer), tool_calls=calls)
