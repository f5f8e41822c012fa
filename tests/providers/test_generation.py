"""The nodes that make and hear media, against each vendor's server."""

import io
import json
import random
import sys
import wave

import openai
import pytest
from PIL import Image

import nodetool_jupyter as nt
from nodetool_jupyter.providers import catalog
from nodetool_jupyter.providers.generation import downloads
from nodetool_jupyter.widgets.settings import SettingsForm

from ..support import eventually, script
from .vendors import AUDIO, FILES, HEARD, IMAGE, MP3, MP4, NODES, SERVERS, b64, png, wav, workflow_for
from .wire import KEY, error

PAIRS = [
    (id, capability)
    for id in SERVERS
    for capability, models in catalog.provider_named(id).generates.items()
    if models and capability in NODES
]
COMFY = {
    "6": {"class_type": "CLIPTextEncode", "inputs": {"text": "old"}},
    "7": {"class_type": "LoadImage", "inputs": {"image": "a.png"}},
}


def fails(wf, pattern, **options):
    with pytest.raises(nt.RunError, match=pattern) as raised:
        wf.run(**options)
    assert KEY not in str(raised.value)


@pytest.mark.parametrize(("provider", "capability"), PAIRS)
def test_a_blank_model_runs_on_each_provider_once_and_then_comes_from_the_cache(vendor, provider, capability):
    server, wf = vendor(provider), workflow_for(capability)
    made = wf.run()["out"]
    if capability == "automatic_speech_recognition":
        assert made == HEARD
    elif capability == "text_to_speech":
        assert (made["type"], made.to_bytes()) == ("audio", MP3 if provider == "elevenlabs" else wav())
    elif "video" in capability:
        assert (made["type"], made.to_bytes()) == ("video", MP4)
    else:
        assert made.to_pil().getpixel((0, 0))[:3] == (0, 0, 255)
    assert KEY not in str([request.headers for request in server.storage.seen + server.asked("openapi|/api/models")])
    count = len(server.seen)
    assert (wf.run()["out"], len(server.seen)) == (made, count)


@pytest.mark.parametrize(("provider", "capability"), PAIRS)
def test_find_model_gives_a_ref_for_each_capability(vendor, provider, capability):
    server = vendor(provider)
    found = nt.profiles.find_model(capability)
    assert found["model_id"] == catalog.provider_named(provider).generates[capability][0]
    assert found["ref"] in nt.profiles.choices(found["ref"]["type"])
    assert (workflow_for(capability, model=found["ref"]).validate().errors, server.seen) == ([], [])


def test_requests_to_openai_are_those_of_its_sdk(vendor):
    server = vendor("openai")
    sdk, model = openai.OpenAI(api_key=KEY, base_url=f"{server.url}/v1"), "gpt-image-2.6-flare"
    picture, sound = ("input.png", png(), "image/png"), ("input.wav", wav(), "audio/wav")
    workflow_for("text_to_image", aspect_ratio="16:9", resolution="4K", options={"quality": "low"}).run()
    sdk.images.generate(model=model, prompt="a fox", size="3840x2160", quality="low")
    workflow_for("image_to_image").run()
    sdk.images.edit(model=model, prompt="a fox", image=picture)
    workflow_for("image_to_image", image=[IMAGE, IMAGE]).run()
    sdk.images.edit(model=model, prompt="a fox", image=[picture, picture])
    workflow_for("text_to_speech", model={"provider": "openai", "id": "tts", "selected_voice": "ash"}, speed=2).run()
    sdk.audio.speech.create(model="tts", input=HEARD, voice="ash", speed=2)
    workflow_for("automatic_speech_recognition", language="en", temperature=0.5).run()
    sdk.audio.transcriptions.create(
        model="gpt-transcribe", file=sound, language="en", temperature=0.5, response_format="json"
    )
    said = [(request.line, request.body, request.headers["authorization"]) for request in server.seen]
    assert (len(said), said[::2]) == (10, said[1::2])


URL = f"data:image/png;base64,{b64(png())}"


@pytest.mark.parametrize(
    ("provider", "capability", "values", "sent"),
    [
        ("fal_ai", "text_to_image", {"aspect_ratio": "3:4"}, {"image_size": {"width": 864, "height": 1152}}),
        ("fal_ai", "text_to_image", {"width": 640, "height": 480}, {"image_size": {"width": 640, "height": 480}}),
        ("fal_ai", "text_to_image", {"seed": 0, "options": {"steps": 2}}, {"seed": 0, "steps": 2}),
        ("fal_ai", "image_to_video", {"duration": 10}, {"start_image_url": URL, "duration": "10"}),
        ("fal_ai", "text_to_speech", {"voice": "am_adam"}, {"prompt": HEARD, "voice": "am_adam"}),
        ("fal_ai", "image_to_image", {"model": "fal_ai/fal-ai/new"}, {"image_url": URL, "prompt": "a fox"}),
        ("fal_ai", "text_to_speech", {"model": "fal_ai/fal-ai/Kokoro"}, {"text": HEARD}),
        ("replicate", "text_to_image", {"width": 1920, "height": 1080}, {"aspect_ratio": "16:9"}),
        ("replicate", "image_to_image", {}, {"input_image": URL}),
        ("replicate", "automatic_speech_recognition", {"prompt": "Fox"}, {"initial_prompt": "Fox"}),
        ("kie", "upscale_image", {"scale": 4}, {"image_url": "https://files.example/in.png", "upscale_factor": "4"}),
        ("kie", "text_to_video", {"model": "kie/kling-2.6/text-to-video"}, {"duration": "5", "sound": False}),
    ],
)
def test_settings_are_sent_in_the_models_own_names(vendor, provider, capability, values, sent):
    server = vendor(provider)
    workflow_for(capability, **values).run()
    body = server.asked("POST")[-1].body
    assert sent.items() <= body.get("input", body).items()


@pytest.mark.parametrize(
    ("capability", "values", "message"),
    [
        ("text_to_video", {"duration": 7}, "does not take duration 7. It takes: 5, 10"),
        ("upscale_image", {"scale": 9}, "does not take scale 9. It takes: 1 to 8"),
        ("upscale_image", {"scale": -1}, "scale must be above 0"),
        ("image_to_image", {"image": [IMAGE, IMAGE]}, "takes one image, and was given 2"),
        ("image_to_image", {"model": "fal_ai/fal-ai/flux/schnell"}, "no place for image"),
        ("text_to_image", {"model": "fal_ai/fal-ai/flux-pro/kontext"}, "also needs image_url"),
        ("image_to_image", {"image": [{"type": "image", "uri": ""}]}, "There is no image"),
        ("text_to_speech", {"reference_audio": AUDIO}, "no place for reference_audio"),
        ("text_to_image", {"prompt": " "}, "There is no prompt"),
        ("text_to_image", {"width": 5}, "both width and height"),
        ("text_to_image", {"aspect_ratio": "wide"}, "such as 16:9"),
        ("text_to_image", {"resolution": "9K"}, "one of 1K, 2K, 4K"),
        ("text_to_image", {"model": "fal_ai/a/../../keys"}, "is not a name"),
        ("text_to_image", {"model": "fal_ai/a/b?fal_webhook=x"}, "is not a name"),
    ],
)
def test_what_cannot_work_is_refused_before_anything_is_bought(vendor, capability, values, message):
    server = vendor("fal_ai")
    fails(workflow_for(capability, **values), message)
    assert server.asked("POST") == []


def test_a_setting_that_is_not_sent_is_noted_also_from_the_cache(vendor):
    vendor("fal_ai")
    assert workflow_for("text_to_image").run().notes == []
    wf = workflow_for("text_to_image", negative_prompt="fur")
    assert all("no place for negative_prompt" in str(wf.run().notes) for _ in range(2))
    assert "does not take duration 8, so it used its own" in str(workflow_for("text_to_video").run().notes)


def test_a_phone_photo_is_sent_upright(vendor):
    server, exif = vendor("openai"), Image.Exif()
    exif[0x0112] = 6
    Image.new("RGB", (8, 4)).save(file := io.BytesIO(), "jpeg", exif=exif)
    workflow_for("image_to_image", image=[{"type": "image", "data": b64(file.getvalue())}]).run()
    assert Image.open(io.BytesIO(server.seen[0].body["image"][1])).size == (4, 8)


def test_replicate_gets_a_large_file_by_upload_and_a_community_model_by_version(vendor):
    server = vendor("replicate")
    Image.frombytes("RGB", (400, 400), random.Random(1).randbytes(480_000)).save(file := io.BytesIO(), "png")
    workflow_for("upscale_image", image={"type": "image", "data": b64(file.getvalue())}).run()
    assert server.asked("POST /v1/files")[0].body["content"][1] == file.getvalue()
    sent = {"version": "5c7desrgan", "input": {"image": f"{server.url}/v1/files/f1", "scale": 2}}
    assert (server.asked("POST /v1/predictions")[0].body, len(server.jobs)) == (sent, 1)


def test_whisper_cpp_gets_one_channel_at_16_khz(vendor):
    server = vendor("whisper_cpp_server")
    workflow_for("automatic_speech_recognition", audio={"type": "audio", "data": b64(wav(48_000, 2))}).run()
    with wave.open(io.BytesIO(server.seen[0].body["file"][1])) as sound:
        assert (sound.getframerate(), sound.getnchannels(), server.seen[0].body["language"]) == (16_000, 1, "auto")


def test_kies_key_goes_to_its_upload_host_only_if_the_profile_says_so(wire):
    def upload(**fields):
        wire.replies.append(error(404, {}))
        with pytest.raises(nt.RunError) as raised:
            workflow_for("upscale_image", model=nt.Profile(provider="kie", env_var="MY_KEY", **fields)).run()
        return wire.requests[-1].url.host, "upload_endpoint=" in str(raised.value)

    assert upload() == ("api.kie.ai", True)
    assert upload(upload_endpoint="https://files.example") == ("files.example", False)


def comfy_workflow(**values):
    wf = nt.Workflow()
    node = wf.add("lib.comfy.RunWorkflowOnCloud", "node", **{"workflow": json.dumps(COMFY)} | values)
    wf.add("nodetool.output.Output", name="all", value=node["output"])
    wf.add("nodetool.output.Output", name="first", value=node["9:image"])
    return wf


def test_a_comfy_workflow_takes_values_and_files_and_gives_each_nodes_files(vendor):
    server = vendor("comfy")
    result = comfy_workflow(**{"6:text": "a fox", "7:image": IMAGE}).run()
    assert result["all"]["9"][0].to_bytes() == result["first"].to_bytes() == FILES["out.png"]
    upload, job = server.asked("POST")
    assert (upload.body["file"][1], job.body["workflow"]["6"]["inputs"]) == (png(), {"text": "a fox"})
    assert job.body["workflow"]["7"]["inputs"]["image"]["info"]["id"] == "a1"
    fails(comfy_workflow(**{"6:txt": "a"}), "no input '6:txt'.*6:text")
    fails(comfy_workflow(workflow='{"nodes": [], "links": []}'), "API format")
    fails(comfy_workflow(**{"7:image": {"type": "image", "uri": __file__}}), "outside the workspace")
    assert len(server.jobs) == 1


@pytest.mark.parametrize(
    ("provider", "route", "answer", "message"),
    [
        ("fal_ai", "status", {"status": "COMPLETED", "error": "Out of memory"}, "job failed: Out of memory"),
        (
            "fal_ai",
            "GET.*job0$",
            (422, {"detail": [{"loc": ["body", "prompt"], "msg": "too long"}]}),
            "prompt: too long",
        ),
        ("fal_ai", "GET.*job0$", {"images": [{"url": "x"}], "has_nsfw_concepts": [True]}, "filter"),
        ("fal_ai", "GET.*job0$", {"video": {"url": f"data:video/mp4;base64,{b64(MP4)}"}}, "gave video/mp4, not image"),
        ("fal_ai", "POST", (401, {"detail": f"Bad key {KEY}"}), "Check the API key"),
        ("replicate", "GET /v1/pred", {"status": "failed", "error": f"No {KEY}"}, "job failed: No .key."),
        ("kie", "POST", {"code": 402, "msg": "Credits insufficient"}, "Credits insufficient. The account's credit"),
        ("kie", "GET", {"code": 200, "data": {"state": "fail", "failMsg": "Flagged"}}, "job failed: Flagged"),
        ("gemini", "POST", {"candidates": [{"finishReason": "IMAGE_SAFETY"}]}, "refused .IMAGE_SAFETY"),
        ("openai", "POST", {"data": None}, "did not answer as expected"),
        ("huggingface", "POST", {"error": "busy"}, "gave application/json, not image"),
    ],
)
def test_a_failure_is_explained_and_not_cached(vendor, provider, route, answer, message):
    vendor(provider).instead[route] = [answer]
    fails(wf := workflow_for("text_to_image"), message)
    assert wf.run()["out"].to_bytes() == FILES["out.png"]


def test_a_model_that_only_an_unbuilt_host_serves_is_refused_by_name(vendor):
    vendor("huggingface")
    fails(workflow_for("text_to_image", model="huggingface/a/elsewhere"), "is served by wavespeed")


@pytest.mark.parametrize("answer", [None, (502, {}), (503, {}), (500, {"detail": "rate limit"}), (200, b"<html>")])
def test_the_transport_does_not_repeat_an_order_that_may_have_arrived(vendor, answer):
    server = vendor("fal_ai")
    server.instead["POST"] = [answer]
    fails(workflow_for("text_to_image"), "may have been carried out and charged")
    assert len(server.asked("POST")) == 1


def test_a_refused_order_a_poll_and_a_download_are_repeated(vendor):
    server = vendor("fal_ai")
    server.instead = {"POST": [(429, {})], "status": [None, (503, {}), (500, {})]}
    server.storage.instead["out.png"] = [(503, {}), (302, b"", {"Location": "/out.png"})]
    assert workflow_for("text_to_image").run()["out"].to_bytes() == FILES["out.png"]
    assert len(server.jobs) == 1


@pytest.mark.parametrize("provider", ["fal_ai", "replicate", "comfy"])
def test_cancelling_a_run_cancels_its_job(vendor, provider):
    server = vendor(provider)
    server.polls = 10**6
    run = (comfy_workflow() if provider == "comfy" else workflow_for("text_to_image")).start()
    eventually(lambda: server.jobs and server.jobs["job0"].polls)
    run.cancel()
    eventually(lambda: server.jobs["job0"].cancelled)


def test_a_job_shows_its_progress_and_ends_at_its_timeout(vendor, monkeypatch):
    server, shown = vendor("replicate"), []
    monkeypatch.setattr("nodetool_jupyter.engine.tasks.Task.progress", lambda _, *said: shown.append(said))
    workflow_for("text_to_image").run()
    assert [(percent, message.partition(",")[0]) for percent, message in shown] == [
        (40, "Working"),
        (100, "Downloading"),
    ]
    server.polls = 10**6
    fails(workflow_for("text_to_video", timeout_seconds=0.5), "did not finish within 0.5 s")
    assert server.jobs["job1"].cancelled


@pytest.mark.parametrize(
    ("url", "allowed"),
    [
        ("https://v3.fal.media/a.png", True),
        *((url, False) for url in ("http://v3.fal.media/a", "file:///etc/passwd", "https://u:p@a.example/a")),
        *((f"https://{host}/a", False) for host in ("localhost", "a.localhost", "10.0.0.1", "[::1]", "0x7f.1", "db")),
        ("http://169.254.169.254/a", False),
    ],
)
def test_a_result_is_fetched_only_from_a_public_address(url, allowed):
    assert downloads.may_fetch(url, nt.Profile(provider="fal_ai")) is allowed


def test_a_link_or_a_redirect_cannot_lead_elsewhere_or_to_too_much(wire, monkeypatch):
    profile = nt.Profile(provider="openai", env_var="MY_KEY")
    linked = error(200, {"data": [{"url": "https://files.example/a.png"}]})
    wire.replies += [linked, error(302, {}, location="http://10.0.0.1/a"), linked, ("image/png", png())]
    fails(workflow_for("text_to_image", model=profile), "not a public https address")
    monkeypatch.setattr(downloads, "MOST_MB", 0)
    fails(workflow_for("text_to_image", model=profile), "larger than 0 MB")
    assert ["authorization" in request.headers for request in wire.requests] == [True, False] * 2
    job = {"id": "a", "urls": {"self": "https://other.example/a", "cancel": "/c"}}
    wire.replies.append(error(201, job))
    nt.profiles.save("comfy", nt.Profile(provider="comfy", env_var="MY_KEY"))
    fails(comfy_workflow(), "is not the profile's endpoint")


def test_costs_come_from_the_table_or_from_call_prices(vendor):
    vendor("openai")
    vendor("gemini")
    vendor("fal_ai", call_prices={"fal-ai/flux/schnell": 0.25})
    cost = lambda capability, model: workflow_for(capability, model=model).run().usage.cost  # noqa: E731
    assert cost("text_to_image", "gemini/gemini-2.5-flash-image") == pytest.approx(10 * 0.3e-6 + 1000 * 30e-6)
    assert cost("automatic_speech_recognition", "openai") == pytest.approx(0.27)
    assert (cost("text_to_image", "fal_ai"), cost("upscale_image", "fal_ai")) == (0.25, None)
    fails(workflow_for("upscale_image", model="fal_ai", scale=3), "no price is known", max_cost=1)
    fails(workflow_for("automatic_speech_recognition", language="en"), "no price is known", max_cost=1)


def test_a_blank_model_never_moves_to_another_chat_profile(vendor):
    nt.profiles.save("local", nt.Profile(provider="ollama", model="qwen3"))
    fails(workflow_for("text_to_image"), "No model is set up for text_to_image.*fal_ai")
    server = vendor("openai")
    fails(workflow_for("text_to_image"), 'set_default\\("openai", "text_to_image"')
    fails(workflow_for("text_to_video", model="openai"), "openai does not offer text_to_video")
    assert server.seen == []
    vendor("replicate")
    vendor("fal_ai", model="fal-ai/flux/dev")
    assert nt.profiles.default("text_to_image").provider == "replicate"
    nt.profiles.set_default("fal_ai")
    models = [nt.profiles.default(use).model for use in ("generate_message", "text_to_image", "upscale_image")]
    assert models == ["qwen3", "fal-ai/flux/dev", "fal-ai/esrgan"]


def test_a_profile_object_gives_each_node_its_own_usual_model(vendor):
    server = vendor("fal_ai")
    for profile in (server.profile("fal_ai"), nt.profiles["fal_ai"]):
        workflow_for("upscale_image", model=profile).run(cache=False)
    assert [job.model for job in server.jobs.values()] == ["fal-ai/esrgan"] * 2


@pytest.mark.parametrize("provider", ["replicate", "kie", "elevenlabs", "comfy"])
def test_testing_a_profile_buys_nothing(vendor, provider, monkeypatch):
    server = vendor(provider)
    assert nt.profiles.test(provider).ok
    monkeypatch.setenv("MY_KEY", "wrong")
    assert (nt.profiles.test(provider).ok, server.asked("POST")) == (False, [])


def test_the_settings_save_test_and_list_a_provider_with_no_chat(vendor):
    fields, rows = vendor("replicate").profile("replicate", extra_body={"steps": 2}).to_dict(), {}
    form = SettingsForm(lambda: None)
    request = {"name": "mine", "fields": fields, "secret": None, "keepKey": False, "isNew": True}
    for action in ("list_models", "test_connection", "save_profile"):
        form.handle(action, request | {"job": action})
        form._running[action].result()
    form.handle("make_default", {"name": "mine"})
    form.refresh(lambda table, key, row: rows.update({key: row}))
    assert [(rows[action]["status"], rows[action].get("isWarning")) for action in form._jobs] == [
        ("done", None),
        *[("done", False)] * 2,
    ]
    assert "nightmareai/real-esrgan" in rows["list_models"]["models"]
    assert [row["name"] for row in rows["settings"]["profiles"] if row["isDefault"]] == ["mine"]
    with pytest.raises(nt.ProviderError, match="No model is set up yet"):
        nt.complete(None, "Hello")


def test_a_provider_of_ones_own_serves_media_and_options_beat_extra_body(vendor, monkeypatch):
    server = vendor("openai")
    monkeypatch.setattr(catalog, "_registered", {})
    nt.register_provider(
        nt.Provider(id="own", protocol="none", generation="openai", generates={"text_to_speech": ["m"]})
    )
    profile = server.profile("own", extra_body={"a": 1, "b": 1})
    assert workflow_for("text_to_speech", model=profile, options={"b": 2}).run()["out"].to_bytes() == MP3
    assert {"model": "m", "a": 1, "b": 2}.items() <= server.seen[0].body.items()


def test_javascript_picks_a_model_and_calls_a_node(vendor):
    vendor("fal_ai")
    body = """import "@nodetool-ai/sandbox-nodetool/flow";
        import { textToImage } from "@nodetool-ai/sandbox-flow/nodetool.image";
        const { ref } = await nodetool.models.pick("text_to_image");
        await output("out", (await textToImage({ model: ref, prompt: "a fox" })).output);"""
    result = script(body).run({})
    assert result.ok, result.error
    assert nt.ImageRef(result.outputs["out"]).to_bytes() == FILES["out.png"]


def test_a_model_ref_cannot_name_a_file_of_its_own():
    nt.profiles.save("gguf", nt.Profile(provider="node_llama_cpp", model="/models/mine.gguf"))
    assert nt.profiles.resolve(nt.profiles.find_model()["ref"]).model == "/models/mine.gguf"
    with pytest.raises(nt.ProviderError, match="cannot name a file"):
        nt.profiles.resolve({"provider": "node_llama_cpp", "id": "../other.gguf"})


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    with pytest.raises(nt.NodetoolError, match=r"nodetool-jupyter\[local\]"):
        nt.embed(nt.Profile.preset("huggingface-local"), ["a"])
