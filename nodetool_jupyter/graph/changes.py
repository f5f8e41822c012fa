"""Commands in words, so that what an agent did is told by the host and not by the model."""

import difflib
import json
from collections.abc import Iterable

from ..core.values import same
from ..core.wording import brief
from .commands import Command, net_effect
from .document import Edge, Node


def describe(commands: Iterable[Command]) -> list[str]:
    lines = []
    for command in net_effect(commands):
        before, after, item = command.before, command.after, command.item
        if isinstance(item, Edge):
            lines.append(f"{'Connected' if after else 'Disconnected'} {item}")
        elif isinstance(before, Node) and isinstance(after, Node):
            lines += _node_changes(before, after)
        elif isinstance(item, Node):
            lines.append(f"{'Added' if after else 'Removed'} {item.id} ({item.type})")
    return lines


def _node_changes(before: Node, after: Node) -> list[str]:
    if before.type != after.type:
        return [f"Replaced {after.id} ({before.type}) with a {after.type}"]
    old, new = before.properties, after.properties
    lines = [f"Set {after.id}.{name} to {brief(new[name])}" for name in changed_properties(before, after)]
    lines += [f"Reset {after.id}.{name}" for name in old if name not in new]
    outputs = after.section("dynamic_outputs")
    if before.section("dynamic_outputs") != outputs:
        lines.append(f"Set the outputs of {after.id} to {', '.join(outputs) or 'none'}")
    return lines


def changed_properties(before: Node | None, after: Node) -> list[str]:
    old = before.properties if before else {}
    return [name for name, value in after.properties.items() if name not in old or not same(old[name], value)]


def nodes_touched(commands: Iterable[Command]) -> list[str]:
    ids: list[str] = []
    for item in (command.item for command in net_effect(commands)):
        if isinstance(item, Edge):
            ids += [item.source.node, item.target.node]
        elif isinstance(item, Node):
            ids.append(item.id)
    return list(dict.fromkeys(ids))


def value_diffs(before: Node | None, after: Node) -> dict[str, str]:
    """For each property that changed, its lines: marked + or -, with a few around them."""

    def lines(node: Node | None, name: str) -> list[str]:
        if node is None or name not in node.properties:
            return []
        value = node.properties[name]
        return (value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)).splitlines()

    names = [
        *changed_properties(before, after),
        *(before.properties.keys() - after.properties.keys() if before else ()),
    ]
    diffs = {
        name: list(difflib.unified_diff(lines(before, name), lines(after, name), lineterm=""))[3:] for name in names
    }
    return {name: "\n".join(diff) for name, diff in diffs.items() if diff}
