"""Asking the user for a secret. The value goes from their keyboard to the store, and never to whoever asked.

An open widget shows each request as a dialog. A cell that blocks cannot hear widgets, so it asks through the
notebook's own password box.
"""

import asyncio
import concurrent.futures
import contextlib
import getpass
import threading
import uuid
import weakref
from dataclasses import dataclass, field
from typing import Protocol

from . import secrets
from .deadline import not_timed
from .errors import NodetoolError
from .ipython import get_shell

_SHOWN_WITHIN_SECONDS = 2


@dataclass(eq=False)
class SecretRequest:
    name: str
    reason: str
    help_url: str
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    shown: bool = False
    stored: concurrent.futures.Future[secrets.Place | None] = field(default_factory=concurrent.futures.Future)

    def answer(self, value: str | None) -> None:
        """No value declines."""
        if not self.stored.done():
            place = secrets.store(self.name, value) if value and value.strip() else None
            with contextlib.suppress(concurrent.futures.InvalidStateError):
                self.stored.set_result(place)


class Watcher(Protocol):
    def invalidate(self) -> None: ...


pending: dict[str, SecretRequest] = {}
watchers: weakref.WeakSet[Watcher] = weakref.WeakSet()


def _cell_takes_input() -> bool:
    shell = get_shell()
    return bool(getattr(getattr(shell, "kernel", None), "_allow_stdin", False))


def _tell_watchers() -> None:
    for watcher in list(watchers):
        watcher.invalidate()


async def request_secret(request: SecretRequest) -> secrets.Place | None:
    """Where the value was stored, or None if the user declined."""
    answered = asyncio.wrap_future(request.stored)
    pending[request.id] = request
    try:
        _tell_watchers()
        await asyncio.wait([answered], timeout=_SHOWN_WITHIN_SECONDS if watchers or _cell_takes_input() else 0)
        if not request.shown:
            name = request.name
            advice = f"Set the environment variable {name}, or run: nodetool-jupyter secrets store {name}"
            raise NodetoolError(f"request_secret is refused, because nobody is here to ask for {name}. {advice}")
        with not_timed():
            return await answered
    finally:
        answered.cancel()
        del pending[request.id]
        _tell_watchers()


def ask_in_blocked_cell() -> None:
    for request in list(pending.values()) if pending and _cell_takes_input() else ():
        if not request.stored.done() and threading.current_thread() is threading.main_thread():
            request.shown = True
            request.answer(getpass.getpass(f"{request.reason}\nValue for {request.name}, or nothing to decline: "))
            if request.stored.done() and not request.stored.cancelled() and request.stored.result() == "memory":
                print(secrets.how_to_keep(request.name))
