"""A run keeps a result for every item and row. Decoded media among those would fill memory, so it is stored."""

from typing import Any

from ..core.refs import MediaRef
from ..media.content import Copy
from ..media.refs import asset_ref

_MOST_BYTES = 256 << 10


def _is_heavy(value: Any) -> bool:
    if not isinstance(value, MediaRef) or (held := value.held) is None:
        return False
    return bool((held.size() if isinstance(held, Copy) else held.memory) > _MOST_BYTES)


def holds_heavy(result: Any) -> bool:
    """The result itself, or one of a node's outputs."""
    return any(map(_is_heavy, result.values())) if type(result) is dict else _is_heavy(result)


def lightened(result: Any) -> Any:
    """This encodes, so it is not for the loop, nor for under a lock."""
    if type(result) is dict:
        return {name: lightened(value) if _is_heavy(value) else value for name, value in result.items()}
    own = {key: value for key, value in result.fields.items() if key not in ("uri", "asset_id")}
    return asset_ref(result.held.stored(), result.type_name, **own)
