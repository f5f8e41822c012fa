"""Nodes that cut, join and change video."""

import contextlib
import itertools
from collections.abc import Iterator
from typing import Annotated, Any, Literal, TypedDict

from ...core.errors import NodetoolError
from ...core.refs import AudioRef, ImageRef, VideoRef
from ...core.types import FLOAT, DataType
from ...engine.calling import first_caller
from ...graph.nodetypes import PURE, Habits, NodeContext
from ...media.checks import watched, within
from ...media.refs import content_of
from ..permissions import reach_of
from ..signatures import Extra, Family, Flags, Setting
from .lazy import editing, movies, pictures, sounds, tones

TYPES = Family("Video", habits=PURE)

_SIDES = ("left", "right", "up", "down")
TRANSITIONS = (
    *("fade", "fadeblack", "fadewhite", "fadegrays", "fadefast", "fadeslow", "dissolve", "distance", "pixelize"),
    *("radial", "hblur", "zoomin", "circlecrop", "rectcrop", "squeezeh", "squeezev"),
    *(f"{kind}{side}" for kind in ("wipe", "slide", "smooth", "cover", "reveal") for side in _SIDES),
    *(f"{kind}{corner}" for kind in ("wipe", "diag") for corner in ("tl", "tr", "bl", "br")),
    *(f"{shape}{way}" for shape in ("circle", "vert", "horz") for way in ("open", "close")),
    *(f"{way}{kind}" for kind in ("slice", "wind") for way in ("hl", "hr", "vu", "vd")),
)


def _followed(context: NodeContext) -> contextlib.AbstractContextManager[None]:
    """Long work shows its progress on the node, and ends when the run is stopped."""

    def watch(fraction: float | None) -> None:
        if getattr(first_caller(context), "done", False):
            raise NodetoolError("It was stopped.")
        if fraction is not None:
            context.progress(100 * fraction, "")

    return watched(watch)


def _clip(video: Any) -> movies.Clip:
    return movies.clip_of(content_of(video))


@TYPES("nodetool.video.ExtractAudio")
def _extract_audio(video: VideoRef) -> AudioRef:
    """The soundtrack of a video."""
    return sounds.audio_ref(editing.sound_in(_clip(video)))


@TYPES("nodetool.video.ExtractFrame")
def _extract_frame(video: VideoRef, time: Setting[float] = 0) -> ImageRef:
    """The still that shows at a time, in seconds."""
    return pictures.image_ref(editing.frame_at(_clip(video), time))


@TYPES("nodetool.video.AddAudio")
def _add_audio(
    context: NodeContext,
    /,
    video: VideoRef,
    audio: AudioRef,
    volume: Setting[float] = 1,
    mix: Setting[bool] = False,
    output_length: Setting[Literal["video", "longest"]] = "video",
) -> VideoRef:
    """Replaces a video's sound, or mixes into it. With "longest", the last frame stays until the audio ends."""
    with _followed(context):
        longest = output_length == "longest"
        return editing.with_audio(_clip(video), sounds.sound_of(audio), volume=volume, mix=mix, longest=longest)


@TYPES("nodetool.video.Trim", title="Trim video")
def _trim(
    context: NodeContext, /, video: VideoRef, start_time: Setting[float] = 0, end_time: Setting[float] = -1
) -> VideoRef:
    """Keeps from start to end, in seconds, exact to the frame. An end of -1 is the finish."""
    with _followed(context):
        return editing.trimmed(_clip(video), start_time, None if end_time == -1 else end_time)


@TYPES("nodetool.video.Saturation")
def _saturation(context: NodeContext, /, video: VideoRef, saturation: Setting[float] = 1) -> VideoRef:
    """Multiplies the strength of a video's colours. 0 gives grey."""
    with _followed(context):
        return editing.changed(_clip(video), lambda image: tones.saturated(image, saturation))


# Its inputs have no type, so their refs are not checked before a cache would be.
@TYPES("nodetool.video.Concat", title="Concat videos", habits=Habits(), ordered_inputs=True, open_media=True)
def _concat(context: NodeContext, /, **videos: Any) -> VideoRef:
    """Joins the videos at its inputs, in the order that they were added, at the size and rate of the first."""
    listed = [one for value in videos.values() for one in (value if isinstance(value, list) else [value])]
    with _followed(context):
        return editing.joined([movies.clip_of(content_of(one, reach_of(context, one))) for one in listed])


@TYPES("nodetool.video.Transition")
def _transition(
    context: NodeContext,
    /,
    video_a: VideoRef,
    video_b: VideoRef,
    transition_type: Annotated[str, Flags(setting=True, type=DataType("str", choices=TRANSITIONS))] = "fade",
    duration: Setting[float] = 1,
) -> VideoRef:
    """Joins two videos, which overlap for so many seconds."""
    with _followed(context):
        return editing.with_transition(_clip(video_a), _clip(video_b), transition_type, duration)


class _Frame(TypedDict):
    frame: ImageRef
    index: Extra[int]
    fps: Extra[float]


@TYPES("nodetool.video.ForEachFrame", habits=Habits())
def _for_each_frame(
    context: NodeContext, /, video: VideoRef, start: Setting[int] = 0, end: Setting[int] = -1
) -> Iterator[_Frame]:
    """Sends the frames from number `start` up to, but not with, `end`. An end of -1 is the finish."""
    clip, stop = _clip(video), None if end == -1 else int(within("end", end, within("start", start, 0)))
    context.expected = max(0, min(movies.count_of(clip.duration, clip.fps), stop or 2**62) - start)
    for index, image in enumerate(movies.own_frames(clip, int(within("start", start, 0)), stop), start):
        yield {"frame": pictures.image_ref(image), "index": index, "fps": float(clip.fps)}


@TYPES("nodetool.video.FrameToVideo")
def _frames_to_video(
    context: NodeContext,
    /,
    frame: Iterator[ImageRef],
    fps: Annotated[Any, Flags(setting=True, gathers=True, type=FLOAT)] = 30,
) -> VideoRef:
    """Makes an MP4 of a stream of images, which have one size. Of a stream of rates, the first counts."""
    rate = next(fps, 30)
    # ForEachFrame sends a rate with each frame, and waits if those are not taken.
    images = (image for image, _ in zip(frame, itertools.chain(fps, itertools.repeat(rate)), strict=False))
    with _followed(context):
        return movies.write_mp4(map(pictures.picture_of, images), rate)
