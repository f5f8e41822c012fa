"""Saved profiles. They belong to the user, so no project file or agent tool can name an endpoint."""

import contextlib
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..core import secrets
from ..core.errors import ProviderError
from ..core.refs import REFS, ModelRef
from ..core.storage import SettingsFile
from ..core.values import Json, digest
from ..core.wording import brief, suggest
from .capabilities import CAPABILITIES, CHAT, EMBEDDING, capability_named
from .catalog import all_providers, provider_named
from .credentials import saved_key_name
from .local.hub import is_path
from .profile import Profile

NO_PROFILE = """No model is set up yet. Display `nt.profiles` in a cell to choose one, or save a profile from Python:

    nt.profiles.save("work", nt.Profile.preset("openai"))"""

_UNSAVED_PREFIX = "unsaved-"
_unsaved: dict[str, Profile] = {}
_mapped: dict[str, Profile] = {}
"""The profiles that stand in for others, by the name that they replace."""
_matched: set[object] = set()
"""The names in `_mapped` that have been looked up."""
_file = SettingsFile("profiles.json", 1, profiles={}, defaults={}, withheld={})

ModelChoice = Profile | str | Mapping[str, Any] | None
"""A profile, a saved one's name, "provider/model", a model ref, or None for the default."""


def model_ref(profile: Profile, capability: str = CHAT) -> Json:
    ref = {"type": CAPABILITIES[capability], "provider": profile.provider, "id": profile.model, "name": profile.model}
    return ref | ({"profile": profile.name} if profile.name else {})


def _find_mapped(name: Any) -> Profile | None:
    if name in _mapped:
        _matched.add(name)
    return _mapped.get(name)


def _site_path() -> Path:
    import platformdirs

    given = os.environ.get("NODETOOL_JUPYTER_SITE_PROFILES")
    return Path(given) if given else platformdirs.site_config_path("nodetool-jupyter") / "profiles.json"


class Profiles:
    """Profiles by name: an administrator's, with the user's own on top. The first one saved is the default."""

    @property
    def path(self) -> Path:
        return _file.path

    def _merged(self, section: str) -> Json:
        merged: Json = {}
        for path in (_site_path(), _file.path):
            merged |= (entries := _file.read(path)[section])
            for capability, choice in entries.items() if section == "defaults" else ():
                if not (isinstance(choice, dict) and isinstance(choice.get("profile"), str)):
                    raise ProviderError(f'{path} is damaged: the default for {capability} needs a "profile".')
        return merged

    def names(self) -> list[str]:
        return list(self._merged("profiles"))

    def __contains__(self, name: object) -> bool:
        return _find_mapped(name) is not None or name in self.names()

    def __getitem__(self, name: str) -> Profile:
        if replacement := _find_mapped(name):
            return replacement
        saved = self._merged("profiles")
        if name not in saved:
            advice = suggest(name, saved, "profiles") if saved else NO_PROFILE
            raise ProviderError(f"There is no profile {brief(name) if len(name) < 30 else 'of that name'}. {advice}")
        try:
            return Profile(**saved[name], name=name)
        except (TypeError, AttributeError, ProviderError) as error:
            raise ProviderError(f"The profile {name!r} cannot be used: {error}") from None

    @contextlib.contextmanager
    def map_names(self, replacements: Mapping[str, str]) -> Iterator[None]:
        """Inside the block, each name means its replacement: a profile, "profile/model" or "provider/model"."""
        _mapped.update({name: self._find_replacement(other) for name, other in replacements.items()})
        try:
            yield
        finally:
            _mapped.clear()
            _matched.clear()

    def mark_as_matched(self, names: Iterable[str]) -> None:
        _matched.update(_mapped.keys() & names)

    def list_unmatched_names(self) -> list[str]:
        """Return the mapped names that are not saved profiles, and that nothing has looked up."""
        return [name for name in _mapped if name not in _matched and name not in self.names()]

    def _find_replacement(self, choice: str) -> Profile:
        first, _, model = choice.partition("/")
        if choice in self or not model:
            return self[choice]
        return replace(self[first] if first in self else self.only_one_of(first), model=model)

    def usable(self) -> list[Profile]:
        """Leaves out those that are damaged, or whose provider this kernel lacks."""
        found = []
        for name in self.names():
            try:
                found.append(self[name])
            except ProviderError:
                continue
        return list({profile.name: profile for profile in found}.values())  # Two names may be mapped to one.

    def is_own(self, name: str) -> bool:
        return name in _file.read()["profiles"]

    def save(
        self, name: str, profile: Profile, *, key: str | None = None, default: bool = False, keep_key: bool = False
    ) -> Profile:
        """`key` goes to the keyring. If the host has changed, the old key stays behind unless `keep_key`."""
        saved, notes = self.store(name, profile, key=key, default=default, keep_key=keep_key)
        for note in notes:
            print(note)
        return saved

    def store(
        self, name: str, profile: Profile, *, key: str | None, default: bool, keep_key: bool
    ) -> tuple[Profile, list[str]]:
        """`save`, giving what the user must be told."""
        if not isinstance(name, str) or not name.strip() or not isinstance(profile, Profile):
            raise ProviderError('A profile is saved under a name: nt.profiles.save("work", nt.Profile(...)).')
        # Running the same code again must not hand over a variable that it was refused the first time.
        refused = profile.name is None and profile.env_var and _file.read()["withheld"].get(name) == profile.env_var
        asked_for, profile = profile.env_var, replace(profile, name=name)
        notes: list[str] = []
        old = next((other for other in self.usable() if other.name == name and other.origin != profile.origin), None)
        if old and keep_key:
            key = key or secrets.read_saved(saved_key_name(old))
        elif old:
            profile, notes = _without_key_of(old, profile)
        elif refused and not keep_key:
            profile, notes = replace(profile, env_var=None), [_left_behind(name)]
        has_default = self.default_name(CHAT) is not None
        with _file.changing() as stored:
            stored["profiles"][name] = profile.to_dict()
            stored["withheld"][name] = asked_for if asked_for != profile.env_var else None
            if default or (profile.kind.chats and not has_default):
                stored["defaults"] |= {capability: {"profile": name} for capability in _main_uses(profile)}
        if old:
            secrets.delete(saved_key_name(old))
        if key is not None and secrets.store(saved_key_name(profile), key) == "memory":
            variable = profile.env_var or next(iter(profile.kind.key_variables), "MY_API_KEY")
            naming = "" if profile.env_var else f' Then save the profile with env_var="{variable}".'
            notes.append(secrets.how_to_keep(variable) + naming)
        return profile, notes

    def delete(self, name: str) -> None:
        """With its saved key."""
        if not self.is_own(name):
            self[name]
            raise ProviderError(f"The profile {name!r} is set for everyone, in {_site_path()}.")
        for entry in secrets.saved_names():
            if entry.rpartition(" at ")[0] == f"profile {name}":
                secrets.delete(entry)
        with _file.changing() as stored:
            del stored["profiles"][name]
            stored["withheld"].pop(name, None)
            stored["defaults"] = {
                key: choice for key, choice in stored["defaults"].items() if choice["profile"] != name
            }

    def set_default(self, name: str, capability: str | None = None, model: str | None = None) -> None:
        """Choose what fills a blank model: by default for chat, or for all that a provider with no chat offers.

        Without `model`, it is the profile's own if that suits, or else its provider's usual one.
        """
        profile = self[name]
        capabilities = [capability_named(capability)] if capability else _main_uses(profile)
        if model and len(capabilities) > 1:
            raise ProviderError(f"Say what {model} is the default for: {', '.join(capabilities)}.")
        for one in capabilities:
            _with_model(profile, model, one)
        with _file.changing() as stored:
            stored["defaults"] |= {one: {"profile": name} | ({"model": model} if model else {}) for one in capabilities}

    def default_name(self, capability: str = CHAT) -> str | None:
        name, names = self._merged("defaults").get(capability, {}).get("profile"), self.names()
        if name in names or capability != CHAT:
            return name if name in names else None
        others = [profile.name for profile in self.usable() if not profile.kind.chats]
        chatting = [name for name in names if name not in others]
        return chatting[0] if len(chatting) == 1 else None

    def default(self, capability: str = CHAT, model: str | None = None) -> Profile:
        if name := self.default_name(capability):
            chosen = self._merged("defaults").get(capability, {}).get("model")
            return _with_model(self[name], model or chosen, capability)
        main = [self[name] for name in [self.default_name(CHAT)] if name]
        usable = self.usable()
        # Never another chat profile: someone whose default is local has not agreed to send their files there.
        for profile in (*main, *(profile for profile in usable if not profile.kind.chats)):
            if capability in profile.kind.recommended and (model or _usual_model(profile, capability)):
                return _with_model(profile, model, capability)
        if main and capability in main[0].kind.recommended:
            return _with_model(main[0], None, capability)
        if able := [profile.name for profile in usable if capability in profile.kind.recommended]:
            use, argument = ("", "") if capability == CHAT else (f" for {capability}", f', "{capability}"')
            advice = f'nt.profiles.set_default("{able[0]}"{argument})'
            raise ProviderError(f"No profile is the default{use}. Choose one: {advice}.")
        if capability == CHAT:
            raise ProviderError(NO_PROFILE)
        raise ProviderError(f"No model is set up for {capability}. {_advice_on(capability)}")

    def choices(self, purpose: str) -> list[Json]:
        """For a picker of a capability or a type of ref: each profile's own model and its provider's usual ones.

        A profile that names no such model has a blank id, for one to be typed. Nothing is sent.
        """
        uses = [use for use, kind in CAPABILITIES.items() if purpose in (use, kind)]
        found = {
            (profile.name, model): model_ref(replace(profile, model=model), use)
            for profile in self.usable()
            for use in uses
            if use in profile.kind.recommended
            for model in (_usual_model(profile, use), *(() if use == CHAT else profile.kind.recommended[use]))
        }
        return list(found.values())

    def as_given(self, choice: ModelChoice) -> Profile:
        """`resolve` for chat, but a profile whose provider has no chat passes as it is."""
        named = self[choice] if isinstance(choice, str) and choice in self else choice
        return named if isinstance(named, Profile) and not named.kind.chats else self.resolve(choice)

    def resolve(self, choice: ModelChoice, capability: str = CHAT) -> Profile:
        """The profile that a choice means, with the model to call. Nothing is sent to find out."""
        if isinstance(choice, Profile):
            is_chosen = not choice.name and choice.model not in choice.kind.usual_models
            return _with_model(choice, choice.model if is_chosen else None, capability)
        if isinstance(choice, str) and choice:
            first, _, model = choice.partition("/")
            if choice in self or not model:
                return _with_model(self[choice], None, capability)
            choice = {"profile" if first in self else "provider": first, "id": model}
        if not isinstance(choice or {}, Mapping):
            raise ProviderError(
                f"A model is a profile, its name, or a ref with a provider and an id, not {brief(choice)}."
            )
        ref: Mapping[str, Any] = choice if isinstance(choice, Mapping) else {}
        model = str(ref.get("model_id") or ref.get("id") or ref.get("model") or "")
        provider = None if ref.get("provider") == "empty" else ref.get("provider")
        profile = self._meant_by(ref, provider, model, capability)
        if model and profile.kind.in_process and is_path(model) and model not in self._own_models(profile.name, ref):
            advice = "Make the path a profile's model, or a default with nt.profiles.set_default."
            raise ProviderError(f"A model ref cannot name a file or folder of its own, as {brief(model)} is. {advice}")
        return profile

    def _own_models(self, name: str | None, ref: Mapping[str, Any]) -> list[str]:
        """Those that the user has given the profile."""
        chosen = [choice.get("model") for choice in self._merged("defaults").values() if choice["profile"] == name]
        return [self._named_in_ref(str(ref.get("profile") or name)).model, *chosen]

    def _meant_by(self, ref: Mapping[str, Any], provider: Any, model: str, capability: str) -> Profile:
        if replacement := _find_mapped(str(ref.get("profile"))):
            has_own_model = replacement.model and (
                capability == CHAT or replacement.kind.suits(replacement.model, capability)
            )
            is_kept = provider == replacement.provider and not has_own_model
            return _with_model(replacement, model if is_kept else None, capability)
        if ref.get("profile"):
            profile = self._named_in_ref(str(ref["profile"]))
            if provider and provider != profile.provider:
                raise ProviderError(
                    f"The profile {profile.name!r} is for {profile.provider}, and this model is of {provider}."
                )
            return _with_model(profile, model, capability)
        if provider:
            return _with_model(self.only_one_of(str(provider)), model, capability)
        return self.default(capability, model)

    def ref_to(self, choice: Profile | str, capability: str = CHAT) -> Json:
        """What a workflow file holds for a choice made in Python. It never holds an endpoint."""
        capability = capability_named(capability)
        if isinstance(choice, str) and choice in self:
            # Without a model, the node follows the profile.
            return {"type": CAPABILITIES[capability], "profile": choice}
        # One type of ref serves several capabilities, so the node finds its own usual model.
        is_open = isinstance(choice, Profile) and capability not in (CHAT, EMBEDDING)
        profile = choice if isinstance(choice, Profile) and is_open else self.resolve(choice, capability)
        ref = model_ref(profile, capability)
        if is_open and (profile.name or profile.model in profile.kind.usual_models):
            ref |= {"id": "", "name": ""}
        if isinstance(choice, Profile) and not (choice.name and choice.name in self and self[choice.name] == choice):
            name = _UNSAVED_PREFIX + digest([profile.base_url, profile.provider, repr(profile)])[:8]
            _unsaved[name] = profile
            return ref | {"profile": name}
        return ref

    def unsaved(self, name: object) -> Profile | None:
        """The profile behind a name that `ref_to` made up."""
        return _unsaved.get(name) if isinstance(name, str) else None

    def _named_in_ref(self, name: str) -> Profile:
        if name.startswith(_UNSAVED_PREFIX) and name not in _unsaved and name not in self:
            advice = "Run the code that gave it again, or save it with nt.profiles.save and use its name."
            raise ProviderError(f"This model is a profile that was given in Python and never saved. {advice}")
        return _unsaved.get(name) or self[name]

    def answering(self) -> object:
        """Changes when a ref or a blank model may come to mean another model."""
        named = [*((profile.name, profile) for profile in self.usable()), *_mapped.items()]
        return [(name, profile.answering) for name, profile in named], self._merged("defaults")

    def only_one_of(self, provider: str) -> Profile:
        provider_named(provider)
        found = [profile for profile in self.usable() if profile.provider == provider]
        if len(found) > 1:
            names = ", ".join(str(profile.name) for profile in found)
            raise ProviderError(f'Several profiles are for {provider}: {names}. Name one in the model\'s "profile".')
        if not found:
            advice = f'nt.profiles.save("{provider}", nt.Profile.preset("{provider}"))'
            raise ProviderError(f"No profile is for {provider}. Add one in `nt.profiles`, or with {advice}.")
        return found[0]

    def key_variables(self) -> set[str]:
        """The names under which providers' keys are kept."""
        usual = {variable for provider in all_providers().values() for variable in provider.key_variables}
        saved = (fields for fields in self._merged("profiles").values() if isinstance(fields, dict))
        return usual | {
            value for fields in saved for name, value in fields.items() if name.endswith("env_var") and value
        }

    def __repr__(self) -> str:
        return f"<Profiles {', '.join(self.names()) or '(none)'}>"


def names_a_model(port_type: str, value: object) -> bool:
    """Whether a value for a port is a choice that `ref_to` must turn into a ref."""
    return isinstance(value, str | Profile) and REFS.get(port_type) is ModelRef


def _main_uses(profile: Profile) -> list[str]:
    return [CHAT] if profile.kind.chats else [use for use in profile.kind.recommended if _usual_model(profile, use)]


def _usual_model(profile: Profile, capability: str) -> str:
    if capability == CHAT or (profile.model and profile.kind.suits(profile.model, capability)):
        return profile.model
    return next(iter(profile.kind.recommended[capability]), "")


def _offering(capability: str) -> list[str]:
    return [kind.id for kind in all_providers().values() if kind.recommended.get(capability)]


def _advice_on(capability: str) -> str:
    return f"Add a profile in `nt.profiles`, for one of: {', '.join(_offering(capability))}."


def _with_model(profile: Profile, model: str | None, capability: str) -> Profile:
    if capability not in profile.kind.recommended:
        raise ProviderError(f"{profile.provider} does not offer {capability} here. {_advice_on(capability)}")
    if model := model or _usual_model(profile, capability):
        return profile if model == profile.model else replace(profile, model=model)
    if capability == CHAT:
        raise ProviderError(f"The profile {profile.name or profile.provider} names no model. Give it one.")
    advice = f'nt.profiles.set_default("{profile.name or "work"}", "{capability}", model="...")'
    use = "embedding" if capability == EMBEDDING else capability
    raise ProviderError(f"No {use} model is chosen for {profile.provider}. Name one, or choose it once: {advice}.")


def _without_key_of(old: Profile, new: Profile) -> tuple[Profile, list[str]]:
    shares_variable = old.env_var is not None and old.env_var == new.env_var
    if not (shares_variable or secrets.saved_place(saved_key_name(old))):
        return new, []
    return replace(new, env_var=None) if shares_variable else new, [_left_behind(str(new.name))]


def _left_behind(name: str) -> str:
    return f"{name} now points at another host, so its key was not carried along. keep_key=True would carry it."


profiles = Profiles()
