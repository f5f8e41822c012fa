"""Keeps a workflow file's grants, journals and uploads with it when it is edited or moved."""

import contextlib
import hashlib
import os
import secrets
import shutil
from pathlib import Path

from . import gitignore
from .errors import NodetoolError
from .file_references import find_referenced_ids, has_stored_files, list_stored_files, walk_project
from .grants import move_grants, rebase_grants
from .project import (
    DATA_DIRECTORY_NAME,
    Project,
    find_editor_root,
    find_git_root,
    find_workflow_project,
    get_default_project,
    get_start_directories,
    has_data,
)
from .storage import IGNORE_FILE_NAME, replacing
from .workflow_records import WorkflowRecord, iterate_records, read_record, write_record


def track_opened_file(path: Path, content: bytes, *, has_nodes: bool) -> None:
    """If the file was moved here while it was closed, it takes over what belonged to its old path.

    The proof is equal content, with the old path gone. Empty workflows are all equal, so they prove nothing.
    """
    with contextlib.suppress(OSError):
        digest, record = hashlib.sha256(content).hexdigest(), read_record(path)
        if has_nodes and not (record and record.digest == digest) and (source := _find_source(path, digest)):
            track_move(source, path)
        if record is None:
            _collect_files_of_other_projects(path, content)
    track_content(path, content)


def _collect_files_of_other_projects(path: Path, content: bytes) -> None:
    """Version 1 kept uploads beside the notebook or beside a tab's file, wherever the workflow was."""
    project, git_root = find_workflow_project(path), find_git_root(path.parent)
    if git_root and (b"asset://" in content or b"/uploads/" in content):
        directories = (git_root.glob(f"{prefix}{DATA_DIRECTORY_NAME}") for prefix in ("*/", "*/*/"))
        roots = {directory.parent for found in directories for directory in found}
        _copy_missing_files(project, find_referenced_ids(content), roots - {project.root})
    editor_root = find_editor_root(path.parent)
    if editor_root and editor_root != project.root:
        replaced = Project(editor_root)
        if not (replaced.data_directory / IGNORE_FILE_NAME).exists():
            for file in walk_project(replaced, includes_hidden=False):
                if file.suffix == ".json" and file.is_file():
                    _copy_missing_files(project, find_referenced_ids(file.read_bytes()), {editor_root})
            gitignore.ignore_data_directory(replaced)


def _find_source(path: Path, digest: str) -> Path | None:
    gone = [record for record in iterate_records() if record.digest == digest and _is_gone(record.path)]
    same_inode = [record for record in gone if record.inode == path.stat().st_ino]
    same_name = [record for record in gone if record.path.name == path.name]
    return next((records[0].path for records in (gone, same_inode, same_name) if len(records) == 1), None)


def _is_gone(path: Path) -> bool:
    """A path that now leads through a symbolic link no longer names a workflow, since `open` resolves links."""
    return not os.path.lexists(path) or path.resolve() != path


def track_move(old_path: Path, new_path: Path) -> None:
    """Transfer the grants and the journals. Each kernel that has the file open may report the same move."""
    record = read_record(old_path) or WorkflowRecord(old_path, str(old_path))
    is_already_moved = not record.digest and record.journal_key != str(old_path)
    if old_path == new_path or is_already_moved:
        return
    with contextlib.suppress(OSError, NodetoolError):  # A run reports a damaged grants.json.
        move_grants(old_path, new_path)
        if record.project_root and (new_root := _find_renamed_root(record, new_path)):
            rebase_grants(new_path, record.project_root, new_root)
            if record.base_directory and record.base_directory.is_relative_to(record.project_root):
                record = record._replace(
                    base_directory=new_root / record.base_directory.relative_to(record.project_root)
                )
    with contextlib.suppress(OSError):
        write_record(record._replace(path=new_path))
        # A later file at the old path is another workflow, with journals of its own.
        write_record(WorkflowRecord(old_path, f"{old_path}#{secrets.token_hex(8)}"))


def _find_renamed_root(record: WorkflowRecord, new_path: Path) -> Path | None:
    """Return the project's root above `new_path` if it was renamed: it and the file have kept their inodes."""
    if record.project_root is None or not _is_gone(record.project_root) or new_path.stat().st_ino != record.inode:
        return None
    return next((directory for directory in new_path.parents if directory.stat().st_ino == record.root_inode), None)


def track_content(path: Path, content: bytes) -> None:
    """Call after each read or write of a workflow file. A failure here must not fail that read or write."""
    project, old = find_workflow_project(path), read_record(path) or WorkflowRecord(path, str(path))
    with contextlib.suppress(OSError):
        candidates = (project.root, old.project_root, old.origin_directory, get_default_project().root, *path.parents)
        roots = {root for root in {*candidates} if root and has_stored_files(root)}
        # The search reads the whole content, which costs as much as the save.
        if ids := find_referenced_ids(content) if roots else set():
            _copy_missing_files(project, ids, roots - {project.root})
        gitignore.share_referenced_files(project, path, ids)
    with contextlib.suppress(OSError):
        record = old._replace(
            digest=hashlib.sha256(content).hexdigest(),
            inode=path.stat().st_ino,
            project_root=project.root,
            root_inode=project.root.stat().st_ino,
            origin_directory=old.origin_directory or get_start_directories()[0],
        )
        if record != old:
            write_record(record)


def _copy_missing_files(project: Project, ids: set[str], other_roots: set[Path]) -> None:
    """An id is a hash of the content, so the file is the same in any project that has it."""
    for other in map(Project, filter(has_data, other_roots)):
        for _, relative_path in list_stored_files(other, ids):
            target = project.data_directory.resolve() / relative_path
            if not os.path.lexists(target) and target.resolve() == target:
                with (other.data_directory / relative_path).open("rb") as source, replacing(target) as file:
                    shutil.copyfileobj(source, file)
