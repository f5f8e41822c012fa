"""Any node's call as an async stream of its results, whether its function is plain, async or a generator."""

import asyncio
import concurrent.futures
import contextlib
import contextvars
import queue
import threading
from collections.abc import AsyncGenerator, Callable
from dataclasses import replace
from functools import partial
from typing import Any

from ...core.values import Json
from ..plan import Step

Results = AsyncGenerator[Any]

_END = object()


class _OwnThread:
    """Unlike an executor's, it does not hold up the end of the process when a call never returns."""

    def __init__(self) -> None:
        self._calls: queue.SimpleQueue[Callable[[], object] | None] = queue.SimpleQueue()
        threading.Thread(target=self._serve, name="nodetool-node", daemon=True).start()

    def _serve(self) -> None:
        while call := self._calls.get():
            with contextlib.suppress(Exception):
                call()

    def start(self, function: Callable[[], Any]) -> concurrent.futures.Future[tuple[Any, BaseException | None]]:
        outcome: concurrent.futures.Future[tuple[Any, BaseException | None]] = concurrent.futures.Future()
        outcome.set_running_or_notify_cancel()

        def run() -> None:
            try:
                outcome.set_result((function(), None))
            except BaseException as error:  # A future cannot carry every kind of exception as its own.
                outcome.set_result((None, error))

        self._calls.put(partial(contextvars.copy_context().run, run))
        return outcome

    async def call(self, function: Callable[[], Any]) -> Any:
        value, error = await asyncio.wrap_future(self.start(function))
        if error:
            raise error
        return value

    def close(self) -> None:
        self._calls.put(None)


async def results_of(step: Step, context: Any, arguments: Json) -> Results:
    call = partial(step.call, context, dict(arguments))
    if step.is_async and step.yields:
        async with contextlib.aclosing(call()) as items:
            async for item in items:
                yield item
    elif step.is_async:
        yield await call()
    else:
        with contextlib.closing(_OwnThread()) as thread:
            result = await thread.call(call)
            if not step.yields:
                yield result
                return
            items = iter(result)
            try:
                while (item := await thread.call(partial(next, items, _END))) is not _END:
                    yield item
            except GeneratorExit:
                await thread.call(getattr(items, "close", tuple))
                raise
            except asyncio.CancelledError:
                thread.start(getattr(items, "close", tuple))
                raise


def wrapped(step: Step, wrapper: Callable[[Step, Any, Json], Results]) -> Step:
    """The step with `wrapper(inner, context, arguments)` around each call. Arguments are prepared outside it."""
    inner = step.bare

    def stream(context: Any, /, **arguments: Any) -> Results:
        return wrapper(inner, context, arguments)

    async def single(context: Any, /, **arguments: Any) -> Any:
        return [result async for result in wrapper(inner, context, arguments)][0]  # noqa: RUF015 - runs it to its end

    function = stream if step.yields else single
    return replace(
        step, function=function, takes_context=True, is_async=True, copies_arguments=False, copies_result=False
    )
