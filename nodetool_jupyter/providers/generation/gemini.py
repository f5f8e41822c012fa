"""Gemini's own API: `generateContent` for images and audio, and interactions for video."""

import re
from dataclasses import replace
from typing import Any

from ...core.errors import ProviderError
from ...core.values import Json
from ..adapters.adapter import given, merged
from ..capabilities import CAPABILITIES, SPEECH, TRANSCRIPTION
from ..failures import error_text
from ..messages import Usage
from ..transport import Connection, read_json
from .orders import File, Job, Link, Outcome, Waiting, job_cancelled, job_failed
from .vendor import Vendor

_TRANSCRIBE = "Write down the speech in this audio, word for word. Answer with the transcript alone."


class Gemini(Vendor):
    keeps_own_files = True

    def __init__(self, connection: Connection) -> None:
        profile = replace(connection.profile, auth_header=connection.profile.auth_header or "x-goog-api-key")
        super().__init__(Connection(profile, connection.credentials))
        self.base_url = self.base_url.removesuffix("/openai")

    async def start(self) -> Job | Outcome:
        capability = self.order.capability
        if CAPABILITIES[capability] == "video_model":
            return await self._film()
        asking = (
            self._speech if capability == SPEECH else self._transcript if capability == TRANSCRIPTION else self._image
        )
        files, text, config = asking()
        parts = [{"inlineData": {"data": file.base64, "mimeType": file.media_type}} for file in files]
        body = {
            "contents": [{"role": "user", "parts": [*parts, {"text": text}]}],
            "generationConfig": merged(config, self.order.options),
        }
        url = f"{self.base_url}/models/{self.in_path(self.profile.model)}:generateContent"
        return self._read(await self.buy(url, body, read_json))

    def _image(self) -> tuple[list[File], str, Json]:
        # Models that draw only at 1K refuse to be told so.
        size = None if "resolution" in self.order.defaults else self.take("resolution")
        shape = given(aspectRatio=self.take("aspect_ratio"), imageSize=size)
        config = given(responseModalities=["IMAGE"], imageConfig=shape, seed=self.take("seed"))
        return self.take("image") or [], self.take("prompt"), config

    def _speech(self) -> tuple[list[File], str, Json]:
        voice = {"prebuiltVoiceConfig": {"voiceName": self.take("voice") or "Kore"}}
        speech = given(voiceConfig=voice, languageCode=self.take("language"))
        text = ": ".join(filter(None, (self.take("instructions"), self.take("text"))))
        return [], text, {"responseModalities": ["AUDIO"], "speechConfig": speech}

    def _transcript(self) -> tuple[list[File], str, Json]:
        hints = given(Language=self.take("language"), Context=self.take("prompt"))
        text = "\n".join([_TRANSCRIBE, *(f"{name}: {hint}" for name, hint in hints.items())])
        return [self.take("audio")], text, given(temperature=self.take("temperature"))

    def _read(self, answer: Json) -> Outcome:
        candidate = (answer.get("candidates") or [{}])[0]
        parts = [part for part in candidate.get("content", {}).get("parts", ()) if not part.get("thought")]
        text = "".join(part.get("text", "") for part in parts)
        files = [_file(part["inlineData"]) for part in parts if "inlineData" in part]
        reason = answer.get("promptFeedback", {}).get("blockReason") or candidate.get("finishReason", "STOP")
        if reason == "MAX_TOKENS":
            raise ProviderError("The answer was cut off by the model's token limit, so none of it was used.", "length")
        if reason != "STOP" or not (files or (candidate and self.order.capability == TRANSCRIPTION)):
            raise ProviderError(f"The model or its filter refused ({reason}). {text[:300]}".strip(), "refused")
        used = answer.get("usageMetadata", {})
        written = used.get("candidatesTokenCount", 0) + used.get("thoughtsTokenCount", 0)
        counts = _by_modality("input", used.get("promptTokensDetails"), "tokenCount")
        counts |= _by_modality("output", used.get("candidatesTokensDetails"), "tokenCount")
        return Outcome(files, text, Usage(used.get("promptTokenCount", 0), written), counts)

    async def _film(self) -> Job | Outcome:
        said = [{"type": "image", "data": one.base64, "mime_type": one.media_type} for one in self.take("image") or ()]
        said += [{"type": "text", "text": text} for text in [self.take("prompt")] if text]
        seconds, shape = self.take("duration"), {name: self.take(name) for name in ("aspect_ratio", "resolution")}
        # Inline delivery has a limit on size.
        wanted = given(type="video", delivery="uri", duration=seconds and f"{seconds:g}s", **shape)
        body: Json = {"input": [{"type": "user_input", "content": said}], "response_format": wanted}
        body = merged(body, self.order.options) | {"model": self.profile.model}
        answer = await self.buy(f"{self.base_url}/interactions", body, read_json)
        state = _state_of(answer)
        if isinstance(state, Waiting):
            return Job({"id": answer["id"]})
        if isinstance(link := next(iter(state.files), None), Link):
            return Job({"id": answer["id"], "uri": link.url, "usage": answer.get("usage")})
        return state

    async def poll(self, ticket: Json) -> Waiting | Outcome:
        if "uri" in ticket:
            state: Waiting | Outcome = _video([Link(ticket["uri"])], ticket["usage"])
        else:
            state = _state_of(await self.connection.get(f"{self.base_url}/interactions/{self.in_path(ticket['id'])}"))
        link = next(iter(state.files), None) if isinstance(state, Outcome) else None
        if (
            isinstance(state, Waiting)
            or not isinstance(link, Link)
            or not (name := re.search(r"files/[\w-]+", link.url))
        ):
            return state
        stored = await self.connection.get(f"{self.base_url}/{name[0]}")
        if stored["state"] == "FAILED":
            raise job_failed(error_text(stored))
        ready = replace(state, files=[Link(f"{self.base_url}/{name[0]}:download?alt=media")])
        return ready if stored["state"] == "ACTIVE" else Waiting("Storing")

    async def cancel(self, ticket: Json) -> None:
        if "uri" not in ticket:
            await self.connection.post(f"{self.base_url}/interactions/{self.in_path(ticket['id'])}/cancel", {})


def _state_of(answer: Json) -> Waiting | Outcome:
    if answer["status"] in ("queued", "in_progress"):
        return Waiting("Working")
    if answer["status"] == "cancelled":
        raise job_cancelled()
    if answer["status"] != "completed":
        raise job_failed(error_text(answer.get("errors") or answer["status"]))
    made = [part for step in answer["steps"] if step["type"] == "model_output" for part in step.get("content", ())]
    videos = [part for part in made if part["type"] == "video"]
    files = [File.from_base64(v["data"], v["mime_type"]) if v.get("data") else Link(v["uri"]) for v in videos]
    return _video(files, answer.get("usage"))


def _video(files: list[File | Link], usage: Json | None) -> Outcome:
    used = usage or {}
    written = used.get("total_output_tokens", 0) + used.get("total_thought_tokens", 0)
    counts = _by_modality("output", used.get("output_tokens_by_modality"), "tokens")
    return Outcome(files, None, Usage(used.get("total_input_tokens", 0), written), counts)


def _by_modality(side: str, details: Any, count: str) -> Json:
    found = {str(one.get("modality")).lower(): one.get(count) for one in details or ()}
    return {f"{side}_{kind}_tokens": found[kind] for kind in ("image", "audio", "video") if found.get(kind)}


def _file(inline: Json) -> File:
    file = File.from_base64(inline["data"], inline["mimeType"])
    if not re.match(r"audio/(l16|pcm)", file.media_type, re.IGNORECASE):
        return file
    rate = re.search(r"rate=(\d+)", file.media_type)
    return File.from_samples(file.content, int(rate[1]) if rate else 24_000)


VENDOR = Gemini
