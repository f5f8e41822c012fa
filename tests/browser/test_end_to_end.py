"""One workflow, edited from Python, the canvas and the agent."""

import json
import re
import shutil
import threading

import pytest
from playwright.sync_api import expect

from nodetool_jupyter.testing import edit

from ..support import CODE, OUTPUT, ROOT, SHARED, STRING_INPUT, document, edge, eventually, needs_shared, node, write

SHOUT = """
@nt.node
def shout(text: str, marks: int = 1) -> str:
    return text.upper() + "!" * marks
"""
SLUGIFY = r"""
%%jsscript slugify --in title:str --out slug:str
await output("slug", inputs.title.toLowerCase().replace(/\W+/g, "-"));
"""
SLUGIFY_TESTS = """
%%jstest slugify
- name: spaces
  inputs: {title: Hello World}
  expect: {slug: hello-world}
"""


def inserting(id, expression, source, target):
    code = f'await output("output", {expression})'
    return edit({"op": "insert", "id": id, "type": CODE, "properties": {"code": code}, "from": source, "to": target})


def agent_cell(model):
    return f'agent = nt.Agent(wf, nt.Profile(model="scripted", endpoint="{model.endpoint}"))\nagent'


def own_file(path):
    nodes = [node("title", STRING_INPUT, name="title", value="untitled"), node("out_title", OUTPUT, name="title")]
    write(path, document(nodes, [edge("title.output", "out_title.value")], params={}))


def nodetools_file(path):
    shutil.copyfile(SHARED / "workflows/newest/inputs_scalar_cli.json", path)


@pytest.mark.parametrize("make_file", [own_file, pytest.param(nodetools_file, marks=needs_shared)])
def test_the_main_job(notebook, page, model, make_file):
    make_file(notebook.folder / "flow.json")
    notebook.open(
        'import nodetool_jupyter as nt\n%load_ext nodetool_jupyter\nwf = nt.Workflow.open("flow.json")\nwf',
        SHOUT + 'loud = wf.add(shout, "loud")',
        SLUGIFY,
        SLUGIFY_TESTS,
        f'slug = wf.add(slugify, "slug", title=wf.nodes["title"])\nwf.add("{OUTPUT}", "out_slug", value=slug);',
        agent_cell(model),
    )
    editor = notebook.editor()
    notebook.run(0, 1)
    expect(editor.node("loud")).to_contain_text("This input is required")

    editor.fit()
    editor.fill("title", "value", "Hello World")
    editor.fill("loud", "marks", "2")
    editor.wire("title.output", "loud.text")
    expect(editor.node("loud")).not_to_contain_text("required")
    editor.wire("loud.output", "out_title.value")

    notebook.run(2, 3, 4, 5)
    expect(notebook.output(3)).to_contain_text("1 passed, 0 failed")
    before_agent = notebook.value("wf.to_dict()")

    # The model holds its last reply back until the proposed node has been seen.
    seen = threading.Event()
    reverse = inserting("reverse", '[...inputs.text].reverse().join("")', "title.output", "loud.text")
    model.replies += [reverse, lambda _: seen.wait(30) and "I **reversed** it."]
    notebook.chat().send("Reverse the title before shouting")
    expect(editor.node("reverse").locator("[data-proposed=added]")).to_be_attached()
    assert "reverse" not in (notebook.folder / "flow.json").read_text()
    seen.set()
    expect(notebook.chat().last).to_contain_text("I reversed it.")
    expect(notebook.chat().last.locator(".nt-changes")).to_contain_text("Added reverse")
    expect(editor.root.locator("[data-proposed]")).to_have_count(0)

    editor.fit()
    editor.button("Run").click()
    expect(editor.result("out_title")).to_have_text("DLROW OLLEH!!")
    expect(editor.result("out_slug")).to_have_text("hello-world")

    editor.click_background()
    page.keyboard.press("Control+z")
    expect(editor.node("reverse")).to_have_count(0)
    assert notebook.value("wf.to_dict()") == before_agent

    notebook.restart()
    notebook.run(0, 1)
    assert notebook.value("wf.to_dict()") == before_agent
    editor.button("Run").click()
    expect(editor.result("out_title")).to_have_text("HELLO WORLD!!")
    expect(editor.result("out_slug")).to_have_text("hello-world")


def test_restart_and_run_all_leaves_the_file_byte_for_byte(notebook, model):
    build = f"""
wf = nt.Workflow.open("greet.workflow.json", create=True)
name = wf.add("{STRING_INPUT}", "name", name="name", value=" ada lovelace ")
loud = wf.add(shout, "loud", text=name, marks=2)
wf.add("{OUTPUT}", "out", name="greeting", value=loud)
wf.add(slugify, "slug", title=name)
wf"""
    notebook.open(
        "import nodetool_jupyter as nt\n%load_ext nodetool_jupyter" + SHOUT,
        SLUGIFY,
        build,
        agent_cell(model),
        'agent.ask("Trim the name").status',
        'wf.run()["greeting"]',
    )
    model.replies += [inserting("trim", "inputs.text.trim()", "name.output", "loud.text"), "Trimmed."]
    model.replies += [inserting("quote", '"«" + inputs.text + "»"', "loud.output", "out.value"), "Quoted."]
    notebook.run_all()
    notebook.chat().send("Put it in quotes")
    expect(notebook.chat().last).to_contain_text("Quoted.")
    editor = notebook.editor()
    editor.fit()
    editor.fill("loud", "marks", "4")
    editor.wire("trim.output", "slug.title")
    path = notebook.folder / "greet.workflow.json"
    eventually(
        lambda: any(
            (e["source"], e["target"]) == ("trim", "slug") for e in json.loads(path.read_bytes())["graph"]["edges"]
        )
    )
    before = path.read_bytes()

    notebook.restart()
    notebook.run_all()
    expect(notebook.output(2)).to_contain_text("marks=4")
    expect(notebook.output(4)).to_contain_text("already committed")
    expect(notebook.output(5)).to_have_text(re.compile("«ADA LOVELACE!!!!»"))
    notebook.restart()
    assert (path.read_bytes(), len(model.requests)) == (before, 4)


def test_the_quickstart_runs_twice_in_jupyterlab(notebook):
    shutil.copyfile(ROOT / "notebooks/quickstart.ipynb", notebook.path)
    notebook.open().run_all()
    expect(notebook.editor().node("trim")).to_be_attached()
    notebook.restart()
    before = (notebook.folder / "greet.workflow.json").read_bytes()
    notebook.run_all()
    notebook.restart()
    assert (notebook.folder / "greet.workflow.json").read_bytes() == before
