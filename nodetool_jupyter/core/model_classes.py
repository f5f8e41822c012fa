"""Pydantic models and dataclasses: their JSON Schemas, and instances from JSON values.

pydantic is slow to import, so each function imports it when it is needed.
"""

import contextlib
import dataclasses
import functools
import json
import types
import typing
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .subschemas import inline_references, map_subschemas, omit_keywords
from .values import Json

_JSON_CLASSES = (str, int, float, bool, list, dict, types.NoneType, object, Any)


def is_model_class(hint: Any) -> bool:
    return isinstance(hint, type) and (dataclasses.is_dataclass(hint) or hasattr(hint, "model_json_schema"))


def is_pydantic_metadata(item: Any) -> bool:
    """Whether an item of `Annotated` is a `Field` or a constraint, such as the one in `PositiveInt`."""
    return type(item).__module__ in ("pydantic.fields", "pydantic.types", "annotated_types")


def requires_pydantic_schema(hint: Any) -> bool:
    """Whether it has a model class or pydantic metadata, also in a container, a union, a TypedDict or an alias."""
    pending = [hint]
    visited: list[Any] = []
    while pending:
        if is_model_class(current := pending.pop()) or is_pydantic_metadata(current):
            return True
        if not any(current is other for other in visited):
            visited.append(current)
            pending += [typing.get_origin(current), *typing.get_args(current)]
            with contextlib.suppress(NameError):
                if isinstance(current, typing.TypeAliasType):
                    pending.append(current.__value__)
                elif typing.is_typeddict(current):
                    pending += current.__annotations__.values()
    return False


def generate_schema(hint: Any) -> Json:
    """It has `$ref` only if a class is recursive. Raises TypeError if a field has no JSON form."""
    import pydantic

    def simplify(part: Json) -> Json:
        # A discriminator's mapping refers to the definitions. Its alternatives exclude each other anyway.
        simplified = omit_keywords(part, "const", "discriminator", "oneOf")
        if "oneOf" in part:
            simplified["anyOf"] = part["oneOf"]
        return simplified | ({"enum": [part["const"]]} if "const" in part else {})

    try:
        schema = pydantic.TypeAdapter(hint).json_schema()
    except (pydantic.PydanticUserError, NameError) as error:
        raise TypeError(f"{hint} has no JSON Schema: {str(error).splitlines()[0]}") from None
    return inline_references(map_subschemas(schema, simplify))


def create_validator(hint: Any) -> Callable[[Any], Any] | None:
    """A function that converts a value to `hint`, or None if pydantic does not support `hint`."""
    import pydantic

    try:
        adapter = pydantic.TypeAdapter(hint)
    except pydantic.PydanticUserError:
        return None

    def validate(value: Any) -> Any:
        try:
            return adapter.validate_python(value)
        except pydantic.ValidationError:
            # A strict model takes a date or an enum as a string only from JSON.
            with contextlib.suppress(TypeError, ValueError):
                return adapter.validate_json(json.dumps(value))
            raise

    return validate


def _is_json_hint(hint: Any) -> bool:
    origin = typing.get_origin(hint)
    if origin in (list, dict, typing.Union):
        return all(map(_is_json_hint, typing.get_args(hint)))
    return origin is typing.Literal or hint in _JSON_CLASSES


@functools.lru_cache(maxsize=256)
def _create_field_validators(cls: type) -> dict[str, Callable[[Any], Any]]:
    """A dataclass does not enforce its hints, so a field that JSON can hold is neither coerced nor checked."""
    try:
        hints = typing.get_type_hints(cls)
    except NameError:
        return {}
    # A workflow file stores an instance only with a string in a Path field, and must restore it unchanged.
    converted = {name: hint for name, hint in hints.items() if not _is_json_hint(hint) and hint is not Path}
    validators = {name: create_validator(hint) for name, hint in converted.items()}
    return {name: validate for name, validate in validators.items() if validate}


def instantiate_dataclass(cls: type, fields: Json) -> Any:
    """Nested classes, enums and dates become instances too."""
    validators = _create_field_validators(cls)
    converted = {
        name: validators[name](value) for name, value in fields.items() if name in validators and value is not None
    }
    return cls(**fields | converted)
