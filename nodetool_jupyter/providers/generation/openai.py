"""OpenAI's routes for images and audio, which other servers copy."""

from ...core.errors import ProviderError
from ...core.values import Json
from ..adapters.adapter import given
from ..capabilities import IMAGE_TO_IMAGE, SPEECH, TRANSCRIPTION
from ..messages import Usage
from ..transport import form, read_json
from .downloads import read_file
from .orders import File, Link, Outcome
from .vendor import Vendor, as_fields

_MOST_CHARACTERS = 4096


class OpenAI(Vendor):
    async def start(self) -> Outcome:
        capability = self.order.capability
        return await (
            self._speak if capability == SPEECH else self._hear if capability == TRANSCRIPTION else self._draw
        )()

    def _fields(self, **fields: object) -> Json:
        return given(**fields) | self.order.options | {"model": self.profile.model}

    async def _draw(self) -> Outcome:
        size = self.take_size()
        fields = self._fields(prompt=self.take("prompt"), size=size and f"{size[0]}x{size[1]}")
        if self.order.capability == IMAGE_TO_IMAGE:
            images = self.take("image")
            files = [("image[]" if len(images) > 1 else "image", image.part) for image in images]
            answer = await self.buy(f"{self.base_url}/images/edits", form(as_fields(fields), files), read_json)
        else:
            answer = await self.buy(f"{self.base_url}/images/generations", fields, read_json)
        media_type, usage = f"image/{answer.get('output_format') or 'png'}", answer.get("usage") or {}
        made = [
            File.from_base64(image["b64_json"], media_type) if image.get("b64_json") else Link(image["url"])
            for image in answer["data"]
        ]
        seen = (usage.get("input_tokens_details") or {}).get("image_tokens")
        return Outcome(made, usage=_tokens(usage), media_usage=given(input_image_tokens=seen))

    async def _speak(self) -> Outcome:
        text = self.take("text")
        if len(text) > _MOST_CHARACTERS and self.profile.provider == "openai":
            raise ProviderError(f"OpenAI speaks up to {_MOST_CHARACTERS:,} characters, and this is {len(text):,}.")
        voice, speed, instructions = self.take("voice") or "alloy", self.take("speed"), self.take("instructions")
        fields = self._fields(input=text, voice=voice, speed=speed, instructions=instructions)
        return Outcome([await self.buy(f"{self.base_url}/audio/speech", fields, read_file)])

    async def _hear(self) -> Outcome:
        hints = {name: self.take(name) for name in ("language", "prompt", "temperature")}
        body = form(as_fields(self._fields(**hints, response_format="json")), [("file", self.take("audio").part)])
        answer = await self.buy(f"{self.base_url}/audio/transcriptions", body, read_json)
        usage = answer.get("usage") or {}
        heard = (usage.get("input_token_details") or {}).get("audio_tokens")
        counts = given(input_audio_tokens=heard, audio_seconds=usage.get("seconds"))
        return Outcome(text=answer["text"], usage=_tokens(usage), media_usage=counts)


def _tokens(usage: Json) -> Usage:
    return Usage(usage.get("input_tokens") or 0, usage.get("output_tokens") or 0)


VENDOR = OpenAI
