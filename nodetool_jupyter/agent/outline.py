"""Graphs and node types in few words, for a model to read."""

import json
from collections.abc import Iterable, Sequence

from ..core.values import Json, to_display_json
from ..graph.document import Graph, Node
from ..graph.nodetypes import NOTHING, NodeType, Port
from ..graph.ports import inputs_of, outputs_of
from ..graph.problems import Problem
from ..sandbox.limits import CEILINGS

_OUTLINE_CHARACTERS = 12_000
_OUTLINE_VALUE_CHARACTERS = 120
_DETAIL_VALUE_CHARACTERS = 20_000
_MOST_PROBLEMS = 20
_SELDOM_SET = {"description", "line_mode", "script", *CEILINGS} - {"timeout", "max_response_mb"}


def short(value: object, limit: int) -> str:
    text = json.dumps(to_display_json(value), ensure_ascii=False)
    return text if len(text) <= limit else f"{text[:limit]}… [{len(text) - limit} more characters not shown]"


def _port(port: Port) -> str:
    default = "" if port.default is NOTHING else f" = {short(port.default, 40)}"
    choices = f" one of {short(port.type.choices, 200)}" if port.type.choices else ""
    return f"{port.name}: {port.type}{choices}{' (stream)' if port.stream else ''}{default}"


def _ports(members: Iterable[Port]) -> str:
    return ", ".join(map(_port, members))


def type_line(kind: NodeType) -> str:
    offered = (port for port in kind.inputs.values() if port.name not in _SELDOM_SET)
    more = ("outputs: {name: type or [choices]}" * kind.declares_outputs, "any other names" * kind.open_inputs)
    inputs = ", ".join(filter(None, (_ports(offered), *more)))
    outputs = _ports(kind.outputs.values()) or ("the names that it is given" if kind.find_outputs else "nothing")
    return f"{kind.name}({inputs}) -> {outputs}. {' '.join(kind.help.split())[:600]}"


def _node_line(graph: Graph, node: Node) -> str:
    values = [f"{name}={short(value, _OUTLINE_VALUE_CHARACTERS)}" for name, value in node.properties.items()]
    edges = [f"{edge.target.handle}<-{edge.source}" for edge in graph.edges_into(node.id)]
    return f"{node.id} ({node.type}) {', '.join(edges + values)}".rstrip()


def outline(graph: Graph, offset: int = 0, first: Sequence[str] = ()) -> str:
    """One line for each node, for as many as fit. If not all do, those in `first` and their neighbours lead."""
    nodes = graph.ordered_nodes()
    lines, end = _lines(graph, nodes[offset:], _OUTLINE_CHARACTERS)
    if offset + end == len(nodes):
        return "\n".join(lines) or "The graph has no nodes here."
    near = [
        end.node for id in first for e in graph.edges_into(id) + graph.edges_from(id) for end in (e.source, e.target)
    ]
    ids = [id for id in dict.fromkeys([*first, *near]) if id in graph.nodes]
    leading, _ = _lines(graph, [graph.nodes[id] for id in ids], _OUTLINE_CHARACTERS // 2)
    lines, end = _lines(graph, nodes[offset:], _OUTLINE_CHARACTERS - sum(map(len, leading)))
    rest = f"[{len(nodes) - offset - end} more nodes. Call graph.inspect with ids, a query, or offset={offset + end}.]"
    return "\n".join([*dict.fromkeys([*leading, *lines]), rest])


def _lines(graph: Graph, nodes: Sequence[Node], room: int) -> tuple[list[str], int]:
    lines = []
    for node in nodes:
        if room <= 0:
            break
        lines.append(_node_line(graph, node)[: _OUTLINE_CHARACTERS // 6])
        room -= len(json.dumps(lines[-1]))
    return lines, len(lines)


def matching(graph: Graph, query: str) -> str:
    found = [node for node in graph.ordered_nodes() if query.lower() in node.text.lower()]
    lines, shown = _lines(graph, found, _OUTLINE_CHARACTERS)
    return "\n".join([*lines, f"[{shown} of {len(found)} matches]"])


def node_detail(graph: Graph, node: Node) -> Json:
    return {
        "id": node.id,
        "type": node.type,
        "properties": {
            name: value if len(json.dumps(value)) <= _DETAIL_VALUE_CHARACTERS else short(value, 2000)
            for name, value in node.properties.items()
        },
        "inputs": _ports(inputs_of(graph, node).values()),
        "outputs": _ports(outputs_of(graph, node).values()),
        "edges": [str(edge) for edge in graph.edges_into(node.id) + graph.edges_from(node.id)],
    }


def problem_lines(problems: list[Problem]) -> list[str]:
    more = [f"[{len(problems) - _MOST_PROBLEMS} more]"] if len(problems) > _MOST_PROBLEMS else []
    return [*map(str, problems[:_MOST_PROBLEMS]), *more]
