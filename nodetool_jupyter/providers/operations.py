"""Operations on models and secrets, for Python, the command line, code in the sandbox and models.

None gives a key or an endpoint, and none changes a profile. The docstrings are what a model reads.
"""

import asyncio
import contextlib
from dataclasses import replace
from typing import Any

from ..core import prompts, secrets
from ..core.errors import NodetoolError, ProviderError
from ..core.values import Json
from ..core.wording import suggest
from .capabilities import CAPABILITIES, CHAT, capability_named
from .catalog import all_providers
from .credentials import SAVED_PREFIX, key_source
from .inputs import read_entries, read_image
from .messages import Request
from .profile import Profile
from .profiles import model_ref, profiles

_LISTING_SECONDS = 10


def _found(profile: Profile, model: str, capability: str | None = None) -> Json:
    capability = capability or next((use for use in CAPABILITIES if profile.kind.suits(model, use)), CHAT)
    ref = model_ref(replace(profile, model=model), capability)
    return {"provider": profile.provider, "model_id": model, "name": model, "profile": profile.name, "ref": ref}


async def _listed(profile: Profile) -> list[str]:
    from .client import list_models

    return await list_models(replace(profile, request_timeout=_LISTING_SECONDS))


async def _listed_by_each(candidates: list[Profile]) -> tuple[list[tuple[Profile, str]], list[str]]:
    """The models that each profile's server lists, and why some could not be asked."""
    answers = await asyncio.gather(*map(_listed, candidates), return_exceptions=True)
    pairs = list(zip(candidates, answers, strict=True))
    errors = [
        f"{p.name} did not list its models ({getattr(a, 'kind', 'error')})."
        for p, a in pairs
        if not isinstance(a, list)
    ]
    return [(profile, model) for profile, answer in pairs if isinstance(answer, list) for model in answer], errors


async def list_providers() -> Json:
    """List the providers, each with the user's profiles for it."""
    saved = profiles.usable()
    rows = []
    for kind in all_providers().values():
        own = [profile for profile in saved if profile.provider == kind.id]
        ready = any(key_source(profile) or not (kind.needs_key or profile.env_var) for profile in own)
        rows.append(
            {"id": kind.id, "name": kind.title or kind.id, "configured": ready, "profiles": [p.name for p in own]}
        )
    return {"providers": rows}


async def find_model(capability: str = CHAT, query: str = "", provider: str | None = None, limit: int = 5) -> Json:
    """Find models that the user can call, the default first.

    The capability is generate_message, generate_embedding, text_to_image, image_to_image, upscale_image,
    remove_background, text_to_video, image_to_video, text_to_speech or automatic_speech_recognition.
    Assign a result's ref, as it is, to a node's model. Never write a model's id from memory.
    """
    capability = capability_named(capability)
    candidates = [profile for profile in profiles.usable() if provider in (None, profile.provider, profile.name)]
    candidates = [profile for profile in candidates if capability in profile.kind.recommended]
    chosen = []
    for choice in (None, *candidates):
        with contextlib.suppress(ProviderError):
            chosen.append(profiles.resolve(choice, capability))
    pairs = [(profile, profile.model) for profile in chosen if profile.name in {c.name for c in candidates}]
    if capability != CHAT:
        pairs += [(profile, model) for profile in candidates for model in profile.kind.recommended[capability]]
    errors: list[str] = []
    if query or not pairs:
        listed, errors = await _listed_by_each(candidates)
        pairs += [(profile, model) for profile, model in listed if profile.kind.suits(model, capability)]
    words = query.lower().split()
    matching = {
        (p.name, model): _found(p, model, capability) for p, model in pairs if all(w in model.lower() for w in words)
    }
    if not matching:
        reason = " ".join(errors) or "Ask the user to set one up: `nt.profiles` shows the settings."
        raise ProviderError(f"No model here offers {capability}{f' and matches {query!r}' * bool(query)}. {reason}")
    results = list(matching.values())[: max(1, int(limit))]
    return results[0] | {"results": results, "total": len(matching), "errors": errors}


async def list_provider_models(provider: str, limit: int = 200) -> Json:
    """List the language models of a provider, or of a profile by its name. One with none lists its others."""
    profile = profiles[provider] if provider in profiles else profiles.only_one_of(provider)
    models = [model for model in await _listed(profile) if profile.kind.suits(model, CHAT) or not profile.kind.chats]
    return {
        "provider": profile.provider,
        "total": len(models),
        "results": [_found(profile, m) for m in models[: int(limit)]],
    }


async def list_models(limit: int = 200) -> Json:
    """List the models of every profile."""
    listed, errors = await _listed_by_each(profiles.usable())
    results = [_found(profile, model) for profile, model in listed[: int(limit)]]
    return {"results": results, "total": len(listed), "errors": errors}


async def generate_text(
    prompt: str | None = None,
    model: Any = None,
    provider: str | None = None,
    system: str | None = None,
    messages: list[Json] | None = None,
    images: list[Any] | None = None,
    output_schema: Json | None = None,
    max_tokens: int | None = None,
    temperature: float | None = None,
) -> Json:
    """One model call with no tools. The model is a ref or "provider/id"; without one, the user's default is used.

    Gives text, the provider and model that ran, usage, and with output_schema, result.
    """
    from .client import complete

    choice = {"provider": provider, "id": model} if provider and isinstance(model, str | None) else model
    settings: Json = {
        name: value
        for name, value in {"max_tokens": max_tokens, "temperature": temperature}.items()
        if value is not None
    }
    profile = replace(profiles.resolve(choice), **settings)
    said = [*(messages or ()), *([{"role": "user", "content": prompt}] if prompt else ())]
    pictures = [await asyncio.to_thread(read_image, image) for image in images or ()]
    turn = await complete(profile, Request(read_entries(said, system, pictures), (), output_schema))
    facts = {"text": turn.text, "provider": turn.provider, "model": turn.model, "usage": turn.usage}
    return facts | ({} if output_schema is None else {"result": turn.value})


async def list_secrets() -> Json:
    """List which credentials are set. It never gives a value."""
    names = {name for name in secrets.saved_names() if not name.startswith(SAVED_PREFIX)} | profiles.key_variables()
    places = {name: secrets.place_of(name) for name in sorted(names)}
    rows = [{"key": name, "configured": place is not None, "source": place} for name, place in places.items()]
    own = [{"profile": profile.name, "has_key": key_source(profile) is not None} for profile in profiles.usable()]
    return {"secrets": rows, "profiles": own}


async def request_secret(key: str, reason: str = "", help_url: str = "") -> Json:
    """Ask the user to type a missing secret into a dialog. You never see the value. Never ask for one in the chat."""
    secrets.require_name(key)
    if secrets.place_of(key):
        return {"key": key, "status": "already_set"}
    link = help_url if help_url.startswith("https://") else ""
    place = await prompts.request_secret(prompts.SecretRequest(key, reason[:500], link[:500]))
    return {"key": key, "status": "saved" if place else "declined"}


async def list_settings() -> Json:
    """List the settings that code may read: the default model for each capability."""
    rows: list[Json] = []
    for capability in CAPABILITIES:
        try:
            rows.append({"key": capability, "value": model_ref(profiles.default(capability), capability)})
        except ProviderError:
            rows.append({"key": capability, "value": None})
    return {"settings": rows}


async def get_setting(key: str) -> Json:
    """Get one of the settings that list_settings gives."""
    rows: dict[str, Json] = {row["key"]: row for row in (await list_settings())["settings"]}
    if key not in rows:
        raise NodetoolError(f"There is no setting {key!r}. {suggest(key, rows, 'settings')}")
    return rows[key]


async def set_setting(key: str, value: Any = None) -> Json:
    """Always refused: settings are the user's to change."""
    raise NodetoolError(f"set_setting is refused for {key!r}. Only the user changes settings, in `nt.profiles`.")
