"""One task's transaction: a draft of the graph and a copy of the scripts, which commit together or not at all."""

from typing import Literal

from ..core.consent import gate
from ..core.errors import ProviderError
from ..core.masking import mask_secrets
from ..core.values import digest
from ..graph.changes import describe, nodes_touched, value_diffs
from ..graph.commands import Command, net_effect
from ..graph.document import Node
from ..providers.messages import Entry, Say, Turn
from ..providers.profile import Profile
from ..providers.toolloop import run_tool_loop
from ..scripts.staging import ScriptChanges, StagedStore
from ..scripts.store import ScriptStore
from .approvals import Approvals
from .desk import Desk
from .graph_tools import Discoveries, GraphTools
from .memory import characters_in, room_of, summary
from .outline import problem_lines
from .prompt import SYSTEM, briefing, section
from .referee import BUDGET, Referee, TooLongError
from .requirements import unmet
from .task import AgentTask, Pause
from .toolbox import Toolbox

Mode = Literal["agent", "assist", "ask"]

ASKED = "asked"
_SHORTEST_DIFF_SHOWN = 60


class RejectedError(Exception):
    pass


class Work:
    def __init__(
        self, desk: Desk, task: AgentTask, mode: Mode, earlier: list[AgentTask], discoveries: Discoveries
    ) -> None:
        self.entries: list[Entry] = []
        self._desk, self._task, self._mode, self._earlier = desk, task, mode, earlier
        desk.saver.pull()
        self._draft = desk.store.open_draft(propose=mode != "ask")
        self._stored = ScriptStore()
        self._scripts = StagedStore(self._stored)
        self._graph = GraphTools(desk.store, self._draft, self._scripts, discoveries.search)
        self._selection = list(desk.selection)

    async def converse(self, profile: Profile, approvals: Approvals, *, attended: bool) -> Turn:
        """Returns once there is nothing left but to commit."""
        task = self._task
        gate.set(approvals)
        toolbox = Toolbox(task, self._graph, self._scripts, reads_only=self._mode == "ask", attended=attended)
        referee = Referee(task, self._faults, approvals.forget_once, reads_only=self._mode == "ask")
        referee.room = room_of(profile)
        self.entries = [*task.history, Say("user", self._briefing(task.history))]
        while True:
            try:
                turn = await run_tool_loop(
                    profile, self.entries, toolbox.listed, referee, BUDGET, None, toolbox.unlisted
                )
            except (TooLongError, ProviderError) as error:
                if isinstance(error, ProviderError) and (error.kind != "context" or len(self.entries) <= 2):
                    raise
                self._restart(referee)
                continue
            if self._mode != "assist" or not await self._wants_more():
                return turn

    def _briefing(self, history: tuple[Entry, ...]) -> str:
        last = next((task.nodes for task in reversed(self._earlier) if task.nodes), [])
        graph = self._graph.graph()
        context = {
            "stored_scripts": [script.name for script in self._stored.all()],
            "selected_nodes": [id for id in self._selection if id in graph.nodes],
            "nodes_you_last_changed": [id for id in last if id in graph.nodes],
            "mode": ["Read only: you cannot change or run anything."] * (self._mode == "ask"),
        }
        return briefing(self._task.request, graph, context, "\n".join(entry.text for entry in history))

    def _restart(self, referee: Referee) -> None:
        told = summary(self._earlier, self._task, referee.room)
        self.entries = [Say("system", SYSTEM), Say("user", section("earlier", told) * bool(told) + self._briefing(()))]
        # If even this is too long, the server will say so.
        referee.room = max(referee.room, 2 * characters_in(self.entries))

    def _faults(self, promised: bool) -> list[str]:
        task, graph = self._task, self._graph.graph()
        self._draft.require_no_conflict()
        task.validation = problem_lines(self._graph.new_errors())
        if self._mode == "ask" or task.intent == "question" or task.is_amended:
            return [*task.validation]
        if not (describe(self._draft.commands) or self._scripts.changes()):
            return ["It has made no edit."] * (task.intent == "edit" or promised)
        return [*task.validation, *unmet(task.request, graph, self._draft.commands)]

    async def _wants_more(self) -> bool:
        """Shows the proposal. True if the user asks for something else instead of accepting it."""
        task, scripts = self._task, self._scripts.changes()
        task.proposal, task.diffs = (
            [*describe(self._draft.commands), *scripts.describe()],
            _diffs(self._draft.commands, scripts),
        )
        if not task.proposal:
            return False
        response = await task.pause(Pause("proposal", "The agent proposes these changes."))
        task.proposal = []
        if response.text:
            self.entries.append(Say("user", f"Your edits are still only proposed. Before I accept: {response.text}"))
            task.is_amended, task.steps, task.prose_attempts = True, 0, 0
        elif not response.approved:
            raise RejectedError
        return bool(response.text)

    def commit(self, *, remember: bool) -> None:
        task, store, scripts = self._task, self._desk.store, self._scripts.changes()
        saver = self._desk.saver
        saver.pull()
        with store.lock:
            # The user may have edited while a proposal waited.
            task.validation = problem_lines(self._graph.new_errors())
            self._draft.conflicts += [f"other edits made this one invalid ({line})" for line in task.validation]
            changed = bool(describe(self._draft.commands) or scripts)
            with store.edit_draft(self._draft) as edit:
                if remember and changed:
                    edit.remember(ASKED, digest(task.request), mask_secrets(task.request)[:80])
            commands = store.commit(self._draft, f"Agent: {task.request[:60]}", "agent", scripts or None)
            task.undo_step = store.done[-1].identity if changed else None
        task.changes, task.nodes = [*describe(commands), *scripts.describe()], nodes_touched(commands)
        task.changes += self._draft.commit_notes
        task.diffs = _diffs(commands, scripts)
        saver.flush()
        if changed and saver.state in ("changed_on_disk", "failed"):
            task.changes.append(f"Not all edits are in the file. {saver.detail}")

    def discard(self) -> None:
        self._desk.store.discard(self._draft)
        self._scripts.discard()


def _diffs(commands: list[Command], scripts: ScriptChanges) -> dict[str, str]:
    found = {f"script {name}": diff for name, diff in scripts.diffs().items()}
    for command in net_effect(commands):
        if isinstance(after := command.after, Node):
            before = command.before if isinstance(command.before, Node) else None
            for name, diff in value_diffs(before, after).items():
                if name == "code" or len(diff) > _SHORTEST_DIFF_SHOWN:
                    found[f"{after.id}.{name}"] = diff
    return found
