"""`nt.Workflow`."""

import json
import os
import sys
import threading
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from ..agent.desk import Desk
from ..core.errors import EditError, NodetoolError, WorkflowFileError, WorkflowNotFoundError
from ..core.grants import GrantScope, GrantTable
from ..core.masking import mask_secrets
from ..core.project import Project, find_workflow_project, get_project, in_own_project, use_project
from ..core.values import Json
from ..core.wording import plural
from ..core.workflow_tracking import track_content, track_move, track_opened_file
from ..engine.runner import PENDING_PROPOSAL, Runner
from ..graph import fileformat, files
from ..graph.base_tracking import BaseTracker
from ..graph.declared import declare
from ..graph.document import Graph, Socket
from ..graph.draft import Draft
from ..graph.edit import Edit
from ..graph.patching import patch
from ..graph.persistence.drafts import find_recoverable_drafts, list_drafts
from ..graph.persistence.recovery import DraftOffer, find_draft_offer, restore_draft
from ..graph.persistence.saver import Saver
from ..graph.ports import free_name
from ..graph.problems import Problem, Problems
from ..graph.registry import registry
from ..graph.store import Store
from ..graph.storing import declared_outputs
from ..graph.validation import validate
from ..nodes.grant_migration import bind_version_1_grants
from ..nodes.permissions import CODE, attach_script, code_of, grant_typed_paths
from ..nodes.plugins import load_plugins
from ..nodes.profile_check import find_missing_profiles
from ..nodes.python import FunctionsInUse
from ..nodes.subworkflow import WORKFLOW
from .arguments import as_stored, describe_nested_base
from .code_nodes import CodeNodes
from .handles import Edge, NodeHandle, Nodes, PortHandle, with_sockets
from .running import Running
from .script import Script, followers

if TYPE_CHECKING:
    from ..widgets.editor import Editor

StrPath = str | os.PathLike[str]
End = str | NodeHandle | PortHandle


class _Transaction(threading.local):
    draft: Draft | None = None


def _reindex_workflow(old_path: Path, new_path: Path) -> None:
    workflow = Workflow._by_path.get(old_path)
    if workflow and workflow.path == new_path:
        Workflow._by_path.setdefault(new_path, Workflow._by_path.pop(old_path))


def _transfer_to_new_path(store: Store, grants: GrantTable, old_path: Path, new_path: Path) -> None:
    track_move(old_path, new_path)
    grants.path, store.project = new_path, find_workflow_project(new_path)


def _travelled(note: str | None) -> bool:
    if note:
        print(note)
    return note is not None


class Workflow(Running, CodeNodes):
    """A graph of nodes. In a notebook it displays as the editor.

    `Workflow()` has no file yet. `Workflow.open(path)` saves each edit to its file.
    """

    _by_path: ClassVar[dict[Path, Workflow]] = {}

    _latest: ClassVar[Callable[[], Workflow | None]] = lambda: None
    """The one that was last displayed or opened."""

    def __init__(self) -> None:
        self._hold(fileformat.new_graph("Untitled"))

    def _hold(self, graph: Graph, path: Path | None = None, content: bytes = b"") -> Workflow:
        load_plugins()
        self._grants = GrantTable(path)
        graph.set_grant_scope(GrantScope(self._grants))
        self._store = Store(graph)
        self._saver = saver = Saver(self._store, find_workflow_project(path) if path else get_project(), path, content)
        self._base_tracker = BaseTracker(self._store, self._grants)
        saver.move_listeners += [_reindex_workflow, partial(_transfer_to_new_path, self._store, self._grants)]
        saver.move_listeners.append(self._base_tracker.follow_move)
        saver.content_listeners.append(track_content)
        self._runner = Runner(self._store, lambda: saver.path)  # Not `self`, which its editor must not keep alive.
        self._runner.before_run.append(saver.prepare_run)
        self._desk = Desk(saver)
        self._transaction = _Transaction()
        self._functions = FunctionsInUse()
        self._editor: Editor | None = None
        self._install_script_hooks(saver)
        followers.add(self)
        return self

    @classmethod
    def open(cls, path: StrPath, create: bool = False) -> Workflow:
        """The workflow in a file: the same object each time. Opening runs nothing and writes nothing."""
        path = Path(path).expanduser().resolve()
        known = cls._by_path.get(path)
        if known:
            known._saver.pull()
            known._saver.notices.print_pending(known.path)
        if known and known.path == path:
            if path.exists() or known._saver.has_unsaved_edits:
                if known._saver.detail:
                    print(known._saver.detail)
                return known
            known.close()
        files.remove_temporary_files(path)
        if create and not path.exists():
            files.create(path)
        if not path.exists() and (drafts := find_recoverable_drafts(find_workflow_project(path), path, None)):
            raise WorkflowNotFoundError(f"There is no file {path}. Its unsaved edits are in {drafts[0].path}.")
        content = files.read(path)
        graph = fileformat.loads(content, str(path))
        track_opened_file(path, content, has_nodes=bool(graph.nodes))
        with use_project(find_workflow_project(path)):
            bind_version_1_grants(path)
        workflow = cls._by_path[path] = cls.__new__(cls)._hold(graph, path, content)
        Workflow._latest = weakref.ref(workflow)
        if offer := find_draft_offer(workflow._saver):
            advice = f"wf.restore_draft() merges it, and wf.discard_draft() leaves it in {offer.draft.path}."
            print(mask_secrets(f"{path.name}: {offer.description} {advice}"), file=sys.stderr)
        return workflow

    @classmethod
    def from_dict(cls, document: Mapping[str, Any]) -> Workflow:
        """A workflow with no file, from NodeTool's JSON."""
        return cls.__new__(cls)._hold(fileformat.loads(json.dumps(document).encode(), "the document"))

    @staticmethod
    def drafts() -> list[Path]:
        """Files, newest first, that hold edits which had no other place to go. Open one like any workflow."""
        return list_drafts(get_project())

    @property
    def path(self) -> Path | None:
        return self._saver.path

    @property
    def project(self) -> Project:
        """The project whose scripts, uploads and assets it uses."""
        return self._store.project

    @property
    def base_directory(self) -> Path | None:
        """Where its relative paths start. None if a move has left two candidates; assign one then."""
        self._merge_disk_changes()
        return self._base_tracker.base.path

    @base_directory.setter
    def base_directory(self, directory: StrPath) -> None:
        self._outside_transaction("set base_directory")
        self._merge_disk_changes()
        self._base_tracker.set_directory(Path(directory).expanduser().resolve())

    # Reading

    def _graph(self) -> Graph:
        return self._store.graph_of(self._transaction.draft)

    def _snapshot(self) -> Graph:
        with self._store.lock:
            return self._graph().copy()

    def _merge_disk_changes(self) -> None:
        self._saver.pull(is_exact=False)
        self._saver.notices.print_pending(self.path)

    def _prepare_read(self) -> None:
        self._merge_disk_changes()
        if self._store.has_proposed_edits:
            print(PENDING_PROPOSAL)

    @property
    def nodes(self) -> Mapping[str, NodeHandle]:
        self._prepare_read()
        return Nodes(self._graph, self._runner.shown)

    @property
    def edges(self) -> list[Edge]:
        self._prepare_read()
        return [Edge(*map(str, (*edge.source, *edge.target))) for edge in self._snapshot().ordered_edges()]

    @in_own_project
    def validate(self) -> Problems:
        """A list of problems, each with a `node`, a `port`, a `message` and a `fix`."""
        self._merge_disk_changes()
        problems = validate(graph := self._snapshot())
        problems += find_missing_profiles(graph)
        if self._store.has_proposed_edits:
            problems.append(Problem("warning", "proposal_pending", None, None, PENDING_PROPOSAL, ""))
        return problems

    def to_dict(self) -> Json:
        """NodeTool's JSON."""
        self._prepare_read()
        document: Json = json.loads(json.dumps(fileformat.to_document(self._snapshot())))
        return document

    @in_own_project
    def to_python(self) -> str:
        """A program that builds an equal graph as `wf`, with the source of your functions and what they use."""
        from ..export.program import export

        self._prepare_read()
        source, missing = export(self._snapshot(), self._runner.shown.pins)
        for name, reason in missing.items():
            print(mask_secrets(f"Not carried: {name} ({reason}). Define it in the exported program."))
        return source

    # Editing

    @contextmanager
    def _edit(self, label: str) -> Iterator[Edit]:
        store, draft = self._store, self._transaction.draft
        with (
            use_project(self.project),
            self._saver.editing(),
            store.edit_draft(draft) if draft else store.edit(label, "python") as edit,
        ):
            yield edit
        self._saver.notices.print_pending(self.path)
        for note in edit.notes:
            print(note)
        # On Run All, this is how code can undo wiring done on the canvas or by the agent.
        for edge in edit.displaced if self.path else ():
            print(f"{edge.target}: replaced its edge from {edge.source}.")

    def _values(self, type_name: str, values: Mapping[str, Any]) -> Json:
        values = {name: with_sockets(value, self._graph) for name, value in values.items()}
        return as_stored(registry.get(type_name), values, self._base_tracker, self._graph())

    @in_own_project
    def add(
        self, kind: str | Callable[..., Any] | Script | Workflow, id: str | None = None, /, **values: Any
    ) -> NodeHandle:
        """Add a type name, a function, a script or a workflow. A node or `node["handle"]` as a value is an edge.

        Running the same call again changes nothing, so later canvas and agent edits stand. An argument that
        changed in the code is applied, and a deleted node comes back.
        """
        fields: Json = {}
        argument_names = set(values)
        if isinstance(kind, Script):
            own_values, fields = kind._describe_node(self._graph().nodes.get(id or ""))
            type_name, values = CODE, own_values | values
        elif isinstance(kind, Workflow):
            inner = kind.to_dict()
            nested: Json = {k: inner[k] for k in ("graph", "params") if k in inner}
            nested |= describe_nested_base(self._base_tracker, kind._base_tracker, kind._snapshot())
            type_name, values = WORKFLOW, {"workflow": nested} | values
        else:
            type_name = kind if isinstance(kind, str) else self._functions.register(kind, id, self._graph())
        values = self._values(type_name, values)
        if "outputs" in values and (known := registry.get(type_name)) and known.declares_outputs:
            fields = {"dynamic_outputs": declared_outputs(id or known.title, values.pop("outputs"))}
        if id is None and self.path:
            raise EditError('A workflow with a file needs an id as the second argument: wf.add(kind, "my_id").')
        with self._edit(f"Add {id or type_name}") as edit:
            if id is None:
                edit.require_type(type_name)
                id = free_name(kind.name if isinstance(kind, Script) else registry[type_name].title, edit.graph.nodes)
                edit.add(type_name, id, fields)
                edit.set(id, values)
            elif isinstance(kind, Script):
                self._declare_script(edit, id, kind, {name: values[name] for name in values if name in argument_names})
            else:
                declare(edit, type_name, id, values, fields)
            if isinstance(
                kind, Workflow
            ):  # Its own paths were not typed here, so it has only the grants that it brings.
                GrantScope(self._grants).get_nested(values.pop("workflow")).follow(kind._grants)
            grant_typed_paths(node := edit.node(id), values)
            if isinstance(kind, Script) and "script" not in values and code_of(node) == kind.document.code:
                attach_script(node)
        self._functions.note(type_name, id)
        return NodeHandle(id, self._graph, self._runner.shown)

    @in_own_project
    def set(self, id: str | NodeHandle, /, **values: Any) -> None:
        """Set properties, or with nodes as values, edges."""
        id = self._id(id)
        with self._edit(f"Set {id}") as edit:
            values = self._values(edit.node(id).type, values)
            edit.set(id, values)
            grant_typed_paths(edit.node(id), values)

    def patch(self, nodes: Mapping[str, Json] | None = None, /, edges: Sequence[Json] = (), **top: Any) -> None:
        """Merge NodeTool's JSON into the graph, unchecked: keys of nodes by id, edges, and keys such as `params`."""
        with self._edit("Patch") as edit:
            patch(edit, nodes or {}, edges, top)

    def remove(self, id: str | NodeHandle) -> None:
        """Remove a node and its edges."""
        with self._edit(f"Remove {self._id(id)}") as edit:
            edit.remove(self._id(id))

    def connect(self, source: End, target: End) -> None:
        """`wf.connect("a.output", "b.text")`. A single input gives up the edge that it had."""
        with self._edit("Connect") as edit:
            edit.connect(self._socket(edit, source), self._socket(edit, target))

    def disconnect(self, source: End, target: End | None = None) -> None:
        """`wf.disconnect("a.output", "b.text")`, or `wf.disconnect("b.text")` for every edge into that input."""
        with self._edit("Disconnect") as edit:
            first = self._socket(edit, source)
            edit.disconnect(*((None, first) if target is None else (first, self._socket(edit, target))))

    def _id(self, node: str | NodeHandle) -> str:
        return node if isinstance(node, str) else str(with_sockets(node, self._graph).node)

    def _socket(self, edit: Edit, end: End) -> Socket:
        socket = edit.socket(end) if isinstance(end, str) else with_sockets(end, self._graph)
        if not isinstance(socket, Socket):
            raise EditError(f'An end of an edge is "node.handle" or a node, not {end!r}.')
        return socket

    @contextmanager
    def transaction(self, label: str = "Edit") -> Iterator[None]:
        """Make the edits in the block one undo step. If it raises, none of them happens."""
        outer = self._transaction.draft
        self._transaction.draft = draft = outer.copy() if outer else self._store.open_draft()
        try:
            yield
            draft = self._transaction.draft
        finally:
            self._transaction.draft = outer
        if outer:
            self._transaction.draft = draft
        else:
            self._store.commit(draft, label, "python")
            for note in draft.commit_notes:
                print(note)

    def _outside_transaction(self, verb: str) -> None:
        if self._transaction.draft:
            raise NodetoolError(f"Cannot {verb} inside a transaction, whose edits are not committed until it ends.")

    def undo(self) -> bool:
        """Take back the last step, whoever made it. False if there is none."""
        self._outside_transaction("undo")
        return _travelled(self._store.undo("python"))

    def redo(self) -> bool:
        self._outside_transaction("redo")
        return _travelled(self._store.redo("python"))

    # Files

    def save(self, path: StrPath | None = None, *, overwrite: bool = False) -> Path:
        """Write now. A workflow with no file takes `path` as its file; one with a file writes a copy there.

        A change on disk is merged first. On a conflict, or if the file is invalid or missing, this raises
        `FileChangedError`; with `overwrite`, the values here win, and the replaced version is kept as a draft.
        """
        self._outside_transaction("save")
        self._prepare_read()
        target = self.path if path is None else Path(path).expanduser().resolve()
        if target is None:
            raise WorkflowFileError('This workflow has no file yet. Give one: wf.save("name.workflow.json").')
        if target == self.path:
            self._saver.save(overwrite=overwrite)
            self._saver.notices.print_pending(self.path)
            return self.path or target
        if other := self._by_path.get(target):
            other._saver.flush()
        if self.path is None:
            self._base_tracker.prepare_first_save(find_workflow_project(target), target)
        if kept := self._saver.save_as(target):
            print(f"{target.name} held another version, which is kept in {kept}.")
        if self.path == target:
            self._by_path[target], self._store.project = self, find_workflow_project(target)
        else:
            track_content(target, files.read(target))
        self._base_tracker.record_saved_file(target)
        self._grants.copy_to(target)
        self._grants.path = self.path
        return target

    def _follow_move(self, path: Path) -> None:
        """Continue at `path`, to which the file was moved. The undo history and unsaved edits are kept."""
        self._saver.move_to(path)

    def reload(self) -> None:
        """Take the file as it is on disk. `undo` brings this version back."""
        self._outside_transaction("reload")
        if self.path is None:
            raise WorkflowFileError("This workflow has no file to reload.")
        self._saver.reload()
        self._saver.notices.print_pending(self.path)

    def restore_draft(self) -> None:
        """Merge the newest draft that an earlier kernel left for this workflow, as one undo step.

        Raises `WorkflowFileError` if there is none.
        """
        self._outside_transaction("restore a draft")
        restore_draft(self._saver, self._require_draft_offer().draft)

    def discard_draft(self) -> None:
        """Stop offering that draft. Its file stays in `drafts()`. Raises `WorkflowFileError` if there is none."""
        self._require_draft_offer().draft.dismiss()
        self._saver.on_state()

    def _require_draft_offer(self) -> DraftOffer:
        if offer := find_draft_offer(self._saver):
            return offer
        raise WorkflowFileError("No draft has unsaved edits of this workflow. nt.Workflow.drafts() lists all drafts.")

    def close(self) -> None:
        """Save what is due, close the editor and free the results. The next `open` reads the file afresh."""
        self._saver.close()
        followers.discard(self)
        if self._editor:
            self._editor.close()
        self._editor, self._runner.latest = None, None
        self._runner.shown.forget()
        if self.path and self._by_path.get(self.path) is self:
            del self._by_path[self.path]

    # Display

    @property
    @in_own_project
    def editor(self) -> Editor:
        """The editor widget, to place in a layout of your own."""
        from ..widgets.editor import Editor

        if self._editor is None or self._editor.comm is None:
            self._editor = Editor(self._store, self._saver, self._runner, self._desk)
        return self._editor

    def _repr_mimebundle_(self, **options: Any) -> Any:
        Workflow._latest = weakref.ref(self)
        self.editor.end_with(self)
        return self.editor.display_data(repr(self))

    def __repr__(self) -> str:
        graph = self._graph()
        name = f" {self.path.name}" if self.path else ""
        return f"<Workflow{name}: {plural(len(graph.nodes), 'node')}, {plural(len(graph.edges), 'edge')}>"
