"""`wf.add` as a declaration that is safe to run again.

The file remembers a fingerprint of each argument as the code last gave it. Only an argument whose
fingerprint changed is applied, so edits made since on the canvas or by the agent stand.
"""

from collections.abc import Collection, Mapping
from typing import Any

from ..core.errors import EditError
from ..core.source_text import is_equivalent_json
from ..core.values import Json, digest
from ..core.wording import brief
from .document import Node, Socket
from .edit import Edit, sockets_in
from .link_state import LINK_STATE
from .nodetypes import NodeType, Port
from .ports import inputs_of
from .registry import registry
from .storing import storable

SECTION = "added"


def declare(
    edit: Edit,
    type_name: str,
    id: str,
    values: Mapping[str, Any],
    fields: Json,
    source: str | None = None,
    retained_names: Collection[str] = (),
) -> None:
    """Make the node, or apply what changed in this call since the last one.

    `source` identifies the script that the call names. With `retained_names`, the node keeps those values and its
    fields, and their fingerprints stay as they are.
    """
    edit.require_type(type_name)
    wanted: Json = {
        "type": type_name,
        "arguments": {n: _asked(registry[type_name], id, n, v) for n, v in values.items()},
    }
    if fields:
        wanted["fields"] = digest(fields)
    last = edit.graph.entry(SECTION, id)
    if source:
        wanted["source"] = source
    if last and retained_names:
        wanted |= {"fields": last["fields"]} if "fields" in last else {}
        wanted["arguments"] |= {name: value for name, value in last["arguments"].items() if name in retained_names}
    if id in edit.graph.nodes:
        if LINK_STATE in fields and last and last.get("fields") == wanted["fields"] and "script" in last["arguments"]:
            # The script's content is unchanged, and only its version number may differ in this clone.
            wanted["arguments"]["script"] = last["arguments"]["script"]
        _update(edit, edit.node(id), values, fields, wanted, last)
    else:
        edit.add(type_name, id, fields)
        edit.set(id, values)
        if last is not None:
            edit.notes.append(f"{id}: had been deleted, and this code added it again.")
            _restore_outgoing_edges(edit, id)
    if wanted != last:
        edit.remember(SECTION, id, wanted)


def amend(edit: Edit, id: str, values: Mapping[str, Any], fields: Json) -> None:
    """Record values as if `wf.add` had given them, because the code that it takes them from has changed."""
    last = edit.graph.entry(SECTION, id)
    if last and "script" in last["arguments"] and "fields" in last:
        arguments = last["arguments"] | {name: digest(value) for name, value in values.items()}
        edit.remember(SECTION, id, last | {"arguments": arguments, "fields": digest(fields)})


def _asked(kind: NodeType, id: str, name: str, value: Any) -> Any:
    """A digest for a value, and `[[node, handle], ...]` for edges."""
    if sources := sockets_in(value):
        return [list(source) for source in sources]
    return digest(storable(id, kind.inputs.get(name) or Port(name), value))


def _holds(edit: Edit, node: Node, name: str, asked: Any) -> bool:
    """Whether the node still is as a fingerprint asked."""
    sources = [edge.source for edge in edit.graph.edges_at(Socket(node.id, name))]
    if isinstance(asked, list):
        return len(asked) == len(sources) and all(
            wanted == source.node and handle in (None, source.handle)
            for (wanted, handle), source in zip(asked, sources, strict=True)
        )
    return not sources and name in node.properties and digest(node.properties[name]) == asked


def _update(edit: Edit, node: Node, values: Mapping[str, Any], fields: Json, wanted: Json, last: Any) -> None:
    id, arguments = node.id, wanted["arguments"]
    if last is None and node.type != wanted["type"]:
        raise EditError(f"There is already a node {id!r}, of type {node.type}. Choose another id.")
    last = last or {"type": node.type, "arguments": {}}
    if node.type != wanted["type"] == last["type"]:
        edit.notes.append(f"{id}: kept as {node.type}, a later edit. The code says {wanted['type']}.")
        return
    for name, asked in last["arguments"].items():
        if name not in arguments and _holds(edit, node, name, asked):
            _clear(edit, id, name)
    retyped = node.type != wanted["type"]
    if retyped or wanted.get("fields") != last.get("fields"):
        _reshape(edit, id, wanted["type"], fields)
    kept = []
    for name, asked in arguments.items():
        if name not in values or _holds(edit, edit.node(id), name, asked):
            continue
        if retyped or asked != last["arguments"].get(name):
            if not isinstance(asked, list):
                _unwire(edit, id, name)
            edit.set(id, {name: values[name]})
        elif not _has_equal_value(edit, edit.node(id), name, values[name]):
            kept.append(_as_it_stands(edit, node, name))
    if kept:
        edit.notes.append(f"{id}: kept later edits that differ from this code: {', '.join(kept)}.")


def _has_equal_value(edit: Edit, node: Node, name: str, value: Any) -> bool:
    """Unlike a fingerprint, this ignores the spelling of numbers, which JSON tools change."""
    is_literal = name in node.properties and not sockets_in(value) and not edit.graph.edges_at(Socket(node.id, name))
    port = registry[node.type].inputs.get(name) or Port(name)
    return is_literal and is_equivalent_json(node.properties[name], storable(node.id, port, value))


def _reshape(edit: Edit, id: str, type_name: str, fields: Json) -> None:
    """Change a node's type or declared ports. It keeps its place and the inputs that it still has."""
    node = edit.node(id)
    edit.replace(node, node.with_fields(type=type_name, **fields))
    if node.type != type_name:
        inputs = inputs_of(edit.graph, edit.node(id))
        for name in inputs_of(edit.graph, node).keys() - inputs.keys():
            _clear(edit, id, name)


def _unwire(edit: Edit, id: str, name: str) -> None:
    for edge in edit.graph.edges_at(Socket(id, name)):
        edit.replace(edge, None)


def _clear(edit: Edit, id: str, name: str) -> None:
    _unwire(edit, id, name)
    edit.reset(id, name)


def _as_it_stands(edit: Edit, node: Node, name: str) -> str:
    if edges := edit.graph.edges_at(Socket(node.id, name)):
        return f"{name} from {', '.join(str(edge.source) for edge in edges)}"
    return f"{name}={brief(node.properties[name])}" if name in node.properties else f"{name} unset"


def _restore_outgoing_edges(edit: Edit, id: str) -> None:
    """A deleted node that comes back feeds what the code wired it to, unless that was wired anew."""
    for (section, target), entry in list(edit.graph.entries.items()):
        if section != SECTION or target not in edit.graph.nodes:
            continue
        for name, asked in entry.record["value"]["arguments"].items():
            sources = [Socket(*end) for end in asked] if isinstance(asked, list) else []
            wanted = {source.node for source in sources}
            present = {edge.source.node for edge in edit.graph.edges_at(Socket(target, name))}
            if id in wanted and present <= wanted:
                try:
                    with Edit(edit.graph) as attempt:
                        attempt.set(target, {name: [source for source in sources if source.node in present | {id}]})
                    edit.commands += attempt.commands
                except EditError as error:
                    edit.notes.append(f"{id}: not reconnected. {error}")
