"""A conversation about one graph: its tasks, its history, and what the user has allowed."""

import threading
from collections.abc import Iterable
from typing import get_args

from ..core.deadline import OutOfTimeError, limited
from ..core.errors import EditError, NodetoolError
from ..core.loop import submit
from ..core.project import Project, in_own_project
from ..core.values import digest
from ..providers.credentials import known_keys
from ..providers.messages import Entry, Say
from ..providers.profile import Profile
from ..providers.profiles import profiles
from .approvals import Approvals, kinds_named
from .desk import Desk
from .graph_tools import Discoveries
from .intent import classify
from .prompt import SYSTEM
from .task import AgentTask, Response, Status
from .toolbox import DeclinedError
from .work import ASKED, Mode, RejectedError, Work

TASK_SECONDS = 600


def mode_named(mode: str) -> Mode:
    modes: tuple[Mode, ...] = get_args(Mode)
    if mode not in modes:
        raise NodetoolError(f"There is no mode {mode!r}. The modes are: {', '.join(modes)}.")
    return modes[modes.index(mode)]


class Session:
    def __init__(self, desk: Desk, profile: Profile | str | None, mode: str, allow: str | Iterable[str] = ()) -> None:
        self.desk, self.profile, self.mode = desk, profile, mode_named(mode)
        self.allowed = kinds_named(allow)
        self.attended = True
        """Whether anybody can be asked."""
        self.tasks: list[AgentTask] = []
        self._history: tuple[Entry, ...] = (Say("system", SYSTEM),)
        self._discoveries = Discoveries()
        self._lock = threading.RLock()
        desk.session = self
        desk.changed()

    @property
    def current(self) -> AgentTask | None:
        return self.tasks[-1] if self.tasks and not self.tasks[-1].is_over else None

    def has_committed(self, request: str) -> bool:
        return self.desk.store.graph.entry(ASKED, digest(request)) is not None

    def start(self, request: str, *, from_code: bool, allow: str | Iterable[str] = ()) -> AgentTask:
        """A request `from_code` is remembered in the graph, because the code will be run again.

        While a task waits, another request is the answer to it.
        """
        if not isinstance(request, str) or not request.strip():
            raise NodetoolError("The request is empty.")
        with self._lock:
            if (task := self.current) and task.waiting_for:
                return task if request == task.request else task.respond(Response(False, text=request))
            return self._begin(AgentTask(request, history=self._history), from_code, kinds_named(allow))

    def retry(self, task: AgentTask, *, from_code: bool) -> AgentTask:
        """The same request, on the conversation as it was then, with the profile and mode of now."""
        with self._lock:
            if self.current:
                raise EditError("The agent is still working. Wait for it, or stop it.")
            profiles.resolve(self.profile)
            amendments = [f"Then I said: {said.text}" for said in task.follow_ups if said.amends]
            again = AgentTask("\n".join([task.request, *amendments]), history=task.history)
            again.is_amended = task.is_amended
            standing = task.replaces if task.replaces and task.status != "completed" else task
            if self.can_undo(standing):
                self.undo(standing)
                again.replaces = standing
            elif standing.changes and not self.is_undone(standing):
                raise EditError("Later edits build on that run. Undo them first, or ask anew.")
            return self._begin(again, from_code, set())

    def _bring_back(self, replaced: AgentTask) -> bool:
        store = self.desk.store
        with store.lock:
            if store.undone and store.undone[-1].identity is replaced.undo_step:
                store.redo("agent")
            return not self.is_undone(replaced)

    def can_undo(self, task: AgentTask) -> bool:
        done = self.desk.store.done
        return bool(done) and done[-1].identity is task.undo_step

    def is_undone(self, task: AgentTask) -> bool:
        return bool(task.undo_step and task.undo_step.is_undone)

    def undo(self, task: AgentTask) -> str:
        with self.desk.store.lock:
            if not self.can_undo(task):
                raise EditError("That run is no longer the latest step. Undo in the editor goes back one at a time.")
            return self.desk.store.undo("agent") or ""

    @property
    def project(self) -> Project:
        return self.desk.store.project

    @in_own_project
    def _begin(self, task: AgentTask, from_code: bool, allow: set[str]) -> AgentTask:
        profile, desk = profiles.resolve(self.profile), self.desk
        if self.current:
            raise EditError("The agent is still working. Wait for it, or stop it.")
        # A cell that is run again makes a new agent, and nobody holds the old one any more.
        if self.mode != "ask" and desk.proposing and desk.proposing.waiting_for:
            desk.proposing.cancel()
        task.intent, task.model, task.changed = (
            classify(task.request),
            f"{profile.provider}/{profile.model}",
            desk.changed,
        )
        work = Work(desk, task, self.mode, list(self.tasks), self._discoveries)
        desk.proposing = desk.proposing if self.mode == "ask" else task
        self.tasks.append(task)
        approvals = Approvals(task, self.allowed, allow, attended=self.attended)
        running = submit(self._carry_out(task, work, profile, approvals, remember=from_code))

        def cancel() -> None:
            self._abandon(task, work, "cancelled", "It was stopped.")
            running.cancel()

        task.cancel = cancel
        desk.changed()
        return task

    async def _carry_out(
        self, task: AgentTask, work: Work, profile: Profile, approvals: Approvals, *, remember: bool
    ) -> None:
        try:
            async with limited(TASK_SECONDS):
                turn = await work.converse(profile, approvals, attended=self.attended)
            with self._lock:
                if not task.is_over:
                    work.commit(remember=remember)
                    task.text, self._history = turn.text, tuple(work.entries)
                    self._end(task, work, "completed", "committed" if task.changes else "answered")
        except OutOfTimeError:
            self._abandon(task, work, "failed", f"It took more than {TASK_SECONDS / 60:g} minutes.")
        except RejectedError:
            self._abandon(task, work, "cancelled", "The proposal was rejected.")
        except (NodetoolError, DeclinedError) as error:
            self._abandon(task, work, "failed", str(error))
        except Exception as error:
            self._abandon(task, work, "failed", f"{type(error).__name__}: {error}")

    def _abandon(self, task: AgentTask, work: Work, status: Status, why: str) -> None:
        with self._lock:
            if not task.is_over:
                is_whole = task.replaces is None or self._bring_back(task.replaces)
                outcome = "Nothing was changed." if is_whole else "The run that it was to replace stays undone."
                task.error, task.proposal, task.diffs = known_keys(f"{why} {outcome}"), [], {}
                # Its calls were undone, so the model is told only how it ended.
                self._history = (*task.history, Say("user", task.request), Say("assistant", f"[{task.error[:600]}]"))
                self._end(task, work, status, why)

    def _end(self, task: AgentTask, work: Work, status: Status, reason: str) -> None:
        work.discard()
        task.status, task.reason, task.doing, task.waiting_for = status, reason, "", None
        for card in task.activity:
            card.ok = bool(card.ok)
        self.desk.changed()
        if not task.settled.done():
            task.settled.set_result(None)
