"""Text and patterns, drawn with Pillow and numpy. For shapes, see `canvas.py`."""

import math
from typing import Literal

import numpy as np
from PIL import Image, ImageDraw

from ..core.errors import NodetoolError
from .checks import Rgba, within
from .fonts import Font
from .layers import lay
from .pictures import checked_size

Align = Literal["left", "center", "right"]

MOST_CHARACTERS = 20_000

_MEASURING_SIZE = 1000


def _checked(text: str) -> str:
    if len(text) > MOST_CHARACTERS:
        raise NodetoolError(f"Size limit: text to draw may have at most {MOST_CHARACTERS:,} characters.")
    return text.encode(errors="replace").decode()


def text_sprite(text: str, font: Font, colour: Rgba, align: Align = "left") -> tuple[Image.Image, int, int]:
    """The text alone, and where its corner lies from the top of its first line, at the edge that `align` names."""
    anchor = {"left": "la", "center": "ma", "right": "ra"}[align]
    text, spacing = _checked(text), font.size / 5
    box = ImageDraw.Draw(Image.new("L", (1, 1))).textbbox((0, 0), text, font.loaded, anchor, spacing, align)
    left, top = math.floor(box[0]), math.floor(box[1])
    ink = Image.new("L", checked_size(math.ceil(box[2]) - left + 1, math.ceil(box[3]) - top + 1))
    ImageDraw.Draw(ink).text((-left, -top), text, colour[3], font.loaded, anchor, spacing, align)
    sprite = Image.new("RGBA", ink.size, colour)
    sprite.putalpha(ink)
    return sprite, left, top


def with_text(image: Image.Image, text: str, x: int, y: int, font: Font, colour: Rgba, align: Align) -> Image.Image:
    sprite, left, top = text_sprite(text, font, colour, align)
    lay(canvas := image.convert("RGBA"), sprite, x + left, y + top)
    return canvas if image.mode == "RGBA" else canvas.convert("RGB")


def width_of(line: str, font: Font) -> float:
    """The width that `measure` gives, in a fraction of its time."""
    return font._replace(size=_MEASURING_SIZE).loaded.getlength(_checked(line)) * font.size / _MEASURING_SIZE


def measure(text: str, font: Font) -> dict[str, float]:
    """One line, as a browser's `measureText` gives it. Measured large, so that hinting does not round it."""
    large, text = font._replace(size=_MEASURING_SIZE).loaded, _checked(text).replace("\n", " ")
    left, top, right, bottom = large.getbbox(text, anchor="ls")
    ascent, descent = large.getmetrics()
    lengths = {
        "width": large.getlength(text),
        "actualBoundingBoxLeft": -left,
        "actualBoundingBoxRight": right,
        "actualBoundingBoxAscent": -top,
        "actualBoundingBoxDescent": bottom,
        "fontBoundingBoxAscent": ascent,
        "fontBoundingBoxDescent": descent,
    }
    return {name: length * font.size / _MEASURING_SIZE for name, length in lengths.items()}


def checkerboard(width: int, height: int, first: Rgba, second: Rgba, cell: int) -> Image.Image:
    checked_size(width, height)
    within("cell_size", cell, 1, 2**31)
    rows, columns = ((np.arange(side) // cell % 2).astype(np.uint8) for side in (height, width))
    return Image.fromarray(np.array([first, second], np.uint8)[rows[:, None] ^ columns])


def gradient(width: int, height: int, first: Rgba, second: Rgba, degrees: float, midpoint: float) -> Image.Image:
    """At 0 degrees it runs left to right, and at 90 downwards. The colours are half mixed at `midpoint`."""
    checked_size(width, height)
    cos, sin = (round(part(math.radians(degrees)), 9) for part in (math.cos, math.sin))
    along = np.arange(height, dtype=np.float32)[:, None] * sin + np.arange(width, dtype=np.float32) * cos
    steps = ((along - along.min()) * (1023 / (np.ptp(along) or 1))).round().astype(np.uint16)
    middle = min(max(within("midpoint", midpoint, 0, 1), 1e-6), 1 - 1e-6)
    mix = np.interp(np.linspace(0, 1, 1024), [0, middle, 1], [0, 0.5, 1])[:, None]
    # Weighted by alpha, so that a fade to transparent does not pass through grey.
    weights = (1 - mix) * first[3], mix * second[3]
    alpha = weights[0] + weights[1]
    colours = (weights[0] * first[:3] + weights[1] * second[:3]) / np.maximum(alpha, 1e-9)
    return Image.fromarray(np.hstack([colours, alpha]).round().astype(np.uint8)[steps])
