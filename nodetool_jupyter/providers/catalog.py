"""The providers: rows of data that name a protocol and a vendor's quirks."""

import tomllib
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, Literal, get_args

from ..core.errors import ProviderError
from ..core.wording import suggest
from .capabilities import CHAT, EMBEDDING, suggested_by

Protocol = Literal["chat", "responses", "anthropic", "ollama", "bedrock", "gguf", "transformers", "none"]
ToolMode = Literal["native", "json"]
StructuredMode = Literal["schema", "prompt"]

ENTRY_POINTS = "nodetool_jupyter.providers"
NOT_BUILT = ("nodetool", "codex", "claude_agent_sdk", "transformers_js", "whisper_cpp")


@dataclass(frozen=True, kw_only=True)
class Provider:
    """A vendor or a kind of server. Register your own with `nt.register_provider`."""

    id: str
    title: str = ""
    protocol: Protocol = "chat"
    endpoint: str = ""
    api_path: str = "/v1"
    """What an endpoint that is a bare host gets."""
    endpoint_variable: str = ""
    key_variables: Sequence[str] = ()
    """What a preset offers. A profile reads only the one that it names."""
    auth_header: str = "Authorization"
    auth_scheme: str = "Bearer"
    needs_key: bool = True
    models: Sequence[str] = ()
    """Good first choices, the usual one first."""
    models_variable: str = ""
    """Lists the models, where the server's own list is not of what can be called."""
    embedding_model: str = ""
    embedding_batch: int = 256
    generation: str = ""
    """The module in `generation/` that speaks its API for media, such as "openai"."""
    generates: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """Its capabilities for media, each with good first choices of model."""
    catalog: str = ""
    """Where it describes its models. No key goes there."""
    probe: str = ""
    """For one with no chat: a path that costs nothing to ask, and refuses a wrong key."""
    tools: ToolMode = "native"
    """For a model that nothing is known of."""
    structured_output: StructuredMode = "schema"
    prices: str = ""
    """Its id in genai-prices."""
    free: bool = False
    max_tokens_field: str = "max_tokens"
    asks_for_usage: bool = True
    plain_schemas: bool = False
    """It refuses `const`, `additionalProperties` and the like."""
    extra_body: Mapping[str, Any] = field(default_factory=dict)
    foreign_turn_fields: Mapping[str, Any] = field(default_factory=dict)
    """What it demands on a tool-calling turn that another model wrote."""
    foreign_call_fields: Mapping[str, Any] = field(default_factory=dict)
    complete: Callable[..., Any] | None = None
    """In place of a protocol: `complete(profile, request, key)`, plain or async, gives text or a `Turn`."""

    def __post_init__(self) -> None:
        if self.protocol not in get_args(Protocol):
            raise ProviderError(
                f"There is no protocol {self.protocol!r}. {suggest(self.protocol, get_args(Protocol), 'protocols')}"
            )
        if self.generates and not self.generation:
            raise ProviderError('A provider that generates media names its API, such as generation="openai".')

    @property
    def chats(self) -> bool:
        return self.protocol not in ("transformers", "none")

    @property
    def in_process(self) -> bool:
        return self.protocol in ("gguf", "transformers")

    @property
    def recommended(self) -> dict[str, Sequence[str]]:
        """Its capabilities, the main one first, each with the models to try."""
        embeds = {EMBEDDING: [self.embedding_model] if self.embedding_model else []}
        if self.chats:
            return {CHAT: self.models, **embeds, **self.generates}
        return {**self.generates, **(embeds if self.embedding_model else {})}

    @property
    def usual_models(self) -> list[str]:
        """What a profile's own model may be."""
        lists = [self.models] if self.chats else self.recommended.values()
        return list(dict.fromkeys(model for models in lists for model in models))

    def suits(self, model: str, capability: str) -> bool:
        """A model that nothing is known of is taken to be for the provider's main capability."""
        offered = self.recommended
        uses = [use for use, models in offered.items() if model in models] or suggested_by(model)
        return capability in offered and capability in (list(offered)[:1] if uses is None else uses)


@cache
def _built_in() -> dict[str, Provider]:
    rows = tomllib.loads(Path(__file__).with_name("presets.toml").read_text(encoding="utf-8"))
    return {id: Provider(id=id, **row) for id, row in rows.items()}


@cache
def _from_packages() -> dict[str, Provider]:
    from importlib.metadata import entry_points

    found = {}
    for entry in entry_points(group=ENTRY_POINTS):
        try:
            provider = entry.load()
            found[provider.id] = provider
        except Exception as error:  # One broken package must not take the others with it.
            warnings.warn(f"The provider {entry.name} from {entry.value} did not load: {error}", stacklevel=2)
    return found


_registered: dict[str, Provider] = {}


def register_provider(provider: Provider) -> None:
    """Add a provider for this kernel, or replace one that you added."""
    if provider.id in _built_in():
        raise ProviderError(f"{provider.id!r} is a built-in provider. Choose another id.")
    _registered[provider.id] = provider


def all_providers() -> dict[str, Provider]:
    return {id: provider_named(id) for id in (*_built_in(), *_from_packages(), *_registered)}


def provider_named(id: str) -> Provider:
    if found := _built_in().get(id) or _registered.get(id) or _from_packages().get(id):
        return found
    if id in NOT_BUILT:
        raise ProviderError(f"The provider {id!r} is not built here. Choose a model of another provider.")
    raise ProviderError(f"There is no provider {id!r}. {suggest(str(id), all_providers(), 'providers')}")
