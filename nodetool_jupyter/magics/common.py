"""What the cell and line magics share."""

import argparse
import os
import shlex
from pathlib import PurePath
from typing import Any, NoReturn

from IPython.display import display

from ..api.live import in_notebook
from ..api.script import Script
from ..core.errors import ScriptError
from ..core.values import Json
from ..core.wording import plural
from ..sandbox.analysis import analyze, names
from ..scripts.callers import CELL_AUTHOR, Caller
from ..scripts.operations import Operations
from ..scripts.results import ScriptRun, TestReport

Namespace = dict[str, Any]


class Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(add_help=False, **options)

    def error(self, message: str) -> NoReturn:
        raise ScriptError(f"{message}\n{self.format_usage().strip()}")

    def parse_line(self, line: str) -> argparse.Namespace:
        words = shlex.shlex(line, posix=True)
        words.whitespace_split, words.escape = True, ""  # A backslash is part of a Windows path.
        try:
            return self.parse_args(list(words))
        except ValueError as error:
            self.error(str(error))


def operations() -> Operations:
    # The Jupyter server tells a kernel its notebook.
    notebook = PurePath(os.environ.get("JPY_SESSION_NAME", "")).name
    return Operations(Caller(f"{CELL_AUTHOR} in {notebook}" if notebook.endswith(".ipynb") else CELL_AUTHOR))


def script_named(namespace: Namespace, name: str) -> Script:
    """The variable of that name, or else the stored script."""
    found = namespace.get(name)
    return found if isinstance(found, Script) else Script._of(operations().store.get(name), operations())


def run_on_variables(script: Script, namespace: Namespace, given: Json) -> ScriptRun:
    """An input that is not given takes the variable of its name."""
    document = script.document
    analysis = analyze(document.code)
    inputs = {name: namespace[name] for name in document.inputs if name in namespace} | given
    used = names(analysis.inputs + analysis.streams)
    if missing := [name for name in document.inputs if name not in inputs and name in used]:
        raise ScriptError(f"{script.name} was not run: the notebook has no variable {missing[0]!r} for that input.")
    return script._run_live(inputs)


def passing(script: Script) -> TestReport:
    """Raises if a case fails, so that Run All stops."""
    report = script.test()
    if report.ok:
        return report
    if not report.results:
        raise ScriptError(f"{script.name} has no tests. Write some in a %%jstest cell.")
    summary = f"{plural(report.failed, 'test')} of {script.name} failed"
    if not in_notebook():
        raise ScriptError(f"{summary}.\n{report!r}")
    display(report)  # type: ignore[no-untyped-call]
    raise ScriptError(f"{summary}: {', '.join(case.name for case in report.results if not case.ok)}.")
