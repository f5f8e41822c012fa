"""Runs a command in the working directory that a notebook's functions expect."""

import os
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..core.base_directory import is_anchored, is_data_path
from ..core.values import Json
from ..graph.document import Graph
from ..graph.ports import public_name
from ..graph.registry import registry
from ..media.refs import file_named_by


def change_directory(options: Namespace, graph: Graph, directory: Path) -> None:
    """The paths in `options` keep their meaning, and `options.shell_directory` is the previous directory."""
    options.shell_directory = Path.cwd()
    options.file, options.nodes = options.file.expanduser().absolute(), [path.absolute() for path in options.nodes]
    for name in ("map", "output"):
        if path := getattr(options, name, None):
            setattr(options, name, path.absolute())
    os.chdir(directory)
    if getattr(options, "inputs", None):
        (options.inputs,) = anchor_input_paths(options, graph, [options.inputs])


def anchor_input_paths(options: Namespace, graph: Graph, rows: list[Json]) -> list[Json]:
    """After `change_directory`, return `rows` with the values of path and media inputs relative to the shell's.

    Other text cannot be known to be a path, so it gets a warning if it names a file in both directories.
    """
    if not hasattr(options, "shell_directory"):
        return rows
    path_names = set(_list_path_inputs(graph))
    texts = (value for row in rows for name, value in row.items() if name not in path_names and isinstance(value, str))
    for text in dict.fromkeys(filter(None, texts)):
        paths = Path.cwd() / text, options.shell_directory / text
        if all(map(os.path.lexists, paths)) and paths[0].resolve() != paths[1].resolve():
            print(f"warning: as a path, the input {text!r} is {paths[0]}, not {paths[1]}. Give an absolute path.")
            break
    return [
        row | {name: _anchor_path(row[name], options.shell_directory) for name in row.keys() & path_names}
        for row in rows
    ]


def _list_path_inputs(graph: Graph) -> Iterator[str]:
    for node in graph.nodes.values():
        kind = registry.get(node.type)
        port = kind.inputs.get("value") if kind and kind.role == "input" else None
        if port and (port.is_path or port.type.media_ref):
            yield public_name(node)


def _anchor_path(value: Any, directory: Path) -> Any:
    if isinstance(value, list):
        return [_anchor_path(item, directory) for item in value]
    if isinstance(value, dict) and "uri" in value:
        return value | {"uri": _anchor_path(value["uri"], directory)}
    path = file_named_by(value) if isinstance(value, str) and value else None
    return value if path is None or is_anchored(path) or is_data_path(path) else str(directory / path)
