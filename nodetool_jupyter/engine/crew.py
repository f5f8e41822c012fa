"""The threads of one run.

A thread hop costs far more than calling a small function, so plain nodes share one thread. When work queues
up behind nodes that block, more threads start.
"""

import contextvars
import threading
from collections import deque

from ..core.loop import call_later
from ..media.taking import inside_node
from .tasks import Task

MAX_THREADS = 128

_CHECK_SECONDS = 0.004
# Fewer tasks than this between two checks means that each takes longer than starting a thread would.
_BRISK_PACE = 16


class Crew:
    """Every method is called under `lock`, and so is the `drive` of each task's surroundings."""

    def __init__(self, lock: threading.Lock, most: int) -> None:
        self._lock = lock
        self._most = max(most, MAX_THREADS)
        self._queue: deque[Task] = deque()
        self._wakeup = threading.Condition(lock)
        # Carries the calling cell along, so that a node's `print` lands there.
        self._context = contextvars.copy_context()
        self._context.run(inside_node.set, True)
        self._threads = 0
        self._idle = 0
        self._taken = 0
        self._watching = False
        self._dismissed = False

    def add(self, task: Task) -> None:
        self._queue.append(task)
        # A task has a window only once its calls have been seen to block.
        if self._idle == self._threads or task.window:
            self._call_in(1)
        if not self._watching:
            self._watch()

    def step_out(self) -> None:
        """The calling thread is about to wait for other tasks, so it cannot be the one to run them."""
        self._threads -= 1
        if self._queue and self._idle == self._threads:
            self._call_in(1)

    def step_in(self) -> None:
        self._threads += 1

    def dismiss(self) -> None:
        self._dismissed = True
        self._queue.clear()
        self._wakeup.notify_all()

    def _call_in(self, count: int) -> None:
        woken = min(count, self._idle)
        self._idle -= woken
        self._wakeup.notify(woken)
        for _ in range(min(count - woken, self._most - self._threads)):
            self._threads += 1
            run = self._context.copy().run
            threading.Thread(target=run, args=(self._serve,), name="nodetool-node", daemon=True).start()

    def _watch(self) -> None:
        self._watching, self._taken = True, 0
        call_later(_CHECK_SECONDS, self._check)

    def _check(self) -> None:
        with self._lock:
            self._watching = False
            if self._queue and not self._dismissed:
                if self._taken < _BRISK_PACE:
                    self._call_in(len(self._queue))
                self._watch()

    def _serve(self) -> None:
        queue = self._queue
        with self._lock:
            while not self._dismissed:
                if queue:
                    task = queue.popleft()
                    self._taken += 1
                    task.surroundings.drive(task)
                else:
                    self._idle += 1
                    self._wakeup.wait()
