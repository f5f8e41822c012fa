"""One body in one fresh context. It may be called many times, which is how `state` lasts through a run."""

import asyncio
import json
import math
from collections.abc import AsyncGenerator, Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, Protocol, Self

from ..core.deadline import Clock
from ..core.errors import ScriptError
from ..core.values import is_dataframe, simplify
from .access import Access
from .analysis import analyze, names
from .bridges import Bridges
from .calls import HostCalls, Streams
from .failures import explain, located
from .globals import URL_GLOBALS
from .handles import Handles
from .limits import HEAP_PER_INPUT_BYTE, MAX_HEAP_MB, Limits
from .packs import FLOW_CAPABILITY, Pack, get_global_pack, require_pack
from .pool import Worker, WorkerGoneError, pool
from .values import encode

_LOG_LINE_CHARACTERS = 400


class Observer(Protocol):
    def log(self, line: str) -> None: ...
    def progress(self, percent: float, message: str) -> None: ...


class Sent(NamedTuple):
    """A value that left the body, by `emit` or, if `final`, by `output`."""

    name: str
    value: Any
    final: bool


class Session:
    """Used on the background loop alone. `outputs=None` allows any name. `streamable` names the inputs."""

    def __init__(
        self,
        code: str,
        *,
        outputs: Sequence[str] | None,
        limits: Limits,
        access: Access,
        return_contract: bool = False,
        streamable: Sequence[str] = (),
        packs: Sequence[Pack] | None = None,
    ) -> None:
        self.code, self.limits = code, limits
        self._analysis = analysis = analyze(code)
        if fault := analysis.fault:
            raise ScriptError(located(f"SyntaxError: {fault.message}", code, fault.line, fault.column))
        self._outputs = outputs
        self._streamable = list(dict.fromkeys([*streamable, *names(analysis.streams)]))
        self._access = access
        self._returns = return_contract and analysis.uses_return_contract
        found = {pack.specifier: pack for pack in packs or ()}
        self._packs = found or {specifier: require_pack(specifier) for specifier in names(analysis.modules)}
        if any(pack.nodes for pack in self._packs.values()) and FLOW_CAPABILITY not in self._packs:
            raise ScriptError(f'Calling nodes also needs: import "{FLOW_CAPABILITY}";')
        if analysis.global_names & {*URL_GLOBALS, "globalThis"} or any(p.needs_url for p in self._packs.values()):
            self._packs = {"url": get_global_pack("url")} | self._packs
        if analysis.creates_dates or any(pack.needs_date for pack in self._packs.values()):
            self._packs = {"global:date": get_global_pack("date")} | self._packs
        self._worker: Worker | None = None
        self._clock = Clock(limits.timeout, lambda: self._worker.kill() if self._worker else None)
        self._calling = self._closed = False
        self._bytes_given = 0
        self._heap_per_byte = max([HEAP_PER_INPUT_BYTE, *(pack.heap_per_byte for pack in self._packs.values())])
        self._replies = 0
        self._handles = Handles()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """In mid-call, this kills the worker."""
        worker, self._worker, self._closed = self._worker, None, True
        self._clock.close()
        self._handles.clear()
        if worker:
            if self._calling:
                worker.kill()
            worker.send(b"X")
            pool.release(worker)

    async def call(
        self,
        inputs: Mapping[str, Any],
        observer: Observer | None = None,
        streams: Streams | None = None,
        max_bytes_out: float = math.inf,
    ) -> AsyncGenerator[Sent]:
        """Yield what the body sends. Raises `ScriptError` if it fails. A slow consumer holds the body back."""
        handles = self._handles
        if handles.lent and self._analysis.global_names & {"state", "globalThis"}:
            await asyncio.to_thread(handles.make_room)
        elif handles.lent:
            handles.clear()  # The body has nowhere to keep one from an earlier item.
        request = _encode_call(inputs, self._streamable, streams, handles)
        opening = [] if self._worker else await self._open()
        worker, outputs, mask = self._worker, self._outputs, self._access.mask
        assert worker is not None
        clock, calls = self._clock, None
        clock.start()
        log = observer.log if observer else lambda line: None
        log_room, last_byte = self.limits.max_log_lines, worker.bytes_read + max_bytes_out
        self._calling = True
        try:
            worker.send(*opening, self._line(b"C", request))
            while self._calling:
                for message in await self._receive(worker, clock):
                    match message:
                        case ["emit" | "output" as kind, str(name), value] if outputs is None or name in outputs:
                            clock.pause()
                            yield Sent(name, handles.revived(value) if handles.lent else value, kind == "output")
                            clock.resume()
                        case ["done", None]:
                            self._calling = False
                        case ["ask", int(id), str(name), list(arguments)]:
                            calls = calls or self._host_calls(worker, streams, log)
                            calls.start(id, name, arguments)
                        case ["wait", int(replies)]:
                            if calls and replies == self._replies:  # Otherwise a reply is on its way to wake it.
                                calls.note_waiting()
                        case ["log", str(line)]:
                            log_room -= max(1, len(line) / _LOG_LINE_CHARACTERS)
                            if log_room < 0:
                                most = f"{self.limits.max_log_lines:,.0f} lines (max_log_lines)"
                                raise ScriptError(f"Log limit: the body logged more than {most}.")
                            log(mask(line))
                        case ["progress", [int() | float() as percent, str(text)]]:
                            if observer:
                                observer.progress(percent, mask(text))
                        case ["fail", [str(text), str(stack)]]:
                            raise ScriptError(explain(mask(text), stack, self.code, self._analysis, self.limits))
                        case _:
                            raise ScriptError("The body broke its link to the kernel by changing a built-in.")
                if worker.bytes_read > last_byte:
                    raise ScriptError(f"Output limit: the body sent more than {max_bytes_out / 2**20:g} MB.")
        finally:
            clock.stop()
            if calls:
                calls.cancel()
            if self._calling or self._closed:
                self.close()

    def _host_calls(self, worker: Worker, streams: Streams | None, log: Callable[[str], None]) -> HostCalls:
        mask = self._access.mask
        bridges = Bridges(self._access, self.limits, lambda line: log(mask(line)), self._handles)
        reply = partial(self._reply, worker)
        return HostCalls(bridges, streams, self._clock, reply, lambda warning: log(mask(f"[warn] {warning}")))

    async def _open(self) -> list[bytes]:
        """Take a worker, and give the lines that open the body in it."""
        bundles = {specifier: pack for specifier, pack in self._packs.items() if pack.path}
        self._worker = worker = await pool.acquire()
        self._replies = 0
        lines = []
        for pack in bundles.values():
            if pack.path and pack.key not in worker.packs:
                lines.append(b"P" + json.dumps([pack.key, pack.path.read_text(encoding="utf-8")]).encode())
                worker.packs.add(pack.key)
        tools = {specifier: pack.tools for specifier, pack in self._packs.items() if not pack.path}
        nodes = {specifier: pack.nodes for specifier, pack in self._packs.items() if pack.nodes}
        opening = json.dumps({"outputs": self._outputs, "returns": self._returns, "tools": tools, "nodes": nodes})
        keys = {specifier: pack.key for specifier, pack in bundles.items()}
        return [*lines, b"O" + json.dumps([self._analysis.source, opening, keys, self._heap()]).encode()]

    def _heap(self) -> int:
        return min(int(self.limits.memory_mb * 2**20) + self._heap_per_byte * self._bytes_given, MAX_HEAP_MB << 20)

    def _line(self, letter: bytes, content: bytes) -> bytes:
        self._bytes_given += len(content)
        return b"%b%d %b" % (letter, self._heap(), content)

    def _reply(self, worker: Worker, reply: bytes) -> None:
        self._replies += 1
        worker.send(self._line(b"R", reply))

    async def _receive(self, worker: Worker, clock: Clock) -> list[Any]:
        try:
            if not clock.expired:
                return await worker.receive()
        except WorkerGoneError, ValueError, RecursionError:
            if not clock.expired:
                raise ScriptError("The sandbox process ended unexpectedly.") from None
        raise ScriptError(f"Timeout: the body ran for more than {self.limits.timeout:g} s.")


def _encode_call(inputs: Mapping[str, Any], names: Sequence[str], streams: Streams | None, handles: Handles) -> bytes:
    members = []
    for name, value in inputs.items():
        try:
            content = encode(simplify(value) if is_dataframe(value) else value, handles.lend)
            members.append(b"%b:%b" % (encode(name), content))
        except (TypeError, ValueError) as error:
            raise ScriptError(f"The input {name!r} cannot enter the sandbox: {error}.") from None
    more = b',"streams":' + encode([list(names), streams.open()]) if streams else b""
    return b'{"inputs":{%b}%b}' % (b",".join(members), more)
