"""Python values as a workflow file holds them."""

import dataclasses
import numbers
from collections.abc import Mapping
from pathlib import PurePath
from typing import Any, Literal, NoReturn

from ..core.conversion import converter_for
from ..core.errors import EditError
from ..core.hints import type_from_hint
from ..core.model_classes import generate_schema, is_model_class, requires_pydantic_schema
from ..core.refs import MEDIA
from ..core.schemas import check_schema
from ..core.subschemas import inline_references
from ..core.types import DataType, infer_type, parse_type
from ..core.values import Json, is_series, simplify, to_json
from ..core.wording import brief
from .nodetypes import Port

# These mean the same in their JSON form, whatever port they go to.
_HARMLESS = (tuple, range, Mapping, PurePath, numbers.Real, str)
_SCHEMA_KEYWORDS = {"type", "anyOf", "oneOf", "allOf", "enum", "const", "$ref", "title", "description"}


def storable(node: str, port: Port, value: Any) -> Any:
    """The value as JSON. One that would reach the node as something else, such as a date as text, is refused."""
    restored, value = _restored_classes(port.type), _with_refs(port.type, value)

    def other(item: Any) -> Any:
        if type(item) is float:
            raise ValueError(f"JSON has no {item}")
        is_scalar = getattr(item, "ndim", None) == 0 and item.dtype.kind == "b"
        fills_list = port.type.name == "list" and getattr(item, "ndim", None) == 1
        if dataclasses.is_dataclass(item) and isinstance(item, restored):
            return _plain_fields(item)
        if fills_list and is_series(item):
            return item.tolist()
        if isinstance(item, _HARMLESS + restored) or is_scalar or fills_list:
            return simplify(item)
        raise TypeError(f"it would not come back as the {type(item).__name__} that it is")

    try:
        return to_json(value, other, _refuse_key)
    except (TypeError, ValueError) as error:
        advice = "Pass it to run() through an input node, or make it in a Python node."
        raise EditError(f"{node}.{port.name}: A workflow file cannot hold this value: {error}. {advice}") from None


def _with_refs(kind: DataType, value: Any) -> Any:
    """For a media port, a path, bytes, a PIL image or an array becomes a ref."""
    if kind.name == "list":
        is_many = isinstance(value, list | tuple) and kind.item.name in MEDIA
        return [_with_refs(kind.item, item) for item in value] if is_many else _with_refs(kind.item, value)
    if kind.name in MEDIA and isinstance(value, str | PurePath):
        return MEDIA[kind.name](uri=str(value))
    is_given = value is not None and not isinstance(value, Mapping | list | numbers.Number)
    return MEDIA[kind.name].of(value) if kind.name in MEDIA and is_given else value


def declared_outputs(node: str, outputs: Any) -> Json:
    """`dynamic_outputs` from `{name: type}`, or from a model class, whose fields are then the outputs.

    A type is a Python hint, its name as text, a list of choices, or a JSON Schema.
    """
    try:
        if is_model_class(outputs):
            outputs = _generate_field_schemas(outputs)
        if not isinstance(outputs, Mapping) or not all(isinstance(name, str) and name for name in outputs):
            raise TypeError('It takes names and types, such as {"city": str, "mood": ["good", "bad"]}.')
        return {name: to_json(_parse_output_type(declared).to_metadata()) for name, declared in outputs.items()}
    except (TypeError, ValueError) as error:
        raise EditError(f"{node}.outputs: {error}") from None


def _generate_field_schemas(cls: type) -> Json:
    schema = generate_schema(cls)
    if not schema.get("properties"):
        raise TypeError(f'{cls.__name__} has no fields. Name its output, as in {{"result": {cls.__name__}}}.')
    definitions = {"$defs": schema.get("$defs", {})}
    return {name: inline_references(member | definitions) for name, member in schema["properties"].items()}


def _parse_output_type(declared: Any) -> DataType:
    if isinstance(declared, str):
        return parse_type(declared)
    if isinstance(declared, list | tuple):
        if any(map(requires_pydantic_schema, declared)):
            raise TypeError("A list holds choices. For several instances of a class, write list[Class].")
        return type_from_hint(Literal[tuple(declared)])
    if requires_pydantic_schema(declared):
        schema = generate_schema(declared)
    elif isinstance(declared, dict) and declared:
        if not declared.keys() & _SCHEMA_KEYWORDS:
            raise TypeError(f"{brief(declared)} is not a JSON Schema. For nested fields, use a pydantic model.")
        schema = declared
    else:
        return type_from_hint(declared)
    check_schema(schema)
    return dataclasses.replace(infer_type(schema), json_schema=schema)


def _refuse_key(key: object) -> NoReturn:
    raise TypeError(f"the key {key!r} would come back as text")


def _plain_fields(instance: Any) -> Any:
    """A dataclass is made again from its fields as JSON holds them, with no conversion."""
    fields = simplify(instance)
    for name, value in fields.items():
        if to_json(value, key=_refuse_key) != value:
            raise TypeError(f"its field {name!r} would not come back as the {type(value).__name__} that it is")
    return fields


def _restored_classes(kind: DataType) -> tuple[type, ...]:
    """The classes that the port's type hint makes again from JSON. A DataFrame would lose its dtypes and index."""
    own = (kind.python,) if kind.python and kind.name != "dataframe" and converter_for(kind) else ()
    return own + (_restored_classes(kind.item) if kind.name == "list" else ())
