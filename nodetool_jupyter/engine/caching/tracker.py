"""Collects the dependencies of a call while it runs. `tracing` feeds it."""

import contextlib
import itertools
import os
import re
import sys
from collections.abc import Iterator
from contextvars import ContextVar
from types import FrameType
from typing import Any, Literal

from ...core.loop import after_fork
from ...core.storage import user_folder
from ...core.temporary_files import SCRATCH_PREFIX
from .file_dependencies import (
    MAX_TREE_FILES,
    WORKING_DIRECTORY,
    Dependencies,
    FileUse,
    get_file_state,
    hash_variable,
    observe_file,
)
from .libraries import is_installed, is_library_path
from .lru_caches import memoized_reads

type UnobservedSource = Literal["network", "request", "process", "unknown"]

_SYSTEM_PREFIXES = ("/proc/", "/sys/", "/dev/")
_PROJECT_DIRECTORY = f"{os.sep}.nodetool"
_ASSET_DIRECTORY = f"{_PROJECT_DIRECTORY}{os.sep}assets"
_RECORD_DIRECTORY = f"{os.sep}workflows{os.sep}"
_MAX_DEPTH = 2
_MAX_PATH_LENGTH = 1024
_MAX_INSPECTED_FIELDS = 32
_MAX_MEMOIZED_FILES = 256
_FILE_SUFFIX = re.compile(r"\.[A-Za-z]\w{0,9}$")
_QUOTED_TEXT = re.compile(r"""'([^'\n]+)'|"([^"\n]+)\"""")


class DependencyTracker:
    """Collects the dependencies of one call, or of one row of a batch."""

    __slots__ = (
        "_written_files",
        "dependencies",
        "has_builtin_request",
        "has_model_calls",
        "has_unsafe_request",
        "memoized_reads",
        "module_code",
        "temporary_paths",
        "unobserved",
    )

    def __init__(self) -> None:
        self.dependencies = Dependencies()
        self.unobserved: dict[UnobservedSource, str] = {}
        """What the call did whose inputs cannot be checked later."""
        self.memoized_reads: list[Dependencies] = []
        self.module_code: dict[str, bytes] = {}
        """The code that the process has loaded, to compare with a worker's."""
        self.has_model_calls = self.has_builtin_request = self.has_unsafe_request = False
        self.temporary_paths: tuple[str, ...] = ()
        """The temporary files and directories that the call has created."""
        self._written_files: dict[str, FileUse] = {}

    def record_file(self, path_like: Any, use: FileUse) -> None:
        path = os.path.abspath(os.fsdecode(path_like))  # noqa: PTH100 - `stat` follows links
        if not os.path.isabs(path_like):  # noqa: PTH117
            self.record_variable(WORKING_DIRECTORY)
        if (path, use) in self.dependencies.files or not _is_user_file(path) or path.startswith(self.temporary_paths):
            return
        if (callers := find_memoized_callers()) is None:
            return
        if use in ("write", "append"):
            self._written_files[path] = "write" if self._written_files.get(path) == "write" else use
        elif path not in self._written_files:
            try:
                state = self.dependencies.files[path, use] = observe_file(path, use)
            except OverflowError:
                self.unobserved["unknown"] = f"it passes {path}, with over {MAX_TREE_FILES:,} files, to a library"
                return
            for reads in callers:
                reads.files[path, use] = state

    def record_variable(self, name: str) -> None:
        if name not in self.dependencies.variables and (callers := find_memoized_callers()) is not None:
            for dependencies in (self.dependencies, *callers):
                dependencies.variables[name] = hash_variable(name)

    def record_possible_paths(self, value: Any, depth: int = _MAX_DEPTH) -> bool:
        """Record the files that a value may name, also in the quotes of a query. Return whether it has any."""
        if isinstance(value, str | os.PathLike):
            text = os.fsdecode(value)
            quoted_texts = map("".join, _QUOTED_TEXT.findall(text)) if "." in text else ()
            is_member = depth < _MAX_DEPTH
            return sum(self._record_possible_path(path, is_member=is_member) for path in (text, *quoted_texts)) > 0
        if not depth:
            return False
        if isinstance(value, list | tuple):
            # A long list is one of paths only if it starts with one.
            has_paths = sum(self.record_possible_paths(member, depth - 1) for member in value[:4]) > 0
            for member in value[4:] if has_paths else ():
                self.record_possible_paths(member, depth - 1)
            return has_paths
        if not isinstance(value, dict):
            is_user_object = hasattr(value, "__dict__") and not is_installed(type(value).__module__)
            value = vars(value) if is_user_object else {}
        fields = itertools.islice(dict.values(value), _MAX_INSPECTED_FIELDS)
        return sum(self.record_possible_paths(field, depth - 1) for field in fields) > 0

    def _record_possible_path(self, text: str, *, is_member: bool) -> bool:
        if len(text) > _MAX_PATH_LENGTH or "\n" in text or "://" in text or not any(map(str.isalnum, text)):
            return False
        text = os.path.expanduser(text)  # noqa: PTH111
        state, has_suffix = get_file_state(text), _FILE_SUFFIX.search(text)
        # A whole argument may name a file to create. A field of a record is far more often a domain or an address.
        if state is None and (is_member or not has_suffix):
            return False
        self.record_file(text, "tree" if state == () or (state is None and "*" in text) else "probe")
        return True

    def merge(self, inner: DependencyTracker) -> None:
        self.dependencies.update(inner.finish())
        self.unobserved |= inner.unobserved
        self.has_model_calls |= inner.has_model_calls

    def finish(self) -> Dependencies:
        """Return the dependencies, with the files that the call wrote or created in their state now."""
        files = self.dependencies.files
        for reads in self.memoized_reads:
            if len(reads.files) > _MAX_MEMOIZED_FILES:
                self.unobserved["unknown"] = f"an lru_cache has read over {_MAX_MEMOIZED_FILES} files"
            else:
                self.dependencies.update(reads)
        if files or self._written_files:
            with track_dependencies(None):
                for (path, use), state in list(files.items()):
                    if use == "probe" and state is None and get_file_state(path) is not None:
                        self._written_files.setdefault(path, "write")
                for path, use in list(self._written_files.items()):
                    files.pop((path, "probe"), None)
                    files[path, use] = observe_file(path, use)
        return self.dependencies


current_tracker: ContextVar[DependencyTracker | None] = ContextVar("current_tracker", default=None)
after_fork(lambda: current_tracker.set(None))


@contextlib.contextmanager
def track_dependencies(tracker: DependencyTracker | None) -> Iterator[None]:
    """Report to `tracker` inside the block. None suspends tracking."""
    token = current_tracker.set(tracker)
    try:
        yield
    finally:
        current_tracker.reset(token)


def _is_user_file(path: str) -> bool:
    if path.startswith(_SYSTEM_PREFIXES) or is_library_path(path) or SCRATCH_PREFIX in path:
        return False
    is_setting = path.endswith(("grants.json", "profiles.json", "secrets.json")) and path.startswith(str(user_folder()))
    is_setting |= _RECORD_DIRECTORY in path and path.startswith(str(user_folder("data")))
    return not (is_setting or _ASSET_DIRECTORY in path or path.endswith(_PROJECT_DIRECTORY))


def find_memoized_callers() -> list[Dependencies] | None:
    """Return the reads of each lru_cache on the stack, or None during an import, whose result counts as code."""
    callers = []
    frame: FrameType | None = sys._getframe()
    while frame and (code := frame.f_code).co_filename != "<frozen importlib._bootstrap>":
        if memoized_reads and code in memoized_reads:
            callers.append(memoized_reads[code])
        frame = frame.f_back
    return None if frame else callers
