"""Commands: the only way that a graph changes."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from ..core.values import Json, same
from .document import Edge, Entry, Graph, Item, Node

_KINDS: dict[str, type[Item]] = {kind.table: kind for kind in (Node, Edge, Entry)}
_LAYOUT_KEYS = ("ui_properties", "position")


@dataclass(frozen=True, slots=True)
class Command:
    """Replaces one node, edge or entry. With no `before` it adds, and with no `after` it removes."""

    before: Item | None
    after: Item | None

    @property
    def item(self) -> Item:
        item = self.after or self.before
        assert item is not None
        return item

    def apply(self, graph: Graph) -> None:
        if self.after is None:
            graph.drop(self.item)
        else:
            graph.put(self.after)

    def invert(self) -> Command:
        return Command(self.after, self.before)

    @property
    def changes_meaning(self) -> bool:
        """False for a change that no run could notice, such as a move."""
        before, after = self.before, self.after
        if isinstance(before, Node) and isinstance(after, Node):
            keys = (before.record.keys() | after.record.keys()).difference(_LAYOUT_KEYS)
            changed = any(not same(before.record.get(key), after.record.get(key)) for key in keys)
            return changed or before.bypassed != after.bypassed
        return not isinstance(self.item, Entry) or self.item.key[0] == "file"

    def to_dict(self) -> Json:
        def side(item: Item | None) -> Json | None:
            return {"record": item.record, "rank": item.rank} if item else None

        return {"table": self.item.table, "before": side(self.before), "after": side(self.after)}

    @classmethod
    def from_dict(cls, data: Json) -> Command:
        kind = _KINDS[data["table"]]
        return cls(*(data[side] and kind(**data[side]) for side in ("before", "after")))


def inverse(commands: Iterable[Command]) -> list[Command]:
    return [command.invert() for command in reversed(list(commands))]


def net_effect(commands: Iterable[Command]) -> list[Command]:
    """The same change with at most one command for each item."""
    merged: dict[Any, tuple[Item | None, Item | None]] = {}
    for command in commands:
        key = command.item.table, command.item.key
        merged[key] = merged.get(key, (command.before,))[0], command.after
    return [Command(before, after) for before, after in merged.values() if not _alike(before, after)]


def _alike(before: Item | None, after: Item | None) -> bool:
    return same(before and before.record, after and after.record)
