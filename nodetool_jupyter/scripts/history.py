"""The schema of script-history.db, and the queries on scripts and their versions."""

import datetime
import itertools
import json
import sqlite3
import uuid
from collections.abc import Iterator
from dataclasses import dataclass

from ..core.database import Database
from ..core.errors import ScriptStoreError
from ..core.values import Json
from .document import ScriptDocument

FORMAT_VERSION = 1

_TABLES = (
    # A state is 'active', 'deleted', or 'unexported' for a migrated script that has no files yet.
    "CREATE TABLE scripts (id TEXT PRIMARY KEY, name TEXT NOT NULL, folded_name TEXT NOT NULL, version INTEGER, "
    "state TEXT NOT NULL)",
    "CREATE INDEX scripts_by_name ON scripts (folded_name)",
    "CREATE TABLE versions (id TEXT NOT NULL, version INTEGER NOT NULL, document TEXT NOT NULL, "
    "updated_at TEXT NOT NULL, author TEXT NOT NULL, label TEXT NOT NULL, is_backup INTEGER NOT NULL, "
    "PRIMARY KEY (id, version))",
    # The highest number ever given, so that a deleted version's number is not reused.
    "CREATE TABLE version_numbers (id TEXT PRIMARY KEY, highest INTEGER NOT NULL)",
    "CREATE TABLE files (stem TEXT PRIMARY KEY, stamp TEXT NOT NULL, digest TEXT NOT NULL, id TEXT, "
    "folded_name TEXT, error TEXT, is_duplicate INTEGER NOT NULL)",
    "CREATE TABLE cells (id TEXT NOT NULL, magic TEXT NOT NULL, notebook TEXT NOT NULL, source BLOB NOT NULL, "
    "PRIMARY KEY (id, magic, notebook))",
    "CREATE TABLE cell_calls (id TEXT NOT NULL, source BLOB NOT NULL, calls TEXT NOT NULL, PRIMARY KEY (id, source))",
    "CREATE TABLE migrated_versions (id TEXT NOT NULL, updated_at TEXT NOT NULL, PRIMARY KEY (id, updated_at))",
    "CREATE TABLE migrated_stamps (stamp TEXT PRIMARY KEY)",
)
DATABASE = Database("scripts", FORMAT_VERSION, _TABLES, ScriptStoreError)

_SELECT = (
    "SELECT id, name, versions.version, document, updated_at, author, label, is_backup "
    "FROM scripts JOIN versions USING (id)"
)
IS_LATEST = "versions.version = scripts.version"
IS_ACTIVE = "state != 'deleted'"


@dataclass(frozen=True)
class Version:
    """One saved state of a script."""

    id: str
    name: str
    version: int
    document: ScriptDocument
    updated_at: str
    """Differs for each save, so it is what compare-and-swap compares."""
    author: str
    """Where its code came from, such as "Python" or "a cell in x.ipynb"."""
    label: str = ""
    is_backup: bool = False
    """Whether it is outside the script's sequence of saves, such as an edit in a node, or an undone one."""

    def summary(self) -> Json:
        facts = {key: value for key, value in vars(self).items() if key != "document"}
        document = self.document
        return facts | {"description": document.description, "inputs": document.inputs, "outputs": document.outputs}

    def __json__(self) -> Json:
        return vars(self) | {"document": self.document.record}


def select_versions(db: sqlite3.Connection, condition: str, *parameters: object) -> list[Version]:
    return parse_rows(db.execute(f"{_SELECT} WHERE {condition}", parameters))


def parse_rows(rows: sqlite3.Cursor) -> list[Version]:
    return [
        Version(id, name, number, ScriptDocument(json.loads(text)), updated_at, author, label, bool(is_backup))
        for id, name, number, text, updated_at, author, label, is_backup in rows
    ]


def find_latest(db: sqlite3.Connection, script: str, *, include_deleted: bool = False) -> Version | None:
    """`script` is an id or a name. An active script takes precedence over a deleted one."""
    condition = f"{IS_LATEST} AND (id = ? OR folded_name = ?) AND ({IS_ACTIVE} OR ?)"
    order = f"ORDER BY id = ? DESC, {IS_ACTIVE} DESC, updated_at DESC LIMIT 1"
    return next(
        iter(select_versions(db, f"{condition} {order}", script, script.casefold(), include_deleted, script)), None
    )


def list_versions(db: sqlite3.Connection, id: str) -> list[Version]:
    """Newest first, with the backups at the end."""
    return select_versions(db, "id = ? ORDER BY is_backup, versions.version DESC", id)


def generate_ids(name: str) -> Iterator[str]:
    """Yield ids that depend only on `name`, so that every clone gives a script the same id."""
    for suffix in itertools.chain([""], (f"\n{number}" for number in itertools.count(2))):
        yield uuid.uuid5(uuid.NAMESPACE_URL, f"js-script:{name.casefold()}{suffix}").hex


def allocate_id(db: sqlite3.Connection, name: str) -> str:
    """Return the id of the deleted script with this name, whose history then continues, or else an unused id."""
    if deleted := find_latest(db, name, include_deleted=True):
        return deleted.id
    return next(id for id in generate_ids(name) if not find_latest(db, id, include_deleted=True))


def get_next_number(db: sqlite3.Connection, id: str) -> int:
    row = db.execute("SELECT highest FROM version_numbers WHERE id = ?", (id,)).fetchone()
    return int(row[0]) + 1 if row else 1


def append_version(
    db: sqlite3.Connection,
    id: str,
    name: str,
    document: ScriptDocument,
    author: str,
    label: str = "",
    *,
    is_backup: bool = False,
) -> Version:
    now = datetime.datetime.now(datetime.UTC)
    if previous := db.execute("SELECT max(updated_at) FROM versions WHERE id = ?", (id,)).fetchone()[0]:
        # This machine's clock may be behind that of the previous save.
        now = max(now, datetime.datetime.fromisoformat(previous) + datetime.timedelta(microseconds=1))
    updated_at = now.isoformat(timespec="microseconds")
    version = Version(id, name, get_next_number(db, id), document, updated_at, author, label, is_backup)
    insert_version(db, version)
    if not is_backup:
        set_latest(db, version)
    return version


def insert_version(db: sqlite3.Connection, new: Version) -> None:
    row = new.id, new.version, json.dumps(new.document.record), new.updated_at, new.author, new.label, new.is_backup
    db.execute("INSERT INTO versions VALUES (?, ?, ?, ?, ?, ?, ?)", row)
    db.execute(
        "INSERT INTO version_numbers VALUES (?, ?) "
        "ON CONFLICT (id) DO UPDATE SET highest = max(highest, excluded.highest)",
        (new.id, new.version),
    )


def set_latest(db: sqlite3.Connection, latest: Version, state: str = "active") -> None:
    row = latest.id, latest.name, latest.name.casefold(), latest.version, state
    db.execute("INSERT OR REPLACE INTO scripts VALUES (?, ?, ?, ?, ?)", row)


def mark_deleted(db: sqlite3.Connection, id: str) -> None:
    db.execute("UPDATE scripts SET state = 'deleted' WHERE id = ?", (id,))
