"""The node library. Importing it registers the built-in types."""

from ..graph.registry import registry
from ..scripts import callers
from . import (
    agents,
    code,
    comfy,
    constants,
    control,
    files,
    frames,
    generation,
    generators,
    guest,
    inputs,
    media,
    outputs,
    streams,
    strings,
    subworkflow,
    text,
    triggers,
    vectors,
    web,
)

FAMILIES = (
    *(inputs, constants, text, code, agents, generators, generation, comfy, control, streams, triggers),
    *(media, frames, files, web, vectors, subworkflow, strings, outputs),
)

registry.register(*(kind for family in FAMILIES for kind in family.TYPES))
callers.offer_nodes(guest.NodeCalls)
