"""Synchronizes the history with the script files. The files define each script's current content."""

import contextlib
import hashlib
import itertools
import sqlite3
from dataclasses import replace
from typing import NamedTuple

from ..core.errors import ScriptConflictError, ScriptError
from ..core.file_references import find_referenced_ids
from ..core.gitignore import share_referenced_files
from ..core.project import Project
from ..core.source_text import is_equivalent_json, normalize_text
from . import cell_records, history, migration
from .callers import FILE_AUTHOR
from .directory import DIRECTORY_NAME, FileTransaction, ScriptDirectory, open_file_transaction
from .file_format import (
    CODE_SUFFIX,
    ScriptFileError,
    ScriptFiles,
    get_default_name,
    get_manifest_fields,
    is_stem_of,
    parse_script,
    serialize_script,
)
from .history import Version


class FileRow(NamedTuple):
    """One stem's files when they were last read or written. Another program's files have no `id`."""

    stem: str
    stamp: str
    digest: str
    id: str | None = None
    folded_name: str | None = None
    error: str | None = None
    is_duplicate: bool = False
    """Whether another stem has its id or name, so that it must be read again when other files change."""


def select_rows(db: sqlite3.Connection, condition: str = "1", *parameters: object) -> list[FileRow]:
    return [FileRow(*row) for row in db.execute(f"SELECT * FROM files WHERE {condition}", parameters)]


def find_row(db: sqlite3.Connection, script: str) -> FileRow | None:
    condition = "id = ? OR folded_name = ? ORDER BY id = ? DESC, is_duplicate"
    return next(iter(select_rows(db, condition, script, script.casefold(), script)), None)


def _store_row(db: sqlite3.Connection, row: FileRow) -> None:
    db.execute("INSERT OR REPLACE INTO files VALUES (?, ?, ?, ?, ?, ?, ?)", row)


def _hash_files(code: bytes, manifest: bytes) -> str:
    return hashlib.sha256(b"%d:%b%b" % (len(code), code, manifest)).hexdigest()


def _list_unexported(db: sqlite3.Connection) -> list[str]:
    return [id for (id,) in db.execute("SELECT id FROM scripts WHERE state = 'unexported'")]


class Synchronizer:
    def __init__(self, project: Project, directory: ScriptDirectory) -> None:
        self._project, self._directory = project, directory
        self._version_1_path = project.data_directory / "scripts.db"

    def is_current(self, db: sqlite3.Connection, script: str | None) -> bool:
        """For a known `script`, compare its own files' content. Otherwise compare the stamps of all files."""
        if migration.find_new_stamp(db, self._version_1_path):
            return False
        if script and (row := find_row(db, script)):
            return not row.error and self._is_unchanged(row)
        stamps = dict(db.execute("SELECT stem, stamp FROM files"))
        return stamps == self._directory.scan_stamps() and not _list_unexported(db)

    def _is_unchanged(self, row: FileRow) -> bool:
        # A stamp misses a write within one tick of the file system's clock.
        try:
            return _hash_files(*self._directory.read_files(row.stem)) == row.digest
        except ScriptFileError:
            return False

    def import_files(self, db: sqlite3.Connection, script: str | None) -> None:
        """Record added, changed, renamed and deleted files. Only those, and the files of `script`, are read."""
        migration.import_version_1_store(db, self._version_1_path, self._directory.path)
        stamps, known = self._directory.scan_stamps(), {row.stem: row for row in select_rows(db)}
        requested = find_row(db, script) if script else None
        unchanged = {
            stem: row
            for stem, row in known.items()
            if stamps.get(stem) == row.stamp and not row.is_duplicate and row != requested
        }
        db.executemany("DELETE FROM files WHERE stem = ?", [(stem,) for stem in known.keys() - unchanged.keys()])
        changed = [self._read_row(stem, stamps[stem], known.get(stem)) for stem in stamps.keys() - unchanged.keys()]
        used_ids = {row.id for row in unchanged.values()}
        used_names = {row.folded_name for row in unchanged.values()}
        for row, files in sorted(changed, key=lambda pair: _get_precedence(pair[0], known)):
            if row.id and row.folded_name:
                # A copy of a script's files is a new script.
                ids = itertools.chain([row.id], history.generate_ids(row.folded_name))
                id = next(id for id in ids if id not in used_ids)
                is_duplicate, error = id != row.id or row.folded_name in used_names, row.error
                if row.folded_name in used_names:
                    error = f"{DIRECTORY_NAME}/{row.stem}{CODE_SUFFIX}: Another script has this name, ignoring case."
                elif files:
                    _import_script(db, id, files)
                    self._share_referenced_files(row.stem)
                used_ids.add(id)
                used_names.add(row.folded_name)
                _store_row(db, row._replace(id=id, error=error, is_duplicate=is_duplicate))
            else:
                _store_row(db, row)
        db.execute(
            "UPDATE scripts SET state = 'deleted' "
            "WHERE state = 'active' AND id NOT IN (SELECT id FROM files WHERE id IS NOT NULL) "
            "OR state = 'unexported' AND folded_name IN (SELECT folded_name FROM files WHERE error IS NULL)"
        )

    def _share_referenced_files(self, stem: str) -> None:
        """Let git add the assets and uploads that these files name. A failure must not fail the save or the read."""
        for path in self._directory.get_paths(stem):
            with contextlib.suppress(OSError):
                ids = find_referenced_ids(path.read_bytes()) if path.exists() else set()
                share_referenced_files(self._project, path, ids)

    def _read_row(self, stem: str, stamp: str, previous: FileRow | None) -> tuple[FileRow, ScriptFiles | None]:
        folded_name = get_default_name(stem).casefold()
        default_id = (previous and previous.id) or next(history.generate_ids(folded_name))
        try:
            contents = self._directory.read_files(stem)
            files = parse_script(self._directory.path, stem, *contents)
        except ScriptFileError as error:
            folded_name = (previous and previous.folded_name) or folded_name
            return FileRow(stem, stamp, "", default_id, folded_name, str(error)), None
        if files is None:
            return FileRow(stem, stamp, _hash_files(*contents)), None
        return FileRow(stem, stamp, _hash_files(*contents), files.id or default_id, files.name.casefold()), files

    def export_version_1_scripts(self, db: sqlite3.Connection) -> None:
        for id in _list_unexported(db):
            # A script stays readable from the database while its files cannot be written.
            with contextlib.suppress(OSError, ScriptFileError), open_file_transaction() as transaction:
                marker_path = cell_records.get_record_path(self._directory.path, id, "migrated")
                transaction.replace_file(marker_path, migration.MARKER_CONTENT)
                self._export_script(db, id, transaction)

    def export_copies(self, db: sqlite3.Connection) -> None:
        """Write each copy's own id to its manifest, so that it cannot take the id of a renamed original."""
        for row in select_rows(db, "is_duplicate AND error IS NULL"):
            with contextlib.suppress(OSError, ScriptError), open_file_transaction() as transaction:
                self._export_script(db, str(row.id), transaction)

    def export_scripts(self, db: sqlite3.Connection, ids: list[str]) -> None:
        """Write or delete these scripts' files, all or none.

        The files are written before the database commits. After a kill between the two, they are imported.
        """
        self._directory.remove_temporary_files()
        with open_file_transaction() as transaction:
            # Deletions come first, because they release stems.
            for id in sorted(ids, key=lambda id: history.find_latest(db, id) is not None):
                self._export_script(db, id, transaction)

    def _export_script(self, db: sqlite3.Connection, id: str, transaction: FileTransaction) -> None:
        latest, row = history.find_latest(db, id), find_row(db, id)
        if row and row.error:
            raise ScriptFileError(row.error)
        if row and not self._is_unchanged(row):
            path = f"{DIRECTORY_NAME}/{row.stem}{CODE_SUFFIX}"
            raise ScriptConflictError(f"{path} changed during the save, so nothing was saved. Read it again.")
        stem = self._write_files(db, latest, row, transaction) if latest else None
        if row and row.stem != stem:
            db.execute("DELETE FROM files WHERE stem = ?", (row.stem,))
            for path_to_delete in self._directory.get_paths(row.stem):
                transaction.replace_file(path_to_delete, None)
            self._share_referenced_files(row.stem)
        for kind in () if latest else cell_records.CELL_RECORD_KINDS:
            transaction.replace_file(cell_records.get_record_path(self._directory.path, id, kind), None)

    def _write_files(
        self, db: sqlite3.Connection, latest: Version, row: FileRow | None, transaction: FileTransaction
    ) -> str:
        if row and (latest.name == get_default_name(row.stem) or is_stem_of(row.stem, latest.name)):
            stem = row.stem
        else:
            stem = self._directory.allocate_stem(latest.name, latest.id)
        code_path, manifest_path = self._directory.get_paths(stem)
        code, manifest = serialize_script(latest.id, latest.name, stem, latest.document)
        # After a kill between the two writes, a manifest alone is reused, but a code file alone is the user's.
        manifest = transaction.replace_file(manifest_path, manifest)
        code = transaction.replace_file(code_path, code)
        stamp = self._directory.read_stamp(stem)
        _store_row(db, FileRow(stem, stamp, _hash_files(code, manifest), latest.id, latest.name.casefold()))
        history.set_latest(db, latest)
        self._share_referenced_files(stem)
        return stem


def _get_precedence(row: FileRow, known: dict[str, FileRow]) -> tuple[bool, bool, str]:
    """Of several stems with one id, the one that had it keeps it, or else the one whose name generates it."""
    had_id = row.stem in known and known[row.stem].id == row.id
    return not had_id, row.id != next(history.generate_ids(row.folded_name or "")), row.stem


def _import_script(db: sqlite3.Connection, id: str, files: ScriptFiles) -> None:
    document, author = files.document, FILE_AUTHOR
    if latest := history.find_latest(db, id, include_deleted=True):
        if normalize_text(document.code) == normalize_text(latest.document.code):
            document = document.with_fields(code=latest.document.code)
        has_equal_fields = is_equivalent_json(get_manifest_fields(document), get_manifest_fields(latest.document))
        if document.code == latest.document.code and has_equal_fields:
            history.set_latest(db, replace(latest, name=files.name))
            return
        document = document.linked_to(latest.document.timeline_id)
        author = latest.author if document.runs_like(latest.document) else author
    history.append_version(db, id, files.name, document, author)
