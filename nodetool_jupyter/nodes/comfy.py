"""Running a ComfyUI workflow on Comfy Cloud."""

import asyncio
import json
from collections import defaultdict
from typing import Any

from ..core.errors import NodetoolError
from ..core.refs import MEDIA, is_media
from ..core.types import DataType
from ..core.values import Json, is_pil_image, to_json
from ..core.wording import suggest
from ..graph.document import Node
from ..graph.nodetypes import NodeContext, Port, Ports
from ..media.refs import content_of, holding, stored_ref
from ..providers.capabilities import COMFY_WORKFLOW
from ..providers.generation import generate
from ..providers.generation.orders import File, Order
from ..providers.profiles import profiles
from .asking import ASKS
from .generation import file_of
from .permissions import reach_of
from .signatures import Family, Setting

TYPES = Family("Models", habits=ASKS)

_OUTPUT = Port("output", DataType("dict"))


def _outputs(node: Node, declared: Ports, wired: list[str]) -> Ports:
    named = [name for name in (*declared, *wired) if name.rpartition(":")[2] in MEDIA and ":" in name]
    return {"output": _OUTPUT} | {name: Port(name, DataType(name.rpartition(":")[2]), dynamic=True) for name in named}


def _parsed(workflow: Any) -> Json:
    try:
        nodes = json.loads(workflow) if isinstance(workflow, str) else workflow
    except (ValueError, RecursionError) as error:
        raise NodetoolError(f"workflow is not JSON: {error}.") from None
    is_node = lambda node: isinstance(node, dict) and "class_type" in node and isinstance(node.get("inputs"), dict)  # noqa: E731
    if not (nodes and isinstance(nodes, dict) and all(map(is_node, nodes.values()))):
        raise NodetoolError("workflow must be in ComfyUI's API format. In ComfyUI, choose File, then Export (API).")
    return {str(id): node | {"inputs": dict(node["inputs"])} for id, node in nodes.items()}


def _filled(context: NodeContext, workflow: Any, values: Json) -> Json:
    nodes = _parsed(workflow)
    known = [f"{id}:{field}" for id, node in nodes.items() for field in node["inputs"]]
    for name, value in values.items():
        if name not in known:
            raise NodetoolError(f"The workflow has no input {name!r}. {suggest(name, known, 'inputs')}")
        if is_pil_image(value) or is_media(value):
            kind = "image" if is_pil_image(value) else value["type"]
            value = file_of(holding(kind, content_of(value, reach_of(context, value))))
        id, _, field = name.rpartition(":")
        if value is not None:
            nodes[id]["inputs"][field] = value if isinstance(value, File) else to_json(value)
    return nodes


@TYPES("lib.comfy.RunWorkflowOnCloud", title="Run ComfyUI Workflow", find_outputs=_outputs, by_handle=True)
async def _run_workflow_on_cloud(
    context: NodeContext,
    /,
    workflow: Setting[Any] = "",
    timeout: Setting[float] = 600,
    profile: Setting[str] = "",
    **values: Any,
) -> Json:
    """Runs a ComfyUI workflow, exported in API format. An input named "6:text" sets `text` on its node 6.

    `output` has each node's files. An output named "9:image" gives the first image of node 9.
    """
    chosen = profiles.resolve({"profile": profile} if profile else None, COMFY_WORKFLOW)
    order = Order(COMFY_WORKFLOW, {"workflow": await asyncio.to_thread(_filled, context, workflow, values)})
    made: defaultdict[str, list[Any]] = defaultdict(list)
    for file in (await generate(chosen, order, timeout)).files:
        made[file.source].append(await asyncio.to_thread(stored_ref, file.content, file.media_type))
    firsts = {f"{id}:{ref['type']}": ref for id, refs in made.items() for ref in reversed(refs)}
    if lacking := [name for name in context.outputs if name not in (*firsts, "output")]:
        raise NodetoolError(f"The workflow made no {lacking[0]}. It made: {', '.join(firsts) or 'nothing'}.")
    return {"output": dict(made)} | {name: firsts[name] for name in context.outputs if name in firsts}
