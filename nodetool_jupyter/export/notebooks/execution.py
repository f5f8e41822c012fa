"""Runs the selected statements of a notebook in order, and reports each possible change that cannot run."""

import __future__

import ast
import contextlib
import io
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ...core.errors import NodetoolError
from ...core.tracebacks import user_traceback
from ...graph.registry import registry
from ...nodes.python import node_type_of
from .side_effects import SideEffectError, forbid_side_effects
from .slicing import Registration
from .statements import Statement

ADVICE = "Compute that value inside the function, or move the function to a .py file."


class Plan(NamedTuple):
    """Statements are given by index."""

    required: set[int]
    registrations: dict[str, Registration]
    changes: dict[int, set[int]]
    """Each statement that may change what a function reads, with the statements that it depends on and itself."""
    skipped: dict[int, str]
    """Each such statement that cannot run, with the reason."""


def execute_plan(
    statements: Sequence[Statement], plan: Plan, namespace: dict[str, Any], note: Callable[[str], None]
) -> None:
    """Raise if a required statement fails. Give `note` a warning for each possible change that is not applied."""
    executor = _Executor(namespace)
    optional = set().union(*plan.changes.values()) - plan.required
    failures: dict[int, str] = {}
    for index, statement in enumerate(statements):
        registrations = {name: entry for name, entry in plan.registrations.items() if entry.statement_index == index}
        if registrations or index in plan.required:
            executor.run_required(statement, registrations, runs_statement=index in plan.required)
        reason = plan.skipped.get(index)
        if index in optional:
            failed_dependencies = sorted(plan.changes.get(index, set()) & failures.keys())
            if failed_dependencies:
                cause = failed_dependencies[0]
                reason = f"It depends on {statements[cause].describe()}. {failures[cause]}"
            else:
                reason = reason or executor.run_optional(statement)
        if reason:
            failures[index] = reason
            if index in plan.changes or index in plan.skipped:
                note(f"warning: {statement.describe()} may change what a node function reads, but is skipped. {reason}")


class _Executor:
    def __init__(self, namespace: dict[str, Any]) -> None:
        self._namespace = namespace
        self._flags = 0
        namespace.setdefault("display", print)

    def _run_statement(self, statement: Statement) -> None:
        code = compile(ast.Module([statement.node], []), statement.cell, "exec", self._flags, dont_inherit=True)
        self._flags |= code.co_flags & __future__.annotations.compiler_flag
        exec(code, self._namespace)

    def run_optional(self, statement: Statement) -> str | None:
        """Return why the statement did not finish, or None."""
        try:
            with contextlib.redirect_stdout(io.StringIO()), forbid_side_effects(is_strict=True):
                self._run_statement(statement)
        except SideEffectError as error:
            return f"It was stopped where it {error}."
        except (Exception, SystemExit) as error:
            return f"It failed with {error!r}."
        return None

    def run_required(self, statement: Statement, registrations: dict[str, Registration], runs_statement: bool) -> None:
        node, cell, _ = statement
        try:
            with forbid_side_effects():
                for _, expression in registrations.values():
                    if expression:
                        code = compile(ast.Expression(expression), cell, "eval", self._flags, dont_inherit=True)
                        registry.register(node_type_of(eval(code, self._namespace)))
                if runs_statement:
                    self._run_statement(statement)
                for name, registration in registrations.items():
                    if not registration.expression and getattr(node, "name", None) == name:
                        registry.register(node_type_of(self._namespace[name]))
        except SideEffectError as error:
            raise NodetoolError(
                f"A node function depends on {cell}, line {node.lineno}, which {error}. {ADVICE}"
            ) from None
        except Exception as error:
            raise NodetoolError(f"{cell} failed:\n{user_traceback(error)}") from None
