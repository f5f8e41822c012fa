"""Node types from installed packages."""

import functools
import warnings
from dataclasses import replace
from importlib import metadata

from ..graph.registry import registry
from .python import node_type_of

GROUP = "nodetool_jupyter.nodes"


@functools.cache
def load_plugins() -> None:
    """An entry point is a function or a list of them. Its name is the namespace of their types."""
    for entry in metadata.entry_points(group=GROUP):
        try:
            loaded = entry.load()
            kinds = [node_type_of(one, prefix=f"{entry.name}.") for one in ([loaded] if callable(loaded) else loaded)]
        except Exception as error:  # One broken package must not take the others with it.
            warnings.warn(f"The nodes of {entry.value} cannot be loaded: {error!r}", stacklevel=1)
        else:
            registry.register(*(replace(kind, category=entry.name) for kind in kinds if not registry.get(kind.name)))
