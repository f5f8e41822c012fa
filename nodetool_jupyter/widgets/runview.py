"""A run as rows for the canvas. Its tasks are sampled; they send nothing themselves."""

import reprlib
from collections.abc import Callable
from typing import Any

from ..core.errors import format_error, summarize_error
from ..core.masking import known_secrets
from ..core.values import Json, is_dataframe
from ..core.wording import dollars
from ..engine.model_calls.ledger import NodeUsage
from ..engine.result import NodeReport
from ..engine.run import Work
from ..engine.tasks import Task
from .previews import is_picture
from .synced import sendable

_PREVIEW_CHARACTERS = 400
_TRACEBACK_CHARACTERS = 20_000
_LOG_LINES_SHOWN = 50


class _Preview(reprlib.Repr):
    def __init__(self) -> None:
        super().__init__()
        self.maxlist = self.maxtuple = self.maxset = self.maxdict = 20
        self.maxlevel = 3
        self.maxstring = self.maxlong = 200
        self.maxother = _PREVIEW_CHARACTERS


def preview(value: Any) -> str:
    try:
        return known_secrets(sendable(_describe(value), _PREVIEW_CHARACTERS))
    except Exception:  # It runs the user's own __repr__, on a value that a node may still be changing.
        return f"<{type(value).__name__}>"


def _describe(value: Any) -> str:
    if isinstance(value, bytes) and len(value) > _PREVIEW_CHARACTERS:
        return f"{len(value):,} bytes"
    if is_dataframe(value):
        value = f"{len(value):,} × {len(value.columns):,}\n{value.to_string(max_rows=8, max_cols=8, max_colwidth=30)}"
    return value if isinstance(value, str) and value else _Preview().repr(value)


class RunView:
    def __init__(self, put: Callable[[str, str, Any], None]) -> None:
        self._put = put
        self.tasks: dict[str, Task] = {}
        """The one behind each row."""
        self._run: Work | None = None
        self._unsettled: dict[Task, object] = {}

    def sample(self, run: Work) -> None:
        """A node that the run leaves out keeps the result that it shows."""
        if run is not self._run:
            self._run, self._unsettled = run, dict.fromkeys(task for task in run.tasks if not task.step.replays)
            self.tasks |= {task.step.node.id: task for task in self._unsettled}
        meters, unsettled = run.job.model_calls.ledger.node_usage, dict[Task, object]()
        for task, seen in self._unsettled.items():
            now = None
            if task.active or not task.done:
                now = unsettled[task] = task.state, task.items, task.fraction, task.message, len(task.logs or ())
            if now is None or now != seen:
                id = task.step.node.id
                self._put("status", id, _row(task, meters.get(id)))
        self._unsettled = unsettled


def shown_value(task: Task) -> Any:
    return task.results if task.step.gives_stream and task.results else task.last


def _row(task: Task, meter: NodeUsage | None) -> Json:
    """What does not apply is left out, since a large graph sends many of these."""
    row: Json = {"state": task.state, "seconds": task.seconds}
    value = task.last
    if task.step.gives_stream or task.calls > 1:
        row["items"], value = task.items, shown_value(task)
    if task.items and type(value) in (int, float, bool) and -1e18 < value < 1e18:
        row["preview"] = repr(value)
    elif task.items:
        row |= {"preview": preview(value), "isTable": is_dataframe(value), "isPicture": is_picture(value)}
    elif task.message and task.fraction is None and not task.done:
        row["preview"] = sendable(task.message[-_PREVIEW_CHARACTERS:], _PREVIEW_CHARACTERS)
    if task.error:
        row["error"] = sendable(summarize_error(task.error), _TRACEBACK_CHARACTERS)
        row["traceback"] = sendable(format_error(task.error), _TRACEBACK_CHARACTERS)
    if task.logs:
        row["logs"] = [sendable(line, 2000) for line in task.logs[-_LOG_LINES_SHOWN:]]
    if task.expected:
        row["progress"] = task.items / task.expected
    if task.fraction is not None:
        row |= {"progress": task.fraction, "message": sendable(task.message, 200)}
    if meter or task.cached:
        report = NodeReport.of(task, meter)
        row |= {"cached": report.cached, "tokens": report.usage.tokens}
        row |= {"cost": dollars(report.usage.cost)} if report.usage.cost else {}
    return row
