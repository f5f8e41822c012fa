"""Taking what a value holds now, before its file is written again or its pixels are redrawn."""

import contextlib
import operator
from collections.abc import Callable
from contextvars import ContextVar
from pathlib import Path, PurePath
from typing import Any

from ..core.errors import NodetoolError
from ..core.refs import ADDRESS, MediaRef
from ..core.values import is_pil_image
from .content import Content, Copy, File, Watched
from .formats import names_media
from .refs import content_of, file_named_by, holding

MOST_COPIED_MB = 256

inside_node: ContextVar[bool] = ContextVar("inside_node", default=False)

_DEEPEST = 4
_SCALARS = frozenset({int, float, bool, type(None)})


class _Taken:
    """A path that also holds what its file did. Only a media port looks at that."""

    taken: Content | None = None

    def __reduce__(self) -> Any:
        return type(self), (str(self),), {"taken": self.taken}


class TakenPath(_Taken, type(Path())):  # type: ignore[misc]
    def __repr__(self) -> str:
        return repr(Path(self))


class TakenText(_Taken, str):
    __slots__ = ()


def mapped(value: Any, change: Callable[[Any], Any], depth: int = _DEEPEST) -> Any:
    """With each member of its lists, tuples and dicts changed. It is the same object if none did change."""
    kind = type(value)
    if kind in _SCALARS:
        return value
    is_named = isinstance(value, tuple) and hasattr(value, "_make")
    if not (depth and (kind in (list, tuple, dict) or is_named)) or (kind is dict and "uri" in value):
        return change(value)
    old = list(value.values() if kind is dict else value)
    new = [mapped(member, change, depth - 1) for member in old]
    if all(map(operator.is_, old, new, strict=True)):
        return value
    return dict(zip(value, new, strict=True)) if kind is dict else value._make(new) if is_named else kind(new)


def _file_of(value: Any) -> File | None:
    """The file that a ref may read, unless it is one that cannot change. A refusal is left for whoever reads it."""
    if isinstance(value, MediaRef) and file_named_by(value) and (value.held or value.typed):
        with contextlib.suppress(NodetoolError):
            if type(content := content_of(value)) in (File, Watched):
                assert isinstance(content, File)
                return content
    return None


def fixed(value: Any) -> Any:
    """A ref to a file, as one that goes on giving what the file holds now. It keeps its address."""
    if (file := _file_of(value)) is None:
        return value
    content = Watched(file.path()) if file.size() > MOST_COPIED_MB << 20 else Copy(file, stands_for_it=True)
    return holding(value.type_name, content, **value.fields)


def taken_ref(value: Any) -> Any:
    """A ref to a file, as one to a copy. It loses its address, which may soon lead to something else."""
    if (file := _file_of(value)) is None:
        return value
    return holding(value.type_name, Copy(file), **{k: v for k, v in value.fields.items() if k not in ADDRESS})


def taken(value: Any) -> Any:
    """Any form of media, as a value of the same type that nothing changes any more."""
    if is_pil_image(value) or (hasattr(value, "__array_interface__") and getattr(value, "ndim", 0) in (1, 2, 3)):
        return value.copy()
    is_path = isinstance(value, PurePath) or (isinstance(value, str) and names_media(value))
    if not is_path or getattr(value, "taken", None) or (path := file_named_by(value)) is None:
        return taken_ref(value)
    try:
        content = Copy(File(path.expanduser().resolve()))
    except NodetoolError, OSError, RuntimeError:
        return value
    kept = TakenText(value) if isinstance(value, str) else TakenPath(value)
    kept.taken = content
    return kept
