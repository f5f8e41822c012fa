"""The agent's tools. The list that a model sees is short and fixed; the rarer ones are behind a pair."""

import json
from dataclasses import replace
from typing import Any

from ..core.consent import require_consent
from ..core.errors import EditError, NodetoolError
from ..core.secrets import given_to_code
from ..core.tools import Tool
from ..core.values import Json, to_display_json
from ..core.wording import suggest
from ..scripts.callers import AGENT_AUTHOR, Caller
from ..scripts.operations import Operations
from ..scripts.store import ScriptStore, Version
from .graph_tools import TEXT, GraphTools, arguments
from .task import AgentTask, Pause
from .variables import inspect_variable

CALL = "tools.call"
CHANGING = ("graph.edit", "save_", "edit_", "delete_", "create_", "restore_")

_READING = ("list_", "get_", "validate_", "diff_", "find_", "inspect_")
_MOST_RESULT_CHARACTERS = 24_000
_RARER = (
    "Gives the arguments of rarer tools, or with no names, lists them all. They handle stored scripts "
    "(list_js_scripts, get_js_script, save_js_script, edit_js_script, test_js_script), Code bodies (run_code), packs "
    "(list_sandbox_packages), models (find_model), secrets (request_secret) and notebook data (inspect_variable)."
)
_STEP = arguments(["description"], description=TEXT, tool=TEXT, node=TEXT)


class DeclinedError(Exception):
    """Not a `NodetoolError`, which would only go back to the model."""


class Toolbox:
    def __init__(
        self, task: AgentTask, graph: GraphTools, scripts: ScriptStore, *, reads_only: bool, attended: bool
    ) -> None:
        self._task, self._graph, self._scripts, self._attended = task, graph, scripts, attended
        shared = Operations(Caller(AGENT_AUTHOR), scripts).tools()
        rarer = [tool for name, tool in shared.items() if name not in ("run_agent", "set_setting")]
        rarer = [
            tool for tool in (*rarer, Tool.of(inspect_variable)) if not reads_only or tool.name.startswith(_READING)
        ]
        self.unlisted = [*map(self._guarded, rarer)]
        self._by_name = {tool.name: tool for tool in self.unlisted}
        acting = [] if reads_only else [*map(self._guarded, graph.acting()), *self._controls()]
        names = {"type": "array", "items": TEXT}
        self.listed = [
            *map(self._guarded, graph.reading()),
            *acting,
            Tool("tools.describe", _RARER, arguments(names=names), self._describe),
            Tool(CALL, "Call a rarer tool.", arguments(["name"], name=TEXT, arguments={"type": "object"}), self._call),
            Tool(
                "task.request_input",
                "Ask the user for something essential that you cannot find out, and wait for the answer.",
                arguments(["question"], question=TEXT, choices=names),
                self._request_input,
            ),
        ]

    def _controls(self) -> list[Tool]:
        planning = "For long work, record the steps left. Each is completed only by a successful call of its tool."
        declining = "End with no change, if the request cannot be done or needs nothing done."
        return [
            Tool("task.plan", planning, arguments(["steps"], steps={"type": "array", "items": _STEP}), self._plan),
            Tool("task.decline", declining, arguments(["reason"], reason=TEXT), self._decline),
        ]

    def _guarded(self, tool: Tool) -> Tool:
        async def call(**given: Any) -> Any:
            assert tool.handler is not None
            if self._task.intent == "question" and tool.name.startswith(CHANGING):
                raise EditError("The user asked a question, so nothing may change. Answer it, and offer the change.")
            if tool.name == "generate_text":
                await require_consent(["model"], "call a model")
            result = await tool.handler(**given)
            if isinstance(result, Version) and tool.name.startswith(CHANGING) and result.version > 1:
                for old in self._scripts.history(result.id)[1:2]:
                    self._graph.follow(old, result)
            return _fit(given_to_code.in_json(to_display_json(result)))

        return replace(tool, handler=call)

    def _named(self, name: str) -> Tool:
        if name not in self._by_name:
            raise NodetoolError(f"There is no tool {name!r}. {suggest(name, self._by_name, 'rarer tools')}")
        return self._by_name[name]

    async def _describe(self, names: list[str] | None = None) -> Json:
        if not names:
            return {tool.name: tool.description.partition(". ")[0] for tool in self.unlisted}
        return {tool.name: {"help": tool.description, "arguments": tool.parameters} for tool in map(self._named, names)}

    async def _call(self, name: str, arguments: Json | None = None) -> Any:
        return await self._named(name).call(arguments or {})

    async def _plan(self, steps: list[Json]) -> Json:
        doing = [tool.name for tool in (*self.listed, *self.unlisted) if not tool.name.startswith(("task.", "tools."))]
        self._task.plan.record(steps, doing)
        return {"pending": self._task.plan.pending}

    async def _decline(self, reason: str) -> None:
        raise DeclinedError(f"The model declined: {reason.rstrip('.')}.")

    async def _request_input(self, question: str, choices: list[str] | None = None) -> Json:
        if not self._attended:
            raise DeclinedError(f"task.request_input is refused, because nobody is here to answer: {question}")
        response = await self._task.pause(Pause("question", question, (choices or [])[:8]))
        if response.text and self._task.intent == "question":
            self._task.intent = "unknown"  # The answer may ask for a change.
        return {"answer": response.text} if response.text else {"answer": None, "note": "The user declined to answer."}


def _fit(result: Any) -> Any:
    text = json.dumps(result, ensure_ascii=False)
    if len(text) <= _MOST_RESULT_CHARACTERS or (isinstance(result, dict) and "changes" in result):
        return result
    verdict = {"ok": result["ok"]} if isinstance(result, dict) and "ok" in result else {}
    return verdict | {
        "start": text[:_MOST_RESULT_CHARACTERS],
        "note": f"Cut from {len(text):,} characters. Ask for less.",
    }
