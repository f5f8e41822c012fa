"""Stores a Code node's code as a version before an edit replaces or removes it."""

import json
from collections.abc import Callable, Iterator
from pathlib import Path

from ..core.errors import EditError, ScriptError
from ..core.source_text import normalize_text
from ..graph.document import Graph, Node
from ..graph.edit import Edit
from ..graph.registry import registry
from ..graph.store import Origin, Store
from ..scripts.document import ScriptDocument
from ..scripts.store import MAX_NAME_CHARACTERS, ScriptStore
from ..scripts.validation import shape_errors
from . import links
from .permissions import CODE, code_of


class CodeBackups:
    """A `Store.before_commit` hook, so that every route to an edit passes through it."""

    def __init__(self, store: Store, get_workflow_path: Callable[[], Path | None]) -> None:
        self._store, self._get_workflow_path = store, get_workflow_path

    def __call__(self, edit: Edit, origin: Origin) -> None:
        for old, new in _find_replaced_code(edit):
            if origin == "canvas" and new and "code" in new.properties:
                continue  # The user is typing. The script panel, which also replaces code, calls `back_up_code`.
            path = self._get_workflow_path()
            try:
                edit.notes.append(back_up_code(ScriptStore(self._store.project), edit.graph, old, path))
            except ScriptError as error:
                # A change on disk has already happened, and a workflow with no file has no stored code to lose.
                if origin != "disk" and path:
                    raise EditError(
                        f"{old.id}: not changed, because its code cannot be stored first. {error}"
                    ) from None
                edit.notes.append(f"{old.id}: its previous code was not stored, and undo restores it. {error}")


def back_up_code(scripts: ScriptStore, graph: Graph, node: Node, workflow_path: Path | None = None) -> str:
    """Store the node's code in its script's history, or else in one called WORKFLOW.NODE, and return a note."""
    workflow_name = workflow_path.name.partition(".")[0] if workflow_path else "untitled"
    name = "".join(filter(str.isprintable, f"{workflow_name}.{node.id}"))[:MAX_NAME_CHARACTERS]
    document = links.document_of(graph, node)
    document = ScriptDocument.new(document.code) if shape_errors(document) else document
    version = scripts.back_up(links.linked_id(node), name, document, "a node", f"Replaced in the node {node.id!r}")
    call = f"nt.jsscripts.get({json.dumps(version.name, ensure_ascii=False)}, {version.version}).code"
    return f"{node.id}: its previous code is kept as version {version.version} of {version.name}: {call}"


def _find_replaced_code(edit: Edit) -> Iterator[tuple[Node, Node | None]]:
    """Yield each Code node, before and after `edit`, whose code is no longer in it."""
    originals = {
        command.item.key: command.before for command in reversed(edit.commands) if command.item.table == "nodes"
    }
    for old in reversed(originals.values()):
        if isinstance(old, Node) and old.type == CODE:
            new = edit.graph.nodes.get(old.id)
            expendable = "", registry[CODE].starting_values["code"], normalize_text(code_of(new)) if new else ""
            if normalize_text(code_of(old)) not in expendable:
                yield old, new
