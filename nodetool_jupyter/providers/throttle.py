"""A profile's concurrency and rate limits, shared by everything in this process that calls it."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from functools import cache
from time import monotonic

from ..core.deadline import not_timed
from ..core.loop import after_fork
from .profile import Profile

CHARACTERS_PER_TOKEN = 4


class Throttle:
    """Requests are spaced evenly, because vendors enforce a minute's limit over seconds."""

    def __init__(self, concurrency: int | None, requests: float | None, tokens: float | None) -> None:
        self._slots = asyncio.Semaphore(int(concurrency)) if concurrency else None
        self._per_request = 60 / requests if requests else 0.0
        self._per_token = 60 / tokens if tokens else 0.0
        self._next_request = self._next_tokens = 0.0
        self._queue = asyncio.Lock()
        self._holds = 0
        self._open = asyncio.Event()
        self._open.set()

    @contextlib.asynccontextmanager
    async def turn(self, tokens: int) -> AsyncIterator[None]:
        async with contextlib.AsyncExitStack() as held:
            with not_timed():
                if self._slots:
                    await held.enter_async_context(self._slots)
                async with self._queue:
                    await self._open.wait()
                    while (wait := max(self._next_request, self._next_tokens) - monotonic()) > 0:  # noqa: ASYNC110
                        await asyncio.sleep(wait)
                    self._next_request = monotonic() + self._per_request
                    self.spend(tokens)
            yield

    def spend(self, tokens: int) -> None:
        self._next_tokens = max(self._next_tokens, monotonic()) + tokens * self._per_token

    async def hold(self, seconds: float) -> None:
        """The server has asked for a wait, so new requests wait as well."""
        self._holds += 1
        self._open.clear()
        try:
            await asyncio.sleep(seconds)
        finally:
            self._holds -= 1
            if not self._holds:
                self._open.set()


def throttle_of(profile: Profile) -> Throttle:
    limits = profile.concurrency, profile.requests_per_minute, profile.tokens_per_minute
    return _throttle((profile.name, profile.base_url), *limits)


@cache
def _throttle(owner: object, concurrency: int | None, requests: float | None, tokens: float | None) -> Throttle:
    return Throttle(concurrency, requests, tokens)


after_fork(_throttle.cache_clear)
