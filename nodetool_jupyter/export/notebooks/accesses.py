"""Classifies each use of a variable or a library in a statement as a read, an alias or a possible change."""

import ast
import builtins
import enum
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from ...engine.caching.libraries import PACKAGE_NAME
from ..references import Timing, find_references, get_bindings
from . import known_calls
from .known_calls import match_prefix
from .magics import get_magic_code, is_unknown_magic

PROCESS = "<process>"
"""The variable that stands for `known_calls.PROCESS_STATE`."""


class Mode(enum.Enum):
    READ = enum.auto()
    ALIAS = enum.auto()
    CHANGE = enum.auto()


class Access(NamedTuple):
    variable: str
    """A global's name, `PROCESS`, or a library's name in angle brackets."""
    mode: Mode
    is_deferred: bool
    """Whether it is in a function's body."""


class AccessFinder:
    def __init__(self, statements: Sequence[ast.stmt]) -> None:
        nodes = [node for statement in statements for node in ast.walk(statement)]
        self._global_names = get_bindings(statements).keys()
        self._imported_names: dict[str, str] = {}
        for node in nodes:
            for alias in node.names if isinstance(node, ast.Import | ast.ImportFrom) else ():
                name = alias.name if alias.asname else alias.name.partition(".")[0]
                module_prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                self._imported_names[alias.asname or name] = module_prefix + name
        self._defined_names = {node.name for node in nodes if isinstance(node, ast.FunctionDef)}
        self._has_mutating_subscripts = "__missing__" in self._defined_names or any(
            self.get_dotted_name(node) == "collections.defaultdict" for node in nodes
        )
        is_workflow: defaultdict[str, list[bool]] = defaultdict(list)
        for node in nodes:
            match node:
                case ast.Assign([ast.Name(name)], value):
                    is_workflow[name].append(isinstance(value, ast.Call) and self._is_workflow_api(value.func))
        self._workflow_names = {name for name, results in is_workflow.items() if all(results)}

    def get_dotted_name(self, node: ast.AST) -> str:
        """Return the full name of an imported object or a builtin, or an empty string."""
        match node:
            case ast.Attribute(value, attribute):
                return (owner := self.get_dotted_name(value)) and f"{owner}.{attribute}"
            case ast.Name(name) if name in self._imported_names:
                return self._imported_names[name]
            case ast.Name(name) if name not in self._global_names and (hasattr(builtins, name) or name == "display"):
                return name
        return ""

    def _is_workflow_api(self, node: ast.AST) -> bool:
        package, _, members = self.get_dotted_name(node).partition(".")
        return package == PACKAGE_NAME and bool(match_prefix(members, known_calls.WORKFLOW_API))

    def is_opaque(self, node: ast.AST) -> bool:
        """Whether the node may assign or change any variable."""
        is_dynamic = isinstance(node, ast.Call) and (
            self.get_dotted_name(node.func) in ("exec", "eval", "globals")
            or (self.get_dotted_name(node.func) in ("vars", "locals") and not node.args)
        )
        return is_dynamic or is_unknown_magic(node)

    def find_libraries(self, statement: ast.AST) -> set[str]:
        """Return the variables of the libraries that the statement imports, also inside its functions."""
        modules: set[str] = set()
        for node in ast.walk(statement):
            if isinstance(node, ast.Import):
                modules.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                modules.add(node.module or "")
        return set(map(_get_library_variable, modules))

    def find_accesses(self, statement: ast.stmt) -> Iterator[Access]:
        timings = {reference.node: reference.timing for reference in find_references(statement)}
        for node, variable, mode in self._visit([statement], Mode.ALIAS):
            timing = timings.get(node)
            if timing is not Timing.ANNOTATION and (timing or not isinstance(node, ast.Name) or variable != node.id):
                # Without a timing, the name is that of a local import.
                yield Access(variable, mode, timing is Timing.CALL or (not timing and _is_definition(statement)))

    def _visit(self, nodes: Iterable[ast.AST | None], mode: Mode) -> Iterator[tuple[ast.AST, str, Mode]]:
        """`mode` is what the enclosing code does with the value of each of `nodes`."""
        for node in filter(None, nodes):
            children = list(ast.iter_child_nodes(node))
            match node:
                case ast.Attribute(ctx=ast.Store() | ast.Del()) | ast.Subscript(ctx=ast.Store() | ast.Del()):
                    yield from self._visit_library_use(node, Mode.CHANGE)
                    yield from self._visit(children, Mode.CHANGE)
                case ast.Name(ctx=ast.Load()) | ast.Attribute() if isinstance(root := _get_root(node), ast.Name):
                    yield root, root.id, mode
                    yield from self._visit_library_use(node, mode)
                case ast.Global(names):
                    yield from ((node, name, Mode.CHANGE) for name in names)
                case ast.Subscript(value, index):
                    yield from self._visit([value], Mode.CHANGE if self._has_mutating_subscripts else mode)
                    yield from self._visit([index], Mode.READ)
                case ast.Call():
                    yield from self._visit_call(node, mode)
                case ast.Compare(ops=operators):  # `in` advances an iterator.
                    is_search = any(isinstance(operator, ast.In | ast.NotIn) for operator in operators)
                    yield from self._visit(children, Mode.CHANGE if is_search else Mode.READ)
                case ast.Expr() | ast.JoinedStr() | ast.Assert() | ast.If() | ast.While():
                    yield from self._visit(children, Mode.READ)
                case ast.AugAssign(target):
                    if isinstance(target, ast.Name):
                        yield target, target.id, Mode.CHANGE
                    yield from self._visit(children, Mode.CHANGE)
                case ast.Assign(targets) if any(isinstance(target, ast.Tuple | ast.List) for target in targets):
                    yield from self._visit(children, Mode.CHANGE)
                case ast.For() | ast.comprehension() | ast.Starred() | ast.withitem() | ast.YieldFrom() | ast.Await():
                    yield from self._visit(children, Mode.CHANGE)
                case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                    # A decorator is called, and a base class may record its subclasses.
                    called = [*node.decorator_list, *getattr(node, "bases", ())]
                    yield from self._visit(called, Mode.CHANGE)
                    yield from self._visit((child for child in children if child not in called), Mode.ALIAS)
                case ast.stmt():
                    yield from self._visit(children, Mode.ALIAS)
                case ast.NamedExpr() | ast.Yield():
                    yield from self._visit(children, Mode.ALIAS if mode is Mode.READ else mode)
                case _:
                    yield from self._visit(children, mode)

    def _visit_call(self, call: ast.Call, mode: Mode) -> Iterator[tuple[ast.AST, str, Mode]]:
        function, name, root = call.func, self.get_dotted_name(call.func), _get_root(call.func)
        arguments = [*call.args, *call.keywords]
        method = function.attr if isinstance(function, ast.Attribute) else ""
        keywords = {keyword.arg for keyword in call.keywords}
        if code := get_magic_code(call):
            yield from ((call, word, Mode.CHANGE) for word in re.findall(r"\w+", code))
        if self.is_opaque(call):
            yield call, PROCESS, Mode.CHANGE
        is_workflow_call = name.startswith(f"{PACKAGE_NAME}.") or getattr(root, "id", "") in self._workflow_names
        if name == f"{PACKAGE_NAME}.node":
            yield from self._visit(arguments, mode if call.args else Mode.READ)
        elif is_workflow_call or (name in known_calls.READING_FUNCTIONS and "file" not in keywords):
            yield from self._visit(arguments, Mode.READ)
        elif name in known_calls.SERIALIZERS:
            yield from self._visit(call.args[:1], Mode.READ)
            yield from self._visit(arguments[len(call.args[:1]) :], Mode.CHANGE)
        else:
            if method == "sample" and "random_state" not in keywords:  # pandas draws from NumPy's global generator.
                yield call, _get_library_variable("numpy"), Mode.CHANGE
            is_reading = method in known_calls.READING_METHODS and not (
                name or method in self._defined_names or keywords & {"inplace", None}
            )
            if re.fullmatch(r"[A-Z]\w*[a-z]\w*", name.rpartition(".")[2]):  # A class, whose instance is a new object.
                yield from self._visit([function], Mode.READ)
            else:
                yield from self._visit([function], mode if is_reading else Mode.CHANGE)
            is_plot = match_prefix(name, known_calls.PLOTTING_MODULES) or (
                method in known_calls.PLOTTING_METHODS and not (name or method in self._defined_names)
            )
            yield from self._visit(arguments, Mode.READ if is_plot else Mode.CHANGE)

    def _visit_library_use(self, node: ast.expr, mode: Mode) -> Iterator[tuple[ast.AST, str, Mode]]:
        root = _get_root(node)
        if not isinstance(root, ast.Name):
            return
        name = self.get_dotted_name(node) if root.id in self._imported_names else ""
        if "*" in self._imported_names and root.id not in self._global_names and not self.get_dotted_name(root):
            name = self._imported_names["*"].removesuffix("*") + root.id
        prefix = match_prefix(name, (*known_calls.STATELESS_MODULES, *known_calls.STATEFUL_MEMBERS))
        is_store = not isinstance(getattr(node, "ctx", None), ast.Load)
        if match_prefix(name, known_calls.PROCESS_STATE):
            yield root, PROCESS, mode
        elif name and (is_store or prefix not in known_calls.STATELESS_MODULES or "." not in name):
            yield root, _get_library_variable(name), mode


def _get_root(node: ast.AST) -> ast.AST:
    return _get_root(node.value) if isinstance(node, ast.Attribute) else node


def _get_library_variable(dotted_name: str) -> str:
    return f"<library {dotted_name.partition('.')[0]}>"


def _is_definition(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef)
