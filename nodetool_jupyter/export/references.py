"""The names that a definition takes from outside itself, and the live values behind them."""

import ast
import builtins
import contextlib
import enum
import inspect
import re
from collections.abc import Collection, Hashable, Iterable, Iterator
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

from ..engine.caching.libraries import is_installed
from .sources import parse_source

UNKNOWN: Any = object()

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_QUERY_VARIABLE = re.compile(r"(?<!\w)@([^\W\d]\w*)")
_IDENTIFIER = re.compile(r"[^\W\d]\w*")


class Timing(enum.Enum):
    """When a name is looked up."""

    DEFINITION = enum.auto()
    CALL = enum.auto()
    ANNOTATION = enum.auto()


class Reference(NamedTuple):
    name: str
    node: ast.AST
    """A `Name`, a `Global` or `Nonlocal` statement, or a quoted annotation."""
    timing: Timing


class Scope:
    """A module's globals, and the closure variables of a definition."""

    def __init__(self, namespace: dict[str, Any], functions: Iterable[FunctionType] = ()) -> None:
        self.namespace = namespace
        self._variables: dict[str, tuple[Hashable, Any]] = {}
        for function in functions:
            for part in (function, function.__annotate__):
                cells = getattr(part, "__closure__", None) or ()
                for name, cell in zip(part.__code__.co_freevars if part and cells else (), cells, strict=True):
                    with contextlib.suppress(ValueError):  # The variable is not assigned yet.
                        self._variables.setdefault(name, (id(cell), cell.cell_contents))

    def add_local(self, name: str, value: Any) -> None:
        self._variables.setdefault(name, (id(value), value))

    def find(self, name: str) -> tuple[Hashable, Any]:
        """Return the identity of the variable and its value, which is `UNKNOWN` for a builtin or an undefined name."""
        return self._variables.get(name) or ((id(self.namespace), name), self.namespace.get(name, UNKNOWN))

    def evaluate(self, expression: ast.expr, shadowed: Collection[str] = ()) -> Any:
        """Return the value of a literal or a dotted name. Anything else could run code, and is `UNKNOWN`."""
        match expression:
            case ast.Name(name) if name not in shadowed:
                value = self.find(name)[1]
                return vars(builtins).get(name, UNKNOWN) if value is UNKNOWN else value
            case ast.Attribute(base, name):
                owner = self.evaluate(base, shadowed)
                if isinstance(owner, ModuleType) and is_installed(owner.__name__):
                    return getattr(owner, name, UNKNOWN)  # A library may load its attributes on first use.
                is_namespace = isinstance(owner, ModuleType | type)
                return inspect.getattr_static(owner, name, UNKNOWN) if is_namespace else UNKNOWN
        try:
            return ast.literal_eval(expression)
        except ValueError, TypeError:
            return UNKNOWN


def find_references(definition: ast.AST, skipped: Collection[ast.AST] = ()) -> list[Reference]:
    """Return each use of a name that the definition does not bind itself, outside the `skipped` nodes."""
    references: list[Reference] = []

    def visit(nodes: Iterable[Any], timing: Timing, local: set[str], in_class: Collection[str] = ()) -> None:
        for node in nodes:
            if node is None or node in skipped:
                continue
            inner = local | {parameter.name for parameter in getattr(node, "type_params", ())}
            visit(getattr(node, "decorator_list", ()), timing, local, in_class)
            visit(getattr(node, "type_params", ()), Timing.ANNOTATION, inner)
            if isinstance(node, _FUNCTIONS):
                parameters = [part for part in ast.iter_child_nodes(node.args) if isinstance(part, ast.arg)]
                visit([*node.args.defaults, *node.args.kw_defaults], timing, local, in_class)
                hints = [getattr(node, "returns", None), *(parameter.annotation for parameter in parameters)]
                visit(hints, Timing.ANNOTATION, inner, in_class)
                body = node.body if isinstance(node.body, list) else [node.body]
                inner = inner | {parameter.arg for parameter in parameters}
                inner |= get_bindings(body).keys() - _get_declared(body, ast.Nonlocal)
                visit(body, Timing.CALL, inner - _get_declared(body, ast.Global))
            elif isinstance(node, ast.ClassDef):
                visit([*node.bases, *node.keywords], timing, inner, in_class)
                visit(node.body, timing, inner | {"__class__"}, get_bindings(node.body))
            elif isinstance(node, ast.TypeAlias):
                visit([node.value], Timing.ANNOTATION, inner, in_class)
            elif isinstance(node, ast.AnnAssign):
                visit([node.annotation], Timing.ANNOTATION, local, in_class)
                visit([node.value, None if node.simple else node.target], timing, local, in_class)
            elif timing is Timing.ANNOTATION and (values := _get_plain_strings(node)):
                parts = (part for child in ast.iter_child_nodes(node) for part in getattr(child, "elts", [child]))
                visit((part for part in parts if part not in values), timing, local, in_class)
            elif isinstance(node, _COMPREHENSIONS):
                first, *others = node.generators
                visit([first.iter], timing, local, in_class)
                results = (part for part in ast.iter_child_nodes(node) if isinstance(part, ast.expr))
                targets = get_bindings([generator.target for generator in node.generators])
                visit([*first.ifs, *others, *results], timing, local | targets.keys())
            else:
                names = (name for name in _get_names(node, timing) if name not in local and name not in in_class)
                references.extend(Reference(name, node, timing) for name in names)
                visit(ast.iter_child_nodes(node), timing, local, in_class)

    visit([definition], Timing.DEFINITION, set())
    return references


def _get_plain_strings(node: ast.AST) -> list[ast.AST]:
    """Return the constants directly inside a part of a hint that are values, and not quoted types."""
    parts: list[Any] = []
    match node:
        case ast.Subscript(ast.Name("Literal") | ast.Attribute(attr="Literal"), index):
            parts = getattr(index, "elts", [index])
        case ast.Subscript(ast.Name("Annotated") | ast.Attribute(attr="Annotated"), ast.Tuple([_, *metadata])):
            parts = metadata
        case ast.Call() | ast.keyword():
            parts = [*ast.iter_child_nodes(node)]
    return [part for part in parts if isinstance(part, ast.Constant)]


def _get_names(node: ast.AST, timing: Timing) -> list[str]:
    match node:
        case ast.Name(name):
            return [name]
        case ast.Global(names) | ast.Nonlocal(names):
            return names
        case ast.Constant(str(text)) if timing is Timing.ANNOTATION:
            return [part.id for part in ast.walk(parse_source(text)) if isinstance(part, ast.Name)]
    return []


def _walk_scope(nodes: Iterable[Any]) -> Iterator[ast.AST]:
    for node in nodes:
        yield node
        if isinstance(node, ast.comprehension):
            yield from _walk_scope(node.ifs)
        elif not isinstance(node, (*_FUNCTIONS, ast.ClassDef)) and not (
            isinstance(node, ast.AnnAssign) and not node.value
        ):
            yield from _walk_scope(ast.iter_child_nodes(node))


def _get_declared(body: Iterable[Any], statement_type: type[ast.Global | ast.Nonlocal]) -> set[str]:
    return {name for node in _walk_scope(body) if isinstance(node, statement_type) for name in node.names}


def get_bindings(body: Iterable[Any]) -> dict[str, list[Any]]:
    """Return the statements of `body` that bind each name in its scope."""
    bindings: dict[str, list[Any]] = {}
    for statement in body:
        for node in _walk_scope([statement]):
            match node:
                case ast.Name(name, ast.Store() | ast.Del()) | ast.ExceptHandler(name=str(name)):
                    pass
                case ast.FunctionDef(name) | ast.AsyncFunctionDef(name) | ast.ClassDef(name):
                    pass
                case ast.MatchAs(name=str(name)) | ast.MatchStar(str(name)) | ast.MatchMapping(rest=str(name)):
                    pass
                case ast.alias():
                    name = node.asname or node.name.partition(".")[0]
                case _:
                    continue
            bindings.setdefault(name, []).append(statement)
    return bindings


def find_dynamic_names(definition: ast.AST, scope: Scope, graph_text: str) -> tuple[set[str], bool]:
    """Return the names in strings that `eval`, `globals` or pandas may look up, and whether there can be others."""
    patterns, is_incomplete = set(), False
    for call in (node for node in ast.walk(definition) if isinstance(node, ast.Call)):
        match call.func:
            case ast.Name("eval" | "exec" | "globals") | ast.Attribute(ast.Name("pd" | "pandas"), "eval"):
                patterns.add(_IDENTIFIER)
            case ast.Attribute(attr="query" | "eval") if call.args or any(k.arg == "expr" for k in call.keywords):
                patterns.add(_QUERY_VARIABLE)
            case _:
                continue
        argument = next(iter([*call.args, *(keyword.value for keyword in call.keywords)]), None)
        is_incomplete |= argument is None or not isinstance(scope.evaluate(argument), str)
    texts = [node.value for node in ast.walk(definition) if isinstance(node, ast.Constant)] if patterns else []
    texts += [scope.find(reference.name)[1] for reference in find_references(definition)] if patterns else []
    texts += [graph_text] * is_incomplete
    names = {name for text in texts if isinstance(text, str) for pattern in patterns for name in pattern.findall(text)}
    return {name for name in names if scope.find(name)[1] is not UNKNOWN}, is_incomplete
