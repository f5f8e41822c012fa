"""The paid calls and side effects of a job, kept until the job completes with no failure."""

import contextlib
import itertools
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, wait
from contextvars import ContextVar
from enum import IntEnum
from typing import Literal

from ...core.loop import after_fork
from .fingerprint import fingerprint
from .journal_files import METADATA_TABLE, JobIdentity, prune_journals
from .record_log import JournalBusyError, RecordLog

type JobOutcome = Literal["completed", "failed", "unfinished"]
"""A `failed` job reached its end. An `unfinished` one was interrupted or capped."""

KEY_SIZE = 20
SIDE_EFFECT_TIMEOUT_SECONDS = 30

attempt_claims: ContextVar[list[tuple[CallJournal, Table, bytes]] | None] = ContextVar("attempt_claims", default=None)
"""The keys that the current attempt of a node has claimed, so that a retry can replay them."""

_draining: dict[CallJournal, Future[None]] = {}
"""Journals of ended jobs, which stay open for side effects that are still running on their threads."""
after_fork(_draining.clear)


class Table(IntEnum):
    RESPONSES = 2
    UNUSABLE_RESPONSES = 3
    MEDIA_JOBS = 4
    SIDE_EFFECTS = 5
    SPENDING = 6
    """Its keys start with the key of the call."""


class CallJournal:
    """Reads from the journals that the job continues, and writes to one. Any thread may use it."""

    def __init__(self, identity: JobIdentity, variant: str, *, is_batch: bool, is_trial: bool, resume: bool) -> None:
        """`variant` stands for the shared inputs and `until`."""
        self._variant, self._is_trial = variant, is_trial
        self._part_key = fingerprint((identity.rows_digest, variant, list(identity.nodes)))
        self.identity, self.is_batch, self.resume = identity, is_batch, resume
        self.is_part = is_trial
        """Whether it writes to the journal of a larger job, which it cannot complete."""
        self.on_error: Callable[[OSError], None] = lambda error: None
        self._lock = threading.RLock()
        self._claimed: set[bytes] = set()
        self._next_occurrences: Counter[bytes] = Counter()
        self._written: set[tuple[Table, bytes]] = set()
        self._running_effect_count = 0
        self._finish: Callable[[], None] | None = None
        self._logs: list[RecordLog] = []
        self._budget_logs: list[RecordLog] = []
        try:
            self._open_logs("batch-" if is_batch else f"run-{identity.rows_digest}-")
        except BaseException:
            self._close_logs()
            raise
        self.is_resumed = any(log.is_unfinished for log in self._logs)
        self._is_started = False

    def _open_logs(self, prefix: str) -> None:
        """Open the journals of the jobs that this one continues. Failing those, join one that it is a part of."""
        continued, parents = {}, []
        for journal in self.identity.find_earlier(prefix):
            is_continued = journal.is_same_workflow and journal.variant == self._variant
            is_continued &= journal.relation in (("same", "successor") if self.resume else ("same",))
            if is_continued or (self.resume and journal.relation != "overlap"):
                with contextlib.suppress(JournalBusyError):  # It belongs to a job that is running.
                    self._logs.append(log := RecordLog(journal.stem))
                    if is_continued:
                        continued[log] = journal.relation
                    elif not log.contains(METADATA_TABLE, self._part_key):
                        parents.append(log)
        is_discarded = not (self.resume or self.is_part)
        kept = [] if is_discarded else list(continued) or parents
        for log in self._logs:
            if log not in kept:
                log.close(delete=log in continued, sync=False)
        self._logs = kept
        if kept is parents and parents:
            self.is_part, self._budget_logs = True, list(parents)
            return
        self._logs.insert(0, self._open_own_log(prefix))
        # A batch with other rows has its own budget, unless it resumes the earlier one.
        self._budget_logs = [log for log in self._logs if continued.get(log) != "successor" or not log.was_finished]

    def _open_own_log(self, prefix: str) -> RecordLog:
        name = prefix + fingerprint((self.identity.rows_digest, self._variant, list(self.identity.nodes))).hex()
        for slot in itertools.count():  # The same run may be started several times at once.
            if own := next((log for log in self._logs if log.stem == self.identity.directory / f"{name}-{slot}"), None):
                self._logs.remove(own)
                self.identity.own_stems[own.stem] = None
                return own
            with contextlib.suppress(JournalBusyError):
                return self.identity.open_log(f"{name}-{slot}")
        raise AssertionError

    def claim(self, table: Table, digest: bytes, occurrence: int | None = None) -> bytes:
        """Return the key of a call. Equal calls get different keys, unless `occurrence` is set."""
        with self._lock:
            key = digest + (self._next_occurrences[digest] if occurrence is None else occurrence).to_bytes(4)
            while occurrence is None and key in self._claimed:
                self._next_occurrences[digest] += 1
                key = digest + self._next_occurrences[digest].to_bytes(4)
            self._claimed.add(key)
        if (claims := attempt_claims.get()) is not None:
            claims.append((self, table, key))
        return key

    def mark_claimed(self, keys: Iterable[bytes]) -> None:
        with self._lock:
            self._claimed.update(keys)

    def release(self, key: bytes) -> None:
        """Let the next equal call have this key."""
        with self._lock:
            self._claimed.discard(key)
            self._next_occurrences.pop(key[:-4], None)

    def count(self, table: Table) -> int:
        return sum(len(log.get_keys(table)) for log in self._logs) if self.resume else 0

    def get(self, table: Table, key: bytes) -> bytes | None:
        for log in self._logs if self.resume or (table, key) in self._written else ():
            if value := log.get(table, key):
                return value
        return None

    def put(self, table: Table, key: bytes, value: bytes) -> None:
        """Write a record at once. An empty value deletes it."""
        log = self._logs[0]
        try:
            with self._lock:
                if not self._is_started:
                    self._is_started = True
                    self.identity.write_header(log, self._variant)
                    if not (self.is_part and log.was_finished):
                        log.mark_finished(False)
                if not self.resume:
                    self._written.add((table, key))
                for other in self._logs[1:]:
                    other.delete(table, key)
                log.put(table, key, value) if value else log.delete(table, key)
        except OSError as error:
            self.on_error(error)

    def iterate_spending(self) -> Iterator[tuple[bytes, bytes]]:
        for log in self._budget_logs if self.resume else ():
            for key in log.get_keys(Table.SPENDING):
                if value := log.get(Table.SPENDING, key):
                    yield key, value

    @contextlib.contextmanager
    def run_side_effect(self) -> Iterator[None]:
        """Keep the journal open until the block ends, even if the job ends first."""
        with self._lock:
            self._running_effect_count += 1
        try:
            yield
        finally:
            with self._lock:
                self._running_effect_count -= 1
                if not self._running_effect_count:
                    self.stop_draining()

    def close(self, outcome: JobOutcome, spending_keys: Iterable[bytes]) -> None:
        """`spending_keys` are the records that count against this version of the workflow."""
        with self._lock:
            self._finish = lambda: self._finish_logs(outcome, spending_keys)
            _draining[self] = Future()
            if not self._running_effect_count:
                self.stop_draining()

    def stop_draining(self) -> None:
        with self._lock:
            if self._finish and (future := _draining.pop(self, None)):
                try:
                    with contextlib.suppress(OSError):
                        self._finish()
                finally:
                    self._close_logs()
                    future.set_result(None)

    def _finish_logs(self, outcome: JobOutcome, spending_keys: Iterable[bytes]) -> None:
        if self.is_part and outcome == "completed" and not self._is_trial:
            for log in self._logs:  # Running this part once more is a new job.
                log.put(METADATA_TABLE, self._part_key, b"completed")
        if self.is_part or outcome == "unfinished":
            return
        released = self._claimed | {key[:KEY_SIZE] for key in spending_keys} if outcome == "completed" else set()
        has_records = False
        for log in self._logs:
            records = [(table, key) for table in Table for key in log.get_keys(table)]
            # What is left belongs to other versions of the workflow, or to other rows.
            if all(key[:KEY_SIZE] in released for _, key in records):
                log.close(delete=True)
                continue
            for table, key in records:
                if key[:KEY_SIZE] in released:
                    log.delete(table, key)
            log.mark_finished(True)
            has_records = True
        if has_records:
            prune_journals(self.identity.directory)

    def _close_logs(self) -> None:
        for log in self._logs:
            log.close()


def wait_for_side_effects(identify_job: Callable[[], JobIdentity]) -> None:
    """Wait for the side effects that an interrupted job of this workflow left running, so that none is repeated."""
    for journal, future in list(_draining.items()):
        if journal.identity.directory == identify_job().directory:
            wait([future], SIDE_EFFECT_TIMEOUT_SECONDS)
            journal.stop_draining()
