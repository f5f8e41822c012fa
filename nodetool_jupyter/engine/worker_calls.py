"""The model calls of a function in another process. The kernel makes them, so that its run counts and caps them."""

import asyncio
import contextlib
import contextvars
import functools
import os
import pickle
import secrets
import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Protocol

from ..core.errors import NodetoolError, ProviderError, summarize_error
from ..core.loop import after_fork, submit
from ..core.project import Project, active_project, get_project
from ..providers.messages import Turn
from ..providers.metering import CallSession, ModelCall, ToolRun, current_call_handler
from ..providers.prices import fixed_price

_contexts: dict[str, contextvars.Context] = {}
"""The context of each node call that is running in a worker, by its token."""


class Channel(Protocol):
    """A picklable way from a worker to the kernel."""

    def connect(self) -> Callable[[bytes], bytes]:
        """Called on the worker's task thread. Return a blocking function that sends a request and returns the reply."""


def dump_error(error: BaseException) -> BaseException:
    """Return the error, or a stand-in if it would not survive pickling."""
    import cloudpickle

    try:
        pickle.loads(cloudpickle.dumps(error))
    except Exception:
        return NodetoolError(summarize_error(error))
    return error


def _answer(request: bytes, send_reply: Callable[[bytes], object]) -> None:
    """Runs in the kernel, on a thread of its own."""
    import cloudpickle

    async def handle(call: ModelCall) -> tuple[Any, bool]:
        handler = current_call_handler.get()
        assert handler is not None
        return await handler.handle_call(call)

    reply: tuple[Any, BaseException | None]
    try:
        token, call = pickle.loads(request)
        if (context := _contexts.get(token)) is None:
            raise NodetoolError("The run has ended.")
        reply = context.copy().run(submit, handle(call)).result(), None
    except BaseException as error:
        reply = None, dump_error(error)
    with contextlib.suppress(OSError):  # The worker may be gone.
        send_reply(cloudpickle.dumps(reply))


def _start_thread(target: Callable[..., object], *arguments: Any) -> None:
    thread = threading.Thread(target=target, args=arguments, name="nodetool-worker-calls", daemon=True)
    contextvars.Context().run(thread.start)


@dataclass(frozen=True)
class LocalChannel:
    """A Unix socket or a named pipe, for workers on this machine."""

    address: str
    authentication_key: bytes

    def connect(self) -> Callable[[bytes], bytes]:
        from multiprocessing.connection import Client

        def exchange(request: bytes) -> bytes:
            with Client(self.address, authkey=self.authentication_key) as connection:
                connection.send_bytes(request)
                return connection.recv_bytes()

        return exchange


@functools.cache
def get_local_channel() -> LocalChannel:
    from multiprocessing import AuthenticationError
    from multiprocessing.connection import Listener

    listener = Listener(authkey=(authentication_key := os.urandom(32)), backlog=128)

    def serve_connection(connection: Any) -> None:
        with connection, contextlib.suppress(OSError, EOFError):
            _answer(connection.recv_bytes(), connection.send_bytes)

    def accept_connections() -> None:
        while True:
            with contextlib.suppress(ConnectionError, EOFError, AuthenticationError):
                _start_thread(serve_connection, listener.accept())

    _start_thread(accept_connections)
    return LocalChannel(str(listener.address), authentication_key)


after_fork(get_local_channel.cache_clear)


@dataclass(frozen=True)
class DaskChannel:
    """Queues on the scheduler, which workers on any machine can reach."""

    queue_name: str

    @classmethod
    def open(cls, client: Any, resources: contextlib.ExitStack) -> DaskChannel:
        from distributed import Queue

        channel = cls(f"nodetool-{secrets.token_hex(16)}")
        requests = Queue(channel.queue_name, client=client)

        def send_reply(reply_name: str, reply: bytes) -> None:
            (replies := Queue(reply_name, client=client)).put(reply)
            replies.close()

        def serve() -> None:
            with contextlib.suppress(Exception):  # The client may close first.
                while message := requests.get():
                    _start_thread(_answer, message[1], functools.partial(send_reply, message[0]))
                requests.close()

        def stop() -> None:
            with contextlib.suppress(Exception):
                requests.put(None)

        _start_thread(serve)
        resources.callback(_start_thread, stop)
        return channel

    def connect(self) -> Callable[[bytes], bytes]:
        from distributed import Queue, get_worker

        worker = get_worker()

        def exchange(request: bytes) -> bytes:
            requests = Queue(self.queue_name, client=worker.client)
            replies = Queue(reply_name := f"{self.queue_name}-{secrets.token_hex(8)}", client=worker.client)
            try:
                requests.put((reply_name, request))
                return bytes(replies.get())
            finally:
                requests.close()
                replies.close()

        return exchange


class _WorkerHandler:
    def __init__(self, token: str, exchange: Callable[[bytes], bytes]) -> None:
        self._token, self._exchange = token, exchange

    async def handle_call(self, call: ModelCall) -> tuple[Any, bool]:
        import cloudpickle

        if fixed_price(call.profile) == 0 and (
            call.profile.kind.in_process or call.profile.is_local
        ):  # It is the worker's own model.
            return await call.execute(CallSession(), call.listener), False
        request = cloudpickle.dumps((self._token, replace(call, listener=None)))
        try:
            outcome, error = pickle.loads(await asyncio.to_thread(self._exchange, request))
        except (OSError, EOFError) as failure:
            raise ProviderError(
                f"This worker cannot reach the kernel, which makes the model calls of a run ({failure}). "
                "For workers on other machines, pass a Dask client as the executor."
            ) from None
        if error:
            raise error
        response, is_reused = outcome
        if call.listener and isinstance(response, Turn) and not is_reused:
            call.listener.replay(response)
        return response, is_reused

    async def run_tool(self, run: ToolRun) -> Any:
        return await run.execute()

    def progress(self, percent: float, message: str) -> None:
        pass


@dataclass(frozen=True)
class KernelLink:
    """Sent to a worker with a call."""

    channel: Channel
    token: str
    project: Project

    @classmethod
    def open(cls, channel: Channel) -> KernelLink:
        """Attribute the worker's model calls to the current node, until `close`."""
        _contexts[token := secrets.token_hex(8)] = contextvars.copy_context()
        return cls(channel, token, get_project())

    def close(self) -> None:
        del _contexts[self.token]

    def call(self, function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
        """Runs in the worker."""
        context = contextvars.Context()
        context.run(active_project.set, self.project)
        context.run(current_call_handler.set, _WorkerHandler(self.token, self.channel.connect()))
        return context.run(function, *arguments, **keywords)
