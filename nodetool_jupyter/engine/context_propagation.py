"""Work that a node hands to a thread or a pool stays that node's: its model calls are billed, and its reads tracked.

Python passes no context to threads, so `Thread.start` and the `submit` of the standard executors are wrapped.
Outside a node, the wrappers change nothing.
"""

import contextvars
import functools
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from ..core.project import active_project
from ..providers.metering import current_call_handler, placed_orders
from .caching.call_journal import attempt_claims
from .caching.tracker import current_tracker
from .worker_calls import KernelLink, get_local_channel

_VARIABLES: tuple[contextvars.ContextVar[Any], ...] = (
    current_call_handler,
    current_tracker,
    attempt_claims,
    placed_orders,
    active_project,
)
_NO_VALUES = (None,) * len(_VARIABLES)


def _call_with(values: tuple[Any, ...], function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
    tokens = [variable.set(value) for variable, value in zip(_VARIABLES, values, strict=True)]
    try:
        return function(*arguments, **keywords)
    finally:
        for token in tokens:
            token.var.reset(token)


def _bind(function: Callable[..., Any]) -> Callable[..., Any]:
    return functools.partial(_call_with, tuple(variable.get() for variable in _VARIABLES), function)


@functools.cache
def propagate_node_context() -> None:
    from concurrent.futures import ProcessPoolExecutor

    start_thread = threading.Thread.start
    submit_to_thread: Any = ThreadPoolExecutor.submit
    submit_to_process: Any = ProcessPoolExecutor.submit

    @functools.wraps(start_thread)
    def start(thread: Any) -> None:
        if current_call_handler.get():
            thread.run = _bind(thread.run)
        start_thread(thread)

    # A pool's own threads serve other callers too, so they start with no node.

    @functools.wraps(submit_to_thread)
    def submit_in_context(pool: Any, function: Any, /, *arguments: Any, **keywords: Any) -> Any:
        if current_call_handler.get() is None:
            return submit_to_thread(pool, function, *arguments, **keywords)
        return _call_with(_NO_VALUES, submit_to_thread, pool, _bind(function), *arguments, **keywords)

    @functools.wraps(submit_to_process)
    def submit_with_link(pool: Any, function: Any, /, *arguments: Any, **keywords: Any) -> Any:
        if current_call_handler.get() is None:
            return submit_to_process(pool, function, *arguments, **keywords)
        if tracker := current_tracker.get():
            tracker.unobserved["process"] = "it starts another process"
        link = KernelLink.open(_call_with(_NO_VALUES, get_local_channel))
        future: Future[Any] = _call_with(
            _NO_VALUES, submit_to_process, pool, link.call, function, *arguments, **keywords
        )
        future.add_done_callback(lambda _: link.close())
        return future

    for cls, name, wrapper in (
        (threading.Thread, "start", start),
        (ThreadPoolExecutor, "submit", submit_in_context),
        (ProcessPoolExecutor, "submit", submit_with_link),
    ):
        setattr(cls, name, wrapper)
