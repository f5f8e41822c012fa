"""A run in progress, as `wf.start()` gives it."""

import concurrent.futures
from collections.abc import Callable, Mapping
from time import perf_counter
from typing import Any, NamedTuple

from ..core.errors import NodetoolError, mask_exception
from ..core.loop import background_loop, wait, wait_async
from ..core.wording import plural, suggest
from ..graph.ports import public_name
from ..providers.messages import Usage
from .caching.tracker import DependencyTracker, track_dependencies
from .execution import Execution
from .job import Job
from .model_calls.budget import RunAbortedError
from .plan import Plan
from .result import RunError, RunResult, Status
from .tasks import Task

TRIGGER = "nodetool.triggers.ManualTrigger"


class Progress(NamedTuple):
    done: int
    total: int | None
    failed: int
    resumed: int
    seconds: float
    usage: Usage

    @property
    def seconds_left(self) -> float | None:
        new = self.done - self.resumed
        return self.seconds / new * (self.total - self.done) if new > 0 and self.total else None


class Work:
    """What a run and a batch have in common."""

    tasks: list[Task]

    def __init__(self, job: Job, pins: list[str]) -> None:
        self.job = job
        self.future: concurrent.futures.Future[RunResult] = concurrent.futures.Future()
        self.future.set_running_or_notify_cancel()
        self._pins = pins
        self._began = perf_counter()

    def begin(self) -> None:
        raise NotImplementedError

    def cancel(self) -> None:
        """End it now. A plain function cannot be stopped in mid-call, so it is left to finish unheard."""
        raise NotImplementedError

    @property
    def progress(self) -> Progress:
        raise NotImplementedError

    @property
    def done(self) -> bool:
        return self.future.done()

    @property
    def status(self) -> Status | str:
        """The result's status, or "running"."""
        return self.future.result().status if self.done else "running"

    def wait(self, tick: Callable[[], object] = lambda: None) -> RunResult:
        """Block until the end and give the result, whatever its status. An interrupt cancels the run."""
        return wait(self.future, self.cancel, tick)

    def _conclude(self, status: Status, error: str | None, *, is_finished: bool = True) -> None:
        job = self.job
        job.crew.dismiss()
        has_failures = status != "completed" or job.failures
        try:
            with track_dependencies(None):
                job.close("unfinished" if not is_finished else "failed" if has_failures else "completed")
        finally:
            seconds, meters = perf_counter() - self._began, job.model_calls.ledger.node_usage
            result = RunResult(status, error, job.notes, [], seconds, self.tasks, self._pins, job.failures, meters)
            self.future.set_result(result)

    def __repr__(self) -> str:
        return f"<Run {self.status}>"


class Run(Work):
    def __init__(
        self,
        job: Job,
        plan: Plan,
        given: Mapping[str, Any],
        typed: Any,
        pins: list[str],
        tracker: DependencyTracker | None,
    ) -> None:
        super().__init__(job, pins)
        self._execution: Execution | None = Execution(job, plan, given, self._end, typed=typed, tracker=tracker)
        self.tasks = self._execution.tasks

    def begin(self) -> None:
        with self.job.lock:
            if self._execution:
                self._execution.start()

    def cancel(self) -> None:
        with self.job.lock:
            if self._execution:
                self._execution.cancel()

    def result(self) -> RunResult:
        """Like `wait`, but raises `RunError` unless the run completed."""
        return completed(self.wait())

    def __await__(self) -> Any:
        async def finish() -> RunResult:
            return completed(await wait_async(self.future, self.cancel))

        return finish().__await__()

    def fire(self, name: str, data: Any = None, *, last: bool = False) -> None:
        """Send an event to the ManualTrigger of this name. With `last`, its stream ends after this event."""
        names = [t.values["name"] or public_name(t.node) for t in self.tasks if t.node.type == TRIGGER and not t.done]
        if name not in names:
            raise NodetoolError(f"No trigger {name!r} is waiting. {suggest(name, names, 'waiting triggers')}")
        background_loop().call_soon_threadsafe(lambda: self.job.events[name].put_nowait((data, last)))

    @property
    def progress(self) -> Progress:
        """That of its first stream, at the node that is furthest behind."""
        root = next((task for task in self.tasks if task.step.gives_stream and task.calls), None)
        readers = [task for task in self.tasks if root and task.step.scope[:1] == (root.node.id,) and not task.done]
        places = [int(t.tag[0]) + 1 - (len(t.window.slots) if t.window else 0) if t.tag else 0 for t in readers]
        done = max(0, min(places, default=root.items if root else 0))
        usage, seconds = self.job.model_calls.usage, perf_counter() - self._began
        return Progress(done, root.expected if root else None, len(self.job.failures), 0, seconds, usage)

    def _end(self, execution: Execution) -> None:
        job, self._execution = self.job, None
        if resumed := job.model_calls.replayed_response_count:
            job.note(f"Resumed an unfinished run: {plural(resumed, 'model call')} were not paid for again.")
        if job.failures:
            job.note(f"{plural(len(job.failures), 'item')} failed; see `failures`. The first: {job.failures[0]}")
        if execution.cancelled:
            self._conclude("cancelled", "The run was cancelled.", is_finished=False)
        else:
            is_aborted = any(isinstance(task.error, RunAbortedError) for task in self.tasks if task.error)
            self._conclude("failed" if (error := execution.failure) else "completed", error, is_finished=not is_aborted)


def completed(result: RunResult) -> RunResult:
    if result.status != "completed":
        raise RunError(result) from mask_exception(next((task.error for task in result._tasks if task.error), None))
    return result
