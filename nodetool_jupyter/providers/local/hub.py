"""A model's files, from the Hugging Face hub's standard cache. No code and no pickle is ever fetched."""

import io
import re
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ...core.errors import ProviderError
from ...core.extras import require
from ...core.wording import brief
from ..credentials import Credentials
from ..profile import Profile

PIPER_VOICES = "rhasspy/piper-voices"
USUAL_VOICE = "en_US-ljspeech-medium"

_ON_THE_HUB = re.compile(r"(\w[\w.-]*/\w[\w.-]*)((?:/\w[\w.-]*)*)")
_WANTED = ["*.json", "*.txt", "*.model", "*.safetensors"]
_UNWANTED = ["onnx/*", "openvino/*", "*.fp32*"]

Progress = Callable[[float, str], None]
"""Gets a fraction and a message, and raises to stop the work."""


def is_path(model: str) -> bool:
    return bool(re.match(r"[/\\.~]|[A-Za-z]:", model))


def file_named(model: str, voice: str = "") -> str:
    """Piper's voices are many models in one repository."""
    if model != PIPER_VOICES:
        return model
    parts = re.fullmatch(r"(([a-z]+)_[A-Z]+)-(\w+)-(\w+)", voice or USUAL_VOICE)
    if not parts:
        raise ProviderError(f"A voice of Piper has a name such as {USUAL_VOICE}, not {brief(voice)}.")
    return f"{model}/{parts[2]}/{parts[1]}/{parts[3]}/{parts[4]}/{parts[0]}.onnx"


def fetch(profile: Profile, credentials: Credentials, voice: str = "", progress: Progress | None = None) -> Path:
    """The folder of `owner/name`, or the file of `owner/name/file`. Without `progress`, the hub draws its own bars."""
    model = file_named(profile.model, voice)
    if is_path(model):
        if not (path := Path(model).expanduser()).exists():
            raise ProviderError(f"There is no model at {path}.", "model")
        return path
    is_gguf, named = profile.kind.protocol == "gguf", _ON_THE_HUB.fullmatch(model)
    if not named or (not named[2].endswith(".gguf") if is_gguf else named[2] and not named[2].endswith(".onnx")):
        form = "owner/name/file.gguf" if is_gguf else "owner/name"
        raise ProviderError(
            f"A model here is {form} on the hub, or a path that starts with / or ./, not {brief(model)}."
        )
    repository, file = named[1], named[2].removeprefix("/")
    hub = require("huggingface_hub", "gguf" if is_gguf else "piper" if file else "local")
    options: dict[str, Any] = {"token": credentials.key or False, "endpoint": profile.base_url}
    options |= {"tqdm_class": _bar_for(model, progress)} if progress else {}
    try:
        if not file:
            return Path(hub.snapshot_download(repository, allow_patterns=_WANTED, ignore_patterns=_UNWANTED, **options))
        if not is_gguf:
            hub.hf_hub_download(repository, f"{file}.json", **options)
        return Path(hub.hf_hub_download(repository, file, **options))
    except (OSError, ValueError, hub.errors.EntryNotFoundError) as raised:
        error = _explain(raised, hub.errors, profile, repository)
    raise ProviderError(credentials.hide_in(str(error)), error.kind)


def _explain(error: Exception, errors: Any, profile: Profile, repository: str) -> ProviderError:
    token = 'give the profile your token, as its key or with env_var="HF_TOKEN"'
    # A file that is refused, and is not in the cache, is reported as the latter.
    cause = error.__cause__ if isinstance(error.__cause__, errors.HfHubHTTPError) else error
    if isinstance(cause, errors.GatedRepoError):
        page = f"{profile.base_url}/{repository}"
        return ProviderError(f"{repository} is gated. Accept its terms at {page}, and {token}.", "auth")
    if getattr(getattr(cause, "response", None), "status_code", 0) in (401, 403, 404):
        return ProviderError(
            f"The hub does not give {profile.model}. Check the name. If it is private, {token}.", "model"
        )
    return ProviderError(f"{profile.model} is not in the cache, and cannot be downloaded: {cause}", "connection")


def _bar_for(model: str, progress: Progress) -> type:
    from tqdm import tqdm

    counting = threading.Lock()

    class Bar(tqdm):  # type: ignore[misc]
        def __init__(self, *items: Any, **options: Any) -> None:
            super().__init__(*items, **options | {"file": io.StringIO(), "disable": False})

        def update(self, count: float = 1) -> None:
            with counting:
                super().update(count)
            if self.unit == "B" and self.total:
                sizes = f"{self.n / 1e6:,.0f} of {self.total / 1e6:,.0f} MB"
                progress(min(1, self.n / self.total), f"Downloading {model}, {sizes}")

    return Bar


def cached(profile: Profile) -> list[str]:
    """The models in the cache that this provider could load."""
    is_gguf = profile.kind.protocol == "gguf"
    hub = require("huggingface_hub", "gguf" if is_gguf else "local")
    try:
        repositories = [one for one in hub.scan_cache_dir().repos if one.repo_type == "model"]
    except hub.errors.CacheNotFound:
        return []
    files = {
        (one.repo_id, file.file_path.relative_to(revision.snapshot_path).as_posix())
        for one in repositories
        for revision in one.revisions
        for file in revision.files
    }
    if is_gguf:
        return sorted(f"{repository}/{name}" for repository, name in files if name.endswith(".gguf"))
    return sorted({repository for repository, name in files if name.endswith(".safetensors")})
