"""Changes to scripts that reach the store together, or not at all."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from ..core.errors import ScriptError
from .editing import difference
from .store import Histories, ScriptStore, Version, list_timestamps


@dataclass(frozen=True)
class ScriptChanges:
    store: ScriptStore
    before: Histories
    after: Histories

    def __bool__(self) -> bool:
        return bool(self.after)

    def apply(self) -> None:
        self.store.swap(self.before, self.after)

    def travel(self, *, back: bool) -> str | None:
        """For undo and redo. A script that has been edited since is left alone, and the note says so."""
        try:
            self.store.swap(*((self.after, self.before) if back else (self.before, self.after)), is_undo=True)
        except ScriptError as error:
            return f"The graph is restored, and the scripts of that step are not. {error}"
        return None

    def describe(self) -> list[str]:
        return [_describe_change(self.before[id], new) for id, new in self.after.items()]

    def diffs(self) -> dict[str, str]:
        found = {}
        for id, new in self.after.items():
            if new and self.before[id]:
                found[new[-1].name] = str(difference(self.before[id][-1], new[-1]))
            elif new:
                found[new[-1].name] = "\n".join(f"+{line}" for line in new[-1].document.code.splitlines())
        return found


def _describe_change(old: list[Version], new: list[Version]) -> str:
    if not old:
        return f"Created the script {new[-1].name}"
    change = f"{'Changed' if new else 'Deleted'} the script {(new or old)[-1].name}"
    is_kept = not new or old[-1] in new[:-1]
    return f"{change}, whose version {old[-1].version} is kept" if is_kept else change


class StagedStore(ScriptStore):
    """An in-memory copy of a store, made when it is first used. It writes no file."""

    def __init__(self, real: ScriptStore) -> None:
        super().__init__(real.project)
        self._real = real
        self._db: sqlite3.Connection | None = None
        self._original: Histories = {}
        self._lock = threading.RLock()

    @contextmanager
    def open_transaction(self, script: str | None, *, writing: bool = False) -> Iterator[sqlite3.Connection]:
        with self._lock:
            if self._db is None:
                content = self._real.serialize_database()
                self._db = sqlite3.connect(":memory:", check_same_thread=False)
                self._db.deserialize(content)
                self._original = self.histories()
            with self._db as db:
                yield db

    def _export(self, db: sqlite3.Connection, *ids: str) -> None:
        """`ScriptChanges.apply` writes the files."""

    def delete_version(self, script: str, version: int) -> None:
        target = self.get(script, version)
        if target.is_backup or not self.find(target.id):  # `changes` could not report it.
            raise ScriptError(f"Version {version} of {target.name} is a backup, which only the user can delete.")
        super().delete_version(script, version)

    def changes(self) -> ScriptChanges:
        old, new = self._original, self.histories() if self._db else {}
        ids = [id for id in old | new if list_timestamps(old.get(id, [])) != list_timestamps(new.get(id, []))]
        return ScriptChanges(self._real, {id: old.get(id, []) for id in ids}, {id: new.get(id, []) for id in ids})

    def discard(self) -> None:
        with self._lock:
            if self._db:
                self._db.close()
            self._db, self._original = None, {}
