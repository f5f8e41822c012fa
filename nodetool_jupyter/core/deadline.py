"""Time limits that do not count waiting for a person, or for a turn under a rate limit."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from contextvars import ContextVar
from math import inf
from time import monotonic


class OutOfTimeError(Exception):
    pass


class Clock:
    """Calls back once the time is up. One timer serves many starts, since setting one is slow beside a short call."""

    def __init__(self, seconds: float, on_expiry: Callable[[], object]) -> None:
        self.expired = False
        self._seconds = seconds
        self._deadline = inf
        self._paused_at = 0.0
        self._pauses = 0
        self._on_expiry = on_expiry
        self._timer: asyncio.TimerHandle | None = None

    def start(self) -> None:
        self._deadline, self._pauses = monotonic() + self._seconds, 0
        if self._timer is None and self._seconds < inf:
            self._timer = asyncio.get_running_loop().call_later(self._seconds, self._check)

    def pause(self) -> None:
        if not self._pauses:
            self._paused_at = monotonic()
        self._pauses += 1

    def resume(self) -> None:
        self._pauses = max(0, self._pauses - 1)
        # Handing an item over takes a moment, which is no wait: a flood of them must still end on time.
        if not self._pauses and (waited := monotonic() - self._paused_at) > 0.001:
            self._deadline += waited

    def stop(self) -> None:
        self._deadline = inf

    def close(self) -> None:
        if self._timer:
            self._timer.cancel()

    def _check(self) -> None:
        left = self._deadline - (self._paused_at if self._pauses else monotonic())
        if left == inf:
            self._timer = None
        elif left > 0:
            self._timer = asyncio.get_running_loop().call_later(max(left, 0.01), self._check)
        else:
            self.expired = True
            self._on_expiry()


clocks: ContextVar[tuple[Clock, ...]] = ContextVar("clocks", default=())
"""Those that time the work at hand, outermost first."""


@contextmanager
def not_timed() -> Iterator[None]:
    for clock in (running := clocks.get()):
        clock.pause()
    try:
        yield
    finally:
        for clock in running:
            clock.resume()


@asynccontextmanager
async def limited(seconds: float) -> AsyncIterator[None]:
    """Cancels the block and raises `OutOfTimeError`."""
    clock = Clock(seconds, lambda: scope.reschedule(0))
    token = clocks.set((*clocks.get(), clock))
    try:
        async with asyncio.timeout(None) as scope:
            clock.start()
            yield
    except TimeoutError:
        if clock.expired:
            raise OutOfTimeError from None
        raise
    finally:
        clock.close()
        clocks.reset(token)
