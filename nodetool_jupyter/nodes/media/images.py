"""Nodes that size, read and compare images."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypedDict

from ...core.refs import ImageRef
from ...graph.nodetypes import PURE, Habits, NodeContext
from ...media.checks import TRANSPARENT
from ...media.content import Watched
from ...media.refs import holding
from ..files import Folder, files_in
from ..signatures import Extra, Family, Final, Setting
from .lazy import geometry, pictures, tones

TYPES = Family("Images", habits=PURE)


@TYPES("nodetool.image.Resize")
def _resize(image: ImageRef, width: Setting[int] = 512, height: Setting[int] = 512) -> ImageRef:
    """Gives an image just this size, which may distort it."""
    return pictures.image_ref(geometry.stretched(pictures.picture_of(image), width, height))


@TYPES("nodetool.image.Fit")
def _fit(image: ImageRef, width: Setting[int] = 512, height: Setting[int] = 512) -> ImageRef:
    """Makes an image as large as fits in a box, in its own proportions."""
    return pictures.image_ref(geometry.fitted(pictures.picture_of(image), width, height))


@TYPES("nodetool.image.Scale")
def _scale(image: ImageRef, scale: Setting[float] = 1) -> ImageRef:
    """Multiplies both sides of an image."""
    return pictures.image_ref(geometry.scaled(pictures.picture_of(image), scale))


@TYPES("nodetool.image.Crop")
def _crop(
    image: ImageRef,
    left: Setting[int] = 0,
    top: Setting[int] = 0,
    right: Setting[int] = 512,
    bottom: Setting[int] = 512,
) -> ImageRef:
    """Keeps a box of an image, given by its edges in pixels. The box must lie inside."""
    return pictures.image_ref(geometry.cropped(pictures.picture_of(image), left, top, right, bottom))


@TYPES("nodetool.image.RotateAndFlip")
def _rotate_and_flip(
    image: ImageRef,
    angle: Setting[float] = 0,
    flip_horizontal: Setting[bool] = False,
    flip_vertical: Setting[bool] = False,
) -> ImageRef:
    """Turns an image clockwise by degrees, and then mirrors it. New corners are transparent."""
    turned = geometry.rotated(pictures.picture_of(image), angle)
    return pictures.image_ref(geometry.flipped(turned, flip_horizontal, flip_vertical))


@TYPES("lib.image.warp.Tile")
def _tile(image: ImageRef, tiles_x: Setting[int] = 2, tiles_y: Setting[int] = 2, wrap: Setting[int] = 1) -> ImageRef:
    """Repeats an image inside its own size.

    wrap: 0 draws out the edge, 1 repeats, and 2 mirrors.
    """
    return pictures.image_ref(geometry.tiled(pictures.picture_of(image), tiles_x, tiles_y, wrap))


@TYPES("lib.grid.CombineImageGrid")
def _grid(tiles: list[ImageRef], columns: Setting[int] = 0) -> ImageRef:
    """Lays images out in a grid. With 0 columns, it is about square."""
    return pictures.image_ref(geometry.grid(tiles, columns or math.ceil(len(tiles) ** 0.5), 0, TRANSPARENT))


class _Metadata(TypedDict):
    format: str
    mode: str
    width: int
    height: int
    channels: int


@TYPES("nodetool.image.GetMetadata")
def _metadata(image: ImageRef) -> _Metadata:
    """The format, mode and upright size of an image."""
    from PIL import Image

    format, mode, width, height, _ = pictures.header_of(image)
    return {
        "format": format.upper(),
        "mode": mode,
        "width": width,
        "height": height,
        "channels": Image.getmodebands(mode),
    }


class _Comparison(TypedDict):
    comparison: dict[str, Any]
    score: float
    equal: bool


@TYPES("nodetool.compare.CompareImages")
def _compare(
    image_a: ImageRef, image_b: ImageRef, label_a: Setting[str] = "A", label_b: Setting[str] = "B"
) -> _Comparison:
    """Compares two images pixel by pixel. The score is 1 for the same, and 0 for black against white."""
    first, second = pictures.picture_of(image_a), pictures.picture_of(image_b)
    score = tones.likeness(first, second)
    pair = {"type": "image_comparison", "image_a": image_a, "image_b": image_b, "label_a": label_a, "label_b": label_b}
    return {"comparison": pair, "score": score, "equal": score == 1 and first.size == second.size}


class _Loaded(TypedDict, total=False):
    image: ImageRef
    path: Extra[Path]
    images: Extra[Final[list[ImageRef]]]


@TYPES("nodetool.image.LoadImageFolder", habits=Habits(effects=frozenset({"files"})), summary="folder")
def _load_folder(
    context: NodeContext,
    /,
    folder: Setting[Folder] = "",
    include_subdirectories: Setting[bool] = False,
    extensions: Setting[list[str]] = [".png", ".jpg", ".jpeg", ".bmp", ".gif", ".webp", ".avif", ".tif", ".tiff"],
    pattern: Setting[str] = "",
) -> Iterator[_Loaded]:
    """Sends each image of a folder, by name. None is read until a node needs its pixels."""
    endings = {f".{ending.lower().lstrip('.')}" for ending in extensions}
    paths = [
        path for path in files_in(context, folder, pattern, include_subdirectories)[1] if path.suffix.lower() in endings
    ]
    context.expected, images = len(paths), [holding("image", Watched(path), uri=str(path)) for path in paths]
    for path, image in zip(paths, images, strict=True):
        yield {"image": image, "path": path}
    yield {"images": images}
