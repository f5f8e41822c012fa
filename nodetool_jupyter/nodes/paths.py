"""The relative paths among a node's values, and their conversion between directories."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path, PurePath
from typing import Any

from ..core.base_directory import AmbiguousPathError, BaseDirectory, needs_base_directory
from ..core.project import get_project
from ..core.refs import MediaRef, is_media
from ..core.values import Json
from ..graph.document import Node
from ..graph.nodetypes import NodeType
from ..media.refs import file_named_by, place_named_by
from ..media.taking import mapped


class StoredPath(str):
    """A relative path that was read from a workflow. It starts at the base directory, so it is not converted again."""

    __slots__ = ()


def get_node_base(node: Node) -> BaseDirectory:
    return node.grant_scope.base_directory if node.grant_scope else BaseDirectory()


def locate_typed_path(node: Node, path: Path) -> Path | None:
    """Return the resolved file that typing `path` into `node` grants, if it grants one."""
    base = get_node_base(node)
    if needs_base_directory(path) and not base.is_trusted:
        return None
    try:
        return place_named_by(path, base.select_directory(path))
    except AmbiguousPathError:
        return None


def map_relative_paths(kind: NodeType | None, values: Mapping[str, Any], convert: Callable[[Any], Any]) -> Json:
    """Return `values` with each relative path converted: those in path and media ports, and those in media refs."""

    def convert_text(value: Any) -> Any:
        path = file_named_by(value) if isinstance(value, str | PurePath) else None
        return convert(value) if path and needs_base_directory(path) else value

    def convert_ref(value: Any) -> Any:
        if not is_media(value) or (uri := convert_text(dict.get(value, "uri"))) is dict.get(value, "uri"):
            return value
        return type(value)(value.fields, uri=uri) if isinstance(value, MediaRef) else value | {"uri": uri}

    converted = {name: mapped(value, convert_ref) for name, value in values.items()}
    for name, value in converted.items():
        port = kind.inputs.get(name) if kind else None
        if port and (port.is_path or port.type.media_ref):
            converted[name] = [*map(convert_text, value)] if type(value) in (list, tuple) else convert_text(value)
    return converted


def list_relative_paths(kind: NodeType | None, values: Mapping[str, Any]) -> list[str | PurePath]:
    paths: list[str | PurePath] = []

    def collect_path(path: str | PurePath) -> str | PurePath:
        paths.append(path)
        return path

    map_relative_paths(kind, values, collect_path)
    return paths


def to_stored_path(base: BaseDirectory, value: str | PurePath) -> str | PurePath:
    """Return what a workflow stores for the relative path `value` of a Python call."""
    if isinstance(value, StoredPath):
        return str(value)
    if (directory := base.path) == Path.cwd():
        return value
    path, root = Path(os.path.abspath(value)), get_project().root  # noqa: PTH100 - a link stays a link
    if directory and base.is_trusted:
        is_in_project = directory.is_relative_to(root) and (
            path.is_relative_to(root) or Path.cwd().is_relative_to(root)
        )
        if is_in_project or path.is_relative_to(directory):
            path = path.relative_to(directory, walk_up=True)
    return path if isinstance(value, PurePath) else path.as_posix()


def to_python_path(base_directory: Path, value: str) -> str:
    """The inverse of `to_stored_path`."""
    return Path(os.path.relpath(base_directory / value)).as_posix()
