"""Edits written as JSON, as the agent sends them."""

from collections.abc import Callable, Iterable

from ..core.errors import EditError, NodetoolError
from ..core.values import Json
from ..core.wording import suggest
from .edit import Edit

# The required and the optional keys of each op.
OPS = {
    "add": (("id", "type"), ("properties",)),
    "set": (("id", "properties"), ()),
    "reset": (("id", "name"), ()),
    "connect": (("from", "to"), ()),
    "disconnect": (("to",), ("from",)),
    "insert": (("id", "type", "from", "to"), ("properties", "input", "output")),
    "remove": (("id",), ()),
}


Adder = Callable[[Edit, str, str], None]


def apply_ops(edit: Edit, ops: Iterable[Json], add: Adder = Edit.add) -> None:
    """`add` makes a node from a type name and an id."""
    for index, op in enumerate(ops):
        try:
            apply_op(edit, op, add)
        except NodetoolError as error:
            raise EditError(f"ops[{index}] ({op.get('op')}): {error} No op was applied.") from None


def apply_op(edit: Edit, op: Json, add: Adder) -> None:
    _check_keys(op)
    match op["op"]:
        case "add" | "insert":
            add(edit, op["type"], op["id"])
            edit.set(op["id"], op.get("properties", {}))
            if op["op"] == "insert":
                source, target = edit.socket(op["from"]), edit.socket(op["to"])
                edit.splice(op["id"], source, target, op.get("input"), op.get("output"))
        case "set":
            edit.node(op["id"])
            edit.set(op["id"], op["properties"])
        case "reset":
            edit.reset(op["id"], op["name"])
        case "connect":
            edit.connect(edit.socket(op["from"]), edit.socket(op["to"]))
        case "disconnect":
            edit.disconnect(edit.socket(op["from"]) if "from" in op else None, edit.socket(op["to"]))
        case "remove":
            edit.remove(op["id"])


def _check_keys(op: Json) -> None:
    name = op.get("op")
    if name not in OPS:
        raise EditError(f"There is no op {name!r}. {suggest(str(name), OPS, 'ops')}")
    required, optional = OPS[name]
    if missing := [key for key in required if key not in op]:
        raise EditError(f"It needs {', '.join(map(repr, missing))}.")
    if unknown := [key for key in op if key not in ("op", *required, *optional)]:
        raise EditError(f"It takes no {unknown[0]!r}. {suggest(unknown[0], (*required, *optional), 'keys')}")
