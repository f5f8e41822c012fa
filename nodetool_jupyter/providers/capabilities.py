"""What a model can be for, and which of those a model's name suggests."""

import re

from ..core.errors import ProviderError
from ..core.wording import suggest

CHAT, EMBEDDING = "generate_message", "generate_embedding"
TEXT_TO_IMAGE, IMAGE_TO_IMAGE = "text_to_image", "image_to_image"
UPSCALE, REMOVE_BACKGROUND = "upscale_image", "remove_background"
TEXT_TO_VIDEO, IMAGE_TO_VIDEO = "text_to_video", "image_to_video"
SPEECH, TRANSCRIPTION = "text_to_speech", "automatic_speech_recognition"
COMFY_WORKFLOW = "comfy_workflow"

# Each capability, with the type of its model refs.
CAPABILITIES = {
    CHAT: "language_model",
    EMBEDDING: "embedding_model",
    **dict.fromkeys((TEXT_TO_IMAGE, IMAGE_TO_IMAGE, UPSCALE, REMOVE_BACKGROUND), "image_model"),
    **dict.fromkeys((TEXT_TO_VIDEO, IMAGE_TO_VIDEO), "video_model"),
    SPEECH: "tts_model",
    TRANSCRIPTION: "asr_model",
    COMFY_WORKFLOW: "comfy_model",
}
_SYNONYMS = {"chat": CHAT, "text": CHAT, "generate_text": CHAT, "embedding": EMBEDDING, "upscale": UPSCALE}
_SYNONYMS |= {"tts": SPEECH, "asr": TRANSCRIPTION, "speech_to_text": TRANSCRIPTION}
_SYNONYMS |= {kind: capability for capability, kind in reversed(CAPABILITIES.items())}

# The first that matches wins.
_BY_NAME = (
    (r"embed|minilm|bge-|mpnet|sentence-transformers|\be5-", (EMBEDDING,)),
    (r"whisper|wizper|transcri|scribe_|wav2vec|speech-to-text|parakeet", (TRANSCRIPTION,)),
    (r"tts|speech|kokoro|piper|orpheus", (SPEECH,)),
    (r"upscal|esrgan", (UPSCALE,)),
    (r"background|rembg|birefnet|remove-bg", (REMOVE_BACKGROUND,)),
    (r"image-to-video|i2v", (IMAGE_TO_VIDEO,)),
    (r"text-to-video|t2v", (TEXT_TO_VIDEO,)),
    (r"gemini-omni", (TEXT_TO_VIDEO, IMAGE_TO_VIDEO)),
    (r"image-to-image|[/-]edit\b|kontext", (IMAGE_TO_IMAGE,)),
    (r"gpt-image|gemini.*-image", (TEXT_TO_IMAGE, IMAGE_TO_IMAGE)),
    (r"text-to-image|\bflux\b|stable-diffusion|sdxl", (TEXT_TO_IMAGE,)),
    (r"dall-e|moderation|rerank|\bsora-|\bveo-|\bimagen-", ()),
)


def capability_named(name: str) -> str:
    if _SYNONYMS.get(name, name) not in CAPABILITIES:
        raise ProviderError(f"The capability {name!r} is not built here. {suggest(name, CAPABILITIES, 'capabilities')}")
    return _SYNONYMS.get(name, name)


def suggested_by(model: str) -> tuple[str, ...] | None:
    """Few servers say what a model is for. None means that its name does not either."""
    return next((found for pattern, found in _BY_NAME if re.search(pattern, model, re.IGNORECASE)), None)
