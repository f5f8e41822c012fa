"""The model calls of one run or batch: replays those that are paid for, and meters the rest.

`handle_call` runs on the background loop alone. The other methods may come from any thread.
"""

import asyncio
import contextlib
import math
import threading
import time
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import replace
from typing import Any, NamedTuple

from ...core.deadline import not_timed
from ...core.errors import ProviderError
from ...core.loop import after_fork
from ...core.values import Json
from ...core.wording import plural
from ...providers.messages import Usage
from ...providers.metering import ModelCall, ModelCallHandler, current_call_handler
from ..caching.call_journal import CallJournal, JobOutcome, Table
from ..caching.migration import V1Stores, get_v1_call_key
from ..caching.store import get_cache
from ..options import Options
from .budget import Budget, RunAbortedError
from .ledger import Ledger, NodeUsage, create_request_id
from .serialization import decode_response, dump_record, encode_response, hash_call, load_record
from .session import MeteredSession, UnusableResponses

latest_response_key: ContextVar[bytes] = ContextVar("latest_response_key", default=b"")
"""The key of the response that asked for the tool calls which this task now runs."""

_RESPONSE_FIELDS = ("response", "time", "is_refreshed")
_REPLAY_HINT = "This response was paid for earlier. For a new one, raise retries=, or pass only_failed=True to map."

_in_flight: dict[bytes, asyncio.Event] = {}
"""The cacheable calls of every run in this process."""
after_fork(_in_flight.clear)


class CallOrigin(NamedTuple):
    path: tuple[str, ...]
    """The node's id, and then those of the workflow nodes around it."""
    may_cache: bool
    ttl: float | None
    call_keys: list[bytes]
    """The keys of the calls that the row has used."""
    row_occurrences: dict[bytes, int] | None
    """For a node that does not depend on the row: its calls are numbered within each row, so all rows share them."""


class JobStores(NamedTuple):
    journal: CallJournal
    version: str
    """A digest of the workflow's code and settings."""
    part: str
    v1: V1Stores


class ModelCallManager:
    def __init__(self, options: Options, add_note: Callable[[str], None]) -> None:
        self.open_stores: Callable[[], JobStores] | None = None
        """A run opens its journal at its first paid call or side effect."""
        self.budget = Budget(options.max_cost, self._get_v1_spending)
        self.ledger = Ledger(self.budget)
        self.outer_handler: ModelCallHandler | None = current_call_handler.get()
        """The node of another run that started this one. That run pays for this one's calls, and journals them."""
        self.has_stopped_recording = self._is_closed = False
        self.replayed_response_count = self.replayed_effect_count = 0
        self._options, self._add_note = options, add_note
        self._start_time = time.time()
        self._stores: JobStores | None = None
        self._unusable: dict[bytes, UnusableResponses] = {}
        self._lock = threading.Lock()

    @property
    def usage(self) -> Usage:
        return sum((node.paid for node in list(self.ledger.node_usage.values())), Usage(cost=0))

    def get_stores(self) -> JobStores:
        """Raise `RunAbortedError` if the journal cannot be opened, so that nothing is paid for."""
        with self._lock:
            if self._stores is None and self.open_stores:
                try:
                    self._stores = stores = self.open_stores()
                except OSError as error:
                    self.budget.abort(f"The journal cannot be written ({error}), so nothing was paid for.")
                else:
                    stores.journal.on_error = self.abort_on_journal_error
                    self.ledger.attach(stores.journal, stores.version, stores.part)
                self.open_stores = None
        if self._stores is None:
            raise RunAbortedError(self.budget.abort_reason)
        return self._stores

    def abort_on_journal_error(self, error: OSError) -> None:
        self.has_stopped_recording = True
        self.budget.abort(f"The journal cannot be written ({error.strerror}), so nothing more was started.")

    def _get_v1_spending(self) -> float:
        is_counted = self._stores and self._options.resume and not self._stores.part
        return self._stores.v1.spending if self._stores and is_counted else 0

    def close(self, outcome: JobOutcome) -> None:
        with self._lock:
            stores, self.open_stores, self.has_stopped_recording = self._stores, None, True
        self.budget.abort("The run has ended.")
        self._is_closed = True
        for note in self.ledger.close():
            self._add_note(note)
        if count := self.replayed_effect_count:
            self._add_note(
                f"Replayed the results of {plural(count, 'finished call')} with side effects. "
                "resume=False would call them again."
            )
        if stores:
            stores.v1.close(is_completed=outcome == "completed" and not stores.part)
            stores.journal.close(outcome, list(self.budget.costs))

    async def handle_call(self, origin: CallOrigin, call: ModelCall) -> tuple[Any, bool]:
        """Return the response, and whether it was paid for earlier."""
        if self._is_closed:
            raise RunAbortedError(self.budget.abort_reason)
        journal = self.get_stores().journal
        node_usage = self.ledger.node_usage[origin.path[-1]]
        node_usage.models[f"{call.profile.provider}/{call.profile.model}"] = None
        is_cached = self._options.cache and origin.may_cache and call.is_cacheable
        digest, occurrence = hash_call(origin.path, call), None
        if is_cached and isinstance(call.request, list):
            occurrence = 0  # Embeddings are not samples.
        elif is_cached and origin.row_occurrences is not None:
            occurrence = origin.row_occurrences[digest] = origin.row_occurrences.get(digest, -1) + 1
        key = journal.claim(Table.RESPONSES, digest, occurrence)
        try:
            while is_cached and key in _in_flight:
                with not_timed():
                    await _in_flight[key].wait()
            response, is_reused = self._find_response(origin, call, key, is_cached), True
            if response is None:
                response, is_reused = await self._execute(origin, call, key, is_cached, node_usage)
            else:
                node_usage.add_reused(response.usage)
        except BaseException:
            journal.release(key)
            raise
        origin.call_keys.append(key)
        latest_response_key.set(key)
        return response, is_reused

    def _find_response(self, origin: CallOrigin, call: ModelCall, key: bytes, is_cached: bool) -> Any:
        journal, _, _, v1 = self.get_stores()
        is_refreshed = origin.path[-1] in self._options.refresh
        oldest_time = self._start_time if is_refreshed else time.time() - (origin.ttl or math.inf)
        if record := load_record(content := journal.get(Table.RESPONSES, key), *_RESPONSE_FIELDS):
            # An interrupted refresh goes on with the responses that it has replaced.
            is_fresh = record["time"] >= oldest_time or (is_refreshed and record["is_refreshed"] and journal.is_resumed)
            if is_fresh and (response := decode_response(record["response"])) is not None:
                self.replayed_response_count += record["time"] < self._start_time
                if is_cached and content:  # A kill may have come before the cache was written.
                    get_cache().put(key, content)
                return response
        if (
            is_cached
            and (record := load_record(get_cache().get(key), *_RESPONSE_FIELDS))
            and record["time"] >= oldest_time
        ):
            return decode_response(record["response"])
        if not v1 or oldest_time > 0:
            return None
        v1_key = get_v1_call_key(origin.path, call, key)
        data = v1.find_response(v1_key, reads_journals=journal.resume, reads_cache=is_cached)
        if (response := decode_response(data)) is not None and is_cached:
            get_cache().put(key, _dump_response(response, 0, is_refreshed=False))
        if journal.resume and response is None:
            self._migrate_media_job(journal, key, v1.find_media_job(v1_key))
        return response

    def _migrate_media_job(self, journal: CallJournal, key: bytes, job: Json | None) -> None:
        # The marker outlives the job, so that one which has failed since is not taken up again.
        if job and not journal.get(Table.SIDE_EFFECTS, key):
            request_id = create_request_id(key)
            journal.put(Table.MEDIA_JOBS, key, dump_record({"ticket": job["ticket"], "request_id": request_id}))
            journal.put(Table.SIDE_EFFECTS, key, b"migrated")
            self.budget.set_cost(request_id, job["cost"])
            self.ledger.write(request_id, job["cost"])

    async def _execute(
        self, origin: CallOrigin, call: ModelCall, key: bytes, is_cached: bool, node_usage: NodeUsage
    ) -> tuple[Any, bool]:
        journal = None if self.outer_handler else self.get_stores().journal
        is_refreshed = origin.path[-1] in self._options.refresh
        unusable = self._unusable.pop(key, None) or self._load_unusable_responses(journal, key, call, is_refreshed)
        cost_key = f"{'/'.join(origin.path)} {call.profile.model}"
        session = MeteredSession(call, key, cost_key, self.ledger, node_usage, journal, unusable)
        with _mark_in_flight(key) if is_cached else contextlib.nullcontext():
            try:
                if self.outer_handler:
                    response, is_reused = await self._forward(self.outer_handler, call, session)
                else:
                    response, is_reused = await call.execute(session, call.listener), not session.sent_count
            except BaseException as error:
                session.record_unusable_response()
                if unusable.records:
                    self._unusable[key] = unusable
                is_replayed = session.replayed_count and not session.sent_count
                if is_replayed and isinstance(error, ProviderError) and error.kind not in call.handled_errors:
                    error.args = (f"{error} {_REPLAY_HINT}",)
                raise
            content = _dump_response(response, time.time(), is_refreshed=is_refreshed)
            if journal:
                journal.put(Table.RESPONSES, key, content)
                if not isinstance(call.request, list):
                    journal.put(Table.MEDIA_JOBS, key, b"")
                    journal.put(Table.UNUSABLE_RESPONSES, key, b"")
            if is_cached:
                get_cache().put(key, content)
        return response, is_reused

    def _load_unusable_responses(
        self, journal: CallJournal | None, key: bytes, call: ModelCall, is_refreshed: bool
    ) -> UnusableResponses:
        record = load_record(journal.get(Table.UNUSABLE_RESPONSES, key)) if journal and not is_refreshed else None
        records = record["responses"] if record else []
        # A conversation that went on after an error must meet it again, or its later turns would be paid for twice.
        is_handled = bool(records) and records[-1].get("kind") in call.handled_errors
        # The only purpose of repeating a run that stopped on such a response is to get another one.
        is_failed_run = journal and not (journal.is_batch or journal.is_resumed or self._options.keep_going)
        return UnusableResponses(records if is_handled or not (self._options.only_failed or is_failed_run) else [])

    async def _forward(self, handler: ModelCallHandler, call: ModelCall, session: MeteredSession) -> tuple[Any, bool]:
        """Count the call here as one request, and let the outer run send or replay it."""
        reused: list[Any] = []

        async def send_request() -> Any:
            response, is_reused = await handler.handle_call(replace(call, is_cacheable=False))
            if not is_reused:
                return response
            reused.append(response)
            raise _ReusedError

        with contextlib.suppress(_ReusedError):
            return await session.send(call.request, send_request), False
        session.node_usage.add_reused(reused[0].usage)
        return reused[0], True


class _ReusedError(Exception):
    """Ends a request that turned out to cost nothing."""


def _dump_response(response: Any, created_time: float, *, is_refreshed: bool) -> bytes:
    return dump_record({"response": encode_response(response), "time": created_time, "is_refreshed": is_refreshed})


@contextlib.contextmanager
def _mark_in_flight(key: bytes) -> Iterator[None]:
    _in_flight[key] = event = asyncio.Event()
    try:
        yield
    finally:
        del _in_flight[key]
        event.set()
