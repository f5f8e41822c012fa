"""What each node last gave, which of those results are pinned, and which are stale."""

import contextlib
import pickle
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import PurePath
from typing import Any, NamedTuple

from ..core.errors import NodetoolError
from ..core.project import get_project
from ..core.refs import MediaRef
from ..core.values import Json
from ..graph.commands import Command, net_effect
from ..graph.controlled import as_it_runs
from ..graph.document import Graph, Node
from ..graph.nodetypes import Controlled, NodeType, Port, Ports
from ..graph.registry import registry
from ..graph.topology import reached_from
from ..media.content import Watched
from ..media.refs import content_of, file_named_by, place_named_by
from ..media.taking import fixed, mapped
from .caching.file_dependencies import FileState, get_file_state
from .caching.fingerprint import FingerprintError, digest_value
from .caching.function_dependencies import get_referenced_globals, is_lazy_import
from .isolation import SCALAR_TYPES, SharedValue, copy_value
from .plan import Plan
from .snapshots import PickledItem
from .tasks import Task


@dataclass(frozen=True, eq=False)
class Kept:
    """A node's result, to send again. Each use gets a copy."""

    singles: Json
    items: Sequence[Any] = ()
    origin: Task | None = None
    shared_values: Sequence[SharedValue] = ()
    """The single values of a pin, frozen and hashed once for all batches."""

    @classmethod
    def of(cls, id: str, outputs: Ports, value: Any) -> Kept:
        """From a value that the user gives: the result, a dict of them by output, or a list for a stream."""
        usual = [port for port in outputs.values() if not port.extra]
        if len(usual) == 1 and not usual[0].stream:
            return cls({usual[0].name: _as_given(usual[0], value)})
        if len(usual) == 1 and isinstance(value, list | tuple):
            return cls({}, [{usual[0].name: copy_value(_as_given(usual[0], item))} for item in value])
        singles = [name for name, port in outputs.items() if not port.stream]
        if isinstance(value, dict) and value and value.keys() <= set(singles):
            return cls({name: _as_given(outputs[name], one) for name, one in value.items()})
        wanted = "a list of its items" if len(usual) == 1 else f"a dict by output ({', '.join(singles)})"
        raise NodetoolError(f"To pin {id!r}, give {wanted}.")

    def results(self, streams: Sequence[str], by_handle: bool, *, is_shared: bool) -> Iterator[Json]:
        """With `is_shared`, single values are not copied: a batch protects them through `shared_values`."""
        for stored_item in self.items:
            item = pickle.loads(stored_item) if type(stored_item) is PickledItem else copy_value(stored_item)
            yield item if by_handle else dict.fromkeys(streams, item)
        yield self.singles if is_shared else copy_value(self.singles)


def _as_given(port: Port, value: Any) -> Any:
    """A file that the user pins needs no grant, and is read now."""
    return mapped(value, partial(_file_given, port.type.media_ref))


def _file_given(kind: type[MediaRef] | None, value: Any) -> Any:
    if kind and isinstance(value, str | PurePath) and file_named_by(value):
        content_of(value := kind.of(value))
    return fixed(value)


def _files_named(task: Task) -> dict[str, FileState]:
    """By the media that the node stores or, for an input, is given."""
    step = task.step
    wired = {feed.port.name for feed in step.feeds}
    names = (task.values.keys() if step.kind.open_media else {port.name for port in step.media}) - wired
    values = (task.values.get(name) for name in names)
    members = [one for value in values for one in (value if isinstance(value, list) else [value])]
    # A path starts at the base directory, an upload's at the project's root, and an input's at the job's directory.
    bases = task.node.grant_scope.base_directory.candidates if task.node.grant_scope else ()
    directories = {*bases, get_project().root, task.surroundings.job.input_directory}
    paths = (place_named_by(one, directory) for one in members for directory in directories)
    return {str(path): get_file_state(path) for path in paths if path}


def _gave_changed_files(task: Task) -> bool:
    refs = (one for value in list((task.latest or {}).values()) if isinstance(value, list) for one in value)
    return any(isinstance(held := getattr(ref, "held", None), Watched) and held.has_changed for ref in refs)


def singles_of(task: Task) -> Json:
    step = task.step
    latest = (task.latest or {}) if step.by_handle else dict.fromkeys(step.outputs, task.last) if task.items else {}
    return {name: value for name, value in latest.items() if not step.all_outputs[name].stream}


class _Seen(NamedTuple):
    """One run, as far as staleness needs it."""

    tasks: list[Task]
    captured: dict[NodeType, list[Any]]
    files: dict[str, dict[str, FileState]]


class Shown:
    def __init__(self) -> None:
        self.tasks: dict[str, Task] = {}
        self.pins: dict[str, Kept] = {}
        self._runs: dict[str, _Seen] = {}
        self._removed: set[str] = set()

    def take_in(self, plan: Plan, tasks: list[Task], replayed: Mapping[str, Kept]) -> None:
        captured = {kind: get_referenced_globals(kind.function) for kind in plan.kinds if kind.own_defaults}
        seen = _Seen(tasks, captured, {tasks[at].node.id: _files_named(tasks[at]) for at in plan.reading_media})
        ran = dict(zip(plan.index, tasks, strict=True))
        for id in replayed:
            ran.pop(id, None)
        self.tasks |= ran
        self._removed -= ran.keys() if self._removed else set()
        self._runs |= dict.fromkeys(ran, seen)

    def forget(self) -> None:
        self.tasks, self.pins, self._runs = {}, {}, {}

    def value(self, id: str, output: str | None = None) -> Any:
        if pin := self.pins.get(id):
            values = {name: copy_value(value) for name, value in pin.singles.items()}
            if values and (output is None or output in values):
                usual = [name for name in values if not pin.origin or name in pin.origin.outputs]
                return _pick(id, values, output or (usual[0] if len(usual) == 1 else None))
        task = self.tasks.get(id)
        if task is None or not task.items:
            raise NodetoolError(f"{id!r} has no value: it {f'is {task.state}' if task else 'has not run'}.")
        if output is None and (len(task.outputs) <= 1 or not task.step.by_handle):
            return task.last
        return _pick(id, task.latest or dict.fromkeys(task.outputs, task.last), output)

    def kept(self, id: str) -> Kept:
        """Raises if the result shown cannot stand in for running the node."""
        task = self.tasks.get(id)
        task = None if id in self._removed else task
        if task is None or task.state != "completed":
            raise NodetoolError(f"{id!r} has no result: it {f'is {task.state}' if task else 'has not run'}.")
        if task.step.depth or (task.recording and task.recording.items is None):
            reason = "runs inside a stream" if task.step.depth else "sends a stream that is too large to keep"
            raise NodetoolError(f"{id!r} {reason}. Pin a Collect below it, or give its function cache=True.")
        if not task.step.habits.replayable:
            raise NodetoolError(f"{id!r} must run each time.")
        return Kept(singles_of(task), task.recording.items if task.recording else (), task)

    def pin(self, id: str, kept: Kept) -> None:
        singles = copy_value(kept.singles)
        shared_values = [SharedValue(value) for value in singles.values() if type(value) not in SCALAR_TYPES]
        for shared in shared_values:
            # Copying a container has just taken time in proportion to its size. A table or an array waits for a batch.
            if isinstance(shared.original, list | dict) and shared.frozen:
                with contextlib.suppress(FingerprintError):
                    digest_value(shared)
        self.pins[id] = Kept(singles, kept.items, kept.origin, shared_values)

    def forget_replaced_nodes(self, commands: Iterable[Command], origin: str) -> None:
        """Drop the pin and the result of a removed or retyped node, so that no other inherits them."""
        for command in net_effect(commands) if origin != "proposal" and (self.pins or self.tasks) else ():
            before, after = command.before, command.after
            if isinstance(before, Node) and not (isinstance(after, Node) and after.type == before.type):
                self.pins.pop(before.id, None)
                self._removed.add(before.id)

    def stale(self, graph: Graph) -> set[str]:
        """The nodes whose shown result might differ if they ran now."""
        graph, controls = as_it_runs(graph)
        outside = self.changed_from_outside()
        changed = [
            id
            for id in list(self.tasks)
            if id in graph.nodes
            and id not in self.pins
            and (id in outside or self._has_changed(graph, id, controls.get(id, ())))
        ]
        below = reached_from(
            changed, lambda id: [e.target.node for e in graph.edges_from(id) if e.target.node not in self.pins]
        )
        return below & self.tasks.keys()

    def changed_from_outside(self) -> set[str]:
        """The nodes whose files or globals have changed, of which no edit tells."""
        changed, captured_by = set(), cache(lambda kind: get_referenced_globals(kind.function))
        for id, seen in list(self._runs.items()):
            if (task := self.tasks.get(id)) is None:
                continue
            kind = task.step.kind
            if (
                (id in seen.files and any(get_file_state(path) != state for path, state in seen.files[id].items()))
                or ("files" in task.step.habits.effects and _gave_changed_files(task))
                or (kind in seen.captured and not _all_same(captured_by(kind), seen.captured[kind]))
            ):
                changed.add(id)
        return changed

    def _has_changed(self, graph: Graph, id: str, controls: Sequence[Controlled]) -> bool:
        step, seen = self.tasks[id].step, self._runs[id]
        if registry.get(step.node.type) is not step.kind or _differs(step.node, graph.nodes[id]):
            return True
        if any(registry.get(kind.name) is not kind for kind in step.habits.inner):
            return True
        if [(e.source, e.target) for e in step.wires] != [(e.source, e.target) for e in graph.edges_into(id)]:
            return True
        if len(controls) != len(step.controls) or any(
            _differs(then.node, now.node) for then, now in zip(step.controls, controls, strict=True)
        ):
            return True
        return not all(self._still_gives(seen.tasks[index]) for index in step.sources)

    def _still_gives(self, used: Task) -> bool:
        """Whether a source would now hand over what it did."""
        id = used.node.id
        then, now = used.step.replays or used, self.pins.get(id) or self.tasks.get(id)
        then, now = (side.origin or side if isinstance(side, Kept) else side for side in (then, now))
        if then is now:
            return True
        if not (isinstance(then, Task) and isinstance(now, Task)) or then.step.gives_stream or now.step.gives_stream:
            return False
        before, after = singles_of(then), singles_of(now)
        return before.keys() == after.keys() and all(_same(before[name], after[name]) for name in before)


def _pick(id: str, values: Json, output: str | None) -> Any:
    if output is None:
        return next(iter(values.values())) if len(values) == 1 else dict(values)
    if output not in values:
        raise NodetoolError(f"{id}.{output} has no value.")
    return values[output]


def _same(left: Any, right: Any) -> bool:
    return left is right or (type(left) is type(right) and type(left) in SCALAR_TYPES and left == right)


def _all_same(left: list[Any], right: list[Any]) -> bool:
    if any(map(is_lazy_import, right)):  # The run itself has resolved it since.
        return True
    return len(left) == len(right) and all(map(_same, left, right, strict=True))


def _differs(then: Node, now: Node) -> bool:
    return then is not now and Command(then, now).changes_meaning
