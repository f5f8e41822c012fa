"""What the agents and the widgets of one workflow share."""

import weakref
from typing import Any, Protocol

from ..graph.persistence.saver import Saver


class Watcher(Protocol):
    def invalidate(self) -> None: ...


class Desk:
    def __init__(self, saver: Saver) -> None:
        self.store, self.saver = saver.store, saver
        self.selection: list[str] = []
        """The nodes that are selected on the canvas."""
        self.focus: tuple[int, list[str]] = 0, []
        """The nodes that the canvas was last asked to show, with a count of such requests."""
        self.session: Any = None
        """The latest agent's, which the editor docks."""
        self.proposing: Any = None
        """The task whose draft the canvas shows."""
        self.version = 0
        self.watchers: weakref.WeakSet[Watcher] = weakref.WeakSet()

    def changed(self) -> None:
        self.version += 1
        for watcher in list(self.watchers):
            watcher.invalidate()

    def show(self, ids: list[str]) -> None:
        self.focus = self.focus[0] + 1, ids
        self.changed()
