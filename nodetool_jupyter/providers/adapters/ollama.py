"""Ollama's own protocol, local or in its cloud. Unlike its OpenAI route, it can be told never to cut a prompt."""

from collections.abc import AsyncGenerator
from typing import Any

import httpx

from ...core.errors import ProviderError
from ...core.values import Json
from ..history import wire_name
from ..messages import Entry, Listener, Request, Say, ToolResult, Turn, Usage
from .adapter import Adapter, ModelFacts, given
from .chat import declaration
from .reply import Reply, new_call_id

# A model's whole context can take more memory than the machine has.
CONTEXT_CAP = 32_768


class OllamaReply(Reply):
    protocol_name = "Ollama"

    def __init__(self, listener: Listener) -> None:
        super().__init__(listener)
        self._calls: list[Json] = []

    def add(self, event: Json) -> None:
        message = event.get("message") or {}
        self.think(message.get("thinking"))
        self.say(message.get("content"))
        for call in message.get("tool_calls") or ():
            self._calls.append(
                call | {"id": call.get("id") or new_call_id(), "function": {"name": "", **call["function"]}}
            )
        if event["done"]:
            self.usage = Usage(event.get("prompt_eval_count") or 0, event.get("eval_count") or 0)
            self.finish, self.ended = event.get("done_reason"), True

    def calls(self) -> list[tuple[str, str, Any]]:
        return [(call["id"], call["function"]["name"], call["function"].get("arguments")) for call in self._calls]

    def received(self) -> Json:
        more = given(thinking="".join(self.thoughts), tool_calls=self._calls)
        return {"role": "assistant", "content": "".join(self.texts), **more}


class OllamaAdapter(Adapter):
    reply_class = OllamaReply
    path = "/api/chat"

    def enforces(self, request: Request) -> bool:
        # A format holds the whole reply, which leaves no way to call a tool.
        return not (self.profile.is_ollama_cloud or request.tools)

    @property
    def _context_length(self) -> int:
        own = self.facts.context_length or CONTEXT_CAP
        return self.profile.context_length or (own if self.profile.is_ollama_cloud else min(own, CONTEXT_CAP))

    def body(self, request: Request) -> Json:
        profile = self.profile
        return given(
            model=profile.model,
            messages=[_message(entry) for entry in request.entries],
            stream=True,
            truncate=False,
            shift=False,
            tools=[declaration(tool, tool.parameters) for tool in request.tools],
            format=request.schema,
            think=profile.reasoning and (profile.reasoning if "gpt-oss" in profile.model else True),
            options=given(
                num_ctx=self._context_length, num_predict=profile.max_tokens, temperature=profile.temperature
            ),
        )

    async def complete(self, request: Request) -> Turn:
        try:
            return await super().complete(request)
        except ProviderError as error:
            if error.kind == "model" and not self.profile.is_ollama_cloud:
                error.args = (f"{error} To download it, run: ollama pull {self.profile.model}",)
            raise

    def is_stream(self, response: httpx.Response) -> bool:
        return True

    async def events(self, response: httpx.Response) -> AsyncGenerator[str]:
        # Split as bytes: text would also be split at U+2028, which JSON may hold.
        rest = b""
        async for chunk in response.aiter_bytes():
            *lines, rest = (rest + chunk).split(b"\n")
            for line in filter(bytes.strip, lines):
                yield line.decode()
        if rest.strip():
            yield rest.decode()

    async def find_facts(self) -> ModelFacts:
        try:
            shown = await self.connection.post(f"{self.base_url}/api/show", {"model": self.profile.model})
            lengths = [n for key, n in (shown.get("model_info") or {}).items() if key.endswith(".context_length")]
            known = shown.get("capabilities")
            tools, vision = (name in known if known else None for name in ("tools", "vision"))
            return ModelFacts(tools, vision, min(lengths, default=None))
        except ProviderError, AttributeError, TypeError:
            return ModelFacts()  # The turn itself will meet the same trouble, and explain it.

    async def list_models(self) -> list[str]:
        return [model["name"] for model in (await self.connection.get(f"{self.base_url}/api/tags"))["models"]]

    async def embed(self, texts: list[str]) -> tuple[list[list[float]], Usage]:
        body = {"model": self.profile.model, "input": texts, "truncate": False}
        options = given(options=given(num_ctx=self.profile.context_length))
        answer = await self.connection.post(f"{self.base_url}/api/embed", body | options)
        return answer["embeddings"], Usage(answer.get("prompt_eval_count") or 0)


def _message(entry: Entry) -> Json:
    if isinstance(entry, Say):
        return {"role": entry.role, "content": entry.text} | given(images=[image.base64 for image in entry.images])
    if isinstance(entry, ToolResult):
        return {
            "role": "tool",
            "tool_name": wire_name(entry.call.name),
            "tool_call_id": entry.call.id,
            "content": entry.text,
        }
    if entry.received is not None:
        return dict(entry.received)
    calls = [{"id": c.id, "function": {"name": wire_name(c.name), "arguments": c.arguments}} for c in entry.tool_calls]
    return {"role": "assistant", "content": entry.text} | given(tool_calls=calls)


ADAPTER = OllamaAdapter
