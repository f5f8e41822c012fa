"""Presets, saved profiles, keys, model refs and the tools on them."""

import dataclasses
import io
import json
import sys
import threading
from pathlib import Path

import keyring
import keyring.backend
import keyring.backends.null
import pytest

import nodetool_jupyter as nt
from nodetool_jupyter.cli import main
from nodetool_jupyter.core import prompts, secrets
from nodetool_jupyter.providers import catalog
from nodetool_jupyter.testing import Call

from ..support import evaluate, eventually, script
from .wire import KEY, profile_of, reply

URLS = {
    "openai": "https://api.openai.com/v1/responses",
    "anthropic": "https://api.anthropic.com/v1/messages",
    "gemini": "https://generativelanguage.googleapis.com/v1beta/openai/chat/completions",
    "huggingface": "https://router.huggingface.co/v1/chat/completions",
    "ollama": "http://localhost:11434/api/chat",
    "ollama_cloud": "https://ollama.com/api/chat",
    "deepseek": "https://api.deepseek.com/chat/completions",
    "groq": "https://api.groq.com/openai/v1/chat/completions",
    "vllm": "http://localhost:8000/v1/chat/completions",
}


@pytest.fixture(autouse=True)
def no_real_variables(monkeypatch):
    for provider in catalog.all_providers().values():
        for name in filter(None, (*provider.key_variables, provider.endpoint_variable)):
            monkeypatch.delenv(name, raising=False)


CHATTING = {id for id, kind in catalog._built_in().items() if kind.chats and not kind.in_process}


@pytest.mark.parametrize("provider", sorted(CHATTING - {"azure_openai", "openai_compatible"}))
def test_each_preset_completes_with_its_usual_variable(wire, provider, monkeypatch):
    variables = catalog.provider_named(provider).key_variables
    for variable in variables[:1]:
        monkeypatch.setenv(variable, KEY)
    wire.replies.append(reply(provider, "ok"))
    assert nt.complete(nt.Profile.preset(provider, model="m"), "hi").text == "ok"
    request = wire.requests[0]
    assert (str(request.url), KEY in str(request.headers.raw)) == (
        URLS.get(provider, str(request.url)),
        bool(variables),
    )


def test_presets_offer_the_variables_of_azure_bedrock_and_ollama(wire, monkeypatch):
    variables = {
        "AZURE_OPENAI_ENDPOINT": "https://mine.openai.azure.example/",
        "AZURE_OPENAI_DEPLOYMENTS": "first, second",
        "AZURE_OPENAI_API_KEY": KEY,
        "BEDROCK_ACCESS_KEY_ID": "id",
        "BEDROCK_SECRET_ACCESS_KEY": KEY,
        "BEDROCK_REGION": "eu-west-1",
        "OLLAMA_API_URL": "box.example:11434",
        "OLLAMA_CONTEXT_LENGTH": "65536",
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    azure, bedrock, ollama = map(nt.Profile.preset, ("azure_openai", "bedrock", "ollama"))
    wire.replies.append(reply("azure_openai", "ok"))
    assert (nt.complete(azure, "hi").model, nt.profiles.models(azure)) == ("first", ["first", "second"])
    assert str(wire.requests[0].url) == "https://mine.openai.azure.example/openai/v1/chat/completions"
    assert wire.requests[0].headers["api-key"] == KEY
    assert (bedrock.region, bedrock.access_key_env_var) == ("eu-west-1", "BEDROCK_ACCESS_KEY_ID")
    assert (ollama.base_url, ollama.context_length) == ("http://box.example:11434", 65536)


@pytest.mark.parametrize(
    ("provider", "endpoint", "base"),
    [
        ("openai_compatible", "http://localhost:1234", "http://localhost:1234/v1"),
        ("openai_compatible", "https://a.example/api/v2/", "https://a.example/api/v2"),
        ("openai_compatible", "https://a.example/v1/chat/completions", "https://a.example/v1"),
        ("anthropic", "https://a.example/", "https://a.example/v1"),
        ("ollama", "https://a.example/proxy/", "https://a.example/proxy"),
        ("ollama", "https://a.example/proxy/api/chat", "https://a.example/proxy"),
    ],
)
def test_a_bare_host_gets_the_api_path_and_a_path_is_kept(provider, endpoint, base):
    assert nt.Profile(provider=provider, endpoint=endpoint).base_url == base


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"endpoint": "localhost:1"}, "is a URL"),
        ({"endpoint": f"https://u:{KEY}@a.example"}, "no login"),
        ({"env_var": KEY}, "not the key"),
        ({"env_var": "hf_abcdefghij0123456789abcd"}, "not the key"),
        ({"auth_header": f"Bearer {KEY}"}, "only the name"),
        ({"provider": "codex"}, "'codex' is not built"),
        ({"provider": "antropic"}, "Did you mean 'anthropic'"),
        ({"idle_timeout": None}, "must be a number"),
    ],
)
def test_an_unusable_profile_is_refused_without_repeating_a_key(fields, message):
    with pytest.raises(nt.ProviderError, match=message) as caught:
        nt.Profile(**{"model": "m", "endpoint": "https://a.example"} | fields)
    assert KEY not in str(caught.value)


def test_no_variable_is_read_unless_the_profile_names_it(wire, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    with pytest.raises(nt.ProviderError, match='env_var="OPENAI_API_KEY"'):
        nt.complete(nt.Profile(provider="openai", model="m"), "hi")
    wire.replies += [reply("openai", "ok")] * 2
    for make in (nt.Profile, nt.Profile.preset):
        nt.complete(make(provider="openai", model="m", endpoint="https://a.example"), "hi")
    assert KEY not in str([request.headers.raw for request in wire.requests])


def key_sent(wire, choice):
    wire.replies.append(reply("vllm", "ok"))
    nt.complete(choice, "hi")
    return wire.requests[-1].headers.get("authorization")


def test_a_saved_key_beats_the_variable_and_stays_with_its_host(wire, capsys):
    nt.profiles.save("work", first := profile_of("vllm", endpoint="https://a.example"), key="saved-key")
    assert (key_sent(wire, "work"), key_sent(wire, first)) == ("Bearer saved-key", f"Bearer {KEY}")
    assert "memory only. To make it last, set the environment variable MY_KEY" in capsys.readouterr().out
    assert not any("saved-key" in path.read_text() for path in Path("home").iterdir())
    nt.profiles.save("work", dataclasses.replace(first, endpoint="https://b.example"), keep_key=True)
    assert key_sent(wire, "work") == "Bearer saved-key"
    nt.profiles.save("work", dataclasses.replace(first, endpoint="https://c.example"))
    assert (key_sent(wire, "work"), "not carried along" in capsys.readouterr().out) == (None, True)


class Vault(keyring.backend.KeyringBackend):
    """Stands in for a system's keyring. It counts as secure only under such a module's name."""

    priority = -1
    __module__ = "keyring.backends.SecretService"

    def __init__(self):
        self.held = {}

    def get_password(self, service, name):
        return self.held.get(name)

    def set_password(self, service, name, value):
        self.held[name] = value

    def delete_password(self, service, name):
        del self.held[name]


def test_keys_go_only_to_a_secure_keyring(wire):
    plain_file = type("Plain", (Vault,), {"__module__": "keyrings.alt.file"})()
    forgetful = type("Forgetful", (Vault,), {"__module__": Vault.__module__, "set_password": lambda *_: None})()
    for backend in (plain_file, forgetful, keyring.backends.null.Keyring()):
        keyring.set_keyring(backend)
        assert secrets.store("A", "value") == "memory"
    chain, vault = type("Chain", (Vault,), {"__module__": "keyring.backends.chainer"})(), Vault()
    chain.backends = [plain_file, vault]
    keyring.set_keyring(chain)
    nt.profiles.save("work", profile_of("vllm"), key="saved-key")
    assert (list(vault.held.values()), plain_file.held, key_sent(wire, "work")) == (
        ["saved-key"],
        {},
        "Bearer saved-key",
    )
    nt.profiles.delete("work")
    assert vault.held == {}


def test_the_secrets_commands(wire, monkeypatch, capsys):
    monkeypatch.setattr(sys, "stdin", io.StringIO("typed-value\n"))
    assert main(["secrets", "store", "MY_KEY"]) == 1
    keyring.set_keyring(Vault())
    assert main(["secrets", "store", "MY_KEY"]) == main(["secrets", "list"]) == 0
    assert key_sent(wire, profile_of("vllm")) == "Bearer typed-value"
    assert (main(["secrets", "delete", "MY_KEY"]), main(["secrets", "delete", "MY_KEY"])) == (0, 1)
    with pytest.raises(SystemExit):
        main(["secrets", "store", "MY_KEY", "typed-value"])
    printed = "".join(capsys.readouterr())
    assert ("MY_KEY  keyring" in printed, "typed-value" in printed) == (True, False)


def test_the_models_commands(model, capsys):
    def ask(*arguments):
        assert main(["models", *arguments, "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    nt.profiles.save("local", model.profile)
    assert [row["id"] for row in ask("providers")["providers"] if row["configured"]] == ["openai_compatible"]
    assert "anthropic" in {row["provider"] for row in ask("recommended")["models"]}
    assert ask("by-provider", "openai_compatible")["models"] == ["scripted"]
    assert main(["models", "by-provider", "codex"]) == 1


def test_an_administrators_profiles_are_there_until_the_user_replaces_them():
    hub = {"provider": "vllm", "model": "big", "endpoint": "https://hub.example"}
    Path("site.json").write_text("\ufeff" + json.dumps({"version": 1, "profiles": {"hub": hub}}))
    assert nt.profiles.resolve(None).model == "big"
    with pytest.raises(nt.ProviderError, match="set for everyone"):
        nt.profiles.delete("hub")
    nt.profiles.save("hub", nt.Profile(**hub | {"model": "small"}))
    assert nt.profiles["hub"].model == "small"


def test_a_model_ref_finds_its_profile_or_fails_before_sending():
    def resolved(ref, capability="generate_message"):
        profile = nt.profiles.resolve(ref, capability)
        return f"{profile.name}/{profile.model}"

    with pytest.raises(nt.ProviderError, match="No model is set up"):
        resolved({})
    for name, provider in (("work", "openai"), ("a", "vllm"), ("b", "vllm")):
        nt.profiles.save(name, profile_of(provider))
    blank = {"type": "language_model", "provider": "", "id": ""}
    refs = [
        blank,
        None,
        {"provider": "openai", "id": "x"},
        "openai/x/y",
        {"provider": "vllm", "id": "x", "profile": "b"},
    ]
    assert list(map(resolved, refs)) == ["work/m", "work/m", "work/x", "work/x/y", "b/x"]
    assert resolved(blank, "generate_embedding") == "work/text-embedding-3-small"
    nt.profiles.set_default("a", "embedding", model="e")
    assert (resolved(blank, "generate_embedding"), resolved(blank)) == ("a/e", "work/m")
    for ref, message in (
        ({"provider": "vllm", "id": "x"}, "Several profiles are for vllm: a, b"),
        ({"provider": "anthropic"}, "No profile is for anthropic"),
        ({"provider": "nodetool", "id": "x"}, "not built"),
        ({"provider": "openai", "profile": "gone"}, "no profile 'gone'"),
        ({"provider": "openai", "profile": "a"}, "is for vllm"),
    ):
        with pytest.raises(nt.ProviderError, match=message):
            resolved(ref)
    assert nt.profiles.resolve({"provider": "openai", "endpoint": "https://a.example"}).endpoint == ""


def test_a_provider_of_your_own(wire, tmp_path, monkeypatch):
    nt.register_provider(nt.Provider(id="echo", complete=lambda profile, request, key: request.entries[-1].text))
    assert nt.complete(nt.Profile(provider="echo", model="m"), '{"value": 3}', schema={"type": "integer"}).value == 3
    (tmp_path / "acme.py").write_text(
        "import nodetool_jupyter as nt\nit = nt.Provider(id='acme', endpoint='https://acme.example')"
    )
    (info := tmp_path / "acme-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: acme\nVersion: 1")
    (info / "entry_points.txt").write_text("[nodetool_jupyter.providers]\nacme = acme:it")
    monkeypatch.syspath_prepend(tmp_path)
    catalog._from_packages.cache_clear()
    assert (key_sent(wire, profile_of("acme")), wire.requests[0].url.host) == (f"Bearer {KEY}", "acme.example")
    catalog._from_packages.cache_clear()


def test_a_connection_test_is_a_real_call_with_a_tool(model):
    model.replies += [Call("connection.confirm"), "Hello."]
    results = [nt.profiles.test(model.profile) for _ in range(3)]
    assert [(result.ok, result.calls_tools) for result in results] == [(True, True), (True, False), (False, False)]


MODELS = "import {generate_text} from '@nodetool-ai/sandbox-nodetool/models';"


def test_the_guest_finds_and_calls_models_and_sees_no_key_or_endpoint(model, monkeypatch):
    monkeypatch.setenv("MY_KEY", KEY)
    nt.profiles.save("local", dataclasses.replace(model.profile, env_var="MY_KEY"))
    model.replies += ["Hi.", '{"value": 4}']
    calls = [
        "generate_text({prompt: 'a', model: (await nodetool.models.pick('generate_message')).ref})",
        "generate_text({prompt: 'b', output_schema: {type: 'integer'}})",
        *("nodetool.models.forProvider('local')", "nodetool.models.list()", "nodetool.models.providers()"),
        *("nodetool.settings.secrets()", "nodetool.settings.list()", "nodetool.settings.set('a', 1).catch(String)"),
        "nodetool.models.find('text_to_speech_to_nothing').catch(String)",
    ]
    said, number, listed, *others = evaluate(f"[{', '.join(f'await {call}' for call in calls)}]", MODELS)
    assert (said["text"], said["model"], said["usage"]["input_tokens"] > 0, number["result"]) == (
        "Hi.",
        "scripted",
        True,
        4,
    )
    assert listed["results"][0]["ref"]["profile"] == "local"
    assert {"key": "MY_KEY", "configured": True, "source": "environment"} in others[2]["secrets"]
    assert ("refused" in others[-2], "not built" in others[-1]) == (True, True)
    assert (KEY in str(others), model.endpoint in str([listed, others])) == (False, False)


def test_a_loop_of_model_calls_ends_at_its_limit(model):
    model.otherwise = "ok"
    nt.profiles.save("local", model.profile)
    looping = script(MODELS + "for (;;) await emit('out', await generate_text({prompt: 'a'}))")
    assert ("Model call limit" in looping.run(max_model_calls=3).error, len(model.requests)) == (True, 3)


ASKING = "await output('out', await nodetool.settings.requestSecret('NEW_TOKEN', {reason: 'for a test'}))"


def test_request_secret_is_refused_by_name_when_nobody_can_be_asked():
    assert "request_secret is refused, because nobody is here to ask for NEW_TOKEN" in script(ASKING).run().error


def test_waiting_for_a_person_is_not_counted_and_the_value_stays_outside():
    class Person:
        def invalidate(self):
            for request in prompts.pending.values():
                request.shown = True
                threading.Timer(1, request.answer, ["typed"]).start()

    prompts.watchers.add(person := Person())
    assert script(ASKING).run(timeout=0.5).outputs == {"out": {"key": "NEW_TOKEN", "status": "saved"}}
    assert secrets.read_secret("NEW_TOKEN") == "typed"
    prompts.watchers.discard(person)
    eventually(lambda: not prompts.pending)
