"""The good rows of a batch: for resuming it, and for `only_failed` once it has finished."""

import contextlib
import json
import pickle
import secrets
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from ...core.values import Json
from .file_dependencies import Dependencies
from .fingerprint import fingerprint
from .journal_files import MAX_RECENT_JOURNALS, METADATA_TABLE, JobIdentity, prune_journals
from .record_log import JournalBusyError, RecordLog

_CONTINUING_RELATIONS = ("same", "successor", "subset")
_ROW_TABLE = 2
_EPOCH_KEY = b"epoch"


class Definition(NamedTuple):
    """Everything that decides a row's result, except the row and what its calls read while they run."""

    digests: dict[str, str]
    """By a description for the user, such as "the node 'clean'"."""
    unknown_reason: str | None = None
    """Why it cannot be compared, if it cannot."""

    def find_change(self, earlier: Definition) -> str | None:
        if reason := self.unknown_reason or earlier.unknown_reason:
            return reason
        names = (name for name in self.digests | earlier.digests if self.digests.get(name) != earlier.digests.get(name))
        return next((f"{name} has changed" for name in names), None)


class RowRecord(NamedTuple):
    epoch: str
    """Rows of one epoch were computed by one job under one definition."""
    outputs: Json
    call_keys: Sequence[bytes] = ()
    dependencies: tuple[Any, ...] = ()
    unknown_reason: str | None = None
    """What the row did that cannot be checked later."""


class RowJournal:
    """Raises `JournalBusyError` if the same batch is running."""

    def __init__(self, identity: JobIdentity, variant: str, version: str, *, only_failed: bool) -> None:
        """`variant` stands for the shared inputs. `version` tells workflows with no file apart."""
        self._identity = identity
        self._log = identity.open_log(f"rows-{fingerprint((identity.rows_digest, variant, version)).hex()}")
        self._is_resumable = not self._log.was_finished
        self.epoch = ""
        self.recomputation_reasons: Counter[str] = Counter()
        try:
            if not self._log.get_keys(METADATA_TABLE):
                identity.write_header(self._log, variant, version)
                self._copy_earlier_rows(variant, version, only_failed)
        except BaseException:
            self._log.close()
            raise

    def _copy_earlier_rows(self, variant: str, version: str, only_failed: bool) -> None:
        """Start from the latest batch that this one continues with other rows, or with an edited workflow."""
        identity = self._identity
        candidates = [
            journal
            for journal in identity.find_earlier("rows-", MAX_RECENT_JOURNALS if only_failed else 1)
            if journal.is_same_workflow and journal.variant == variant and journal.stem != self._log.stem
            if only_failed or journal.relation in _CONTINUING_RELATIONS
        ]
        candidates.sort(key=lambda journal: journal.shared_row_count, reverse=True)
        own = [journal for journal in candidates if journal.stem in identity.own_stems or journal.version == version]
        for journal in (own or candidates)[:1]:
            with contextlib.suppress(JournalBusyError):
                source = RecordLog(journal.stem)
                is_continued = journal.relation in _CONTINUING_RELATIONS
                self._is_resumable = is_continued and not source.was_finished
                is_replaced = False
                try:
                    if own or only_failed or self._is_resumable:
                        records = [(METADATA_TABLE, _EPOCH_KEY), *((_ROW_TABLE, key) for key in identity.row_keys)]
                        for table, key in records:
                            if value := source.get(table, key):
                                self._log.put(table, key, value)
                    is_replaced = bool(own) and is_continued and (self._is_resumable or journal.relation == "same")
                    is_replaced &= journal.relation != "subset"
                finally:
                    source.close(delete=is_replaced, sync=False)

    def begin(
        self,
        definition: Definition,
        fingerprint_node_type: Callable[[str], bytes | None],
        *,
        resume: bool,
        only_failed: bool,
    ) -> dict[int, RowRecord]:
        """Return the rows, by index, that need not run. `recomputation_reasons` counts why other rows do."""
        earlier_epoch, change = "", None
        if resume and self._is_resumable and (content := self._log.get(METADATA_TABLE, _EPOCH_KEY)):
            earlier_epoch, *fields = json.loads(content)
            change = definition.find_change(Definition(*fields))
        self.epoch = earlier_epoch if earlier_epoch and not change else secrets.token_hex(8)
        rows, changes = {}, dict[bytes, str | None]()
        for index, record in self._read_rows() if only_failed or earlier_epoch else ():
            if only_failed:
                rows[index] = record
            elif record.epoch == earlier_epoch:
                reason = change or record.unknown_reason
                if not reason and record.dependencies:
                    if (key := pickle.dumps(record.dependencies)) not in changes:
                        changes[key] = Dependencies(*record.dependencies).find_change(fingerprint_node_type)
                    reason = changes[key]
                if reason:
                    self.recomputation_reasons[reason] += 1
                else:
                    rows[index] = record
        self.write_definition(definition)
        self._log.mark_finished(False)
        return rows

    def _read_rows(self) -> Iterator[tuple[int, RowRecord]]:
        for index, key in enumerate(self._identity.row_keys):
            if content := self._log.get(_ROW_TABLE, key):
                try:
                    yield index, RowRecord(*pickle.loads(content))
                except Exception:  # The class of an output may be gone.
                    self.recomputation_reasons["their stored outputs cannot be read"] += 1

    @property
    def has_rows(self) -> bool:
        return bool(self._log.get_keys(_ROW_TABLE))

    def write_definition(self, definition: Definition) -> None:
        self._log.put(METADATA_TABLE, _EPOCH_KEY, json.dumps([self.epoch, *definition]).encode())

    def put_row(self, index: int, record: RowRecord) -> None:
        """Raise whatever pickle raises for an output that cannot be stored."""
        self._log.put(_ROW_TABLE, self._identity.row_keys[index], pickle.dumps(tuple(record)))

    def delete_row(self, index: int) -> None:
        self._log.delete(_ROW_TABLE, self._identity.row_keys[index])

    def abandon(self) -> None:
        """Close it as it is, for a batch that did not start."""
        self._log.close()

    def close(self, *, is_finished: bool) -> None:
        try:
            with contextlib.suppress(OSError):
                self._log.mark_finished(is_finished)
        finally:
            self._log.close(sync=not is_finished)
        with contextlib.suppress(OSError):
            prune_journals(self._identity.directory)
