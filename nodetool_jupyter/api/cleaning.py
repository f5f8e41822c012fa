"""Removes the assets and uploads of a project that nothing refers to."""

import contextlib
import os
import re
import sqlite3
import time
from collections.abc import Iterator
from pathlib import Path

from ..core.errors import NodetoolError
from ..core.file_references import find_referenced_ids, list_stored_files, walk_project
from ..core.gitignore import update_shared_files
from ..core.project import DATA_DIRECTORY_NAME, Project, find_git_root
from ..core.storage import IGNORE_FILE_NAME, user_folder
from ..core.temporary_files import is_abandoned
from ..core.workflow_records import iterate_workflow_paths
from ..engine.caching.journal_files import list_journals
from ..engine.caching.migration import get_v1_cache_path
from ..engine.caching.store import get_cache
from ..media.formats import mime_of_name

_CHUNK_BYTES, _OVERLAP_BYTES = 16 << 20, 128
_OUTSIDE_PATH = re.compile(rb"""["']((?:\.\./|/)[^"'\\\n\0]{1,250})""")
_SQLITE_HEADER = b"SQLite format 3\0"
_BUSY_TIMEOUT_SECONDS = 20


def clean_project(project: Project, *, min_age_seconds: float, is_dry_run: bool) -> dict[Path, int]:
    """Remove unused assets and uploads, and abandoned temporary files. Return the size of each, by its path.

    A file that is newer than `min_age_seconds` stays, because a kernel may hold the only reference to it.
    """
    cutoff_time = time.time() - min_age_seconds
    try:
        candidates = {
            path: id
            for id, relative_path in list_stored_files(project)
            if (path := project.data_directory / relative_path).stat().st_mtime <= cutoff_time
        }
        files = list(walk_project(project, includes_hidden=True))
        temporary_files = [path for path in files if is_abandoned(path)]
        unused_ids = set(candidates.values())
        for source in _list_sources(project, files):
            if not unused_ids:
                break
            for content in _read_contents(source):
                unused_ids -= find_referenced_ids(content)
        unused_files = [path for path, id in candidates.items() if id in unused_ids]
        sizes = {path: path.lstat().st_size for path in sorted([*unused_files, *temporary_files])}
    except (OSError, sqlite3.Error) as error:
        raise NodetoolError(
            f"Nothing was removed, because a file that may refer to an asset is unreadable: {error}."
        ) from None
    if not is_dry_run:
        _remove_files(project, temporary_files, unused_files)
    return sizes


def _remove_files(project: Project, temporary_files: list[Path], unused_files: list[Path]) -> None:
    try:
        for path in (*temporary_files, *unused_files):
            path.unlink(missing_ok=True)
        update_shared_files(project)
    except OSError as error:
        raise NodetoolError(f"Cannot clean {project.root}: {error}.") from None
    for directory in {path.parent for path in unused_files}:
        with contextlib.suppress(OSError):  # It has other files.
            directory.rmdir()


def _list_sources(project: Project, files: list[Path]) -> Iterator[Path]:
    """Any file may hold a reference: a notebook, a script's history, or a CSV file that `--map` wrote."""
    grants_path = user_folder().resolve() / "grants.json"  # It lists each upload that was ever chosen.
    for path in files:
        is_generated = path == grants_path or (path.name == IGNORE_FILE_NAME and DATA_DIRECTORY_NAME in path.parts)
        is_media = (mime_of_name(path.name) or "").startswith(("image/", "audio/", "video/"))
        if not (is_generated or is_media):
            yield path
        if path.suffix in (".ipynb", ".py") and path.is_file():
            # A version 1 notebook may open a workflow outside the root, of which there is no record yet.
            for named in (path.parent / os.fsdecode(name) for name in set(_OUTSIDE_PATH.findall(path.read_bytes()))):
                yield from [named] if named.suffix == ".json" else named.glob("*.json")
    if (git_root := find_git_root(project.root)) and git_root != project.root:
        repository_files = walk_project(Project(git_root), includes_hidden=False)
        yield from (path for path in repository_files if path.suffix == ".json")
    yield from iterate_workflow_paths(project)
    get_cache().flush()
    yield from (*list_journals(), get_cache().path, get_v1_cache_path())


def _read_contents(path: Path) -> Iterator[bytes]:
    if not path.is_file():
        return
    with path.open("rb") as file:
        chunk = file.read(len(_SQLITE_HEADER))
        if chunk == _SQLITE_HEADER:
            yield from _read_database(path)
            return
        while new_bytes := file.read(_CHUNK_BYTES):
            yield (chunk := chunk[-_OVERLAP_BYTES:] + new_bytes)


def _read_database(path: Path) -> Iterator[bytes]:
    """In the file's own bytes, an id may be split between two pages, and deleted rows may remain."""
    uri = f"{path.absolute().as_uri()}?mode=ro"
    with contextlib.closing(sqlite3.connect(uri, uri=True, timeout=_BUSY_TIMEOUT_SECONDS)) as database:
        database.text_factory = bytes
        for (name,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'table' AND rootpage").fetchall():
            quoted_name = name.decode().replace('"', '""')
            for row in database.execute(f'SELECT * FROM "{quoted_name}"'):
                yield from (value for value in row if isinstance(value, bytes))
