"""Programs that run both on the release that wrote a fixture and on today's code, against a fake transport."""

import base64
import itertools
import json
from dataclasses import replace

import httpx

import nodetool_jupyter as nt

CHAT = nt.Profile(model="chat", endpoint="https://models.example/v1", call_prices={"chat": 1, "embed": 1}, retries=0)
PROJECT_DIRECTORY = "/project"
SCRIPT_CODE = 'await output("slug", inputs.title.toLowerCase());'
SECRET_CODE = 'await output("length", (await getSecret("SHOP_TOKEN")).length);'
TIMELINE_CODE = """import { video } from "@nodetool-ai/sandbox-timeline";
const v = video({ width: 64, height: 48, fps: 10 });
v.series([v.scene("opening", 1, (s) => s.fill("red"))]);
await output("id", (await v.save(nodetool.timelines, { name: "Intro" })).timeline_id);"""


# A literal, because the bytes are part of a request's key and encoders change between Pillow releases.
PNG = base64.b64decode("iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAIAAACQd1PeAAAADElEQVR4nGNgYPgPAAEDAQAIicLsAAAAAElFTkSuQmCC")


class FakeVendors:
    """`billed` lists the paid requests. While `is_down` is set, polls and downloads fail."""

    def __init__(self):
        self.billed, self.is_down = [], False
        self._answer_numbers = itertools.count()
        self.client = httpx.AsyncClient(transport=httpx.MockTransport(self._respond))

    def _respond(self, request):
        path = request.url.path
        if request.method == "POST":
            self.billed.append(path)
            return self._respond_to_post(path, json.loads(request.content))
        if path.endswith("openapi.json"):
            return httpx.Response(404, json={})
        if self.is_down:
            return httpx.Response(503, json={})
        if path.endswith("/status"):
            return httpx.Response(200, json={"status": "COMPLETED"})
        if path.endswith(".png"):
            return httpx.Response(200, content=PNG)
        return httpx.Response(200, json={"images": [{"url": "https://files.example/job.png"}]})

    def _respond_to_post(self, path, body):
        if path.endswith("/embeddings"):
            vectors = [{"index": index, "embedding": [1.5, len(text)]} for index, text in enumerate(body["input"])]
            return httpx.Response(200, json={"data": vectors, "usage": {"prompt_tokens": 2}})
        if path.endswith("/images/generations"):
            return httpx.Response(200, json={"data": [{"url": "https://files.example/direct.png"}]})
        if path.startswith("/fal-ai/"):
            job_url = "https://queue.fal.run/fal-ai/flux/requests/job1"
            links = {"response_url": job_url, "status_url": f"{job_url}/status", "cancel_url": f"{job_url}/cancel"}
            return httpx.Response(200, json={"request_id": "job1", **links})
        if "tools" in body and body["messages"][-1]["role"] != "tool":
            call = {"index": 0, "id": "call1", "function": {"name": "look_up", "arguments": '{"word": "tide"}'}}
            choice = {"delta": {"tool_calls": [call]}, "finish_reason": "tool_calls"}
        else:
            text = '{"value": "bug"}' if "Classify" in str(body) else f"answer {next(self._answer_numbers)}"
            choice = {"delta": {"content": text}, "finish_reason": "stop"}
        event = {"choices": [choice], "usage": {"prompt_tokens": 9, "completion_tokens": 2}}
        return httpx.Response(200, text=f"data: {json.dumps(event)}\n\n", headers={"content-type": "text/event-stream"})


def save_profiles():
    nt.profiles.save("work", CHAT)
    nt.profiles.set_default("work", "generate_embedding", model="embed")
    nt.profiles.save("fal", nt.Profile.preset("fal_ai", env_var="FIXTURE_KEY", retries=0))
    nt.profiles.save("draw", replace(CHAT, model="draw", endpoint="https://draw.example/v1", call_prices={"draw": 2}))


def build_cached_workflow():
    """One cached call of each type."""
    wf = nt.Workflow()
    wf.add("nodetool.agents.Agent", "plain", model="work", system="Be brief.", prompt="Grüße 👋")
    wf.add("nodetool.agents.Agent", "long", model="work", prompt="word " * 20_000)
    wf.add("nodetool.agents.Classifier", "label", model="work", text="It crashes", categories=["bug", "other"])
    wf.add("notebook.vectors.Embed", "vectors", text=["a", "bcd"])
    wf.add("nodetool.agents.Agent", "vision", model="work", prompt="What?", image=wf.add(load_image, "image"))
    wf.add("nodetool.image.TextToImage", "drawing", model="draw/draw", prompt="a cached fox")
    return wf


def load_image() -> nt.ImageRef:
    return nt.ImageRef.of(PNG)


def look_up(word: str) -> str:
    return word.upper()


def build_batch_workflow():
    """Each row costs two calls."""
    wf = nt.Workflow()
    text = wf.add("nodetool.input.StringInput", "text")
    agent = wf.add("nodetool.agents.Agent", "agent", model="work", prompt=text, tools=[nt.node(look_up)])
    wf.add("nodetool.output.Output", "answer", value=agent["text"])
    return wf


BATCH_ROWS = [{"text": text} for text in ("same", "same", "other", "fourth", "fifth")]


def build_media_workflow():
    """One job that must be polled, and one result that must be downloaded."""
    wf = nt.Workflow()
    wf.add("nodetool.image.TextToImage", "polled", model="fal", prompt="a queued fox")
    wf.add("nodetool.image.TextToImage", "linked", model="draw/draw", prompt="a linked fox")
    return wf


def open_saved_workflow():
    wf = nt.Workflow.open("shop.workflow.json", create=True)
    wf.add("notebook.files.ReadText", "read", path="data/note.txt")
    wf.add("nodetool.code.Code", "secret", code=SECRET_CODE, secrets=["SHOP_TOKEN"])
    wf.add(nt.jsscripts["slugify"], "slug", title=wf.add("nodetool.input.StringInput", "title", value="A B"))
    return wf
