"""Cutting, joining and levelling sounds. None of these changes the sound that it is given."""

from collections.abc import Sequence

import numpy as np

from ..core.errors import NodetoolError
from .checks import within
from .sounds import Sound, check_length, converted, peak, unclipped


def amplified(sound: Sound, gain: float) -> Sound:
    return Sound(sound.samples * np.float32(within("volume", gain, 0, 1000)), sound.rate)


def normalised(sound: Sound) -> Sound:
    return Sound(sound.samples / np.float32(peak(sound.samples) or 1), sound.rate)


def backwards(sound: Sound) -> Sound:
    return Sound(sound.samples[::-1], sound.rate)


def checked_span(start: float, end: float | None, seconds: float) -> tuple[float, float]:
    """An end beyond the finish is the finish."""
    if within("start", start, 0) >= seconds:
        raise NodetoolError(f"The start, {start:g} s, is not before the finish, at {seconds:.3f} s.")
    if end is not None and not end > start:
        raise NodetoolError(f"The end, {end:g} s, must come after the start, {start:g} s.")
    return start, seconds if end is None else min(end, seconds)


def trimmed(sound: Sound, start: float, end: float | None) -> Sound:
    start, end = checked_span(start, end, sound.seconds)
    return window(sound, start, end - start)


def window(sound: Sound, start: float, seconds: float) -> Sound:
    """Just so many seconds from `start`, which may be negative, with silence where the sound has none."""
    check_length(seconds * sound.rate, sound.channels)
    first, samples = round(start * sound.rate), np.zeros((round(seconds * sound.rate), sound.channels), np.float32)
    part = sound.samples[max(first, 0) : max(first + len(samples), 0)]
    samples[max(-first, 0) :][: len(part)] = part
    return Sound(samples, sound.rate)


def faded_in(sound: Sound, seconds: float) -> Sound:
    samples = sound.samples.copy()
    part = samples[: round(min(within("duration", seconds, 0), sound.seconds) * sound.rate)]
    part *= np.linspace(0, 1, len(part), endpoint=False, dtype=np.float32)[:, None]
    return Sound(samples, sound.rate)


def faded_out(sound: Sound, seconds: float) -> Sound:
    return backwards(faded_in(backwards(sound), seconds))


def repeated(sound: Sound, times: int) -> Sound:
    check_length(len(sound.samples) * within("loops", times, 1), sound.channels)
    return Sound(np.tile(sound.samples, (times, 1)), sound.rate)


def placed(sounds: Sequence[tuple[float, Sound]]) -> Sound:
    """The sum of sounds that each start at a time, at the highest rate and with the most channels among them."""
    if not sounds:
        raise NodetoolError("It needs at least one sound.")
    rate, channels = max(sound.rate for _, sound in sounds), max(sound.channels for _, sound in sounds)
    check_length(frames := max(round((start + sound.seconds) * rate) for start, sound in sounds), channels)
    total = np.zeros((frames, channels), np.float32)
    for start, sound in sounds:
        room, part = total[round(start * rate) :], converted(sound, rate, channels).samples
        room[: len(part)] += part[: len(room)]
    return unclipped(total, rate)


def mixed(sounds: Sequence[Sound]) -> Sound:
    return placed([(0, sound) for sound in sounds])


def joined(sounds: Sequence[Sound]) -> Sound:
    return placed(list(zip(np.cumsum([0, *(sound.seconds for sound in sounds)]).tolist(), sounds, strict=False)))
