"""Asking before code does what undo cannot reverse. What the user starts needs none; the agent sets a gate."""

from collections.abc import Awaitable, Callable, Collection
from contextvars import ContextVar

Gate = Callable[[Collection[str], str], Awaitable[None]]
"""Gets the kinds of effect and a description, and raises to refuse."""

gate: ContextVar[Gate | None] = ContextVar("gate", default=None)


async def require_consent(effects: Collection[str], what: str) -> None:
    # Code needs no consent to run in the sandbox. It asks when it reaches out.
    if (ask := gate.get()) and (kinds := [kind for kind in effects if kind != "code"]):
        await ask(kinds, what)
