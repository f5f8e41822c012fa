"""Merge rules for Code nodes that are linked to a script. A node's code and its link come from one side."""

from typing import Any, NamedTuple

from ..document import Node
from ..link_state import LINK_STATE, get_link_state, has_unedited_code, is_pinned
from .records import KeyPath, copy_paths, merge_records

_SECTIONS = ("data", "properties")
CODE_PATHS: tuple[KeyPath, ...] = tuple((section, "code") for section in _SECTIONS)
_LINK_PATHS: tuple[KeyPath, ...] = ((LINK_STATE,), *((section, "script") for section in _SECTIONS))
_SETTING_PATHS: tuple[KeyPath, ...] = (
    ("dynamic_inputs",),
    ("dynamic_outputs",),
    *((section, name) for section in _SECTIONS for name in ("timeout", "secrets")),
)


class ReconciledNodes(NamedTuple):
    local: Node
    remote: Node
    dependent_paths: tuple[KeyPath, ...] = ()
    """If the code conflicts, the paths that belong to the side whose code is chosen."""


def reconcile_links(base: Node | None, local: Node, remote: Node) -> ReconciledNodes:
    """Return both sides, changed so that their links do not conflict, nor their code if neither side edited it."""
    if _get_script_id(local) is None and _get_script_id(remote) is None:
        return ReconciledNodes(local, remote)
    _, conflicts = merge_records(base.record if base else {}, local.record, remote.record)
    has_code_conflict = any(path in CODE_PATHS for path in conflicts)
    if not has_code_conflict and not any(path[0] == LINK_STATE or path in _LINK_PATHS for path in conflicts):
        return ReconciledNodes(local, remote)
    paths = _list_dependent_paths(local, remote)
    if (chosen := _choose_side(base, local, remote, has_code_conflict)) is None:
        return ReconciledNodes(local, _copy_into_node(remote, local, paths), paths)
    paths += CODE_PATHS
    return ReconciledNodes(_copy_into_node(local, chosen, paths), _copy_into_node(remote, chosen, paths))


def revert_automatic_update(base: Node, node: Node) -> Node:
    """Return `node` without the changes since `base` that came from following its script."""
    if _follows_script(node) and _follows_script(base) and _get_script_id(node) == _get_script_id(base):
        return _copy_into_node(node, base, CODE_PATHS + _list_dependent_paths(base, node))
    return node


def _choose_side(base: Node | None, local: Node, remote: Node, has_code_conflict: bool) -> Node | None:
    """Return None if the user must choose."""
    if _get_script_id(local) == _get_script_id(remote) and has_unedited_code(local) and has_unedited_code(remote):
        if is_pinned(local) and is_pinned(remote) and has_code_conflict:
            return None
        return local if is_pinned(local) and not is_pinned(remote) else remote
    if has_code_conflict:
        return None
    for side, other in ((local, remote), (remote, local)):
        if _get_script_id(side) is None and _follows_script(other):
            return side  # A detached node would not have followed.
    return local if base and _get_code(base) == _get_code(remote) != _get_code(local) else remote


def _list_dependent_paths(left: Node, right: Node) -> tuple[KeyPath, ...]:
    # With equal digests, a differing port or timeout is the user's own edit, which merges as usual.
    has_equal_settings = get_link_state(left).get("settings") == get_link_state(right).get("settings")
    is_comparable = get_link_state(left) and get_link_state(right)
    return _LINK_PATHS + _SETTING_PATHS if is_comparable and not has_equal_settings else _LINK_PATHS


def _copy_into_node(node: Node, source: Node, paths: tuple[KeyPath, ...]) -> Node:
    return node if node is source else Node(copy_paths(node.record, source.record, paths), node.rank)


def _follows_script(node: Node) -> bool:
    return has_unedited_code(node) and not is_pinned(node)


def _get_code(node: Node) -> Any:
    return node.properties.get("code")


def _get_script_id(node: Node) -> Any:
    link = node.properties.get("script") if "code" in node.properties else None
    return link.get("id") if isinstance(link, dict) else None
