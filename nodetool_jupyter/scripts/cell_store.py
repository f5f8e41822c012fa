"""Stores cell records: in `scripts/.cells/` the cell that defines each script, and in the history each notebook's."""

from contextlib import suppress
from pathlib import Path

from .cell_records import HEADER, Magic, RecordKind, get_record_path
from .directory import DIRECTORY_NAME, open_file_transaction
from .file_format import decode_text, encode_text
from .store import ScriptStore, Version


def _read_file(path: Path) -> bytes | None:
    with suppress(OSError, UnicodeDecodeError):
        return encode_text(decode_text(path.read_bytes()))
    return None


class CellStore:
    def __init__(self, store: ScriptStore) -> None:
        self._store, self._directory = store, store.project.root / DIRECTORY_NAME

    def read_committed(self, id: str, kind: RecordKind) -> bytes | None:
        return _read_file(get_record_path(self._directory, id, kind))

    def write_committed(self, id: str, kind: RecordKind, content: bytes | None) -> None:
        with self._store.open_transaction(id, writing=True), open_file_transaction() as transaction:
            transaction.replace_file(get_record_path(self._directory, id, kind), content)

    def read_notebook_records(self, id: str, magic: Magic) -> dict[str, bytes]:
        """Return the cell that last ran in this clone, by notebook path."""
        with self._store.open_transaction(id) as db:
            return dict(db.execute("SELECT notebook, source FROM cells WHERE id = ? AND magic = ?", (id, magic)))

    def write_notebook_record(self, id: str, magic: Magic, notebook: str, record: bytes) -> None:
        with self._store.open_transaction(id, writing=True) as db:
            db.execute("INSERT OR REPLACE INTO cells VALUES (?, ?, ?, ?)", (id, magic, notebook, record))

    def find_by_cell_name(self, name: str) -> Version | None:
        """Return the script that a cell called `name` defines, whatever the script is called now."""
        pattern = get_record_path(self._directory, "*", "name")
        for path in sorted(pattern.parent.glob(pattern.name)):
            if _read_file(path) == encode_text(name.casefold()) and (latest := self._store.find(path.stem)):
                return latest
        return None

    def read_calls(self, id: str, record: bytes) -> list[str]:
        """Return a line for each Python call that followed the cell `record`."""
        if self.read_committed(id, "jsscript") == record:
            return (self.read_committed(id, "calls") or b"").decode(errors="replace").splitlines()[1:]
        with self._store.open_transaction(id) as db:
            row = db.execute("SELECT calls FROM cell_calls WHERE id = ? AND source = ?", (id, record)).fetchone()
        return row[0].splitlines() if row else []

    def write_calls(self, id: str, record: bytes, lines: list[str]) -> None:
        with self._store.open_transaction(id, writing=True) as db:
            db.execute("DELETE FROM cell_calls WHERE id = ? AND source = ?", (id, record))
            if lines:
                db.execute("INSERT INTO cell_calls VALUES (?, ?, ?)", (id, record, "\n".join(lines)))
        if self.read_committed(id, "jsscript") == record:
            self.write_committed(id, "calls", encode_text("\n".join([HEADER, *lines])) if lines else None)
