"""The graph as rows for the canvas. An update costs what the edit touched."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, field
from typing import Any

from ..core.values import Json
from ..graph import clips, layout
from ..graph.changes import value_diffs
from ..graph.commands import Command
from ..graph.document import Edge, Graph, Node
from ..graph.layout import Box, Point
from ..graph.ports import source_port
from ..graph.problems import Problem
from ..graph.topology import successors_of
from ..graph.validation import graph_problems, node_problems
from .cards import card_of, size_of
from .synced import sendable

# A graph that nobody has arranged is laid out afresh after each change, while it is this small.
_MOST_NODES_REARRANGED = 100
_MOST_NODES_UNCOVERED = 300


@dataclass
class Touched:
    nodes: set[str] = field(default_factory=set)
    edges: set[float] = field(default_factory=set)
    types: set[str] = field(default_factory=set)

    def __bool__(self) -> bool:
        return bool(self.nodes or self.edges or self.types)

    def note(self, commands: Iterable[Command]) -> None:
        for command in commands:
            item = command.item
            if isinstance(item, Node):
                self.nodes.add(item.id)
            elif isinstance(item, Edge):
                self.edges.add(item.key)
                self.nodes |= {item.source.node, item.target.node}


class Scene:
    def __init__(self, put: Callable[[str, str, Any], None]) -> None:
        self.graph = Graph()
        self.automatic: dict[str, Point] = {}
        """Where the nodes without a stored position are shown."""
        self._drops: dict[tuple[str, Point | None], float] = {}
        self._put = put
        self._edits: Counter[str] = Counter()
        self._removed: dict[str, Node] = {}
        """Nodes that the agent proposes to remove. They stay on the canvas until that is decided."""
        self._cards: dict[str, Json] = {}
        self.boxes: dict[str, Box] = {}
        self.groups: set[str] = set()
        self._own_problems: dict[str, list[Problem]] = {}
        self._shared_problems: dict[str, list[Problem]] = {}

    def update(self, graph: Graph, committed: Graph, touched: Touched) -> None:
        """`graph` is what is shown. Where it differs from `committed`, the agent is proposing."""
        self.graph, is_first = graph, not self._cards
        changed = touched.nodes
        if touched.types:
            changed |= {node.id for node in graph.nodes.values() if node.type in touched.types}
        for id in changed:
            node = graph.nodes.get(id)
            self._removed.pop(id, None)
            self.groups.discard(id)
            if node:
                self._cards[id] = card_of(graph, node) | _proposal(node, committed.nodes.get(id))
                self._cards[id] |= {"edits": self._count_edit(id)} if not is_first else {}
            elif old := committed.nodes.get(id):
                self._cards[id], self._removed[id] = card_of(committed, old) | {"proposed": "removed"}, old
            else:
                self._cards.pop(id, None)
                self.boxes.pop(id, None)
                self.automatic.pop(id, None)
                self._put("nodes", id, None)
        arranged = self._arrange(changed & self._cards.keys())
        if is_first and len(arranged) <= _MOST_NODES_UNCOVERED:
            self._uncover()
        for id in arranged:
            self._put("nodes", id, self._cards[id] | {"x": self.boxes[id].x, "y": self.boxes[id].y})
        leaving = [edge for id in changed for edge in graph.edges_from(id)]
        arriving = [edge for id in changed for edge in graph.edges_into(id)]
        for key in touched.edges.union(edge.key for edge in leaving + arriving):
            if edge := graph.edges.get(key):
                self._put("edges", str(key), _edge_row(graph, edge, None if key in committed.edges else "added"))
            else:
                edge = committed.edges.get(key)
                self._put("edges", str(key), edge and _edge_row(committed, edge, "removed"))
        for id in changed.union(edge.target.node for edge in leaving):
            self._own_problems[id] = list(node_problems(graph, graph.nodes[id])) if id in graph.nodes else []
            self._show_problems(id)

    def _uncover(self) -> None:
        """A file may be arranged for cards of other sizes. What overlaps is shown lower, until it is moved."""
        solid = {id: box for id, box in self.boxes.items() if id in self.graph.nodes and id not in self.groups}
        for id, drop in layout.drops(solid).items():
            if position := self.graph.nodes[id].position:
                self._drops[id, position], self.boxes[id] = drop, solid[id]._replace(y=solid[id].y + drop)

    def _count_edit(self, id: str) -> int:
        """A card does not hold every value, so this tells the inspector to ask again."""
        self._edits[id] += 1
        return self._edits[id]

    def copied(self, ids: Iterable[str]) -> str:
        """A group brings its members."""
        chosen = set(ids)
        chosen |= {id for id, node in self.graph.nodes.items() if str(node.record.get("parent_id")) in chosen}
        return clips.copied(self.graph, {id: self.boxes[id][:2] for id in sorted(chosen & self.graph.nodes.keys())})

    def check_whole_graph(self) -> None:
        earlier, self._shared_problems = self._shared_problems, {}
        for problem in graph_problems(self.graph):
            self._shared_problems.setdefault(str(problem.node), []).append(problem)
        for id in earlier.keys() | self._shared_problems.keys():
            self._show_problems(id)

    def _show_problems(self, id: str) -> None:
        problems = self._own_problems.get(id, []) + self._shared_problems.get(id, [])
        self._put("problems", id, [asdict(problem) for problem in problems] or None)

    def _arrange(self, changed: set[str]) -> list[str]:
        """Give each changed node a box. Gives the nodes whose rows must be sent, in the file's order."""
        nodes = self.graph.nodes | self._removed if self._removed else self.graph.nodes
        groups = {id for id in changed if self._cards[id]["role"] == "group"}
        if groups:
            self.groups |= groups
            changed |= {id for id, node in nodes.items() if str(node.record.get("parent_id")) in groups}
        if (
            len(nodes) <= _MOST_NODES_REARRANGED
            and not self._removed
            and not any(node.position for node in nodes.values())
        ):
            changed = set(nodes)
            self.automatic.clear()
        ordered = sorted(changed, key=lambda id: nodes[id].rank)
        unplaced = {}
        for id in ordered:
            node, size = nodes[id], size_of(self._cards[id])
            if node.position:
                (x, y), (left, top) = node.position, origin_of(self.graph, node)
                self.boxes[id] = Box(left + x, top + y + self._drops.get((id, node.position), 0), *size)
            elif id in self.automatic:
                self.boxes[id] = Box(*self.automatic[id], *size)
            else:
                self.boxes.pop(id, None)
                unplaced[id] = size
        if unplaced:
            solid = {id: box for id, box in self.boxes.items() if self._cards[id]["role"] != "group"}
            for id, point in layout.place(unplaced, _around(self.graph, unplaced), solid).items():
                self.automatic[id], self.boxes[id] = point, Box(*point, *unplaced[id])
        return ordered


def origin_of(graph: Graph, node: Node) -> Point:
    """A group's members are placed relative to it."""
    parent = graph.nodes.get(str(node.record.get("parent_id")))
    return (parent and parent.position) or (0, 0)


def _around(graph: Graph, ids: Iterable[str]) -> dict[str, list[str]]:
    """The part of the graph that holds these nodes and their neighbours."""
    edges = [edge for id in ids for edge in graph.edges_from(id) + graph.edges_into(id)]
    ends = {*ids, *(end.node for edge in edges for end in (edge.source, edge.target))}
    return successors_of(Graph([*(graph.nodes[id] for id in ends if id in graph.nodes), *edges]))


def _proposal(node: Node, old: Node | None) -> Json:
    if old is node or (old and old.record == node.record):
        return {}
    diffs = {name: sendable(diff, 20_000) for name, diff in value_diffs(old, node).items()}
    return {"proposed": "changed" if old else "added", "diffs": diffs}


def _edge_row(graph: Graph, edge: Edge, proposed: str | None) -> Json | None:
    if edge.source.node not in graph.nodes or edge.target.node not in graph.nodes:
        return None
    output = source_port(graph, edge)
    return {
        "source": edge.source.node,
        "sourceHandle": output.name if output else edge.source.handle,
        "target": edge.target.node,
        "targetHandle": edge.target.handle,
        "stream": bool(output and output.stream),
        "proposed": proposed,
    }
