"""The graph as a static SVG, for where no kernel runs: GitHub, nbviewer and nbconvert."""

import re
from collections.abc import Iterator, Mapping
from html import escape

from ..core.values import Json
from ..core.wording import plural
from .cards import HEADER, ROW, room_for_a_result

_MOST_NODES = 200
_MOST_WIDTH, _MOST_HEIGHT = 1100, 700
_MARGIN = 16
_LETTER_WIDTH = 6.6
_TINTS = {"input": "#e3eefc", "output": "#e2f4ea", "preview": "#e2f4ea", "comment": "#fcf7e5", "group": "#f6f6f6"}
_OPENING = '<svg xmlns="http://www.w3.org/2000/svg" font-family="sans-serif" font-size="12" role="img"'


def picture(nodes: Mapping[str, Json], edges: Mapping[str, Json]) -> str:
    summary = f"A workflow of {plural(len(nodes), 'node')}"
    if not 0 < len(nodes) <= _MOST_NODES:
        return f'{_OPENING} width="260" height="30">{_text(8, 20, summary, 250, "#888")}</svg>'
    left, top = (min(card[axis] for card in nodes.values()) - _MARGIN for axis in "xy")
    width = max(card["x"] + card["width"] for card in nodes.values()) + _MARGIN - left
    height = max(card["y"] + _height(card) for card in nodes.values()) + _MARGIN - top
    scale = min(1, _MOST_WIDTH / width, _MOST_HEIGHT / height)
    notes = [part for card in nodes.values() if _is_note(card) for part in _note(card)]
    cards = [part for card in nodes.values() if not _is_note(card) for part in _card(card)]
    box = f"{left:.0f} {top:.0f} {width:.0f} {height:.0f}"
    opening = f'{_OPENING} width="{width * scale:.0f}" height="{height * scale:.0f}" viewBox="{box}">'
    ground = f'<title>{summary}</title><rect x="{left:.0f}" y="{top:.0f}" width="100%" height="100%" fill="#fafafa"/>'
    return "".join([opening, ground, *notes, *(_wire(nodes, edge) for edge in edges.values()), *cards, "</svg>"])


def _is_note(card: Json) -> bool:
    return card["role"] in ("comment", "group")


def _height(card: Json) -> float:
    return float(card["height"] if _is_note(card) else card["height"] - room_for_a_result(card) + 4)


def _text(x: float, y: float, text: str, room: float, colour: str = "#212121", more: str = "") -> str:
    letters = int(room / _LETTER_WIDTH)
    shown = "".join(filter(str.isprintable, text if len(text) <= letters else f"{text[: letters - 1]}…"))
    return f'<text x="{x:.0f}" y="{y:.0f}" fill="{colour}"{more}>{escape(shown)}</text>'


def _box(card: Json, height: float, fill: str, stroke: str = "#c4c4c4") -> str:
    place = f'x="{card["x"]:.0f}" y="{card["y"]:.0f}" width="{card["width"]:.0f}" height="{height:.0f}"'
    return f'<rect {place} rx="6" fill="{fill}" stroke="{stroke}"/>'


def _lines(card: Json, top: float, bottom: float) -> Iterator[str]:
    letters = int((card["width"] - 20) / _LETTER_WIDTH)
    lines = re.findall(rf"\S.{{0,{letters - 1}}}(?=\s|$)|\S{{{letters}}}", card.get("summary", "").replace("**", ""))
    for y, line in zip(range(int(top), int(bottom) - 3, 16), lines, strict=False):
        yield _text(card["x"] + 10, y, line.lstrip("# "), card["width"] - 20, "#666")


def _note(card: Json) -> Iterator[str]:
    yield _box(card, card["height"], _TINTS[card["role"]], "#ddd")
    yield _text(card["x"] + 10, card["y"] + 20, card["title"], card["width"] - 30, more=' font-weight="bold"')
    yield from _lines(card, card["y"] + (38 if card["title"] else 20), card["y"] + card["height"])


def _port_y(card: Json, side: str, name: str) -> float:
    names = [port["name"] for port in card[side]]
    if name not in names or (side == "outputs" and names == ["output"]):
        return float(card["y"] + HEADER / 2)
    return float(card["y"] + HEADER + ROW * (names.index(name) + len(card["inputs"]) * (side == "outputs") + 0.5))


def _card(card: Json) -> Iterator[str]:
    x, y, width = card["x"], card["y"], card["width"]
    yield _box(card, _height(card), "#fff") + _box(card, HEADER - 2, _TINTS.get(card["role"], "#eef0f2"))
    yield _text(x + 10, y + 18, card["title"], width - 30, more=' font-weight="bold"')
    yield _text(x + 10, y + 34, "Bypassed" if card.get("bypassed") else card["label"], width - 20, "#666")
    bottom = y + HEADER
    for side, edge, inwards, anchor in (("inputs", x, 10, ""), ("outputs", x + width, -10, ' text-anchor="end"')):
        for port in card[side]:
            middle = _port_y(card, side, port["name"])
            yield f'<circle cx="{edge:.0f}" cy="{middle:.0f}" r="4" fill="#8a94a0"/>'
            if middle > y + HEADER:
                name = "tools" if port["type"] == "tools" else port["name"]
                label = f"{name}: {port['text']}" if port.get("text") else name
                yield _text(edge + inwards, middle + 4, label, width - 20, more=anchor)
                bottom = middle + ROW / 2
    yield from _lines(card, bottom + 12, y + _height(card))


def _wire(nodes: Mapping[str, Json], edge: Json) -> str:
    source, target = nodes[edge["source"]], nodes[edge["target"]]
    x1, y1 = source["x"] + source["width"], _port_y(source, "outputs", edge["sourceHandle"])
    x2, y2 = target["x"], _port_y(target, "inputs", edge["targetHandle"])
    bend = max(40, abs(x2 - x1) / 2)
    curve = f"M{x1:.0f} {y1:.0f}C{x1 + bend:.0f} {y1:.0f} {x2 - bend:.0f} {y2:.0f} {x2:.0f} {y2:.0f}"
    dashes = ' stroke-dasharray="6 3"' * bool(edge["stream"])
    return f'<path d="{curve}" fill="none" stroke="#8a94a0" stroke-width="1.5"{dashes}/>'
