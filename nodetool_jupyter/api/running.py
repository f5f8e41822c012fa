"""The side of `nt.Workflow` that runs it."""

import contextlib
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from ..core.errors import NodetoolError
from ..core.project import in_own_project
from ..engine.options import Options
from ..engine.result import RunResult
from ..engine.run import Run, completed
from ..engine.runner import Runner
from ..engine.shown import Kept
from ..graph.document import Graph
from ..graph.edit import Edit
from ..graph.nodetypes import NOTHING
from ..graph.ports import outputs_of
from .batches import MapRun, read_rows
from .handles import NodeHandle
from .progress import ProgressBar

Nodes = str | NodeHandle | Iterable[str | NodeHandle] | None
Inputs = Mapping[str, Any] | None

_BAR_AFTER_SECONDS = 1


class Running:
    _runner: Runner
    _id: Callable[[str | NodeHandle], str]
    _snapshot: Callable[[], Graph]
    _outside_transaction: Callable[[str], None]

    def _ids(self, nodes: Nodes) -> list[str]:
        return [*map(self._id, [nodes] if isinstance(nodes, str | NodeHandle) else nodes or ())]

    def _read_options(self, options: dict[str, Any]) -> Options:
        return Options.of(**options | {"refresh": self._ids(options.get("refresh"))})

    def _start(self, inputs: Inputs, until: Nodes, start_at: Nodes, options: dict[str, Any], holds_cell: bool) -> Run:
        self._outside_transaction("run")
        if options.get("only_failed"):
            raise NodetoolError("only_failed is an option of map, and a run has no rows.")
        chosen, ends, starts = self._read_options(options), self._ids(until), self._ids(start_at)
        return self._runner.start(inputs, chosen, until=ends, start_at=starts, holds_cell=holds_cell)

    def run(self, inputs: Inputs = None, *, until: Nodes = None, start_at: Nodes = None, **options: Any) -> RunResult:
        """Run to the end. Raises `RunError`, with the partial result, on failure. An interrupt cancels it.

        `until` runs only what a node needs. `start_at` runs a node and those below it, on the results shown above it.
        The options are `cache`, `refresh`, `executor`, `concurrency`, `retries`, `timeout`, `max_cost`, `keep_going`
        and `resume`.
        """
        run = self._start(inputs, until, start_at, options, holds_cell=True)
        with contextlib.closing(ProgressBar(run, "item", _BAR_AFTER_SECONDS)) as bar:
            try:
                return completed(run.wait(bar.tick))
            except KeyboardInterrupt:
                print(*(f"{note}\n" for note in run.job.notes), sep="", end="")  # No result will carry them.
                raise

    def start(self, inputs: Inputs = None, *, until: Nodes = None, start_at: Nodes = None, **options: Any) -> Run:
        """Start a run and give its handle at once."""
        return self._start(inputs, until, start_at, options, holds_cell=False)

    async def run_async(self, inputs: Inputs = None, **options: Any) -> RunResult:
        result: RunResult = await self.start(inputs, **options)
        return result

    def _start_map(
        self, rows: Any, holds_cell: bool, inputs: Inputs, trial: int | None, until: Nodes, options: dict[str, Any]
    ) -> MapRun:
        self._outside_transaction("run")
        chosen, shared = self._read_options(options), inputs or {}
        if chosen.only_failed and trial is not None:
            raise NodetoolError("A trial keeps no earlier rows. Pass either trial or only_failed.")
        table = read_rows(rows, list(self._runner.input_types()), shared)
        part = table if trial is None else table.sample(trial)
        batch = self._runner.start_batch(
            part.values,
            part.columns,
            shared,
            chosen,
            until=self._ids(until),
            trial_of=None if trial is None else table.values,
            holds_cell=holds_cell,
        )
        return MapRun(batch, part, None if trial is None else len(table.values))

    def map(
        self, rows: Any, *, inputs: Inputs = None, trial: int | None = None, until: Nodes = None, **options: Any
    ) -> Any:
        """One run for each row of a DataFrame, or each dict. Gives a DataFrame with a column per output, and `error`.

        `inputs` are values for every row. `trial=20` runs 20 rows and projects the cost of all. An interrupted or
        capped batch resumes when you run it again. `only_failed=True` keeps the last run's good rows and runs the rest.
        The other options are those of `run`.
        """
        return self._start_map(rows, True, inputs, trial, until, options).result()

    def start_map(
        self, rows: Any, *, inputs: Inputs = None, trial: int | None = None, until: Nodes = None, **options: Any
    ) -> MapRun:
        """Start `map` and give its handle at once. Await it, or call `result()`."""
        return self._start_map(rows, False, inputs, trial, until, options)

    def fire(self, name: str, data: Any = None, *, last: bool = False) -> None:
        """Send an event to a ManualTrigger of the run in progress."""
        if not isinstance(self._runner.latest, Run):
            raise NodetoolError("No run is in progress. Start one with wf.start().")
        self._runner.latest.fire(name, data, last=last)

    @in_own_project
    def pin(self, id: str | NodeHandle, value: Any = NOTHING) -> None:
        """Keep a node's last result, or a value of yours. Until `unpin`, runs in this kernel use it in its place."""
        graph, shown = self._snapshot(), self._runner.shown
        node = Edit(graph).node(self._id(id))
        kept = shown.kept(node.id) if value is NOTHING else Kept.of(node.id, outputs_of(graph, node), value)
        shown.pin(node.id, kept)
        self._runner.on_change()

    def unpin(self, id: str | NodeHandle | None = None) -> None:
        """Let a node run again, or with no id, every node."""
        if id is None:
            self._runner.shown.pins.clear()
        elif not self._runner.shown.pins.pop(self._id(id), None):
            Edit(self._snapshot()).node(self._id(id))
        self._runner.on_change()

    @property
    def pins(self) -> list[str]:
        nodes = self._snapshot().nodes
        return [id for id in self._runner.shown.pins if id in nodes]

    @property
    def stale(self) -> list[str]:
        """The nodes whose last result predates a change to them, to their function, or to anything above them."""
        graph = self._snapshot()
        stale = self._runner.shown.stale(graph)
        return [node.id for node in graph.ordered_nodes() if node.id in stale]
