"""What an edit request plainly asks for, checked against the commands that were really made."""

import json
import re
from collections.abc import Iterator, Sequence

from ..core.values import same
from ..graph.changes import changed_properties
from ..graph.commands import Command, net_effect
from ..graph.document import Edge, Graph, Node
from ..graph.ports import inputs_of, public_name
from ..graph.topology import path_between
from .intent import clauses

_SETTING = re.compile(
    r"""\b(?:set|change) (?:the )?(?:[\w-]+(?:'s |\.))?(\w+)(?: (?:of|on|in) [\w -]{1,40}?)? to """
    r"""(-?\d+(?:\.\d+)?(?=[.!]?\s*$|,| and )|"[^"\\]*"(?=[.!]?\s*$|,| and ))?""",
    re.IGNORECASE,
)


def unmet(request: str, graph: Graph, commands: Sequence[Command]) -> Iterator[str]:
    """`graph` is the draft, and `commands` are what made it."""
    net = net_effect(commands)
    added = [c.after.id for c in net if isinstance(c.after, Node) and c.before is None]
    for clause in clauses(request):
        makes_node = re.match(r"(add|create|insert|put) (an? |another |one |two |three )([\w-]+ ){0,3}nodes?\b", clause)
        inserts = re.match(r"(insert|add|put)\b", clause) and (ends := _ends(clause, graph)) is not None
        if (makes_node or inserts) and not added:
            yield "The request is for a new node, and none was added."
        elif inserts or (makes_node and re.match(r"insert\b.*\b(between|before)\b", clause)):
            yield from _insertion(graph, added, ends if inserts else None)
        elif re.search(r"(^|\band )(connect|wire) ", clause) and not any(isinstance(c.after, Edge) for c in net):
            yield "The request is for a connection, and no edge was added."
    yield from _settings(request, graph, net)


def _ends(clause: str, graph: Graph) -> tuple[str, str] | None:
    named = re.search(r"\bbetween (?:the )?([\w-]+)(?: node)? and (?:the )?([\w-]+)", clause)
    ids = (
        {name.lower(): node.id for node in graph.nodes.values() for name in (public_name(node), node.id)}
        if named
        else {}
    )
    return (ids[named[1]], ids[named[2]]) if named and named[1] in ids and named[2] in ids else None


def _insertion(graph: Graph, added: list[str], ends: tuple[str, str] | None) -> Iterator[str]:
    if ends is None:
        if not any(graph.edges_into(id) and graph.edges_from(id) for id in added):
            yield "The new node is not inserted: it needs an edge in and an edge out."
    elif not any(
        path_between(graph, first, id) and path_between(graph, id, last)
        for first, last in (ends, ends[::-1])
        for id in added
    ):
        yield f"No new node lies between {ends[0]} and {ends[1]}. Wire it from the one and into the other."


def _settings(request: str, graph: Graph, net: list[Command]) -> Iterator[str]:
    for name, text in _SETTING.findall(request):
        holders = [node for node in graph.nodes.values() if name in inputs_of(graph, node)]
        if not (holders and text) or name in graph.nodes:
            continue
        wanted = json.loads(text, strict=False) if text[0] == '"' else float(text)
        values = (
            c.after.properties[key]
            for c in net
            if isinstance(c.after, Node)
            for key in changed_properties(c.before if isinstance(c.before, Node) else None, c.after)
        )
        held = (node.properties.get(name) for node in holders)
        if not any(value == wanted or same(value, text) for value in (*values, *held)):
            yield f"The request is for {name} to be {text}, and it is not."
