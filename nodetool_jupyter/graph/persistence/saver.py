"""Synchronizing a store's graph with its file."""

import sys
import threading
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal

from ...core.errors import FileChangedError, WorkflowFileError, WorkflowNotFoundError
from ...core.project import Project, use_project
from .. import fileformat, files
from ..commands import Command
from ..document import Graph
from ..edit import Edit
from ..merging.alignment import align_graph
from ..merging.conflicts import Conflict, ValueConflict, copy_side
from ..merging.merge import merge_graphs
from ..merging.records import merge_records
from ..nodetypes import NOTHING
from ..store import Origin, Store
from . import background
from .drafts import RecoveryDraft, keep_replaced_version
from .notices import Notices, describe_conflicts, summarize_changes
from .tracked_file import ConcurrentWriteError, TrackedFile, read_if_present

SaveState = Literal["no_file", "draft", "saving", "saved", "changed_on_disk", "failed"]

AUTOSAVE_SECONDS = 0.15
# After a slow save the next one waits longer, so that a stream of edits keeps most of the processor.
_REST_FACTOR, _MAX_REST_SECONDS = 4, 0.5
_RETRY_SECONDS = 1
_MAX_WRITE_ATTEMPTS = 10


class Saver:
    """Merges changes of the file into the graph, and saves edits to the file, or to a draft while it cannot.

    In a conflict the graph keeps the local value and the file keeps the other; all other edits are still saved.
    Background threads do the work, so a busy kernel does not delay it. Take `lock` before the store's lock.
    """

    def __init__(self, store: Store, project: Project, path: Path | None = None, content: bytes = b"") -> None:
        self.store, store.project = store, project
        self.file = TrackedFile(path, content, store.snapshot()) if path else None
        self.state: SaveState = "saved" if path else "no_file"
        self.description = self._python_hint = ""
        """Why the state is not "saved"."""
        self.conflicts: list[Conflict] = []
        self.draft: RecoveryDraft | None = None
        self.notices = Notices()
        self.lock = threading.RLock()
        self.on_state: Callable[[], None] = lambda: None
        self.move_listeners: list[Callable[[Path, Path], None]] = []
        """Called with the old and the new path when the file was moved."""
        self.content_listeners: list[Callable[[Path, bytes], None]] = []
        """Called with the path and the content of each new version of the file."""
        self._read_error: WorkflowFileError | None = None
        self._edit_count = self._saved_edit_count = 0
        self._base_before_manual_edits: Graph | None = None
        """The graph before the canvas or the agent edited it. Unlike Python's edits, no code reproduces those."""
        self._is_autosave_due = False
        self._retry_time = self._rest_seconds = 0.0
        store.listeners.append(self._schedule_autosave)
        if path:
            background.register_saver(self)

    @property
    def project(self) -> Project:
        return self.store.project

    @property
    def path(self) -> Path | None:
        return self.file.path if self.file else None

    @property
    def detail(self) -> str:
        """The `description`, with the Python calls that resolve it."""
        return f"{self.description}{self._python_hint}"

    @property
    def has_unsaved_edits(self) -> bool:
        return self._edit_count != self._saved_edit_count or bool(self.conflicts)

    # From the file to the graph

    def pull(self, *, is_exact: bool = True) -> None:
        """Merge a change on disk. It costs one `fstat` while the file is unchanged."""
        if not self.file or (not is_exact and not self.file.may_have_changed(is_exact=False)):
            return
        with self.lock:
            if self.file.may_have_changed():
                self._read_and_merge(self.file)
                if self.state != "failed":
                    self._update_state()

    @contextmanager
    def editing(self) -> Iterator[None]:
        """Merge a change on disk before the block's edit, and store that version if the edit overwrites it unseen."""
        file = self.file
        if not (file and file.may_have_changed(is_exact=False)):
            yield
            return
        with self.lock:
            earlier = file.base
            self.pull()
            content, merged = file.content, file.base
        yield
        if merged is not earlier:
            edit = Edit(self.store.snapshot())
            if merge_graphs(edit, earlier, merged) or summarize_changes(edit.commands):
                self._keep_version(content, f"This edit replaced a change to {file.path.name} on disk")

    @contextmanager
    def disputing(self, node_id: str) -> Iterator[None]:
        """Make each value that the block replaces in this node a conflict, so that the file keeps the earlier one."""
        with self.lock:
            self.flush()
            before = self.store.graph.nodes.get(node_id)
            yield
            if self.file and before and (after := self.store.graph.nodes.get(node_id)):
                _, paths = merge_records({}, after.record, before.record)
                found = [ValueConflict(node_id, path, NOTHING) for path in paths]
                self.conflicts += [conflict for conflict in found if conflict not in self.conflicts]
                self._update_state()

    def _keep_version(self, content: bytes, reason: str) -> None:
        assert self.file is not None
        with suppress(WorkflowFileError):
            kept = keep_replaced_version(self.project, self.file.path, content)
            self.notices.add(f"{reason}. The earlier version is kept in {kept}.")

    def prepare_run(self) -> None:
        """Merge a change on disk, and raise `FileChangedError` while a conflict leaves the graph ambiguous."""
        self.pull()
        self.notices.print_pending(self.path)
        if self._read_error:
            print(self.describe_read_error(), file=sys.stderr)
        if self.conflicts:
            with self.lock:
                self._update_state()
                if self.conflicts:
                    raise FileChangedError(f"Nothing was run. {self.detail}")

    def poll(self) -> None:
        self.pull()
        if self.state == "failed" and time.monotonic() >= self._retry_time:
            self.flush()

    def move_to(self, path: Path) -> None:
        """Continue at `path`, to which the file was moved."""
        with self.lock:
            if self.file and self.file.path != path:
                self._set_path(self.file, path)
                self._read_and_merge(self.file)
                self._update_state()

    def _set_path(self, file: TrackedFile, path: Path) -> None:
        old_path, file.path = file.path, path
        for listener in self.move_listeners:
            listener(old_path, path)
        self._publish_content(file)

    def _read_and_merge(self, file: TrackedFile) -> None:
        was_blocked, self._read_error = self._read_error is not None, None
        try:
            content = file.read()
            remote = None if content == file.content else fileformat.loads(content, str(file.path))
        except WorkflowFileError as error:
            self._read_error = error
            if isinstance(error, WorkflowNotFoundError) and (new_path := file.find_new_path(self.project.root)):
                self.notices.add(f"{file.path.name} was moved to {new_path}, where edits are now saved.")
                self._set_path(file, new_path)
                self._read_and_merge(file)
            return
        if remote:
            self._merge(file, content, align_graph(remote, file.base))
        if (remote or was_blocked) and (self.has_unsaved_edits or self.draft):
            self._start_timer()

    def _merge(self, file: TrackedFile, content: bytes, remote: Graph) -> None:
        self._keep_reverted_edits(file, remote)
        with use_project(self.project), self.store.edit("Change on disk", "disk") as edit:
            conflicts = merge_graphs(edit, file.base, remote)
            # An earlier value conflict knows the common value, and a later structure conflict the current edges.
            earlier = [conflict for conflict in self.conflicts if isinstance(conflict, ValueConflict)]
            self.conflicts = [*{conflict.label: conflict for conflict in self.conflicts + conflicts + earlier}.values()]
            file.accept(content, remote)
        self.notices.add_merge(edit.commands)
        for note in edit.notes:
            self.notices.add(note)
        self._publish_content(file)

    def _keep_reverted_edits(self, file: TrackedFile, remote: Graph) -> None:
        """Store the last version if `remote` lacks saved manual edits, as when an editor saves an old buffer."""
        earlier = self._base_before_manual_edits
        if earlier is None or earlier is file.base:
            return
        merge_graphs(edit := Edit(remote.copy()), earlier, file.base)
        if reverted := summarize_changes(edit.commands):
            self._keep_version(file.content, f"A change to {file.path.name} reverted edits made here ({reverted})")
        self._base_before_manual_edits = remote if self.has_unsaved_edits else None

    def reload(self) -> None:
        """Take the file as it is on disk, as one undo step. Edits that it lacks stay in a draft."""
        assert self.file is not None
        with self.lock:
            if read_if_present(self.file.path) == self.file.content:
                self.flush()
            content = self.file.read()
            remote = fileformat.loads(content, str(self.path))
            with use_project(self.project), self.store.lock:
                if self.has_unsaved_edits:
                    with suppress(WorkflowFileError):
                        self._write_draft(self.store.graph)
                    self._dismiss_draft()
                local = self.store.snapshot()
                with self.store.edit("Reload from disk", "disk") as edit:
                    merge_graphs(edit, local, align_graph(remote, local))
                self.file.accept(content, self.store.snapshot())
                self.conflicts, self._saved_edit_count = [], self._edit_count
                self._read_error = self._base_before_manual_edits = None
            for note in edit.notes:
                self.notices.add(note)
            self._publish_content(self.file)
            self._update_state()

    def resolve_conflicts(self, labels: Collection[str], *, keep_local: bool) -> None:
        """Choose one side for the conflicts with these `labels`. The other side is kept as a draft."""
        assert self.file is not None
        with self.lock:
            if not (chosen := [conflict for conflict in self.conflicts if conflict.label in labels]):
                return
            replaced = self.file.content if keep_local else self.file.render(self.store.snapshot())
            keep_replaced_version(self.project, self.file.path, replaced)
            with use_project(self.project), self.store.edit("Take the value on disk", "disk") as edit:
                copy_side(edit, [] if keep_local else chosen, self.file.base)
                self.conflicts = [conflict for conflict in self.conflicts if conflict not in chosen]
                self._edit_count += 1
            self._is_autosave_due = True
            self.flush()

    # From the graph to the file

    def _schedule_autosave(self, commands: list[Command], origin: Origin) -> None:
        if origin in ("proposal", "disk"):
            return
        self._edit_count += 1
        if origin in ("canvas", "agent") and self._base_before_manual_edits is None:
            self._base_before_manual_edits = self.file.base if self.file else fileformat.new_graph("Untitled")
        if self.state == "saved":
            self._report("saving")
        if self.file or self._base_before_manual_edits:
            self._start_timer()

    def _start_timer(self) -> None:
        if not self._is_autosave_due:
            self._is_autosave_due = True
            background.register_saver(self)
            timer = threading.Timer(max(AUTOSAVE_SECONDS, self._rest_seconds), self.flush)
            timer.daemon = True
            timer.start()

    def flush(self) -> None:
        """Do the autosave that is due, or retry one that failed. A failure shows in `state` and is printed once."""
        with self.lock:
            if not self._is_autosave_due and self.state != "failed":
                return
            self._is_autosave_due, earlier_detail, start_time = False, self.detail, time.thread_time()
            try:
                if self.file:
                    self.save()
                else:
                    self._report("draft", f"Edits are kept in {self._write_draft(self.store.snapshot())}.")
            except WorkflowFileError as error:
                if not self.file:
                    self._report("failed", str(error))
                if self.detail != earlier_detail:
                    print(self.detail, file=sys.stderr)
            self._rest_seconds = min(_MAX_REST_SECONDS, (time.thread_time() - start_time) * _REST_FACTOR)

    def save(self, *, overwrite: bool = False) -> None:
        """Merge a change on disk, and write the file. Edits that cannot be written go to a draft before it raises.

        With `overwrite`, the local side wins each conflict, and a missing or invalid file is replaced.
        """
        assert self.file is not None
        with self.lock:
            write_error = None
            try:
                with files.hold_save_lock():
                    self._write_with_retries(self.file, overwrite)
            except WorkflowFileError as error:
                write_error = error
            if self.has_unsaved_edits and (write_error or self._read_error or self.conflicts):
                with suppress(WorkflowFileError):
                    self._write_draft(self.store.snapshot())
            else:
                self._delete_draft()
            self._update_state(write_error)
            if self.state in ("failed", "changed_on_disk"):
                raise (WorkflowFileError if self.state == "failed" else FileChangedError)(self.detail)

    def _write_with_retries(self, file: TrackedFile, overwrite: bool) -> None:
        for _ in range(_MAX_WRITE_ATTEMPTS - 1):
            with suppress(ConcurrentWriteError):
                return self._write_once(file, overwrite)
        return self._write_once(file, overwrite)

    def _write_once(self, file: TrackedFile, overwrite: bool) -> None:
        self._read_and_merge(file)
        if self._read_error and not overwrite:
            return
        with self.store.lock:
            self._drop_settled_conflicts(file)
            graph, edit_count = self.store.snapshot(), self._edit_count
        is_replacing = overwrite and bool(self._read_error or self.conflicts)
        if edit_count == self._saved_edit_count and not is_replacing:
            return
        disk_content = read_if_present(file.path) if self._read_error else file.content
        if not is_replacing:
            copy_side(Edit(graph), self.conflicts, file.base)
        elif disk_content:
            keep_replaced_version(self.project, file.path, disk_content)
        if (content := file.render(graph)) != disk_content:
            file.write(content, graph, disk_content)
            self._publish_content(file)
        else:
            file.base = graph
        self._saved_edit_count, self._read_error = edit_count, None
        self.conflicts = [] if is_replacing else self.conflicts

    def save_as(self, path: Path) -> Path | None:
        """Write to `path`, which becomes the workflow's file if it has none.

        Returns the draft that keeps the earlier content of `path`, if that was different.
        """
        with self.lock, files.hold_save_lock():
            with self.store.lock:
                graph, edit_count = self.store.snapshot(), self._edit_count
            content = self.file.render(graph) if self.file else fileformat.dumps(graph)
            replaced = read_if_present(path)
            kept = keep_replaced_version(self.project, path, replaced) if replaced and replaced != content else None
            files.write_file(path, content)
            if self.file is None:
                self.file, self._saved_edit_count = TrackedFile(path, content, graph), edit_count
                self._delete_draft()
                background.register_saver(self)
                self._publish_content(self.file)
                self._update_state()
                if self.has_unsaved_edits:
                    self._start_timer()
            return kept

    def close(self) -> None:
        """Save what is due, announce edits that are only in a draft, and stop polling until the next edit."""
        with self.lock:
            self.flush()
            background.unregister_saver(self)
            if self._base_before_manual_edits and self.path and not self.path.exists() and not self.draft:
                with suppress(WorkflowFileError):
                    self._write_draft(self.store.snapshot())
            if self.draft:
                self.draft.release()
                name = self.path.name if self.path else "A workflow with no file"
                print(f"{name} was closed with edits that exist only in {self.draft.path}.", file=sys.stderr)

    def _write_draft(self, graph: Graph) -> Path:
        draft = self.draft or RecoveryDraft.create(self.project, self.path)
        # A file that is created again does not descend from the deleted one.
        base = self.file.base if self.file and self.file.path.exists() else None
        draft.write(self.path, base, graph)
        self.draft = draft
        return draft.path

    def _delete_draft(self) -> None:
        if self.draft:
            self.draft.delete()
        self.draft = None

    def _dismiss_draft(self) -> None:
        if self.draft:
            self.draft.dismiss()
        self.draft = None

    # State

    def describe_read_error(self) -> str | None:
        """Return why the file on disk is not a readable workflow, or None if it is."""
        error = self._read_error
        if isinstance(error, WorkflowNotFoundError):
            return f"{self.path} was moved or deleted."
        return f"The file changed on disk, and its last valid version stays open. {error}" if error else None

    def _publish_content(self, file: TrackedFile) -> None:
        for listener in self.content_listeners:
            listener(file.path, file.content)

    def _drop_settled_conflicts(self, file: TrackedFile) -> None:
        """End each conflict whose sides now agree, or in which one side has gone back to the common value."""
        unsettled = []
        for conflict in self.conflicts:
            if not conflict.has_difference(self.store.graph, file.base):
                continue
            if isinstance(conflict, ValueConflict) and conflict.is_reverted_in(file.base):
                self._edit_count += 1
                self._start_timer()
            elif isinstance(conflict, ValueConflict) and conflict.is_reverted_in(self.store.graph):
                with use_project(self.project), self.store.edit("Change on disk", "disk") as edit:
                    copy_side(edit, [conflict], file.base)
                self.notices.add_merge(edit.commands)
            else:
                unsettled.append(conflict)
        self.conflicts = unsettled

    def _update_state(self, write_error: WorkflowFileError | None = None) -> None:
        assert self.file is not None
        draft_note = f" Your edits are kept in {self.draft.path}." if self.draft else ""
        with self.store.lock:
            self._drop_settled_conflicts(self.file)
            if write_error:
                self._retry_time = time.monotonic() + _RETRY_SECONDS
                self._report("failed", f"{write_error}{draft_note}")
            elif problem := self.describe_read_error():
                self._report(
                    "changed_on_disk", f"{problem}{draft_note}", " wf.save(overwrite=True) writes this version."
                )
            elif self.conflicts:
                description = describe_conflicts(self.file.path, self.conflicts, self.store.graph, self.file.base)
                hint = "\nwf.save(overwrite=True) keeps the values here; wf.reload() takes those on disk."
                self._report("changed_on_disk", f"{description}\n{draft_note.strip()}".strip(), hint)
            else:
                self._report("saving" if self.has_unsaved_edits else "saved")

    def _report(self, state: SaveState, description: str = "", python_hint: str = "") -> None:
        self.state, self.description, self._python_hint = state, description, python_hint
        self.on_state()
