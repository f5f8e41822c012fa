"""Raw changes to records, for what the checked edits cannot say: layout, leftovers and unknown types."""

import json
from collections.abc import Mapping, Sequence

from ..core.errors import EditError, WorkflowFileError
from ..core.values import Json
from . import fileformat
from .document import Edge, Node
from .edit import Edit


def patch(edit: Edit, nodes: Mapping[str, Json], edges: Sequence[Json], top: Json) -> None:
    """An object is merged into the node's own of that key. A node that is not there is added."""
    old = {id: edit.graph.nodes.get(id) for id in nodes}
    records = [_merged(old[id], id, fields) for id, fields in nodes.items()]
    try:
        document = json.loads(json.dumps(top | {"graph": {"nodes": records, "edges": list(edges)}}, allow_nan=False))
        read = fileformat.from_document(document, "the patch")
    except (TypeError, ValueError, WorkflowFileError) as error:
        raise EditError(str(error)) from None
    for id, before in old.items():
        edit.replace(before, Node(read.nodes[id].record, before.rank) if before else read.nodes[id])
    for edge in read.ordered_edges():
        if not edit.graph.edges_between(edge.source, edge.target):
            edit.replace(None, Edge(edge.record))
    if top:
        edit.remember("file", "envelope", {**edit.graph.envelope, **{key: document[key] for key in top}})


def _merged(node: Node | None, id: str, fields: Json) -> Json:
    record = node.record if node else {"id": id}
    both = (key for key, value in fields.items() if isinstance(value, dict) and isinstance(record.get(key), dict))
    return record | fields | {key: record[key] | fields[key] for key in both} | {"id": record["id"]}
