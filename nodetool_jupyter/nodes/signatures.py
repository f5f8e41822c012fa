"""Node types from functions: parameters are inputs, and the return hint gives the outputs."""

import collections.abc
import inspect
import re
import sys
import typing
from annotationlib import Format, get_annotations
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Annotated, Any

from ..core.errors import EditError
from ..core.hints import Namespace, bind_parameters, substitute_parameters, type_from_hint, unwrap_hint
from ..core.types import DataType
from ..engine.plan import call_style
from ..graph.nodetypes import NOTHING, NodeType, Port, ports


class Flags(dict[str, Any]):
    """In `Annotated`, fields of the port."""

    __hash__ = object.__hash__  # type: ignore[assignment]


type Setting[T] = Annotated[T, Flags(setting=True)]
type Fixed[T] = Annotated[T, Flags(setting=True, wirable=False)]
type Extra[T] = Annotated[T, Flags(extra=True)]
type Final[T] = Annotated[T, Flags(stream=False)]
type LongText = Annotated[str, Flags(setting=True, editor="text")]

_ITERATORS = tuple(
    getattr(collections.abc, f"{prefix}{name}")
    for prefix in ("", "Async")
    for name in ("Iterator", "Iterable", "Generator")
)


def typed(name: str) -> Flags:
    """For a NodeTool type that no Python class stands for."""
    return Flags(type=DataType(name))


def type_of_function(function: Callable[..., Any], name: str, title: str, /, **fields: Any) -> NodeType:
    signature, documentation = _signature(function, title), inspect.getdoc(function) or ""
    parameters = list(signature.parameters.values())[fields.get("takes_context", False) :]
    for parameter in parameters:
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.POSITIONAL_ONLY):
            advice = "Take it by keyword; a list parameter takes several edges."
            raise EditError(f"{title}: inputs have names, and {parameter} is positional. {advice}")
    outputs, by_handle = _outputs(function, signature)
    found: dict[str, Any] = {
        "inputs": ports(*(_input(function, p, documentation) for p in parameters if p.kind != p.VAR_KEYWORD)),
        "outputs": ports(*outputs),
        "by_handle": by_handle,
        "open_inputs": any(p.kind == p.VAR_KEYWORD for p in parameters),
    }
    return NodeType(name, title, documentation, function, **found | fields)


class Family(list[NodeType]):
    """Built-in types. As a decorator it adds one; a first parameter named `context` gets the `NodeContext`."""

    def __init__(self, category: str, **shared: Any) -> None:
        self._shared = shared | {"category": category}

    def __call__[F: Callable[..., Any]](self, name: str, **fields: Any) -> Callable[[F], F]:
        def add(function: F) -> F:
            title = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name.rpartition(".")[2])
            own: dict[str, Any] = (
                self._shared | {"takes_context": function.__code__.co_varnames[:1] == ("context",)} | fields
            )
            self.append(type_of_function(function, name, own.pop("title", title), **own))
            return function

        return add


def _signature(function: Callable[..., Any], name: str) -> inspect.Signature:
    try:
        return inspect.signature(function, annotation_format=Format.FORWARDREF)
    except ValueError:
        raise EditError(f"{name} does not tell its parameters. Wrap it in a function of your own.") from None


def _get_namespace(function: Callable[..., Any]) -> Namespace:
    """Return the names that the function's quoted hints can use."""
    function = inspect.unwrap(function.func if isinstance(function, partial) else function)
    module = sys.modules.get(getattr(function, "__module__", None) or "")
    namespace: dict[str, Any] = getattr(function, "__globals__", None) or getattr(module, "__dict__", {})
    parameters = {parameter.__name__: parameter for parameter in getattr(function, "__type_params__", ())}
    return namespace | parameters if parameters else namespace


def _port(name: str, hint: Any, namespace: Namespace, **fields: Any) -> Port:
    port = Port(name, type_from_hint(hint, namespace), **fields)
    for flags in unwrap_hint(hint, namespace)[1]:
        port = replace(port, **flags) if isinstance(flags, Flags) else port
    return port


def _input(function: Callable[..., Any], parameter: inspect.Parameter, documentation: str) -> Port:
    required = parameter.default is parameter.empty
    namespace = _get_namespace(function)
    hint, _ = unwrap_hint(parameter.annotation, namespace)
    gathers = (typing.get_origin(hint) or hint) is collections.abc.Iterator and not call_style(function)[0]
    described = re.search(
        rf"^\s*(?::param )?{parameter.name}(?: \(.*?\))?: +(.+)$|^{parameter.name} :.*\n\s+(.+)$",
        documentation,
        re.MULTILINE,
    )
    port = _port(
        parameter.name,
        (typing.get_args(hint) or [Any])[0] if gathers else parameter.annotation,
        namespace,
        default=NOTHING if required else parameter.default,
        required=required,
        gathers=gathers,
        help=(described[1] or described[2]) if described else "",
    )
    return replace(port, type=replace(port.type, optional=True)) if parameter.default is None else port


def _outputs(function: Callable[..., Any], signature: inspect.Signature) -> tuple[list[Port], bool]:
    namespace, annotation = _get_namespace(function), signature.return_annotation
    hint, _ = unwrap_hint(annotation, namespace)
    is_async, stream = call_style(function)
    # A plain function may return a generator that it did not write, such as a generator expression.
    stream |= not is_async and (typing.get_origin(hint) or hint) in (
        collections.abc.Iterator,
        collections.abc.Generator,
    )
    if stream:
        iterates = typing.get_origin(hint) in _ITERATORS and typing.get_args(hint)
        annotation = typing.get_args(hint)[0] if iterates else Any
        hint, _ = unwrap_hint(annotation, namespace)
    record = typing.get_origin(hint) or hint
    if typing.is_typeddict(record) or (isinstance(record, type) and hasattr(record, "_fields")):
        bindings = bind_parameters(getattr(record, "__parameters__", ()), typing.get_args(hint))
        # A subclass of a NamedTuple inherits its fields, and not their annotations.
        owner = next((base for base in record.__mro__ if "_fields" in vars(base)), record)
        hints = get_annotations(owner, format=Format.FORWARDREF)
        return [
            _port(name, substitute_parameters(hints.get(name, Any), bindings), namespace, stream=stream)
            for name in getattr(record, "_fields", hints)
        ], True
    return [_port("output", annotation, namespace, stream=stream)], False
