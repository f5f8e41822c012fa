"""Nodes that wait: for a time, or for events fired by hand."""

import asyncio
import datetime
import itertools
from collections.abc import AsyncIterator
from typing import Any, TypedDict

from ..core.errors import NodetoolError
from ..engine.run import TRIGGER
from ..graph.nodetypes import NodeContext
from ..graph.ports import public_name
from .signatures import Extra, Family, Fixed, Setting

TYPES = Family("Control")


def _now() -> str:
    return datetime.datetime.now(datetime.UTC).isoformat()


class _Event(TypedDict):
    data: Any
    timestamp: Extra[str]
    source: Extra[str]
    event_type: Extra[str]


@TYPES(TRIGGER, summary="name")
async def _manual_trigger(
    context: NodeContext,
    /,
    name: Fixed[str] = "manual_trigger",
    max_events: Setting[int] = 0,
    timeout_seconds: Setting[float | None] = None,
) -> AsyncIterator[_Event]:
    """Sends each event of `run.fire(name, data)`, until max_events or a wait of timeout_seconds. 0 is no limit."""
    job, name = context.surroundings and context.surroundings.job, name or public_name(context.node)
    if job is None or (job.holds_cell and not timeout_seconds):
        raise NodetoolError(f'Nobody could fire it while this waits. Use run = wf.start(), then run.fire("{name}").')
    for _ in range(max_events) if max_events > 0 else itertools.count():
        try:
            data, last = await asyncio.wait_for(job.events[name].get(), timeout_seconds or None)
        except TimeoutError:
            return
        yield {"data": data, "timestamp": _now(), "source": name, "event_type": "manual"}
        if last:
            return


class _Waited(TypedDict):
    data: Any
    resumed_at: Extra[str]
    waited_seconds: Extra[float]


@TYPES("nodetool.triggers.Wait", summary="timeout_seconds")
async def _wait(timeout_seconds: Setting[float] = 0, input: Any = "") -> _Waited:
    """Passes its input on after a delay. In a stream, that spaces the items."""
    began = asyncio.get_running_loop().time()
    await asyncio.sleep(max(0, timeout_seconds))
    return {"data": input, "resumed_at": _now(), "waited_seconds": asyncio.get_running_loop().time() - began}
