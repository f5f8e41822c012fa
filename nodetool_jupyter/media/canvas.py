"""A browser's 2D canvas, replayed from recorded calls. Shapes become SVG, which resvg draws."""

import base64
import inspect
import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any
from xml.sax.saxutils import escape, quoteattr

from PIL import Image

from ..core.errors import NodetoolError
from ..core.wording import brief
from . import svg
from .checks import Rgba, advance, rgba, within
from .drawing import measure
from .fonts import Face, css_font
from .geometry import blank, stretched
from .layers import blend_mode, lay
from .paths import Matrix, Path
from .pictures import Pixels, checked_size, with_alpha

MOST_CALLS = 10_000

_DEFAULTS: dict[str, Any] = {
    "fillStyle": "#000000",
    "strokeStyle": "#000000",
    "lineWidth": 1,
    "lineCap": "butt",
    "lineJoin": "miter",
    "miterLimit": 10,
    "lineDashOffset": 0,
    "globalAlpha": 1,
    "globalCompositeOperation": "source-over",
    "font": "10px sans-serif",
    "textAlign": "start",
    "textBaseline": "alphabetic",
    "letterSpacing": "0px",
    "shadowColor": "transparent",
    "shadowBlur": 0,
    "shadowOffsetX": 0,
    "shadowOffsetY": 0,
    "imageSmoothingEnabled": True,
    "imageSmoothingQuality": "low",
}
_ANCHORS = {"start": "start", "left": "start", "center": "middle", "right": "end", "end": "end"}
# How far the baseline lies below y, in parts of the ascent and of the descent.
_BASELINES = {"alphabetic": (0, 0), "top": (1, 0), "hanging": (0.8, 0), "middle": (0.5, -0.5)}
_BASELINES |= {"bottom": (0, -1), "ideographic": (0, -1)}
_CHOICES: dict[str, Any] = {"lineCap": ("butt", "round", "square"), "lineJoin": ("miter", "round", "bevel")}
_CHOICES |= {"textAlign": _ANCHORS, "textBaseline": _BASELINES, "fillRule": ("nonzero", "evenodd")}
_PENDING_BYTES = 8 << 20


@dataclass
class _State:
    styles: dict[str, Any] = field(default_factory=_DEFAULTS.copy)
    matrix: Matrix = field(default_factory=Matrix)
    dashes: Sequence[float] = ()
    clips: tuple[str, ...] = ()


type DrawnTexts = dict[Face, list[str]]
"""Filled by a canvas, so that its caller can check each font for missing glyphs once."""


def _tag(name: str, inside: str = "", **attributes: Any) -> str:
    written = "".join(f" {key.replace('_', '-')}={quoteattr(str(value))}" for key, value in attributes.items())
    return f"<{name}{written}>{inside}</{name}>"


def _css(colour: Rgba) -> str:
    return f"rgba({colour[0]},{colour[1]},{colour[2]},{colour[3] / 255:.4f})"


def _chosen(name: str, value: Any) -> Any:
    if value not in [*_CHOICES[name]]:
        raise NodetoolError(f"{name} is one of {', '.join(_CHOICES[name])}, not {brief(value)}.")
    return value


class Canvas:
    """The methods have the names and arguments of a canvas's, in snake case. Those for paths are on `path`."""

    def __init__(
        self,
        width: float,
        height: float,
        find_picture: Callable[[Any], Image.Image],
        drawn_texts: DrawnTexts | None = None,
    ) -> None:
        self._drawn_texts = {} if drawn_texts is None else drawn_texts
        self._image, self._find_picture = blank(width, height), find_picture
        self._state, self._saved = _State(), list[_State]()
        self.path = Path(Matrix())
        self._pending: list[str] = []
        self._pending_bytes = self._ids = 0
        self._fonts: set[Any] = set()

    def picture(self) -> Image.Image:
        self._flush()
        return self._image

    def set(self, name: str, value: Any) -> None:
        if name not in _DEFAULTS:
            raise NodetoolError(f"The property {brief(name)} is not supported.")
        if type(_DEFAULTS[name]) is int:
            lowest = -math.inf if "Offset" in name else 0
            value = within(name, float(value), lowest, 1 if name == "globalAlpha" else math.inf)
        self._state.styles[name] = _chosen(name, value) if name in _CHOICES else value

    def save(self) -> None:
        self._saved.append(replace(self._state, styles=dict(self._state.styles)))

    def restore(self) -> None:
        self._state = self._saved.pop() if self._saved else self._state
        self.path.matrix = self._state.matrix

    def set_transform(self, a: float = 1, b: float = 0, c: float = 0, d: float = 1, e: float = 0, f: float = 0) -> None:
        self._state.matrix = self.path.matrix = Matrix(*map(float, (a, b, c, d, e, f)))

    def reset_transform(self) -> None:
        self.set_transform()

    def transform(self, a: float, b: float, c: float, d: float, e: float, f: float) -> None:
        self.set_transform(*self._state.matrix.times(Matrix(a, b, c, d, e, f)))

    def translate(self, x: float, y: float) -> None:
        self.transform(1, 0, 0, 1, x, y)

    def scale(self, x: float, y: float) -> None:
        self.transform(x, 0, 0, y, 0, 0)

    def rotate(self, angle: float) -> None:
        self.transform(math.cos(angle), math.sin(angle), -math.sin(angle), math.cos(angle), 0, 0)

    def set_line_dash(self, lengths: Sequence[float]) -> None:
        self._state.dashes = [within("A dash", float(length), 0) for length in lengths]

    def begin_path(self) -> None:
        self.path = Path(self._state.matrix)

    def fill(self, rule: str = "nonzero") -> None:
        self._paint("path", "fill", d=self.path.data(self._state.matrix), fill_rule=_chosen("fillRule", rule))

    def stroke(self) -> None:
        self._paint("path", "stroke", d=self.path.data(self._state.matrix))

    def clip(self, rule: str = "nonzero") -> None:
        self._state.clips += (_tag("path", d=self.path.data(Matrix()), clip_rule=_chosen("fillRule", rule)),)

    def fill_rect(self, x: float, y: float, width: float, height: float) -> None:
        self._paint("path", "fill", d=_box(x, y, width, height))

    def stroke_rect(self, x: float, y: float, width: float, height: float) -> None:
        self._paint("path", "stroke", d=_box(x, y, width, height))

    def clear_rect(self, x: float, y: float, width: float, height: float) -> None:
        self._add(_tag("path", d=_box(x, y, width, height), transform=self._state.matrix), "destination-out")

    def fill_text(self, text: Any, x: float, y: float, widest: float | None = None) -> None:
        self._write("fill", str(text), x, y, widest)

    def stroke_text(self, text: Any, x: float, y: float, widest: float | None = None) -> None:
        self._write("stroke", str(text), x, y, widest)

    def draw_image(self, source: Any, *numbers: float) -> None:
        if len(numbers) not in (2, 4, 8):
            raise NodetoolError("It takes an image and 2, 4 or 8 numbers.")
        is_canvas = isinstance(source, Mapping) and "ops" in source
        image = replayed(source, self._find_picture, self._drawn_texts) if is_canvas else self._find_picture(source)
        if len(numbers) == 8:
            left, top, width, height = numbers[:4]
            box = round(left), round(top), round(left + width), round(top + height)
            checked_size(box[2] - box[0], box[3] - box[1])
            image, numbers = with_alpha(image).crop(box), numbers[4:]
        x, y, width, height = (*numbers, *image.size)[:4]
        # resvg does not average pixels when it shrinks, and a photo would be slow to hand over.
        a, b, c, d, _, _ = self._state.matrix
        shown = math.ceil(abs(width) * math.hypot(a, b)), math.ceil(abs(height) * math.hypot(c, d))
        image = stretched(image, *(max(1, min(pair)) for pair in zip(shown, image.size, strict=True)))
        self._draw(
            _tag(
                "image",
                href=f"data:image/png;base64,{base64.b64encode(Pixels(image).read()).decode()}",
                x=min(x, x + width),
                y=min(y, y + height),
                width=abs(width),
                height=abs(height),
                preserveAspectRatio="none",
                image_rendering="optimizeQuality" if self._state.styles["imageSmoothingEnabled"] else "optimizeSpeed",
                transform=self._state.matrix,
            )
        )

    def _write(self, side: str, text: str, x: float, y: float, widest: float | None) -> None:
        styles = self._state.styles
        font, text = css_font(str(styles["font"])), re.sub(r"[\0-\x1f\ud800-\udfff\ufffe\uffff]", " ", text)
        metrics, (up, down) = measure(text, font), _BASELINES[styles["textBaseline"]]
        ascent, descent = metrics["fontBoundingBoxAscent"], metrics["fontBoundingBoxDescent"]
        squeeze = min(1, widest / metrics["width"]) if widest is not None and metrics["width"] else 1
        self._fonts.add(font.face.path)
        self._drawn_texts.setdefault(font.face, []).append(text)
        self._paint(
            "text",
            side,
            escape(text),
            Matrix(a=squeeze, e=x * (1 - squeeze)),
            x=x,
            y=y + (up * ascent + down * descent) * font.size / (ascent + descent),
            font_family=f"'{font.face.family}'",
            font_size=font.size,
            font_weight=font.face.weight,
            font_style="italic" if font.face.italic else "normal",
            letter_spacing=styles["letterSpacing"],
            text_anchor=_ANCHORS[styles["textAlign"]],
            **{"xml:space": "preserve"},
        )

    def _id(self) -> str:
        self._ids += 1
        return f"n{self._ids}"

    def _paint(self, name: str, side: str, inside: str = "", inner: Matrix | None = None, /, **own: Any) -> None:
        styles, definition = self._state.styles, ""
        if isinstance(style := styles[f"{side}Style"], Mapping) and "stops" in style:
            definition = _gradient(style, id := self._id())
        own |= {"fill": "none", side: f"url(#{id})" if definition else _css(rgba(style))}
        if side == "stroke":
            own |= {
                "stroke_width": styles["lineWidth"],
                "stroke_linecap": styles["lineCap"],
                "stroke_linejoin": styles["lineJoin"],
                "stroke_miterlimit": styles["miterLimit"],
                "stroke_dasharray": " ".join(map(str, self._state.dashes)) or "none",
                "stroke_dashoffset": styles["lineDashOffset"],
            }
        self._draw(definition + _tag(name, inside, transform=self._state.matrix.times(inner or Matrix()), **own))

    def _draw(self, element: str) -> None:
        styles = self._state.styles
        dx, dy, blur = (styles[f"shadow{name}"] for name in ("OffsetX", "OffsetY", "Blur"))
        if (dx or dy or blur) and (shade := rgba(styles["shadowColor"]))[3]:
            shadow = _tag("feDropShadow", dx=dx, dy=dy, stdDeviation=blur / 2, flood_color=_css(shade))
            area = {"x": 0, "y": 0, "width": "100%", "height": "100%", "filterUnits": "userSpaceOnUse"}
            effect = _tag("filter", shadow, id=(id := self._id()), color_interpolation_filters="sRGB", **area)
            element = effect + _tag("g", element, filter=f"url(#{id})")
        if styles["globalAlpha"] < 1:
            element = _tag("g", element, opacity=styles["globalAlpha"])
        self._add(element, blend_mode(str(styles["globalCompositeOperation"])))

    def _add(self, element: str, mode: str) -> None:
        for clip in self._state.clips:
            element = _tag("clipPath", clip, id=(id := self._id())) + _tag("g", element, clip_path=f"url(#{id})")
        if mode != "source-over":
            self._flush()
        self._pending.append(element)
        self._pending_bytes += len(element)
        if mode != "source-over" or self._pending_bytes > _PENDING_BYTES:
            self._flush(mode)

    def _flush(self, mode: str = "source-over") -> None:
        if self._pending:
            width, height = self._image.size
            text = _tag("svg", "".join(self._pending), xmlns=svg.NAMESPACE, width=width, height=height)
            lay(self._image, svg.drawn(text, width, height, self._fonts), mode=mode)
            self._pending, self._pending_bytes = [], 0


def _box(x: float, y: float, width: float, height: float) -> str:
    path = Path(Matrix())
    path.rect(x, y, width, height)
    return path.data(Matrix())


def _gradient(style: Mapping[str, Any], id: str) -> str:
    names = ("x1", "y1", "x2", "y2") if style["kind"] == "linear" else ("fx", "fy", "fr", "cx", "cy", "r")
    stops = sorted(style["stops"], key=lambda stop: within("A stop's offset", stop[0], 0, 1))
    inside = "".join(_tag("stop", offset=offset, stop_color=_css(rgba(colour))) for offset, colour in stops)
    place = dict(zip(names, map(float, style["place"]), strict=True))
    return _tag(
        f"{'linear' if len(names) == 4 else 'radial'}Gradient", inside, id=id, gradientUnits="userSpaceOnUse", **place
    )


def replayed(
    spec: Mapping[str, Any], find_picture: Callable[[Any], Image.Image], drawn_texts: DrawnTexts
) -> Image.Image:
    """`spec` has `width`, `height` and `ops`, each `{op, args}`. The op `set` takes a property and its value."""
    if len(spec["ops"]) > MOST_CALLS:
        raise NodetoolError(f"Canvas limit: more than {MOST_CALLS:,} calls.")
    canvas = Canvas(spec["width"], spec["height"], find_picture, drawn_texts)
    for number, call in enumerate(spec["ops"], 1):
        advance()
        name = re.sub("[A-Z]", lambda capital: f"_{capital[0].lower()}", op := str(call["op"]))
        method = getattr(canvas, name, None) or getattr(canvas.path, name, None)
        try:
            if not inspect.ismethod(method) or name.startswith("_") or name in ("picture", "data"):
                raise NodetoolError("It is not supported.")
            if any(isinstance(value, float) and not math.isfinite(value) for value in call["args"]):
                raise NodetoolError("A number is not finite.")
            method(*call["args"])
        except TypeError, ValueError, KeyError, OverflowError:
            raise NodetoolError(f"Canvas call {number}, {op}: it cannot take {brief(call['args'])}.") from None
        except NodetoolError as error:
            raise NodetoolError(f"Canvas call {number}, {op}: {error}") from None
    return canvas.picture()
