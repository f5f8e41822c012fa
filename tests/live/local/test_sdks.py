"""Our requests beside those of each vendor's own SDK, which must also accept our servers' answers."""

import io
import json

import httpx
import pytest

from ...providers.test_generation import COMFY, URL, comfy_workflow
from ...providers.vendors import FILES, HEARD, IMAGE, MP3, b64, png, wav, workflow_for
from ...providers.wire import KEY

_COMPARED = ("authorization", "xi-api-key", "x-goog-api-key")


def posts(server, action):
    server.seen.clear()
    action()
    found = [(r.line, r.body, [r.headers.get(name) for name in _COMPARED]) for r in server.asked("POST")]
    assert found
    return found


def ours(server, capability, **values):
    return posts(server, workflow_for(capability, **values).run)


def test_fal(vendor, monkeypatch):
    import fal_client

    server = vendor("fal_ai")
    monkeypatch.setattr(fal_client.client, "QUEUE_URL_FORMAT", f"{server.url}/")
    sdk, arguments = fal_client.SyncClient(KEY), {"image_url": fal_client.encode(png(), "image/png"), "scale": 2}
    assert ours(server, "upscale_image") == posts(server, lambda: sdk.subscribe("fal-ai/esrgan", arguments))
    sdk.submit("fal-ai/esrgan", arguments).cancel()
    assert server.jobs["job2"].cancelled


def test_replicate(vendor):
    import replicate

    server = vendor("replicate")
    sdk = replicate.Client(KEY, base_url=server.url)
    official = {"model": "black-forest-labs/flux-schnell", "input": {"prompt": "a fox", "aspect_ratio": "1:1"}}
    assert ours(server, "text_to_image") == posts(server, lambda: sdk.predictions.create(**official).wait())
    pinned = {"version": "5c7desrgan", "input": {"image": URL, "scale": 2}}
    sent = ours(server, "upscale_image", model="replicate/nightmareai/real-esrgan:5c7desrgan")
    assert sent == posts(server, lambda: sdk.predictions.create(**pinned).wait())
    sdk.predictions.create(**pinned).cancel()
    assert server.jobs["job4"].cancelled


def test_elevenlabs(vendor):
    from elevenlabs import ElevenLabs, VoiceSettings

    server = vendor("elevenlabs")
    sdk = ElevenLabs(api_key=KEY, base_url=server.url)
    fields = {"model_id": "eleven_multilingual_v2", "output_format": "mp3_44100_128", "language_code": "en"}
    speech = sdk.text_to_speech.convert("v1", text=HEARD, voice_settings=VoiceSettings(speed=1.1), **fields)
    sent = ours(server, "text_to_speech", voice="v1", speed=1.1, language="en")
    assert sent == posts(server, lambda: b"".join(speech) == MP3)
    heard = {"model_id": "scribe_v2", "file": ("input.wav", wav(), "audio/wav"), "language_code": "en"}
    sent = ours(server, "automatic_speech_recognition", language="en")
    ((line, fields, keys),) = posts(server, lambda: sdk.speech_to_text.convert(**heard))
    assert sent == [(line, {name: value for name, value in fields.items() if value != "null"}, keys)]


def test_gemini(vendor):
    from google import genai

    def same(a, b):  # Google reads both alphabets of base64, and both spellings of a name.
        assert (
            len({json.dumps(x, sort_keys=True).translate(str.maketrans("", "", "-_+/")).lower() for x in (a, b)}) == 1
        ), (a, b)

    server = vendor("gemini")
    sdk = genai.Client(api_key=KEY, http_options={"base_url": server.url, "api_version": "v1beta"})
    generate = lambda **fields: posts(server, lambda: sdk.models.generate_content(**fields))  # noqa: E731
    contents = [genai.types.Part.from_bytes(data=png(), mime_type="image/png"), "a fox"]
    config = {"response_modalities": ["IMAGE"], "image_config": {"aspect_ratio": "16:9", "image_size": "2K"}}
    sent = ours(server, "image_to_image", aspect_ratio="16:9", resolution="2K")
    same(sent, generate(model="gemini-3.1-flash-image", contents=contents, config=config))
    config = {"response_modalities": ["AUDIO"], "speech_config": "Kore"}
    same(ours(server, "text_to_speech"), generate(model="gemini-3.8-flash-tts", contents=HEARD, config=config))
    said = [{"type": "image", "data": b64(png()), "mime_type": "image/png"}, {"type": "text", "text": "a fox"}]
    wanted = {"type": "video", "delivery": "uri", "duration": "4s", "aspect_ratio": "16:9", "resolution": "1080p"}
    film = lambda: sdk.interactions.create(model="gemini-omni-1.2-flash", input=said, response_format=wanted)  # noqa: E731
    same(ours(server, "image_to_video"), posts(server, film))


@pytest.mark.parametrize(
    ("capability", "host", "model", "call"),
    [
        ("text_to_image", "hf-inference", "", lambda sdk: sdk.text_to_image("a fox", width=1024, height=1024)),
        ("image_to_image", "hf-inference", "", lambda sdk: sdk.image_to_image(png(), "a fox")),
        ("text_to_speech", "hf-inference", "", lambda sdk: sdk.text_to_speech(HEARD)),
        ("automatic_speech_recognition", "hf-inference", "", lambda sdk: sdk.automatic_speech_recognition(wav())),
        (
            "text_to_video",
            "fal-ai",
            "fal-ai/wan/text-to-video",
            lambda sdk: sdk.text_to_video("a fox", extra_body={"aspect_ratio": "16:9"}),
        ),
    ],
)
def test_hugging_face(vendor, monkeypatch, capability, host, model, call):
    import huggingface_hub
    from huggingface_hub.inference import _providers

    import nodetool_jupyter as nt

    server, token = vendor("huggingface"), "hf_planted0123456789"  # The SDK routes by how a token starts.
    monkeypatch.setenv("MY_KEY", token)
    monkeypatch.setattr("tests.providers.vendors.KEY", token)
    name, router = nt.profiles.default(capability).model, f"{server.url}/{host}"
    helper = _providers.get_provider_helper(host, capability.replace("_", "-"), name)
    mapping = huggingface_hub.hf_api.InferenceProviderMapping(
        provider=host, providerId=model or name, hf_model_id=name, task=helper.task, status="live"
    )
    monkeypatch.setattr(helper, "base_url", router)
    monkeypatch.setattr(helper, "_prepare_mapping_info", lambda _: mapping)
    monkeypatch.setattr(huggingface_hub.constants, "INFERENCE_PROXY_TEMPLATE", server.url + "/{provider}")
    sent = ours(server, capability)
    if host == "fal-ai":  # It polls the router only under the router's real name.
        monkeypatch.setattr(helper, "get_response", lambda *_, **__: b"")
        server.instead["POST"] = [{}]
    theirs = posts(server, lambda: call(huggingface_hub.InferenceClient(name, provider=host, token=token)))
    assert sent == theirs


def test_comfy(vendor):
    from comfy_low.transport import ComfyLow
    from comfy_sdk._core import asset_reference

    server = vendor("comfy")
    sent = posts(server, comfy_workflow(**{"7:image": IMAGE}).run)
    sdk, name = ComfyLow(server.url, KEY), sent[0][1]["file_path"]

    def run():
        asset = sdk.post_assets(io.BytesIO(png()), "image/png", name)
        loading = COMFY["7"] | {"inputs": {"image": asset_reference(asset.id, file_path=name)}}
        job = sdk.post_jobs(COMFY | {"7": loading})
        (made,) = [sdk.get_job(job.urls.self) for _ in range(2)][-1].outputs
        assert httpx.get(str(made.url), trust_env=False).content == FILES["out.png"]

    assert sent == posts(server, run)
