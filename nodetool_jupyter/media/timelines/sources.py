"""The media that clips show. A saved timeline names only assets, so rendering it needs no grant."""

import contextlib
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

from ...core.errors import NodetoolError
from .. import assets, movies, pictures, sounds
from ..content import Asset, Content
from ..fonts import Face, face_for, is_installed, lacking
from .document import Clip, Timeline


@contextlib.contextmanager
def about(clip: Clip) -> Iterator[None]:
    try:
        yield
    except NodetoolError as error:
        raise NodetoolError(f"{clip.label}: {error}") from None


def asset_of(clip: Clip) -> Asset:
    return Asset(assets.find(str(clip.current_asset_id)))


def _check(clip: Clip, content: Content) -> None:
    if clip.media_type == "image":
        pictures.header_of(content)
        return
    seconds = movies.clip_of(content).duration if clip.media_type == "video" else sounds.info_of(content)[0]
    if clip.in_point_ms >= seconds * 1000:
        raise NodetoolError(f"It is to play from {clip.in_point_ms / 1000:g} s, but lasts only {seconds:.3f} s.")


def with_assets(timeline: Timeline, find: Callable[[Any], Content], keep: Callable[[Content], str]) -> Timeline:
    """Whatever refs its clips hold are read, checked and kept as assets. `keep` gives an asset's id."""
    clips = []
    for clip in timeline.clips:
        if (source := clip.current_asset_id) is None:
            clips.append(clip)
            continue
        with about(clip):
            _check(clip, content := find(f"asset://{source}" if assets.is_id(source) else source))
            clips.append(clip.model_copy(update={"current_asset_id": keep(content)}))
    return timeline.model_copy(update={"clips": clips})


def font_warnings(timeline: Timeline) -> list[str]:
    styles = [clip.text_style for clip in timeline.clips if clip.text_style]
    wishes, texts = dict.fromkeys(style.font_family for style in styles), defaultdict[Face, str](str)
    for style in styles:
        texts[face_for(style.font_family, style.font_weight, style.italic)] += style.text
    return [
        f"The font {wish!r} is not installed, so {face_for(wish).family} stands in."
        for wish in wishes
        if not any(is_installed(name.strip(" '\"")) for name in wish.split(","))
    ] + [lack for face, text in texts.items() if (lack := lacking(face, text))]
