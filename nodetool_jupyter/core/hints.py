"""Port types from Python type hints."""

import builtins
import collections.abc
import contextlib
import enum
import inspect
import types
import typing
from annotationlib import Format, ForwardRef, call_evaluate_function
from collections.abc import Mapping
from dataclasses import replace
from pathlib import PurePath
from typing import Any

from .model_classes import generate_schema, is_pydantic_metadata
from .refs import Ref
from .types import ANY, DataType

_LISTS = (list, tuple, set, frozenset, collections.abc.Sequence, collections.abc.Collection)
_DICTS = (dict, collections.abc.Mapping, collections.abc.MutableMapping)
_FROZENDICT = getattr(builtins, "frozendict", None)  # New in Python 3.15.
_QUALIFIERS = (typing.Required, typing.NotRequired, typing.ReadOnly)
# A generic alias can expand without end, as in `type Nest[T] = list[Nest[list[T]]]`.
_MAX_ALIAS_DEPTH = 8

type Namespace = dict[str, Any] | None
"""The globals in which a quoted hint is evaluated."""


def type_from_hint(hint: Any, namespace: Namespace = None, _outer_hints: tuple[Any, ...] = ()) -> DataType:
    """Return the port type of a hint. An undefined name, and an alias inside itself, are `any`."""
    if hint in _outer_hints or len(_outer_hints) > _MAX_ALIAS_DEPTH:
        return ANY
    unwrapped, metadata = unwrap_hint(hint, namespace)
    outer_hints = _outer_hints if unwrapped is hint else (*_outer_hints, hint)
    if constraints := tuple(filter(is_pydantic_metadata, metadata)):
        with contextlib.suppress(TypeError):  # A type without a JSON form stays unconstrained.
            schema = generate_schema(typing.Annotated[unwrapped, *constraints])
            return replace(type_from_hint(unwrapped, namespace, outer_hints), json_schema=schema)
    origin, args = typing.get_origin(unwrapped) or unwrapped, typing.get_args(unwrapped)
    if origin is typing.Union:
        members = tuple(type_from_hint(arg, namespace, outer_hints) for arg in args if arg is not types.NoneType)
        union = members[0] if len(members) == 1 else DataType("union", members)
        return replace(union, optional=types.NoneType in args or any(member.optional for member in members))
    if origin is typing.Literal:
        return _choice(args)
    if origin in _LISTS:
        uniform = args and (origin is not tuple or args[-1] is Ellipsis)
        return DataType("list", (type_from_hint(args[0], namespace, outer_hints),) if uniform else (), python=origin)
    if origin in _DICTS or typing.is_typeddict(origin):
        members = tuple(map(type_from_hint, args))
        return DataType("dict", members if any(member.has_model_class for member in members) else ())
    if not isinstance(origin, type):
        return ANY
    return DataType("dict", python=origin) if origin is _FROZENDICT else _from_class(origin)


def unwrap_hint(hint: Any, namespace: Namespace = None) -> tuple[Any, list[Any]]:
    """Return the type behind aliases, forward references and qualifiers, and its `Annotated` metadata."""
    metadata: list[Any] = []
    for _ in range(4 * _MAX_ALIAS_DEPTH):
        origin, args = typing.get_origin(hint) or hint, typing.get_args(hint)
        if isinstance(hint, str | ForwardRef):
            hint = _evaluate_reference(hint, namespace)
        elif isinstance(origin, typing.TypeAliasType):
            value = call_evaluate_function(origin.evaluate_value, Format.FORWARDREF)
            hint = substitute_parameters(value, bind_parameters(origin.__type_params__, args))
        elif isinstance(hint, typing.TypeVar):
            hint = call_evaluate_function(hint.evaluate_bound, Format.FORWARDREF) if hint.evaluate_bound else Any
        elif args and origin is typing.Annotated:
            hint, metadata = args[0], [*args[1:], *metadata]
        elif args and origin in _QUALIFIERS:
            hint = args[0]
        else:
            return hint, metadata
    return Any, metadata


def bind_parameters(parameters: tuple[Any, ...], args: tuple[Any, ...]) -> dict[Any, Any]:
    """Map each type parameter to its argument or default. Variadic parameters are left unbound."""
    if not all(isinstance(parameter, typing.TypeVar) for parameter in parameters):
        return {}
    with_default = (parameter for parameter in parameters if parameter.has_default())
    defaults = {p: call_evaluate_function(p.evaluate_default, Format.FORWARDREF) for p in with_default}
    return defaults | dict(zip(parameters, args, strict=False))


def substitute_parameters(hint: Any, bindings: Mapping[Any, Any]) -> Any:
    if isinstance(hint, typing.TypeVar):
        return bindings.get(hint, hint)
    if bindings and typing.get_origin(hint) and (parameters := getattr(hint, "__parameters__", ())):
        with contextlib.suppress(TypeError):
            return hint[tuple(bindings.get(parameter, parameter) for parameter in parameters)]
    return hint


def _evaluate_reference(reference: str | ForwardRef, namespace: Namespace) -> Any:
    try:
        reference = ForwardRef(reference) if isinstance(reference, str) else reference
        # The field of an imported TypedDict names the module that defines it.
        value = reference.evaluate(
            globals=None if reference.__forward_module__ else namespace, format=Format.FORWARDREF
        )
    except SyntaxError, ImportError:  # Free text as an annotation, or a lazy import that fails.
        return Any
    return Any if isinstance(value, ForwardRef) else value


def _from_class(cls: type) -> DataType:
    unspecific = (object, Any, types.NoneType, inspect.Parameter.empty)
    if cls in unspecific or cls.__module__ == "collections.abc" or getattr(cls, "_is_protocol", False):
        return ANY
    if issubclass(cls, Ref):
        return DataType(getattr(cls, "type_name", "dict"), python=cls)
    if issubclass(cls, enum.Enum):
        return replace(_choice(tuple(member.value for member in cls)), python=cls)
    if issubclass(cls, PurePath):
        return DataType("str", python=cls)
    if cls.__name__ == "DataFrame" and cls.__module__.partition(".")[0] == "pandas":
        return DataType("dataframe", python=cls)
    if any(base.__module__ == "PIL.Image" and base.__name__ == "Image" for base in cls.__mro__):
        return DataType("image", python=cls)
    return DataType(cls.__name__, python=cls)


def _choice(options: tuple[Any, ...]) -> DataType:
    kinds = {type(option).__name__ for option in options if option is not None}
    return DataType(kinds.pop() if len(kinds) == 1 else "any", optional=None in options, choices=options)
