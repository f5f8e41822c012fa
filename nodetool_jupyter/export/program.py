"""The program: each node as a `wf.add`, and a `wf.patch` for what that cannot say.

Every statement is tried on a scratch graph as it is written, so the patches are exactly what is still missing.
"""

import builtins
import heapq
import json
import keyword
import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from ..core.errors import EditError
from ..core.grants import granted
from ..core.masking import load_known_secrets
from ..core.secrets import load_keyring_secrets
from ..core.types import short_type
from ..core.values import Json, same
from ..graph.document import Edge, Graph, Node, Socket
from ..graph.edit import Edit
from ..graph.nodetypes import NOTHING
from ..graph.patching import patch
from ..graph.ports import declared_order, free_name
from ..graph.registry import PYTHON_PREFIX, registry
from ..graph.topology import successors_of
from ..nodes.paths import map_relative_paths, to_python_path
from ..nodes.permissions import CODE, can_use_paths, code_of, get_node_grant, get_typed_paths, runs_script, subject_of
from ..nodes.python import options_of
from ..nodes.subworkflow import all_within
from ..nodes.tools import tool_names, type_of_tool
from ..nodes.typed import get_typed_subject
from ..providers.profiles import profiles
from ..sandbox.packs import FLOW
from .definitions import Definitions
from .literals import Source, call, literal

_VALUE_SECTIONS = ("data", "properties", "dynamic_properties")
_LAYOUT_KEYS = ("ui_properties", "position", "width", "height", "parent_id", "sync_mode")
_TOP_KEYS = ("name", "description", "params")


class Program(NamedTuple):
    source: str
    missing: dict[str, str]


def export(graph: Graph, pinned_ids: Iterable[str] = ()) -> Program:
    writer = _Writer(graph)
    body, definitions = writer.statements(), writer.definitions
    blocks = [*writer.blocks, "\n".join(body)]
    missing = definitions.missing | dict(_find_grants(graph))
    missing |= {f"the pinned result of {id!r}": "the program runs that node" for id in pinned_ids}
    load_keyring_secrets()
    secrets = load_known_secrets()
    for node in graph.ordered_nodes():
        if secrets.is_found_in(node.text):
            missing[f"a value of the node {node.id!r}"] = "it contains an API key or secret"
    if any(map(secrets.is_found_in, [*writer.blocks, json.dumps(graph.envelope)])):
        missing["a string in the source"] = "it contains an API key or secret"
    name = " ".join(str(graph.envelope.get("name") or "Untitled").replace("\\", "/").replace('"', "'").split())
    parts = [f'"""The workflow {name!r}. Import `wf` from here, and call its run or map."""'.replace("\\", "")]
    parts += _import_groups(definitions.imports)
    if missing:
        lines = (f"#   {name}: {reason}" for name, reason in missing.items())
        parts.append("\n".join(["# Not carried. Define these here:", *lines]))
    return Program(secrets.replace_whole("\n\n\n".join(["\n\n".join(parts), *blocks]) + "\n"), missing)


def _find_grants(graph: Graph) -> Iterator[tuple[str, str]]:
    """The program is another workflow. It has only the grants that its own `wf.add` calls give."""
    for outer in graph.ordered_nodes():
        for node in all_within(outer):
            grant, typed = granted(subject_of(node)), get_typed_paths(node, node.properties)
            if runs_script(node) and not node.properties.get("script"):  # Without a link, it is only equal code.
                grant = get_node_grant(node)
            if node is not outer:  # The program writes a nested workflow as data.
                grant, typed = grant | granted(get_typed_subject(node)), set()
            if grant.secrets or grant.local_network or grant.folders - typed:
                yield f"the grant of the node {outer.id!r}", f"it needs wf.grant({literal(outer.id)}, ...)"


def _find_other_base_directory(graph: Graph) -> Path | None:
    """Return the base directory if the graph can use it, and it is not the working directory."""
    directory = graph.grant_scope.base_directory.path if graph.grant_scope else None
    nodes = (node for outer in graph.nodes.values() for node in all_within(outer))
    return directory if directory != Path.cwd() and can_use_paths(nodes) else None


def _import_groups(imports: set[str]) -> list[str]:
    groups: defaultdict[int, list[str]] = defaultdict(list)
    for line in sorted(imports, key=lambda line: (line.startswith("from"), line)):
        module = line.removeprefix("lazy ").split()[1].partition(".")[0]
        groups[0 if module == "__future__" else 1 if module in sys.stdlib_module_names else 2].append(line)
    return ["\n".join(groups[group]) for group in sorted(groups)]


def _sources_first(graph: Graph) -> list[Node]:
    """Otherwise in the file's order. A cycle, which cannot run, comes last."""
    following = successors_of(graph)
    waiting = dict.fromkeys(following, 0)
    for target in (target for targets in following.values() for target in targets):
        waiting[target] += 1
    ready = [(graph.nodes[id].rank, id) for id, count in waiting.items() if not count]
    order = []
    while ready:
        order.append(id := heapq.heappop(ready)[1])
        for target in following[id]:
            waiting[target] -= 1
            if not waiting[target]:
                heapq.heappush(ready, (graph.nodes[target].rank, target))
    return [graph.nodes[id] for id in dict.fromkeys([*order, *following])]


class _Writer:
    def __init__(self, graph: Graph) -> None:
        self.definitions = Definitions(
            json.dumps([node.properties for node in graph.nodes.values()], ensure_ascii=False)
        )
        self.blocks: list[str] = []
        self._registrations: list[str] = []
        self._graph, self._built = graph, Graph()
        self._kinds: dict[str, Source | str | None] = {}
        self._variables: dict[str, str] = {}
        self._taken = {"wf"}
        self._layout: Json = {}
        self._base_directory = _find_other_base_directory(graph)

    def statements(self) -> list[str]:
        graph = self._graph
        for node in (inner for outer in graph.ordered_nodes() for inner in all_within(outer)):
            tools = filter(None, map(type_of_tool, tool_names(node.properties.get("tools"))))
            for type_name in (node.type, *(tool.name for tool in tools), *_find_called_types(node)):
                if type_name not in self._kinds:
                    self._kinds[type_name] = self._kind(
                        type_name, is_added=type_name == node.type and node.id in graph.nodes
                    )
        self.blocks = [*self.definitions.finish(), *["\n".join(self._registrations)] * bool(self._registrations)]
        self._taken |= self.definitions.names.keys()
        lines = ["wf = nt.Workflow()"]
        if self._base_directory:
            lines.append(f"wf.base_directory = {literal(to_python_path(self._base_directory, '.'))}")
        for node in _sources_first(graph):
            lines += self._node(node)
        lines += self._remaining_edges()
        top = {key: graph.envelope[key] for key in _TOP_KEYS if graph.envelope.get(key) not in (None, "", "Untitled")}
        lines += [call("wf.patch", **top)] * bool(top)
        return lines + ["", "# The layout on the canvas.", call("wf.patch", self._layout)] * bool(self._layout)

    def _kind(self, type_name: str, *, is_added: bool) -> Source | str | None:
        """The first argument of `wf.add`, or None if there can be none."""
        kind = registry.get(type_name)
        if not type_name.startswith(PYTHON_PREFIX):
            return type_name if kind else None
        title = type_name.removeprefix(PYTHON_PREFIX)
        if kind is None:
            self.definitions.missing[title] = "this node's function is not defined"
            return None
        own_name = getattr(kind.function, "__name__", "")
        if (name := self.definitions.carry(own_name if own_name.isidentifier() else title, kind.function)) is None:
            return None
        options = options_of(kind.function)
        is_renamed = "name" in options or title != own_name
        options |= {"name": title} if is_renamed else {}
        if options or not is_added:
            self._registrations.append(call("nt.node", Source(name), **options))
        return type_name if is_renamed else Source(name)

    def _attempt(self, *steps: Any) -> bool:
        try:
            with Edit(self._built) as edit:
                for method, *arguments in steps:
                    getattr(edit, method)(*arguments)
        except EditError:
            return False
        return True

    def _node(self, node: Node) -> Iterator[str]:
        kind, arguments = self._kinds[node.type], {}
        if kind is not None and self._attempt(("add", node.type, node.id)):
            arguments = dict(self._arguments(node))
            if self._base_directory:
                convert = partial(to_python_path, self._base_directory)
                arguments = map_relative_paths(registry.get(node.type), arguments, convert)
            if self._graph.edges_from(node.id):
                self._variables[node.id] = name = free_name(_variable_for(node), self._taken)
                self._taken.add(name)
            yield call(
                f"{self._variables[node.id]} = wf.add" if node.id in self._variables else "wf.add",
                kind,
                node.id,
                **arguments,
            )
        rest = _difference(node, self._built.nodes.get(node.id))
        if layout := {key: rest.pop(key) for key in _LAYOUT_KEYS if key in rest and not node.bypassed}:
            self._layout[node.id] = layout
        if rest:
            patch(Edit(self._built), {node.id: rest}, (), {})
            yield call("wf.patch", {node.id: rest})

    def _arguments(self, node: Node) -> Iterator[tuple[str, Any]]:
        wired = [str(edge.target.handle) for edge in self._graph.edges_into(node.id) if edge.carries_data]
        own = [name for name in node.properties if name not in declared_order(node)]
        for name in dict.fromkeys([*own, *declared_order(node), *wired]):
            edges = self._graph.edges_at(Socket(node.id, name))
            sources = [edge.source for edge in edges]
            if edges and all(source.node in self._variables and source.node != node.id for source in sources):
                if self._attempt(("set", node.id, {name: sources})):
                    ends = [*map(self._end, sources)]
                    yield name, ends if len(ends) > 1 else ends[0]
            elif (
                not edges and name in node.properties and self._attempt(("set", node.id, {name: node.properties[name]}))
            ):
                yield name, _readable(node.properties[name])
        if registry[node.type].declares_outputs and node.section("dynamic_outputs"):
            outputs = {name: short_type(wish) for name, wish in node.section("dynamic_outputs").items()}
            if self._attempt(("set", node.id, {"outputs": outputs})):
                yield "outputs", outputs

    def _end(self, source: Socket) -> Source:
        try:
            is_usual = Edit(self._built).output(Socket(source.node)).name == source.handle
        except EditError:
            is_usual = False
        return Source(self._variables[source.node] + f"[{literal(source.handle)}]" * (not is_usual))

    def _remaining_edges(self) -> Iterator[str]:
        raw: list[Edge] = []
        for edge in self._graph.ordered_edges():
            if not self._built.edges_between(edge.source, edge.target):
                # `connect` would replace an edge that is there, and reads the last dot as the start of the handle.
                is_plain = (
                    "." not in f"{edge.source.handle}{edge.target.handle}"
                    and len(self._graph.edges_at(edge.target)) == 1
                )
                if is_plain and self._attempt(("connect", edge.source, edge.target)):
                    yield call("wf.connect", str(edge.source), str(edge.target))
                else:
                    raw.append(edge)
        if raw:
            yield call("wf.patch", edges=[edge.record for edge in raw])


def _find_called_types(node: Node) -> list[str]:
    """Return the Python node types that a Code node can call, by the names in its code."""
    words = set(re.findall(r"\w+", code)) if node.type == CODE and FLOW in (code := code_of(node)) else set()
    return (
        [
            name
            for name in registry.names()
            if name.startswith(PYTHON_PREFIX) and name.removeprefix(PYTHON_PREFIX) in words
        ]
        if words
        else []
    )


def _variable_for(node: Node) -> str:
    is_readable = node.id.isascii() and node.id[0].isalpha() and len(node.id) < 30
    name = free_name(node.id if is_readable else node.type.rpartition(".")[2], ())
    return f"{name}_node" if keyword.iskeyword(name) or hasattr(builtins, name) else name


def _readable(value: Any) -> Any:
    unsaved = profiles.unsaved(value.get("profile")) if isinstance(value, dict) else None
    return Source(f"nt.{unsaved!r}") if unsaved else value


def _difference(wanted: Node, built: Node | None) -> Json:
    """The keys of a record that the built node lacks. Where a value is stored does not matter."""
    record = built.record if built else {"id": wanted.id}
    rest = {}
    for key, value in wanted.record.items():
        if key in _VALUE_SECTIONS and built:
            have = built.properties
            own = (name for name in value or () if same(value[name], wanted.properties[name]))
            value = {n: value[n] for n in own if n not in have or not same(have[n], value[n])}
        if key != "id" and value not in (None, {}) and record.get(key, NOTHING) != value:
            rest[key] = value
    return rest
