"""A node as the canvas draws it. The sizes here follow js/src/widgets/editor/card.css."""

from ..core.masking import known_secrets
from ..core.refs import REFS, Color, MediaRef, ModelRef
from ..core.types import DataType
from ..core.values import Json
from ..graph.document import CONTROL_HANDLE, Graph, Node, is_number
from ..graph.layout import Size
from ..graph.nodetypes import NodeType, Port
from ..graph.ports import inputs_of, outputs_of, public_name
from ..graph.registry import registry
from .fields import OUTPUTS, field_of, show
from .synced import sendable

_WIDTH = 200
_NOTE_SIZE = 320, 160
HEADER = 44
ROW = 22
_SUMMARY_LINE = 16
_CHARACTERS_IN_A_LINE = 28
_ROOM_FOR_TEXT, _ROOM_FOR_A_PICTURE = 64, 152


types_shown: dict[str, DataType] = {}
"""Each type that a port on a canvas has had, by its text."""


def _port_row(port: Port) -> Json:
    types_shown[text := str(port.type)] = port.type
    return {"name": port.name, "type": text}


def card_of(graph: Graph, node: Node) -> Json:
    """What does not apply is left out, since a large graph sends many of these. The inspector asks for the rest."""
    kind = registry.get(node.type)
    wired = {str(edge.target.handle) for edge in graph.edges_into(node.id)}
    ports, role = inputs_of(graph, node), kind.role if kind else "unknown"
    inputs = [
        _port_row(port) | ({} if name in wired else {"text": _glimpse(node, port, 80)})
        for name, port in ports.items()
        if name in wired or not port.setting
    ]
    outputs = [_port_row(port) for port in outputs_of(graph, node).values()]
    outputs += [{"name": CONTROL_HANDLE, "type": "tools"}] * bool(kind and kind.controls)
    # An edge to a port that does not exist still needs somewhere to end, so that it can be seen and removed.
    leaving = () if kind and kind.any_output_name else graph.edges_from(node.id)
    loose_outputs = {str(edge.source.handle) for edge in leaving} - {output["name"] for output in outputs}
    inputs += [{"name": n, "type": "tools" if n == CONTROL_HANDLE else "missing"} for n in sorted(wired - ports.keys())]
    is_note = role in ("comment", "group")
    summary = ports.get(kind.summary) if kind and kind.summary and kind.summary not in wired else None
    card = {
        "type": node.type,
        "role": role,
        "title": sendable(_title(node, kind), 200),
        "label": kind.title if kind else node.type,
        "inputs": inputs,
        "outputs": outputs + [{"name": name, "type": "missing"} for name in sorted(loose_outputs)],
        "width": _stored_length(node, "width") or (_NOTE_SIZE[0] if is_note else _WIDTH),
    }
    optional = {
        "summary": summary and (_text(node, summary, 20_000) if is_note else _glimpse(node, summary, 300)),
        "takesNewInputs": kind and kind.open_inputs and not kind.find_inputs,
        "pictures": role == "preview" or [output["type"] for output in outputs] == ["image"],
        "bypassed": node.bypassed,
        "parent": node.record.get("parent_id") and str(node.record["parent_id"]),
    }
    card |= {name: value for name, value in optional.items() if value}
    return card | {"height": (_stored_length(node, "height") or _NOTE_SIZE[1]) if is_note else _height(card)}


def _text(node: Node, port: Port, limit: int) -> str:
    return sendable(
        known_secrets.replace_whole(show(port, node.properties.get(port.name, port.default)))[:limit], limit
    )


def _glimpse(node: Node, port: Port, limit: int) -> str:
    """A ref by what names it, and text without its blank lines and indents."""
    value = node.properties.get(port.name, port.default)
    if isinstance(value, dict) and issubclass(REFS.get(str(value.get("type")), dict), MediaRef | ModelRef | Color):
        name = next(filter(None, map(value.get, ("value", "id", "profile", "uri"))), None)
        return sendable(str(name or "stored" * MediaRef.holds_media(value)), limit)
    text = _text(node, port, limit)
    return "" if text == "null" else "\n".join(filter(None, map(str.strip, text.splitlines())))


def fields_of(graph: Graph, node: Node) -> list[Json]:
    kind, edges = registry.get(node.type), graph.edges_into(node.id)
    ports = [*inputs_of(graph, node).values(), *[OUTPUTS] * bool(kind and kind.declares_outputs)]
    sources = {port.name: [str(edge.source) for edge in edges if edge.target.handle == port.name] for port in ports}
    return [field_of(node, port) | {"from": ", ".join(sources[port.name]) or None} for port in ports]


def _stored_length(node: Node, name: str) -> float | None:
    length = node.ui(name)
    return min(max(length, 120 if name == "width" else 40), 10_000) if is_number(length) else None


def _title(node: Node, kind: NodeType | None) -> str:
    if kind and kind.function is None:
        return str(node.properties.get("headline") or "")
    if isinstance(title := node.ui("title"), str) and title:
        return title
    name = public_name(node)
    is_generated = name == node.id and (name.isdecimal() or (len(name) == 36 and name.count("-") == 4))
    return (kind.title if kind else node.type.rpartition(".")[2]) if is_generated else name


def _height(card: Json) -> float:
    """The room that a card needs, with a short result under it."""
    rows = len(card["inputs"]) + ("takesNewInputs" in card)
    rows += len(card["outputs"]) if [output["name"] for output in card["outputs"]] != ["output"] else 0
    summary = card.get("summary", "")
    lines = min(3, summary.count("\n") + 1 + len(summary) // _CHARACTERS_IN_A_LINE) if summary else 0
    return HEADER + rows * ROW + lines * _SUMMARY_LINE + room_for_a_result(card)


def room_for_a_result(card: Json) -> int:
    return _ROOM_FOR_A_PICTURE if "pictures" in card else _ROOM_FOR_TEXT


def size_of(card: Json) -> Size:
    return card["width"], card["height"]


def palette_entry(kind: NodeType) -> Json:
    return {
        "title": kind.title,
        "category": kind.category,
        "help": sendable(kind.help, 2000),
        "listed": kind.listed,
    }
