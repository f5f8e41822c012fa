"""Stops a statement before it calls native or third-party code whose outside effects raise no audit event."""

import contextlib
import functools
import sqlite3
import sys
from collections.abc import Callable, Iterator
from types import CodeType
from typing import Any

from ...engine.caching.libraries import PACKAGE_NAME, is_installed
from .known_calls import match_prefix

_AUDITED_LIBRARIES = ("numpy", "pandas", "scipy", "sklearn", "pydantic", f"{PACKAGE_NAME}.nodes.python")
_UNAUDITED_MODULES = ("ctypes", "_ctypes", "dbm", "shelve", "multiprocessing", "concurrent", "threading", "_thread")
_INTERACTIVE_MODULES = ("getpass", "pdb", "tkinter", "webbrowser")
_UNAUDITED_FUNCTIONS = {
    *("to_sql", "to_hdf", "to_parquet", "to_orc", "to_iceberg", "read_sql", "read_sql_query", "HDFStore"),
    *("input", "breakpoint", "_exit"),
}


def _is_checkable(function: Any, first_argument: Any) -> bool:
    """Whether `forbid_side_effects` would see each outside effect of the call."""
    owner = getattr(function, "__self__", None)
    owner = first_argument if hasattr(function, "__objclass__") and owner is None else owner
    if isinstance(owner, sqlite3.Connection | sqlite3.Cursor):
        connection = owner.connection if isinstance(owner, sqlite3.Cursor) else owner
        return not any(row[2] for row in connection.execute("pragma database_list"))
    if function is sqlite3.connect:
        return isinstance(first_argument, str) and first_argument == ":memory:"
    module = getattr(function, "__module__", None) or type(function if owner is None else owner).__module__
    is_standard = module.partition(".")[0] in sys.stdlib_module_names
    if _is_user_module(module):
        return True  # The user's own code, whose calls are checked in turn.
    if getattr(function, "__name__", "") in _UNAUDITED_FUNCTIONS:
        return False
    if is_standard:
        return not match_prefix(module, (*_UNAUDITED_MODULES, *_INTERACTIVE_MODULES))
    return bool(match_prefix(module, _AUDITED_LIBRARIES))


@functools.cache
def _is_user_module(name: str) -> bool:
    package = name.partition(".")[0]
    return not (package in sys.stdlib_module_names or package == PACKAGE_NAME or is_installed(name))


@contextlib.contextmanager
def forbid_unaudited_calls(refuse: Callable[[str], Exception]) -> Iterator[None]:
    """Raise the result of `refuse` in place of each such call that the user's own code makes."""
    monitoring = sys.monitoring

    def check_call(code: CodeType, offset: int, function: Any, first_argument: Any) -> Any:
        if not _is_user_module(sys._getframe(1).f_globals.get("__name__", "builtins")):
            return monitoring.DISABLE
        if not _is_checkable(function, first_argument):
            name = getattr(function, "__qualname__", type(function).__name__)
            raise refuse(f"calls {name}, which may have an outside effect")
        return None

    tool_id = next(candidate for candidate in (4, 3, 5, 2) if monitoring.get_tool(candidate) is None)
    monitoring.use_tool_id(tool_id, PACKAGE_NAME)
    monitoring.register_callback(tool_id, monitoring.events.CALL, check_call)
    monitoring.set_events(tool_id, monitoring.events.CALL)
    try:
        yield
    finally:
        monitoring.free_tool_id(tool_id)
