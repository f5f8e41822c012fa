"""Inputs as the inspector's fields. Values travel as text, so the browser rounds no number."""

import json
from typing import Any

from ..core.errors import EditError
from ..core.types import DataType, short_type
from ..core.values import Json, to_display_json
from ..graph.document import Graph, Node, Socket, is_number
from ..graph.edit import Edit
from ..graph.nodetypes import NOTHING, Port
from ..graph.registry import registry
from ..nodes.generation import CAPABILITY_OF
from ..providers.capabilities import CAPABILITIES
from .synced import sendable

_MAX_EDITABLE_CHARACTERS = 100_000


OUTPUTS = Port(
    "outputs",
    DataType("dict"),
    {},
    wirable=False,
    setting=True,
    help='Such as {"city": "str", "mood": ["good", "bad"]}.',
)
"""Stands for the declared outputs of a node that has them."""

_CONTROLS = {"str": "line", "any": "line", "bool": "switch", "int": "number", "float": "number", "color": "color"}
_CONTROLS |= dict.fromkeys(CAPABILITIES.values(), "model")
_UPLOADED = ("image", "audio", "video", "document", "dataframe")


def port_of(graph: Graph, node: Node, name: str) -> Port:
    kind = registry.get(node.type)
    if name == OUTPUTS.name and kind and kind.declares_outputs:
        return OUTPUTS
    return Edit(graph).input(Socket(node.id, name))


def _control(port: Port) -> str:
    if port.editor:
        return port.editor
    if port.type.choices:
        return "choice"
    return (
        "lines" if port.type.name == "list" and port.type.item.name == "str" else _CONTROLS.get(port.type.name, "json")
    )


def _fits_lines(value: Any) -> bool:
    """Otherwise it is shown, and read, as JSON."""
    is_plain = isinstance(value, list) and all(
        isinstance(i, str) and i == i.strip() != "" and "\n" not in i for i in value
    )
    return is_plain and not _is_json_list("\n".join(value))


def _is_json_list(text: str) -> bool:
    return text.lstrip().startswith("[") and _parses(text)


def _is_plain_text(port: Port) -> bool:
    return port.editor is not None or (port.type.name == "str" and not port.type.choices)


def _parses(text: str) -> bool:
    try:
        json.loads(text)
    except ValueError, RecursionError:
        return False
    return True


def show(port: Port, value: Any) -> str:
    if value is NOTHING or (value is None and _is_plain_text(port)):
        return ""
    if _control(port) == "lines" and _fits_lines(value):
        return "\n".join(value)
    if port.editor == "text" and not isinstance(value, str):
        return _rich_text(value)
    if isinstance(value, str) and (_is_plain_text(port) or (_control(port) == "line" and not _parses(value))):
        return value
    return json.dumps(to_display_json(value), ensure_ascii=False)


def _rich_text(value: Any) -> str:
    """Comments in older files are a list of lines or a Lexical tree."""
    if isinstance(value, list):
        return "\n".join(map(_rich_text, value))
    if not isinstance(value, dict):
        return str(value)
    if "root" in value:
        return _rich_text(value["root"])
    joint = "\n\n" if value.get("type") in ("root", "list") else ""
    return str(value.get("text") or "") + joint.join(map(_rich_text, value.get("children") or ()))


def read(port: Port, text: str) -> Any:
    """The value that typed text stands for. `NOTHING` means the default."""
    if _is_plain_text(port):
        return text
    if not text.strip():
        return NOTHING
    if _control(port) == "lines" and not _is_json_list(text):
        return [line.strip() for line in text.splitlines() if line.strip()]
    try:
        if port.type.name in ("int", "float") and not port.type.choices:
            return int(text) if text.strip().lstrip("+-").isdecimal() else float(text)
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        if port.type.name in ("any", "union"):
            return text
        wanted = "a number" if _control(port) == "number" else f"JSON ({error})"
        raise EditError(f"{port.name} takes {port.type}, and this is not {wanted}.") from None


def field_of(node: Node, port: Port, value: Any = NOTHING) -> Json:
    """`value` is shown in place of the stored one."""
    stored = port.name in node.properties
    if port is OUTPUTS:
        value = {name: short_type(declared) for name, declared in node.section("dynamic_outputs").items()}
    text = show(port, node.properties.get(port.name, port.default) if value is NOTHING else value)
    locked = len(text) > _MAX_EDITABLE_CHARACTERS
    field = {
        "name": port.name,
        "type": str(port.type),
        "help": port.help,
        "control": "locked" if locked else _control(port),
        "choices": [show(port, choice) for choice in port.type.choices],
        "text": sendable(text, 200 if locked else _MAX_EDITABLE_CHARACTERS),
        "stored": stored,
        "wirable": port.wirable,
        "dynamic": port.dynamic,
        "uploads": port.is_path or (port.type.item if port.type.name == "list" else port.type).name in _UPLOADED,
    }
    if field["control"] == "model":
        field["purpose"] = CAPABILITY_OF.get(node.type, port.type.name)
    return field | _limits(node) if port.name == "value" else field


def _limits(node: Node) -> Json:
    """An input node's other properties say which values it takes."""
    low, high, options = (node.properties.get(name) for name in ("min", "max", "options"))
    if isinstance(options, list) and options:
        return {"control": "choice", "choices": [sendable(str(option), 1000) for option in options]}
    return {"range": [low, high]} if is_number(low) and is_number(high) else {}
