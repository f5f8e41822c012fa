"""Warm worker processes. Only the background loop touches them."""

import asyncio
import contextlib
import os
import sys
from pathlib import Path
from typing import Any

from ..core.loop import after_fork
from ..core.static import static_path
from .engine import quickjs_module
from .values import decode

_CORES = os.cpu_count() or 2
_CHUNK_BYTES = 1 << 18
_MOST_IDLE = min(_CORES, 4)
# With every core taken, a run waits this long for each busy worker before another starts. Short runs then
# share a few processes, and runs that wait for each other still cannot deadlock.
_PATIENCE_SECONDS = 0.02
_MOST_PATIENCE_SECONDS = 0.1
# A process keeps much of the memory that a large run took. One that stays idle while this large is ended.
_MOST_IDLE_BYTES = 28 << 20
_IDLE_CHECK_SECONDS = 1


def bare_environment() -> dict[str, str]:
    """Only what Python needs to start on some systems."""
    return {"TZ": "UTC"} | {name: os.environ[name] for name in ("SYSTEMROOT", "LD_LIBRARY_PATH") if name in os.environ}


class WorkerGoneError(Exception):
    pass


class Worker:
    def __init__(self, process: asyncio.subprocess.Process) -> None:
        assert process.stdin is not None
        assert process.stdout is not None
        self._process, self._stdin, self._stdout = process, process.stdin, process.stdout
        self._partial = bytearray()
        self._killed = False
        self.bytes_read = 0
        self.packs: set[str] = set()

    @classmethod
    async def start(cls) -> Worker:
        arguments = (Path(quickjs_module().__file__).parent, static_path("guest.js"), os.getpid())
        process = await asyncio.create_subprocess_exec(
            sys.executable,
            *("-I", "-S", "-B", str(Path(__file__).with_name("worker.py")), *map(str, arguments)),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            env=bare_environment(),
            limit=_CHUNK_BYTES,
            # A kernel interrupt goes to the whole process group, and is not meant for idle workers.
            start_new_session=True,
        )
        return cls(process)

    @property
    def alive(self) -> bool:
        return not self._killed and self._process.returncode is None

    @property
    def resident_bytes(self) -> int:
        import psutil

        try:
            return int(psutil.Process(self._process.pid).memory_info().rss)
        except psutil.Error:
            return 0

    def send(self, *lines: bytes) -> None:
        if self.alive:
            self._stdin.write(b"\n".join([*lines, b""]))

    async def receive(self) -> list[Any]:
        """Every whole message that has arrived, at least one. While nobody reads, the guest waits."""
        while True:
            chunk = await self._stdout.read(_CHUNK_BYTES)
            if not chunk:
                raise WorkerGoneError
            self.bytes_read += len(chunk)
            whole, newline, rest = chunk.rpartition(b"\n")
            if newline:
                lines, self._partial = bytes(self._partial) + whole, bytearray(rest)
                return list(decode(b"[" + lines.replace(b"\n", b",") + b"]"))
            self._partial += rest

    def kill(self) -> None:
        """Only a kill stops every runaway body."""
        if self.alive:
            self._killed = True
            with contextlib.suppress(ProcessLookupError):
                # Closes the pipes too, which a full and unread one would otherwise keep open.
                self._process._transport.close()  # type: ignore[attr-defined]


class Pool:
    def __init__(self) -> None:
        self._idle: list[Worker] = []
        self.forget()

    def forget(self) -> None:
        """A forked process must neither use its parent's workers nor, by dropping them, end them."""
        self._inherited, self._idle = self._idle, []
        self._busy = 0
        self._turn = asyncio.Lock()
        self._freed = asyncio.Event()
        self._idle_check: asyncio.TimerHandle | None = None

    async def acquire(self) -> Worker:
        async with self._turn:
            if not self._idle and self._busy >= _CORES:
                self._freed.clear()
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(min(_PATIENCE_SECONDS * self._busy, _MOST_PATIENCE_SECONDS)):
                        await self._freed.wait()
            self._idle = [worker for worker in self._idle if worker.alive]
            worker = self._idle.pop() if self._idle else await Worker.start()
            self._busy += 1
            return worker

    def release(self, worker: Worker) -> None:
        self._busy -= 1
        if worker.alive and len(self._idle) < _MOST_IDLE:
            self._idle.append(worker)
        else:
            worker.kill()
        self._freed.set()
        if self._idle_check:
            self._idle_check.cancel()
        self._idle_check = asyncio.get_running_loop().call_later(_IDLE_CHECK_SECONDS, self._end_swollen_workers)

    def _end_swollen_workers(self) -> None:
        for worker in self._idle:
            if worker.resident_bytes > _MOST_IDLE_BYTES:
                worker.kill()


pool = Pool()
after_fork(pool.forget)
