"""Filters, dynamics and reverb. Each keeps the sound's length."""

import math
from typing import Any

import numpy as np

from ..core.extras import require
from .checks import within
from .sounds import Floats, Sound, peak, unclipped

# Long enough to bridge the zero crossings of a low note.
_HOLD_STEPS = 15
_DAMPED_FROM_HZ = 2000


def high_passed(sound: Sound, hertz: float) -> Sound:
    signal = require("scipy.signal", "media")
    cutoff = within("cutoff_frequency_hz", hertz, 1, sound.rate / 2 - 1)
    sections = signal.butter(2, cutoff, "highpass", fs=sound.rate, output="sos")
    return unclipped(signal.sosfilt(sections, sound.samples, axis=0), sound.rate) if len(sound.samples) else sound


def reverberated(sound: Sound, room: float, damping: float, wet: float, dry: float) -> Sound:
    """The room's answer to a click is noise that dies away, its highs sooner. The noise is always the same."""
    signal = require("scipy.signal", "media")
    for name, value in {"room_scale": room, "damping": damping, "wet_level": wet, "dry_level": dry}.items():
        within(name, value, 0, 1)
    seconds = 0.2 + 3.8 * room**2
    times = np.arange(round(seconds * sound.rate))[:, None] / sound.rate
    noise = np.random.default_rng(0).standard_normal((len(times), sound.channels)) * (times > 0.01)
    cutoff = min(_DAMPED_FROM_HZ, sound.rate / 4)
    lows = signal.sosfilt(signal.butter(1, cutoff, fs=sound.rate, output="sos"), noise, axis=0)
    decay = 1e-3 ** (times / seconds)
    answer = (lows * decay + (noise - lows) * decay ** (1 + 6 * damping)) / np.sqrt((decay**2).sum())
    echo = signal.oaconvolve(sound.samples, answer.astype(np.float32), axes=0)[: len(sound.samples)]
    return unclipped(dry * sound.samples + wet * echo.reshape(sound.samples.shape), sound.rate)


class _Dynamics:
    """A gain that follows the level, in steps of about a millisecond. All channels share it."""

    def __init__(self, sound: Sound, hold: int) -> None:
        self._sound, self._step = sound, max(1, sound.rate // 1000)
        loudest = np.abs(sound.samples).max(axis=1)
        peaks = np.pad(loudest, (0, self._step - len(loudest) % self._step)).reshape(-1, self._step).max(axis=1)
        # It looks one step ahead, so the gain is in place before a peak arrives.
        held = np.lib.stride_tricks.sliding_window_view(np.pad(peaks, (hold, 1)), hold + 2).max(axis=1)
        self.decibels = 20 * np.log10(np.maximum(held, 1e-9))

    def apply(self, wanted: Any, falling_ms: float, rising_ms: float) -> Floats:
        step_ms = 1000 * self._step / self._sound.rate
        falling, rising = (math.exp(-step_ms / ms) if ms else 0 for ms in (falling_ms, rising_ms))
        gains, gain = [], float(wanted[0])
        for target in wanted.tolist():
            gains.append(gain := target + (gain - target) * (falling if target < gain else rising))
        steps = np.array([*gains, gain], np.float32)
        curve = steps[:-1, None] + np.diff(steps)[:, None] * np.linspace(0, 1, self._step, False, dtype=np.float32)
        result: Floats = self._sound.samples * curve.reshape(-1, 1)[: len(self._sound.samples)]
        return result


def gated(sound: Sound, threshold_db: float, attack_ms: float, release_ms: float) -> Sound:
    dynamics = _Dynamics(sound, _HOLD_STEPS)
    is_open = dynamics.decibels >= within("threshold_db", threshold_db, -150, 0)
    times = within("release_ms", release_ms, 0), within("attack_ms", attack_ms, 0)
    return Sound(dynamics.apply(is_open.astype(float), *times), sound.rate)


def compressed(sound: Sound, threshold: float, ratio: float, attack: float, release: float, make_up: bool) -> Sound:
    """With `make_up`, the peak is as high afterwards as it was."""
    dynamics = _Dynamics(sound, _HOLD_STEPS)
    excess = np.maximum(0, dynamics.decibels - within("threshold", threshold, -150, 0))
    wanted = 10 ** (-excess * (1 - 1 / within("ratio", ratio, 1)) / 20)
    samples = dynamics.apply(wanted, within("attack", attack, 0), within("release", release, 0))
    return _at_peak(samples, sound.rate, peak(sound.samples) if make_up else None)


def limited(sound: Sound, threshold_db: float, release_ms: float, make_up: bool) -> Sound:
    """No sample passes the threshold. With `make_up`, the peak is raised to it."""
    dynamics = _Dynamics(sound, 1)
    wanted = 10 ** (np.minimum(0, within("threshold_db", threshold_db, -150, 0) - dynamics.decibels) / 20)
    samples = dynamics.apply(wanted, 0, within("release_ms", release_ms, 0))
    return _at_peak(samples, sound.rate, 10 ** (threshold_db / 20) if make_up else None)


def _at_peak(samples: Floats, rate: int, level: float | None) -> Sound:
    return Sound(samples if level is None else samples * np.float32(level / (peak(samples) or 1)), rate)
