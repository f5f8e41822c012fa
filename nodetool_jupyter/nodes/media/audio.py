"""Nodes that change audio."""

from collections.abc import Callable
from typing import Any

from ...core.refs import AudioRef
from ...graph.nodetypes import PURE
from ..signatures import Family, Setting
from .lazy import effects, mixing, sounds

TYPES = Family("Audio", habits=PURE)


def _changed(audio: AudioRef, change: Callable[..., Any], *values: Any) -> AudioRef:
    return sounds.audio_ref(change(sounds.sound_of(audio), *values))


@TYPES("nodetool.audio.Normalize")
def _normalize(audio: AudioRef) -> AudioRef:
    """Brings the peak to full scale."""
    return _changed(audio, mixing.normalised)


@TYPES("nodetool.audio.Trim", title="Trim audio")
def _trim(audio: AudioRef, start: Setting[float] = 0, end: Setting[float] = 0) -> AudioRef:
    """Keeps from start to end, in seconds. An end of 0 is the finish."""
    return _changed(audio, mixing.trimmed, start, end or None)


@TYPES("nodetool.audio.FadeIn")
def _fade_in(audio: AudioRef, duration: Setting[float] = 1) -> AudioRef:
    """Rises from silence over so many seconds."""
    return _changed(audio, mixing.faded_in, duration)


@TYPES("nodetool.audio.FadeOut")
def _fade_out(audio: AudioRef, duration: Setting[float] = 1) -> AudioRef:
    """Falls to silence over so many seconds."""
    return _changed(audio, mixing.faded_out, duration)


@TYPES("lib.audio.Reverb")
def _reverb(
    audio: AudioRef,
    room_scale: Setting[float] = 0.5,
    damping: Setting[float] = 0.5,
    wet_level: Setting[float] = 0.15,
    dry_level: Setting[float] = 0.5,
) -> AudioRef:
    """Adds the sound of a room. Each setting runs from 0 to 1."""
    return _changed(audio, effects.reverberated, room_scale, damping, wet_level, dry_level)


@TYPES("lib.audio.NoiseGate")
def _noise_gate(
    audio: AudioRef, threshold_db: Setting[float] = -50, attack_ms: Setting[float] = 1, release_ms: Setting[float] = 100
) -> AudioRef:
    """Mutes stretches that are quieter than the threshold."""
    return _changed(audio, effects.gated, threshold_db, attack_ms, release_ms)


@TYPES("lib.audio.HighPassFilter")
def _high_pass(audio: AudioRef, cutoff_frequency_hz: Setting[float] = 80) -> AudioRef:
    """Removes what is below a frequency, by 12 dB an octave."""
    return _changed(audio, effects.high_passed, cutoff_frequency_hz)


@TYPES("lib.audio.Compress")
def _compress(
    audio: AudioRef,
    threshold: Setting[float] = -20,
    ratio: Setting[float] = 4,
    attack: Setting[float] = 5,
    release: Setting[float] = 50,
    auto_gain: Setting[bool] = False,
) -> AudioRef:
    """Lowers what is above the threshold, in dB. Times are in ms, and auto_gain brings the peak back."""
    return _changed(audio, effects.compressed, threshold, ratio, attack, release, auto_gain)


@TYPES("lib.audio.Limiter")
def _limiter(
    audio: AudioRef,
    threshold_db: Setting[float] = -2,
    release_ms: Setting[float] = 250,
    auto_gain: Setting[bool] = False,
) -> AudioRef:
    """Keeps every peak at or below the threshold. auto_gain raises quieter audio to it."""
    return _changed(audio, effects.limited, threshold_db, release_ms, auto_gain)
