"""What a run gives back."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from ..core.errors import NodetoolError, format_error
from ..core.masking import mask_secrets
from ..core.tables import Table
from ..core.wording import brief, dollars, plural, suggest
from ..graph.problems import Problem
from ..providers.messages import Usage
from .model_calls.ledger import NodeUsage
from .tasks import Failed, State, Task

Status = Literal["completed", "failed", "cancelled"]


@dataclass(frozen=True)
class NodeReport:
    """How one node fared. `error` is the exception that it raised."""

    status: State
    calls: int
    seconds: float
    logs: list[str]
    error: BaseException | None
    cached: bool
    """Every call was answered from the cache or the journal."""
    usage: Usage
    """What was paid for in this run."""
    reused: Usage
    models: list[str]

    @classmethod
    def of(cls, task: Task, meter: NodeUsage | None) -> NodeReport:
        meter = meter or NodeUsage()
        all_reused = "model" in task.step.habits.effects and meter.reused_count > 0 and not meter.paid_count
        cached = all_reused or 0 < task.calls == task.cached
        calls, models = 0 if task.step.replays else task.calls, list(meter.models)
        return cls(
            task.state, calls, task.seconds, task.logs or [], task.error, cached, meter.paid, meter.reused, models
        )

    @property
    def traceback(self) -> str:
        return format_error(self.error) if self.error else ""


@dataclass(repr=False, eq=False)
class RunResult:
    """`outputs[name]` is the list of every value. `result[name]` is the value, or the list for a stream."""

    status: Status
    error: str | None = None
    notes: list[str] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    """What kept the run from starting."""
    seconds: float = 0.0
    _tasks: list[Task] = field(default_factory=list)
    pins: list[str] = field(default_factory=list)
    """The nodes whose pinned results it used."""
    failures: list[Failed] = field(default_factory=list)
    """The items that failed, with `keep_going`."""
    _meters: Mapping[str, NodeUsage] = field(default_factory=dict)

    @cached_property
    def _giving(self) -> dict[str, Task]:
        tasks = sorted((t for t in self._tasks if t.results is not None), key=lambda task: task.node.rank)
        return {str(task.step.result_name): task for task in tasks}

    @cached_property
    def outputs(self) -> dict[str, list[Any]]:
        return {name: task.results or [] for name, task in self._giving.items()}

    @cached_property
    def nodes(self) -> dict[str, NodeReport]:
        return {task.node.id: NodeReport.of(task, self._meters.get(task.node.id)) for task in self._tasks}

    @property
    def usage(self) -> Usage:
        """The tokens and cost of the model calls that it paid for."""
        return sum((meter.paid for meter in self._meters.values()), Usage(cost=0))

    @property
    def table(self) -> Table:
        """Time, tokens and cost for each node."""
        rows = [
            {
                "node": id,
                "status": "pinned" if id in self.pins else "cached" if node.cached else node.status,
                "calls": node.calls,
                "seconds": round(node.seconds, 4),
                "input_tokens": node.usage.input_tokens,
                "output_tokens": node.usage.output_tokens,
                "cost": node.usage.cost and round(node.usage.cost, 8),
                "models": ", ".join(node.models),
            }
            for id, node in self.nodes.items()
        ]
        return Table(rows, list(rows[0]) if rows else [], "No node ran.")

    def __getitem__(self, name: str) -> Any:
        if name not in self.outputs:
            raise KeyError(f"There is no output {name!r}. {suggest(str(name), self.outputs, 'outputs')}")
        values, task = self.outputs[name], self._giving[name]
        if task.step.gives_stream:
            return values
        if not values:
            raise KeyError(f"The output {name!r} got no value; its status is {task.state!r}.")
        return values[0]

    def keys(self) -> list[str]:
        """The outputs that have a value, so that `dict(result)` works."""
        return [name for name, values in self.outputs.items() if values or self._giving[name].step.gives_stream]

    def __iter__(self) -> Iterator[str]:
        return iter(self.keys())

    def __contains__(self, name: object) -> bool:
        return name in self.outputs

    def __repr__(self) -> str:
        lines = [f"Run {self.status}" + (f": {self.error}" if self.error else "")]
        for name, values in self.outputs.items():
            if self._giving[name].step.gives_stream:
                lines.append(f"  {name} = {brief(values)} ({plural(len(values), 'item')})")
            else:
                lines.append(f"  {name} = {brief(values[0])}" if values else f"  {name}: no value")
        if cached := [id for id, node in self.nodes.items() if node.cached and node.models]:
            lines.append(f"  from the cache: {', '.join(cached)}")
        if self.usage.tokens or self.usage.cost:
            tokens = f"{plural(self.usage.tokens, 'token')}, " * bool(self.usage.tokens)
            lines.append(f"  {tokens}{dollars(self.usage.cost)}")
        return "\n".join([*lines, *(f"  note: {note}" for note in self.notes)])


class RunError(NodetoolError):
    """A run did not complete. `result` holds what it did produce."""

    def __init__(self, result: RunResult) -> None:
        super().__init__(result.error)
        self.result = result

    @classmethod
    def refusing(cls, reason: str, problems: list[Problem] | None = None) -> RunError:
        return cls(RunResult("failed", mask_secrets(reason), problems=problems or []))

    def _render_traceback_(self) -> list[str]:
        errors = {id: node.error for id, node in self.result.nodes.items() if node.error}
        own = [f"In node {id!r}:\n{format_error(e)}\n" for id, e in errors.items() if not isinstance(e, NodetoolError)]
        return [*own[:5], *super()._render_traceback_()]
