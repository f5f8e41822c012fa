"""Colour and sharpness. Transparency is kept, and none of these changes the image that it is given."""

import math
from collections.abc import Callable
from typing import Any, Literal

import numpy as np
from PIL import Image, ImageChops, ImageFilter, ImageOps

from .checks import within
from .geometry import stretched
from .pictures import with_alpha

BlurKind = Literal["gaussian", "box", "motion"]

_LEVELS = np.arange(256) / 255
# The weights and matrices of CSS filters.
_GREY = np.tile([0.2126, 0.7152, 0.0722], (3, 1))
_SEPIA = np.array([[0.393, 0.769, 0.189], [0.349, 0.686, 0.168], [0.272, 0.534, 0.131]])
_QUARTER_TURN = np.array([[-0.213, -0.715, 0.928], [0.143, 0.140, -0.283], [-0.787, 0.715, 0.072]])
_LARGEST_RADIUS = 1000


def _table(levels: Any) -> list[int]:
    return list((np.clip(levels, 0, 1) * 255).round().astype(int).tolist())


def _curved(image: Image.Image, levels: Any) -> Image.Image:
    """`levels` holds what each of the 256 levels becomes, from 0 to 1."""
    return image.point(_table(levels) * 3 + _table(_LEVELS) * (image.mode == "RGBA"))


def _on_colours(image: Image.Image, change: Callable[[Image.Image], Image.Image]) -> Image.Image:
    if image.mode == "RGB":
        return change(image)
    result = change(image.convert("RGB"))
    result.putalpha(image.getchannel("A"))
    return result


def _mixed(image: Image.Image, matrix: Any) -> Image.Image:
    numbers = tuple(np.hstack([matrix, np.zeros((3, 1))]).ravel())
    return _on_colours(image, lambda colours: colours.convert("RGB", numbers))


def masked(original: Image.Image, changed: Image.Image, mask: Image.Image | None) -> Image.Image:
    """The change shows where the mask is white and opaque."""
    if mask is None:
        return changed
    mask = with_alpha(stretched(mask, *original.size))
    return Image.composite(changed, original, ImageChops.multiply(mask.convert("L"), mask.getchannel("A")))


def levelled(image: Image.Image, *, gain: float = 1, contrast: float = 1, offset: float = 0) -> Image.Image:
    return _curved(image, (np.clip(_LEVELS * gain, 0, 1) - 0.5) * contrast + 0.5 + offset)


def inverted(image: Image.Image, amount: float = 1) -> Image.Image:
    return _curved(image, _LEVELS + within("The amount to invert", amount, 0, 1) * (1 - 2 * _LEVELS))


def posterised(image: Image.Image, levels: int) -> Image.Image:
    steps = within("levels", levels, 2, 256) - 1
    return _curved(image, (_LEVELS * steps).round() / steps)


def saturated(image: Image.Image, factor: float) -> Image.Image:
    return _mixed(image, _GREY + within("saturation", factor, 0) * (np.eye(3) - _GREY))


def sepia_toned(image: Image.Image, amount: float) -> Image.Image:
    return _mixed(image, np.eye(3) + within("sepia", amount, 0, 1) * (_SEPIA - np.eye(3)))


def hue_turned(image: Image.Image, degrees: float) -> Image.Image:
    angle = math.radians(degrees)
    return _mixed(image, _GREY + math.cos(angle) * (np.eye(3) - _GREY) + math.sin(angle) * _QUARTER_TURN)


def hsb_changed(image: Image.Image, hue: float, saturation: float, brightness: float) -> Image.Image:
    """In floats, because Pillow's HSV has 8 bits, and would change an image that it should leave alone."""
    within("saturation", saturation, 0)
    within("brightness", brightness, 0)

    def change(rgb: Any) -> Any:
        value, spread = rgb.max(-1, keepdims=True), np.ptp(rgb, axis=-1, keepdims=True)
        red, green, blue = np.split(rgb / np.maximum(spread, 1e-6), 3, -1)
        sixths = np.choose(rgb.argmax(-1)[..., None], [green - blue, 2 + blue - red, 4 + red - green]) + hue / 60
        strength = np.minimum(1, saturation * spread / np.maximum(value, 1e-6))
        place = (np.array([5, 3, 1], np.float32) + sixths) % 6
        return np.minimum(1, value * brightness) * (1 - strength * np.minimum(place, 4 - place).clip(0, 1))

    return _in_floats(image, change)


def vibrant(image: Image.Image, saturation: float, vibrance: float) -> Image.Image:
    """0 is neutral for both. Vibrance acts most on dull colours."""
    within("saturation", saturation, -1)
    within("vibrance", vibrance, -1)

    def change(rgb: Any) -> Any:
        grey = rgb @ _GREY.T.astype(np.float32)
        return grey + (rgb - grey) * (1 + saturation) * (1 + vibrance * (1 - np.ptp(rgb, axis=-1, keepdims=True)))

    return _in_floats(image, change)


def _in_floats(image: Image.Image, change: Callable[[Any], Any], rows: int = 64) -> Image.Image:
    pixels = np.array(image)
    for top in range(0, image.height, rows):
        strip = pixels[top : top + rows, :, :3]
        strip[...] = (change(strip / np.float32(255)).clip(0, 1) * 255).round()
    return Image.fromarray(pixels)


def exposed(
    image: Image.Image,
    exposure: float,
    contrast: float,
    highlights: float,
    shadows: float,
    whites: float,
    blacks: float,
) -> Image.Image:
    """`exposure` is in stops. The others run from -1 to 1."""
    tones = {"contrast": contrast, "highlights": highlights, "shadows": shadows, "whites": whites, "blacks": blacks}
    for name, value in tones.items():
        within(name, value, -1, 1)
    level = np.clip(_LEVELS * 2 ** (within("exposure", exposure, -10, 10) / 2.2), 0, 1)
    level = level + level * (1 - level) * (shadows * (1 - level) + highlights * level)
    level = level + (whites * level**4 + blacks * (1 - level) ** 4) / 4
    return _curved(image, (level - 0.5) * (1 + contrast) + 0.5)


def thresholded(image: Image.Image, threshold: float, softness: float) -> Image.Image:
    edge = (_LEVELS - within("threshold", threshold, 0, 1)) / max(2 * within("softness", softness, 0, 1), 1e-9)
    step = np.clip(edge + 0.5, 0, 1) if softness else threshold <= _LEVELS
    return _curved(saturated(image, 0), step * step * (3 - 2 * step))


def auto_contrasted(image: Image.Image, cutoff: float) -> Image.Image:
    """`cutoff` is the percentage of pixels to pass over at each end. Those that cannot be seen do not count."""
    seen = image.getchannel("A") if image.mode == "RGBA" else None
    return _on_colours(image, lambda rgb: ImageOps.autocontrast(rgb, within("cutoff", cutoff, 0, 50), mask=seen))


def faded(image: Image.Image, opacity: float) -> Image.Image:
    if within("opacity", opacity, 0, 1) == 1:
        return image
    return with_alpha(image).point(_table(_LEVELS) * 3 + _table(_LEVELS * opacity))


def blurred(image: Image.Image, radius: float, kind: BlurKind = "gaussian") -> Image.Image:
    within("The blur", radius, 0, _LARGEST_RADIUS)
    box = ImageFilter.BoxBlur((radius, 0 if kind == "motion" else radius))
    blur = ImageFilter.GaussianBlur(radius) if kind == "gaussian" else box
    if image.mode == "RGB" or not radius:
        return image.filter(blur)
    # Otherwise the colour of pixels that cannot be seen would bleed in.
    return image.convert("RGBa").filter(blur).convert("RGBA")


def sharpened(image: Image.Image, amount: float, threshold: float) -> Image.Image:
    percent, least = 100 * within("amount", amount, 0, 100), 255 * within("threshold", threshold, 0, 1)
    return _on_colours(image, lambda rgb: rgb.filter(ImageFilter.UnsharpMask(2, round(percent), round(least))))


def statistics(image: Image.Image) -> dict[str, Any]:
    counts = np.reshape(with_alpha(image).histogram(), (4, 256))
    channels = {
        name: {"mean": float(row @ np.arange(256) / row.sum()), "min": int(seen[0]), "max": int(seen[-1])}
        for name, row in zip("rgba", counts, strict=True)
        for seen in [np.flatnonzero(row)]
    }
    return {
        "width": image.width,
        "height": image.height,
        "pixels": image.width * image.height,
        "luminance": float(_GREY[0] @ [channels[name]["mean"] for name in "rgb"]),
        "opaque": channels["a"]["min"] == 255,
        "channels": channels,
    }


def likeness(first: Image.Image, second: Image.Image) -> float:
    """1 for the same pixels, and 0 for black against white. The second is stretched to the first's size."""
    pair = (with_alpha(image).convert("RGBa") for image in (first, stretched(second, *first.size)))
    means = np.reshape(ImageChops.difference(*pair).histogram(), (4, 256)) @ _LEVELS / (first.width * first.height)
    return float(1 - max(means[:3].mean(), means[3]))
