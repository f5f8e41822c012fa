"""Observes what a call reads and writes while it runs.

An audit hook sees Python's own file, process and socket operations. Native libraries raise no audit events, so
`sys.monitoring` reports the paths that user code passes to them, and the reads of `os.environ`.
"""

import functools
import inspect
import os
import re
import sys
from collections import Counter
from pathlib import Path, PurePath
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any

from .bytecode import Operand, analyze_call, iterate_code_objects
from .file_dependencies import VARIABLE_NAMES, WORKING_DIRECTORY
from .libraries import PACKAGE_NAME, is_installed
from .tracker import DependencyTracker, current_tracker, find_memoized_callers, track_dependencies

_REQUEST_EVENT = f"{PACKAGE_NAME}.request"
"""Raised, with the HTTP method, for the requests of built-in nodes and of the sandbox."""
_PROCESS_EVENTS = ("subprocess.Popen", "os.system", "os.posix_spawn", "os.fork", "os.spawn")
_NETWORK_EVENTS = ("socket.connect", "socket.sendto", "http.client.send")
_TEMPORARY_FILE_EVENTS = ("tempfile.mkstemp", "tempfile.mkdtemp")
_STAT_FUNCTIONS = frozenset({"stat", "lstat", "access", "exists", "isfile", "isdir", "getsize", "getmtime", "getctime"})
_CWD_FUNCTIONS = frozenset({"getcwd", "getcwdb", "cwd", "abspath", "realpath", "relpath", "absolute"})
_NATIVE_PANDAS_FUNCTIONS = re.compile(r"(read|to)_(parquet|feather|orc|hdf)|HDFStore")
_READER_NAME = re.compile(r"read|load|open|parse|scan|file|dataset|map|connect", re.IGNORECASE)
_MAX_CALLS_WITHOUT_PATH = 200
"""A call site that has passed no path this often is no longer watched, unless its function is named like a reader."""

_calls_without_path: Counter[tuple[CodeType, int]] = Counter()


def _is_made_by_user_code(tracker: DependencyTracker) -> bool:
    """Return False for a connection or a process of this package's own, such as a sandbox worker."""
    frame: FrameType | None = sys._getframe(3)
    while frame:
        module_name = frame.f_globals.get("__name__", "")
        if module_name.startswith(f"{PACKAGE_NAME}."):
            return bool(module_name.startswith(f"{PACKAGE_NAME}.engine"))
        if not is_installed(module_name):
            return True
        frame = frame.f_back
    return not tracker.has_builtin_request  # A library's own task, which has no caller.


def _record_event(tracker: DependencyTracker, event: str, arguments: tuple[Any, ...]) -> None:
    if event == _REQUEST_EVENT:
        # A row that has changed something on a server is replayed, which does not repeat that change.
        tracker.has_builtin_request = True
        tracker.has_unsafe_request |= arguments[0] not in ("GET", "HEAD")
        tracker.unobserved["request"] = "it reads from the network"
        if tracker.has_unsafe_request:
            del tracker.unobserved["request"]
    elif event in _PROCESS_EVENTS or event in _NETWORK_EVENTS:
        if find_memoized_callers() is None or not _is_made_by_user_code(tracker):
            return
        if event in _PROCESS_EVENTS:
            tracker.unobserved["process"] = "it starts another process"
            tracker.record_variable(WORKING_DIRECTORY)
            for command in arguments[:2]:
                for argument in command if isinstance(command, list) else [command]:
                    tracker.record_possible_paths(argument)
        else:
            tracker.unobserved["network"] = "it uses the network"
    elif event in _TEMPORARY_FILE_EVENTS:
        tracker.temporary_paths += (os.fsdecode(arguments[0]),)
    elif event == "os.remove" and arguments[1] != -1:
        pass  # Its path is relative to a directory's descriptor, as in `shutil.rmtree`.
    elif event == "os.rename":
        tracker.record_file(arguments[1], "write")
    elif isinstance(path := arguments[0] or os.curdir, str | bytes | os.PathLike):
        if event == "open":
            flags = arguments[2] or 0
            if not flags & (os.O_WRONLY | os.O_TRUNC | os.O_EXCL):
                tracker.record_file(path, "read")
            if flags & (os.O_WRONLY | os.O_RDWR):
                tracker.record_file(path, "append" if flags & os.O_APPEND else "write")
        elif event == "sqlite3.connect":
            database = os.fsdecode(path).removeprefix("file:").partition("?")[0]
            for suffix in ("", "-wal") if database != ":memory:" else ():
                tracker.record_file(database + suffix, "read")
        else:
            tracker.record_file(path, "write" if event == "os.remove" else "list")


_AUDITED_EVENTS = frozenset(
    ("open", "os.listdir", "os.scandir", "os.rename", "os.remove", "sqlite3.connect", _REQUEST_EVENT)
).union(_PROCESS_EVENTS, _NETWORK_EVENTS, _TEMPORARY_FILE_EVENTS)


def _handle_audit_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event in _AUDITED_EVENTS and (tracker := current_tracker.get()):
        token = current_tracker.set(None)
        try:
            _record_event(tracker, event, arguments)
        finally:
            current_tracker.reset(token)


@functools.lru_cache(maxsize=4096)
def _may_open_files(module_name: str, name: str) -> bool:
    """Return whether a function may open a file without an audit event."""
    package = module_name.partition(".")[0]
    if package in sys.stdlib_module_names:
        return name in _STAT_FUNCTIONS or name in _CWD_FUNCTIONS
    if package == "pandas":
        return bool(_NATIVE_PANDAS_FUNCTIONS.fullmatch(name))
    return package not in ("numpy", PACKAGE_NAME) and is_installed(package)


def _describe_callable(function: Any) -> tuple[str, str]:
    """Return its module's name and its own."""
    owner = getattr(function, "__objclass__", None) or getattr(function, "__self__", None) or function
    module_name = getattr(function, "__module__", None) or getattr(owner, "__module__", None)
    module_name = module_name or (owner.__name__ if isinstance(owner, ModuleType) else type(owner).__module__)
    return str(module_name), str(getattr(function, "__name__", ""))


def _record_arguments(tracker: DependencyTracker, name: str, arguments: list[Any]) -> bool:
    if name in _CWD_FUNCTIONS:
        path = arguments[0] if arguments and name != "relpath" else None
        if not (isinstance(path, str | os.PathLike) and Path(path).is_absolute()):
            tracker.record_variable(WORKING_DIRECTORY)
        return True
    if name in _STAT_FUNCTIONS and arguments and isinstance(arguments[0], str | os.PathLike):
        tracker.record_file(arguments[0], "probe")
        return True
    if name == "connect":  # A native database driver raises no socket event.
        tracker.unobserved["network"] = "it connects to a database or a server"
    return sum(tracker.record_possible_paths(argument) for argument in arguments) > 0


def _rebuild_argument(frame: FrameType, operands: tuple[Operand, ...]) -> list[Any]:
    """Return the values that an argument may have had: its operands joined as text or as a path, or their members."""
    values = [frame.f_locals.get(text, frame.f_globals.get(text)) if is_name else text for text, is_name in operands]
    if len(values) < 2:
        return values
    parts = [str(value) for value in values if isinstance(value, str | int | PurePath)]
    return ["".join(parts), "/".join(parts)] if len(parts) == len(values) else [*values, "".join(parts)]


def _handle_call(code: CodeType, offset: int, function: Any, first_argument: Any) -> Any:
    module_name, name = _describe_callable(function)
    call = analyze_call(code, offset)
    if not _may_open_files(module_name, name):
        return None if call.has_variable_callee else sys.monitoring.DISABLE
    if (tracker := current_tracker.get()) is None:
        return None
    with track_dependencies(None):
        # The event has only the first argument, which is `self` for a method. The others are rebuilt from the frame.
        frame, is_first_known = sys._getframe(1), isinstance(first_argument, str | os.PathLike)
        arguments = [first_argument]
        for operands in call.arguments[is_first_known:]:
            arguments += (value for value in _rebuild_argument(frame, operands) if value is not first_argument)
        if _record_arguments(tracker, name, arguments):
            _calls_without_path[code, offset] = -sys.maxsize
        elif not (_READER_NAME.search(name) or call.has_variable_callee):
            _calls_without_path[code, offset] += 1
    return sys.monitoring.DISABLE if _calls_without_path[code, offset] > _MAX_CALLS_WITHOUT_PATH else None


def _handle_start(code: CodeType, offset: int) -> None:
    """For `os.environ[key]`, `iter(os.environ)`, `path.__fspath__()` and the functions of `watch_reader`."""
    if tracker := current_tracker.get():
        variables = sys._getframe(1).f_locals
        with track_dependencies(None):
            if code is PurePath.__fspath__.__code__:
                tracker.record_file(str(variables["self"]), "probe")
            elif code.co_name not in ("__getitem__", "__iter__"):
                _record_arguments(tracker, code.co_name, list(variables.values())[:2])
            elif isinstance(key := variables.get("key", VARIABLE_NAMES), str | bytes):
                tracker.record_variable(os.fsdecode(key))


@functools.cache
def install_hooks() -> int | None:
    """Return the id of this package's monitoring tool, or None if other tools have taken the free ids."""
    sys.addaudithook(_handle_audit_event)
    monitoring = sys.monitoring
    tool_id = next((tool_id for tool_id in (4, 3) if monitoring.get_tool(tool_id) is None), None)
    if tool_id is not None:
        monitoring.use_tool_id(tool_id, PACKAGE_NAME)
        monitoring.register_callback(tool_id, monitoring.events.CALL, _handle_call)
        monitoring.register_callback(tool_id, monitoring.events.PY_START, _handle_start)
        for function in (type(os.environ).__getitem__, type(os.environ).__iter__, PurePath.__fspath__):
            monitoring.set_local_events(tool_id, function.__code__, monitoring.events.PY_START)
    return tool_id


def watch_calls(code: CodeType) -> bool:
    """Report the library calls that this user code makes. Return False if that is impossible."""
    if (tool_id := install_hooks()) is None:
        return False
    if not sys.monitoring.get_local_events(tool_id, code):
        for nested in iterate_code_objects(code):
            sys.monitoring.set_local_events(tool_id, nested, sys.monitoring.events.CALL)
    return True


def watch_reader(function: Any) -> bool:
    """Report the paths of a library function that user code passes on, as in `map(pd.read_parquet, paths)`.

    Return False if it is native code that is named like a reader, whose calls cannot be observed.
    """
    module_name, name = _describe_callable(function)
    if not (_may_open_files(module_name, name) and (name in _STAT_FUNCTIONS or _READER_NAME.search(name))):
        return True
    if isinstance(function := inspect.unwrap(function), FunctionType) and (tool_id := install_hooks()) is not None:
        sys.monitoring.set_local_events(tool_id, function.__code__, sys.monitoring.events.PY_START)
        return True
    return isinstance(function, type)
