"""Places for nodes that have none. The result is shown, never saved, until the user arranges the canvas."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from statistics import fmean
from typing import NamedTuple

from .topology import Successors, in_flow_order

Point = tuple[float, float]
Size = tuple[float, float]

GAP_X = 64
GAP_Y = 24
_LEAST_GAP = 4
# Up to this many new nodes are fitted in beside their neighbours. More form a block underneath.
_MOST_FITTED_IN = 30
# Editors are wider than they are high.
_ASPECT = 2.0


class Box(NamedTuple):
    x: float
    y: float
    width: float
    height: float


def place(sizes: Mapping[str, Size], following: Successors, fixed: Mapping[str, Box]) -> dict[str, Point]:
    """A place for each node of `sizes`, clear of the `fixed` ones. `following` covers both kinds."""
    if fixed and len(sizes) <= _MOST_FITTED_IN:
        return _fit_in(sizes, following, dict(fixed))
    left, top = _corner_below(fixed)
    among = {node: [target for target in following[node] if target in sizes] for node in sizes}
    return {node: (left + x, top + y) for node, (x, y) in _pack(sizes, among).items()}


def _corner_below(boxes: Mapping[str, Box]) -> Point:
    if not boxes:
        return 0, 0
    return min(box.x for box in boxes.values()), max(box.y + box.height for box in boxes.values()) + GAP_Y


def _sources(following: Successors) -> dict[str, list[str]]:
    sources: dict[str, list[str]] = {node: [] for node in following}
    for node, targets in following.items():
        for target in targets:
            sources[target].append(node)
    return sources


def _cycles_last(following: Successors) -> list[str]:
    return list(dict.fromkeys([*in_flow_order(following), *following]))


def _fit_in(sizes: Mapping[str, Size], following: Successors, boxes: dict[str, Box]) -> dict[str, Point]:
    sources = _sources(following)
    for node in (node for node in _cycles_last(following) if node in sizes):
        width, height = sizes[node]
        before = [boxes[source] for source in sources[node] if source in boxes]
        after = [boxes[target] for target in following[node] if target in boxes]
        if before:
            x, y = max(box.x + box.width for box in before) + GAP_X, fmean(box.y for box in before)
            if after and x + width > (next_x := min(box.x for box in after)):
                x = (x - GAP_X + next_x - width) / 2  # No room on the edge, so sit under its middle.
        elif after:
            x, y = min(box.x for box in after) - GAP_X - width, fmean(box.y for box in after)
        else:
            x, y = _corner_below(boxes)
        boxes[node] = Box(round(x), round(_free_y(Box(x, y, width, height), boxes.values(), GAP_Y)), width, height)
    return {node: boxes[node][:2] for node in sizes}


def _free_y(wanted: Box, others: Iterable[Box], gap: float) -> float:
    """The first place at or under the wanted one that is clear of the others."""
    x, y, width, height = wanted
    in_column = (box for box in others if x - gap < box.x + box.width and box.x < x + width + gap)
    for box in sorted(in_column, key=lambda box: box.y):
        if y < box.y + box.height + gap and box.y < y + height + gap:
            y = box.y + box.height + gap
    return y


def drops(boxes: Mapping[str, Box]) -> dict[str, float]:
    """How far down each box must go that would cover another."""
    placed: dict[str, Box] = {}
    for node, box in sorted(boxes.items(), key=lambda item: item[1].y):
        placed[node] = box._replace(y=_free_y(box, placed.values(), _LEAST_GAP))
    return {node: box.y - boxes[node].y for node, box in placed.items() if box.y != boxes[node].y}


def _pack(sizes: Mapping[str, Size], following: Successors) -> dict[str, Point]:
    """Lay out each connected part, then stack the parts in columns."""
    sources = _sources(following)
    blocks = [_layered(part, sizes, following, sources) for part in _connected_parts(following, sources)]
    extents = [
        (
            max(x + sizes[n][0] for n, (x, _) in block.items()),
            max(y + sizes[n][1] for n, (_, y) in block.items()),
        )
        for block in blocks
    ]
    area = sum((width + GAP_X) * (height + GAP_Y) for width, height in extents)
    column_height = max((area / _ASPECT) ** 0.5, *(height for _, height in extents), 500)
    places: dict[str, Point] = {}
    left = top = right = 0.0
    for block, (width, height) in zip(blocks, extents, strict=True):
        if top + height / 2 > column_height:
            left, top = right + GAP_X, 0
        places |= {node: (left + x, top + y) for node, (x, y) in block.items()}
        top, right = top + height + GAP_Y, max(right, left + width)
    return places


def _connected_parts(following: Successors, sources: Successors) -> list[list[str]]:
    """Each part in flow order."""
    part_of: dict[str, str] = {}
    for start in following:
        frontier = [start]
        while frontier:
            node = frontier.pop()
            if node not in part_of:
                part_of[node] = start
                frontier += [*following[node], *sources[node]]
    parts = defaultdict(list)
    for node in _cycles_last(following):
        parts[part_of[node]].append(node)
    return list(parts.values())


def _layered(
    order: list[str], sizes: Mapping[str, Size], following: Successors, sources: Mapping[str, list[str]]
) -> dict[str, Point]:
    """Columns from left to right, with each node as level with its sources as space allows."""
    column: dict[str, int] = {}
    for node in order:
        column[node] = max((column[source] + 1 for source in sources[node] if source in column), default=0)
    for node in order:
        if not sources[node]:  # A source sits just before the first node that needs it.
            column[node] = min((column[target] - 1 for target in following[node]), default=0)
    columns = defaultdict(list)
    for node in order:
        columns[column[node]].append(node)
    places: dict[str, Point] = {}
    x = 0.0
    for _, members in sorted(columns.items()):
        levels = {node: [places[source][1] for source in sources[node] if source in places] for node in members}
        floor = 0.0
        for node in sorted(members, key=lambda node: (not levels[node], fmean(levels[node] or [0]))):
            y = max(floor, round(fmean(levels[node] or [0])))
            places[node] = x, y
            floor = y + sizes[node][1] + GAP_Y
        x += max(sizes[node][0] for node in members) + GAP_X
    return places
