"""Finds the statements of a notebook that define a node function, and those on which they depend."""

import ast
import builtins
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from ...core.errors import NodetoolError
from ...engine.caching.libraries import PACKAGE_NAME
from ..references import Timing, find_references, get_bindings
from .accesses import PROCESS
from .aliases import AliasAnalysis
from .known_calls import WORKFLOW_API
from .statements import Statement

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_IMPORTS = (ast.Import, ast.ImportFrom)
_UNCONDITIONAL_BINDINGS = (*_FUNCTIONS, *_IMPORTS, ast.ClassDef, ast.Assign, ast.AnnAssign, ast.TypeAlias)
_MUTATING_METHOD = re.compile(
    r"(append|appendleft|extend|insert|add|update|setdefault|pop|popitem|remove|discard|clear|sort|reverse|subtract"
    r"|fill|register|fit|partial_fit|train|eval|load|set|seed|manual_seed)(_\w+)?"
)
_MODULE_SETTER = re.compile(r"seed|manual_seed|set_\w+")

type _Use = tuple[int, int]
"""A statement's index, and the index at which the functions that it defines may be called."""


class Registration(NamedTuple):
    """Where a node type comes from."""

    statement_index: int
    expression: ast.expr | None
    """Evaluates to the function, just before that statement. None if the statement is its definition."""


class Slice(NamedTuple):
    required: set[int]
    """The statements that assign a variable that is read, or evidently change its value."""
    possible_changes: set[int]
    """The statements that can reach one of those values, and are not known to leave it unchanged."""


def _walk_executed(node: ast.AST) -> Iterator[ast.AST]:
    """Yield the nodes that run with the statement, which the bodies of its functions do not."""
    yield node
    is_function = isinstance(node, (*_FUNCTIONS, ast.Lambda))
    for child in getattr(node, "decorator_list", ()) if is_function else ast.iter_child_nodes(node):
        yield from _walk_executed(child)


def _get_root_name(node: ast.AST) -> str | None:
    while isinstance(node, ast.Attribute | ast.Subscript):
        node = node.value
    return node.id if isinstance(node, ast.Name) else None


class NotebookSlicer:
    def __init__(self, statements: Sequence[Statement]) -> None:
        self._statements = statements
        self._imported_names: dict[str, str] = {}
        self._functions: defaultdict[str, list[Any]] = defaultdict(list)
        """The notebook's functions and methods, by name."""
        for statement in statements:
            for node in _walk_executed(statement.node):
                if isinstance(node, _FUNCTIONS):
                    self._functions[node.name].append(node)
                for alias in node.names if isinstance(node, _IMPORTS) else ():
                    name = alias.name if alias.asname else alias.name.partition(".")[0]
                    module_prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                    self._imported_names[alias.asname or name] = module_prefix + name
        self._bindings = [get_bindings([statement.node]).keys() for statement in statements]
        self._mutations = [self._find_mutated_names(statement.node, set()) for statement in statements]
        self._direct_dependencies: dict[_Use, tuple[set[_Use], set[int]]] = {}
        self._aliases = AliasAnalysis([statement.node for statement in statements])

    def _get_dotted_name(self, node: ast.AST) -> str:
        """Return the full name of an imported object, or an empty string."""
        if isinstance(node, ast.Attribute):
            return (owner := self._get_dotted_name(node.value)) and f"{owner}.{node.attr}"
        return self._imported_names.get(node.id, "") if isinstance(node, ast.Name) else ""

    def _find_mutated_names(self, statement: ast.AST, visited: set[ast.AST]) -> set[str]:
        """Return the names whose objects the statement changes, also through the notebook's own functions."""
        names: set[str | None] = set()
        for node in _walk_executed(statement):
            match node:
                case ast.Attribute(ctx=ast.Store() | ast.Del()) | ast.Subscript(ctx=ast.Store() | ast.Del()):
                    names.add(_get_root_name(node))
                case ast.Global(declared):
                    names.update(declared)
                case ast.Call(function, arguments, keywords):
                    if isinstance(function, ast.Attribute) and self._is_mutating_call(function, keywords):
                        names.add(_get_root_name(function))
                    if self._get_dotted_name(function).endswith(".shuffle"):
                        names.update(map(_get_root_name, arguments))
                    passed = [*arguments, *(keyword.value for keyword in keywords)]
                    names |= self._find_callee_mutations(function, passed, visited)
            for decorator in getattr(node, "decorator_list", ()):
                names |= self._find_callee_mutations(decorator, [], visited)
                if isinstance(decorator, ast.Attribute) and decorator.attr == "register":  # As in `singledispatch`.
                    names.add(_get_root_name(decorator))
        return {name for name in names if name}

    def _is_mutating_call(self, method: ast.Attribute, keywords: list[ast.keyword]) -> bool:
        owner = self._get_dotted_name(method.value)
        if owner and owner not in ("os.environ", "sys.path"):  # `os.remove` is no change to `os`.
            return bool(_MODULE_SETTER.fullmatch(method.attr))
        return bool(_MUTATING_METHOD.fullmatch(method.attr)) or any(keyword.arg == "inplace" for keyword in keywords)

    def _find_callee_mutations(self, callee: ast.expr, arguments: list[ast.expr], visited: set[ast.AST]) -> set[str]:
        name = callee.attr if isinstance(callee, ast.Attribute) else _get_root_name(callee)
        names: set[str | None] = set()
        for function in self._functions.get(name or "", ()) if not self._get_dotted_name(callee) else ():
            if function in visited:
                continue
            mutated = set().union(*(self._find_mutated_names(part, visited | {function}) for part in function.body))
            names |= mutated & {reference.name for reference in find_references(function)}
            if mutated & {part.arg for part in ast.walk(function.args) if isinstance(part, ast.arg)}:
                receivers = [callee] * isinstance(callee, ast.Attribute)
                names.update(map(_get_root_name, [*receivers, *arguments]))
        return {name for name in names if name}

    def find_registrations(self, required_names: set[str]) -> dict[str, Registration]:
        """Return the last registration of each `@nt.node` function, and of each plain one in `required_names`."""
        decorated: dict[str, Registration] = {}
        added: dict[str, Registration] = {}
        for index, statement in enumerate(self._statements):
            decorators = set()
            for node in _walk_executed(statement.node):
                if isinstance(node, _FUNCTIONS):
                    decorators.update(node.decorator_list)
                    for decorator in filter(self._is_node_decorator, node.decorator_list):
                        decorated[_get_type_name(decorator) or node.name] = Registration(index, None)
                elif isinstance(node, ast.Call) and node.args and node not in decorators:
                    if self._is_node_decorator(node.func):
                        name = _get_type_name(node) or _get_type_name(node.func) or self._get_own_name(node.args[0])
                        decorated[name] = Registration(index, node)
                    elif isinstance(node.func, ast.Attribute) and node.func.attr in ("add", "set"):
                        tools = (keyword.value for keyword in node.keywords if keyword.arg == "tools")
                        for function in (node.args[0], *(part for value in tools for part in ast.walk(value))):
                            added[self._get_own_name(function)] = Registration(index, function)  # type: ignore[arg-type]
        plain = {
            statement.node.name: Registration(index, None)
            for index, statement in enumerate(self._statements)
            if isinstance(statement.node, _FUNCTIONS)
        }
        found = added | plain
        return {name: found[name] for name in required_names & found.keys()} | decorated

    def _is_node_decorator(self, node: ast.expr) -> bool:
        return self._get_dotted_name(node.func if isinstance(node, ast.Call) else node) == f"{PACKAGE_NAME}.node"

    def _get_own_name(self, function: ast.AST) -> str:
        if isinstance(function, ast.Attribute):
            return function.attr
        return self._get_dotted_name(function).rpartition(".")[2] or getattr(function, "id", "")

    def find_setup_statements(self) -> Slice:
        """Return the statements that any import or definition may depend on, without naming them."""
        setup = Slice(set(), set())
        for index, statement in enumerate(self._statements):
            is_future = isinstance(statement.node, ast.ImportFrom) and statement.node.module == "__future__"
            names = {self._get_dotted_name(node) for node in _walk_executed(statement.node)}
            is_path_change = "sys.path" in names and self._mutations[index] & self._imported_names.keys()
            if is_future or is_path_change or "dotenv.load_dotenv" in names:
                dependencies = self.find_dependencies(Registration(index, None), is_function=False)
                setup.required.update(dependencies.required)
                setup.possible_changes.update(dependencies.possible_changes)
        return setup

    def find_process_changes(self) -> set[int]:
        """Return the statements that may affect any function, such as a change of the environment."""
        end = len(self._statements)
        return self._aliases.find_variable_changes(PROCESS, end, end) | self._aliases.opaque_indices

    def find_change_dependencies(self, index: int) -> Slice:
        """Return what a possible change depends on, itself included. Raise if it cannot run outside the notebook."""
        dependencies = self.find_dependencies(Registration(index, None), is_function=False)
        if index in self._aliases.opaque_indices:
            raise NodetoolError("It accesses variables by computed names.")
        return dependencies

    def find_dependencies(self, registration: Registration, *, is_function: bool = True) -> Slice:
        """Return the statements to run. Raise if a required one cannot run outside the notebook.

        With `is_function`, what the statement defines is called after the notebook's last statement.
        """
        end = len(self._statements) if is_function else registration.statement_index
        index, expression = registration
        if expression:
            uses, changes = self._find_direct_dependencies(expression, index, end)
        else:
            uses, changes = {(index, end)}, self._aliases.find_result_changes(index, end)
        pending = list(uses)
        while pending:
            if (use := pending.pop()) not in self._direct_dependencies:
                self._direct_dependencies[use] = self._find_direct_dependencies(self._statements[use[0]].node, *use)
            direct_uses, direct_changes = self._direct_dependencies[use]
            pending += direct_uses - uses
            uses |= direct_uses
            changes |= direct_changes
        return Slice({index for index, _ in uses}, changes)

    def _find_direct_dependencies(self, node: ast.AST, index: int, call_index: int) -> tuple[set[_Use], set[int]]:
        """Return the sources of the names in a statement or a registered expression, and their possible changes."""
        self._check_runnable(node, index)
        end = len(self._statements)
        uses: set[_Use] = set()
        changes = self._aliases.find_library_changes(index, call_index)
        for name, _, timing in find_references(node):
            lookup_index = call_index if timing is Timing.CALL else index
            sources = self._find_sources(name, lookup_index)
            change_end = lookup_index if isinstance(node, ast.stmt) else call_index
            changes |= self._aliases.find_variable_changes(name, lookup_index, change_end)
            if timing is Timing.ANNOTATION:
                sources = sources or self._find_sources(name, end)
            elif not sources and lookup_index == end:
                self._check_builtin(name, index)
            uses.update((source, later) for source in sources for later in {lookup_index, call_index})
        return uses, changes

    def _find_sources(self, name: str, end: int) -> list[int]:
        """Return the statements before `end` that give `name` its value."""
        sources = []
        for index in reversed(range(end)):
            node = self._statements[index].node
            is_import = isinstance(node, _IMPORTS)
            if name in self._bindings[index] or name in self._mutations[index]:
                sources.append(index)
            # Several imports may bind one name, as `import a.b` and `import a.c` do.
            if name in self._bindings[index] and isinstance(node, _UNCONDITIONAL_BINDINGS) and not is_import:
                return sources[:-1] if any(map(self._is_import, sources)) else sources
        if sources or hasattr(builtins, name):
            return sources
        return [index for index in range(end) if "*" in self._bindings[index]]

    def _is_import(self, index: int) -> bool:
        return isinstance(self._statements[index].node, _IMPORTS)

    def _check_builtin(self, name: str, index: int) -> None:
        if not (hasattr(builtins, name) or name == "display"):
            raise NodetoolError(f"{self._statements[index].cell} uses {name!r}, which no Python statement defines.")

    def _check_runnable(self, statement: ast.AST, index: int) -> None:
        for node in _walk_executed(statement):
            package, _, member = self._get_dotted_name(node).partition(".")
            if package == PACKAGE_NAME and member in WORKFLOW_API:
                reason = f"uses nt.{member}"
            elif isinstance(node, ast.Name) and node.id == "get_ipython":
                reason = "runs a magic or a shell command"
            elif isinstance(node, ast.Await):
                reason = "uses await"
            else:
                continue
            line = getattr(node, "lineno", 1)
            raise NodetoolError(f"It depends on {self._statements[index].cell}, line {line}, which {reason}.")


def _get_type_name(decorator: ast.expr) -> str | None:
    for keyword in decorator.keywords if isinstance(decorator, ast.Call) else ():
        if keyword.arg == "name" and isinstance(keyword.value, ast.Constant):
            return str(keyword.value.value)
    return None
