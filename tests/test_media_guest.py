"""Media from JavaScript, in the real sandbox."""

import json
from pathlib import Path

import numpy as np
import pytest

import nodetool_jupyter as nt
from nodetool_jupyter.sandbox import handles
from nodetool_jupyter.sandbox.bridges.transforms import CALLS
from nodetool_jupyter.sandbox.globals import MEDIA_GLOBALS, defined_names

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
    tone,
    watched,
    wav,
)
from .support import CODE, evaluate, script, serving

BLACK, CLEAR = (0, 0, 0), (0, 0, 0, 0)


def test_each_member_of_a_global_is_carried_out():
    offered = {f"{name}.{member}" for name in MEDIA_GLOBALS for member in defined_names()[name]}
    assert offered == CALLS.keys()
    assert "Did you mean 'resize'" in script("await image.resise(1)", outputs=()).validate().errors[0].message


@pytest.mark.parametrize(
    ("call", "size", "colours"),
    [
        ("resize(x, {width: 20})", (20, 10), [RED, GREEN, BLUE, WHITE]),
        ("resize(x, {width: 40, height: 40, background: 'black'})", (40, 40), [BLACK] * 4),
        ("resize(x, {width: 20, height: 20, fit: 'cover'})", (20, 20), [RED, GREEN, BLUE, WHITE]),
        ("crop(x, {x: 20, width: 39 / 2 + 0.1, height: 20})", (20, 20), [GREEN, GREEN, WHITE, WHITE]),
        ("rotate(x, 90)", (20, 40), [BLUE, RED, WHITE, GREEN]),
        ("flip(x)", (40, 20), [GREEN, RED, WHITE, BLUE]),
        ("flip(x, {horizontal: false, vertical: true})", (40, 20), [BLUE, WHITE, RED, GREEN]),
        ("pad(x, {all: 4, top: 0, left: 0, color: '#000'})", (44, 24), [RED, BLACK, BLACK, BLACK]),
        ("grid([x, await image.flip(x)], {gap: 2})", (82, 20), [RED, RED, BLUE, BLUE]),
        ("blank(6, 5, {color: 'blue'})", (6, 5), [BLUE] * 4),
        ("composite(x, [{image: x, x: -20, y: -10}])", (40, 20), [WHITE, GREEN, BLUE, WHITE]),
    ],
)
def test_image_geometry(call, size, colours):
    image = opened(evaluate(f"await image.{call}", "const x = inputs.x;", x=quarters()))
    assert (image.size, corners(image)) == (size, colours)


@pytest.mark.parametrize(
    ("call", "pixel"),
    [
        ("adjust(x, {brightness: 0.5})", (100, 50, 25, 255)),
        ("adjust(x, {contrast: 0, opacity: 0.5})", (128, 128, 128, 128)),
        ("adjust(x, {grayscale: true, invert: 1})", (137, 137, 137, 255)),
        ("adjust(x, {sepia: 1})", (165, 147, 114, 255)),
        ("adjust(x, {hueRotate: 180})", (35, 135, 185, 255)),
        ("composite(x, [{image: x, blendMode: 'multiply'}])", (157, 39, 10, 255)),
        (
            "composite(x, [{image: await image.blank(1, 1, {color: '#fff'}), width: 8, opacity: 0.5}])",
            (228, 178, 153, 255),
        ),
        ("convert(await image.blank(2, 2), {format: 'jpeg'})", (*WHITE, 255)),
        ("convert(await image.blank(2, 2), {format: 'webp', quality: 100, background: 'black'})", (*BLACK, 255)),
    ],
)
def test_image_colours(call, pixel):
    result = evaluate(f"await image.bytes(await image.{call})", "const x = inputs.x;", x=encoded(flat((200, 100, 50))))
    assert opened(result).convert("RGBA").getpixel((0, 0)) == pytest.approx(pixel, abs=1)


def test_an_image_is_described():
    content = encoded(quarters(2, 2))
    info, stats, decoded = evaluate(
        "await Promise.all([image.info, image.stats, image.decode].map((f) => f(inputs.x)))", x=content
    )
    assert info == {"width": 2, "height": 2, "format": "png", "byteLength": len(content)}
    assert (stats["pixels"], stats["opaque"], stats["channels"]["r"]) == (
        4,
        True,
        {"mean": 127.5, "min": 0, "max": 255},
    )
    assert decoded["pixels"] == quarters(2, 2).convert("RGBA").tobytes()


def test_a_handle_ends_with_its_run_and_an_asset_lasts():
    before = "const handle = await image.flip(inputs.x);"
    uri, asset = evaluate("[handle.uri, await image.toAsset(handle, {filename: 'a.jpg'})]", before, x=quarters())
    assert uri.startswith("sandbox://media/")
    with pytest.raises(nt.ScriptError, match="ended with its run"):
        evaluate("await image.info(inputs.x)", x={"type": "image", "uri": uri})
    info = evaluate("await media.info(inputs.x)", x=json.loads(json.dumps(asset)))
    assert info == {"type": "image", "mimeType": "image/jpeg", "uri": asset.uri, "size": len(asset.to_bytes())}


def test_state_keeps_a_handle_from_item_to_item_even_on_disk(wf, monkeypatch):
    monkeypatch.setattr(handles, "MOST_MB_IN_MEMORY", 0)
    code = """(state.all ??= []).push(await image.blank(4, 4, {color: inputs.colour}));
        await output("output", await image.grid(state.all));"""
    colours = wf.add("nodetool.control.ForEach", input_list=["red", "lime", "blue"])
    wf.add(CODE, "n", code=code, colour=colours)
    assert [opened(wf.run()["n"][-1]).getpixel((x, 0))[:3] for x in (0, 4, 8)] == [RED, GREEN, BLUE]


def test_a_handle_goes_to_a_node_and_comes_back():
    before = """import "@nodetool-ai/sandbox-nodetool/flow";
        import { invert } from "@nodetool-ai/sandbox-flow/lib.image.color";
        const { output: negative } = await invert({image: await image.flip(inputs.x)});"""
    assert corners(opened(evaluate("await image.adjust(negative, {invert: 1})", before, x=quarters()))) == [
        GREEN,
        RED,
        WHITE,
        BLUE,
    ]
    assert not Path(".nodetool/assets").exists()


def test_a_script_takes_a_path_or_an_array_at_an_image_port():
    ports = {"inputs": [{"name": "x", "type": "image"}], "outputs": [{"name": "out"}]}
    code = "await output('out', (await image.info(inputs.x)).width)"
    measure = nt.Script.from_dict({"schemaVersion": 1, "code": code, **ports})
    quarters().save("a.png")
    assert measure(x=Path("a.png")) == measure(x=np.asarray(quarters())) == {"out": 40}


def test_documents_and_the_workspace():
    before = """const note = await media.toDocument(new TextEncoder().encode("é"), {filename: "note.txt"});
        await assetToSandbox(note.asset_id, "in/note.txt");
        await workspace.write("b.md", (await workspace.read("in/note.txt")) + "!");
        const made = await sandboxToAsset("b.md");"""
    found = evaluate("[made, await media.text(made), await media.text(note, {encoding: 'latin1'})]", before)
    assert (found[0].type, found[0].mimeType, found[1:]) == ("document", "text/markdown", ["é!", "Ã©"])


def test_a_guest_reads_what_it_was_given_and_nothing_beside_it(wf):
    for name in ("given.png", "private.png"):
        quarters().save(name)
    wf.add(
        CODE, "n", code="await output('output', await image.flip(inputs.x))", x=wf.add("nodetool.input.ImageInput", "x")
    )
    assert opened(wf.run({"x": "given.png"})["n"]).size == (40, 20)
    private = json.dumps(str(Path("private.png").resolve()))
    flow = 'import "@nodetool-ai/sandbox-nodetool/flow"; import {callNode} from "@nodetool-ai/sandbox-flow";'
    for call in (
        f"media.bytes({{...inputs.x, uri: {private}}})",
        "media.text('../../private.png')",
        f"sandboxToAsset({private})",
        f"assetToSandbox(inputs.x, {private})",
        f"callNode('nodetool.image.Scale', {{image: {{type: 'image', uri: {private}}}}})",
        f"callNode('nodetool.video.Concat', {{a: {private}}})",
    ):
        with pytest.raises(nt.ScriptError, match="outside the workspace"):
            evaluate(f"await {call}", flow, x=nt.ImageRef(uri="given.png"))


def test_a_guests_address_keeps_the_guard_of_fetch():
    reader = script("await output('out', await media.text({type: 'document', uri: inputs.url}))", ["url"])
    with serving(lambda request: (200, {}, b"inside")) as url:
        assert "local network" in reader.run({"url": url}).error
        reader.grant(local_network=True)
        assert reader(url=url) == {"out": "inside"}


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("image.crop(x, {x: 30, width: 20, height: 5})", "image.crop: The box .* not inside"),
        ("image.crop(x, {width: 5})", "It needs height"),
        ("image.resize(x, {widht: 5})", "Did you mean 'width'"),
        ("image.resize(x, {width: '5'})", "width takes a number"),
        ("image.resize(x, {width: NaN})", "width takes a number"),
        ("image.resize(x, {width: 5, fit: 'inside'})", "contain or cover or fill"),
        ("image.blank(1e5, 1e5)", "Size limit"),
        ("image.info(7)", "7 is not media"),
        ("image.composite(x, [{image: x, blendMode: 'hue'}])", "no blend mode 'hue'"),
        ("audio.repeat(inputs.sound, {loops: 1e9})", "Size limit"),
        ("video.rotate(x, 45)", "0 or 90 or 180 or 270"),
        ("media.text(x)", "not utf-8 text"),
    ],
)
def test_a_bad_call_is_refused_by_name(call, message):
    with pytest.raises(nt.ScriptError, match=message):
        evaluate(f"await {call}", "const x = inputs.x;", x=quarters(), sound=wav(tone()))


def test_audio():
    a, b = tone(300, 0.5, 0.4), tone(900, 1, 0.4)
    calls = {
        "reverse(a)": a[::-1],
        "normalize(a)": a / abs(a).max(),
        "trim(b, {start: 0.5})": b[8000:],
        "concat([a, b])": np.r_[a, b],
        "mix([a, b])": b + np.r_[a, 0 * a],
        "mix([b, b, b, b])": b / abs(b).max(),
        "repeat(a, {loops: 3})": np.tile(a, 3),
        "fadeOut(await audio.fadeIn(a))": a * np.arange(8000) * np.arange(8000)[::-1] / 8000**2,
    }
    listed = ", ".join(f"await audio.{call}" for call in calls)
    info, *results = evaluate(f"[await audio.info(a), {listed}]", "const {a, b} = inputs;", a=wav(a), b=wav(b))
    assert info == {"duration": 0.5, "sample_rate": RATE, "channels": 1, "format": "wav", "size_bytes": 16044}
    for result, expected in zip(results, calls.values(), strict=True):
        assert abs(heard(result)[0] - expected).max() < 2e-4


def test_sounds_of_other_rates_keep_their_pitch_and_level():
    stereo = wav(np.c_[(one := tone(900, rate=44100)), one], 44100)
    samples, rate = heard(evaluate("await audio.concat([inputs.a, inputs.b])", a=wav(tone(300)), b=stereo))
    assert (len(samples), rate) == (88200, 44100)
    assert (level_at(300, samples[:rate], rate), level_at(900, samples[rate:], rate)) == pytest.approx(
        (0.5, 0.5), abs=0.01
    )


def test_video():
    before = """const cut = await video.trim(await video.addAudio(inputs.v, inputs.a), {start: 1, end: 1.5});
        const turned = await video.rotate(await video.resize(inputs.q, {width: 32}), 90);"""
    results = "await Promise.all([info(cut), toAsset(cut), extractAudio(cut), extractFrame(turned)])"
    before += "const {info, toAsset, extractAudio, extractFrame} = video;"
    info, cut, sound, still = evaluate(
        results, before, v=counting(), a=wav(tone(seconds=2)), q=movie([quarters(64, 32)])
    )
    assert info == {
        "duration": 0.5,
        "width": 32,
        "height": 16,
        "rotation": 0,
        "codec": "h264",
        "has_audio": True,
        "fps": 10,
    }
    assert numbers(watched(dict(cut))[0]) == [10, 11, 12, 13, 14]
    assert level_at(440, *heard(sound)) == pytest.approx(0.5, abs=0.03)
    assert (opened(still).size, corners(opened(still))) == ((16, 32), [BLUE, RED, WHITE, GREEN])


def painted(code, **inputs):
    before = f"const surface = createCanvas(40, 40), c = surface.getContext('2d'); c.fillStyle = 'red'; {code}"
    return opened(evaluate("await surface.toBytes()", before, **inputs))


@pytest.mark.parametrize(
    ("code", "inside", "outside"),
    [
        ("c.fillRect(30, 30, -20, -20)", (10, 10), (9, 9)),
        ("c.arc(20, 20, 10, 0, Math.PI); c.fill()", (20, 28), (20, 18)),
        ("c.arc(20, 20, 10, 0, Math.PI, true); c.fill()", (20, 12), (20, 22)),
        ("c.ellipse(20, 20, 18, 4, Math.PI / 2, 0, 7); c.fill()", (20, 5), (5, 20)),
        ("c.roundRect(0, 0, 40, 40, [20, 0]); c.fill()", (38, 1), (3, 3)),
        ("c.translate(20, 20); c.rotate(Math.PI / 2); c.scale(2, 1); c.fillRect(0, 0, 8, 4)", (17, 34), (22, 22)),
        ("c.save(); c.fillStyle = 'blue'; c.translate(20, 0); c.restore(); c.fillRect(0, 0, 9, 9)", (1, 1), (21, 1)),
        ("c.rect(0, 0, 9, 9); c.translate(20, 0); c.fill()", (1, 1), (21, 1)),
        ("c.rect(0, 0, 20, 40); c.clip(); c.fillRect(0, 0, 40, 40)", (19, 5), (20, 5)),
        ("c.fillRect(0, 0, 40, 40); c.clearRect(10, 10, 5, 5)", (9, 9), (12, 12)),
        ("c.rect(0, 0, 40, 40); c.rect(9, 9, 9, 9); c.fill('evenodd')", (1, 1), (12, 12)),
        (
            "c.strokeStyle = 'red'; c.lineWidth = 4; c.setLineDash([10]); c.strokeRect(0, 9, 40, 30)",
            (25, 10),
            (15, 10),
        ),
        ("c.shadowColor = 'red'; c.shadowOffsetX = 20; c.fillStyle = 'blue'; c.fillRect(0, 0, 9, 9)", (25, 5), (15, 5)),
        (
            "c.fillRect(0, 0, 40, 40); c.globalCompositeOperation = 'destination-in'; c.fillRect(0, 0, 9, 9)",
            (5, 5),
            (15, 5),
        ),
        ("c.drawImage(inputs.x, 0, 0, 20, 10, 20, 20, 20, 20)", (30, 30), (10, 10)),
        ("c.fillRect(0, 0, 9, 9); c.drawImage(surface, 20, 20)", (25, 25), (15, 15)),
    ],
)
def test_a_canvas_draws_as_a_browsers_does(code, inside, outside):
    image = painted(code, x=encoded(quarters()))
    assert (image.getpixel(inside), image.getpixel(outside)[3]) == ((*RED, 255), 0)


def test_a_gradient_and_text_that_is_as_wide_as_it_measures():
    ramp = "const g = c.createLinearGradient(0, 0, 40, 0); g.addColorStop(1, '#fff'); g.addColorStop(0, '#000');"
    assert painted(f"{ramp} c.fillStyle = g; c.fillRect(0, 0, 40, 40)").getpixel((10, 5))[0] == pytest.approx(67, abs=1)
    metrics = evaluate("await canvas.measureText('H<H', 'bold 14px sans-serif')")
    left, _, right, bottom = painted("c.font = 'bold 14px sans-serif'; c.fillText('H<H', 2, 30)").getbbox()
    assert (right - 2, bottom) == pytest.approx((metrics["actualBoundingBoxRight"], 30), abs=2)
    assert 2 <= left <= 4


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("for (;;) c.beginPath()", "more than 10,000 calls"),
        ("c.getImageData(0, 0, 1, 1)", "getImageData is not supported"),
        ("c.filter = 'blur(2px)'", "'filter' is not supported"),
        ("c.fillRect(0, 0)", "call 2, fillRect"),
        ("c.fillStyle = 'url(a.svg#b)'; c.fill()", "not a colour"),
    ],
)
def test_what_a_canvas_cannot_do_fails_by_name(code, message):
    with pytest.raises(nt.ScriptError, match=message):
        painted(code)


def test_shadow_far_outside_the_canvas_leaves_the_shape():
    shape = "c.fillRect(0, 0, 9, 9)"
    shadowed = painted(f"c.shadowColor = 'red'; c.shadowOffsetX = 1e15; c.shadowBlur = 3; {shape}")
    assert np.array_equal(shadowed, painted(shape))
