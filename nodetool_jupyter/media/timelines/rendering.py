"""A timeline as frames, and as an MP4. It holds a few frames at a time."""

import math
from collections.abc import Collection, Iterable, Iterator
from fractions import Fraction

from PIL import Image

from ...core.errors import NodetoolError
from ...core.refs import VideoRef
from .. import movies
from ..checks import within
from ..paths import Matrix
from ..pictures import picture_of
from . import sprites
from .document import MAX_BLUR, Clip, Timeline
from .motion import pose
from .painting import Brush, Layer, Painter
from .sound import soundtrack
from .sources import about, asset_of

MOST_VIDEOS_AT_ONCE = 16

# A document's times are rounded, and a cut must still fall on its frame.
_SLACK_MS = 0.01


def _shows(start_ms: float, end_ms: float, time_ms: float) -> bool:
    return start_ms <= time_ms + _SLACK_MS < end_ms


class _Player:
    """Gives a video's frames, at rising times that are not known ahead."""

    def __init__(self, clip: Clip) -> None:
        self._seconds = 0.0
        self._frames = movies.frames_at(movies.clip_of(asset_of(clip)), iter(lambda: self._seconds, None))

    def at(self, seconds: float) -> Image.Image:
        self._seconds = seconds
        return next(self._frames)

    def close(self) -> None:
        self._frames.close()


class _Stage:
    def __init__(self, timeline: Timeline, scale: float) -> None:
        self._frame = timeline.width, timeline.height
        width, height = (max(1, round(side * within("scale", scale, 0.01, 1))) for side in self._frame)
        self._view = Matrix(scale, 0, 0, scale, width // 2, height // 2)
        self._clips = {clip.id: clip for clip in timeline.clips}
        self._children, self._crossings = timeline.children(), timeline.crossings()
        self._players: dict[str, _Player] = {}
        brush = Brush((width, height), self._sprite, scale)
        self._painter, self._leaving = Painter(brush), Painter(brush)

    def frame(self, time_ms: float) -> Image.Image:
        self.close_players(time_ms)
        for new, length, olds in self._crossings:
            if _shows(new.start_ms, new.start_ms + length, time_ms):
                before = self._leaving.paint(self._visible(time_ms, [new.id]))
                after = self._painter.paint(self._visible(time_ms, [old.id for old in olds]))
                return Image.blend(before, after, max(0, time_ms - new.start_ms) / length)
        return self._painter.paint(self._visible(time_ms))

    def close_players(self, time_ms: float = math.inf) -> None:
        for id in [id for id in self._players if self._clips[id].end_ms <= time_ms + _SLACK_MS]:
            self._players.pop(id).close()

    def _visible(self, time_ms: float, hidden: Collection[str] = ()) -> tuple[Layer, ...]:
        return tuple(
            self._layers((clip for clip in self._children[None] if clip.id not in hidden), self._view, time_ms)
        )

    def _layers(self, clips: Iterable[Clip], outer: Matrix, time_ms: float) -> Iterator[Layer]:
        for clip in clips:
            if clip.media_type == "audio" or not _shows(clip.start_ms, clip.end_ms, time_ms):
                continue
            own, opacity, blur = pose(clip, time_ms)
            matrix = outer.times(own)
            area = abs(matrix.a * matrix.d - matrix.b * matrix.c)
            if not all(abs(number) < 1e12 for number in matrix):
                raise NodetoolError(f"{clip.label} is scaled too far to be drawn, at {time_ms / 1000:g} s.")
            if opacity == 0 or area < 1e-12:
                continue
            layer = Layer(clip.id, matrix, opacity, min(blur * math.sqrt(area), MAX_BLUR))
            if clip.media_type == "video":
                yield layer._replace(moment=max(0, clip.in_point_ms + time_ms - clip.start_ms) / 1000)
            elif clip.media_type != "group":
                yield layer
            elif inside := tuple(self._layers(self._children.get(clip.id, ()), matrix, time_ms)):
                yield from [layer._replace(inside=inside)] if opacity < 1 or blur else inside

    def _sprite(self, layer: Layer, density: float) -> sprites.Sprite:
        with about(clip := self._clips[layer.id]):
            if clip.text_style:
                return sprites.of_text(clip.text_style, self._frame[0], density)
            if clip.shape_style:
                return sprites.of_shape(clip.shape_style, density)
            image = picture_of(asset_of(clip)) if clip.media_type == "image" else self._player(clip).at(layer.moment)
            return sprites.of_picture(image, clip.box, self._frame, density)

    def _player(self, clip: Clip) -> _Player:
        if clip.id not in self._players:
            if len(self._players) >= MOST_VIDEOS_AT_ONCE:
                raise NodetoolError(f"At most {MOST_VIDEOS_AT_ONCE} videos may play at once.")
            self._players[clip.id] = _Player(clip)
        return self._players[clip.id]


def frames_at(timeline: Timeline, times: Iterable[float], scale: float = 1) -> Iterator[Image.Image]:
    """At these rising times, in seconds. While nothing changes, the same image is given again."""
    stage = _Stage(timeline, scale)
    try:
        for seconds in times:
            yield stage.frame(seconds * 1000)
    finally:
        stage.close_players()


def frame_at(timeline: Timeline, seconds: float, scale: float = 1) -> Image.Image:
    """At the very end, that is the last frame."""
    length = timeline.duration_ms / 1000
    [image] = frames_at(timeline, [min(within("time", seconds, 0, length), max(0, length - 1 / timeline.fps))], scale)
    return image


def render(timeline: Timeline, scale: float = 1, *, audio: bool = True) -> VideoRef:
    fps = Fraction(timeline.fps).limit_denominator(1001)
    count = movies.count_of(timeline.duration_ms / 1000, fps)
    sound = soundtrack(timeline, float(count / fps)) if audio else None
    return movies.write_mp4(frames_at(timeline, (float(n / fps) for n in range(count)), scale), fps, sound, count)
