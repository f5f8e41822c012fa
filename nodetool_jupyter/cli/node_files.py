"""`--nodes`: Python files and notebooks that define node functions."""

import importlib.util
import json
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType

from ..core.errors import NodetoolError
from ..core.tracebacks import user_traceback
from ..graph import files
from ..graph.registry import PYTHON_PREFIX

# A function is named as a node's type, as a tool, in a nested workflow, or in an import of a Code node.
_TYPE_NAME = re.compile(rf"(?<![\w.]){re.escape(PYTHON_PREFIX)}(\w+)")
_GUEST_MODULE = "sandbox-flow/python"


def load_node_files(paths: Sequence[Path], workflow_path: Path, *, loads_unused: bool) -> Path | None:
    """Return the working directory that the functions loaded from notebooks expect, or None if there are none.

    With `loads_unused`, a notebook also gives the `@nt.node` functions that the workflow does not name.
    """
    working_directory = None
    for given_path in paths:
        path = given_path if given_path.suffix or given_path.is_file() else given_path.with_suffix(".py")
        if not path.is_file():
            raise NodetoolError(f"There is no file {path}.")
        sys.path.insert(0, str(path.resolve().parent))  # As for a script, its neighbours can be imported.
        if path.suffix == ".ipynb":
            directory = _load_notebook(path.resolve(), workflow_path, loads_unused)
            if working_directory and directory and directory != working_directory:
                print(f"warning: the functions of {path} run in {working_directory}, not in {directory}.")
            working_directory = working_directory or directory
        else:
            _run_python_file(path)
    return working_directory


def _load_notebook(path: Path, workflow_path: Path, loads_unused: bool) -> Path | None:
    from ..export.notebooks.loading import load_node_functions

    text = "\n".join(
        json.dumps(node.record, ensure_ascii=False) for node in files.load(workflow_path.expanduser()).nodes.values()
    )
    # As a real module, its classes can be pickled for the cache and the journal.
    module = ModuleType(re.sub(r"\W", "_", f"{path.stem}_notebook"))
    sys.modules[module.__name__] = module
    names = set(_TYPE_NAME.findall(text))
    return load_node_functions(path, module, names, loads_unused=loads_unused or _GUEST_MODULE in text, note=print)


def _get_module_name(path: Path) -> str:
    return f"{path.stem}_nodes" if path.stem in sys.modules or path.stem in sys.stdlib_module_names else path.stem


def _run_python_file(path: Path) -> None:
    try:
        spec = importlib.util.spec_from_file_location(name := _get_module_name(path), path)
        if spec is None or spec.loader is None:
            raise ImportError("It is not a Python file.")
        sys.modules[name] = module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
    except Exception as error:
        raise NodetoolError(f"{path} failed:\n{user_traceback(error)}") from None
