"""Calling a model: one turn, embeddings and the list of models, whatever the provider."""

import re
import time
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from ..core.errors import ProviderError
from ..core.wording import brief
from . import json_protocol, schemas
from .adapters import adapter_for
from .adapters.adapter import Adapter, ModelFacts
from .credentials import find_credentials, known_keys
from .history import for_author, wire_name
from .messages import Embeddings, Listener, Request, Say, Turn, Usage
from .metering import CallSession, ModelCall, execute_call
from .prices import priced
from .profile import Profile, listed_in_variable
from .transport import Connection

# An answer in the wrong form is sent back this many times.
REPAIRS = 1
_FACTS_SECONDS = 300
_OLLAMA_PORT = ":11434"
_MALFORMED_ANSWER = (KeyError, TypeError, AttributeError)


@dataclass
class _Learned:
    """What a server has said or shown about one of its models."""

    facts: ModelFacts | None = None
    refuses_schemas: bool = False
    since: float = 0


_learned: dict[tuple[str, str, str], _Learned] = {}


def _learned_about(profile: Profile) -> _Learned:
    key = profile.provider, profile.base_url, profile.model
    if key not in _learned or time.monotonic() - _learned[key].since > _FACTS_SECONDS:
        _learned[key] = _Learned(since=time.monotonic())
    return _learned[key]


async def connect(profile: Profile, listener: Listener | None = None, typed_key: str | None = None) -> Adapter:
    return adapter_for(profile)(Connection(profile, await find_credentials(profile, typed_key), listener))


async def complete(
    profile: Profile,
    request: Request,
    listener: Listener | None = None,
    typed_key: str | None = None,
    handled_errors: tuple[str, ...] = (),
) -> Turn:
    """One turn. Whatever it gives is whole, and fits the request's schema unless it calls tools."""
    execute = partial(_complete, profile, request, typed_key)
    outcome: tuple[Turn, bool] = await execute_call(
        ModelCall(profile, request, execute, not request.tools, listener, handled_errors)
    )
    turn, is_reused = outcome
    if is_reused and listener:
        listener.replay(turn)
    return turn


async def _complete(
    profile: Profile, request: Request, typed_key: str | None, session: CallSession, listener: Listener | None
) -> Turn:
    if request.schema is not None:
        schemas.require_valid(request.schema)
    attempt = _Attempt(await connect(profile, listener, typed_key), request, session)
    try:
        return await attempt.run()
    except ProviderError as error:
        if error.partial or attempt.usage.tokens:  # What a failed turn used is paid for too.
            so_far = error.partial or Turn(usage=Usage(cost=0))
            error.partial = replace(so_far, text=known_keys(so_far.text), usage=attempt.usage + so_far.usage)
        raise


class _Attempt:
    def __init__(self, adapter: Adapter, request: Request, session: CallSession) -> None:
        self._adapter, self._profile, self._session = adapter, adapter.profile, session
        self._listener = adapter.connection.listener
        self._learned = _learned_about(self._profile)
        self._schema = request.schema
        self._request = replace(request, schema=None if request.schema is None else schemas.as_object(request.schema))
        self.usage = Usage(cost=0)

    async def run(self) -> Turn:
        profile, request = self._profile, self._request
        has_images = any(isinstance(entry, Say) and entry.images for entry in request.entries)
        if profile.kind.protocol == "ollama" or (profile.provider == "llama_cpp" and (request.tools or has_images)):
            await self._find_facts()
        if has_images and (profile.vision if profile.vision is not None else self._facts.vision) is False:
            raise ProviderError(f"{profile.model} does not take images. Choose a model that does.", "vision")
        turn = await self._ask_until_well_formed()
        if request.tools and not turn.tool_calls and await self._finds_tools_ignored():
            self._listener.on_retry("This server ignores tools for this model, so they are now given as text.")
            turn = await self._ask_until_well_formed()
        return replace(
            turn,
            text=known_keys(turn.text),
            thinking=known_keys(turn.thinking),
            value=known_keys.in_json(turn.value),
            tool_calls=[replace(call, arguments=known_keys.in_json(call.arguments)) for call in turn.tool_calls],
            usage=self.usage,
            provider=profile.provider,
            model=profile.model,
        )

    @property
    def _facts(self) -> ModelFacts:
        return self._learned.facts or ModelFacts()

    async def _find_facts(self) -> None:
        if self._learned.facts is None:
            found = await self._adapter.find_facts()
            self._learned.facts = None if found == ModelFacts() else found
        self._adapter.facts = self._facts

    @property
    def _tools_as_text(self) -> bool:
        known = None if self._facts.tools is None else "native" if self._facts.tools else "json"
        return bool(self._request.tools) and (self._profile.tools or known or self._profile.kind.tools) == "json"

    async def _finds_tools_ignored(self) -> bool:
        if self._tools_as_text or self._adapter.connection.server != "llama.cpp":
            return False
        await self._find_facts()
        if self._facts.tools is False and self._profile.tools == "native":
            raise ProviderError('The server\'s chat template ignores tools. Set tools="json" on the profile.', "tools")
        return self._tools_as_text

    async def _ask_until_well_formed(self) -> Turn:
        as_text = self._tools_as_text
        request = self._request
        for _ in range(REPAIRS + 1):
            turn = await self._ask(request, as_text)
            try:
                return self._read(turn, as_text)
            except ValueError as error:
                fault = known_keys(str(error))
            self._listener.on_retry(f"The answer was not in the form asked for: {fault}.")
            complaint = Say("user", f"That answer cannot be used: {fault}. Answer again, with only the JSON.")
            request = replace(request, entries=[*request.entries, Say("assistant", turn.text), complaint])
        kind, form = ("malformed_call", "the tool protocol") if as_text else ("schema", "the schema")
        wrote = brief(known_keys(turn.text))
        raise ProviderError(
            f"The answer of {self._profile.model} does not fit {form}: {fault}. It wrote {wrote}.", kind
        )

    def _read(self, turn: Turn, as_text: bool) -> Turn:
        request = self._request
        if as_text:
            turn = json_protocol.from_plain(turn, request)
        elif request.tools and not turn.tool_calls:
            _require_no_call_in_text(turn.text, request)
        if self._schema is not None and not turn.tool_calls:
            turn = replace(turn, value=schemas.read_answer(turn.text, self._schema))
            if request.check:
                request.check(turn.value)
        if as_text and turn.text:
            self._listener.on_text(known_keys(turn.text))
        return turn

    async def _ask(self, request: Request, as_text: bool) -> Turn:
        profile, adapter = self._profile, self._adapter
        author = profile.provider, profile.base_url, profile.model, "json" if as_text else "native"
        sent = replace(request, entries=for_author(request.entries, author))
        sent = json_protocol.to_plain(sent) if as_text else sent
        relay = _Relay(self._listener, muted=as_text)
        adapter.connection.listener = self._listener if type(self._listener) is Listener else relay
        try:
            turn = await self._send(self._with_schema(sent, explained=as_text))
        except ProviderError as error:
            if error.kind != "format" or sent.schema is None or self._learned.refuses_schemas:
                raise
            self._learned.refuses_schemas = True
            turn = await self._send(self._with_schema(sent, explained=as_text))
        relay.flush()
        self.usage += turn.usage
        if profile.kind.protocol != "ollama" and (adapter.is_ollama or profile.origin.endswith(_OLLAMA_PORT)):
            await _require_uncut(adapter, sent, turn.usage)
        return replace(turn, author=author)

    async def _send(self, request: Request) -> Turn:
        async def send_request() -> Turn:
            try:
                turn = await self._adapter.complete(request)
            except ProviderError as error:
                if error.partial:
                    error.partial = replace(error.partial, usage=await priced(self._profile, error.partial.usage))
                raise
            return replace(turn, usage=await priced(self._profile, turn.usage))

        return await self._session.send(request, send_request)

    def _with_schema(self, request: Request, *, explained: bool) -> Request:
        if request.schema is None:
            return request
        profile = self._profile
        allowed = (profile.structured_output or profile.kind.structured_output) == "schema"
        enforced = allowed and not self._learned.refuses_schemas and self._adapter.enforces(request)
        # Only the vendors themselves show a schema to the model. Other servers just constrain its tokens.
        if not explained and not (enforced and profile.provider in ("openai", "anthropic", "gemini", "azure_openai")):
            request = request.instructed(schemas.instruction(request.schema))
        return request if enforced else replace(request, schema=None)


class _Relay(Listener):
    """Keeps keys out of the pieces. `muted` keeps the JSON of the tool protocol from being shown as the answer."""

    def __init__(self, listener: Listener, *, muted: bool) -> None:
        self._listener, self._muted = listener, muted
        self._text = self._thinking = ""

    def on_text(self, fragment: str) -> None:
        if not self._muted:
            shown, self._text = known_keys.split_arriving(self._text + fragment)
            if shown:
                self._listener.on_text(shown)

    def on_thinking(self, fragment: str) -> None:
        shown, self._thinking = known_keys.split_arriving(self._thinking + fragment)
        if shown:
            self._listener.on_thinking(shown)

    def on_retry(self, reason: str) -> None:
        self._text = self._thinking = ""
        self._listener.on_retry(reason)

    def flush(self) -> None:
        if self._thinking:
            self._listener.on_thinking(self._thinking)
        if self._text:
            self._listener.on_text(self._text)


def _require_no_call_in_text(text: str, request: Request) -> None:
    """A server that cannot parse a call hands it over as prose."""
    names = "|".join(re.escape(name) for tool in request.tools for name in (tool.name, wire_name(tool.name)))
    if re.search(rf'(^\s*(```\w*)?|<tool_call>)\s*(\{{\s*"name"\s*:\s*"({names})"|<function=({names})>)', text):
        advice = 'If this keeps happening, set tools="json" on the profile.'
        raise ProviderError(f"The model wrote a tool call as text, so it did not run. {advice}", "malformed_call")


async def _require_uncut(adapter: Adapter, request: Request, usage: Usage) -> None:
    """Ollama's OpenAI routes drop what does not fit, without a word. Its token count gives that away."""
    characters = sum(len(entry.text) for entry in request.entries)
    if characters < 2000 or not usage.input_tokens:
        return
    try:
        loaded = (await adapter.connection.get(adapter.base_url.removesuffix("/v1") + "/api/ps"))["models"]
        room = min(model["context_length"] for model in loaded if model["name"].startswith(adapter.profile.model))
    except (ProviderError, ValueError, *_MALFORMED_ANSWER):
        return
    if usage.input_tokens >= room - 1 or (characters > 7 * usage.input_tokens > 0 and characters > 3 * room):
        advice = 'Use provider="ollama", which sets the context and never cuts.'
        raise ProviderError(
            f"Ollama cut the prompt to fit {room:,} tokens, so the answer was not used. {advice}", "context"
        )


async def embed(profile: Profile, texts: list[Any]) -> Embeddings:
    for index, text in enumerate(texts):
        if not isinstance(text, str) or not text.strip():
            raise ProviderError(f"Text {index} cannot be embedded: it is {brief(text)}.")
    size, vectors = profile.kind.embedding_batch, Embeddings()
    vectors.provider, vectors.model = profile.provider, profile.model
    for batch in (texts[start : start + size] for start in range(0, len(texts), size)):
        response, _ = await execute_call(ModelCall(profile, batch, partial(_embed_batch, profile, batch)))
        vectors += response
        vectors.usage += response.usage
    return vectors


async def _embed_batch(profile: Profile, texts: list[str], session: CallSession, _: Listener | None) -> Embeddings:
    return await session.send(texts, partial(_request_embeddings, profile, texts))


async def _request_embeddings(profile: Profile, texts: list[str]) -> Embeddings:
    adapter = await connect(profile)
    try:
        found, usage = await adapter.embed(texts)
    except _MALFORMED_ANSWER:
        raise ProviderError(f"{profile.address} did not answer with embeddings.", "protocol") from None
    if len(found) != len(texts):
        raise ProviderError(f"{profile.address} gave {len(found)} embeddings for {len(texts)} texts.", "protocol")
    vectors = Embeddings(found)
    vectors.usage = await priced(profile, usage)
    return vectors


async def list_models(profile: Profile, typed_key: str | None = None) -> list[str]:
    if profile.kind.protocol == "none":
        return profile.kind.usual_models
    if profile.kind.models_variable:
        if listed := listed_in_variable(profile.kind):
            return listed
        raise ProviderError(
            f"Type the name of your deployment as the model, or list them in {profile.kind.models_variable}."
        )
    adapter = await connect(replace(profile, retries=0), None, typed_key)
    try:
        return list(dict.fromkeys(map(known_keys, await adapter.list_models())))
    except _MALFORMED_ANSWER:
        raise ProviderError(f"{profile.address} did not answer with a list of models.", "protocol") from None
