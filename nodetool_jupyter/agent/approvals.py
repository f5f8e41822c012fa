"""The user's consent to what undo cannot reverse. No tool leads here but by asking."""

import asyncio
from collections.abc import Collection, Iterable

from ..core.errors import NodetoolError
from ..core.wording import suggest
from .task import AgentTask, Pause

KINDS = {
    "python": "running your Python functions",
    "model": "model calls, which may be paid for",
    "network": "requests to the network",
    "secrets": "reading secrets",
    "files": "reading and writing files",
    "variables": "looking at the notebook's variables",
}


def kinds_named(allow: str | Iterable[str]) -> set[str]:
    names = set(allow.split(",") if isinstance(allow, str) else allow) - {""}
    if unknown := sorted(names - KINDS.keys()):
        raise NodetoolError(f"There is no kind of action {unknown[0]!r}. {suggest(unknown[0], KINDS, 'kinds')}")
    return names


class Approvals:
    """For one task. `for_chat` is the session's own set, and `ahead` holds for this task alone."""

    def __init__(self, task: AgentTask, for_chat: set[str], ahead: set[str], *, attended: bool) -> None:
        self._task, self._for_chat, self._ahead, self._attended = task, for_chat, ahead, attended
        self._once: set[tuple[str, str]] = set()
        self._denied: set[str] = set()
        self._asking = asyncio.Lock()

    def forget_once(self) -> None:
        """An approval given once lasts for one tool call."""
        self._once.clear()

    async def __call__(self, effects: Collection[str], what: str) -> None:
        async with self._asking:
            allowed = self._for_chat | self._ahead
            kinds = [kind for kind in effects if kind not in allowed and (kind, what) not in self._once]
            if not kinds:
                return
            named = ", ".join(kinds)
            if not self._attended:
                raise NodetoolError(f"Refused: to {what} needs the approval {named!r}, and nobody is here to ask.")
            said = ""
            if not self._denied.issuperset(kinds):
                response = await self._task.pause(Pause("approval", f"The agent asks to {what}.", kinds))
                if response.approved:
                    self._once |= {(kind, what) for kind in kinds}
                    self._for_chat.update(kinds if response.for_chat else ())
                    return
                said = response.text and f" They said: {response.text}"
            self._denied.update(kinds)
            raise NodetoolError(f"The user denied it ({named}). Do not try it another way.{said}")
