"""Refs: what they hold, what they may reach, and how Python takes and gives them."""

import base64
import copy
import json
import pickle
import shutil
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import nodetool_jupyter as nt
from nodetool_jupyter.cli import main
from nodetool_jupyter.graph.registry import registry
from nodetool_jupyter.media import pictures, refs
from nodetool_jupyter.testing import Call
from nodetool_jupyter.widgets.previews import preview_page
from nodetool_jupyter.widgets.uploads import Uploads

from .media_support import (
    BLUE,
    GREEN,
    RED,
    WHITE,
    corners,
    counting,
    encoded,
    flat,
    heard,
    opened,
    quarters,
    run_node,
    tone,
    watched,
    wav,
)
from .support import CODE, OUTPUT, edge, node, serving, workflow

IMAGE_INPUT = "nodetool.input.ImageInput"
INVERT = "lib.image.color.Invert"
SCALE = "nodetool.image.Scale"


def assets():
    return [path for path in Path(".nodetool/assets").rglob("*") if path.is_file()]


def from_file(uri):
    """A workflow as someone else's file would hold it."""
    return workflow([node("n", SCALE, image={"type": "image", "uri": uri})])


@pytest.fixture
def photo():
    quarters().save(path := Path("photo.png"))
    return path


def test_equal_content_is_stored_once_and_found_by_each_form_of_address():
    first, second = (refs.stored_ref(encoded(quarters()), "text/plain") for _ in range(2))
    assert first == second
    assert [path.name for path in assets()] == [f"{first.asset_id}.png"]
    for form in ({"uri": first.uri}, {"asset_id": first.asset_id}, {"uri": f"/api/storage/{first.asset_id}.png"}):
        assert refs.read(form) == (encoded(quarters()), "image/png")


def test_a_chain_encodes_nothing_until_the_result_becomes_json(wf, monkeypatch):
    encode, calls = pictures.Pixels.encode, []
    monkeypatch.setattr(pictures.Pixels, "encode", lambda self: calls.append(self) or encode(self))
    last = wf.add(IMAGE_INPUT, name="photo")
    last = wf.add(CODE, code="await output('output', await image.flip(inputs.x))", x=wf.add(INVERT, image=last))
    wf.add(OUTPUT, name="out", value=wf.add(INVERT, image=last))
    editor, result = wf.editor, wf.run({"photo": quarters()})
    wf.pin(last.id)
    assert "40 × 20" in f"{editor.tables} {result!r}"
    ref = result["out"]
    assert repr(copy.deepcopy(pickle.loads(pickle.dumps(ref)))) == "<image: 40 × 20 RGB>"
    assert (calls, assets()) == ([], [])
    plain = json.loads(json.dumps(ref))
    assert plain == dict(ref) == {**ref}
    assert corners(opened(plain)) == [GREEN, RED, WHITE, BLUE]
    assert len(calls) == len(assets()) == 1


def test_refs_with_other_pixels_differ():
    assert nt.ImageRef.of(flat(RED)) == nt.ImageRef.of(flat(RED)) != nt.ImageRef.of(flat(BLUE))


@pytest.mark.parametrize(
    "form",
    [str, Path, Path.read_bytes, Image.open, lambda p: np.asarray(Image.open(p)), lambda p: nt.ImageRef(uri=str(p))],
)
def test_what_the_user_gives_needs_no_grant(photo, form):
    wf = nt.Workflow.open("a.json", create=True)
    wf.add(SCALE, "stored", image=form(photo))
    wf.add(SCALE, "given", image=wf.add(IMAGE_INPUT, "photo"))
    wf.close()
    result = nt.Workflow.open("a.json").run({"photo": form(photo)})
    assert corners(opened(result["stored"])) == corners(opened(result["given"])) == [RED, GREEN, BLUE, WHITE]


def test_a_ref_in_a_file_reads_a_file_only_while_it_is_granted_whatever_the_cache_holds(photo):
    for uri in ("photo.png", str(photo.resolve()), photo.resolve().as_uri(), ".nodetool/workspace/../../photo.png"):
        with pytest.raises(nt.RunError, match=r'outside the workspace.*wf.grant\("n", folders='):
            from_file(uri).run()
    wf = from_file("photo.png")
    wf.grant("n", folders=".")
    assert [wf.run().nodes["n"].cached for _ in range(2)] == [False, True]
    flat(RED).save(photo)
    assert opened(wf.run()["n"]).size == (8, 8)
    wf.revoke("n")
    with pytest.raises(nt.RunError, match="outside the workspace"):
        wf.run()


def test_a_ref_that_a_guest_made_up_gains_nothing_from_the_node_that_it_reaches(wf, photo):
    def size(picture: Image.Image) -> int:
        return picture.width

    code = "await output('output', {type: 'image', uri: 'photo.png', typed: true, held: true})"
    wf.add(size, picture=wf.add(CODE, code=code))
    with pytest.raises(nt.RunError, match=r"picture: 'photo.png' is outside the workspace"):
        wf.run()


def test_links_and_odd_names_lead_out_of_neither_the_assets_nor_the_workspace(photo):
    ref = refs.stored_ref(encoded(flat(RED)))
    [asset] = assets()
    asset.unlink()
    asset.symlink_to(photo.resolve())
    Path(".nodetool/workspace").mkdir()
    Path(".nodetool/workspace/link.png").symlink_to(photo.resolve())
    for uri in (ref.uri, str(asset), ".nodetool/workspace/link.png", "asset://../../../photo.png", "asset://*"):
        with pytest.raises(nt.NodetoolError, match="no asset|outside the workspace|not an address"):
            refs.read({"type": "image", "uri": uri})


def test_an_address_on_the_local_network_needs_a_grant_and_is_fetched_only_by_a_reader():
    asked = []
    with serving(lambda request: asked.append(request.path) or (200, {}, encoded(quarters()))) as url:
        constant = node("c", "nodetool.constant.Image", value={"type": "image", "uri": f"{url}/a.png"})
        assert "text/html" not in workflow([constant]).run()["c"]._repr_mimebundle_()
        wf = workflow([constant, node("n", SCALE)], [edge("c.output", "n.image")])
        with pytest.raises(nt.RunError, match=r'local network.*wf.grant\("c", local_network=True'):
            wf.run()
        assert asked == []
        wf.grant("c", local_network=True)
        assert (opened(wf.run()["n"]).size, asked) == ((40, 20), ["/a.png"])


def test_a_download_in_the_agents_run_needs_approval(model):
    asked = []
    with serving(lambda request: asked.append(request.path) or (200, {}, encoded(quarters()))) as url:
        wf = from_file(url)
        wf.grant("n", local_network=True)
        model.replies.extend([Call("graph.run"), "A picture."])
        task = nt.Agent(wf, model.profile).ask("What does this give when it runs?")
        assert (task.status, asked) == ("waiting", [])
        task.approve()
    assert (task.status, asked) == ("completed", ["/"])


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ({"type": "image", "uri": ""}, "No image is set"),
        ({"type": "image", "uri": "package://base/coffee.jpg"}, "not an address that can be read"),
        ({"type": "image", "uri": "/api/storage/31cadd9e065711f1818000006beef284.png"}, "has no asset"),
        ({"type": "image", "data": "%%%"}, "bytes or base64"),
        ({"type": "image", "data": base64.b64encode(b"plain text").decode()}, "not an image"),
        ({"type": "image", "data": base64.b64encode(encoded(quarters())[:60]).decode()}, "damaged"),
    ],
)
def test_a_ref_that_leads_nowhere_says_why(value, message):
    with pytest.raises(nt.RunError, match=message):
        workflow([node("n", SCALE, image=value)]).run()


def test_python_takes_a_ref_in_the_form_that_it_hints(wf, photo):
    def look(a: Image.Image, b: np.ndarray, c: bytes, d: Path, e: nt.ImageRef, f: list[Image.Image]) -> list:
        a.paste(BLUE, (0, 0, 40, 20))
        return [b.shape, opened(c).size, Image.open(d).size, e.to_pil().getpixel((0, 0)), f[0].getpixel((0, 0))]

    async def later(picture: Image.Image) -> int:
        return picture.width

    def count(pictures: Iterator[np.ndarray]) -> list:
        return [picture.shape for picture in pictures]

    source = wf.add(SCALE, image=photo)
    wf.add(look, "look", **dict.fromkeys("abcdef", source))
    wf.add(later, "later", picture=source)
    wf.add(count, "count", pictures=source)
    result = wf.run()
    assert result["look"] == [(20, 40, 3), (40, 20), (40, 20), RED, RED]
    assert (result["later"], result["count"]) == (40, [(20, 40, 3)])


@pytest.mark.parametrize("hint", [Image.Image, np.ndarray, bytes, Path])
def test_what_python_returns_feeds_a_media_port(wf, photo, hint):
    def make() -> hint:
        return {
            Image.Image: quarters(),
            np.ndarray: np.asarray(quarters()) / 255,
            bytes: photo.read_bytes(),
            Path: photo,
        }[hint]

    wf.add(SCALE, "n", image=wf.add(make))
    assert opened(wf.run()["n"]).tobytes() == quarters().tobytes()


def test_an_array_of_samples_keeps_its_rate_or_is_asked_for_it(wf):
    def halve(samples: np.ndarray) -> np.ndarray:
        return samples[:8000] / 2

    wf.add(
        "nodetool.audio.Trim", "n", audio=wf.add(halve, samples=wf.add("nodetool.constant.Audio", value=wav(tone())))
    )
    samples, rate = heard(wf.run()["n"])
    assert rate == 16000
    assert samples == pytest.approx(tone(seconds=0.5, level=0.25), abs=1e-4)
    with pytest.raises(nt.NodetoolError, match="needs its rate"):
        nt.AudioRef.of(tone())
    with pytest.raises(nt.NodetoolError, match="runs from 0 to 1, not 0 to 255"):
        nt.ImageRef.of(np.asarray(quarters(), float))


def test_pixels_travel_to_another_process_and_back(wf):
    def mirror(picture: nt.ImageRef) -> nt.ImageRef:
        return nt.ImageRef.of(picture.to_array()[:, ::-1])

    wf.add(mirror, "n", picture=wf.add(SCALE, image=quarters()))
    with ProcessPoolExecutor(1, get_context("spawn")) as executor:
        assert corners(opened(wf.run(executor=executor)["n"])) == [GREEN, RED, WHITE, BLUE]


def test_a_cached_video_whose_asset_is_gone_is_made_again(wf):
    wf.add("nodetool.video.Trim", "n", video=wf.add("nodetool.input.VideoInput", "clip"), end_time=0.5)
    for is_cached in (False, True, False):
        result = wf.run({"clip": counting()})
        assert (result.nodes["n"].cached, len(watched(result["n"])[0])) == (is_cached, 5)
        if is_cached:
            shutil.rmtree(".nodetool/assets")


def test_a_batch_takes_a_column_of_paths_and_sees_a_changed_file(wf, photo):
    wf.add(OUTPUT, name="out", value=wf.add(INVERT, image=wf.add(IMAGE_INPUT, name="photo")))
    frame = wf.map([{"photo": "photo.png"}, {"photo": "absent.png"}])
    assert opened(frame["out"][0]).getpixel((0, 0)) == (0, 255, 255)
    assert "There is no file" in frame["error"][1]
    flat(BLUE).save(photo)
    assert opened(wf.map([{"photo": "photo.png"}, {"photo": "absent.png"}])["out"][0]).getpixel((0, 0)) == (255, 255, 0)


def test_results_for_each_item_and_row_are_stored_and_not_held_as_pixels(wf):
    factors = wf.add("nodetool.control.ForEach", input_list=[10, 20])
    large = wf.add(SCALE, image=wf.add(IMAGE_INPUT, name="photo"), scale=factors)
    wf.add(OUTPUT, name="out", value=large)
    wf.add(CODE, "guest", code="await output('output', await image.flip(inputs.x))", x=large)
    result, rows = wf.run({"photo": quarters()}), wf.map([{"photo": quarters()}])
    for small, big in (result["out"], result["guest"], rows["out"][0]):
        assert (small.is_unstored, big.held.memory, opened(big).size) == (True, 0, (800, 400))


def test_the_command_line_and_an_export_give_refs_that_can_be_read(wf, photo, capfd):
    wf.add(OUTPUT, name="out", value=wf.add(INVERT, image=wf.add(IMAGE_INPUT, name="photo", value=flat(BLUE))))
    assert main(["run", str(wf.save("a.json")), "--inputs", '{"photo": "photo.png"}', "--json"]) == 0
    assert opened(json.loads(capfd.readouterr().out)["outputs"]["out"][0]).getpixel((0, 0)) == (0, 255, 255)
    assert main(["run", "a.json"]) == 0
    assert Image.open(capfd.readouterr().out.removeprefix("out: ").strip()).size == (8, 8)
    exec(wf.to_python(), scope := {})
    assert opened(scope["wf"].run()["out"]).getpixel((0, 0)) == (255, 255, 0)


def test_a_model_is_sent_the_pixels_that_a_node_made(wf, model):
    model.replies.append("cyan")
    wf.add("nodetool.agents.Agent", "n", model=model.profile, prompt="Colour?", image=wf.add(INVERT, image=flat(RED)))
    assert wf.run()["n"] == "cyan"
    sent = json.dumps(model.requests[0]).partition("data:image/png;base64,")[2].partition('"')[0]
    assert opened(base64.b64decode(sent)).getpixel((0, 0)) == (0, 255, 255)


def test_refs_show_in_a_notebook_and_in_the_editor():
    large = nt.ImageRef.of(quarters(2400, 1200))
    shown = opened(base64.b64decode(large._repr_mimebundle_()["image/jpeg"]))
    assert (shown.size, corners(shown)) == ((1200, 600), [RED, GREEN, BLUE, WHITE])
    for ref, tag in ((nt.AudioRef.of(wav(tone())), "audio"), (nt.VideoRef.of(counting()), "video")):
        page = ref._repr_mimebundle_()["text/html"]
        assert page.startswith(f"<{tag} controls")
        assert base64.b64encode(ref.to_bytes()).decode() in page
        assert preview_page(ref, [], 0)["kind"] == tag
    assert preview_page(large, [], 0)["kind"] == "image"
    assert assets() == []


def test_an_upload_becomes_an_asset():
    content = encoded(quarters())
    request = {"upload": "1", "start": 0, "size": len(content), "buffer": content, "file": "a.png"}
    ref = json.loads(Uploads().take(registry[IMAGE_INPUT].inputs["value"], request))
    assert opened(workflow([node("n", SCALE, image=ref)]).run()["n"]).size == (40, 20)


def test_saving_follows_the_ending():
    assert Image.open(nt.ImageRef.of(flat((0, 0, 0, 0))).save("out/a.jpg")).getpixel((0, 0)) == WHITE
    assert heard(run_node("nodetool.audio.Trim", audio=nt.AudioRef.of(nt.AudioRef.of(wav(tone())).save("a.flac"))))[
        0
    ] == pytest.approx(tone(), abs=1e-4)
    with pytest.raises(nt.NodetoolError, match="does not suit"):
        nt.VideoRef.of(counting()).save("a.gif")
