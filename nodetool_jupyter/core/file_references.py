"""A project's assets and uploads, and the ids by which text refers to them."""

import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path, PurePosixPath

from .project import DATA_DIRECTORY_NAME, Project

ASSET_DIRECTORY = PurePosixPath("assets/v1")
UPLOAD_DIRECTORY = PurePosixPath("workspace/uploads")
ASSET_ID_LENGTH, UPLOAD_ID_LENGTH = 32, 12

_HEX_RUN = re.compile(rb"[0-9a-f]{%d,}" % UPLOAD_ID_LENGTH)
_MAX_ADJACENT_DIGITS = 2
_SKIPPED_DIRECTORIES = (".git", "__pycache__", "node_modules", "site-packages")


def find_referenced_ids(content: bytes) -> set[str]:
    """Return all that could be the id of an asset or an upload: code may hold a bare id, with no `asset://`."""
    ids: set[str] = set()
    for run in map(bytes.decode, set(_HEX_RUN.findall(content))):
        for length in (ASSET_ID_LENGTH, UPLOAD_ID_LENGTH):
            # An escape, or a length or an opcode in a pickle, can look like a further digit.
            if 0 <= (excess := len(run) - length) <= 2 * _MAX_ADJACENT_DIGITS:
                ids.update(run[start : start + length] for start in range(excess + 1))
    return ids


def has_stored_files(root: Path) -> bool:
    """Return whether the project at `root` has a directory of assets or of uploads."""
    return any(os.path.lexists(root / DATA_DIRECTORY_NAME / parent) for parent in (ASSET_DIRECTORY, UPLOAD_DIRECTORY))


def list_stored_files(project: Project, ids: Collection[str] | None = None) -> Iterator[tuple[str, PurePosixPath]]:
    """Yield the id and the path in the data directory of each asset and upload, or of those with these `ids`."""
    data_directory = project.data_directory.resolve()
    prefixes = None if ids is None else {*ids, *(id[:2] for id in ids)}
    for parent, id_length in ((ASSET_DIRECTORY, ASSET_ID_LENGTH), (UPLOAD_DIRECTORY, UPLOAD_ID_LENGTH)):
        for directory in (data_directory / parent).glob("*/"):
            for path in directory.glob("[!.]*") if prefixes is None or directory.name in prefixes else ():
                id = path.name.partition(".")[0] if parent == ASSET_DIRECTORY else directory.name
                is_listed = re.fullmatch(f"[0-9a-f]{{{id_length}}}", id) and (ids is None or id in ids)
                # A cloned project could hold a link to any file.
                if is_listed and path.resolve() == path and path.is_file():
                    yield id, parent / directory.name / path.name


def walk_project(project: Project, *, includes_hidden: bool) -> Iterator[Path]:
    """Yield the project's files, without those of dependencies. With `includes_hidden`, links are followed too."""
    visited: set[str] = set()

    def raise_error(error: OSError) -> None:
        if includes_hidden and not isinstance(error, FileNotFoundError):
            raise error

    for directory, subdirectories, names in project.root.walk(on_error=raise_error, follow_symlinks=includes_hidden):
        if (real_path := os.path.realpath(directory)) in visited or "pyvenv.cfg" in names:
            subdirectories.clear()
            continue
        visited.add(real_path)
        subdirectories[:] = [
            name for name in subdirectories if name not in _SKIPPED_DIRECTORIES and (includes_hidden or name[0] != ".")
        ]
        yield from (directory / name for name in names)
