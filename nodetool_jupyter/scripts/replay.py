"""Recognizes the `Script.edit` and `Script.save` calls that Run All repeats after an unchanged `%%jsscript` cell.

Such a cell leaves the script at its latest version, which already includes the effect of those calls.
"""

import json
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, NamedTuple

from ..core.database import is_read_only
from ..core.errors import ScriptError
from ..core.values import Json, digest
from .cell_store import CellStore
from .editing import replaced
from .store import ScriptStore


class Call(NamedTuple):
    kind: Literal["edit", "save-code", "save-settings"]
    target: str
    """A digest of the texts or fields that it replaces."""
    arguments: str
    """A digest of all its arguments."""
    cell: str
    """A digest of the Python cell that made the call, or "-"."""


_running_cell = "-"


def set_running_cell(source: str | None) -> None:
    global _running_cell
    _running_cell = "-" if source is None else digest(source)


def _hash_arguments(value: Any) -> str:
    # The call itself reports an argument that is not JSON.
    return digest(json.dumps(value, default=repr, skipkeys=True))


def describe_edit(ops: list[Any]) -> Call:
    old_texts = [op.get("old") if isinstance(op, dict) else None for op in ops]
    return Call("edit", _hash_arguments(old_texts), _hash_arguments(ops), _running_cell)


def describe_save(name: str | None, changes: Json) -> Call:
    target, arguments = _hash_arguments([bool(name), sorted(changes)]), _hash_arguments([name, sorted(changes.items())])
    return Call("save-code" if "code" in changes else "save-settings", target, arguments, _running_cell)


def try_edit(code: str, ops: list[Any]) -> str | None:
    with suppress(ScriptError):
        return replaced(code, ops)
    return None


class CallLog:
    """The calls on one script since its cell last ran in this kernel, and those recorded after earlier runs."""

    def __init__(
        self, store: ScriptStore, id: str, record: bytes, code: str, calls: list[Call], later_codes: Collection[str]
    ) -> None:
        """`later_codes` are those of the versions after the cell's. They identify calls that were never recorded."""
        self._store, self._id, self._record = store, id, record
        self._completed: list[Call] = []
        self._pending, self._later_codes = calls, later_codes
        self.code = code
        """The cell's code after the completed calls: what the script would hold had the cell reset it."""

    def replay_call(self, call: Call, resulting_code: str | None) -> bool:
        """Return whether `call` was applied before. If so, it counts as completed."""
        matches = (one for one in self._pending if (one.kind, one.arguments) == (call.kind, call.arguments))
        if recorded := next(matches, None):
            self._pending.remove(recorded)
        elif resulting_code not in self._later_codes:
            return False
        self._complete_call(call, resulting_code)
        return True

    def is_repeating_save(self) -> bool:
        """Return whether the running Python cell is one whose `save(code=...)` call is pending."""
        return _running_cell != "-" and any(
            call.kind == "save-code" and call.cell == _running_cell for call in self._pending
        )

    def is_revised_edit(self, call: Call, ops: list[Any], latest_code: str) -> bool:
        """Return whether `call` is a recorded edit with changed arguments, and so must apply to `self.code`."""
        targets = [pending.target for pending in self._pending if pending.kind != "save-settings"]
        if not targets or try_edit(self.code, ops) is None:
            return False
        return call.target in targets or try_edit(latest_code, ops) is None

    def record_call(self, call: Call, resulting_code: str | None, *, replaces_code: bool) -> None:
        """Record a call that was applied. With `replaces_code`, the code has lost the effect of the pending calls."""
        self._pending = [pending for pending in self._pending if pending.target != call.target]
        if replaces_code:
            self._discard_code_calls()
        self._complete_call(call, resulting_code)

    def reset_code(self, code: str) -> None:
        """Record that the code was replaced as a whole, so the pending calls that change code must apply again."""
        self._discard_code_calls()
        self.code = code
        self.write_calls()

    def _discard_code_calls(self) -> None:
        self._pending, self._later_codes = [call for call in self._pending if call.kind == "save-settings"], ()

    def _complete_call(self, call: Call, resulting_code: str | None) -> None:
        self._completed.append(call)
        self.code = self.code if resulting_code is None else resulting_code
        self.write_calls()

    def write_calls(self) -> None:
        if not is_read_only(self._store.path):
            lines = [" ".join(call) for call in self._completed + self._pending]
            CellStore(self._store).write_calls(self._id, self._record, lines)


_logs: dict[tuple[Path, str], CallLog] = {}


def start_log(
    store: ScriptStore, id: str, record: bytes, code: str, later_codes: Collection[str] = (), *, is_unchanged: bool
) -> CallLog:
    """Call when a cell has run. Only an unchanged cell keeps its recorded calls."""
    lines: list[Any] = [line.split() for line in CellStore(store).read_calls(id, record)] if is_unchanged else []
    calls = [Call(*fields) for fields in lines if len(fields) == len(Call._fields)]
    log = _logs[store.path, id] = CallLog(store, id, record, code, calls, () if calls else later_codes)
    if not is_unchanged:
        log.write_calls()
    return log


def find_log(store: ScriptStore, id: str | None) -> CallLog | None:
    return _logs.get((store.path, id)) if id else None
