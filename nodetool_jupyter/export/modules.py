"""How the imported modules differ from what importing them in a new process would give."""

import ast
import copy
import os
import sys
import types
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from types import FunctionType, ModuleType
from typing import Any

from ..engine.caching.libraries import is_installed
from .comparison import MAY_HAVE_CHANGED, compare_class, compare_function, is_same
from .references import UNKNOWN, Scope, get_bindings
from .sources import (
    NotCarriedError,
    get_module_sources,
    get_wrapper_chain,
    is_user_class,
    is_user_function,
    parse_source,
    walk_code,
)

LAZY_IMPORT_TYPE: Any = getattr(types, "LazyImportType", None)  # New in Python 3.15.


@dataclass
class ModuleComparison:
    """Follows the attributes that the exported code names through the modules that it imports."""

    modules: dict[str, ModuleType] = field(default_factory=dict)
    names: set[str] = field(default_factory=set)
    problems: dict[str, str] = field(default_factory=dict)
    _compared: set[tuple[str, str]] = field(default_factory=set)

    def add_module(self, module: ModuleType) -> None:
        self.modules.setdefault(module.__name__, module)

    def add_function(self, function: FunctionType) -> None:
        for code in walk_code(function.__code__):
            texts = [constant for constant in code.co_consts if isinstance(constant, str)]
            self.names.update(code.co_names, texts if "getattr" in code.co_names else ())
            for name in code.co_names:  # Among them are the modules that its body imports.
                if name in sys.modules and not is_installed(name) and name != "__main__":
                    self.add_module(sys.modules[name])
            if {"environ", "getenv"}.intersection(code.co_names):
                self._compare_environment(texts)

    def _compare_environment(self, names: Iterable[str]) -> None:
        import psutil

        initial = psutil.Process().environ()
        for name in names:
            if name.isidentifier() and os.environ.get(name) != initial.get(name):
                self.problems[f"os.environ[{name!r}]"] = "this process changed it"

    def find_assignments(self) -> Iterator[tuple[str, str, Any]]:
        """Yield the module name, attribute path and live value of each difference. More can be added meanwhile."""
        while pending := sorted(
            {
                (name, attribute)
                for name, module in self.modules.items()
                for attribute in self.names & vars(module).keys()
            }
            - self._compared
        ):
            self._compared.update(pending)
            for name, attribute in pending:
                if not attribute.startswith("__"):
                    yield from ((name, path, value) for path, value in self._compare(name, attribute).items())

    def _compare(self, module_name: str, name: str) -> dict[str, Any]:
        module = self.modules[module_name]
        live = vars(module)[name]
        if isinstance(live, ModuleType):
            self.add_module(live)
            return {}
        is_definition = is_user_class(live) or is_user_function(get_wrapper_chain(live)[-1])
        if type(live) is LAZY_IMPORT_TYPE or (is_installed(module_name) and callable(live) and not is_definition):
            return {}
        tree = parse_source(get_module_sources(module)[0])
        match get_bindings(tree.body).get(name):
            case [ast.Assign([ast.Name()], expression) | ast.AnnAssign(value=ast.expr() as expression)]:
                literal = Scope({}).evaluate(expression)
                if is_installed(module_name) and not is_definition:
                    # A library's own functions may rebind or fill a global, so only a plain constant counts.
                    is_rebound = any(isinstance(node, ast.Global) and name in node.names for node in ast.walk(tree))
                    if is_rebound or not isinstance(literal, str | int | float):
                        return {}
                if literal is not UNKNOWN and is_same(literal, live):
                    return {}
            case [ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef() | ast.ImportFrom() as statement]:
                is_imported = isinstance(statement, ast.ImportFrom)
                if is_definition and not is_installed(module_name) and (is_imported or live.__module__ == module_name):
                    return self._compare_definition(live, name, f"{module_name}.{name}")
                if is_imported and not is_definition and (callable(live) or is_installed(module_name)):
                    return {}
            case _ if is_installed(module_name) and not is_definition:
                return {}
        return {name: live}

    def _compare_definition(self, live: Any, name: str, label: str) -> dict[str, Any]:
        chain = [live] if isinstance(live, type) else get_wrapper_chain(live)
        try:
            comparison = compare_class(live) if isinstance(live, type) else compare_function(chain[-1])
        except NotCarriedError as error:
            self.problems[label] = str(error)
            return {}
        node = comparison.snippet.node
        if (
            getattr(node, "name", None) != name
            or len(chain) - 1 > len(node.decorator_list)
            or hasattr(live, "registry")
        ):
            return {name: live}
        for function in (*comparison.functions, *filter(is_user_function, chain)):
            self.add_function(function)
            if module := sys.modules.get(function.__globals__["__name__"]):
                self.add_module(module)
        self.names.update(part.id for part in ast.walk(node) if isinstance(part, ast.Name))
        self.problems |= {label + path: reason for path, reason in comparison.problems.items()}
        assignments = {name + path: value for path, value in comparison.assignments.items()}
        for path, value in comparison.replacements.values():
            if path in (".__defaults__", ".__kwdefaults__"):
                assignments[name + path] = getattr(chain[-1], path[1:])
            elif (
                isinstance(live, type)
                and vars(live).get(path[1:]) is value
                and "__dataclass_fields__" not in vars(live)
            ):
                assignments[name + path] = value
            else:
                self.problems[label + path] = MAY_HAVE_CHANGED
        return assignments


def find_lazy_imports(name: str, sources: Iterable[str]) -> list[Any]:
    """Return the `lazy` statements that bind `name`, each reduced to that name."""
    statements: list[Any] = []
    for node in (node for text in sources for node in ast.walk(parse_source(text))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            aliases = [alias for alias in node.names if name in get_bindings([alias])]
            statements += [copy.replace(node, names=[alias]) for alias in aliases]
    return statements
