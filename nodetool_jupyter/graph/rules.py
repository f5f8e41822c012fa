"""The rules for one value and one edge. An edit refuses what breaks them; validation reports it."""

from typing import Any

from ..core.types import accepts, fits
from ..core.wording import brief, suggest
from .document import Node, Socket
from .nodetypes import Port, Ports
from .problems import Problem
from .registry import registry

_MOST_NODES_IN_A_CYCLE_SHOWN = 10


def unknown_port(socket: Socket, known: Ports, side: str) -> Problem:
    message = f"There is no {side} {socket.handle!r}."
    fix = suggest(str(socket.handle), known, f"{side}s")
    if socket.handle == "id":
        fix += ' A node\'s own id is the second argument: wf.add(kind, "my_id").'
    return Problem("error", "unknown_port", socket.node, socket.handle, message, fix)


def value_problem(node: str, port: Port, value: Any) -> Problem | None:
    if accepts(port.type, value):
        return None
    if port.type.choices:
        message, fix = f"{brief(value)} is not offered.", f"Use one of: {list(port.type.choices)}."
    else:
        message = f"It takes {port.type}, but {brief(value)} is {type(value).__name__}."
        fix = f"Give a value of type {port.type}."
    return Problem("error", "invalid_value", node, port.name, message, fix)


def stored_value_problem(node: str, port: Port, value: Any) -> Problem | None:
    """A list that is stored for an input which gathers a stream stands for that stream."""
    items = value if port.gathers and isinstance(value, list) else [value]
    return next(filter(None, (value_problem(node, port, item) for item in items)), None)


def edge_problem(source: Socket, output: Port, target: Socket, port: Port) -> Problem | None:
    if not port.wirable:
        code, message, fix = "not_wirable", "It cannot take an edge.", "Set its value instead."
    elif not fits(output.type, port.type):
        code, message = "type_mismatch", f"It takes {port.type}, but {source} gives {output.type}."
        converter = "a nodetool.text.Template node" if port.type.name == "str" else "a Code or Python node"
        fix = f"Connect an output of type {port.type}, or convert the value with {converter}."
    else:
        return None
    return Problem("error", code, target.node, target.handle, message, fix)


def table_problem(node: str, port: str) -> Problem:
    """For an input with `takes_items`. A stream of tables is valid there."""
    message = f"{port} takes the items of a stream, and would treat the whole table as one item."
    fix = "Put a nodetool.data.ForEachRow before it to stream the rows."
    return Problem("error", "table_into_stream", node, port, message, fix)


def control_problem(source: Node, target: str) -> Problem | None:
    kind = registry.get(source.type)
    if source.id != target and (kind is None or kind.controls):
        return None
    message = f"{source.id!r} cannot control this node: only another node, and only an Agent, can."
    return Problem("error", "control_edge", target, None, message, "Remove the control edge.")


def cycle_problem(nodes: list[str], closing: Socket) -> Problem:
    """`nodes` are in flow order, and the edge into `closing` leads from the last back to the first."""
    half = _MOST_NODES_IN_A_CYCLE_SHOWN // 2
    shown = nodes if len(nodes) <= _MOST_NODES_IN_A_CYCLE_SHOWN else [*nodes[:half], "…", *nodes[-half:]]
    message = f"This edge closes a cycle: {' → '.join([*shown, nodes[0]])}."
    return Problem("error", "cycle", closing.node, closing.handle, message, "Remove one edge of the cycle.")
