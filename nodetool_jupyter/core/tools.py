"""A tool: an operation that a model, or code in the sandbox, can call."""

import contextlib
import inspect
import typing
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any

from .conversion import converter_for
from .errors import NodetoolError
from .hints import type_from_hint
from .model_classes import generate_schema, is_model_class
from .schemas import argument_fault
from .subschemas import hoist_definitions
from .types import DataType
from .values import Json

_JSON_TYPES = {"str": "string", "int": "integer", "float": "number", "bool": "boolean", "dict": "object"}


@dataclass(frozen=True)
class Tool:
    """`parameters` is a JSON Schema, or a pydantic model or dataclass whose fields are the parameters.

    The handler gets the arguments as keywords, once they fit the schema. A `NodetoolError` that it raises
    goes back to the caller as the result.
    """

    name: str
    description: str = ""
    parameters: Json = field(default_factory=lambda: {"type": "object", "properties": {}})
    handler: Callable[..., Awaitable[Any]] | None = None

    def __post_init__(self) -> None:
        schema = self.parameters
        if is_model_class(schema):
            schema = generate_schema(schema)
        object.__setattr__(self, "parameters", hoist_definitions(schema) if isinstance(schema, dict) else schema)

    @classmethod
    def of(cls, handler: Callable[..., Awaitable[Any]]) -> Tool:
        """From an async function's name, docstring and hints. Keyword-only parameters are for Python alone."""
        hints = typing.get_type_hints(handler, include_extras=True)
        offered = [p for p in inspect.signature(handler).parameters.values() if p.kind != p.KEYWORD_ONLY]
        kinds = {p.name: type_from_hint(hints[p.name]) for p in offered}
        parameters: Json = {"type": "object", "properties": {name: schema_of(kind) for name, kind in kinds.items()}}
        if required := [p.name for p in offered if p.default is p.empty]:
            parameters["required"] = required
        description = " ".join((inspect.getdoc(handler) or "").split())
        return cls(handler.__name__, description, parameters, _wrap_with_conversion(handler, kinds))

    async def call(self, arguments: Json) -> Any:
        """Check the arguments and run the handler. Null for an optional argument means that it is not given."""
        required = self.parameters.get("required", ())
        arguments = {name: value for name, value in arguments.items() if value is not None or name in required}
        if error := self._argument_error(arguments):
            raise NodetoolError(error)
        if self.handler is None:
            raise NodetoolError(f"The tool {self.name} has no handler.")
        return await self.handler(**arguments)

    def _argument_error(self, arguments: Json) -> str | None:
        known = self.parameters.get("properties", {})
        if unknown := [name for name in arguments if name not in known]:
            return f"{self.name} has no argument {unknown[0]!r}. It takes: {', '.join(known) or 'none'}."
        return argument_fault(arguments, self.parameters)


def _wrap_with_conversion(
    handler: Callable[..., Awaitable[Any]], kinds: dict[str, DataType]
) -> Callable[..., Awaitable[Any]]:
    """The handler gets an instance for each parameter whose hint has a model class."""
    converters = {
        name: convert for name, kind in kinds.items() if kind.has_model_class and (convert := converter_for(kind))
    }

    async def call(**arguments: Any) -> Any:
        try:
            converted = {name: converters[name](arguments[name]) for name in converters.keys() & arguments.keys()}
        except (TypeError, ValueError) as error:
            raise NodetoolError(f"Bad arguments: {error}") from None
        return await handler(**arguments | converted)

    return call if converters else handler


def schema_of(kind: DataType) -> Json:
    if kind.json_schema:
        return kind.json_schema
    if kind.has_model_class:
        # A field without a JSON form, such as an array, leaves the parameter unconstrained.
        with contextlib.suppress(TypeError):
            return generate_schema(kind.to_hint())
    if kind.name == "list":
        return {"type": "array", "items": schema_of(kind.item)}
    schema: Json = {"type": _JSON_TYPES[kind.name]} if kind.name in _JSON_TYPES else {}
    return schema | ({"enum": list(kind.choices)} if kind.choices else {})
