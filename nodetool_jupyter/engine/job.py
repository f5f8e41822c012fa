"""What the executions of one run or batch share."""

import asyncio
import contextlib
import threading
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

from ..core.masking import mask_secrets
from .caching.call_journal import JobOutcome
from .caching.function_dependencies import CodeScope
from .caching.store import get_cache
from .crew import Crew
from .isolation import SharedValue
from .model_calls.manager import ModelCallManager
from .options import Options
from .tasks import Failed

_MOST_NOTES = 100


class Job:
    def __init__(self, options: Options, *, holds_cell: bool) -> None:
        self.options = options
        self.holds_cell = holds_cell
        """Whether a cell waits for it. The kernel then hears no click on Stop."""
        self.input_directory = Path()
        """Where a relative path among the inputs starts."""
        self.lock = threading.Lock()
        self.crew = Crew(self.lock, options.width)
        self.notes: list[str] = []
        self.failures: list[Failed] = []
        self.start_time = time.time()
        self.has_ended = self.uses_cache = False
        self.model_calls = ModelCallManager(options, self.note)
        self.code_scope = CodeScope()
        self.stored_cache_keys: list[bytes] = []
        self.shared_values: dict[int, SharedValue] = {}
        """The values that are the same for every row or item, by id."""
        self.resources = contextlib.ExitStack()
        self.noted_once: set[tuple[str, str]] = set()
        self.events: defaultdict[str, asyncio.Queue[Any]] = defaultdict(asyncio.Queue)
        """What was fired at each manual trigger, by its name."""
        self.scratch: dict[object, Any] = {}
        """For what nodes keep from row to row."""
        self._notes_left_out = 0

    def note(self, text: str) -> None:
        if (text := mask_secrets(text)) in self.notes:
            return
        if len(self.notes) < _MOST_NOTES:
            self.notes.append(text)
        else:
            self._notes_left_out += 1
            self.notes[_MOST_NOTES:] = [f"And {self._notes_left_out:,} more notes."]

    def close(self, outcome: JobOutcome) -> None:
        """Write the cache before the journal goes, so that a paid response is always in one of them."""
        self.has_ended = True
        with self.resources:
            try:
                self._flush_cache()
            finally:
                self.model_calls.close(outcome)
        self.code_scope.close()
        self.code_scope, self.shared_values = CodeScope(), {}

    def _flush_cache(self) -> None:
        if not (self.uses_cache or self.model_calls.ledger.node_usage):
            return
        cache = get_cache()
        if self.stored_cache_keys and self.code_scope.have_large_values_changed():
            cache.delete(self.stored_cache_keys)
            self.note(
                "No function's result was cached, because a large global or shared object changed during the run."
            )
        cache.flush()
        if error := cache.pop_error():
            self.note(error)
