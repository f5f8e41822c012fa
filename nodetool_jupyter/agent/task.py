"""One request to the agent, and what became of it."""

import asyncio
import concurrent.futures
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from ..core.deadline import not_timed
from ..core.errors import NodetoolError
from ..core.loop import wait
from ..core.values import Json
from ..graph.store import StepIdentity
from ..providers.messages import Entry, Usage
from .intent import Intent
from .plan import Plan

Status = Literal["running", "waiting", "completed", "failed", "cancelled"]


@dataclass
class Activity:
    """One tool call, told from its real result. `ok` is None while it runs."""

    tool: str
    ok: bool | None = None
    lines: list[str] = field(default_factory=list)
    nodes: list[str] = field(default_factory=list)


class Response(NamedTuple):
    approved: bool
    for_chat: bool = False
    text: str = ""


class FollowUp(NamedTuple):
    """What the user said to a waiting task, after this many of its tool calls."""

    after: int
    text: str
    amends: bool


@dataclass(eq=False)
class Pause:
    """What a waiting task needs from the user."""

    kind: Literal["approval", "question", "proposal"]
    text: str
    choices: list[str] = field(default_factory=list)
    """For a question, suggested answers. For an approval, the kinds of action."""
    id: str = field(default_factory=lambda: uuid.uuid4().hex, repr=False)
    response: concurrent.futures.Future[Response] = field(default_factory=concurrent.futures.Future, repr=False)


@dataclass(eq=False, repr=False)
class AgentTask:
    """`text` is the model's answer. `changes` is what the graph really gained, as the host recorded it."""

    request: str
    status: Status = "running"
    intent: Intent = "unknown"
    text: str = ""
    changes: list[str] = field(default_factory=list)
    nodes: list[str] = field(default_factory=list)
    """Those that it changed."""
    error: str | None = None
    waiting_for: Pause | None = None
    proposal: list[str] = field(default_factory=list)
    diffs: dict[str, str] = field(default_factory=dict)
    """Code and text that it changed or proposes to change, by place."""
    plan: Plan = field(default_factory=Plan)
    activity: list[Activity] = field(default_factory=list)
    follow_ups: list[FollowUp] = field(default_factory=list)
    replaces: AgentTask | None = None
    """The task that was undone for this retry of it."""
    is_amended: bool = False
    """The user has changed their mind, so the request's own words no longer say what must be true."""
    discoveries: list[str] = field(default_factory=list)
    validation: list[str] | None = None
    """The new errors at the last check."""
    steps: int = 0
    prose_attempts: int = 0
    model: str = ""
    usage: Usage = field(default=Usage(cost=0))
    reason: str = ""
    doing: str = ""
    thinking: str = ""
    holds_cell: bool = False
    history: tuple[Entry, ...] = ()
    """The conversation before it, which a retry starts from."""
    undo_step: StepIdentity | None = None
    settled: concurrent.futures.Future[None] = field(default_factory=concurrent.futures.Future)
    """Done once it ends or waits. Going on replaces it."""
    cancel: Callable[[], object] = lambda: None
    changed: Callable[[], object] = lambda: None

    @property
    def is_over(self) -> bool:
        return self.status not in ("running", "waiting")

    def approve(self, *, for_chat: bool = False) -> AgentTask:
        """Allow the action, or accept the proposal. `for_chat` allows that kind of action from now on."""
        return self.respond(Response(True, for_chat)).block()

    def deny(self) -> AgentTask:
        """Refuse the action, reject the proposal, or decline to answer."""
        return self.respond(Response(False)).block()

    def answer(self, text: str) -> AgentTask:
        """Answer the question. To an action or a proposal, say what you want instead."""
        if not isinstance(text, str) or not text.strip():
            raise NodetoolError("The answer is empty.")
        return self.respond(Response(False, text=text)).block()

    def respond(self, response: Response) -> AgentTask:
        pause = self.waiting_for
        if pause is None:
            raise NodetoolError(f"The task is not waiting: it is {self.status}.")
        if pause.kind == "question" and response.approved:
            raise NodetoolError(f"The task waits for answer(text), to this question: {pause.text}")
        if response.text:
            self.follow_ups.append(FollowUp(len(self.activity), response.text, pause.kind == "proposal"))
        self.waiting_for, self.status, self.settled = None, "running", concurrent.futures.Future()
        pause.response.set_result(response)
        self.changed()
        return self

    def block(self) -> AgentTask:
        self.holds_cell = True
        try:
            wait(self.settled, self.cancel)
        finally:
            self.holds_cell = False
            self.changed()
        return self

    async def pause(self, pause: Pause) -> Response:
        if self.is_over:
            raise asyncio.CancelledError
        settled, self.waiting_for, self.status = self.settled, pause, "waiting"
        settled.set_result(None)
        self.changed()
        with not_timed():
            return await asyncio.wrap_future(pause.response)

    @property
    def diagnostics(self) -> Json:
        return {
            "intent": self.intent,
            "status": self.status,
            "steps": self.steps,
            "prose_attempts": self.prose_attempts,
            "tools": [activity.tool for activity in self.activity],
            "discoveries": self.discoveries,
            "failed_calls": [line for activity in self.activity if activity.ok is False for line in activity.lines],
            "edits": self.changes,
            "validation": None if self.validation is None else {"ok": not self.validation, "errors": self.validation},
            "pending": self.plan.pending,
            "model": self.model,
            "input_tokens": self.usage.input_tokens,
            "output_tokens": self.usage.output_tokens,
            "cost": self.usage.cost,
            "completion_reason": self.reason,
        }

    def __repr__(self) -> str:
        if self.status == "completed":
            return "\n".join([self.text, *(f"  {line}" for line in self.changes or ["No changes."])]).strip()
        if pause := self.waiting_for:
            calls = "answer(text)" if pause.kind == "question" else "approve() or deny()"
            return "\n".join([pause.text, *(f"  {line}" for line in self.proposal), f"It waits for {calls}."])
        return "The request is running." if self.status == "running" else f"The request {self.status}. {self.error}"
