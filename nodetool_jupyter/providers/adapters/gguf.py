"""Chat with a GGUF file in the kernel, through llama-cpp-python, which speaks chat completions."""

import asyncio
import secrets
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from ...core.errors import ProviderError
from ...core.extras import require
from ...core.values import Json
from ..failures import failure
from ..local import hub
from ..local.bench import Bench
from ..messages import Request, Say, Turn, Usage
from .adapter import given
from .chat import ChatAdapter, ChatReply

_MOST_CONTEXT = 32_768


class GgufAdapter(ChatAdapter):
    async def list_models(self) -> list[str]:
        return await asyncio.to_thread(hub.cached, self.profile)

    async def embed(self, texts: list[str]) -> tuple[list[list[float]], Usage]:
        raise ProviderError(f"{self.profile.provider} has no embeddings. Use huggingface-local.")

    async def complete(self, request: Request) -> Turn:
        if request.tools:
            raise ProviderError('A GGUF model takes tools only as text. Set tools="json" on the profile.', "tools")
        if any(isinstance(entry, Say) and entry.images for entry in request.entries):
            raise ProviderError(f"{self.profile.provider} does not take images. Use a llama.cpp server.", "vision")
        profile, loop, bench = self.profile, asyncio.get_running_loop(), Bench(self.connection)
        shape = request.schema and {"type": "json_object", "schema": request.schema}
        settings = given(response_format=shape, temperature=profile.temperature, max_tokens=profile.max_tokens)
        settings |= {"messages": self.body(request)["messages"], **(profile.extra_body or {})}
        reply = ChatReply(self.connection.listener)
        usage = await bench.run(lambda: self._write(bench, settings, lambda e: loop.call_soon_threadsafe(reply.add, e)))
        try:
            reply.require_whole()
        except ProviderError as error:
            error.partial = replace(reply.turn(()), usage=usage)
            raise
        return replace(reply.turn(()), usage=usage)

    def _write(self, bench: Bench, settings: Json, send: Callable[[Json], object]) -> Usage:
        library, profile = require("llama_cpp", "gguf"), self.profile

        def load(path: Path) -> Any:
            facts = library.Llama(str(path), n_ctx=256, verbose=False).metadata  # Mapped, so this reads little.
            trained = int(facts.get(f"{facts.get('general.architecture')}.context_length", _MOST_CONTEXT))
            length, layers = profile.context_length or min(trained, _MOST_CONTEXT), 0 if profile.device == "cpu" else -1
            return library.Llama(str(path), n_ctx=int(length), n_gpu_layers=layers, verbose=False)

        model, lengths = bench.model(load, "chat"), []

        def count(tokens: Any, scores: Any) -> Any:  # A stream reports no usage.
            lengths.append(len(tokens))
            return scores

        # Its own seeds follow one fixed sequence, so every kernel would give the same samples.
        own = {"seed": secrets.randbits(31), "logits_processor": library.LogitsProcessorList([count])}
        try:
            for event in model.create_chat_completion(**own | settings, stream=True):
                bench.go_on()
                send(event)
        except ValueError as error:
            raise failure(f"{profile.model} refused", str(error)) from None
        return Usage(lengths[0] if lengths else 0, len(lengths))


ADAPTER = GgufAdapter
