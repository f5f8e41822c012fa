"""Refs as PIL images, arrays, bytes and paths, and back. The methods of a ref lead here."""

import os
import shutil
from collections.abc import Mapping
from pathlib import Path, PurePath
from typing import Any

from ..core.errors import NodetoolError
from ..core.refs import MEDIA, MediaRef
from ..core.storage import replacing
from ..core.values import is_pil_image
from ..core.wording import brief
from .content import Bytes, Content, Deferred
from .display import bundle
from .formats import mime_of_name
from .refs import content_of, file_named_by, holding
from .taking import inside_node, taken_ref

__all__ = ["as_array", "as_bytes", "as_path", "as_pil", "bundle", "in_format", "ref_of", "save"]


def ref_of(kind: str, value: Any, rate: int | None = None) -> MediaRef:
    """For a value from the user's Python, so a path needs no grant."""
    ref: MediaRef
    if isinstance(value, Mapping):
        return value if isinstance(value, MEDIA[kind]) else MEDIA[kind](value)
    if isinstance(value, str | PurePath):
        ref = file_ref(kind, value)
        # A node's file may be gone or written again even before the node returns.
        if inside_node.get() and ref.held:
            content_of(ref)
            ref = taken_ref(ref)
    elif isinstance(value, bytes | bytearray | memoryview) or (kind == "image" and is_pil_image(value)):
        ref = holding(kind, content_of(value))
    elif kind == "image" and hasattr(value, "__array__"):
        from . import pictures

        ref = pictures.image_ref(pictures.from_array(value))
    elif kind == "audio" and hasattr(value, "__array__"):
        from . import sounds

        ref = sounds.audio_ref(sounds.from_array(value, rate))
    else:
        raise NodetoolError(f"It takes {kind}, and {brief(value)} cannot stand for that.")
    return ref


def file_ref(kind: str, value: str | PurePath) -> MediaRef:
    """It reads nothing yet. A relative path starts from the folder that is current now."""
    if copy := getattr(value, "taken", None):
        return holding(kind, copy)  # type: ignore[no-any-return]
    if (path := value if isinstance(value, PurePath) else file_named_by(value)) is None:
        return MEDIA[kind](uri=value)
    place = Path(os.path.expanduser(path)).absolute()  # noqa: PTH111 - a name may start with ~
    source = place if isinstance(value, PurePath) else MEDIA[kind](uri=str(place))
    ref: MediaRef = holding(kind, Deferred(lambda: content_of(source)), uri=str(value))
    ref.held.origin = place
    return ref


def as_bytes(ref: Any) -> bytes:
    return content_of(ref).read()


def as_path(ref: Any) -> Path:
    """The file itself, to read and not to change. Content with no file of its own is stored as an asset."""
    return content_of(ref).lasting_path()


def as_pil(ref: Any) -> Any:
    from .pictures import picture_of

    return picture_of(ref).copy()


def as_array(ref: Any) -> Any:
    if ref["type"] == "image":
        import numpy

        from .pictures import picture_of

        return numpy.array(picture_of(ref))
    if ref["type"] == "audio":
        from .sounds import rated, sound_of

        samples, rate = sound_of(ref)
        return rated(samples.copy(), rate)
    advice = "Take its frames one at a time from a ForEachFrame node" if ref["type"] == "video" else "Take its bytes"
    raise NodetoolError(f"A {ref['type']} does not become an array. {advice}, or take it as a Path.")


def in_format(content: Content, kind: str, suffix: str) -> Content:
    """As a file with this ending should hold it."""
    if (wanted := mime_of_name(suffix)) == content.mime or kind == "document":
        return content
    if kind == "image":
        from .pictures import image_ref, picture_of

        return content_of(image_ref(picture_of(content), suffix[1:] or "none"))
    if kind == "audio":
        from .sounds import encoded

        return Bytes(encoded(content, suffix))
    if wanted is not None:
        raise NodetoolError(f"The video is {content.mime}, which does not suit the ending {suffix}.")
    return content


def save(ref: MediaRef, path: Path) -> Path:
    content = in_format(content_of(ref), ref.type_name, path.suffix.lower())
    with content.open() as source, replacing(path) as target:
        shutil.copyfileobj(source, target)
    return path
