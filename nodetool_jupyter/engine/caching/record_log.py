"""A key-value file that is only appended to, with one write for each record, so a kill can tear only the last.

Its suffix says whether the job that it belongs to reached its end.
"""

import contextlib
import os
import struct
import threading
import zlib
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from time import monotonic
from typing import BinaryIO

from ...core.errors import NodetoolError
from ...core.storage import replacing

VERSION = 2
UNFINISHED_SUFFIX, FINISHED_SUFFIX = ".journal", ".finished"

_FIRST_LINE = b"nodetool-jupyter journal %d\n" % VERSION
_FIELDS = struct.Struct("<BHQI")
"""The table, the length of the key, the length of the value, and the CRC-32 of the value."""
_HEADER_CHECKSUM = struct.Struct("<I")
_HEADER_SIZE = _FIELDS.size + _HEADER_CHECKSUM.size
_SYNC_SECONDS = 2
_MIN_COMPACTED_BYTES = 1 << 20

type _Location = tuple[int, int, int]
"""The offset, length and checksum of a value."""


class JournalBusyError(NodetoolError):
    pass


def find_log_file(stem: Path) -> Path | None:
    return next(
        (path for suffix in (UNFINISHED_SUFFIX, FINISHED_SUFFIX) if (path := stem.with_suffix(suffix)).exists()), None
    )


def read_first_value(path: Path, expected_key: bytes) -> bytes | None:
    """Return the value of a log's first record, without taking its lock."""
    with contextlib.suppress(OSError), path.open("rb") as file:
        for _, key, location in _scan(file):
            return _read_value(file, location) if key == expected_key else None
    return None


def _scan(file: BinaryIO) -> Iterator[tuple[int, bytes, _Location]]:
    """Yield each whole record, without reading its value."""
    file_size = os.fstat(file.fileno()).st_size
    if file.read(len(_FIRST_LINE)) != _FIRST_LINE:
        return
    offset = len(_FIRST_LINE)
    while len(header := file.read(_HEADER_SIZE)) == _HEADER_SIZE:
        table, key_length, length, checksum = _FIELDS.unpack_from(header)
        key, offset = file.read(key_length), offset + _HEADER_SIZE + key_length
        is_intact = header.endswith(_HEADER_CHECKSUM.pack(zlib.crc32(header[: _FIELDS.size] + key)))
        if not is_intact or offset + length > file_size:
            return
        yield table, key, (offset, length, checksum)
        file.seek(offset := offset + length)


def _read_value(file: BinaryIO, location: _Location) -> bytes | None:
    offset, length, checksum = location
    file.seek(offset)
    value = file.read(length)
    return value if zlib.crc32(value) == checksum else None


def _encode_header(table: int, key: bytes, length: int, checksum: int) -> bytes:
    fields = _FIELDS.pack(table, len(key), length, checksum)
    return fields + _HEADER_CHECKSUM.pack(zlib.crc32(fields + key)) + key


class RecordLog:
    """Holds the log's lock until `close`, or raises `JournalBusyError`. The file is created by the first write."""

    def __init__(self, stem: Path) -> None:
        from filelock import FileLock, Timeout

        stem.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.stem = stem
        self._file_lock = FileLock(stem.with_suffix(".lock"), thread_local=False)
        try:
            self._file_lock.acquire(blocking=False)
        except Timeout:
            raise JournalBusyError("This batch is already running, here or in another kernel.") from None
        self._lock = threading.RLock()
        self._tables: defaultdict[int, dict[bytes, _Location]] = defaultdict(dict)
        self._file: BinaryIO | None = None
        self._size, self._sync_time = 0, monotonic()
        self._is_closed = False
        self._path = find_log_file(stem) or stem.with_suffix(UNFINISHED_SUFFIX)
        self.was_finished = self._path.suffix == FINISHED_SUFFIX
        self.is_unfinished = self._path.exists() and not self.was_finished
        try:
            if self._path.exists():
                self._load()
        except BaseException:
            self._file_lock.release()
            raise

    def _load(self) -> None:
        self._tables.clear()
        with self._path.open("rb") as file:
            for table, key, location in _scan(file):
                self._index(table, key, location)
                self._size = location[0] + location[1]
            live_size = sum(
                location[1] + _HEADER_SIZE for table in self._tables.values() for location in table.values()
            )
            is_sparse = self._size > max(_MIN_COMPACTED_BYTES, 3 * live_size)
        if is_sparse:
            self._compact()
            return
        self._file = self._path.open("a+b", buffering=0)
        self._file.truncate(self._size)

    def _compact(self) -> None:
        records = sorted(
            (location, table, key) for table, keys in self._tables.items() for key, location in keys.items()
        )
        with replacing(self._path) as target, self._path.open("rb") as source:
            target.write(_FIRST_LINE)
            for (offset, length, checksum), table, key in records:
                source.seek(offset)
                target.write(_encode_header(table, key, length, checksum) + source.read(length))
        self._size = 0
        self._load()

    def _index(self, table: int, key: bytes, location: _Location) -> None:
        if location[1]:
            self._tables[table][key] = location
        else:
            self._tables[table].pop(key, None)

    def get_keys(self, table: int) -> list[bytes]:
        with self._lock:
            return list(self._tables[table])

    def contains(self, table: int, key: bytes) -> bool:
        return key in self._tables[table]

    def get(self, table: int, key: bytes) -> bytes | None:
        """Return the value, or None if it is absent or damaged."""
        if (location := self._tables[table].get(key)) is None:
            return None
        with self._lock:
            return _read_value(self._file, location) if self._file and not self._is_closed else None

    def put(self, table: int, key: bytes, value: bytes) -> None:
        """Write a record at once. An empty value deletes the key."""
        checksum = zlib.crc32(value)
        content = _encode_header(table, key, len(value), checksum) + value
        with self._lock:
            if self._is_closed:
                return
            self._file = file = self._file or self._path.open("a+b", buffering=0)
            content = content if self._size else _FIRST_LINE + content
            end = self._size + len(content)
            try:
                while content:  # A full disk takes a part, and fails on the rest.
                    content = content[file.write(content) :]
            except OSError:
                file.truncate(self._size)
                raise
            self._size = end
            self._index(table, key, (end - len(value), len(value), checksum))
            if monotonic() > self._sync_time + _SYNC_SECONDS:
                os.fsync(file.fileno())
                self._sync_time = monotonic()

    def delete(self, table: int, key: bytes) -> None:
        if key in self._tables[table]:
            self.put(table, key, b"")

    def mark_finished(self, is_finished: bool) -> None:
        path = self.stem.with_suffix(FINISHED_SUFFIX if is_finished else UNFINISHED_SUFFIX)
        with self._lock:
            if self._file and path != self._path and not self._is_closed:
                self._file.close()  # Windows cannot rename an open file.
                self._path.replace(path)
                self._file = path.open("a+b", buffering=0)
            self._path = path

    def close(self, *, delete: bool = False, sync: bool = True) -> None:
        with self._lock, contextlib.suppress(OSError):
            if self._is_closed:
                return
            self._is_closed = True
            try:
                if self._file:
                    with self._file:
                        if sync and not delete:
                            os.fsync(self._file.fileno())
                if delete:
                    self._path.unlink(missing_ok=True)
            finally:
                self._file_lock.release()
            if not self._path.exists():
                self.stem.with_suffix(".lock").unlink(missing_ok=True)
