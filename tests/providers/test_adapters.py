"""What every protocol does alike, and each one's own rules."""

import base64
import json
import re

import botocore.session
import pydantic
import pytest
from anthropic.types.message_create_params import MessageCreateParamsStreaming
from botocore.validate import validate_parameters
from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming
from openai.types.responses.response_create_params import ResponseCreateParamsStreaming

import nodetool_jupyter as nt
from nodetool_jupyter.providers.history import wire_name

from .wire import KEY, PNG, PROVIDERS, chat, error, frame, profile_of, reply, sse

PARAMETERS = {"type": "object", "properties": {"a": {"type": "string"}}, "required": ["a"]}
EDIT = nt.Tool("graph.edit", "Edits.", PARAMETERS)
CALL = ("graph__edit", {"a": "é\u2028"})
each_protocol = pytest.mark.parametrize("provider", PROVIDERS)


def user(text):
    return {"role": "user", "content": text}


@each_protocol
def test_text_thinking_calls_and_usage_arrive(wire, provider):
    heard = []
    wire.replies.append(reply(provider, "a\u2028🙂", CALL, "hm"))
    turn = nt.complete(profile_of(provider), "hi", [EDIT], on_text=heard.append)
    assert (turn.text, turn.thinking, heard) == ("a\u2028🙂", "hm", ["a\u2028🙂"])
    assert [(call.name, call.arguments) for call in turn.tool_calls] == [("graph.edit", CALL[1])]
    assert (turn.usage.input_tokens, turn.usage.output_tokens, turn.provider, turn.model) == (10, 5, provider, "m")
    assert not {"temperature", "tool_choice"} & wire.bodies[0].keys()


@each_protocol
def test_a_stream_that_is_cut_anywhere_or_by_length_gives_no_call(wire, provider):
    kind, pieces = reply(provider, "text", CALL)
    for body in [*(pieces[:count] for count in range(len(pieces))), reply(provider, "text", CALL, cut=True)[1]]:
        wire.replies.append((kind, body))
        with pytest.raises(nt.ProviderError, match="none of it was used"):
            nt.complete(profile_of(provider), "hi", [EDIT])


def overload(provider):
    if provider == "bedrock":
        return frame("throttlingException", {"message": "Slow down"}, "exception")
    if provider == "ollama":
        return b'{"error": "server overloaded"}\n'
    return sse({"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}})[1][0]


@each_protocol
def test_overload_inside_a_stream_starts_the_turn_again(wire, provider):
    kind, pieces = reply(provider, "void", CALL)
    wire.replies += [(kind, [*pieces[:-1], overload(provider)]), reply(provider, "whole")]
    turn = nt.complete(profile_of(provider), "hi", [EDIT])
    assert (turn.text, turn.tool_calls) == ("whole", [])


def _whole(value):
    """pydantic checks an iterable only as it is read."""
    if isinstance(value, dict):
        return {key: _whole(item) for key, item in value.items()}
    return [_whole(item) for item in value] if hasattr(value, "__iter__") and not isinstance(value, str) else value


def assert_the_vendors_sdk_would_send(provider, body):
    types = {"groq": CompletionCreateParamsStreaming, "openai": ResponseCreateParamsStreaming}
    if provider == "bedrock":
        model = botocore.session.get_session().get_service_model("bedrock-runtime")
        validate_parameters(body | {"modelId": "m"}, model.operation_model("ConverseStream").input_shape)
    elif provider != "ollama":
        checker = _CHECKERS.setdefault(
            provider, pydantic.TypeAdapter(types.get(provider, MessageCreateParamsStreaming))
        )
        # A key that the SDK does not know is dropped, and so shows as a difference.
        assert json.dumps(_whole(checker.validate_python(body)), sort_keys=True) == json.dumps(body, sort_keys=True)


_CHECKERS = {}


@pytest.mark.parametrize("second", PROVIDERS)
@pytest.mark.parametrize("first", PROVIDERS)
def test_a_turn_is_replayed_whole_to_its_author_and_plainly_to_others(wire, first, second):
    wire.replies += [reply(first, "Calling.", CALL, "secret thought"), reply(second, "Done."), reply(second, "Again.")]
    turn = nt.complete(profile_of(first), "hi", [EDIT], system="Be brief.")
    history = [user("hi"), turn, turn.tool_calls[0].result("RESULT")]
    last = nt.complete(profile_of(second), history, [EDIT], system="Be brief.")
    nt.complete(profile_of(second), [*history, last, user("more")], [EDIT], system="Be brief.")
    sent, later = wire.bodies[1:]
    text = json.dumps(sent)
    assert all(part in text for part in ("Calling.", "RESULT", "Be brief."))
    assert ("SIGNED" in text or "secret thought" in text) == (first == second)
    ids = re.findall(r'"(?:id|call_id|tool_call_id|tool_use_id|toolUseId)": "(?!m"|rs_)(.*?)"', text)
    assert (len(ids), len(set(ids)), first == second or re.fullmatch(r"[a-z0-9]{9}", ids[0]) is not None) == (
        2,
        1,
        True,
    )
    key = "input" if second == "openai" else "messages"
    assert later[key][: len(sent[key])] == sent[key]
    if (first, second) != ("groq", "groq"):  # `reasoning_content` is other vendors' addition.
        assert_the_vendors_sdk_would_send(second, later)


@each_protocol
def test_images_a_schema_and_reasoning_are_asked_for_as_the_sdk_would(wire, provider):
    wire.replies.append(reply(provider, '{"a": "x"}'))
    profile = profile_of(provider, structured_output="schema", reasoning="low", max_tokens=99)
    assert nt.complete(profile, "What is this?", images=[PNG], schema=PARAMETERS).value == {"a": "x"}
    body = wire.bodies[0]
    assert base64.b64encode(PNG).decode() in json.dumps(body)
    assert {"response_format", "text", "output_config", "format", "outputConfig"} & body.keys()
    assert_the_vendors_sdk_would_send(provider, body)


@each_protocol
def test_an_answer_that_does_not_fit_its_schema_is_sent_back_once(wire, provider):
    schema = {"type": "array", "items": {"type": "integer", "minimum": 1}}
    wire.replies += [reply(provider, text) for text in ('{"value": [0]}', '```json\n{"value": [1]}\n```', "no", "no")]
    turn = nt.complete(profile_of(provider), "hi", schema=schema)
    assert (turn.value, turn.usage.input_tokens, "minimum of 1" in json.dumps(wire.bodies[1])) == ([1], 20, True)
    with pytest.raises(nt.ProviderError, match="does not fit the schema") as caught:
        nt.complete(profile_of(provider), "hi", schema=schema)
    assert caught.value.partial.usage.input_tokens == 20


def test_a_server_that_refuses_schemas_is_asked_in_the_prompt(wire):
    wire.replies += [error(400, {"error": "response_format is unavailable"}), *[reply("groq", '{"a": ""}')] * 2]
    for _ in range(2):
        nt.complete(profile_of("groq"), "hi", schema=PARAMETERS)
    assert ["response_format" in body for body in wire.bodies] == [True, False, False]
    assert "JSON Schema" in wire.bodies[2]["messages"][0]["content"]


def test_no_two_tools_share_a_name_on_the_wire():
    names = ["a.b", "a__b", "a_.b", "a._b", "a b", "a_b", "é", "x" * 70, "x" * 71]
    assert len({wire_name(name) for name in names}) == len(names)
    assert all(re.fullmatch(r"[\w-]{1,64}", wire_name(name), re.ASCII) for name in names)


def call(name=None, arguments="", **more):
    return {"tool_calls": [{"function": {"name": name, "arguments": arguments}, **more}]}


def test_calls_without_an_index_or_an_id_stay_apart(wire):
    wire.replies.append(chat(call("f", '{"a":'), call(None, "1}"), call("g", "null"), call("h", "{oops", id="x")))
    first, second, third = nt.complete(profile_of("gemini"), "hi").tool_calls
    assert [(first.name, first.arguments), (second.name, second.arguments)] == [("f", {"a": 1}), ("g", {})]
    assert (first.id != second.id, "not valid JSON" in third.fault) == (True, True)


def test_gemini_gets_its_signatures_back_and_plain_schemas(wire):
    signed = {"google": {"thought_signature": "SIGNED"}}
    tool = nt.Tool("f", "", {"type": "object", "properties": {"const": {"const": 1}}, "additionalProperties": False})
    wire.replies += [chat(call("f", "{}", extra_content=signed)), chat(), chat()]
    turn = nt.complete(profile_of("gemini"), "hi", [tool])
    for model in ("m", "other"):
        nt.complete(profile_of("gemini", model=model), [user("hi"), turn, turn.tool_calls[0].result("")], [tool])
    signatures = [
        b["messages"][1]["tool_calls"][0]["extra_content"]["google"]["thought_signature"] for b in wire.bodies[1:]
    ]
    assert signatures == ["SIGNED", "skip_thought_signature_validator"]
    assert wire.bodies[0]["tools"][0]["function"]["parameters"] == {
        "type": "object",
        "properties": {"const": {"enum": [1]}},
    }


def test_anthropic_drops_thinking_that_is_bound_to_a_changed_history(wire):
    wire.replies += [error(400, {"error": {"message": "bound to a different conversation"}}), reply("anthropic", "ok")]
    assert nt.complete(profile_of("anthropic"), "hi").text == "ok"
    assert wire.bodies[1]["thinking"]["block_binding"] == {"prefix_mismatch_behavior": "drop_block"}
    assert (wire.requests[0].headers["x-api-key"], "authorization" in wire.requests[0].headers) == (KEY, False)


@pytest.mark.parametrize(
    ("own", "chosen", "sent"), [(131_072, None, 32_768), (8192, None, 8192), (131_072, 65_536, 65_536)]
)
def test_ollama_is_told_its_context_and_never_to_cut(wire, own, chosen, sent):
    wire.routes["/api/show"] = {"model_info": {"llama.context_length": own}}
    wire.replies.append(reply("ollama", "ok"))
    nt.complete(profile_of("ollama", context_length=chosen), "hi")
    assert {key: wire.bodies[0][key] for key in ("options", "truncate", "shift")} == {
        "options": {"num_ctx": sent},
        "truncate": False,
        "shift": False,
    }


def test_images_are_not_sent_to_a_model_that_would_ignore_them(wire):
    wire.routes["/api/show"] = {"capabilities": ["completion"]}
    with pytest.raises(nt.ProviderError, match="does not take images"):
        nt.complete(profile_of("ollama"), "hi", images=[PNG])
    assert wire.requests == []


AS_TEXT = json.dumps({"tool_calls": [{"name": "graph.edit", "arguments": {"a": "x"}}], "answer": None})


@pytest.mark.parametrize(
    ("provider", "fields", "constraint"),
    [
        ("ollama", {}, "format"),
        ("huggingface", {}, "response_format"),
        ("ollama_cloud", {"structured_output": "schema"}, None),
        ("ollama", {"endpoint": "https://ollama.com"}, None),
        ("ollama", {"model": "big:120b-cloud"}, None),
    ],
)
def test_an_unknown_model_gets_tools_as_validated_json(wire, provider, fields, constraint):
    wire.routes["/api/show"] = {}
    profile, heard = profile_of(provider, **fields), []
    wire.replies += [
        reply(provider, text) for text in (AS_TEXT.replace("graph", "nope"), AS_TEXT, '{"answer": "Done."}')
    ]
    turn = nt.complete(profile, "hi", [EDIT], on_text=heard.append)
    last = nt.complete(profile, [user("hi"), turn, turn.tool_calls[0].result("fine")], [EDIT], on_text=heard.append)
    assert (turn.tool_calls[0].arguments, last.text, heard) == ({"a": "x"}, "Done.", ["Done."])
    assert all(body.keys() & {"tools", "format", "response_format"} == {constraint} - {None} for body in wire.bodies)
    assert [message["content"] for message in wire.bodies[2]["messages"][2:]] == [
        AS_TEXT,
        "Result of graph.edit:\nfine",
    ]


def test_native_tools_can_be_switched_on(wire):
    wire.replies.append(reply("huggingface", call=CALL))
    assert nt.complete(profile_of("huggingface", tools="native"), "hi", [EDIT]).tool_calls


@pytest.mark.parametrize(
    ("provider", "text"),
    [("huggingface", "I have edited it."), ("lmstudio", '<tool_call>{"name": "graph__edit", "argu')],
)
def test_prose_in_place_of_the_protocol_is_an_error(wire, provider, text):
    wire.replies += [reply(provider, text)] * 2
    with pytest.raises(nt.ProviderError) as caught:
        nt.complete(profile_of(provider), "hi", [EDIT])
    assert caught.value.kind == "malformed_call"


def test_a_call_that_the_server_rejected_is_repaired_in_the_loop(wire, wf):
    wire.replies += [sse({"error": {"code": "tool_use_failed", "message": "missing 'query'"}}), reply("groq", "Fine.")]
    task = nt.Agent(wf, profile_of("groq")).ask("What is here?")
    assert (task.status, task.diagnostics["model"]) == ("completed", "groq/m")
    assert "missing 'query'" in wire.bodies[1]["messages"][-1]["content"]


def test_bedrock_signs_with_the_model_escaped_once_in_the_url(wire, monkeypatch):
    monkeypatch.setenv("MY_ID", "AKIDEXAMPLE")
    wire.replies.append(reply("bedrock", "ok"))
    nt.complete(profile_of("bedrock", model="us.a.b-v1:0", access_key_env_var="MY_ID"), "hi")
    request = wire.requests[0]
    assert str(request.url) == "https://bedrock-runtime.us-east-1.amazonaws.com/model/us.a.b-v1%3A0/converse-stream"
    assert re.match(
        r"AWS4-HMAC-SHA256 Credential=AKIDEXAMPLE/\d{8}/us-east-1/bedrock/", request.headers["authorization"]
    )
    assert KEY not in str(request.headers.raw)


def test_a_damaged_bedrock_frame_fails(wire):
    kind, frames = reply("bedrock", "abc")
    wire.replies.append((kind, b"".join(frames).replace(b"abc", b"abd")))
    with pytest.raises(nt.ProviderError, match="damaged"):
        nt.complete(profile_of("bedrock"), "hi")


def test_embeddings_come_in_order_and_in_batches(wire):
    def batch(count):
        items = [{"index": index, "embedding": [index]} for index in reversed(range(count))]
        return error(200, {"data": items, "usage": {"prompt_tokens": 1_000_000}})

    wire.replies += [batch(256), batch(2), batch(1), error(200, {"embeddings": [[1.5]]})]
    nt.profiles.save("work", profile_of("openai"))
    vectors = nt.embed("work", ["a"] * 258)
    assert (vectors[254:], vectors.model, vectors.usage.cost) == (
        [[254], [255], [0], [1]],
        "text-embedding-3-small",
        0.04,
    )
    with pytest.raises(nt.ProviderError, match="1 embeddings for 2 texts"):
        nt.embed("work", ["a", "b"])
    assert (nt.embed(profile_of("ollama"), ["a"]), wire.bodies[-1]["truncate"]) == ([[1.5]], False)


@pytest.mark.parametrize(
    ("provider", "fields", "cost"),
    [
        ("anthropic", {"model": "claude-haiku-4-5"}, (4 * 1 + 6 * 0.1 + 5 * 5) / 1e6),
        ("groq", {"input_price": 1, "output_price": 2}, 20 / 1e6),
        ("groq", {}, None),
        ("ollama", {}, 0),
    ],
)
def test_cost_is_given_where_a_price_is_known(wire, provider, fields, cost):
    wire.replies.append(reply(provider, "ok"))
    assert nt.complete(profile_of(provider, **fields), "hi").usage.cost == pytest.approx(cost)


def test_messages_in_openais_form_are_read(wire):
    url = f"data:image/png;base64,{base64.b64encode(PNG).decode()}"
    messages = [
        {"role": "user", "content": [{"type": "text", "text": "hi"}, {"type": "image_url", "image_url": {"url": url}}]},
        {
            "role": "assistant",
            "content": None,
            "tool_calls": [{"id": "1", "function": {"name": "f", "arguments": "{}"}}],
        },
        {"role": "tool", "tool_call_id": "1", "content": "ok"},
    ]
    wire.replies.append(reply("anthropic", "ok"))
    nt.complete(profile_of("anthropic"), messages, [{"type": "function", "function": {"name": "f"}}])
    kinds = [[block["type"] for block in message["content"]] for message in wire.bodies[0]["messages"]]
    assert kinds == [["image", "text"], ["tool_use"], ["tool_result"]]


def test_the_sdk_check_notices_a_wrong_request():
    with pytest.raises(AssertionError):
        assert_the_vendors_sdk_would_send(
            "anthropic", {"model": "m", "max_tokens": 1, "messages": [], "stream": True, "x": 1}
        )
