"""The parts of a graph that two writers changed differently."""

import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

from ..commands import Command
from ..document import Edge, Graph, Item, Socket
from ..edit import Edit
from ..nodetypes import NOTHING
from .records import KeyPath, copy_paths, get_value_at, is_equal, replace_value_at


@dataclass(frozen=True)
class ValueConflict:
    """A value in a node's record, or with `node_id` None, in the file's top-level keys."""

    node_id: str | None
    path: KeyPath
    base_value: Any = field(compare=False)
    dependent_paths: tuple[KeyPath, ...] = field(default=(), compare=False)
    """Other values of the node, which come from the same side as this one."""

    @property
    def label(self) -> str:
        return ".".join(self.path if self.node_id is None else (self.node_id, self.path[-1]))

    def describe_side(self, graph: Graph) -> str:
        return _format_value(self._get_value(graph))

    def has_difference(self, local: Graph, remote: Graph) -> bool:
        in_both = self.node_id is None or (self.node_id in local.nodes and self.node_id in remote.nodes)
        return in_both and not is_equal(self._get_value(local), self._get_value(remote))

    def is_reverted_in(self, graph: Graph) -> bool:
        return is_equal(self._get_value(graph), self.base_value)

    def copy_value(self, edit: Edit, source: Graph) -> None:
        if self.node_id is None:
            edit.remember("file", "envelope", replace_value_at(edit.graph.envelope, self.path, self._get_value(source)))
        elif node := edit.graph.nodes.get(self.node_id):
            record = replace_value_at(node.record, self.path, self._get_value(source))
            if source_node := source.nodes.get(self.node_id):
                record = copy_paths(record, source_node.record, self.dependent_paths)
            edit.replace(node, type(node)(record, node.rank))

    def _get_value(self, graph: Graph) -> Any:
        if self.node_id is None:
            return get_value_at(graph.envelope, self.path)
        return get_value_at((node := graph.nodes.get(self.node_id)) and node.record, self.path)


@dataclass(frozen=True)
class StructureConflict:
    """The edges into `targets`, and with a `node_id`, that node as a whole."""

    node_id: str | None
    targets: tuple[Socket, ...]

    @property
    def label(self) -> str:
        return self.node_id or f"edges into {', '.join(map(str, self.targets))}"

    def describe_side(self, graph: Graph) -> str:
        lines = [str(edge) for target in self.targets for edge in graph.edges_at(target)]
        if self.node_id is None:
            return "\n".join(lines) or "(not connected)"
        if (node := graph.nodes.get(self.node_id)) is None:
            return "\n".join(["(removed)", *lines])
        values = [f"{name} = {_format_value(value)}" for name, value in node.properties.items()]
        return "\n".join([node.type, *values, *lines])

    def has_difference(self, local: Graph, remote: Graph) -> bool:
        if self.node_id is None:
            return any(_list_sources(local, target) != _list_sources(remote, target) for target in self.targets)
        left, right = local.nodes.get(self.node_id), remote.nodes.get(self.node_id)
        return bool(left or right) and Command(left, right).changes_meaning


type Conflict = ValueConflict | StructureConflict


def copy_side(edit: Edit, conflicts: Collection[Conflict], source: Graph) -> None:
    """Give the graph of `edit` what `source` has for each of `conflicts`."""
    targets: list[Socket] = []
    node_ids = {conflict.node_id for conflict in conflicts if isinstance(conflict, StructureConflict)}
    for conflict in conflicts:
        if isinstance(conflict, ValueConflict):
            conflict.copy_value(edit, source)
            continue
        targets += conflict.targets
        if (node_id := conflict.node_id) is not None:
            replace_item(edit, edit.graph.nodes.get(node_id), source.nodes.get(node_id))
    for target in targets:
        replace_edges(edit, target, source.edges_at(target))
    sources = {edge.source.node for target in targets for edge in source.edges_at(target)}
    remove_dangling_edges(edit, {*filter(None, node_ids), *sources, *(target.node for target in targets)})


def replace_item(edit: Edit, before: Item | None, after: Item | None) -> None:
    if before is not after:
        edit.apply(Command(before, after))


def replace_edges(edit: Edit, target: Socket, edges: Sequence[Edge]) -> None:
    """Make `edges` the only edges into `target`."""
    edges_by_key = {edge.key: edge for edge in edges}
    for edge in edit.graph.edges_at(target):
        if edges_by_key.get(edge.key) != edge:
            edit.apply(Command(edge, None))
    for edge in edges:
        if edge.key not in edit.graph.edges:
            edit.apply(Command(None, edge))


def remove_dangling_edges(edit: Edit, node_ids: Collection[str]) -> None:
    """Remove the edges of those among `node_ids` that are not in the graph."""
    for node_id in node_ids:
        if node_id not in edit.graph.nodes:
            for edge in list_incident_edges(edit.graph, node_id):
                edit.apply(Command(edge, None))


def list_incident_edges(graph: Graph, node_id: str) -> list[Edge]:
    return [*{edge.key: edge for edge in graph.edges_into(node_id) + graph.edges_from(node_id)}.values()]


def _list_sources(graph: Graph, target: Socket) -> list[Socket]:
    return [edge.source for edge in graph.edges_at(target)]


def _format_value(value: Any) -> str:
    if value is NOTHING:
        return "(not set)"
    return value if isinstance(value, str) and value.strip() else json.dumps(value, ensure_ascii=False)
