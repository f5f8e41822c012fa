"""Values that many calls share: computed once for a batch, and then converted, frozen and hashed once."""

import collections
import threading
from collections.abc import Iterable, Sequence
from concurrent.futures import Future
from dataclasses import replace
from functools import partial
from typing import Any

from ...core.conversion import Converter
from ...core.values import Json
from ..caching.tracker import DependencyTracker
from ..isolation import SCALAR_TYPES, SharedValue, is_large
from ..job import Job
from ..plan import Step
from .interception import Interception, create_blocker, intercept

_MIN_SHARED_TEXT_LENGTH = 10_000


def _is_worth_sharing(value: Any) -> bool:
    return type(value) not in SCALAR_TYPES or (isinstance(value, str | bytes) and len(value) > _MIN_SHARED_TEXT_LENGTH)


def register_constants(job: Job, values: Iterable[Any]) -> None:
    """Mark values as the same for every call of the job."""
    for value in filter(_is_worth_sharing, values):
        job.shared_values.setdefault(id(value), SharedValue(value))


class _Once:
    """The one call of a node that does not depend on the row."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.done: Future[None] | None = None
        self.results: list[Any] = []
        self.tracker = DependencyTracker()
        self.error: BaseException | None = None


class _SharedCall(Interception):
    def __init__(
        self, step: Step, job: Job, once: _Once, task: Any, arguments: Json, outer_tracker: DependencyTracker | None
    ) -> None:
        self._step, self._job, self._once, self._outer_tracker = step, job, once, outer_tracker
        with once.lock:
            self._is_first = once.done is None
            self._done = once.done = once.done or create_blocker()
        self.tracker = once.tracker

    def look_up(self) -> None:
        self.blocker = None if self._is_first or self._done.done() else self._done
        if not (self._is_first or self.blocker):
            if self._once.error:
                raise self._once.error.with_traceback(None)
            self.results = self._once.results

    def add_result(self, result: Any) -> None:
        self._once.results.append(result)
        is_by_output = self._step.by_handle and isinstance(result, dict)
        register_constants(
            self._job, result.values() if is_by_output else [result, *result] if self._step.by_handle else [result]
        )

    def finish(self) -> None:
        self._once.tracker.finish()

    def close(self, error: BaseException | None) -> None:
        once = self._once
        if self._is_first:
            once.error = error
            self._done.set_result(None)
        if self._outer_tracker and (once.tracker.dependencies or once.tracker.unobserved):
            self._outer_tracker.dependencies.update(once.tracker.dependencies)
            self._outer_tracker.unobserved |= once.tracker.unobserved


def apply_single_call(step: Step, job: Job) -> Step:
    """Call the node for the first row, and give its result or its error to every row."""
    return intercept(step, partial(_SharedCall, step, job, _Once()), skips_preparation=True)


class _SharedPort:
    """Prepares the values of one input of a user's function."""

    def __init__(
        self, job: Job, converters: Sequence[Converter], repeat_threshold: int | None, shares_conversion: bool
    ):
        """A large value is shared once the input has received it `repeat_threshold` times. None means never."""
        self._job, self._converters = job, converters
        self._repeat_threshold, self._shares_conversion = repeat_threshold, shares_conversion
        self._recent: collections.OrderedDict[int, tuple[SharedValue, int, int]] = collections.OrderedDict()
        self._conversions: collections.OrderedDict[SharedValue, SharedValue] = collections.OrderedDict()
        self._lock = threading.Lock()

    def __call__(self, value: Any) -> Any:
        shared = self._job.shared_values.get(id(value))
        if shared is None and not (self._repeat_threshold and type(value) not in SCALAR_TYPES and is_large(value)):
            return self._convert(value)
        with self._lock:
            shared = shared or self._find_repeated(value)
            if shared and self._converters and self._shares_conversion:
                if shared not in self._conversions:
                    converted = self._convert(value)
                    self._conversions[shared] = shared if converted is value else SharedValue(converted)
                    self._evict(self._conversions)
                shared = self._conversions[shared]
            elif self._converters:
                shared = None
            if shared:
                shared.frozen  # noqa: B018 - under the lock, so that concurrent rows do not each freeze it
        return shared or self._convert(value)

    def _convert(self, value: Any) -> Any:
        for convert in self._converters:
            value = convert(value)
        return value

    def _find_repeated(self, value: Any) -> SharedValue | None:
        shared, length, count = self._recent.pop(id(value), (None, 0, 0))
        if shared is None or length != len(value):
            shared, count = SharedValue(value), 0
        self._recent[id(value)] = shared, len(value), count + 1
        self._evict(self._recent)
        return shared if count + 1 >= (self._repeat_threshold or 0) else None

    def _evict(self, entries: collections.OrderedDict[Any, Any]) -> None:
        if len(entries) > self._job.options.width:
            entries.popitem(last=False)


def apply_sharing(step: Step, job: Job, row_independent_ports: Iterable[str]) -> Step:
    """For a user's function that is called many times."""
    # A single value that meets a stream is shared for certain. A function above may give each row a new one.
    thresholds = dict.fromkeys(row_independent_ports, 2) | {
        feed.port.name: 1 for feed in step.feeds if feed.depth < step.depth
    }
    ports = {feed.port.name: feed.port for feed in step.feeds} | dict(step.kind.inputs)
    unshared = {name for name, port in ports.items() if port.gathers or port.type.name in ("int", "float", "bool")}
    names = {*ports, *step.values} - unshared
    register_constants(job, step.values.values())
    preparations = [preparation for preparation in step.preparations if preparation[0] not in names]
    for name in names:
        converters = [convert for port_name, convert in step.preparations if port_name == name]
        # An instance of a dataclass or a pydantic model cannot be frozen, so each call builds its own.
        shares_conversion = name not in ports or not ports[name].type.has_model_class
        preparations.append((name, _SharedPort(job, converters, thresholds.get(name), shares_conversion)))
    return replace(step, preparations=tuple(preparations))
