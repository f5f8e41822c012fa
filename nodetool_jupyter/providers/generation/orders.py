"""What is asked of a model that makes or hears media, and what comes back, in no vendor's format."""

import base64
import hashlib
import io
import wave
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from ...core.errors import ProviderError
from ...core.values import Json
from ...media.formats import suffix_of
from ..messages import Encoded, Usage


@dataclass(frozen=True)
class File(Encoded):
    source: str = ""
    """Which part of a workflow made it."""

    @classmethod
    def from_base64(cls, text: str, media_type: str) -> File:
        return cls(base64.urlsafe_b64decode(text), media_type)

    @classmethod
    def from_samples(cls, samples: bytes, rate: int) -> File:
        """A WAV of one channel of 16-bit samples."""
        with wave.open(buffer := io.BytesIO(), "wb") as sound:
            sound.setparams((1, 2, rate, 0, "NONE", ""))
            sound.writeframes(samples)
        return cls(buffer.getvalue(), "audio/wav")

    @property
    def part(self) -> tuple[str, bytes, str]:
        """As a file of a form."""
        return f"input{suffix_of(self.media_type)}", self.content, self.media_type

    @property
    def own_name(self) -> str:
        """For a store where a file of the same name would be overwritten."""
        return hashlib.sha256(self.content).hexdigest()[:32] + suffix_of(self.media_type)


@dataclass(frozen=True)
class Link:
    """A result that is still to be downloaded."""

    url: str
    source: str = ""


@dataclass(frozen=True)
class Order:
    capability: str
    settings: Json
    """By the names of the nodes' inputs. `image` is a list of files, and `audio` and `reference_audio` are one."""
    defaults: Sequence[str] = ()
    """The settings that nobody chose. They give way where a model has no place for them."""
    options: Json = field(default_factory=dict)
    """Fields in the vendor's own names, which win."""


@dataclass(frozen=True)
class Job:
    """An order that a vendor has taken. The ticket is all that is needed to ask after it, from any process."""

    ticket: Json


@dataclass(frozen=True)
class Waiting:
    message: str
    fraction: float = 0


@dataclass(frozen=True)
class Outcome:
    files: Sequence[File | Link] = ()
    text: str | None = None
    usage: Usage = field(default_factory=Usage)
    media_usage: Json = field(default_factory=dict)
    """The counts that have a price of their own."""


@dataclass(frozen=True)
class Product:
    files: list[File]
    text: str
    usage: Usage
    notes: list[str]
    """Where it may differ from what was asked."""


def job_failed(reason: Any) -> ProviderError:
    return ProviderError(f"The job failed: {str(reason or 'no reason was given').rstrip('.')}.", "failed")


def job_cancelled() -> ProviderError:
    return ProviderError("The job was cancelled.", "cancelled")
