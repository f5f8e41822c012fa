"""The chat, alone or docked in the editor."""

from collections.abc import Callable
from dataclasses import asdict
from typing import Any

from ..agent.approvals import KINDS
from ..agent.desk import Desk
from ..agent.session import Session, mode_named
from ..agent.task import AgentTask, Response
from ..core.errors import NodetoolError
from ..core.values import Json
from ..core.wording import dollars
from ..providers.profiles import profiles
from .settings import SettingsForm
from .synced import SyncedWidget, sendable

_TEXT_CHARACTERS = 100_000
_MOST_LINES = 200


class ChatPanel:
    """The rows and requests of js/src/widgets/chat, for any widget that shows it."""

    ACTIONS = ("ask", "stop_task", "respond", "retry", "undo_task", "show_nodes", "choose", *SettingsForm.ACTIONS)

    def __init__(self, desk: Desk, session: Session | None = None) -> None:
        """Without a session of its own, it follows the workflow's latest agent."""
        self._desk, self._own = desk, session
        self._settings = SettingsForm(self.look_again)
        self._session: Session | None = None
        self._seen: object = None
        self._settled = self._shown = 0
        self._knows_model = False

    def _find_session(self) -> Session:
        return self._own or self._desk.session or Session(self._desk, None, "agent")

    def look_again(self) -> None:
        self._knows_model = False
        self._desk.changed()

    def refresh(self, put: Callable[[str, str, Any], None]) -> None:
        session, desk = self._find_session(), self._desk
        if self._seen == (seen := (desk.version, desk.store.revision)):
            return
        self._seen, tasks = seen, list(session.tasks)
        if session is not self._session:
            for index in range(self._shown):
                put("tasks", str(index), None)
            self._session, self._settled, self._knows_model = session, 0, False
        if not self._knows_model or not session.current:
            self._knows_model = True
            put("state", "model", model := _model_row(session))
            if "problem" in model or self._settings.is_in_use:
                self._settings.refresh(put)
        for index in range(self._settled, len(tasks)):
            self._settled = index + 1 if tasks[index].is_over else self._settled
            put("tasks", str(index), _row(tasks[index]))
        self._shown = len(tasks)
        undone = [index for index, task in enumerate(tasks) if session.is_undone(task)]
        undoable = next((index for index, task in enumerate(tasks) if session.can_undo(task)), None)
        put("state", "undo", {"undoable": undoable, "undone": undone})

    def handle(self, action: str, request: Json) -> Any:
        try:
            return self._apply_request(self._find_session(), action, request)
        finally:
            self.look_again()  # Afterwards, or a concurrent refresh could keep the earlier state.

    def _apply_request(self, session: Session, action: str, request: Json) -> Any:
        match action:
            case "ask":
                session.start(request["text"], from_code=False)
            case "stop_task" if task := session.current:
                task.cancel()
            case "respond":
                respond(session.current, request)
            case "retry":
                session.retry(session.tasks[request["task"]], from_code=False)
            case "undo_task":
                return session.undo(session.tasks[request["task"]])
            case "show_nodes":
                self._desk.show(request["nodes"])
            case "choose":
                session.mode = mode_named(request.get("mode", session.mode))
                session.profile = request.get("profile", session.profile)
            case _ if action in SettingsForm.ACTIONS:
                self._settings.handle(action, request)
        return None


def respond(task: AgentTask | None, request: Json) -> None:
    """A click answers the pause that it was shown, never one that has come since."""
    if task is None or task.waiting_for is None or task.waiting_for.id != request["pause"]:
        raise NodetoolError("That has been answered already.")
    task.respond(Response(request.get("approved", False), request.get("forChat", False), request.get("text", "")))


class Chat(SyncedWidget):
    def __init__(self, desk: Desk, session: Session | None = None) -> None:
        self._panel, self._store = ChatPanel(desk, session), desk.store
        super().__init__("chat")
        desk.watchers.add(self)
        self._store.listeners.append(self._note_edit)
        self.invalidate()

    def close(self) -> None:
        with self._store.lock:
            if self._note_edit in self._store.listeners:
                self._store.listeners.remove(self._note_edit)
        super().close()

    def _note_edit(self, *_: object) -> None:
        self.invalidate()

    def refresh(self) -> None:
        self._panel.refresh(self.put)

    def handle(self, action: str, request: Json) -> Any:
        return self._panel.handle(action, request)


def _model_row(session: Session) -> Json:
    row: Json = {"mode": session.mode, "profiles": [], "allowed": sorted(session.allowed)}
    try:
        row["profiles"] = [{"name": one.name, "model": one.model} for one in profiles.usable() if one.kind.chats]
        profile = profiles.resolve(session.profile)
    except NodetoolError as error:
        return row | {"problem": str(error)}
    return row | {"profile": profile.name, "name": profile.model}


def pause_row(task: AgentTask) -> Json | None:
    if (pause := task.waiting_for) is None:
        return None
    choices = [KINDS.get(kind, kind) for kind in pause.choices] if pause.kind == "approval" else pause.choices
    return {"id": pause.id, "kind": pause.kind, "text": sendable(pause.text, 5000), "choices": _lines(choices)}


def _row(task: AgentTask) -> Json:
    return {
        "request": sendable(task.request, _TEXT_CHARACTERS),
        "status": task.status,
        "holdsCell": task.holds_cell and task.status == "running",
        "activity": [
            asdict(card) | {"tool": sendable(card.tool, 100), "lines": _lines(card.lines)} for card in task.activity
        ],
        "followUps": [{"after": said.after, "text": sendable(said.text, 5000)} for said in task.follow_ups],
        "doing": sendable(task.doing, 300),
        "thinking": sendable(task.thinking, _TEXT_CHARACTERS),
        "plan": [{"text": sendable(step.description, 300), "done": step.done} for step in task.plan],
        "pause": pause_row(task),
        "text": sendable(task.text, _TEXT_CHARACTERS),
        "changes": _lines(task.changes or task.proposal),
        "nodes": task.nodes,
        "diffs": {place: sendable(diff, 20_000) for place, diff in list(task.diffs.items())[:_MOST_LINES]},
        "error": task.error and sendable(task.error, _TEXT_CHARACTERS),
        "model": task.model,
        "tokens": task.usage.tokens,
        "cost": dollars(task.usage.cost) if task.usage.cost else None,
    }


def _lines(lines: list[str]) -> list[str]:
    more = [f"And {len(lines) - _MOST_LINES:,} more."] * (len(lines) > _MOST_LINES)
    return [sendable(line, 2000) for line in lines[:_MOST_LINES]] + more
