"""Inputs: the values that `run` takes by name."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..core.base_directory import is_anchored
from ..core.errors import NodetoolError
from ..core.refs import MEDIA, REFS, Message
from ..core.types import ANY, BOOL, FLOAT, INT, STR, DataType, parse_type
from ..core.values import Json
from ..engine.tasks import Task
from ..graph.document import Node
from ..graph.nodetypes import Finding, NodeContext, NodeType, Port, ports
from ..graph.topology import reached_from
from ..media.refs import file_named_by
from ..media.taking import fixed
from .permissions import select_start_directory

_NAME = Port("name", STR, "", setting=True, wirable=False, help="The name under which run() takes it.")
_DESCRIPTION = Port("description", STR, "", setting=True, wirable=False)
_STRINGS = parse_type("list[str]")


def _pass_on(context: NodeContext, /, value: Any, **_: Any) -> Any:
    return value


def _path(context: NodeContext, /, value: Any, **_: Any) -> Any:
    """The user's functions open a path from the working directory, so they get an absolute one if that differs."""
    if not (isinstance(value, str) and (path := file_named_by(value))) or is_anchored(path):
        return value
    if not (isinstance(context, Task) and _may_reach_function(context)):
        return value
    directory = select_start_directory(context, value, path, "value")
    return value if directory in (Path(), Path.cwd()) else str(directory / path)


def _may_reach_function(task: Task) -> bool:
    execution = task.surroundings
    functions = (
        one for one in execution.tasks if any(kind.own_defaults for kind in (one.step.kind, *one.step.habits.inner))
    )
    if task in reached_from(functions, lambda one: [execution.tasks[index] for index in one.step.sources]):
        return True
    return execution.owner is not None and _may_reach_function(execution.owner)


def _media(context: NodeContext, /, value: Any, **_: Any) -> Any:
    return fixed(value)


def _text(context: NodeContext, /, value: str, max_length: int, **_: Any) -> str:
    if 0 < max_length < len(value):
        raise NodetoolError(f"The text has {len(value):,} characters, and max_length is {max_length:,}.")
    return value


def _number(context: NodeContext, /, value: float, min: float | None, max: float | None, **_: Any) -> float:
    if min is not None and value < min:
        context.note(f"{value} is below the minimum, so {min} was used.")
        return min
    if max is not None and value > max:
        context.note(f"{value} is above the maximum, so {max} was used.")
        return max
    return value


def _check_range(node: Node, wired: set[str]) -> Iterator[Finding]:
    low, high = node.properties.get("min"), node.properties.get("max")
    if isinstance(low, int | float) and isinstance(high, int | float) and low > high:
        yield Finding("error", "invalid_value", "min", f"{low} is above max, {high}.", "Swap or reset them.")


def _selected(context: NodeContext, /, value: str, options: list[str], **_: Any) -> str:
    if options and value not in options:
        raise NodetoolError(f"{value!r} is not offered. The options are: {', '.join(options)}.")
    return value


def _input(
    name: str,
    title: str,
    kind: DataType,
    default: Any,
    *settings: Port,
    function: Callable[..., Any] = _pass_on,
) -> NodeType:
    value = Port("value", kind, default, setting=True, help="Used when run() is not given this input.")
    return NodeType(
        f"nodetool.input.{name}Input",
        f"{title} input",
        f"A workflow parameter of type {kind}.",
        function,
        inputs=ports(_NAME, value, *(replace(port, setting=True) for port in settings), _DESCRIPTION),
        outputs=ports(Port("output", kind)),
        role="input",
        takes_context=True,
        any_output_name=True,
        summary="value",
        category="Inputs",
    )


def _number_input(name: str, kind: DataType) -> NodeType:
    limits = (
        Port(end, replace(kind, optional=True), None, help="Values beyond it are clamped.") for end in ("min", "max")
    )
    return replace(_input(name, name, kind, 0, *limits, function=_number), check=_check_range)


def _path_input(name: str, title: str, kind: DataType) -> NodeType:
    plain = _input(name, title, kind, "", function=_path)
    return replace(plain, inputs={**plain.inputs, "value": replace(plain.inputs["value"], is_path=True)})


def _ref_input(name: str, title: str, type_name: str) -> NodeType:
    function = _media if type_name in MEDIA else _pass_on
    return _input(name, title, DataType(type_name, python=REFS[type_name]), None, function=function)


def _take_apart(value: Message | None) -> Json:
    message = Message(value)
    parts = message.content if isinstance(message.content, list) else [{"text": message.content}]

    def first(key: str) -> Any:
        return next((part[key] for part in parts if isinstance(part, dict) and part.get(key)), None)

    texts = [part["text"] for part in parts if isinstance(part, dict) and part.get("text")]
    model = {"type": "language_model", "provider": message.get("provider"), "id": message.get("model")}
    return {
        "id": message.id,
        "thread_id": message.thread_id,
        "role": message.role,
        "text": "\n".join(texts),
        "image": first("image"),
        "audio": first("audio"),
        "model": model if model["id"] else None,
    }


# Older files hold a folder as an object.
_PATH = DataType("union", (STR, DataType("dict")))
_OBJECT = _input("Object", "Object", ANY, None)

TYPES = [
    _input(
        "String",
        "Text",
        STR,
        "",
        Port("max_length", INT, 0, help="Longer text fails the run. 0 means no limit."),
        Port("line_mode", STR, "single_line"),
        function=_text,
    ),
    _number_input("Integer", INT),
    _number_input("Float", FLOAT),
    _input("Boolean", "Boolean", BOOL, False),
    _input(
        "Select",
        "Select",
        STR,
        "",
        Port("options", _STRINGS, []),
        Port("enum_type_name", STR, ""),
        function=_selected,
    ),
    _input("StringList", "String list", _STRINGS, []),
    _input("TextList", "Text list", _STRINGS, []),
    _path_input("FilePath", "File path", STR),
    _path_input("FolderPath", "Folder path", _PATH),
    _ref_input("Dataframe", "Dataframe", "dataframe"),
    _ref_input("Image", "Image", "image"),
    _ref_input("Audio", "Audio", "audio"),
    _ref_input("Video", "Video", "video"),
    _ref_input("Document", "Document", "document"),
    _ref_input("LanguageModel", "Language model", "language_model"),
    _ref_input("Color", "Color", "color"),
    _ref_input("ImageSize", "Image size", "image_size"),
    _ref_input("Message", "Message", "message"),
    replace(_OBJECT, name="notebook.input.ObjectInput", help="A workflow parameter that takes any Python object."),
    replace(_OBJECT, name="test.Input", title="Input", listed=False),
    NodeType(
        "nodetool.input.MessageDeconstructor",
        "Message parts",
        "Takes a chat message apart.",
        _take_apart,
        inputs=ports(Port("value", DataType("message"), None)),
        outputs=ports(
            *(Port(name, STR) for name in ("id", "thread_id", "role", "text")),
            *(Port(name, DataType(name)) for name in ("image", "audio")),
            Port("model", DataType("language_model")),
        ),
        by_handle=True,
        category="Inputs",
    ),
]
