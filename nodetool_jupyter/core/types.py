"""The types of ports: what may connect to what, and which values fit."""

import ast
import numbers
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import PurePath
from types import GenericAlias
from typing import Any, Literal, Union

from .model_classes import is_model_class
from .refs import MEDIA, REFS, MediaRef, is_media
from .values import Json, is_dataframe


@dataclass(frozen=True, slots=True)
class DataType:
    """A NodeTool type such as `str` or `list[image]`, or a Python class under its own name."""

    name: str
    args: tuple[DataType, ...] = ()
    optional: bool = False
    choices: tuple[Any, ...] = ()
    python: type | None = field(default=None, compare=False)
    json_schema: Json | None = field(default=None, hash=False)
    """Of a declared output, whose class a workflow file cannot import, or of a hint with pydantic metadata."""

    def __str__(self) -> str:
        if self.name == "union":
            return " | ".join(map(str, self.args))
        return f"{self.name}[{', '.join(map(str, self.args))}]" if self.args else self.name

    @property
    def item(self) -> DataType:
        """The type of a list's items."""
        return self.args[0] if self.args else ANY

    @property
    def media_ref(self) -> type[MediaRef] | None:
        """The class of the media that it is, or is a list of."""
        return MEDIA.get(self.name) or MEDIA.get(self.item.name)

    @property
    def is_raw_media(self) -> bool:
        """A Python type in which a function may take or give media."""
        return self.name in ("bytes", "ndarray") or (self.python is not None and issubclass(self.python, PurePath))

    @property
    def has_model_class(self) -> bool:
        """Whether it is, or contains, a pydantic model or a dataclass."""
        return is_model_class(self.python) or any(member.has_model_class for member in self.args)

    def to_hint(self) -> Any:
        hints = tuple(member.to_hint() for member in self.args)
        hint: Any = self.python or {"dict": dict}.get(self.name, Any)
        if self.choices and not self.python:
            hint = Literal[self.choices]
        elif self.name == "union":
            hint = Union[hints]  # noqa: UP007 - the members are computed
        elif hints and self.name in ("list", "dict"):
            hint = GenericAlias(list if self.name == "list" else dict, hints)
        return hint | None if self.optional else hint

    def to_metadata(self) -> Json:
        metadata = {"type": self.name, "type_args": [a.to_metadata() for a in self.args], "optional": self.optional}
        constraints = {"values": list(self.choices), "json_schema": self.json_schema}
        return metadata | {key: value for key, value in constraints.items() if value}


ANY = DataType("any")
STR = DataType("str")
INT = DataType("int")
FLOAT = DataType("float")
BOOL = DataType("bool")

_SYNONYMS = {"string": "str", "enum": "any", "integer": "int", "number": "float", "boolean": "bool"}
_SYNONYMS |= {"array": "list", "object": "any"}
_CLASSES: dict[str, type | tuple[type, ...]] = {
    "str": str,
    "int": numbers.Integral,
    "float": numbers.Real,
    "bytes": (bytes, bytearray),
    "dict": Mapping,
}
KNOWN_NAMES = ("any", "bool", "list", *_CLASSES, *REFS)


@lru_cache(maxsize=1024)
def parse_type(text: str) -> DataType:
    """Read a type string. Raises ValueError if it is not of the form `name` or `name[args]`."""

    def read(node: ast.expr) -> DataType:
        match node:
            case ast.Name(name):
                return DataType(_SYNONYMS.get(name, name))
            case ast.Subscript(base, ast.Tuple(args)):
                return replace(read(base), args=tuple(map(read, args)))
            case ast.Subscript(base, arg):
                return replace(read(base), args=(read(arg),))
            case ast.BinOp(left, ast.BitOr(), ast.Constant(None)):
                return replace(read(left), optional=True)
            case ast.BinOp(left, ast.BitOr(), right):
                return DataType("union", (read(left), read(right)))
        raise SyntaxError

    try:
        return read(ast.parse(text.strip(), mode="eval").body)
    except SyntaxError, RecursionError, MemoryError:
        raise ValueError(f"{text!r} is not a type. Types look like str, int or list[image].") from None


def type_from_metadata(metadata: object) -> DataType:
    """Read `{type, type_args, optional}` or a type string from a file. What is unreadable is `any`."""
    if isinstance(metadata, dict):
        base = type_from_metadata(metadata.get("type"))
        args = metadata.get("type_args")
        return replace(
            base,
            args=tuple(map(type_from_metadata, args)) if isinstance(args, list) and args else base.args,
            optional=base.optional or metadata.get("optional") is True,
            choices=tuple(choices) if isinstance(choices := metadata.get("values"), list) else (),
            json_schema=schema if isinstance(schema := metadata.get("json_schema"), dict) else None,
        )
    try:
        return parse_type(metadata) if isinstance(metadata, str) else ANY
    except ValueError:
        return ANY


def infer_type(schema: Any) -> DataType:
    """The port type of the values that fit a valid JSON Schema."""
    if not isinstance(schema, dict):
        return ANY
    if isinstance(names := schema.get("type"), list):
        return infer_type({"anyOf": [schema | {"type": name} for name in names]})
    if alternatives := schema.get("anyOf"):
        members = [member for member in alternatives if not isinstance(member, dict) or member.get("type") != "null"]
        kinds = set(map(infer_type, members))
        return replace(kinds.pop() if len(kinds) == 1 else ANY, optional=len(members) < len(alternatives))
    if names == "array":
        return DataType("list", (infer_type(schema.get("items")),))
    return DataType("dict" if names == "object" else _SYNONYMS.get(str(names), "any"))


def short_type(metadata: object) -> Any:
    """A file's type as people write it: its JSON Schema, its choices, or its name."""
    kind = type_from_metadata(metadata)
    return kind.json_schema or list(kind.choices) or str(kind) + " | None" * kind.optional


def fits(source: DataType, target: DataType) -> bool:
    """Whether an output of one type may feed an input of the other."""
    if "any" in (source.name, target.name):
        return True
    if source.json_schema and getattr(target.python, "__pydantic_root_model__", False):
        return True
    if source.name == "union":
        return any(fits(member, target) for member in source.args)
    if target.name == "union":
        return any(fits(source, member) for member in target.args)
    if target.name == "list":
        if source.name == "dataframe" and target.item.name == "dict":
            return True
        return fits(source.item if source.name == "list" else source, target.item) or fits(source, target.item)
    if source.name == target.name or (source.name, target.name) == ("int", "float"):
        return True
    if (source.name in MEDIA and target.is_raw_media) or (target.name in MEDIA and source.is_raw_media):
        return True
    if {source.name, target.name} - REFS.keys() == {"dict"}:
        return True
    if source.name == "dict" and is_model_class(target.python):
        return True
    if target.name == "dataframe" and source.name == "list":
        return fits(source.item, DataType("dict"))
    if source.python and target.python:
        return issubclass(source.python, target.python) or issubclass(target.python, source.python)
    return False


def accepts(kind: DataType, value: Any) -> bool:
    """Whether a stored or given value fits a type. Types that we cannot judge accept anything."""
    if value is None:
        return kind.optional or kind.name not in ("bool", "list", "union", *_CLASSES)
    if kind.python and kind.python.__module__ != "builtins" and isinstance(value, kind.python):
        return True
    if kind.choices:
        return value in kind.choices
    if kind.name == "union":
        return any(accepts(member, value) for member in kind.args)
    if kind.name == "list":
        if isinstance(value, list | tuple | set):
            return all(accepts(kind.item, item) for item in value)
        return hasattr(value, "tolist") or is_dataframe(value) or accepts(kind.item, value)
    if kind.name == "bool" or _is_bool(value):
        return _is_bool(value) and kind.name not in _CLASSES
    if kind.name == "int" and isinstance(value, float):
        return value.is_integer()
    if kind.name in REFS and isinstance(value, dict):
        return bool(value.get("type", kind.name) == kind.name)
    if kind.name in MEDIA:
        return not isinstance(value, numbers.Number | list)
    if (kind.is_raw_media and is_media(value)) or (kind.name == "color" and isinstance(value, str)):
        return True
    if kind.name in REFS:
        return not isinstance(value, str | numbers.Number)
    return isinstance(value, _CLASSES.get(kind.name, object))


def _is_bool(value: object) -> bool:
    # numpy's bool is no subclass of Python's.
    return type(value).__name__ in ("bool", "bool_")
