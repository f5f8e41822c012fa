"""`media`, `image`, `audio`, `video`, `canvas` and their kin: the arguments, and the thread that they run on."""

import asyncio
import contextlib
import inspect
import math
import typing
from collections import deque
from collections.abc import Callable
from functools import cache
from typing import Any

from ...core.errors import NodetoolError, ScriptError
from ...core.hints import type_from_hint
from ...core.storage import workspace_folder
from ...core.types import accepts
from ...core.values import Json
from ...core.wording import brief, suggest
from ...media.checks import watched
from ...media.content import Asset, Content
from ...media.refs import content_of
from ..access import Access
from ..handles import Handles
from ..limits import Limits
from ..reach import reach_for
from .timelines import TIMELINE_CALLS, Timelines
from .transforms import CALLS, Guest

MAX_STORED_MB = 4096


class Media:
    """For one call of a body."""

    def __init__(self, access: Access, limits: Limits, handles: Handles, log: Callable[[str], None]) -> None:
        self._log, self._warnings = log, deque[str]()
        self._handles, self._limits, self._plain = handles, limits, reach_for(access, workspace_folder())
        self._reach = self._plain._replace(download=self._download)
        self._downloads: dict[str, Content] = {}
        self._fetches = self._stored = 0
        self._timelines = Timelines(self, access.timeline_link)
        self._kept: set[str] = set()
        self._saving = asyncio.Lock()
        self.closed = False

    async def call(self, name: str, arguments: list[Any]) -> Any:
        try:
            # The order of saves tells a script's timelines apart.
            async with self._saving if name == "timelines.setDocument" else contextlib.nullcontext():
                return await asyncio.to_thread(self._call, name, arguments)
        except NodetoolError as error:
            is_limit = " limit: " in str(error)
            raise ScriptError(f"{error}" if is_limit else f"{name}: {error}") from None
        finally:
            while self._warnings:
                self._log(f"[warn] {self._warnings.popleft()}")

    def _call(self, name: str, arguments: list[Any]) -> Any:
        self._handles.make_room()
        with watched(self._watch):
            result = self.apply(CALLS.get(name) or TIMELINE_CALLS[name], arguments)
        if isinstance(getattr(result, "held", None), Asset):
            self.count_stored(result.held.size())
        return result

    def warn(self, message: str) -> None:
        self._warnings.append(message)  # On a worker thread. `call` logs it on the event loop.

    def count_stored(self, size: int) -> None:
        self._stored += size
        if self._stored > MAX_STORED_MB << 20:
            raise ScriptError(f"Write limit: the body stored more than {MAX_STORED_MB:,} MB of assets")

    def keep(self, content: Content) -> str:
        """Store it as an asset, and give that asset's id."""
        if (id := content.stored().stem) not in self._kept and not isinstance(content, Asset):
            self._kept.add(id)
            self.count_stored(content.size())
        return id

    def _watch(self, fraction: float | None) -> None:
        if self.closed:
            raise ScriptError("The body has ended")

    def _download(self, url: str) -> Content:
        if url not in self._downloads:
            self._fetches += 1
            if self._fetches > self._limits.max_fetches:
                raise ScriptError(f"Fetch limit: more than {self._limits.max_fetches:g} downloads (max_fetches)")
            self._downloads = {url: self._plain.download(url)}
        return self._downloads[url]

    def find(self, value: Any) -> Content:
        if isinstance(value, str):
            value = self._handles.revived({"uri": value})
        return content_of(value, self._reach)

    def apply(self, function: Callable[..., Any], arguments: list[Any]) -> Any:
        """Parameters before the `*` are given in order, and those after it in one object of options."""
        hints, ordered, named = _parameters(function)
        given = dict(zip(ordered, arguments, strict=False))
        options = arguments[len(ordered)] if len(arguments) > len(ordered) else None
        if not isinstance(options, dict | None):
            raise ScriptError(f"Its options are an object, not {brief(options)}.")
        if unknown := [name for name in options or () if name not in named]:
            raise ScriptError(f"There is no option {unknown[0]!r}. {suggest(unknown[0], named, 'options')}")
        given = {name: value for name, value in (given | (options or {})).items() if value is not None}
        for name, parameter in inspect.signature(function).parameters.items():
            if hints[name] is Guest:
                given[name] = self
            elif hints[name] is Timelines:
                given[name] = self._timelines
            elif name in given:
                given[name] = self._checked(name, hints[name], given[name])
            elif parameter.default is parameter.empty:
                raise ScriptError(f"It needs {name}.")
        return function(**given)

    def _checked(self, name: str, hint: Any, value: Any) -> Any:
        if hint is Content:
            return self.find(value)
        if hint == list[Content] and isinstance(value, list):
            return [*map(self.find, value)]
        kind = type_from_hint(hint)
        if kind.name == "int" and isinstance(value, float) and math.isfinite(value):
            return round(value)  # Pixels, which JavaScript often has as width / 2.
        is_finite = not isinstance(value, float) or math.isfinite(value)
        if not (is_finite and accepts(kind, value)) or (kind.name == "list" and not isinstance(value, list)):
            wanted = " or ".join(map(str, kind.choices)) or _WORDS.get(kind.name, kind.name)
            raise ScriptError(f"{name} takes {wanted}, not {brief(value)}.")
        return value


_WORDS = {"int": "a number", "float": "a number", "str": "text", "bool": "true or false", "list": "an array"}


@cache
def _parameters(function: Callable[..., Any]) -> tuple[Json, list[str], list[str]]:
    hints = typing.get_type_hints(function)
    own = [one for one in inspect.signature(function).parameters.values() if hints[one.name] not in (Guest, Timelines)]
    named = [one.name for one in own if one.kind == one.KEYWORD_ONLY]
    return hints, [one.name for one in own if one.name not in named], named
