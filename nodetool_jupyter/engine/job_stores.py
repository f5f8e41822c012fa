"""Opens the journals of a run or a batch."""

import collections
from collections.abc import Collection, Sequence
from functools import cached_property
from pathlib import Path

from ..core.project import DATA_DIRECTORY_NAME, get_default_project, get_project, get_start_directories
from ..core.values import Json
from ..core.workflow_records import WorkflowRecord, read_record
from ..providers.profiles import profiles
from .batch import Batch
from .batch_resume import RowKeys, RowRecorder
from .caching.call_journal import CallJournal, wait_for_side_effects
from .caching.fingerprint import fingerprint, identify_value
from .caching.journal_files import JobIdentity
from .caching.migration import V1Stores
from .caching.row_journal import RowJournal
from .definitions import fingerprint_plan_version
from .isolation import SCALAR_TYPES
from .job import Job
from .middleware.sharing import register_constants
from .model_calls.manager import JobStores
from .plan import Plan


class JobStoreOpener:
    def __init__(self, job: Job, plan: Plan, workflow_path: object, own_stems: dict[Path, None]) -> None:
        """`plan` is the whole workflow. Waits for side effects that an interrupted job of it left running."""
        self._job, self._plan, self._own_stems = job, plan, own_stems
        self._project, self._workflow_path = get_project(), str(workflow_path or "")
        wait_for_side_effects(lambda: self._identify([]))

    @cached_property
    def _record(self) -> WorkflowRecord | None:
        return read_record(Path(self._workflow_path)) if self._workflow_path else None

    @property
    def _workflow_key(self) -> str:
        return self._record.journal_key if self._record else self._workflow_path

    @cached_property
    def _former_projects(self) -> list[str]:
        """Earlier releases took the working directory for the project."""
        roots = [self._project.root]
        if self._workflow_path or self._project == get_default_project():
            roots += get_start_directories()
        if self._workflow_path:
            roots += [
                *Path(self._workflow_key).parents,
                *filter(None, [self._record and self._record.origin_directory]),
            ]
        return [str(root / DATA_DIRECTORY_NAME) for root in dict.fromkeys(roots)]

    @cached_property
    def _nodes(self) -> list[tuple[str, str]]:
        return sorted((step.node.id, step.node.type) for step in self._plan.steps)

    @cached_property
    def _plan_version(self) -> str:
        return fingerprint_plan_version(self._plan).hex()

    def _identify(self, row_keys: Sequence[bytes]) -> JobIdentity:
        nodes = [] if self._workflow_path else [f"{id} {type_name}" for id, type_name in self._nodes]
        project = "" if self._workflow_path else str(self._project.data_directory)
        return JobIdentity(project, self._workflow_key, self._former_projects, nodes, row_keys, self._own_stems)

    def _get_budget_version(self, variant: str) -> str:
        return identify_value([self._plan_version, variant, profiles.answering()]).hex()

    def open_for_run(self, inputs: Json, until: Collection[str], start_at: Collection[str]) -> JobStores:
        identity = self._identify([identify_value(sorted(inputs.items())) + bytes(4)])
        version = self._get_budget_version("")
        v1 = V1Stores(self._former_projects, self._workflow_key or self._nodes, (inputs, until, start_at), None)
        journal = CallJournal(
            identity, " ".join(sorted(until)), is_batch=False, is_trial=False, resume=self._job.options.resume
        )
        return JobStores(journal, version, "part" * journal.is_part, v1)

    def open_for_batch(
        self,
        batch: Batch,
        plan: Plan,
        rows: Sequence[Json],
        shared_inputs: Json,
        until: Collection[str],
        trial: int | None,
    ) -> None:
        """`plan` is the part that runs. A trial of `trial` rows writes its paid calls to the journal of all `rows`."""
        job, options = self._job, self._job.options
        register_constants(job, [*shared_inputs.values(), *_find_repeated_cells(rows)])
        row_keys = RowKeys(rows, job)
        identity = self._identify(row_keys.keys)
        input_digests = {
            name: identify_value(job.shared_values.get(id(value), value)) for name, value in shared_inputs.items()
        }
        variant = fingerprint([sorted(input_digests.items()), sorted(until)]).hex()

        def open_stores() -> JobStores:
            version = self._get_budget_version(variant)
            v1 = V1Stores(self._former_projects, self._workflow_key or self._nodes, None, rows)
            journal = CallJournal(identity, variant, is_batch=True, is_trial=trial is not None, resume=options.resume)
            return JobStores(journal, version, f"{identity.rows_digest} {trial}" * journal.is_part, v1)

        job.model_calls.open_stores = open_stores
        if trial is None:
            version = "" if self._workflow_path else self._plan_version
            journal = RowJournal(identity, variant, version, only_failed=options.only_failed)
            try:
                batch.resume(RowRecorder(job, plan, journal, row_keys, shared_inputs))
            except BaseException:
                journal.abandon()
                job.close("unfinished")
                raise


def _find_repeated_cells(rows: Sequence[Json]) -> list[object]:
    """Return the objects that several rows contain."""
    cells = [value for row in rows for value in row.values() if type(value) not in SCALAR_TYPES]
    counts = collections.Counter(map(id, cells))
    return [value for value in cells if counts[id(value)] > 1]
