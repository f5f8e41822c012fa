"""A known key is refused as a node's value, and masked in errors and on the canvas."""

import json
import os
import traceback
from pathlib import Path

import keyring
import pytest

import nodetool_jupyter as nt
from nodetool_jupyter.core import secrets
from nodetool_jupyter.core.errors import mask_exception
from nodetool_jupyter.testing import ScriptedModel, edit

from .providers.test_profiles import Vault
from .support import CODE, LIST, STRING, STRING_INPUT, document, node, script, write
from .test_canvas_model import Browser

KEY = "sk-test-" + "Zq8vLw3nRt5yXb1m" * 5
REFUSAL = "contains an API key or secret"


@pytest.fixture
def key(monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)


def assert_masked(text):
    assert "[key]" in text
    assert "Zq8vLw3nRt" not in text


@pytest.mark.parametrize("source", ["usual variable", "saved profile", "profile key", "secret", "keyring", "grant"])
def test_key_from_each_source_is_refused_before_it_was_used(wf, monkeypatch, source):
    monkeypatch.setenv("MY_VARIABLE", KEY)
    wf.add(STRING, "unknown", value=KEY)
    profile = nt.Profile(model="m", endpoint="https://models.example")
    match source:
        case "usual variable":
            monkeypatch.setenv("GROQ_API_KEY", KEY)
        case "saved profile":
            nt.profiles.save("work", nt.Profile(model="m", endpoint=profile.endpoint, env_var="MY_VARIABLE"))
        case "profile key":
            nt.profiles.save("work", profile, key=KEY)
        case "secret":
            secrets.store("SHOP", KEY)
        case "keyring":  # As another kernel leaves it.
            keyring.set_keyring(vault := Vault())
            vault.held["SHOP"] = KEY
            Path("home").mkdir(exist_ok=True)
            write("home/secrets.json", {"version": 1, "in_keyring": ["SHOP"]})
        case "grant":
            script("await output('out', 1)", secrets=["MY_VARIABLE"]).grant(secrets="MY_VARIABLE")
    with pytest.raises(nt.EditError, match=f"text.value: The value {REFUSAL}"):
        wf.add(STRING, "text", value=KEY)


@pytest.mark.parametrize(
    "make_edit",
    [
        lambda wf: wf.add(LIST, "list", value=[{"headers": [f"Bearer {KEY}."]}]),
        lambda wf: wf.add(LIST, "list", value=[{KEY: 1}]),
        lambda wf: wf.add(CODE, "code", code=f"await output('out', '{KEY}')"),
        lambda wf: wf.add(STRING, KEY),
        lambda wf: wf.add("notebook.files.ReadText", "read", path=KEY),
        lambda wf: wf.set("text", value=f"key={KEY}"),
        lambda wf: wf.patch({"text": {"ui_properties": {"title": KEY}}}),
        lambda wf: wf.patch(params={"token": KEY}),
    ],
)
def test_python_edit_with_a_key_changes_nothing(key, make_edit):
    wf = nt.Workflow.open("a.json", create=True)
    wf.add(STRING, "text")
    before = wf.to_dict()
    with pytest.raises(nt.EditError, match=REFUSAL) as refusal:
        make_edit(wf)
    with pytest.raises(nt.EditError, match=REFUSAL), wf.transaction():
        make_edit(wf)
    assert (wf.to_dict(), KEY in repr(refusal.value), Path("home/grants.json").exists()) == (before, False, False)


def test_canvas_agent_and_script_refuse_a_key(wf, key):
    wf.add(STRING, "text", value="")
    browser = Browser(wf.editor)
    assert REFUSAL in browser.request("set", node="text", name="value", text=KEY)["error"]
    clip = json.dumps(document([node("pasted", STRING, value=KEY)]))
    assert REFUSAL in browser.request("paste", text=clip, x=0, y=0)["error"]
    secrets.store("SHOP", "shop-password-1")
    replies = (edit({"op": "set", "id": "text", "properties": {"value": v}}) for v in ("shop-password-1", "hello"))
    with ScriptedModel(*replies, "Done.") as model:
        assert nt.Agent(wf, model.profile).ask(f"Change the text. My key is {KEY}").status == "completed"
    assert REFUSAL in str(model.requests[1])
    assert "Zq8vLw3nRt" not in json.dumps(wf.to_dict()) + str(model.requests)
    with pytest.raises(nt.ScriptError, match=REFUSAL):
        script(f"await output('out', '{KEY}')").save()


@pytest.mark.parametrize("placeholder", ["ollama", "EMPTY", "lm-studio", "not-needed", "sk-no-key-required"])
def test_placeholder_key_leaves_ordinary_text_alone(wf, monkeypatch, placeholder):
    monkeypatch.setenv("OPENAI_API_KEY", placeholder)
    wf.add(STRING, "text", value=f"Use {placeholder} here")
    assert wf.run()["text"] == str(nt.EditError(f"Use {placeholder} here")) == f"Use {placeholder} here"


def test_file_with_a_key_opens_and_stays_editable_without_showing_it(key):
    path = write("a.json", document([node("text", STRING_INPUT, name="text", value="a" * 270 + KEY)]))
    wf = nt.Workflow.open(path)
    wf.set("text", description="edited")
    wf.save()
    write(path, document([node("other", STRING, value="a" * 270 + KEY)]))
    wf.reload()
    browser = Browser(wf.editor)
    assert wf.run()["other"].endswith(KEY)
    browser.request("fields", node="other")
    assert_masked(json.dumps([browser.settle(), browser.replies, wf._repr_mimebundle_()]))


def call_api(text: str) -> str:
    try:
        raise PermissionError(f"bad key {os.environ['ANTHROPIC_API_KEY']}")
    except PermissionError as error:
        raise ValueError(f"rejected {os.environ['ANTHROPIC_API_KEY'][:40]}...") from error


def test_node_error_is_masked_wherever_it_is_shown(wf, key):
    wf.add(call_api, "call", text=wf.add(STRING_INPUT, "text", name="text"))
    browser = Browser(wf.editor)
    with pytest.raises(nt.RunError) as failure:
        wf.run()
    result = failure.value.result
    texts = [str(failure.value), repr(failure.value), result.error, result.nodes["call"].traceback]
    texts += ["".join(failure.value._render_traceback_()), json.dumps(browser.settle())]
    for text in (*texts, wf.map([{"text": "a"}])["error"][0]):
        assert_masked(text)


def test_mask_exception_replaces_only_an_error_that_shows_a_secret(key):
    with pytest.raises(ValueError, match="rejected") as failure:
        call_api("")
    assert_masked("".join(traceback.format_exception(mask_exception(failure.value))))
    assert mask_exception(error := ValueError("no key")) is error


def test_script_log_and_error_are_masked(key):
    run = script("console.log(inputs.a); await output('out', 1); throw Error(inputs.a)", ["a"]).run({"a": KEY})
    assert_masked(run.logs[0])
    assert_masked(run.error)


def test_cause_log_note_and_refused_input_are_masked(wf, key):
    text = wf.add(STRING_INPUT, "text", name="text")
    wf.add(CODE, "code", code="console.log(inputs.text); await output('out', 1)", text=text)
    assert_masked(wf.run({"text": KEY}).nodes["code"].logs[0])
    wf.add(call_api, "call", text=text)
    with pytest.raises(nt.RunError) as failure:
        wf.run({"text": "a"})
    assert_masked("".join(traceback.format_exception(failure.value)))
    with pytest.raises(nt.RunError) as failure:
        wf.run({"text": [KEY]})
    assert_masked(failure.value.result.error)
    (job := wf.start({"text": "a"}).job).note(KEY)
    assert_masked(str(job.notes))


def test_variable_of_an_unsaved_profile_is_known(wf, monkeypatch):
    monkeypatch.setenv("MY_VARIABLE", KEY)
    nt.Profile(model="m", endpoint="https://models.example", env_var="MY_VARIABLE")
    with pytest.raises(nt.EditError, match=REFUSAL):
        wf.add(STRING, "text", value=KEY)


def test_variable_that_is_set_or_changed_between_edits_is_refused(wf, monkeypatch):
    monkeypatch.delenv("GROQ_API_KEY", raising=False)
    wf.add(STRING, "text", value="plain")
    for value in (KEY, KEY[::-1]):
        monkeypatch.setenv("GROQ_API_KEY", value)
        with pytest.raises(nt.EditError, match=REFUSAL):
            wf.set("text", value=value)
