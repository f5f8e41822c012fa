"""A project's timelines and all their versions, in one SQLite file that several kernels can share."""

import datetime
import json
import sqlite3
import uuid
from contextlib import AbstractContextManager
from typing import NamedTuple

from ...core.database import Database
from ...core.errors import NodetoolError
from ...core.project import get_project
from ...core.values import Json
from ...core.wording import brief, suggest

MAX_NAME_CHARACTERS = 200
MAX_DOCUMENT_MB = 8
SUMMARY_KEYS = ("timeline_id", "version", "name", "updated_at", "durationMs", "script_id")

_DATABASE = Database(
    "timelines",
    1,
    (
        "CREATE TABLE timelines (id TEXT PRIMARY KEY, version INTEGER NOT NULL, script_id TEXT, slot INTEGER, "
        "UNIQUE (script_id, slot))",
        "CREATE TABLE versions (id TEXT NOT NULL, version INTEGER NOT NULL, name TEXT NOT NULL, "
        "updated_at TEXT NOT NULL, duration_ms REAL NOT NULL, document TEXT NOT NULL, PRIMARY KEY (id, version))",
    ),
)
_SELECT = (
    "SELECT id, versions.version, name, updated_at, duration_ms, script_id FROM timelines JOIN versions USING (id)"
)
_LATEST = f"{_SELECT} WHERE versions.version = timelines.version"


class Entry(NamedTuple):
    """One saved state of a timeline, without its document."""

    id: str
    version: int
    name: str
    updated_at: str
    duration_ms: float
    script_id: str | None

    def summary(self) -> Json:
        return dict(zip(SUMMARY_KEYS, self, strict=True))


class Owner(NamedTuple):
    """Who saves, when no id is given."""

    script_id: str | None = None
    slot: int = 0
    """Which of the script's timelines it is."""
    wish: str | None = None
    """The timeline that the script's document names. A stored script does not take another script's."""


class TimelineStore:
    def __init__(self) -> None:
        self.path = get_project().data_directory / "timelines.db"

    def all(self, query: str = "") -> list[Entry]:
        """Those whose name holds the query, newest first."""
        with self._open() as db:
            latest = _entries(db, f"{_LATEST} ORDER BY updated_at DESC")
        return [entry for entry in latest if query.casefold() in entry.name.casefold()]

    def get(self, timeline: str, version: int | None = None) -> tuple[Entry, Json]:
        """By its id, or by a name that only it has."""
        with self._open() as db:
            entry = _require(db, timeline)
            if version is not None:
                if not (isinstance(version, int) and 0 < version <= entry.version):
                    raise NodetoolError(f"{entry.name} has versions 1 to {entry.version}, and no {brief(version)}.")
                [entry] = _entries(db, f"{_SELECT} WHERE id = ? AND versions.version = ?", entry.id, version)
            return entry, json.loads(_document(db, entry))

    def history(self, timeline: str) -> list[Entry]:
        """Newest first."""
        with self._open() as db:
            return _entries(db, f"{_SELECT} WHERE id = ? ORDER BY versions.version DESC", _require(db, timeline).id)

    def save(self, target: str | Owner, name: str | None, document: Json, duration_ms: float) -> Entry:
        """Add a version, unless nothing has changed. An owner that has no timeline gets a new one."""
        if name is not None and not (name.strip() and name.isprintable() and len(name) <= MAX_NAME_CHARACTERS):
            raise NodetoolError(f"A timeline's name is one line of 1 to {MAX_NAME_CHARACTERS} characters.")
        if len(text := json.dumps(document, sort_keys=True)) > MAX_DOCUMENT_MB << 20:
            raise NodetoolError(f"Size limit: a timeline's document may have at most {MAX_DOCUMENT_MB} MB.")
        with self._open(writing=True) as db:
            id = _require(db, target).id if isinstance(target, str) else _claim(db, target)
            old = _latest(db, id)
            name = name or (old.name if old else "Untitled")
            if not (old and old.name == name and _document(db, old) == text):
                version = old.version + 1 if old else 1
                now = datetime.datetime.now(datetime.UTC).isoformat(timespec="microseconds")
                db.execute(
                    "INSERT INTO versions VALUES (?, ?, ?, ?, ?, ?)", (id, version, name, now, duration_ms, text)
                )
                db.execute("UPDATE timelines SET version = ? WHERE id = ?", (version, id))
            return _require(db, id)

    def delete(self, timeline: str) -> None:
        with self._open(writing=True) as db:
            id = _require(db, timeline).id
            for table in ("timelines", "versions"):
                db.execute(f"DELETE FROM {table} WHERE id = ?", (id,))

    def _open(self, *, writing: bool = False) -> AbstractContextManager[sqlite3.Connection]:
        return _DATABASE.transaction(self.path, writing=writing)


def _entries(db: sqlite3.Connection, query: str, *parameters: object) -> list[Entry]:
    return [Entry(*row) for row in db.execute(query, parameters)]


def _latest(db: sqlite3.Connection, id: str | None) -> Entry | None:
    return next(iter(_entries(db, f"{_LATEST} AND id = ?", id)), None)


def _document(db: sqlite3.Connection, entry: Entry) -> str:
    return str(db.execute("SELECT document FROM versions WHERE id = ? AND version = ?", entry[:2]).fetchone()[0])


def _require(db: sqlite3.Connection, timeline: str) -> Entry:
    if found := _latest(db, timeline):
        return found
    entries = _entries(db, _LATEST)
    named = [entry for entry in entries if entry.name.casefold() == timeline.casefold()]
    if len(named) > 1:
        raise NodetoolError(f"{len(named)} timelines are named {timeline!r}. Give an id, such as {named[-1].id}.")
    if not named:
        names = dict.fromkeys(entry.name for entry in entries)
        raise NodetoolError(f"There is no timeline {brief(timeline)}. {suggest(timeline, names, 'timelines')}")
    return named[0]


def _claim(db: sqlite3.Connection, owner: Owner) -> str:
    """It shares the save's transaction, so two kernels that run a script at once make one timeline."""
    link = owner.script_id, owner.slot
    if linked := db.execute("SELECT id FROM timelines WHERE script_id = ? AND slot = ?", link).fetchone():
        return str(linked[0])
    if (wished := _latest(db, owner.wish)) and not (wished.script_id and owner.script_id):
        db.execute(
            "UPDATE timelines SET script_id = ?, slot = ? WHERE id = ? AND script_id IS NULL", (*link, wished.id)
        )
        return wished.id
    db.execute("INSERT INTO timelines VALUES (?, 0, ?, ?)", (id := uuid.uuid4().hex, *link))
    return id
