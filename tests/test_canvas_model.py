"""The editor's kernel side, without a browser."""

import contextlib
import itertools
import json
import random
from pathlib import Path

import pytest

import nodetool_jupyter as nt
from nodetool_jupyter.widgets.cards import size_of
from nodetool_jupyter.widgets.editor import Editor
from nodetool_jupyter.widgets.previews import preview_page

from .media_support import BLUE, RED, flat
from .support import CONCAT, OUTPUT, REROUTE, STRING, edge, eventually, greeting, node, wires, workflow
from .test_editing import random_edit


class Browser:
    """Keeps a copy of the tables from the messages alone, as the real one does."""

    def __init__(self, editor):
        self.editor, self.patches, self.replies = editor, [], {}
        snapshot = json.loads(editor.get_state()["_snapshot"])
        self.sequence, self.tables = snapshot["sequence"], snapshot["tables"]
        editor.send = self.receive
        self.request("hello", sequence=self.sequence)

    def receive(self, patch):
        patch = json.loads(json.dumps(patch, allow_nan=False, ensure_ascii=False).encode())
        for name, rows in patch["tables"].items():
            self.tables[name] = {k: row for k, row in (self.tables.get(name, {}) | rows).items() if row is not None}
        self.patches.append(patch)
        self.replies |= {reply["id"]: reply for reply in patch["replies"]}

    def request(self, action, **details):
        id = len(self.replies)
        self.editor._receive(None, {"id": id, "action": action, **details}, [])
        return eventually(lambda: self.replies.get(id))

    def settle(self):
        self.request("hello", sequence=self.editor._sequence)
        return self.tables


def without_places(rows):
    return {
        id: {key: value for key, value in row.items() if key not in ("x", "y", "edits")} for id, row in rows.items()
    }


@pytest.mark.parametrize("seed", range(5))
def test_patches_add_up_to_a_fresh_view(wf, seed):
    rng, browser = random.Random(seed), Browser(wf.editor)
    for step in range(200):
        with contextlib.suppress(nt.EditError):
            wf.undo() if rng.random() < 0.15 else random_edit(wf, rng)
        if step % 20 == 0:
            browser.settle()
    eventually(lambda: browser.settle() and not wf.editor._unchecked)
    fresh = Editor(wf._store, wf._saver, wf._runner, wf._desk).tables
    assert without_places(browser.tables["nodes"]) == without_places(fresh["nodes"])
    assert (browser.tables.get("edges", {}), browser.tables.get("problems", {})) == (fresh["edges"], fresh["problems"])
    first = browser.patches[0]["sequence"]
    assert [patch["sequence"] for patch in browser.patches] == list(range(first, first + len(browser.patches)))


def test_a_patch_holds_what_the_edit_touched_and_no_more():
    count = 1000
    edges = [edge(f"n{i}.output", f"n{i + 1}.input_value") for i in range(count - 1)]
    wf = workflow([node(f"n{i}", REROUTE) for i in range(count)], edges)
    browser = Browser(wf.editor)
    browser.request("set", node="n0", name="input_value", text="x")
    assert list(browser.patches[-1]["tables"]["nodes"]) == ["n0"]
    assert len(json.dumps(browser.patches[-1])) < 1500


def test_a_long_stream_is_sampled_and_ends_on_the_true_count(wf):
    def many():
        yield from range(50_000)

    wf.add(OUTPUT, "out", value=wf.add(many))
    browser = Browser(wf.editor)
    result = wf.run()
    assert browser.settle()["status"]["out"]["items"] == 50_000
    assert len(browser.patches) < 10 + 31 * result.seconds


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("whole", "12345678901234567890", 12345678901234567890),
        ("real", "1e-3", 0.001),
        ("words", " 12 ", " 12 "),
        ("items", '["a"]', ["a"]),
        ("free", "plain", "plain"),
        ("free", '"12"', "12"),
        ("free", "12", 12),
    ],
)
def test_typed_text_becomes_a_value_of_the_ports_type_and_shows_again(wf, name, text, expected):
    def fields(whole: int = 0, real: float = 0, words: str = "", items: list[str] = (), free=None): ...

    added, browser = wf.add(fields), Browser(wf.editor)
    browser.request("set", node=added.id, name=name, text=text)
    answer = browser.request("fields", node=added.id)["result"]
    shown = next(field["text"] for field in answer if field["name"] == name)
    browser.request("set", node=added.id, name=name, text=shown)
    assert repr(added.properties[name]) == repr(expected)


def test_a_refusal_comes_back_as_a_reply(wf):
    browser = Browser(greeting(wf).editor)
    assert "not a number" in browser.request("set", node="loud", name="marks", text="two")["error"]
    assert "cycle" in browser.request("connect", **{"from": ["out", "output"], "to": ["loud", "text"]})["error"]


def test_a_wire_onto_the_spare_handle_makes_an_input(wf):
    greeting(wf).add(CONCAT, "join")
    Browser(wf.editor).request("connect", **{"from": ["loud", "output"], "to": ["join", None]})
    assert "loud.output>join.loud" in wires(wf)


def test_arranging_the_canvas_stores_the_layout_in_the_same_step(wf):
    browser = Browser(greeting(wf).editor)
    shown = browser.tables["nodes"]["out"]
    browser.request("move", positions={"name": {"x": -300.4, "y": 10}})
    assert (wf.nodes["name"].position, wf.nodes["out"].position) == ((-300, 10), (shown["x"], shown["y"]))
    wf.undo()
    assert [handle.position for handle in wf.nodes.values()] == [None] * 3


def test_new_nodes_are_fitted_in_without_moving_or_covering_any():
    placed = [node(f"p{i}", REROUTE) | {"position": {"x": 230 * (i % 4), "y": 160 * (i // 4)}} for i in range(12)]
    wf, rng = workflow(placed), random.Random(0)
    browser = Browser(wf.editor)
    for number in range(10):
        before = browser.settle()["nodes"]
        wf.add(REROUTE, f"new{number}", input_value=wf.nodes[rng.choice(list(wf.nodes))])
        after = browser.settle()["nodes"]
        assert all((after[id]["x"], after[id]["y"]) == (row["x"], row["y"]) for id, row in before.items())
    for a, b in itertools.combinations(after.values(), 2):
        assert any(a[k] + size_of(a)[i] <= b[k] or b[k] + size_of(b)[i] <= a[k] for i, k in enumerate("xy"))


def test_odd_text_and_values_still_make_a_valid_message(wf):
    class Hostile:
        def __repr__(self):
            raise RuntimeError

    def odd():
        return [float("nan"), Hostile(), "\ud800", 10**5000]

    browser = Browser(wf.editor)
    wf.add(odd)
    wf.add(STRING, value="\ud800" + "x" * 200_000)
    wf.run()
    assert browser.settle()["status"]["odd"]["preview"]
    assert len(json.dumps(browser.patches)) < 20_000


def test_a_members_position_is_relative_to_its_group():
    group = node("g", "nodetool.workflows.base_node.Group") | {"position": {"x": 100, "y": 100}}
    wf = workflow([group, node("s", STRING) | {"parent_id": "g", "position": {"x": 10, "y": 20}}])
    browser = Browser(wf.editor)
    browser.request("move", positions={"s": {"x": 310, "y": 320}, "g": {"x": 300, "y": 300}})
    assert (wf.nodes["s"].position, browser.tables["nodes"]["s"]["x"]) == ((10, 20), 310)


def marks(browser):
    return browser.settle().get("marks", {})


def test_a_changed_media_file_marks_its_readers_stale_without_an_edit(wf):
    flat(RED).save("photo.png")
    photo = wf.add("nodetool.input.ImageInput", "photo", value=Path("photo.png"))
    wf.add(OUTPUT, "out", value=photo)
    wf.add(STRING, "apart")
    browser = Browser(wf.editor)
    wf.run()
    assert marks(browser) == {}
    flat(BLUE, (9, 9)).save("photo.png")
    eventually(lambda: marks(browser) == {"photo": "stale", "out": "stale"})
    wf.run()
    eventually(lambda: marks(browser) == {})


def test_a_global_assigned_anew_marks_its_reader_stale_without_an_edit(wf):
    cell = {"nt": nt, "__name__": "__main__"}
    exec("limit = 1\n@nt.node\ndef capped() -> int:\n    return limit", cell)
    wf.add(cell["capped"], "capped")
    browser = Browser(wf.editor)
    wf.run()
    assert marks(browser) == {}
    cell["limit"] = 2
    eventually(lambda: marks(browser) == {"capped": "stale"})


def test_the_model_picker_offers_only_what_can_do_the_nodes_job(wf):
    for provider in ("fal_ai", "openai"):
        nt.profiles.save(provider, nt.Profile.preset(provider))
    nt.profiles.save("own", nt.Profile(model="chatty", endpoint="http://127.0.0.1:9/v1"))
    browser = Browser(wf.editor)

    def offered(kind):
        fields = browser.request("fields", node=wf.add(kind).id)["result"]
        [purpose] = [field["purpose"] for field in fields if field["name"] == "model"]
        return [(ref["profile"], ref["id"]) for ref in browser.request("models", purpose=purpose)["result"]]

    assert offered("nodetool.image.Upscale") == [("fal_ai", "fal-ai/esrgan")]
    drawing = offered("nodetool.image.TextToImage")
    assert {("fal_ai", "fal-ai/flux/dev"), ("own", "")} <= set(drawing)
    assert ("fal_ai", "fal-ai/esrgan") not in drawing
    assert ("own", "chatty") in offered("nodetool.agents.Summarizer")


def test_the_forms_inputs_are_counted_and_give_way_to_a_reset_or_an_edit(wf):
    browser = Browser(greeting(wf).editor)

    def count():
        return browser.settle()["state"]["document"]["inputsSet"]

    for giving_way in (lambda: browser.request("set_input", node="name"), lambda: wf.set("name", value="cy")):
        browser.request("set_input", node="name", text="bo")
        assert count() == 1
        giving_way()
        assert count() == 0


def test_keys_that_print_alike_are_told_apart_in_a_preview():
    def keys(value):
        return [member["key"] for member in preview_page(value, [], 0)["members"]]

    assert (keys({1: "a", "1": "b"}), keys({"1": "b"})) == (["1", "'1'"], ["1"])
