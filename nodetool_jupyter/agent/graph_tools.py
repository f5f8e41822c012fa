"""The tools through which the agent reads and edits its draft."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial

from ..core.errors import EditError
from ..core.tools import Tool
from ..core.values import Json
from ..graph.changes import describe, nodes_touched
from ..graph.document import Graph
from ..graph.draft import Draft
from ..graph.edit import Edit
from ..graph.ops import OPS, apply_ops
from ..graph.problems import Problem, Problems
from ..graph.registry import registry
from ..graph.store import Store
from ..graph.validation import validate
from ..nodes import links
from ..scripts.store import ScriptStore, Version
from .outline import matching, node_detail, outline, problem_lines, type_line
from .trial import try_graph

_MOST_TYPES_FOUND = 8
TEXT = {"type": "string"}

_EDIT_HELP = """Apply edits, all or none. Gives the changes and any problems. Ports are "node.handle". Ops:
add(id, type, properties); set(id, properties); reset(id, name); remove(id); connect(from, to), which replaces a \
single input's edge; disconnect(from, to); insert(id, type, properties, from, to), a new node on an existing edge, \
with input and output if it has several. The type "script:NAME" links a stored script."""

_OP_SCHEMA = {
    "type": "object",
    "properties": {
        "op": {"type": "string", "enum": list(OPS)},
        "properties": {"type": "object"},
        **dict.fromkeys(("id", "type", "from", "to", "name", "input", "output"), TEXT),
    },
    "required": ["op"],
}


def arguments(required: Sequence[str] = (), /, **properties: Json) -> Json:
    return {"type": "object", "properties": properties} | ({"required": list(required)} if required else {})


class Discoveries:
    """Answers about node types, which hold until the registry changes. Nothing about a graph is kept."""

    def __init__(self) -> None:
        self._answers: dict[str, Json] = {}
        self._revision = registry.revision

    def _drop_if_outdated(self) -> None:
        if self._revision != registry.revision:
            self._revision, self._answers = registry.revision, {}

    def search(self, query: str) -> Json:
        self._drop_if_outdated()
        if (key := " ".join(query.lower().split())) in self._answers:
            return self._answers[key] | {"cached": True}
        exact = registry.get(query.strip())
        found = [exact] if exact else registry.search(query)[:_MOST_TYPES_FOUND]
        others = {} if found else {"all_names": [kind.name for kind in registry.listed()]}
        self._answers[key] = {"types": [*map(type_line, found)], **others}
        return self._answers[key]


class GraphTools:
    def __init__(self, store: Store, draft: Draft, scripts: ScriptStore, search: Callable[[str], Json]) -> None:
        self._store, self._draft, self._scripts, self._search_types = store, draft, scripts, search

    def reading(self) -> list[Tool]:
        ids, offset = {"type": "array", "items": TEXT, "maxItems": 20}, {"type": "integer", "minimum": 0}
        help = "With ids: those nodes in full. With a query: the nodes that hold it. Else: an outline, and problems."
        return [
            Tool("graph.inspect", help, arguments(ids=ids, query=TEXT, offset=offset), self._inspect),
            Tool("nodes.search", "Find node types and their ports.", arguments(["query"], query=TEXT), self._search),
        ]

    def acting(self) -> list[Tool]:
        help = "Run the graph as you have edited it, on sample inputs by name. Gives outputs, errors and tracebacks."
        return [
            Tool("graph.edit", _EDIT_HELP, arguments(["ops"], ops={"type": "array", "items": _OP_SCHEMA}), self._edit),
            Tool("graph.run", help, arguments(inputs={"type": "object"}, until=TEXT), self._run),
        ]

    def graph(self) -> Graph:
        with self._store.lock:
            return self._store.graph_of(self._draft).copy()

    def follow(self, old: Version, new: Version) -> None:
        with self._store.edit_draft(self._draft) as edit:
            links.follow(edit, old, new)

    def new_errors(self, problems: Problems | None = None) -> list[Problem]:
        """Errors that the draft has and the committed graph has not."""
        errors = (validate(self.graph()) if problems is None else problems).errors
        old = Counter(map(_identity, validate(self._store.snapshot()).errors if errors else ()))
        new = []
        for error in errors:
            old[_identity(error)] -= 1
            if old[_identity(error)] < 0:
                new.append(error)
        return new

    async def _inspect(self, ids: Sequence[str] = (), query: str = "", offset: int = 0) -> Json:
        graph = self.graph()
        if ids:
            return {"nodes": [node_detail(graph, Edit(graph).node(id)) for id in ids]}
        if query:
            return {"outline": matching(graph, query)}
        return {
            "outline": outline(graph, min(int(offset), len(graph.nodes))),
            "problems": problem_lines(validate(graph)),
        }

    async def _search(self, query: str) -> Json:
        return self._search_types(query)

    async def _run(self, inputs: Json | None = None, until: str = "") -> Json:
        return await try_graph(self.graph(), inputs or {}, [until] * bool(until))

    async def _edit(self, ops: list[Json]) -> Json:
        if not ops:
            raise EditError("ops is empty.")
        with self._store.edit_draft(self._draft) as edit:
            apply_ops(edit, ops, partial(links.add_node, self._scripts))
        problems, touched = validate(self.graph()), nodes_touched(edit.commands)
        warnings = [problem for problem in problems.warnings if problem.node in touched]
        errors = self.new_errors(problems)
        return {
            "ok": True,
            "changes": describe(edit.commands),
            "nodes": touched,
            "validation": {
                "ok": not errors,
                "new_errors": problem_lines(errors),
                "older_errors": len(problems.errors) - len(errors),
                "warnings": problem_lines(warnings) + edit.notes,
            },
        }


def _identity(problem: Problem) -> tuple[str | None, ...]:
    return problem.code, problem.node, problem.port
