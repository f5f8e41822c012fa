"""The progress bar of a batch or a long stream."""

import sys
from time import monotonic
from typing import Any

from ..core import markup
from ..core.wording import dollars, duration, plural
from ..engine.run import Progress, Work
from .live import in_notebook

_EVERY_SECONDS = 0.25


def describe(progress: Progress, noun: str, *, ended: bool = False) -> str:
    done, total, usage = progress.done, progress.total, progress.usage
    parts = [plural(done, noun) if total is None else f"{done:,} of {plural(total, noun)}"]
    parts += [f"{progress.failed:,} failed"] * bool(progress.failed)
    left = None if ended else progress.seconds_left
    parts += [duration(progress.seconds) if left is None else f"{duration(left)} left"]
    parts += [plural(usage.tokens, "token")] * bool(usage.tokens)
    parts += [dollars(usage.cost)] * bool(usage.tokens or usage.cost)
    return " · ".join(parts)


class ProgressBar:
    """`tick` is called on the cell's own thread. Work that ends within `after` seconds shows nothing."""

    def __init__(self, work: Work, noun: str, after: float) -> None:
        self._work, self._noun = work, noun
        self._due = monotonic() + after
        self._shown: Any = None

    def tick(self) -> None:
        if monotonic() >= self._due and not self._work.done:
            self._due = monotonic() + _EVERY_SECONDS
            progress = self._work.progress
            if progress.total or progress.done:
                self._show(progress)

    def _show(self, progress: Progress) -> None:
        text = describe(progress, self._noun)
        if in_notebook():
            fill = f' max="{progress.total}" value="{progress.done}"' if progress.total else ""
            self._update({"text/html": f"<progress{fill}></progress> {markup.text(text)}", "text/plain": text})
        elif sys.stderr.isatty():
            self._shown = True
            print(f"\r{text}\x1b[K", end="", file=sys.stderr, flush=True)

    def _update(self, data: dict[str, str]) -> None:
        if self._shown:
            self._shown.update(data, raw=True)
        else:
            self._shown = sys.modules["IPython.display"].display(data, raw=True, display_id=True)

    def close(self) -> None:
        if self._shown is True:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)
        elif self._shown:
            self._update({"text/html": "", "text/plain": ""})
