"""Decides whether a `%%jsscript` or `%%jstest` cell has changed since it last ran."""

import os
from pathlib import Path

from ..core.database import is_read_only
from ..scripts.cell_records import Magic, format_definition, format_tests
from ..scripts.cell_store import CellStore
from ..scripts.store import ScriptStore, Version

type KernelRecords = dict[tuple[Path, str, Magic], bytes]
"""The cells that one kernel last ran, by store, script id and magic."""


class TrackedCell:
    """One run of a cell, whose content is `record`, for the script `id`."""

    def __init__(self, kernel_records: KernelRecords, store: ScriptStore, id: str, magic: Magic, record: bytes) -> None:
        self._kernel_records, self._store, self._cells = kernel_records, store, CellStore(store)
        self._id, self._magic, self._record = id, magic, record
        session_name = os.environ.get("JPY_SESSION_NAME", "")
        self._notebook = session_name if session_name.endswith(".ipynb") else ""
        self._committed = self._cells.read_committed(id, magic)
        self._notebook_records = self._cells.read_notebook_records(id, magic)
        self._previous = kernel_records.get((store.path, id, magic)) or self._notebook_records.get(self._notebook)

    def format_version(self, version: Version) -> bytes:
        document = version.document
        return format_definition(document) if self._magic == "jsscript" else format_tests(document.tests)

    def is_unchanged(self) -> bool:
        if self._record == self._committed:
            return True
        if self._previous:
            return self._record == self._previous
        if self._committed or self._notebook_records:  # This notebook may be a renamed one, or a copy.
            return self._record in self._notebook_records.values()
        return self._record in map(self.format_version, self._store.history(self._id))

    def is_source_of(self, version: Version) -> bool:
        """Return whether `version` has the content that this cell had before it changed."""
        return self.format_version(version) == (self._previous or self._committed)

    def record_run(self, *, is_applied: bool) -> None:
        """A cell that was not applied replaces no committed record, because it may be older than a pull."""
        self._kernel_records[self._store.path, self._id, self._magic] = self._record
        if not is_read_only(self._store.path):
            self._cells.write_notebook_record(self._id, self._magic, self._notebook, self._record)
            if is_applied or self._committed is None:
                self._cells.write_committed(self._id, self._magic, self._record)
