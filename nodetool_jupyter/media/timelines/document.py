"""What a timeline may hold. All of it can be drawn, so whatever else a document names is refused.

Times are milliseconds from the start of the timeline. Keys are in camel case.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, model_validator
from pydantic.alias_generators import to_camel

from ...core.errors import NodetoolError
from ...core.values import Json
from ...core.wording import brief
from ..checks import rgba
from .easing import easing_of

MOST_CLIPS = 5000
MAX_MS = 3_600_000
MAX_BLUR = 200
MAX_DEPTH = 32

_CONTENT_KEYS = {"text": "text_style", "shape": "shape_style"}
_CONTENT_KEYS |= dict.fromkeys(("image", "video", "audio"), "current_asset_id")
_NUMBERS_IN_SEGMENT = {"M": 2, "L": 2, "Q": 4, "C": 6, "Z": 0}


def _passing(check: Callable[[Any], object]) -> AfterValidator:
    def validate(value: Any) -> Any:
        try:
            check(value)
        except NodetoolError as error:
            raise ValueError(str(error)) from None
        return value

    return AfterValidator(validate)


def _check_segment(segment: list[Any]) -> None:
    verb, *numbers = segment or [None]
    if _NUMBERS_IN_SEGMENT.get(verb) != len(numbers) or any(isinstance(n, str) or abs(n) > 1e5 for n in numbers):
        raise NodetoolError(f"A segment is M, L, Q, C or Z with its numbers, not {brief(segment)}.")


Number = Annotated[float, Field(ge=-100_000, le=100_000)]
Length = Annotated[float, Field(ge=0, le=100_000)]
Part = Annotated[float, Field(ge=0, le=1)]
Time = Annotated[float, Field(ge=0, le=MAX_MS)]
Duration = Annotated[float, Field(gt=0, le=MAX_MS)]
Name = Annotated[str, Field(max_length=200)]
Colour = Annotated[Name, _passing(rgba)]
Property = Literal["opacity", "scale", "offsetX", "offsetY", "rotation", "blur"]


class _Record(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, extra="forbid", strict=True, allow_inf_nan=False, frozen=True)


class Keyframe(_Record):
    t: Part
    value: Number
    easing: Annotated[Name, _passing(easing_of)] = "linear"
    """Of the way to this keyframe."""


class Curve(_Record):
    property: Property
    keyframes: list[Keyframe] = Field(min_length=2, max_length=1000)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (times := [key.t for key in self.keyframes]) != sorted(times):
            raise ValueError(f"The keyframes of {self.property} are not in order of time.")
        highest = {"opacity": 1, "blur": MAX_BLUR}.get(self.property)
        if highest and not all(0 <= key.value <= highest for key in self.keyframes):
            raise ValueError(f"{self.property} must be from 0 to {highest}.")
        return self


class Curves(_Record):
    curves: list[Curve]


class Animation(_Record):
    id: Name = ""
    role: Literal["in", "out", "emphasis", "loop"]
    preset: Literal["custom"] = "custom"
    delay_ms: Time = 0
    """From the start of its clip."""
    duration_ms: Duration
    custom: Curves


class Pair(_Record):
    x: Number
    y: Number


class Transform(_Record):
    position: Pair = Pair(x=0, y=0)
    scale: Pair = Pair(x=1, y=1)
    rotation: Number = 0


class TextStyle(_Record):
    text: str = Field(max_length=5000)
    font_size_px: float = Field(64, ge=1, le=4000)
    color: Colour = "#ffffff"
    font_family: str = Field("sans-serif", min_length=1, max_length=200)
    font_weight: Literal[100, 200, 300, 400, 500, 600, 700, 800, 900] = 400
    italic: bool = False
    align: Literal["left", "center", "right"] = "center"
    tracking: float = Field(0, ge=-0.3, le=10)
    max_width_frac: float = Field(0.9, gt=0, le=100)


class ShapeStyle(_Record):
    kind: Literal["rect", "ellipse", "path"]
    fill: Colour | None = None
    stroke: Colour | None = None
    stroke_width_px: Length = 4
    width_px: Length = 0
    height_px: Length = 0
    radius_px: Length = 0
    segments: list[Annotated[list[str | float], _passing(_check_segment)]] = Field([], max_length=10_000)


class Box(_Record):
    """What an image or a video is fitted to. With neither side, that is the frame."""

    width: float | None = Field(default=None, ge=1, le=100_000)
    height: float | None = Field(default=None, ge=1, le=100_000)
    fit: Literal["contain", "cover", "fill"] = "contain"


class Transition(_Record):
    type: Literal["crossfade"]
    duration_ms: Duration


class Clip(_Record):
    id: Name
    track_id: Name
    name: Name = ""
    media_type: Literal["text", "shape", "image", "video", "audio", "group"]
    start_ms: Time
    duration_ms: Duration
    parent_id: Name | None = None
    opacity: Part = 1
    transform: Transform = Transform()
    animations: list[Animation] = Field([], max_length=1000)
    transition_in: Transition | None = None
    text_style: TextStyle | None = None
    shape_style: ShapeStyle | None = None
    current_asset_id: Any = None
    """Any ref, until the timeline is saved."""
    box: Box = Box()
    in_point_ms: float = Field(0, ge=0)
    volume_db: float = Field(0, ge=-120, le=60)
    muted: bool = False
    fade_in_ms: Time = 0
    fade_out_ms: Time = 0

    @property
    def end_ms(self) -> float:
        return self.start_ms + self.duration_ms

    @property
    def label(self) -> str:
        return _label(self.media_type, self.name or self.id)

    def gives_way_to(self, new: Clip) -> bool:
        return self.track_id == new.track_id and self.start_ms <= new.start_ms < self.end_ms

    @model_validator(mode="after")
    def _check(self) -> Self:
        for key in sorted({*_CONTENT_KEYS.values()}):
            if (needed := _CONTENT_KEYS.get(self.media_type) == key) == (getattr(self, key) is None):
                raise ValueError(f"It {'needs' if needed else 'takes no'} {to_camel(key)}.")
        if self.end_ms > MAX_MS:
            raise ValueError("A timeline may last at most an hour.")
        if self.transition_in and self.parent_id is not None:
            raise ValueError("transitionIn is not supported inside a group.")
        return self


class Track(_Record):
    id: Name
    name: Name = ""
    type: Literal["video", "audio", "overlay"]
    index: int = 0
    """The lowest is drawn on top. Within a track, a later clip is."""


class Marker(_Record):
    id: Name
    time_ms: Time
    label: Name = ""


class Timeline(_Record):
    width: int = Field(1920, ge=2, le=4096)
    height: int = Field(1080, ge=2, le=4096)
    fps: float = Field(30, ge=1, le=120)
    tracks: list[Track] = Field(max_length=MOST_CLIPS)
    clips: list[Clip] = Field(min_length=1, max_length=MOST_CLIPS)
    markers: list[Marker] = Field([], max_length=MOST_CLIPS)

    @property
    def duration_ms(self) -> float:
        return max(clip.end_ms for clip in self.clips if clip.parent_id is None)

    def record(self) -> Json:
        return self.model_dump(by_alias=True, exclude_unset=True) | self.model_dump(include={"width", "height", "fps"})

    def children(self) -> dict[str | None, list[Clip]]:
        """By their parent's id, from the lowest to the uppermost."""
        heights = {track.id: -track.index for track in self.tracks}
        found: dict[str | None, list[Clip]] = {}
        for clip in sorted(self.clips, key=lambda clip: heights[clip.track_id]):
            found.setdefault(clip.parent_id, []).append(clip)
        return found

    def crossings(self) -> list[tuple[Clip, float, list[Clip]]]:
        """Each clip that fades in, how long that takes, and the clips of its track that it takes over from."""
        tops = self.children()[None]
        return [
            (new, new.transition_in.duration_ms, [old for old in tops[:index] if old.gives_way_to(new)])
            for index, new in enumerate(tops)
            if new.transition_in
        ]

    @model_validator(mode="after")
    def _check(self) -> Self:
        tracks, ids = {track.id for track in self.tracks}, set[str]()
        depths: dict[str | None, int] = {None: 0}
        for clip in self.clips:
            if clip.id in ids:
                raise ValueError(f"Two clips have the id {clip.id!r}.")
            if clip.track_id not in tracks:
                raise ValueError(f"{clip.label} is on the track {clip.track_id!r}, which does not exist.")
            if clip.parent_id not in depths:
                raise ValueError(f"{clip.label} has the parent {clip.parent_id!r}, which is not an earlier group.")
            if depths[clip.parent_id] > MAX_DEPTH:
                raise ValueError(f"{clip.label} is inside more than {MAX_DEPTH} groups.")
            ids.add(clip.id)
            if clip.media_type == "group":
                depths[clip.id] = depths[clip.parent_id] + 1
        fades = sorted((clip.start_ms, clip.transition_in.duration_ms) for clip in self.clips if clip.transition_in)
        if any(start + length > following + 0.01 for (start, length), (following, _) in pairwise(fades)):
            raise ValueError("Two transitions at the same time are not supported.")
        return self


def _label(kind: object, name: object) -> str:
    return f"The {kind if isinstance(kind, str) else 'clip'} {brief(name)}"


def read(record: Json) -> Timeline:
    try:
        return Timeline.model_validate(record)
    except ValidationError as errors:
        error = errors.errors()[0]
    path, subject = error["loc"], "The timeline"
    if len(path) > 1 and path[0] == "clips" and isinstance(clip := record["clips"][path[1]], dict):
        path, subject = path[2:], _label(clip.get("mediaType"), clip.get("name") or clip.get("id"))
    key = next((step for step in reversed(path) if isinstance(step, str)), "a clip")
    reason = {
        "value_error": error["msg"].removeprefix("Value error, "),
        "extra_forbidden": f"{key} is not supported.",
        "too_long": f"Size limit: too many {key}. {error['msg']}.",
        "missing": f"It needs {key}.",
    }.get(error["type"], f"{key} cannot be {brief(error['input'])}. {error['msg'].replace('Input', 'It')}.")
    raise NodetoolError(f"{subject}: {reason}")
