"""Calls that a resume or a retry must not repeat: `idempotent=False` functions, and the tools of a paid response."""

import asyncio
import contextlib
import pickle
from functools import partial
from typing import Any

from ...core.errors import NodetoolError, summarize_error
from ...core.values import Json
from ...providers.metering import ToolRun, current_call_handler
from ..caching.call_journal import Table
from ..caching.fingerprint import fingerprint, identify_value
from ..caching.tracker import DependencyTracker, track_dependencies
from ..model_calls.budget import RunAbortedError
from ..model_calls.manager import latest_response_key
from ..plan import Step
from ..tasks import Task
from .call_adapters import Results, results_of, wrapped
from .interception import Interception, intercept


class _JournaledCall(Interception):
    """Its key leaves the code out: mending a function does not undo what it has done."""

    def __init__(self, task: Task, description: list[Any]) -> None:
        self._execution = execution = task.surroundings
        self._path = execution.get_node_path(task)
        self._manager = execution.job.model_calls
        while isinstance(outer := self._manager.outer_handler, Task) and outer.surroundings:
            self._manager = outer.surroundings.job.model_calls
        self._description = description
        self._pickled_results: list[bytes] | str = []
        """Or why a result cannot be stored."""
        self._resources = contextlib.ExitStack()
        self._key = b""

    def look_up(self) -> None:
        self._journal = journal = self._manager.get_stores().journal
        key = journal.claim(Table.SIDE_EFFECTS, fingerprint([self._path, *map(identify_value, self._description)]))
        if (content := journal.get(Table.SIDE_EFFECTS, key)) is None:
            self._key = key
            self._resources.enter_context(journal.run_side_effect())
            if self._manager.has_stopped_recording:
                raise RunAbortedError(self._manager.budget.abort_reason)
            return
        try:
            if isinstance(pickled_results := pickle.loads(content), str):
                raise NodetoolError(pickled_results)
            self.results = [*map(pickle.loads, pickled_results)]
        except Exception as error:
            raise NodetoolError(
                f"This call has side effects and has already finished, but its result is not available "
                f"({summarize_error(error)}). resume=False calls it again."
            ) from None
        self._manager.replayed_effect_count += 1
        self._execution.call_keys.append(key)

    def add_result(self, result: Any) -> None:
        try:
            if isinstance(self._pickled_results, list):
                self._pickled_results.append(pickle.dumps(result))
        except Exception as error:
            self._pickled_results = summarize_error(error)

    def finish(self) -> None:
        self._journal.put(Table.SIDE_EFFECTS, self._key, pickle.dumps(self._pickled_results))
        self._execution.call_keys.append(self._key)

    def close(self, error: BaseException | None) -> None:
        if error and self._key:
            self._journal.release(self._key)
        self._resources.close()


def _get_running_task() -> Task | None:
    handler = current_call_handler.get()
    return handler if isinstance(handler, Task) and handler.surroundings else None


def _create_interception(step: Step, context: Any, arguments: Json, tracker: DependencyTracker | None) -> Interception:
    if (task := _get_running_task()) is None:  # A script that runs alone has no journal.
        return Interception()
    named_arguments = [item for name in sorted(arguments) for item in (name, arguments[name])]
    return _JournaledCall(task, [step.node.id, step.kind.name, *named_arguments])


async def _finish_despite_cancellation(step: Step, context: Any, arguments: Json) -> Results:
    """A worker goes on with its call after the run is cancelled, so its result must still be recorded."""

    async def collect() -> list[Any]:
        return [result async for result in results_of(step, context, arguments)]

    call = asyncio.ensure_future(collect())
    call.add_done_callback(lambda _: call.cancelled() or call.exception())
    for result in await asyncio.shield(call):
        yield result


def apply_journal(step: Step) -> Step:
    journaled = intercept(step, partial(_create_interception, step))
    return wrapped(journaled, _finish_despite_cancellation) if step.elsewhere else journaled


async def run_tool(task: Task, run: ToolRun) -> Any:
    """Run a tool that the latest response asked for, or replay the result or the error that it had."""
    response_key = latest_response_key.get()
    call = _JournaledCall(task, [response_key, *run.description])

    async def execute_and_record() -> tuple[Any, str | None]:
        outcome: tuple[Any, str | None]
        try:
            outcome = await run.execute(), None
        except RunAbortedError:
            raise
        except NodetoolError as refusal:
            outcome = None, str(refusal)
        with track_dependencies(None):
            call.add_result(outcome)
            call.finish()
        return outcome

    try:
        with track_dependencies(None):
            call.look_up()
    except BaseException as error:
        call.close(error)
        raise
    if call.results:
        result, message = call.results[0]
    else:
        # Its own task keeps `latest_response_key` for the response's other tools, and can outlive a cancellation.
        running = asyncio.ensure_future(execute_and_record())
        running.add_done_callback(
            lambda _: call.close(asyncio.CancelledError() if running.cancelled() else running.exception())
        )
        result, message = await (running if run.is_cancellable else asyncio.shield(running))
    if message is not None:
        raise NodetoolError(message)
    return result
