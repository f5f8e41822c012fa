"""Python objects as the values of a node: profiles as model refs, functions as tools, and relative paths."""

import os
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from ..core.errors import EditError, ProviderError
from ..core.refs import MediaRef
from ..core.values import Json, digest
from ..graph.base_tracking import BaseTracker
from ..graph.declared import SECTION
from ..graph.document import Graph, Socket
from ..graph.nodetypes import NodeType, Port
from ..graph.registry import registry
from ..graph.storing import storable
from ..media.refs import place_named_by
from ..media.taking import mapped
from ..nodes.paths import StoredPath, list_relative_paths, map_relative_paths, to_stored_path
from ..nodes.permissions import can_use_paths
from ..nodes.python import node_type_of
from ..nodes.subworkflow import all_within
from ..providers.profiles import names_a_model, profiles


def as_stored(kind: NodeType | None, values: Mapping[str, Any], tracker: BaseTracker, graph: Graph) -> Json:
    stored = {name: value if isinstance(value, Socket) else mapped(value, _placed) for name, value in values.items()}
    if tracker.is_provisional and kind:
        _confirm_base_directory(kind, stored, tracker, graph)
    stored = map_relative_paths(kind, stored, partial(to_stored_path, tracker.base))
    for name, value in values.items():
        port = kind.inputs.get(name) if kind else None
        if port and names_a_model(port.type.name, value):
            try:
                stored[name] = profiles.ref_to(value, port.type.name)
            except ProviderError as error:
                raise EditError(f"{name}: {error}") from None
        elif kind and kind.controls and name == "tools" and isinstance(value, list | tuple):
            stored[name] = [*map(_tool_name, value)]
    return stored


def _confirm_base_directory(kind: NodeType, values: Json, tracker: BaseTracker, graph: Graph) -> None:
    """A version 1 program may change its directory after `open`. Its first relative path shows where they all start."""
    for name, value in values.items():
        if any(not isinstance(path, StoredPath) for path in list_relative_paths(kind, {name: value})):
            if _was_given_before(graph, kind, name, value):
                tracker.assume_directory(Path.cwd())
            tracker.is_provisional = False
            return


def _was_given_before(graph: Graph, kind: NodeType, name: str, value: Any) -> bool:
    try:
        expected = digest(storable(kind.title, kind.inputs.get(name) or Port(name), value))
    except EditError:
        return False
    return any(
        expected in (digest(node.properties.get(name)), (graph.entry(SECTION, id) or {}).get("arguments", {}).get(name))
        for id, node in graph.nodes.items()
        if node.type == kind.name
    )


def describe_nested_base(outer: BaseTracker, inner: BaseTracker, inner_graph: Graph) -> Json:
    """Return the key by which a nested workflow keeps its base directory, if it needs one of its own."""
    if not (outer.base.path and inner.base.path) or outer.base.path == inner.base.path:
        return {}
    if not can_use_paths(node for parent in inner_graph.nodes.values() for node in all_within(parent)):
        return {}
    return {"base_directory": Path(os.path.relpath(inner.base.path, outer.base.path)).as_posix()}


def _placed(value: Any) -> Any:
    """A ref that was made in another folder keeps to its file."""
    if isinstance(value, MediaRef) and value.held and value.held.origin and (path := place_named_by(value)):
        is_here = path == place_named_by(value.held.origin)
        return value if is_here else type(value)(value.fields, uri=str(value.held.origin))
    return value


def _tool_name(tool: Any) -> Any:
    if isinstance(tool, Socket) or hasattr(tool, "_subject"):
        raise EditError('To give an Agent a node or a script as a tool, use wf.connect("agent.__control__", "node").')
    if callable(tool):
        if registry.get((kind := node_type_of(tool)).name) is not kind:
            registry.register(kind)
        return {"type": "tool_name", "name": kind.name}
    return tool
