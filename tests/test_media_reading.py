"""Decoding what users really have, and refusing what is damaged, too large or leads elsewhere."""

import contextlib
import random
import struct
import zlib
from pathlib import Path

import pytest
from PIL import Image, ImageCms

import nodetool_jupyter as nt
from nodetool_jupyter.media import checks, fonts, pictures, refs, sounds, svg

from .media_support import (
    BLUE,
    GREEN,
    RED,
    WHITE,
    corners,
    encoded,
    flat,
    opened,
    quarters,
    run_node,
    tone,
    wav,
)

SCALE = "nodetool.image.Scale"


def test_a_phone_photo_is_upright_everywhere():
    exif = Image.Exif()
    exif[0x0112] = 6
    content = encoded(quarters(), "JPEG", exif=exif, quality=95)
    assert run_node("nodetool.image.GetMetadata", image=content) == {
        "format": "JPEG",
        "mode": "RGB",
        "width": 20,
        "height": 40,
        "channels": 3,
    }
    for result in (
        run_node(SCALE, image=content),
        run_node(SCALE, image=opened(content)),
        pictures.portable(content)[0],
    ):
        assert corners(opened(result)) == [BLUE, RED, WHITE, GREEN]
        assert not opened(result).getexif()


def palette_image():
    image = Image.new("P", (8, 8), 1)
    image.putpalette([*RED, *BLUE])
    return encoded(image, transparency=bytes([255, 128]))


@pytest.mark.parametrize(
    ("content", "pixel"),
    [
        (palette_image(), (*BLUE, 128)),
        (encoded(Image.new("CMYK", (8, 8), (0, 255, 255, 0)), "JPEG"), RED),
        (encoded(Image.new("I;16", (8, 8), 0x8080)), (128, 128, 128)),
        (encoded(Image.new("LA", (8, 8), (9, 77))), (9, 9, 9, 77)),
        (encoded(Image.new("1", (8, 8), 1), "TIFF"), WHITE),
    ],
    ids=["palette", "cmyk", "16 bits", "grey with alpha", "bilevel"],
)
def test_each_mode_comes_out_right(content, pixel):
    assert opened(run_node(SCALE, image=content)).getpixel((4, 4)) == pytest.approx(pixel, abs=1)


def test_a_colour_profile_is_applied():
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = profile.replace(b"rXYZ", b"?XYZ").replace(b"bXYZ", b"rXYZ").replace(b"?XYZ", b"bXYZ")
    swapped = swapped.replace("sRGB".encode("utf-16-be"), "odd ".encode("utf-16-be"))
    assert nt.ImageRef.of(encoded(flat(RED), icc_profile=swapped)).to_pil().getpixel((0, 0)) == BLUE


@pytest.mark.parametrize("side", [9000, 60_000])
def test_an_oversized_image_is_refused_from_its_header(side):
    header = b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0)
    small = encoded(flat(RED))
    with pytest.raises(nt.RunError, match="more than 80 megapixels"):
        run_node(SCALE, image=small[:12] + header + struct.pack(">I", zlib.crc32(header)) + small[33:])


def test_oversized_audio_is_refused_from_its_header(monkeypatch):
    monkeypatch.setattr(sounds, "MAX_MEGASAMPLES", 0.01)
    monkeypatch.setattr(sounds, "_resampled", None)
    with pytest.raises(nt.RunError, match="Size limit"):
        run_node("nodetool.audio.Normalize", audio=wav(tone()))


def test_a_playlist_does_not_lead_ffmpeg_to_another_file():
    Path("private.wav").write_bytes(wav(tone()))
    for text in (
        "ffconcat version 1.0\nfile private.wav\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\nprivate.wav\n",
    ):
        with pytest.raises(nt.RunError, match="not audio or video that can be read"):
            run_node("nodetool.audio.Normalize", audio=text.encode())


@pytest.mark.parametrize(
    "body",
    [
        '<image href="photo.png" width="9" height="9"/>',
        '<image xmlns:x="http://www.w3.org/1999/xlink" x:href="&#112;hoto.png"/>',
        '<filter id="f"><feImage href="#/../photo.png"/></filter>',
        '<image href="data:image/svg+xml;base64,AAAA"/>',
        '<image href="data:image/png;base64,%/../photo.png"/>',
        '<use href="other.svg#a"/>',
    ],
)
def test_an_svg_loads_no_file(body):
    quarters().save("photo.png")
    with pytest.raises(nt.NodetoolError, match="cannot load|base64"):
        svg.rasterised(f'<svg xmlns="http://www.w3.org/2000/svg">{body}</svg>'.encode())


def test_an_svg_defines_no_entity_and_keeps_to_the_size_limit():
    with pytest.raises(nt.NodetoolError, match="entities"):
        svg.rasterised(b'<!DOCTYPE svg [<!ENTITY a SYSTEM "photo.png">]><svg>&a;</svg>')
    with pytest.raises(nt.NodetoolError, match="megapixels"):
        svg.rasterised(b'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 1e6 1e6"/>')


@pytest.mark.parametrize(
    ("text", "levels"),
    [
        ("#f80", (255, 136, 0, 255)),
        ("#ff880080", (255, 136, 0, 128)),
        ("rgba(1, 2, 3, 0.5)", (1, 2, 3, 128)),
        ("rgb(100% 0 0 / 20%)", (255, 0, 0, 51)),
        ("hsl(-120deg, 100%, 50%)", (0, 0, 255, 255)),
        (" Teal", (0, 128, 128, 255)),
    ],
)
def test_colours_are_css(text, levels):
    assert checks.rgba(text) == levels


@pytest.mark.parametrize(
    ("parse", "sample"),
    [
        (checks.rgba, b"hsla(120, 50%, 25%, 0.5)"),
        (fonts.css_font, b"italic 600 12.5pt/2 'DejaVu Sans', serif"),
        (refs.read, b"data:text/plain;charset=utf-8;base64,aGVsbG8="),
        (refs.read, b"file://[a]/~b/%00.png"),
        (
            svg.rasterised,
            b'<svg xmlns="http://www.w3.org/2000/svg" width="9" viewBox="0 0 4 4"><path d="M0 0h3v3"/></svg>',
        ),
        (pictures.picture_of, encoded(quarters(8, 8))),
        (pictures.picture_of, encoded(quarters(8, 8), "JPEG")),
        (sounds.sound_of, wav(tone(seconds=0.002))),
    ],
    ids=["colour", "font", "data", "path", "svg", "png", "jpeg", "wav"],
)
def test_damaged_input_is_read_or_refused_with_our_own_error(parse, sample):
    chance, takes_text = random.Random(8), parse in (checks.rgba, fonts.css_font, refs.read)
    refused = 0
    for _ in range(150):
        damaged = bytearray(sample)
        for _ in range(chance.randint(1, 3)):
            damaged[at : at + chance.randint(0, 2)] = (
                [chance.choice([*sample, 0, 255])] if (at := chance.randrange(len(damaged))) else []
            )
        refused += 1
        with contextlib.suppress(nt.NodetoolError):
            parse(damaged.decode("latin-1") if takes_text else bytes(damaged))
            refused -= 1
    assert refused > 0


def test_a_tag_that_is_not_utf_8_does_not_keep_a_sound_from_being_read():
    plain, title = wav(tone()), "Café!".encode("latin-1") + b"\0"
    tags = b"INFOINAM" + struct.pack("<I", len(title)) + title
    body = plain[8:36] + b"LIST" + struct.pack("<I", len(tags)) + tags + plain[36:]
    tagged = b"RIFF" + struct.pack("<I", len(body)) + body
    assert (sounds.sound_of(tagged).samples == sounds.sound_of(plain).samples).all()
