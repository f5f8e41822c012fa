"""The prebuilt JupyterLab extension."""

from playwright.sync_api import expect

from nodetool_jupyter.testing import edit

from .lab import Chat
from .test_editor import shown


def test_magic_cells_are_highlighted_in_their_own_language(notebook, page):
    notebook.open("%%jsscript a\nconst x = `t`; // note", "%%jstest a\n- name: one", "const = 1")

    def colour(index, text):
        word = notebook.cell(index).locator(".cm-line").get_by_text(text, exact=True)
        return word.evaluate("element => getComputedStyle(element).color")

    assert colour(0, "const") != colour(0, "x")
    expect(notebook.cell(0).get_by_text("// note", exact=True)).to_have_css("font-style", "italic")
    expect(notebook.cell(1).locator(".cm-content")).to_have_attribute("data-language", "yaml")
    expect(notebook.cell(2).locator(".cm-content")).to_have_attribute("data-language", "python")


def test_the_side_panel_holds_the_chat_of_the_notebooks_workflow(notebook, page, model):
    editor = shown(notebook, f"nt.profiles.save('side', nt.Profile(**{model.profile.to_dict()!r}));")
    notebook.run(1)
    page.get_by_title("Workflow agent").click()
    panel = page.locator("#nodetool-jupyter-chat")
    expect(panel).to_contain_text("greet.workflow.json")
    model.replies += [edit({"op": "set", "id": "loud", "properties": {"marks": 4}}), "Done."]
    chat = Chat(panel)
    chat.send("Set marks to 4")
    expect(chat.last).to_contain_text("Done.")
    expect(editor.node("loud")).to_contain_text("4")
    notebook.reaches("wf.run()['greeting']", "ADA!!!!")
