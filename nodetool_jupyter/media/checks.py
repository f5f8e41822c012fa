"""What the operations share: ranges, colours, and a way to follow and stop long work."""

import contextlib
import re
from collections.abc import Callable, Iterator, Mapping
from contextvars import ContextVar
from typing import Any

from ..core.errors import NodetoolError
from ..core.wording import brief

Rgba = tuple[int, int, int, int]

TRANSPARENT: Rgba = (0, 0, 0, 0)

_CSS_FUNCTION = re.compile(r"(rgb|hsl)a?\(([^()]*)\)")
_watcher: ContextVar[Callable[[float | None], None]] = ContextVar("watcher", default=lambda fraction: None)


def within(name: str, value: float, low: float, high: float = float("inf")) -> float:
    if not low <= value <= high or value == float("inf"):
        wanted = f"at least {low:g}" if high == float("inf") else f"from {low:g} to {high:g}"
        raise NodetoolError(f"{name} must be {wanted}, not {value:g}.")
    return value


def rgba(colour: Any) -> Rgba:
    """From CSS, or from a color object."""
    from PIL import ImageColor

    written = colour.get("value") if isinstance(colour, Mapping) else colour
    text = written.strip().lower() if isinstance(written, str) else ""
    if text in ("transparent", "none"):
        return TRANSPARENT
    try:
        # Pillow reads neither fractions nor CSS's alpha, which runs to 1.
        if not (call := _CSS_FUNCTION.fullmatch(text)):
            red, green, blue, opacity = (*ImageColor.getrgb(text), 255)[:4]
            return red, green, blue, opacity
        first, second, third, alpha = [*re.split(r"[\s,/]+", call[2].strip()), "1"][:4]
        if call[1] == "hsl":
            hue, saturation, light = float(first.removesuffix("deg")) % 360, _part(second, 100), _part(third, 100)
            red, green, blue = ImageColor.getrgb(f"hsl({hue:f},{saturation:%},{light:%})")[:3]
        else:
            red, green, blue = (round(255 * _part(level, 255)) for level in (first, second, third))
        return red, green, blue, round(255 * _part(alpha, 1))
    except ValueError:
        raise NodetoolError(f'{brief(written)} is not a colour. Write one as CSS does, such as "#ff8800".') from None


def _part(text: str, whole: float) -> float:
    return min(1, max(0, float(text.removesuffix("%")) / (100 if text.endswith("%") else whole)))


@contextlib.contextmanager
def watched(watcher: Callable[[float | None], None]) -> Iterator[None]:
    """`watcher` hears how far the work is, where that is known, and raises to stop it."""
    token = _watcher.set(watcher)
    try:
        yield
    finally:
        _watcher.reset(token)


def advance(fraction: float | None = None) -> None:
    _watcher.get()(fraction)
