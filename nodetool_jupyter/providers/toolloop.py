"""The one tool-calling loop."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ..core.errors import NodetoolError, ProviderError
from ..core.tools import Tool
from ..core.values import Json, to_display_json
from ..core.wording import suggest
from .client import complete
from .messages import Entry, Listener, Request, Say, ToolCall, ToolResult, Turn, Usage
from .profile import Profile

_MOST_MALFORMED_TURNS = 2


@dataclass(frozen=True)
class Budget:
    steps: int = 48
    tool_calls: int = 192


class LoopHost(Listener):
    """Whoever runs the loop overrides what it wants to see or decide."""

    def before_step(self, entries: Sequence[Entry]) -> None:
        """It may raise to end the loop."""

    def on_call(self, call: ToolCall) -> None:
        pass

    def on_step(self, usage: Usage) -> None:
        """The model has had a turn, whether or not that could be used."""

    def on_result(self, call: ToolCall, result: Any, error: str | None) -> None:
        pass

    def objection(self) -> str | None:
        """Asked when the model means to stop. Text sends it back to work."""
        return None


async def run_tool_loop(
    profile: Profile,
    entries: list[Entry],
    tools: Sequence[Tool],
    host: LoopHost,
    budget: Budget,
    schema: Json | None = None,
    unlisted: Sequence[Tool] = (),
) -> Turn:
    """Go on until the model answers without calling a tool. `entries` is only ever appended to.

    `unlisted` tools are not offered, but run if they are called.
    """
    by_name = {tool.name: tool for tool in (*tools, *unlisted)}
    calls = malformed = 0
    for _ in range(budget.steps):
        host.before_step(entries)
        handled_errors = ("malformed_call",) if malformed < _MOST_MALFORMED_TURNS else ()
        try:
            turn = await complete(profile, Request(entries, tools, schema), host, handled_errors=handled_errors)
        except ProviderError as error:
            if error.partial:
                host.on_step(error.partial.usage)
            malformed += 1
            if error.kind not in handled_errors:
                raise
            entries.append(Say("user", f"Your last reply could not be used. {error} Call the tool again, correctly."))
            continue
        entries.append(turn)
        host.on_step(turn.usage)
        calls += len(turn.tool_calls)
        if calls > budget.tool_calls:
            raise ProviderError(f"The model made more than {budget.tool_calls} tool calls without finishing.", "budget")
        for call in turn.tool_calls:
            host.on_call(call)
            result, refusal = await _run_call(call, by_name)
            host.on_result(call, result, refusal)
            answer = {"ok": False, "error": refusal} if refusal else to_display_json(result)
            entries.append(ToolResult(call, json.dumps(answer, ensure_ascii=False, separators=(",", ":"))))
        if not turn.tool_calls:
            if (objection := host.objection()) is None:
                return turn
            entries.append(Say("user", objection))
    raise ProviderError(f"The model took {budget.steps} steps without finishing.", "budget")


async def _run_call(call: ToolCall, tools: dict[str, Tool]) -> tuple[Any, str | None]:
    tool = tools.get(call.name)
    if tool is None or tool.handler is None:
        return None, f"There is no tool {call.name!r}. {suggest(call.name, tools, 'tools')}"
    if call.fault:
        return None, call.fault
    try:
        return await tool.call(call.arguments), None
    except NodetoolError as refusal:
        return None, str(refusal)
