"""One pass through a plan: calls the nodes that the flow releases, plain ones on threads and async ones on the loop.

A run has one execution. A batch has one for each row, and a workflow used as a node has one for each call.
"""

import asyncio
import contextlib
import threading
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from time import perf_counter
from typing import Any, NamedTuple

from ..core.errors import NodetoolError, summarize_error
from ..core.loop import background_loop, spawn
from ..core.wording import plural
from ..graph.nodetypes import Tag
from ..media.taking import inside_node
from ..providers.metering import CallSession, ModelCall, ToolRun, current_call_handler
from .caching.tracker import DependencyTracker, current_tracker, track_dependencies
from .delivery import Counts, by_handle, deliver
from .flow import Flow
from .inflow import TaskInflow, setter_from_any_thread
from .job import Job
from .keeping import holds_heavy, lightened
from .middleware.side_effects import run_tool
from .model_calls.budget import RunAbortedError
from .model_calls.manager import CallOrigin
from .plan import Plan, Rounds
from .tasks import Channel, Failed, Slot, Task, Window

# A plain function gets more threads once this many of its calls in a row have each taken this long.
_SLOW_CALLS, _SLOW_SECONDS = 3, 0.001


class _FailedAboveError(NodetoolError):
    def __init__(self, failure: Failed) -> None:
        super().__init__(f"It needs every item, and one is missing. {failure}")
        self.failure = failure


class _LateCallHandler(NamedTuple):
    """For a thread that a node left running, or that a timeout abandoned. It cannot escape the cap."""

    job: Job
    outer_path: tuple[str, ...]

    async def handle_call(self, task: Task, call: ModelCall) -> tuple[Any, bool]:
        if task.error:
            raise RunAbortedError(f"Node {task.node.id!r} has failed, so its threads make no more model calls.")
        if self.job.has_ended and self.job.options.max_cost is None:
            return await call.execute(CallSession(), call.listener), False
        origin = CallOrigin((task.node.id, *self.outer_path), False, None, [], None)
        return await self.job.model_calls.handle_call(origin, call)


class Execution:
    """Its methods are called under the job's lock, except those that run a node's own code."""

    def __init__(
        self,
        job: Job,
        plan: Plan,
        given: Mapping[str, Any],
        on_end: Callable[[Execution], object],
        *,
        typed: Any = (),
        row: int | None = None,
        owner: Task | None = None,
        tracker: DependencyTracker | None = None,
    ) -> None:
        """`given` has the inputs' values by node id. `typed` are those that came from the user's own Python."""
        self.job, self.typed, self.row, self.owner = job, typed, row, owner
        self.cancelled = self.ended = False
        self.variables: dict[str, Any] = {}
        self.has_failed_items = False
        self._outer_path: tuple[str, ...] = owner.surroundings.get_node_path(owner) if owner else ()
        self.tracker = tracker
        self.call_keys: list[bytes] = owner.surroundings.call_keys if owner else []
        """The keys of the model calls and side effects that it used."""
        self._row_occurrences: dict[bytes, int] = owner.surroundings._row_occurrences if owner else {}
        self._on_end = on_end
        self._lock, self._crew = job.lock, job.crew
        self._keeps = row is None and owner is None
        self._width = job.options.width if row is None else 1
        self._awaiting: dict[asyncio.Task[Any], Task] = {}
        self._flow = Flow(plan, self)
        self.tasks = self._flow.tasks
        for id, value in given.items():
            if id in plan.index:
                task = self.tasks[plan.index[id]]
                task.values = task.values | {"value": value}

    def start(self) -> None:
        self._flow.start()

    def cancel(self) -> None:
        if self.ended:
            return
        self.cancelled = True
        for task in self.tasks:
            if task.active and task.state == "running" and not task.step.is_async and not task.step.gathers:
                task.note("abandoned in mid-call. A thread cannot be stopped, so it may still be running.")
        self._flow.cancel()
        for running in self._awaiting:
            background_loop().call_soon_threadsafe(running.cancel)
        self.end()

    @property
    def failure(self) -> str | None:
        failed = [task for task in self.tasks if task.error]
        if not failed or failed[0].error is None:
            return None
        others = f" (and {plural(len(failed) - 1, 'other node')})" if len(failed) > 1 else ""
        return f"Node {failed[0].node.id!r} failed{others}: {summarize_error(failed[0].error)}"

    def note(self, text: str) -> None:
        if self.owner:
            self.owner.note(text)
        else:
            self.job.note(text if self.row is None else f"row {self.row}, {text}")

    def get_node_path(self, task: Task) -> tuple[str, ...]:
        """Return the node's id, and then those of the workflow nodes around it."""
        return (task.node.id, *self._outer_path)

    def _is_row_independent(self, task: Task) -> bool:
        return self.owner.surroundings._is_row_independent(self.owner) if self.owner else task.step.is_row_independent

    async def handle_call(self, task: Task, call: ModelCall) -> tuple[Any, bool]:
        habits = task.step.habits
        # The user's own code is cached only when it asks, and that holds for its model calls too.
        may_cache = habits.cache == "always" or ("model" in habits.effects and "code" not in habits.effects)
        occurrences = self._row_occurrences if self._is_row_independent(task) else None
        origin = CallOrigin(self.get_node_path(task), may_cache, habits.ttl, self.call_keys, occurrences)
        if tracker := current_tracker.get():
            tracker.has_model_calls = True
        try:
            with track_dependencies(None):
                return await self.job.model_calls.handle_call(origin, call)
        except RunAbortedError as error:
            # Code that catches it would go on with a fallback, which would pass for a result.
            with self._lock:
                self._flow.fail(task, error)
            raise

    async def run_tool(self, task: Task, run: ToolRun) -> Any:
        return await run_tool(task, run)

    # What the flow asks for

    def dispatch(self, task: Task) -> None:
        step = task.step
        if not step.is_async:
            self._crew.add(task)
            return
        if step.pulls:
            task.inflow = TaskInflow(task, self._flow, self._lock, self.interrupt)
        elif step.depth and task.window is None:
            self._widen(task)
        spawn(self._drive_async(task))

    def interrupt(self, task: Task) -> None:
        # A model call that is under way is paid for, so it is left to finish and be kept.
        for running, owner in self._awaiting.items() if "model" not in task.step.habits.effects else ():
            if owner is task:
                background_loop().call_soon_threadsafe(running.cancel)

    def end(self) -> None:
        if not self.ended:
            self.ended = True
            self._on_end(self)
            late_call_handler = _LateCallHandler(self.job, self._outer_path)
            for task in self.tasks if not self.cancelled else ():
                # Without cycles, a run's values are freed as soon as they are not shown.
                task.inputs = task.outputs_to = ()
                task.late_call_handler, task.surroundings = late_call_handler, None

    def _widen(self, task: Task) -> None:
        own = task.step.habits.concurrency
        width = self._width if own is None or self.row is not None else own
        if width > 1 and own != 1:
            task.window = Window(width)

    # Plain nodes

    def drive(self, task: Task) -> None:
        """The lock is released around each call."""
        lock, flow, step = self._lock, self._flow, task.step
        current_call_handler.set(task)
        if self.tracker or self.row is not None:
            current_tracker.set(self.tracker)
        while call := flow.take(task):
            tag, arguments = call
            slot = self._open_slot(task, task.window) if task.window else None
            counts: Counts | None = None
            error = result = None
            lock.release()
            began = perf_counter()
            try:
                if step.gathers:
                    arguments |= self._iterators(task, tag)
                result = step.call(task, arguments)
                if step.yields:
                    self._drain(task, tag, result, counts := {})
                elif step.by_handle:
                    result = by_handle(step, result)
                if task.results is not None and (tag or self.row is not None) and holds_heavy(result):
                    result = lightened(result)
            except BaseException as raised:
                error = raised
            seconds = perf_counter() - began
            lock.acquire()
            task.seconds += seconds
            if slot or error or counts is not None:
                self._settle(task, slot, tag, result, counts, error)
                continue
            deliver(flow, task, tag, result, None, self._keeps)
            if seconds < _SLOW_SECONDS:
                task.slow_calls = 0
            elif tag:
                task.slow_calls += 1
                if task.slow_calls == _SLOW_CALLS:
                    self._widen(task)

    def _drain(self, task: Task, tag: Tag, items: Any, counts: Counts) -> None:
        # A generator keeps its thread throughout: cursors and the like are tied to the one that made them.
        step, flow, lock = task.step, self._flow, self._lock
        with contextlib.closing(items) if hasattr(items, "close") else contextlib.nullcontext():
            for item in items:
                item = by_handle(step, item) if step.by_handle else item
                if task.results is not None and holds_heavy(item):
                    item = lightened(item)
                with lock:
                    deliver(flow, task, tag, item, counts, self._keeps)
                    if task.blocked and not task.done:
                        self._wait_on_thread(task)
                if task.done:
                    return

    def _wait_on_thread(self, task: Task) -> None:
        signal = threading.Lock()
        signal.acquire()
        self._crew.step_out()
        self._flow.pause(task, signal.release)
        self._lock.release()
        signal.acquire()
        self._lock.acquire()
        self._crew.step_in()

    def _iterators(self, task: Task, group: Tag) -> dict[str, Iterator[Any]]:
        lazy = {c.feed: self._items(task, c, group) for c in task.inputs if c.feed.lazy}
        return {feed.port.name: items if feed.weight else Rounds(items) for feed, items in lazy.items()}

    def _items(self, task: Task, channel: Channel, group: Tag) -> Iterator[Any]:
        ended, checks = False, self.job.options.keep_going and not task.step.habits.takes_failures
        while not ended:
            with self._lock:
                values, ended = ([], False) if task.done else self._flow.gather(channel, group)
                if task.done or task.tag != group:
                    raise NodetoolError(f"The stream into {task.node.id!r} can be read only while that node runs.")
                if not (values or ended):
                    self._wait_on_thread(task)
            for value in values:
                if checks and type(value) is Failed:
                    raise _FailedAboveError(value)
                yield value

    # Async nodes

    async def _drive_async(self, task: Task) -> None:
        lock, flow, step = self._lock, self._flow, task.step
        running = asyncio.current_task()
        assert running is not None
        inside_node.set(True)
        current_call_handler.set(task)
        if self.tracker or self.row is not None:
            current_tracker.set(self.tracker)
        lock.acquire()
        self._awaiting[running] = task
        while call := flow.take(task):
            tag, arguments = call
            slot = self._open_slot(task, task.window) if task.window else None
            counts: Counts | None = None
            error = result = None
            lock.release()
            began = perf_counter()
            try:
                if step.yields:
                    await self._drain_async(task, slot, tag, step.call(task, arguments), counts := {})
                else:
                    result = await step.call(task, arguments)
                    result = by_handle(step, result) if step.by_handle else result
                    if task.results is not None and (tag or self.row is not None) and holds_heavy(result):
                        result = await asyncio.to_thread(lightened, result)
                task.seconds += perf_counter() - began
                await _share_the_loop(task.calls)
            except BaseException as raised:
                error = raised
            lock.acquire()
            self._settle(task, slot, tag, result, counts, error)
        del self._awaiting[running]
        lock.release()

    async def _drain_async(self, task: Task, slot: Slot | None, tag: Tag, items: Any, counts: Counts) -> None:
        step, count = task.step, 0
        async with contextlib.aclosing(items):
            async for item in items:
                item = by_handle(step, item) if step.by_handle else item
                if task.results is not None and (tag or count or self.row is not None) and holds_heavy(item):
                    item = await asyncio.to_thread(lightened, item)
                send, room = partial(deliver, self._flow, task, tag, item, counts, self._keeps), None
                with self._lock:
                    if slot and task.window:
                        task.window.do(slot, send)
                    else:
                        send()
                        if task.blocked and not task.done:
                            room = asyncio.Event()
                            self._flow.pause(task, setter_from_any_thread(room))
                count += 1
                await (room.wait() if room else _share_the_loop(count))
                if task.done:
                    return

    # The end of a call

    def _open_slot(self, task: Task, window: Window) -> Slot:
        slot = window.open()
        self._flow.share(task)
        return slot

    def _settle(
        self, task: Task, slot: Slot | None, tag: Tag, result: Any, counts: Counts | None, error: BaseException | None
    ) -> None:
        goes_on = error is None or (
            bool(tag) and self.job.options.keep_going and not isinstance(error, RunAbortedError)
        )

        def settle() -> None:
            if task.done:
                return
            if error and not goes_on:
                self._flow.fail(task, error)
            elif error:
                self._flow.conclude(task, tag, self._failed_item(task, tag, error), counts or ())
            elif counts is None:
                deliver(self._flow, task, tag, result, None, self._keeps)
            elif tag:
                self._flow.conclude(task, tag, None, counts)

        if slot and task.window:
            task.window.failed |= not goes_on
            task.window.close(slot, settle)
        else:
            settle()

    def _failed_item(self, task: Task, tag: Tag, error: BaseException) -> Failed:
        if isinstance(error, _FailedAboveError):
            return error.failure
        execution = self
        while execution.owner:
            execution = execution.owner.surroundings
        execution.has_failed_items = True
        self.job.failures.append(failure := Failed(task.node.id, tag, error))
        return failure


async def _share_the_loop(count: int) -> None:
    """An async node that never really waits must still let widgets and Stop have a turn."""
    if count % 64 == 0:
        await asyncio.sleep(0)
