"""Nodes that have a model make images, video and speech, or hear speech. The model decides the provider."""

import asyncio
import math
from collections.abc import Mapping
from typing import Annotated, Any, TypedDict

from ..core.errors import NodetoolError
from ..core.refs import AudioRef, ImageRef, MediaRef, VideoRef
from ..core.values import Json
from ..graph.nodetypes import NodeContext
from ..graph.registry import registry
from ..media.refs import read, stored_ref
from ..providers import capabilities as can
from ..providers.generation import generate
from ..providers.generation.orders import File, Order, Product
from ..providers.inputs import read_image
from ..providers.profiles import profiles
from .asking import ASKS
from .signatures import Family, Flags, LongText, Setting, typed

TYPES = Family("Models", habits=ASKS)

ImageModel = Setting[Annotated[Any, typed("image_model")]]
VideoModel = Setting[Annotated[Any, typed("video_model")]]
Prompt = Annotated[str, Flags(editor="text")]
Seed = Annotated[int, Flags(setting=True, help="With -1, each call differs.")]
Options = Annotated[Json | None, Flags(setting=True, help="More fields for the model, by the vendor's own names.")]
Timeout = Annotated[float, Flags(setting=True, help="With 0, an hour.")]
Entities = Setting[list[Any] | None]

CAPABILITY_OF = {
    "nodetool.image.TextToImage": can.TEXT_TO_IMAGE,
    "nodetool.image.ImageToImage": can.IMAGE_TO_IMAGE,
    "nodetool.image.Upscale": can.UPSCALE,
    "nodetool.image.RemoveBackground": can.REMOVE_BACKGROUND,
    "nodetool.video.TextToVideo": can.TEXT_TO_VIDEO,
    "nodetool.video.ImageToVideo": can.IMAGE_TO_VIDEO,
    "nodetool.audio.TextToSpeech": can.SPEECH,
    "nodetool.text.AutomaticSpeechRecognition": can.TRANSCRIPTION,
}

_NOT_SETTINGS = ("context", "model", "options", "timeout_seconds")
_UNSET = {"seed": -1, "width": 0, "height": 0, "temperature": 0}
_POSITIVE = ("width", "height", "duration", "scale", "speed")


def file_of(media: Any) -> File:
    if isinstance(media, ImageRef):
        image = read_image(media)
        return File(image.content, image.media_type)
    return File(*read(media))


def _settings_in(inputs: Json) -> Json:
    settings: Json = {}
    for name, value in inputs.items():
        if name in ("image", "audio", "reference_audio"):
            listed = [
                one for one in (value if isinstance(value, list) else [value]) if one and MediaRef.holds_media(one)
            ]
            files = [*map(file_of, listed)]
            value = files if name == "image" else next(iter(files), None)
        is_blank = value in (None, [], _UNSET.get(name)) or (isinstance(value, str) and not value.strip())
        if name in _NOT_SETTINGS or is_blank:
            continue
        if name in _POSITIVE and not 0 < value < math.inf:
            raise NodetoolError(f"{name} must be above 0, not {value}.")
        settings[name] = value
    if ("width" in settings) != ("height" in settings):
        raise NodetoolError("Give both width and height, or neither.")
    if "width" in settings:  # For the models that take only a shape.
        divisor = math.gcd(settings["width"], settings["height"])
        settings["aspect_ratio"] = f"{settings['width'] // divisor}:{settings['height'] // divisor}"
    return settings


async def _order(needed: tuple[str, ...], inputs: Json) -> Product:
    """`inputs` are a node function's arguments."""
    context: NodeContext = inputs["context"]
    kind = registry[context.node.type]
    capability = CAPABILITY_OF[kind.name]
    profile = profiles.resolve(inputs["model"], capability)
    settings = await asyncio.to_thread(_settings_in, inputs)
    if lacking := [name for name in needed if name not in settings]:
        raise NodetoolError(f"There is no {lacking[0]} to give the model, so it was not called.")
    defaults = [name for name, value in settings.items() if value == kind.inputs[name].default]
    order = Order(capability, settings, defaults, dict(inputs["options"] or {}))
    product = await generate(profile, order, inputs.get("timeout_seconds"))
    for note in product.notes:
        context.note(note)
    return product


async def _made(kind: str, needed: tuple[str, ...], inputs: Json) -> Any:
    files = (await _order(needed, inputs)).files
    first, *others = await asyncio.to_thread(lambda: [stored_ref(one.content, one.media_type, kind) for one in files])
    if others:
        inputs["context"].note(f"the model also made {', '.join(ref.uri for ref in others)}.")
    return first


@TYPES("nodetool.image.TextToImage", summary="prompt")
async def _text_to_image(
    context: NodeContext,
    /,
    model: ImageModel = None,
    prompt: Prompt = "",
    negative_prompt: LongText = "",
    aspect_ratio: Setting[str] = "1:1",
    resolution: Setting[str] = "1K",
    width: Setting[int] = 0,
    height: Setting[int] = 0,
    seed: Seed = -1,
    entities: Entities = None,
    options: Options = None,
    timeout_seconds: Timeout = 0,
) -> ImageRef:
    """Has a model draw an image. `resolution` is 1K, 2K or 4K; `width` and `height` ask for an exact size."""
    image: ImageRef = await _made("image", ("prompt",), dict(locals()))
    return image


@TYPES("nodetool.image.ImageToImage", summary="prompt")
async def _image_to_image(
    context: NodeContext,
    /,
    model: ImageModel = None,
    image: list[ImageRef] | None = None,
    prompt: Prompt = "",
    negative_prompt: LongText = "",
    strength: Setting[float] = 0.65,
    aspect_ratio: Setting[str] = "",
    resolution: Setting[str] = "1K",
    scheduler: Setting[str] = "",
    seed: Seed = -1,
    entities: Entities = None,
    options: Options = None,
    timeout_seconds: Timeout = 0,
) -> ImageRef:
    """Has a model change or combine images. Without `aspect_ratio`, the model chooses, usually by the image."""
    edited: ImageRef = await _made("image", ("image", "prompt"), dict(locals()))
    return edited


@TYPES("nodetool.image.Upscale")
async def _upscale(
    context: NodeContext,
    /,
    model: ImageModel = None,
    image: ImageRef | None = None,
    scale: Setting[int] = 2,
    prompt: LongText = "",
    options: Options = None,
) -> ImageRef:
    """Has a model enlarge an image."""
    larger: ImageRef = await _made("image", ("image",), dict(locals()))
    return larger


@TYPES("nodetool.image.RemoveBackground")
async def _remove_background(
    context: NodeContext, /, model: ImageModel = None, image: ImageRef | None = None, options: Options = None
) -> ImageRef:
    """Has a model cut out an image's subject."""
    cut_out: ImageRef = await _made("image", ("image",), dict(locals()))
    return cut_out


@TYPES("nodetool.video.TextToVideo", summary="prompt")
async def _text_to_video(
    context: NodeContext,
    /,
    model: VideoModel = None,
    prompt: Prompt = "",
    negative_prompt: LongText = "",
    aspect_ratio: Setting[str] = "16:9",
    resolution: Setting[str] = "1080p",
    duration: Setting[int] = 8,
    seed: Seed = -1,
    entities: Entities = None,
    options: Options = None,
    timeout_seconds: Timeout = 0,
) -> VideoRef:
    """Has a model make a clip of `duration` seconds."""
    clip: VideoRef = await _made("video", ("prompt",), dict(locals()))
    return clip


@TYPES("nodetool.video.ImageToVideo", summary="prompt")
async def _image_to_video(
    context: NodeContext,
    /,
    model: VideoModel = None,
    image: list[ImageRef] | None = None,
    prompt: Prompt = "",
    negative_prompt: LongText = "",
    aspect_ratio: Setting[str] = "16:9",
    resolution: Setting[str] = "1080p",
    duration: Setting[int] = 4,
    seed: Seed = -1,
    entities: Entities = None,
    options: Options = None,
    timeout_seconds: Timeout = 0,
) -> VideoRef:
    """Has a model animate a still."""
    clip: VideoRef = await _made("video", ("image",), dict(locals()))
    return clip


class _Speech(TypedDict):
    audio: AudioRef


@TYPES("nodetool.audio.TextToSpeech", summary="text")
async def _text_to_speech(
    context: NodeContext,
    /,
    model: Setting[Annotated[Any, typed("tts_model")]] = None,
    text: Prompt = "",
    voice: Setting[str] = "",
    speed: Setting[float] = 1,
    language: Setting[str] = "",
    instructions: LongText = "",
    reference_audio: Setting[AudioRef | None] = None,
    reference_text: LongText = "",
    options: Options = None,
) -> _Speech:
    """Has a model speak a text. Without `voice`, it is the model's `selected_voice`, or the provider's usual one."""
    voice = voice or (str(model.get("selected_voice") or "") if isinstance(model, Mapping) else "")
    return {"audio": await _made("audio", ("text",), dict(locals()))}


class _Transcript(TypedDict):
    text: str


@TYPES("nodetool.text.AutomaticSpeechRecognition")
async def _automatic_speech_recognition(
    context: NodeContext,
    /,
    model: Setting[Annotated[Any, typed("asr_model")]] = None,
    audio: AudioRef | None = None,
    language: Setting[str] = "",
    prompt: LongText = "",
    temperature: Setting[float] = 0,
    options: Options = None,
) -> _Transcript:
    """Has a model transcribe speech. `language` is a code such as en, and `prompt` gives names and terms to expect."""
    return {"text": (await _order(("audio",), dict(locals()))).text}
