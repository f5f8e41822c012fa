"""The statements that rebuild the user's functions, with the imports, helpers and constants that they use.

Source text supplies the code, and the live objects supply everything that was computed when that code was defined.
"""

import __future__

import ast
import builtins
import functools
import itertools
import re
import sys
import typing
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from types import FunctionType, ModuleType
from typing import Any

from ..graph.topology import reached_from
from .comparison import MAY_HAVE_CHANGED, Comparison, compare_class, compare_function
from .expressions import ATOMS, find_import, format_value, require_no_secret
from .literals import literal
from .modules import LAZY_IMPORT_TYPE, ModuleComparison, find_lazy_imports
from .references import UNKNOWN, Reference, Timing, find_dynamic_names, find_references
from .sources import (
    NotCarriedError,
    get_module_sources,
    get_wrapper_chain,
    is_user_class,
    is_user_function,
    replace_spans,
)

_MAX_CONSTANT_CHARACTERS = 20_000
_LRU_CACHE_TYPE = type(functools.cache(print))
_SINGLEDISPATCH_CODE = typing.cast(FunctionType, functools.singledispatch(print)).__code__
_MUTABLE_TYPES = (list, dict, set, object)
_REMOVED_DECORATOR = "\0"


@dataclass(eq=False)
class _Block:
    text: str = ""
    required: list[_Block] = field(default_factory=list)
    """They must be executed before this one."""
    referenced: list[_Block] = field(default_factory=list)
    """Its functions use them when called, so they come first unless there is a cycle."""


class Definitions:
    def __init__(self, graph_text: str) -> None:
        """`graph_text` holds the nodes' values, which may name a variable for `DataFrame.query`."""
        self.imports = {"import nodetool_jupyter as nt"}
        self.missing: dict[str, str] = {}
        """The names that could not be carried, and why."""
        self.names: dict[str, Any] = {"nt": sys.modules[__name__.partition(".")[0]], "wf": UNKNOWN}
        self._graph_text = graph_text
        self._modules = ModuleComparison()
        self._blocks: dict[str, _Block] = {}
        self._variables: dict[Hashable, str] = {}
        self._names_by_id: dict[int, str] = {id(self.names["nt"]): "nt"}
        self._inlined: dict[int, Any] = {}
        """Mutable values that were written inside an expression, and so have no name to share."""
        self._holders: dict[int, tuple[str, Comparison]] = {}
        """The global that holds each mutable value, so that every use of the value can share it."""
        self._undefined: set[str] = set()

    def carry(self, name: str, value: Any) -> str | None:
        """Define `value` under `name` or a variant of it, and return that name. Return None if it cannot be."""
        name = self._names_by_id.get(id(value)) or self._bind(name, value)
        return None if name in self._undefined else name

    def finish(self) -> list[str]:
        """Return the statements, each after those that it uses."""
        for module_name, path, value in self._modules.find_assignments():
            self._assign(
                self.carry(module_name.replace(".", "_"), self._modules.modules[module_name]), f".{path}", value
            )
        self.missing = self._modules.problems | self.missing
        return [block.text for block in _sort_blocks([*self._blocks.values()]) if block.text]

    def _bind(self, preferred_name: str, value: Any) -> str:
        """Return a new variable with this value. A module or a definition shares one that has the same name."""
        for name in _generate_spellings(preferred_name):
            if name not in self.names and (name == preferred_name or not hasattr(builtins, name)):
                break
            if self.names.get(name, UNKNOWN) is value and (callable(value) or isinstance(value, ModuleType)):
                return name
        self.names[name], self._blocks[name] = value, (block := _Block())
        try:
            block.text = self._define(name, value, block)
        except NotCarriedError as error:
            self.missing[name] = str(error)
            self._undefined.add(name)
        return name

    def _define(self, name: str, value: Any, block: _Block) -> str:
        location = None if is_user_function(value) else find_import(value, name)
        original = name if type(value) in ATOMS else self._names_by_id.setdefault(id(value), name)
        if isinstance(value, ModuleType):
            if value.__name__ == "__main__" or sys.modules.get(value.__name__) is not value:
                raise NotCarriedError("the module cannot be imported by name")
            self._modules.add_module(value)
            self.imports.add(f"import {value.__name__}" + f" as {name}" * (name != value.__name__))
            return ""
        if location:
            self.imports.add(f"from {location[0]} import {location[1]}" + f" as {name}" * (name != location[1]))
            return ""
        if original != name:
            return f"{name} = {self._write(value, block)}"
        if _is_definition(value):
            return self._define_callable(name, value, block)
        require_no_secret(value, name)
        return f"{name} = {self._write_data(value, block)}"

    def _define_callable(self, name: str, value: Any, block: _Block) -> str:
        write = functools.partial(self._write, block=block)
        if type(value) is _LRU_CACHE_TYPE:
            options = ", ".join(f"{option}={setting}" for option, setting in value.cache_parameters().items())
            return f"{name} = {write(functools)}.lru_cache({options})({write(value.__wrapped__)})"
        if type(value) is FunctionType and value.__code__ is _SINGLEDISPATCH_CODE:
            lines = [f"{name} = {write(functools)}.singledispatch({write(vars(value)['__wrapped__'])})"]
            registry = vars(value)["registry"].items()
            return "\n".join(
                lines + [f"{name}.register({write(cls)}, {write(function)})" for cls, function in registry]
            )
        if isinstance(value, typing.TypeAliasType):
            if not is_user_function(value.evaluate_value):
                raise NotCarriedError("its source is not available")
            return self._write_definition(name, compare_function(value.evaluate_value), block)
        text = self._write_definition(
            name, (compare_class if isinstance(value, type) else compare_function)(value), block
        )
        if is_user_function(value) and "__wrapped__" in vars(value):
            text += f"\n\n\n{write(functools)}.update_wrapper({name}, {write(vars(value)['__wrapped__'])})"
        own_name = getattr(value, "__name__", name)
        return text + f"\n\n\n{name}.__name__ = {literal(own_name)}" * (own_name not in (name, "<lambda>"))

    def _write(self, value: Any, block: _Block) -> str:
        """Return an expression for a value that `block` needs when it is executed."""
        name = self._names_by_id.get(id(value))
        if name is None and id(value) in self._holders:
            name = self._carry_variable(*self._holders[id(value)])
        if name is None and type(value) not in ATOMS:
            own_name = getattr(value, "__name__", None)
            if isinstance(own_name, str) and vars(builtins).get(own_name) is value and own_name not in self.names:
                return own_name
            if isinstance(value, ModuleType) or _is_definition(value) or find_import(value, ""):
                name = self._bind(re.sub(r"\W", "_", own_name or "function").replace("_lambda_", "function"), value)
        if name is None:
            return self._write_data(value, block)
        if name in self._undefined:
            raise NotCarriedError(f"it uses {name}")
        if self._blocks.get(name) is block:
            raise NotCarriedError("it contains itself")
        block.required += [self._blocks[name]] if name in self._blocks else []
        return name

    def _write_data(self, value: Any, block: _Block) -> str:
        if type(value) in (list, dict, set, tuple) and len(value) > _MAX_CONSTANT_CHARACTERS:
            raise NotCarriedError("it is too large")
        if type(value) in _MUTABLE_TYPES:
            if id(value) in self._inlined:
                self.missing[f"a shared {type(value).__name__}"] = "several values hold it, and each gets a copy"
            self._inlined[id(value)] = value
        try:
            text = format_value(value, functools.partial(self._write, block=block))
        except RecursionError:
            raise NotCarriedError("it contains itself") from None
        if len(text) > _MAX_CONSTANT_CHARACTERS:
            raise NotCarriedError("it is too large")
        return text

    def _assign(self, name: str | None, path: str, value: Any) -> None:
        target, block = f"{name}{path}", _Block(required=[self._blocks[name]] if name in self._blocks else [])
        self._blocks[target] = block
        try:
            require_no_secret(value, path)
            block.text = f"{target} = {self._write(value, block)}"
        except NotCarriedError as error:
            self.missing[target] = str(error)

    def _write_definition(self, name: str, comparison: Comparison, block: _Block) -> str:
        (text, node), scope = comparison.snippet, comparison.scope
        self.missing |= {name + path: reason for path, reason in comparison.problems.items()}
        for variable in tuple(scope.namespace):
            # IPython's `_1` and the like are no names of the user's.
            if type(held := scope.find(variable)[1]) in _MUTABLE_TYPES and not re.fullmatch(r"[_\d]+", variable):
                self._holders.setdefault(id(held), (variable, comparison))
        for function in comparison.functions:
            self._modules.add_function(function)
            if function.__code__.co_flags & __future__.annotations.compiler_flag:
                self.imports.add("from __future__ import annotations")
        replaced: set[ast.AST] = {*comparison.removed_decorators, *comparison.replacements}
        # Variables come first, so that a live value that one of them holds is written as its name.
        edits = self._carry_references(find_references(node, replaced), comparison, block)
        edits |= dict.fromkeys(comparison.removed_decorators, _REMOVED_DECORATOR)
        for expression, (path, value) in comparison.replacements.items():
            try:
                require_no_secret(value, path)
                edits[expression] = self._write(value, block)
            except NotCarriedError as error:
                self.missing[name + path] = f"{error}, so {MAY_HAVE_CHANGED}"
                edits |= self._carry_references(find_references(expression), comparison, block)
        dynamic_names, is_incomplete = find_dynamic_names(node, scope, self._graph_text)
        for variable in sorted(dynamic_names):
            if self._carry_variable(variable, comparison) != variable:
                self.missing[variable] = f"{name} reads it by name, and two variables have this name"
        if is_incomplete:
            self.missing[f"the variables that {name} reads by name"] = "the text that names them is computed in a run"
        if any(isinstance(part, ast.Attribute) and part.attr == "__subclasses__" for part in ast.walk(node)):
            self.missing[f"the subclasses that {name} lists"] = "only classes that the code refers to are exported"
        self._import_submodules(node, comparison)
        for path, value in comparison.assignments.items():
            self._assign(name, path, value)
        text = re.sub(rf"(?m)^[ \t]*@[ \t(]*{_REMOVED_DECORATOR}.*\n", "", replace_spans(text, edits.items()))
        if isinstance(node, ast.Lambda):
            return f"{name} = {text}"
        return re.sub(r"(?m)^((?:async\s+)?def|class|type)\s+\w+", rf"\1 {name}", text, count=1)

    def _carry_references(self, references: list[Reference], comparison: Comparison, block: _Block) -> dict[Any, str]:
        """Carry the variables, and return the new text of each node whose variable has another name in the program."""
        edits: dict[Any, str] = {}
        assigned = {reference.name for reference in references if isinstance(reference.node, ast.Global)}
        for name, node, timing in references:
            is_defined = comparison.scope.find(name)[1] is not UNKNOWN
            if is_defined or name in assigned:
                spelling = self._carry_variable(name, comparison)
                dependencies = block.required if timing is Timing.DEFINITION else block.referenced
                dependencies += [self._blocks[spelling]] if spelling in self._blocks else []
            else:
                spelling = name
                if timing is not Timing.ANNOTATION and not hasattr(builtins, name):
                    self.missing[name] = "it is not defined"
            if isinstance(node, ast.Global | ast.Nonlocal):  # A closure variable becomes a global.
                inner = [other for other in node.names if Reference(other, node, timing) not in references]
                outer = [self._carry_variable(other, comparison) for other in node.names if other not in inner]
                edits[node] = f"global {', '.join(outer)}" + f"; nonlocal {', '.join(inner)}" * bool(inner)
            elif spelling != name:
                edits[node] = re.sub(rf"(?<![\w.]){name}\b", spelling, edits.get(node) or ast.unparse(node))
        return edits

    def _carry_variable(self, name: str, comparison: Comparison) -> str:
        identity, value = comparison.scope.find(name)
        if identity not in self._variables:
            if type(value) is LAZY_IMPORT_TYPE:
                value = self._carry_lazy_import(name, value, comparison)
            if value is UNKNOWN:
                self.names.setdefault(name, UNKNOWN)
            is_builtin = value is UNKNOWN or vars(builtins).get(name, UNKNOWN) is value
            # A variable that shadows a builtin must not shadow it for the functions of another module.
            preferred_name = f"{name}_" if hasattr(builtins, name) else name
            self._variables[identity] = name if is_builtin else self._bind(preferred_name, value)
        return self._variables[identity]

    def _carry_lazy_import(self, name: str, proxy: Any, comparison: Comparison) -> Any:
        """Return the imported object if its module is loaded. Otherwise copy the statement, and import nothing."""
        module = sys.modules.get(comparison.scope.namespace.get("__name__", ""))
        statements = find_lazy_imports(name, get_module_sources(module, *comparison.functions))
        if statements and all(
            (getattr(part, "module", None) or part.names[0].name) in sys.modules for part in statements
        ):
            return proxy.resolve()
        if not statements or self.names.get(name, UNKNOWN) is not UNKNOWN or getattr(statements[0], "level", None):
            self.missing[name] = "its lazy import cannot be copied"
        else:
            self.imports.update(map(ast.unparse, statements))
        return UNKNOWN

    def _import_submodules(self, definition: ast.AST, comparison: Comparison) -> None:
        for node in (node for node in ast.walk(definition) if isinstance(node, ast.Attribute)):
            package = comparison.scope.evaluate(node.value)
            if isinstance(package, ModuleType) and "__path__" in vars(package):
                root, submodule = package.__name__.partition(".")[0], f"{package.__name__}.{node.attr}"
                if submodule in sys.modules and self.names.setdefault(root, sys.modules[root]) is sys.modules[root]:
                    self.imports.add(f"import {submodule}")


def _is_definition(value: Any) -> bool:
    is_function = callable(value) and not isinstance(value, type | staticmethod) and not hasattr(value, "__self__")
    if is_function and (is_user_function(value) or is_user_function(get_wrapper_chain(value)[-1])):
        return True
    return is_user_class(value) or isinstance(value, typing.TypeAliasType)


def _generate_spellings(name: str) -> Iterator[str]:
    return itertools.chain([name], (f"{name}_{number}" for number in itertools.count(2)))


def _sort_blocks(blocks: list[_Block]) -> list[_Block]:
    ordered: dict[_Block, None] = {}
    active: set[_Block] = set()

    def visit(block: _Block) -> None:
        if block not in ordered and block not in active:
            active.add(block)
            for dependency in block.required:
                visit(dependency)
            for dependency in block.referenced:
                if active.isdisjoint(reached_from([dependency], lambda other: other.required)):
                    visit(dependency)
            active.remove(block)
            ordered[block] = None

    for block in blocks:
        visit(block)
    return [*ordered]
