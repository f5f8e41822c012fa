"""Sizing, turning and arranging images. None of these changes the image that it is given."""

import math
from collections.abc import Sequence
from typing import Any, Literal

from PIL import Image, ImageOps

from ..core.errors import NodetoolError
from .checks import TRANSPARENT, Rgba, within
from .pictures import checked_size, header_of, picture_of, with_alpha

Fit = Literal["contain", "cover", "fill"]

_FILTER = Image.Resampling.LANCZOS
_QUARTERS = {90: Image.Transpose.ROTATE_270, 180: Image.Transpose.ROTATE_180, 270: Image.Transpose.ROTATE_90}


def blank(width: float, height: float, colour: Rgba = TRANSPARENT) -> Image.Image:
    return Image.new("RGBA", checked_size(width, height), colour)


def stretched(image: Image.Image, width: float, height: float) -> Image.Image:
    size = checked_size(width, height)
    return image if size == image.size else image.resize(size, _FILTER)


def scaled(image: Image.Image, factor: float) -> Image.Image:
    if not factor > 0:
        raise NodetoolError(f"scale must be above 0, not {factor:g}.")
    return stretched(image, max(1, image.width * factor), max(1, image.height * factor))


def fitted(image: Image.Image, width: float, height: float) -> Image.Image:
    """As large as fits in the box, in its own proportions."""
    checked_size(width, height)
    return scaled(image, min(width / image.width, height / image.height))


def resized(
    image: Image.Image, width: float | None, height: float | None, fit: Fit = "contain", background: Rgba = TRANSPARENT
) -> Image.Image:
    """With both sides, the result has just that size. With one, the other keeps the proportions."""
    if width is None or height is None:
        if width is None and height is None:
            raise NodetoolError("Give a width, a height or both.")
        side, own = (height or 0, image.height) if width is None else (width, image.width)
        return scaled(image, within("height" if width is None else "width", side, 1) / own)
    width, height = checked_size(width, height)
    if fit == "fill":
        return stretched(image, width, height)
    if fit == "cover":
        return ImageOps.fit(image, (width, height), _FILTER)
    inner = fitted(image, width, height)
    left, top = (width - inner.width) // 2, (height - inner.height) // 2
    return padded(inner, top, width - inner.width - left, height - inner.height - top, left, background)


def cropped(image: Image.Image, left: int, top: int, right: int, bottom: int) -> Image.Image:
    if not (0 <= left < right <= image.width and 0 <= top < bottom <= image.height):
        box = f"({left}, {top}) to ({right}, {bottom})"
        raise NodetoolError(f"The box from {box} is empty, or not inside the image of {image.width} × {image.height}.")
    return image.crop((left, top, right, bottom))


def padded(image: Image.Image, top: int, right: int, bottom: int, left: int, colour: Rgba) -> Image.Image:
    within("The padding", min(top, right, bottom, left), 0)
    if not (top or right or bottom or left):
        return image
    size = checked_size(image.width + left + right, image.height + top + bottom)
    result = Image.new(image.mode if colour[3] == 255 else "RGBA", size, colour)
    result.paste(image, (left, top))
    return result


def rotated(image: Image.Image, degrees: float, background: Rgba = TRANSPARENT) -> Image.Image:
    """Clockwise, on a canvas that grows to hold it."""
    turn = within("The angle", degrees, -1e9, 1e9) % 360
    if turn % 90 == 0:
        return image.transpose(_QUARTERS[int(turn)]) if turn else image
    cos, sin = abs(math.cos(math.radians(turn))), abs(math.sin(math.radians(turn)))
    checked_size(image.width * cos + image.height * sin, image.width * sin + image.height * cos)
    turned = with_alpha(image).rotate(-turn, Image.Resampling.BICUBIC, expand=True)
    return Image.alpha_composite(blank(*turned.size, background), turned) if background[3] else turned


def flipped(image: Image.Image, horizontal: bool, vertical: bool) -> Image.Image:
    image = ImageOps.mirror(image) if horizontal else image
    return ImageOps.flip(image) if vertical else image


def grid(images: Sequence[Any], columns: int, gap: int, background: Rgba) -> Image.Image:
    """Each ref's image in the middle of a cell that is as large as the largest. One is decoded at a time."""
    if not images:
        raise NodetoolError("A grid needs at least one image.")
    rows, headers = math.ceil(len(images) / within("columns", columns, 1)), [*map(header_of, images)]
    width, height = max(header.width for header in headers), max(header.height for header in headers)
    within("gap", gap, 0)
    result = blank(columns * (width + gap) - gap, rows * (height + gap) - gap, background)
    for index, image in enumerate(map(picture_of, images)):
        row, column = divmod(index, columns)
        place = column * (width + gap) + (width - image.width) // 2, row * (height + gap) + (height - image.height) // 2
        result.alpha_composite(with_alpha(image), place)
    return result


def tiled(image: Image.Image, across: int, down: int, wrap: int) -> Image.Image:
    """Smaller copies on a canvas of the same size. `wrap` is 0 to draw out the edge, 1 to repeat, 2 to mirror."""
    import numpy as np

    within("tiles_x", across, 1, image.width)
    within("tiles_y", down, 1, image.height)
    tile = stretched(image, math.ceil(image.width / across), math.ceil(image.height / down))
    rest = (0, tile.height * (down - 1)), (0, tile.width * (across - 1)), (0, 0)
    pixels = np.pad(np.asarray(tile), rest, ("edge", "wrap", "symmetric")[int(within("wrap", wrap, 0, 2))])
    return stretched(Image.fromarray(pixels), *image.size)
