import itertools
import json
import threading

import pytest
from playwright.sync_api import expect

from nodetool_jupyter.testing import edit

from ..support import CODE, SHARED, STRING, document, eventually, needs_shared, node, write
from .lab import Editor, centre

GREETING = """
import asyncio, time
import nodetool_jupyter as nt

@nt.node
def shout(text: str, marks: int = 1) -> str:
    "Says it loudly."
    return text.upper() + "!" * marks

wf = nt.Workflow.open("greet.workflow.json", create=True)
name = wf.add("nodetool.input.StringInput", "name", name="name", value="ada")
loud = wf.add(shout, "loud", text=name)
wf.add("nodetool.output.Output", "out", name="greeting", value=loud)
wf
"""
WAITING_NODE = """
@nt.node
async def forever() -> None:
    await asyncio.sleep(1000)
wf.add(forever, "forever");
"""
SVG = """
class Drawing:
    def _repr_svg_(self):
        opening = '<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9" onload="top.hacked=1">'
        return opening + "<script>top.hacked=1</script></svg>"

other = nt.Workflow()
other.add(nt.node(lambda: Drawing(), name="draw"), "drawing")
other.run()
other
"""


def shown(notebook, *more_cells):
    notebook.open(GREETING, *more_cells).run(0)
    expect(notebook.editor().nodes).to_have_count(3)
    notebook.editor().fit()
    return notebook.editor()


def test_add_connect_move_delete_undo_and_redo(notebook, page):
    editor = shown(notebook)
    editor.button("Add node").click()
    page.keyboard.type("loudly")
    expect(editor.root.get_by_role("option")).to_have_count(1)
    page.keyboard.press("Enter")
    expect(editor.inspector).to_contain_text("Says it loudly.")
    assert notebook.value("wf.nodes['shout'].type") == "python.shout"

    editor.click_background()
    editor.wire("loud.output", "shout.text")
    expect(editor.edges).to_have_count(3)
    x, y = centre(editor.node("shout").locator(".nt-card-title"))
    before = notebook.value("wf.nodes['shout'].position")
    editor.drag((x, y), (x + 80, y + 30))
    after = notebook.value("wf.nodes['shout'].position")
    assert (after[0] - before[0], after[1] - before[1]) == pytest.approx((80, 30), abs=10)

    editor.select("shout")
    page.keyboard.press("Delete")
    expect(editor.nodes).to_have_count(3)
    page.keyboard.press("Control+z")
    expect(editor.edges).to_have_count(3)
    editor.button("Undo").click()
    assert notebook.value("wf.nodes['shout'].position") == before
    page.keyboard.press("Control+Shift+z")
    editor.button("Redo").click()
    expect(editor.nodes).to_have_count(3)

    page.mouse.click(*centre(editor.edges.first))
    page.keyboard.press("Backspace")
    expect(editor.edges).to_have_count(1)
    assert notebook.value("len(wf.edges)") == 1


def test_a_refused_wire_and_a_refused_value_say_why(notebook, page):
    editor = shown(notebook)
    editor.wire("name.output", "loud.marks")
    expect(editor.root.get_by_role("alert")).to_contain_text("takes int, but name.output gives str")
    expect(editor.edges).to_have_count(2)
    editor.select("loud")
    editor.inspector.get_by_label("marks", exact=True).fill("1.5")
    page.keyboard.press("Enter")
    expect(editor.inspector.get_by_role("alert")).to_contain_text("takes int")
    assert notebook.value("wf.nodes['loud'].properties") == {}


def test_python_edits_appear_without_moving_the_view_or_taking_a_typed_field(notebook, page):
    editor = shown(notebook)
    editor.select("name")
    editor.inspector.get_by_label("value", exact=True).fill("half")
    view = editor.viewport()
    notebook.value("[bool(wf.add(shout, f'n{i}', text=wf.nodes[f'n{i - 1}' if i else 'loud'])) for i in range(5)]")
    notebook.value("wf.set('name', value='from python')")
    expect(editor.node("name")).to_contain_text("from python")
    assert (editor.nodes.count(), editor.viewport()) == (8, view)
    page.keyboard.type(" typed\n")
    assert notebook.value("wf.nodes['name'].properties['value']") == "half typed"
    editor.button("The graph has grown. Show all").click()
    expect(editor.node("n4")).to_be_in_viewport()
    expect(editor.button("The graph has grown. Show all")).to_have_count(0)


def test_edits_and_status_appear_while_a_cell_is_still_running(notebook):
    notebook.open(GREETING.rstrip().removesuffix("wf") + "display(wf)\n" + WAITING_NODE + "wf.run()").start(0)
    editor = notebook.editor()
    expect(editor.node("forever")).to_contain_text("running")
    expect(editor.result("out")).to_have_text("ADA!")
    notebook.command("notebook:interrupt-kernel")
    expect(notebook.output(0)).to_contain_text("KeyboardInterrupt")
    expect(editor.node("forever")).to_contain_text("cancelled")


def test_an_interrupt_cancels_an_awaited_run(notebook):
    editor = shown(notebook, WAITING_NODE + "await wf.run_async()")
    notebook.start(1)
    expect(editor.node("forever")).to_contain_text("running")
    notebook.command("notebook:interrupt-kernel")
    expect(editor.node("forever")).to_contain_text("cancelled")


def test_stop_ends_a_run_that_holds_no_cell(notebook):
    editor = shown(notebook, WAITING_NODE + 'wf.add("nodetool.code.Code", "spin", code="for (;;) {}");')
    notebook.run(1)
    editor.button("Run").click()
    expect(editor.node("spin")).to_contain_text("running")
    assert notebook.value("1 + 1") == 2
    editor.button("Stop").click()
    expect(editor.node("spin")).to_contain_text("cancelled")
    expect(editor.root.get_by_role("status")).to_have_text("Stopped")


def test_a_run_goes_on_through_a_page_reload(notebook):
    editor = shown(notebook, WAITING_NODE.replace("asyncio.sleep(1000)", "gate.wait()") + "gate = asyncio.Event()")
    notebook.run(1)
    editor.button("Run").click()
    expect(editor.node("forever")).to_contain_text("running")
    notebook.reload()
    expect(editor.node("forever")).to_contain_text("running")
    expect(editor.result("out")).to_have_text("ADA!")
    notebook.value("nt.core.loop.call_later(0, gate.set)")
    expect(editor.root.locator(".nt-activity")).to_contain_text("Completed")


def test_a_failure_shows_the_users_line_on_the_canvas_and_in_the_cell(notebook):
    broken = "@nt.node\ndef shout(text: str) -> str:\n    print('about to fail')\n    return {}[text]"
    editor = shown(notebook, broken, "wf.run()")
    notebook.run(1)
    expect(editor.node("loud")).not_to_contain_text("marks")
    notebook.start(2)
    expect(notebook.output(2)).to_contain_text("about to fail")
    expect(notebook.output(2)).to_contain_text("Cell In[2], line 4, in shout")
    expect(editor.result("loud")).to_have_text("KeyError: 'ada'")
    expect(editor.node("out")).to_contain_text("skipped")
    editor.select("loud")
    expect(editor.inspector).to_contain_text("return {}[text]")


def test_it_survives_a_page_reload_and_a_second_view(notebook):
    editor = shown(notebook, "wf")
    editor.fill("loud", "marks", "3")
    editor.button("Run").click()
    notebook.run(1)
    expect(notebook.editor(1).result("out")).to_have_text("ADA!!!")
    notebook.reload()
    expect(editor.result("out")).to_have_text("ADA!!!")
    notebook.editor(1).fit()
    notebook.editor(1).fill("name", "value", "grace")
    expect(editor.node("name")).to_contain_text("grace")
    expect(editor.root.get_by_role("status")).to_have_text("Edited since the last run")


def test_a_lost_patch_is_made_good(notebook):
    lose_one = """
editor = wf.editor
editor.send = lambda patch: delattr(editor, "send")
wf.add(shout, "lost", text="a")
while "send" in vars(editor): time.sleep(0.01)
wf.add(shout, "after", text="a");"""
    editor = shown(notebook, lose_one)
    notebook.run(1)
    expect(editor.nodes).to_have_count(5)


def test_keys_stay_where_they_are_pressed(notebook, page):
    other = f'other = nt.Workflow()\nother.add("{STRING}", "s")\nother'
    editor = shown(notebook, other, "# notes")
    notebook.run(1)
    cells = page.locator(".jp-Notebook .jp-Cell")
    notebook.editor(1).select("s")

    editor.select("out")
    for key in ("d", "d", "b", "x", "m", "Space", "Shift+Enter", "Delete"):
        page.keyboard.press(key)
    expect(editor.nodes).to_have_count(2)
    for key in ("d", "d"):  # The focused node is gone, and the keys must still not reach the notebook.
        page.keyboard.press(key)
    editor.fill("name", "value", "add a b")
    expect(editor.node("name")).to_contain_text("add a b")
    assert (cells.count(), notebook.editor(1).nodes.count()) == (3, 1)
    expect(notebook.cell(0).locator(".jp-InputPrompt")).to_have_text("[1]:")

    editor.select("loud")
    notebook.cell(2).locator(".cm-content").click()
    page.keyboard.press("End")
    page.keyboard.type(" a fine dayy")
    page.keyboard.press("Backspace")
    expect(notebook.cell(2).locator(".cm-content")).to_have_text("# notes a fine day")
    page.keyboard.press("Control+z")
    assert notebook.value("[list(wf.nodes), name.properties['value']]") == [["name", "loud"], "add a b"]

    editor.click_background()
    page.keyboard.press("Escape")
    page.keyboard.press("b")
    expect(cells).to_have_count(4)


def test_the_wheel_scrolls_the_notebook_until_the_editor_has_focus(notebook, page):
    editor = shown(notebook, "# far below" + "\n#" * 100)
    notebook.cell(0).locator(".cm-content").click()
    view, top = editor.viewport(), editor.root.bounding_box()["y"]
    page.mouse.move(*centre(editor.root))
    page.mouse.wheel(0, 100)
    page.wait_for_function(f"document.querySelector('.nt-editor').getBoundingClientRect().y < {top}")
    assert editor.viewport() == view
    editor.click_background()
    page.mouse.wheel(0, 100)
    expect(editor.root.locator(".react-flow__viewport")).not_to_have_attribute("style", view)


def test_a_tab_and_a_notebook_edit_one_document_and_only_a_conflict_asks(notebook, page):
    shown(notebook)
    path = notebook.folder / "greet.workflow.json"
    editor = Editor(page, page.locator(".jp-Notebook .nt-editor"))
    notebook_id = page.evaluate("window.jupyterapp.shell.currentWidget.id")

    def activate_notebook():
        page.evaluate("id => window.jupyterapp.shell.activateById(id)", notebook_id)
        page.wait_for_function("id => window.jupyterapp.shell.currentWidget.id === id", arg=notebook_id)

    notebook.command("docmanager:open", path=f"{notebook.folder.name}/{path.name}", options={"mode": "split-bottom"})
    tab = Editor(page, page.locator(".nt-host > .nt-editor"))
    tab.fill("name", "value", "grace")
    eventually(lambda: "grace" in path.read_text())
    activate_notebook()
    assert notebook.value("wf.run()['greeting']") == "GRACE!"
    notebook.value("wf.set('name', description='who')")
    eventually(lambda: "who" in path.read_text())
    assert "grace" in path.read_text()

    # An edit while the file is half written goes to a draft, and then conflicts with the finished file.
    content = path.read_text()
    path.write_text(content[:100])
    expect(tab.root.get_by_role("alert")).to_contain_text("last valid version stays open")
    notebook.value("[wf.set('name', value='local'), wf.set('loud', marks=2)]")
    path.write_text(content.replace("grace", "remote"))
    conflict = editor.root.get_by_role("listitem", name="name.value")
    expect(conflict.locator("pre")).to_have_text(["local", "remote"])
    expect(tab.node("name")).to_contain_text("remote")
    expect(tab.root.get_by_role("alert")).to_have_count(0)
    conflict.get_by_role("button", name="Keep mine").click()
    expect(tab.node("name")).to_contain_text("local")
    activate_notebook()
    assert notebook.value("wf.run()['greeting']") == "LOCAL!!"

    # So does text that was being typed while the field changed.
    tab.select("name")
    tab.inspector.get_by_label("value", exact=True).fill("typed")
    expect(tab.root.locator(".nt-save-state")).to_have_text("Not saved yet")
    path.write_text(path.read_text().replace("local", "changed"))
    expect(tab.node("name")).to_contain_text("changed")
    tab.click_background()
    conflict = tab.root.get_by_role("listitem", name="name.value")
    expect(conflict.locator("pre")).to_have_text(["typed", "changed"])
    conflict.get_by_role("button", name="Take from disk").click()
    expect(tab.root.locator(".nt-save-state")).to_have_text("Saved")
    activate_notebook()
    assert notebook.value("wf.run()['greeting']") == "CHANGED!!"

    content = path.read_text()
    path.write_text("")
    notebook.value("[wf.set('name', value='drafted'), wf._saver.flush()]")
    notebook.restart()
    path.write_text(content)
    notebook.run(0)
    expect(editor.root.get_by_role("alert")).to_contain_text("Set name.value to 'drafted'")
    editor.button("Restore").click()
    expect(tab.node("name")).to_contain_text("drafted")


def test_markup_from_files_and_models_stays_text(notebook, page, model):
    attack = "<img src=x onerror='window.hacked=1'> [link](javascript:window.hacked=1) ![picture](http://127.0.0.1:9/x)"
    nodes = [node(attack, STRING, value=attack), node("c", "nodetool.workflows.base_node.Comment", comment=attack)]
    nodes.append(node("log", CODE, code=f"console.log({attack!r}); throw new Error({attack!r})"))
    write(notebook.folder / "a.json", document(nodes))
    model.replies.append(attack)
    profile = f'nt.Profile(model="m", endpoint="{model.endpoint}")'
    notebook.open(
        'import nodetool_jupyter as nt\nwf = nt.Workflow.open("a.json")\nwf.start().wait()\nwf',
        f"nt.Agent(wf, {profile})",
        SVG,
    )
    notebook.run_all()
    notebook.chat().send("Hello")
    expect(notebook.chat().last).to_contain_text("<img src=x")
    expect(notebook.editor().node("c")).to_contain_text("<img src=x")
    notebook.editor().root.press("/")
    page.keyboard.type("log\n")
    expect(notebook.editor().inspector.get_by_role("region", name="Latest logs")).to_contain_text("<img src=x")
    expect(notebook.editor(1).result("drawing").locator("img")).to_have_js_property("naturalWidth", 9)
    assert page.locator(".nt img:not([src^=data]), .nt a[href^=javascript], .nt script").count() == 0
    assert page.evaluate("window.hacked") is None


def test_stop_in_the_chat_rolls_back_and_the_chat_survives_a_reload(notebook, model):
    release = threading.Event()
    model.replies += [edit({"op": "add", "id": "s", "type": STRING}), lambda _: release.wait(30) and "Late."]
    editor = shown(notebook, f'nt.Agent(wf, nt.Profile(model="m", endpoint="{model.endpoint}"))')
    notebook.run(1)
    notebook.chat().send("Add a string")
    expect(editor.nodes).to_have_count(4)
    notebook.reload()
    notebook.chat().root.get_by_role("button", name="Stop").click()
    expect(notebook.chat().last).to_contain_text("Nothing was changed")
    expect(editor.nodes).to_have_count(3)
    release.set()


@needs_shared
def test_every_real_workflow_is_drawn_with_all_its_edges_and_no_overlap(notebook):
    paths = sorted((SHARED / "workflows").glob("*/*.json"))
    notebook.open("import nodetool_jupyter as nt, ipywidgets\nbox = ipywidgets.VBox()\nbox").run(0)
    for path in paths:
        graph = json.loads(path.read_bytes())["graph"]
        notebook.value(f"setattr(box, 'children', [nt.Workflow.open({str(path)!r}).editor])")
        expect(notebook.editor().root.locator(".nt-document")).to_contain_text(path.name)
        expect(notebook.editor().nodes).to_have_count(len(graph["nodes"]))
        expect(notebook.editor().edges).to_have_count(len(graph["edges"]))
        boxes = (
            notebook.editor()
            .root.locator('.nt-card, .nt-note[data-role="comment"]')
            .evaluate_all("cards => cards.map(card => card.getBoundingClientRect().toJSON())")
        )
        for a, b in itertools.combinations(boxes, 2):
            assert a["right"] <= b["x"] or b["right"] <= a["x"] or a["bottom"] <= b["y"] or b["bottom"] <= a["y"], path


def test_a_refused_value_is_reported_after_its_field_has_closed(notebook):
    editor = shown(notebook)
    editor.fill("loud", "marks", "many")
    expect(editor.root.get_by_role("alert")).to_contain_text("loud.marks was not changed")


def test_after_a_restart_the_editor_says_that_its_kernel_is_gone(notebook):
    editor = shown(notebook)
    notebook.restart()
    expect(editor.root.locator(".nt-banner")).to_contain_text("kernel behind this view is gone")
    editor.button("Run").click()
    expect(editor.root.get_by_role("alert")).to_contain_text("Run its cell again")
