"""A profile's key. A saved one belongs to the profile's name and host together, so it cannot follow an edit."""

import asyncio
import contextlib
import functools
import os
from dataclasses import dataclass, field
from pathlib import Path

from ..core import secrets
from ..core.errors import NodetoolError, ProviderError
from ..core.masking import Mask, is_distinctive, register_secret, secret_loaders
from ..core.storage import get_file_stamp
from .catalog import _registered, all_providers
from .profile import Profile

SAVED_PREFIX = "profile "

known_keys = Mask()
"""Every provider key that this process has used, or could have used for a request."""


@dataclass(frozen=True)
class Credentials:
    key: str | None = field(default=None, repr=False)
    access_key_id: str | None = field(default=None, repr=False)
    session_token: str | None = field(default=None, repr=False)

    def hide_in(self, text: str) -> str:
        text = known_keys(text)
        return text.replace(self.key, "[key]") if self.key and len(self.key) > 5 else text


def saved_key_name(profile: Profile) -> str:
    return f"{SAVED_PREFIX}{profile.name} at {profile.origin}"


def key_source(profile: Profile) -> str | None:
    """Where its key would come from, in words. The key itself is not read."""
    place = secrets.saved_place(saved_key_name(profile)) if profile.name else None
    if place is None and profile.env_var:
        place = secrets.place_of(profile.env_var)
    return {"keyring": "the keyring", "memory": "this kernel's memory", "environment": profile.env_var}.get(place or "")


def credentials_of(profile: Profile, typed_key: str | None = None) -> Credentials:
    """Raises rather than give a key that must not be sent. It may wait for the keyring."""
    for other_key in get_environment_keys():  # So that the request cannot carry another provider's key.
        _register_key(other_key)
    saved = secrets.read_saved(saved_key_name(profile)) if profile.name and not typed_key else None
    key = _checked(typed_key or saved or (profile.env_var and secrets.read_secret(profile.env_var)))
    if key is None:
        _require_no_key_needed(profile)
        return Credentials()
    if profile.address.startswith("http:") and not (profile.is_local or profile.allow_insecure_http):
        advice = "Use https, or set allow_insecure_http=True on the profile."
        raise ProviderError(f"{profile.address} is not encrypted, so the key was not sent. {advice}")
    return Credentials(key, _required(profile.access_key_env_var), _required(profile.session_token_env_var))


async def find_credentials(profile: Profile, typed_key: str | None = None) -> Credentials:
    """`typed_key` is one from the settings that has not been saved."""
    if secrets.uses_keyring():  # It may wait for the user to unlock it.
        return await asyncio.to_thread(credentials_of, profile, typed_key)
    return credentials_of(profile, typed_key)


def _checked(value: str | None) -> str | None:
    key = (value or "").strip()
    if not (key.isascii() and key.isprintable()):
        raise ProviderError("The key holds characters that no key has. Copy it again.")
    _register_key(key)
    return key or None


def _register_key(key: str) -> None:
    if is_distinctive(key):
        known_keys.add(key, "key")
        register_secret(key)


def get_environment_keys() -> list[str]:
    """Return the keys in the providers' usual variables and in the variables that saved profiles name."""
    # Iterating `os.environ` decodes each name, which is far slower than iterating its underlying dict.
    environment_names = tuple(getattr(os.environ, "_data", os.environ))
    names = _find_defined_variables(_get_key_variables(), environment_names)
    return [key for name in names if is_distinctive(key := os.environ.get(name, "").strip())]


@functools.lru_cache(maxsize=1)
def _find_defined_variables(names: frozenset[str], cache_key: object) -> list[str]:
    """Every edit needs the result, and each lookup of an undefined variable raises two KeyErrors internally."""
    return [name for name in names if name in os.environ]


def _load_environment_keys() -> None:
    for key in get_environment_keys():
        register_secret(key)


secret_loaders.insert(0, _load_environment_keys)


def _get_key_variables() -> frozenset[str]:
    """Every edit calls this, so the profiles are parsed again only after a change."""
    location = os.environ.get("NODETOOL_JUPYTER_HOME"), os.environ.get("NODETOOL_JUPYTER_SITE_PROFILES")
    stamps = tuple(map(get_file_stamp, _get_profile_paths(location)))
    return _read_key_variables(stamps, tuple(tuple(provider.key_variables) for provider in _registered.values()))


@functools.lru_cache(maxsize=1)
def _get_profile_paths(cache_key: object) -> tuple[Path, Path]:
    from .profiles import _site_path, profiles  # It imports this module.

    return _site_path(), profiles.path


@functools.lru_cache(maxsize=1)
def _read_key_variables(*cache_key: object) -> frozenset[str]:
    from .profiles import profiles

    with contextlib.suppress(NodetoolError, OSError):  # A damaged profiles.json is reported where a profile is used.
        return frozenset(profiles.key_variables())
    return frozenset(name for provider in all_providers().values() for name in provider.key_variables)


def _required(variable: str | None) -> str | None:
    value = variable and _checked(secrets.read_secret(variable))
    if variable and not value:
        raise ProviderError(f"The environment variable {variable} is not set.")
    return value


def _require_no_key_needed(profile: Profile) -> None:
    typing = "or type a key in the settings, which `nt.profiles` shows"
    if profile.env_var:
        raise ProviderError(f"The environment variable {profile.env_var} is not set. Put the API key in it, {typing}.")
    kind = profile.kind
    # A gateway of the user's own may need none, and says so itself if it does.
    if kind.needs_key and not kind.complete and (not profile.endpoint or profile.address == kind.endpoint):
        usual = next(filter(os.environ.get, kind.key_variables), None) or next(iter(kind.key_variables), "MY_API_KEY")
        raise ProviderError(
            f'This profile has no key, and reads no variable unasked. Give it env_var="{usual}", {typing}.'
        )
