"""Each example in the manual runs, in the order of its page. A fake transport answers for the vendors."""

import json
import re
from contextlib import closing

import httpx
import pandas as pd
import pytest
from IPython.core.interactiveshell import InteractiveShell
from PIL import Image

import nodetool_jupyter as nt
from nodetool_jupyter.cli import main
from nodetool_jupyter.providers import transport

from .providers.vendors import SERVERS, Server
from .providers.wire import KEY, reply
from .support import CODE, ROOT, STRING_INPUT, greeting, script, shout

PAGES = {page.name: page.read_text() for page in (ROOT / "README.md", *(ROOT / "docs").glob("*.md"))}
# `scripts/test-local` and tests/test_executors.py run these, which download a model and start a cluster.
ELSEWHERE = ("nt.profiles.download(", "Client()")
OLLAMA_PORT = 11434


def examples(page):
    found = re.findall(r"^```(\w*)\n(.*?)^```$", page, re.MULTILINE | re.DOTALL)
    usable = ((kind, code) for kind, code in found if not any(mark in code for mark in ELSEWHERE))
    return [(kind, code) for kind, code in usable if kind in ("python", "js") or code.startswith(("%%", "%load"))]


def answer(request):
    if request.url.host == "127.0.0.1" and request.url.port != OLLAMA_PORT:  # A server that the test or a page started.
        return httpx.AsyncHTTPTransport().handle_async_request(request)
    body, path = json.loads(request.content or "{}"), request.url.path
    if path.endswith("/api/show"):
        return httpx.Response(200, json={"capabilities": ["completion", "tools", "vision"]})
    if path.endswith("/embeddings"):
        return httpx.Response(200, json={"data": [{"index": n, "embedding": [1]} for n in range(len(body["input"]))]})
    sent, call = request.content.decode(), None
    values = {'"billing"': "billing", '"boolean"': True, '"integer"': 3}
    text = next((json.dumps({"value": value}) for mark, value in values.items() if mark in sent), "Done.")
    if "graph__edit" in sent and "call:1" not in sent and '"role":"tool"' not in sent:
        call = "graph__edit", {"ops": [{"op": "set", "id": "loud", "properties": {"marks": 5}}]}
    kind, pieces = reply("ollama" if path.endswith("/api/chat") else "openai", "" if call else text, call)
    return httpx.Response(200, headers={"content-type": kind}, content=b"".join(pieces))


@pytest.fixture
def vendors(monkeypatch):
    fake, preset = httpx.AsyncClient(transport=httpx.MockTransport(answer)), nt.Profile.preset
    monkeypatch.setattr(transport, "client_for", lambda *_, **__: fake)
    for variable in ("OPENAI_API_KEY", "MY_KEY"):
        monkeypatch.setenv(variable, KEY)
    with closing(Server()) as storage, closing(SERVERS["fal_ai"](storage)) as fal:
        on_loopback = fal.profile("fal_ai")
        monkeypatch.setattr(nt.Profile, "preset", lambda name: on_loopback if name == "fal_ai" else preset(name))
        nt.profiles.save("work", preset("openai"))
        yield


def what_the_page_assumes(name):
    Image.new("RGB", (40, 30)).save("photo.jpg")
    Image.new("RGB", (40, 30)).save("holiday.jpg")
    wf = nt.Workflow() if name in ("media.md", "scripts.md") else greeting(nt.Workflow())
    if name == "sandbox.md":
        wf.add(CODE, "fetcher", secrets=["API_TOKEN"])
    if name == "files.md":
        wf.save(".nodetool/drafts/a.workflow.json")

    def double(x: int) -> int:
        return x * 2

    def is_small(x: int) -> bool:
        return x < 100

    nt.node(shout)
    return {
        "nt": nt,
        "wf": wf,
        "document": wf.to_dict(),
        "script": script('await output("out", 1)'),
        "name": wf.add(STRING_INPUT, "title") if name == "scripts.md" else None,
        "people": pd.DataFrame({"name": ["ada", "bo"]}),
        "tickets": pd.DataFrame({"text": [f"ticket {n}" for n in range(30)]}),
        "double": double,
        "is_small": is_small,
    }


def run_body(code):
    inputs = dict.fromkeys(re.findall(r"inputs\.(\w+)", code), "a")
    inputs |= {"photo": nt.ImageRef.of(Image.new("RGB", (9, 9)))} if "photo" in inputs else {}
    streams = {name: [1, 2] for name in re.findall(r'stream\("(\w+)"', code)}
    body = script(code, [*inputs, *streams], re.findall(r'output\("(\w+)"', code))
    result = body.run(inputs, streams or None)
    assert result.ok, (code, result.error)


@pytest.mark.parametrize("name", sorted(name for name, page in PAGES.items() if examples(page)))
def test_the_examples_of_a_page_run(name, vendors):
    shell = InteractiveShell.instance()
    shell.run_line_magic("load_ext", "nodetool_jupyter")
    shell.push(what_the_page_assumes(name))
    try:
        for kind, code in examples(PAGES[name]):
            if kind == "js":
                run_body(code)
            else:
                shell.run_cell(code).raise_error()
        if task := shell.user_ns.get("agent") and shell.user_ns["agent"].tasks[-1]:
            assert task.status == "completed", task.error
    finally:
        InteractiveShell.clear_instance()


def test_each_command_and_flag_in_the_manual_is_in_the_help(capsys):
    lines = [line for page in PAGES.values() for line in re.findall(r"^nodetool-jupyter ([^#\n]*)", page, re.MULTILINE)]
    assert len(lines) > 15
    for line in (line for line in lines if not line.startswith("lab")):
        words = re.match(r"[a-z]+( [a-z][a-z-]*)*", line)[0].split()
        with pytest.raises(SystemExit, match="0"):
            main([*words, "--help"])
        help = capsys.readouterr().out
        assert [flag for flag in re.findall(r"--[a-z-]+", line) if flag not in help] == [], line
