"""Giving a node each value in the form that its port asks for."""

import dataclasses
import decimal
import enum
import numbers
from collections.abc import Callable
from functools import partial
from pathlib import PurePath
from typing import Any

from .model_classes import create_validator, instantiate_dataclass, is_model_class
from .refs import MEDIA, Color, DataframeRef, Ref
from .types import DataType
from .values import frame_records, is_dataframe

Converter = Callable[[Any], Any]


def converter_for(kind: DataType, source: DataType | None = None) -> Converter | None:
    """None means that values pass as they are, which keeps the common case free."""
    cls = kind.python
    if kind.name == "list":
        return partial(_to_list, kind, converter_for(kind.item))
    if kind.name == "int" and cls in (None, int):
        return None if source and source.name == "int" else _to_int
    if kind.has_model_class:
        return _create_model_converter(kind)
    if cls is None or kind.name in MEDIA:  # Media is the work of engine/intake.py.
        return None
    if issubclass(cls, Ref):
        return partial(_to_ref, cls)
    if issubclass(cls, enum.Enum | PurePath):
        return lambda value: value if value is None else cls(value)
    if cls is decimal.Decimal:
        return _to_decimal
    if cls.__name__ == "frozendict":
        return lambda value: cls(value) if isinstance(value, dict) else value  # type: ignore[call-arg]
    if kind.name == "dataframe":
        return partial(_to_frame, cls)
    if hasattr(cls, "fromisoformat"):
        return lambda value: cls.fromisoformat(value) if isinstance(value, str) else value
    return None


def _create_model_converter(kind: DataType) -> Converter | None:
    cls = kind.python
    if isinstance(cls, type) and dataclasses.is_dataclass(cls):
        return lambda value: instantiate_dataclass(cls, value) if isinstance(value, dict) else value
    if (validate := create_validator(kind.to_hint())) is None:
        return None
    if getattr(cls, "__pydantic_root_model__", False):
        return lambda value: value if value is None else validate(value)
    json_classes = dict if is_model_class(cls) else (dict, list)
    return lambda value: validate(value) if isinstance(value, json_classes) else value


def _to_int(value: Any) -> Any:
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _to_decimal(value: Any) -> Any:
    """A float is converted by its shortest spelling, so 0.1 is Decimal("0.1")."""
    try:
        return decimal.Decimal(str(value)) if isinstance(value, str | int | float) else value
    except decimal.InvalidOperation:
        raise ValueError(f"{value!r} is not a valid Decimal") from None


def _to_list(kind: DataType, convert_item: Converter | None, value: Any) -> Any:
    if kind.item.name != "dataframe":
        if is_dataframe(value):
            value = frame_records(value)
        elif isinstance(value, dict) and value.get("type") == "dataframe":
            value = DataframeRef(value).records()
    is_item = kind.item.python and kind.item.name != "list" and isinstance(value, kind.item.python)
    if is_item or isinstance(value, str | bytes | dict | numbers.Number):
        value = [value]
    if not isinstance(value, list):
        return value
    if convert_item:
        value = [convert_item(item) for item in value]
    return kind.python(value) if kind.python in (tuple, set, frozenset) else value


def _to_ref(cls: type[Ref], value: Any) -> Any:
    if cls is Color and isinstance(value, str):
        return Color(value=value)
    return cls(value) if isinstance(value, dict) and not isinstance(value, cls) else value


def _to_frame(cls: type, value: Any) -> Any:
    if isinstance(value, dict) and value.get("type") == "dataframe":
        table = DataframeRef(value)
        return cls(list(table.data or ()), columns=table.names)
    return cls(value) if isinstance(value, list) else value
