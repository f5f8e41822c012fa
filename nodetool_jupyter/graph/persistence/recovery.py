"""Offering the edits of an abandoned draft to the workflow that they were made in."""

import datetime
from contextlib import suppress
from typing import NamedTuple

from ...core.errors import WorkflowFileError
from ...core.project import use_project
from .. import files
from ..document import Graph
from ..edit import Edit
from ..merging.alignment import align_graph
from ..merging.conflicts import Conflict, copy_side
from ..merging.merge import merge_graphs
from .drafts import RecoveryDraft, find_recoverable_drafts
from .notices import summarize_changes
from .saver import Saver


class DraftOffer(NamedTuple):
    draft: RecoveryDraft
    description: str


def find_draft_offer(saver: Saver) -> DraftOffer | None:
    """Return the newest abandoned draft that would change the workflow of `saver`."""
    graph = saver.store.snapshot()
    for draft in find_recoverable_drafts(saver.project, saver.path, graph):
        with suppress(WorkflowFileError, OSError):
            _merge_draft(edit := Edit(graph.copy()), draft)
            if edit.commands:
                saved_at = datetime.datetime.fromtimestamp(draft.path.stat().st_mtime).astimezone()
                changes = summarize_changes(edit.commands) or "layout and settings"
                return DraftOffer(draft, f"A draft from {saved_at:%Y-%m-%d %H:%M} has unsaved edits: {changes}.")
            if saver.path and not saver.has_unsaved_edits:
                _retire_draft(draft, graph)
    return None


def restore_draft(saver: Saver, draft: RecoveryDraft) -> None:
    """Merge `draft` as one undo step. A value that the file has changed since becomes a conflict."""
    with saver.lock:
        saver.pull()
        with use_project(saver.project), saver.store.edit("Restore draft", "canvas") as edit:
            conflicts = _merge_draft(edit, draft)
            saver.conflicts += conflicts if saver.file else []
        saver.flush()
        if saver.draft or not saver.has_unsaved_edits:
            _retire_draft(draft, saver.store.snapshot())


def _retire_draft(draft: RecoveryDraft, graph: Graph) -> None:
    """Stop offering `draft`, and delete it if `graph` has all that it has."""
    edit = Edit(graph.copy())
    conflicts = merge_graphs(edit, Graph(graph.entries.values()), files.load(draft.path))
    if conflicts or summarize_changes(edit.commands):
        draft.dismiss()
    else:
        draft.delete()


def _merge_draft(edit: Edit, draft: RecoveryDraft) -> list[Conflict]:
    # An empty graph is a file that was deleted and created again, not a removal of each node.
    base = (draft.read_base() if edit.graph.nodes else None) or Graph(edit.graph.entries.values())
    base = align_graph(base, edit.graph)
    edited = align_graph(files.load(draft.path), base)
    conflicts = merge_graphs(edit, base, edited)
    copy_side(edit, conflicts, edited)
    return conflicts
