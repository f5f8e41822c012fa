"""Finding a graph's problems.

`node_problems` looks only at a node and its sources, so after an edit it need run only on what the edit
touched. `graph_problems` holds the few rules that need the whole graph.
"""

from collections.abc import Iterator
from dataclasses import replace

from .bypass import without_bypassed
from .controlled import as_it_runs
from .document import Edge, Graph, Node
from .nodetypes import NodeType, Port, Ports
from .ports import inputs_of, outputs_of, public_name, source_port, takes_many_edges
from .problems import Problem, Problems
from .registry import registry
from .rules import control_problem, cycle_problem, edge_problem, stored_value_problem, table_problem, unknown_port
from .streams import Scopes, find_scopes
from .topology import find_cycles, in_flow_order, successors_of


def validate(graph: Graph) -> Problems:
    graph = without_bypassed(graph)
    found = [problem for node in graph.ordered_nodes() for problem in node_problems(graph, node)]
    return Problems(sorted([*found, *graph_problems(graph)], key=lambda problem: problem.severity))


def node_problems(graph: Graph, node: Node) -> Iterator[Problem]:
    if node.bypassed:
        return
    kind = registry.get(node.type)
    if kind is None:
        message = f"The node type {node.type!r} is not available."
        yield Problem("error", "unknown_type", node.id, None, message, registry.advice_on(node.type))
        return
    if kind.function is None:
        return
    inputs = inputs_of(graph, node)
    wired: set[str] = set()
    is_controlled = False
    for edge in graph.edges_into(node.id):
        is_controlled |= not edge.carries_data
        if problem := _edge_problem(graph, edge, inputs, wired):
            yield problem
        wired.add(str(edge.target.handle))
    if is_controlled:
        wired |= inputs.keys() - node.properties.keys()  # Its controller gives the rest.
    for port in inputs.values():
        if port.name not in wired and (problem := _unwired_problem(node, port)):
            yield problem
    yield from _unused_values(node, kind, inputs)
    for severity, code, name, message, fix in kind.check(node, wired) if kind.check else ():
        yield Problem(severity, code, node.id, name, message, fix)


def _edge_problem(graph: Graph, edge: Edge, inputs: Ports, wired: set[str]) -> Problem | None:
    target = edge.target
    port = inputs.get(str(target.handle))
    source = graph.nodes.get(edge.source.node)
    if source is None:
        return _dangling(edge, target.node, target.handle, edge.source.node)
    if not edge.carries_data:
        return control_problem(source, target.node)
    if port is None:
        return unknown_port(target, inputs, "input")
    if port.name in wired and not takes_many_edges(port):
        message = f"Several edges lead here, and only a list input takes more than one; this one takes {port.type}."
        return Problem("error", "too_many_edges", target.node, port.name, message, "Keep one of the edges.")
    output = source_port(graph, edge)
    if output is None:
        fix = unknown_port(edge.source, outputs_of(graph, source), "output").fix
        message = f"Its edge comes from {edge.source}, an output that does not exist."
        return Problem("error", "unknown_port", target.node, port.name, message, fix)
    return edge_problem(edge.source, output, target, port)


def _dangling(edge: Edge, node: str, port: str | None, missing: str) -> Problem:
    message = f"The edge {edge} names a node that does not exist, {missing!r}."
    return Problem("error", "dangling_edge", node, port, message, "Disconnect it, or add that node.")


def _unwired_problem(node: Node, port: Port) -> Problem | None:
    if port.name in node.properties:
        value = node.properties[port.name]
        # Files write null for "not set".
        return None if value is None and not port.required else stored_value_problem(node.id, port, value)
    if port.required:
        fix = f"Connect an output to it, or set a value of type {port.type}."
        return Problem("error", "missing_input", node.id, port.name, "This input is required.", fix)
    return None


def _unused_values(node: Node, kind: NodeType, inputs: Ports) -> Iterator[Problem]:
    # Only for the user's functions: NodeTool's files hold many leftover properties.
    for name in node.properties if kind.own_defaults else ():
        if name not in inputs:
            message = f"The function {kind.title} no longer takes this, so its stored value is unused."
            yield Problem("warning", "unused_value", node.id, name, message, "Reset it, or take it again.")


def graph_problems(graph: Graph) -> Iterator[Problem]:
    graph = as_it_runs(graph).graph
    for edge in graph.edges.values():
        if edge.target.node not in graph.nodes:
            yield _dangling(edge, edge.source.node, edge.source.handle, edge.target.node)
        elif not edge.carries_data and edge.source.node in graph.nodes and edge.source.node != edge.target.node:
            message = "A node can have one controller, and cannot control the node that controls it."
            yield Problem("error", "control_edge", edge.target.node, None, message, "Remove a control edge.")
    yield from _duplicate_names(graph)
    following = successors_of(graph)
    order = in_flow_order(following)
    for cycle in find_cycles(following) if len(order) < len(following) else ():
        closing = next(edge for edge in graph.edges_into(cycle[0]) if edge.source.node == cycle[-1])
        yield cycle_problem(cycle, closing.target)
    scopes = find_scopes(graph, order)
    yield from scopes.problems
    yield from _find_single_tables(graph, scopes)


def _find_single_tables(graph: Graph, scopes: Scopes) -> Iterator[Problem]:
    for edge in graph.edges.values():
        if scopes.edges.get(edge.key) == () and (kind := registry.get(graph.nodes[edge.target.node].type)):
            port = kind.inputs.get(str(edge.target.handle))
            if port and port.takes_items and (output := source_port(graph, edge)) and output.type.name == "dataframe":
                problem, source_kind = (
                    table_problem(edge.target.node, port.name),
                    registry[graph.nodes[edge.source.node].type],
                )
                # An input node passes on what the run is given, which need not be a table, so the run decides.
                yield replace(problem, severity="warning") if source_kind.role == "input" else problem


def _duplicate_names(graph: Graph) -> Iterator[Problem]:
    owners: dict[tuple[str, str], str] = {}
    for node in graph.ordered_nodes():
        kind = registry.get(node.type)
        if kind and kind.role in ("input", "output"):
            name = public_name(node)
            owner = owners.setdefault((kind.role, name), node.id)
            if owner != node.id:
                message = f"The {kind.role} {owner!r} is also named {name!r}."
                yield Problem("error", "duplicate_name", node.id, "name", message, "Rename one of them.")
