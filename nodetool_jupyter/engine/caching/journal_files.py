"""Where the journals of a workflow are, which of them a job continues, and when they expire.

Journals contain pickles, so they are in the user's data directory and never in a project.
"""

import contextlib
import json
import os
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal, NamedTuple

from ...core.storage import user_folder
from .fingerprint import fingerprint, hash_bytes
from .record_log import FINISHED_SUFFIX, UNFINISHED_SUFFIX, VERSION, JournalBusyError, RecordLog, read_first_value

type Relation = Literal["same", "successor", "subset", "part", "overlap"]
"""How a job's rows relate to an earlier job's: equal; at least half of them, with others too (`successor`) or
without (`subset`); a smaller subset (`part`); or any in common."""

METADATA_TABLE = 1
RETENTION_DAYS = 30
MAX_RECENT_JOURNALS = 16

_HEADER_KEY = b"header"
_ROW_KEY_SIZE = 20
_PRUNE_INTERVAL_SECONDS = 3600

_prune_times: dict[Path, float] = {}


def get_journal_directory() -> Path:
    return user_folder("data") / "journals"


def number_occurrences(digests: Iterable[bytes]) -> list[bytes]:
    """Return a key for each digest. Equal rows are told apart by their occurrence."""
    counts: Counter[bytes] = Counter()
    keys = []
    for digest in digests:
        keys.append(digest + counts[digest].to_bytes(4))
        counts[digest] += 1
    return keys


class EarlierJournal(NamedTuple):
    stem: Path
    relation: Relation
    shared_row_count: int
    is_same_workflow: bool
    """False if it only resembles this workflow with no file."""
    variant: str
    version: str


@dataclass(frozen=True)
class JobIdentity:
    """A run, which counts as one row, or a batch."""

    project: str
    """Empty for a workflow with a file, whose journals are the same from any project."""
    workflow_key: str
    """Empty for a workflow with no file, which is recognized by its `nodes`."""
    former_projects: Sequence[str]
    """The data directories after which earlier releases may have named its journals."""
    nodes: Sequence[str]
    row_keys: Sequence[bytes]
    own_stems: dict[Path, None]
    """The journals that this very `Workflow` object has used. They stay its own through any edit."""

    @cached_property
    def directory(self) -> Path:
        return self._get_directory(self.project)

    def _get_directory(self, project: str) -> Path:
        return get_journal_directory() / f"v{VERSION}" / fingerprint((project, self.workflow_key)).hex()

    @cached_property
    def _former_directories(self) -> list[Path]:
        directories = (self._get_directory(project) for project in self.former_projects if project != self.project)
        return [directory for directory in directories if directory.is_dir()]

    @cached_property
    def rows_digest(self) -> str:
        return hash_bytes(b"".join(self.row_keys)).hex()

    def open_log(self, name: str) -> RecordLog:
        log = RecordLog(self.directory / name)
        self.own_stems.pop(log.stem, None)
        self.own_stems[log.stem] = None
        while len(self.own_stems) > 4 * MAX_RECENT_JOURNALS:
            del self.own_stems[next(iter(self.own_stems))]
        return log

    def write_header(self, log: RecordLog, variant: str = "", version: str = "") -> None:
        if not log.contains(METADATA_TABLE, _HEADER_KEY):
            fields = {"nodes": list(self.nodes), "variant": variant, "version": version}
            log.put(METADATA_TABLE, _HEADER_KEY, json.dumps(fields).encode() + b"\n" + b"".join(self.row_keys))

    def find_earlier(self, prefix: str, max_finished_count: int = MAX_RECENT_JOURNALS) -> Iterator[EarlierJournal]:
        """Yield the workflow's recent journals that share rows with this job, the newest first."""
        moved_stems = (
            stem
            for stem in self.own_stems
            if stem.name.startswith(prefix) and not str(stem).startswith(str(self.directory))
        )
        paths = [stem.with_suffix(suffix) for stem in moved_stems for suffix in (UNFINISHED_SUFFIX, FINISHED_SUFFIX)]
        for directory in (self.directory, *self._former_directories):
            paths += _list_files(directory, prefix)
        paths = sort_by_age(paths)
        skipped = set([path for path in paths if path.suffix == FINISHED_SUFFIX][max_finished_count:])
        paths = [path for path in paths if path not in skipped] if skipped else paths
        row_keys = set(self.row_keys) if paths else set()
        for path in paths[:MAX_RECENT_JOURNALS]:
            if (header := read_first_value(path, _HEADER_KEY)) is None:
                continue
            first_line, _, content = header.partition(b"\n")
            fields, stem = json.loads(first_line), path.with_suffix("")
            nodes, earlier_nodes = set(self.nodes), set(fields["nodes"])
            is_same_workflow = stem in self.own_stems or nodes <= earlier_nodes or earlier_nodes <= nodes
            earlier_keys = {content[start : start + _ROW_KEY_SIZE] for start in range(0, len(content), _ROW_KEY_SIZE)}
            is_similar = 2 * len(nodes & earlier_nodes) >= len(earlier_nodes)
            if (is_same_workflow or is_similar) and (relation := _relate(row_keys, earlier_keys)):
                yield EarlierJournal(
                    stem, relation, len(row_keys & earlier_keys), is_same_workflow, fields["variant"], fields["version"]
                )


def _relate(row_keys: set[bytes], earlier_keys: set[bytes]) -> Relation | None:
    shared_count = len(row_keys & earlier_keys)
    if not shared_count:
        return None
    if shared_count == len(row_keys) == len(earlier_keys):
        return "same"
    if 2 * shared_count >= len(earlier_keys):
        return "subset" if shared_count == len(row_keys) else "successor"
    return "part" if shared_count == len(row_keys) else "overlap"


def _list_files(directory: Path, prefix: str) -> list[Path]:
    try:
        names = os.listdir(directory)  # noqa: PTH208 - `glob` builds a Path for every entry
    except FileNotFoundError:
        return []
    return [directory / name for name in names if name.startswith(prefix) and not name.endswith(".lock")]


def sort_by_age(paths: Iterable[Path]) -> list[Path]:
    """Return the journal files that exist among `paths`, the newest first."""
    times = {}
    for path in paths:
        with contextlib.suppress(OSError):
            if path.suffix in (UNFINISHED_SUFFIX, FINISHED_SUFFIX):
                times[path] = path.stat().st_mtime_ns
    return sorted(times, key=times.__getitem__, reverse=True)


def delete_if_idle(path: Path) -> None:
    with contextlib.suppress(JournalBusyError, OSError):
        RecordLog(path.with_suffix("")).close(delete=True)


def prune_journals(directory: Path) -> None:
    """Delete all but the workflow's latest journals of rows, and the expired journals of every workflow."""
    for path in sort_by_age(_list_files(directory, "rows-"))[MAX_RECENT_JOURNALS:]:
        if path.suffix == FINISHED_SUFFIX:
            delete_if_idle(path)
    root, now = directory.parent, time.time()
    if now < _prune_times.get(root, 0) + _PRUNE_INTERVAL_SECONDS:
        return
    _prune_times[root] = now
    for path in root.glob("*/*"):
        # The paid calls of a job that never reached its end are kept.
        if path.suffix == FINISHED_SUFFIX or (path.suffix == UNFINISHED_SUFFIX and path.name.startswith("rows-")):
            with contextlib.suppress(OSError):
                if path.stat().st_mtime < now - RETENTION_DAYS * 86_400:
                    delete_if_idle(path)


def list_journals() -> list[Path]:
    """Return the journal files of every workflow and format version."""
    return sort_by_age(get_journal_directory().rglob("*"))
