"""Fields, code, running and previews."""

import re

from PIL import Image
from playwright.sync_api import expect

from .test_editor import shown

FIELDS = """
from typing import Literal
import nodetool_jupyter as nt

@nt.node
def form(mood: Literal["good", "bad"] = "good", tags: list[str] = [], extra: dict = {}, on: bool = False,
         tint: nt.Color | None = None) -> str:
    return mood

nt.profiles.save("work", nt.Profile(provider="ollama", model="small"))
nt.profiles.save("fal", nt.Profile.preset("fal_ai"))
wf = nt.Workflow()
wf.add("nodetool.image.TextToImage", "draw")
wf.add("nodetool.input.ImageInput", "photo")
wf.add(form, "form")
wf.add("nodetool.input.IntegerInput", "level", name="level", value=2, min=0, max=10)
wf.add("nodetool.input.DataframeInput", "table", name="table")
wf.add("nodetool.agents.Summarizer", "summary", text="long")
wf.add("nodetool.text.Concat", "joined")
wf"""
SCRIPT = """
%%jsscript slugify --in title:str --out slug:str
await output("slug", inputs.title.toLowerCase());
"""
CASES = """
%%jstest slugify
- {name: lower, inputs: {title: A}, expect: {slug: a}}
"""
VALUES = """
import io, wave, av, pandas as pd, PIL.Image, matplotlib.figure
import nodetool_jupyter as nt

def sound():
    with wave.open(file := io.BytesIO(), "wb") as out:
        out.setparams((1, 2, 8000, 0, "NONE", ""))
        out.writeframes(bytes(16000))
    return file.getvalue()

def clip():
    with av.open(file := io.BytesIO(), "w", "webm") as out:
        stream = out.add_stream("libvpx", 5, width=32, height=32)
        for frame in [av.VideoFrame.from_image(PIL.Image.new("RGB", (32, 32))) for _ in range(5)] + [None]:
            out.mux(stream.encode(frame))
    return file.getvalue()

def figure():
    (drawn := matplotlib.figure.Figure((2, 1))).subplots().plot([1, 2])
    return drawn

VALUES = {
    "table": lambda: pd.DataFrame({"n": range(200_000)}),
    "tree": lambda: {"outer": {"inner": "deep"}},
    "text": lambda: "# Title\\n**bold**",
    "image": lambda: PIL.Image.new("RGB", (30, 20), "red"),
    "figure": figure, "audio": sound, "video": clip,
}

@nt.node
def give(kind: str):
    return VALUES[kind]()

wf = nt.Workflow()
for kind in VALUES:
    wf.add(give, kind, kind=kind)
wf"""


def test_each_kind_of_field_writes_its_value(notebook, page, tmp_path):
    notebook.open(FIELDS).run(0)
    editor = notebook.editor()
    editor.fit()

    def field(name):
        return editor.inspector.get_by_label(name, exact=True)

    editor.select("form")
    field("mood").select_option("bad")
    field("tags").fill("a\nb")
    field("extra").fill('{"k": 1}')
    field("on").check()
    field("tint").fill("#ff0000")
    editor.select("level")
    values = {"mood": "bad", "tags": ["a", "b"], "extra": {"k": 1}, "on": True}
    notebook.reaches("wf.nodes['form'].properties", values | {"tint": {"type": "color", "value": "#ff0000"}})

    editor.inspector.get_by_role("slider").press("End")
    notebook.reaches("wf.nodes['level'].properties['value']", 10)
    editor.select("summary")
    field("model").select_option("work")
    notebook.reaches("wf.nodes['summary'].properties.get('model', {}).get('profile')", "work")
    editor.fit()
    editor.select("draw")
    expect(field("model").get_by_role("option")).to_have_text(["The default model", "fal (fal_ai)"])
    editor.click_background()
    editor.fit()
    editor.select("photo")
    Image.new("RGB", (7, 5)).save(tmp_path / "photo.png")
    field("Upload value").set_input_files(tmp_path / "photo.png")
    expect(field("value")).to_have_value(re.compile("asset://"))
    editor.button("Run up to here").click()
    expect(editor.result("photo").locator("img")).to_have_js_property("naturalWidth", 7)
    editor.select("table")
    (tmp_path / "rows.csv").write_text("city;size\r\nOslo;7\r\n", encoding="utf-8-sig")
    field("Upload value").set_input_files(tmp_path / "rows.csv")
    notebook.reaches("wf.nodes['table'].properties.get('value', {}).get('data')", [["Oslo", 7]])
    editor.select("joined")
    field("Name of a new input").fill("first")
    page.keyboard.press("Enter")
    expect(editor.port("target", "joined.first")).to_be_visible()


def test_code_has_completion_errors_tests_versions_and_a_diff(notebook, page):
    opening = "%load_ext nodetool_jupyter\nimport nodetool_jupyter as nt"
    notebook.open(opening, SCRIPT, CASES, "wf = nt.Workflow()\nwf.add(slugify, 'slug', title='A B')\nwf").run_all()
    editor = notebook.editor()
    editor.fit()
    editor.select("slug")
    editor.inspector.locator(".cm-content").click()
    page.keyboard.press("Control+a")
    for typed, offered in (("parall", "parallelMap"), ("inputs.", "title"), ('import x from "', "sandbox-yaml")):
        page.keyboard.press("Control+a")
        page.keyboard.press("Delete")
        page.keyboard.type(typed)
        expect(page.locator(".cm-tooltip-autocomplete")).to_contain_text(offered)
    page.keyboard.press("Control+a")
    page.keyboard.insert_text("const = 1")
    expect(editor.inspector.locator(".cm-lintRange-error")).to_have_text("=")

    page.keyboard.press("Control+a")
    page.keyboard.insert_text('await output("slug", inputs.title + "?");')
    script = editor.inspector.get_by_role("region", name="Script")
    script.get_by_role("button", name="Test").click()
    expect(script.locator("pre.nt-error")).to_contain_text("A?")
    editor.button("Run up to here").click()
    expect(editor.result("slug")).to_have_text("A B?")
    script.get_by_role("button", name="Save version").click()
    expect(script).to_contain_text("slugify, version 3")
    script.get_by_label("Compare with a version").select_option("2")
    expect(script.locator('[data-sign="-"]')).to_contain_text("toLowerCase")
    script.get_by_role("button", name="Use version 2").click()
    expect(editor.inspector.locator(".cm-content")).to_contain_text("toLowerCase")


def test_the_form_partial_runs_pins_stale_marks_and_asking_for_a_fix(notebook, page, model):
    editor = shown(notebook, f"nt.profiles.save('fixer', nt.Profile(**{model.profile.to_dict()!r}));")
    editor.button("Inputs").click()
    editor.root.get_by_role("region", name="Inputs").get_by_label("name", exact=True).fill("bo")
    editor.button("Run").click()
    expect(editor.result("out")).to_have_text("BO!")
    assert notebook.value("wf.nodes['name'].properties['value']") == "ada"
    editor.button("Close the inputs").click()

    editor.fill("loud", "marks", "2")
    expect(editor.node("out")).to_contain_text("stale")
    editor.select("loud")
    editor.button("Run up to here").click()
    expect(editor.result("loud")).to_have_text("BO!!")
    expect(editor.result("out")).to_have_text("BO!")
    editor.button("Run from here").click()
    expect(editor.result("out")).to_have_text("BO!!")
    editor.button("Pin the result").click()
    expect(editor.node("loud")).to_contain_text("pinned")
    assert notebook.value("wf.run({'name': 'cy'})['greeting']") == "BO!!"

    notebook.run(1)
    model.replies.append("Give it a prompt.")
    notebook.value("wf.add('nodetool.code.Code', 'broken', code='throw new Error(`no luck`)').id")
    editor.fit()
    editor.button("Run").click()
    editor.node("broken").get_by_role("button", name="Ask the agent to fix this").click()
    expect(editor.root.get_by_role("region", name="Agent chat")).to_contain_text("no luck")


def test_each_kind_of_value_has_its_preview(notebook, page):
    notebook.open(VALUES).run(0)
    editor = notebook.editor()
    editor.button("Run").click()
    expect(editor.root.locator(".nt-activity")).to_contain_text("Completed")
    result = editor.inspector.get_by_role("region", name="Result")

    def show(id):
        editor.click_background()
        editor.fit()
        editor.select(id)

    show("table")
    result.get_by_role("button", name="Next page").click()
    expect(result).to_contain_text("51–100 of 200,000")
    expect(result.get_by_role("row")).to_have_count(51)
    show("tree")
    result.get_by_text("outer").click()
    expect(result).to_contain_text("inner: 'deep'")
    show("text")
    expect(result.locator(".nt-markdown strong")).to_have_text("bold")
    for id, tag, name, value in (
        ("image", "img", "naturalWidth", 30),
        ("figure", "img", "complete", True),
        ("audio", "audio", "duration", 1),
        ("video", "video", "videoWidth", 32),
    ):
        show(id)
        expect(result.locator(tag)).to_have_js_property(name, value)
    expect(editor.result("image").locator("img")).to_have_js_property("naturalHeight", 20)
