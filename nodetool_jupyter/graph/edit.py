"""The edits that Python, the canvas and the agent share. Each checks its rules, then issues commands."""

from collections.abc import Mapping
from typing import Any, NoReturn

from ..core.errors import EditError
from ..core.types import fits
from ..core.values import Json, digest, same
from ..core.wording import suggest
from .commands import Command, inverse
from .document import CONTROL_HANDLE, Edge, Entry, Graph, Item, Node, Socket
from .nodetypes import Port, Ports
from .ports import inputs_of, outputs_of, source_port, takes_many_edges
from .problems import Problem
from .registry import registry
from .rules import control_problem, cycle_problem, edge_problem, stored_value_problem, unknown_port
from .secret_check import SecretCheck
from .storing import declared_outputs, storable
from .topology import cycle_closed_by

_VALUE_SECTIONS = ("dynamic_properties", "properties", "data")


def _refuse(problem: Problem) -> NoReturn:
    raise EditError(str(problem))


class Edit:
    """Applies edits to a graph at once and keeps their commands. As a context, it is all or nothing."""

    def __init__(self, graph: Graph, *, refuses_secrets: bool = False) -> None:
        self.graph = graph
        self._check_secrets = SecretCheck() if refuses_secrets else None
        self.commands: list[Command] = []
        self.notes: list[str] = []
        self.displaced: list[Edge] = []
        """Edges that gave way to new ones."""

    def __enter__(self) -> Edit:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is not None:
            for command in inverse(self.commands):
                command.apply(self.graph)
            self.commands.clear()

    def replace(self, before: Item | None, after: Item | None) -> None:
        if before is None or after is None or not same(before.record, after.record):
            if self._check_secrets and after is not None:
                self._check_secrets(before, after)
            self.apply(Command(before, after))

    def apply(self, command: Command) -> None:
        """Apply `command` without checks, even if it changes only an item's rank."""
        command.apply(self.graph)
        self.commands.append(command)

    def node(self, id: str) -> Node:
        if id not in self.graph.nodes:
            raise EditError(f"There is no node {id!r}. {suggest(str(id), self.graph.nodes, 'nodes')}")
        return self.graph.nodes[id]

    def socket(self, text: str) -> Socket:
        """Read "node.handle", or a bare node id. An id may itself hold dots."""
        node, dot, handle = text.rpartition(".")
        if not dot or (text in self.graph.nodes and node not in self.graph.nodes):
            return Socket(text)
        return Socket(node, handle)

    def add(self, type_name: str, id: str, fields: Json | None = None) -> None:
        """`fields` are further keys of the node's record, such as `dynamic_outputs`."""
        if not isinstance(id, str) or not id.strip():
            raise EditError(f"A node id is a non-empty string, not {id!r}.")
        if id in self.graph.nodes:
            raise EditError(f"There is already a node {id!r}. Choose another id.")
        self.require_type(type_name)
        self.replace(None, Node({"id": id, "type": type_name, "data": {}, **(fields or {})}))

    @staticmethod
    def require_type(name: str) -> None:
        if registry.get(name) is None:
            raise EditError(f"There is no node type {name!r}. {registry.advice_on(name)}")

    def set(self, id: str, values: Mapping[str, Any]) -> None:
        """Store each value. A `Socket` as a value is an edge, and so is each in a list of them."""
        for name, value in values.items():
            if sources := sockets_in(value):
                self._set_sources(Socket(id, name), sources)
            else:
                self._set_value(self.node(id), name, value)

    def _set_sources(self, target: Socket, sources: list[Socket]) -> None:
        if len(sources) > 1 and not takes_many_edges(self.input(target)):
            raise EditError(f"{target}: Only a list input takes several edges.")
        sources = [Socket(source.node, self.output(source).name) for source in sources]
        existing = self.graph.edges_at(target)
        if [edge.source for edge in existing] != sources:
            for edge in existing:
                self.replace(edge, None)
            self.displaced += [edge for edge in existing if edge.source not in sources]
            for source in sources:
                self.connect(source, target)

    def _set_value(self, node: Node, name: str, value: Any) -> None:
        kind = registry.get(node.type)
        if name == "outputs" and kind and kind.declares_outputs:
            self.replace(node, node.with_fields(dynamic_outputs=declared_outputs(node.id, value)))
            return
        port = self.input(Socket(node.id, name))
        value = storable(node.id, port, value)
        if problem := stored_value_problem(node.id, port, value):
            _refuse(problem)
        usual = "properties" if node.section("properties") else "data"
        holding = (section for section in _VALUE_SECTIONS if name in node.section(section))
        section = "dynamic_properties" if port.dynamic else next(holding, usual)
        changed = node.with_entry(section, name, value)
        if name == "name" and kind and kind.role == "output" and node.record.get("name"):
            changed = changed.with_fields(name=value)  # The node's own name would hide the new one.
        self.replace(node, changed)
        if edges := self.graph.edges_at(Socket(node.id, name)):
            self.notes.append(f"{node.id}.{name} takes {edges[0].source}; its value applies once disconnected.")

    def reset(self, id: str, name: str) -> None:
        """Forget a stored value, so that the default applies."""
        node = changed = self.node(id)
        for section in _VALUE_SECTIONS:
            changed = changed.without_entry(section, name)
        self.replace(node, changed)

    def remove(self, id: str) -> None:
        node = self.node(id)
        for edge in {edge.key: edge for edge in self.graph.edges_into(id) + self.graph.edges_from(id)}.values():
            self.replace(edge, None)
        self.replace(node, None)

    def output(self, source: Socket) -> Port:
        node = self.node(source.node)
        outputs = outputs_of(self.graph, node, *filter(None, [source.handle]))
        if source.handle is None and "output" in outputs:
            return outputs["output"]
        if registry.get(node.type) is None:
            return Port(source.handle or "output")
        usual = {name: port for name, port in outputs.items() if not port.extra}
        return _pick(source, usual if source.handle is None and len(usual) == 1 else outputs, "output")

    def input(self, target: Socket) -> Port:
        node = self.node(target.node)
        inputs = inputs_of(self.graph, node)
        kind = registry.get(node.type)
        if target.handle is None:
            inputs = {name: port for name, port in inputs.items() if not port.setting}
        elif target.handle and target.handle not in inputs and (kind is None or kind.open_inputs):
            return Port(target.handle, dynamic=kind is not None)
        return _pick(target, inputs, "input")

    def connect(self, source: Socket, target: Socket) -> None:
        """An input that takes one edge gives up the edge that it had."""
        if CONTROL_HANDLE in (source.handle, target.handle):
            return self._control(self.node(source.node), self.node(target.node))
        output, port = self.output(source), self.input(target)
        source, target = Socket(source.node, output.name), Socket(target.node, port.name)
        if self.graph.edges_between(source, target):
            return None
        if problem := edge_problem(source, output, target, port):
            _refuse(problem)
        if path := cycle_closed_by(self.graph, source, target):
            _refuse(cycle_problem(path, target))
        for edge in () if takes_many_edges(port) else self.graph.edges_at(target):
            self.replace(edge, None)
            self.displaced.append(edge)
        node = self.node(target.node)
        kind = registry.get(node.type)
        if kind and kind.ordered_inputs and port.dynamic and port.name not in node.properties:
            self.replace(node, node.with_entry("dynamic_properties", port.name, ""))
        return self._add_edge(source, target)

    def _control(self, source: Node, target: Node) -> None:
        if problem := control_problem(source, target.id):
            _refuse(problem)
        ends = Socket(source.id, CONTROL_HANDLE), Socket(target.id, CONTROL_HANDLE)
        if not self.graph.edges_between(*ends):
            self._add_edge(*ends, edge_type="control")

    def _add_edge(self, source: Socket, target: Socket, **fields: str) -> None:
        ends = {
            "source": source.node,
            "sourceHandle": source.handle,
            "target": target.node,
            "targetHandle": target.handle,
        }
        # An id made from the ends keeps a rebuilt file the same, byte for byte.
        self.replace(None, Edge({"id": f"e-{digest(ends)[:10]}", **ends, **fields}))

    def disconnect(self, source: Socket | None, target: Socket) -> None:
        """Remove the edge between two ports, or with no source, every edge into the input."""
        for edge in self._edges(source, target):
            self.replace(edge, None)

    def _edges(self, source: Socket | None, target: Socket) -> list[Edge]:
        incoming = self.graph.edges_into(target.node)
        edges = [
            edge
            for edge in incoming
            if target.handle in (None, edge.target.handle) and (source is None or self._leaves(edge, source))
        ]
        if not edges:
            self.node(target.node)
            existing = "; ".join(map(str, incoming[:10])) or "none"
            wanted = f"{source} → {target}" if source else f"into {target}"
            raise EditError(f"There is no edge {wanted}. The edges into {target.node!r} are: {existing}.")
        return edges

    def _leaves(self, edge: Edge, source: Socket) -> bool:
        port = source_port(self.graph, edge)
        return edge.source.node == source.node and source.handle in (
            None,
            edge.source.handle,
            port and port.name,
        )

    def splice(self, id: str, source: Socket, target: Socket, into: str | None, out_of: str | None) -> None:
        """Put an existing node on an edge. Ports that are not named are chosen by type."""
        edge = self._edges(source, target)[0]
        incoming = source_port(self.graph, edge) or self.output(source)
        later = [other for other in self.graph.edges_at(edge.target) if other.rank > edge.rank]
        for old in (edge, *later):
            self.replace(old, None)
        self.connect(Socket(source.node, incoming.name), Socket(id, into or self._free_input(id, incoming)))
        self.connect(Socket(id, out_of), edge.target)
        for old in later:  # A list input keeps its order.
            self.replace(None, Edge(old.record))

    def _free_input(self, id: str, incoming: Port) -> str:
        node = self.node(id)
        inputs = inputs_of(self.graph, node)
        free = [
            port
            for port in inputs.values()
            if not port.setting and port.name not in node.properties and fits(incoming.type, port.type)
        ]
        if not free:
            known = ", ".join(f"{port.name} ({port.type})" for port in inputs.values()) or "none"
            raise EditError(f"{id}: No free input takes {incoming.type}. Name one in 'input'. It has: {known}.")
        return min(free, key=lambda port: not port.required).name

    def move(self, id: str, x: float, y: float) -> None:
        node, point = self.node(id), {"x": round(x), "y": round(y)}
        if "position" in node.record and "position" not in node.section("ui_properties"):
            self.replace(node, node.with_fields(position=point))
        else:
            self.replace(node, node.with_entry("ui_properties", "position", point))

    def remember(self, section: str, name: str, value: Any) -> None:
        old = self.graph.entries.get((section, name))
        new = Entry.of(section, name, value)
        self.replace(old, Entry(new.record, old.rank) if old else new)


def sockets_in(value: object) -> list[Socket]:
    """The edges that a value stands for; empty for a plain value."""
    if isinstance(value, Socket):
        return [value]
    if isinstance(value, list | tuple) and any(isinstance(item, Socket) for item in value):
        if not all(isinstance(item, Socket) for item in value):
            raise EditError("A list holds either nodes or plain values. Put each value in a constant node.")
        return list(value)
    return []


def _pick(socket: Socket, known: Ports, side: str) -> Port:
    if socket.handle is None:
        if len(known) == 1:
            return next(iter(known.values()))
        advice = f"Name one of: {', '.join(known)}." if known else ""
        raise EditError(f"{socket.node!r} has {'several' if known else 'no'} {side}s. {advice}".rstrip())
    if socket.handle not in known:
        _refuse(unknown_port(socket, known, side))
    return known[socket.handle]
