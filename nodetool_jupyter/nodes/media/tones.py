"""Nodes that change an image's colour and sharpness."""

from collections.abc import Callable
from typing import Annotated, Any, Literal

from ...core.refs import ImageRef
from ...graph.nodetypes import PURE, NodeContext
from ...media.checks import within
from ..signatures import Family, Flags, Setting
from .lazy import pictures, tones

TYPES = Family("Image filters", habits=PURE)

Mask = Annotated[ImageRef | None, Flags(setting=True, help="The change shows where this is white.")]


def _filtered(
    image: ImageRef, mask: ImageRef | None, change: Callable[..., Any], *values: Any, **more: Any
) -> ImageRef:
    original = pictures.picture_of(image)
    where = pictures.picture_of(mask) if mask and mask.is_set else None
    return pictures.image_ref(tones.masked(original, change(original, *values, **more), where))


@TYPES("nodetool.image.Blur")
def _blur(
    image: ImageRef, blur_type: Setting[Literal["gaussian", "box", "motion"]] = "gaussian", size: Setting[int] = 5
) -> ImageRef:
    """Softens an image. The size is a radius in pixels, and motion runs sideways."""
    return _filtered(image, None, tones.blurred, size, blur_type)


@TYPES("lib.image.color.BrightnessContrast")
def _brightness_contrast(
    image: ImageRef, brightness: Setting[float] = 0, contrast: Setting[float] = 1, mask: Mask = None
) -> ImageRef:
    """Adds brightness, from -1 to 1, and multiplies contrast, from 0 to 4."""
    offset, contrast = within("brightness", brightness, -1, 1), within("contrast", contrast, 0, 4)
    return _filtered(image, mask, tones.levelled, offset=offset, contrast=contrast)


@TYPES("lib.image.color.HSB")
def _hsb(
    image: ImageRef,
    hue: Setting[float] = 0,
    saturation: Setting[float] = 1,
    brightness: Setting[float] = 1,
    mask: Mask = None,
) -> ImageRef:
    """Turns the hue by degrees, and multiplies saturation and brightness."""
    return _filtered(image, mask, tones.hsb_changed, hue, saturation, brightness)


@TYPES("lib.image.color.Invert")
def _invert(image: ImageRef, amount: Setting[float] = 1, mask: Mask = None) -> ImageRef:
    """The negative of an image."""
    return _filtered(image, mask, tones.inverted, amount)


@TYPES("lib.image.color.Posterize")
def _posterize(image: ImageRef, levels: Setting[int] = 4, mask: Mask = None) -> ImageRef:
    """Leaves so many levels in each channel."""
    return _filtered(image, mask, tones.posterised, levels)


@TYPES("lib.image.color_grading.Exposure")
def _exposure(
    image: ImageRef,
    exposure: Setting[float] = 0,
    contrast: Setting[float] = 0,
    highlights: Setting[float] = 0,
    shadows: Setting[float] = 0,
    whites: Setting[float] = 0,
    blacks: Setting[float] = 0,
) -> ImageRef:
    """Tone controls, all neutral at 0. Exposure is in stops, and the others run from -1 to 1."""
    return _filtered(image, None, tones.exposed, exposure, contrast, highlights, shadows, whites, blacks)


@TYPES("lib.image.color_grading.SaturationVibrance")
def _vibrance(image: ImageRef, saturation: Setting[float] = 0, vibrance: Setting[float] = 0) -> ImageRef:
    """Strengthens colours. 0 is neutral, and vibrance acts most on dull ones."""
    return _filtered(image, None, tones.vibrant, saturation, vibrance)


@TYPES("lib.image.enhance.AutoContrast")
def _auto_contrast(context: NodeContext, /, image: ImageRef, cutoff: Setting[int] = 0) -> ImageRef:
    """Stretches each channel to the full range, passing over `cutoff` percent of the pixels at each end."""
    if cutoff >= 50:
        context.note(f"a cutoff of {cutoff} percent at each end leaves nothing to stretch, so the image is unchanged.")
        return pictures.image_ref(pictures.picture_of(image))
    return _filtered(image, None, tones.auto_contrasted, cutoff)


@TYPES("lib.image.filter.UnsharpMask")
def _unsharp_mask(
    image: ImageRef, amount: Setting[float] = 1, threshold: Setting[float] = 0, mask: Mask = None
) -> ImageRef:
    """Sharpens edges that differ by more than the threshold, from 0 to 1."""
    return _filtered(image, mask, tones.sharpened, amount, threshold)


@TYPES("lib.image.filter.ConvertToGrayscale")
def _grayscale(image: ImageRef) -> ImageRef:
    """Removes the colour."""
    return _filtered(image, None, tones.saturated, 0)


@TYPES("lib.image.filter.Threshold")
def _threshold(image: ImageRef, threshold: Setting[float] = 0.5, softness: Setting[float] = 0.05) -> ImageRef:
    """Black below a brightness and white above it, with a soft edge."""
    return _filtered(image, None, tones.thresholded, threshold, softness)
