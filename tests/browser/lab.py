"""A real JupyterLab server, and a notebook in it as a user sees it."""

import json
import os
import secrets
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import httpx
import nbformat
from playwright.sync_api import expect

from ..support import ROOT

expect.set_options(timeout=15_000)

SETTINGS = {
    "apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
    "notebook-extension/tracker": {"windowingMode": "none"},
}
EXTENSION = ROOT / "nodetool_jupyter" / "static" / "labextension"
_PANEL = "window.jupyterapp.shell.currentWidget"


class Server:
    def __init__(self, root, port, token):
        self.root, self.token = root, token
        self.url = f"http://127.0.0.1:{port}"
        self.http = httpx.Client(base_url=self.url, params={"token": token}, trust_env=False, timeout=30)

    def end_sessions(self):
        for session in self.http.get("/api/sessions").json():
            self.http.delete(f"/api/sessions/{session['id']}")


@contextmanager
def serve(folder, program=(sys.executable, "-m", "nodetool_jupyter", "lab"), extension=EXTENSION, **environment):
    """`extension` is the directory of the lab extension to load. None loads the one installed in the environment."""
    root = folder / "root"
    root.mkdir()
    for name, values in SETTINGS.items():
        path = folder / "settings" / "@jupyterlab" / f"{name}.jupyterlab-settings"
        path.parent.mkdir(parents=True)
        path.write_text(json.dumps(values))
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        server = Server(root, probe.getsockname()[1], secrets.token_hex(16))
        port = probe.getsockname()[1]
    homes = (
        "JUPYTER_CONFIG_DIR",
        "JUPYTER_DATA_DIR",
        "JUPYTERLAB_WORKSPACES_DIR",
        "IPYTHONDIR",
        "NODETOOL_JUPYTER_HOME",
    )
    environment = os.environ | {name: str(folder / name.lower()) for name in homes} | environment
    environment["PYTHON_KEYRING_BACKEND"] = "keyring.backends.fail.Keyring"
    environment["JUPYTERLAB_SETTINGS_DIR"] = str(folder / "settings")
    if extension:
        link = folder / "jupyter_path" / "labextensions" / "nodetool-jupyter"
        link.parent.mkdir(parents=True)
        link.symlink_to(extension)
        environment["JUPYTER_PATH"] = str(folder / "jupyter_path")
    command = [
        *(*program, "--no-browser", "--ip=127.0.0.1", f"--port={port}"),
        f"--IdentityProvider.token={server.token}",
        "--LabApp.news_url=None",
        "--LabApp.extension_manager=readonly",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
        "--LabApp.expose_app_in_browser=True",
        "--JupyterNotebookApp.expose_app_in_browser=True",
    ]
    with (folder / "server.log").open("w") as log:
        process = subprocess.Popen(command, cwd=root, env=environment, stdout=log, stderr=log)
    try:
        _wait_for(server, process, folder / "server.log")
        yield server
    finally:
        process.terminate()
        process.wait(30)


def _wait_for(server, process, log):
    deadline = time.monotonic() + 60
    while process.poll() is None and time.monotonic() < deadline:
        try:
            server.http.get("/api/status").raise_for_status()
        except httpx.TransportError:
            time.sleep(0.2)
        else:
            return
    raise RuntimeError(f"JupyterLab did not start:\n{log.read_text()}")


def has_application(page, server):
    """Whether `page` shows the JupyterLab of `server`."""
    is_attached = "!!window.jupyterapp?.shell.node.isConnected"
    return page.url.startswith(f"{server.url}/lab") and page.evaluate(is_attached)


def reset_application(page):
    """Close every tab and panel. Return False if something remains that the next test could see."""
    page.mouse.move(0, 0)
    return page.evaluate("""() => {
        const { shell } = window.jupyterapp;
        shell.collapseRight();
        for (const widget of [...shell.widgets("main")]) widget.dispose();
        const leftovers = ".jp-Dialog, .lm-Menu, .Toastify__toast, #nodetool-jupyter-chat .nt-chat";
        return !document.fullscreenElement && !document.querySelector(leftovers);
    }""")


class Notebook:
    def __init__(self, server, page):
        self.server, self.page = server, page
        self.folder = Path(server.root, secrets.token_hex(4))
        self.folder.mkdir()
        self.path = self.folder / "test.ipynb"

    def open(self, *sources, front_end="lab"):
        """Open a new notebook of these cells, or with none, the one at `path`."""
        if sources:
            kernel = {"name": "python3", "display_name": "Python 3"}
            cells = [nbformat.v4.new_code_cell(source.strip()) for source in sources]
            nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": kernel}), self.path)
        name = self.folder.name
        if front_end == "lab":
            self.load_application()
            self.command("docmanager:open", path=f"{name}/{self.path.name}")
        else:
            self.page.goto(f"{self.server.url}/notebooks/{name}/{self.path.name}?token={self.server.token}")
        self.wait_until_idle()
        self.page.evaluate("window.jupyterapp.shell.collapseLeft()")
        return self

    def load_application(self):
        """Load JupyterLab. An application with no open document, as the previous test leaves it, is reused."""
        if not has_application(self.page, self.server) or self.page.locator(".jp-Document").count():
            self.page.goto(f"{self.server.url}/lab/workspaces/{self.folder.name}?token={self.server.token}")
            self.wait_until_restored()
        self.page.evaluate("window.jupyterapp.shell.collapseLeft()")

    def wait_until_restored(self):
        self.page.wait_for_function("window.jupyterapp?.restored.then(() => true)", timeout=60_000)
        expect(self.page.locator("#jupyterlab-splash")).to_have_count(0)

    def wait_until_idle(self):
        kernel = "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel"
        self.page.wait_for_function(
            f"{kernel}?.status === 'idle' && {kernel}.connectionStatus === 'connected'", timeout=60_000
        )

    def command(self, name, **arguments):
        self.page.evaluate(
            "([name, args]) => window.jupyterapp.commands.execute(name, args).then(() => {})", [name, arguments]
        )

    def cell(self, index):
        return self.page.locator(".jp-Notebook .jp-Cell").nth(index)

    def output(self, index):
        return self.cell(index).locator(".jp-OutputArea").first

    def start(self, index):
        """Run a cell without waiting for it."""
        self.page.evaluate(f"{_PANEL}.content.activeCellIndex = {index}")
        self.page.evaluate("void window.jupyterapp.commands.execute('notebook:run-cell')")

    def run(self, *indexes):
        for index in indexes:
            self.page.evaluate(f"{_PANEL}.content.activeCellIndex = {index}")
            self.command("notebook:run-cell")
        assert self.errors() == []

    def run_all(self):
        self.command("notebook:run-all-cells")
        assert self.errors() == []

    def errors(self):
        cells = self.page.evaluate(f"{_PANEL}.model.toJSON().cells")
        outputs = [output for cell in cells for output in cell.get("outputs", [])]
        return [f"{output['ename']}: {output['evalue']}" for output in outputs if output["output_type"] == "error"]

    def restart(self):
        self.page.evaluate(f"{_PANEL}.sessionContext.restartKernel()")
        self.wait_until_idle()

    def reload(self):
        self.command("docmanager:save")
        self.page.reload()
        self.wait_until_idle()

    def value(self, expression):
        """The value of a Python expression in the notebook's kernel."""
        reply = self.page.evaluate(
            f"""expression => {_PANEL}.sessionContext.session.kernel
                .requestExecute({{code: "", silent: true, user_expressions: {{it: expression}}}})
                .done.then(reply => reply.content.user_expressions.it)""",
            f"__import__('json').dumps({expression}).encode().hex()",
        )
        assert reply["status"] == "ok", reply
        return json.loads(bytes.fromhex(reply["data"]["text/plain"].strip("'")))

    def reaches(self, expression, expected):
        """Wait for a Python expression to have a value."""
        deadline = time.monotonic() + 15
        while (value := self.value(expression)) != expected and time.monotonic() < deadline:
            time.sleep(0.05)
        assert value == expected

    def editor(self, index=0):
        return Editor(self.page, self.page.locator(".nt-editor").nth(index))

    def chat(self):
        return Chat(self.page.locator(".nt-chat"))


def centre(locator):
    box = locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


class Editor:
    def __init__(self, page, root):
        self.page, self.root = page, root
        self.nodes = root.locator(".react-flow__node")
        self.edges = root.locator(".react-flow__edge")
        self.inspector = root.get_by_role("complementary")

    def node(self, id):
        return self.root.locator(f'.react-flow__node[data-id="{id}"]')

    def result(self, id):
        return self.node(id).locator(".nt-card-result")

    def button(self, name):
        return self.root.get_by_role("button", name=name, exact=True)

    def fit(self):
        self.root.scroll_into_view_if_needed()
        self.button("Fit to view").click()
        self.page.wait_for_timeout(100)

    def click_background(self):
        self.root.locator(".react-flow__pane").click(position={"x": 6, "y": 6})

    def select(self, id):
        self.click_background()
        self.node(id).locator(".nt-card-title").click()
        expect(self.inspector).to_be_visible()

    def fill(self, id, name, text):
        self.select(id)
        self.inspector.get_by_label(name, exact=True).click()
        self.page.keyboard.press("Control+a")
        self.page.keyboard.type(text)
        self.click_background()

    def drag(self, start, end):
        self.page.mouse.move(*start)
        self.page.mouse.down()
        self.page.mouse.move(*end, steps=12)
        self.page.mouse.up()

    def port(self, side, socket):
        id, handle = socket.split(".")
        return self.node(id).locator(f'.{side}[data-handleid="{handle}"]')

    def wire(self, source, target):
        self.root.scroll_into_view_if_needed()
        self.drag(centre(self.port("source", source)), centre(self.port("target", target)))

    def title(self, id):
        return self.node(id).locator(".nt-card-title")

    def viewport(self):
        return self.root.locator(".react-flow__viewport").get_attribute("style")


class Chat:
    def __init__(self, root):
        self.root = root
        self.last = root.locator(".nt-exchange").last

    def send(self, text):
        self.root.get_by_label("Message").fill(text)
        self.root.get_by_label("Message").press("Enter")
