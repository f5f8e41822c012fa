"""The media that a body holds. It stays in the kernel, and the body gets refs that stand for it."""

import pickle
import secrets
import threading
from typing import Any

from ..core.errors import ScriptError
from ..core.refs import MediaRef
from ..core.values import Json
from ..media.content import Content, Copy, Scratch
from ..media.refs import HANDLE_PREFIX

MOST_MB_IN_MEMORY = 512
MAX_HELD_MB = 16384


class _Spilled(Content):
    def __init__(self, content: Content) -> None:
        self._file = Scratch(".pickle")
        self._file.path().write_bytes(pickle.dumps(content))

    def found(self) -> Content:
        content: Content = pickle.loads(self._file.path().read_bytes())
        return content


class Handles:
    def __init__(self) -> None:
        self.lent: dict[str, tuple[type[MediaRef], Content | None, bool]] = {}
        """By the address that the body sees: the ref's class, content and `typed`."""
        self._in_memory: dict[str, int] = {}
        self._spilled = 0
        self._lock = threading.Lock()

    def clear(self) -> None:
        self.lent, self._in_memory, self._spilled = {}, {}, 0

    def lend(self, ref: MediaRef) -> Json:
        """The body may read what it was given, whatever its own grants. Nothing is encoded."""
        needs_handle = ref.is_unstored or self._is_another_version(ref)
        fields = ref.fields | ({"uri": HANDLE_PREFIX + secrets.token_hex(8)} if needs_handle else {})
        if isinstance(uri := fields.get("uri"), str) and uri and (ref.held or ref.typed):
            self.lent[uri] = type(ref), ref.held, ref.typed
            if ref.held and ref.held.memory:
                self._in_memory[uri] = ref.held.memory
        return fields

    def _is_another_version(self, ref: MediaRef) -> bool:
        """A pin and an input may hold one file from two times, under one address."""
        other = self.lent.get(ref.fields.get("uri", ""), (None, None))[1] if isinstance(ref.held, Copy) else None
        return isinstance(other, Copy) and other.identity() != ref.held.identity()

    def make_room(self) -> None:
        """The kernel cannot tell when the body drops a handle, so the oldest go to disk. This blocks."""
        with self._lock:
            while len(sizes := self._in_memory.copy()) > 1 and sum(sizes.values()) > MOST_MB_IN_MEMORY << 20:
                if self._spilled > MAX_HELD_MB << 20:
                    raise ScriptError(f"Media limit: the body's handles hold more than {MAX_HELD_MB:,} MB")
                self._spilled += self._in_memory.pop(uri := next(iter(sizes)))
                kind, content, typed = self.lent[uri]
                self.lent[uri] = kind, content and _Spilled(content), typed

    def revived(self, value: Any) -> Any:
        """A value from the body, with the refs that it was lent made whole again."""
        if isinstance(value, list):
            return [*map(self.revived, value)]
        if not isinstance(value, dict):
            return value
        if not (isinstance(uri := value.get("uri"), str) and uri in self.lent) or value.get("data"):
            return {key: self.revived(item) for key, item in value.items()}
        kind, content, typed = self.lent[uri]
        is_handle = uri.startswith(HANDLE_PREFIX)
        ref = kind(value | {"type": kind.type_name} | ({"uri": "", "asset_id": None} if is_handle else {}))
        ref.held, ref.typed = content.found() if isinstance(content, _Spilled) else content, typed
        return ref
