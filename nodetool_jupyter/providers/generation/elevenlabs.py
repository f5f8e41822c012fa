"""ElevenLabs: speech, and speech to text."""

from ..adapters.adapter import given, merged
from ..capabilities import SPEECH
from ..transport import form, read_json
from .downloads import read_file
from .orders import Outcome
from .vendor import Vendor, as_fields

# "George", one of the voices that every account has.
_USUAL_VOICE = "JBFqnCBsd6RMkjVDRZzb"


class ElevenLabs(Vendor):
    async def start(self) -> Outcome:
        options, model = dict(self.order.options), {"model_id": self.profile.model}
        fields = given(language_code=self.take("language"))
        if self.order.capability == SPEECH:
            # Any voice_settings replace those stored with the voice.
            speed = None if "speed" in self.order.defaults else self.take("speed")
            fields |= given(text=self.take("text"), voice_settings=given(speed=speed))
            voice = self.in_path(self.take("voice") or _USUAL_VOICE).replace("/", "%2F")
            encoding = self.in_path(options.pop("output_format", "mp3_44100_128"))
            url = f"{self.base_url}/text-to-speech/{voice}?output_format={encoding}"
            return Outcome([await self.buy(url, merged(fields, options) | model, read_file)])
        fields |= given(temperature=self.take("temperature"))
        body = form(as_fields(fields | options | model), [("file", self.take("audio").part)])
        return Outcome(text=(await self.buy(f"{self.base_url}/speech-to-text", body, read_json))["text"])


VENDOR = ElevenLabs
