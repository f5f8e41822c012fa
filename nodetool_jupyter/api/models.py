"""`nt.complete`, `nt.embed`, `nt.profiles` and `nt.secrets`."""

import getpass
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..core import secrets as store
from ..core.errors import NodetoolError, ProviderError
from ..core.loop import run_blocking, submit, wait_async
from ..core.schemas import argument_fault
from ..core.tables import Table
from ..core.values import Json, is_dataframe
from ..core.wording import suggest
from ..providers import client, operations
from ..providers.capabilities import EMBEDDING
from ..providers.checking import ConnectionTest, check_connection
from ..providers.credentials import credentials_of
from ..providers.inputs import read_entries, read_image, read_tool
from ..providers.local import hub
from ..providers.messages import Embeddings, Listener, Request, ToolCall, Turn
from ..providers.profile import Profile
from ..providers.profiles import ModelChoice, Profiles

if TYPE_CHECKING:
    from ..widgets.settings import Settings

_PER_CALL = ("model", "max_tokens", "temperature", "reasoning", "extra_body")


class _Watching(Listener):
    def __init__(self, on_text: Callable[[str], object]) -> None:
        self._on_text = on_text

    def on_text(self, fragment: str) -> None:
        self._on_text(fragment)


def _start(
    profile: ModelChoice,
    prompt: str | Sequence[Any],
    tools: Sequence[Any] = (),
    *,
    system: str | None = None,
    images: Sequence[Any] = (),
    schema: Any = None,
    on_text: Callable[[str], object] | None = None,
    **settings: Any,
) -> Any:
    if unknown := [name for name in settings if name not in _PER_CALL]:
        raise ProviderError(f"complete takes no {unknown[0]!r}. {suggest(unknown[0], _PER_CALL, 'settings')}")
    listed = images if isinstance(images, list | tuple) else [images]
    entries = read_entries(prompt, system, [read_image(image, from_python=True) for image in listed])
    request = Request(entries, [read_tool(tool) for tool in tools], schema)
    if hasattr(schema, "model_json_schema"):
        request = replace(
            request, schema=schema.model_json_schema(), check=lambda v: schema.model_validate_json(json.dumps(v))
        )
    base = replace(profile, **settings) if isinstance(profile, Profile) else profile
    chosen = replace(profiles.resolve(base), **settings)
    return _checked_turn(chosen, request, _Watching(on_text) if on_text else None)


async def _checked_turn(profile: Profile, request: Request, listener: Listener | None) -> Turn:
    parameters = {tool.name: tool.parameters for tool in request.tools}

    def checked(call: ToolCall) -> ToolCall:
        if call.name not in parameters:
            return replace(call, fault=call.fault or f"No tool {call.name!r} was offered.")
        return replace(call, fault=call.fault or argument_fault(call.arguments, parameters[call.name]))

    turn = await client.complete(profile, request, listener)
    return replace(turn, tool_calls=[*map(checked, turn.tool_calls)]) if parameters else turn


def complete(profile: ModelChoice, prompt: str | Sequence[Any], tools: Sequence[Any] = (), **options: Any) -> Turn:
    """One turn of a model, for a prompt or a list of messages. Tools are offered, never run.

    The options are `system`, `images`, `schema` (which fills the turn's `value`), `on_text`, and for this
    call, the profile's `model`, `max_tokens`, `temperature`, `reasoning` and `extra_body`.
    """
    turn: Turn = run_blocking(_start(profile, prompt, tools, **options))
    return turn


async def complete_async(
    profile: ModelChoice, prompt: str | Sequence[Any], tools: Sequence[Any] = (), **options: Any
) -> Turn:
    """`complete`, for an async node or a cell that awaits."""
    future = submit(_start(profile, prompt, tools, **options))
    turn: Turn = await wait_async(future, future.cancel)
    return turn


def embed(profile: ModelChoice, texts: Iterable[str], *, model: str | None = None) -> Embeddings:
    """A vector for each text. A saved profile uses its provider's embedding model, unless you name one."""
    if isinstance(texts, str | Mapping) or is_dataframe(texts):
        raise ProviderError(f"embed takes a list of texts, such as one column, not a {type(texts).__name__}.")
    chosen = replace(profiles.as_given(profile), model=model) if model else profiles.resolve(profile, EMBEDDING)
    return run_blocking(client.embed(chosen, list(texts)))


class ProfileSettings(Profiles):
    """`nt.profiles`: your model profiles by name. In a notebook it displays as the settings."""

    _settings: Settings | None = None

    def test(self, profile: ModelChoice = None) -> ConnectionTest:
        """Make a real call, with a tool. A provider with no chat is asked something that costs nothing."""
        return run_blocking(check_connection(self.as_given(profile)))

    def download(self, profile: Profile | str, model: str | None = None, *, voice: str = "") -> Path:
        """Fetch a model that runs on this machine, so that no run waits for it. Gives its place in the hub's cache."""
        chosen = profile if isinstance(profile, Profile) else self[profile]
        if not chosen.kind.in_process:
            raise ProviderError(f"The models of {chosen.provider} do not run in the kernel, so none is downloaded.")
        return hub.fetch(replace(chosen, model=model or chosen.model), credentials_of(chosen), voice)

    def models(self, profile: Profile | str | None = None) -> list[str]:
        """What the profile's server lists."""
        chosen = profile if isinstance(profile, Profile) else self[profile] if profile else self.default()
        return run_blocking(client.list_models(chosen))

    def find_model(self, capability: str = "generate_message", query: str = "") -> Json:
        """The best match among your profiles' models. Its `ref` is a value for a node's model."""
        return run_blocking(operations.find_model(capability, query))

    @property
    def settings(self) -> Settings:
        """The settings widget, to place in a layout of your own."""
        from ..widgets.settings import Settings

        if self._settings is None or self._settings.comm is None:
            self._settings = Settings()
        return self._settings

    def _repr_mimebundle_(self, **options: Any) -> Any:
        self.settings.invalidate()
        return self.settings.display_data(repr(self))


class Secrets:
    """`nt.secrets`: values for scripts, and for profiles' `env_var`, by name. A stored one beats the variable."""

    def store(self, name: str, value: str | None = None) -> None:
        """Without a value it asks for one, which keeps it out of the notebook."""
        store.require_name(name)
        try:
            value = getpass.getpass(f"Value for {name}: ") if value is None else value
        except EOFError, NotImplementedError:
            raise NodetoolError(f"Nobody is here to ask for {name}. Set the environment variable instead.") from None
        if store.store(name, value) == "memory":
            print(store.how_to_keep(name))

    def delete(self, name: str) -> None:
        store.require_name(name)
        if not store.delete(name):
            hint = " It is an environment variable; unset it there." if store.place_of(name) else ""
            raise NodetoolError(f"No secret {name} is stored.{hint}")

    def list(self) -> Table:
        """The names that have a value, and where it is."""
        rows = [row for row in run_blocking(operations.list_secrets())["secrets"] if row["configured"]]
        return Table(rows, ["key", "source"], "No secret is set.")

    def __repr__(self) -> str:
        return repr(self.list())


profiles = ProfileSettings()
secrets = Secrets()
