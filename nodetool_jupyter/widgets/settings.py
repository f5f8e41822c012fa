"""The settings widget. A typed key arrives in a request and is never put in a table, which notebooks can save."""

import asyncio
import concurrent.futures
import os
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from ..core import secrets
from ..core.errors import NodetoolError, ProviderError
from ..core.loop import submit
from ..core.values import Json
from ..providers import client
from ..providers.capabilities import CHAT
from ..providers.catalog import Provider, all_providers
from ..providers.checking import check_connection
from ..providers.credentials import credentials_of, key_source
from ..providers.profile import Profile, preset_fields
from ..providers.profiles import profiles
from .synced import SyncedWidget, sendable

_MOST_MODELS = 2000


class SettingsForm:
    """The rows and requests of js/src/widgets/settings, for any widget that shows it."""

    ACTIONS = ("list_models", "test_connection", "save_profile", "delete_profile", "make_default", "cancel_job")

    def __init__(self, changed: Callable[[], None]) -> None:
        self._changed = changed
        self._jobs: dict[str, Json] = {}
        self._running: dict[str, concurrent.futures.Future[None]] = {}

    @property
    def is_in_use(self) -> bool:
        return bool(self._jobs)

    def refresh(self, put: Callable[[str, str, Any], None]) -> None:
        try:
            presets = [_preset_row(kind) for kind in all_providers().values()]
            put(
                "state", "settings", {"presets": presets, "profiles": [_profile_row(name) for name in profiles.names()]}
            )
        except NodetoolError as error:
            put("state", "settings", {"presets": [], "profiles": [], "problem": str(error)})
        for key, job in list(self._jobs.items()):
            put("jobs", key, job)

    def handle(self, action: str, request: Json) -> None:
        if action == "make_default":
            return profiles.set_default(request["name"])
        key = request["job"]
        if earlier := self._running.pop(key, None):
            earlier.cancel()
        self._jobs[key] = {"status": "idle" if action == "cancel_job" else "running"}
        if action != "cancel_job":
            self._running[key] = submit(self._work(key, action, request))
        return None

    async def _work(self, key: str, action: str, request: Json) -> None:
        try:
            self._jobs[key] = {"status": "done"} | await _carry_out(action, request)
        except (NodetoolError, OSError, TypeError) as error:
            self._jobs[key] = {"status": "failed", "message": sendable(str(error), 3000)}
        self._changed()


async def _carry_out(action: str, request: Json) -> Json:
    name = request["name"].strip()
    if action == "delete_profile":
        await asyncio.to_thread(profiles.delete, name)
        return {"message": f"Deleted {name}."}
    profile, key, keep_key = Profile(**request["fields"], name=name), request["secret"], request["keepKey"]
    if action == "save_profile":
        if request["isNew"] and name in profiles:
            raise ProviderError(f"There is already a profile {name!r}. Choose another name.")
        profiles.as_given(profile)
        _, notes = await asyncio.to_thread(profiles.store, name, profile, key=key, default=False, keep_key=keep_key)
        return {"message": " ".join([f"Saved {name}.", *notes]), "isWarning": bool(notes)}
    if keep_key and not key and not request["isNew"] and key_source(profiles[name]):
        key = (await asyncio.to_thread(credentials_of, profiles[name])).key
    profile = replace(profile, name=None) if request["isNew"] else profile
    if action == "list_models":
        kind, listed = profile.kind, await client.list_models(profile, key)
        models = [sendable(model, 200) for model in listed if kind.suits(model, CHAT) or not kind.chats]
        return {"models": models[:_MOST_MODELS]}
    tested = await check_connection(profiles.as_given(profile), key)
    return {
        "status": "done" if tested.ok else "failed",
        "message": sendable(tested.message, 3000),
        "isWarning": profile.kind.chats and not tested.calls_tools,
    }


def _preset_row(kind: Provider) -> Json:
    fields = preset_fields(kind)
    variables = [name for name in kind.key_variables if secrets.place_of(name)]
    if "@" in fields.get("endpoint", "") or "?" in fields.get("endpoint", ""):
        del fields["endpoint"]  # It may hold a password, and a profile would refuse it anyway.
    return {
        "id": kind.id,
        "title": kind.title or kind.id,
        "fields": fields,
        "endpoint": kind.endpoint,
        "models": kind.usual_models,
        "needsKey": kind.needs_key,
        "variablesSet": variables + [kind.endpoint_variable] * bool(os.environ.get(kind.endpoint_variable)),
    }


def _profile_row(name: str) -> Json:
    row = {"name": name, "isOwn": profiles.is_own(name), "isDefault": profiles.default_name() == name}
    try:
        profile = profiles[name]
    except ProviderError as error:
        return row | {"problem": str(error)}
    if not profile.kind.chats:
        row["isDefault"] = all(profiles.default_name(use) == name for use in profile.kind.recommended)
    return row | {"fields": profile.to_dict(), "keySource": key_source(profile)}


class Settings(SyncedWidget):
    def __init__(self) -> None:
        self._form = SettingsForm(self.invalidate)
        super().__init__("settings")

    def refresh(self) -> None:
        self._form.refresh(self.put)

    def handle(self, action: str, request: Json) -> Any:
        return self._form.handle(action, request) if action in SettingsForm.ACTIONS else None
