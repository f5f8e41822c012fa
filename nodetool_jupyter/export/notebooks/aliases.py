"""An alias analysis of a notebook: which statements may change the objects that a variable refers to."""

import ast
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from ...engine.caching.libraries import PACKAGE_NAME
from ..references import get_bindings
from .accesses import PROCESS, AccessFinder, Mode
from .known_calls import IMMUTABLE_RESULTS


@dataclass(eq=False)
class Value:
    """Stands for whatever one statement assigns to one variable."""

    is_mutable: bool = True
    aliases: set[Value] = field(default_factory=set)
    """The values that it may be, contain, or be a part of."""
    deferred_variables: set[str] = field(default_factory=set)
    """The variables that a call of it may change or return."""


class AliasAnalysis:
    def __init__(self, statements: Sequence[ast.stmt]) -> None:
        self._statements, self._finder = statements, AccessFinder(statements)
        nodes = [node for statement in statements for node in ast.walk(statement)]
        self._declared_globals = {name for node in nodes if isinstance(node, ast.Global) for name in node.names}
        self._attribute_owners = {name for node in nodes if (name := _get_attribute_owner(node))}
        self._values: dict[str, Value] = {}
        self._assigned: list[dict[str, Value]] = []
        self._changed: list[set[Value]] = []
        self._change_indices: dict[Value, list[int]] = {}
        self._shared: dict[str, Value] = {}
        """The values of the libraries, of the process, and of the variables that functions assign."""
        for statement in statements:
            self._add_statement(statement)
        self.opaque_indices = {index for index, node in enumerate(statements) if self._is_opaque(node)}

    def _is_opaque(self, node: ast.AST) -> bool:
        is_function = isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda)
        return not is_function and (
            self._finder.is_opaque(node) or any(map(self._is_opaque, ast.iter_child_nodes(node)))
        )

    def _get_values(self, variables: Iterable[str], assigned: dict[str, Value]) -> set[Value]:
        values = set()
        for variable in variables:
            if variable.startswith("<") or variable in self._declared_globals:
                values.add(self._shared.setdefault(variable, Value()))
            if variable in assigned:
                values.add(assigned[variable])
        return values

    def _find_reachable(self, values: Iterable[Value], *, follows_calls: bool) -> set[Value]:
        reached, pending = set(), list(values)
        while pending:
            if (value := pending.pop()) not in reached:
                reached.add(value)
                pending += value.aliases - reached
                pending += self._get_values(value.deferred_variables, self._values) if follows_calls else ()
        return reached

    def _add_statement(self, statement: ast.stmt) -> None:
        accesses = [access for access in self._finder.find_accesses(statement) if access.mode is not Mode.READ]
        deferred = {access.variable for access in accesses if access.is_deferred}
        is_definition = isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef)
        # Elsewhere than in a definition, a lambda or a nested function may be called at once.
        immediate = [access for access in accesses if not (access.is_deferred and is_definition)]
        changed_variables = {access.variable for access in immediate if access.mode is Mode.CHANGE}
        aliases = self._get_values({access.variable for access in immediate}, self._values)
        changed = self._get_values(changed_variables, self._values)
        is_mutable = not self._assigns_immutable(statement)
        assigned = {}
        for name in get_bindings([statement]):
            assigned[name] = value = Value(is_mutable, set(aliases), deferred)
            if is_mutable and not isinstance(statement, ast.Assign | ast.AnnAssign) and name in self._values:
                value.aliases.add(self._values[name])  # The assignment may be conditional.
            if name in self._declared_globals:
                value.aliases |= self._get_values([name], {})
        self._values |= assigned
        changed |= self._get_values(changed_variables, assigned)
        changed = {value for value in self._find_reachable(changed, follows_calls=True) if value.is_mutable}
        # The statement may store each value that it uses or creates in each value that it changes.
        stored = aliases | changed | {*assigned.values(), Value(False, set(), deferred)}
        for value in changed - self._get_values([PROCESS], {}):
            value.aliases |= stored
        for value in assigned.values() if is_mutable else ():
            value.aliases |= {*changed, *assigned.values()}
        self._assigned.append(assigned)
        self._changed.append(changed)

    def _assigns_immutable(self, statement: ast.stmt) -> bool:
        match statement:
            case ast.Import() | ast.ImportFrom():  # The state is in the library's variable.
                return True
            case ast.Assign(value=value) | ast.AnnAssign(value=value):
                return self._is_immutable(value)
            case ast.FunctionDef(name, parameters) | ast.AsyncFunctionDef(name, parameters):
                decorators = (getattr(decorator, "func", decorator) for decorator in statement.decorator_list)
                return (
                    name not in self._attribute_owners
                    and all(map(self._is_immutable, [*parameters.defaults, *parameters.kw_defaults]))
                    and all(self._finder.get_dotted_name(node) == f"{PACKAGE_NAME}.node" for node in decorators)
                )
        return False

    def _is_immutable(self, node: ast.AST | None) -> bool:
        match node:
            case None | ast.Constant() | ast.JoinedStr():
                return True
            case ast.Name(name):
                return name in self._values and not self._values[name].is_mutable and not self._is_imported(node)
            case ast.Tuple() | ast.BinOp() | ast.UnaryOp():
                return all(
                    self._is_immutable(part) for part in ast.iter_child_nodes(node) if isinstance(part, ast.expr)
                )
            case ast.Call(function):
                return self._finder.get_dotted_name(function) in IMMUTABLE_RESULTS
        return False

    def _is_imported(self, node: ast.AST) -> bool:
        return bool(self._finder.get_dotted_name(node))

    def find_variable_changes(self, variable: str, lookup_index: int, end: int) -> set[int]:
        """Return the statements before `end` that may change what `variable` refers to at `lookup_index`."""
        assigned = next((values for values in reversed(self._assigned[:lookup_index]) if variable in values), {})
        return self._find_changes(self._get_values([variable], assigned), end)

    def find_result_changes(self, index: int, end: int) -> set[int]:
        """Return the statements before `end` that may change what the statement at `index` assigns."""
        return self._find_changes(self._assigned[index].values(), end)

    def find_library_changes(self, index: int, end: int) -> set[int]:
        """Return the statements before `end` that may change a library that the statement at `index` imports."""
        return self._find_changes(self._get_values(self._finder.find_libraries(self._statements[index]), {}), end)

    def _find_changes(self, values: Iterable[Value], end: int) -> set[int]:
        indices: set[int] = set()
        for value in (value for value in values if value.is_mutable):
            if value not in self._change_indices:
                reachable = self._find_reachable([value], follows_calls=False)
                self._change_indices[value] = [
                    index for index, changed in enumerate(self._changed) if not changed.isdisjoint(reachable)
                ]
            indices.update(index for index in self._change_indices[value] if index < end)
        return indices


def _get_attribute_owner(node: ast.AST) -> str | None:
    match node:
        case ast.Attribute(ast.Name(name)) | ast.Call(ast.Name("setattr" | "vars"), [ast.Name(name), *_]):
            return name
    return None
