"""The ports of one node: those of its type, those it declares, and those that its edges imply."""

import itertools
import re
from collections.abc import Collection
from dataclasses import replace

from ..core.types import ANY, DataType, type_from_metadata
from .document import Edge, Graph, Node, Socket
from .nodetypes import Port, Ports
from .registry import registry


def inputs_of(graph: Graph, node: Node) -> Ports:
    kind = registry.get(node.type)
    if kind and not kind.open_inputs:
        return kind.inputs
    found = dict(kind.inputs) if kind else {}
    declared = node.section("dynamic_inputs")
    implied = {port.name: port for port in kind.find_inputs(node)} if kind and kind.find_inputs else {}
    wired = [str(edge.target.handle) for edge in graph.edges_into(node.id) if edge.carries_data]
    for name in (*declared_order(node), *implied, *wired):
        if name not in found:
            port = implied.get(name) or Port(name, dynamic=True)
            found[name] = replace(port, type=_declared_type(declared[name])) if name in declared else port
    if kind is None:
        found |= {name: Port(name, setting=True) for name in node.properties if name not in found}
    return found


def declared_order(node: Node) -> list[str]:
    """The inputs that a node's record adds to those of its type."""
    return [*node.section("dynamic_properties"), *node.section("dynamic_inputs")]


def _declared_type(declaration: object) -> DataType:
    return type_from_metadata(declaration.get("type")) if isinstance(declaration, dict) else ANY


def outputs_of(graph: Graph, node: Node, *about_to_wire: str) -> Ports:
    kind = registry.get(node.type)
    if kind and not kind.find_outputs:
        return kind.outputs
    declared = {name: Port(name, type_from_metadata(m)) for name, m in node.section("dynamic_outputs").items()}
    wired = [str(edge.source.handle) for edge in graph.edges_from(node.id) if edge.carries_data]
    if kind and kind.find_outputs:
        return kind.find_outputs(node, declared, [*wired, *about_to_wire])
    return declared | {name: Port(name) for name in wired if name not in declared}


def source_port(graph: Graph, edge: Edge) -> Port | None:
    """The output that an edge leaves from, if it exists."""
    node = graph.nodes.get(edge.source.node)
    if node is None:
        return None
    kind = registry.get(node.type)
    if kind is None:
        return Port(str(edge.source.handle))
    outputs = outputs_of(graph, node)
    if kind.any_output_name:
        return next(iter(outputs.values()))
    return outputs.get(str(edge.source.handle))


def pulls_items(node: Node) -> bool:
    kind = registry.get(node.type)
    return bool(kind and kind.pulls and kind.pulls(node))


def feeds_back(graph: Graph, target: Socket) -> bool:
    """Whether an edge into this input may close a cycle."""
    node = graph.nodes.get(target.node)
    kind = node and registry.get(node.type)
    port = kind and kind.inputs.get(str(target.handle))
    return bool(port and port.feedback)


def takes_many_edges(port: Port) -> bool:
    return port.type.name == "list" and not port.gathers


def public_name(node: Node) -> str:
    """The name under which `run` takes an input or gives a result, by NodeTool's rules."""
    kind = registry.get(node.type)
    role = kind.role if kind else "step"
    own, stored = node.record.get("name"), node.properties.get("name")
    candidates = {"input": (stored, own), "output": (own, stored)}.get(role, (own,))
    return next((name for name in candidates if isinstance(name, str) and name), node.id)


def free_name(wish: str, taken: Collection[str]) -> str:
    """`wish` as an identifier, numbered if it is taken."""
    base = re.sub(r"\W+", "_", wish).strip("_").lower() or "node"
    if base not in taken:
        return base
    # In a large graph, counting from 2 would make every add slower than the last.
    first = 2 if len(taken) < 100 else len(taken)
    return next(name for number in itertools.count(first) if (name := f"{base}_{number}") not in taken)
