from playwright.sync_api import expect

SETUP = "%load_ext nodetool_jupyter\nrows = [3, 1, 2]"
SORTING = """%%jsscript ordered --in rows:list[int] --out rows --run --description 'Sorts numbers'
console.log("sorting <b>$a$</b>");
await output("rows", inputs.rows.toSorted());"""
CASES = """%%jstest ordered
- {name: small, inputs: {rows: [2, 1]}, expect: {rows: [1, 2]}}
- {name: large, inputs: {rows: [10, 9]}, expect: {rows: [9, 10]}}"""
ENDLESS = """%%jsscript endless --run --timeout 120
console.log("started"); progress(40, "thinking"); for (;;) {}"""


def test_results_are_rich_and_a_failing_case_raises(notebook):
    notebook.open(SETUP, SORTING, CASES).run(0, 1)
    expect(notebook.output(1).locator("table")).to_contain_text("[1, 2, 3]")
    notebook.start(2)
    expect(notebook.output(2)).to_contain_text("1 test of ordered failed: large")
    expect(notebook.output(2).locator("tr").last).to_contain_text("+ actual   [10, 9]")
    expect(notebook.output(2).locator("tr").last).to_contain_text("sorting <b>$a$</b>")
    assert notebook.value("ordered.versions()[0]['author']") == "a cell in test.ipynb"


def test_logs_and_progress_are_live_and_an_interrupt_stops_the_body(notebook):
    notebook.open(SETUP, ENDLESS, SORTING).run(0)
    notebook.start(1)
    expect(notebook.output(1)).to_contain_text("started")
    expect(notebook.output(1)).to_contain_text("40% thinking")
    notebook.command("notebook:interrupt-kernel")
    expect(notebook.output(1)).to_contain_text("KeyboardInterrupt")
    notebook.wait_until_idle()
    busy = "[p.pid for p in __import__('psutil').Process().children() if p.status() == 'running']"
    assert notebook.value(busy) == []
    notebook.start(2)
    expect(notebook.output(2)).to_contain_text("Completed")


def test_a_timeline_plays_in_the_notebook(notebook):
    cell = """%%jsscript intro --run
import { video } from "@nodetool-ai/sandbox-timeline";
const v = video({ width: 160, height: 90, fps: 10 });
v.series([v.scene("only", 1, (s) => s.text("Hi").enter())]);
await v.save(nodetool.timelines, { name: "Intro" });"""
    notebook.open("%load_ext nodetool_jupyter\nimport nodetool_jupyter as nt", cell, 'nt.timelines["Intro"]').run_all()
    video = notebook.output(2).locator("video")
    video.evaluate("video => { video.muted = true; return video.play(); }")
    expect(video).to_have_js_property("ended", True)
    expect(video).to_have_js_property("videoWidth", 160)
