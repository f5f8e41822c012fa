"""A project's scripts: the current content in text files, and the history in SQLite. Kernels can share both."""

import json
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace

from ..core.database import is_read_only
from ..core.errors import ScriptConflictError, ScriptError
from ..core.project import Project, get_project
from ..core.source_text import normalize_text
from ..core.wording import suggest
from . import history
from .callers import FILE_AUTHOR
from .directory import DIRECTORY_NAME, ScriptDirectory
from .document import ScriptDocument
from .file_format import CODE_SUFFIX, ScriptFileError
from .history import DATABASE, IS_ACTIVE, IS_LATEST, Version
from .synchronization import Synchronizer, find_row, select_rows

__all__ = ["Histories", "ScriptStore", "Version", "list_timestamps", "require_unchanged"]

MAX_NAME_CHARACTERS = 200

type Histories = dict[str, list[Version]]


class ScriptStore:
    """A script is named by its id, or by its name in any case. Every call first imports changed files."""

    def __init__(self, project: Project | None = None) -> None:
        self.project = project or get_project()
        self.path = self.project.data_directory / "script-history.db"
        self._directory = ScriptDirectory(self.project.root)
        self._synchronizer = Synchronizer(self.project, self._directory)

    # Reading

    def all(self, query: str = "") -> list[Version]:
        """Those whose name or description holds the query."""
        with self.open_transaction(None) as db:
            latest = history.select_versions(db, f"{IS_LATEST} AND {IS_ACTIVE} ORDER BY folded_name")
        return [
            found for found in latest if query.casefold() in f"{found.name} {found.document.description}".casefold()
        ]

    def list_file_errors(self) -> list[str]:
        with self.open_transaction(None) as db:
            return _list_file_errors(db)

    def find(self, script: str) -> Version | None:
        """Raises `ScriptFileError` if the script's files are invalid."""
        with self.open_transaction(script) as db:
            return _find(db, script)

    def get(self, script: str, version: int | None = None) -> Version:
        """With `version`, a deleted script is found too."""
        with self.open_transaction(script) as db:
            return _require(db, script) if version is None else _require_version(db, script, version)

    def history(self, script: str) -> list[Version]:
        """Newest first, with the backups at the end. A deleted script is found too."""
        with self.open_transaction(script) as db:
            return history.list_versions(db, _require_history(db, script).id)

    def histories(self) -> Histories:
        """Every active script's versions by its id, oldest first, without backups."""
        with self.open_transaction(None) as db:
            return _read_histories(db)

    def locate_error(self, id: str, message: str) -> str:
        """Return `message`, which is about the latest version of the script `id`, after the path of its code file."""
        with self.open_transaction(id) as db:
            row = find_row(db, id)
        return f"{DIRECTORY_NAME}/{row.stem}{CODE_SUFFIX}: {message}" if row else message

    def serialize_database(self) -> bytes:
        with self.open_transaction(None) as db:
            return db.serialize()

    # Writing

    def create(self, name: str, document: ScriptDocument, author: str) -> Version:
        with self.open_transaction(name, writing=True) as db:
            _check_name(db, name, None)
            created = history.append_version(db, history.allocate_id(db, name), name, document, author)
            self._export(db, created.id)
            return created

    def update(
        self, base: Version, document: ScriptDocument, author: str, *, name: str | None = None, label: str = ""
    ) -> Version:
        """Add a version, unless the script has changed since `base`. The same content with no label adds none."""
        with self.open_transaction(base.id if name in (None, base.name) else None, writing=True) as db:
            latest = _require(db, base.id)
            require_unchanged(latest, base.updated_at)
            if name and name != latest.name:
                _check_name(db, name, latest.id)
            return self._append(db, replace(latest, name=name or latest.name), latest.name, document, author, label)

    def restore(self, script: str, version: int, author: str) -> Version:
        """Make a version current, as a new version. A deleted script gets its files again."""
        with self.open_transaction(script, writing=True) as db:
            old = _require_version(db, script, version)
            _check_name(db, old.name, old.id)
            latest = _require_history(db, old.id)
            return self._append(db, latest, latest.name, old.document, author, f"Restored version {version}")

    def _append(
        self, db: sqlite3.Connection, latest: Version, old_name: str, document: ScriptDocument, author: str, label: str
    ) -> Version:
        # A run links a timeline without a new version, so whoever read the script before it knows of no link.
        document = document.linked_to(latest.document.timeline_id or document.timeline_id)
        if _serialize(document) == _serialize(latest.document) and old_name == latest.name and not label:
            return latest
        # Tests or a label added to someone's code leave it theirs.
        author = latest.author if document.runs_like(latest.document) else author
        appended = history.append_version(db, latest.id, latest.name, document, author, label)
        self._export(db, latest.id)
        return appended

    def back_up(self, script_id: str | None, name: str, document: ScriptDocument, author: str, label: str) -> Version:
        """Return a version that has `document`'s code, and add one if there is none. No file changes.

        The version is in the history of `script_id`. If that is None or unknown, it is in a history called `name`.
        """
        with self.open_transaction(script_id or name, writing=True) as db:
            latest = history.find_latest(db, script_id, include_deleted=True) if script_id else None
            if latest:  # Its description and tests stay, so that restoring the backup changes only what runs.
                document = latest.document.with_fields(**document.get_running_fields())
            latest = latest or history.find_latest(db, name, include_deleted=True)
            id, code = latest.id if latest else history.allocate_id(db, name), normalize_text(document.code)
            for version in history.list_versions(db, id):
                if normalize_text(version.document.code) == code:
                    return version
            name = latest.name if latest else name
            backup = history.append_version(db, id, name, document, author, label, is_backup=True)
            if latest is None or latest.is_backup:
                history.set_latest(db, backup, "deleted")
            return backup

    def note_timeline(self, id: str, timeline_id: str) -> None:
        """Set `linkedTimelineId`. It is no edit: it makes no version, and conflicts with no save."""
        with self.open_transaction(id, writing=True) as db:
            if (latest := history.find_latest(db, id)) and latest.document.timeline_id != timeline_id:
                row = json.dumps(latest.document.linked_to(timeline_id).record), latest.id, latest.version
                db.execute("UPDATE versions SET document = ? WHERE id = ? AND version = ?", row)

    def claim_authorship(self, version: Version, author: str) -> None:
        """Name the author of a version that was imported from files, once a cell has given the same content."""
        with self.open_transaction(version.id, writing=True) as db:
            row = author, version.id, version.updated_at, FILE_AUTHOR
            db.execute("UPDATE versions SET author = ? WHERE id = ? AND updated_at = ? AND author = ?", row)

    def delete(self, script: str) -> Version:
        """Delete the script's files, and return its last version. The history is kept."""
        with self.open_transaction(script, writing=True) as db:
            latest = _require(db, script)
            history.mark_deleted(db, latest.id)
            self._export(db, latest.id)
            return latest

    def delete_version(self, script: str, version: int) -> None:
        with self.open_transaction(script, writing=True) as db:
            id = _require_version(db, script, version).id
            latest = history.find_latest(db, id)
            if latest and latest.version == version:
                raise ScriptError(f"Version {version} is the current {latest.name}. Restore or save another first.")
            db.execute("DELETE FROM versions WHERE id = ? AND version = ?", (id, version))
            if remaining := history.list_versions(db, id):
                db.execute("UPDATE scripts SET version = ? WHERE id = ?", (remaining[0].version, id))
            else:
                db.execute("DELETE FROM scripts WHERE id = ?", (id,))

    def swap(
        self, old: Mapping[str, list[Version]], new: Mapping[str, list[Version]], *, is_undo: bool = False
    ) -> None:
        """Replace these scripts' histories, all or none, unless one differs from `old`. Empty means deleted.

        With `is_undo`, for undo and redo, a version that `new` lacks becomes a backup: a note may have named it.
        """
        with self.open_transaction(None, writing=True) as db:
            present = _read_histories(db)
            for id, versions in old.items():
                if list_timestamps(present.get(id, [])) != list_timestamps(versions):
                    name = (present.get(id) or versions)[-1].name
                    raise ScriptConflictError(f"Nothing was applied, because the script {name} was changed meanwhile.")
                history.mark_deleted(db, id)
            for id, versions in new.items():
                if versions:
                    _check_name(db, versions[-1].name, id)
                    _replace_history(db, id, old[id], versions, is_undo)
            self._export(db, *new)

    @contextmanager
    def open_transaction(self, script: str | None, *, writing: bool = False) -> Iterator[sqlite3.Connection]:
        """Open a transaction in which `script`, or for None every script, agrees with its files."""
        with DATABASE.transaction(self.path) as db:
            is_current = self._synchronizer.is_current(db, script)
            if not writing and (is_current or is_read_only(self.path)):
                if not is_current:
                    self._synchronizer.import_files(db, script)  # Into the in-memory copy.
                yield db
                return
        if not is_current:
            # It commits separately, so that an error in the caller's transaction discards no imported version.
            with DATABASE.transaction(self.path, writing=True) as db:
                self._synchronizer.import_files(db, script)
                self._synchronizer.export_version_1_scripts(db)
                self._synchronizer.export_copies(db)
                self._directory.remove_temporary_files()
        with DATABASE.transaction(self.path, writing=writing) as db:
            yield db

    def _export(self, db: sqlite3.Connection, *ids: str) -> None:
        self._synchronizer.export_scripts(db, list(ids))


def require_unchanged(latest: Version, updated_at: str) -> None:
    if latest.updated_at != updated_at:
        now = f"It is now version {latest.version}, from {latest.author}"
        raise ScriptConflictError(
            f"{latest.name} changed after it was read, so nothing was saved. {now}. Read it again."
        )


def list_timestamps(versions: list[Version]) -> list[str]:
    return [version.updated_at for version in versions]


def _serialize(document: ScriptDocument) -> str:
    return json.dumps(document.record, sort_keys=True)


def _read_histories(db: sqlite3.Connection) -> Histories:
    found: Histories = {}
    for version in history.select_versions(db, f"{IS_ACTIVE} AND NOT is_backup ORDER BY versions.version"):
        found.setdefault(version.id, []).append(version)
    return found


def _replace_history(db: sqlite3.Connection, id: str, old: list[Version], new: list[Version], is_undo: bool) -> None:
    removed = set(list_timestamps(old)).difference(list_timestamps(new))
    removal = "UPDATE versions SET is_backup = 1" if is_undo else "DELETE FROM versions"
    db.executemany(f"{removal} WHERE id = ? AND updated_at = ?", [(id, one) for one in removed])
    numbers = dict(db.execute("SELECT updated_at, version FROM versions WHERE id = ?", (id,)))
    for version in new:
        if version.updated_at in numbers:
            db.execute("UPDATE versions SET is_backup = 0 WHERE id = ? AND updated_at = ?", (id, version.updated_at))
            continue
        # A backup that was made meanwhile keeps its number, which the user was told.
        keeps_number = is_undo and version.version not in numbers.values()
        number = version.version if keeps_number else max(version.version, history.get_next_number(db, id))
        numbers[version.updated_at] = number
        history.insert_version(db, replace(version, version=number))
    history.set_latest(db, replace(new[-1], version=numbers[new[-1].updated_at]))


def _list_file_errors(db: sqlite3.Connection) -> list[str]:
    return [str(row.error) for row in select_rows(db, "error IS NOT NULL ORDER BY stem")]


def _find(db: sqlite3.Connection, script: str) -> Version | None:
    if (row := find_row(db, script)) and row.error:
        raise ScriptFileError(row.error)
    return history.find_latest(db, script)


def _require(db: sqlite3.Connection, script: str) -> Version:
    if found := _find(db, script):
        return found
    if deleted := history.find_latest(db, script, include_deleted=True):
        restoring = f"nt.jsscripts.restore({json.dumps(deleted.name, ensure_ascii=False)}, {deleted.version})"
        raise ScriptError(f"There is no script {deleted.name!r}: it has a history, but no files. Call {restoring}.")
    names = [name for (name,) in db.execute(f"SELECT name FROM scripts WHERE {IS_ACTIVE} ORDER BY folded_name")]
    message = f"There is no script {script!r}. {suggest(script, names, 'scripts')}"
    raise ScriptError("\n".join([message, *_list_file_errors(db)]))


def _require_history(db: sqlite3.Connection, script: str) -> Version:
    return history.find_latest(db, script, include_deleted=True) or _require(db, script)


def _require_version(db: sqlite3.Connection, script: str, version: int) -> Version:
    latest = _require_history(db, script)
    if found := history.select_versions(db, "id = ? AND versions.version = ?", latest.id, version):
        return found[0]
    numbers = [str(one.version) for one in history.list_versions(db, latest.id)]
    raise ScriptError(f"{latest.name} has no version {version}. {suggest('', numbers, 'versions')}")


def _check_name(db: sqlite3.Connection, name: str, own_id: str | None) -> None:
    if not name.strip() or not name.isprintable() or len(name) > MAX_NAME_CHARACTERS:
        raise ScriptError(f"A script's name is one line of 1 to {MAX_NAME_CHARACTERS} characters.")
    if (other := _find(db, name)) and other.id != own_id:
        raise ScriptConflictError(
            f"There is already a script {other.name!r}. Get that one to change it, or choose another name."
        )
