"""Code nodes that come from scripts. The code is inline, so a node runs without the store; the link says
which version it is."""

from collections.abc import Collection

from ..core.errors import EditError
from ..core.types import parse_type
from ..core.values import Json, digest
from ..graph import declared
from ..graph.document import Graph, Node, is_number
from ..graph.edit import Edit
from ..graph.link_state import LINK_STATE, get_link_state, has_unedited_code, hash_code, is_pinned
from ..graph.ports import inputs_of, outputs_of
from ..sandbox.limits import MAX_TIMEOUT
from ..scripts.document import DEFAULT_TIMEOUT, ScriptDocument
from ..scripts.store import ScriptStore, Version
from ..scripts.validation import errors_of_body
from .code import RESERVED_INPUTS
from .permissions import CODE, code_of

SCRIPT_PREFIX = "script:"


def code_node(edit: Edit, id: str) -> Node:
    node = edit.node(id)
    if node.type != CODE:
        raise EditError(f"{id!r} is a {node.type}, not a Code node.")
    return node


def linked_id(node: Node) -> str | None:
    link = node.properties.get("script") if node.type == CODE else None
    return str(link["id"]) if isinstance(link, dict) and link.get("id") else None


def compute_link_state(version: Version, *, is_pinned: bool = False) -> Json:
    """Return what a node records of the version that it was given.

    Version numbers differ between clones, so these digests tell whether the node or the script has changed since.
    """
    document = version.document
    settings = [version.id, document.inputs, document.outputs, document.secrets, document.timeout]
    return {"code": hash_code(document.code), "settings": digest(settings)} | ({"pinned": True} if is_pinned else {})


def runs_version_number(node: Node, number: int) -> bool:
    """Return whether the node is pinned to version `number`, and its code was not edited since."""
    return is_pinned(node) and has_unedited_code(node) and node.properties["script"].get("version") == number


def differs_from_latest(scripts: ScriptStore, version: Version) -> bool:
    latest = scripts.find(version.id)
    return latest is not None and not latest.document.runs_like(version.document)


def _describe_node(document: ScriptDocument, name: str) -> tuple[Json, Json]:
    if errors := errors_of_body(document):
        raise EditError(f"The script {name} is not valid: {errors}")
    if taken := RESERVED_INPUTS.intersection(document.inputs):
        raise EditError(f"A Code node has its own {min(taken)!r}. Give that input of {name} another name.")
    values: Json = {"code": document.code, "timeout": document.timeout, "secrets": document.secrets}
    fields = {
        "dynamic_inputs": {port: {"type": parse_type(kind).to_metadata()} for port, kind in document.inputs.items()},
        "dynamic_outputs": {port: parse_type(kind).to_metadata() for port, kind in document.outputs.items()},
    }
    return values, fields


def is_up_to_date(node: Node, version: Version, *, is_pinned: bool = False) -> bool:
    """Return whether the node was given what `version` runs. A version that only adds tests is no change."""
    if linked_id(node) != version.id:
        return False
    if state := get_link_state(node):
        return state == compute_link_state(version, is_pinned=is_pinned)
    if code_of(node) != version.document.code:
        return False
    values, fields = _describe_node(version.document, version.name)
    stored = node.properties | node.record
    return all(stored.get(key) == value for key, value in (values | fields).items())


def node_for_script(
    document: ScriptDocument, name: str, stored: Version | None, old: Node | None, *, is_pinned: bool = False
) -> tuple[Json, Json]:
    """The values and the further record fields of a Code node that runs a script, in the place of `old`."""
    values, fields = _describe_node(document, name)
    if stored:
        current = old if old and is_up_to_date(old, stored, is_pinned=is_pinned) else None
        values["script"] = current.properties["script"] if current else {"id": stored.id, "version": stored.version}
        if current is None or get_link_state(current):
            fields[LINK_STATE] = compute_link_state(stored, is_pinned=is_pinned)
    return values, fields


def link(edit: Edit, id: str, stored: Version, *, is_pinned: bool = False, keeps_number: bool = False) -> None:
    """Give a node a version's code and ports. Its edges and values stay, as far as their ports do.

    A pinned node does not follow later versions. With `keeps_number`, one that is up to date keeps its link.
    """
    node = code_node(edit, id)
    old = node if keeps_number else None
    values, fields = node_for_script(stored.document, stored.name, stored, old, is_pinned=is_pinned)
    gone_inputs = node.section("dynamic_inputs").keys() - stored.document.inputs.keys()
    gone_outputs = node.section("dynamic_outputs").keys() - stored.document.outputs.keys()
    loose = [edge for edge in edit.graph.edges_into(id) if edge.target.handle in gone_inputs]
    for edge in loose + [edge for edge in edit.graph.edges_from(id) if edge.source.handle in gone_outputs]:
        edit.replace(edge, None)
        edit.notes.append(f"Removed the edge {edge}, since {stored.name} no longer has that port.")
    edit.replace(node, node.with_fields(**fields))
    for name in gone_inputs:
        edit.reset(id, name)
    edit.set(id, values)
    if not is_pinned:
        declared.amend(edit, id, values, fields)


def detach(edit: Edit, id: str) -> None:
    edit.reset(id, "script")
    node = edit.node(id)
    edit.replace(node, Node({k: v for k, v in node.record.items() if k != LINK_STATE}, node.rank))


def add_node(scripts: ScriptStore, edit: Edit, type_name: str, id: str) -> None:
    """A type named "script:NAME" makes a Code node that is linked to that script."""
    edit.add(CODE if type_name.startswith(SCRIPT_PREFIX) else type_name, id)
    if type_name.startswith(SCRIPT_PREFIX):
        link(edit, id, scripts.get(type_name.removeprefix(SCRIPT_PREFIX)))


def should_follow(node: Node, old: Version | None, new: Version) -> bool:
    """Return whether the node is neither pinned nor edited. `old` decides for a node with no link state."""
    if state := get_link_state(node):
        return not is_pinned(node) and hash_code(code_of(node)) in (state.get("code"), hash_code(new.document.code))
    return old is not None and code_of(node) == old.document.code


def describe_kept_code(node: Node, latest: Version) -> str:
    return (
        f"{node.id}: keeps its other code, while {latest.name} is now version {latest.version}. "
        f'wf.update_script("{node.id}") takes that version and keeps this code as another.'
    )


def follow(edit: Edit, old: Version | None, new: Version, node_ids: Collection[str] | None = None) -> None:
    """Update the nodes, by default all, that run the version that `new` replaced."""
    nodes = [node for node in edit.graph.nodes.values() if node_ids is None or node.id in node_ids]
    for node in nodes:
        if linked_id(node) != new.id or is_up_to_date(node, new):
            continue
        if should_follow(node, old, new):
            _update_node(edit, node, new)
            edit.notes.append(f"{node.id}: updated to version {new.version} of {new.name}, from {new.author}.")
        elif code_of(node) != new.document.code:
            edit.notes.append(describe_kept_code(node, new))


def _update_node(edit: Edit, node: Node, new: Version) -> None:
    state = compute_link_state(new)
    if get_link_state(node).get("settings") != state["settings"]:
        link(edit, node.id, new)
        return
    # Only the code changed, so a timeout or secrets that were set on the node stay.
    values, fields = node_for_script(new.document, new.name, new, None)
    values = {name: values[name] for name in ("code", "script")}
    edit.replace(node, node.with_fields(**{LINK_STATE: state}))
    edit.set(node.id, values)
    declared.amend(edit, node.id, values, fields)


def document_of(graph: Graph, node: Node) -> ScriptDocument:
    timeout = node.properties.get("timeout", DEFAULT_TIMEOUT) or MAX_TIMEOUT
    inputs = [port for port in inputs_of(graph, node).values() if port.name not in RESERVED_INPUTS]
    return ScriptDocument.new(
        code_of(node),
        inputs=[{"name": port.name, "type": str(port.type)} for port in inputs],
        outputs=[{"name": port.name, "type": str(port.type)} for port in outputs_of(graph, node).values()],
        secrets=node.properties.get("secrets") or [],
        timeoutSeconds=min(timeout, MAX_TIMEOUT) if is_number(timeout) else DEFAULT_TIMEOUT,
    )
