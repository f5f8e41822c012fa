"""What the vendors' modules share. One `Vendor` serves one order."""

import json
import math
import re
from dataclasses import replace
from typing import Any, ClassVar

from ...core.errors import ProviderError
from ...core.values import Json
from ...core.wording import brief
from ...media.formats import mime_of
from ..capabilities import CAPABILITIES, COMFY_WORKFLOW, SPEECH, TRANSCRIPTION
from ..credentials import Credentials
from ..metering import RequestState, placed_orders
from ..transport import Connection, Payload, Reader, read_json
from .orders import File, Job, Order, Outcome, Waiting

_ESSENTIAL = ("text", "image", "audio", "reference_audio")
_SHARED_CONTAINERS = (("audio", "video/mp4"), ("audio", "video/webm"), ("video", "image/gif"))
_PIXELS = {"1K": 1024**2, "2K": 2048**2, "4K": 3840 * 2160}
_SIDE_STEP = 16
_PATH = re.compile(r"\w[\w.:@-]*(/\w[\w.:@-]*)*", re.ASCII)


class Vendor:
    keeps_own_files: ClassVar[bool] = False
    """Its API itself may serve a result, to those with the key."""

    def __init__(self, connection: Connection) -> None:
        self.connection, self.profile = connection, connection.profile
        self.base_url = self.profile.base_url
        self.order, self.request_state = Order("", {}), RequestState()
        self.left: Json = {}
        """The settings that no field has taken yet."""
        self.notes: list[str] = []
        self.has_finished = False
        """Whether the order is known to have been carried out."""
        self._placed = [] if (placed := placed_orders.get()) is None else placed

    def accept(self, order: Order, request_state: RequestState) -> None:
        self.order, self.request_state, self.left = order, request_state, dict(order.settings)

    async def start(self) -> Job | Outcome:
        """Places the order, with one call of `buy`."""
        raise NotImplementedError

    async def poll(self, ticket: Json) -> Waiting | Outcome:
        raise NotImplementedError

    async def cancel(self, ticket: Json) -> None:
        """Where the vendor has a way."""

    async def check(self) -> str:
        if not self.profile.kind.probe:
            return f"The profile has a key. {self.profile.kind.title} has no way to try it without paying."
        self.checked(await self.connection.get(self.base_url + self.profile.kind.probe))
        return f"{self.profile.address} answered. No model was called."

    def checked(self, answer: Any) -> Any:
        """For a vendor that refuses under status 200."""
        return answer

    async def buy[T](self, url: str, body: Json | Payload, read: Reader[T], headers: Json | None = None) -> T:
        self.account_for_the_rest()
        if self.profile.kind.free:
            return await self.connection.send(url, body, read, headers)
        self.count_as_placed()
        self.request_state.set_ticket({})
        try:
            return await self.connection.send(url, body, read, headers, once=True)
        except ProviderError as error:
            if error.kind != "unsettled":
                self.was_refused()
            raise

    def require_usable(self, files: list[File], text: object) -> None:
        """Before it is cached."""
        capability, model = self.order.capability, self.profile.model
        if capability == TRANSCRIPTION and not isinstance(text, str):
            raise ProviderError(f"{model} gave no transcript. Is it a model for this node?", "protocol")
        if capability in (TRANSCRIPTION, COMFY_WORKFLOW):
            return
        kind = "audio" if capability == SPEECH else CAPABILITIES[capability].removesuffix("_model")
        found = mime_of(files[0].content, files[0].media_type) if files and files[0].content else "nothing"
        if not found.startswith(kind) and (kind, found) not in _SHARED_CONTAINERS:
            raise ProviderError(f"{model} gave {found}, not {kind}. Is it a model for this node?", "protocol")

    def count_as_placed(self) -> None:
        self._placed.append(self)
        self.request_state.set_billable(True)

    def was_refused(self) -> None:
        self._placed.remove(self)
        self.request_state.set_billable(False)
        self.request_state.set_ticket(None)

    def take(self, name: str) -> Any:
        return self.left.pop(name, None)

    def account_for_the_rest(self) -> None:
        left, self.left = self.left, {}
        if lacking := [name for name in _ESSENTIAL if name in left]:
            raise ProviderError(f"{self.profile.model} has no place for {lacking[0]}. Is it a model for this node?")
        if unused := [name for name in left if name not in self.order.defaults]:
            self.notes.append(f"{self.profile.model} has no place for {', '.join(unused)}, so that was not sent.")

    def take_size(self) -> tuple[int, int] | None:
        """In pixels. From an aspect ratio, it is exactly that, with sides that are multiples of 16."""
        if "width" in self.left:
            self.take("aspect_ratio")
            return self.take("width"), self.take("height")
        if "aspect_ratio" not in self.left:
            return None
        ratio, resolution = self.take("aspect_ratio"), self.take("resolution") or "1K"
        if resolution.upper() not in _PIXELS:
            raise ProviderError(f"resolution is one of {', '.join(_PIXELS)}, not {brief(resolution)}.")
        sides = re.fullmatch(r"([1-9]\d?):([1-9]\d?)", ratio)
        if not sides:
            raise ProviderError(f"aspect_ratio is two whole numbers below 100, such as 16:9, not {brief(ratio)}.")
        across, down = (int(side) // math.gcd(*map(int, sides.groups())) for side in sides.groups())
        unit = max(1, round(math.sqrt(_PIXELS[resolution.upper()] / across / down) / _SIDE_STEP)) * _SIDE_STEP
        if unit > _SIDE_STEP and across * down * unit**2 > _PIXELS["4K"]:
            unit -= _SIDE_STEP
        return across * unit, down * unit

    def in_path(self, name: str) -> str:
        """A workflow file may have written it, and must not steer the key to another route."""
        if not _PATH.fullmatch(name):
            raise ProviderError(f"{brief(name)} is not a name that {self.profile.kind.title} could have given.")
        return name

    async def look_up(self, path: str, catalog: str = "") -> Any:
        """From the public catalog, with no key. An endpoint of the user's own stands in for it."""
        profile = self.profile
        is_usual = profile.address == profile.kind.endpoint
        host = (catalog or profile.kind.catalog) if is_usual else "/".join(profile.address.split("/")[:3])
        public = Connection(replace(profile, endpoint=host), Credentials())
        return await unless_absent(public, host + path)


async def unless_absent(connection: Connection, url: str) -> Any:
    try:
        return await connection.send(url, None, read_json)
    except ProviderError as error:
        if error.kind in ("model", "protocol") or (error.kind == "auth" and not connection.credentials.key):
            return None
        raise


def as_fields(fields: Json) -> Json:
    """For a form, whose fields are text."""
    return {name: value if isinstance(value, str) else json.dumps(value) for name, value in fields.items()}
