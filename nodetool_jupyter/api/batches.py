"""`wf.map`: rows in, a DataFrame out."""

import contextlib
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from ..core.errors import NodetoolError
from ..core.loop import wait_async
from ..core.values import Json, is_dataframe
from ..core.wording import brief, dollars, duration, nearest, plural
from ..engine.batch import Batch
from ..engine.result import RunError, RunResult
from ..engine.run import Progress
from ..nodes.frames import column_of
from ..providers.messages import Usage
from .progress import ProgressBar, describe

_BAR_AFTER_SECONDS = 0.5


class Rows(NamedTuple):
    values: list[Json]
    """Only those of the inputs."""
    columns: list[str]
    labels: Any
    """The DataFrame's index, or None."""

    def sample(self, count: int) -> Rows:
        """Spread evenly, since the first rows of a table are often unlike the rest."""
        if isinstance(count, bool) or not isinstance(count, int) or count < 1:
            raise NodetoolError(f"trial is a number of rows, not {brief(count)}.")
        places = sorted({place * len(self.values) // count for place in range(count if self.values else 0)})
        labels = places if self.labels is None else self.labels[places]
        return Rows([self.values[place] for place in places], self.columns, labels)


def read_rows(rows: Any, inputs: list[str], shared: Mapping[str, Any]) -> Rows:
    if hasattr(rows, "to_frame") and hasattr(rows, "index"):
        free = [name for name in inputs if name not in shared]
        rows = rows.to_frame(free[0]) if len(free) == 1 else rows.to_frame()
    if is_dataframe(rows):
        columns = _matched(list(rows.columns), inputs, shared)
        if twice := [name for name in columns if list(rows.columns).count(name) > 1]:
            raise RunError.refusing(f"There are two columns named {twice[0]!r}.")
        cells = zip(*(rows[name].tolist() for name in columns), strict=True) if columns else [()] * len(rows)
        return Rows([dict(zip(columns, row, strict=True)) for row in cells], columns, rows.index)
    listed: list[Any] = (
        list(rows) if isinstance(rows, Iterable) and not isinstance(rows, str | Mapping) else [rows, None]
    )
    if not all(isinstance(row, Mapping) for row in listed):
        raise RunError.refusing(f"map takes a DataFrame or an iterable of dicts, not {brief(rows)}.")
    columns = _matched(list({name: None for row in listed for name in row}), inputs, shared) if listed else []
    return Rows([{name: row[name] for name in columns if name in row} for row in listed], columns, None)


def _matched(columns: list[Any], inputs: list[str], shared: Mapping[str, Any]) -> list[str]:
    for name in inputs:
        if name in shared and name in columns:
            raise RunError.refusing(f"The input {name!r} is both a column and in `inputs`. Leave one out.")
        if name not in shared and name not in columns:
            close = nearest(name, map(str, columns))
            advice = f"Rename the column {close!r}" if close else "Add that column"
            same = f'inputs={{"{name}": ...}}'
            found = f"The columns are {brief(columns)}."
            raise RunError.refusing(f"The input {name!r} has no column. {advice}, or give one value: {same}. {found}")
    if not inputs:
        raise RunError.refusing("The workflow has no input node, so it has nowhere to take a row.")
    return [name for name in inputs if name in columns]


class MapRun:
    """A batch in progress, as `wf.start_map()` gives it."""

    def __init__(self, batch: Batch, rows: Rows, trial_of: int | None) -> None:
        self._batch, self._rows, self._trial_of = batch, rows, trial_of
        self._said = 0

    @property
    def status(self) -> str:
        return self._batch.status

    @property
    def progress(self) -> Progress:
        return self._batch.progress

    def cancel(self) -> None:
        """What is done stays in the journal."""
        self._batch.cancel()

    def result(self) -> Any:
        """Block until the end, and give the DataFrame. An interrupt cancels the batch."""
        self._say_notes()
        with contextlib.closing(ProgressBar(self._batch, "row", _BAR_AFTER_SECONDS)) as bar:
            try:
                result = self._batch.wait(bar.tick)
            except KeyboardInterrupt:
                print(f"Stopped at {describe(self.progress, 'row', ended=True)}. {self._describe_rerun()}".rstrip())
                self._say_notes()
                raise
        self._say_notes()
        frame = self._frame(result)
        for line in self._summary(result, frame.attrs):
            print(line)
        return frame

    def __await__(self) -> Any:
        async def finish() -> Any:
            await wait_async(self._batch.future, self.cancel)
            return self.result()

        return finish().__await__()

    def __repr__(self) -> str:
        return f"<Batch {self.status}: {describe(self.progress, 'row', ended=self._batch.done)}>"

    def _describe_rerun(self) -> str:
        if (recorder := self._batch.recorder) is None:
            return ""
        if not self._batch.not_run:
            return (
                "map(..., only_failed=True) runs only the failed rows. "
                "A plain rerun calls your functions again for every row, and reuses the paid model calls."
            )
        if reason := recorder.unknown_reason:
            return (
                f"Running it again recomputes the finished rows ({reason}), and reuses the paid model calls. "
                "only_failed=True keeps those rows."
            )
        return "Run it again to go on from there."

    def _say_notes(self) -> None:
        notes = self._batch.job.notes[self._said :]
        self._said += len(notes)
        for note in notes[:10]:
            print(note)
        if len(notes) > 10:
            print('The other notes are in attrs["notes"].')

    def _frame(self, result: RunResult) -> Any:
        import pandas

        batch = self._batch
        columns = {name: column_of([row.get(name) if row else None for row in batch.outputs]) for name in batch.names}
        frame = pandas.DataFrame(columns | {"error": pandas.Series(batch.errors, dtype=object)})
        if self._rows.labels is not None:
            frame.index = self._rows.labels
        # pandas copies and saves `attrs`, so they hold plain data alone.
        frame.attrs = {
            "status": result.status,
            "notes": list(result.notes),
            "pins": result.pins,
            "resumed": batch.resumed,
            "seconds": result.seconds,
            "requests": sum(usage.paid_count for usage in batch.job.model_calls.ledger.node_usage.values()),
            "tokens": result.usage.tokens,
            "cost": result.usage.cost,
            "nodes": result.table,
        }
        if self._trial_of is not None and (good := len(frame) - batch.failed) and not batch.not_run:
            worth = sum((node.usage + node.reused for node in result.nodes.values()), Usage(cost=0))
            frame.attrs["projected_tokens"] = round(worth.tokens / good * self._trial_of)
            frame.attrs["projected_cost"] = worth.cost and worth.cost / good * self._trial_of
        return frame

    def _summary(self, result: RunResult, facts: Json) -> list[str]:
        progress = self.progress._replace(seconds=result.seconds)
        reused = sum(usage.reused_count for usage in self._batch.job.model_calls.ledger.node_usage.values())
        lines = []
        if result.usage.tokens or result.usage.cost or reused or result.error or result.seconds > _BAR_AFTER_SECONDS:
            free = f" · {plural(reused, 'model call')} reused" * bool(reused)
            lines.append(describe(progress, "row", ended=True) + free)
        if result.error:
            lines.append(f"{result.error.rstrip('.')}. {self._describe_rerun()}".rstrip())
        if "projected_cost" in facts and self._trial_of:
            cost, tokens = facts["projected_cost"], facts["projected_tokens"]
            parts = [dollars(cost)] * bool(cost or tokens) + [plural(tokens, "token")] * bool(tokens)
            parts += [duration(result.seconds / progress.done * self._trial_of)] * (not reused)
            lines += [f"All {plural(self._trial_of, 'row')} would take about: {', '.join(parts)}."] * bool(parts)
        return lines
