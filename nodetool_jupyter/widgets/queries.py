"""What the browser asks about the graph. None of it changes anything."""

import re
from typing import Any

from ..core.types import fits
from ..core.values import Json
from ..graph.document import Graph, Socket
from ..graph.edit import Edit
from ..graph.nodetypes import NodeType
from ..graph.ports import feeds_back, outputs_of
from ..graph.registry import registry
from ..graph.topology import reached_from, successors_of
from ..nodes.links import SCRIPT_PREFIX
from ..providers.profiles import profiles
from ..sandbox.globals import GLOBALS, defined_names
from ..sandbox.packs import FLOW, all_packs
from ..scripts.store import ScriptStore
from ..scripts.validation import validate_body
from .cards import fields_of, types_shown
from .synced import sendable

_MOST_SOURCES = 200


def _fields(graph: Graph, request: Json) -> list[Json]:
    node = graph.nodes.get(request["node"])
    return fields_of(graph, node) if node else []


def _fits(graph: Graph, request: Json) -> Json:
    """For a wire that is being dragged: the port types, and the node types, that can take its other end."""
    edit, forwards = Edit(graph), "from" in request
    node, name = request["from" if forwards else "to"]
    own = (edit.output if forwards else edit.input)(Socket(node, name or "new")).type

    def takes(kind: NodeType) -> bool:
        if forwards:
            free = (port for port in kind.inputs.values() if port.wirable and not port.setting)
            return kind.open_inputs or any(fits(own, port.type) for port in free)
        return any(fits(port.type, own) for port in kind.outputs.values()) or "code" in kind.inputs

    types = [text for text, other in list(types_shown.items()) if (fits(own, other) if forwards else fits(other, own))]
    return {"types": ["any", *types], "kinds": [kind.name for kind in registry.listed() if takes(kind)]}


def _sources(graph: Graph, request: Json) -> list[list[str]]:
    """The outputs that an input could be wired from, for those who use no mouse."""
    target = Socket(request["node"], request["name"])
    wanted, found = Edit(graph).input(target).type, list[list[str]]()
    below = set() if feeds_back(graph, target) else reached_from([target.node], successors_of(graph).__getitem__)
    for node in graph.ordered_nodes():
        if node.id not in below and len(found) < _MOST_SOURCES:
            found += [[node.id, port.name] for port in outputs_of(graph, node).values() if fits(port.type, wanted)]
    return found


def _scripts(graph: Graph, request: Json) -> Json:
    entry = {"category": "Your scripts", "listed": True}
    return {
        SCRIPT_PREFIX + script.name: entry | {"title": script.name, "help": sendable(script.document.description, 300)}
        for script in ScriptStore().all()
    }


def _models(graph: Graph, request: Json) -> list[Json]:
    return profiles.choices(request["purpose"])


def _code_facts(graph: Graph, request: Json) -> Json:
    helps = {name: f"{usage}\n{re.sub(r'[`]', '', meaning)}" for name, (usage, meaning) in GLOBALS.items()}
    modules = {pack.specifier: pack.summary for pack in all_packs()}
    modules |= {f"{FLOW}/{kind.name.rpartition('.')[0]}": "Nodes as functions." for kind in registry.listed()}
    names = {name: {"help": helps.get(name), "members": members} for name, members in defined_names().items()}
    return {"globals": names, "modules": modules}


def _check_code(graph: Graph, request: Json) -> list[Json]:
    validation = validate_body(request["text"], None, None)
    return [vars(issue) for issue in (*validation.errors, *validation.warnings)]


QUERIES: dict[str, Any] = {
    "fields": _fields,
    "fits": _fits,
    "sources": _sources,
    "scripts": _scripts,
    "models": _models,
    "code_facts": _code_facts,
    "check_code": _check_code,
}
