"""Reading and writing workflow files."""

import errno
import glob
import itertools
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from ..core.errors import WorkflowFileError, WorkflowNotFoundError
from ..core.storage import replacing, user_folder
from ..core.temporary_files import is_abandoned
from . import fileformat
from .document import Graph

SUFFIX = ".workflow.json"
_SAVE_LOCK_TIMEOUT_SECONDS = 10
_MAX_SEARCHED_FILES = 50_000
_UNSEARCHED_DIRECTORIES = ("node_modules", "site-packages", "__pycache__")


class FileStamp(NamedTuple):
    """File metadata that a write changes. A rename changes only `ctime_ns`."""

    device: int
    inode: int
    size: int
    mtime_ns: int
    ctime_ns: int


def read_stamp(path: Path) -> FileStamp | None:
    """Return the stamp of the file at `path`, or None if it cannot be opened."""
    try:
        descriptor = os.open(path, os.O_RDONLY)  # Unlike stat, this revalidates NFS's attribute cache.
    except OSError:
        return None
    try:
        stat = os.fstat(descriptor)
    finally:
        os.close(descriptor)
    return FileStamp(stat.st_dev, stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)


def read(path: Path) -> bytes:
    try:
        if path.stat().st_size > fileformat.MAX_FILE_BYTES:
            raise WorkflowFileError(f"Cannot open {path}: it is over {fileformat.MAX_FILE_BYTES >> 20} MB.")
        return path.read_bytes()
    except FileNotFoundError:
        raise WorkflowNotFoundError(f"There is no file {path}.") from None
    except OSError as error:
        raise WorkflowFileError(f"Cannot open {path}: {error.strerror}.") from None


def load(path: Path) -> Graph:
    return fileformat.loads(read(path), str(path))


def name_of(path: Path) -> str:
    return path.name.removesuffix(".json").removesuffix(".workflow")


def write_file(path: Path, content: bytes, before_replace: Callable[[], None] | None = None) -> None:
    """Replace the file atomically. `before_replace` runs just before the rename, and can prevent it by raising."""
    try:
        # Replacing a file needs only the directory's permission, so check the file's own.
        if path.exists() and not os.access(path, os.W_OK):
            raise PermissionError(errno.EACCES, "the file is read-only")
        with replacing(path, before_replace=before_replace) as file:
            file.write(content)
    except OSError as error:
        raise WorkflowFileError(f"Cannot save {path}: {error.strerror}.") from None


def create(path: Path) -> None:
    """Write an empty workflow to `path`, unless there is a file."""
    with hold_save_lock():
        if not path.exists():
            write_file(path, fileformat.dumps(fileformat.new_graph(name_of(path))))


@contextmanager
def hold_save_lock() -> Iterator[None]:
    """Exclude the user's other kernels, so that two cannot both find a file unchanged and then replace it."""
    from filelock import FileLock

    with ExitStack() as stack:
        with suppress(OSError):  # A failure in the user's data directory must not prevent saving a project.
            stack.enter_context(FileLock(user_folder("data") / "saving.lock", timeout=_SAVE_LOCK_TIMEOUT_SECONDS))
        yield


def remove_temporary_files(path: Path) -> None:
    """Delete the temporary files that a killed process left while it saved `path`."""
    prefix = f".{glob.escape(path.name[:100])}."
    leftovers = [candidate for candidate in path.parent.glob(f"{prefix}*.tmp") if is_abandoned(candidate)]
    # The name that version 1 used does not identify the writer, which holds the save lock if it is alive.
    if leftovers := [*leftovers, *path.parent.glob(f"{prefix}{'[0-9a-f]' * 8}.tmp")]:
        with hold_save_lock(), suppress(OSError):
            for leftover in leftovers:
                leftover.unlink(missing_ok=True)


def find_moved_file(stamp: FileStamp, *directories: Path) -> Path | None:
    """Return the JSON file under `directories` that is the unmodified file of `stamp`, if there is one."""
    paths = itertools.chain.from_iterable(map(_walk_files, directories))
    for path in itertools.islice(paths, _MAX_SEARCHED_FILES):
        if path.suffix == ".json" and path.is_file() and (found := read_stamp(path)) and found[:-1] == stamp[:-1]:
            return path.resolve()
    return None


def _walk_files(root: Path) -> Iterator[Path]:
    for directory, subdirectories, names in root.walk():
        subdirectories[:] = [name for name in subdirectories if name[0] != "." and name not in _UNSEARCHED_DIRECTORIES]
        yield from (directory / name for name in names if name[0] != ".")
