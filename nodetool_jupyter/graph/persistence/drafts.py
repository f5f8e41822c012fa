"""Drafts: workflow files that hold edits which are in no other file, and versions that were replaced."""

import json
import os
import secrets
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from ...core.errors import NodetoolError, WorkflowFileError
from ...core.project import Project, use_project
from ...core.storage import user_folder
from ...core.values import Json, digest, same
from .. import fileformat, files
from ..document import Graph

if TYPE_CHECKING:
    from filelock import BaseFileLock

RECOVERY_FORMAT_VERSION = 1


def list_drafts(project: Project) -> list[Path]:
    """Return the drafts of `project`, newest first."""
    modified_times = {path: files.read_stamp(path) for path in _list_files(project, f"*{files.SUFFIX}")}
    return [path for _, path in sorted(((s.mtime_ns, p) for p, s in modified_times.items() if s), reverse=True)]


def keep_replaced_version(project: Project, workflow_path: Path, content: bytes) -> Path:
    """Store `content`, which `workflow_path` is about to lose, as a draft. Returns the draft's path."""
    path = _create_draft_path(project, f"{files.name_of(workflow_path)}-replaced")
    files.write_file(path, content)
    return path


class RecoveryDraft:
    """A draft with a recovery record, from which its edits can be merged into the workflow later.

    Its writer holds a lock on it. When the writer closes or dies, the draft is offered to the next reader.
    """

    def __init__(self, project: Project, path: Path) -> None:
        from filelock import FileLock

        self.path, self._project = path, project
        self._record_path = path.with_name(f"{path.name}.recovery")
        self._lock: BaseFileLock = FileLock(f"{path}.lock", blocking=False, thread_local=False)
        self._written_contents = b"", b""

    @classmethod
    def create(cls, project: Project, workflow_path: Path | None) -> RecoveryDraft:
        return cls(project, _create_draft_path(project, files.name_of(workflow_path) if workflow_path else "untitled"))

    def write(self, workflow_path: Path | None, base: Graph | None, graph: Graph) -> None:
        """Store `graph`, and the `base` against which it was edited, if it has one."""
        record = {
            "version": RECOVERY_FORMAT_VERSION,
            "owner": _identify_owner(self._project, workflow_path),
            "base": base and fileformat.to_document(base),
        }
        contents = fileformat.dumps(graph), json.dumps(record).encode()
        if contents == self._written_contents and self.path.exists():
            return
        with suppress(OSError):
            if not self._lock.is_locked:
                self._lock.acquire()
        # In this order, a kill cannot pair the edits with a later base, whose changes a restore would revert.
        files.write_file(self.path, contents[0])
        files.write_file(self._record_path, contents[1])
        self._written_contents = contents
        if graph.grant_scope:
            with suppress(OSError, NodetoolError), use_project(self._project):  # The edits matter more than grants.
                graph.grant_scope.table.copy_to(self.path)

    @property
    def is_offered(self) -> bool:
        return self._record_path.exists()

    def read_base(self) -> Graph | None:
        document = self._read_record().get("base")
        return fileformat.from_document(document, str(self._record_path)) if document else None

    def release(self) -> None:
        """Let the next reader of the workflow be offered this draft."""
        self._lock.release(force=True)

    def dismiss(self) -> None:
        """Keep the draft file, and stop offering it."""
        self.release()
        with suppress(OSError):
            self._record_path.unlink(missing_ok=True)
            Path(self._lock.lock_file).unlink(missing_ok=True)

    def delete(self) -> None:
        self.dismiss()
        with suppress(OSError):
            self.path.unlink()

    def is_recoverable_for(self, workflow_path: Path | None, graph: Graph | None) -> bool:
        record = self._read_record()
        if record.get("version") != RECOVERY_FORMAT_VERSION or not self.path.exists():
            return False
        owner = record["owner"]
        if owner != _identify_owner(self._project, workflow_path):
            is_orphan = workflow_path and "path" in owner and not (self._project.root / owner["path"]).exists()
            if not (is_orphan and graph and graph.nodes and same(record.get("base"), fileformat.to_document(graph))):
                return False
        try:
            with self._lock:
                return True
        except OSError:  # Its writer is alive.
            return False

    def _read_record(self) -> Json:
        try:
            record = json.loads(files.read(self._record_path))
        except WorkflowFileError, ValueError:
            return {}
        return record if isinstance(record, dict) and isinstance(record.get("owner"), dict) else {}


def find_recoverable_drafts(project: Project, workflow_path: Path | None, graph: Graph | None) -> list[RecoveryDraft]:
    """Return, newest first, the abandoned drafts of a file, or of this notebook's workflows that have no file.

    A draft of a file that has since been moved is recognized by its base being equal to `graph`.
    """
    has_records = bool(_list_files(project, "*.recovery"))
    drafts = [RecoveryDraft(project, path) for path in list_drafts(project)] if has_records else []
    return [draft for draft in drafts if draft.is_recoverable_for(workflow_path, graph)]


def _identify_owner(project: Project, workflow_path: Path | None) -> Json:
    if workflow_path is None:
        return {"notebook": Path(os.environ.get("JPY_SESSION_NAME", "")).name}
    is_inside = workflow_path.is_relative_to(project.root)
    return {"path": (workflow_path.relative_to(project.root) if is_inside else workflow_path).as_posix()}


def _list_directories(project: Project) -> list[Path]:
    """Return the project's draft directory, and the one that is used while the project is read-only."""
    return [project.data_directory / "drafts", user_folder("data") / "drafts" / digest(str(project.root))]


def _list_files(project: Project, pattern: str) -> list[Path]:
    return [path for directory in _list_directories(project) for path in directory.glob(pattern)]


def _create_draft_path(project: Project, name: str) -> Path:
    unique_name = f"{name[:60]}-{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}"
    directory, fallback = _list_directories(project)
    is_writable = os.access(next(path for path in (directory, *directory.parents) if path.exists()), os.W_OK)
    return (directory if is_writable else fallback) / f"{unique_name}{files.SUFFIX}"
