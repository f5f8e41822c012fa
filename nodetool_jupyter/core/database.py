"""A versioned SQLite file that several kernels can share."""

import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from .errors import NodetoolError
from .storage import create_directory

_BUSY_SECONDS = 20


def is_read_only(path: Path) -> bool:
    """Return whether the database at `path`, or the rollback journal beside it, cannot be written."""
    directory = next(parent for parent in path.parents if parent.exists())
    return not os.access(directory, os.W_OK) or (path.exists() and not os.access(path, os.W_OK))


class Database(NamedTuple):
    holds: str
    """In words, for errors."""
    version: int
    tables: Sequence[str]
    """The statements that create version 1."""
    error: type[NodetoolError] = NodetoolError
    migrations: Sequence[Sequence[str]] = ()
    """The statements that produce version 2, version 3, and so on."""

    @contextmanager
    def transaction(self, path: Path, *, writing: bool = False) -> Iterator[sqlite3.Connection]:
        """Reading never creates the file, and reads an in-memory copy of a read-only one.

        The journal is the default one, because WAL is unsafe on a network drive.
        """
        try:
            with closing(_connect(path, writing)) as db:
                db.execute("BEGIN IMMEDIATE" if writing else "BEGIN")
                if self._read_version(db, path) < self.version:
                    self._migrate(db, path)
                yield db
                db.execute("COMMIT")
        except (sqlite3.Error, OSError) as error:
            raise self.error(f"Cannot use the {self.holds} in {path}: {error}.") from None

    def _read_version(self, db: sqlite3.Connection, path: Path) -> int:
        version: int = db.execute("PRAGMA user_version").fetchone()[0]
        if version > self.version:
            raise self.error(f"A newer nodetool-jupyter wrote {path}. Upgrade to use it.")
        return version

    def _migrate(self, db: sqlite3.Connection, path: Path) -> None:
        # SQLite does not wait to upgrade a read lock, so the transaction restarts with the write lock.
        db.execute("ROLLBACK")
        db.execute("BEGIN IMMEDIATE")
        for statements in (self.tables, *self.migrations)[self._read_version(db, path) :]:
            for statement in statements:
                db.execute(statement)
        db.execute(f"PRAGMA user_version = {self.version}")


def _connect(path: Path, writing: bool) -> sqlite3.Connection:
    if writing:
        create_directory(path.parent)
    elif not (path.exists() and path.stat().st_size):
        return sqlite3.connect(":memory:", isolation_level=None)
    db = sqlite3.connect(path, timeout=_BUSY_SECONDS, isolation_level=None)
    if writing or not is_read_only(path):
        return db
    with closing(db):
        db.backup(copy := sqlite3.connect(":memory:", isolation_level=None))
    return copy
