"""Cutting, joining and changing videos. Each reads and writes a frame at a time."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from fractions import Fraction

import numpy as np
from PIL import Image

from ..core.errors import NodetoolError
from ..core.refs import VideoRef
from . import mixing
from .checks import within
from .containers import FORK_SAFE, pyav
from .geometry import resized
from .movies import Clip, count_of, frames_at, frames_between, soundtrack, with_soundtrack, write_mp4
from .sounds import Sound

_BLACK = (0, 0, 0, 255)


def frame_at(clip: Clip, seconds: float) -> Image.Image:
    [image] = frames_at(clip, [within("time", seconds, 0, clip.duration)])
    return image


def sound_in(clip: Clip) -> Sound:
    if (sound := soundtrack(clip)) is None:
        raise NodetoolError("The video has no sound.")
    return sound


def changed(clip: Clip, change: Callable[[Image.Image], Image.Image]) -> VideoRef:
    frames = map(change, frames_between(clip, 0, clip.duration, clip.fps))
    return write_mp4(frames, clip.fps, soundtrack(clip), count_of(clip.duration, clip.fps))


def trimmed(clip: Clip, start: float, end: float | None) -> VideoRef:
    start, end = mixing.checked_span(start, end, clip.duration)
    count, sound = count_of(end - start, clip.fps), soundtrack(clip)
    sound = sound and mixing.window(sound, start, float(count / clip.fps))
    return write_mp4(frames_between(clip, start, end, clip.fps), clip.fps, sound, count)


def with_audio(clip: Clip, sound: Sound, *, volume: float = 1, mix: bool = False, longest: bool = False) -> VideoRef:
    """With `longest`, the last frame stays until the sound ends. Otherwise the sound is cut to the picture."""
    seconds = max(clip.duration, sound.seconds) if longest else clip.duration
    own = soundtrack(clip) if mix else None
    sound = mixing.mixed([mixing.amplified(mixing.window(sound, 0, seconds), volume), *([own] if own else [])])
    if seconds == clip.duration:
        return with_soundtrack(clip, sound)
    return write_mp4(frames_between(clip, 0, seconds, clip.fps), clip.fps, sound, count_of(seconds, clip.fps))


def _frames_like(model: Clip, clip: Clip) -> Iterator[Image.Image]:
    for image in frames_between(clip, 0, clip.duration, model.fps):
        yield resized(image, model.width, model.height, "contain", _BLACK)


def joined(clips: Sequence[Clip]) -> VideoRef:
    """At the size and rate of the first. Others are fitted, between black bars."""
    if not clips:
        raise NodetoolError("It needs at least one video.")
    fps = clips[0].fps
    starts = [0, *itertools.accumulate(count_of(clip.duration, fps) for clip in clips)]
    sounds = [
        (float(start / fps), sound) for start, clip in zip(starts, clips, strict=False) if (sound := soundtrack(clip))
    ]
    frames = itertools.chain.from_iterable(_frames_like(clips[0], clip) for clip in clips)
    return write_mp4(frames, fps, _laid_out(sounds, float(starts[-1] / fps)), starts[-1])


def _laid_out(sounds: Sequence[tuple[float, Sound]], seconds: float) -> Sound | None:
    return mixing.window(mixing.placed(sounds), 0, seconds) if sounds else None


def with_transition(first: Clip, second: Clip, kind: str, seconds: float) -> VideoRef:
    """The two overlap for `seconds`. `kind` is one of the transitions of FFmpeg's xfade."""
    fps = first.fps
    overlap = count_of(within("duration", seconds, 0.001, min(first.duration, second.duration, 60)), fps)
    lead = count_of(first.duration, fps) - overlap
    count, seconds = lead + count_of(second.duration, fps), float(overlap / fps)
    before, after = _frames_like(first, first), _frames_like(first, second)
    pairs = zip(before, after, strict=False)
    frames = itertools.chain(itertools.islice(before, lead), crossed(pairs, kind, overlap), after)
    sounds = [(0.0, mixing.faded_out(sound, seconds))] if (sound := soundtrack(first)) else []
    sounds += [(float(lead / fps), mixing.faded_in(sound, seconds))] if (sound := soundtrack(second)) else []
    return write_mp4(frames, fps, _laid_out(sounds, float(count / fps)), count)


def crossed(pairs: Iterable[tuple[Image.Image, Image.Image]], kind: str, count: int) -> Iterator[Image.Image]:
    """`count` pairs of RGB frames of one size, going over from the first of each pair to the second."""
    av, graph, tick = pyav(), None, Fraction(1, 1000)
    for index, pair in enumerate(pairs):
        if graph is None:
            graph, (width, height) = av.filter.Graph(), pair[0].size
            form = f"video_size={width}x{height}:pix_fmt=gbrp:time_base={tick}:frame_rate=1000:pixel_aspect=1"
            sources = [graph.add("buffer", form) for _ in pair]
            fade, sink = graph.add("xfade", transition=kind, duration=f"{count}ms", offset="0"), graph.add("buffersink")
            for side, source in enumerate(sources):
                source.link_to(fade, 0, side)
            fade.link_to(sink)
            graph.configure()
        for source, image in zip(sources, pair, strict=True):
            frame = av.VideoFrame.from_ndarray(np.asarray(image), "rgb24").reformat(format="gbrp", **FORK_SAFE)
            frame.pts, frame.time_base = index, tick
            source.push(frame)
        yield Image.fromarray(sink.pull().to_ndarray(format="rgb24", **FORK_SAFE))
