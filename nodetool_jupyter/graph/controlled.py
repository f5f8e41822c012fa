"""Control edges. A controlled node is folded into its controller, which calls it as a tool."""

from typing import NamedTuple

from .bypass import without_bypassed
from .document import Edge, Graph
from .nodetypes import Controlled
from .ports import inputs_of, outputs_of

_PREFIX = "tool:"


def carried_port(node: str, port: str) -> str:
    """The controller's port that stands for a port of a controlled node."""
    return f"{_PREFIX}{node}:{port}"


def is_carried(port: str) -> bool:
    return port.startswith(_PREFIX)


class Running(NamedTuple):
    graph: Graph
    controls: dict[str, list[Controlled]]
    """By controller."""


def as_it_runs(graph: Graph) -> Running:
    """Without bypassed and controlled nodes. A control edge that is left cannot run."""
    graph = without_bypassed(graph)
    edges = [edge for edge in graph.ordered_edges() if not edge.carries_data]
    running = Running(graph.copy() if edges else graph, {})
    while ready := [edge for edge in edges if _can_fold(running.graph, edge)]:
        for edge in ready:
            _fold(running, edge)
            edges.remove(edge)
    return running


def _can_fold(graph: Graph, edge: Edge) -> bool:
    node = edge.target.node
    others = [other for other in graph.edges_into(node) + graph.edges_from(node) if not other.carries_data]
    return len(others) == 1 and node in graph.nodes and edge.source.node in graph.nodes


def _fold(running: Running, control: Edge) -> None:
    graph, controller = running.graph, control.source.node
    node = graph.nodes[control.target.node]
    tool = Controlled(node, inputs_of(graph, node), outputs_of(graph, node), running.controls.pop(node.id, ()))
    running.controls.setdefault(controller, []).append(tool)
    graph.drop(control)
    for end, edges in (("target", graph.edges_into), ("source", graph.edges_from)):
        for edge in edges(node.id):
            graph.drop(edge)
            handle = carried_port(node.id, str(getattr(edge, end).handle))
            if controller not in (edge.source.node, edge.target.node):  # The call itself carries those values.
                graph.put(Edge(edge.record | {end: controller, f"{end}Handle": handle}, edge.rank))
    graph.drop(node)
