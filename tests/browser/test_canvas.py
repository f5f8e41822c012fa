"""Building and arranging with the mouse and the keyboard."""

from playwright.sync_api import expect

from .lab import Notebook, centre
from .test_editor import shown

WIRES = "sorted(f'{e.source}>{e.target}' for e in wf.edges)"
LARGE = """
import nodetool_jupyter as nt
wf = nt.Workflow()
with wf.transaction():
    for row in range(50):
        last = wf.add("nodetool.constant.String", f"n{row}_0", value="x")
        for column in range(1, 20):
            last = wf.add("nodetool.control.Reroute", f"n{row}_{column}", input_value=last)
wf"""


def test_wires_light_fitting_ports_offer_fitting_nodes_and_take_a_dropped_node(notebook, page):
    editor = shown(notebook)
    x, y = centre(editor.port("source", "name.output"))
    page.mouse.move(x, y)
    page.mouse.down()
    page.mouse.move(x + 40, y + 160, steps=5)
    expect(editor.port("target", "loud.marks")).to_have_css("opacity", "0.25")
    expect(editor.port("target", "loud.text")).to_have_css("opacity", "1")
    page.mouse.up()
    expect(editor.root.get_by_role("option", name="shout")).to_be_visible()
    expect(editor.root.get_by_role("option", name="Text Input")).to_have_count(0)
    page.keyboard.type("prvw")
    page.keyboard.press("Enter")
    notebook.reaches(WIRES, ["loud>out", "name>loud", "name>preview"])
    expect(editor.inspector).to_contain_text("Preview")

    editor.click_background()
    page.keyboard.press("a")
    page.keyboard.type("reroute")
    page.keyboard.press("Enter")
    expect(editor.inspector).to_contain_text("Reroute")
    editor.click_background()
    (x1, y1), (x2, y2) = centre(editor.port("source", "loud.output")), centre(editor.port("target", "out.value"))
    editor.drag(centre(editor.title("reroute")), ((x1 + x2) / 2, (y1 + y2) / 2))
    notebook.reaches(WIRES, ["loud>reroute", "name>loud", "name>preview", "reroute>out"])
    page.keyboard.press("Control+z")
    notebook.reaches(WIRES, ["loud>out", "name>loud", "name>preview"])


def test_a_selection_is_grouped_bypassed_duplicated_and_pasted_into_another_notebook(notebook, page, server):
    editor = shown(notebook)
    editor.select("loud")
    page.keyboard.press("F2")
    page.keyboard.type("Louder")
    page.keyboard.press("Enter")
    expect(editor.title("loud")).to_have_text("Louder")
    page.keyboard.press("Control+b")
    notebook.reaches("wf.run()['greeting']", "ada")
    page.keyboard.press("Control+b")
    notebook.reaches("wf.run()['greeting']", "ADA!")

    editor.click_background()
    first, second = editor.node("name").bounding_box(), editor.node("loud").bounding_box()
    page.keyboard.down("Shift")
    editor.drag((first["x"] - 12, first["y"] - 30), (second["x"] + second["width"] + 12, second["y"] + 200))
    page.keyboard.up("Shift")
    expect(editor.root.get_by_role("toolbar", name="Selection")).to_contain_text("2 nodes")
    page.keyboard.press("Control+c")
    page.keyboard.press("Control+g")
    expect(editor.nodes).to_have_count(4)
    before = editor.node("loud").bounding_box()
    x, y = centre(editor.node("group").locator(".nt-heading"))
    editor.drag((x, y), (x, y + 60))
    notebook.value("0")
    assert 45 < editor.node("loud").bounding_box()["y"] - before["y"] <= 60

    editor.select("out")
    page.keyboard.press("Control+d")
    expect(editor.nodes).to_have_count(5)
    assert notebook.value("[p.message for p in wf.validate() if 'name' in p.code]") == []

    other = Notebook(server, page).open("import nodetool_jupyter as nt\nwf = nt.Workflow()\nwf")
    other.run(0)
    expect(other.editor().root).to_contain_text("This workflow is empty")
    other.editor().click_background()
    page.keyboard.press("Control+v")
    other.reaches(WIRES, ["name>loud"])
    expect(other.editor().title("loud")).to_have_text("Louder")


def test_the_keyboard_alone_finds_moves_wires_comments_and_tidies(notebook, page):
    editor = shown(notebook)
    editor.root.focus()
    page.keyboard.press("?")
    expect(editor.root.get_by_role("region", name="Keyboard shortcuts")).to_contain_text("Tidy the layout")
    page.keyboard.press("Escape")

    page.keyboard.press("/")
    page.keyboard.type("loud")
    page.keyboard.press("Enter")
    expect(editor.inspector.get_by_label("Title")).to_have_value("loud")
    before = editor.node("loud").bounding_box()
    expect(editor.node("loud")).to_be_focused()
    for _ in range(3):
        page.keyboard.press("Shift+ArrowDown")
    notebook.reaches("(wf.nodes['loud'].position or [0, 0])[1]", 60)
    assert editor.node("loud").bounding_box()["y"] > before["y"]

    editor.inspector.get_by_role("button", name="Disconnect text").press("Enter")
    notebook.reaches(WIRES, ["loud>out"])
    sources = editor.inspector.get_by_label("Connect text", exact=True)
    sources.focus()
    expect(sources.get_by_role("option")).to_have_text(["Connect", "name.output"])
    page.keyboard.press("ArrowDown")
    notebook.reaches(WIRES, ["loud>out", "name>loud"])
    expect(editor.inspector).to_contain_text("From name.output")

    editor.root.press("Shift+T")
    notebook.reaches("wf.nodes['loud'].position[1]", 0)
    page.keyboard.press("c")
    editor.inspector.get_by_label("comment", exact=True).fill("# Plan\n**bold**")
    page.keyboard.press("Escape")
    expect(editor.node("comment").locator("strong")).to_have_text("bold")

    page.keyboard.press("Shift+F")
    page.wait_for_function("document.fullscreenElement?.matches('.nt-editor')")
    page.keyboard.press("Shift+F")
    page.wait_for_function("!document.fullscreenElement")
    box = editor.root.bounding_box()
    corner = box["x"] + box["width"] - 5, box["y"] + box["height"] - 5
    editor.drag(corner, (corner[0], corner[1] + 100))
    assert editor.root.bounding_box()["height"] == box["height"] + 100


def test_a_large_graph_keeps_few_nodes_in_the_page_and_each_can_still_be_reached(notebook, page):
    notebook.open(LARGE).run(0)
    editor = notebook.editor()
    expect(editor.node("n0_0")).to_be_visible()
    assert editor.nodes.count() < 150
    before = editor.viewport()
    editor.root.get_by_role("img", name="Minimap").click()
    assert editor.viewport() != before

    editor.root.press("Control+f")
    page.keyboard.type("n49_19")
    page.keyboard.press("Enter")
    expect(editor.node("n49_19")).to_be_in_viewport()
    editor.fit()
    spot = centre(editor.node("n49_19"))
    page.keyboard.press("Escape")
    expect(editor.nodes).to_have_count(0)
    page.mouse.move(*spot)
    expect(editor.node("n49_19")).to_be_visible()
    editor.drag(spot, (spot[0] - 40, spot[1]))
    notebook.reaches("wf.nodes['n49_19'].position is not None", True)

    page.keyboard.press("Control+a")
    expect(editor.root.get_by_role("toolbar", name="Selection")).to_contain_text("1,000 nodes")
    page.keyboard.press("Delete")
    notebook.reaches("len(wf.nodes)", 0)


def test_with_a_busy_kernel_a_paste_waits_for_its_copy_and_leaves_a_later_selection(notebook, page):
    editor = shown(notebook, "time.sleep(3)")
    editor.select("out")
    page.keyboard.press("Control+c")
    notebook.value("0")
    notebook.start(1)
    editor.select("loud")
    page.keyboard.press("Control+c")
    page.keyboard.press("Control+v")
    editor.select("name")
    expect(editor.nodes).to_have_count(4)
    assert notebook.value("list(wf.nodes)")[-1] == "loud_2"
    expect(editor.inspector.get_by_label("Title")).to_have_value("name")


def test_of_two_nodes_added_while_the_kernel_is_busy_the_later_one_is_selected(notebook, page):
    editor = shown(notebook, "import os\nwhile not os.path.exists('go'): time.sleep(0.01)")
    notebook.start(1)
    for name in ("preview", "reroute"):
        editor.button("Add node").click()
        page.keyboard.type(name)
        page.keyboard.press("Enter")
    (notebook.folder / "go").touch()
    expect(editor.nodes).to_have_count(5)
    expect(editor.inspector.get_by_label("Title")).to_have_value("reroute")
