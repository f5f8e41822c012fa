"""Retries and the timeout, around each call of a node that reaches outside the engine."""

import asyncio
import contextlib
import itertools
import random
from collections.abc import AsyncIterator
from typing import Any

from ...core.deadline import OutOfTimeError, limited
from ...core.errors import NodetoolError, ProviderError, summarize_error
from ...core.values import Json
from ...providers.metering import placed_orders
from ..caching.call_journal import CallJournal, Table, attempt_claims
from ..model_calls.budget import RunAbortedError
from ..options import Options
from ..plan import Step
from .call_adapters import Results, results_of

FIRST_BACKOFF_SECONDS = 0.1
_MAX_BACKOFF_SECONDS = 30
_PERMANENT_ERROR_KINDS = ("setup", "auth", "quota", "model", "context", "vision", "tools", "unsettled")


class _TimeoutError(NodetoolError):
    pass


class _AbandonedError(NodetoolError):
    pass


async def call_with_retries(options: Options, step: Step, context: Any, arguments: Json) -> Results:
    for attempt in itertools.count():
        sent, outer, placed = False, placed_orders.get(), list[object]()
        outer_claims, claims = attempt_claims.get(), list[tuple[CallJournal, Table, bytes]]()
        placed_orders.set(placed)
        attempt_claims.set(claims)
        try:
            async with contextlib.aclosing(results_of(step, context, arguments)) as results:
                while True:
                    async with _enforce_timeout(options.timeout, step):
                        result = await anext(results, results)
                    if result is results:
                        return
                    sent = True
                    yield result
        except Exception as error:
            # Calling again would send the first items twice, or pay twice.
            if sent or placed or attempt >= options.retries or not _is_retryable(error):
                raise
            context.log(f"Trying again after: {summarize_error(error)}")
            _release_claims(claims, error)
        finally:
            placed_orders.set(outer)
            attempt_claims.set(outer_claims)
            if outer_claims is not None:
                outer_claims += claims
            if outer is not None:
                outer += placed
        await asyncio.sleep(min(FIRST_BACKOFF_SECONDS * 2**attempt * random.uniform(1, 1.5), _MAX_BACKOFF_SECONDS))


def _release_claims(claims: list[tuple[CallJournal, Table, bytes]], error: Exception) -> None:
    """Let the next attempt replay this one's side effects, and its responses unless they may have caused the error."""
    for journal, table, key in claims:
        if table is Table.SIDE_EFFECTS or isinstance(error, ProviderError | _TimeoutError):
            journal.release(key)
    claims.clear()


def _is_retryable(error: Exception) -> bool:
    is_permanent = isinstance(error, ProviderError) and error.kind in _PERMANENT_ERROR_KINDS
    return not (is_permanent or isinstance(error, RunAbortedError | _AbandonedError))


@contextlib.asynccontextmanager
async def _enforce_timeout(seconds: float | None, step: Step) -> AsyncIterator[None]:
    try:
        async with contextlib.nullcontext() if seconds is None else limited(seconds):
            yield
    except OutOfTimeError:
        message = f"Timeout: it gave nothing for {seconds:g} s."
        if step.is_async and not step.elsewhere:
            raise _TimeoutError(message) from None
        raise _AbandonedError(f"{message} The call was abandoned, and may still be running.") from None
