"""Nodes called from JavaScript, as `@nodetool-ai/sandbox-flow/*`. See js/src/guest/flow.ts."""

import asyncio
import contextlib
import itertools
from collections.abc import AsyncGenerator, Callable
from contextvars import ContextVar
from typing import Any, NamedTuple

from ..core.consent import require_consent
from ..core.errors import NodetoolError, ScriptError, summarize_error
from ..core.values import Json
from ..core.wording import brief
from ..engine.calling import Errand, call_node, described, takes_stream
from ..graph.document import Node
from ..graph.registry import registry
from ..graph.storing import declared_outputs
from ..sandbox.access import Access
from .plugins import load_plugins

MAX_DEPTH = 4
MAX_OPEN_STREAMS = 16


class _Nesting(NamedTuple):
    depth: int
    open_streams: set[object]


_nesting: ContextVar[_Nesting | None] = ContextVar("nesting", default=None)


class _Stream:
    """Its node runs in one task of its own, and no further ahead than the code has asked."""

    def __init__(self, results: AsyncGenerator[Json]) -> None:
        self._asked: asyncio.Queue[asyncio.Future[Json | None]] = asyncio.Queue()
        self.task = asyncio.create_task(self._serve(results))

    async def _serve(self, results: AsyncGenerator[Json]) -> None:
        async with contextlib.aclosing(results):
            while answer := await self._asked.get():
                try:
                    answer.set_result(await anext(results, None))
                except Exception as error:
                    if not answer.done():
                        answer.set_exception(error)

    async def next(self) -> Json | None:
        answer: asyncio.Future[Json | None] = asyncio.get_running_loop().create_future()
        self._asked.put_nowait(answer)
        return await answer


class NodeCalls:
    """For one call of a body. The nodes that it calls see it as their caller."""

    def __init__(self, access: Access, log: Callable[[str], None], count_model_call: Callable[[], None]) -> None:
        load_plugins()
        self.access, self.log, self._count_model_call = access, log, count_model_call
        self._nesting = _nesting.get() or _Nesting(0, set())
        self._streams: dict[int, _Stream] = {}
        self._ids = itertools.count()

    async def call(self, member: str, arguments: list[Any]) -> Any:
        _nesting.set(self._nesting._replace(depth=self._nesting.depth + 1))
        try:
            return await getattr(self, f"_{member}")(*arguments)
        except NodetoolError:
            raise
        except Exception as error:
            raise ScriptError(summarize_error(error)) from None

    def close(self) -> None:
        for stream in self._streams.values():
            self._nesting.open_streams.discard(stream)
            stream.task.cancel()

    async def _results(self, type_name: Any, inputs: Any, *, as_slots: bool = False) -> AsyncGenerator[Json]:
        kind = registry.get(type_name) if isinstance(type_name, str) else None
        if kind is None or kind.function is None:
            raise ScriptError(f"There is no node type {brief(type_name)}. {registry.advice_on(str(type_name))}")
        if not isinstance(inputs, dict):
            raise ScriptError(f"{type_name} takes one object of inputs, not {brief(inputs)}")
        if self._nesting.depth >= MAX_DEPTH:
            raise ScriptError(f"Depth limit: calls of nodes may be nested {MAX_DEPTH} deep")
        record: Json = {"id": kind.title, "type": kind.name}
        if kind.declares_outputs and "outputs" in inputs:
            record["dynamic_outputs"] = declared_outputs(kind.title, inputs.pop("outputs"))
        own = {name: value for name, value in inputs.items() if name in kind.inputs}
        subject = described(
            Node(record | {"data": own, "dynamic_properties": {name: None for name in inputs if name not in own}})
        )
        effects = kind.habits_of(subject.node).effects
        await require_consent(effects, f"call the node {kind.name}")
        if "model" in effects:
            self._count_model_call()
        as_slots &= any(map(takes_stream, subject.inputs.values()))
        async with contextlib.aclosing(call_node(Errand(subject, self), subject, inputs)) as results:
            async for result in results:
                for one in [{"slot": name, "value": value} for name, value in result.items()] if as_slots else [result]:
                    yield one

    async def _call(self, type_name: Any, inputs: Any) -> Json:
        outputs: Json = {}
        async with contextlib.aclosing(self._results(type_name, inputs)) as results:
            async for result in results:
                outputs |= result
        return outputs

    async def _open(self, type_name: Any, inputs: Any) -> int:
        if len(self._nesting.open_streams) >= MAX_OPEN_STREAMS:
            raise ScriptError(f"Stream limit: at most {MAX_OPEN_STREAMS} streams of nodes may be open at once")
        stream = self._streams[id := next(self._ids)] = _Stream(self._results(type_name, inputs, as_slots=True))
        self._nesting.open_streams.add(stream)
        return id

    async def _next(self, id: int) -> Json | None:
        return await self._streams[id].next()

    async def _end(self, id: int) -> None:
        """The node's cleanup has run when this returns."""
        stream = self._streams.pop(id)
        self._nesting.open_streams.discard(stream)
        stream.task.cancel()
        await asyncio.wait([stream.task])
