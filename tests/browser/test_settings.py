"""The settings, secret dialogs, and a planted key that must turn up nowhere."""

import json

import pytest
from playwright.sync_api import expect

from nodetool_jupyter.testing import Call, Raw, edit

from ..support import serving

KEY = "sk-planted-0123456789abcdef"
SETUP = "import os, nodetool_jupyter as nt\nos.environ.update({!r})\nnt.profiles"


@pytest.fixture(autouse=True)
def no_profiles(server):
    yield
    (server.root.parent / "nodetool_jupyter_home" / "profiles.json").unlink(missing_ok=True)


def click(settings, name):
    settings.get_by_role("button", name=name).first.click()


def test_with_ollama_running_two_clicks_make_a_profile(notebook, page):
    tags = json.dumps({"models": [{"name": "nomic-embed-text"}, {"name": "qwen3"}]}).encode()
    with serving(lambda _: (200, {}, tags)) as url:
        notebook.open(SETUP.format({"OLLAMA_API_URL": url})).run(0)
        settings = page.locator(".nt-settings")
        click(settings, "OLLAMA_API_URL is set")
        expect(settings.get_by_label("Model", exact=True)).to_have_value("qwen3")
        click(settings, "Save")
        expect(settings.locator(".nt-profile")).to_contain_text("ollama default")
    assert notebook.value("nt.profiles.resolve(None).to_dict()") == {
        "provider": "ollama",
        "model": "qwen3",
        "endpoint": url,
    }


def test_a_planted_key_turns_up_nowhere(notebook, page, model, server):
    from_kernel = []
    page.on("websocket", lambda socket: socket.on("framereceived", lambda frame: from_kernel.append(str(frame))))
    logged = "import logging; logging.basicConfig(level='DEBUG', filename='debug.log', force=True)\n"
    chat = "wf = nt.Workflow.open('a.workflow.json', create=True)\nagent = nt.Agent(wf)\nagent"
    notebook.open(
        logged + SETUP.format({"VLLM_BASE_URL": model.endpoint}), chat, "%xmode Verbose\nnt.complete(None, 'hi')"
    ).run(0)
    settings = page.locator(".nt-settings")
    click(settings, "vLLM")
    expect(settings.get_by_label("Model", exact=True)).to_have_value("scripted")
    settings.get_by_label("API key").fill(KEY)
    settings.get_by_label("Model", exact=True).fill("a-typed-name")
    echo = Raw(json.dumps({"error": f"Wrong key {KEY}"}), 401)
    adding = edit({"op": "add", "id": "a", "type": "nodetool.constant.String"})
    model.replies += [echo, Call("connection.confirm"), adding, f"Your key is {KEY}", echo]
    click(settings, "Test Connection")
    expect(settings).to_contain_text("Check the API key")
    click(settings, "Test Connection")
    expect(settings).to_contain_text("and called a tool")
    click(settings, "Save")
    expect(settings).to_contain_text("memory only")

    notebook.run(1)
    notebook.chat().send("Add a constant")
    expect(notebook.chat().last).to_contain_text("Your key is [key]")
    notebook.start(2)
    expect(notebook.output(2)).to_contain_text("Wrong key [key]")
    notebook.command("docmanager:save")

    widgets = "[w.get_state() for w in __import__('ipywidgets').widgets.widget._instances.values()]"
    files = [path for path in server.root.parent.rglob("*") if path.is_file()]
    assert {"test.ipynb", "debug.log", "a.workflow.json", "profiles.json", "server.log"} <= {
        path.name for path in files
    }
    assert [path for path in files if KEY.encode() in path.read_bytes()] == []
    assert KEY not in str([notebook.value(f"str({widgets})"), from_kernel, model.requests, page.content()])
    assert {headers["authorization"] for headers in model.headers} == {f"Bearer {KEY}"}


def test_a_key_goes_to_a_new_host_only_when_ticked(notebook, page):
    seen = []

    def answer(request):
        seen.append(request.headers["Authorization"])
        return 200, {}, json.dumps({"data": [{"id": f"m{n}"} for n in range(len(seen))]}).encode()

    with serving(answer) as first, serving(answer) as second:
        saving = f"nt.profiles.save('work', nt.Profile(model='m', endpoint='{first}', env_var='K'))\nnt.profiles"
        notebook.open(SETUP.format({"K": KEY}).replace("nt.profiles", saving)).run(0)
        settings = page.locator(".nt-settings")
        click(settings, "Edit")
        settings.get_by_label("Endpoint").fill(second)
        click(settings, "Refresh Models")
        expect(settings).to_contain_text("1 listed")
        settings.get_by_label("Send the existing key").check()
        click(settings, "Refresh Models")
        expect(settings).to_contain_text("2 listed")
    assert seen == [None, f"Bearer {KEY}"]


ASKING = "return (await nodetool.settings.requestSecret('NAME', {reason: 'to test'})).status"


def test_request_secret_is_a_dialog_on_the_canvas_and_a_password_box_in_a_cell(notebook, page):
    adding = f"wf = nt.Workflow()\nwf.add('nodetool.code.Code', 'js', code={ASKING.replace('NAME', 'FIRST')!r})\nwf"
    blocking = "wf.set('js', code=wf.nodes['js'].properties['code'].replace('FIRST', 'SECOND'))\nwf.run()['js']"
    notebook.open(f"import nodetool_jupyter as nt\n{adding}", blocking).run(0)
    editor = notebook.editor()
    editor.button("Run").click()
    editor.root.get_by_label("Value for FIRST").fill("one")
    editor.button("Store").click()
    expect(editor.result("js")).to_have_text("saved")
    notebook.start(1)
    notebook.cell(1).locator("input[type=password]").fill("two")
    page.keyboard.press("Enter")
    expect(notebook.output(1)).to_contain_text("'saved'")
    assert notebook.value("[nt.core.secrets.read_secret(name) for name in ('FIRST', 'SECOND')]") == ["one", "two"]
