"""A workflow as a node. The node holds a copy of its graph, so the file stays whole by itself."""

import functools
import json
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from ..core.errors import NodetoolError
from ..core.grants import GrantScope
from ..core.values import Json
from ..engine.calling import run_inside
from ..engine.model_calls.budget import RunAbortedError
from ..engine.runner import given_values, plan_for, require_known
from ..graph import fileformat
from ..graph.document import CONTROL_HANDLE, Graph, Node
from ..graph.nodetypes import Finding, Habits, NodeContext, NodeType, Port, Ports
from ..graph.ports import public_name
from ..graph.registry import registry
from ..graph.validation import validate
from .signatures import Family, Fixed

WORKFLOW = "notebook.workflow.Workflow"

TYPES = Family("Control")


def inner_graph(node: Node) -> Graph:
    """Raises if the node holds none."""
    return _graph_in(node.text, node.grant_scope)


@functools.lru_cache(maxsize=64)
def _graph_in(record: str, outer_scope: GrantScope | None) -> Graph:
    document = Node(json.loads(record)).properties.get("workflow")
    graph = fileformat.loads(json.dumps(document).encode(), "its workflow")
    graph.set_grant_scope(outer_scope and outer_scope.get_nested(document))
    return graph


@functools.lru_cache(maxsize=64)
def _plan_of(record: str, outer_scope: GrantScope | None, registry_revision: int) -> Any:
    return plan_for(_graph_in(record, outer_scope))


def members(node: Node) -> list[tuple[Node, NodeType]]:
    try:
        nodes = inner_graph(node).ordered_nodes()
    except NodetoolError:
        return []
    return [(inner, kind) for inner in nodes if (kind := registry.get(inner.type)) and not inner.bypassed]


def all_within(node: Node) -> Iterator[Node]:
    """The node, and those inside it at any depth."""
    yield node
    for inner, _ in members(node) if node.type == WORKFLOW else ():
        yield from all_within(inner)


def _inputs(node: Node) -> list[Port]:
    inputs = ((public_name(inner), kind) for inner, kind in members(node) if kind.role == "input")
    return [Port(name, kind.inputs["value"].type, dynamic=True) for name, kind in inputs]


def _outputs(node: Node, declared: Ports, wired: list[str]) -> Ports:
    return {name: Port(name) for inner, kind in members(node) if kind.role == "output" if (name := public_name(inner))}


def _habits(node: Node) -> Habits:
    inner = [(kind, kind.habits_of(one)) for one, kind in members(node)]
    kinds = tuple(dict.fromkeys(found for kind, habits in inner for found in (kind, *habits.inner)))
    effects = frozenset(effect for _, habits in inner for effect in habits.effects)
    is_serial = any(kind.own_defaults and habits.concurrency and habits.remote for kind, habits in inner)
    return Habits(effects=effects, inner=kinds, concurrency=1 if is_serial else None)


def _check(node: Node, wired: set[str]) -> Iterator[Finding]:
    try:
        errors = validate(inner_graph(node)).errors
    except NodetoolError as error:
        yield Finding("error", "invalid_value", "workflow", str(error), "Add it with wf.add(other_workflow).")
        return
    for problem in errors:
        yield Finding("error", problem.code, "workflow", f"Inside it, {replace(problem, fix='')}".strip(), problem.fix)
    known = [port.name for port in _inputs(node)]
    for name in sorted({*wired, *node.section("dynamic_properties")} - {*known, "workflow", CONTROL_HANDLE}):
        yield Finding("error", "unknown_port", name, "Its workflow has no such input.", f"It has: {', '.join(known)}.")
    if "workflow" in known or not _outputs(node, {}, []):
        message = 'Its workflow needs an Output node, and no input named "workflow".'
        yield Finding("error", "invalid_value", "workflow", message, "Change that workflow, and add it again.")


@TYPES(
    WORKFLOW,
    outputs={},
    by_handle=True,
    find_inputs=_inputs,
    find_outputs=_outputs,
    find_habits=_habits,
    check=_check,
    listed=False,
)
async def _run(context: NodeContext, /, workflow: Fixed[Json], **inputs: Any) -> Json:
    """Runs another workflow. Its inputs and Outputs are this node's ports, and a stream comes out as a list."""
    plan = _plan_of(context.node.text, context.node.grant_scope, registry.revision)
    defaults = {name: value for name, value in plan.params.items() if name in plan.inputs}
    result = await run_inside(context, plan, given_values(plan, defaults | require_known(plan, inputs)))
    for report in result.nodes.values():
        if report.error:
            kind = RunAbortedError if isinstance(report.error, RunAbortedError) else NodetoolError
            context.log(report.traceback)
            raise kind(result.error) from report.error
    return {name: result[name] for name in result if name in context.outputs}
