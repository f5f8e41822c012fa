"""Laying one image on another, with the blend modes and operators of a browser's canvas."""

from collections.abc import Callable
from typing import Any

import numpy as np
from PIL import Image

from ..core.errors import NodetoolError
from ..core.wording import brief, suggest
from .pictures import with_alpha


def _hard_light(below: Any, above: Any) -> Any:
    return np.where(above <= 0.5, 2 * below * above, 1 - 2 * (1 - below) * (1 - above))


def _soft_light(below: Any, above: Any) -> Any:
    lifted = np.where(below <= 0.25, ((16 * below - 12) * below + 4) * below, np.sqrt(below))
    return below + (2 * above - 1) * np.where(above <= 0.5, below * (1 - below), lifted - below)


_BLENDS: dict[str, Callable[[Any, Any], Any]] = {
    "multiply": np.multiply,
    "screen": lambda below, above: below + above - below * above,
    "overlay": lambda below, above: _hard_light(above, below),
    "darken": np.minimum,
    "lighten": np.maximum,
    "color-dodge": lambda below, above: np.minimum(1, below / np.maximum(1 - above, 1e-6)),
    "color-burn": lambda below, above: 1 - np.minimum(1, (1 - below) / np.maximum(above, 1e-6)),
    "hard-light": _hard_light,
    "soft-light": _soft_light,
    "difference": lambda below, above: abs(below - above),
    "exclusion": lambda below, above: below + above - 2 * below * above,
}
# From the alpha of each, how much of the lower and of the upper image counts.
_OPERATORS: dict[str, Callable[[Any, Any], tuple[Any, Any]]] = {
    "source-over": lambda below, above: (1 - above, 1),
    "source-in": lambda below, above: (0, below),
    "source-out": lambda below, above: (0, 1 - below),
    "source-atop": lambda below, above: (1 - above, below),
    "destination-over": lambda below, above: (1, 1 - below),
    "destination-in": lambda below, above: (above, 0),
    "destination-out": lambda below, above: (1 - above, 0),
    "destination-atop": lambda below, above: (above, 1 - below),
    "xor": lambda below, above: (1 - above, 1 - below),
    "copy": lambda below, above: (0, 1),
    "lighter": lambda below, above: (1, 1),
}
_SYNONYMS = {"normal": "source-over", "over": "source-over", "add": "lighter"}
_ROWS_AT_ONCE = 128


def blend_mode(name: str) -> str:
    if (mode := _SYNONYMS.get(name, name)) not in _BLENDS and mode not in _OPERATORS:
        raise NodetoolError(f"There is no blend mode {brief(name)}. {suggest(name, [*_BLENDS, *_OPERATORS], 'modes')}")
    return mode


def lay(canvas: Image.Image, image: Image.Image, x: int = 0, y: int = 0, mode: str = "normal") -> None:
    """Draw on an RGBA canvas, in place. What falls outside is cut off."""
    mode = blend_mode(mode)
    left, top = max(x, 0), max(y, 0)
    right, bottom = min(x + image.width, canvas.width), min(y + image.height, canvas.height)
    if left >= right or top >= bottom:
        return
    if mode == "source-over":
        canvas.alpha_composite(with_alpha(image), (left, top), (left - x, top - y, right - x, bottom - y))
        return
    for row in range(top, bottom, _ROWS_AT_ONCE):
        box = left, row, right, min(row + _ROWS_AT_ONCE, bottom)
        above = with_alpha(image.crop((left - x, row - y, right - x, box[3] - y)))
        canvas.paste(_blended(canvas.crop(box), above, mode), box)


def _blended(lower: Image.Image, upper: Image.Image, mode: str) -> Image.Image:
    (below, below_alpha), (above, above_alpha) = (
        np.split(np.asarray(image) / np.float32(255), [3], -1) for image in (lower, upper)
    )
    if mode in _BLENDS:
        above = above + below_alpha * (_BLENDS[mode](below, above) - above)
    of_below, of_above = _OPERATORS.get(mode, _OPERATORS["source-over"])(below_alpha, above_alpha)
    alpha = np.minimum(1, below_alpha * of_below + above_alpha * of_above)
    colour = (below * below_alpha * of_below + above * above_alpha * of_above) / np.maximum(alpha, 1e-6)
    return Image.fromarray((np.concatenate([colour, alpha], -1).clip(0, 1) * 255).round().astype(np.uint8))
