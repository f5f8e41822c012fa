"""HDR video, multi-page TIFFs and missing glyphs: content that a conversion could lose silently."""

import io

import av
import numpy as np
import pytest
from PIL import TiffImagePlugin

import nodetool_jupyter as nt

from .media_support import BLUE, RED, encoded, flat, opened, run_node

PQ, HLG, BT709, BT2020 = 16, 18, 1, 9


def encode_video(signal, transfer_function):
    with av.open(file := io.BytesIO(), "w", "matroska") as container:
        stream = container.add_stream("ffv1", 10)
        codec = stream.codec_context
        codec.width, codec.height, codec.pix_fmt = 16, 16, "yuv420p10le"
        codec.color_trc, codec.color_primaries, codec.colorspace = transfer_function, BT2020, BT2020
        frame = av.VideoFrame.from_ndarray(np.full((16, 16, 3), np.multiply(signal, 255).round(), np.uint8), "rgb24")
        frame = frame.reformat(format=codec.pix_fmt, dst_colorspace="BT2020", dst_color_range="MPEG")
        container.mux(stream.encode(frame) + stream.encode(None))
    return file.getvalue()


# A signal of 38% is 26 nits in both systems, which is 100 in sRGB with a white of 203 nits. The colored signals
# encode sRGB's (180, 60, 60).
@pytest.mark.parametrize(
    ("transfer_function", "signal", "expected"),
    [
        (PQ, (0.38, 0.38, 0.38), (100, 100, 100)),
        (HLG, (0.38, 0.38, 0.38), (100, 100, 100)),
        (PQ, (0.461, 0.332, 0.305), (180, 60, 60)),
        (HLG, (0.571, 0.286, 0.240), (180, 60, 60)),
        (PQ, (1, 1, 1), (255, 255, 255)),
        (BT709, (0.6, 0.4, 0.2), (153, 102, 51)),
    ],
)
def test_hdr_frame_is_tone_mapped(transfer_function, signal, expected):
    video = nt.VideoRef.of(encode_video(signal, transfer_function))
    frame = opened(run_node("nodetool.video.ExtractFrame", video=video))
    assert frame.getpixel((8, 8)) == pytest.approx(expected, abs=6)


def test_multipage_tiff_is_refused():
    with pytest.raises(nt.NodetoolError, match="has 2 pages"):
        nt.ImageRef.of(encoded(flat(RED), "TIFF", save_all=True, append_images=[flat(BLUE)])).to_pil()


def test_tiff_thumbnail_is_not_a_page():
    with TiffImagePlugin.AppendingTiffWriter(file := io.BytesIO()) as writer:
        for subfile_type, image in enumerate([flat(RED), flat(BLUE, (2, 2))]):
            image.save(writer, "TIFF", tiffinfo={254: subfile_type})
            writer.newFrame()
    assert nt.ImageRef.of(file.getvalue()).to_pil().getpixel((7, 7)) == RED


@pytest.mark.parametrize(("text", "warning_count"), [("a", 0), ("a\U00013000", 1)])
def test_canvas_warns_of_a_missing_glyph(text, warning_count):
    code = """const inner = createCanvas(20, 20), outer = createCanvas(20, 20);
        inner.getContext("2d").fillText(inputs.text, 0, 10);
        outer.getContext("2d").drawImage(inner, 0, 0);
        await output("png", await outer.toBytes());"""
    result = nt.jsscripts.run_code(code, {"text": text})
    assert result.ok, result.error
    assert ["has no" in line for line in result.logs] == [True] * warning_count
