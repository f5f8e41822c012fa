"""whisper.cpp's server, which transcribes with the one model that it has loaded."""

import asyncio

from ...media.sounds import Samples, sound_of
from ..adapters.adapter import given
from ..failures import reported
from ..transport import form, read_json
from .orders import File, Outcome
from .vendor import Vendor, as_fields

_RATE = 16_000


class Whisper(Vendor):
    async def start(self) -> Outcome:
        audio = self.take("audio").content
        wav = await asyncio.to_thread(lambda: File(Samples(sound_of(audio, _RATE, 1)).read(), "audio/wav"))
        # Without a language, it takes all speech for English.
        hints = {"language": self.take("language") or "auto", **{n: self.take(n) for n in ("prompt", "temperature")}}
        fields = as_fields(given(**hints) | self.order.options | {"response_format": "json"})
        url = self.base_url.removesuffix("/inference") + "/inference"
        answer = await self.buy(url, form(fields, [("file", wav.part)]), read_json)
        if "error" in answer:
            raise reported(answer)
        return Outcome(text=" ".join(answer["text"].split()))


VENDOR = Whisper
