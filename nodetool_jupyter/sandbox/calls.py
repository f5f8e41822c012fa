"""The calls that a body has made to the kernel and that are not yet answered. They run side by side."""

import asyncio
from collections.abc import Callable, Collection
from typing import Any, Protocol

from ..core.deadline import Clock, clocks
from ..core.errors import NodetoolError, ScriptError
from ..core.values import Json
from .bridges import Bridges
from .values import encode

_MOST_AT_ONCE = 10_000
_ITEMS_SENT_AHEAD = 64
_UNTIMED = ("stream", "tool.request_secret")


class Streams(Protocol):
    """The inputs of a body that takes its own items."""

    def open(self) -> list[str]:
        """Those that may still give an item."""

    async def pull(self, names: Collection[str], most: int) -> list[tuple[str, Any]]:
        """The next items of these inputs, in order of arrival. It waits for one, and gives none at their end."""


class HostCalls:
    def __init__(
        self,
        bridges: Bridges,
        streams: Streams | None,
        clock: Clock,
        send: Callable[[bytes], None],
        warn: Callable[[str], None],
    ) -> None:
        self._warn = warn
        self._limits_met: set[str] = set()
        self._bridges, self._streams, self._clock, self._send = bridges, streams, clock, send
        self._tasks: dict[int, asyncio.Task[None]] = {}
        self._timed = 0
        self._paused = False

    def start(self, id: int, name: str, arguments: list[Any]) -> None:
        if len(self._tasks) >= _MOST_AT_ONCE:
            raise ScriptError(f"Call limit: more than {_MOST_AT_ONCE:,} calls were open at once. Use parallelMap.")
        self._timed += name not in _UNTIMED
        self._tasks[id] = asyncio.create_task(self._answer(id, name, arguments))

    def note_waiting(self) -> None:
        """The guest has nothing to run. If it waits only for other nodes or for a person, that is not its time."""
        if self._tasks and not self._timed and not self._paused:
            self._paused = True
            self._clock.pause()

    def cancel(self) -> None:
        for task in self._tasks.values():
            task.cancel()
        self._bridges.close()

    async def _answer(self, id: int, name: str, arguments: list[Any]) -> None:
        clocks.set((*clocks.get(), self._clock))
        try:
            value = await (self._pull(*arguments) if name == "stream" else self._bridges.call(name, arguments))
            reply = self._encode({"id": id, "value": value})
        except NodetoolError as error:
            # The body may catch it, and its result would then look whole.
            limit, found, _ = str(error).partition(" limit: ")
            if found and limit not in self._limits_met:
                self._limits_met.add(limit)
                self._warn(str(error))
            reply = self._encode({"id": id, "error": str(error)})
        except Exception as error:  # The arguments are the guest's, and may be anything.
            reason = "the number of arguments is wrong" if "positional argument" in str(error) else str(error)
            reply = self._encode({"id": id, "error": f"{name}: {reason or type(error).__name__}"})
        del self._tasks[id]
        self._timed -= name not in _UNTIMED
        if self._paused:
            self._paused = False
            self._clock.resume()
        self._send(reply)

    def _encode(self, reply: Json) -> bytes:
        return encode(reply | {"open": self._streams.open()} if self._streams else reply, self._bridges.handles.lend)

    async def _pull(self, names: list[str]) -> list[tuple[str, Any]]:
        assert self._streams is not None
        if self._bridges.handles.lent:
            await asyncio.to_thread(self._bridges.handles.make_room)
        # Sending ahead for only some of the inputs would change the order that `stream.any` sees.
        covers_all = set(names) >= set(self._streams.open())
        return await self._streams.pull(names, _ITEMS_SENT_AHEAD if covers_all else 1)
