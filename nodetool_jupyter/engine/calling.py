"""Calling a node or a workflow from inside another node: an Agent's tools, guest code, a workflow as a node."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, Mapping
from dataclasses import replace
from typing import Any

from ..core.errors import EditError, NodetoolError
from ..core.values import Json
from ..graph.controlled import carried_port
from ..graph.document import Graph, Node, Socket
from ..graph.nodetypes import NOTHING, Controlled, NodeContext, NodeType, Port, Ports, Tag
from ..graph.ports import inputs_of, outputs_of
from ..graph.registry import registry
from ..graph.rules import stored_value_problem, unknown_port
from ..providers.metering import current_call_handler
from .caching.tracker import current_tracker
from .definitions import record_node_type
from .delivery import by_handle
from .execution import Execution
from .inflow import setter_from_any_thread
from .middleware.apply import apply_middleware
from .middleware.call_adapters import results_of
from .middleware.side_effects import apply_journal
from .plan import Plan, lone_step
from .result import RunResult
from .tasks import Task

STREAM_INPUT = "input_item"
"""NodeTool's name for the input of a node that is meant for a stream. A caller gives it a list."""


def takes_stream(port: Port) -> bool:
    return port.gathers or port.name == STREAM_INPUT


def _is_per_item(port: Port | None) -> bool:
    return port is not None and not port.gathers


def described(node: Node) -> Controlled:
    """A node that is in no graph."""
    graph = Graph([node])
    return Controlled(node, inputs_of(graph, node), outputs_of(graph, node), ())


class Errand:
    """The `NodeContext` of a node that another one calls."""

    inflow: Any = None
    expected: int | None = None
    enough = False
    message = ""
    tag: Tag = ()

    def __init__(self, subject: Controlled, caller: Any) -> None:
        """`caller` takes its logs. It is the calling node's context, or stands for code in the sandbox."""
        self.node: Node = subject.node
        self.outputs: Ports = subject.outputs
        self.controls = subject.controls
        self.caller, self.surroundings = caller, getattr(caller, "surroundings", None)
        self.held: Any = None
        self.wired: list[str] = []

    def note(self, text: str) -> None:
        self.log(text)

    def log(self, line: str) -> None:
        self.caller.log(f"{self.node.id}: {line}")

    def progress(self, percent: float, message: str) -> None:
        pass


def wired_into(subject: Controlled, values: Mapping[str, Any]) -> Json:
    """Of a controller's values, those that edges bring to this controlled node."""
    prefix = carried_port(subject.node.id, "")
    return {name.removeprefix(prefix): value for name, value in values.items() if name.startswith(prefix)}


def record_called_type(kind: NodeType) -> None:
    """Make the current row or cached call depend on a node type that it reaches by name."""
    if isinstance(task := current_call_handler.get(), Task) and task.surroundings:
        record_node_type(task.surroundings.job.code_scope, kind)


async def call_node(context: Errand, subject: Controlled, values: Json) -> AsyncGenerator[Json]:
    """Each result, by output. `values` override the node's own."""
    step, id = lone_step(subject), subject.node.id
    record_called_type(step.kind)
    step = step if step.habits.is_idempotent else apply_journal(step)
    for name, value in values.items():
        port = subject.inputs.get(name)
        if port is None and not registry[subject.node.type].open_inputs:
            raise EditError(str(unknown_port(Socket(id, name), subject.inputs, "input")))
        if port and (problem := stored_value_problem(id, replace(port, gathers=takes_stream(port)), value)):
            raise EditError(str(problem))
    arguments = step.values | values
    for name, port in subject.inputs.items() if step.kind.reads_own_settings else ():
        if not port.wirable:
            arguments.pop(name, None)
    if missing := [name for name, port in subject.inputs.items() if port.required and name not in arguments]:
        raise EditError(f"{id} needs {missing[0]!r}.")
    is_streamed = isinstance(values.get(STREAM_INPUT), list) and _is_per_item(subject.inputs.get(STREAM_INPUT))
    calls = [arguments | {STREAM_INPUT: item} for item in values[STREAM_INPUT]] if is_streamed else [arguments]
    try:
        for position, arguments in enumerate(calls):
            context.tag = (position,) if is_streamed else ()
            async with contextlib.aclosing(results_of(step, context, arguments)) as results:
                async for result in results:
                    given = by_handle(step, result) if step.by_handle else dict.fromkeys(step.outputs, result)
                    if present := {name: value for name, value in given.items() if value is not NOTHING}:
                        yield present
    finally:
        if hasattr(context.held, "close"):
            context.held.close()


def first_caller(context: Any) -> Any:
    """The task, or the code in the sandbox, on whose behalf a node runs."""
    while isinstance(context, Errand):
        context = context.caller
    return context


async def run_inside(context: NodeContext, plan: Plan, given: Mapping[str, Any]) -> RunResult:
    """Run a plan as a part of the run that this node is in."""
    if not isinstance(owner := first_caller(context), Task):
        raise NodetoolError("Code in the sandbox cannot run a workflow.")
    outer: Execution = owner.surroundings
    job, ended = outer.job, asyncio.Event()
    wake = setter_from_any_thread(ended)
    plan = apply_middleware(plan, job, for_rows=bool(owner.step.depth) or outer.row is not None)
    inner = Execution(
        job, plan, given, lambda _: wake(), typed=outer.typed, row=outer.row, owner=owner, tracker=current_tracker.get()
    )
    try:
        with job.lock:
            inner.start()
        await ended.wait()
    finally:
        with job.lock:
            inner.cancel()
    for task in inner.tasks:
        for line in task.logs or ():
            context.log(f"{task.node.id}: {line}")
    return RunResult("failed" if inner.failure else "completed", inner.failure, _tasks=inner.tasks)
