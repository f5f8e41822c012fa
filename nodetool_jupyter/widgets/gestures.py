"""What the mouse and the keyboard do on the canvas, as edits."""

from ..core.errors import EditError
from ..core.types import fits
from ..core.values import Json
from ..graph import clips
from ..graph.document import CONTROL_HANDLE, Socket
from ..graph.edit import Edit
from ..graph.layout import Box
from ..graph.nodetypes import NOTHING
from ..graph.ports import free_name, inputs_of, outputs_of
from ..graph.registry import registry
from ..nodes import links
from ..nodes.permissions import grant_typed_paths
from ..scripts.store import ScriptStore
from . import arranging, fields
from .scene import Scene

LABELS = {
    "add": "Add node",
    "connect": "Connect",
    "disconnect": "Disconnect",
    "splice": "Insert node",
    "delete": "Delete",
    "move": "Move",
    "resize": "Resize",
    "paste": "Paste",
    "duplicate": "Duplicate",
    "rename": "Rename",
    "bypass": "Bypass",
    "group": "Group",
    "tidy": "Tidy",
    "set": "Edit value",
    "reset": "Reset value",
    "add_input": "Add input",
}
_KEEPS_LAYOUT_AUTOMATIC = ("set", "reset", "add_input", "rename", "bypass")
_DUPLICATE_OFFSET = 40


def apply_gesture(edit: Edit, scene: Scene, action: str, request: Json) -> list[str]:
    """Gives the ids of the nodes that it added."""
    named = [*request.get("nodes", ()), *request.get("positions", ()), *filter(None, [request.get("node")])]
    for id in (*named, *(request[end][0] for end in ("from", "to") if request.get(end))):
        if id not in edit.graph.nodes and id in scene.graph.nodes:
            raise EditError(f"The agent is still working on {id!r}. It can be edited once the agent is done.")
        edit.node(id)
    added = _structure(edit, scene, action, request)
    if not added:
        _details(edit, scene, action, request)
    if edit.commands and action not in _KEEPS_LAYOUT_AUTOMATIC:
        arranging.keep_arrangement(edit, scene)
    return added


def _structure(edit: Edit, scene: Scene, action: str, request: Json) -> list[str]:
    match action:
        case "add":
            return [_add(edit, scene, request)]
        case "paste":
            return clips.paste(edit, request["text"], (request["x"], request["y"]))
        case "duplicate":
            boxes = [scene.boxes[id] for id in request["nodes"]]
            below = min(box.x for box in boxes) + _DUPLICATE_OFFSET, max(box.y + box.height for box in boxes)
            return clips.paste(edit, scene.copied(request["nodes"]), below)
        case "group":
            return [arranging.group(edit, scene, request["nodes"])]
        case "connect":
            _connect(edit, Socket(*request["from"]), *request["to"])
        case "disconnect":
            edit.disconnect(None, Socket(request["node"], request["name"]))
        case "splice" if edge := edit.graph.edges.get(float(request["edge"])):
            arranging.move(edit, scene, request["positions"])
            edit.splice(request["node"], edge.source, edge.target, None, None)
        case "delete":
            _delete(edit, scene, request["nodes"], request["edges"])
    return []


def _details(edit: Edit, scene: Scene, action: str, request: Json) -> None:
    match action:
        case "move":
            arranging.move(edit, scene, request["positions"])
        case "resize":
            arranging.resize(edit, scene, request["node"], Box(*(request[name] for name in Box._fields)))
        case "tidy":
            arranging.tidy(edit, scene)
        case "rename":
            node = edit.node(request["node"])
            if (kind := registry.get(node.type)) and kind.function is None:
                edit.set(node.id, {"headline": request["text"]})
            else:
                edit.replace(node, node.with_entry("ui_properties", "title", request["text"].strip()))
        case "bypass":
            nodes = [edit.node(id) for id in request["nodes"]]
            bypassed = not all(node.bypassed for node in nodes)
            for node in nodes:
                edit.replace(node, node.with_entry("ui_properties", "bypassed", bypassed))
        case "set" | "reset":
            _set_field(edit, request["node"], request["name"], request.get("text"))
        case "add_input":
            if request["name"] in inputs_of(edit.graph, edit.node(request["node"])):
                raise EditError(f"There is already an input {request['name']!r}.")
            edit.set(request["node"], {request["name"]: ""})


def _add(edit: Edit, scene: Scene, request: Json) -> str:
    """With `from` or `to`, a wire was dropped on the canvas, and the new node takes its loose end."""
    type_name, kind = request["type"], registry.get(request["type"])
    title = kind.title if kind else type_name.removeprefix(links.SCRIPT_PREFIX)
    links.add_node(ScriptStore(), edit, type_name, id := free_name(title, scene.graph.nodes.keys() | edit.graph.nodes))
    edit.set(id, kind.starting_values if kind else {})
    edit.move(id, request["x"], request["y"])
    if request.get("from"):
        given, inputs = edit.output(source := Socket(*request["from"])).type, inputs_of(edit.graph, edit.node(id))
        free = [port for port in inputs.values() if port.wirable and not port.setting and fits(given, port.type)]
        _connect(edit, source, id, min(free, key=lambda port: not port.required).name if free else None)
    elif request.get("to"):
        target, name = request["to"]
        wanted, outputs = edit.input(Socket(target, name or "new")).type, outputs_of(edit.graph, edit.node(id))
        output = next((port.name for port in outputs.values() if fits(port.type, wanted)), None)
        _connect(edit, Socket(id, output), target, name)
    return id


def _connect(edit: Edit, source: Socket, target: str, handle: str | None) -> None:
    """With no handle, the node gets a new input."""
    if source.handle != CONTROL_HANDLE:
        handle = handle or free_name(source.node, inputs_of(edit.graph, edit.node(target)))
    edit.connect(source, Socket(target, handle))


def _delete(edit: Edit, scene: Scene, nodes: list[str], edges: list[str]) -> None:
    for key in edges:
        if edge := edit.graph.edges.get(float(key)):
            edit.replace(edge, None)
    for id in nodes:
        for member in arranging.members_of(edit, id) if id in scene.groups else ():
            arranging.set_parent(edit, member, None, *scene.boxes[member][:2])
        edit.remove(id)


def _set_field(edit: Edit, id: str, name: str, text: str | None) -> None:
    port = fields.port_of(edit.graph, edit.node(id), name)
    value = NOTHING if text is None else fields.read(port, text)
    if port is fields.OUTPUTS:
        edit.set(id, {name: {} if value is NOTHING else value})
    elif value is NOTHING:
        edit.reset(id, name)
    else:
        edit.set(id, {name: value})
        grant_typed_paths(edit.node(id), {name: value})
