"""A timeline's soundtrack."""

from collections.abc import Iterator

import numpy as np

from .. import mixing, movies
from ..checks import advance
from ..sounds import Sound, check_length, sound_of
from .document import Clip, Timeline
from .sources import about, asset_of

Ramp = tuple[tuple[float, float], tuple[int, int]]
"""Two times in milliseconds, and the level at each."""


def _audible(timeline: Timeline) -> Iterator[tuple[Clip, float, float, list[Ramp]]]:
    """Each clip with sound, from when to when its groups let it play, and the crossfades that it is part of."""
    ramps: dict[str, list[Ramp]] = {}
    for new, length, olds in timeline.crossings():
        for clip, levels in ((new, (0, 1)), *((old, (1, 0)) for old in olds)):
            ramps.setdefault(clip.id, []).append(((new.start_ms, new.start_ms + length), levels))
    spans: dict[str | None, tuple[float, float, list[Ramp]]] = {None: (0, timeline.duration_ms, [])}
    for clip in timeline.clips:
        start, end, outer = spans[clip.parent_id]
        spans[clip.id] = max(start, clip.start_ms), min(end, clip.end_ms), outer + ramps.get(clip.id, [])
        if clip.media_type in ("audio", "video") and not clip.muted:
            yield clip, *spans[clip.id]


def _decoded(clip: Clip) -> Sound | None:
    with about(clip):
        content = asset_of(clip)
        return sound_of(content) if clip.media_type == "audio" else movies.soundtrack(movies.clip_of(content))


def soundtrack(timeline: Timeline, seconds: float) -> Sound | None:
    parts: list[tuple[float, Sound]] = []
    source, whole, held = None, None, 0
    for clip, start, end, ramps in sorted(_audible(timeline), key=lambda found: str(found[0].current_asset_id)):
        advance()
        if source != (clip.media_type, clip.current_asset_id):
            source, whole = (clip.media_type, clip.current_asset_id), _decoded(clip)
        skipped = (clip.in_point_ms + start - clip.start_ms) / 1000
        if whole is None or (length := min((end - start) / 1000, whole.seconds - skipped)) <= 0:
            continue
        part = mixing.amplified(mixing.window(whole, skipped, length), 10 ** (clip.volume_db / 20))
        part = mixing.faded_out(mixing.faded_in(part, clip.fade_in_ms / 1000), clip.fade_out_ms / 1000)
        for times, levels in ramps:
            part.samples[:] *= np.interp(start + np.arange(len(part.samples)) * 1000 / part.rate, times, levels)[
                :, None
            ]
        check_length(held := held + part.samples.size, 1)
        parts.append((start / 1000, part))
    return mixing.window(mixing.placed(parts), 0, seconds) if parts else None
