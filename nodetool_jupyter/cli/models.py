"""`nodetool-jupyter models` and `secrets`."""

import getpass
import sys
from argparse import Namespace

from ..api.models import profiles, secrets
from ..core import secrets as store
from ..core.errors import NodetoolError
from ..core.loop import run_blocking
from ..core.tables import Table
from ..providers import client, operations
from ..providers.catalog import NOT_BUILT, all_providers
from ..providers.profile import Profile
from .output import answer


def providers(options: Namespace) -> int:
    kinds, rows = all_providers(), run_blocking(operations.list_providers())["providers"]
    for row in rows:
        kind = kinds[row["id"]]
        variables = filter(None, (*kind.key_variables, kind.endpoint_variable))
        row["variables"] = [f"{name} (set)" if store.place_of(name) else name for name in variables]
    table = Table(rows, ["id", "name", "profiles", "variables"], "")
    return answer(
        options, {"providers": rows, "not_built": NOT_BUILT}, f"{table!r}\n\nNot built: {', '.join(NOT_BUILT)}"
    )


def recommended(options: Namespace) -> int:
    rows = [
        {"provider": kind.id, "capability": capability, "model_id": model}
        for kind in all_providers().values()
        for capability, models in kind.recommended.items()
        for model in models
    ]
    return answer(options, {"models": rows}, repr(Table(rows, ["provider", "capability", "model_id"], "")))


def by_provider(options: Namespace) -> int:
    name = options.provider
    has_profile = any(profile.provider == name for profile in profiles.usable())
    profile = (
        profiles[name] if name in profiles else profiles.only_one_of(name) if has_profile else Profile.preset(name)
    )
    models = run_blocking(client.list_models(profile))
    return answer(options, {"provider": profile.provider, "models": models}, "\n".join(models))


def download(options: Namespace) -> int:
    path = str(profiles.download(options.profile, options.model))
    return answer(options, {"path": path}, path)


def store_secret(options: Namespace) -> int:
    name = options.name
    store.require_name(name)
    refusal = NodetoolError(
        f"This machine has no secure keyring, so nothing was stored. Set the environment variable {name}."
    )
    if store.secure_keyring() is None:
        raise refusal
    # Never from an argument, which shells and process lists keep.
    if (
        store.store(name, getpass.getpass(f"Value for {name}: ") if sys.stdin.isatty() else sys.stdin.read())
        == "memory"
    ):
        raise refusal
    return answer(options, {"key": name, "source": "keyring"}, f"{name} is in the keyring.")


def list_secrets(options: Namespace) -> int:
    table = secrets.list()
    return answer(options, {"secrets": table}, repr(table))


def delete_secret(options: Namespace) -> int:
    secrets.delete(options.name)
    return answer(options, {"deleted": options.name}, f"Deleted {options.name}.")
