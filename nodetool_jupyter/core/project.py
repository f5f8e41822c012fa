"""The project: the directory tree whose workflows share scripts, uploads and assets."""

import functools
import os
import stat
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Concatenate, NamedTuple

from .ipython import get_shell

DATA_DIRECTORY_NAME = ".nodetool"
MARKER_PREFIX = "project-v1-"
"""Starts the name of the empty file by which a clone has a data directory. See `gitignore`."""


@dataclass(frozen=True)
class Project:
    """A directory tree whose workflows share scripts, uploads and assets."""

    root: Path

    def __post_init__(self) -> None:
        object.__setattr__(self, "root", Path(self.root).expanduser().resolve())

    @property
    def data_directory(self) -> Path:
        return self.root / DATA_DIRECTORY_NAME

    @classmethod
    def find(cls, directory: str | os.PathLike[str] = ".") -> Project:
        """Return the nearest project at or above `directory`: one with data, else the git root, else `directory`."""
        start = cls(Path(directory)).root
        search = _search_upwards(start)
        return cls(search.data_root or search.editor_root or search.git_root or start)

    def activate(self) -> AbstractContextManager[None]:
        """Inside the `with` block, scripts, timelines and new workflows belong to this project."""
        return use_project(self)


class _Search(NamedTuple):
    data_root: Path | None = None
    editor_root: Path | None = None
    """A nearer directory whose data is only that of an editor tab."""
    git_root: Path | None = None


def _list_search_directories(start: Path) -> Iterator[Path]:
    home = Path(os.path.realpath(os.path.expanduser("~")))  # noqa: PTH111 - `Path.home` raises without a home
    for directory in (start, *start.parents):
        if directory != start and (directory == home or _is_shared(directory)):
            return
        yield directory
        if os.path.lexists(directory / ".git"):
            return


def _is_shared(directory: Path) -> bool:
    """In a directory such as /tmp, any user could create the data directory."""
    try:
        mode = directory.stat().st_mode
    except OSError:
        return False
    return bool(mode & stat.S_ISVTX and mode & stat.S_IWOTH)


def has_data(root: Path) -> bool:
    return os.path.isdir(root / DATA_DIRECTORY_NAME)  # noqa: PTH112 - False without permission too


def _has_only_editor_data(root: Path) -> bool:
    """Version 1 gave a tab's kernel a data directory beside the workflow, even inside a notebook's project."""
    names = {path.name for path in (root / DATA_DIRECTORY_NAME).glob("*")} - {".gitignore"}
    if not names or not names <= {"assets", "drafts", "workspace"}:
        return False
    return not any(path.suffix in (".ipynb", ".py") for path in root.glob("*"))


def _search_upwards(start: Path) -> _Search:
    directories = list(_list_search_directories(start))
    git_root = directories[-1] if os.path.lexists(directories[-1] / ".git") else None
    editor_root = None
    for directory in filter(has_data, directories):
        if not _has_only_editor_data(directory):
            return _Search(directory, editor_root, git_root)
        editor_root = directory
    return _Search(None, editor_root, git_root)


def find_git_root(directory: Path) -> Path | None:
    """Return the root of the git repository that contains `directory`, if there is one."""
    return _search_upwards(directory).git_root


def find_editor_root(directory: Path) -> Path | None:
    """Return the directory at or above `directory` that has only the data of a version 1 editor tab."""
    return _search_upwards(directory).editor_root


class _Default(NamedTuple):
    project: Project
    start_directories: tuple[Path, ...]


@functools.cache
def _get_default() -> _Default:
    """Fixed at the first use, not at import: a program may change its directory in between."""
    shell = get_shell()
    # A kernel starts in its notebook's directory, which is the first entry of IPython's directory history.
    history = shell.user_ns.get("_dh", ()) if hasattr(shell, "kernel") else ()
    directories = tuple(dict.fromkeys(Path(directory).resolve() for directory in (*history[:1], Path.cwd())))
    projects = [*map(Project.find, directories)]
    return _Default(next((project for project in projects if has_data(project.root)), projects[0]), directories)


def get_default_project() -> Project:
    return _get_default().project


def get_start_directories() -> tuple[Path, ...]:
    """Return the notebook's directory, and the working directory at the first use of the package."""
    return _get_default().start_directories


def reset_default_project() -> None:
    _get_default.cache_clear()


active_project: ContextVar[Project | None] = ContextVar("active_project", default=None)


def get_project() -> Project:
    """Return the project of the enclosing `use_project` block, or else that of the notebook or program."""
    return active_project.get() or _get_default().project


def find_workflow_project(path: Path) -> Project:
    """Return the project of the workflow file at the resolved `path`. docs/projects.md gives the order."""
    from .workflow_records import read_record

    own, search = get_project(), _search_upwards(path.parent)
    if search.data_root:
        return Project(search.data_root)
    # The record lets a tab or a shell, which cannot see the notebook, agree with it.
    recorded = [record.project_root] if (record := read_record(path)) and record.project_root else []
    for root in (*recorded, own.root):
        if root != search.editor_root and has_data(root) and search.git_root in (None, _search_upwards(root).git_root):
            return Project(root)
    if found_root := search.editor_root or search.git_root:
        return Project(found_root)
    # A tab's kernel starts in the file's directory, which says nothing about the project.
    is_recorded_better = recorded and recorded[0].is_dir() and own.root == path.parent
    return Project(recorded[0]) if is_recorded_better else own


@contextmanager
def use_project(project: Project) -> Iterator[None]:
    token = active_project.set(project)
    try:
        yield
    finally:
        active_project.reset(token)


def in_own_project[**P, R](method: Callable[Concatenate[Any, P], R]) -> Callable[Concatenate[Any, P], R]:
    """Decorate a method, so that it and the work that it starts use `self.project`."""

    @functools.wraps(method)
    def call(self: Any, /, *arguments: P.args, **keywords: P.kwargs) -> R:
        token = active_project.set(self.project)
        try:
            return method(self, *arguments, **keywords)
        finally:
            active_project.reset(token)

    return call
