"""The graph: NodeTool's node and edge records, indexed.

A record is kept exactly as it was read, which is why unknown keys survive. Nobody changes a record in
place: an edit makes a new one.
"""

import itertools
import json
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

from ..core.grants import GrantScope
from ..core.values import Json

CONTROL_HANDLE = "__control__"

# Ranks order items in the file, so that an undone removal goes back to its index.
# An item that another writer inserted between two others gets a fraction.
next_rank = itertools.count().__next__


class Socket(NamedTuple):
    """One end of an edge. `handle=None` stands for the node's only port on that side."""

    node: str
    handle: str | None = None

    def __str__(self) -> str:
        return self.node if self.handle is None else f"{self.node}.{self.handle}"


@dataclass(frozen=True)
class Item:
    """Anything that a command can put into a graph or take out."""

    table: ClassVar[str]
    record: Json
    rank: float = field(default_factory=next_rank)

    @property
    def key(self) -> Any:
        raise NotImplementedError

    @cached_property
    def text(self) -> str:
        """The record as JSON."""
        return json.dumps(self.record, indent=2, ensure_ascii=False)


class Node(Item):
    table = "nodes"
    grant_scope: GrantScope | None = None
    """That of the workflow whose graph holds it. `Graph.put` sets it, and it is not a part of the record."""

    @cached_property
    def id(self) -> str:
        return str(self.record["id"])

    @property
    def key(self) -> str:
        return self.id

    @cached_property
    def type(self) -> str:
        return str(self.record["type"])

    def section(self, name: str) -> Json:
        return self.record.get(name) or {}

    @cached_property
    def properties(self) -> Json:
        """Stored values, in NodeTool's order of precedence."""
        return self.section("data") | self.section("properties") | self.section("dynamic_properties")

    def ui(self, name: str) -> Any:
        """A layout value. Some files put these on the node itself."""
        return self.section("ui_properties").get(name, self.record.get(name))

    @property
    def position(self) -> tuple[float, float] | None:
        point = self.ui("position")
        if isinstance(point, dict) and is_number(point.get("x")) and is_number(point.get("y")):
            return point["x"], point["y"]
        return None

    @property
    def bypassed(self) -> bool:
        return self.ui("bypassed") is True

    def with_fields(self, **fields: Any) -> Node:
        return Node(self.record | fields, self.rank)

    def with_entry(self, section: str, name: str, value: Any) -> Node:
        return self.with_fields(**{section: self.section(section) | {name: value}})

    def without_entry(self, section: str, name: str) -> Node:
        if name not in self.section(section):
            return self
        return self.with_fields(**{section: {k: v for k, v in self.section(section).items() if k != name}})


class Edge(Item):
    table = "edges"

    @property
    def key(self) -> float:
        # Files may leave an edge's id out, or repeat it.
        return self.rank

    @cached_property
    def source(self) -> Socket:
        return Socket(str(self.record["source"]), self.record.get("sourceHandle") or "output")

    @cached_property
    def target(self) -> Socket:
        return Socket(str(self.record["target"]), self.record.get("targetHandle") or "value")

    @cached_property
    def carries_data(self) -> bool:
        return self.record.get("edge_type") != "control" and self.target.handle != CONTROL_HANDLE

    def __str__(self) -> str:
        return f"{self.source} → {self.target}"


class Entry(Item):
    """`{"section", "name", "value"}`: something that the file holds besides nodes and edges."""

    table = "entries"

    @property
    def key(self) -> tuple[str, str]:
        return self.record["section"], self.record["name"]

    @classmethod
    def of(cls, section: str, name: str, value: Any) -> Entry:
        return cls({"section": section, "name": name, "value": value})


def is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < math.inf


class Graph:
    """Holds items and finds edges by node. Commands change it; rules live in `Edit`."""

    def __init__(self, items: Iterable[Item] = ()) -> None:
        self.grant_scope: GrantScope | None = None
        self.nodes: dict[str, Node] = {}
        self.edges: dict[float, Edge] = {}
        self.entries: dict[tuple[str, str], Entry] = {}
        self._index: dict[tuple[Any, ...], dict[float, Edge]] = {}
        self._unshared: set[tuple[Any, ...]] = set()
        for item in items:
            self.put(item)

    def copy(self) -> Graph:
        """Cheap: the two graphs share each list of edges until one of them changes it."""
        other = Graph()
        other.nodes, other.edges, other.entries = self.nodes.copy(), self.edges.copy(), self.entries.copy()
        other._index, other.grant_scope = self._index.copy(), self.grant_scope
        self._unshared = set()
        return other

    def set_grant_scope(self, scope: GrantScope | None) -> None:
        self.grant_scope = scope
        for node in self.nodes.values():
            node.grant_scope = scope

    def table(self, name: str) -> dict[Any, Any]:
        items: dict[Any, Any] = getattr(self, name)
        return items

    def items(self) -> list[Item]:
        return [*self.nodes.values(), *self.edges.values(), *self.entries.values()]

    def put(self, item: Item) -> None:
        self.table(item.table)[item.key] = item
        if isinstance(item, Edge):
            for edges in self._lists_holding(item):
                edges[item.key] = item
        elif self.grant_scope and isinstance(item, Node):
            item.grant_scope = self.grant_scope

    def drop(self, item: Item) -> None:
        del self.table(item.table)[item.key]
        if isinstance(item, Edge):
            for edges in self._lists_holding(item):
                del edges[item.key]

    def _lists_holding(self, edge: Edge) -> Iterable[dict[float, Edge]]:
        source, target = edge.source, edge.target
        for key in (("from", source.node), ("into", target.node), ("port", target), ("pair", source, target)):
            if key not in self._unshared:
                self._index[key] = dict(self._index.get(key, ()))
                self._unshared.add(key)
            yield self._index[key]

    def _listed(self, *key: Any) -> list[Edge]:
        edges = self._index.get(key)
        return [edges[rank] for rank in sorted(edges)] if edges else []

    def edges_from(self, node: str) -> list[Edge]:
        return self._listed("from", node)

    def edges_into(self, node: str) -> list[Edge]:
        return self._listed("into", node)

    def edges_at(self, target: Socket) -> list[Edge]:
        return self._listed("port", target)

    def edges_between(self, source: Socket, target: Socket) -> list[Edge]:
        return self._listed("pair", source, target)

    def has_edges_into(self, node: str) -> bool:
        return bool(self._index.get(("into", node)))

    def entry(self, section: str, name: str) -> Any:
        found = self.entries.get((section, name))
        return found.record["value"] if found else None

    def ordered_nodes(self) -> list[Node]:
        return sorted(self.nodes.values(), key=lambda node: node.rank)

    def ordered_edges(self) -> list[Edge]:
        return [self.edges[rank] for rank in sorted(self.edges)]

    @property
    def envelope(self) -> Mapping[str, Any]:
        """The file's top-level keys, such as `name` and `params`."""
        return self.entry("file", "envelope") or {}
