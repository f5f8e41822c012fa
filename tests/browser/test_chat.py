"""The chat, alone and docked in the editor."""

import json
import threading

from playwright.sync_api import expect

from nodetool_jupyter.testing import Call, Raw, edit

from ..support import OUTPUT, STRING_INPUT
from .lab import Chat
from .test_end_to_end import SHOUT, agent_cell, inserting

BUILD = f"""import nodetool_jupyter as nt
{SHOUT}
wf = nt.Workflow()
wf.add("{OUTPUT}", "out", value=wf.add(shout, "loud", text=wf.add("{STRING_INPUT}", "name", value=" ada")))
wf"""
TRIM = inserting("trim", "inputs.text.trim()", "name.output", "loud.text")


def button(root, name):
    return root.get_by_role("button", name=name, exact=True)


def thinking(thought, answer):
    choices = [{"delta": {"reasoning": thought}}, {"delta": {"content": answer}, "finish_reason": "stop"}]
    events = (f"data: {json.dumps({'choices': [choice]})}\n\n" for choice in choices)
    return Raw("".join(events), content_type="text/event-stream")


def test_a_run_with_a_question_an_approval_a_reload_and_an_undo(notebook, page, model):
    answer = "Done:\n\n```js\nconst a = 1;\n```\n<img src=x onerror=alert(1)>"
    asking = Call("task.request_input", {"question": "Both ends?", "choices": ["Both", "Start"]})
    model.replies += [asking, TRIM, Call("graph.run"), thinking("It works.", answer)]
    notebook.open(BUILD, agent_cell(model), "6 * 7").run(0, 1)
    chat, editor = notebook.chat(), notebook.editor()
    chat.send("Trim the name")
    button(chat.last, "Both").click()
    expect(chat.last).to_contain_text("your Python in loud")
    notebook.run(2)
    expect(notebook.output(2)).to_contain_text("42")

    notebook.reload()
    button(chat.last, "Approve once").click()
    expect(chat.last.locator(".nt-markdown .tok-keyword")).to_have_text("const")
    for text in ("<img src=x", 'out: "ADA!"', "Reasoning", "Added trim", "tokens"):
        expect(chat.last).to_contain_text(text)
    expect(chat.last.locator("img")).to_have_count(0)

    chat.last.locator(".nt-activity-card").nth(1).dblclick()
    expect(editor.root.locator(".react-flow__node.selected")).to_have_count(3)
    button(chat.last, "Undo this run").click()
    expect(editor.node("trim")).to_have_count(0)
    expect(chat.last).to_contain_text("undone")


def test_the_agents_edit_is_in_the_file_when_the_chat_reports_it(notebook, model):
    model.replies += [TRIM, "Done."]
    delayed_autosave = "path = wf.save('a.workflow.json')\nnt.graph.persistence.saver.AUTOSAVE_SECONDS = 600"
    notebook.open(BUILD, f"{delayed_autosave}\n{agent_cell(model)}").run(0, 1)
    chat = notebook.chat()
    chat.send("Trim the name")
    expect(button(chat.last, "Undo this run")).to_be_visible()
    assert "inputs.text.trim()" in (notebook.folder / "a.workflow.json").read_text()


def test_stop_before_the_first_byte_and_retry_on_another_profile(notebook, model):
    release = threading.Event()
    model.replies += [lambda _: release.wait(30) and "Late.", TRIM, "Trimmed."]
    saving = f'nt.profiles.save("other", nt.Profile(model="second", endpoint="{model.endpoint}"))'
    notebook.open(BUILD, f"{saving}\n{agent_cell(model)}", 'nt.profiles.delete("other")').run(0, 1)
    chat = notebook.chat()
    chat.send("Trim the name")
    expect(chat.last).to_contain_text("Waiting for the model")
    button(chat.root, "Stop").click()
    expect(chat.last).to_contain_text("It was stopped.")
    release.set()
    chat.root.get_by_label("Profile").select_option("other")
    button(chat.last, "Retry").click()
    expect(chat.last).to_contain_text("Trimmed.")
    assert [request["model"] for request in model.requests] == ["scripted", "second", "second"]
    notebook.run(2)


def test_the_docked_chat_starts_with_the_set_up_form_and_proposes_on_the_canvas(notebook, model):
    proposal = [TRIM, edit({"op": "remove", "id": "out"})]
    model.replies += [proposal, "Proposed.", proposal, "Proposed again."]
    notebook.open(BUILD, agent_cell(model).removesuffix("agent")).run(0)
    editor = notebook.editor()
    editor.button("Agent").click()
    chat = Chat(editor.root.get_by_role("region", name="Agent chat"))
    expect(chat.root).to_contain_text("Choose where your models run.")
    notebook.run(1)
    chat.root.get_by_label("Mode").select_option("assist")
    editor.select("loud")
    chat.send("Trim this")
    expect(editor.node("out")).to_contain_text("removed")
    expect(chat.last.locator('.nt-diff [data-sign="+"]')).to_contain_text("inputs.text.trim()")
    assert "<selected_nodes>\nloud" in model.requests[0]["messages"][-1]["content"]
    button(chat.last, "Reject").click()
    expect(editor.node("trim")).to_have_count(0)

    button(chat.last, "Retry").click()
    expect(button(chat.last, "Accept")).to_be_visible()
    button(chat.root, "Close the chat").click()
    editor.button("Accept").click()
    expect(editor.node("out")).to_have_count(0)
    assert notebook.value("list(wf.nodes)") == ["name", "loud", "trim"]
