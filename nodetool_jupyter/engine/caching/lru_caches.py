"""Functions under `functools.lru_cache`, which return what they read earlier without reading it again.

Entries that tracked calls added depend on the files that those calls read. All other entries count by their contents.
"""

import functools
import gc
import inspect
from types import CodeType
from typing import Any
from weakref import WeakKeyDictionary

from .file_dependencies import Dependencies
from .fingerprint import fingerprint

memoized_reads: WeakKeyDictionary[CodeType, Dependencies] = WeakKeyDictionary()
"""What each memoized function has read in tracked calls, by its code."""

_untracked_entries: WeakKeyDictionary[Any, tuple[list[Any], bytes]] = WeakKeyDictionary()
"""For each wrapper, its entries at the end of the latest run, and the digest of those that no tracked call added."""


def _get_entries(wrapper: functools._lru_cache_wrapper[Any]) -> list[Any]:
    """Return its keys and results. Only the garbage collector can list them."""
    entries: list[Any] = []
    for referent in gc.get_referents(wrapper) if wrapper.cache_info().currsize else ():
        if referent is vars(wrapper) or referent is wrapper.__wrapped__:
            continue
        members = [*referent, *referent.values()] if type(referent) is dict else [referent]
        entries += (member for member in members if type(member).__name__ != "_lru_list_elem")
    return [entry for entry in entries if not isinstance(entry, type)]


def begin_tracking(wrapper: functools._lru_cache_wrapper[Any]) -> tuple[bytes, Dependencies]:
    """Return the digest of its untracked entries, and what its tracked calls have read."""
    code = getattr(inspect.unwrap(wrapper), "__code__", None)
    reads = memoized_reads.setdefault(code, Dependencies()) if code else Dependencies()
    entries = _get_entries(wrapper)
    previous_entries, digest = _untracked_entries.get(wrapper, ([], b""))
    if not digest or set(map(id, entries)) != set(map(id, previous_entries)):
        digest = fingerprint(entries)
        _untracked_entries[wrapper] = entries, digest
        reads.clear()
    return digest, reads


def end_tracking(wrapper: functools._lru_cache_wrapper[Any]) -> None:
    _untracked_entries[wrapper] = _get_entries(wrapper), _untracked_entries[wrapper][1]
