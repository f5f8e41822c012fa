"""A workflow's nodes and edges, as Python sees them."""

import copy
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..core.errors import EditError
from ..core.values import Json
from ..engine.shown import Shown
from ..graph.document import Graph, Node, Socket
from ..graph.edit import Edit
from ..graph.ports import inputs_of, outputs_of
from ..graph.registry import registry
from ..nodes.paths import StoredPath, map_relative_paths

GraphSource = Callable[[], Graph]

_HANDLE_REPR = re.compile(r"<Node [^<>]+: [\w.]+>|<Port [^<>]+\.\w+>")


class Edge(NamedTuple):
    source: str
    source_handle: str
    target: str
    target_handle: str

    def __repr__(self) -> str:
        return f"<Edge {self.source}.{self.source_handle} → {self.target}.{self.target_handle}>"


@dataclass(frozen=True, repr=False)
class PortHandle:
    """`node["handle"]`. As a value it is an edge from that output."""

    socket: Socket
    _graph: GraphSource
    _shown: Shown

    @property
    def value(self) -> Any:
        """What this output last sent."""
        return self._shown.value(*self.socket)

    def __repr__(self) -> str:
        return f"<Port {self.socket}>"


@dataclass(frozen=True, repr=False)
class NodeHandle:
    """A node, always as it is now. As a value it is an edge from its only output."""

    id: str
    _graph: GraphSource
    _shown: Shown

    @property
    def _node(self) -> Node:
        return Edit(self._graph()).node(self.id)

    @property
    def type(self) -> str:
        return self._node.type

    @property
    def properties(self) -> Json:
        """A copy of the stored values. Change them with `wf.set`."""
        return map_relative_paths(registry.get(self.type), copy.deepcopy(self._node.properties), StoredPath)

    @property
    def value(self) -> Any:
        """What it last gave, as the object itself: a dict for several outputs, and the last item of a stream."""
        return self._shown.value(self.id)

    @property
    def stale(self) -> bool:
        return self.id in self._shown.stale(self._graph().copy())

    @property
    def position(self) -> tuple[float, float] | None:
        return self._node.position

    @property
    def inputs(self) -> dict[str, str]:
        """Each input's type, by name."""
        return {name: str(port.type) for name, port in inputs_of(self._graph(), self._node).items()}

    @property
    def outputs(self) -> dict[str, str]:
        return {name: str(port.type) for name, port in outputs_of(self._graph(), self._node).items()}

    def __getitem__(self, handle: str) -> PortHandle:
        if not isinstance(handle, str):
            raise TypeError(f'A port is chosen by name, as in node["output"], not by {handle!r}.')
        return PortHandle(Socket(self.id, handle), self._graph, self._shown)

    def __repr__(self) -> str:
        node = self._graph().nodes.get(self.id)
        return f"<Node {self.id}: {node.type if node else 'removed'}>"


class Nodes(Mapping[str, NodeHandle]):
    def __init__(self, graph: GraphSource, shown: Shown) -> None:
        self._graph, self._shown = graph, shown

    def __getitem__(self, id: str) -> NodeHandle:
        if id not in self._graph().nodes:
            raise KeyError(id)
        return NodeHandle(id, self._graph, self._shown)

    def __iter__(self) -> Iterator[str]:
        return iter([node.id for node in self._graph().ordered_nodes()])

    def __len__(self) -> int:
        return len(self._graph().nodes)

    def __repr__(self) -> str:
        return repr(dict(self))


def with_sockets(value: Any, graph: GraphSource) -> Any:
    """The value with each handle, alone or in a list, as the socket that it stands for."""
    if isinstance(value, NodeHandle | PortHandle):
        if value._graph != graph:
            raise EditError(f"{value!r} belongs to another workflow.")
        return value.socket if isinstance(value, PortHandle) else Socket(value.id)
    if type(value) in (list, tuple) and any(isinstance(item, NodeHandle | PortHandle) for item in value):
        return [with_sockets(item, graph) for item in value]
    if isinstance(value, str) and (found := _HANDLE_REPR.search(value)):
        advice = "To put a node's value into text, wire it to a {{ placeholder }} of a nodetool.text.Prompt."
        raise EditError(f"This text holds {found[0]}, the node itself and not its value. {advice}")
    return value
