"""The seam through which a run counts, caps and replays model calls, however deep in a node's code they are made."""

from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, Protocol

from ..core.loop import after_fork
from ..core.values import Json
from .messages import Listener, Usage
from .profile import Profile


@dataclass
class RequestState:
    """What is known of a request that has no result yet, so that a resumed run neither repeats nor forgets it."""

    is_order: bool = False
    ticket: Json | None = None
    """For media: the vendor's job or finished outcome, or `{}` while the order is in flight."""
    is_billable: bool = False
    discarded_usage: list[Usage] = field(default_factory=list)
    """The tokens of responses that broke off and were retried."""
    on_billable: Callable[[], None] = lambda: None
    on_ticket: Callable[[], None] = lambda: None

    def set_ticket(self, ticket: Json | None) -> None:
        self.ticket = ticket
        self.on_ticket()

    def set_billable(self, is_billable: bool) -> None:
        if is_billable != self.is_billable:
            self.is_billable = is_billable
            self.on_billable()


class CallSession:
    """The requests of one model call, such as an answer and its repair. This base class sends them unmetered."""

    async def send[T](self, request: Any, send_request: Callable[[], Awaitable[T]]) -> T:
        """Return the response to one billed request. It has a priced `usage`, as has the `partial` of an error."""
        return await send_request()


@dataclass(frozen=True)
class ModelCall:
    profile: Profile
    request: Any
    """A chat `Request`, a list of texts to embed, or an `Order` for media."""
    execute: Callable[[CallSession, Listener | None], Awaitable[Any]]
    is_cacheable: bool = True
    listener: Listener | None = None
    handled_errors: tuple[str, ...] = ()
    """The kinds of `ProviderError` after which the caller continues its conversation."""


@dataclass(frozen=True)
class ToolRun:
    description: list[Any]
    """The tool's name, its arguments and whatever else decides its result."""
    execute: Callable[[], Awaitable[Any]]
    is_cancellable: bool = True
    """False if it runs on a thread, which finishes even after the run is cancelled."""


class ModelCallHandler(Protocol):
    async def handle_call(self, call: ModelCall) -> tuple[Any, bool]:
        """Return the response, and whether it was paid for earlier."""

    async def run_tool(self, run: ToolRun) -> Any:
        """Return the result of a tool that the latest response asked for. A replayed response replays it."""

    def progress(self, percent: float, message: str) -> None: ...


current_call_handler: ContextVar[ModelCallHandler | None] = ContextVar("current_call_handler", default=None)
current_request_state: ContextVar[RequestState | None] = ContextVar("current_request_state", default=None)
placed_orders: ContextVar[list[object] | None] = ContextVar("placed_orders", default=None)
"""The paid orders for media that a node's call has placed. A call that has placed one is not retried."""

# A forked child has a copy of the run, and must not write to its journal.
after_fork(lambda: current_call_handler.set(None))


async def execute_call(call: ModelCall) -> tuple[Any, bool]:
    """Return the response, and whether it was paid for earlier. Inside a node, its run handles the call."""
    if handler := current_call_handler.get():
        return await handler.handle_call(call)
    return await call.execute(CallSession(), call.listener), False


async def execute_tool(run: ToolRun) -> Any:
    handler = current_call_handler.get()
    return await (handler.run_tool(run) if handler else run.execute())


def report_billable(is_billable: bool) -> None:
    """For the transport. An order for media reports for itself, since its lookups and polls are free."""
    if (state := current_request_state.get()) and not state.is_order:
        state.set_billable(is_billable)


def report_discarded_usage(usage: Usage) -> None:
    if usage.tokens and (state := current_request_state.get()):
        state.discarded_usage.append(usage)


def show_progress(fraction: float, message: str) -> None:
    """Show it on the node that makes the call."""
    if handler := current_call_handler.get():
        handler.progress(100 * fraction, message)
