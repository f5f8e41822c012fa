"""How a live function or class differs from what its source would build. No code of the user's is executed."""

import ast
import collections
import dataclasses
import enum
import functools
import inspect
import re
import sys
import types
import typing
from annotationlib import Format, get_annotations
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from types import FunctionType, ModuleType
from typing import Any

from ..nodes.python import node as node_decorator
from .references import UNKNOWN, Scope, Timing, find_references, get_bindings
from .sources import (
    FunctionNode,
    NotCarriedError,
    Snippet,
    find_class,
    find_function,
    get_wrapper_chain,
    is_user_class,
    is_user_function,
    matches_source,
)

MAY_HAVE_CHANGED = "its source is evaluated again, and may give another value"

_ATOMS = (str, bytes, int, float, complex, bool, types.NoneType)
# What Python, abc, enum, typing, namedtuple and pydantic add to a class.
_GENERATED_NAME = re.compile(r"_\w*_|_abc_impl|_is_(runtime_)?protocol|model_config|model_post_init")
_NAMEDTUPLE_ATTRIBUTES = frozenset(vars(collections.namedtuple("Empty", ())))


@dataclass
class Comparison:
    snippet: Snippet
    scope: Scope
    functions: list[FunctionType]
    replacements: dict[ast.expr, tuple[str, Any]] = field(default_factory=dict)
    """For each expression that may not give the live value: the attribute path that it is for, and that value."""
    removed_decorators: list[ast.expr] = field(default_factory=list)
    """Their effect is read from the live object, so they are not applied again."""
    assignments: dict[str, Any] = field(default_factory=dict)
    """By attribute path, such as ".limit", the live values that the source does not set."""
    problems: dict[str, str] = field(default_factory=dict)


def is_same(expected: Any, actual: Any) -> bool:
    """Compare a literal's value with a live one. Unlike `==`, it tells 1 from True and calls no `__eq__`."""
    if expected is actual or type(expected) is not type(actual):
        return expected is actual
    if type(actual) is dict:
        return is_same([*expected.items()], [*actual.items()])
    if type(actual) in (list, tuple):
        return len(expected) == len(actual) and all(map(is_same, expected, actual, strict=True))
    return type(actual) in (*_ATOMS, set) and bool(expected == actual)


def compare_function(value: Any) -> Comparison:
    """Compare a user's function, or a library's wrapper of one, which only the source's decorators can rebuild."""
    chain = [value] if is_user_function(value) else get_wrapper_chain(value)
    function = chain[-1]
    comparison = Comparison(find_function(function), Scope(function.__globals__, [function]), [function])
    node = comparison.snippet.node
    if isinstance(node, ast.TypeAlias):
        return comparison
    # Outside its class, `super()` and private names such as `self.__total` mean something else.
    names = (*function.__code__.co_freevars, *function.__code__.co_names)
    if any("__" in name and name not in comparison.snippet.text for name in names) and matches_source(function):
        raise NotCarriedError("it cannot be defined outside its class")
    _compare_function(comparison, node, function, "")
    decorators = getattr(node, "decorator_list", [])
    if len(chain) > 1:
        kept = [part for part in decorators if _get_callee(comparison.scope, part) is not node_decorator]
        if len(kept) != len(chain) - 1 or not all(_is_library_call(comparison.scope, part) for part in kept):
            comparison.problems[""] = "a library's decorator wraps it, and its source may not apply the same one"
        decorators = [part for part in decorators if part not in kept]
    comparison.removed_decorators += decorators
    return comparison


def compare_class(cls: type) -> Comparison:
    methods = [function for member in vars(cls).values() for function in _get_functions(member)]
    module = sys.modules.get(cls.__module__)
    own_methods = [method for method in methods if method.__code__.co_qualname.startswith(f"{cls.__qualname__}.")]
    namespace = own_methods[0].__globals__ if own_methods else vars(module) if module else {}
    comparison = Comparison(find_class(cls, own_methods), Scope(namespace, own_methods), own_methods)
    if "<locals>" in cls.__qualname__:  # Only its annotations still hold the local classes that they name.
        hints = [*get_annotations(cls, format=Format.FORWARDREF).values()]
        for hint in hints:
            hints += typing.get_args(hint)
            if isinstance(hint, type | typing.TypeAliasType) and hint.__name__ not in namespace:
                comparison.scope.add_local(hint.__name__, hint)
    _compare_class(comparison, comparison.snippet.node, cls, "")
    return comparison


def _compare_expression(
    comparison: Comparison, expression: ast.expr, live: Any, path: str, shadowed: Collection[str] = ()
) -> None:
    value = comparison.scope.evaluate(expression, shadowed)
    is_name = isinstance(expression, ast.Name | ast.Attribute)
    # A name must give the same list or dict, and not an equal one, since the code may mutate it.
    if not (value is live if is_name and type(live) not in _ATOMS else is_same(value, live)):
        comparison.replacements[expression] = path, live


def _compare_function(
    comparison: Comparison, node: FunctionNode, function: FunctionType, path: str, shadowed: Collection[str] = ()
) -> None:
    if not matches_source(function):
        comparison.problems[path] = "its source has changed since it was loaded"
    defaults, keyword_defaults = function.__defaults__ or (), function.__kwdefaults__ or {}
    pairs = zip(node.args.kwonlyargs, node.args.kw_defaults, strict=True)
    expressions = {parameter.arg: expression for parameter, expression in pairs if expression}
    if len(defaults) == len(node.args.defaults):
        for expression, live in zip(node.args.defaults, defaults, strict=True):
            _compare_expression(comparison, expression, live, f"{path}.__defaults__", shadowed)
    else:
        comparison.assignments[f"{path}.__defaults__"] = function.__defaults__
    if expressions.keys() == keyword_defaults.keys():
        for name, expression in expressions.items():
            _compare_expression(comparison, expression, keyword_defaults[name], f"{path}.__kwdefaults__", shadowed)
    else:
        comparison.assignments[f"{path}.__kwdefaults__"] = function.__kwdefaults__
    if "__wrapped__" not in vars(function):
        docstring = "" if isinstance(node, ast.Lambda) else ast.get_docstring(node) or ""
        if docstring.split() != (function.__doc__ or "").split():
            comparison.assignments[f"{path}.__doc__"] = function.__doc__
    for name, value in vars(function).items():
        if not name.startswith(("__nodetool", "__wrapped__", "__isabstractmethod__")):
            comparison.assignments[f"{path}.{name}"] = value


def _get_functions(member: Any) -> Iterator[FunctionType]:
    """Yield the user's functions inside a class attribute, such as a property or a wrapped method."""
    if isinstance(member, property):
        parts = [member.fget, member.fset, member.fdel]
    elif isinstance(member, classmethod | staticmethod | types.MethodType):
        parts = [member.__func__]
    elif isinstance(member, functools.cached_property | functools.singledispatchmethod):
        parts = [member.func]
    else:
        parts = [member]
    yield from (layer for part in parts for layer in get_wrapper_chain(part) if is_user_function(layer))


def _get_callee(scope: Scope, expression: ast.expr) -> Any:
    return scope.evaluate(expression.func if isinstance(expression, ast.Call) else expression)


def _is_library_call(scope: Scope, expression: ast.expr) -> bool:
    """Return whether it is a library's callable, with no argument that could have changed."""
    callee = _get_callee(scope, expression)
    is_library = callee is not UNKNOWN and not is_user_function(callee) and not is_user_class(callee)
    return is_library and _has_no_variables(scope, expression)


def _has_no_variables(scope: Scope, expression: ast.expr) -> bool:
    timely = (reference for reference in find_references(expression) if reference.timing is Timing.DEFINITION)
    values = (scope.evaluate(ast.Name(reference.name)) for reference in timely)
    return all(callable(value) or isinstance(value, ModuleType) for value in values)


def _compare_header(comparison: Comparison, node: ast.ClassDef, cls: type, path: str) -> None:
    scope = comparison.scope
    for expression, base in zip(node.bases, types.get_original_bases(cls), strict=False):
        if not isinstance(expression, ast.Subscript):
            _compare_expression(comparison, expression, base, f"{path}.__bases__")
        elif (origin := typing.get_origin(base)) and scope.evaluate(expression.value) is not origin:
            comparison.replacements[expression] = f"{path}.__bases__", base
    for decorator in node.decorator_list:
        if is_user_function(_get_callee(scope, decorator)):
            comparison.removed_decorators.append(decorator)
        elif not _is_library_call(scope, decorator):
            comparison.problems[path] = "its decorator is applied again, and may give another class"
    user_bases = filter(is_user_class, cls.__mro__[1:])
    if is_user_class(type(cls)) or any("__init_subclass__" in vars(base) for base in user_bases):
        comparison.problems[path] = "defining it again runs its metaclass or __init_subclass__ again"


def _compare_class(comparison: Comparison, node: ast.ClassDef, cls: type, path: str) -> None:
    bindings = get_bindings(node.body)
    _compare_header(comparison, node, cls, path)
    declared = {
        part.target.id for part in node.body if isinstance(part, ast.AnnAssign) and isinstance(part.target, ast.Name)
    }
    annotated = get_annotations(cls, format=Format.STRING).keys()
    # A TypedDict also lists the fields that it inherits.
    if not (declared <= annotated if typing.is_typeddict(cls) else len(declared) == len(annotated)):
        comparison.problems[path] = "its source has other fields"
    for part in node.body if "__pydantic_fields__" in vars(cls) else ():
        # pydantic has already built a validator from a hint such as `Annotated[int, Field(le=LIMIT)]`.
        if isinstance(part, ast.AnnAssign) and not all(
            _has_no_variables(comparison.scope, call)
            for call in ast.walk(part.annotation)
            if isinstance(call, ast.Call)
        ):
            comparison.problems[f"{path}.{ast.unparse(part.target)}"] = MAY_HAVE_CHANGED
    for name, statements in bindings.items():
        attribute = f"_{cls.__name__.lstrip('_')}{name}" if re.fullmatch(r"__\w*(?<!__)", name) else name
        _compare_member(comparison, statements, cls, attribute, f"{path}.{attribute}", bindings)
    has_generator = len(node.decorator_list) > len(set(node.decorator_list) & set(comparison.removed_decorators))
    has_generator |= any(not is_user_class(base) for base in cls.__mro__[:-1])
    for name, value in vars(cls).items():
        if name in bindings or name.removeprefix(f"_{cls.__name__.lstrip('_')}") in bindings:
            continue
        if inspect.ismemberdescriptor(value) or (
            hasattr(cls, "_fields") and name in (*cls._fields, *_NAMEDTUPLE_ATTRIBUTES)
        ):
            continue
        is_written = is_user_function(value) and value.__code__.co_filename != "<string>" and "__annotate" not in name
        if is_written or not _GENERATED_NAME.fullmatch(name):
            comparison.assignments[f"{path}.{name}"] = value
        elif isinstance(value, FunctionType) and "__annotate" not in name and not has_generator:
            comparison.problems[path] = "a library added methods to it after its definition"


def _get_fields(cls: type) -> dict[str, Any]:
    """Return the objects that describe the fields of a dataclass or a pydantic model."""
    return dict(vars(cls).get("__dataclass_fields__") or vars(cls).get("__pydantic_fields__") or {})


def _compare_member(
    comparison: Comparison, statements: list[Any], cls: type, name: str, path: str, shadowed: Collection[str]
) -> None:
    statement, live, descriptor = statements[-1], vars(cls).get(name, UNKNOWN), _get_fields(cls).get(name)
    if isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef):
        _compare_method(comparison, statements, live, cls, path, shadowed)
    elif isinstance(statement, ast.ClassDef) and is_user_class(live):
        _compare_class(comparison, statement, live, path)
    elif len(statements) > 1 or not _is_simple_assignment(statement):
        if live is not UNKNOWN:
            comparison.assignments[path] = live
    elif descriptor is not None:
        _compare_field(comparison, statement.value, descriptor, path, shadowed)
        if live is not UNKNOWN and live is not descriptor.default and not inspect.ismemberdescriptor(live):
            comparison.assignments[path] = live
    elif isinstance(live, enum.Enum) and type(live) is cls:
        # The value of `auto()`, or of arguments for `__new__`, is not the expression's own.
        is_indirect = isinstance(statement.value, ast.Call | ast.Tuple)
        if not (is_indirect and _has_no_variables(comparison.scope, statement.value)):
            _compare_expression(comparison, statement.value, live.value, path, shadowed)
    elif name in getattr(cls, "_field_defaults", ()):
        _compare_expression(comparison, statement.value, cls._field_defaults[name], path, shadowed)  # type: ignore[attr-defined]
    elif live is UNKNOWN or name == "model_config":  # A metaclass has moved or extended it, or it was deleted.
        if type(cls) is type or not _has_no_variables(comparison.scope, statement.value):
            comparison.problems[path] = MAY_HAVE_CHANGED
    else:
        _compare_expression(comparison, statement.value, live, path, shadowed)


def _is_simple_assignment(statement: ast.AST) -> bool:
    match statement:
        case ast.Assign([ast.Name()]) | ast.AnnAssign(ast.Name()):
            return True
    return False


def _compare_field(
    comparison: Comparison, expression: ast.expr, descriptor: Any, path: str, shadowed: Collection[str]
) -> None:
    field_function = getattr(
        sys.modules[type(descriptor).__module__], "field" if type(descriptor) is dataclasses.Field else "Field"
    )
    if not isinstance(expression, ast.Call) or _get_callee(comparison.scope, expression) is not field_function:
        if not (isinstance(expression, ast.Constant) and expression.value is ...):
            _compare_expression(comparison, expression, descriptor.default, path, shadowed)
        return
    arguments = [("default", argument) for argument in expression.args]
    for name, argument in arguments + [(keyword.arg or "", keyword.value) for keyword in expression.keywords]:
        if isinstance(argument, ast.Lambda | ast.Constant):
            continue
        # pydantic keeps each constraint, such as `le`, in an object of its own.
        owner = next((part for part in (descriptor, *descriptor.metadata) if hasattr(part, name)), None)
        if owner is not None and name != "metadata":
            _compare_expression(comparison, argument, getattr(owner, name), path, shadowed)
        elif not _has_no_variables(comparison.scope, argument):
            comparison.problems[path] = MAY_HAVE_CHANGED


def _compare_method(
    comparison: Comparison, statements: list[Any], live: Any, cls: type, path: str, shadowed: Collection[str]
) -> None:
    """`statements` has several definitions for a property with a setter, or for overloads."""
    node, functions = statements[-1], [*_get_functions(live)]
    own = [function for function in functions if function.__code__.co_qualname == f"{cls.__qualname__}.{node.name}"]
    decorators = [part for part in node.decorator_list if not ast.unparse(part).startswith(f"{node.name}.")]
    is_library_only = all(_is_library_call(comparison.scope, part) for part in decorators)
    if live is UNKNOWN:
        if type(cls) is type:
            comparison.problems[path] = "it was deleted after its class was defined"
    elif (
        own
        and own == functions
        and is_library_only
        and (node.decorator_list or live is own[0] or node.name.startswith("__"))
    ):
        _compare_function(comparison, node, own[-1], path, shadowed)
    elif isinstance(live, FunctionType | classmethod | staticmethod | property) or not node.decorator_list:
        comparison.removed_decorators += [part for part in decorators if not _is_library_call(comparison.scope, part)]
        comparison.assignments[path] = live
    elif not is_library_only:
        comparison.problems[path] = "its decorator is applied again, and may give another method"
