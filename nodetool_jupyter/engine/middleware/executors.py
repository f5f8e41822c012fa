"""Calling nodes through an executor: threads, processes or a Dask cluster."""

import asyncio
import concurrent.futures
import contextlib
import contextvars
import inspect
import pickle
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from ...core.errors import NodetoolError, format_error, summarize_error
from ...core.values import Json
from ...media.taking import inside_node
from ..caching.fingerprint import FingerprintError
from ..caching.function_dependencies import CodeScope
from ..caching.tracing import install_hooks
from ..caching.tracker import DependencyTracker, current_tracker
from ..context_propagation import propagate_node_context
from ..isolation import SharedValue, copy_value
from ..job import Job
from ..plan import Step
from ..worker_calls import Channel, DaskChannel, KernelLink, dump_error, get_local_channel
from .call_adapters import Results, wrapped


class RemoteResult(NamedTuple):
    """What a node's `remote` function may return in place of its bare result."""

    results: list[Any]
    logs: list[str]


class WorkerError(Exception):
    """The traceback from the worker, as the cause of the error that is raised here."""


def _call_function(function: Callable[..., Any], arguments: Json) -> Any:
    inside_node.set(True)
    result = function(**arguments)
    return asyncio.run(result) if inspect.iscoroutine(result) else result


def _call_with_tracking(function: Any, arguments: Json) -> tuple[Any, DependencyTracker]:
    install_hooks()
    tracker, scope = DependencyTracker(), CodeScope()
    with contextlib.suppress(FingerprintError):  # The kernel has met the same error, and has reported it.
        walk = scope.walk(function)
        tracker.memoized_reads, tracker.module_code = walk.memoized_reads, walk.module_code
        if any(digest != scope.EMPTY_CACHE_DIGEST for digest, _ in scope.memoized.values()):
            tracker.unobserved["unknown"] = "an lru_cache in the worker has entries of unknown origin"
    current_tracker.set(tracker)
    try:
        result = _call_function(function, arguments)
    finally:
        current_tracker.set(None)
        scope.close()
    tracker.finish()
    return result, tracker


def _call_pickled(link: KernelLink, function: bytes, arguments: bytes, is_tracked: bool) -> bytes:
    """Runs in the worker. Everything travels by cloudpickle, which carries what a notebook defined."""
    import cloudpickle

    propagate_node_context()
    try:
        call = _call_with_tracking if is_tracked else _call_function
        outcome = link.call(call, pickle.loads(function), pickle.loads(arguments))
        return bytes(cloudpickle.dumps((outcome if is_tracked else (outcome, None), None, "")))
    except BaseException as error:
        return bytes(cloudpickle.dumps((None, dump_error(error), format_error(error))))


def _pickle_for_worker(value: Any, description: str) -> bytes:
    import cloudpickle

    try:
        return bytes(cloudpickle.dumps(value))
    except Exception as error:
        raise NodetoolError(f"{description} cannot be sent to a worker: {summarize_error(error)}") from None


class _Sender:
    def __init__(self, step: Step, job: Job) -> None:
        assert step.habits.remote is not None
        self._function, self._pickled_function, self._job = step.habits.remote, b"", job
        self._copies_arguments = step.copies_arguments
        executor = job.options.executor
        is_dask = hasattr(executor, "get_executor")
        # Dask would otherwise take two equal calls for one.
        self._executor = executor.get_executor(pure=False) if is_dask else executor
        self._dask_client = executor if is_dask else getattr(executor, "_client", None)
        self._channel: Channel | None = None

    async def call(self, step: Step, context: Any, arguments: Json) -> Results:
        if not isinstance(self._executor, concurrent.futures.ThreadPoolExecutor):
            result = await self._call_in_worker(arguments)
        else:
            if self._copies_arguments:
                arguments = {name: copy_value(value) for name, value in arguments.items()}
            call = partial(contextvars.copy_context().run, _call_function, self._function, arguments)
            result = await asyncio.wrap_future(self._executor.submit(call))
        results, logs = result if isinstance(result, RemoteResult) else ([result], [])
        for line in logs:
            context.log(line)
        for result in results:
            yield result

    def _submit(self, context: contextvars.Context, arguments: Json, is_tracked: bool) -> Any:
        if self._channel is None:
            client = self._dask_client
            self._channel = DaskChannel.open(client, self._job.resources) if client else get_local_channel()
        self._pickled_function = self._pickled_function or _pickle_for_worker(self._function, "The function")
        values = {name: value.original if type(value) is SharedValue else value for name, value in arguments.items()}
        pickled_arguments = _pickle_for_worker(values, "An input")
        link = context.run(KernelLink.open, self._channel)
        future = self._executor.submit(_call_pickled, link, self._pickled_function, pickled_arguments, is_tracked)
        future.add_done_callback(lambda _: link.close())
        return future

    async def _call_in_worker(self, arguments: Json) -> Any:
        tracker = current_tracker.get()
        # In an empty context, the executor's own threads, processes and sockets are not the node's.
        future = contextvars.Context().run(self._submit, contextvars.copy_context(), arguments, tracker is not None)
        outcome, error, traceback = pickle.loads(await asyncio.wrap_future(future))
        if error:
            raise error from (None if isinstance(error, NodetoolError) else WorkerError(f"\n{traceback}"))
        result, worker_tracker = outcome
        if tracker and worker_tracker:
            tracker.dependencies.update(worker_tracker.dependencies)
            tracker.unobserved |= worker_tracker.unobserved
            for name, digest in worker_tracker.module_code.items():
                if tracker.module_code.get(name, digest) != digest:
                    tracker.unobserved["unknown"] = f"the worker has loaded another version of {name}"
        return result


def apply_executor(step: Step, job: Job) -> Step:
    concurrency = step.habits.concurrency if step.kind.own_defaults else None
    remote_step = wrapped(step, _Sender(step, job).call)
    return replace(remote_step, elsewhere=True, habits=replace(step.habits, concurrency=concurrency))
