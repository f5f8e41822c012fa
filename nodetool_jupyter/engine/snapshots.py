"""The items of a short stream, kept so that it can be pinned."""

import contextlib
import io
import pickle
import sys
from typing import Any

from ..core.refs import MediaRef, Ref
from ..media.taking import TakenPath
from .isolation import SCALAR_TYPES

_DATA_LIBRARIES = ("builtins", "copyreg", "collections", "datetime", "decimal", "pathlib", "uuid", "numpy", "pandas")
_MAX_RECORDED_ITEMS = 1000
_MAX_RECORDED_BYTES = 8 << 20


class _NotRecordableError(Exception):
    pass


class _BoundedBuffer(io.BytesIO):
    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes

    def write(self, content: Any) -> int:
        if self.tell() + memoryview(content).nbytes > self._max_bytes:
            raise _NotRecordableError
        return super().write(content)


class _DataPickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        cls = value if isinstance(value, type) else type(value)
        is_data = issubclass(cls, Ref) or cls.__module__.partition(".")[0] in (*_DATA_LIBRARIES, "pyarrow")
        if is_data:
            return NotImplemented
        raise _NotRecordableError  # Copying the user's own object could do anything, and cost anything.


class PickledItem(bytes):
    """A copy that no later change to the item reaches."""


class Recording:
    """`items` is None once the stream has grown too large, or has sent something other than plain data."""

    def __init__(self) -> None:
        self.items: list[Any] | None = []
        self._remaining_bytes = _MAX_RECORDED_BYTES

    def add(self, item: Any) -> None:
        if self.items is None:
            return
        if type(item) not in SCALAR_TYPES and not isinstance(item, MediaRef | TakenPath):
            buffer, item, original = _BoundedBuffer(self._remaining_bytes), NotImplemented, item
            with contextlib.suppress(Exception):
                _DataPickler(buffer, 5).dump(original)
                item = PickledItem(buffer.getvalue())
        self._remaining_bytes -= sys.getsizeof(item) + (
            item.held.memory if isinstance(item, MediaRef) and item.held else 0
        )
        self.items.append(item)
        if item is NotImplemented or self._remaining_bytes < 0 or len(self.items) > _MAX_RECORDED_ITEMS:
            self.items = None
