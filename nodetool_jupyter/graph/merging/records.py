"""Three-way merge of one item's record."""

from collections.abc import Iterable
from typing import Any

from ...core.values import Json, same
from ..nodetypes import NOTHING

type KeyPath = tuple[str, ...]

# A record and its sections merge by key. A property's value is atomic.
_MERGE_DEPTH = 2


def merge_records(base: Json, local: Json, remote: Json) -> tuple[Json, list[KeyPath]]:
    """Return the merged record, and the paths that both sides changed differently. Those keep the `local` value."""
    conflicting_paths: list[KeyPath] = []

    def merge_value(path: KeyPath, base: Any, local: Any, remote: Any) -> Any:
        if is_equal(local, base) or is_equal(local, remote):
            return remote
        if is_equal(remote, base):
            return local
        if len(path) < _MERGE_DEPTH and isinstance(local, dict) and isinstance(remote, dict):
            sides = (base if isinstance(base, dict) else {}, local, remote)
            keys = remote | local
            merged = {key: merge_value((*path, key), *(side.get(key, NOTHING) for side in sides)) for key in keys}
            return {key: value for key, value in merged.items() if value is not NOTHING}
        conflicting_paths.append(path)
        return local

    return merge_value((), base, local, remote), conflicting_paths


def is_equal(left: Any, right: Any) -> bool:
    """Compare JSON values, either of which may be `NOTHING`."""
    return left is right if left is NOTHING or right is NOTHING else same(left, right)


def get_value_at(record: Any, path: KeyPath) -> Any:
    """Return the value at `path`, or `NOTHING`."""
    for key in path:
        record = record.get(key, NOTHING) if isinstance(record, dict) else NOTHING
    return record


def copy_paths(record: Json, source: Json, paths: Iterable[KeyPath]) -> Json:
    """Return a copy of `record` with the values that `source` has at `paths`."""
    for path in paths:
        record = replace_value_at(record, path, get_value_at(source, path))
    return record


def replace_value_at(record: Any, path: KeyPath, value: Any) -> Any:
    """Return a copy of `record` with `value` at `path`. `NOTHING` removes the key."""
    if not path:
        return value
    if value is NOTHING and get_value_at(record, path) is NOTHING:
        return record
    parent = record if isinstance(record, dict) else {}
    updated = parent | {path[0]: replace_value_at(parent.get(path[0]), path[1:], value)}
    return {key: item for key, item in updated.items() if item is not NOTHING}
