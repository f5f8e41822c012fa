"""`wf.map`: one execution for each row, a few at a time."""

from collections.abc import Callable, Sequence
from time import perf_counter

from ..core.errors import NodetoolError
from ..core.values import Json
from ..core.wording import plural
from .batch_resume import RowRecorder
from .caching.call_journal import Table
from .caching.tracker import track_dependencies
from .execution import Execution
from .isolation import copy_value
from .job import Job
from .model_calls.budget import RunAbortedError
from .plan import Plan
from .run import Progress, Work
from .tasks import Task

_MAX_LOG_LINES = 1000


class Batch(Work):
    """`outputs` and `errors` have one entry for each row. Its `tasks` sum up those of all rows."""

    def __init__(
        self, job: Job, plan: Plan, rows: Sequence[Json], prepare: Callable[[Json], Json], pins: list[str]
    ) -> None:
        """`prepare` returns a row's values by node id, or raises if they do not fit."""
        super().__init__(job, pins)
        self.outputs: list[Json | None] = [None] * len(rows)
        self.errors: list[str | None] = [None] * len(rows)
        self.tasks = [Task(step, None) for step in plan.steps]
        self.names = [str(task.step.result_name) for task in self._find_result_tasks(self.tasks)]
        self.resumed = self.failed = self.not_run = self._ended_count = 0
        self.recorder: RowRecorder | None = None
        """None for a trial."""
        self._plan, self._rows, self._prepare = plan, rows, prepare
        self._waiting = iter(range(len(rows)))
        self._running: set[Execution] = set()
        self._is_cancelled = self._is_filling = False

    @staticmethod
    def _find_result_tasks(tasks: list[Task]) -> list[Task]:
        """Return the Outputs, or if there are none, the nodes that feed nothing."""
        ends = sorted((task for task in tasks if task.results is not None), key=lambda task: task.node.rank)
        outputs = [task for task in ends if task.step.kind.role == "output"]
        return outputs or [task for task in ends if task.step.kind.role != "input"] or ends

    def resume(self, recorder: RowRecorder) -> None:
        """Take the rows that need not run, and record the others."""
        job, self.recorder = self.job, recorder
        stores = job.model_calls.get_stores()
        records = recorder.begin(stores.v1)
        for index, record in records.items():
            self.outputs[index] = record.outputs
            stores.journal.mark_claimed(record.call_keys)
        self.resumed = len(records)
        row_counts = f"{self.resumed:,} of {plural(len(self._rows), 'row')}"
        call_count = stores.journal.count(Table.RESPONSES)
        if job.options.only_failed:
            job.note(f"Kept {row_counts} from the last run." if records else "No earlier run has any of these rows.")
            for name in self.names if records else ():
                if not any(name in record.outputs for record in records.values()):
                    job.note(f"The kept rows have no value for the output {name!r}.")
        elif records:
            paid_calls = f", and {plural(call_count, 'model call')} paid for" * bool(call_count)
            job.note(
                f"Resumed an unfinished batch: {row_counts} are done{paid_calls}. resume=False would start afresh."
            )
        elif call_count:
            job.note(f"From a trial or an earlier run: {plural(call_count, 'model call')} paid for.")

    def begin(self) -> None:
        with self.job.lock:
            self._fill()

    def cancel(self) -> None:
        with self.job.lock:
            self._is_cancelled = True
            for execution in list(self._running):
                execution.cancel()
            self._fill()

    @property
    def progress(self) -> Progress:
        seconds, usage = perf_counter() - self._began, self.job.model_calls.usage
        return Progress(self.resumed + self._ended_count, len(self._rows), self.failed, self.resumed, seconds, usage)

    def _fill(self) -> None:
        if self._is_filling or self.done:
            return
        self._is_filling, job = True, self.job
        budget = job.model_calls.budget
        while len(self._running) < job.options.width and not (self._is_cancelled or budget.abort_reason):
            if (index := next(self._waiting, None)) is None:
                break
            if self.outputs[index] is None:
                self._start_row(index)
        self._is_filling = False
        if not self._running:
            self._finish()

    def _start_row(self, index: int) -> None:
        try:
            inputs = self._prepare(self._rows[index])
        except NodetoolError as error:
            self._fail_row(index, str(error))
            return
        tracker = self.recorder.create_tracker() if self.recorder else None
        execution = Execution(
            self.job, self._plan, inputs, self._end_row, typed=inputs.values(), row=index, tracker=tracker
        )
        self._running.add(execution)
        execution.start()

    def _fail_row(self, index: int, error: str) -> None:
        self.errors[index] = error
        self.failed += 1
        self._ended_count += 1
        if self.recorder:
            self.recorder.delete_row(index)

    def _end_row(self, execution: Execution) -> None:
        # The caller is a node's thread or task, whose tracker must not see the journal or the next row's start.
        with track_dependencies(None):
            self._running.remove(execution)
            index, errors = execution.row or 0, []
            for total, task in zip(self.tasks, execution.tasks, strict=True):
                _add_to_total(total, task, index)
                if task.error:
                    errors.append(task.error)
            if not (execution.cancelled or any(isinstance(error, RunAbortedError) for error in errors)):
                self._collect_outputs(execution, index, has_failed=bool(errors))
            self._fill()

    def _collect_outputs(self, execution: Execution, index: int, *, has_failed: bool) -> None:
        values = {
            str(task.step.result_name): task.results if task.step.gives_stream else task.results[0]
            for task in execution.tasks
            if task.results or (task.results is not None and task.step.gives_stream and not has_failed)
            if task.step.result_name in self.names
        }
        try:
            self.outputs[index] = {name: copy_value(value, self.job.shared_values) for name, value in values.items()}
        except RecursionError:
            self.outputs[index] = values
        if has_failed:
            self._fail_row(index, str(execution.failure))
            return
        self._ended_count += 1
        if self.recorder and execution.tracker and not execution.has_failed_items:
            self.recorder.record_row(index, values, execution.call_keys, execution.tracker)
        elif self.recorder:
            self.recorder.delete_row(index)

    def _finish(self) -> None:
        reason = "The batch was cancelled." if self._is_cancelled else self.job.model_calls.budget.abort_reason
        remaining = [index for index, outputs in enumerate(self.outputs) if outputs is None and not self.errors[index]]
        self.not_run = len(remaining)
        for index in remaining:
            self.errors[index] = f"Not run. {reason}"
        for total in self.tasks:
            total.done = True
            total.state = "failed" if total.error else "completed" if total.calls or self.resumed else "skipped"
        if self.recorder:
            self.recorder.close(is_finished=not (remaining or self._is_cancelled))
        if self._is_cancelled:
            self._conclude("cancelled", reason, is_finished=False)
        elif remaining:
            self._conclude("failed", f"{plural(len(remaining), 'row')} did not run. {reason}", is_finished=False)
        elif self.failed:
            first = next(filter(None, self.errors))
            self._conclude("failed", f"{self.failed:,} of {plural(len(self._rows), 'row')} failed. The first: {first}")
        else:
            self._conclude("completed", None)


def _add_to_total(total: Task, task: Task, index: int) -> None:
    total.state = "running"
    total.calls = max(total.calls, task.calls) if task.step.runs_once else total.calls + task.calls
    total.seconds = max(total.seconds, task.seconds) if task.step.runs_once else total.seconds + task.seconds
    if task.items:
        total.items += task.items
        total.last, total.latest = task.last, task.latest
    if task.cached:
        total.cached += task.cached
    if task.error and not total.error and not isinstance(task.error, RunAbortedError):
        total.error = task.error
    for line in task.logs or ():
        if len(total.logs or ()) < _MAX_LOG_LINES:
            total.log(f"row {index}: {line}")
