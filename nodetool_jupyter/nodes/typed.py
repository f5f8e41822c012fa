"""Paths that the user typed where no port says what they are for: in a list, in a table, or into a Code node.

Such a path may be read as media by its node and by those that it is handed on to, and nothing else follows from it.
"""

import copy
import json
import os
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePath
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from ..core import grants
from ..core.grants import Grant, NodeSubject
from ..core.refs import MEDIA, MediaRef, is_media
from ..core.values import MAX_DEPTH, is_dataframe
from ..engine.execution import Execution
from ..engine.intake import takes_media
from ..engine.tasks import Task
from ..graph.document import Graph, Node
from ..graph.ports import inputs_of
from ..graph.registry import registry
from ..graph.topology import reached_from
from ..media.formats import names_media
from ..media.refs import Reach, admitted, file_named_by, place_named_by
from ..media.taking import mapped
from .paths import get_node_base, locate_typed_path


def get_typed_subject(node: Node) -> NodeSubject:
    return NodeSubject(node.grant_scope, json.dumps(["typed media", node.type, node.id]))


def _members(value: Any, depth: int = MAX_DEPTH) -> Iterator[Any]:
    """The text, paths and refs in it."""
    if isinstance(value, str | PurePath) or is_media(value):
        yield value
    elif is_dataframe(value):
        for _, column in value.select_dtypes(exclude="number").items():
            yield from _members(column.tolist(), 2)
    elif depth and isinstance(value, list | tuple | dict):
        for member in value.values() if isinstance(value, dict) else value:
            yield from _members(member, depth - 1)


def remember_typed(node: Node, values: Mapping[str, Any]) -> None:
    kind, paths = registry.get(node.type), set()
    if kind is None or all(isinstance(value, int | float) for value in values.values()):
        return
    for name, port in (inputs_of(Graph([node]), node) if kind.open_inputs else kind.inputs).items():
        is_media_port = kind.open_media or takes_media(port.type)
        # A media port of the type's own has a grant already.
        for one in () if is_media_port and not port.dynamic else _members(values.get(name)):
            is_meant = is_media_port or isinstance(one, MediaRef)
            typed_path = file_named_by(one) if is_meant or names_media(str(one)) else None
            path = typed_path and locate_typed_path(node, typed_path)
            if path and (is_meant or os.path.isfile(path)):  # noqa: PTH113 - a long prompt would fail Path.is_file
                paths.add(path)
    if paths and not paths <= grants.granted(get_typed_subject(node)).folders:
        grants.remember(get_typed_subject(node), Grant(folders=frozenset(paths)))


def with_typed_refs(node: Node, stored: Any) -> Any:
    """A copy of a stored value, in which the refs that the user typed can be read wherever they go."""
    paths = grants.granted(get_typed_subject(node)).folders

    def admit(value: Any) -> Any:
        if paths and is_media(value) and (path := file_named_by(value)):
            base_directory = get_node_base(node).select_directory(path)
            if place_named_by(value, base_directory) in paths:
                reach = Reach(lambda real, text: None, folder=base_directory)
                return admitted(MEDIA[value["type"]].type_name, value, reach)
        return value

    return mapped(copy.deepcopy(stored), admit)


class Typed(NamedTuple):
    files: set[Path]
    """In the values of nodes."""
    texts: set[str]
    """In the run's inputs."""


_found: WeakKeyDictionary[Execution, dict[str, Typed]] = WeakKeyDictionary()


def typed_above(task: Task) -> Typed:
    """What was typed into this node, or can have been handed down to it. Nothing passes a guest or a model."""
    execution = task.surroundings
    known = _found.setdefault(execution, {})
    if task.node.id not in known:

        def sources(one: Task) -> list[Task]:
            above = (execution.tasks[index] for index in one.step.sources)
            return [source for source in above if not source.step.habits.effects & {"code", "model"}]

        outer = typed_above(execution.owner) if execution.owner else Typed(set(), set())
        files, texts = set(outer.files), set(outer.texts)
        for one in reached_from([task], sources):
            files |= grants.granted(get_typed_subject(one.node)).folders
            if one.step.kind.role == "input" and any(one.values["value"] is given for given in execution.typed):
                members = _members(one.values["value"])
                texts |= {str(dict.get(member, "uri") if is_media(member) else member) for member in members}
        known[task.node.id] = Typed(files, texts)
    return known[task.node.id]
