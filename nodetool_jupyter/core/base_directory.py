"""The directory at which a workflow's relative paths start."""

import os
from pathlib import Path, PurePath
from typing import NamedTuple

from .errors import NodetoolError
from .project import DATA_DIRECTORY_NAME, get_project


def is_anchored(path: PurePath) -> bool:
    """Return whether `path` needs no base directory."""
    return path.is_absolute() or any(part.startswith("~") for part in path.parts[:1])


def is_data_path(path: PurePath) -> bool:
    return path.parts[:1] == (DATA_DIRECTORY_NAME,)


def needs_base_directory(path: PurePath) -> bool:
    return not (is_anchored(path) or is_data_path(path))


class AmbiguousPathError(NodetoolError):
    """A relative path can start at two directories."""


class BaseDirectory(NamedTuple):
    candidates: tuple[Path, ...] = (Path(),)
    """Two if the file was moved, and it is unknown whether its data moved too."""
    is_trusted: bool = True
    """False if only the file names it, and it is hidden or outside the project. Typing a path then grants nothing."""

    @property
    def path(self) -> Path | None:
        return self.candidates[0] if len(self.candidates) == 1 else None

    def select_directory(self, path: Path, *, is_written: bool = False) -> Path:
        """Return the directory to which `path` is joined, or raise `AmbiguousPathError`."""
        if not needs_base_directory(path):
            return get_project().root
        if self.path:
            return self.path
        matches = [directory for directory in self.candidates if os.path.lexists(directory / path)]
        if len(matches) == 1 and not is_written:
            return matches[0]
        alternatives = " or ".join(str(directory / path) for directory in self.candidates)
        raise AmbiguousPathError(
            f"{str(path)!r} can be {alternatives}, because the workflow file or its project's root has moved. "
            "Set wf.base_directory to the directory at which its relative paths start."
        )
