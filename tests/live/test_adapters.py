"""The adapters against real servers. The model is too small to be clever, so these test the wire."""

import dataclasses

import pytest

import nodetool_jupyter as nt

from . import servers

KINDS = {
    "type": "object",
    "properties": {"kind": {"type": "string", "enum": ["text", "image", "audio"]}},
    "required": ["kind"],
}
ADD = nt.Tool("add_node", "Add a node", KINDS | {"additionalProperties": False})
QUESTION = "What is the capital of France? Answer in one short sentence."
ROUTES = ["llama_cpp", "openai", "anthropic"]


def profile_at(url, provider, model="smol", **fields):
    key = "LLAMA_KEY" if provider != "ollama" else None
    return nt.Profile(
        provider=provider, model=model, endpoint=url, env_var=key, temperature=0, max_tokens=120, **fields
    )


def examples():
    messages = []
    for index, kind in enumerate(("text", "audio", "text")):
        call = {"id": str(index), "name": "add_node", "arguments": {"kind": kind}}
        messages.append({"role": "user", "content": f"Add a {kind} node."})
        messages += [
            {"role": "assistant", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": str(index), "content": "ok"},
        ]
    return [*messages, {"role": "user", "content": "Add an image node."}]


@pytest.mark.parametrize(
    ("server", "provider"),
    [
        *(("llama_cpp", route) for route in ROUTES),
        *(("ollama", p) for p in ("ollama", "openai_compatible", "openai", "anthropic")),
    ],
)
def test_text_streams_with_its_usage_and_is_replayed(request, server, provider):
    profile, heard = profile_at(request.getfixturevalue(server), provider), []
    turn = nt.complete(profile, QUESTION, on_text=heard.append)
    assert ("Paris" in turn.text, len(heard) > 1, "".join(heard)) == (True, True, turn.text)
    assert turn.usage.output_tokens > 0
    follow_up = [{"role": "user", "content": QUESTION}, turn, {"role": "user", "content": "And of Italy?"}]
    assert "Rome" in nt.complete(profile, follow_up).text


@pytest.mark.parametrize("provider", ROUTES)
def test_a_native_call_arrives_and_its_result_goes_to_every_other_protocol(llama_cpp, ollama, provider):
    turn = nt.complete(profile_at(llama_cpp, provider), examples(), [ADD])
    assert [(call.name, call.arguments) for call in turn.tool_calls] == [("add_node", {"kind": "image"})]
    history = [*examples(), turn, turn.tool_calls[0].result("ok"), {"role": "user", "content": "Add a text node."}]
    for other in ROUTES:
        assert nt.complete(profile_at(llama_cpp, other), history, [ADD]).tool_calls
    assert nt.complete(profile_at(ollama, "ollama", "smol-tools"), history, [ADD]).usage.input_tokens > 50


def test_ollama_gives_a_native_call(ollama):
    forced = {"type": "object", "properties": {"name": {"const": "add_node"}, "arguments": ADD.parameters}}
    profile = profile_at(
        ollama, "ollama", "smol-tools", extra_body={"format": forced | {"required": ["name", "arguments"]}}
    )
    assert nt.complete(profile, "Add an image node.", [ADD]).tool_calls[0].arguments["kind"] in (
        "text",
        "image",
        "audio",
    )


def test_a_model_without_tools_gets_them_as_constrained_json(ollama):
    with servers.llama_cpp(tools=False) as plain:
        for profile in (
            profile_at(ollama, "ollama"),
            profile_at(plain, "llama_cpp"),
            profile_at(plain, "openai_compatible"),
        ):
            turn = nt.complete(profile, examples(), [ADD])
            assert (turn.author[-1], turn.tool_calls[0].name, turn.tool_calls[0].fault) == ("json", "add_node", None)


@pytest.mark.parametrize(("server", "provider"), [("ollama", "ollama"), ("llama_cpp", "llama_cpp")])
def test_a_schema_is_enforced(request, server, provider):
    turn = nt.complete(
        profile_at(request.getfixturevalue(server), provider), "Which kind is a photo?", schema=ADD.parameters
    )
    assert turn.value["kind"] in ("text", "image", "audio")


@pytest.mark.parametrize(
    ("server", "provider"), [("ollama", "ollama"), ("ollama", "openai_compatible"), *(("llama_cpp", r) for r in ROUTES)]
)
def test_a_prompt_that_is_too_long_is_never_cut_silently(request, server, provider):
    profile = profile_at(request.getfixturevalue(server), provider, context_length=512)
    turns = [{"role": role, "content": "A long and winding sentence. " * 500} for role in ("user", "assistant")]
    with pytest.raises(nt.ProviderError) as caught:
        nt.complete(profile, [*turns, {"role": "user", "content": QUESTION}])
    assert caught.value.kind == "context"


@pytest.mark.parametrize(
    ("server", "provider"), [("ollama", "ollama"), ("llama_cpp", "llama_cpp"), ("llama_cpp", "anthropic")]
)
def test_an_answer_cut_at_its_limit_fails(request, server, provider):
    with pytest.raises(nt.ProviderError, match="token limit"):
        nt.complete(profile_at(request.getfixturevalue(server), provider), "Tell a long story.", max_tokens=4)


def test_a_wrong_key_and_an_unknown_model_are_explained(ollama, llama_cpp):
    with pytest.raises(nt.ProviderError, match="Check the API key"):
        nt.complete(dataclasses.replace(profile_at(llama_cpp, "llama_cpp"), env_var=None), "hi")
    with pytest.raises(nt.ProviderError, match="ollama pull nope"):
        nt.complete(profile_at(ollama, "ollama", "nope"), "hi")


def test_models_are_listed_and_a_connection_is_tested(ollama, llama_cpp):
    assert "smol:latest" in nt.profiles.models(profile_at(ollama, "ollama"))
    assert nt.profiles.models(profile_at(llama_cpp, "llama_cpp")) == ["smol"]
    assert nt.profiles.test(profile_at(ollama, "ollama")).ok


def test_embeddings(ollama):
    with servers.llama_cpp("--embeddings", "--pooling", "mean") as url:
        first, again, other = nt.embed(profile_at(url, "llama_cpp"), ["a cat", "a cat", "tax law"])
    assert (len(first), first == pytest.approx(again, abs=0.01), first == pytest.approx(other, abs=0.01)) == (
        576,
        True,
        False,
    )
