"""Test Connection: a real completion, with a tool, because some models refuse only those."""

import time
from dataclasses import dataclass, replace

from ..core.errors import NodetoolError, ProviderError
from ..core.tools import Tool
from .client import complete
from .generation import vendor_for
from .messages import Request, Say
from .profile import Profile

_PING = Tool("connection.confirm", "Confirms that the connection works.")
_REQUEST = Request([Say("user", "Call the tool that confirms the connection.")], [_PING])
# The server answered, and it is the model that cannot call a tool.
_MODELS_FAULT = ("malformed_call", "length")


@dataclass(frozen=True, repr=False)
class ConnectionTest:
    ok: bool
    calls_tools: bool
    message: str

    def __repr__(self) -> str:
        return self.message


async def check_connection(profile: Profile, typed_key: str | None = None) -> ConnectionTest:
    if not profile.kind.chats:
        return await _check_without_buying(profile, typed_key)
    began = time.perf_counter()
    try:
        brief_one = replace(profile, retries=0, max_tokens=profile.max_tokens or 2048)
        called = any(
            call.name == _PING.name for call in (await complete(brief_one, _REQUEST, None, typed_key)).tool_calls
        )
    except ProviderError as error:
        if error.kind not in _MODELS_FAULT:
            return ConnectionTest(False, False, str(error))
        called = False
    answered = f"{profile.model} answered in {time.perf_counter() - began:.1f} s"
    verdict = " and called a tool." if called else ", but did not call the tool. It may be too weak for the agent."
    return ConnectionTest(True, called, answered + verdict)


async def _check_without_buying(profile: Profile, typed_key: str | None) -> ConnectionTest:
    try:
        return ConnectionTest(True, False, await (await vendor_for(replace(profile, retries=0), typed_key)).check())
    except NodetoolError as error:
        return ConnectionTest(False, False, str(error))
