"""A scripted model for tests and demonstrations: real HTTP on loopback, with replies that you write.

with ScriptedModel(edit({"op": "remove", "id": "old"}), "Removed it.") as model:
    nt.Agent(wf, model.profile).ask("Remove the old node")
"""

import contextlib
import json
import threading
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self

from .core.values import Json
from .providers.history import wire_name
from .providers.profile import Profile

__all__ = ["Call", "Raw", "ScriptedModel", "edit"]


@dataclass(frozen=True)
class Call:
    """A reply that calls a tool. A list of them calls several in one turn."""

    name: str
    arguments: Json = field(default_factory=dict)


@dataclass(frozen=True)
class Raw:
    """A reply given byte for byte, such as an error or a recording."""

    body: bytes | str
    status: int = 200
    content_type: str = "application/json"
    headers: dict[str, str] = field(default_factory=dict)


Reply = str | Call | list[Call] | Raw
Answer = Reply | Callable[[Json], Reply]


def edit(*ops: Json) -> Call:
    """A reply that calls `graph.edit`."""
    return Call("graph.edit", {"ops": list(ops)})


class ScriptedModel:
    """Answers each chat request with the next reply. A function as a reply gets the request and gives one.

    `otherwise` answers once they are used up. `requests` and `headers` record what was sent. Token counts are made up.
    """

    def __init__(self, *replies: Answer, otherwise: Answer | None = None) -> None:
        self.replies, self.otherwise = deque(replies), otherwise
        self.requests: list[Json] = []
        self.headers: list[dict[str, str]] = []
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.model = self
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    @property
    def endpoint(self) -> str:
        return f"http://127.0.0.1:{self._server.server_port}"

    @property
    def profile(self) -> Profile:
        return Profile(model="scripted", endpoint=self.endpoint)

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _answer(self, request: Json) -> Raw:
        self.requests.append(request)
        reply = self.replies.popleft() if self.replies else self.otherwise
        if reply is None:
            return Raw(
                b'{"error": {"message": "This model is a stand-in, and has given all of its scripted replies."}}', 400
            )
        reply = reply(request) if callable(reply) else reply
        if isinstance(reply, Raw):
            return reply
        events = [json.dumps({"choices": [choice]}) for choice in _choices(reply, len(self.requests))]
        usage = {"prompt_tokens": len(json.dumps(request["messages"])) // 4, "completion_tokens": len(events)}
        events.append(json.dumps({"choices": [], "usage": usage}))
        return Raw("".join(f"data: {event}\n\n" for event in [*events, "[DONE]"]).encode(), 200, "text/event-stream")


def _choices(reply: str | Call | list[Call], turn: int) -> Iterator[Json]:
    if isinstance(reply, str):
        yield from ({"delta": {"content": piece}} for piece in _pieces(reply))
        yield {"delta": {}, "finish_reason": "stop"}
        return
    for index, call in enumerate([reply] if isinstance(reply, Call) else reply):
        opening: Json = {
            "id": f"call_{turn}_{index}",
            "type": "function",
            "function": {"name": wire_name(call.name)},
        }
        rest: list[Json] = [{"function": {"arguments": piece}} for piece in _pieces(json.dumps(call.arguments))]
        yield from ({"delta": {"tool_calls": [{"index": index, **part}]}} for part in (opening, *rest))
    yield {"delta": {}, "finish_reason": "tool_calls"}


def _pieces(text: str) -> list[str]:
    return [text[start : start + 16] for start in range(0, len(text), 16)]


class _Server(ThreadingHTTPServer):
    model: ScriptedModel
    request_queue_size = 256


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self) -> None:
        with contextlib.suppress(ConnectionError):  # The client stops listening when a task is cancelled.
            super().handle()

    def do_GET(self) -> None:
        self._send(Raw('{"data": [{"id": "scripted"}]}') if self.path.endswith("/models") else Raw("{}", 404))

    def do_POST(self) -> None:
        model = self.server.model
        model.headers.append({name.lower(): value for name, value in self.headers.items()} | {"path": self.path})
        if content := self.rfile.read(int(self.headers["Content-Length"])):
            self._send(model._answer(json.loads(content)))

    def _send(self, reply: Raw) -> None:
        body = reply.body.encode() if isinstance(reply.body, str) else reply.body
        self.send_response(reply.status)
        for name, value in {
            "Content-Type": reply.content_type,
            "Content-Length": str(len(body)),
            **reply.headers,
        }.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        pass
