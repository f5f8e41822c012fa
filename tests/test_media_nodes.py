"""The image, audio and video nodes, by the pixels and samples that they give."""

import base64
import colorsys
import gc
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import nodetool_jupyter as nt
from nodetool_jupyter.media import editing, movies
from nodetool_jupyter.nodes.media.video import TRANSITIONS

from .media_support import (
    BLUE,
    GREEN,
    RATE,
    RED,
    WHITE,
    corners,
    counting,
    encoded,
    flat,
    heard,
    level_at,
    movie,
    numbers,
    opened,
    quarters,
    run_node,
    tone,
    watched,
    wav,
)


def pixels(kind, **values):
    return np.asarray(opened(run_node(kind, **values))).astype(int)


@pytest.mark.parametrize(
    ("kind", "values", "size", "colours"),
    [
        ("Resize", {"width": 10, "height": 30}, (10, 30), [RED, GREEN, BLUE, WHITE]),
        ("Fit", {"width": 100, "height": 100}, (100, 50), [RED, GREEN, BLUE, WHITE]),
        ("Scale", {"scale": 0.5}, (20, 10), [RED, GREEN, BLUE, WHITE]),
        ("Crop", {"left": 20, "top": 0, "right": 40, "bottom": 20}, (20, 20), [GREEN, GREEN, WHITE, WHITE]),
        ("RotateAndFlip", {"angle": 90}, (20, 40), [BLUE, RED, WHITE, GREEN]),
        ("RotateAndFlip", {"angle": -90, "flip_horizontal": True}, (20, 40), [WHITE, GREEN, BLUE, RED]),
        ("RotateAndFlip", {"flip_vertical": True}, (40, 20), [BLUE, WHITE, RED, GREEN]),
    ],
)
def test_geometry(kind, values, size, colours):
    image = opened(run_node(f"nodetool.image.{kind}", image=quarters(), **values))
    assert (image.size, corners(image)) == (size, colours)


def test_a_slanted_image_has_transparent_corners_and_tiles_repeat_or_mirror():
    turned = pixels("nodetool.image.RotateAndFlip", image=flat(RED, (20, 20)), angle=45)
    assert (turned[0, 0, 3], *turned[14, 14]) == (0, *RED, 255)
    for wrap, row in enumerate([[RED, GREEN, GREEN, GREEN], [RED, GREEN, RED, GREEN], [RED, GREEN, GREEN, RED]]):
        assert [*map(tuple, pixels("lib.image.warp.Tile", image=quarters(), tiles_y=1, wrap=wrap)[2, 5::10])] == row


@pytest.mark.parametrize(
    ("kind", "values", "expected"),
    [
        ("color.BrightnessContrast", {"brightness": 0.2}, (251, 151, 101)),
        ("color.BrightnessContrast", {"contrast": 0.5}, (164, 114, 89)),
        ("color.HSB", {"hue": 120}, (50, 200, 100)),
        ("color.HSB", {"saturation": 0, "brightness": 0.5}, (100, 100, 100)),
        ("color.Invert", {}, (55, 155, 205)),
        ("color.Posterize", {"levels": 3}, (255, 128, 0)),
        ("color_grading.Exposure", {"exposure": -2.2}, (100, 50, 25)),
        ("color_grading.SaturationVibrance", {"saturation": -1}, (118, 118, 118)),
        ("color_grading.SaturationVibrance", {"vibrance": 1}, (234, 93, 22)),
        ("filter.ConvertToGrayscale", {}, (118, 118, 118)),
        ("filter.Threshold", {"threshold": 0.4}, WHITE),
        ("filter.Threshold", {"softness": 0}, (0, 0, 0)),
    ],
)
def test_a_colour_changes_and_its_transparency_stays(kind, values, expected):
    result = pixels(f"lib.image.{kind}", image=flat((200, 100, 50, 77)), **values)
    assert tuple(result[0, 0]) == pytest.approx((*expected, 77), abs=1)


NOISE = np.random.default_rng(1).integers(0, 256, (70, 16, 3), np.uint8)


@pytest.mark.parametrize(
    "kind", ["color.BrightnessContrast", "color.HSB", "color_grading.Exposure", "color_grading.SaturationVibrance"]
)
def test_neutral_settings_change_no_pixel(kind):
    assert (pixels(f"lib.image.{kind}", image=Image.fromarray(NOISE)) == NOISE).all()


def test_hsb_agrees_with_colorsys():
    hsv = (colorsys.rgb_to_hsv(*pixel) for pixel in NOISE.reshape(-1, 3) / 255)
    expected = [colorsys.hsv_to_rgb((h + 0.2) % 1, min(1, s * 1.3), v * 0.8) for h, s, v in hsv]
    result = pixels("lib.image.color.HSB", image=Image.fromarray(NOISE), hue=72, saturation=1.3, brightness=0.8)
    assert abs(result.reshape(-1, 3) - np.multiply(expected, 255)).max() < 0.51


def test_tone_controls_act_on_their_own_end_and_a_mask_limits_a_change():
    ramp = Image.fromarray(np.uint8([[60, 200]]))
    for name, end in {"shadows": 0, "blacks": 0, "highlights": 1, "whites": 1}.items():
        lift = pixels("lib.image.color_grading.Exposure", image=ramp, **{name: 1})[0, :, 0] - [60, 200]
        assert lift[end] > 2 * lift[1 - end] >= 0
    assert pixels("lib.image.enhance.AutoContrast", image=ramp)[0, :, 0].tolist() == [0, 255]
    mask = Image.fromarray(np.uint8([[255, 0]]))
    assert pixels("lib.image.color.Invert", image=ramp, mask=mask)[0, :, 0].tolist() == [195, 200]


def test_blur_softens_an_edge_and_sharpening_overshoots_it():
    step = Image.fromarray(np.uint8([[100] * 10 + [190] * 10] * 4))
    assert pixels("nodetool.image.Blur", image=step, blur_type="box", size=1)[0, 8:12, 0].tolist() == [
        100,
        130,
        160,
        190,
    ]
    dark, light = pixels("lib.image.filter.UnsharpMask", image=step)[0, 9:11, 0]
    assert dark < 90 < 200 < light
    half_hidden = Image.fromarray(np.uint8([[(*RED, 255)] * 10 + [(*GREEN, 0)] * 10] * 4))
    red, green, _, alpha = pixels("nodetool.image.Blur", image=half_hidden, size=3)[0, 10]
    assert (red, green, 50 < alpha < 128) == (255, 0, True)


def test_patterns():
    board = pixels("lib.image.draw.Checkerboard", width=4, height=2, cell_size=2, color_a="red")
    assert board[0].tolist() == [[*RED, 255]] * 2 + [[0, 0, 0, 255]] * 2
    assert pixels("lib.image.draw.LinearGradient", width=4, height=1)[0, :, 0].tolist() == [0, 85, 170, 255]
    down = pixels("lib.image.draw.LinearGradient", width=2, height=5, angle=90, midpoint=0.25)
    assert down[:, 1, 0].tolist() == [0, 128, 170, 212, 255]


@pytest.mark.parametrize(("align", "left"), [("left", 100), ("center", 72), ("right", 44)])
def test_text_lands_where_it_is_told(align, left):
    values = {"text": "HHH", "x": 100, "y": 10, "size": 25, "color": nt.Color(value="#0000ff"), "align": align}
    image = pixels("lib.image.draw.RenderText", image=flat(WHITE, (200, 60)), **values)
    rows, columns = np.nonzero(image[..., 0] < 100)
    assert (columns.min(), rows.min()) == pytest.approx((left + 2, 16), abs=5)
    assert (image[..., 2] == 255).all()


def test_a_font_that_is_missing_is_named(wf):
    wf.add("lib.image.draw.RenderText", image=flat(WHITE), text="a", font={"type": "font", "name": "No Such"})
    assert "'No Such' is not installed" in wf.run().notes[0]


def test_svg_elements_are_drawn_and_their_text_stays_text():
    picture = f"data:image/png;base64,{base64.b64encode(encoded(flat(BLUE))).decode()}"
    elements = [
        {"name": "g", "children": [{"name": "rect", "attributes": {"width": 10, "height": 10, "fill": "red"}}]},
        {"name": "image", "attributes": {"x": 10, "width": 10, "height": 10, "href": picture}},
        {"name": "text", "attributes": {"y": 18, "font-size": 8}, "content": "</text>&"},
    ]
    values = {"elements": elements, "width": 20, "height": 20, "viewBox": "0 0 20 20"}
    image = pixels("lib.svg.SVGToImage", scale=3, **values)
    assert (image.shape, *image[15, 15], *image[15, 45]) == ((60, 60, 4), *RED, 255, *BLUE, 255)
    assert image[35:, :, 3].max() > 200
    assert b"&lt;/text&gt;&amp;" in run_node("lib.svg.Document", **values).to_bytes()


def test_comparing_sees_one_pixel_and_a_size():
    other = quarters()
    other.putpixel((0, 0), (254, 0, 0))
    results = [run_node("nodetool.compare.CompareImages", image_a=quarters(), image_b=b) for b in (quarters(), other)]
    assert [(result["equal"], result["score"] == 1) for result in results] == [(True, True), (False, False)]
    assert run_node("nodetool.compare.CompareImages", image_a=flat(WHITE), image_b=flat((0, 0, 0)))["score"] == 0
    assert not run_node("nodetool.compare.CompareImages", image_a=flat(RED), image_b=flat(RED, (4, 4)))["equal"]


def test_a_folder_streams_its_images_and_gives_them_as_a_list(wf):
    Path("photos").mkdir()
    for name, colour in {"b.PNG": GREEN, "a.bmp": RED}.items():
        flat(colour).save(f"photos/{name}")
    Path("photos/notes.txt").write_text("no image")
    folder = wf.add("nodetool.image.LoadImageFolder", folder="photos")
    wf.add("nodetool.image.Scale", "each", image=folder["image"])
    wf.add("lib.grid.CombineImageGrid", "all", tiles=folder["images"])
    result = wf.run()
    assert [opened(ref).getpixel((0, 0)) for ref in result["each"]] == [RED, GREEN]
    assert corners(opened(result["all"])) == [RED, GREEN, RED, GREEN]


@pytest.mark.parametrize(
    ("kind", "values", "message"),
    [
        ("nodetool.image.Crop", {"image": quarters()}, "not inside the image of 40 × 20"),
        ("nodetool.image.Resize", {"image": quarters(), "width": 0}, "at least 1 × 1"),
        ("nodetool.image.Scale", {"image": quarters(), "scale": 1e5}, "more than 80 megapixels"),
        ("lib.image.color.Posterize", {"image": quarters(), "levels": 1}, "levels must be from 2 to 256"),
        ("lib.image.draw.Checkerboard", {"color_a": "reddish"}, "'reddish' is not a colour"),
        ("lib.svg.Document", {"elements": [{"name": "a><b"}]}, "not the name of an SVG element"),
        ("nodetool.audio.Trim", {"audio": wav(tone()), "start": 2}, "not before the finish"),
        ("nodetool.audio.Trim", {"audio": encoded(quarters())}, "not audio or video"),
        ("nodetool.video.ExtractAudio", {"video": counting()}, "has no sound"),
        ("nodetool.video.ExtractFrame", {"video": counting(), "time": 3}, "time must be from 0 to 2"),
        ("nodetool.video.Trim", {"video": wav(tone())}, "has no video"),
        ("nodetool.video.FrameToVideo", {"frame": []}, "at least one frame"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_is_refused_by_name(kind, values, message):
    with pytest.raises(nt.RunError, match=message):
        run_node(kind, **values)


def changed(kind, samples, **values):
    result, rate = heard(run_node(kind, audio=wav(samples), **values))
    assert rate == RATE
    return result


def test_trim_fades_and_normalize_give_the_expected_samples():
    ramp = np.linspace(0, 1, RATE // 2, endpoint=False)
    assert changed("nodetool.audio.Trim", tone(), start=0.25, end=0.5) == pytest.approx(tone()[4000:8000], abs=1e-4)
    assert changed("nodetool.audio.Normalize", tone()) == pytest.approx(tone(level=1), abs=1e-4)
    rising = np.r_[ramp, np.ones(RATE // 2)]
    assert changed("nodetool.audio.FadeIn", tone(), duration=0.5) == pytest.approx(tone() * rising, abs=1e-4)
    assert changed("nodetool.audio.FadeOut", tone(), duration=0.5) == pytest.approx(tone() * rising[::-1], abs=1e-4)
    assert not changed("nodetool.audio.Normalize", np.zeros(9)).any()


def test_the_high_pass_drops_lows_and_keeps_highs():
    result = changed("lib.audio.HighPassFilter", tone(50, level=0.4) + tone(2000, level=0.4), cutoff_frequency_hz=200)
    assert (level_at(50, result), level_at(2000, result)) == pytest.approx((0.4 / 16, 0.4), rel=0.03)


def test_dynamics_act_only_on_their_side_of_the_threshold():
    both = np.r_[tone(level=0.01), tone(level=0.8)]

    def levels(kind, **values):
        result = changed(f"lib.audio.{kind}", both, **values)
        return level_at(440, result[4000:12000]), level_at(440, result[20000:28000]), abs(result).max()

    assert levels("NoiseGate", threshold_db=-30)[:2] == pytest.approx((0, 0.8), abs=1e-3)
    # 0.8 is 18 dB above the threshold of 0.1, and a quarter of that is left.
    assert levels("Compress")[:2] == pytest.approx((0.01, 0.1 * 8**0.25), rel=0.01)
    assert levels("Limiter", threshold_db=-20) == pytest.approx((0.01, 0.1, 0.1), rel=0.005)
    assert levels("Limiter", threshold_db=-1, auto_gain=True)[2] == pytest.approx(0.891, abs=1e-3)


def test_reverb_leaves_a_tail_that_dies_away_and_is_longer_in_a_larger_room():
    click = np.r_[0.9, np.zeros(RATE)]
    small, large = (changed("lib.audio.Reverb", click, room_scale=room, wet_level=1) for room in (0.3, 0.9))
    assert (len(small), small[0]) == (len(click), pytest.approx(0.45, abs=1e-3))
    assert small[200:2000].std() > 10 * small[6000:].std()
    assert large[6000:].std() > 10 * small[6000:].std()


@pytest.mark.parametrize(
    "options", [{}, {"format": "webm", "codec": "libvpx-vp9"}, {"format": "avi"}, {"format": "mpegts"}], ids=str
)
def test_frames_are_found_by_time(options):
    video = counting(**options)
    stills = [pixels("nodetool.video.ExtractFrame", video=video, time=time) for time in (0, 0.3, 1.25, 2)]
    assert numbers(stills) == [0, 3, 12, 19]
    frames, sound, fps = watched(run_node("nodetool.video.Trim", video=video, start_time=0.7, end_time=1.2))
    assert (numbers(frames), sound, fps) == ([7, 8, 9, 10, 11], None, 10)


def test_the_sound_stays_in_step_with_the_picture():
    video = counting(sound=np.r_[tone(300), tone(900)])
    samples, _ = heard(run_node("nodetool.video.ExtractAudio", video=video))
    assert (len(samples), level_at(900, samples[RATE:])) == (2 * RATE, pytest.approx(0.5, abs=0.03))
    _, sound, _ = watched(run_node("nodetool.video.Trim", video=video, start_time=0.5, end_time=1.5))
    assert (level_at(300, sound[:8000]), level_at(900, sound[8000:RATE])) == pytest.approx((0.5, 0.5), abs=0.03)


@pytest.mark.parametrize(
    ("values", "count", "old", "new"),
    [({}, 10, 0, 0.4), ({"mix": True, "volume": 0.5}, 10, 0.5, 0.2), ({"output_length": "longest"}, 15, 0, 0.4)],
)
def test_audio_is_added(values, count, old, new):
    video, audio = counting(10, sound=tone(300)), wav(tone(900, 1.5, 0.4))
    frames, sound, _ = watched(run_node("nodetool.video.AddAudio", video=video, audio=audio, **values))
    assert numbers(frames) == [min(n, 9) for n in range(count)]
    assert len(sound) / RATE == pytest.approx(count / 10, abs=0.05)
    assert (level_at(300, sound[:RATE]), level_at(900, sound[:RATE])) == pytest.approx((old, new), abs=0.03)


def test_a_phone_video_is_upright_and_keeps_its_colours_through_several_steps():
    video = movie([quarters(64, 32)] * 2, rotation=-90)
    with_sound = run_node("nodetool.video.AddAudio", video=video, audio=wav(tone()))
    for one in (video, with_sound, run_node("nodetool.video.Trim", video=video)):
        assert corners(opened(run_node("nodetool.video.ExtractFrame", video=one))) == [BLUE, RED, WHITE, GREEN]
    video = movie([flat((200, 100, 50), (32, 32))])
    for _ in range(4):
        video = run_node("nodetool.video.Saturation", video=video)
    assert tuple(watched(video)[0][0][9, 9]) == pytest.approx((200, 100, 50), abs=3)
    grey = watched(run_node("nodetool.video.Saturation", video=video, saturation=0))[0][0]
    assert tuple(grey[9, 9]) == pytest.approx((118, 118, 118), abs=3)


def test_concat_fits_each_clip_to_the_first_and_keeps_its_sound_in_place():
    square = movie([flat(WHITE, (16, 16))] * 5, fps=5, sound=tone())
    frames, sound, fps = watched(run_node("nodetool.video.Concat", b=counting(5), a=square))
    assert (len(frames), numbers(frames[:5]), fps) == (15, [0, 1, 2, 3, 4], 10)
    assert (frames[9][8, 2].max() < 9, frames[9][8, 16].min() > 245) == (True, True)
    assert (level_at(440, sound[:8000]), level_at(440, sound[8000:24000])) == pytest.approx((0, 0.5), abs=0.03)


def test_a_transition_overlaps_two_clips():
    dark, light = (movie([flat((level,) * 3, (32, 16))] * 6) for level in (0, 200))
    frames = watched(run_node("nodetool.video.Transition", video_a=dark, video_b=light, duration=0.4))[0]
    assert numbers(frames) == [0, 0, 0, 5, 10, 15, 20, 20]
    for kind in TRANSITIONS:
        mixed = list(editing.crossed([(flat(RED), flat(BLUE))] * 4, kind, 4))
        assert len(mixed) == 4
        assert any(image != flat(RED) for image in mixed), kind


def test_frames_stream_through_python_and_few_are_alive_at_once(wf):
    most = []

    def negative(frame: nt.ImageRef) -> np.ndarray:
        return 250 - frame.to_array().clip(0, 250)

    def count(frame: nt.ImageRef) -> nt.ImageRef:
        most.append(sum(type(one).__name__ == "Pixels" for one in gc.get_objects()) if len(most) == 30 else 0)
        return frame

    video = movie([flat((10 * (n % 20),) * 3, (32, 16)) for n in range(200)], fps=25)
    source = wf.add("nodetool.video.ForEachFrame", video=video, start=2, end=190)
    last = wf.add(count, frame=wf.add(negative, frame=source["frame"]))
    wf.add("nodetool.video.FrameToVideo", "n", frame=last, fps=source["fps"])
    frames, _, fps = watched(wf.run()["n"])
    assert (numbers(frames), fps) == ([25 - n % 20 for n in range(2, 190)], 25)
    assert 0 < max(most) < 60


def test_an_odd_size_is_padded_and_a_change_of_size_is_refused():
    assert watched(movies.write_mp4([flat(WHITE, (15, 9))], 30))[0][0].shape == (10, 16, 3)
    with pytest.raises(nt.NodetoolError, match="Frame 1 is 4 × 4, and the first is 8 × 8"):
        movies.write_mp4([flat(RED), flat(RED, (4, 4))], 30)


def test_oversized_frames_are_refused_before_decoding(monkeypatch):
    monkeypatch.setattr(movies, "MAX_FRAME_MEGAPIXELS", 0.0001)
    with pytest.raises(nt.RunError, match="Size limit: a frame of 32 × 16"):
        run_node("nodetool.video.Trim", video=counting())
