"""Where data lives, and how a file is replaced safely."""

import contextvars
import json
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, Literal

from .errors import NodetoolError
from .project import DATA_DIRECTORY_NAME, Project, get_project
from .temporary_files import create_partial_path, remove_abandoned_files

IGNORE_FILE_NAME = ".gitignore"


def workspace_folder() -> Path:
    """The one folder that needs no grant. It is not resolved: a cloned project could hold a link in its place."""
    return get_project().data_directory.resolve() / "workspace"


def user_folder(purpose: Literal["config", "cache", "data"] = "config") -> Path:
    """What belongs to the user, whatever the project."""
    import platformdirs

    usual = getattr(platformdirs, f"user_{purpose}_dir")
    return Path(os.environ.get("NODETOOL_JUPYTER_HOME") or usual("nodetool-jupyter"))


def create_directory(directory: Path) -> None:
    """Create it with its parents. A project's data directory gets its ignore file before it gets any data."""
    directory.mkdir(parents=True, exist_ok=True)
    if DATA_DIRECTORY_NAME in directory.parts:
        from .gitignore import initialize_data_directory

        root = Path(*directory.parts[: directory.parts.index(DATA_DIRECTORY_NAME)])
        call_untracked(initialize_data_directory, Project(root))


def call_untracked[T](function: Callable[[T], object], argument: T) -> None:
    """In an empty context, the files that `function` reads do not become dependencies of the calling node."""
    contextvars.Context().run(function, argument)


def _sync_directory(directory: Path) -> None:
    with suppress(OSError):  # Windows and some network drives cannot.
        descriptor = os.open(directory, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@contextmanager
def replacing(path: Path, *, before_replace: Callable[[], None] | None = None) -> Iterator[BinaryIO]:
    """Leave either the old file or the whole new one, even after a crash or on a full disk.

    A symbolic link stays, and its target is replaced. If `before_replace` raises, the old file stays.
    """
    path = path.resolve() if path.is_symlink() else path
    if path.name == IGNORE_FILE_NAME:  # `create_directory` itself writes these.
        path.parent.mkdir(parents=True, exist_ok=True)
    else:
        create_directory(path.parent)
    call_untracked(remove_abandoned_files, path.parent.absolute())
    partial = create_partial_path(path)
    try:
        with partial.open("xb") as file:
            if path.exists():
                shutil.copymode(path, partial)
            yield file
            file.flush()
            os.fsync(file.fileno())
        if before_replace:
            before_replace()
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    call_untracked(_sync_directory, path.parent)


def write_atomically(path: Path, content: bytes) -> None:
    with replacing(path) as file:
        file.write(content)


def get_file_stamp(path: Path) -> tuple[object, ...] | None:
    """Return a value that changes whenever the file is written, or None if there is no readable file."""
    try:
        stat = path.stat()
    except OSError:
        return None
    return path, stat.st_mtime_ns, stat.st_size, stat.st_ino


class SettingsFile:
    """A small JSON file in the user's folder, with a format version. `blank` gives its keys and their types."""

    def __init__(self, name: str, version: int, **blank: Any) -> None:
        self._name, self._version, self._blank = name, version, blank

    @property
    def path(self) -> Path:
        return user_folder() / self._name

    def read(self, path: Path | None = None) -> dict[str, Any]:
        path = path or self.path
        try:
            stored: dict[str, Any] = json.loads(path.read_bytes())
            if stored["version"] > self._version:
                raise NodetoolError(f"A newer nodetool-jupyter wrote {path}. Upgrade to use it.")
        except FileNotFoundError:
            stored = {"version": self._version}
        except (ValueError, TypeError, KeyError) as error:
            raise NodetoolError(f"{path} is damaged: {error}.") from None
        for key, blank in self._blank.items():
            if not isinstance(stored.setdefault(key, type(blank)()), type(blank)):
                raise NodetoolError(f"{path} is damaged: {key} is not a {type(blank).__name__}.")
        return stored

    @contextmanager
    def changing(self) -> Iterator[dict[str, Any]]:
        """Read, change and write it, while other kernels wait."""
        from filelock import FileLock

        self.path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{self.path}.lock"):
            stored = self.read()
            yield stored
            write_atomically(self.path, json.dumps(stored, indent=2).encode() + b"\n")
