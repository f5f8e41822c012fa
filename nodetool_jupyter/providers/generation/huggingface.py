"""Hugging Face's router. The hub says who serves a model; its own servers and fal's are spoken to."""

from typing import Any

from ...core.errors import ProviderError
from ...core.values import Json
from ..adapters.adapter import given
from ..capabilities import IMAGE_TO_IMAGE, SPEECH, TRANSCRIPTION
from ..transport import Connection, Payload, read_json
from .downloads import read_file
from .fal import Fal
from .orders import Job, Outcome

_SPOKEN = ("hf-inference", "fal-ai")


class HuggingFace(Fal):
    query = "?_subdomain=queue"

    def __init__(self, connection: Connection) -> None:
        super().__init__(connection)
        self._router = self.base_url.removesuffix("/v1")
        self.base_url = f"{self._router}/fal-ai"

    async def start(self) -> Job | Outcome:
        model, _, wanted = self.in_path(self.profile.model).partition(":")
        host, name = await self._host_of(model, wanted)
        if host == "fal-ai":
            return await self.enqueue(name)
        url, capability = f"{self._router}/hf-inference/models/{model}", self.order.capability
        if capability == TRANSCRIPTION:
            audio = self.take("audio")
            plain = not self.order.options
            body = Payload(audio.content, audio.media_type) if plain else self._body(audio.base64)
            return Outcome(text=(await self.buy(url, body, read_json))["text"])
        if capability == SPEECH:
            return Outcome([await self.buy(url, self._body(self.take("text")), read_file)])
        size = dict(zip(("width", "height"), self.take_size() or (), strict=False))
        shared = {name: self.take(name) for name in ("negative_prompt", "seed", "scheduler")}
        if capability == IMAGE_TO_IMAGE:
            image, *others = self.take("image")
            if others:
                raise ProviderError(f"{model} takes one image, and was given {len(others) + 1}.")
            body = self._body(image.base64, prompt=self.take("prompt"), target_size=size, **shared)
        else:
            body = self._body(self.take("prompt"), **size, **shared)
        return Outcome([await self.buy(url, body, read_file, {"Accept": "image/png"})])

    def _body(self, inputs: str, **parameters: Any) -> Json:
        return {"inputs": inputs, "parameters": given(**parameters) | self.order.options}

    async def _host_of(self, model: str, wanted: str) -> tuple[str, str]:
        """Who serves it, and under which name."""
        facts = await self.look_up(f"/api/models/{model}?expand=inferenceProviderMapping")
        if facts is None and "video" not in self.order.capability:
            return "hf-inference", model  # A private model, or an endpoint with no hub.
        found = (facts or {}).get("inferenceProviderMapping") or {}
        hosts = found if isinstance(found, dict) else {one["provider"]: one for one in found}
        live = {host: one["providerId"] for host, one in hosts.items() if one.get("status") == "live"}
        for host in live:
            if host in _SPOKEN and wanted in ("", host) and (host == "fal-ai" or "video" not in self.order.capability):
                return host, live[host]
        served = f"is served by {', '.join(live) or 'nobody'}"
        raise ProviderError(f"{model} {served}, and only {' and '.join(_SPOKEN)} are built here.", "model")


VENDOR = HuggingFace
