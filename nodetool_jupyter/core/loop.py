"""The one background event loop. Work on it holds no cell, so widgets stay live."""

import asyncio
import concurrent.futures
import os
import threading
from collections.abc import Callable, Coroutine
from typing import Any

from .errors import NodetoolError
from .prompts import ask_in_blocked_cell

# ipykernel 7 cannot interrupt an idle `await`, so waits wake this often.
_POLL_SECONDS = 0.05
_THREAD_NAME = "nodetool-loop"

_starting = threading.Lock()
_loop: asyncio.AbstractEventLoop | None = None


def background_loop() -> asyncio.AbstractEventLoop:
    global _loop
    with _starting:
        if _loop is None:
            # Not the policy's loop: on Windows, ipykernel up to 7.3 selects one that cannot start subprocesses.
            _loop = asyncio.EventLoop()
            threading.Thread(target=_loop.run_forever, name=_THREAD_NAME, daemon=True).start()
        return _loop


def _forget_loop() -> None:
    global _loop, _starting
    _loop, _starting = None, threading.Lock()
    threading.current_thread().name = "MainThread"


def after_fork(forget: Callable[[], object]) -> None:
    """A forked process has what belongs to the loop, but not the loop's thread."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=forget)


after_fork(_forget_loop)


def spawn(coroutine: Coroutine[Any, Any, None]) -> None:
    """`submit` for work whose end nobody waits for, at a fraction of the cost."""
    loop = background_loop()
    if asyncio._get_running_loop() is loop:
        loop.create_task(coroutine)
    else:
        loop.call_soon_threadsafe(loop.create_task, coroutine)


def submit[T](coroutine: Coroutine[Any, Any, T]) -> concurrent.futures.Future[T]:
    """Start a coroutine from any thread. Cancelling the future cancels it."""
    return asyncio.run_coroutine_threadsafe(coroutine, background_loop())


def call_later(seconds: float, callback: Callable[[], object]) -> None:
    """Call back on the loop, from any thread."""
    loop = background_loop()
    loop.call_soon_threadsafe(loop.call_later, seconds, callback)


def wait[T](
    future: concurrent.futures.Future[T], cancel: Callable[[], object], tick: Callable[[], object] = lambda: None
) -> T:
    """Block until the future is done, calling `tick` now and then. An interrupt calls `cancel` and goes on up."""
    try:
        if threading.current_thread().name == _THREAD_NAME:
            raise NodetoolError(
                "A blocking call inside an async node would wait for itself. "
                "Await its async form (such as run_async), or make the node a plain function."
            )
        while not future.done():
            concurrent.futures.wait([future], _POLL_SECONDS)
            tick()
            ask_in_blocked_cell()
    except BaseException:
        cancel()
        raise
    return future.result()


async def wait_async[T](future: concurrent.futures.Future[T], cancel: Callable[[], object]) -> T:
    """`wait`, for a caller on any event loop."""
    wrapped = asyncio.wrap_future(future)
    try:
        while not wrapped.done():
            await asyncio.wait([wrapped], timeout=_POLL_SECONDS)
    except BaseException:
        cancel()
        raise
    return wrapped.result()


def run_blocking[T](coroutine: Coroutine[Any, Any, T], tick: Callable[[], object] = lambda: None) -> T:
    future = submit(coroutine)
    return wait(future, future.cancel, tick)
