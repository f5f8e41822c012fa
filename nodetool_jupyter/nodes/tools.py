"""Nodes as an Agent's tools: those that it controls, and the types that its `tools` name."""

import contextlib
import re
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

from ..core.consent import require_consent
from ..core.errors import NodetoolError, summarize_error
from ..core.tools import Tool, schema_of
from ..core.values import Json
from ..engine.caching.function_dependencies import fingerprint_version
from ..engine.calling import Errand, call_node, described, record_called_type, wired_into
from ..engine.definitions import describe_step
from ..engine.model_calls.budget import RunAbortedError
from ..engine.plan import lone_step
from ..graph.controlled import carried_port
from ..graph.document import Node
from ..graph.nodetypes import Controlled, NodeContext, NodeType
from ..graph.ports import free_name
from ..graph.registry import PYTHON_PREFIX, registry
from ..providers.metering import ToolRun, execute_tool
from .asking import Send

_MOST_NAME_CHARACTERS = 48


def tool_names(tools: Any) -> list[str]:
    listed = tools if isinstance(tools, list) else [tools] * bool(tools)
    return [str(tool.get("name") if isinstance(tool, dict) else tool) for tool in listed]


def type_of_tool(name: str) -> NodeType | None:
    kind = registry.get(PYTHON_PREFIX + name) or registry.get(name)
    return kind if kind and kind.function else None


def unknown_tool(name: str) -> tuple[str, str]:
    fix = "A tool is one of your @nt.node functions, a node type, or a node on a control edge."
    return f"There is no tool {name!r}.", fix


def _subjects(context: NodeContext, tools: Any) -> Iterator[Controlled]:
    yield from context.controls
    for name in tool_names(tools):
        if (kind := type_of_tool(name)) is None:
            raise NodetoolError(" ".join(unknown_tool(name)))
        yield described(Node({"id": f"{context.node.id}/{kind.title}", "type": kind.name}))


def tools_of(context: NodeContext, named: Any, values: Mapping[str, Any], send: Send) -> list[Tool]:
    found: dict[str, Tool] = {}
    for subject in _subjects(context, named):
        id, kind = subject.node.id.rpartition("/")[2], registry[subject.node.type]
        wish = id if re.fullmatch(r"[A-Za-z_][\w -]{0,34}", id, re.ASCII) else kind.title
        name = free_name(wish[:_MOST_NAME_CHARACTERS], found)
        found[name] = _tool(name, subject, context, wired_into(subject, values), send)
    return list(found.values())


def _tool(name: str, subject: Controlled, context: NodeContext, wired: Json, send: Send) -> Tool:
    node, kind = subject.node, registry[subject.node.type]
    offered = [
        port
        for port in subject.inputs.values()
        if port.wirable and port.name not in wired and not (port.setting and port.name in node.properties)
    ]
    schemas = {port.name: schema_of(port.type) | ({"description": port.help} if port.help else {}) for port in offered}
    for port in (port for port in offered if port.gathers):
        schemas[port.name] = {"type": "array", "items": schemas[port.name]}
    required = [port.name for port in offered if (port.required or port.dynamic) and port.name not in node.properties]

    async def collect_results(arguments: Json) -> list[Json]:
        try:
            async with contextlib.aclosing(call_node(Errand(subject, context), subject, wired | arguments)) as results:
                return [result async for result in results]
        except RunAbortedError:
            raise
        except Exception as error:
            raise NodetoolError(summarize_error(error)) from error

    async def call(**arguments: Any) -> Any:
        await require_consent(kind.habits_of(node).effects, f"let {context.node.id} call its tool {name}")
        # An edited tool runs again, unless it is marked idempotent=False.
        step = lone_step(subject)
        version = describe_step(step), kind.own_defaults and fingerprint_version(kind.function)
        results = await execute_tool(
            ToolRun([name, version, wired, arguments], partial(collect_results, arguments), step.is_async)
        )
        for result in results:
            carried = {carried_port(node.id, output): value for output, value in result.items()}
            if wired_outputs := {port: value for port, value in carried.items() if port in context.outputs}:
                send(wired_outputs)
        values = [next(iter(result.values())) if len(subject.outputs) == 1 else result for result in results]
        return values[0] if len(values) == 1 else values

    record_called_type(kind)
    description = node.ui("title") or (kind.title if kind.habits_of(node).effects == {"code"} else kind.help)
    return Tool(name, str(description), {"type": "object", "properties": schemas, "required": required}, call)
