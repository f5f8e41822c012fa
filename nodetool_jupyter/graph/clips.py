"""Copying nodes, with the edges between them, and pasting them into any graph."""

import json
from collections.abc import Mapping

from ..core.errors import EditError, WorkflowFileError
from . import fileformat
from .document import Edge, Graph, Node, Socket
from .edit import Edit
from .layout import Point
from .ports import free_name, public_name
from .registry import registry


def copied(graph: Graph, places: Mapping[str, Point]) -> str:
    """As a workflow file holds them. `places` has each node's place on the canvas."""
    records = []
    for node in sorted((graph.nodes[id] for id in places), key=lambda node: node.rank):
        record = {key: value for key, value in node.record.items() if key != "position"}
        x, y = places[node.id]
        if (parent := str(record.get("parent_id"))) in places:
            x, y = x - places[parent][0], y - places[parent][1]
        else:
            record.pop("parent_id", None)
        records.append(Node(record).with_entry("ui_properties", "position", {"x": x, "y": y}).record)
    edges = [edge.record for id in places for edge in graph.edges_into(id) if edge.source.node in places]
    return json.dumps({"graph": {"nodes": records, "edges": edges}})


def paste(edit: Edit, text: str, corner: Point) -> list[str]:
    """Gives the new ids. An id or an input's or output's name that is taken gets a number."""
    try:
        clip = fileformat.loads(text.encode(errors="replace"), "the clipboard")
    except WorkflowFileError:
        raise EditError("The clipboard holds no nodes.") from None
    graph, nodes = edit.graph, clip.ordered_nodes()
    ids: dict[str, str] = {}
    taken = set(graph.nodes)
    for node in nodes:
        taken.add(ids.setdefault(node.id, free_name(node.id, taken) if node.id in taken else node.id))
    outer = [node.position or (0, 0) for node in nodes if str(node.record.get("parent_id")) not in ids]
    left, top = (min(axis) for axis in zip(*outer or [(0, 0)], strict=True))
    names = {(_role(node), public_name(node)) for node in graph.nodes.values()}
    for node in nodes:
        id, parent = ids[node.id], ids.get(str(node.record.get("parent_id")))
        edit.replace(None, Node(node.record | {"id": id} | ({"parent_id": parent} if parent else {})))
        if node.position and not parent:
            edit.move(id, corner[0] + node.position[0] - left, corner[1] + node.position[1] - top)
        if (role := _role(node)) in ("input", "output"):
            if (role, name := public_name(edit.node(id))) in names:
                edit.set(id, {"name": (name := free_name(name, {other for _, other in names}))})
            names.add((role, name))
    for edge in clip.ordered_edges():
        if edge.source.node in ids and edge.target.node in ids:
            source, target = (Socket(ids[end.node], end.handle) for end in (edge.source, edge.target))
            record = edge.record | {"source": source.node, "target": target.node}
            edit.replace(None, Edge(record | {"id": f"e-{source}-{target}"}))
    return list(ids.values())


def _role(node: Node) -> str | None:
    kind = registry.get(node.type)
    return kind.role if kind else None
