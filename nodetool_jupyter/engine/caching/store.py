"""Results by key, on disk and bounded in size. Those used longest ago go first.

Writes wait for a moment and go together: without WAL, which is unsafe on NFS, each commit is slow.
A cache that cannot be read or written only misses.
"""

import contextlib
import contextvars
import functools
import os
import sqlite3
import threading
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from ...core.errors import NodetoolError
from ...core.storage import user_folder

VERSION = 2
SIZE_VARIABLE = "NODETOOL_JUPYTER_CACHE_MB"
DEFAULT_MB = 2048

_FLUSH_SECONDS = 0.5
_MAX_ENTRY_BYTES = 900 << 20
_ROW_BYTES = 100
_SCHEMA = """
pragma auto_vacuum = full;
create table if not exists entries (key blob primary key, size integer, used real);
create table if not exists contents (key blob primary key, content blob);
create index if not exists by_use on entries (used, size);
"""


def get_max_bytes() -> int:
    try:
        return int(float(os.environ.get(SIZE_VARIABLE) or DEFAULT_MB) * 2**20)
    except ValueError, OverflowError:
        raise NodetoolError(f"{SIZE_VARIABLE} must be a number of megabytes.") from None


class Cache:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._pending: dict[bytes, bytes] = {}
        self._used: set[bytes] = set()
        self._timer: threading.Timer | None = None
        self._lock = threading.RLock()
        self._database: sqlite3.Connection | None = None
        self._error: str | None = None

    @contextlib.contextmanager
    def _open_transaction(self) -> Iterator[sqlite3.Connection]:
        if self._database is None or not self.path.exists():
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            database = sqlite3.connect(self.path, timeout=10, check_same_thread=False)
            database.executescript(_SCHEMA)
            self._database = database
        with self._database:
            yield self._database

    @contextlib.contextmanager
    def _catch_errors(self) -> Iterator[None]:
        with self._lock:
            try:
                yield
            except (sqlite3.Error, OSError) as error:
                self._database = None
                self._error = f"The cache in {self.path.parent} cannot be used ({error}). nt.cache.clear() resets it."

    def pop_error(self) -> str | None:
        error, self._error = self._error, None
        return error

    def get(self, key: bytes) -> bytes | None:
        with self._catch_errors():
            if key in self._pending:
                return self._pending[key]
            with self._open_transaction() as database:
                row = database.execute("select content from contents where key = ?", (key,)).fetchone()
            if row:
                self._used.add(key)
                return bytes(row[0])
        return None

    def put(self, key: bytes, content: bytes) -> bool:
        """False if it is too large."""
        if len(content) > min(get_max_bytes() // 2, _MAX_ENTRY_BYTES):
            return False
        with self._lock:
            self._pending[key] = content
            if self._timer is None:
                self._timer = threading.Timer(_FLUSH_SECONDS, self.flush)
                contextvars.Context().run(self._timer.start)  # The timer is no node's thread.
        return True

    def delete(self, keys: Sequence[bytes]) -> None:
        self.flush()
        with self._catch_errors(), self._open_transaction() as database:
            _delete(database, [(key,) for key in keys])

    def flush(self) -> None:
        with self._catch_errors():
            if self._timer:
                self._timer.cancel()
            pending, used, now = self._pending, self._used, time.time()
            self._pending, self._used, self._timer = {}, set(), None
            if not (pending or used):
                return
            with self._open_transaction() as database:
                sizes = ((key, len(content) + _ROW_BYTES, now) for key, content in pending.items())
                database.executemany("replace into entries values (?, ?, ?)", sizes)
                database.executemany("replace into contents values (?, ?)", pending.items())
                database.executemany("update entries set used = ? where key = ?", ((now, key) for key in used))
                _evict(database)

    def measure(self) -> tuple[int, int]:
        """The number of entries, and their bytes."""
        self.flush()
        with self._catch_errors(), self._open_transaction() as database:
            count, size = database.execute("select count(*), total(size) from entries").fetchone()
            return count, int(size)
        return 0, 0

    def clear(self) -> None:
        with self._lock:
            self._pending, self._used = {}, set()
            with self._catch_errors(), self._open_transaction() as database:
                database.execute("delete from entries")
                database.execute("delete from contents")
            if self.pop_error():
                self.path.unlink(missing_ok=True)


def _evict(database: sqlite3.Connection) -> None:
    pages, page_size = (database.execute(f"pragma {name}").fetchone()[0] for name in ("page_count", "page_size"))
    if pages * page_size <= get_max_bytes():
        return
    excess = database.execute("select total(size) from entries").fetchone()[0] - 0.8 * get_max_bytes()
    oldest = "select key from (select key, sum(size) over (order by used, rowid) - size as before from entries)"
    _delete(database, database.execute(f"{oldest} where before < ?", (excess,)).fetchall())


def _delete(database: sqlite3.Connection, keys: Sequence[tuple[bytes]]) -> None:
    for table in ("entries", "contents"):
        database.executemany(f"delete from {table} where key = ?", keys)


def get_cache() -> Cache:
    return _get_cache_in(user_folder("cache"))


@functools.cache
def _get_cache_in(directory: Path) -> Cache:
    return Cache(directory / "results" / f"v{VERSION}.sqlite")
