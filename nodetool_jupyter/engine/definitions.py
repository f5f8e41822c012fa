"""What defines a node and a plan, apart from their inputs: for cache keys, resuming and the budget."""

from collections.abc import Iterator, Sequence
from typing import Any

from ..graph.nodetypes import Controlled, NodeType
from ..graph.ports import declared_order
from ..graph.registry import registry
from .caching.fingerprint import FingerprintError, fingerprint, identify_value
from .caching.function_dependencies import CodeScope, CodeWalk, fingerprint_version
from .caching.libraries import PACKAGE_NAME, get_library_version
from .caching.tracker import current_tracker
from .plan import Plan, Step, lone_step


def describe_node_type(step: Step) -> bytes:
    """Return a digest of a node's type, ports and fixed settings."""
    ports = [(name, str(port.type), port.stream, port.type.json_schema) for name, port in step.all_outputs.items()]
    settings = [step.node.properties.get(name) for name, port in step.kind.inputs.items() if not port.wirable]
    module_name = getattr(step.kind.function, "__module__", None) if not step.kind.own_defaults else None
    versions = get_library_version(PACKAGE_NAME), get_library_version(module_name)
    return fingerprint((versions, step.kind.name, settings, declared_order(step.node), ports, step.gives_media))


def describe_step(step: Step) -> bytes:
    """Return a digest of a node with its stored values and its edges."""
    edges = [(*edge.source, *edge.target) for edge in step.wires]
    tools = [describe_step(lone_step(tool)) for tool in step.controls]
    inputs = [(name, str(port.type)) for name, port in step.kind.inputs.items()] if step.kind.own_defaults else []
    return identify_value([step.node.id, describe_node_type(step), step.values, inputs, edges, step.result_name, tools])


def iterate_user_functions(step: Step) -> Iterator[NodeType]:
    """Yield the types of the user's functions that the node runs, apart from those that it calls by name."""
    if not step.replays:
        yield from (kind for kind in (step.kind, *step.habits.inner) if kind.own_defaults)
        yield from _iterate_controlled(step.controls)


def _iterate_controlled(controls: Sequence[Controlled]) -> Iterator[NodeType]:
    for tool in controls:
        yield from iterate_user_functions(lone_step(tool))


def get_code_roots(kind: NodeType) -> Any:
    """Return the function, with the classes into which its inputs are converted."""
    classes = [port.type.to_hint() for port in kind.inputs.values() if port.type.has_model_class]
    return (kind.function, classes) if classes else kind.function


def fingerprint_plan_version(plan: Plan) -> bytes:
    """Return a digest that follows edits to the graph and to its functions, and ignores their mutable state."""
    kinds = dict.fromkeys(kind for step in plan.steps for kind in iterate_user_functions(step))
    steps = sorted(map(describe_step, plan.steps))
    return fingerprint([steps, sorted(fingerprint_version(kind.function) for kind in kinds)])


def walk_node_type(scope: CodeScope, kind: NodeType) -> CodeWalk:
    """The results of a function with side effects are journalled, so its state need not be compared."""
    return scope.walk(get_code_roots(kind)) if kind.habits.is_idempotent else CodeWalk(None, kind.function)


def fingerprint_node_type(scope: CodeScope, name: str) -> bytes | None:
    try:
        return walk_node_type(scope, registry[name]).digest if registry.get(name) else None
    except FingerprintError:
        return None


def record_node_type(scope: CodeScope, kind: NodeType) -> None:
    """Make the current call or row depend on a function that it reaches by name."""
    tracker = current_tracker.get()
    if tracker and kind.own_defaults and kind.name not in tracker.dependencies.node_types:
        try:
            walk = walk_node_type(scope, kind)
        except FingerprintError as error:
            tracker.unobserved["unknown"] = str(error)
        else:
            tracker.dependencies.node_types[kind.name] = walk.digest
            tracker.memoized_reads = [*tracker.memoized_reads, *walk.memoized_reads]
