"""Rewriting the subschemas of a JSON Schema. Several vendors refuse `$ref`."""

from collections.abc import Callable
from typing import Any

from .values import Json, digest

MAPPING_KEYWORDS = ("properties", "$defs", "definitions")
LIST_KEYWORDS = ("anyOf", "oneOf", "allOf", "prefixItems")
_DEFINITION_KEYWORDS = ("$defs", "definitions")


def map_subschemas(schema: Any, transform: Callable[[Json], Json]) -> Any:
    """Applies `transform` to each schema within, innermost first, and never to a property's name or an enum's value."""
    if not isinstance(schema, dict):
        return schema
    mapped = dict(schema)
    for key, value in schema.items():
        if key in (*MAPPING_KEYWORDS, "patternProperties") and isinstance(value, dict):
            mapped[key] = {name: map_subschemas(member, transform) for name, member in value.items()}
        elif key in LIST_KEYWORDS and isinstance(value, list):
            mapped[key] = [map_subschemas(member, transform) for member in value]
        elif key in ("items", "additionalProperties", "propertyNames", "contentSchema"):
            mapped[key] = map_subschemas(value, transform)
    return transform(mapped)


def omit_keywords(schema: Json, *keywords: str) -> Json:
    return {key: value for key, value in schema.items() if key not in keywords}


def inline_references(schema: Json, *, keep_recursion: bool = True) -> Json:
    """Replaces each reference to a definition with the definition.

    A recursive reference cannot be inlined. It stays, or without `keep_recursion` only its type remains.
    """
    definitions = {
        f"#/{key}/{name}": body for key in _DEFINITION_KEYWORDS for name, body in schema.get(key, {}).items()
    }
    recursive: dict[str, str] = {}

    def expand(root: Json, ancestors: tuple[str, ...]) -> Json:
        def replace_reference(part: Json) -> Json:
            reference = part.get("$ref", "")
            if not isinstance(definition := definitions.get(reference), dict):
                return part
            siblings, name = omit_keywords(part, "$ref"), reference.rpartition("/")[2]
            if reference not in ancestors:
                return expand(definition, (*ancestors, reference)) | siblings
            if not keep_recursion:
                description = f"The same schema as the enclosing {definition.get('title', name)}."
                return {"type": definition.get("type", "object"), "description": description} | siblings
            # The suffix keeps two classes of one name apart after `hoist_definitions`.
            recursive[reference] = f"{name}_{digest(definitions)[:6]}"
            return {"$ref": f"#/$defs/{recursive[reference]}"} | siblings

        return dict(map_subschemas(root, replace_reference))

    inlined = expand(omit_keywords(schema, *_DEFINITION_KEYWORDS), ())
    kept: Json = {}
    while pending := [reference for reference, name in recursive.items() if name not in kept]:
        kept[recursive[pending[0]]] = expand(definitions[pending[0]], tuple(recursive))
    return inlined | ({"$defs": kept} if kept else {})


def hoist_definitions(schema: Json) -> Json:
    """For a schema assembled from others: `#/$defs/` resolves from the root, so their definitions move there."""
    references: set[str] = set()
    hoisted: Json = {}

    def extract_definitions(part: Json) -> Json:
        references.add(str(part.get("$ref")))
        definitions = part.get("$defs")
        if not isinstance(definitions, dict) or not any(f"#/$defs/{name}" in references for name in definitions):
            return part
        hoisted.update(definitions)
        return omit_keywords(part, "$defs")

    if "$defs" in schema:
        return schema
    extracted: Json = map_subschemas(schema, extract_definitions)
    return extracted | {"$defs": hoisted} if hoisted else schema
