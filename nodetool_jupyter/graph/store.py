"""The one writer: a committed graph, its history and its drafts."""

import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Literal, NamedTuple, Protocol

from ..core.errors import EditError
from ..core.project import get_project
from .commands import Command, inverse, net_effect
from .document import Graph
from .draft import Draft
from .edit import Edit

Origin = Literal["python", "canvas", "agent", "disk", "proposal"]
Listener = Callable[[list[Command], Origin], None]

UNDO_STEPS = 1000


class Companion(Protocol):
    """Changes outside the graph that belong to the same undo step."""

    def apply(self) -> None: ...
    def travel(self, *, back: bool) -> str | None: ...


class Step(NamedTuple):
    label: str
    commands: list[Command]
    companion: Companion | None
    identity: StepIdentity


class StepIdentity:
    """Stays with a step through undo and redo."""

    is_undone = False


class Store:
    """Any thread may edit. The lock is held only while commands apply, never while user code runs.

    Listeners are called under the lock and should only take note. The origin "proposal" means that the
    agent's draft changed and the committed graph did not.
    """

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.project = get_project()
        self.lock = threading.RLock()
        self.revision = 0
        self.listeners: list[Listener] = []
        self.before_commit: list[Callable[[Edit, Origin], None]] = []
        """Called at the end of each `edit` block, while an error still rolls the edit back."""
        self.proposal: Draft | None = None
        self.done: deque[Step] = deque(maxlen=UNDO_STEPS)
        self.undone: deque[Step] = deque()

    @contextmanager
    def edit(self, label: str, origin: Origin, companion: Companion | None = None) -> Iterator[Edit]:
        """One undo step. If the block raises, nothing has changed."""
        with self.lock:
            with Edit(self.graph, refuses_secrets=origin != "disk") as edit:
                yield edit
                for hook in self.before_commit:
                    hook(edit, origin)
                if companion:
                    companion.apply()
            if edit.commands or companion:
                self.done.append(Step(label, edit.commands, companion, StepIdentity()))
                self.undone.clear()
                self._changed(edit.commands, origin)

    def undo(self, origin: Origin) -> str | None:
        """None if there is no step, and otherwise what the user should know, which is usually nothing."""
        return self._travel(self.done, self.undone, origin)

    def redo(self, origin: Origin) -> str | None:
        return self._travel(self.undone, self.done, origin)

    def _travel(self, source: deque[Step], destination: deque[Step], origin: Origin) -> str | None:
        with self.lock:
            if not source:
                return None
            label, commands, companion, identity = source.pop()
            identity.is_undone = source is self.done
            commands = inverse(commands)
            for command in commands:
                command.apply(self.graph)
            destination.append(Step(label, commands, companion, identity))
            self._changed(commands, origin)
            return (companion and companion.travel(back=identity.is_undone)) or ""

    def _changed(self, commands: list[Command], origin: Origin) -> None:
        if origin != "proposal":
            self.revision += 1
        for listener in list(self.listeners):
            listener(commands, origin)

    @property
    def has_proposed_edits(self) -> bool:
        proposal = self.proposal
        return bool(proposal and proposal.commands)

    def snapshot(self) -> Graph:
        with self.lock:
            return self.graph.copy()

    def open_draft(self, *, propose: bool = False) -> Draft:
        """A private draft, or with `propose`, the one that the canvas shows."""
        with self.lock:
            draft = Draft(self.graph, self.revision)
            if propose:
                if self.proposal:
                    raise EditError("An agent is already working on this workflow. Wait for it, or stop it.")
                self.proposal = draft
            return draft

    def graph_of(self, draft: Draft | None) -> Graph:
        """The draft's graph with everything committed since; for None, the committed graph."""
        with self.lock:
            if draft is None:
                return self.graph
            if draft.revision != self.revision:
                replayed = draft.commands
                draft.rebase(self.graph, self.revision)
                self._proposed(draft, replayed)
            return draft.graph

    @contextmanager
    def edit_draft(self, draft: Draft) -> Iterator[Edit]:
        with self.lock:
            with Edit(self.graph_of(draft), refuses_secrets=True) as edit:
                yield edit
            draft.commands += edit.commands
            self._proposed(draft, edit.commands)

    def commit(self, draft: Draft, label: str, origin: Origin, companion: Companion | None = None) -> list[Command]:
        """Replay the draft as one undo step, or raise `ConflictError` and change nothing."""
        with self.lock:
            self.graph_of(draft)
            self.discard(draft)
            draft.require_no_conflict()
            with self.edit(label, origin, companion) as edit:
                for command in net_effect(draft.commands):
                    edit.replace(command.before, command.after)
            draft.commit_notes = edit.notes
            return edit.commands

    def discard(self, draft: Draft) -> None:
        with self.lock:
            self._proposed(draft, draft.commands)
            if draft is self.proposal:
                self.proposal = None

    def _proposed(self, draft: Draft, commands: list[Command]) -> None:
        if draft is self.proposal:
            self._changed(commands, "proposal")
