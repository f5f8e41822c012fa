"""Binding the grants of a version 1 grants.json, which name no workflow, to the files that they were given for."""

import contextlib
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from ..core import grants
from ..core.errors import NodetoolError
from ..core.grants import GrantScope, GrantTable, NodeSubject
from ..core.project import get_project
from ..graph import files
from ..graph.persistence.drafts import list_drafts
from .permissions import runs_script, subject_of
from .subworkflow import all_within
from .typed import get_typed_subject

_DEPENDENCY_DIRECTORIES = ("node_modules", "site-packages")


def bind_version_1_grants(opened_path: Path) -> None:
    """Runs once for a project, so a file that arrives later gets nothing.

    A grant goes to the project's only file that has its node. Otherwise it goes to those that are older than the
    last write of version 1, under which they had it. Any other file may have been downloaded since.
    """
    with contextlib.suppress(OSError, NodetoolError):  # A run reports a damaged grants.json. Opening must not fail.
        if (unbound := grants.take_unbound_grants()) is None:
            return
        grants_by_digest, modified_ns = unbound
        candidates: defaultdict[str, dict[Path, set[NodeSubject]]] = defaultdict(lambda: defaultdict(set))
        for path in {candidate.resolve() for candidate in _find_json_files(opened_path)}:
            for subject in _read_subjects(path):
                candidates[grants.hash_subject(subject.text)][path].add(subject)
        for digest in grants_by_digest.keys() & candidates.keys():
            for path, subjects in candidates[digest].items():
                is_only_candidate = len(candidates[digest]) == 1 and path.is_relative_to(Path.cwd().resolve())
                is_owner = is_only_candidate or path.stat().st_mtime_ns < modified_ns
                for subject in subjects if is_owner else ():
                    grants.remember(subject, grants_by_digest[digest])


def _find_json_files(opened_path: Path) -> Iterator[Path]:
    """Deep directories can hold any amount of data, so only the usual suffix counts there."""
    project = Path.cwd()
    yield from (opened_path, *opened_path.parent.glob("*.json"), *list_drafts(get_project()))
    for directory, subdirectories, names in project.walk():
        subdirectories[:] = [name for name in subdirectories if name[0] != "." and name not in _DEPENDENCY_DIRECTORIES]
        suffix = ".json" if project in (directory, directory.parent) else files.SUFFIX
        yield from (directory / name for name in names if name.endswith(suffix))


def _read_subjects(path: Path) -> Iterator[NodeSubject]:
    try:
        graph = files.load(path)
    except NodetoolError:
        return
    graph.set_grant_scope(GrantScope(GrantTable(path)))
    for node in (inner for outer in graph.nodes.values() for inner in all_within(outer)):
        yield get_typed_subject(node)
        if not runs_script(node):  # Otherwise the grant stays the script's.
            yield subject_of(node)
