"""Imports the version 1 store, scripts.db. It is never written, because git may track it and a checkout replace it."""

import sqlite3
from dataclasses import replace
from pathlib import Path

from ..core.database import Database
from ..core.errors import ScriptStoreError
from . import history
from .cell_records import get_record_path

MARKER_CONTENT = b"This script was migrated from .nodetool/scripts.db. Without its files, it has been deleted.\n"

VERSION_1_DATABASE = Database(
    "scripts",
    1,
    (
        "CREATE TABLE scripts (id TEXT PRIMARY KEY, name TEXT NOT NULL, folded_name TEXT NOT NULL UNIQUE, "
        "version INTEGER)",
        "CREATE TABLE versions (id TEXT NOT NULL, version INTEGER NOT NULL, document TEXT NOT NULL, "
        "updated_at TEXT NOT NULL, author TEXT NOT NULL, label TEXT NOT NULL, PRIMARY KEY (id, version))",
    ),
    ScriptStoreError,
)
_SELECT_VERSIONS = (
    "SELECT id, name, versions.version, document, updated_at, author, label, 0 "
    "FROM scripts JOIN versions USING (id) ORDER BY versions.version"
)


def find_new_stamp(db: sqlite3.Connection, source_path: Path) -> str | None:
    """Return the stamp of `source_path`, if that file exists and has changed since its last import."""
    try:
        result = source_path.stat()
    except OSError:
        return None
    stamp = repr((result.st_mtime_ns, result.st_ctime_ns, result.st_size))
    return None if db.execute("SELECT 1 FROM migrated_stamps WHERE stamp = ?", (stamp,)).fetchone() else stamp


def import_version_1_store(db: sqlite3.Connection, source_path: Path, scripts_directory: Path) -> None:
    """Add each version once. A script that already has a history gets them as backups, so no file is reverted."""
    if (stamp := find_new_stamp(db, source_path)) is None:
        return
    with VERSION_1_DATABASE.transaction(source_path) as source:
        versions = history.parse_rows(source.execute(_SELECT_VERSIONS))
    known_ids = {id for (id,) in db.execute("SELECT id FROM version_numbers")}
    for version in versions:
        key = version.id, version.updated_at
        if not db.execute("INSERT OR IGNORE INTO migrated_versions VALUES (?, ?)", key).rowcount:
            continue
        if version.id in known_ids:
            number = history.get_next_number(db, version.id)
            history.insert_version(db, replace(version, version=number, is_backup=True))
        else:
            history.insert_version(db, version)
            is_migrated = get_record_path(scripts_directory, version.id, "migrated").exists()
            history.set_latest(db, version, "deleted" if is_migrated else "unexported")
    db.execute("INSERT INTO migrated_stamps VALUES (?)", (stamp,))
