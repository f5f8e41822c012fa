"""Replaying or recording a node's calls, written once for synchronous, asynchronous and generator functions."""

import asyncio
import concurrent.futures
import contextlib
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from ...core.deadline import not_timed
from ...core.values import Json
from ..caching.tracker import DependencyTracker, current_tracker, track_dependencies
from ..plan import Step
from .call_adapters import Results, results_of, wrapped

_POLL_SECONDS = 0.1


class Interception:
    """One call. It has `results` to replay, or a `blocker` to wait for before the next look, or else it executes."""

    results: list[Any] | None = None
    blocker: concurrent.futures.Future[None] | None = None
    tracker: DependencyTracker | None = None
    """Collects the dependencies of the call. None discards them."""

    def look_up(self) -> None:
        """Set `results` or `blocker`, if either applies."""

    def add_result(self, result: Any) -> None:
        """Called before any other node sees the result."""

    def resume(self) -> None:
        """A generator continues after a result."""

    def finish(self) -> None:
        """The call ended without an error."""

    def close(self, error: BaseException | None) -> None:
        pass


type CreateInterception = Callable[[Any, Json, DependencyTracker | None], Interception]
"""Receives the node's context, the arguments, and the tracker of the row or the outer call."""


def intercept(step: Step, create: CreateInterception, *, skips_preparation: bool = False) -> Step:
    """Wrap a step's calls. With `skips_preparation`, a replayed call does not convert its arguments either."""
    inner = step if skips_preparation else step.bare
    outer = step.bare if skips_preparation else step

    def call(context: Any, /, **arguments: Any) -> Any:
        interception, error = create(context, arguments, current_tracker.get()), None
        token = current_tracker.set(None)
        try:
            interception.look_up()
            while interception.blocker:
                concurrent.futures.wait([interception.blocker], _POLL_SECONDS)
                interception.look_up()
            if interception.results is not None:
                return interception.results[0]
            current_tracker.set(interception.tracker)
            result = inner.call(context, arguments)
            current_tracker.set(None)
            interception.add_result(result)
            interception.finish()
            return result
        except BaseException as raised:
            error = raised
            raise
        finally:
            current_tracker.reset(token)
            interception.close(error)

    async def iterate(_: Step, context: Any, arguments: Json) -> Results:
        interception, error = create(context, arguments, current_tracker.get()), None
        try:
            with track_dependencies(None), not_timed():
                interception.look_up()
                while interception.blocker:
                    await asyncio.wait([asyncio.wrap_future(interception.blocker)], timeout=_POLL_SECONDS)
                    interception.look_up()
            if interception.results is not None:
                for result in interception.results:
                    yield result
                return
            async with contextlib.aclosing(results_of(inner, context, arguments)) as results:
                while True:
                    with track_dependencies(interception.tracker):
                        result = await anext(results, results)
                    with track_dependencies(None):
                        if result is results:
                            interception.finish()
                            return
                        interception.add_result(result)
                    yield result
                    interception.resume()
        except BaseException as raised:
            error = raised
            raise
        finally:
            interception.close(error)

    if step.is_async or step.yields:
        return wrapped(outer, iterate)
    return replace(outer, function=call, takes_context=True, copies_arguments=False, copies_result=False)


def create_blocker() -> concurrent.futures.Future[None]:
    """Return a future that no waiter can cancel."""
    future: concurrent.futures.Future[None] = concurrent.futures.Future()
    future.set_running_or_notify_cancel()
    return future
