"""JSON Schemas as vendors take them, and answers checked against the schema that was really asked for."""

import contextlib
import json
from typing import Any

from ..core.errors import ProviderError
from ..core.schemas import check_schema, fault_in
from ..core.subschemas import LIST_KEYWORDS, MAPPING_KEYWORDS, inline_references, map_subschemas
from ..core.values import Json

_STRICT_KEYS = {
    *MAPPING_KEYWORDS,
    "type",
    "items",
    "anyOf",
    "enum",
    "const",
    "$ref",
    "required",
    "additionalProperties",
}
_STRICT_KEYS |= {"title", "description"}
_DECIDING_KEYS = {*_STRICT_KEYS, *LIST_KEYWORDS, "not", "if", "pattern", "minimum", "maximum", "patternProperties"}


def plain(schema: Json) -> Json:
    def simplify(part: Json) -> Json:
        kept = {k: v for k, v in part.items() if k not in ("$schema", "additionalProperties", "propertyNames", "const")}
        return kept | ({"enum": [part["const"]]} if "const" in part else {})

    return dict(map_subschemas(inline_references(schema, keep_recursion=False), simplify))


def strict(schema: Json) -> Json | None:
    """The closed form that vendors enforce token by token, or None if the schema has no such form."""
    fits = True

    def close(part: Json) -> Json:
        nonlocal fits
        fits &= part.keys() <= _STRICT_KEYS and bool(part.keys() & {"type", "anyOf", "$ref"})
        fits &= part.get("type") != "array" or "items" in part
        if part.get("type") != "object":
            return part
        names = part.get("properties", {}).keys()
        fits &= bool(names) and names == set(part.get("required", ())) and not part.get("additionalProperties")
        return part | {"additionalProperties": False}

    closed: Json = map_subschemas(schema, close)
    return closed if fits else None


def as_object(schema: Json) -> Json:
    """Vendors want an object at the top, so anything else is asked for as its `value`."""
    if schema.get("type") == "object":
        return schema
    shared: Json = {key: schema[key] for key in ("$defs", "definitions") if key in schema}
    inner = {key: value for key, value in schema.items() if key not in shared}
    return {"type": "object", "properties": {"value": inner}, "required": ["value"], **shared}


def instruction(schema: Json) -> str:
    return f"Answer with one JSON object that fits this JSON Schema, and with nothing else:\n{json.dumps(schema)}"


def require_valid(schema: Any) -> None:
    try:
        check_schema(schema)
    except TypeError as error:
        raise ProviderError(f"The schema is not JSON: {error}.") from None
    except ValueError as error:
        raise ProviderError(f"The schema is not valid {error}") from None
    keys = schema.keys() - {"title", "description", "$schema"} if isinstance(schema, dict) else set()
    if keys and not keys & _DECIDING_KEYS:
        example = '{"type": "object", "properties": {"name": {"type": "string"}}}'
        raise ProviderError(f"The schema has no JSON Schema keyword, so anything would fit. One looks like {example}.")


def read_json(text: str, schema: Json) -> Any:
    """Raises ValueError, in words for the model, unless the text is JSON that fits."""
    text = (text.partition("</think>")[2] if text.lstrip().startswith("<think>") else text).strip()
    try:
        bare = text.strip("`").removeprefix("json") if text.startswith("```") else text
        value = json.loads(bare, parse_constant=_refuse_constant)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"it is not JSON ({error})") from None
    if fault := fault_in(value, schema):
        raise ValueError(fault)
    return value


def _refuse_constant(name: str) -> None:
    raise ValueError(f"JSON has no {name}")


def read_answer(text: str, schema: Json) -> Any:
    """`read_json` for a schema that was sent `as_object`. A model may leave the object out, or rename its key."""
    asked = as_object(schema)
    if asked is schema:
        return read_json(text, schema)
    try:
        return read_json(text, asked)["value"]
    except ValueError:
        word = text.strip().strip("\"'`*.").casefold()
        if len(named := [choice for choice in schema.get("enum", ()) if str(choice).casefold() == word]) == 1:
            return named[0]
        with contextlib.suppress(ValueError):
            bare = read_json(text, {})
            for value in (bare, *(bare.values() if isinstance(bare, dict) and len(bare) == 1 else ())):
                if not fault_in(value, schema):
                    return value
        raise
