"""Which stream each node runs in.

A scope lists the nodes whose streams enclose a value, outermost first; a single value has the empty scope.
At run time each item carries one index for each of them. That tag is its identity.
"""

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from .document import Edge, Graph
from .nodetypes import Port
from .ports import pulls_items, source_port
from .problems import Problem
from .registry import registry
from .topology import leads_on, reached_from

Scope = tuple[str, ...]


@dataclass
class Scopes:
    nodes: dict[str, Scope] = field(default_factory=dict)
    edges: dict[float, Scope] = field(default_factory=dict)
    feedback: set[float] = field(default_factory=set)
    """The edges that lead from a loop's body back to it."""
    problems: list[Problem] = field(default_factory=list)


def find_scopes(graph: Graph, order: Iterable[str]) -> Scopes:
    scopes = Scopes()
    returning = []
    for node in order:
        incoming = [edge for edge in graph.edges_into(node) if edge.carries_data]
        returning += [edge for edge in incoming if _port(graph, edge).feedback]
        edges = [edge for edge in incoming if edge.source.node in scopes.nodes and not _port(graph, edge).feedback]
        for edge in edges:
            scopes.edges[edge.key] = _sent_in(graph, scopes, edge)
        scopes.nodes[node] = () if pulls_items(graph.nodes[node]) else _scope_of(graph, scopes, edges)
    for edge in returning:
        if edge.source.node in scopes.nodes:
            scopes.edges[edge.key] = _sent_in(graph, scopes, edge)
            scopes.problems += _loop_problems(graph, scopes, edge)
    return scopes


_OTHER_PORT = Port("")


def _port(graph: Graph, edge: Edge) -> Port:
    kind = registry.get(graph.nodes[edge.target.node].type)
    return kind.inputs.get(str(edge.target.handle), _OTHER_PORT) if kind else _OTHER_PORT


def _sent_in(graph: Graph, scopes: Scopes, edge: Edge) -> Scope:
    output = source_port(graph, edge)
    return scopes.nodes[edge.source.node] + ((edge.source.node,) if output and output.stream else ())


def _encloses(outer: Scope, inner: Scope) -> bool:
    return inner[: len(outer)] == outer


def _scope_of(graph: Graph, scopes: Scopes, edges: list[Edge]) -> Scope:
    edge_counts = Counter(edge.target for edge in edges) if len(edges) > 1 else None
    # A node that gathers is called once for each item of the stream around the ones that it takes.
    gathered = [scopes.edges[edge.key][:-1] for edge in edges if _port(graph, edge).gathers]
    levels = itertools.takewhile(lambda level: len(set(level)) == 1, zip(*gathered, strict=False))
    deepest: Scope = tuple(level[0] for level in levels)
    for edge in edges:
        scope, port = scopes.edges[edge.key], _port(graph, edge)
        if port.gathers or (edge_counts and edge_counts[edge.target] > 1):
            continue  # Several edges arrive as a single list.
        if gathered and not _encloses(scope, deepest):
            message = f"It gathers a whole stream in one call, and this input changes with each item of {scope[-1]!r}."
            scopes.problems.append(_problem("unrelated_streams", edge, message, "Feed it a single value."))
        elif _encloses(deepest, scope):
            deepest = scope
            scopes.problems += _one_item_lists(graph, edge, port) if scope and port.type.name == "list" else ()
        elif not _encloses(scope, deepest):
            message = f"Items from {deepest[-1]!r} and from {scope[-1]!r} meet here, with no way to pair them."
            fix = "Join them with a nodetool.control.Zip or Cross, or Collect one side."
            scopes.problems.append(_problem("unrelated_streams", edge, message, fix))
    return deepest


def _one_item_lists(graph: Graph, edge: Edge, port: Port) -> Iterator[Problem]:
    output = source_port(graph, edge)
    if output and output.type.name in ("str", "int", "float", "bool", "dict"):
        message = f"It takes {port.type}, and is called for each item of a stream, with a list of that one item."
        fix = "For one call with all of them, put a nodetool.control.Collect before it."
        yield Problem("warning", "stream_into_list", edge.target.node, edge.target.handle, message, fix)


def _loop_problems(graph: Graph, scopes: Scopes, edge: Edge) -> Iterator[Problem]:
    loop, scope = edge.target.node, scopes.edges[edge.key]
    inside = (*scopes.nodes[loop], loop)
    below = reached_from([loop], lambda id: [e.target.node for e in graph.edges_from(id) if leads_on(graph, e)])
    above = reached_from([edge.source.node], lambda id: [e.source.node for e in graph.edges_into(id) if id != loop])
    body = below & above
    if not body and _encloses(scope, scopes.nodes[loop]):
        return  # An ordinary value from outside.
    steps = [step for id in sorted(body - {loop}) for step in graph.edges_into(id) if step.source.node in body]
    for step in (step for step in steps if step.key in scopes.edges and step.target.node in scopes.nodes):
        stays = _encloses(inside, scopes.edges[step.key]) and _encloses(inside, scopes.nodes[step.target.node])
        if not stays or len(graph.edges_at(step.target)) > 1:
            message = f"This waits for the end of the loop {loop!r}, which waits for this node."
            yield _problem("loop_body", step, message, "Take the node out of the loop's body.")
            return
    if scope == inside:
        scopes.feedback.add(edge.key)
    else:
        fix = f"Feed it from a node below {loop}.value, with a Collect after any stream in between."
        yield _problem("loop_body", edge, "It needs exactly one value for each round of the loop.", fix)


def _problem(code: str, edge: Edge, message: str, fix: str) -> Problem:
    return Problem("error", code, edge.target.node, edge.target.handle, message, fix)
