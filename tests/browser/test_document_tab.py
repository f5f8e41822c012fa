"""The workflow tab as a JupyterLab document, and Ctrl+S in a notebook's editor."""

import json
import os
import re
import signal
from pathlib import Path

import pytest
from playwright.sync_api import expect

from ..support import CODE, INTEGER, document, eventually, node, write
from .lab import Chat, Editor
from .test_editor import shown


def read_values(path):
    """Return each node's properties by id, as the file holds them."""
    return {entry["id"]: entry["data"] for entry in json.loads(Path(path).read_bytes())["graph"]["nodes"]}


class Tab:
    """The visible workflow tab, whose graph has the node "integer"."""

    def __init__(self, notebook):
        self.page, self.server, self.directory = notebook.page, notebook.server, notebook.folder
        self.command = notebook.command
        self.editor = Editor(self.page, self.page.locator(".nt-host > .nt-editor:visible").first)
        self.field = self.editor.inspector.get_by_label("value", exact=True)
        self.header = self.page.locator("#jp-main-dock-panel .lm-TabBar-tab.lm-mod-current").first
        self.dirty_markers = self.page.locator(".lm-TabBar-tab.jp-mod-dirty")
        self.dialog = self.page.locator(".jp-Dialog")

    def create_file(self, name):
        (self.directory / name).parent.mkdir(exist_ok=True)
        path = write(self.directory / name, document([node("integer", INTEGER, value=1)]))
        self.open_file(path)
        return path

    def to_server_path(self, path):
        return path.relative_to(self.server.root).as_posix()

    def open_file(self, path):
        self.command("docmanager:open", path=self.to_server_path(path))

    def start_command(self, name):
        """Start a command that waits for a dialog."""
        self.page.evaluate("name => void window.jupyterapp.commands.execute(name).catch(() => {})", name)

    def click_dialog_button(self, label):
        self.dialog.locator("button.jp-Dialog-button", has_text=label).click()

    def save_as(self, server_path):
        self.start_command("docmanager:save-as")
        self.dialog.locator("input").fill(server_path)
        self.click_dialog_button("Save")

    def move(self, source, target):
        paths = [self.to_server_path(source), self.to_server_path(target)]
        self.page.evaluate("paths => window.jupyterapp.serviceManager.contents.rename(...paths)", paths)

    def type_value(self, text):
        """Leave `text` uncommitted in the field."""
        self.editor.select("integer")
        self.field.fill(text)

    def save_value(self, value, path):
        """Type `value` and press Ctrl+S. JupyterLab creates the checkpoint when the save has completed."""
        self.type_value(str(value))
        expect(self.dirty_markers.first).to_be_visible()
        with self.page.expect_response(lambda reply: "/checkpoints" in reply.url and reply.request.method == "POST"):
            self.page.keyboard.press("Control+s")
        assert read_values(path) == {"integer": {"value": value}}
        expect(self.dirty_markers).to_have_count(0)
        expect(self.dialog).to_have_count(0)

    def expect_value(self, value):
        expect(self.editor.node("integer")).to_contain_text(str(value))

    def list_sessions(self):
        sessions = self.server.http.get("/api/sessions").json()
        return [session for session in sessions if session["path"].startswith(self.directory.name)]

    def get_kernel_pid(self):
        [session] = self.list_sessions()
        reply = self.page.evaluate(
            """async model => {
                const kernel = window.jupyterapp.serviceManager.kernels.connectTo({model, handleComms: false});
                const request = {code: "", silent: true, user_expressions: {pid: "__import__('os').getpid()"}};
                const reply = await kernel.requestExecute(request).done;
                kernel.dispose();
                return reply.content.user_expressions.pid;
            }""",
            session["kernel"],
        )
        return int(reply["data"]["text/plain"])


@pytest.fixture
def tab(notebook):
    notebook.load_application()
    return Tab(notebook)


def test_document_operations_write_the_current_graph(tab, notebook, page):
    editor, directory = tab.editor, tab.directory / "first"
    directory.mkdir()
    tab.command("launcher:create", cwd=tab.to_server_path(directory))
    page.locator(".jp-LauncherCard:visible", has_text="New workflow").click()
    editor.button("Add the first node").click()
    page.keyboard.type(INTEGER)
    page.keyboard.press("Enter")
    editor.fill("integer", "value", "7")

    # Rename, then save.
    tab.start_command("docmanager:rename")
    tab.dialog.locator("input").fill("a.workflow.json")
    tab.click_dialog_button("Rename")
    path = directory / "a.workflow.json"
    expect(editor.root.locator(".nt-document")).to_contain_text(path.name)
    tab.command("docmanager:save")
    assert read_values(path) == {"integer": {"value": 7}}
    assert [file.name for file in directory.glob("*.json")] == [path.name]
    tab.save_value(11, path)

    # Save All and Download include the text being typed.
    tab.type_value("12")
    tab.command("docmanager:save-all")
    assert read_values(path) == {"integer": {"value": 12}}
    tab.type_value("13")
    with page.expect_download() as download:
        tab.command("docmanager:download")
    assert read_values(download.value.path()) == {"integer": {"value": 13}}
    tab.command("docmanager:duplicate")
    assert read_values(directory / "a-Copy1.workflow.json") == {"integer": {"value": 13}}

    # Ctrl+S created the last checkpoint. Reverting to it can be undone.
    tab.start_command("docmanager:restore-checkpoint")
    tab.click_dialog_button("Revert")
    tab.expect_value(11)
    assert read_values(path) == {"integer": {"value": 11}}
    editor.button("Undo").click()
    tab.expect_value(13)
    tab.command("docmanager:save")
    write(path, document([node("integer", INTEGER, value=14)]))
    tab.command("docmanager:reload")
    tab.expect_value(14)

    # Move the parent directory, then the file. The kernel and its undo history are kept.
    [session] = tab.list_sessions()
    tab.move(directory, tab.directory / "second")
    tab.save_value(15, tab.directory / "second" / path.name)
    tab.move(tab.directory / "second" / path.name, path := tab.directory / "b.workflow.json")
    tab.save_value(16, path)
    editor.button("Undo").click()
    editor.button("Undo").click()
    tab.expect_value(14)
    assert not directory.exists()
    assert [(one["id"], one["path"]) for one in tab.list_sessions()] == [
        (session["id"], f"{tab.to_server_path(path)}.editor")
    ]

    # The tab follows a move by another program.
    path = path.rename(tab.directory / "second" / path.name)
    eventually(lambda: [one["path"] for one in tab.list_sessions()] == [f"{tab.to_server_path(path)}.editor"])

    # Save As to another spelling of the tab's own path is a plain save.
    tab.type_value("20")
    tab.save_as(f"./{tab.to_server_path(path.parent)}//b")
    eventually(lambda: read_values(path) == {"integer": {"value": 20}})
    expect(tab.dialog).to_have_count(0)
    editor.button("Undo").click()
    tab.expect_value(14)
    tab.save_as(f"{tab.to_server_path(path.parent)}/")
    expect(tab.dialog).to_contain_text("must end in a file name")
    tab.click_dialog_button("Close")

    # Save As appends the suffix, and continues on the new file.
    copy = tab.directory / "second" / "c.workflow.json"
    tab.save_as(tab.to_server_path(copy).removesuffix(".workflow.json"))
    expect(editor.root.locator(".nt-document")).to_contain_text(copy.name)
    assert read_values(copy) == {"integer": {"value": 14}}
    tab.save_value(17, copy)
    assert read_values(path) == {"integer": {"value": 14}}
    eventually(lambda: [one["name"] for one in tab.list_sessions()] == [copy.name])

    # A page reload commits typed text, and restores the tab on the same kernel.
    [session] = tab.list_sessions()
    tab.type_value("18")
    page.once("dialog", lambda dialog: dialog.accept())
    workspace = re.search(r"/workspaces/([^/?]+)", page.url)[1]
    eventually(lambda: tab.to_server_path(copy) in tab.server.http.get(f"/lab/api/workspaces/{workspace}").text)
    page.goto(f"{tab.server.url}/lab/workspaces/{workspace}")
    tab.expect_value(18)
    notebook.wait_until_restored()
    assert [one["id"] for one in tab.list_sessions()] == [session["id"]]

    # Saving recreates a file that another program deleted. Deleting it in JupyterLab closes the tab.
    copy.unlink()
    tab.save_value(19, copy)
    tab.command("docmanager:delete-file", path=tab.to_server_path(copy))
    expect(editor.root).to_have_count(0)
    eventually(lambda: tab.list_sessions() == [])
    assert not copy.exists()
    expect(tab.dialog).to_have_count(0)


def test_tab_continues_after_a_view_closes_or_its_kernel_ends(tab, page):
    path, editor = tab.create_file("first/a.workflow.json"), tab.editor
    banner = editor.root.locator("> .nt-banner:first-child")
    tab.expect_value(1)
    tab.command("docmanager:clone")
    views = page.locator(".nt-host > .nt-editor")
    expect(views).to_have_count(2)
    tab.save_value(11, path)
    expect(views.last.locator(".react-flow__node")).to_contain_text("11")
    tab.type_value("12")
    tab.command("application:close")
    expect(views).to_have_count(1)
    tab.expect_value(12)
    tab.save_value(13, path)

    page.get_by_title("Workflow agent").click()
    panel = page.locator("#nodetool-jupyter-chat")
    message = Chat(panel).root.get_by_label("Message")
    message.fill("Unsent")

    # A dropped websocket. The kernel and its undo history are kept.
    page.evaluate("window.jupyterapp.serviceManager.kernels._kernelConnections.forEach(one => one._ws.close())")
    tab.save_value(2, path)
    editor.button("Undo").click()
    tab.expect_value(13)

    # A crash. The text being typed stays in its field.
    tab.type_value("14")
    os.kill(tab.get_kernel_pid(), signal.SIGKILL)
    expect(banner).to_contain_text("The kernel stopped")
    expect(banner).to_have_count(0, timeout=60_000)
    expect(tab.field).to_have_value("14")
    tab.command("docmanager:save")
    assert read_values(path) == {"integer": {"value": 14}}

    # A crash after the kernel's working directory has been renamed.
    tab.move(path.parent, tab.directory / "second")
    path = tab.directory / "second" / path.name
    tab.save_value(15, path)
    # The server fails a shutdown that overlaps its own attempt to restart the kernel.
    [session] = tab.list_sessions()
    page.route(
        f"**/api/sessions/{session['id']}*",
        lambda route: route.fulfill(status=500) if route.request.method == "DELETE" else route.continue_(),
        times=1,
    )
    os.kill(tab.get_kernel_pid(), signal.SIGKILL)
    expect(banner).to_contain_text("The kernel stopped")
    expect(banner).to_have_count(0, timeout=60_000)
    tab.save_value(16, path)

    # A restart by another client.
    [session] = tab.list_sessions()
    tab.server.http.post(f"/api/kernels/{session['kernel']['id']}/restart").raise_for_status()
    expect(editor.button("Undo")).to_have_attribute("aria-disabled", "true", timeout=60_000)
    tab.save_value(17, path)

    # After a shutdown, requests fail at once and the user starts the next kernel.
    tab.server.end_sessions()
    expect(banner).to_contain_text("was shut down")
    expect(panel).to_contain_text("was shut down")
    editor.button("Run").click()
    expect(editor.root.locator(".nt-refusal")).to_contain_text("was shut down")
    assert tab.list_sessions() == []
    tab.field.fill("18")
    editor.button("Start a new kernel").click()
    expect(banner).to_have_count(0, timeout=60_000)
    editor.button("Run").click()
    expect(editor.result("integer")).to_have_text("18")
    expect(message).to_have_value("Unsent")
    panel.get_by_label("Mode").select_option("ask")
    expect(panel.get_by_label("Mode")).to_have_value("ask")  # The kernel sets this value.

    # With neither a kernel nor a file, Close asks and Save fails.
    tab.command("docmanager:save")
    tab.server.end_sessions()
    expect(banner).to_contain_text("was shut down")
    path.unlink()
    tab.command("application:close")
    expect(tab.dialog).to_contain_text("discards the displayed graph")
    tab.click_dialog_button("Cancel")
    editor.click_background()
    page.keyboard.press("Control+s")
    expect(tab.dialog).to_contain_text(re.compile("Cannot save.*no longer exists"), timeout=60_000)
    tab.click_dialog_button("Close")
    assert not path.exists()


def test_closing_a_tab_saves_typed_text_and_reports_unsaved_edits(tab, page):
    path = tab.directory / "a.workflow.json"
    path.write_text("{")
    tab.open_file(path)
    expect(page.locator(".nt-host:visible")).to_contain_text("cannot be opened", timeout=60_000)
    write(path, document([node("integer", INTEGER, value=1)]))
    page.get_by_role("button", name="Retry").click()

    tab.type_value("not a number")
    tab.command("application:close")
    expect(tab.dialog).to_contain_text("text that was not applied")
    tab.click_dialog_button("Cancel")
    tab.command("docmanager:clone")
    views = page.locator(".nt-host > .nt-editor")
    expect(views).to_have_count(2)
    tab.type_value("12x")
    tab.command("application:close-all")
    expect(tab.dialog).to_contain_text("text that was not applied")
    tab.click_dialog_button("Cancel")
    expect(tab.dialog).to_have_count(0)
    expect(views).to_have_count(2)
    tab.type_value("11")
    tab.command("application:close-all")
    expect(views).to_have_count(0)
    assert read_values(path) == {"integer": {"value": 11}}

    tab.command("filebrowser:go-to-path", path=tab.directory.name)
    page.locator(".jp-DirListing-item", has_text=path.name).dblclick()
    tab.expect_value(11)
    path.unlink()
    tab.editor.fill("integer", "value", "12")
    tab.header.locator(".lm-TabBar-tabCloseIcon").click()
    expect(tab.dialog).to_contain_text("a.workflow.json is not saved")
    expect(tab.dirty_markers).to_have_count(1)
    draft = re.search(r"kept in (\S+\.json)", tab.dialog.inner_text())[1]
    tab.click_dialog_button("Close")
    eventually(lambda: tab.list_sessions() == [])
    assert read_values(draft) == {"integer": {"value": 12}}
    assert not path.exists()


def test_documents_that_reuse_a_path_have_separate_kernels(tab, page):
    # The first document is renamed while the response that holds its session is delayed.
    delayed_requests = []

    def delay_response(route):
        if route.request.method == "POST" and not delayed_requests:
            delayed_requests.append((route, route.fetch()))
        else:
            route.continue_()

    page.route(re.compile(r"/api/sessions(\?|$)"), delay_response)
    path = tab.create_file("a.workflow.json")
    eventually(lambda: page.evaluate("true") and delayed_requests)  # Playwright runs handlers only during its calls.
    tab.move(path, first := tab.directory / "first.workflow.json")

    # The second is renamed after it failed to open, and to another directory, so its session keeps the path.
    path.write_text("{")
    tab.open_file(path)
    [(route, response)] = delayed_requests
    route.fulfill(response=response)
    expect(page.locator(".nt-host:visible")).to_contain_text("cannot be opened", timeout=60_000)
    (tab.directory / "moved").mkdir()
    tab.move(path, second := tab.directory / "moved" / "second.workflow.json")

    # The third is reported as read-only at first. File modes do not apply to a server that runs as root.
    def report_read_only(route):
        route.fulfill(json=route.fetch().json() | {"writable": False})

    metadata_url = re.compile(r"/api/contents/.*/a\.workflow\.json\?")
    page.route(metadata_url, report_read_only)
    tab.create_file(path.name)
    tab.expect_value(1)
    is_writable = "window.jupyterapp.shell.currentWidget.context.contentsModel.writable"
    assert page.evaluate(is_writable) is False
    page.unroute(metadata_url)
    page.wait_for_function(is_writable)
    tab.save_value(33, path)

    write(second, document([node("integer", INTEGER, value=2)]))
    tab.open_file(second)
    page.get_by_role("button", name="Retry").click()
    tab.save_value(22, second)
    tab.open_file(first)
    tab.save_value(11, first)
    paths = [first, second, path]
    assert [read_values(one)["integer"]["value"] for one in paths] == [11, 22, 33]
    expected = sorted(f"{tab.to_server_path(one)}.editor" for one in paths)
    eventually(lambda: sorted(one["path"] for one in tab.list_sessions()) == expected)

    # Save As and Close ask before they stop a run.
    write(first, document([node("js", CODE, code="for (let i = 0; i < 25; i++) await sleep(1000);")]))
    expect(tab.editor.node("js")).to_be_visible()
    tab.editor.button("Run").click()
    expect(tab.editor.button("Stop")).to_be_visible()
    tab.save_as(f"{tab.directory.name}/copy")
    expect(tab.dialog).to_contain_text("stops the run")
    tab.click_dialog_button("Cancel")
    tab.command("application:close")
    expect(tab.dialog).to_contain_text("A run is in progress, and closing")
    tab.click_dialog_button("Cancel")
    expect(tab.editor.button("Stop")).to_be_visible()
    tab.command("application:close")
    tab.click_dialog_button("Close")
    eventually(lambda: len(tab.list_sessions()) == 2)


def test_ctrl_s_in_a_notebooks_editor_saves_typed_text_workflow_and_notebook(notebook, page):
    editor = shown(notebook, f"wf.add({CODE!r}, 'js', code='');", "", "time.sleep(60)")
    notebook.run(1)
    path = notebook.folder / "greet.workflow.json"

    def press_save(marker):
        """Edit a cell, and wait until Ctrl+S has written that edit to the notebook's file."""
        cell = "window.jupyterapp.shell.currentWidget.model.cells.get(2).sharedModel"
        page.evaluate(f"text => {cell}.setSource(text)", f"# {marker} marker")
        with page.expect_response(lambda reply: "/checkpoints" in reply.url and reply.request.method == "POST"):
            page.keyboard.press("Control+s")
        assert f"# {marker} marker" in notebook.path.read_text()

    editor.click_background()
    press_save("canvas")
    editor.fit()
    editor.select("loud")
    marks = editor.inspector.get_by_label("marks", exact=True)
    marks.fill("3")
    press_save("text field")
    eventually(lambda: read_values(path)["loud"].get("marks") == 3)
    expect(marks).to_be_focused()
    title = editor.inspector.get_by_label("Title")
    title.fill("Louder")
    press_save("title")
    eventually(lambda: "Louder" in path.read_text())
    expect(title).to_be_focused()
    editor.click_background()
    editor.fit()
    editor.select("js")
    editor.inspector.get_by_label("code", exact=True).fill("// typed")
    press_save("code field")
    eventually(lambda: read_values(path)["js"].get("code") == "// typed")
    page.keyboard.type(" 2")
    page.keyboard.press("Meta+s")
    eventually(lambda: read_values(path)["js"].get("code") == "// typed 2")

    # A click on the notebook's own tab, as when closing it, also commits.
    page.keyboard.type("3")
    page.locator("#jp-main-dock-panel .lm-TabBar-tab.lm-mod-current").click()
    eventually(lambda: read_values(path)["js"].get("code") == "// typed 23")

    # Other shortcuts still stay in the editor.
    editor.click_background()
    page.keyboard.type("dd")
    expect(page.locator(".jp-Notebook .jp-Cell")).to_have_count(4)

    # A busy kernel does not delay the notebook's save, and a shutdown fails the request that it did not answer.
    editor.button("Agent").click()
    notebook.start(3)
    editor.root.get_by_label("Message").fill("Unsent")
    press_save("chat")
    expect(editor.root.get_by_label("Message")).to_have_value("Unsent")
    notebook.server.end_sessions()
    expect(editor.root.locator(".nt-banner[role=status]")).to_contain_text("kernel behind this view is gone")
    expect(editor.root).not_to_contain_text("Waiting for the kernel")
