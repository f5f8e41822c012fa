"""The user's consent to a secret, a folder or the local network.

A grant belongs to one node of one workflow, or to the exact code of a script in one project. It is kept with the
user's own settings, so no file can bring one along, and changing the code ends it.
"""

import contextlib
import hashlib
import json
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from .base_directory import BaseDirectory
from .errors import NodetoolError
from .project import get_default_project, get_project, get_start_directories
from .secrets import register_secret_variables
from .storage import SettingsFile, user_folder
from .values import Json

Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]

FLAG_FORMS = "secret:NAME, folder:PATH or local-network"


@dataclass(frozen=True)
class Grant:
    secrets: frozenset[str] = frozenset()
    folders: frozenset[Path] = frozenset()
    local_network: bool = False

    @classmethod
    def of(cls, secrets: str | Iterable[str] = (), folders: Paths = (), local_network: bool = False) -> Grant:
        folders = [folders] if isinstance(folders, str | os.PathLike) else folders
        paths = frozenset(Path(folder).expanduser().resolve() for folder in folders)
        for path in paths:
            if not path.is_dir():
                raise NodetoolError(f"There is no folder {path} to grant.")
        return cls(frozenset([secrets] if isinstance(secrets, str) else secrets), paths, bool(local_network))

    @classmethod
    def from_flags(cls, flags: Iterable[str]) -> Grant:
        grant = cls()
        for flag in flags:
            match flag.split(":", 1):
                case ["secret", name] if name:
                    grant |= cls.of(secrets=name)
                case ["folder", path] if path:
                    grant |= cls.of(folders=path)
                case ["local-network"]:
                    grant |= cls(local_network=True)
                case _:
                    raise NodetoolError(f"--grant takes {FLAG_FORMS}, not {flag!r}.")
        return grant

    def __or__(self, other: Grant) -> Grant:
        return Grant(
            self.secrets | other.secrets, self.folders | other.folders, self.local_network or other.local_network
        )

    def __and__(self, other: Grant) -> Grant:
        return Grant(
            self.secrets & other.secrets, self.folders & other.folders, self.local_network and other.local_network
        )

    def __bool__(self) -> bool:
        return self != Grant()


def is_beyond_grants(real: Path) -> bool:
    """Grants, keys, stored scripts and pickles are out of reach, whatever folder holds them."""
    data_directories = (get_project().data_directory, get_default_project().data_directory)
    own = (*data_directories, user_folder(), user_folder("cache"), user_folder("data"))
    return any(real.is_relative_to(folder.resolve()) for folder in own)


type _Records = dict[str, Json]
"""Grants in their stored form, by the digest of their subject."""

# "projects" holds the scripts' grants by project, and "workflows" the nodes' grants by project and file.
_stored = SettingsFile("grants.json", 2, projects={}, workflows={}, unbound={})


def _get_project() -> str:
    return str(get_project().root)


def _list_project_keys() -> list[str]:
    """Return the keys that the project may have in grants.json. Version 1 used the notebook's directory."""
    project = get_project()
    directories = get_start_directories() if project == get_default_project() else ()
    return [str(path) for path in dict.fromkeys((project.root, *directories)) if path.is_relative_to(project.root)]


def hash_subject(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()


def _from_record(record: Json) -> Grant:
    folders = frozenset(map(Path, record.get("folders", ())))
    return Grant(frozenset(record.get("secrets", ())), folders, record.get("local_network") is True)


def _merge_record(records: _Records, key: str, grant: Grant) -> None:
    grant |= _from_record(records.get(key, {}))
    folders = sorted(map(str, grant.folders))
    records[key] = {"secrets": sorted(grant.secrets), "folders": folders, "local_network": grant.local_network}


def _merge_tables(tables: Iterable[_Records]) -> _Records:
    merged: _Records = {}
    for records in tables:
        for key, record in records.items():
            if merged.setdefault(key, record) is not record:
                _merge_record(merged, key, _from_record(record))
    return merged


def _pop_file_records(stored: Json, path: Path) -> _Records:
    return _merge_tables([files.pop(str(path), {}) for files in stored["workflows"].values()])


@contextlib.contextmanager
def _change_stored() -> Iterator[Json]:
    with _stored.changing() as stored:
        if stored["version"] == 1:
            # Version 1 did not record which workflow a grant was for. See `take_unbound_grants`.
            modified_ns = _stored.path.stat().st_mtime_ns
            for project, records in stored["projects"].items():
                stored["unbound"][project] = {"modified_ns": modified_ns, "grants": dict(records)}
            stored["version"] = 2
        yield stored


class GrantTable:
    """The grants of one workflow: in grants.json under its file's `path`, or in memory while it has no file."""

    def __init__(self, path: Path | None = None) -> None:
        self.path = path
        self.base_directory = BaseDirectory()
        """Where the workflow's relative paths start, and so which file a typed path grants."""
        self.temporary: dict[str, Grant] = {}
        self.embeddings: set[GrantScope] = set()
        """The scopes of this workflow's copies inside other workflows, which follow its grants."""
        self._unsaved: _Records = {}

    def read(self) -> _Records:
        if self.path is None:
            return self._unsaved
        return _merge_tables(self._find_stored_records(_stored.read()))

    @contextlib.contextmanager
    def change(self) -> Iterator[_Records]:
        if self.path is None:
            yield self._unsaved
        else:
            with _change_stored() as stored:
                records = _pop_file_records(stored, self.path)
                yield stored["workflows"].setdefault(_get_project(), {}).setdefault(str(self.path), records)

    def remove(self, key: str) -> None:
        self.temporary.pop(key, None)
        self._unsaved.pop(key, None)
        if any(key in records for records in self._find_stored_records(_stored.read())):
            with _change_stored() as stored:
                for records in self._find_stored_records(stored):
                    records.pop(key, None)

    def _find_stored_records(self, stored: Json) -> list[_Records]:
        """Return this file's records in every project, because its project can change after a grant."""
        return [files.get(str(self.path), {}) for files in stored["workflows"].values()]

    def copy_to(self, path: Path) -> None:
        """Give the file at `path` these grants, in place of those of the workflow that it held before."""
        target, records = GrantTable(path), dict(self.read())
        if target.read() != records:
            with target.change() as stored:
                stored.clear()
                stored |= records


def move_grants(old_path: Path, new_path: Path) -> None:
    if GrantTable(old_path).read():
        with _change_stored() as stored:
            records = _merge_tables([_pop_file_records(stored, path) for path in (old_path, new_path)])
            stored["workflows"].setdefault(_get_project(), {})[str(new_path)] = records


def rebase_grants(workflow_path: Path, old_root: Path, new_root: Path) -> None:
    """Point a workflow's grants inside `old_root` at the same files, after that directory was renamed to `new_root`."""

    def rebase_path(path: Path) -> Path:
        new_path = new_root / path.relative_to(old_root) if path.is_relative_to(old_root) else path
        return new_path if new_path.resolve() == new_path else path  # A link could lead to any file.

    if (table := GrantTable(workflow_path)).read():
        with table.change() as records:
            for record in records.values():
                record["folders"] = sorted({str(rebase_path(path)) for path in _from_record(record).folders})


class _ScriptTable(GrantTable):
    """The grants of the current project's scripts."""

    def read(self) -> _Records:
        return _merge_tables(self._find_stored_records(_stored.read()))

    @contextlib.contextmanager
    def change(self) -> Iterator[_Records]:
        with _change_stored() as stored:
            yield stored["projects"].setdefault(_get_project(), {})

    def _find_stored_records(self, stored: Json) -> list[_Records]:
        return [stored["projects"].get(key, {}) for key in _list_project_keys()]


class GrantScope(NamedTuple):
    """A workflow, or with a `prefix`, a workflow that is nested in it."""

    table: GrantTable
    prefix: str = ""
    base_offset: Path = Path()
    """The path from the outermost workflow's base directory to that of the nested one."""

    @property
    def base_directory(self) -> BaseDirectory:
        base = self.table.base_directory
        if not self.base_offset.parts:
            return base
        return BaseDirectory(tuple(directory / self.base_offset for directory in base.candidates), is_trusted=False)

    def get_nested(self, document: object) -> GrantScope:
        """Return the scope of a nested workflow. It depends on the content, so another workflow inherits nothing."""
        offset = document.get("base_directory") if isinstance(document, dict) else None
        prefix = f"{self.prefix}{hash_subject(json.dumps(document, sort_keys=True))}/"
        return GrantScope(
            self.table, prefix, self.base_offset / offset if isinstance(offset, str) else self.base_offset
        )

    def follow(self, source: GrantTable) -> None:
        """Take the grants of the workflow that this scope is a copy of, and its later grants and revocations."""
        source.embeddings.add(self)
        present = self.table.read()
        if missing := {
            key: record for key, record in source.read().items() if present.get(self.prefix + key) != record
        }:
            with self.table.change() as records:
                for key, record in missing.items():
                    _merge_record(records, self.prefix + key, _from_record(record))


class NodeSubject(NamedTuple):
    """What a node's grant is bound to. A node that is in no workflow has no `scope`, and so no grant."""

    scope: GrantScope | None
    text: str


type Subject = NodeSubject | str
"""A string is the code of a script."""

_script_tables: dict[str, GrantTable] = {}


def _locate(subject: Subject) -> tuple[GrantTable, str]:
    if isinstance(subject, str):
        return _script_tables.setdefault(_get_project(), _ScriptTable()), hash_subject(subject)
    table, prefix, _ = subject.scope or GrantScope(GrantTable())
    return table, prefix + hash_subject(subject.text)


def _locate_with_copies(table: GrantTable, key: str, *visited: GrantTable) -> Iterator[tuple[GrantTable, str]]:
    yield table, key
    for outer, prefix, _ in tuple(table.embeddings):
        if outer not in visited:
            yield from _locate_with_copies(outer, prefix + key, table, *visited)


def granted(subject: Subject) -> Grant:
    table, key = _locate(subject)
    grant = _from_record(table.read().get(key, {})) | table.temporary.get(key, Grant())
    register_secret_variables(grant.secrets)
    return grant


def is_remembered(subject: Subject) -> bool:
    """Return whether `remember` was called for the subject, even with an empty grant."""
    table, key = _locate(subject)
    return key in table.read()


def remember(subject: Subject, grant: Grant) -> None:
    """Add to what the subject may do. For a script, or a workflow with a file, it holds in later kernels too."""
    register_secret_variables(grant.secrets)
    for table, key in _locate_with_copies(*_locate(subject)):
        with table.change() as records:
            _merge_record(records, key, grant)


def allow_for_now(subject: Subject, grant: Grant) -> None:
    """For a flag, which is given again each time. It replaces what the last flag gave."""
    register_secret_variables(grant.secrets)
    table, key = _locate(subject)
    table.temporary[key] = grant


def revoke(subject: Subject) -> None:
    for table, key in _locate_with_copies(*_locate(subject)):
        table.remove(key)


def take_unbound_grants() -> tuple[dict[str, Grant], int] | None:
    """Remove and return the project's version 1 grants by subject digest, and when they were last written, in ns."""
    stored = _stored.read()
    projects = stored["projects" if stored["version"] == 1 else "unbound"]
    if (project := next((key for key in _list_project_keys() if key in projects), None)) is None:
        return None
    with _change_stored() as stored:
        unbound = stored["unbound"].pop(project, None)
    return unbound and (
        {key: _from_record(record) for key, record in unbound["grants"].items()},
        unbound["modified_ns"],
    )
