"""Cached node calls. The key has the code, globals and arguments, and the entry has what the call read."""

import contextlib
import math
import os
import pickle
import threading
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import partial
from time import monotonic, time
from typing import Any, NamedTuple

from ...core.errors import summarize_error
from ...core.loop import after_fork
from ...core.project import get_project
from ...core.refs import MediaRef
from ...core.values import Json
from ..caching.file_dependencies import Dependencies
from ..caching.fingerprint import FingerprintError, ValueDigest, digest_value, fingerprint
from ..caching.function_dependencies import LARGE_SIZE, CodeWalk, are_unchanged
from ..caching.store import VERSION, get_cache
from ..caching.tracing import install_hooks
from ..caching.tracker import DependencyTracker
from ..definitions import describe_node_type, fingerprint_node_type
from ..isolation import SharedValue
from ..job import Job
from ..plan import Step
from ..tasks import Task
from .interception import Interception, create_blocker, intercept

_MAX_PURE_BYTES = 1 << 20
_MAX_SUSPENDED_SECONDS = 1


@dataclass
class _Flight:
    """A call in progress, which equal calls wait for."""

    job: Job
    done: Future[None] = field(default_factory=create_blocker)
    suspended_since: float = math.inf

    @property
    def is_stalled(self) -> bool:
        """A generator that waits for room downstream may be waiting for the very call that waits for it."""
        return self.job.has_ended or monotonic() > self.suspended_since + _MAX_SUSPENDED_SECONDS


_flights: dict[bytes, _Flight] = {}
_flights_lock = threading.Lock()
after_fork(_flights.clear)


class _Entry(NamedTuple):
    created_time: float
    dependencies: tuple[Any, ...]
    results: list[bytes] | None
    """None if files changed during the call. `dependencies` then has only those."""


def _is_large_media(value: Any) -> bool:
    """Comparing or storing a large image's pixels would cost a quick node more than its work."""
    return isinstance(value, MediaRef) and value.held is not None and value.held.memory > _MAX_PURE_BYTES


class _CachedCall(Interception):
    def __init__(
        self,
        step: Step,
        description: bytes,
        job: Job,
        task: Task,
        arguments: Json,
        outer_tracker: DependencyTracker | None,
    ) -> None:
        self._step, self._job, self._task, self._arguments = step, job, task, arguments
        self._description = description
        self._is_requested = step.habits.cache == "always"
        self._outer_tracker = outer_tracker
        self.tracker = DependencyTracker() if self._is_requested else outer_tracker
        self._key: bytes | None = None
        self._argument_digests: dict[str, ValueDigest] = {}
        self._references: tuple[Any, ...] = ()
        self._walks: list[CodeWalk] = []
        self._earlier: _Entry | None = None
        self._pickled_results: list[bytes] = []
        self._flight: _Flight | None = None
        self._awaited_flight: _Flight | None = None
        self._start_time = time()

    def _get_argument_values(self) -> list[Any]:
        return [value.original if type(value) is SharedValue else value for value in self._arguments.values()]

    def _walk_code(self, references: tuple[Any, ...]) -> list[CodeWalk]:
        scope = self._job.code_scope
        roots = [self._step.kind.function] if self._step.kind.own_defaults else []
        return [scope.walk(root, self._get_argument_values()) for root in [*roots, *[references] * bool(references)]]

    def _compute_key(self) -> bytes | None:
        if not self._is_requested and any(map(_is_large_media, self._arguments.values())):
            return None
        digests = {}
        for name, value in self._arguments.items():
            try:
                digests[name] = digest_value(value)
            except FingerprintError as error:
                self._decline(f"the input {name!r} {error}")
                return None
        self._argument_digests = digests
        self._references = tuple(reference for digest in digests.values() for reference in digest.references)
        try:
            self._walks = self._walk_code(self._references)
        except FingerprintError as error:
            self._decline(str(error))
            return None
        project = str(get_project().data_directory) if self._is_requested else ""
        code_digests = [walk.digest for walk in self._walks]
        argument_digests = [digest.digest for digest in digests.values()]
        return fingerprint([VERSION, project, self._description, *code_digests, *digests, *argument_digests])

    def look_up(self) -> None:
        awaited = self._awaited_flight
        if awaited is None:
            self._key = self._compute_key()
        elif not (awaited.done.done() or awaited.is_stalled):
            return
        self.blocker = None
        if self._key is None:
            return
        if awaited is None and self._is_requested:
            with _flights_lock:
                self._awaited_flight = _flights.get(self._key)
                if self._awaited_flight is None or self._awaited_flight.is_stalled:
                    self._flight = _flights[self._key] = _Flight(self._job)
                else:
                    self.blocker = self._awaited_flight.done
                    return
        self._read_entry(self._key)
        if self.results is None and self._is_requested and self.tracker:
            self.tracker.memoized_reads = [reads for walk in self._walks for reads in walk.memoized_reads]
            self.tracker.module_code = {name: code for walk in self._walks for name, code in walk.module_code.items()}
            # An object may have been given its path long ago, and open it natively.
            for path in [*self._get_argument_values(), *(path for walk in self._walks for path in walk.paths)]:
                if isinstance(path, str | os.PathLike) and os.path.isfile(path):  # noqa: PTH113
                    self.tracker.record_file(path, "probe")

    def _read_entry(self, key: bytes) -> None:
        job, ttl = self._job, self._step.habits.ttl
        with contextlib.suppress(Exception):  # An unreadable entry is a miss.
            self._earlier = entry = _Entry(*pickle.loads(get_cache().get(key) or b""))
            if entry.results is None or (self._task.is_refreshed and entry.created_time < job.start_time):
                return
            dependencies = Dependencies(*entry.dependencies)
            dependencies.expiry_time = entry.created_time + (ttl or math.inf)
            if not dependencies.find_change(partial(fingerprint_node_type, job.code_scope)):
                self.results = [*map(pickle.loads, entry.results)]
                self._task.cached += 1
                if self._outer_tracker:
                    self._outer_tracker.dependencies.update(dependencies)

    def add_result(self, result: Any) -> None:
        if self._flight:
            self._flight.suspended_since = monotonic()
        if not self._is_requested and _is_large_media(result):
            self._key = None
        if self._key:
            try:
                self._pickled_results.append(pickle.dumps(result))
            except Exception as error:
                self._key = None
                self._decline(f"its result cannot be stored ({summarize_error(error)})")

    def resume(self) -> None:
        if self._flight:
            self._flight.suspended_since = math.inf

    def finish(self) -> None:
        if not (self._is_requested and self.tracker):
            content = pickle.dumps((self._start_time, (), self._pickled_results))
            if self._key and len(content) < _MAX_PURE_BYTES:
                get_cache().put(self._key, content)
            return
        tracker, ttl = self.tracker, self._step.habits.ttl
        dependencies = tracker.finish()
        dependencies.expiry_time = self._start_time + (ttl or math.inf)
        # Asking for the cache accepts a network that may change, and a ttl also accepts another process.
        if self._key:
            accepted = ("network", "request", "process") if ttl else ("network", "request")
            tracker.unobserved = {source: text for source, text in tracker.unobserved.items() if source not in accepted}
        # Model calls are cached one by one, which keeps their samples apart and follows a change of model.
        if self._key and not tracker.has_model_calls and (reason := self._store(self._key, tracker, dependencies)):
            self._decline(reason)
        if self._outer_tracker:
            self._outer_tracker.merge(tracker)

    def _store(self, key: bytes, tracker: DependencyTracker, dependencies: Dependencies) -> str | None:
        """Return why the result was not stored, if it was not."""
        if "process" in tracker.unobserved:
            return "it starts another process, whose files cannot be seen. A ttl accepts that"
        if (
            reason := next(iter(tracker.unobserved.values()), None)
            or self._find_code_change()
            or self._find_argument_change()
        ):
            return reason
        if changed_files := self._find_files_changed_by_others(dependencies):
            get_cache().put(key, pickle.dumps((self._start_time, (dict.fromkeys(changed_files),), None)))
            return f"{changed_files[0][0]} changed while it ran"
        if not get_cache().put(key, pickle.dumps((self._start_time, dependencies.to_data(), self._pickled_results))):
            return "its result is too large"
        self._job.stored_cache_keys.append(key)
        return None

    def _find_code_change(self) -> str | None:
        with contextlib.suppress(FingerprintError):
            if [walk.digest for walk in self._walk_code(self._references)] == [walk.digest for walk in self._walks]:
                return None
        return "a global that it reads changed while it ran"

    def _find_argument_change(self) -> str | None:
        """An object is not copied for the call, and a hit would not repeat a change to it, such as fitting a model."""
        for (name, digest), value in zip(self._argument_digests.items(), self._get_argument_values(), strict=True):
            if digest.is_data:
                continue
            if value is not self._arguments[name] and digest.size > LARGE_SIZE:
                self._job.code_scope.large_values[id(value)] = value, digest
            elif not are_unchanged([(value, digest.digest)]):
                return f"it changed its input {name!r}"
        return None

    def _find_files_changed_by_others(self, dependencies: Dependencies) -> list[Any]:
        """Native code may have read or written a path. One that changes in two equal calls in a row is its output."""
        changed_files = [key for key in dependencies.find_changed_files() if key[1] not in ("write", "append")]
        earlier_files = Dependencies(*self._earlier.dependencies).files if self._earlier else {}
        was_unstable = self._earlier is not None and self._earlier.results is None
        for path, use in list(changed_files):
            is_output = (path, "write") in earlier_files or (was_unstable and (path, use) in earlier_files)
            if use in ("probe", "tree") and is_output:
                dependencies.observe_as_output(path, use)
                changed_files.remove((path, use))
        return changed_files

    def _decline(self, reason: str) -> None:
        if self._is_requested:
            self._task.note_once(f"not cached, because {reason}.")

    def close(self, error: BaseException | None) -> None:
        if self._flight:
            with _flights_lock:
                for key in [key for key, flight in _flights.items() if flight is self._flight]:
                    del _flights[key]
            self._flight.done.set_result(None)


def apply_cache(step: Step, job: Job) -> Step:
    job.uses_cache = True
    if step.habits.cache == "always":
        install_hooks()
    return intercept(step, partial(_CachedCall, step, describe_node_type(step), job))
