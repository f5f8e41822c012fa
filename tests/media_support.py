"""Pictures, sounds and clips whose content the tests know. Results are read with Pillow, `wave` and PyAV directly."""

import io
import wave

import av
import numpy as np
from PIL import Image

import nodetool_jupyter as nt

RED, GREEN, BLUE, WHITE = (255, 0, 0), (0, 255, 0), (0, 0, 255), (255, 255, 255)
RATE = 16000


def quarters(width=40, height=20):
    """Red and green above, blue and white below."""
    return Image.fromarray(np.uint8([[RED, GREEN], [BLUE, WHITE]])).resize((width, height), Image.Resampling.NEAREST)


def flat(colour, size=(8, 8)):
    return Image.new("RGBA" if len(colour) == 4 else "RGB", size, colour)


def encoded(image, format="PNG", **options):
    image.save(file := io.BytesIO(), format, **options)
    return file.getvalue()


def opened(ref):
    return Image.open(io.BytesIO(ref if isinstance(ref, bytes) else nt.ImageRef.of(ref).to_bytes()))


def corners(image):
    """Each corner's nearest pure colour, in reading order."""
    pixels = np.asarray(image.convert("RGB"))[np.ix_([1, -2], [1, -2])].reshape(4, 3)
    return [tuple(255 * int(level > 127) for level in pixel) for pixel in pixels]


def tone(hertz=440, seconds=1.0, level=0.5, rate=RATE):
    return level * np.sin(2 * np.pi * hertz * np.arange(round(seconds * rate)) / rate)


def wav(samples, rate=RATE):
    with wave.open(file := io.BytesIO(), "wb") as writer:
        writer.setparams((1 if samples.ndim == 1 else samples.shape[1], 2, rate, 0, "NONE", ""))
        writer.writeframes((samples * 32767).round().astype("<i2").tobytes())
    return file.getvalue()


def heard(ref):
    """The first channel's samples, and the rate."""
    with wave.open(io.BytesIO(nt.AudioRef.of(ref).to_bytes())) as reader:
        samples = np.frombuffer(reader.readframes(reader.getnframes()), "<i2") / 32768
        return samples[:: reader.getnchannels()], reader.getframerate()


def level_at(hertz, samples, rate=RATE):
    return abs(np.mean(2 * samples * np.exp(2j * np.pi * hertz * np.arange(len(samples)) / rate)))


def movie(images, fps=10, sound=None, format="mp4", codec="libx264", rotation=0):
    with av.open(file := io.BytesIO(), "w", format) as container:
        stream = container.add_stream(codec, fps, {"crf": "10"})
        stream.codec_context.width, stream.codec_context.height = images[0].size
        if rotation:
            stream.set_display_rotation(rotation)
        if sound is not None:
            track = container.add_stream("aac", RATE, layout="mono")
            frame = av.AudioFrame.from_ndarray(np.float32([sound]), "flt", "mono")
            frame.sample_rate, frame.pts = RATE, 0
            container.mux(track.encode(frame) + track.encode(None))
        for image in images:
            container.mux(stream.encode(av.VideoFrame.from_image(image)))
        container.mux(stream.encode(None))
    return file.getvalue()


def counting(frames=20, **options):
    """Frame n is a grey of 10 n."""
    return movie([flat((10 * n,) * 3, (32, 16)) for n in range(frames)], **options)


def watched(ref):
    """Its frames as arrays, its sound at `RATE` or None, and its rate of frames."""
    content = nt.VideoRef.of(ref).to_bytes()
    with av.open(io.BytesIO(content)) as container:
        frames = [frame.to_ndarray(format="rgb24", threads=1) for frame in container.decode(video=0)]
        fps, has_sound = container.streams.video[0].average_rate, bool(container.streams.audio)
    if not has_sound:
        return frames, None, fps
    with av.open(io.BytesIO(content)) as container:
        resampler = av.AudioResampler("flt", "mono", RATE)
        pieces = [piece for frame in container.decode(audio=0) for piece in resampler.resample(frame)]
    return frames, np.concatenate([piece.to_ndarray()[0] for piece in pieces]), fps


def numbers(frames):
    return [round(frame.mean() / 10) for frame in frames]


def run_node(kind, **values):
    """Media is given at run time, through inputs."""
    wf, given = nt.Workflow(), {}
    for name, value in values.items():
        if isinstance(value, bytes | Image.Image | nt.ImageRef | nt.AudioRef | nt.VideoRef):
            given[name], values[name] = value, wf.add("notebook.input.ObjectInput", f"in_{name}", name=name)
    wf.add(kind, "node", **values)
    return wf.run(given)["node"]
