"""Reading video a frame at a time, and writing MP4 the same way."""

import contextlib
import itertools
from collections.abc import Generator, Iterable, Iterator
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from ..core.errors import NodetoolError
from ..core.refs import VideoRef
from .checks import advance, within
from .containers import FORK_SAFE, MAX_FRAME_MEGAPIXELS, opened, pyav
from .content import Content, Scratch
from .geometry import rotated
from .hdr import tone_map
from .mixing import window
from .pictures import flattened
from .refs import holding
from .sounds import Sound, converted, frames_of, layout_of, sound_of

MAX_HOURS = 6
MAX_FPS = 240

_BLACK = (0, 0, 0, 255)
_BT709 = 1
_AAC_RATES = (44100, 48000)


class Clip(NamedTuple):
    """What a video's header says. The size is that of the upright picture."""

    content: Content
    duration: float
    width: int
    height: int
    fps: Fraction
    rotation: int
    codec: str
    has_audio: bool
    start: float
    """The first picture's own time."""
    sound_start: float
    """Seconds from the first picture to the first sound."""


def _check_frame(width: int, height: int) -> None:
    if width * height > MAX_FRAME_MEGAPIXELS * 1e6:
        raise NodetoolError(
            f"Size limit: a frame of {width:,} × {height:,} has over {MAX_FRAME_MEGAPIXELS} megapixels."
        )


def _stream_in(container: Any) -> Any:
    if not container.streams.video or not container.streams.video[0].codec_context:
        raise NodetoolError("It has no video.")
    stream = container.streams.video[0]
    codec = stream.codec_context
    if not codec.width * codec.height:  # FFmpeg leaves the size out when it is past the limit.
        raise NodetoolError(f"The video is damaged, or its frames have over {MAX_FRAME_MEGAPIXELS} megapixels.")
    _check_frame(codec.width, codec.height)
    codec.options = {"max_pixels": str(MAX_FRAME_MEGAPIXELS * 10**6)}
    codec.thread_type = "AUTO"
    return stream


def _start_of(stream: Any) -> float:
    return float((stream.start_time or 0) * stream.time_base)


def clip_of(content: Content) -> Clip:
    with opened(content) as container:
        stream, sounds = _stream_in(container), container.streams.audio
        if (first := next(container.decode(stream), None)) is None:
            raise NodetoolError("The video has no frame that can be read.")
        rates = (stream.average_rate, stream.guessed_rate)
        own = next((rate for rate in rates if rate and rate <= MAX_FPS), 30)
        fps = Fraction(own.numerator, own.denominator).limit_denominator(1001)
        duration = float(stream.duration * stream.time_base) if stream.duration else _measured(content, fps)
        if duration > MAX_HOURS * 3600:
            raise NodetoolError(f"Size limit: the video lasts more than {MAX_HOURS} hours.")
        start = first.time or 0
        sound_start = _start_of(sounds[0]) - start if sounds else 0
        size, codec = _upright(first, stream).size, stream.codec_context.codec.canonical_name
        return Clip(content, duration, *size, fps, -first.rotation % 360, codec, bool(sounds), start, sound_start)


def _measured(content: Content, fps: Fraction) -> float:
    """WebM gives no length for each stream, and a browser's recording none at all."""
    with opened(content) as container:
        stream = _stream_in(container)
        packets = (packet for packet in container.demux(stream) if packet.pts is not None)
        ends = (one.pts * one.time_base + ((one.duration or 0) * one.time_base or 1 / fps) for one in packets)
        return float(max(ends, default=0)) - _start_of(stream)


def _upright(frame: Any, stream: Any) -> Image.Image:
    width = max(1, round(frame.width * (stream.sample_aspect_ratio or 1)))
    _check_frame(width, frame.height)
    pixels = frame.to_ndarray(width=width, height=frame.height, format="rgb24", **_conversion())
    return rotated(tone_map(Image.fromarray(pixels), frame.color_trc), round(-frame.rotation / 90) * 90)


def _conversion() -> dict[str, Any]:
    """FFmpeg's quick conversion darkens each level by one or two, again at every step."""
    flags = pyav().video.reformatter.Interpolation
    return FORK_SAFE | {"interpolation": flags.BILINEAR | flags.ACCURATE_RND | flags.FULL_CHR_H_INT}


def own_frames(clip: Clip, first: int = 0, stop: int | None = None) -> Iterator[Image.Image]:
    """The frames as they are stored, by number."""
    with opened(clip.content) as container:
        stream = _stream_in(container)
        for frame in itertools.islice(container.decode(stream), first, stop):
            yield _upright(frame, stream)


def frames_at(clip: Clip, times: Iterable[float]) -> Generator[Image.Image]:
    """What shows at each of these rising times. Past the finish, that is the last frame."""
    with opened(clip.content) as container:
        stream, times = _stream_in(container), iter(times)
        if (first := next(times, None)) is None:
            return
        # A frame's time is rounded, in WebM to a millisecond.
        origin = clip.start + 0.001
        if first > 0 and container.format.name != "mpegts":
            container.seek(int((origin + min(first, clip.duration)) / stream.time_base), stream=stream)
        decoded = container.decode(stream)
        if (frame := next(decoded, None)) is None:
            raise NodetoolError(f"The video has no frame that can be read at {first:g} s.")
        following, image = next(decoded, None), None
        for time in itertools.chain([first], times):
            while following is not None and (following.time or 0) <= origin + time:
                frame, following, image = following, next(decoded, None), None
            yield (image := image or _upright(frame, stream))


def count_of(seconds: float, fps: Fraction) -> int:
    return max(1, round(seconds * fps))


def frames_between(clip: Clip, start: float, end: float, fps: Fraction) -> Generator[Image.Image]:
    """At an even rate, whatever the clip's own."""
    return frames_at(clip, (start + float(n / fps) for n in range(count_of(end - start, fps))))


def soundtrack(clip: Clip) -> Sound | None:
    """In step with the picture, and as long."""
    return window(sound_of(clip.content), -clip.sound_start, clip.duration) if clip.has_audio else None


class _Muxer:
    """Writes the sound in step with the picture, so that neither waits in memory for the other."""

    def __init__(self, container: Any, sound: Sound | None) -> None:
        self._container, self._reached = container, 0.0
        self._pieces: Iterator[Any] = iter(())
        if sound is not None and len(sound.samples):
            sound = converted(sound, sound.rate if sound.rate in _AAC_RATES else 48000, min(sound.channels, 2))
            self._stream = container.add_stream("aac", sound.rate, layout=layout_of(sound.channels))
            self._stream.codec_context.bit_rate = 96_000 * sound.channels
            self._pieces = itertools.chain(frames_of(sound), [None])

    def mux(self, packets: Iterable[Any], seconds: float) -> None:
        self._container.mux(list(packets))
        for piece in self._pieces if self._reached <= seconds else ():
            self._container.mux(self._stream.encode(piece))
            self._reached += piece.samples / piece.sample_rate if piece else 0
            if self._reached > seconds:
                break


@contextlib.contextmanager
def _writing(file: Scratch) -> Iterator[Any]:
    av = pyav()
    try:
        with av.open(str(file.path()), "w", "mp4", container_options={"movflags": "+faststart"}) as container:
            yield container
    except av.FFmpegError as error:
        raise NodetoolError(f"The video cannot be written: {error.strerror}.") from None


def write_mp4(
    frames: Iterable[Image.Image], fps: float | Fraction, sound: Sound | None = None, count: int | None = None
) -> VideoRef:
    """H.264 and AAC, which every browser plays. It holds one frame at a time. `count` is for progress.

    Transparency becomes black. H.264 needs even sides, so an odd one repeats its last row or column.
    An image that is given again is converted only once, so do not change it in between.
    """
    rate, images = Fraction(within("fps", float(fps), 0.01, MAX_FPS)).limit_denominator(1001), iter(frames)
    if (first := next(images, None)) is None:
        raise NodetoolError("A video needs at least one frame.")
    _check_frame(*(size := first.size))
    with _writing(file := Scratch(".mp4")) as container:
        stream = container.add_stream("libx264", rate, {"crf": "18", "preset": "veryfast"})
        codec = stream.codec_context
        codec.width, codec.height = (side + side % 2 for side in size)
        codec.pix_fmt, codec.colorspace, codec.color_primaries, codec.color_trc = "yuv420p", _BT709, _BT709, _BT709
        muxer, last = _Muxer(container, sound), None
        for index, image in enumerate(itertools.chain([first], images)):
            advance(index / count if count else None)
            if image.size != size:
                sizes = f"{image.width} × {image.height}, and the first is {size[0]} × {size[1]}"
                raise NodetoolError(f"Frame {index} is {sizes}. Resize them to one size.")
            if image is not last:
                frame, last = _frame_of(image), image
            frame.pts, frame.time_base = index, 1 / rate
            muxer.mux(stream.encode(frame), float(index / rate))
        muxer.mux(stream.encode(None), float("inf"))
    ref: VideoRef = holding("video", file)
    return ref


def _frame_of(image: Image.Image) -> Any:
    pixels = np.asarray(flattened(image, _BLACK))
    if image.width % 2 or image.height % 2:
        pixels = np.pad(pixels, ((0, image.height % 2), (0, image.width % 2), (0, 0)), "edge")
    frame = pyav().VideoFrame.from_ndarray(pixels, "rgb24")
    return frame.reformat(format="yuv420p", dst_colorspace="ITU709", dst_color_range="MPEG", **_conversion())


def with_soundtrack(clip: Clip, sound: Sound) -> VideoRef:
    """H.264 is copied as it is, which is quick and loses nothing."""
    if clip.codec != "h264" or clip.content.mime not in ("video/mp4", "video/quicktime"):
        count = count_of(clip.duration, clip.fps)
        return write_mp4(frames_between(clip, 0, clip.duration, clip.fps), clip.fps, sound, count)
    with opened(clip.content) as source, _writing(file := Scratch(".mp4")) as container:
        given = _stream_in(source)
        stream, muxer, shift = (
            container.add_stream_from_template(given),
            _Muxer(container, sound),
            given.start_time or 0,
        )
        for packet in source.demux(given):
            if packet.dts is not None:
                packet.pts, packet.dts, packet.stream = packet.pts - shift, packet.dts - shift, stream
                advance((seconds := float(packet.dts * given.time_base)) / clip.duration)
                muxer.mux([packet], seconds)
        muxer.mux([], float("inf"))
    ref: VideoRef = holding("video", file)
    return ref
