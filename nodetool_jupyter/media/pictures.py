"""Decoding and encoding images. Every operation sees upright sRGB pixels, as RGB or RGBA."""

import contextlib
import hashlib
import io
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

from PIL import ExifTags, Image, ImageOps, ImageSequence, UnidentifiedImageError

from ..core.errors import NodetoolError
from ..core.refs import ImageRef
from ..core.wording import brief
from .content import Content, Decoded
from .refs import content_of, holding

MAX_MEGAPIXELS = 80
FORMATS = ("png", "jpeg", "webp", "avif", "gif", "bmp", "tiff")

_OPAQUE = ("jpeg", "bmp")
_WHITE = (255, 255, 255, 255)
_DEFAULT_QUALITY = 90
_MOST_LOSSLESS_BYTES = 8 << 20


class Pixels(Decoded):
    def __init__(self, image: Image.Image, format: str = "png", quality: int | None = None) -> None:
        self.image, self.format, self.quality = image, format, quality
        self.mime, self.memory = f"image/{format}", image.width * image.height * len(image.mode)

    def encode(self) -> bytes:
        lossy = self.format in ("jpeg", "webp", "avif")
        # Above level 3, PNG takes several times as long on a photo, for a tenth less.
        options = {"quality": _DEFAULT_QUALITY if self.quality is None else self.quality} if lossy else {}
        try:
            self.image.save(file := io.BytesIO(), self.format, **options or {"compress_level": 3})
        except (OSError, ValueError, KeyError) as error:
            raise NodetoolError(f"The image cannot be written as {self.format}: {error}.") from None
        return file.getvalue()

    @cached_property
    def _digest(self) -> bytes:
        return hashlib.sha256(self.image.tobytes()).digest()

    def identity(self) -> Any:
        return self.image.mode, self.image.size, self.format, self.quality, self._digest

    def __reduce__(self) -> Any:
        return Pixels, (self.image, self.format, self.quality)

    def __str__(self) -> str:
        return f"{self.image.width} × {self.image.height} {self.image.mode}"


def image_ref(image: Image.Image, format: str | None = None, quality: int | None = None) -> ImageRef:
    """A ref that holds these pixels, which nobody may change afterwards."""
    format = {"jpg": "jpeg", "tif": "tiff"}.get(name := str(format or "png").lower(), name)
    if format not in FORMATS:
        raise NodetoolError(f"format is one of {', '.join(FORMATS)}, not {brief(format)}.")
    ref: ImageRef = holding("image", Pixels(flattened(image) if format in _OPAQUE else image, format, quality))
    return ref


def checked_size(width: float, height: float) -> tuple[int, int]:
    """Call it before making an image of this size."""
    if not (width >= 1 and height >= 1):
        raise NodetoolError(f"An image is at least 1 × 1 pixels, not {width:g} × {height:g}.")
    if width * height > MAX_MEGAPIXELS * 1e6:
        raise NodetoolError(f"Size limit: {width:,.0f} × {height:,.0f} is more than {MAX_MEGAPIXELS} megapixels.")
    return round(width), round(height)


def flattened(image: Image.Image, background: tuple[int, ...] = _WHITE) -> Image.Image:
    if image.mode == "RGB":
        return image
    return Image.alpha_composite(Image.new("RGBA", image.size, (*background[:3], 255)), image).convert("RGB")


def with_alpha(image: Image.Image) -> Image.Image:
    return image if image.mode == "RGBA" else image.convert("RGBA")


@contextlib.contextmanager
def _opened(content: Content) -> Iterator[Image.Image]:
    """Only the header is read. Formats for which Pillow would start another program are left out."""
    Image.init()
    try:
        with content.open() as file:
            image = Image.open(file, formats=[name.upper() for name in FORMATS if name.upper() in Image.OPEN])
            with _naming(content):
                checked_size(*image.size)
            yield image
    except Image.DecompressionBombError:
        raise content.error(f"Size limit: the image has more than {MAX_MEGAPIXELS} megapixels.") from None
    except UnidentifiedImageError:
        raise content.error(f"This is not an image that can be read ({content}). Use {', '.join(FORMATS)}.") from None
    except (OSError, ValueError, SyntaxError, EOFError) as error:
        raise content.error(f"The image is damaged: {error}.") from None


@contextlib.contextmanager
def _naming(content: Content) -> Iterator[None]:
    try:
        yield
    except NodetoolError as error:
        raise content.error(error) from None


def picture_of(value: Any) -> Image.Image:
    """The pixels of a ref. They may be shared, so copy them before changing them."""
    content = content_of(value)
    if isinstance(content, Pixels):
        return content.image
    if content.mime == "image/svg+xml":
        from .svg import rasterised

        with _naming(content):
            return rasterised(content.read())
    with _opened(content) as image:
        if (page_count := _count_pages(image)) > 1:
            advice = "Split it in a Python node that takes bytes, with PIL.ImageSequence."
            raise content.error(f"The TIFF has {page_count} pages, and an image has one. {advice}")
        image.load()
        return normalised(image, owned=True)


def _count_pages(image: Image.Image) -> int:
    """A TIFF's thumbnails and masks have a nonzero NewSubfileType, apart from the bit that marks a page."""
    if image.format != "TIFF":
        return 1
    subfile_types = [frame.getexif().get(ExifTags.Base.NewSubfileType, 0) for frame in ImageSequence.Iterator(image)]
    image.seek(0)
    return sum(subfile_type in (0, 2) for subfile_type in subfile_types)


class Header(NamedTuple):
    format: str
    mode: str
    width: int
    height: int
    is_plain: bool
    """Whether a reader that knows nothing of orientation, CMYK or 16 bits sees it right."""


def header_of(value: Any) -> Header:
    """It decodes nothing. The size is that of the upright image."""
    content = content_of(value)
    if isinstance(content, Pixels):
        return Header(content.format, content.image.mode, *content.image.size, True)
    if content.mime == "image/svg+xml":
        return Header("svg", "RGBA", *picture_of(content).size, False)
    with _opened(content) as image:
        turn = _orientation(image)
        width, height = image.size[::-1] if turn in (5, 6, 7, 8) and image.format != "TIFF" else image.size
        format = "jpeg" if image.format == "MPO" else str(image.format).lower()
        return Header(format, image.mode, width, height, turn == 1 and image.mode in ("RGB", "RGBA", "L", "P"))


def portable(value: Any) -> tuple[bytes, str]:
    """The bytes and type of an image, upright and as PNG, JPEG, GIF or WebP. This is what a model is sent."""
    content = content_of(value)
    header = header_of(content)
    if not (header.is_plain and header.format in ("png", "jpeg", "gif", "webp")):
        content = Pixels(picture_of(content), "jpeg" if header.format == "jpeg" else "png")
    # A photo as PNG is larger than providers take.
    if isinstance(content, Pixels) and content.memory > _MOST_LOSSLESS_BYTES and content.format == "png":
        content = Pixels(flattened(content.image), "jpeg") if _is_opaque(content.image) else content
    return content.read(), content.mime


def _is_opaque(image: Image.Image) -> bool:
    return image.mode == "RGB" or image.getchannel("A").getextrema()[0] == 255


def _orientation(image: Image.Image) -> Any:
    # A PNG would be decoded in search of a late tag.
    exif = Image.Image.getexif(image)
    return exif.get(ExifTags.Base.Orientation) or 1


def normalised(image: Image.Image, *, owned: bool = False) -> Image.Image:
    """Upright, in sRGB, as RGB or RGBA, and with no tags. Unless it is `owned`, the result is a copy."""
    checked_size(*image.size)
    image.load()
    given, profile = image, image.info.get("icc_profile")
    if _orientation(image) != 1:
        image = ImageOps.exif_transpose(image) or image
    if image.mode.startswith(("I", "F")):
        image = _eight_bits(image)
    mode = "RGBA" if image.has_transparency_data else "RGB"
    if profile and image.mode in ("RGB", "RGBA", "CMYK"):
        image = _in_srgb(image.convert(mode) if "transparency" in image.info else image, profile, mode)
    if image.mode != mode or (image is given and not owned):
        image = image.convert(mode)
    image.info = {}
    return image


def _eight_bits(image: Image.Image) -> Image.Image:
    """Pillow's own conversion would turn all above 255 white."""
    import numpy

    levels = numpy.asarray(image)
    top = 1 if image.mode == "F" and levels.max() <= 1 else 65535 if ";16" in image.mode or levels.max() > 255 else 255
    grey = Image.fromarray((levels.clip(0, top) * (255 / top)).round().astype("uint8"))
    if isinstance(clear := image.info.get("transparency"), int):
        grey.putalpha(Image.fromarray(levels != clear))
    return grey


def _in_srgb(image: Image.Image, profile: bytes, mode: str) -> Image.Image:
    from PIL import ImageCms

    # Browsers too pass over a profile that they cannot use.
    with contextlib.suppress(ImageCms.PyCMSError, OSError):
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        if "sRGB" not in ImageCms.getProfileDescription(source):
            return ImageCms.profileToProfile(image, source, ImageCms.createProfile("sRGB"), outputMode=mode) or image
    return image


def from_array(array: Any) -> Image.Image:
    """Rows of pixels, grey or with up to four channels: whole numbers up to 255, or fractions up to 1."""
    import numpy

    array = numpy.asarray(array)
    array = array[..., 0] if array.ndim == 3 and array.shape[2] == 1 else array
    if array.ndim not in (2, 3) or (array.ndim == 3 and array.shape[2] > 4) or array.dtype.kind not in "buif":
        raise NodetoolError(f"An image is numbers by height, width and channel, not {array.dtype} of {array.shape}.")
    checked_size(array.shape[1], array.shape[0])
    if array.dtype != "uint8":
        top = 1 if array.dtype.kind in "bf" else 65535 if array.dtype == "uint16" else 255
        if not (array.min() >= -1e-3 and array.max() <= top + 1e-3):
            found = f"{array.min():g} to {array.max():g}"
            raise NodetoolError(f"An image of {array.dtype} runs from 0 to {top}, not {found}. Scale or clip it.")
        array = (array.clip(0, top) * (255 / top)).round().astype("uint8")
    return normalised(Image.fromarray(array))
