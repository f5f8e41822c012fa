"""The node types that this kernel knows."""

import math
import re
import weakref
from typing import Protocol

from ..core.wording import nearest
from .nodetypes import NodeType

PYTHON_PREFIX = "python."

_COMMON_WORDS = {"the", "and", "that", "with", "for", "from", "node", "add", "insert", "before", "after", "between"}


class RegistryWatcher(Protocol):
    def type_changed(self, name: str) -> None: ...


class Registry:
    def __init__(self) -> None:
        self._types: dict[str, NodeType] = {}
        self.watchers: weakref.WeakSet[RegistryWatcher] = weakref.WeakSet()
        self.revision = 0

    def register(self, *kinds: NodeType) -> None:
        """Add types, or replace those of the same names."""
        for kind in kinds:
            self._types[kind.name] = kind
            self.revision += 1
            for watcher in list(self.watchers):
                watcher.type_changed(kind.name)

    def get(self, name: str) -> NodeType | None:
        return self._types.get(name)

    def __getitem__(self, name: str) -> NodeType:
        return self._types[name]

    def names(self) -> list[str]:
        return list(self._types)

    def listed(self) -> list[NodeType]:
        return [kind for kind in list(self._types.values()) if kind.listed]

    def search(self, query: str) -> list[NodeType]:
        """Types that match any word of the query, best first. An empty query lists all."""
        words = set(re.findall(r"[^\W_]+", query.lower()))
        words = {word for word in words if len(word) > 2 and word not in _COMMON_WORDS} or words
        kinds = self.listed()
        points = [[_score(kind, word) for kind in kinds] for word in words]
        # A word that many types hold says little about any of them.
        weights = [1 / math.sqrt(sum(map(bool, row)) or 1) for row in points]
        scored = [
            (sum(row[at] * w for row, w in zip(points, weights, strict=True)), kind) for at, kind in enumerate(kinds)
        ]
        return [kind for score, kind in sorted(scored, key=lambda pair: -pair[0]) if score or not words]

    def advice_on(self, name: str) -> str:
        """What to do about a type that is not registered."""
        if name.startswith(PYTHON_PREFIX):
            function = name.removeprefix(PYTHON_PREFIX)
            return (
                f"Run the code that defines the @nt.node function {function!r} (on the command line: --nodes FILE.py)."
            )
        by_last_word = {kind.name.rpartition(".")[2]: kind.name for kind in self.listed()}
        close = nearest(name.rpartition(".")[2], by_last_word, cutoff=0.8)
        return f"Did you mean {by_last_word[close]!r}?" if close else "Use another node type in its place."


def _score(kind: NodeType, word: str) -> int:
    title, name, help_text = kind.title.lower(), kind.name.lower(), kind.help.lower()
    return 6 * (word == title) + 2 * (word in title) + (word in name) + 2 * (word in help_text)


registry = Registry()
