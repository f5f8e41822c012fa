"""Which rows of a batch need not run, and the recording of those that do."""

import contextlib
import pickle
from collections.abc import Sequence
from functools import partial
from time import perf_counter
from typing import Any

from ..core.errors import summarize_error
from ..core.values import Json
from ..core.wording import plural
from ..providers.profiles import profiles
from .caching.fingerprint import FingerprintError, digest_value, fingerprint, hash_scalars, identify_value
from .caching.journal_files import number_occurrences
from .caching.migration import V1Stores
from .caching.row_journal import Definition, RowJournal, RowRecord
from .caching.tracing import install_hooks
from .caching.tracker import DependencyTracker
from .definitions import describe_step, fingerprint_node_type, iterate_user_functions, walk_node_type
from .isolation import SCALAR_TYPES
from .job import Job
from .plan import Plan

_CHECK_INTERVAL_FACTOR = 50
"""The functions' globals are compared again after this many times the duration of one comparison."""


class RowKeys:
    """The identity of each row."""

    def __init__(self, rows: Sequence[Json], job: Job) -> None:
        self.unknown_reasons: dict[int, str] = {}
        """By index, for the rows whose values cannot be compared."""
        self.references: dict[int, Any] = {}
        """The functions and classes in the rows."""
        self._shared_values = job.shared_values
        self.keys = number_occurrences(self._digest_row(index, row) for index, row in enumerate(rows))

    def _digest_row(self, index: int, row: Json) -> bytes:
        parts: list[Any] = [*map(str, row)]
        for name, value in row.items():
            if type(value) in SCALAR_TYPES and type(value) is not bytes:
                parts.append(value)
                continue
            try:
                digest = digest_value(self._shared_values.get(id(value), value))
                self.references |= {id(reference): reference for reference in digest.references}
                parts.append(digest.digest)
            except FingerprintError as error:
                self.unknown_reasons[index] = f"the input {name!r} {error}"
                parts.append(identify_value(value))
        return hash_scalars(parts)


def _list_base_directories(plan: Plan) -> list[str]:
    """Return [] if no step can take a path. A row records its files by absolute path, which these determine."""
    for step in plan.steps:
        takes_paths = step.media or step.kind.open_media or any(port.is_path for port in step.kind.inputs.values())
        if step.node.grant_scope and (takes_paths or step.habits.inner):
            return [*map(str, step.node.grant_scope.base_directory.candidates)]
    return []


class RowRecorder:
    def __init__(self, job: Job, plan: Plan, journal: RowJournal, row_keys: RowKeys, shared_inputs: Json) -> None:
        self._job, self._plan, self._journal, self._row_keys = job, plan, journal, row_keys
        self._kinds = list(dict.fromkeys(kind for step in plan.steps for kind in iterate_user_functions(step)))
        self._memoized_reads: list[Any] = []
        self._module_code: dict[str, bytes] = {}
        self._has_rows, self._next_check_time = False, 0.0
        self._row_reason: str | None = None
        if any(step.habits.effects or step.media or step.kind.open_media for step in plan.steps):
            install_hooks()
        values = {f"the input {name!r}": value for name, value in shared_inputs.items()}
        for step in plan.steps:
            if step.replays:
                values |= {f"the pinned value {step.node.id}.{name}": one for name, one in step.replays.singles.items()}
                values[f"the pinned stream {step.node.id!r}"] = step.replays.items
        self._values = {name: job.shared_values.get(id(value), value) for name, value in values.items()}
        self._static_digests = {f"the node {step.node.id!r}": describe_step(step).hex() for step in plan.steps}
        self._static_digests["the option refresh"] = fingerprint(sorted(job.options.refresh)).hex()
        if directories := _list_base_directories(plan):
            self._static_digests["the base directory"] = fingerprint(directories).hex()
        if plan.runs_user_code:
            self._static_digests["a model profile"] = identify_value(profiles.answering()).hex()
        self._definition = self._compute_definition()

    def _compute_definition(self) -> Definition:
        start_time, scope, digests = perf_counter(), self._job.code_scope, dict(self._static_digests)
        references, name = list(self._row_keys.references.values()), ""
        try:
            for name, value in self._values.items():
                digest = digest_value(value)
                digests[name] = digest.digest.hex()
                references += digest.references
            name = ""
            walks = {
                f"the function {kind.title}, or a global that it reads,": walk_node_type(scope, kind)
                for kind in self._kinds
            }
            walks["a function or class among the inputs"] = scope.walk(references)
        except FingerprintError as error:
            return Definition({}, f"{name} {error}" if name else str(error))
        self._memoized_reads = [reads for walk in walks.values() for reads in walk.memoized_reads]
        self._module_code = {name: code for walk in walks.values() for name, code in walk.module_code.items()}
        self._next_check_time = perf_counter() + _CHECK_INTERVAL_FACTOR * (perf_counter() - start_time)
        return Definition(digests | {name: walk.digest.hex() for name, walk in walks.items()})

    @property
    def unknown_reason(self) -> str | None:
        """Why a resume would recompute the finished rows, if that is known already."""
        return self._definition.unknown_reason or self._row_reason

    def begin(self, v1: V1Stores) -> dict[int, RowRecord]:
        """Return the rows that need not run, by index."""
        job, journal, options = self._job, self._journal, self._job.options
        if v1.rows and not journal.has_rows:
            self._migrate_rows(v1)
        fingerprint_type = partial(fingerprint_node_type, job.code_scope)
        rows = journal.begin(self._definition, fingerprint_type, resume=options.resume, only_failed=options.only_failed)
        for index in self._row_keys.unknown_reasons.keys() & rows.keys():
            journal.recomputation_reasons[self._row_keys.unknown_reasons[index]] += 1
            del rows[index]
        for reason, count in journal.recomputation_reasons.most_common(3):
            job.note(
                f"{plural(count, 'finished row')} will run again: {reason}. Model calls that are paid for are reused."
                + " only_failed=True would keep those rows." * (not options.only_failed)
            )
        self._has_rows, self._next_check_time = bool(rows), 0.0
        return rows

    def _migrate_rows(self, v1: V1Stores) -> None:
        """Version 1 did not record all that a row depended on, so only `only_failed` may keep its rows."""
        for index, (content, _) in v1.rows.items():
            with contextlib.suppress(Exception):
                self._journal.put_row(index, RowRecord("", pickle.loads(content)))
        if self._job.options.resume and not self._job.options.only_failed:
            self._journal.recomputation_reasons["an earlier release did not record what they read"] = len(v1.rows)

    def create_tracker(self) -> DependencyTracker:
        tracker = DependencyTracker()
        tracker.memoized_reads, tracker.module_code = self._memoized_reads, self._module_code
        return tracker

    def record_row(self, index: int, outputs: Json, call_keys: list[bytes], tracker: DependencyTracker) -> None:
        dependencies = tracker.finish()
        reason = self._row_keys.unknown_reasons.get(index) or next(iter(tracker.unobserved.values()), None)
        self._row_reason, self._has_rows = self._row_reason or reason, True
        record = RowRecord(
            self._journal.epoch, outputs, call_keys, dependencies.to_data() if dependencies else (), reason
        )
        try:
            if perf_counter() > self._next_check_time:
                self._check_definition()
            self._journal.put_row(index, record)
        except OSError as error:
            self._job.model_calls.abort_on_journal_error(error)
        except Exception as error:
            self._job.note(f"An output cannot be stored ({summarize_error(error)}), so its row cannot be resumed.")
            self.delete_row(index)

    def delete_row(self, index: int) -> None:
        try:
            self._journal.delete_row(index)
        except OSError as error:
            self._job.model_calls.abort_on_journal_error(error)

    def _check_definition(self, *, includes_large_values: bool = False) -> None:
        """A row that was computed from other state than the first row's cannot be replayed on its own."""
        if self._definition.unknown_reason or not self._kinds:
            self._next_check_time = float("inf")
            return
        change = self._compute_definition().find_change(self._definition)
        if not change and includes_large_values and self._job.code_scope.have_large_values_changed():
            change = "a global that the functions read has changed"
        if change:
            self._definition = Definition({}, f"during the batch, {change}")
            self._journal.write_definition(self._definition)

    def close(self, *, is_finished: bool) -> None:
        try:
            if self._has_rows and not is_finished:
                with contextlib.suppress(OSError):
                    self._check_definition(includes_large_values=True)
        finally:
            self._journal.close(is_finished=is_finished)
