"""Decoding and encoding audio. Every operation sees floats from -1 to 1, by frame and channel."""

import hashlib
import io
import wave
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..core.errors import NodetoolError
from ..core.refs import AudioRef
from .containers import opened, pyav
from .content import Content, Decoded
from .refs import content_of, holding

Floats = NDArray[np.float32]

MAX_MEGASAMPLES = 350
"""An hour of stereo at 48 kHz."""

_MOST_CHANNELS = 8
_RATES = range(1000, 768_001)
_ENCODERS = {".mp3": ("mp3", "mp3"), ".flac": ("flac", "flac"), ".ogg": ("ogg", "libopus"), ".m4a": ("ipod", "aac")}


class Sound(NamedTuple):
    samples: Floats
    rate: int

    @property
    def seconds(self) -> float:
        return len(self.samples) / self.rate

    @property
    def channels(self) -> int:
        return int(self.samples.shape[1])


def peak(samples: Floats) -> float:
    return float(max(samples.max(initial=0), -samples.min(initial=0)))


def unclipped(samples: Floats, rate: int) -> Sound:
    """What would pass full scale is lowered as a whole, because clipping would distort it."""
    return Sound((samples / max(1, peak(samples))).astype(np.float32, copy=False), rate)


class Samples(Decoded):
    mime = "audio/wav"

    def __init__(self, sound: Sound) -> None:
        self.sound, self.memory = sound, sound.samples.nbytes

    def encode(self) -> bytes:
        with wave.open(file := io.BytesIO(), "wb") as writer:
            writer.setparams((self.sound.channels, 2, self.sound.rate, 0, "NONE", ""))
            writer.writeframes(
                (unclipped(*self.sound).samples * 32768).round().clip(-32768, 32767).astype("<i2").tobytes()
            )
        return file.getvalue()

    def identity(self) -> Any:
        return self.sound.rate, self.sound.channels, hashlib.sha256(self.sound.samples.tobytes()).digest()

    def __reduce__(self) -> Any:
        return Samples, (self.sound,)

    def __str__(self) -> str:
        return f"{self.sound.seconds:.2f} s at {self.sound.rate:,} Hz"


def audio_ref(sound: Sound) -> AudioRef:
    """A ref that holds these samples, which nobody may change afterwards."""
    ref: AudioRef = holding("audio", Samples(Sound(sound.samples.astype(np.float32, copy=False), sound.rate)))
    return ref


def check_length(frames: float, channels: int) -> None:
    """Call it before making a sound of this length."""
    if frames * channels > MAX_MEGASAMPLES * 1e6:
        raise NodetoolError(f"Size limit: the audio has more than {MAX_MEGASAMPLES} million samples.")


def sound_of(value: Any, rate: int | None = None, channels: int | None = None) -> Sound:
    """The samples of audio, or of a video's soundtrack. They may be shared, so copy them before changing them."""
    content = content_of(value)
    if isinstance(content, Samples):
        return converted(content.sound, rate or content.sound.rate, channels or content.sound.channels)
    with opened(content) as container:
        stream = _stream_in(container)
        own_rate, own_channels = stream.codec_context.rate, stream.codec_context.channels
        check_length((container.duration or 0) / 1e6 * own_rate, own_channels)
        samples = _resampled(container.decode(stream), own_rate, stream.codec_context.layout)
    return converted(Sound(samples, own_rate), rate or own_rate, channels or own_channels)


def sounds_of(values: Iterable[Any]) -> list[Sound]:
    """The limit holds for all of them together."""
    found: list[Sound] = []
    for value in values:
        found.append(sound_of(value))
        check_length(sum(sound.samples.size for sound in found), 1)
    return found


def _stream_in(container: Any) -> Any:
    if not container.streams.audio or not container.streams.audio[0].codec_context:
        raise NodetoolError("It has no sound.")
    stream = container.streams.audio[0]
    codec = stream.codec_context
    if codec.rate not in _RATES or not 0 < codec.channels <= _MOST_CHANNELS:
        raise NodetoolError(f"Audio of {codec.channels} channels at {codec.rate:,} Hz cannot be read.")
    return stream


def info_of(value: Any) -> tuple[float, int, int]:
    """Seconds, rate and channels, from the header where it tells."""
    content = content_of(value)
    if not isinstance(content, Samples):
        with opened(content) as container:
            if (stream := _stream_in(container)).duration:
                codec = stream.codec_context
                return float(stream.duration * stream.time_base), codec.rate, codec.channels
    sound = sound_of(content)
    return sound.seconds, sound.rate, sound.channels


def _resampled(frames: Iterator[Any], rate: int, layout: Any) -> Floats:
    resampler, channels = pyav().AudioResampler("flt", layout, rate), pyav().AudioLayout(layout).nb_channels
    pieces, count = [np.zeros((0, channels), np.float32)], 0
    while True:
        for piece in resampler.resample(frame := next(frames, None)):
            check_length(count := count + piece.samples, channels)  # A header may understate the length.
            pieces.append(piece.to_ndarray().reshape(-1, channels))
        if frame is None:
            return np.concatenate(pieces)


def layout_of(channels: int) -> str:
    return f"{channels}c"


def frames_of(sound: Sound, length: int = 16384) -> Iterator[Any]:
    """As PyAV's frames."""
    for start in range(0, len(sound.samples), length):
        piece = np.ascontiguousarray(sound.samples[start : start + length], np.float32).reshape(1, -1)
        frame = pyav().AudioFrame.from_ndarray(piece, "flt", layout_of(sound.channels))
        frame.sample_rate, frame.pts = sound.rate, start
        yield frame


def converted(sound: Sound, rate: int, channels: int) -> Sound:
    check_length(sound.seconds * rate, channels)
    # FFmpeg would change the level on the way to or from one channel.
    if channels == 1 < sound.channels:
        sound = Sound(sound.samples.mean(axis=1, keepdims=True), sound.rate)
    elif sound.channels == 1 < channels:
        sound = Sound(sound.samples.repeat(channels, axis=1), sound.rate)
    if (sound.rate, sound.channels) == (rate, channels):
        return sound
    return Sound(_resampled(frames_of(sound), rate, layout_of(channels)), rate)


def encoded(content: Content, suffix: str) -> bytes:
    sound = sound_of(content)
    if suffix == ".wav":
        return Samples(sound).read()
    if suffix not in _ENCODERS:
        raise NodetoolError(f"Audio is saved as .wav, {', '.join(_ENCODERS)}, not as {suffix or 'a bare name'}.")
    format, codec = _ENCODERS[suffix]
    rates = pyav().Codec(codec, "w").audio_rates or [sound.rate]
    with pyav().open(file := io.BytesIO(), "w", format) as container:
        layout = layout_of(sound.channels if codec == "flac" else min(sound.channels, 2))
        stream = container.add_stream(codec, sound.rate if sound.rate in rates else 48000, layout=layout)
        for frame in (*frames_of(unclipped(*sound)), None):
            container.mux(stream.encode(frame))
    return file.getvalue()


class RatedArray(np.ndarray[Any, Any]):
    """Samples that keep their `rate` through arithmetic and slicing, so that a function can return them as audio."""

    rate: int | None

    def __array_finalize__(self, source: Any) -> None:
        self.rate = getattr(source, "rate", None)

    def __array_wrap__(self, array: Any, *details: Any) -> Any:
        return array[()] if array.ndim == 0 else super().__array_wrap__(array, *details)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return rated, (np.asarray(self), self.rate)


def rated(samples: Any, rate: int | None) -> RatedArray:
    array: RatedArray = samples.view(RatedArray)
    array.rate = rate
    return array


def from_array(array: Any, rate: int | None) -> Sound:
    """Floats from -1 to 1, or 16-bit whole numbers, by frame and channel."""
    rate = rate or getattr(array, "rate", None)
    if rate not in _RATES:
        raise NodetoolError("An array of samples needs its rate. Give nt.AudioRef.of(samples, rate=16000).")
    array = np.asarray(array)
    array = array[:, None] if array.ndim == 1 else array
    if array.ndim != 2 or not 0 < array.shape[1] <= _MOST_CHANNELS:
        raise NodetoolError(f"Audio is an array by frame and channel, not one of shape {array.shape}.")
    if (array.dtype.kind != "f" and array.dtype != "int16") or not np.isfinite(array).all():
        raise NodetoolError("Samples are finite floats from -1 to 1, or int16.")
    check_length(*array.shape)
    return Sound((array / 32768 if array.dtype == "int16" else array).astype(np.float32), int(rate or 0))
