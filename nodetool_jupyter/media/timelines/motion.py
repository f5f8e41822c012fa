"""Where a clip is at a time, and how it looks."""

import math
from itertools import pairwise

from ..paths import Matrix
from .document import MAX_BLUR, Animation, Clip, Curve
from .easing import easing_of

_AT_REST = {"opacity": 1.0, "scale": 1.0, "offsetX": 0.0, "offsetY": 0.0, "rotation": 0.0, "blur": 0.0}


def _value(animation: Animation, curve: Curve, elapsed_ms: float) -> float:
    t = (elapsed_ms - animation.delay_ms) / animation.duration_ms
    t = t % 1 if animation.role == "loop" and t > 0 else t
    if t <= curve.keyframes[0].t:
        return curve.keyframes[0].value
    for before, after in pairwise(curve.keyframes):
        if t < after.t:
            share = easing_of(after.easing)((t - before.t) / (after.t - before.t))
            return before.value + (after.value - before.value) * share
    return curve.keyframes[-1].value


def _properties(clip: Clip, elapsed_ms: float) -> dict[str, float]:
    """Of the `animate` calls on a property, the last to have begun counts. The other roles combine with it."""
    animated: dict[str, float] = {}
    combined: list[tuple[str, float]] = []
    for animation in sorted(clip.animations, key=lambda animation: animation.delay_ms):
        for curve in animation.custom.curves:
            if animation.role != "emphasis":
                combined.append((curve.property, _value(animation, curve, elapsed_ms)))
            elif animation.delay_ms <= elapsed_ms or curve.property not in animated:
                animated[curve.property] = _value(animation, curve, elapsed_ms)
    values = _AT_REST | animated
    for name, value in combined:
        values[name] = values[name] * value if _AT_REST[name] else values[name] + value
    return values


def pose(clip: Clip, time_ms: float) -> tuple[Matrix, float, float]:
    """Its place in its parent, its opacity and its blur."""
    now, own = _properties(clip, time_ms - clip.start_ms), clip.transform
    angle = math.radians(own.rotation + now["rotation"])
    cos, sin = round(math.cos(angle), 12), round(math.sin(angle), 12)
    across, down = own.scale.x * now["scale"], own.scale.y * now["scale"]
    x, y = own.position.x + now["offsetX"], own.position.y + now["offsetY"]
    matrix = Matrix(cos * across, sin * across, -sin * down, cos * down, x, y)
    # An easing may overshoot.
    return matrix, clip.opacity * min(max(now["opacity"], 0), 1), min(max(now["blur"], 0), MAX_BLUR)
