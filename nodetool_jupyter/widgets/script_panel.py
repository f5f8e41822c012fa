"""The stored script behind a Code node: its tests, its versions, and saving the node's code to it."""

import asyncio
from dataclasses import replace
from typing import Any

from ..core.errors import EditError
from ..core.values import Json
from ..graph.document import Graph
from ..graph.edit import Edit
from ..graph.store import Store
from ..nodes import links
from ..nodes.code_backups import back_up_code
from ..nodes.permissions import code_of
from ..scripts.callers import Caller
from ..scripts.editing import difference
from ..scripts.file_format import ScriptFileError
from ..scripts.operations import Operations
from ..scripts.store import ScriptStore, Version
from .synced import sendable

ACTIONS = ("script_versions", "script_diff", "script_test", "script_save", "script_use")

_MOST_VERSIONS = 50
_REPORT_CHARACTERS = 20_000


async def carry_out(store: Store, action: str, request: Json) -> Any:
    graph, operations = store.snapshot(), Operations(Caller("the editor"), ScriptStore(store.project))
    node = links.code_node(Edit(graph), request["node"])
    id = links.linked_id(node)
    try:
        latest = await asyncio.to_thread(operations.store.find, id) if id else None
    except ScriptFileError as error:
        if action == "script_versions":
            return {"error": sendable(str(error), _REPORT_CHARACTERS)}
        raise
    if action == "script_save":
        saved = await _save(operations, latest, graph, request)
        notes = await asyncio.to_thread(_link, store, operations.store, node.id, saved, latest)
        if latest and not links.is_up_to_date(node, latest) and latest.document.code != saved.document.code:
            notes.insert(0, f"This replaced version {latest.version}, from {latest.author}. That version is kept.")
        return sendable("\n".join(notes), _REPORT_CHARACTERS)
    if latest is None:
        if action == "script_versions":
            return None
        raise EditError(f"{node.id!r} is not linked to a stored script.")
    own = latest.document.with_fields(code=code_of(node))
    if action == "script_test":
        # With the node's code as it is now, so that a change can be tried before it is saved.
        report = await operations.test(own, latest.name, latest, None)
        return {"ok": report.ok, "text": sendable(repr(report), _REPORT_CHARACTERS)}
    if action == "script_versions":
        history = await asyncio.to_thread(operations.store.history, latest.id)
        # The latest version is first, and a recent backup is listed however long the history is.
        recent = [history[0], *sorted(history[1:], key=lambda one: -one.version)][:_MOST_VERSIONS]
        versions = [{"version": one.version, "author": one.author, "label": one.label} for one in recent]
        return {"name": latest.name, "versions": versions, "isSaved": code_of(node) == latest.document.code}
    chosen = await asyncio.to_thread(operations.store.get, latest.id, request["version"])
    if action == "script_use":
        notes = await asyncio.to_thread(_link, store, operations.store, node.id, chosen)
        return sendable("\n".join(notes), _REPORT_CHARACTERS)
    shown = replace(chosen, document=chosen.document.with_fields(code=code_of(node)))
    return sendable("\n".join(str(difference(chosen, shown)).splitlines()[3:]), _REPORT_CHARACTERS)


async def _save(operations: Operations, latest: Version | None, graph: Graph, request: Json) -> Version:
    made = links.document_of(graph, graph.nodes[request["node"]])
    if latest is None:
        return await operations.save_js_script(made.record, request["name"])
    changes = {key: made.record[key] for key in ("code", "inputs", "outputs")}
    return await operations.save_js_script(latest.document.record | changes, None, latest.id, latest.updated_at)


def _link(store: Store, scripts: ScriptStore, id: str, version: Version, replaced: Version | None = None) -> list[str]:
    """Link the node to `version`, update the other nodes that ran `replaced`, and return the notes for the user."""
    is_pinned = links.differs_from_latest(scripts, version)
    with store.edit(f"Use {version.name} version {version.version}", "canvas") as edit:
        if code_of(node := edit.node(id)) != version.document.code:
            edit.notes.append(back_up_code(scripts, edit.graph, node))
        links.link(edit, id, version, is_pinned=is_pinned)
        if replaced:
            links.follow(edit, replaced, version)
    return edit.notes
