"""Edits laid over a graph that may go on changing underneath."""

from ..core.errors import ConflictError
from .commands import Command, net_effect
from .document import Edge, Graph, Item, Node
from .edit import Edit
from .merging.records import merge_records
from .ports import inputs_of, takes_many_edges
from .topology import cycle_closed_by


class _ClashError(Exception):
    pass


class Draft:
    """`graph` is the base with `commands` applied. The store calls `rebase` when the base has changed."""

    def __init__(self, base: Graph, revision: int) -> None:
        self.graph = base.copy()
        self.revision = revision
        self.commands: list[Command] = []
        self.conflicts: list[str] = []
        self.commit_notes: list[str] = []
        """What the `Store.before_commit` hooks reported when the draft was committed."""

    def copy(self) -> Draft:
        other = Draft(self.graph, self.revision)
        other.commands, other.conflicts = self.commands.copy(), self.conflicts.copy()
        return other

    def require_no_conflict(self) -> None:
        if self.conflicts:
            raise ConflictError(f"Nothing was applied, because meanwhile {'; '.join(dict.fromkeys(self.conflicts))}.")

    def rebase(self, base: Graph, revision: int) -> None:
        """Replay the edits on the new base. One that clashes is left out and named in `conflicts`."""
        edit = Edit(base.copy())
        for command in sorted(net_effect(self.commands), key=_replay_order):
            try:
                _replay(edit, command)
            except _ClashError as clash:
                self.conflicts.append(str(clash))
        self.graph, self.commands, self.revision = edit.graph, edit.commands, revision


def _replay_order(command: Command) -> int:
    """Edges go before their nodes do, and come after them."""
    if isinstance(command.item, Edge):
        return 2 if command.after else 0
    return 1


def _replay(edit: Edit, command: Command) -> None:
    item = command.item
    current = edit.graph.table(item.table).get(item.key)
    if isinstance(item, Node):
        _replay_node(edit, command, current)
    elif isinstance(item, Edge) and command.after:
        _replay_new_edge(edit, item)
    elif current or command.after:
        edit.replace(current, command.after)


def _replay_node(edit: Edit, command: Command, current: Node | None) -> None:
    id, before, after = command.item.key, command.before, command.after
    if before is None:
        if current:
            raise _ClashError(f"another node {id!r} was added")
        edit.replace(None, after)
    elif current is None:
        if after:
            raise _ClashError(f"{id!r} was removed")
    elif after is None:
        if Command(before, current).changes_meaning or edit.graph.edges_into(id) or edit.graph.edges_from(id):
            raise _ClashError(f"{id!r} was edited")
        edit.replace(current, None)
    else:
        if current.type not in (before.record["type"], after.record["type"]):
            raise _ClashError(f"{id!r} was replaced")
        edit.replace(current, _merged(id, before, after, current))


def _merged(id: str, before: Item, mine: Item, theirs: Node) -> Node:
    record, conflicting_paths = merge_records(before.record, mine.record, theirs.record)
    if conflicting_paths:
        raise _ClashError(f"{id}.{conflicting_paths[0][-1]} was set to another value")
    return Node(record, theirs.rank)


def _replay_new_edge(edit: Edit, edge: Edge) -> None:
    graph = edit.graph
    for end in (edge.source, edge.target):
        if end.node not in graph.nodes:
            raise _ClashError(f"{end.node!r} was removed")
    if graph.edges_between(edge.source, edge.target):
        return
    port = inputs_of(graph, graph.nodes[edge.target.node]).get(str(edge.target.handle))
    if graph.edges_at(edge.target) and not (port and takes_many_edges(port)):
        raise _ClashError(f"{edge.target} was wired to another output")
    if edge.carries_data and cycle_closed_by(graph, edge.source, edge.target):
        raise _ClashError(f"{edge} would now close a cycle")
    edit.replace(None, edge)
