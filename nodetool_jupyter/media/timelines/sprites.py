"""Each clip's own picture, before it is moved, turned or faded."""

import math
from collections.abc import Callable
from typing import NamedTuple

from PIL import Image

from ..canvas import Canvas
from ..checks import advance
from ..drawing import width_of
from ..fonts import Font, font_for
from ..geometry import Fit, resized
from ..paths import Matrix
from ..pictures import picture_of, with_alpha
from .document import Box, ShapeStyle, TextStyle

_MOST_PIXELS = 36e6
_LONGEST_SIDE = 16_000
_LINE_HEIGHT = 1.2
# Clear pixels around a sprite, so that its edges stay smooth when it is resampled.
_RIM = 3
_VERBS = {"M": "move_to", "L": "line_to", "Q": "quadratic_curve_to", "C": "bezier_curve_to", "Z": "close_path"}

Bounds = tuple[float, float, float, float]


class Sprite(NamedTuple):
    image: Image.Image
    """With premultiplied alpha."""
    matrix: Matrix
    """From its pixels to those of the timeline, counted from the clip's own origin."""


def _affordable(density: float, width: float, height: float) -> float:
    width, height = max(width, 1), max(height, 1)
    return min(density, math.sqrt(_MOST_PIXELS / (width * height)), _LONGEST_SIDE / max(width, height))


def _sprite(image: Image.Image, matrix: Matrix) -> Sprite:
    image = with_alpha(image)
    x, y, right, bottom = image.getbbox() or (0, 0, 1, 1)
    rimmed = image.crop((x - _RIM, y - _RIM, right + _RIM, bottom + _RIM)).convert("RGBa")
    return Sprite(rimmed, matrix.times(Matrix(e=x - _RIM, f=y - _RIM)))


def _drawn(bounds: Bounds, density: float, draw: Callable[[Canvas], None]) -> Sprite:
    density = _affordable(density, bounds[2] - bounds[0], bounds[3] - bounds[1])
    left, top, right, bottom = (math.floor(edge * density) for edge in bounds)
    canvas = Canvas(right - left + 1, bottom - top + 1, picture_of)
    canvas.set_transform(*(matrix := Matrix(density, 0, 0, density, -left, -top)))
    draw(canvas)
    return _sprite(canvas.picture(), matrix.inverse())


def of_shape(style: ShapeStyle, density: float) -> Sprite:
    across, down = style.width_px / 2, style.height_px / 2
    numbers = [float(number) for segment in style.segments for number in segment[1:]]
    xs, ys = numbers[::2] or [-across, across], numbers[1::2] or [-down, down]
    reach = style.stroke_width_px / 2 if style.stroke else 0

    def draw(canvas: Canvas) -> None:
        if style.kind == "rect":
            canvas.path.round_rect(-across, -down, 2 * across, 2 * down, style.radius_px)
        elif style.kind == "ellipse":
            canvas.path.ellipse(0, 0, across, down, 0, 0, math.tau)
            canvas.path.close_path()
        else:
            canvas.set("lineCap", "round")
            canvas.set("lineJoin", "round")
            for verb, *points in style.segments:
                getattr(canvas.path, _VERBS[str(verb)])(*points)
        if style.fill:
            canvas.set("fillStyle", style.fill)
            canvas.fill()
        if style.stroke:
            canvas.set("strokeStyle", style.stroke)
            canvas.set("lineWidth", style.stroke_width_px)
            canvas.stroke()

    return _drawn((min(xs) - reach, min(ys) - reach, max(xs) + reach, max(ys) + reach), density, draw)


def _width(line: str, font: Font, tracking: float) -> float:
    advance()
    return width_of(line, font) + tracking * font.size * max(len(line) - 1, 0)


def _wrapped(text: str, font: Font, tracking: float, widest: float) -> list[str]:
    """Lines break at spaces, and inside a word only when it is too wide by itself."""
    lines: list[str] = []
    for paragraph in text.splitlines() or [""]:
        line, gap = "", ""
        for word in paragraph.split(" "):
            for piece in [word] if not word or _width(word, font, tracking) <= widest else word:
                if line and _width(line + gap + piece, font, tracking) > widest:
                    lines.append(line)
                    line, gap = "", ""
                line, gap = line + gap + piece, ""
            gap = " "
        lines.append(line)
    return lines


def of_text(style: TextStyle, frame_width: int, density: float) -> Sprite:
    size = style.font_size_px
    font = font_for(style.font_family, size, style.font_weight, style.italic)
    lines = _wrapped(style.text, font, style.tracking, style.max_width_frac * frame_width)
    width, height = max(_width(line, font, style.tracking) for line in lines), len(lines) * size * _LINE_HEIGHT
    left = -width * {"left": 0, "center": 0.5, "right": 1}[style.align]

    def draw(canvas: Canvas) -> None:
        canvas.set("font", f"{'italic ' * style.italic}{style.font_weight} {size:f}px {font.face.family}")
        canvas.set("fillStyle", style.color)
        canvas.set("textAlign", style.align)
        canvas.set("textBaseline", "middle")
        canvas.set("letterSpacing", f"{style.tracking * size:f}px")
        for index, line in enumerate(lines):
            canvas.fill_text(line, 0, (index + 0.5) * size * _LINE_HEIGHT - height / 2)

    return _drawn((left - size, -height / 2 - size, left + width + size, height / 2 + size), density, draw)


def of_picture(image: Image.Image, box: Box, frame: tuple[int, int], density: float) -> Sprite:
    ratio = image.width / image.height
    width = box.width or (box.height * ratio if box.height else frame[0])
    height = box.height or (box.width / ratio if box.width else frame[1])
    if box.fit == "contain":
        width, height = min(width, height * ratio), min(height, width / ratio)
    # Whole pixels, so that a picture at rest is not resampled twice.
    width, height = max(1, round(width)), max(1, round(height))
    density = _affordable(density, width, height)
    fit: Fit = "cover" if box.fit == "cover" else "fill"
    image = resized(image, max(1, width * density), max(1, height * density), fit)
    return _sprite(image, Matrix(width / image.width, 0, 0, height / image.height, -(width // 2), -(height // 2)))
