"""What the user is told about a workflow's file."""

import sys
import threading
from collections import deque
from collections.abc import Iterable
from pathlib import Path

from ...core.ipython import get_shell
from ...core.masking import mask_secrets
from ...core.wording import plural
from ..changes import describe
from ..commands import Command, net_effect
from ..document import Graph
from ..merging.conflicts import Conflict

_MAX_LISTED = 5
_MAX_VALUE_CHARACTERS = 300


class Notices:
    """Events of background threads, held until a Python call can print them or the editor dismisses them."""

    def __init__(self) -> None:
        self.undismissed: deque[str] = deque(maxlen=_MAX_LISTED)
        self._unprinted: deque[str] = deque(maxlen=20)
        self._merged_commands: list[Command] = []
        self._lock = threading.Lock()

    def add(self, message: str) -> None:
        self._unprinted.append(message)
        self.undismissed.append(message)

    def add_merge(self, commands: list[Command]) -> None:
        with self._lock:
            self._merged_commands = net_effect([*self._merged_commands, *commands])

    def print_pending(self, path: Path | None) -> None:
        if not (self._merged_commands or self._unprinted):
            return
        with self._lock:
            commands, self._merged_commands = self._merged_commands, []
            messages = [self._unprinted.popleft() for _ in range(len(self._unprinted))]
        if path and commands:
            summary = f"{path.name} changed on disk: {summarize_changes(commands) or 'layout or metadata'}."
            # A notebook shows stderr as an error, and a program's stdout is its result.
            print(mask_secrets(summary), file=sys.stdout if get_shell() else sys.stderr)
        for message in messages:
            print(mask_secrets(message))


def summarize_changes(commands: Iterable[Command]) -> str:
    lines = describe(commands)
    omitted = [f"and {len(lines) - _MAX_LISTED:,} more"] if len(lines) > _MAX_LISTED else []
    return "; ".join(lines[:_MAX_LISTED] + omitted)


def describe_conflicts(path: Path, conflicts: list[Conflict], local: Graph, remote: Graph) -> str:
    lines = [f"{path} changed on disk, with {plural(len(conflicts), 'conflict')}. All other edits were merged."]
    for conflict in conflicts[:_MAX_LISTED]:
        sides = _shorten_pair(*(mask_secrets(conflict.describe_side(graph)) for graph in (local, remote)))
        lines += [f"  {conflict.label}", f"    here:    {sides[0]!r}", f"    on disk: {sides[1]!r}"]
    return "\n".join(lines)


def _shorten_pair(left: str, right: str) -> tuple[str, ...]:
    """Return the excerpts of two texts around their first difference."""
    pairs = enumerate(zip(left, right, strict=False))
    difference_index = next((index for index, (a, b) in pairs if a != b), min(len(left), len(right)))
    start = max(0, difference_index - _MAX_VALUE_CHARACTERS // 2)
    end = start + _MAX_VALUE_CHARACTERS
    return tuple(f"{'…' * (start > 0)}{text[start:end]}{'…' * (len(text) > end)}" for text in (left, right))
