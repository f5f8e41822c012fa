"""What `nt.complete` lets through, whatever the server sends."""

import datetime
import json

import numpy as np
import pandas as pd
import pydantic
import pytest

import nodetool_jupyter as nt
from nodetool_jupyter.testing import Call, Raw

from .wire import KEY


@pytest.fixture
def keyed(model, monkeypatch):
    monkeypatch.setenv("MY_KEY", KEY)
    return nt.Profile(model="m", endpoint=model.endpoint, env_var="MY_KEY")


def stream(*choices):
    events = [*(json.dumps({"choices": [choice]}) for choice in choices), "[DONE]"]
    return Raw("".join(f"data: {event}\n\n" for event in events), content_type="text/event-stream")


def test_an_echoed_key_is_in_no_value_call_or_piece(model, keyed):
    model.replies += [json.dumps({"a": KEY}), Call("t", {"a": KEY}), f"It is {KEY}, or {KEY[:3]}"]
    assert nt.complete(keyed, "x", schema={"type": "object"}).value == {"a": "[key]"}
    assert nt.complete(keyed, "x", [nt.Tool("t")]).tool_calls[0].arguments == {"a": "[key]"}
    pieces = []
    nt.complete(keyed, "x", on_text=pieces.append)
    assert "".join(pieces) == f"It is [key], or {KEY[:3]}"


def test_a_stand_in_key_stays_in_prompts(model, keyed, monkeypatch):
    monkeypatch.setenv("MY_KEY", "not-required")
    model.replies.append("not-required")
    assert nt.complete(keyed, "x").text == "not-required"


def test_saving_again_does_not_hand_the_variable_to_the_new_host():
    nt.profiles.save("a", nt.Profile(model="m", endpoint="https://a.example", env_var="MY_KEY"))
    moved = nt.Profile(model="m", endpoint="https://b.example", env_var="MY_KEY")
    assert [nt.profiles.save("a", moved).env_var for _ in range(3)] == [None] * 3
    assert nt.profiles.save("a", moved, keep_key=True).env_var == nt.profiles.save("a", moved).env_var == "MY_KEY"


class Visit(pydantic.BaseModel):
    day: datetime.date


@pytest.mark.parametrize(
    ("schema", "wrong", "right", "value"),
    [
        (Visit, '{"day": "yesterday"}', '{"day": "2026-01-02"}', {"day": "2026-01-02"}),
        ({"type": "number", "maximum": 1}, '{"value": NaN}', '{"value": 1}', 1),
        ({"type": "integer"}, '"seven"', "7", 7),
    ],
)
def test_a_wrong_answer_is_sent_back(model, schema, wrong, right, value):
    model.replies += [wrong, right]
    assert nt.complete(model.profile, "x", schema=schema).value == value
    assert len(model.requests) == 2


def test_calls_that_cannot_be_used_have_a_fault(model):
    tool = nt.Tool("t", "", {"type": "object", "properties": {"x": {"type": "integer"}}, "required": ["x"]})
    model.replies.append([Call("t", {"x": 1}), Call("t", {"x": "s"}), Call("t"), Call("other")])
    assert [bool(call.fault) for call in nt.complete(model.profile, "x", [tool]).tool_calls] == [0, 1, 1, 1]


def test_only_the_first_sample_is_read_and_an_empty_stream_is_no_answer(model):
    model.replies += [stream(*({"index": n, "delta": {"content": text}} for n, text in enumerate("AB"))), stream()]
    assert nt.complete(model.profile, "x", temperature=np.float32(0.5)).text == "A"
    with pytest.raises(nt.ProviderError, match="stopped before its end"):
        nt.complete(model.profile, "x")


def test_mistakes_are_refused_before_sending(model):
    with pytest.raises(nt.ProviderError, match="no JSON Schema keyword"):
        nt.complete(model.profile, "x", schema={"name": "string"})
    with pytest.raises(nt.ProviderError, match="one column"):
        nt.embed(model.profile, pd.DataFrame({"text": ["a"]}))
    with pytest.raises(nt.ProviderError, match="True or False"):
        nt.Profile(endpoint=model.endpoint, allow_insecure_http="false")
    assert not model.requests
