"""What a linked Code node records of its script. The merge needs it, so it is below the script store."""

from ..core.source_text import normalize_text
from ..core.values import Json, digest
from .document import Node

LINK_STATE = "linked_script"
"""The key of a linked Code node's record that identifies its script's content in every clone."""


def hash_code(code: str) -> str:
    return digest(normalize_text(code))


def get_link_state(node: Node) -> Json:
    """Empty for a node from NodeTool, or from a release that did not record it."""
    state = node.record.get(LINK_STATE)
    return state if isinstance(state, dict) else {}


def is_pinned(node: Node) -> bool:
    return get_link_state(node).get("pinned") is True


def has_unedited_code(node: Node) -> bool:
    """Return whether the node's code is what its script last gave it."""
    code = node.properties.get("code")
    return isinstance(code, str) and get_link_state(node).get("code") == hash_code(code)
