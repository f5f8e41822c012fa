"""NodeTool's workflow JSON, to and from a graph.

Our own data sits under one top-level key, which NodeTool ignores. See docs/files.md.
"""

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import PureWindowsPath
from typing import Any, NoReturn

from ..core.errors import WorkflowFileError
from ..core.json_template import JsonTemplate
from ..core.values import MAX_DEPTH, Json, nesting_exceeds
from ..core.wording import brief
from .document import Edge, Entry, Graph, Item, Node, is_number

OWN_KEY = "nodetool_jupyter"
FORMAT_VERSION = 1
MAX_FILE_BYTES = 256 * 2**20
BASE_DIRECTORY_KEY = "directories", "base"

# The deepest value that an edit can store, plus the levels of the file around it.
_MAX_FILE_DEPTH = MAX_DEPTH + 10
_TABLES = ("nodes", "edges")
_OWN_SECTIONS = ("directories", "added", "asked")
_NODE_SECTIONS = (
    "data",
    "properties",
    "dynamic_properties",
    "dynamic_inputs",
    "dynamic_outputs",
    "ui_properties",
)
_TOO_DEEP = f"it is nested more than {_MAX_FILE_DEPTH} deep"


def loads(content: bytes, source: str) -> Graph:
    """`source` names the file in errors."""
    try:
        document = json.loads(content)
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        if re.search(r"^<<<<<<< ", error.doc, re.MULTILINE):
            _fail(source, place, "it holds the markers of an unresolved merge conflict")
        _fail(source, place, f"it is not valid JSON ({error.msg})" if error.doc.strip() else "the file is empty")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        _fail(source, f"line {line}", "it is not UTF-8 text. Save it as UTF-8")
    except RecursionError:
        _fail(source, "the top level", _TOO_DEEP)
    except ValueError as error:
        _fail(source, "a number", str(error))
    return from_document(document, source)


def from_document(document: Any, source: str) -> Graph:
    """The graph keeps parts of `document`, so the caller must not change it afterwards."""
    prefix = "graph."
    if _is_bare(document):
        tables = {key: document[key] for key in _TABLES if key in document}
        document, prefix = {key: value for key, value in document.items() if key not in tables} | {"graph": tables}, ""
    if not isinstance(document, dict) or not isinstance(document.get("graph"), dict):
        _fail(source, "the top level", 'a workflow is an object with "graph": {"nodes": [...], "edges": [...]}')
    if nesting_exceeds(document, _MAX_FILE_DEPTH):
        _fail(source, "the top level", _TOO_DEEP)
    graph = Graph(_own_entries(document.get(OWN_KEY), source))
    for place, record in _records(document, "nodes", ("id", "type"), source, prefix):
        for section in _NODE_SECTIONS:
            if not isinstance(record.get(section) or {}, dict):
                _fail(source, f"{place}.{section}", f"expected an object, found {brief(record[section])}")
        node = Node(record)
        if node.id in graph.nodes:
            _fail(source, f"{place}.id", f"an earlier node also has the id {node.id!r}")
        graph.put(node)
    for place, record in _records(document, "edges", ("source", "target"), source, prefix):
        for key in ("sourceHandle", "targetHandle"):
            if not isinstance(record.get(key) or "", str):
                _fail(source, f"{place}.{key}", f"expected a string, found {brief(record[key])}")
        graph.put(Edge(record))
    graph.put(Entry.of("file", "envelope", extract_envelope(document)))
    return graph


def _is_bare(document: Any) -> bool:
    """Return whether `document` has its nodes and edges at the top level."""
    return isinstance(document, dict) and "graph" not in document and isinstance(document.get("nodes"), list)


def _records(
    document: Json, table: str, required: tuple[str, ...], source: str, prefix: str
) -> Iterator[tuple[str, Json]]:
    records = document["graph"].get(table) or []
    if not isinstance(records, list):
        _fail(source, f"{prefix}{table}", f"expected a list, found {brief(records)}")
    for index, record in enumerate(records):
        place = f"{prefix}{table}[{index}]"
        if not isinstance(record, dict):
            _fail(source, place, f"expected an object, found {brief(record)}")
        for key in required:
            if type(record.get(key)) not in (str, int) or record[key] == "":
                found = brief(record[key]) if key in record else "nothing"
                _fail(source, f"{place}.{key}", f"expected a name, found {found}")
        yield place, record


def _own_entries(own: Any, source: str) -> Iterator[Entry]:
    if own is None:
        return
    if not isinstance(own, dict) or not is_number(own.get("version")):
        _fail(source, OWN_KEY, "expected an object with a version")
    if own["version"] > FORMAT_VERSION:
        _fail(source, f"{OWN_KEY}.version", "a newer nodetool-jupyter wrote this file. Upgrade to open it")
    for section in _OWN_SECTIONS:
        if not isinstance(own.get(section, {}), dict):
            _fail(source, f"{OWN_KEY}.{section}", "expected an object")
        for name, value in own.get(section, {}).items():
            if section == "added" and not _is_declaration(value):
                _fail(source, f"{OWN_KEY}.added.{name}", "this entry is damaged. It is safe to delete")
            if (section, name) == BASE_DIRECTORY_KEY and not _is_base_entry(value):
                reason = 'expected "path" and "workflow_directory" as relative paths inside the project'
                _fail(source, f"{OWN_KEY}.{section}.{name}", reason)
            yield Entry.of(section, name, value)


def _is_base_entry(value: Any) -> bool:
    def is_inner_path(text: Any) -> bool:
        if not isinstance(text, str) or "\0" in text:
            return False
        path = PureWindowsPath(text)  # It has the separators and the anchors of every platform.
        return not path.anchor and ".." not in path.parts

    return isinstance(value, dict) and all(is_inner_path(value.get(key)) for key in ("path", "workflow_directory"))


def _is_declaration(value: Any) -> bool:
    def is_edges(asked: Any) -> bool:
        return isinstance(asked, list) and all(
            isinstance(end, list) and len(end) == 2 and all(isinstance(part, str | None) for part in end)
            for end in asked
        )

    if not (isinstance(value, dict) and "type" in value and isinstance(value.get("arguments"), dict)):
        return False
    return all(isinstance(asked, str) or is_edges(asked) for asked in value["arguments"].values())


def _fail(source: str, place: str, reason: str) -> NoReturn:
    raise WorkflowFileError(f"Cannot open {source}: at {place}, {reason}.") from None


def new_graph(name: str) -> Graph:
    return from_document({"name": name, "graph": {"nodes": [], "edges": []}}, name)


def to_document(graph: Graph) -> Json:
    """Return NodeTool's JSON in the order that it was read, with new items last. It shares the graph's records."""
    tables: dict[str, Sequence[Item]] = {"nodes": graph.ordered_nodes(), "edges": graph.ordered_edges()}
    filled = {name: [item.record for item in items] for name, items in tables.items() if items}
    document = {**graph.envelope, "graph": graph.envelope.get("graph", {}) | filled}
    keys = sorted(graph.entries)
    for section in _OWN_SECTIONS:
        if members := {key[1]: graph.entries[key].record["value"] for key in keys if key[0] == section}:
            document[OWN_KEY] = (document.get(OWN_KEY) or {"version": FORMAT_VERSION}) | {section: members}
    return document


def extract_envelope(document: Json) -> Json:
    """Return `document` with its nodes, edges and entries emptied. Their keys remain, to keep the key order."""
    tables: Json = {key: [] for key in _TABLES if document["graph"].get(key)}
    envelope = document | {"graph": document["graph"] | tables}
    if own := document.get(OWN_KEY):
        envelope[OWN_KEY] = own | {section: {} for section in _OWN_SECTIONS if section in own}
    return envelope


def dumps(graph: Graph) -> bytes:
    """Serialize in the formatting of a new file: UTF-8, with two-space indentation."""
    return _encode(json.dumps(to_document(graph), indent=2, ensure_ascii=False) + "\n", "utf-8")


class FileTemplate:
    """Serializes graphs in the encoding, formatting and shape of the valid workflow file `content`."""

    def __init__(self, content: bytes) -> None:
        self._encoding = json.detect_encoding(content)
        text = content.decode(self._encoding, "surrogatepass")
        self._template = JsonTemplate(text)
        self._bare_keys = list(document) if _is_bare(document := json.loads(text)) else None

    def render(self, graph: Graph) -> bytes:
        document = to_document(graph)
        if self._bare_keys:
            flat = document.pop("graph") | document
            document = {key: flat[key] for key in self._bare_keys if key in flat} | flat
        return _encode(self._template.render(document), self._encoding)


def _encode(text: str, encoding: str) -> bytes:
    # A lone surrogate cannot be encoded, and its backslash form is JSON's own escape.
    return text.encode(encoding, errors="backslashreplace")
