"""Laying sprites on a frame. Alpha is premultiplied throughout, and what did not change is not drawn again."""

import math
from collections.abc import Callable, Hashable, Iterable
from typing import Any, NamedTuple

from PIL import Image, ImageFilter

from ..checks import advance
from ..paths import Matrix
from .sprites import Sprite

_MOST_KEPT_PIXELS = 100e6
# For enlarging, where each spare pixel costs time in every frame.
_SIZES_PER_DOUBLING = 4
# Sharper filters overshoot, which premultiplied pixels cannot hold.
_FILTER = Image.Resampling.BILINEAR


class Layer(NamedTuple):
    """All that decides how a clip looks in a frame, so equal layers give equal pixels."""

    id: str
    matrix: Matrix
    opacity: float
    blur: float
    moment: float = 0
    """For a video, the time in its file."""
    inside: tuple[Layer, ...] = ()
    """For a group that fades or blurs as a whole."""


_Painted = tuple[tuple[Layer, ...], Image.Image]


class _Patch(NamedTuple):
    image: Image.Image
    x: int
    y: int


class _Shelf:
    """The latest picture in each slot. Those that have waited longest go when there are too many pixels."""

    def __init__(self) -> None:
        self._slots: dict[Hashable, tuple[Hashable, Any, int]] = {}
        self._pixels = 0

    def get[T](self, slot: Hashable, key: Hashable, make: Callable[[], T]) -> T:
        kept = self._take(slot)
        value: Any = kept[1] if kept and kept[0] == key else make()
        self._slots[slot] = key, value, (pixels := math.prod(value.image.size) if value else 0)
        self._pixels += pixels
        while self._pixels > _MOST_KEPT_PIXELS:
            self._take(next(iter(self._slots)))
        return value  # type: ignore[no-any-return]

    def _take(self, slot: Hashable) -> tuple[Hashable, Any, int] | None:
        if kept := self._slots.pop(slot, None):
            self._pixels -= kept[2]
        return kept


class Brush:
    def __init__(self, size: tuple[int, int], find_sprite: Callable[[Layer, float], Sprite], density: float) -> None:
        self.size, self._find_sprite, self._density, self._shelf = size, find_sprite, density, _Shelf()

    def lay(self, canvas: Image.Image, layers: Iterable[Layer], margin: int = 0) -> None:
        """The canvas reaches `margin` beyond the frame on each side."""
        for layer in layers:
            advance()
            if patch := self._patch(layer, margin):
                image = patch.image
                if layer.opacity < 1:
                    image = image.point([round(level * layer.opacity) for level in range(256)] * 4)
                canvas.paste(image, (patch.x + margin, patch.y + margin), image)

    def _patch(self, layer: Layer, margin: int) -> _Patch | None:
        # What lies just outside the frame is blurred into it.
        margin = max(margin, spread := math.ceil(3 * layer.blur))

        def make() -> _Patch | None:
            patch = self._group(layer, margin) if layer.inside else self._single(layer, margin)
            if not (patch and spread):
                return patch
            wider = patch.image.crop((-spread, -spread, patch.image.width + spread, patch.image.height + spread))
            return _Patch(wider.filter(ImageFilter.GaussianBlur(layer.blur)), patch.x - spread, patch.y - spread)

        return self._shelf.get(layer.id, (layer._replace(opacity=1), margin), make)

    def _group(self, layer: Layer, margin: int) -> _Patch | None:
        canvas = Image.new("RGBa", (self.size[0] + 2 * margin, self.size[1] + 2 * margin))
        self.lay(canvas, layer.inside, margin)
        box = canvas.getbbox()
        return box and _Patch(canvas.crop(box), box[0] - margin, box[1] - margin)

    def _single(self, layer: Layer, margin: int) -> _Patch | None:
        a, b, c, d, _, _ = layer.matrix
        # Drawn at the next of a few sizes, so that it is sharp at any scale and seldom drawn again.
        zoom = max(math.hypot(a, b), math.hypot(c, d)) / self._density
        steps = _SIZES_PER_DOUBLING if zoom > 1 else 1
        density = self._density * 2 ** (math.ceil(steps * math.log2(zoom) - 1e-9) / steps)
        sprite = self._shelf.get((layer.id, density), layer.moment, lambda: self._find_sprite(layer, density))
        matrix = layer.matrix.times(sprite.matrix)
        return _placed(sprite.image, matrix, (-margin, -margin, self.size[0] + margin, self.size[1] + margin))


def _placed(image: Image.Image, matrix: Matrix, view: tuple[int, int, int, int]) -> _Patch | None:
    x, y = round(matrix.e), round(matrix.f)
    if all(abs(own - whole) < 1e-6 for own, whole in zip(matrix, Matrix(e=x, f=y), strict=True)):
        is_seen = view[0] - image.width < x < view[2] and view[1] - image.height < y < view[3]
        return _Patch(image, x, y) if is_seen else None
    corners = [matrix.apply(complex(x, y)) for x in (0, image.width) for y in (0, image.height)]
    xs, ys = [corner.real for corner in corners], [corner.imag for corner in corners]
    left, top = max(math.ceil(min(xs)), view[0]), max(math.ceil(min(ys)), view[1])
    width, height = min(math.floor(max(xs)), view[2]) - left, min(math.floor(max(ys)), view[3]) - top
    if width <= 0 or height <= 0:
        return None
    a, b, c, d, e, f = matrix.inverse().times(Matrix(e=left, f=top))
    if b or c or a < 0 or d < 0:
        turned = image.transform((width, height), Image.Transform.AFFINE, (a, c, e, b, d, f), _FILTER)
        return _Patch(turned, left, top)
    # Several times as quick as the general way.
    box = max(e, 0), max(f, 0), min(e + a * width, image.width), min(f + d * height, image.height)
    return _Patch(image.resize((width, height), _FILTER, box), left, top)


class Painter:
    """Paints frames that follow each other. It keeps the last one, and the lowest layers that stood still."""

    def __init__(self, brush: Brush) -> None:
        self._brush = brush
        self._blank: _Painted = (), Image.new("RGB", brush.size)
        self._last: _Painted = self._blank
        self._ground: _Painted = self._blank

    def paint(self, layers: tuple[Layer, ...]) -> Image.Image:
        if layers != self._last[0]:
            pairs = enumerate(zip(layers, self._last[0], strict=False))
            still = next((n for n, (new, old) in pairs if new != old), min(len(layers), len(self._last[0])))
            self._ground = layers[:still], self._over_ground(layers[:still])
            self._last = layers, self._over_ground(layers)
        return self._last[1]

    def _over_ground(self, layers: tuple[Layer, ...]) -> Image.Image:
        done, image = self._ground if layers[: len(self._ground[0])] == self._ground[0] else self._blank
        if rest := layers[len(done) :]:
            self._brush.lay(image := image.copy(), rest)
        return image
