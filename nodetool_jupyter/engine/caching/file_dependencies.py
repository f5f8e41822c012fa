"""What a call depended on besides its code and arguments, and whether that is still unchanged."""

import glob
import hashlib
import itertools
import math
import os
import stat
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

type FileUse = Literal["read", "list", "tree", "probe", "write", "append"]
"""`tree` is a directory or glob pattern given to native code. `probe` is a path that it may read or write."""
type FileState = tuple[Any, ...] | None
"""None if there is no file."""

MAX_TREE_FILES = 10_000
VARIABLE_NAMES = "(any)"
"""Stands for the names of all environment variables."""
WORKING_DIRECTORY = "(cwd)"
"""Stands for the working directory, on which a call that uses a relative path depends."""

_MAX_HASHED_BYTES = 1 << 20
_APPENDED_BYTES = 256
_FINE_TICK_NS, _COARSE_TICK_NS = 20_000_000, 2_000_000_000


def get_file_state(path: str | os.PathLike[str]) -> FileState:
    """Return the size and timestamps of a file. A directory has only its existence."""
    try:
        status = os.stat(path)  # noqa: PTH116 - `Path` is slower, and tracing watches it
    except OSError, ValueError:
        return None
    if stat.S_ISDIR(status.st_mode):
        return ()
    is_sqlite_log = str(path).endswith("-wal")  # Each connection sets its permissions, and so its ctime.
    return status.st_size, status.st_mtime_ns, status.st_mtime_ns if is_sqlite_log else status.st_ctime_ns


def _hash_region(path: str, start: int, size: int) -> bytes | None:
    try:
        with open(path, "rb") as file:  # noqa: PTH123
            file.seek(start)
            return hashlib.sha256(file.read(size)).digest()[:16]
    except OSError:
        return None


def _hash_listing(entries: Iterable[Any]) -> FileState:
    return (hashlib.sha256(ascii(sorted(entries)).encode()).digest()[:16],)


def observe_file(path: str, use: FileUse) -> FileState:
    """Return the state that `_is_unchanged` compares with. Raise `OverflowError` for a tree that is too large."""
    if use == "tree":
        pattern = str(Path(glob.escape(path), "**")) if Path(path).is_dir() else path
        matches = list(itertools.islice(glob.iglob(pattern, recursive=True), MAX_TREE_FILES + 1))  # noqa: PTH207
        if len(matches) > MAX_TREE_FILES:
            raise OverflowError
        return _hash_listing((match, get_file_state(match)) for match in matches)
    if use == "list":
        try:
            return _hash_listing(os.listdir(path))  # noqa: PTH208
        except OSError:
            return None
    if not (state := get_file_state(path)):
        return state
    size, _, changed_ns = state
    if use == "append":
        return size, _hash_region(path, max(0, size - _APPENDED_BYTES), min(size, _APPENDED_BYTES))
    # A second write within one tick of the file system's clock leaves the timestamps as they are.
    tick_ns = _FINE_TICK_NS if changed_ns % 10**9 else _COARSE_TICK_NS
    is_recent = abs(time.time_ns() - changed_ns) < tick_ns
    return (*state, _hash_region(path, 0, size)) if is_recent and 0 < size <= _MAX_HASHED_BYTES else state


def _is_unchanged(path: str, use: FileUse, state: FileState) -> bool:
    if use in ("tree", "list"):
        try:
            return observe_file(path, use) == state
        except OverflowError:
            return False
    if use == "append" and state:  # Later calls may append more.
        size, digest = state
        return bool(_hash_region(path, max(0, size - _APPENDED_BYTES), min(size, _APPENDED_BYTES)) == digest)
    current = get_file_state(path)
    if not (state and current):
        # SQLite keeps an empty write-ahead log only while a connection is open.
        return state == current or (path.endswith("-wal") and not (state or current or [0])[0])
    return current == state[:3] and (len(state) == 3 or _hash_region(path, 0, state[0]) == state[3])


def hash_variable(name: str) -> bytes | None:
    """Return a digest of an environment variable, whose value may be a secret."""
    if name == WORKING_DIRECTORY:
        return hashlib.sha256(bytes(Path.cwd())).digest()[:16]
    value = " ".join(sorted(os.environ)) if name == VARIABLE_NAMES else os.environ.get(name)
    return None if value is None else hashlib.sha256(os.fsencode(f"{name}={value}")).digest()[:16]


@dataclass(slots=True)
class Dependencies:
    files: dict[tuple[str, FileUse], FileState] = field(default_factory=dict)
    variables: dict[str, bytes | None] = field(default_factory=dict)
    node_types: dict[str, bytes] = field(default_factory=dict)
    """The fingerprints of the functions that the call reached by name, as a tool or from JavaScript."""
    expiry_time: float = math.inf

    def __bool__(self) -> bool:
        return bool(self.files or self.variables or self.node_types or self.expiry_time < math.inf)

    def update(self, other: Dependencies) -> None:
        """Add another call's dependencies. The first state of each one counts, and the last of a written file."""
        for key, state in list(other.files.items()):
            if key[1] in ("write", "append") or key not in self.files:
                self.files[key] = state
        self.variables = other.variables | self.variables
        self.node_types = other.node_types | self.node_types
        self.expiry_time = min(self.expiry_time, other.expiry_time)

    def clear(self) -> None:
        self.files, self.variables = {}, {}

    def to_data(self) -> tuple[Any, ...]:
        return self.files, self.variables, self.node_types, self.expiry_time

    def observe_as_output(self, path: str, use: FileUse) -> None:
        del self.files[path, use]
        self.files[path, "write"] = observe_file(path, "write")
        if use == "tree":
            self.files[path, use] = observe_file(path, use)

    def find_changed_files(self) -> list[tuple[str, FileUse]]:
        return [key for key, state in self.files.items() if not _is_unchanged(*key, state)]

    def find_change(self, fingerprint_node_type: Callable[[str], bytes | None]) -> str | None:
        """Return a description of the first dependency that has changed, or None."""
        if time.time() > self.expiry_time:
            return "the ttl of a cached result has passed"
        for name, digest in self.variables.items():
            if hash_variable(name) != digest:
                subject = "the working directory" if name == WORKING_DIRECTORY else f"the environment variable {name}"
                return f"{subject} has changed"
        for name, digest in self.node_types.items():
            if fingerprint_node_type(name) != digest:
                return f"the function {name} has changed"
        changed_paths = (key[0] for key, state in self.files.items() if not _is_unchanged(*key, state))
        return next((f"{path} has changed" for path in changed_paths), None)
