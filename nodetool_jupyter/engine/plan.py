"""What a run needs to know about a graph, worked out once for each version of it."""

import copy
import inspect
import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

from ..core.conversion import Converter, converter_for
from ..core.refs import MEDIA
from ..core.values import Json
from ..graph.controlled import Running, as_it_runs
from ..graph.document import Edge, Graph, Node
from ..graph.nodetypes import NOTHING, Controlled, Habits, NodeType, Port, Ports
from ..graph.ports import inputs_of, outputs_of, public_name, pulls_items, source_port
from ..graph.registry import registry
from ..graph.streams import Scope, Scopes, find_scopes
from ..graph.topology import in_flow_order, reached_from, successors_of
from .intake import admissions, call_with_media, takes_media
from .isolation import SCALAR_TYPES, copy_async_items, copy_awaited_result, copy_items, copy_result, copy_value
from .outgoing import with_media_taken


@dataclass(frozen=True, slots=True)
class Feed:
    """Where one wired input gets its values. Several sources arrive as one list."""

    port: Port
    sources: tuple[tuple[int, str], ...]
    """The index of each source's step, and its output."""
    depth: int
    """The length of its items' tags."""
    needed: bool
    """Whether the node cannot run when nothing arrives."""
    lazy: bool = False
    """The node reads it as an iterator, while it runs."""
    weight: int = 1
    """0 if a call does not wait for its first item."""
    bulky: bool = False
    """Its items are media, so few of them may wait in a channel."""


@dataclass(frozen=True, slots=True)
class Step:
    node: Node
    kind: NodeType
    habits: Habits
    function: Callable[..., Any]
    takes_context: bool
    by_handle: bool
    is_async: bool
    yields: bool
    outputs: Ports
    """Without the extra ones that are not wired."""
    all_outputs: Ports
    values: Json
    preparations: tuple[tuple[str, Converter], ...]
    media: tuple[Port, ...] = ()
    """The inputs that may be given media."""
    gives_media: bool = False
    """Its results may reach a media port, so they are taken as they are given."""
    controls: Sequence[Controlled] = ()
    feeds: tuple[Feed, ...] = ()
    wires: tuple[Edge, ...] = ()
    scope: Scope = ()
    depth: int = 0
    pulls: bool = False
    gathers: bool = False
    waits_for: int = 0
    result_name: str | None = None
    gives_stream: bool = False
    copies_arguments: bool = False
    """Its function is the user's, and may change what it receives."""
    copies_result: bool = False
    """Its function is called again, and may then change what it returned."""
    is_row_independent: bool = False
    runs_once: bool = False
    """In a batch, all rows share one call."""
    elsewhere: bool = False
    """An executor runs it."""
    replays: Any = None
    """The kept result that it sends in place of running."""

    def call(self, context: Any, arguments: Json, admitted: bool = False) -> Any:
        if self.media and not admitted:
            return call_with_media(self, context, arguments)
        for name, prepare in self.preparations:
            if name in arguments:
                arguments[name] = prepare(arguments[name])
        if self.takes_context:
            return self.function(context, **arguments)
        if not self.copies_arguments:
            return self.function(**arguments)
        for name, value in arguments.items():
            if type(value) not in SCALAR_TYPES:
                arguments[name] = copy_value(value)
        result = self.function(**arguments)
        if self.yields:
            return copy_async_items(result) if self.is_async else copy_items(result)
        if not self.copies_result or type(result) in SCALAR_TYPES:
            return result
        return copy_awaited_result(result) if self.is_async else copy_result(result)

    @property
    def bare(self) -> Step:
        """For arguments that are prepared already."""
        return replace(self, preparations=(), media=())

    @property
    def sources(self) -> list[int]:
        return [index for feed in self.feeds for index, _ in feed.sources]


class Link(NamedTuple):
    """A single value between two nodes that are each called once. It needs no channel: its reader fetches it."""

    port: str
    source: int
    output: str | None
    """None if the source gives a bare value."""
    needed: bool


class Wiring(NamedTuple):
    links: list[list[Link]]
    followers: list[list[int]]
    """For each step, the reader of each link from it."""
    channels: list[tuple[int, Feed]]


@dataclass(frozen=True, eq=False)
class Plan:
    steps: list[Step]
    """Each after its sources, except where a loop feeds back."""
    params: Json
    """The file's own default inputs."""
    warnings: Sequence[str] = ()
    """What a run should mention before it pays for answers to the wrong question."""

    @cached_property
    def index(self) -> dict[str, int]:
        return {step.node.id: position for position, step in enumerate(self.steps)}

    @cached_property
    def inputs(self) -> dict[str, Step]:
        """By the names that `run` takes."""
        return {public_name(step.node): step for step in self.steps if step.kind.role == "input"}

    @cached_property
    def kinds(self) -> set[NodeType]:
        return {step.kind for step in self.steps}

    @cached_property
    def reading_media(self) -> list[int]:
        return [position for position, step in enumerate(self.steps) if step.media or step.kind.open_media]

    @cached_property
    def caches(self) -> bool:
        return any(step.habits.cache != "never" for step in self.steps)

    @cached_property
    def caches_functions(self) -> bool:
        return any(step.habits.cache == "always" for step in self.steps)

    @cached_property
    def needs_middleware(self) -> bool:
        """Whether a step journals its calls, or is a user's function inside a stream."""
        return any((step.depth and step.copies_arguments) or not step.habits.is_idempotent for step in self.steps)

    @cached_property
    def runs_user_code(self) -> bool:
        return any(step.habits.effects & {"python", "code", "model"} for step in self.steps)

    def find_downstream(self, ids: Iterable[str]) -> set[int]:
        """Return the indexes of these nodes and of all that they feed."""
        return reached_from((self.index[id] for id in ids if id in self.index), self.readers.__getitem__)

    @cached_property
    def wiring(self) -> Wiring:
        steps = self.steps
        wiring = Wiring([[] for _ in steps], [[] for _ in steps], [])
        for position, step in enumerate(steps):
            for feed in step.feeds:
                index, output = feed.sources[0]
                if step.depth or step.pulls or feed.lazy or len(feed.sources) > 1 or steps[index].yields:
                    wiring.channels.append((position, feed))
                else:
                    name = output if steps[index].by_handle else None
                    wiring.links[position].append(Link(feed.port.name, index, name, feed.needed))
                    wiring.followers[index].append(position)
        return wiring

    @cached_property
    def readers(self) -> list[list[int]]:
        found: list[list[int]] = [[] for _ in self.steps]
        for position, step in enumerate(self.steps):
            for source in step.sources:
                found[source].append(position)
        return found


def make_plan(graph: Graph) -> Plan:
    """The graph must be valid."""
    running = as_it_runs(graph)
    graph = running.graph
    order = [id for id in in_flow_order(successors_of(graph)) if registry[graph.nodes[id].type].function]
    index = {id: position for position, id in enumerate(order)}
    scopes = find_scopes(graph, order)
    names = _result_names(graph, index)
    steps = [_step(running, graph.nodes[id], index, scopes, names.get(id)) for id in order]
    params = graph.envelope.get("params")
    return Plan(with_media_taken(steps), params if isinstance(params, dict) else {})


def _result_names(graph: Graph, running: dict[str, int]) -> dict[str, str]:
    """Outputs give results, and so does every node that feeds nothing. Outputs get first pick of names."""
    nodes = [node for node in graph.ordered_nodes() if node.id in running]
    owners = {public_name(node): node.id for node in nodes if registry[node.type].role == "output"}
    for node in nodes:
        if registry[node.type].role != "output" and not graph.edges_from(node.id):
            name = public_name(node)
            owners.setdefault(node.id if name in owners else name, node.id)
    return {id: name for name, id in owners.items()}


def _step(running: Running, node: Node, index: dict[str, int], scopes: Scopes, result_name: str | None) -> Step:
    graph = running.graph
    inputs, wires = inputs_of(graph, node), graph.edges_into(node.id)
    edges: dict[str, list[Edge]] = defaultdict(list)
    for edge in wires:
        edges[str(edge.target.handle)].append(edge)
    pulls, feeds, given = pulls_items(node), [], {}
    for name, port in inputs.items():
        if sources := [(edge, _existing(source_port(graph, edge))) for edge in edges.get(name, ())]:
            first = sources[0][0].key
            returns = first in scopes.feedback
            ends = tuple((index[edge.source.node], output.name) for edge, output in sources)
            depth = len(scopes.edges[first]) if len(sources) == 1 else 0
            needed = depth > 0 or (port.required and _stored_value(node, port) is NOTHING)
            bulky = port.type.name in MEDIA or sources[0][1].type.name in MEDIA
            feeds.append(Feed(port, ends, depth, needed, port.gathers or returns, int(not (pulls or returns)), bulky))
            given[name] = sources[0][1]
    all_outputs = outputs_of(graph, node)
    leaving = {edge.source.handle for edge in graph.edges_from(node.id)}
    outputs = {name: port for name, port in all_outputs.items() if not port.extra or name in leaving}
    scope = scopes.nodes[node.id]
    lone = lone_step(Controlled(node, inputs, all_outputs, running.controls.get(node.id, ())), given)
    return replace(
        lone,
        preparations=(*admissions(lone), *lone.preparations),
        outputs=outputs,
        feeds=tuple(feeds),
        wires=tuple(wires),
        scope=scope,
        depth=len(scope),
        pulls=pulls,
        gathers=any(feed.lazy for feed in feeds),
        waits_for=sum(feed.weight for feed in feeds),
        result_name=result_name,
        gives_stream=bool(scope) or any(port.stream for port in outputs.values()),
    )


def lone_step(subject: Controlled, sources: Ports | None = None) -> Step:
    """A node apart from its edges. `sources` are the outputs that feed its inputs, where those are known."""
    node, inputs, outputs, controls = subject
    kind = registry[node.type]
    assert kind.function is not None
    values, preparations = {}, []
    for name, port in inputs.items():
        if kind.reads_own_settings and not port.wirable:
            continue
        stored = _stored_value(node, port)
        if stored is not NOTHING or port.gathers:
            values[name] = [] if stored is NOTHING else stored
        # A setting goes only to our own code, which does not change it. A user's function gets a copy anyway.
        if isinstance(stored, list | dict) and port.wirable and not kind.own_defaults:
            preparations.append((name, _copier_of(stored)))
        source = sources.get(name) if sources else None
        convert = converter_for(port.type, source.type if source else None)
        if kind.own_defaults and (port.gathers or (convert and port.type.has_model_class)):
            convert = partial(_convert_copy, convert)  # Neither an iterator nor an instance is copied later.
        if port.gathers:
            preparations.append((name, _iterator_of(convert)))
        elif port.feedback:
            preparations.append((name, lambda value: value if isinstance(value, Rounds) else itertools.repeat(value)))
        elif convert:
            preparations.append((name, convert))
    is_async, yields = call_style(kind.function)
    return Step(
        node=node,
        kind=kind,
        habits=kind.habits_of(node),
        function=kind.function,
        takes_context=kind.takes_context,
        by_handle=kind.by_handle,
        is_async=is_async,
        yields=yields or any(port.stream for port in outputs.values()),
        outputs=outputs,
        all_outputs=outputs,
        values=values,
        preparations=tuple(preparations),
        media=tuple(port for port in inputs.values() if takes_media(port.type)),
        controls=controls,
        copies_arguments=kind.own_defaults,
    )


class Rounds(itertools.chain[Any]):
    """What a loop's body sends back, as opposed to a value that happens to be an iterator."""


def _convert_copy(convert: Converter | None, value: Any) -> Any:
    return convert(copy_value(value)) if convert else copy_value(value)


def _iterator_of(convert: Converter | None) -> Converter:
    def iterate(value: Any) -> Iterator[Any]:
        items = value if isinstance(value, Iterator | list) else [] if value is None else [value]
        return map(convert, items) if convert else iter(items)

    return iterate


def _existing(port: Port | None) -> Port:
    assert port is not None, "validation lets no edge from a missing output through"
    return port


def _stored_value(node: Node, port: Port) -> Any:
    value = node.properties.get(port.name, NOTHING)
    # Files write null for "not set", unless None is a value that the port takes.
    if value is NOTHING or (value is None and not port.type.optional and port.type.name != "any"):
        return NOTHING if registry[node.type].own_defaults else port.default
    return value


def _copier_of(stored: Any) -> Converter:
    """A node that changes its argument must not change the document."""
    return lambda value: copy.deepcopy(value) if value is stored else value


def call_style(function: Callable[..., Any]) -> tuple[bool, bool]:
    """Whether a function is async, and whether it yields. A plain wrapper is taken to pass both through."""
    candidates = (function, inspect.unwrap(function), type(function).__call__)
    return next((style for candidate in candidates if any(style := _own_style(candidate))), (False, False))


def _own_style(function: Any) -> tuple[bool, bool]:
    if inspect.isasyncgenfunction(function):
        return True, True
    return inspect.iscoroutinefunction(function), inspect.isgeneratorfunction(function)
