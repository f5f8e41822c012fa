"""Where nodes are: moving, groups, resizing and the tidy layout."""

from collections.abc import Collection

from ..core.errors import EditError
from ..core.values import Json
from ..graph import layout
from ..graph.edit import Edit
from ..graph.layout import Box
from ..graph.ports import free_name
from ..graph.topology import successors_of
from .scene import Scene, origin_of

GROUP = "nodetool.workflows.base_node.Group"

_MARGIN, _HEADING = 24, 44


def put_at(edit: Edit, id: str, x: float, y: float) -> None:
    left, top = origin_of(edit.graph, edit.node(id))
    edit.move(id, x - left, y - top)


def set_parent(edit: Edit, id: str, group: str | None, x: float, y: float) -> None:
    node = edit.node(id)
    if (node.record.get("parent_id") or None) != group:
        edit.replace(node, node.with_fields(parent_id=group))
    put_at(edit, id, x, y)


def move(edit: Edit, scene: Scene, positions: Json) -> None:
    """A node that is dropped inside a group joins it, and one that is dragged out leaves."""
    moved = {id: scene.boxes[id]._replace(**point) for id, point in positions.items() if id in scene.boxes}
    groups = {id: moved.get(id, scene.boxes[id]) for id in scene.groups if id in edit.graph.nodes}
    for id in sorted(positions, key=lambda id: id not in groups):
        point = positions[id]
        if id in groups or id not in moved:
            put_at(edit, id, **point)
        else:
            set_parent(edit, id, next((g for g, box in groups.items() if _holds(box, moved[id])), None), **point)


def _holds(group: Box, node: Box) -> bool:
    return (
        0 <= node.x + node.width / 2 - group.x <= group.width and 0 <= node.y + _HEADING / 2 - group.y <= group.height
    )


def _frame(edit: Edit, id: str, members: Collection[Box]) -> None:
    x, y = min(box.x for box in members) - _MARGIN, min(box.y for box in members) - _HEADING
    right, bottom = max(box.x + box.width for box in members), max(box.y + box.height for box in members)
    set_box(edit, id, Box(x, y, right + _MARGIN - x, bottom - y))


def set_box(edit: Edit, id: str, box: Box) -> None:
    put_at(edit, id, box.x, box.y)
    node = edit.node(id)
    size = {"width": round(box.width), "height": round(box.height)}
    edit.replace(node, node.with_fields(ui_properties=node.section("ui_properties") | size))


def members_of(edit: Edit, group: str) -> list[str]:
    return [id for id, node in edit.graph.nodes.items() if str(node.record.get("parent_id")) == group]


def resize(edit: Edit, scene: Scene, id: str, box: Box) -> None:
    set_box(edit, id, box)
    for member in members_of(edit, id):
        put_at(edit, member, *scene.boxes[member][:2])


def group(edit: Edit, scene: Scene, ids: list[str]) -> str:
    boxes = {id: scene.boxes[id] for id in ids if id not in scene.groups}
    if not boxes:
        raise EditError("Select the nodes to put in a group.")
    edit.add(GROUP, new := free_name("group", scene.graph.nodes), {"data": {"headline": "Group"}})
    _frame(edit, new, boxes.values())
    for id, box in boxes.items():
        set_parent(edit, id, new, box.x, box.y)
    return new


def tidy(edit: Edit, scene: Scene) -> None:
    sizes = {id: scene.boxes[id][2:] for id in successors_of(edit.graph) if id not in scene.groups}
    # The members of a group are laid out among themselves, and the group then as one node.
    inner = {
        group: members for group in scene.groups if (members := [m for m in members_of(edit, group) if m in sizes])
    }
    following, owner = successors_of(edit.graph), {m: group for group, members in inner.items() for m in members}
    for id, members in inner.items():
        places = layout.place({member: sizes[member] for member in members}, following, {})
        _frame(edit, id, [Box(*places[member], *sizes.pop(member)) for member in members])
        for member in members:
            put_at(edit, member, *places[member])
        sizes[id] = edit.node(id).ui("width"), edit.node(id).ui("height")
    outer: dict[str, list[str]] = {id: [] for id in sizes}
    for id, targets in following.items():
        source = owner.get(id, id)
        outer.get(source, []).extend(owner.get(t, t) for t in targets if owner.get(t, t) != source)
    for id, point in layout.place(sizes, outer, {}).items():
        put_at(edit, id, *point)


def keep_arrangement(edit: Edit, scene: Scene) -> None:
    """Once the user arranges anything, the picture is theirs: store what was only laid out."""
    for id, (x, y) in scene.automatic.items():
        if id in edit.graph.nodes and edit.graph.nodes[id].position is None:
            put_at(edit, id, x, y)
