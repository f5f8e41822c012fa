"""Updates a workflow's linked Code nodes when their scripts change."""

import contextlib
from collections.abc import Callable
from dataclasses import replace

from ..core.errors import EditError, ScriptError, ScriptStoreError
from ..core.values import digest
from ..engine.result import RunError
from ..graph import declared
from ..graph.document import Node
from ..graph.edit import Edit
from ..graph.link_state import get_link_state, hash_code, is_pinned
from ..graph.store import StepIdentity, Store
from ..scripts.callers import CODE_AUTHOR, FILE_AUTHOR
from ..scripts.file_format import ScriptFileError
from ..scripts.store import ScriptStore, Version
from . import links
from .permissions import code_of
from .subworkflow import all_within


def _can_follow(node: Node, previous: Version | None, latest: Version) -> bool:
    # Code in the sandbox must not change what another workflow runs.
    return latest.author != CODE_AUTHOR and links.should_follow(node, previous, latest)


class LinkUpdater:
    def __init__(self, store: Store, notify: Callable[[str], None]) -> None:
        """`notify` shows a note about an update before a run, which may have been started in the editor."""
        self._store, self._notify = store, notify
        self._linked_nodes: tuple[int, list[tuple[Node, Node]]] = (-1, [])
        self._updates: dict[str, tuple[object, StepIdentity]] = {}
        """By script id, the content that nodes were last updated to, and the undo step of that update."""
        self._shown_notes: set[str] = set()

    @property
    def _scripts(self) -> ScriptStore:
        return ScriptStore(self._store.project)  # It changes when the workflow moves to another project.

    def update_nodes(self, new: Version, old: Version | None, node_ids: list[str] | None = None) -> list[str]:
        """Apply `links.follow` as one undo step, and return its notes."""
        with self._store.lock:
            with self._store.edit(f"Update {new.name}", "python") as edit:
                links.follow(edit, old, new, node_ids)
            if edit.commands:
                self._updates[new.id] = links.compute_link_state(new), self._store.done[-1].identity
        return edit.notes

    def update_before_run(self) -> None:
        """Apply the changes that were made in files or by other kernels."""
        nodes_by_script: dict[str, list[Node]] = {}
        for outer, node in self._list_linked_nodes():
            if node is outer:
                nodes_by_script.setdefault(str(links.linked_id(node)), []).append(node)
            else:
                self._check_nested_node(outer, node)
        for script_id, nodes in nodes_by_script.items():
            try:
                if latest := self._scripts.find(script_id):
                    self._update_script_nodes(latest, nodes)
            except ScriptStoreError as error:  # A node holds its code, so it runs without the store.
                self._notify_once(f"Linked nodes were not compared with their scripts. {error}")
            except (ScriptFileError, EditError) as error:
                cause = self._scripts.locate_error(script_id, str(error)) if isinstance(error, EditError) else error
                raise RunError.refusing(
                    f"The node {nodes[0].id!r} cannot be updated from its script. {cause}"
                ) from None

    def update_declared_node(self, edit: Edit, id: str, latest: Version) -> bool:
        """For a `wf.add` call that is run again, update the node as a run would. Return whether it runs `latest`."""
        node = edit.node(id)
        if links.linked_id(node) != latest.id:
            edit.notes.append(
                f"{id}: keeps its code, because it is no longer linked to {latest.name}. "
                f'To take the latest version, call wf.remove("{id}") and then wf.add again.'
            )
            return False
        if not links.is_up_to_date(node, latest) and not self._is_update_undone(latest):
            previous = None
            if not get_link_state(node):
                # The call shows that the node is not pinned, which a run cannot tell without a link state.
                previous = self._find_previous_version(node, latest) or self._find_declared_version(node, latest)
            if _can_follow(node, previous, latest):
                links.follow(edit, previous, latest, [id])
        node = edit.node(id)
        is_current = links.is_up_to_date(node, latest) and hash_code(code_of(node)) == hash_code(latest.document.code)
        # Without a link state, a timeout that was set on the node also makes it differ from the script.
        if is_current or (not get_link_state(node) and code_of(node) == latest.document.code):
            return True
        edit.notes.append(note := links.describe_kept_code(node, latest))
        self._shown_notes.add(note)
        return False

    def _is_update_undone(self, latest: Version) -> bool:
        state, step = self._updates.get(latest.id, (None, None))
        return bool(step and step.is_undone and state == links.compute_link_state(latest))

    def _check_nested_node(self, outer: Node, node: Node) -> None:
        """A nested workflow is a copy, whose nodes would all lose their grants if its content changed."""
        with contextlib.suppress(ScriptError, EditError):
            latest = self._scripts.find(str(links.linked_id(node)))
            if latest and not links.is_up_to_date(node, latest):
                self._notify_once(
                    f"{outer.id}: its nested node {node.id!r} does not run the latest version of {latest.name}. "
                    "Update that node in its own workflow, and add the workflow again."
                )

    def _list_linked_nodes(self) -> list[tuple[Node, Node]]:
        """Return each linked node that is not pinned, after the top-level node that is or contains it."""
        with self._store.lock:
            if self._linked_nodes[0] != self._store.revision:
                pairs = [
                    (outer, node)
                    for outer in self._store.graph.nodes.values()
                    for node in all_within(outer)
                    if links.linked_id(node) and not is_pinned(node)
                ]
                self._linked_nodes = self._store.revision, pairs
            return self._linked_nodes[1]

    def _update_script_nodes(self, latest: Version, nodes: list[Node]) -> None:
        if self._is_update_undone(latest):
            return
        outdated_ids, notes = [], []
        for node in nodes:
            if links.is_up_to_date(node, latest):
                continue
            has_state = bool(get_link_state(node))
            previous = None if has_state else self._find_previous_version(node, latest)
            if not _can_follow(node, previous, latest):
                if has_state:
                    self._notify_once(links.describe_kept_code(node, latest))
            elif has_state:
                outdated_ids.append(node.id)
            elif previous:
                notes += self.update_nodes(latest, previous, [node.id])
        if outdated_ids:
            notes += self.update_nodes(latest, None, outdated_ids)
        for note in notes:
            self._notify(note)

    def _find_previous_version(self, node: Node, latest: Version) -> Version | None:
        """For a node with no link state, return the version that it runs, if only files have changed since."""
        versions = [version for version in self._scripts.history(latest.id) if not version.is_backup]
        for version in versions:
            if version.document.code == code_of(node) and not version.document.runs_like(latest.document):
                return version
            if version.author != FILE_AUTHOR:
                return None
        return self._find_declared_version(node, latest)

    def _find_declared_version(self, node: Node, latest: Version) -> Version | None:
        """A clone has no history, but the workflow file records the code that `wf.add` gave."""
        declaration = self._store.graph.entry(declared.SECTION, node.id)
        if declaration and declaration["arguments"].get("code") == digest(code_of(node)) != digest(
            latest.document.code
        ):
            return replace(latest, document=latest.document.with_fields(code=code_of(node)))
        return None

    def _notify_once(self, note: str) -> None:
        if note not in self._shown_notes:
            self._shown_notes.add(note)
            self._notify(note)
