"""A profile: which model to call, where, and with which key. It never holds the key itself."""

import ipaddress
import numbers
import os
import re
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Literal, get_args
from urllib.parse import urlsplit

from ..core import secrets
from ..core.errors import ProviderError
from ..core.wording import brief
from .catalog import Provider, StructuredMode, ToolMode, provider_named

Effort = Literal["low", "medium", "high"]

# People paste the whole URL of a request.
_REQUEST_PATH = re.compile(r"/(chat/completions|responses|messages|api/chat)$")
_VARIABLE = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,47}")
_LOOKS_LIKE_A_KEY = re.compile(r"(?=.*[a-z])(?=.*\d).*[A-Za-z0-9]{20}")
_CHOICES = {"tools": ToolMode, "structured_output": StructuredMode, "reasoning": Effort}
_MAY_BE_ZERO = ("retries", "temperature", "input_price", "output_price")
_NUMBERS = (
    *_MAY_BE_ZERO,
    *("context_length", "max_tokens", "connect_timeout", "idle_timeout", "request_timeout"),
    *("concurrency", "requests_per_minute", "tokens_per_minute"),
)


@dataclass(frozen=True, kw_only=True, repr=False)
class Profile:
    """A key comes from the one saved for this profile, or else from `env_var`, and from no other variable.

    `Profile.preset("openai")` fills in a provider's usual variables. See docs/providers.md for each field.
    """

    provider: str = "openai_compatible"
    model: str = ""
    endpoint: str = ""
    upload_endpoint: str = ""
    env_var: str | None = None
    auth_header: str | None = None
    allow_insecure_http: bool = False
    region: str | None = None
    access_key_env_var: str | None = None
    session_token_env_var: str | None = None
    tools: ToolMode | None = None
    structured_output: StructuredMode | None = None
    vision: bool | None = None
    context_length: int | None = None
    max_tokens: int | None = None
    temperature: float | None = None
    reasoning: Effort | None = None
    extra_body: Mapping[str, Any] | None = field(default=None, hash=False)
    input_price: float | None = None
    output_price: float | None = None
    call_prices: Mapping[str, float] | None = field(default=None, hash=False)
    device: str | None = None
    connect_timeout: float = 10
    idle_timeout: float = 120
    request_timeout: float = 600
    retries: int = 4
    concurrency: int | None = None
    requests_per_minute: float | None = None
    tokens_per_minute: float | None = None
    name: str | None = field(default=None, compare=False)
    """Set on a profile that comes from `nt.profiles`."""

    def __post_init__(self) -> None:
        self._check_endpoint()
        # No message repeats a text, which may be a key put in the wrong place.
        for name in ("env_var", "access_key_env_var", "session_token_env_var"):
            variable = getattr(self, name)
            if variable is not None and (not _VARIABLE.fullmatch(variable) or _LOOKS_LIKE_A_KEY.match(variable)):
                raise ProviderError(f"{name} is the name of an environment variable, such as MY_API_KEY, not the key.")
            secrets.register_secret_variables(filter(None, [variable]), "key")
        if not re.fullmatch(r"[\w-]+", self.auth_header or "any", re.ASCII):
            raise ProviderError("auth_header is only the name of a header, such as api-key.")
        for name, choices in _CHOICES.items():
            if getattr(self, name) not in (None, *get_args(choices)):
                raise ProviderError(f"{name} is one of: {', '.join(get_args(choices))}.")
        for name in ("vision", "allow_insecure_http"):
            if getattr(self, name) not in (None, True, False):
                raise ProviderError(f"{name} is True or False, not {brief(getattr(self, name))}.")
        for name in _NUMBERS:
            if isinstance(getattr(self, name), numbers.Real) and hasattr(getattr(self, name), "item"):
                object.__setattr__(self, name, getattr(self, name).item())  # A numpy number has no JSON form.
            number, least = getattr(self, name), "0 or more" if name in _MAY_BE_ZERO else "above 0"
            is_number = isinstance(number, int | float) and (number > 0 or (number == 0 and name in _MAY_BE_ZERO))
            if not is_number and (number is not None or name.endswith(("timeout", "retries"))):
                raise ProviderError(f"{name} must be a number, {least}, not {brief(number)}.")
        if self.concurrency is not None and self.concurrency % 1:
            raise ProviderError(f"concurrency must be a whole number, not {self.concurrency}.")
        if (self.input_price is None) != (self.output_price is None):
            raise ProviderError("Give both input_price and output_price, in dollars for a million tokens.")
        prices = {} if self.call_prices is None else self.call_prices
        if not isinstance(prices, Mapping) or not all(isinstance(p, int | float) and p >= 0 for p in prices.values()):
            raise ProviderError('call_prices gives dollars for one call of each model, such as {"a/model": 0.03}.')
        if self.device is not None and not re.fullmatch(r"cpu|mps|(cuda|xpu)(:\d+)?", str(self.device)):
            raise ProviderError(f"device is cpu, mps, cuda or a card such as cuda:1, not {brief(self.device)}.")
        if not re.fullmatch(r"(https://[\w.-]+(:\d+)?/?)?", self.upload_endpoint):
            raise ProviderError("upload_endpoint is a host, such as https://files.example.")

    def _check_endpoint(self) -> None:
        kind = self.kind
        if not re.fullmatch(r"[a-z0-9-]+", self.region or "any"):
            raise ProviderError("The region is a name such as us-east-1.")
        if not self.endpoint and kind.protocol == "bedrock" and not self.region:
            raise ProviderError("A Bedrock profile needs a region, such as us-east-1.")
        if not self.address:
            if kind.complete:
                return
            raise ProviderError(f"A profile of {kind.id} needs an endpoint, such as https://host.example.")
        try:
            parts = urlsplit(self.address)
            usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            usable = False
        if not usable or "@" in parts.netloc or parts.query or parts.fragment:
            raise ProviderError("The endpoint is a URL such as http://localhost:11434, with no login or query.")

    @classmethod
    def preset(cls, provider: str, **fields: Any) -> Profile:
        """A provider's usual model, key variable and endpoint variable, with `fields` on top.

        With an endpoint of your own, the usual key variable is not filled in.
        """
        offered = preset_fields(provider_named(provider))
        if "endpoint" in fields and provider_named(provider).endpoint:
            offered = {name: value for name, value in offered.items() if not name.endswith("env_var")}
        return cls(**offered | fields)

    @property
    def kind(self) -> Provider:
        return provider_named(self.provider)

    @property
    def address(self) -> str:
        return self.endpoint.strip() or self.kind.endpoint.replace("{region}", self.region or "")

    @property
    def base_url(self) -> str:
        """A bare host gets the provider's API path, and a path is kept."""
        address, kind = self.address.rstrip("/"), self.kind
        base = _REQUEST_PATH.sub("", address)
        if kind.protocol == "ollama":
            return base.removesuffix("/api")
        return base if urlsplit(address).path or kind.protocol == "bedrock" else base + kind.api_path

    @property
    def origin(self) -> str:
        return origin_of(self.address)

    @property
    def is_local(self) -> bool:
        return is_loopback(self.address)

    @property
    def is_ollama_cloud(self) -> bool:
        """A local Ollama also passes on models whose tag ends in "cloud"."""
        hosted = self.provider == "ollama_cloud" or f".{urlsplit(self.address).hostname}".endswith(".ollama.com")
        return self.kind.protocol == "ollama" and (hosted or self.model.endswith((":cloud", "-cloud")))

    @property
    def answering(self) -> tuple[Any, ...]:
        """The fields that bear on what it answers."""
        names = ("provider", "base_url", "model", "tools", "structured_output", "context_length", "max_tokens")
        return tuple(getattr(self, name) for name in (*names, "temperature", "reasoning", "extra_body"))

    def to_dict(self) -> dict[str, Any]:
        """The fields that differ from their defaults."""
        values = {field.name: getattr(self, field.name) for field in fields(self) if field.name != "name"}
        return {name: value for name, value in values.items() if name == "provider" or value != getattr(Profile, name)}

    def __repr__(self) -> str:
        return f"Profile({', '.join(f'{name}={value!r}' for name, value in self.to_dict().items())})"


def origin_of(url: str) -> str:
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.hostname}:{parts.port or (443 if parts.scheme == 'https' else 80)}"


def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def preset_fields(kind: Provider) -> dict[str, Any]:
    """What the provider's usual variables say now."""
    models = listed_in_variable(kind) or kind.usual_models
    offered: dict[str, Any] = {"provider": kind.id, "model": next(iter(models), "")}
    if endpoint := os.environ.get(kind.endpoint_variable, "").strip():
        offered["endpoint"] = endpoint if "://" in endpoint else f"http://{endpoint}"
    if variables := [*filter(secrets.place_of, kind.key_variables), *(kind.key_variables if kind.needs_key else ())]:
        offered["env_var"] = variables[0]
    if kind.in_process and (device := os.environ.get("NODETOOL_TORCH_DEVICE", "").strip()):
        offered["device"] = device
    if kind.protocol == "bedrock":
        offered["region"] = os.environ.get("BEDROCK_REGION") or os.environ.get("AWS_REGION") or "us-east-1"
        if offered.get("env_var") == "BEDROCK_SECRET_ACCESS_KEY":
            offered["access_key_env_var"] = "BEDROCK_ACCESS_KEY_ID"
    if kind.id == "ollama" and (length := os.environ.get("OLLAMA_CONTEXT_LENGTH", "").strip()):
        if length.isdecimal():
            offered["context_length"] = int(length) or None
        else:
            warnings.warn("OLLAMA_CONTEXT_LENGTH is not a whole number, so it is not used.", stacklevel=3)
    return offered


def listed_in_variable(kind: Provider) -> list[str]:
    return os.environ.get(kind.models_variable, "").replace(",", " ").split()
