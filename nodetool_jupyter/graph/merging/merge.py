"""Applying another writer's changes to a graph that has changes of its own."""

from collections.abc import Iterator

from ..commands import Command
from ..document import Edge, Entry, Graph, Node, Socket
from ..edit import Edit
from ..ports import inputs_of, takes_many_edges
from ..topology import cycle_closed_by
from .alignment import index_edges
from .conflicts import (
    Conflict,
    StructureConflict,
    ValueConflict,
    list_incident_edges,
    remove_dangling_edges,
    replace_edges,
    replace_item,
)
from .linked_nodes import CODE_PATHS, reconcile_links, revert_automatic_update
from .records import get_value_at, merge_records

# Where both sides moved or resized a node, the local geometry is kept without a question.
_GEOMETRY_KEYS = frozenset({"position", "width", "height", "zIndex", "selected"})
_VALUE_SECTIONS = ("data", "properties", "dynamic_properties")


def merge_graphs(edit: Edit, base: Graph, remote: Graph) -> list[Conflict]:
    """Apply the changes from `base` to `remote` to the graph of `edit`, which also descends from `base`.

    `remote` must be aligned with `base`. Returns the conflicts, in which the local side is left as it was.
    """
    return _Merge(edit, base, remote).run()


class _Merge:
    def __init__(self, edit: Edit, base: Graph, remote: Graph) -> None:
        self._edit, self._base, self._local, self._remote = edit, base, edit.graph.copy(), remote
        self._conflicts: list[Conflict] = []

    def run(self) -> list[Conflict]:
        base, remote = self._base, self._remote
        for node_id in base.nodes | remote.nodes:
            self._merge_node(node_id)
        disputed = {target for c in self._conflicts if isinstance(c, StructureConflict) for target in c.targets}
        changed = [
            edge
            for edge in (*base.edges.values(), *remote.edges.values())
            if base.edges.get(edge.key) is not remote.edges.get(edge.key)
        ]
        for target in dict.fromkeys(edge.target for edge in changed if edge.target not in disputed):
            self._merge_input(target)
        self._revert_cycles()
        # Edges that the remote file itself leaves dangling are kept, for validation to report.
        removed = base.nodes.keys() - remote.nodes.keys()
        remove_dangling_edges(self._edit, [id for id in removed if not list_incident_edges(remote, id)])
        for key in base.entries | remote.entries:
            self._merge_entry(key)
        return self._conflicts

    def _merge_node(self, node_id: str) -> None:
        base, local, remote = (graph.nodes.get(node_id) for graph in (self._base, self._local, self._remote))
        if local and remote:
            if remote is not base:
                self._merge_node_records(base, local, remote)
        elif base is None:
            replace_item(self._edit, None, remote)
        elif self._is_edited(base, self._local) or self._is_edited(base, self._remote):
            self._add_node_conflict(node_id)
        else:
            replace_item(self._edit, local, None)

    def _merge_node_records(self, base: Node | None, local: Node, remote: Node) -> None:
        sides = reconcile_links(base, local, remote)
        if base is None and Command(sides.local, sides.remote).changes_meaning:
            return self._add_node_conflict(local.id)
        if base and local.type != remote.type and all(self._is_edited(base, g) for g in (self._local, self._remote)):
            return self._add_node_conflict(local.id)
        record, paths = merge_records(base.record if base else {}, sides.local.record, sides.remote.record)
        merged = remote if record is remote.record else Node(record, remote.rank)
        if merged.rank == local.rank:
            self._edit.replace(local, merged)
        else:
            replace_item(self._edit, local, merged)
        self._conflicts += [
            ValueConflict(
                local.id,
                path,
                get_value_at(base and base.record, path),
                sides.dependent_paths if path in CODE_PATHS else (),
            )
            for path in paths
            if path[0] in _VALUE_SECTIONS or _GEOMETRY_KEYS.isdisjoint(path)
        ]
        return None

    def _is_edited(self, base: Node, graph: Graph) -> bool:
        """Return whether `graph` has this node with other settings or with a new edge."""
        if (node := graph.nodes.get(base.id)) is None:
            return False
        node = revert_automatic_update(base, node)
        return Command(base, node).changes_meaning or any(map(self._is_new, list_incident_edges(graph, node.id)))

    def _is_new(self, edge: Edge) -> bool:
        return not self._base.edges_between(edge.source, edge.target)

    def _add_node_conflict(self, node_id: str) -> None:
        edges = list_incident_edges(self._local, node_id) + list_incident_edges(self._remote, node_id)
        self._conflicts.append(StructureConflict(node_id, tuple(dict.fromkeys(edge.target for edge in edges))))

    def _merge_input(self, target: Socket) -> None:
        base, local, remote = (index_edges(g.edges_at(target)) for g in (self._base, self._local, self._remote))
        if list(local) == list(base):
            return replace_edges(self._edit, target, list(remote.values()))
        kept = [edge for key, edge in local.items() if key in remote or key not in base]
        added = [edge for key, edge in remote.items() if key not in base and key not in local]
        if kept and added and not self._takes_many_edges(target):
            return self._conflicts.append(StructureConflict(None, (target,)))
        return replace_edges(self._edit, target, kept + added)

    def _takes_many_edges(self, target: Socket) -> bool:
        graph = self._edit.graph
        if any(len(side.edges_at(target)) > 1 for side in (self._local, self._remote)):
            return True
        port = (
            inputs_of(graph, graph.nodes[target.node]).get(str(target.handle)) if target.node in graph.nodes else None
        )
        return bool(port and takes_many_edges(port))

    def _revert_cycles(self) -> None:
        """Report as a conflict each cycle that needs new edges of both sides."""
        while local_edges := [*self._find_new_cyclic_edges(self._local)]:
            if not (remote_edges := [*self._find_new_cyclic_edges(self._remote)]):
                return
            for edge in remote_edges:
                replace_edges(self._edit, edge.target, self._local.edges_at(edge.target))
            targets = tuple(dict.fromkeys(edge.target for edge in remote_edges + local_edges))
            self._conflicts.append(StructureConflict(None, targets))

    def _find_new_cyclic_edges(self, side: Graph) -> Iterator[Edge]:
        merged, other = self._edit.graph, self._remote if side is self._local else self._local
        for edge in side.edges.values():
            if merged.edges.get(edge.key) is not edge or other.edges_between(edge.source, edge.target):
                continue
            ends = edge.source, edge.target
            is_connected = edge.carries_data and all(
                end.node in merged.nodes and end.node in side.nodes for end in ends
            )
            if is_connected and cycle_closed_by(merged, *ends) and not cycle_closed_by(side, *ends):
                yield edge

    def _merge_entry(self, key: tuple[str, str]) -> None:
        base, local, remote = (graph.entries.get(key) for graph in (self._base, self._local, self._remote))
        if remote is base:
            return
        if local is None or local is base:
            replace_item(self._edit, local, remote)
        elif remote:
            base_value = base.record["value"] if base else {}
            value, paths = merge_records(base_value, local.record["value"], remote.record["value"])
            self._edit.replace(local, Entry.of(*key, value))
            # The other sections hold fingerprints, which are not the user's to choose between.
            if key[0] == "file":
                self._conflicts += [ValueConflict(None, path, get_value_at(base_value, path)) for path in paths]
