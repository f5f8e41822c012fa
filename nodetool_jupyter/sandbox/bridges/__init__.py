"""What the kernel does for a body. Each bridge is imported when it is first used."""

import asyncio
import contextlib
import hashlib
import hmac
from collections.abc import Callable
from contextvars import ContextVar
from functools import cached_property
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from ...core.consent import gate, require_consent
from ...core.errors import ScriptError
from ...core.wording import brief
from ..access import Access
from ..handles import Handles
from ..limits import Limits
from ..values import as_bytes

if TYPE_CHECKING:
    from .fetch import Fetcher
    from .media import Media
    from .workspace import Workspace

_ALGORITHMS = ("SHA-1", "SHA-256", "SHA-384", "SHA-512")
# Each of these may start a process.
_MOST_HEAVY_CALLS = 4


class Bridges:
    """For one call of a body. Names are those in js/src/guest/capabilities.ts."""

    def __init__(self, access: Access, limits: Limits, log: Callable[[str], None], handles: Handles) -> None:
        self._access, self._limits, self.log, self.handles = access, limits, log, handles
        self._model_calls = 0
        self._nodes: Any = None

    def close(self) -> None:
        if self._nodes:
            self._nodes.close()
        if "_media" in vars(self):
            self._media.closed = True

    async def call(self, name: str, arguments: list[Any]) -> Any:
        family, _, member = name.partition(".")
        if self.handles.lent:
            arguments = self.handles.revived(arguments)
        if gate.get():
            await require_consent(*_effect_of(family, member, arguments))
        match family:
            case "sleep":
                return await self._sleep(*arguments)
            case "fetch":
                return await self._fetcher.fetch(*arguments)
            case "workspace":
                return await self._workspace.call(member, arguments)
            case "media" | "image" | "audio" | "video" | "canvas" | "timelines":
                async with self._heavy_calls:
                    return await self._media.call(name, arguments)
            case "flow" if self._access.call_nodes and member in ("call", "open", "next", "end"):
                self._nodes = self._nodes or self._access.call_nodes(self._access, self.log, self.count_model_call)
                return await self._nodes.call(member, arguments)
            case "flow":
                raise ScriptError("Calling nodes is not available to this code")
            case "crypto":
                return _hmac(*arguments) if member == "hmac" else _digest(*arguments)
            case "secrets":
                from .secrets import call_secrets

                return await asyncio.to_thread(call_secrets, self._access, member, *arguments)
            case "format":
                from .formats import FORMATS

                return FORMATS[member](*arguments)
            case "xlsx" | "pdf" | "zip":
                from .documents import convert

                async with self._heavy_calls:
                    return await convert(name, arguments)
        return await self._call_tool(member, *arguments)

    @cached_property
    def _heavy_calls(self) -> asyncio.Semaphore:
        return asyncio.Semaphore(_MOST_HEAVY_CALLS)

    @cached_property
    def _fetcher(self) -> Fetcher:
        from .fetch import Fetcher

        return Fetcher(self._access, self._limits)

    @cached_property
    def _workspace(self) -> Workspace:
        from .workspace import Workspace

        return Workspace(self._access, lambda value: self._media.find(value), self.log)

    @cached_property
    def _media(self) -> Media:
        from .media import Media

        return Media(self._access, self._limits, self.handles, self.log)

    async def _sleep(self, milliseconds: Any) -> None:
        if not isinstance(milliseconds or 0, int | float):
            raise ScriptError(f"sleep takes milliseconds, not {brief(milliseconds)}")
        if (milliseconds or 0) > self._limits.max_sleep * 1000:
            raise ScriptError(f"Sleep limit: one sleep may last {self._limits.max_sleep:g} s (max_sleep)")
        await asyncio.sleep(max(0, milliseconds or 0) / 1000)

    def count_model_call(self) -> None:
        self._model_calls += 1
        if self._model_calls > self._limits.max_model_calls:
            raise ScriptError(f"Model call limit: more than {self._limits.max_model_calls:g} calls (max_model_calls)")

    async def _call_tool(self, name: str, arguments: Any) -> Any:
        if name not in self._access.tools:
            raise ScriptError(f"{name} is not available to this code")
        if not isinstance(arguments, dict):
            raise ScriptError(f"{name} takes one object of arguments, not {brief(arguments)}")
        if name == "generate_text":
            self.count_model_call()
        calling_body.set(self)
        async with self._heavy_calls if name.startswith(("run_", "test_")) else contextlib.nullcontext():
            return await self._access.tools[name].call(arguments)


calling_body: ContextVar[Bridges | None] = ContextVar("calling_body", default=None)
"""For a tool that reports to the body that called it."""


def _effect_of(family: str, member: str, arguments: list[Any]) -> tuple[list[str], str]:
    """What undo could not reverse about a call, and the call in words."""
    first = arguments[0] if arguments else ""
    if family == "fetch":
        return ["network"], f"let JavaScript send a request to {brief(urlsplit(str(first)).netloc)}"
    if family == "secrets" and member != "list":
        return ["secrets"], f"let JavaScript read the secret {brief(first)}"
    if family == "workspace" and member in ("write", "writeBytes", "mkdir", "copy", "move", "remove"):
        return ["files"], f"let JavaScript call workspace.{member} on {brief(first)}"
    if family == "workspace" and member == "fromAsset":
        return ["files"], f"let JavaScript call assetToSandbox on {brief(arguments[-1])}"
    if family == "timelines" and member == "setDocument":
        name = arguments[-1].get("name") if arguments and isinstance(arguments[-1], dict) else None
        return ["files"], f"let JavaScript save the timeline {brief(first or name or 'Untitled')}"
    if family == "tool" and member in ("generate_text", "run_agent"):
        return ["model"], "let JavaScript call a model"
    if family == "tool" and member.startswith(("save_", "edit_", "delete_", "create_", "restore_")):
        return ["files"], f"let JavaScript call {member}"
    return [], ""


def _hash_name(algorithm: object) -> str:
    name = str(algorithm).lower().replace("-", "")
    if f"SHA-{name[3:]}" not in _ALGORITHMS or not name.startswith("sha"):
        raise ScriptError(f"There is no algorithm {brief(algorithm)}. The algorithms are: {', '.join(_ALGORITHMS)}")
    return name


def _digest(algorithm: object, data: object) -> bytes:
    return hashlib.new(_hash_name(algorithm), as_bytes(data)).digest()


def _hmac(algorithm: object, key: object, data: object) -> bytes:
    return hmac.digest(as_bytes(key), as_bytes(data), _hash_name(algorithm))
