"""Starting runs and batches of a store's committed graph."""

import copy
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePath
from typing import Any

from ..core.errors import NodetoolError, ProviderError
from ..core.project import Project, in_own_project
from ..core.types import DataType, accepts
from ..core.values import Json, is_missing
from ..core.wording import plural, suggest
from ..graph.document import Graph
from ..graph.registry import registry
from ..graph.rules import value_problem
from ..graph.store import Store
from ..graph.validation import validate
from ..providers.profiles import names_a_model, profiles
from .batch import Batch
from .caching.tracker import DependencyTracker, current_tracker
from .context_propagation import propagate_node_context
from .isolation import copy_value
from .job import Job
from .job_stores import JobStoreOpener
from .middleware.apply import apply_middleware
from .model_calls.budget import RunAbortedError
from .narrowing import narrowed, position_of
from .options import Options
from .plan import Plan, make_plan
from .result import RunError
from .run import Run, Work
from .shown import Kept, Shown

PENDING_PROPOSAL = "The agent has edits pending. This is the graph without them."
_MOST_PROBLEMS_LISTED = 10
_COSTLY_WARNINGS = ("unfilled_placeholder", "unused_input", "stream_into_list")


def plan_for(graph: Graph) -> Plan:
    problems = validate(graph)
    if errors := problems.errors:
        listed = "".join(f"\n  {problem}" for problem in errors[:_MOST_PROBLEMS_LISTED])
        raise RunError.refusing(f"The workflow has {plural(len(errors), 'error')}:{listed}", errors)
    plan = make_plan(graph)
    if any("model" in step.habits.effects for step in plan.steps):
        return replace(plan, warnings=[str(problem) for problem in problems if problem.code in _COSTLY_WARNINGS])
    return plan


class Runner:
    def __init__(self, store: Store, find_path: Callable[[], object] = lambda: None) -> None:
        self.latest: Work | None = None
        self.shown = Shown()
        self.on_change: Callable[[], None] = lambda: None
        self.before_run: list[Callable[[], None]] = []
        """Called before the graph is read for a run or a batch, to bring it up to date."""
        self._store, self._find_path = store, find_path
        self._planned: tuple[tuple[int, int], Plan] | None = None
        self._shown_whole: Plan | None = None
        self._journal_stems: dict[Path, None] = {}
        store.listeners.append(self.shown.forget_replaced_nodes)

    @property
    def shows_all_as_it_is(self) -> bool:
        """Whether the latest run took in every node, and nothing has been edited since."""
        return not self.shown.pins and self._planned == ((self._store.revision, registry.revision), self._shown_whole)

    @property
    def project(self) -> Project:
        return self._store.project

    @in_own_project
    def start(
        self,
        inputs: Mapping[str, Any] | None = None,
        options: Options | None = None,
        *,
        until: Collection[str] = (),
        start_at: Collection[str] = (),
        holds_cell: bool = False,
        typed_by_user: bool = True,
        is_from_form: bool = False,
    ) -> Run:
        """Raises `RunError` before any node runs if the graph or the inputs are wrong."""
        whole, job = self._plan(), self._job(options, holds_cell)
        if is_from_form and (scope := self._store.graph.grant_scope) and scope.base_directory.is_trusted:
            job.input_directory = scope.base_directory.path or Path()
        inputs = require_known(whole, {} if inputs is None else inputs)
        defaults = {name: copy.deepcopy(value) for name, value in whole.params.items() if name in whole.inputs}
        given = given_values(whole, defaults | inputs)
        given = given if holds_cell else copy_value(given)  # The caller goes on, and may change its objects.
        # A new value for an input would be lost if the result shown for that input were used.
        starts = [*start_at, *job.options.refresh, *(whole.inputs[name].node.id for name in inputs)] if start_at else ()
        plan, replayed = self._narrowed(whole, job, until, starts)
        opener = JobStoreOpener(job, whole, self._find_path(), self._journal_stems)
        job.model_calls.open_stores = partial(opener.open_for_run, given, until, start_at)
        typed = [given[whole.inputs[name].node.id] for name in inputs] if typed_by_user else ()
        # With a cached function, what any node reads may reach it through an lru_cache.
        tracker = current_tracker.get() or (DependencyTracker() if plan.caches_functions else None)
        run = Run(job, apply_middleware(plan, job, for_rows=False), given, typed, self._pins_among(replayed), tracker)
        self.shown.take_in(plan, run.tasks, replayed)
        self._shown_whole = whole if plan is whole else None
        return self._begin(run)

    @in_own_project
    def start_batch(
        self,
        rows: Sequence[Json],
        columns: Collection[str],
        shared: Mapping[str, Any],
        options: Options,
        *,
        until: Collection[str] = (),
        trial_of: Sequence[Json] | None = None,
        holds_cell: bool = False,
    ) -> Batch:
        """Each row holds values for the inputs named in `columns`, and `shared` for the others."""
        whole, job = self._plan(), self._job(options, holds_cell)
        shared = require_known(whole, shared if holds_cell else copy_value(shared))
        common, row_inputs = given_values(whole, shared), [whole.inputs[name].node.id for name in columns]
        per_row = whole.find_downstream(row_inputs)
        if below := [id for id in self.shown.pins if whole.index.get(id) in per_row]:
            advice = f'Every row would get the same value from it. Unpin it: wf.unpin("{below[0]}").'
            raise RunError.refusing(f"{below[0]!r} is pinned, and depends on the rows. {advice}")
        plan, replayed = self._narrowed(whole, job, until, (), for_rows=True)

        def prepare(row: Json) -> Json:
            if absent := [name for name in columns if name not in row]:
                raise NodetoolError(f"The row has no {absent[0]!r}.")
            return common | given_values(whole, row)

        for pin in replayed.values():
            for value in pin.shared_values:
                # An object in it, such as a model, may have changed since the last batch.
                value.digest = value.digest if value.digest and value.digest.is_data else None
                job.shared_values[id(value.original)] = value
        prepared_plan = apply_middleware(plan, job, for_rows=True, row_inputs=row_inputs)
        batch = Batch(job, prepared_plan, rows, prepare, self._pins_among(replayed))
        if "error" in batch.names:
            raise RunError.refusing('An output is named "error", which is the column for failures. Rename it.')
        opener = JobStoreOpener(job, whole, self._find_path(), self._journal_stems)
        try:
            opener.open_for_batch(batch, plan, trial_of or rows, shared, until, None if trial_of is None else len(rows))
        except (OSError, RunAbortedError) as error:
            raise RunError.refusing(f"The batch's journal cannot be written: {error}.") from None
        return self._begin(batch)

    def effects(self, until: Collection[str] = ()) -> dict[str, list[str]]:
        """The nodes of a run, by what they may do."""
        found: dict[str, list[str]] = {}
        for step in narrowed(self._plan(), self.shown, until, ())[0].steps:
            for effect in sorted(step.habits.effects):
                found.setdefault(effect, []).append(step.node.id)
        return found

    def input_types(self) -> dict[str, DataType]:
        return {name: step.kind.inputs["value"].type for name, step in self._plan().inputs.items()}

    def _job(self, options: Options | None, holds_cell: bool) -> Job:
        job = Job(options or Options(), holds_cell=holds_cell)
        if self._store.has_proposed_edits:
            job.note(PENDING_PROPOSAL)
        return job

    def _narrowed(
        self, whole: Plan, job: Job, until: Collection[str], starts: Collection[str], *, for_rows: bool = False
    ) -> tuple[Plan, dict[str, Kept]]:
        try:
            plan, replayed = narrowed(whole, self.shown, until, starts, for_rows=for_rows)
            for id in job.options.refresh:
                position_of(whole, id)
                if id in self.shown.pins:
                    raise NodetoolError(f'{id!r} is pinned, so refresh cannot recompute it. Call wf.unpin("{id}").')
        except NodetoolError as error:
            raise RunError.refusing(str(error)) from None
        if plan.runs_user_code:
            propagate_node_context()
        for warning in whole.warnings:
            job.note(warning)
        if pins := self._pins_among(replayed):
            job.note(f"Used the pinned results of: {', '.join(pins)}.")
        if starts and (stale := sorted(self.shown.stale(self._store.snapshot()).intersection(replayed))):
            job.note(f"Used results that are stale: {', '.join(stale)}.")
        return plan, replayed

    def _pins_among(self, replayed: Collection[str]) -> list[str]:
        return [id for id in replayed if id in self.shown.pins]

    def _begin[W: Work](self, work: W) -> W:
        self.latest = work
        self.on_change()
        try:
            work.begin()
        except BaseException:
            work.cancel()
            raise
        return work

    def _plan(self) -> Plan:
        for hook in self.before_run:
            hook()
        with self._store.lock:
            version = self._store.revision, registry.revision
            if self._planned and self._planned[0] == version:
                return self._planned[1]
            graph = self._store.snapshot()
        self._planned = version, plan_for(graph)
        return self._planned[1]


def require_known(plan: Plan, inputs: Mapping[str, Any]) -> Json:
    if not isinstance(inputs, Mapping):
        raise RunError.refusing(f"Inputs are a dict by name, not a {type(inputs).__name__}.")
    require_known_names(plan.inputs, inputs)
    return dict(inputs)


def require_known_names(known: Collection[str], given: Collection[str]) -> None:
    for name in given:
        if name not in known:
            raise RunError.refusing(f"There is no input {name!r}. {suggest(str(name), known, 'inputs')}")


def given_values(plan: Plan, inputs: Mapping[str, Any]) -> Json:
    """By node id."""
    given = {}
    for name, value in inputs.items():
        step = plan.inputs[name]
        port = step.kind.inputs["value"]
        if isinstance(value, PurePath) and not accepts(port.type, value):
            value = str(value)
        if names_a_model(port.type.name, value):
            try:
                value = profiles.ref_to(value, port.type.name)
            except ProviderError as error:
                raise RunError.refusing(f"Input {name!r}: {error}") from None
        if is_missing(value) and not accepts(port.type, None):
            raise RunError.refusing(f"Input {name!r} is missing: it takes {port.type}, and got {value}.")
        if problem := value_problem(name, port, value):
            raise RunError.refusing(f"Input {name!r}: {problem.message} {problem.fix}")
        given[step.node.id] = value
    return given
