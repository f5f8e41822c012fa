"""The editor among other widgets, in a saved notebook, and on other front ends and kernels."""

import subprocess
import sys

from playwright.sync_api import expect

from . import lab
from .test_editor import GREETING, shown

LINKED = """
import ipywidgets
slider, label = ipywidgets.IntSlider(1), ipywidgets.Label()
ipywidgets.dlink((slider, "value"), (wf.editor, "inputs"), lambda n: {"name": "a" * n})
ipywidgets.dlink((wf.editor, "outputs"), (label, "value"), lambda outputs: outputs.get("greeting", ""))
ipywidgets.VBox([slider, label])
"""
MANY_ITEMS = """
import nodetool_jupyter as nt

@nt.node
def numbers():
    yield from range(100_000)

wf = nt.Workflow()
total = wf.add("nodetool.control.Count", "total", input_item=wf.add(numbers, "numbers"))
wf"""


def test_a_slider_drives_runs_and_the_result_is_linked(notebook, page):
    editor = shown(notebook, LINKED)
    notebook.run(1)
    for _ in range(3):
        notebook.output(1).get_by_role("slider").press("ArrowRight")
    expect(notebook.output(1)).to_contain_text("AAAA!")
    expect(editor.result("out")).to_have_text("AAAA!")


def test_ten_editors_share_one_bundle_and_a_saved_notebook_has_a_picture(notebook, page):
    shown(notebook, "others = [nt.Workflow() for _ in range(9)]\ndisplay(*others)")
    notebook.run(1)
    expect(page.locator(".nt-editor")).to_have_count(10)
    state = "__import__('ipywidgets').Widget.get_manager_state()['state'].values()"
    sizes = notebook.value(f"sorted(len(str(model)) for model in {state})")
    assert sum(sizes[:-1]) < sizes[-1] / 2

    notebook.value("[other.close() for other in others]")
    expect(page.locator(".nt-editor")).to_have_count(1)
    notebook.command("docmanager:save")
    command = [sys.executable, "-m", "nbconvert", "--to=html", "--stdout", notebook.path]
    page.route("http*://**", lambda route: route.abort())
    page.set_content(subprocess.run(command, capture_output=True, text=True, check=True).stdout)
    picture = page.locator(".jp-RenderedSVG img").first
    expect(picture).to_be_visible()
    assert picture.evaluate("image => image.naturalWidth") > 600


def test_a_run_of_100_000_items_ends_on_the_right_count(notebook):
    notebook.open(MANY_ITEMS).run(0)
    editor = notebook.editor()
    editor.button("Run").click()
    expect(editor.node("numbers")).to_contain_text("100,000 ×")
    expect(editor.result("total")).to_have_text("100000")


def test_notebook_7_on_ipykernel_6(tmp_path, page):
    old = tmp_path / "old"
    subprocess.run([sys.executable, "-m", "pip", "install", "-q", "--no-deps", "-t", old, "ipykernel<7"], check=True)
    with lab.serve(tmp_path, PYTHONPATH=str(old)) as server:
        notebook = lab.Notebook(server, page).open(GREETING, "%%jsscript a\nlet x", front_end="notebook")
        notebook.run(0)
        assert notebook.value("__import__('ipykernel').version_info[0]") == 6
        editor = notebook.editor()
        editor.fit()
        editor.fill("loud", "marks", "3")
        editor.button("Run").click()
        expect(editor.result("out")).to_have_text("ADA!!!")
        expect(notebook.cell(1).locator(".cm-content")).to_have_attribute("data-language", "javascript")


def test_clearing_an_output_frees_a_workflow_that_nothing_else_holds(notebook):
    kept = "import gc, weakref\nwf = nt.Workflow()\nstore = weakref.ref(wf._store)\ndisplay(wf)\ndel wf"
    notebook.open("import nodetool_jupyter as nt", kept).run_all()
    notebook.value("gc.collect()")
    notebook.editor().button("Add node").click()
    expect(notebook.editor().root.get_by_role("option").first).to_be_visible()
    assert notebook.value("store() is not None")
    notebook.command("notebook:clear-all-cell-outputs")
    notebook.reaches("(gc.collect(), store() is None)[1]", True)
