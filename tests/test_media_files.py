"""Files that change or vanish, and paths that the user typed."""

import gc
import json
import tempfile
from collections.abc import AsyncIterator, Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import nodetool_jupyter as nt
from nodetool_jupyter.media import fonts, taking

from .media_support import BLUE, GREEN, RED, WHITE, counting, encoded, flat, heard, numbers, opened, run_node, tone
from .media_support import watched as played
from .support import CODE, OUTPUT

SCALE, FOR_EACH, IMAGE_INPUT = "nodetool.image.Scale", "nodetool.control.ForEach", "nodetool.input.ImageInput"
CONCAT = "nodetool.video.Concat"
WIDTH = "await output('output', (await image.info(inputs.a)).width)"
COLOURS = ["red", "lime", "blue"]


def colour(ref):
    return nt.ImageRef.of(ref).to_pil().getpixel((0, 0))


def paint(name, path="plot.png"):
    Image.new("RGB", (8, 8), name).save(path)
    return path


def as_ref(c: str) -> nt.ImageRef:
    return nt.ImageRef.of(paint(c))


def as_address(c: str) -> nt.ImageRef:
    return nt.ImageRef(uri=paint(c))


def as_path(c: str) -> Path:
    return Path(paint(c))


def as_opened(c):
    return Image.open(paint(c))


async def as_awaited(c: str) -> Path:
    return Path(paint(c))


def in_temporary_folder(c):
    with tempfile.TemporaryDirectory() as folder:
        return nt.ImageRef.of(paint(c, Path(folder, "a.png")))


@pytest.mark.parametrize("make", [as_ref, as_address, as_path, as_opened, as_awaited, in_temporary_folder])
def test_a_file_that_a_function_gives_is_taken_before_its_next_call(wf, make):
    made = wf.add(nt.node(make, concurrency=1), c=wf.add(FOR_EACH, input_list=COLOURS))
    wf.add(SCALE, "n", image=wf.add(FOR_EACH, input_list=wf.add("nodetool.control.Collect", input_item=made)))
    assert [*map(colour, wf.run()["n"])] == [RED, GREEN, BLUE]


@pytest.mark.parametrize("make", [as_ref, as_address, as_path])
def test_the_cache_and_a_batch_keep_what_the_file_held(wf, make):
    made = wf.add(nt.node(make, cache=True, concurrency=1), "made", c=wf.add("nodetool.input.StringInput", "c"))
    wf.add(OUTPUT, "out", value=wf.add(SCALE, image=made) if make is as_path else made)
    runs = [wf.run({"c": c}) for c in ("red", "blue", "red")]
    assert [colour(json.loads(json.dumps(run["out"]))) for run in runs] == [RED, BLUE, RED]
    # The blue call overwrote the file that the first red one wrote.
    assert [run.nodes["made"].cached for run in [*runs, wf.run({"c": "red"})]] == [False, False, False, True]
    assert [*map(colour, wf.map([{"c": c} for c in COLOURS], cache=False)["out"])] == [RED, GREEN, BLUE]


def test_a_worker_takes_the_file_too(wf):
    wf.add(SCALE, "n", image=wf.add(as_path, c=wf.add(FOR_EACH, input_list=COLOURS)))
    with ProcessPoolExecutor(1, get_context("spawn")) as executor:
        assert [*map(colour, wf.run(executor=executor)["n"])] == [RED, GREEN, BLUE]


def test_a_returned_path_is_still_that_path_and_returned_text_still_needs_a_grant(wf):
    def as_text(c):
        return paint(c, "text.png")

    wf.add(SCALE, image=(path := wf.add(as_path, c="red")))
    wf.add(OUTPUT, "out", value=path)
    assert wf.run()["out"] == Path("plot.png")
    wf.add(SCALE, "n", image=wf.add(nt.node(as_text, concurrency=1), c=wf.add(FOR_EACH, input_list=COLOURS)))
    with pytest.raises(nt.RunError, match="outside the workspace"):
        wf.run()
    wf.grant("n", folders=".")
    assert [*map(colour, wf.run()["n"])] == [RED, GREEN, BLUE]


def redrawn_array() -> Iterator[np.ndarray]:
    frame = np.zeros((16, 16, 3), np.uint8)
    for n in range(5):
        frame[:] = 50 * n
        yield frame


async def redrawn_image() -> AsyncIterator[Image.Image]:
    frame = flat(RED, (16, 16))
    for n in range(5):
        frame.paste((50 * n,) * 3, (0, 0, 16, 16))
        yield frame


@pytest.mark.parametrize("frames", [redrawn_array, redrawn_image])
def test_a_frame_that_is_redrawn_is_taken_as_it_is_yielded(wf, frames):
    wf.add("nodetool.video.FrameToVideo", "n", frame=wf.add(frames))
    assert numbers(played(wf.run()["n"])[0]) == [0, 5, 10, 15, 20]


def test_the_return_hint_decides_whether_an_array_becomes_a_ref(wf):
    class Both(NamedTuple):
        picture: nt.ImageRef
        levels: np.ndarray

    def both(pixels: np.ndarray) -> Both:
        return Both(255 - pixels, 255 - pixels)

    wf.add(both, "n", pixels=wf.add(SCALE, image=flat((0, 255, 255))))
    result = wf.run()["n"]
    assert (type(result["picture"]), colour(result["picture"]), type(result["levels"])) == (
        nt.ImageRef,
        RED,
        np.ndarray,
    )


def test_results_and_pins_outlast_a_change_to_the_file_which_makes_nodes_stale(wf):
    photo = wf.add(IMAGE_INPUT, "photo", value=paint("red"))
    wf.add(OUTPUT, "out", value=photo)
    wf.add(SCALE, "own", image="plot.png")
    before = wf.run()["out"]
    assert (wf.stale, before.to_path()) == ([], Path("plot.png").resolve())
    Image.new("RGB", (9, 9), "blue").save("plot.png")
    assert wf.stale == ["photo", "out", "own"]
    wf.pin("photo")
    assert colour(before) == colour(before.to_path()) == colour(wf.run()["out"]) == RED
    wf.pin("photo", "plot.png")
    paint("lime")
    assert colour(wf.run()["out"]) == BLUE
    with pytest.raises(nt.NodetoolError, match="no file"):
        wf.pin("photo", "absent.png")


def test_a_code_node_tells_two_versions_of_a_file_apart(wf):
    old, new = (wf.add(IMAGE_INPUT, id, value=paint("red")) for id in ("old", "new"))
    code = "await output('output', [(await image.info(inputs.a)).width, (await image.info(inputs.b)).width])"
    wf.add(CODE, "n", code=code, a=old, b=new)
    wf.run()
    wf.pin("old")
    flat(BLUE, (9, 9)).save("plot.png")
    assert wf.run()["n"] == [8, 9]


def test_a_cached_function_that_reads_an_inputs_copy_is_found_again(wf):
    @nt.node(cache=True)
    def width(photo: nt.ImageRef) -> int:
        return photo.to_pil().width

    wf.add(width, "n", photo=wf.add(IMAGE_INPUT, value=paint("red")))
    assert [wf.run().nodes["n"].cached for _ in range(2)] == [False, True]


def test_a_file_that_is_not_copied_is_refused_once_it_has_changed(wf, monkeypatch):
    monkeypatch.setattr(taking, "MOST_COPIED_MB", 0)
    wf.add(IMAGE_INPUT, "large", value=paint("red"))
    wf.add("nodetool.image.LoadImageFolder", "folder", folder=".")
    result = wf.run()
    assert (colour(result["large"]), colour(result["folder"][0]), wf.stale) == (RED, RED, [])
    flat(BLUE, (9, 9)).save("plot.png")
    assert wf.stale == ["large", "folder"]
    for ref in (result["large"], result["folder"][0]):
        with pytest.raises(nt.NodetoolError, match="plot.png: The file has changed"):
            ref.to_pil()


def test_a_ref_keeps_to_its_file_in_another_folder(wf, monkeypatch):
    ref = nt.ImageRef.of(paint("red"))
    Path("other").mkdir()
    monkeypatch.chdir("other")
    paint("blue")
    wf.add(SCALE, "n", image=ref)
    assert colour(ref) == colour(wf.run()["n"]) == RED


def test_the_path_of_a_video_that_was_made_outlasts_its_ref():
    path = run_node("nodetool.video.Trim", video=counting(), end_time=0.5).to_path()
    gc.collect()
    assert len(played(path)[0]) == 5


@pytest.mark.parametrize("form", [str, Path, nt.VideoRef.of])
def test_concat_takes_typed_paths_and_grants(wf, form):
    Path("a.mp4").write_bytes(counting(2))
    wf.add(CONCAT, "n", a=form("a.mp4"), b=form("a.mp4"))
    assert len(played(wf.run()["n"])[0]) == 4
    wf.revoke("n")
    with pytest.raises(nt.RunError, match="outside the workspace"):
        wf.run()
    wf.grant("n", folders=".")
    assert len(played(wf.run()["n"])[0]) == 4


@pytest.mark.parametrize("form", [str, Path, nt.ImageRef.of])
def test_a_path_typed_in_a_list_is_read_and_one_from_a_file_is_not(wf, form):
    wf.add(SCALE, "n", image=wf.add(FOR_EACH, "each", input_list=[form(paint("red"))]))
    assert colour(wf.run()["n"][0]) == RED
    paint("blue", "other.png")
    with pytest.raises(nt.RunError, match="outside the workspace"):
        nt.Workflow.from_dict(json.loads(json.dumps(wf.to_dict()).replace("plot.png", "other.png"))).run()


def test_text_that_only_looks_like_a_path_stays_text(wf):
    texts = ["~nobody-here.png", "long " * 200 + "cat.png", "Describe cat.png"]
    wf.add(FOR_EACH, "n", input_list=texts)
    assert wf.run()["n"] == texts


def test_a_code_node_may_read_a_typed_ref_as_media_and_no_more(wf):
    wf.add(CODE, "n", code=WIDTH, a=nt.ImageRef.of(paint("red")))
    assert wf.run()["n"] == 8
    place = json.dumps(str(Path("plot.png").resolve()))
    wf.add(CODE, "writer", code=f"await workspace.write({place}, inputs.a.uri)", a=nt.ImageRef.of("plot.png"))
    with pytest.raises(nt.RunError, match="outside the workspace"):
        wf.run()


def test_a_script_takes_a_path_from_python_and_not_from_a_test_case(wf):
    ports = {"inputs": [{"name": "a", "type": "image"}], "outputs": [{"name": "output", "type": "int"}]}
    script = nt.Script.from_dict({"schemaVersion": 1, "code": WIDTH, **ports})
    assert script(a=paint("red")) == script.run({"a": "plot.png"}).outputs == {"output": 8}
    case = {"name": "a", "inputs": {"a": str(Path("plot.png").resolve())}, "expect": {"output": 8}}
    assert "outside the workspace" in repr(script.test([case]))
    wf.add(script, "n", a="plot.png")
    assert wf.run()["n"] == 8


def test_paths_in_a_given_table_are_read_unless_a_guest_supplies_them(wf):
    rows = wf.add("nodetool.data.ForEachRow", dataframe=wf.add("nodetool.input.DataframeInput", "table"))
    wf.add(SCALE, "n", image=rows["photo"])
    given = {"table": pd.DataFrame({"photo": [paint("red"), paint("blue", "b.png")], "size": [1, 2]})}
    assert [*map(colour, wf.run(given)["n"])] == [RED, BLUE]
    wf.set("n", image=wf.add(CODE, code="await output('output', inputs.x)", x=rows["photo"]))
    with pytest.raises(nt.RunError, match="outside the workspace"):
        wf.run(given)


def test_a_bad_photo_is_named(wf):
    Path("a.png").write_text("text")
    Path("b.png").write_bytes(encoded(Image.effect_noise((64, 64), 50))[:200])
    Image.new("1", (9000, 9000)).save("c.png")
    wf.add(SCALE, image=wf.add("nodetool.image.LoadImageFolder", folder="."))
    failures = wf.run(keep_going=True).failures
    for failure, words in zip(failures, ("a.png: This is not", "b.png: The image is", "c.png: Size"), strict=True):
        assert words in str(failure)
    with pytest.raises(nt.RunError, match="a.png: This is not audio"):
        run_node("nodetool.audio.Trim", audio=nt.AudioRef.of("a.png"))


@pytest.mark.parametrize("name", ["a.wav", "a.flac"])
def test_loud_samples_are_lowered_when_they_are_saved(name):
    saved = nt.AudioRef.of(nt.AudioRef.of(tone(level=2), rate=16000).save(name))
    assert heard(saved.save("b.wav"))[0] == pytest.approx(tone(level=1), abs=1e-3)


def test_transparency_is_kept_from_16_bits_and_is_white_in_a_bmp():
    grey = encoded(Image.fromarray(np.uint16([[1000, 1001]])), transparency=1000)
    assert nt.ImageRef.of(grey).to_array()[0, :, 3].tolist() == [0, 255]
    assert opened(nt.ImageRef.of(flat((*RED, 0))).save("a.bmp")).convert("RGB").getpixel((0, 0)) == WHITE


def test_characters_that_the_font_lacks_are_noted(wf):
    wf.add("lib.image.draw.RenderText", image=flat(WHITE), text="a b\n\U00013000", font="sans-serif")
    [note] = wf.run().notes
    assert "has no '\U00013000'" in note
    assert fonts.lacking(fonts.face_for("sans-serif"), "Plain text,\n1.") == ""
    code = """import { video } from "@nodetool-ai/sandbox-timeline";
        const v = video({ width: 64, height: 64 });
        v.series([v.scene("a", 1, (s) => s.text("a \U00013000"))]);
        await output("output", (await v.save(nodetool.timelines, { name: "T" })).warnings);"""
    wf.add(CODE, "n", code=code)
    assert "has no '\U00013000'" in wf.run()["n"][0]


def test_a_save_that_fails_leaves_the_old_file_and_nothing_else(monkeypatch):
    def full(source, target):
        target.write(source.read(10))
        raise OSError("No space left on device")

    nt.ImageRef.of(flat(RED)).save("out/a.png")
    monkeypatch.setattr("shutil.copyfileobj", full)
    with pytest.raises(OSError, match="No space"):
        nt.ImageRef.of(flat(BLUE)).save("out/a.png")
    assert [path.name for path in Path("out").iterdir()] == ["a.png"]
    assert Image.open("out/a.png").getpixel((0, 0))[:3] == RED[:3]
