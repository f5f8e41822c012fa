"""Finds a workflow's base directory, and records it in the file and in the user's workflow record."""

import contextlib
import os
from collections.abc import Iterator
from contextvars import ContextVar
from pathlib import Path, PurePosixPath

from ..core.base_directory import BaseDirectory
from ..core.errors import EditError
from ..core.grants import GrantTable
from ..core.project import Project
from ..core.values import Json
from ..core.workflow_records import WorkflowRecord, read_record, write_record
from .commands import Command
from .document import Entry, Node
from .edit import Edit
from .fileformat import BASE_DIRECTORY_KEY
from .store import Origin, Store

_is_program: ContextVar[bool] = ContextVar("is_program", default=True)


@contextlib.contextmanager
def open_as_tool() -> Iterator[None]:
    """For a tab or a command, whose working directory says less about a workflow than that of its notebook."""
    token = _is_program.set(False)
    try:
        yield
    finally:
        _is_program.reset(token)


def _find_root(project: Project, path: Path) -> Path:
    """Return the directory to which the entry of the workflow file at `path` is relative."""
    return project.root if path.is_relative_to(project.root) else Project.find(path.parent).root


def _is_visible_in(directory: Path, root: Path) -> bool:
    return directory.is_relative_to(root) and not any(part[0] == "." for part in directory.relative_to(root).parts)


def _list_candidates(entry: Json, root: Path, file_directory: Path) -> list[Path]:
    """Return the existing directories that `entry` can mean, since the file or the root may have moved."""
    base_path, recorded_directory = PurePosixPath(entry["path"]), PurePosixPath(entry["workflow_directory"])
    depth = len(recorded_directory.parts)
    former_root = Path(*file_directory.parts[: len(file_directory.parts) - depth])
    if former_root / recorded_directory == file_directory and root.is_relative_to(former_root):
        candidates = [former_root / base_path]
    else:
        from_file = (file_directory / base_path.relative_to(recorded_directory, walk_up=True)).resolve()
        candidates = [root / base_path, *[from_file] * _is_visible_in(from_file, root)]
    return [*dict.fromkeys(path.resolve() for path in candidates if os.path.isdir(path))]  # noqa: PTH112


class BaseTracker:
    """Keeps `table.base_directory` current for the workflow of `store`. docs/projects.md gives the rules."""

    def __init__(self, store: Store, table: GrantTable) -> None:
        self._store, self._table = store, table
        self._caller_directory, self._is_program = self._get_working_directory(), _is_program.get()
        self._entry: Json | None = store.graph.entry(*BASE_DIRECTORY_KEY)
        self.is_provisional = False
        """Whether it is only the caller's directory, because nothing records the base directory of the file."""
        table.base_directory = BaseDirectory((self._caller_directory,))
        if table.path:
            self._find_base(table.path)
        store.before_commit.append(self._record_with_first_node)
        store.listeners.append(self._follow_entry)

    @property
    def base(self) -> BaseDirectory:
        return self._table.base_directory

    def _get_working_directory(self) -> Path:
        try:
            return Path.cwd()
        except FileNotFoundError:  # It was deleted.
            return self._store.project.root

    def _find_base(self, path: Path) -> None:
        root, record = _find_root(self._store.project, path), read_record(path) or WorkflowRecord(path, str(path))
        known, caller = record.base_directory, self._caller_directory
        self.is_provisional = False
        if self._entry and (candidates := _list_candidates(self._entry, root, path.parent)):
            # A tab always starts in the file's directory, which therefore does not select a candidate.
            is_caller_evidence = self._is_program or caller != path.parent or len(candidates) == 1
            if selected := [one for one in (known, is_caller_evidence and caller) if one in candidates]:
                candidates = [one for one in candidates if one == selected[0]]
            is_trusted = bool(selected) or all(_is_visible_in(one, root) for one in candidates)
            self._table.base_directory = BaseDirectory(tuple(candidates), is_trusted)
            self._update_record(path)
        elif known and known.is_relative_to(self._store.project.root) and known.is_dir():
            self._table.base_directory = BaseDirectory((known,))
        elif self._is_program:
            self.assume_directory(caller)
            self.is_provisional = True
        elif record.program_directory and record.program_directory.is_dir():
            self._table.base_directory = BaseDirectory((record.program_directory,))
        else:
            self._table.base_directory = BaseDirectory((caller,))

    def follow_move(self, old_path: Path, new_path: Path) -> None:
        """The base directory stays, unless it was renamed with the file in it."""
        if not all(directory.is_dir() for directory in self.base.candidates):
            self._caller_directory = self._get_working_directory()
            self._find_base(new_path)

    def assume_directory(self, directory: Path) -> None:
        """Use a program's `directory` for a file with no entry, and tell later tabs and commands of it."""
        self._table.base_directory = BaseDirectory((directory,))
        if self._table.path:
            _write_directory(self._table.path, "program_directory", directory)

    def set_directory(self, directory: Path) -> None:
        """Apply the user's choice, as one undo step if the file can record it."""
        if not directory.is_dir():
            raise EditError(f"base_directory must be an existing directory, and {directory} is not.")
        with self._store.edit("Set base directory", "python") as edit:
            self.assume_directory(directory)
            self.is_provisional = False
            if path := self._table.path:
                self._entry = self._create_entry(self._store.project, path)
                if self._entry:
                    edit.remember(*BASE_DIRECTORY_KEY, self._entry)
                elif old_entry := edit.graph.entries.get(BASE_DIRECTORY_KEY):
                    edit.replace(old_entry, None)
                self._update_record(path)

    def prepare_first_save(self, project: Project, path: Path) -> None:
        """Put the entry for `path` into the graph. It is not an undo step, because saving is not one."""
        with self._store.lock:
            graph = self._store.graph
            if old_entry := graph.entries.get(BASE_DIRECTORY_KEY):
                graph.drop(old_entry)
            self._entry = None if self._is_inferable(project, path) else self._create_entry(project, path)
            if self._entry:
                graph.put(Entry.of(*BASE_DIRECTORY_KEY, self._entry))

    def record_saved_file(self, path: Path) -> None:
        """Call after the first save to `path`, or after writing a copy there."""
        if self.base.path and self.base.is_trusted:
            _write_directory(path, "program_directory", self.base.path)
            _write_directory(path, "base_directory", None if self.is_provisional else self.base.path)

    def _update_record(self, path: Path) -> None:
        if self.base.path and self.base.is_trusted:
            _write_directory(path, "base_directory", self.base.path)

    def _is_inferable(self, project: Project, path: Path) -> bool:
        """Return whether the file is in its base directory, which is a project's root that has no clones."""
        return self.base.path == path.parent == project.root and not os.path.lexists(project.root / ".git")

    def _create_entry(self, project: Project, path: Path) -> Json | None:
        """Return None for a base directory outside the root, whose path would describe this machine."""
        root, directory = _find_root(project, path), self.base.path
        if directory is None or not directory.is_relative_to(root):
            return None
        return {
            "path": directory.relative_to(root).as_posix(),
            "workflow_directory": path.parent.relative_to(root).as_posix(),
        }

    def _record_with_first_node(self, edit: Edit, origin: Origin) -> None:
        """An empty file has no paths yet, so whoever adds the first node makes the workflow."""
        path, project = self._table.path, self._store.project
        if self._entry or path is None or origin == "disk" or not 0 < len(edit.graph.nodes) <= len(edit.commands):
            return
        added_ids = {one.after.id for one in edit.commands if one.before is None and isinstance(one.after, Node)}
        if edit.graph.nodes.keys() <= added_ids:
            self.is_provisional = False
            self._update_record(path)
            if not self._is_inferable(project, path) and (entry := self._create_entry(project, path)):
                edit.remember(*BASE_DIRECTORY_KEY, entry)

    def _follow_entry(self, commands: list[Command], origin: Origin) -> None:
        """Another writer, or an undo, can change the entry."""
        if (entry := self._store.graph.entry(*BASE_DIRECTORY_KEY)) != self._entry:
            self._entry = entry
            if entry and self._table.path:
                self._find_base(self._table.path)


def _write_directory(path: Path, field: str, directory: Path | None) -> None:
    record = read_record(path) or WorkflowRecord(path, str(path))
    if getattr(record, field) != directory:
        with contextlib.suppress(OSError):  # A failure in the user's data directory must not fail an edit.
            write_record(record._replace(**{field: directory}))  # type: ignore[arg-type]
