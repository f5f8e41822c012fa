"""A fake transport, and replies in each protocol."""

import json
import struct
import zlib
from collections import deque

import httpx
from PIL import Image

import nodetool_jupyter as nt

KEY = "sk-planted-0123456789abcdef"
PROVIDERS = ["groq", "openai", "anthropic", "ollama", "bedrock"]
PNG = nt.ImageRef.of(Image.new("RGB", (1, 1))).to_bytes()
SSE = "text/event-stream"


def profile_of(provider, **fields):
    region = {"region": "us-east-1"} if provider == "bedrock" else {}
    return nt.Profile(**{"provider": provider, "model": "m", "env_var": "MY_KEY"} | region | fields)


class Wire:
    """Replies are `(content type, body or its pieces, status, headers)`. `routes` answer by the end of the path."""

    def __init__(self):
        self.replies, self.requests = deque(), []
        self.routes = {"/api/show": {"capabilities": ["completion", "tools", "vision"]}}
        self.client = httpx.AsyncClient(transport=httpx.MockTransport(self._answer))

    @property
    def bodies(self):
        return [json.loads(request.content) for request in self.requests]

    def _answer(self, request):
        for ending, body in self.routes.items():
            if request.url.path.endswith(ending):
                return httpx.Response(200, json=body)
        self.requests.append(request)
        kind, body, status, headers = (*(reply := self.replies.popleft()), *(200, {})[len(reply) - 2 :])

        async def pieces():
            for piece in [body] if isinstance(body, bytes) else body:
                yield piece

        return httpx.Response(status, headers={"content-type": kind, **headers}, content=pieces())


def error(status, body, **headers):
    return "application/json", json.dumps(body).encode(), status, {k.replace("_", "-"): v for k, v in headers.items()}


def sse(*events):
    return SSE, [f"data: {e if isinstance(e, str) else json.dumps(e, ensure_ascii=False)}\n\n".encode() for e in events]


def chat(*deltas, finish="stop", **last):
    choices = [{"delta": delta} for delta in deltas] + [{"delta": {}, "finish_reason": finish}]
    usage = {"prompt_tokens": 10, "completion_tokens": 5}
    return sse(*({"choices": [choice]} for choice in choices[:-1]), {"choices": choices[-1:], "usage": usage} | last)


def frame(kind, payload, message_type="event"):
    names = {":message-type": message_type, f":{message_type}-type": kind}
    headers = b"".join(
        bytes([len(n)]) + n.encode() + struct.pack(">BH", 7, len(v)) + v.encode() for n, v in names.items()
    )
    body = json.dumps(payload).encode()
    prelude = struct.pack(">II", 16 + len(headers) + len(body), len(headers))
    message = prelude + struct.pack(">I", zlib.crc32(prelude)) + headers + body
    return message + struct.pack(">I", zlib.crc32(message))


def reply(provider, text="", call=None, thinking="", cut=False):
    """Ten tokens in and five out. `call` is a name on the wire and arguments. The last piece ends the reply."""
    name, arguments = call or (None, None)
    protocol = profile_of(provider, endpoint="https://a.example").kind.protocol
    return _BUILDERS[protocol](text, name, arguments, thinking, cut)


def _chat(text, name, arguments, thinking, cut):
    calls = [{"index": 0, "id": "call:1", "function": {"name": name, "arguments": json.dumps(arguments)}}]
    deltas = [{"reasoning_content": thinking}, {"content": text}, {"tool_calls": calls if name else None}]
    return chat(*deltas, finish="length" if cut else "stop")


def _responses(text, name, arguments, thinking, cut):
    items = [{"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "SIGNED"}] * bool(thinking)
    content = [{"type": "output_text", "text": text, "annotations": []}]
    items += [{"type": "message", "id": "m", "role": "assistant", "status": "completed", "content": content}] * bool(
        text
    )
    items += [{"type": "function_call", "call_id": "call:1", "name": name, "arguments": json.dumps(arguments)}] * bool(
        name
    )
    ending = {"usage": {"input_tokens": 10, "output_tokens": 5}, "incomplete_details": {"reason": "max_output_tokens"}}
    return sse(
        {"type": "response.reasoning_summary_text.delta", "delta": thinking},
        {"type": "response.output_text.delta", "delta": text},
        *({"type": "response.output_item.done", "item": item} for item in items),
        {"type": "response.incomplete" if cut else "response.completed", "response": ending},
    )


def _anthropic(text, name, arguments, thinking, cut):
    blocks = [({"type": "thinking", "thinking": ""}, {"thinking": thinking, "signature": "SIGNED"})] * bool(thinking)
    blocks += [({"type": "text", "text": ""}, {"text": text})]
    start = {"type": "tool_use", "id": "toolu_1", "name": name, "input": {}}
    blocks += [(start, {"partial_json": json.dumps(arguments)})] * bool(name)
    events = [{"type": "message_start", "message": {"usage": {"input_tokens": 4, "cache_read_input_tokens": 6}}}]
    for index, (block, delta) in enumerate(blocks):
        events.append({"type": "content_block_start", "index": index, "content_block": block})
        events.append({"type": "content_block_delta", "index": index, "delta": delta})
    stop = {"stop_reason": "max_tokens" if cut else "end_turn"}
    return sse(
        *events, {"type": "message_delta", "delta": stop, "usage": {"output_tokens": 5}}, {"type": "message_stop"}
    )


def _ollama(text, name, arguments, thinking, cut):
    calls = [{"function": {"name": name, "arguments": arguments}}] * bool(name)
    lines = [
        {"message": {"thinking": thinking, "content": text, "tool_calls": calls}, "done": False},
        {"done": True, "done_reason": "length" if cut else "stop", "prompt_eval_count": 10, "eval_count": 5},
    ]
    return "application/x-ndjson", [json.dumps(line, ensure_ascii=False).encode() + b"\n" for line in lines]


def _bedrock(text, name, arguments, thinking, cut):
    def delta(index, **fields):
        return frame("contentBlockDelta", {"contentBlockIndex": index, "delta": fields})

    frames = [delta(0, reasoningContent={"text": thinking}), delta(0, reasoningContent={"signature": "SIGNED"})]
    frames = frames * bool(thinking) + [delta(1, text=text)]
    start = {"contentBlockIndex": 2, "start": {"toolUse": {"toolUseId": "use_1", "name": name}}}
    frames += [frame("contentBlockStart", start), delta(2, toolUse={"input": json.dumps(arguments)})] * bool(name)
    ending = frame("messageStop", {"stopReason": "max_tokens" if cut else "end_turn"})
    ending += frame("metadata", {"usage": {"inputTokens": 10, "outputTokens": 5}})
    return "application/vnd.amazon.eventstream", [*frames, ending]


_BUILDERS = {"chat": _chat, "responses": _responses, "anthropic": _anthropic, "ollama": _ollama, "bedrock": _bedrock}
