"""Stops a notebook's statement before it writes a file, starts a process, connects to a server or calls a model."""

import contextlib
import functools
import os
import sys
from collections.abc import Iterator
from types import FrameType
from typing import Any

from ...core.errors import NodetoolError
from ...providers.metering import ModelCall, ToolRun, current_call_handler
from .call_guard import forbid_unaudited_calls

_DESCRIPTIONS = {
    **dict.fromkeys(("os.remove", "os.rename", "os.rmdir", "os.truncate"), "changes a file"),
    **dict.fromkeys(("subprocess.Popen", "os.system", "os.posix_spawn", "os.spawn", "os.exec"), "starts a process"),
    **dict.fromkeys(("socket.connect", "socket.sendto", "socket.getaddrinfo"), "uses the network"),
}
_STRICT_DESCRIPTIONS = {
    **dict.fromkeys(("os.mkdir", "os.symlink", "os.link", "os.chmod", "os.chown", "os.utime"), "changes a file"),
    **dict.fromkeys(("os.fork", "os.kill"), "starts or signals a process"),
}


class SideEffectError(NodetoolError):
    """The message says what the statement does."""


class _Guard:
    def __init__(self, is_strict: bool) -> None:
        self.descriptions = _DESCRIPTIONS | (_STRICT_DESCRIPTIONS if is_strict else {})
        self.refusal: SideEffectError | None = None

    def refuse(self, description: str) -> SideEffectError:
        self.refusal = self.refusal or SideEffectError(description)
        return self.refusal

    async def handle_call(self, call: ModelCall) -> tuple[Any, bool]:
        raise self.refuse("calls a model")

    async def run_tool(self, run: ToolRun) -> Any:
        raise self.refuse("calls a model")

    def progress(self, percent: float, message: str) -> None:
        pass


_guards: list[_Guard] = []
"""Not a context variable: it holds for every thread."""


def _is_importing() -> bool:
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_code.co_filename != "<frozen importlib._bootstrap>":
        frame = frame.f_back
    return frame is not None


def _handle_audit_event(event: str, arguments: tuple[Any, ...]) -> None:
    if not _guards:
        return
    description = _guards[-1].descriptions.get(event)
    if event == "open" and (arguments[2] or 0) & (os.O_WRONLY | os.O_RDWR) and arguments[0] != os.devnull:
        description = f"writes the file {arguments[0]}"
    if description and not _is_importing():  # An import may write its bytecode and its caches.
        raise _guards[-1].refuse(description)


@functools.cache
def _install_hook() -> None:
    sys.addaudithook(_handle_audit_event)


@contextlib.contextmanager
def forbid_side_effects(*, is_strict: bool = False) -> Iterator[None]:
    """Raise `SideEffectError`, even if the code in the block has caught it. It prevents accidents, not attacks.

    With `is_strict`, a call whose outside effects cannot be observed is refused too.
    """
    _install_hook()
    _guards.append(guard := _Guard(is_strict))
    token = current_call_handler.set(guard)
    try:
        with forbid_unaudited_calls(guard.refuse) if is_strict else contextlib.nullcontext():
            yield
    finally:
        current_call_handler.reset(token)
        _guards.pop()
        if guard.refusal:
            raise guard.refusal from None
