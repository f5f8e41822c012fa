"""Constants: values stored in the workflow."""

import datetime
from typing import Any

from ..core.errors import NodetoolError
from ..core.refs import MEDIA, REFS
from ..core.types import INT, DataType
from ..graph.nodetypes import Habits, NodeType, Port, ports
from ..media.taking import fixed


def _value(value: Any) -> Any:
    return value


def _constant(name: str, type_name: str, default: Any) -> NodeType:
    kind = DataType(type_name, python=REFS.get(type_name))
    return NodeType(
        f"nodetool.constant.{name}",
        name,
        f"A constant of type {kind}.",
        fixed if type_name in MEDIA else _value,
        inputs=ports(Port("value", kind, default, setting=True, editor="text" if type_name == "str" else None)),
        outputs=ports(Port("output", kind)),
        summary="value",
        category="Constants",
        habits=Habits(is_constant=True),
    )


def _date(year: int, month: int, day: int) -> dict[str, int]:
    try:
        datetime.date(year, month, day)
    except (ValueError, OverflowError) as error:
        raise NodetoolError(f"{year}-{month}-{day} is not a date: {error}.") from None
    return {"year": year, "month": month, "day": day}


TYPES = [
    _constant("String", "str", ""),
    _constant("Integer", "int", 0),
    _constant("Float", "float", 0.0),
    _constant("Bool", "bool", False),
    _constant("List", "list", []),
    _constant("Dict", "dict", {}),
    _constant("Image", "image", None),
    _constant("Audio", "audio", None),
    _constant("Video", "video", None),
    NodeType(
        "nodetool.constant.Date",
        "Date",
        "A constant date, as {year, month, day}.",
        _date,
        inputs=ports(Port("year", INT, 1900), Port("month", INT, 1), Port("day", INT, 1)),
        outputs=ports(Port("output", DataType("dict"))),
        category="Constants",
        habits=Habits(is_constant=True),
    ),
]
