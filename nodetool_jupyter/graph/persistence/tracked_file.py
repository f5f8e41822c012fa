"""A workflow file, and the version of it that this process last read or wrote."""

import time
from collections.abc import Callable
from functools import cached_property
from pathlib import Path

from ...core.errors import FileChangedError, WorkflowNotFoundError
from .. import fileformat, files
from ..document import Graph

# A second write within the file system's timestamp resolution can leave the stamp unchanged.
_TIMESTAMP_RESOLUTION_NS = 2 * 10**9


class ConcurrentWriteError(FileChangedError):
    """Another program wrote the file while a save was being prepared."""


class TrackedFile:
    def __init__(self, path: Path, content: bytes, base: Graph) -> None:
        self.path = path
        self.content, self.base = content, base
        """The last valid version, which is the common ancestor in a merge."""
        self._template_content = content
        self._stamp = self._last_existing_stamp = files.read_stamp(path)
        self._is_stamp_reliable = self._was_read = False

    @cached_property
    def _template(self) -> fileformat.FileTemplate:
        return fileformat.FileTemplate(self._template_content)

    def may_have_changed(self, *, is_exact: bool = True) -> bool:
        """Return whether the file needs reading. Without `is_exact`, only a different stamp counts."""
        return files.read_stamp(self.path) != self._stamp or not (
            self._is_stamp_reliable if is_exact else self._was_read
        )

    def read(self) -> bytes:
        self._was_read = True
        self._set_stamp(files.read_stamp(self.path))
        return files.read(self.path)

    def find_new_path(self, project_root: Path) -> Path | None:
        """Return where the missing file was moved to. It searches once for each disappearance."""
        stamp, self._last_existing_stamp = self._last_existing_stamp, None
        roots = [project_root] if self.path.is_relative_to(project_root) else [self.path.parent, project_root]
        return files.find_moved_file(stamp, *roots) if stamp else None

    def accept(self, content: bytes, base: Graph) -> None:
        """Take another writer's version as the base, and as the formatting of later saves."""
        self.content, self.base, self._template_content = content, base, content
        vars(self).pop("_template", None)

    def render(self, graph: Graph) -> bytes:
        return self._template.render(graph)

    def write(self, content: bytes, graph: Graph, expected_content: bytes | None) -> None:
        """Write `content`, which is `graph` rendered, if the file has `expected_content`. None means no file."""
        files.write_file(self.path, content, self._create_check(expected_content))
        self.content, self.base = content, graph
        self._set_stamp(files.read_stamp(self.path))
        self._is_stamp_reliable = False  # It may be the stamp of a later write by another program.

    def _create_check(self, expected_content: bytes | None) -> Callable[[], None]:
        def check_unchanged() -> None:
            stamp = files.read_stamp(self.path)
            if read_if_present(self.path) != expected_content or files.read_stamp(self.path) != stamp:
                raise ConcurrentWriteError(f"{self.path} changed on disk during the save.")

        return check_unchanged

    def _set_stamp(self, stamp: files.FileStamp | None) -> None:
        self._stamp, self._last_existing_stamp = stamp, stamp or self._last_existing_stamp
        self._is_stamp_reliable = stamp is None or time.time_ns() - stamp.ctime_ns > _TIMESTAMP_RESOLUTION_NS


def read_if_present(path: Path) -> bytes | None:
    try:
        return files.read(path)
    except WorkflowNotFoundError:
        return None
