"""The cost of reading a streamed reply, beside the `openai` SDK on the same loopback stream.

python -m benchmarks.providers
"""

import json
import multiprocessing

import openai

import nodetool_jupyter as nt
from nodetool_jupyter.testing import Raw, ScriptedModel

from .timing import interleaved, report

CHUNKS = 5000
HEAD = {"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 1, "model": "m", "system_fingerprint": "fp"}
PLACE = {"type": "response.output_text.delta", "item_id": "m", "output_index": 0, "content_index": 0, "logprobs": []}


def stream_for(request):
    if "messages" in request:
        choice = {"index": 0, "delta": {"content": "word "}, "logprobs": None, "finish_reason": None}
        last = choice | {"delta": {}, "finish_reason": "stop"}
        events = [HEAD | {"choices": [choice]}] * CHUNKS + [HEAD | {"choices": [last]}]
    else:
        events = [PLACE | {"delta": "word ", "sequence_number": 1}] * CHUNKS
        events.append({"type": "response.completed", "response": {"status": "completed", "output": []}})
    return Raw("".join(f"data: {json.dumps(event)}\n\n" for event in events), content_type="text/event-stream")


def serve(pipe):
    with ScriptedModel(otherwise=stream_for) as model:
        pipe.send(model.endpoint)
        pipe.recv()


def checked(read):
    def run():
        assert read() == "word " * CHUNKS

    return run


def compare(endpoint):
    sdk = openai.OpenAI(base_url=f"{endpoint}/v1", api_key="none")

    def sdk_chat():
        chunks = sdk.chat.completions.create(model="m", messages=[{"role": "user", "content": "hi"}], stream=True)
        return "".join(chunk.choices[0].delta.content or "" for chunk in chunks)

    def sdk_responses():
        events = sdk.responses.create(model="m", input="hi", stream=True)
        return "".join(event.delta for event in events if event.type == "response.output_text.delta")

    for title, provider, peer in (("Chat", "openai_compatible", sdk_chat), ("Responses", "openai", sdk_responses)):
        profile = nt.Profile(provider=provider, model="m", endpoint=endpoint)
        contenders = {"ours": checked(lambda profile=profile: nt.complete(profile, "hi").text), "openai": checked(peer)}
        report(title, interleaved(contenders), "CPU µs per chunk", 1e6 / CHUNKS)


if __name__ == "__main__":
    # The server has a process of its own, so that its time is not counted.
    near, far = multiprocessing.Pipe()
    multiprocessing.Process(target=serve, args=(far,), daemon=True).start()
    compare(near.recv())
