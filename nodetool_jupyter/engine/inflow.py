"""The inputs of a node that takes its own items, for use on the loop."""

import asyncio
import threading
from collections.abc import Callable, Collection
from typing import Any

from ..core.loop import background_loop
from .flow import Flow
from .tasks import Task


def setter_from_any_thread(event: asyncio.Event) -> Callable[[], object]:
    return lambda: background_loop().call_soon_threadsafe(event.set)


class TaskInflow:
    def __init__(self, task: Task, flow: Flow, lock: threading.Lock, stop: Callable[[Task], None]) -> None:
        """`stop` is for a task that the flow has ended, because a node above it failed."""
        self._task, self._flow, self._lock, self._stop = task, flow, lock, stop

    def open(self) -> list[str]:
        with self._lock:
            # A broken one counts, so that the node goes on to pull, and is stopped there.
            return [c.feed.port.name for c in self._task.inputs if c.items or c.broken or not c.closed]

    async def pull(self, names: Collection[str], most: int) -> list[tuple[str, Any]]:
        while True:
            arrival = asyncio.Event()
            with self._lock:
                items = self._flow.pull(self._task, names, most, setter_from_any_thread(arrival))
                if self._task.done:
                    self._stop(self._task)
            if items is not None:
                return items
            await arrival.wait()
