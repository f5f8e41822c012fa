"""Real models, in this process, from the hub's cache."""

import json
import re
from difflib import SequenceMatcher
from pathlib import Path

import numpy as np
import pytest

import nodetool_jupyter as nt
from nodetool_jupyter.cli import main
from nodetool_jupyter.engine.tasks import Task
from nodetool_jupyter.providers.local import bench

from ...support import OUTPUT, serving
from .. import servers

SENTENCE = "The weather is lovely today, and the children are playing in the garden."
WHISPER = "openai/whisper-tiny"
# Otherwise Piper varies its voice at random.
STEADY = {"noise_scale": 0, "noise_w_scale": 0}


@pytest.fixture(autouse=True)
def local():
    nt.profiles.save("local", nt.Profile(provider="huggingface-local", model=WHISPER, device="cpu"))


def words(text):
    return re.findall(r"[a-z]+", text.lower())


def is_the_sentence(text):
    """So tiny a Whisper mishears a word or two, such as "whether" for "weather"."""
    return SequenceMatcher(None, words(text), words(SENTENCE)).ratio() > 0.8


def run(kind, **values):
    wf = nt.Workflow()
    wf.add(OUTPUT, name="out", value=wf.add(kind, **values))
    return wf.run()["out"]


def speak(text=SENTENCE, **values):
    return run("nodetool.audio.TextToSpeech", text=text, **values)


def hear(audio, **values):
    return run("nodetool.text.AutomaticSpeechRecognition", audio=audio, **values)


def test_a_spoken_sentence_is_transcribed_back(wf):
    speech = wf.add("nodetool.audio.TextToSpeech", text=SENTENCE, options=STEADY)
    wf.add(OUTPUT, name="text", value=wf.add("nodetool.text.AutomaticSpeechRecognition", audio=speech["audio"]))
    result = wf.run()
    assert (is_the_sentence(result["text"]), result.usage.cost, result.notes) == (True, 0, []), result["text"]


def test_hints_other_formats_other_models_and_silence():
    audio = speak(voice="en_GB-cori-high", options=STEADY)
    mp3 = nt.AudioRef.of(audio.save("speech.mp3"))
    assert is_the_sentence(hear(mp3, language="en", prompt="Notes of Bartholomew."))
    assert {"weather", "children", "garden"} <= set(words(hear(audio, model="local/facebook/wav2vec2-base-960h")))
    assert hear(nt.AudioRef.of(np.zeros(16000), rate=16000)) == ""


def test_speech_longer_than_whispers_window_is_heard_to_its_end():
    days = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"]
    audio = speak(
        " ".join(f"On {day} morning we walked along the river, and talked until the sun went down." for day in days)
    )
    samples = audio.to_array()
    assert len(samples) / samples.rate > 30
    assert [word.capitalize() for word in words(hear(audio)) if word.endswith("day")] == days


def test_speed_shortens_speech():
    assert len(speak(speed=2).to_array()) < 0.8 * len(speak().to_array())


def test_a_speech_model_of_transformers_gives_its_samples():
    """Its weights are random, so this shows only the way there and back."""
    import transformers

    config = transformers.VitsConfig(hidden_size=16, num_hidden_layers=1, flow_size=16, upsample_initial_channel=32)
    transformers.VitsModel(config).save_pretrained("vits")
    Path("vocab.json").write_text(json.dumps({letter: index for index, letter in enumerate("_ abc")}))
    transformers.VitsTokenizer("vocab.json", pad_token="_", unk_token="_", phonemize=False).save_pretrained("vits")
    nt.profiles.set_default("local", "text_to_speech", "./vits")
    samples = speak("a cab").to_array()
    assert (samples.rate, len(samples) > 1000) == (16000, True)


def test_documents_are_found_by_meaning(wf):
    documents = ["Bake the loaf for forty minutes.", "The striker scored twice.", "Interest rates rose again."]
    vectors = wf.add("notebook.vectors.Embed", text=documents)
    query = wf.add("notebook.vectors.Embed", text=wf.add("nodetool.input.StringInput", name="query"))
    nearest = wf.add("notebook.vectors.Nearest", query=query, vectors=vectors, items=documents, k=1)
    wf.add(OUTPUT, name="best", value=nearest["items"])
    found = wf.map([{"query": text} for text in ("how to make bread", "football result", "central bank policy")])
    assert [best for (best,) in found["best"]] == documents


def test_a_text_too_long_to_embed_is_refused():
    with pytest.raises(nt.ProviderError, match="reads 256"):
        nt.embed("local", ["word " * 300])


def test_only_a_plain_sentence_transformers_model_embeds(tmp_path):
    with pytest.raises(nt.ProviderError, match="not a sentence-transformers model"):
        nt.embed("local", ["a"], model=WHISPER)
    (tmp_path / "modules.json").write_text(json.dumps([{"type": "custom_st.Transformer"}]))
    with pytest.raises(nt.ProviderError, match="needs code of its own"):
        nt.embed("local", ["a"], model=str(tmp_path))


def test_a_download_shows_its_progress_and_the_cache_serves_offline(tmp_path, monkeypatch, capsys):
    shown = []
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(bench, "_loaded", {})
    monkeypatch.setattr(Task, "progress", lambda _, percent, message: shown.append((percent, message)))
    vector = run("notebook.vectors.Embed", text="a")
    assert any(0 < percent < 100 and re.search(r"Downloading .*MiniLM.* of 9\d MB", text) for percent, text in shown)
    bench._loaded.clear()
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    assert nt.embed("local", ["a"]) == [vector]
    assert main(["models", "download", "local", "sentence-transformers/all-MiniLM-L6-v2"]) == 0
    assert (Path(capsys.readouterr().out.strip()) / "model.safetensors").is_relative_to(tmp_path / "hub")
    with pytest.raises(nt.ProviderError, match="not in the cache"):
        nt.profiles.download("local")


@pytest.mark.parametrize("model", ["acme/gated", "acme/gated/voice.onnx"])
def test_a_gated_model_says_what_to_do_and_only_a_named_token_is_sent(model, monkeypatch):
    sent = set()

    def refuse(request):
        sent.add(request.headers["Authorization"])
        return 403, {"X-Error-Code": "GatedRepo", "Content-Length": "0"}, b""

    monkeypatch.setenv("HF_TOKEN", "hf_planted0123456789")
    with serving(refuse) as url:
        for variable, header in ((None, None), ("HF_TOKEN", "Bearer hf_planted0123456789")):
            with pytest.raises(nt.ProviderError, match=f"is gated. Accept its terms at {url}/acme/gated"):
                nt.profiles.download(nt.Profile(provider="huggingface-local", endpoint=url, env_var=variable), model)
            assert (sent.pop(), sent) == (header, set())


def test_a_device_that_is_not_there_is_named():
    with pytest.raises(nt.ProviderError, match="on cuda:7"):
        nt.embed(nt.Profile(provider="huggingface-local", device="cuda:7"), ["a"])


def test_whisper_cpps_server_transcribes():
    audio = speak(options=STEADY)
    with servers.whisper_cpp(nt.profiles.download("local")) as url:
        nt.profiles.save("server", nt.Profile.preset("whisper_cpp_server", endpoint=url))
        assert nt.profiles.test("server").ok
        assert is_the_sentence(hear(nt.AudioRef.of(audio.save("speech.mp3")), model="server"))


@pytest.fixture
def gguf():
    return nt.Profile(provider="node_llama_cpp", model=str(servers.gguf()), temperature=0, max_tokens=200)


def test_a_gguf_file_chats_in_this_process(gguf):
    pieces = []
    turn = nt.complete(gguf, "What is the capital of France?", on_text=pieces.append)
    assert ("Paris" in turn.text, "".join(pieces), turn.usage.cost) == (True, turn.text, 0)
    assert turn.usage.input_tokens > 7
    assert turn.usage.output_tokens >= len(pieces) > 1
    schema = {"type": "object", "properties": {"city": {"enum": ["Paris", "Rome"]}}, "required": ["city"]}
    assert nt.complete(gguf, "What is the capital of France?", schema=schema).value["city"] in ("Paris", "Rome")


def test_a_gguf_model_refuses_what_does_not_fit(gguf):
    def kind(prompt, **options):
        with pytest.raises(nt.ProviderError) as raised:
            nt.complete(gguf, prompt, **options)
        return raised.value.kind

    assert (kind("word " * 9000), kind("Tell a long story.", max_tokens=3)) == ("context", "length")
