"""Showing a script's logs and progress in the calling cell while it runs."""

import sys
from typing import Any

from ..core.ipython import get_shell
from ..scripts import pages
from ..scripts.results import ScriptRun


def in_notebook() -> bool:
    return hasattr(get_shell(), "kernel")


class LiveView:
    """`tick` is called on the cell's own thread, so that what it prints lands in that cell."""

    def __init__(self, run: ScriptRun) -> None:
        self._run = run
        self._printed = 0
        self._shown: tuple[float, str] | None = None
        self._bar: Any = None

    def tick(self) -> None:
        lines, progress = self._run.logs[self._printed :], self._run.latest_progress
        self._printed += len(lines)
        if lines:
            print("\n".join(lines).encode(errors="backslashreplace").decode(), flush=True)
        if progress and progress != self._shown and in_notebook():
            self._shown = progress
            self._show({"text/html": pages.progress(*progress), "text/plain": f"{progress[0]:.0f}%"})

    def finish(self) -> None:
        self._run.latest_progress, self._run.logs_were_shown = None, True
        self.tick()
        if self._bar:
            self._show({"text/html": "", "text/plain": ""})

    def _show(self, data: dict[str, str]) -> None:
        if self._bar:
            self._bar.update(data, raw=True)
        else:
            self._bar = sys.modules["IPython.display"].display(data, raw=True, display_id=True)
