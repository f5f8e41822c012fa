"""What vendors really sent."""

import json
import random

import pytest

import nodetool_jupyter as nt

from ..support import SHARED, needs_shared
from .wire import profile_of

REPLIES = SHARED / "provider-replies"
INDEX = json.loads((REPLIES / "index.json").read_text()) if REPLIES.exists() else []
PROVIDER_OF = {"openai-chat": "groq", "openai-responses": "openai", "bedrock-converse": "bedrock"}


def splits(body, seed):
    rng = random.Random(seed)
    yield [body]
    yield [body[index : index + 1] for index in range(len(body))]
    for _ in range(3):
        cuts = sorted(rng.sample(range(len(body)), min(40, len(body))))
        yield [body[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]


@needs_shared
@pytest.mark.parametrize("case", INDEX, ids=lambda case: case["name"])
def test_a_recorded_reply_parses_however_its_bytes_are_split(wire, case):
    expected, provider = case["expected"], PROVIDER_OF.get(case["protocol"], case["protocol"])
    for pieces in splits((REPLIES / case["file"]).read_bytes(), case["name"]):
        wire.replies.append((case["content_type"], pieces, case["status"]))
        try:
            turn, message = nt.complete(profile_of(provider, retries=0), "hi"), None
        except nt.ProviderError as error:
            turn, message = error.partial or nt.Turn(), str(error)
        wanted = expected["error"] or ("token limit" if expected["finish"] == "length" else None)
        assert wanted.rstrip(".") in message if wanted else message is None
        assert (turn.text, turn.thinking, turn.finish) == (expected["text"], expected["thinking"], expected["finish"])
        for call, want in zip(turn.tool_calls, expected["tool_calls"], strict=True):
            arguments = None if call.fault else call.arguments
            assert (call.id, call.name, arguments) == (want["id"] or call.id, want["name"], want["arguments"])
        assert all(opaque in json.dumps(turn.received) for opaque in expected.get("opaque_reasoning", []))
