"""File access in a project's scripts directory, which may also hold the user's unrelated files."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from ..core.storage import write_atomically
from ..core.temporary_files import is_abandoned
from .file_format import CODE_SUFFIX, MANIFEST_SUFFIX, ScriptFileError, decode_text, list_stems, read_script_file

DIRECTORY_NAME = "scripts"


class ScriptDirectory:
    def __init__(self, project_root: Path) -> None:
        self.path = project_root / DIRECTORY_NAME

    def get_paths(self, stem: str) -> tuple[Path, Path]:
        return self.path / (stem + CODE_SUFFIX), self.path / (stem + MANIFEST_SUFFIX)

    def _list_entries(self) -> dict[str, os.DirEntry[str]]:
        try:
            with os.scandir(self.path) as entries:
                return {entry.name: entry for entry in entries}
        except FileNotFoundError, NotADirectoryError:
            return {}

    def scan_stamps(self) -> dict[str, str]:
        """Return a value that changes with the files, for each stem that has both. It reads no content."""
        entries, stamps = self._list_entries(), {}
        for name, manifest in entries.items():
            stem = name.removesuffix(MANIFEST_SUFFIX)
            code = entries.get(stem + CODE_SUFFIX) if stem != name and stem.isprintable() else None
            # A cloned symbolic link could expose any of the user's files as a script's code.
            if code and code.is_file(follow_symlinks=False) and manifest.is_file(follow_symlinks=False):
                with contextlib.suppress(FileNotFoundError):
                    stamps[stem] = _format_stamp(code.stat(), manifest.stat())
        return stamps

    def read_stamp(self, stem: str) -> str:
        return _format_stamp(*(path.stat() for path in self.get_paths(stem)))

    def read_files(self, stem: str) -> tuple[bytes, bytes]:
        code, manifest = map(read_script_file, self.get_paths(stem))
        return code, manifest

    def allocate_stem(self, name: str, id: str) -> str:
        """Return a stem for `name` that replaces no file, even on a case-insensitive file system."""
        used_names = set(map(str.casefold, self._list_entries()))
        for stem in list_stems(name):
            code, manifest = self.get_paths(stem)
            # Deleting only the code file leaves this script's own manifest.
            is_own_manifest = manifest.is_file() and f'"id": "{id}"'.encode() in manifest.read_bytes()
            if code.name.casefold() not in used_names and (
                is_own_manifest or manifest.name.casefold() not in used_names
            ):
                return stem
        raise ScriptFileError(f"Every file name for the script {name!r} is in use in {self.path}.")

    def remove_temporary_files(self) -> None:
        """Remove what a killed writer left, before git can add it."""
        for name in self._list_entries():
            if name.endswith(".tmp"):
                with contextlib.suppress(OSError):
                    if is_abandoned(self.path / name):
                        (self.path / name).unlink()


def _format_stamp(*results: os.stat_result) -> str:
    return repr([(result.st_mtime_ns, result.st_ctime_ns, result.st_size) for result in results])


class FileTransaction:
    """Records each file's previous content, so that an error restores all of them."""

    def __init__(self, rollback: contextlib.ExitStack) -> None:
        self._rollback = rollback

    def replace_file(self, path: Path, content: bytes | None) -> bytes:
        """Write `content`, or for None delete the file, and return what the file now holds.

        A file that differs only in its BOM, line endings or final newline is not rewritten.
        """
        if path.is_symlink():  # A cloned link could point at any of the user's files.
            path.unlink()
        previous = path.read_bytes() if path.is_file() else None
        with contextlib.suppress(UnicodeDecodeError):
            if previous is not None and content is not None and decode_text(previous) == decode_text(content):
                return previous
        _set_content(path, content)
        self._rollback.callback(_set_content, path, previous)
        return content or b""


@contextlib.contextmanager
def open_file_transaction() -> Iterator[FileTransaction]:
    with contextlib.ExitStack() as rollback:
        yield FileTransaction(rollback)
        rollback.pop_all()


def _set_content(path: Path, content: bytes | None) -> None:
    if content is None:
        path.unlink(missing_ok=True)
    else:
        write_atomically(path, content)
