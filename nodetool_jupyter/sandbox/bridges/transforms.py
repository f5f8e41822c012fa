"""The guest's media calls, with NodeTool's names and options. The work itself is in `media/`."""

# ruff: noqa: N803

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any, Literal, Protocol

from PIL import Image

from ...core.errors import ScriptError
from ...core.refs import ImageRef, MediaRef
from ...core.values import Json
from ...core.wording import brief
from ...media import canvas, drawing, editing, fonts, geometry, layers, mixing, movies, pictures, sounds, tones
from ...media.checks import advance, rgba, within
from ...media.content import Bytes, Content
from ...media.formats import kind_of, mime_of_name, suffix_of
from ...media.pictures import picture_of
from ...media.python import in_format
from ...media.refs import as_asset
from ...media.sounds import audio_ref, sound_of
from ..values import as_bytes


class Guest(Protocol):
    """A parameter with this hint is not one of the call's own."""

    def find(self, value: Any) -> Content:
        """Of a ref, a handle or bytes."""

    def warn(self, message: str) -> None:
        """Add a warning to the body's logs."""

    def apply(self, function: Callable[..., Any], arguments: list[Any]) -> Any:
        """Call it with the guest's arguments, checked against its hints."""


MAX_TO_GUEST_MB = 128

CALLS: dict[str, Callable[..., Any]] = {}


def _call[F: Callable[..., Any]](*names: str) -> Callable[[F], F]:
    def add(function: F) -> F:
        CALLS.update(dict.fromkeys(names, function))
        return function

    return add


def _fits(size: int) -> None:
    if size > MAX_TO_GUEST_MB << 20:
        raise ScriptError(f"Size limit: more than {MAX_TO_GUEST_MB} MB cannot enter the sandbox. Pass the ref on")


@_call("media.bytes", "image.bytes", "audio.bytes", "video.bytes")
def _bytes(media: Content) -> bytes:
    _fits(media.size())
    return media.read()


@_call("media.text")
def _text(media: Content, *, encoding: str = "utf-8") -> str:
    try:
        return _bytes(media).decode(encoding).removeprefix("\ufeff")
    except LookupError:
        raise ScriptError(f"There is no encoding {brief(encoding)}.") from None
    except UnicodeDecodeError as error:
        raise ScriptError(f"It is not {encoding} text, from byte {error.start}. Give its {{encoding}}.") from None


@_call("media.info")
def _info(guest: Guest, media: Any) -> Json:
    content, fields = guest.find(media), media.fields if isinstance(media, MediaRef) else media
    fields = fields if isinstance(fields, dict) else {"uri": media if isinstance(media, str) else None}
    kind = fields.get("type") or kind_of(content.mime)
    return {"type": kind, "mimeType": content.mime, "uri": fields.get("uri") or None, "size": content.size()}


def _storing(kind: str) -> None:
    @_call(f"media.to{kind.title()}")
    def from_bytes(data: Any, *, mimeType: str | None = None, filename: str | None = None) -> Any:
        if not isinstance(data, bytes | str):
            raise ScriptError(f"It takes a Uint8Array or text, not {brief(data)}. For a handle, use toAsset.")
        claimed = mimeType or mime_of_name(filename or "") or ("text/plain" if isinstance(data, str) else None)
        return as_asset(Bytes(as_bytes(data), claimed), kind, filename)

    @_call(*[f"{kind}.toAsset"] * (kind != "document"))
    def to_asset(media: Content, *, mimeType: str | None = None, filename: str | None = None) -> Any:
        wanted = mimeType or mime_of_name(filename or "")
        return as_asset(in_format(media, kind, suffix_of(wanted)) if wanted else media, kind, filename)


for _kind in ("image", "audio", "video", "document"):
    _storing(_kind)


# Images


def _image(*names: str) -> Callable[[Callable[..., Image.Image]], None]:
    """The function gives pixels. The call also takes `format` and `quality`, and gives a handle."""

    def add(function: Callable[..., Image.Image]) -> None:
        def call(*, format: str | None = None, quality: float | None = None, **values: Any) -> ImageRef:
            return _handle(function(**values), format, quality)

        own, shared = (list(inspect.signature(one).parameters.values()) for one in (function, call))
        call.__signature__ = inspect.Signature([*own, *shared[:2]])  # type: ignore[attr-defined]
        call.__annotations__ |= function.__annotations__
        _call(*names)(call)

    return add


def _handle(image: Image.Image, format: str | None, quality: float | None) -> ImageRef:
    # A browser's canvas writes quality as a fraction.
    percent = (
        None if quality is None else round(within("quality", quality * 100 if 0 < quality <= 1 else quality, 1, 100))
    )
    return pictures.image_ref(image, format and format.removeprefix("image/"), percent)


def _on(image: Image.Image, background: str | None) -> Image.Image:
    if background is None:
        return image
    layers.lay(result := geometry.blank(*image.size, rgba(background)), image)
    return result


@_call("image.info")
def _image_info(image: Content) -> Json:
    header = pictures.header_of(image)
    return {"width": header.width, "height": header.height, "format": header.format, "byteLength": image.size()}


@_call("image.decode")
def _decode(image: Content) -> Json:
    header = pictures.header_of(image)
    _fits(4 * header.width * header.height)
    return {"width": header.width, "height": header.height, "pixels": pictures.with_alpha(picture_of(image)).tobytes()}


@_call("image.stats")
def _stats(image: Content) -> Json:
    return tones.statistics(picture_of(image))


@_image("image.blank")
def _blank(width: int, height: int, *, color: str = "transparent") -> Image.Image:
    return geometry.blank(width, height, rgba(color))


@_image("image.pad")
def _pad(
    image: Content,
    *,
    all: int = 0,
    top: int | None = None,
    right: int | None = None,
    bottom: int | None = None,
    left: int | None = None,
    color: str = "transparent",
) -> Image.Image:
    top, right, bottom, left = (all if side is None else side for side in (top, right, bottom, left))
    return geometry.padded(picture_of(image), top, right, bottom, left, rgba(color))


@_image("image.grid")
def _grid(
    images: list[Content], *, columns: int | None = None, gap: int = 0, background: str = "transparent"
) -> Image.Image:
    return geometry.grid(images, len(images) if columns is None else columns, gap, rgba(background))


@_image("image.resize")
def _resize(
    image: Content,
    *,
    width: int | None = None,
    height: int | None = None,
    fit: geometry.Fit = "contain",
    background: str = "transparent",
) -> Image.Image:
    return geometry.resized(picture_of(image), width, height, fit, rgba(background))


@_image("image.crop")
def _crop(image: Content, *, x: int = 0, y: int = 0, width: int, height: int) -> Image.Image:
    return geometry.cropped(picture_of(image), x, y, x + width, y + height)


@_image("image.rotate")
def _rotate(image: Content, degrees: float, *, background: str = "transparent") -> Image.Image:
    return geometry.rotated(picture_of(image), degrees, rgba(background))


@_image("image.flip")
def _flip(image: Content, *, horizontal: bool = True, vertical: bool = False) -> Image.Image:
    return geometry.flipped(picture_of(image), horizontal, vertical)


@_image("image.adjust")
def _adjust(
    image: Content,
    *,
    brightness: float = 1,
    contrast: float = 1,
    saturate: float = 1,
    grayscale: float | bool = 0,
    sepia: float | bool = 0,
    invert: float | bool = 0,
    blur: float = 0,
    hueRotate: float = 0,
    opacity: float = 1,
) -> Image.Image:
    result = picture_of(image)
    if (brightness, contrast) != (1, 1):
        result = tones.levelled(
            result, gain=within("brightness", brightness, 0), contrast=within("contrast", contrast, 0)
        )
    steps: tuple[tuple[Callable[[Image.Image, float], Image.Image], float, float], ...] = (
        (tones.saturated, saturate, 1),
        (tones.saturated, 1 - within("grayscale", grayscale, 0, 1), 1),
        (tones.sepia_toned, sepia, 0),
        (tones.inverted, invert, 0),
        (tones.blurred, blur, 0),
        (tones.hue_turned, hueRotate, 0),
        (tones.faded, opacity, 1),
    )
    for change, amount, neutral in steps:
        result = result if amount == neutral else change(result, amount)
    return result


def _layer(
    *,
    image: Content,
    x: int = 0,
    y: int = 0,
    width: int | None = None,
    height: int | None = None,
    opacity: float = 1,
    blendMode: str = "normal",
) -> tuple[Image.Image, int, int, str]:
    picture = picture_of(image)
    picture = picture if width is None and height is None else geometry.resized(picture, width, height, "fill")
    return tones.faded(picture, opacity), x, y, blendMode


@_image("image.composite")
def _composite(guest: Guest, image: Content, overlays: list[Json]) -> Image.Image:
    result = picture_of(image).convert("RGBA")
    for overlay in overlays:
        advance()
        layers.lay(result, *guest.apply(_layer, [overlay]))
    return result


@_image("image.convert")
def _convert(image: Content, *, background: str | None = None) -> Image.Image:
    return _on(picture_of(image), background)


@_call("canvas.measureText")
def _measure_text(text: Any, font: str = "10px sans-serif") -> Json:
    return drawing.measure(str(text), fonts.css_font(font))


@_call("canvas.render")
def _render(
    guest: Guest, spec: Json, *, format: str | None = None, quality: float | None = None, background: str | None = None
) -> bytes:
    drawn_texts: canvas.DrawnTexts = {}
    drawn = canvas.replayed(spec, lambda source: picture_of(guest.find(source)), drawn_texts)
    for face, texts in drawn_texts.items():
        if warning := fonts.lacking(face, "".join(texts)):
            guest.warn(warning)
    return _bytes(_handle(_on(drawn, background), format, quality).held)


# Audio


@_call("audio.info")
def _audio_info(audio: Content) -> Json:
    seconds, rate, channels = sounds.info_of(audio)
    format = suffix_of(audio.mime)[1:]
    return {
        "duration": seconds,
        "sample_rate": rate,
        "channels": channels,
        "format": format,
        "size_bytes": audio.size(),
    }


@_call("audio.normalize")
def _normalize(audio: Content) -> Any:
    return audio_ref(mixing.normalised(sound_of(audio)))


@_call("audio.reverse")
def _reverse(audio: Content) -> Any:
    return audio_ref(mixing.backwards(sound_of(audio)))


@_call("audio.trim")
def _trim_audio(audio: Content, *, start: float = 0, end: float | None = None) -> Any:
    return audio_ref(mixing.trimmed(sound_of(audio), start, end))


@_call("audio.concat")
def _concat(tracks: list[Content]) -> Any:
    return audio_ref(mixing.joined(sounds.sounds_of(tracks)))


@_call("audio.mix")
def _mix(tracks: list[Content]) -> Any:
    return audio_ref(mixing.mixed(sounds.sounds_of(tracks)))


@_call("audio.fadeIn")
def _fade_in(audio: Content, *, duration: float = 1) -> Any:
    return audio_ref(mixing.faded_in(sound_of(audio), duration))


@_call("audio.fadeOut")
def _fade_out(audio: Content, *, duration: float = 1) -> Any:
    return audio_ref(mixing.faded_out(sound_of(audio), duration))


@_call("audio.repeat")
def _repeat(audio: Content, *, loops: int = 2) -> Any:
    return audio_ref(mixing.repeated(sound_of(audio), loops))


# Video


@_call("video.info")
def _video_info(video: Content) -> Json:
    clip = movies.clip_of(video)
    shown = ("duration", "width", "height", "rotation", "codec", "has_audio")
    return {name: getattr(clip, name) for name in shown} | {"fps": float(clip.fps)}


@_call("video.trim")
def _trim_video(video: Content, *, start: float = 0, end: float | None = None) -> Any:
    return editing.trimmed(movies.clip_of(video), start, end)


@_call("video.resize")
def _resize_video(
    video: Content, *, width: int | None = None, height: int | None = None, fit: geometry.Fit = "contain"
) -> Any:
    return editing.changed(movies.clip_of(video), partial(geometry.resized, width=width, height=height, fit=fit))


@_call("video.rotate")
def _rotate_video(video: Content, degrees: Literal[0, 90, 180, 270]) -> Any:
    return editing.changed(movies.clip_of(video), partial(geometry.rotated, degrees=degrees))


@_call("video.addAudio")
def _add_audio(video: Content, audio: Content, *, keepOriginalAudio: bool = False) -> Any:
    return editing.with_audio(movies.clip_of(video), sound_of(audio), mix=keepOriginalAudio)


@_call("video.extractAudio")
def _extract_audio(video: Content) -> Any:
    return audio_ref(editing.sound_in(movies.clip_of(video)))


@_call("video.extractFrame")
def _extract_frame(video: Content, time: float = 0) -> Any:
    return pictures.image_ref(editing.frame_at(movies.clip_of(video), time))
