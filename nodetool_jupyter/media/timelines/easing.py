"""Easings: how far a change has come, for each part of its time."""

import re
from collections.abc import Callable
from functools import lru_cache, partial

from ...core.errors import NodetoolError
from ...core.wording import brief

Easing = Callable[[float], float]

_NAMED: dict[str, Easing] = {
    "linear": lambda t: t,
    "in": lambda t: t**3,
    "out": lambda t: 1 - (1 - t) ** 3,
    "inOut": lambda t: 4 * t**3 if t < 0.5 else 1 - 4 * (1 - t) ** 3,
    "inExpo": lambda t: (1024**t - 1) / 1023,
    "outExpo": lambda t: 1 - (1024 ** (1 - t) - 1) / 1023,
}
_BEZIER = re.compile(r"cubic-bezier\({0},{0},{0},{0}\)".format(r" *(-?(?:\d{1,2}(?:\.\d+)?|\.\d+)) *"))


def _cubic(first: float, second: float, s: float) -> float:
    return 3 * s * (1 - s) * ((1 - s) * first + s * second) + s**3


def _bezier(x1: float, y1: float, x2: float, y2: float, t: float) -> float:
    low, high = 0.0, 1.0
    for _ in range(20):
        middle = (low + high) / 2
        low, high = (middle, high) if _cubic(x1, x2, middle) < t else (low, middle)
    return _cubic(y1, y2, (low + high) / 2)


@lru_cache(maxsize=256)
def easing_of(name: str) -> Easing:
    if name in _NAMED:
        return _NAMED[name]
    if not (found := _BEZIER.fullmatch(name)):
        known = f"{', '.join(_NAMED)} and cubic-bezier(x1, y1, x2, y2)"
        raise NodetoolError(f"The easing {brief(name)} is not supported. The easings are {known}.")
    x1, y1, x2, y2 = map(float, found.groups())
    if not (0 <= x1 <= 1 and 0 <= x2 <= 1):
        raise NodetoolError(f"In {brief(name)}, x1 and x2 must be from 0 to 1.")
    return partial(_bezier, x1, y1, x2, y2)
