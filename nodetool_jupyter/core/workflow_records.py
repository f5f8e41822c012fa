"""What the user's data directory records about each workflow file, by its path."""

import contextlib
import hashlib
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from .project import Project
from .storage import user_folder, write_atomically

VERSION = 1
_PATH_FIELDS = ("path", "project_root", "origin_directory", "base_directory", "program_directory")


class WorkflowRecord(NamedTuple):
    path: Path
    journal_key: str
    """Names its journals. It is the file's first path, and stays through a move."""
    digest: str = ""
    """The SHA-256 of the content that was last read or written. Empty once the file has moved away."""
    inode: int = 0
    project_root: Path | None = None
    origin_directory: Path | None = None
    """The directory of the first notebook or program that opened it."""
    base_directory: Path | None = None
    """Where its relative paths start, if that is known."""
    program_directory: Path | None = None
    """The working directory of the last notebook or program that opened it with no known base directory."""
    root_inode: int = 0
    """That of `project_root`, by which a renamed project is recognized."""


def _get_directory() -> Path:
    return user_folder("data") / "workflows" / f"v{VERSION}"


def _get_record_path(path: Path) -> Path:
    return _get_directory() / f"{hashlib.sha256(os.fsencode(path)).hexdigest()[:32]}.json"


def _load(record_path: Path) -> WorkflowRecord | None:
    with contextlib.suppress(OSError, ValueError, TypeError, KeyError):
        fields = json.loads(record_path.read_bytes())
        paths = {name: Path(fields[name]) for name in _PATH_FIELDS if fields.get(name)}
        return WorkflowRecord(**fields | paths)
    return None


def read_record(path: Path) -> WorkflowRecord | None:
    """Return None if there is no readable record."""
    return _load(_get_record_path(path))


def write_record(record: WorkflowRecord) -> None:
    write_atomically(_get_record_path(record.path), json.dumps(record._asdict(), default=os.fspath).encode())


def iterate_records() -> Iterator[WorkflowRecord]:
    return filter(None, map(_load, _get_directory().glob("*.json")))


def iterate_workflow_paths(project: Project) -> Iterator[Path]:
    """Yield the files that were opened as workflows of `project`. They need not be below its root."""
    return (record.path for record in iterate_records() if record.project_root == project.root)
