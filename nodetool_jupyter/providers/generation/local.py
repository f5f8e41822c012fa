"""Speech and its recognition in the kernel: Piper's voices, and the models that transformers runs."""

from pathlib import Path
from typing import Any

from ...core.errors import ProviderError
from ...core.extras import require
from ...core.values import Json
from ...media.sounds import Samples, from_array, sound_of
from ..adapters.adapter import given
from ..capabilities import SPEECH
from ..local import hub
from ..local.bench import Bench
from .orders import File, Outcome
from .vendor import Vendor

_WINDOW_SECONDS = 30


class Local(Vendor):
    async def check(self) -> str:
        library = await Bench(self.connection).run(lambda: require("transformers", "local"))
        return f"transformers {library.__version__} is installed. Each model is downloaded when it is first used."

    async def start(self) -> Outcome:
        bench, is_piper = Bench(self.connection), hub.file_named(self.profile.model).endswith(".onnx")
        work = self._hear if self.order.capability != SPEECH else self._speak_with_piper if is_piper else self._speak
        outcome = await bench.run(lambda: work(bench))
        self.account_for_the_rest()
        return outcome

    def _pipeline(self, bench: Bench, task: str) -> Any:
        if self.order.options:  # They come from a workflow file, and some of a pipeline's arguments load code.
            raise ProviderError("A model that transformers runs takes no options.")
        library = require("transformers", "local")
        device = given(device=self.profile.device)
        return bench.model(lambda folder: library.pipeline(task, str(folder), trust_remote_code=False, **device), task)

    def _hear(self, bench: Bench) -> Outcome:
        pipeline = self._pipeline(bench, "automatic-speech-recognition")
        sound = sound_of(self.take("audio").content, pipeline.feature_extractor.sampling_rate, 1)
        if not sound.samples.any():
            return Outcome(text="")  # Whisper makes words up for silence.
        settings: Json = {"chunk_length_s": _WINDOW_SECONDS} if pipeline.type.startswith("ctc") else {}
        if pipeline.type == "seq2seq_whisper":
            settings = {"generate_kwargs": self._whisper_hints(pipeline), "return_timestamps": True}
        return Outcome(text=pipeline(sound.samples[:, 0].copy(), **settings)["text"])

    def _whisper_hints(self, pipeline: Any) -> Json:
        hints: Json = {"temperature": float(temperature)} if (temperature := self.take("temperature")) else {}
        if getattr(pipeline.model.generation_config, "is_multilingual", False):
            hints |= given(task="transcribe", language=self.take("language"))
        if prompt := self.take("prompt"):
            hints["prompt_ids"] = pipeline.tokenizer.get_prompt_ids(prompt, return_tensors="pt").to(pipeline.device)
        return hints

    def _speak(self, bench: Bench) -> Outcome:
        spoken = self._pipeline(bench, "text-to-speech")(self.take("text"))
        return Outcome(
            [File(Samples(from_array(spoken["audio"].squeeze(), spoken["sampling_rate"])).read(), "audio/wav")]
        )

    def _speak_with_piper(self, bench: Bench) -> Outcome:
        piper = require("piper", "piper")
        name = self.take("voice") if self.profile.model == hub.PIPER_VOICES else ""

        def load(path: Path) -> Any:
            return piper.PiperVoice.load(path, use_cuda=(self.profile.device or "").startswith("cuda"))

        voice, samples = bench.model(load, "speech", name or ""), bytearray()
        pace = {"length_scale": voice.config.length_scale / (self.take("speed") or 1)}
        for sentence in voice.synthesize(self.take("text"), piper.SynthesisConfig(**pace | self.order.options)):
            samples += sentence.audio_int16_bytes
            bench.progress(0, f"Spoken {len(samples) / 2 / voice.config.sample_rate:.0f} s")
        if not samples:
            raise ProviderError("The text has nothing that this voice can say.")
        return Outcome([File.from_samples(bytes(samples), voice.config.sample_rate)])


VENDOR = Local
