"""Runs the part of a notebook that its node functions need."""

import ast
import contextlib
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from types import ModuleType

from ...core.errors import NodetoolError
from ...graph.registry import PYTHON_PREFIX, registry
from .execution import ADVICE, Plan, execute_plan
from .slicing import NotebookSlicer, Registration
from .statements import Statement, read_statements


def load_node_functions(
    path: Path, module: ModuleType, required_names: set[str], *, loads_unused: bool, note: Callable[[str], None]
) -> Path | None:
    """Define the functions of `required_names` in `module`, and with `loads_unused`, each other `@nt.node` function.

    Return the working directory that the functions have in the notebook, or None if no function was loaded.
    """
    statements, invalid_cells = read_statements(path)
    for cell, source, error in invalid_cells:
        if any(re.search(rf"\bdef\s+{re.escape(name)}\b", source) for name in required_names):
            raise NodetoolError(f"{cell} has a syntax error in line {error.lineno}: {error.msg}.")
        note(f"{cell} is skipped, because it has a syntax error in line {error.lineno}: {error.msg}.")
    slicer = NotebookSlicer(statements)
    found, selected = slicer.find_registrations(required_names), {}
    indices, changes = slicer.find_setup_statements()
    local_imports: set[int] = set()
    if any(registry.get(PYTHON_PREFIX + name) is None for name in required_names - found.keys()):
        local_imports.update(_find_local_imports(statements, path.parent))
    for index in local_imports:
        indices.add(index)
        changes |= slicer.find_dependencies(Registration(index, None)).possible_changes
    for name in sorted(found.keys() if loads_unused else found.keys() & required_names):
        try:
            dependencies = slicer.find_dependencies(found[name])
            indices |= dependencies.required
            changes |= dependencies.possible_changes
            selected[name] = found[name]
        except NodetoolError as error:
            if name in required_names:
                raise NodetoolError(f"Cannot load the function {name!r}. {error} {ADVICE}") from None
            note(f"The function {name!r} is not loaded. {error}")
    has_functions = bool(selected or local_imports)
    plan = Plan(indices, selected, {}, {})
    _plan_changes(plan, slicer, changes | slicer.find_process_changes() if has_functions else set())
    with contextlib.chdir(path.parent):
        earlier_entries = set(sys.path)
        execute_plan(statements, plan, vars(module), note)
        # A function may import a module later, from another working directory.
        sys.path[:] = [entry if entry in earlier_entries else str(Path(entry).absolute()) for entry in sys.path]
        return Path.cwd() if has_functions else None


def _plan_changes(plan: Plan, slicer: NotebookSlicer, pending: set[int]) -> None:
    """Add the possible changes in `pending` to `plan`, and those of the values that they read in turn."""
    while pending := pending - plan.required - plan.changes.keys() - plan.skipped.keys():
        index = pending.pop()
        try:
            dependencies = slicer.find_change_dependencies(index)
        except NodetoolError as error:
            plan.skipped[index] = str(error)
        else:
            plan.changes[index] = dependencies.required
            pending |= dependencies.possible_changes


def _find_local_imports(statements: Sequence[Statement], directory: Path) -> Iterator[int]:
    """A module beside the notebook may register a function that the notebook names only as a node type."""
    for index, statement in enumerate(statements):
        match statement.node:
            case ast.Import(aliases):
                module_names = [alias.name for alias in aliases]
            case ast.ImportFrom(str(module_name)):
                module_names = [module_name]
            case _:
                continue
        packages = [directory / name.partition(".")[0] for name in module_names]
        if any(package.is_dir() or package.with_suffix(".py").is_file() for package in packages):
            yield index
