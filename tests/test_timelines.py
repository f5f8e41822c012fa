"""Timelines are built in real QuickJS, and judged by their pixels and samples."""

import json
import random
import re
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

import nodetool_jupyter as nt
from nodetool_jupyter.media import movies
from nodetool_jupyter.media.timelines import document, rendering, sprites
from nodetool_jupyter.testing import Call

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
    level_at,
    numbers,
    quarters,
    tone,
    watched,
    wav,
)
from .support import CODE, ROOT, SHARED, eventually, needs_shared, script

START = 'import { video } from "@nodetool-ai/sandbox-timeline"; const v = video({ width: 160, height: 80, fps: 10 });\n'
SAVE = '\nawait output("out", await v.save(nodetool.timelines, { name: "Cut" }));'


def scene(body, seconds=2):
    return f'v.series([v.scene("one", {seconds}, (s) => {{ {body} }})]);'


def saved(code, **inputs):
    return script(START + code + SAVE, inputs)(**inputs)["out"]


def built(code, **inputs):
    return nt.timelines.get(saved(code, **inputs)["timeline_id"])


def pixels(timeline, time):
    return timeline.frame(time).to_array()


def centre(timeline, time):
    return tuple(pixels(timeline, time)[40, 80].tolist())


def box(timeline, time=0):
    """The left, top, right and bottom of what is bright, from the centre."""
    rows, columns = np.nonzero(pixels(timeline, time).max(axis=2) > 127)
    return columns.min() - 80, rows.min() - 40, columns.max() - 79, rows.max() - 39


@needs_shared
def test_the_specs_example_runs_unchanged():
    spec = (SHARED.parent / "spec/scripts-and-models.txt").read_text().partition("## Building a timeline from code")[2]
    code = re.sub(r"(?m)^\+", "", re.search(r"```js\n(.*?)\+```", spec, re.DOTALL)[1])
    hello = script(code, outputs=["timeline_id"]).save("hello")
    timeline = nt.timelines.get(hello()["timeline_id"])
    assert (hello()["timeline_id"], timeline.name, timeline.duration) == (timeline.id, "Hello", 3)
    frames, sound, fps = watched(timeline.render(scale=0.25))
    assert (len(frames), frames[0].shape, sound, fps, timeline.width) == (90, (270, 480, 3), None, 30, 1920)
    assert frames[0].max() < 5 < frames[2].max() < frames[6].max() < 240 < frames[15].max()
    rows, columns = np.nonzero(pixels(timeline, 1)[..., 0] > 127)
    assert abs(columns.mean() - 960) < 25 > abs(rows.mean() - 540)
    assert 80 < np.ptp(rows) < 100


def test_the_manuals_example_gives_a_video(shell):
    line, cell = re.search(r"%%jsscript (.*)\n([^`]*)```", (ROOT / "docs/timelines.md").read_text()).groups()
    shell.run_cell_magic("jsscript", line, cell)
    shell.user_ns["intro"](title="Harbour")
    assert len(watched(nt.timelines["Intro"].render(scale=0.1))[0]) == 135


# Pictures


def test_shapes_lie_where_they_are_put_and_later_ones_on_top():
    timeline = built(
        scene("""s.fill("navy"); s.rect(40, 20, "red", { x: -50, y: -20 }); s.ellipse(40, "lime", { x: 50 });
        s.rect(10, 10, "white", { x: 50, opacity: 0.5 }); s.rect(20, 20, null, { stroke: "white", sw: 2 });
        s.path([[-70, 30], [-30, 30]], { stroke: "blue", sw: 4 });
        s.path([["M", -20, 20], ["L", 20, 20], ["L", 0, 38], ["Z"]], { fill: "red" });""")
    )
    image, navy = timeline.frame(0).to_pil(), (0, 0, 128)
    expected = {(0, 0): navy, (10, 10): RED, (9, 10): navy, (49, 29): RED, (50, 30): navy, (112, 40): GREEN}
    expected |= {(112, 22): navy, (130, 40): (128, 255, 128), (80, 40): navy, (70, 40): WHITE, (30, 70): BLUE}
    expected |= {(80, 65): RED, (65, 75): navy}
    assert {point: image.getpixel(point) for point in expected} == expected


def test_enter_and_exit_count_from_the_elements_own_start():
    timeline = built(
        scene("""s.rect(20, 20, "white", { at: 0.2, dur: 1.6 })
        .enter({ from: { opacity: 0 }, at: 0.2, dur: 0.4, ease: "linear" })
        .exit({ to: { offsetX: 40 }, dur: 0.4, ease: "linear" });""")
    )
    assert [centre(timeline, time)[0] for time in (0.1, 0.3, 0.5, 0.6, 0.8)] == [0, 0, 64, 128, 255]
    assert [box(timeline, time)[0] for time in (1.4, 1.6, 1.7)] == [-10, 10, 20]
    assert pixels(timeline, 1.8).max() == 0


def test_animate_holds_its_ends_and_gives_way_to_the_next():
    timeline = built(
        scene("""s.rect(20, 10, "white")
        .animate({ offsetX: [40, -20, "linear"], rotation: [0, 90] }, { at: 1, dur: 0.5 })
        .animate({ offsetX: [-40, 40] }, { at: 0.2, dur: 0.4, ease: "linear" })
        .animate({ scale: [[0, 1], [0.5, 3], [1, 2]] }, { at: 1.5, dur: 0.4 });""")
    )
    assert [box(timeline, time)[0] for time in (0, 0.4, 0.8)] == [-50, -10, 30]
    assert [box(timeline, time) for time in (1.5, 1.7, 1.9)] == [
        (-25, -10, -15, 10),
        (-35, -30, -5, 30),
        (-30, -20, -10, 20),
    ]


@pytest.mark.parametrize(
    ("ease", "share"),
    [("in", 0.016), ("out", 0.578), ("inOut", 0.0625), ("outExpo", 0.824), ("cubic-bezier(.25, .1, .25, 1)", 0.4085)],
)
def test_an_easing_at_a_quarter_of_its_time(ease, share):
    timeline = built(scene(f's.fill("white").enter({{ dur: 1, ease: "{ease}" }})'))
    assert centre(timeline, 0.25)[0] == round(255 * share)


def test_a_group_turns_and_fades_as_one():
    timeline = built(
        scene("""const g = s.group({ x: 10, rotation: 90, opacity: 0.8, dur: 1 });
        s.rect(20, 10, "white", { parent: g, x: 20 }); s.rect(10, 10, "white", { parent: g.id, x: 20 });""")
    )
    assert (box(timeline), pixels(timeline, 0).max(), pixels(timeline, 1).max()) == ((5, 10, 15, 30), 204, 0)


def test_loop_blur_seq_and_stagger():
    looping = built(scene('s.rect(20, 20, "white").loop({ offsetX: [0, 40] }, 0.4).enter({ from: { blur: 6 } })'))
    assert [box(looping, time)[0] for time in (0.8, 0.9, 1.3)] == [-10, 0, 0]
    assert (pixels(looping, 0)[40, 65, 0] > 20, pixels(looping, 0.8)[40, 65, 0]) == (True, 0)
    row = "q.rect(10, 10, 'white', { x }).enter({ dur: 0.1 })"
    staggered = built(scene(f"s.seq(0.5, 1, (q) => q.stagger([0, 20, 40], 0.2, (x) => {row}))"))
    assert [box(staggered, time)[2] for time in (0.6, 0.8, 1)] == [5, 25, 45]
    assert pixels(staggered, 0.4).max() == pixels(staggered, 1.5).max() == 0


def test_text_is_anchored_wrapped_and_stays_text():
    def text(words, options=""):
        return box(built(scene(f"s.text({json.dumps(words)}, {{ size: 16, {options} }})")))

    left, top, right, bottom = text("Hill")
    assert abs(left + right) <= 2 >= abs(top + bottom)
    assert 0 <= text("Hill", "anchor: 'left'")[0] <= 2 >= -text("Hill", "anchor: 'right'")[2] >= 0
    assert text("Hill Hill", "mw: 0.2") == text("Hill\nHill") != text("Hill Hill")
    assert text("Hill", "tracking: 0.5")[2] - right == pytest.approx(12, abs=1)
    assert text("<b>&amp;</b>")[2] > 2 * right
    assert text("W" * 12, "mw: 0.5")[2] <= 40


def test_scenes_follow_each_other_and_a_crossfade_overlaps_them():
    timeline = built("""const of = (colour) => v.scene(colour, 1, (s) => s.fill(colour));
        const red = of("red"), dot = v.scene("dot", 1, (s) => s.rect(8, 8, "blue"));
        v.series([red, of("lime"), v.transition("crossfade", 0.4), dot, red]);""")
    frames, _, _ = watched(timeline.render())
    expected = [RED] * 10 + [GREEN] * 7 + [(0, 191, 0), (0, 128, 0), (0, 64, 0)] + [(0, 0, 0)] * 6 + [RED] * 10
    assert np.abs(np.array([frame[5, 5] for frame in frames]) - np.array(expected)).max() <= 4
    assert timeline.duration == 3.6
    assert centre(timeline, 1.8) == pytest.approx((0, 127.5, 127.5), abs=0.5)


def test_images_are_fitted_and_outlast_their_handles_and_files():
    Path(".nodetool/workspace").mkdir(parents=True)
    (file := Path(".nodetool/workspace/veil.png")).write_bytes(encoded(flat((0, 0, 0, 128))))
    timeline = built(
        "const turned = await image.flip(inputs.photo), { asset_id } = await image.toAsset(inputs.photo);"
        + scene("""s.image(inputs.photo, { dur: 0.5 }); s.image("veil.png", { w: 10, x: 60, y: 20, dur: 0.5 });
        s.image(turned, { at: 0.5, dur: 0.5 }); s.image(asset_id, { at: 1, dur: 0.5, w: 40, h: 40 });
        s.image(asset_id, { at: 1.5, w: 40, h: 40, fit: "cover" });"""),
        photo=quarters(),
    )
    file.unlink()
    assert corners(timeline.frame(0).to_pil()) == [RED, GREEN, BLUE, WHITE]
    assert corners(timeline.frame(0.5).to_pil()) == [GREEN, RED, WHITE, BLUE]
    assert tuple(pixels(timeline, 0)[60, 140]) == (127, 127, 127)
    assert [box(timeline, 1), box(timeline, 1.5)] == [(-20, -10, 20, 10), (-20, -20, 20, 20)]


def test_a_video_plays_from_its_in_point_with_its_sound():
    clip = nt.VideoRef.of(counting(20, sound=tone(440, 2)))
    frames, sound, _ = watched(built(scene("s.video(inputs.clip, { at: 0.2, from: 1.5 })", 1), clip=clip).render())
    assert numbers(frames) == [0, 0, 15, 16, 17, 18, 19, 19, 19, 19]
    levels = [level_at(440, sound[round(start * RATE) :][:1600]) for start in (0.05, 0.3, 0.8)]
    assert levels == pytest.approx([0, 0.5, 0], abs=0.03)
    assert watched(built(scene("s.video(inputs.clip, { mute: true })", 0.2), clip=clip).render())[1] is None


def test_sounds_are_placed_levelled_faded_and_crossfaded():
    timeline = built(
        """const first = v.scene("a", 1.5, (s) => s.audio(inputs.low, { at: 0.5 }));
        v.series([first, v.transition("crossfade", 0.5), v.scene("b", 1.5, (s) => s.audio(inputs.mid))]);
        v.audio(inputs.high, { volumeDb: -6.02, fadeIn: 0.5, fadeOut: 0.5 });""",
        **{
            name: nt.AudioRef.of(wav(tone(hertz, 4, 0.4)))
            for name, hertz in (("low", 300), ("mid", 700), ("high", 1500))
        },
    )
    frames, sound, _ = watched(timeline.render())
    assert (len(frames), round(len(sound) / RATE, 1), watched(timeline.render(audio=False))[1]) == (25, 2.5, None)
    heard = [
        [level_at(hertz, sound[round(t * RATE) :][:1600]) for t in (0.2, 0.7, 1.2, 1.7, 2.2)]
        for hertz in (300, 700, 1500)
    ]
    expected = [[0, 0.4, 0.2, 0, 0], [0, 0, 0.2, 0.4, 0.4], [0.1, 0.2, 0.2, 0.2, 0.1]]
    assert np.abs(np.array(heard) - expected).max() < 0.02


def test_what_is_kept_between_frames_changes_no_pixel():
    chance = random.Random(8)
    ways = {"opacity": (0, 1), "scale": (-1, 3), "offsetX": (-120, 120), "rotation": (-99, 99), "blur": (0, 4)}
    lines = ["const groups = [null];"]
    for _ in range(24):
        name = chance.choice([*ways])
        timing = {"at": chance.randrange(8) / 10, "dur": 0.3, "ease": "cubic-bezier(.3, 1.6, .6, 1)"}
        motion = f".animate({{{name}: {[chance.uniform(*ways[name]) for _ in 'ab']}}}, {json.dumps(timing)})"
        parent = f"groups.at({-chance.randrange(2)})"
        place = f"{{ x: {chance.uniform(-40, 40)}, at: {chance.randrange(3) / 2}, parent: {parent} }}"
        shape = f"s.ellipse(30, '#{chance.randrange(1 << 32):08x}', {place}){motion};"
        lines.append(shape if chance.random() < 0.8 else f"groups.push(s.group({place}){motion});")
    timeline = built(scene("\n".join(lines)))
    times = [n / 10 for n in range(20)]
    together = [image.tobytes() for image in rendering.frames_at(timeline._document, times)]
    assert together == [pixels(timeline, time).tobytes() for time in times]
    assert len(set(together)) > 12


def test_a_sprite_is_drawn_once_and_a_still_frame_converted_once(monkeypatch):
    timeline, calls = built(scene('s.text("Hi").enter({ from: { opacity: 0, offsetY: 9 }, dur: 0.3 })')), []
    for module, name in ((sprites, "of_text"), (movies, "_frame_of")):
        real = getattr(module, name)
        monkeypatch.setattr(module, name, lambda *given, real=real, name=name: calls.append(name) or real(*given))
    assert (len(watched(timeline.render())[0]), calls.count("of_text"), calls.count("_frame_of")) == (20, 1, 4)


# The guest and the notebook


def test_the_guest_lists_reads_changes_and_renders():
    code = """const { timeline_id: id } = await v.save(nodetool.timelines, { name: "Cut" });
        const read = await nodetool.timelines.get(id);
        read.clips[1].shapeStyle.fill = "blue";
        await nodetool.timelines.setDocument(id, read);
        const all = [await nodetool.timelines.list({ query: "cu" }), await nodetool.timelines.versions(id)];
        const draft = await nodetool.timelines.render(id, { preview_scale: 0.5, version: 1 });
        await output("out", [all[0].total, all[1].versions.length, draft, await nodetool.timelines.render(id)]);"""
    total, versions, draft, full = script(START + scene('s.fill("red")', 0.3) + code)()["out"]
    (draft, *_), (full, *_) = watched(draft)[0], watched(full)[0]
    assert (total, versions, draft.shape, full.shape) == (1, 2, (40, 80, 3), (80, 160, 3))
    assert (draft[..., 0].min() > 250, full[..., 2].min() > 250) == (True, True)


def test_a_render_ends_with_the_bodys_timeout(monkeypatch):
    real, endings = rendering.render, []

    def render(*given, **options):
        try:
            real(*given, **options)
        except nt.ScriptError as error:
            endings.append(str(error))

    monkeypatch.setattr(rendering, "render", render)
    code = scene('s.fill("red").loop({ rotation: [0, 90] }, 1)', 3600)
    saved(code)
    assert "Timeout" in script("await nodetool.timelines.render('Cut')", outputs=[]).run(timeout=0.5).error
    assert eventually(lambda: endings) == ["The body has ended"]


def test_a_long_timeline_is_not_rendered_just_to_be_shown():
    assert "plays only from .render()" in built(scene("", 61))._repr_mimebundle_()["text/plain"]


def test_a_timeline_plays_in_the_notebook_and_its_name_stays_text():
    script(START + scene('s.fill("red")', 0.2) + SAVE.replace("Cut", "<b>"))()
    shown = nt.timelines["<b>"]._repr_mimebundle_()
    assert re.fullmatch(r'<video controls [^>]*src="data:video/mp4;base64,[^"]+"></video>', shown["text/html"])
    assert "&lt;b&gt;" in nt.timelines._repr_html_()


def test_warnings_name_a_missing_font_and_an_unused_scene():
    warnings = saved('v.scene("spare", 1, () => {});' + scene('s.text("a", { font: "No Such Sans" })'))["warnings"]
    assert ["No Such Sans" in warnings[0], '"spare"' in warnings[1]] == [True, True]


@pytest.mark.parametrize(
    ("code", "message"),
    [
        (scene("s.barChart([])"), r"s\.barChart is not supported.*line 2"),
        (scene("s.text('a').typewriter()"), r"element\.typewriter is not supported"),
        (scene("s.text('a', { effects: [] })"), 's.text: the option "effects" is not supported'),
        (scene("s.text('a').enter({ from: { trimEnd: 0 } })"), 'property "trimEnd" is not supported'),
        (scene("s.text('a').enter({ ease: 'spring(1,2)' })"), r"The text 'a': The easing 'spring\(1,2\)' is not sup"),
        (scene("s.text('a', { color: 'blurple' })"), "The text 'a': 'blurple' is not a colour"),
        (scene("s.text('a', { x: NaN })"), "The text 'a': x cannot be nan"),
        (scene("s.text('a', { at: 2 })"), "at is 2 s, which is not within the 2 s"),
        (scene("s.text('a').animate({ opacity: [0, 100] })"), "opacity must be from 0 to 1"),
        (scene("s.path([['A', 1, 1], [2, 2]], { stroke: 'red' })"), r"A segment is .* not \['A', 1"),
        (scene("s.image('missing.png')"), "The image 'missing.png': There is no file"),
        (scene("s.image({ type: 'image', data: 'AAAA' })"), "not an image that can be read"),
        (scene("", 3601), "durationMs cannot be 3601000"),
        ("v.scene('a', 1, async () => {})", "does not support an async function"),
        ("v.midi()", r"v\.midi is not supported"),
        ("v.transition('glitch', 1)", 'transition "glitch" is not supported'),
        ("v.series([v.transition('crossfade', 1)])", "between two scenes"),
        (
            "const a = v.scene('a', 1, () => {}), t = v.transition('crossfade', 0.6); v.series([a, t, a, t, a])",
            "shorter",
        ),
        ("", "v.save comes after v.series"),
        (scene("") + "v.save(nodetool.timelines, { showcase: true }); return;", '"showcase" is not supported'),
        (scene("") + "await v.save(nodetool.timelines, { timeline_id: 'x' })", "There is no timeline 'x'"),
        ("await nodetool.timelines.edit('x', [])", r"nodetool\.timelines\.edit is not supported"),
        ("await nodetool.timelines.render('x', { format: 'webm' })", "no option 'format'"),
        ("import { component } from '@nodetool-ai/sandbox-timeline';", "component"),
    ],
)
def test_what_cannot_be_done_fails_by_name_and_saves_nothing(code, message):
    with pytest.raises(nt.ScriptError, match=message):
        saved(code)
    assert nt.timelines.list() == []


def test_a_damaged_document_is_refused_or_drawn():
    code = "s.text('a', { parent: s.group() }).enter(); s.path([[0, 0], [9, 9]], { stroke: 'red' })"
    text, chance, refused = json.dumps(built(scene(code))._record), random.Random(8), 0
    for _ in range(300):
        place = record = json.loads(text)
        while isinstance(
            inner := place[key := chance.choice([*place] if isinstance(place, dict) else range(len(place)))],
            dict | list,
        ):
            if not inner or chance.random() < 0.1:
                break
            place = inner
        place[key] = chance.choice([None, 0, -1, 1e-9, 1e300, "", "scene1", "group", [], [[]], {}, {"x": 1}, True])
        try:
            assert rendering.frame_at(document.read(record), 0, 0.5).mode == "RGB"
        except nt.NodetoolError:
            refused += 1
    assert 150 < refused < 300


def test_a_source_reaches_only_what_is_granted(tmp_path):
    (tmp_path / "private").mkdir()
    quarters().save(path := tmp_path / "private/a.png")
    build = script(START + scene(f"s.image({json.dumps(str(path))})") + SAVE)
    assert "outside the workspace" in build.run().error
    assert not Path(".nodetool/assets").exists()
    build.grant(folders=path.parent)
    assert corners(nt.timelines.get(build()["out"]["timeline_id"]).frame(0).to_pil()) == [RED, GREEN, BLUE, WHITE]


def test_the_agent_asks_before_a_save(model):
    script(START + scene("") + SAVE).save("cut")
    for answer, count in (("deny", 0), ("approve", 1)):
        model.replies.extend([Call("run_js_script", {"name": "cut"}), "That is all."])
        task = nt.Agent(nt.Workflow(), model.profile).ask("What does the script give?")
        assert (task.waiting_for.choices, nt.timelines.list()) == (["files"], [])
        getattr(task, answer)()
        assert len(nt.timelines.list()) == count
    assert nt.jsscripts["cut"]()["out"]["timeline_id"] == nt.timelines["Cut"].id


# The link and the store


@pytest.fixture
def shell(tmp_path):
    shell = InteractiveShell(config=Config({"HistoryManager": {"enabled": False}}), ipython_dir=str(tmp_path))
    shell.run_line_magic("load_ext", "nodetool_jupyter")
    return shell


def test_a_cell_keeps_its_timeline_when_it_is_run_again_and_when_it_is_edited(shell, capsys):
    def run(colour, name="Cut"):
        cell = START + scene(f's.fill("{colour}")') + SAVE.replace("Cut", name)
        result = shell.run_cell_magic("jsscript", "cut --out out --run", cell).outputs["out"]
        return result["timeline_id"], result["version"], shell.user_ns["cut"].version

    id, *versions = run("red")
    assert [versions, run("red"), run("blue"), run("blue", "New")] == [[1, 1], (id, 1, 1), (id, 2, 2), (id, 3, 3)]
    assert (centre(nt.timelines[id], 0), centre(nt.timelines.get("new", 1), 0)) == (BLUE, RED)
    assert (nt.jsscripts["cut"].to_dict()["linkedTimelineId"], capsys.readouterr().out) == (id, "")
    nt.timelines.delete(id)
    assert (id in nt.timelines, run("blue")[0] in nt.timelines) == (False, True)


def test_the_link_survives_edits_and_does_not_pass_to_a_copy():
    cut = script(START + scene('s.fill("red")') + SAVE).save("cut")
    id = cut()["out"]["timeline_id"]
    assert cut.edit({"old": "red", "new": "blue"})()["out"]["timeline_id"] == id
    assert cut.save(description="x").restore(1)()["out"]["timeline_id"] == id
    assert nt.Script.from_dict(cut.to_dict())()["out"]["timeline_id"] == id
    assert nt.Script.from_dict(cut.to_dict()).save("copy")()["out"]["timeline_id"] != id
    assert nt.timelines[id].script_id == cut.id
    with pytest.raises(nt.NodetoolError, match="2 timelines are named 'Cut'"):
        nt.timelines.get("Cut")


def test_each_name_in_a_run_has_its_own_timeline():
    saves = "await Promise.all(['Wide', 'Tall', 'Wide'].map((name) => v.save(nodetool.timelines, { name })))"
    both = script(f"{START}{scene('')} await output('out', ({saves}).map((one) => one.timeline_id))").save("both")
    wide, tall, again = first = both()["out"]
    assert (both()["out"], wide == again != tall, nt.timelines[tall].name) == (first, True, "Tall")


def test_a_code_node_makes_a_timeline_for_each_run_unless_it_gives_an_id(wf):
    wf.add(CODE, "js", code=START + scene("") + SAVE)
    first, second = (wf.run()["js"]["timeline_id"] for _ in range(2))
    wf.set("js", code=START + scene("", 5) + SAVE.replace('name: "Cut"', f'timeline_id: "{first}"'))
    wf.run()
    assert [(nt.timelines[id].name, nt.timelines[id].duration) for id in (first, second)] == [("Cut", 5), ("Cut", 2)]


def test_two_kernels_that_save_at_once_share_one_timeline_and_lose_no_version():
    code = "const name = inputs.name;" + scene("") + SAVE.replace('name: "Cut"', "name")
    script(START + code, ["name"]).save("cut")
    program = "import os, nodetool_jupyter as nt\nfor n in range(5): nt.jsscripts['cut'](name=f'{os.getpid()} {n}')"
    kernels = [subprocess.Popen([sys.executable, "-c", program]) for _ in range(2)]
    assert [kernel.wait() for kernel in kernels] == [0, 0]
    [only] = nt.timelines.list()
    assert len({version["name"] for version in nt.timelines[only["timeline_id"]].versions()}) == 10


def test_reading_makes_no_store_and_a_newer_one_is_refused():
    assert (nt.timelines.list(), Path(".nodetool").exists()) == ([], False)
    saved(scene(""))
    with closing(sqlite3.connect(".nodetool/timelines.db")) as db:
        db.execute("PRAGMA user_version = 2")
    with pytest.raises(nt.NodetoolError, match="A newer nodetool-jupyter wrote"):
        nt.timelines.list()
