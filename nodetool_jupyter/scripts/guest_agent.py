"""`run_agent`: the tool loop, started by code in the sandbox."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from ..core.errors import ScriptError
from ..core.tools import Tool
from ..core.values import Json, to_display_json
from ..core.wording import suggest
from ..providers.messages import Entry, Say, ToolCall, Turn, Usage
from ..providers.metering import ToolRun, execute_tool
from ..providers.profiles import profiles
from ..providers.toolloop import Budget, LoopHost, run_tool_loop
from ..sandbox.bridges import calling_body

_LINE_CHARACTERS = 300


class _Transcript(LoopHost):
    """Each entry also goes to the body's log as it happens."""

    def __init__(self, log: Callable[[str], None], count_call: Callable[[], None]) -> None:
        self.entries: list[Json] = []
        self.usage = Usage(cost=0)
        self._log, self._count_call, self._text = log, count_call, ""

    def before_step(self, entries: Sequence[Entry]) -> None:
        self._count_call()

    def on_text(self, fragment: str) -> None:
        self._text += fragment

    def on_retry(self, reason: str) -> None:
        self._text = ""

    def on_step(self, usage: Usage) -> None:
        self.usage += usage
        if text := self._text.strip():
            self.entries.append({"type": "text", "text": text})
            self._log(f"[agent] {text[:_LINE_CHARACTERS]}")
        self._text = ""

    def on_call(self, call: ToolCall) -> None:
        self._log(f"[agent] {call.name}({json.dumps(call.arguments)[:_LINE_CHARACTERS]})")

    def on_result(self, call: ToolCall, result: Any, error: str | None) -> None:
        outcome = {"error": error} if error else {"result": to_display_json(result)}
        self.entries.append({"type": "tool_call", "name": call.name, "arguments": call.arguments, **outcome})
        self._log(f"[agent] {json.dumps(outcome)[:_LINE_CHARACTERS]}")


def _make_replayable(tool: Tool) -> Tool:
    async def call(**arguments: Any) -> Any:
        return await execute_tool(ToolRun([tool.name, arguments], partial(tool.call, arguments)))

    return replace(tool, handler=call)


async def run_guest_agent(
    available: Mapping[str, Tool], asked: list[str], model: Any, said: list[Say], schema: Json | None
) -> Json:
    offered = {name: tool for name, tool in available.items() if name not in ("run_agent", "generate_text")}
    if unknown := [name for name in asked if name not in offered]:
        raise ScriptError(f"There is no tool {unknown[0]!r}. {suggest(unknown[0], offered, 'tools')}")
    body = calling_body.get()
    assert body is not None, "only code in the sandbox is offered run_agent"
    host, tools = (
        _Transcript(body.log, body.count_model_call),
        [_make_replayable(offered[name]) for name in dict.fromkeys(asked)],
    )
    turn: Turn = await run_tool_loop(profiles.resolve(model), [*said], tools, host, Budget(), schema)
    facts = {"text": turn.text, "provider": turn.provider, "model": turn.model, "usage": host.usage}
    return facts | {"transcript": host.entries} | ({} if schema is None else {"result": turn.value})
