"""Compares the profiles that a workflow names with those that this user has or maps."""

import json
from collections.abc import Iterator

from ..core.errors import ProviderError
from ..core.refs import REFS, ModelRef
from ..core.values import Json
from ..core.wording import suggest
from ..graph.document import Graph, Node
from ..graph.problems import Problem
from ..graph.registry import registry
from ..providers.profiles import profiles
from .subworkflow import WORKFLOW, all_within


def find_missing_profiles(graph: Graph) -> Iterator[Problem]:
    for outer in graph.ordered_nodes():
        wired = {edge.target.handle for edge in graph.edges_into(outer.id)}
        for node in () if outer.bypassed else all_within(outer):
            for port, ref in _list_model_refs(node):
                if not (node is outer and port in wired) and (finding := _check_ref(ref)):
                    yield Problem(
                        "warning", "missing_profile", outer.id, port if node is outer else "workflow", *finding
                    )


def check_mapped_names(graph: Graph, inputs: Json | None) -> None:
    """Raise if a mapped name cannot match. `inputs` is None if the values of the inputs are not known yet."""
    if not profiles.list_unmatched_names():
        return
    refs = (ref for outer in graph.nodes.values() for node in all_within(outer) for _, ref in _list_model_refs(node))
    workflow_names = {str(ref["profile"]) for ref in refs if ref.get("profile")}
    profiles.mark_as_matched(workflow_names)  # Even if the run ends before their nodes.
    if any(_may_compute_profile(graph, node, inputs is not None) for node in graph.nodes.values()):
        return
    text = json.dumps([inputs, *(node.properties for node in graph.nodes.values())], default=str)
    for name in profiles.list_unmatched_names():
        if json.dumps(name) not in text:
            raise ProviderError(
                f"--profile maps {name!r}, which is neither a saved profile nor named by the workflow. "
                + suggest(name, sorted({*profiles.names(), *workflow_names}), "profiles")
            )


def _may_compute_profile(graph: Graph, node: Node, has_known_inputs: bool) -> bool:
    """Whether the node may use a profile whose name is not in the workflow's file."""
    kind = registry.get(node.type)
    if (
        kind is None
        or node.type == WORKFLOW
        or kind.habits.effects & {"python", "code"}
        or node.properties.get("tools")
    ):
        return True
    for edge in graph.edges_into(node.id):
        port = kind.inputs.get(edge.target.handle or "")
        if port and (port.name in ("profile", "tools") or REFS.get(port.type.name) is ModelRef):
            source = registry.get(graph.nodes[edge.source.node].type) if edge.source.node in graph.nodes else None
            if not (has_known_inputs and source and source.role == "input"):
                return True
    return False


def _list_model_refs(node: Node) -> Iterator[tuple[str, Json]]:
    if (kind := registry.get(node.type)) is None:
        return
    for port in kind.inputs.values():
        value, is_model = node.properties.get(port.name), REFS.get(port.type.name) is ModelRef
        if is_model and isinstance(value, dict):
            yield port.name, value
        elif port.name == "profile" and "model" in kind.habits.effects:
            yield port.name, {"profile": value}


def _check_ref(ref: Json) -> tuple[str, str] | None:
    """Return the message and the fix, if the ref's profile or provider is not set up."""
    name, provider = ref.get("profile"), ref.get("provider")
    try:
        if name and not (str(name) in profiles or profiles.unsaved(name)):
            fix = f"Save a profile of that name, or map it on the command line: --profile {name}=OTHER."
            return f"There is no profile {name!r}.", fix
        if not name and provider and provider != "empty":
            profiles.only_one_of(str(provider))
    except ProviderError as error:
        return str(error), ""
    return None
