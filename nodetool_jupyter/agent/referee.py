"""The host of the tool loop: it records what really happened, and decides whether the model may stop."""

import json
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from ..core.errors import EditError
from ..core.values import Json
from ..core.wording import plural
from ..providers.messages import Entry, ToolCall, Usage
from ..providers.toolloop import Budget, LoopHost
from .intent import promises_an_edit
from .memory import characters_in
from .outline import short
from .plan import EDIT
from .task import Activity, AgentTask
from .toolbox import CALL

BUDGET = Budget(steps=48, tool_calls=192)
MOST_PROSE_ATTEMPTS = 4

_MOST_UNKNOWN_TOOLS = _MOST_EQUAL_FAILURES = 3
_MOST_FAILURES_IN_A_ROW = 8
_THINKING_CHARACTERS = 4000


class TooLongError(Exception):
    """The conversation must restart from a summary."""


class Referee(LoopHost):
    def __init__(
        self,
        task: AgentTask,
        find_faults: Callable[[bool], list[str]],
        on_call: Callable[[], None],
        *,
        reads_only: bool,
    ) -> None:
        """`find_faults` says what keeps the work from being done. It is told whether a change was promised."""
        self.room = 0
        """How many characters the conversation may hold."""
        self._reads_only = reads_only
        self._task, self._find_faults, self._on_call = task, find_faults, on_call
        self._reply = ""
        self._refused_edit: str | None = None
        self._failures: Counter[str] = Counter()
        self._failures_in_a_row = self._unknown_tools = 0

    def _say(self, doing: str) -> None:
        self._task.doing = doing
        self._task.changed()

    def before_step(self, entries: Sequence[Entry]) -> None:
        if self._task.steps >= BUDGET.steps:
            raise EditError(f"The model took {BUDGET.steps} steps without finishing.")
        if characters_in(entries) > self.room:
            raise TooLongError
        self._reply = ""
        self._say("Waiting for the model")

    def on_text(self, fragment: str) -> None:
        self._reply += fragment
        self._say(f"Writing, {plural(len(self._reply), 'character')} so far")

    def on_thinking(self, fragment: str) -> None:
        self._task.thinking = (self._task.thinking + fragment)[-_THINKING_CHARACTERS:]
        self._say("Thinking")

    def on_retry(self, reason: str) -> None:
        self._reply = ""
        self._say(reason)

    def on_step(self, usage: Usage) -> None:
        self._task.steps += 1
        self._task.usage += usage

    def on_call(self, call: ToolCall) -> None:
        if len(self._task.activity) >= BUDGET.tool_calls:
            raise EditError(f"The model made more than {BUDGET.tool_calls} tool calls without finishing.")
        self._on_call()
        self._task.activity.append(Activity(str(call.arguments.get("name")) if call.name == CALL else call.name))
        self._say(f"Calling {self._task.activity[-1].tool}")

    def on_result(self, call: ToolCall, result: Any, error: str | None) -> None:
        task, card = self._task, self._task.activity[-1]
        facts: Json = result if isinstance(result, dict) else {}
        card.ok = not error and facts.get("ok", True) is not False
        card.lines = [error] if error else _summary(card.tool, call.arguments, facts)
        if self._reads_only and error and error.startswith("There is no tool 'graph"):
            card.lines = ["In Ask mode, nothing is changed or run."]
        named = facts.get("nodes") if card.tool == EDIT else call.arguments.get("ids") or facts.get("tracebacks")
        card.nodes = [] if error else list(named or ())
        if card.tool == EDIT:
            self._refused_edit = error
        if card.tool == "nodes.search" and card.ok:
            task.discoveries += [line.partition("(")[0] for line in facts["types"]]
        if card.ok:
            task.plan.credit(card.tool, card.nodes, len(facts["changes"]) if card.tool == EDIT else 1)
        task.changed()
        self._stop_if_stuck(call, error)

    def _stop_if_stuck(self, call: ToolCall, error: str | None) -> None:
        self._failures_in_a_row = self._failures_in_a_row + 1 if error else 0
        if not error:
            return
        self._unknown_tools += error.startswith("There is no tool")
        self._failures[key := json.dumps([call.name, call.arguments, error], sort_keys=True)] += 1
        for count, most, habit in (
            (self._unknown_tools, _MOST_UNKNOWN_TOOLS, "called tools that do not exist"),
            (self._failures[key], _MOST_EQUAL_FAILURES, "made the same failing call"),
            (self._failures_in_a_row, _MOST_FAILURES_IN_A_ROW, "made a failing call"),
        ):
            if count >= most:
                raise EditError(f"The model {habit} {count} times. The last: {error}")

    def objection(self) -> str | None:
        task = self._task
        faults = self._find_faults(promises_an_edit(self._reply))
        if self._refused_edit and task.intent != "question" and not self._refused_edit.startswith("There is no tool"):
            faults.append(f"The last graph.edit was refused: {self._refused_edit}")
        faults += [f"This planned step is not done: {step}" for step in task.plan.pending]
        if not faults:
            return None
        task.prose_attempts += 1
        if task.prose_attempts >= MOST_PROSE_ATTEMPTS:
            raise EditError(f"The model did not repair or finish its work. {' '.join(faults)}")
        return "You are not finished. Use the tools to put this right, or call task.decline:\n" + "\n".join(faults)


def _summary(tool: str, arguments: Json, result: Json) -> list[str]:
    if tool == EDIT:
        return [*result["changes"], *(f"Error: {line}" for line in result["validation"]["new_errors"])]
    if tool == "graph.run" and "outputs" in result:
        lines = [f"{name}: {', '.join(values) or 'no value'}" for name, values in result["outputs"].items()]
        return [*filter(None, [result.get("error")]), *lines]
    if tool == "nodes.search":
        return [f"{plural(len(result['types']), 'type')} for “{arguments['query']}”"]
    if tool == "graph.inspect":
        return [", ".join(arguments.get("ids") or [arguments.get("query") or "The whole graph"])]
    if tool == "task.request_input":
        return [arguments["question"], result["answer"] or "No answer."]
    if "passed" in result:
        return [f"{result['passed']} passed, {result['failed']} failed"]
    if "document" in result:
        return [f"{result['name']}, version {result['version']}"]
    return result.get("pending") or [result.get("error") or short(result, 400)]
