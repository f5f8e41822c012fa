"""Secrets by name: in the system's keyring where that is secure, and otherwise in this process's memory."""

import contextlib
import os
import re
import sys
from collections.abc import Iterable
from typing import Any, Literal

from .errors import NodetoolError
from .masking import Mask, register_secret, secret_loaders
from .storage import SettingsFile, get_file_stamp, user_folder

Place = Literal["keyring", "memory", "environment"]

NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_.-]{0,63}")
LIKELY_NAME = re.compile(r"(^|_)(api_?key|key|token|secret|password|passwd|credentials?)$", re.IGNORECASE)
"""Of a variable that may hold a secret."""
_SERVICE = "nodetool-jupyter"
# Other backends write a plain file, or drop what they are given.
_SECURE_BACKENDS = tuple(
    f"keyring.backends.{name}" for name in ("macOS", "Windows", "SecretService", "libsecret", "kwallet")
)

# Names only. With it, the keyring is opened, and may ask to be unlocked, only for a secret that it holds.
_index = SettingsFile("secrets.json", 1, in_keyring=[])
given_to_code = Mask()
"""Every secret that a body has read, to keep it out of what a model is sent."""

_in_memory: dict[tuple[object, str], str] = {}
_from_keyring: dict[tuple[object, str], str] = {}
_secret_variables: dict[str, str] = {}
_loaded_stamp: object = None


def secure_keyring() -> Any:
    import keyring

    chosen = keyring.get_keyring()
    backends = getattr(chosen, "backends", None) or [chosen]
    return next((backend for backend in backends if type(backend).__module__ in _SECURE_BACKENDS), None)


def uses_keyring() -> bool:
    return bool(_index.read()["in_keyring"])


def saved_place(name: str) -> Place | None:
    if (user_folder(), name) in _in_memory:
        return "memory"
    return "keyring" if name in _index.read()["in_keyring"] else None


def place_of(name: str) -> Place | None:
    return saved_place(name) or ("environment" if os.environ.get(name, "").strip() else None)


def saved_names() -> list[str]:
    return sorted({*_index.read()["in_keyring"], *(name for folder, name in _in_memory if folder == user_folder())})


def _register_saved(name: str, value: str) -> None:
    register_secret(value, name if NAME.fullmatch(name) else "key")  # A profile's key has no name of that form.


def register_secret_variables(names: Iterable[str], label: str | None = None) -> None:
    """Treat whatever these environment variables hold, now or later, as secrets. `label` defaults to the name."""
    _secret_variables.update({name: label or name for name in names})


def _load_secret_variables() -> None:
    for name, label in tuple(_secret_variables.items()):
        register_secret(os.environ.get(name, ""), label)


secret_loaders.append(_load_secret_variables)


def load_keyring_secrets() -> None:
    """Register the secrets that other processes stored. The keyring is read once for each change of its index."""
    global _loaded_stamp
    if (stamp := get_file_stamp(_index.path)) != _loaded_stamp:
        _loaded_stamp = stamp
        with contextlib.suppress(NodetoolError):  # A locked keyring must not prevent edits.
            for name in saved_names():
                read_saved(name)


def read_saved(name: str) -> str | None:
    place = saved_place(name)
    if place != "keyring":
        return _in_memory.get((user_folder(), name))
    key = get_file_stamp(_index.path), name
    if key not in _from_keyring:
        try:
            backend = secure_keyring()
            value = backend and backend.get_password(_SERVICE, name)
        except Exception as error:  # Each backend has errors of its own.
            raise NodetoolError(f"The keyring cannot be read ({type(error).__name__}). Is it locked?") from None
        if not value:
            return None
        _register_saved(name, value)
        _from_keyring[key] = value
    return _from_keyring[key]


def read_secret(name: str) -> str | None:
    """A saved value beats the environment variable of that name."""
    return read_saved(name) or os.environ.get(name) or _from_colab(name)


def _from_colab(name: str) -> str | None:
    try:
        value = str(sys.modules["google.colab"].userdata.get(name))
    except Exception:  # Not in Colab, no such secret, or no access to it.
        return None
    register_secret(value, name)
    return value


def store(name: str, value: str) -> Place:
    if not isinstance(value, str) or not value.strip():
        raise NodetoolError("The secret is empty, so nothing was stored.")
    _register_saved(name, value := value.strip())
    if not _store_in_keyring(name, value):
        _in_memory[user_folder(), name] = value
        return "memory"
    _in_memory.pop((user_folder(), name), None)
    with _index.changing() as index:
        index["in_keyring"] = sorted({*index["in_keyring"], name})
    return "keyring"


def _store_in_keyring(name: str, value: str) -> bool:
    try:
        backend = secure_keyring()
        backend.set_password(_SERVICE, name, value)
        return bool(backend.get_password(_SERVICE, name) == value)
    except Exception:  # There is none, or it is locked.
        return False


def delete(name: str) -> bool:
    """Whether there was a saved value."""
    found = _in_memory.pop((user_folder(), name), None) is not None
    if name not in _index.read()["in_keyring"]:
        return found
    if read_saved(name) is not None:
        secure_keyring().delete_password(_SERVICE, name)
    with _index.changing() as index:
        index["in_keyring"] = [other for other in index["in_keyring"] if other != name]
    return True


def require_name(name: str) -> None:
    # The text is not repeated: it may be the value, put in the wrong place.
    if not isinstance(name, str) or not NAME.fullmatch(name):
        raise NodetoolError("A secret's name is a word such as API_TOKEN.")


def how_to_keep(variable: str) -> str:
    return (
        "This machine has no secure keyring, so the value is in this kernel's memory only. "
        f"To make it last, set the environment variable {variable} where Jupyter starts."
    )
