"""Media on its way into a node, in the form that each port asks for.

The first media port that a ref reaches fixes what its address may lead to. This comes before the cache, so a
cached result never stands in for a refusal.
"""

import asyncio
import contextlib
import copy
from collections.abc import AsyncIterator, Callable, Iterator
from functools import partial
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

from ..core.errors import NodetoolError
from ..core.refs import MEDIA, MediaRef, is_media
from ..core.types import DataType
from ..core.values import MAX_DEPTH, Json, is_missing, is_pil_image
from ..graph.document import Node
from ..media import python
from ..media.refs import NO_REACH, Reach, admitted, file_named_by

if TYPE_CHECKING:
    from .plan import Step

FindReach = Callable[[Any, Any], Reach]
"""Gets a node's context, and a value that the node was given."""

AdmitStored = Callable[[Node, Any], Any]
"""Gets a node and a value that it stores, and gives a copy."""

_find_reach: FindReach = lambda context, value: NO_REACH  # noqa: E731
_admit_stored: AdmitStored = lambda node, stored: copy.deepcopy(stored)  # noqa: E731


def use_rules(find_reach: FindReach, admit_stored: AdmitStored) -> None:
    global _find_reach, _admit_stored
    _find_reach, _admit_stored = find_reach, admit_stored


def _names_files(stored: Any, depth: int = MAX_DEPTH) -> bool:
    if is_media(stored):
        return file_named_by(stored) is not None
    members = stored.values() if isinstance(stored, dict) else stored
    return depth > 0 and any(_names_files(one, depth - 1) for one in members if isinstance(one, list | dict))


def admissions(step: Step) -> Iterator[tuple[str, Callable[[Any], Any]]]:
    """For refs that a node stores in a port that is not for media, such as a list or an input of a Code node."""
    for name, stored in step.values.items():
        if isinstance(stored, list | dict) and _names_files(stored) and all(p.name != name for p in step.media):
            yield name, partial(_admitted_if, step.node, stored)


def _admitted_if(node: Node, stored: Any, value: Any) -> Any:
    return _admit_stored(node, value) if value is stored else value


def takes_media(kind: DataType) -> bool:
    return (
        any(map(takes_media, kind.args)) if kind.name in ("list", "union") else kind.name in MEDIA or kind.is_raw_media
    )


def call_with_media(step: Step, context: Any, arguments: Json) -> Any:
    call = partial(step.call, context, admitted=True)
    if not step.is_async:
        return call(_take_in(step, context, arguments))

    async def prepare() -> Json:
        # Decoding and downloading would hold up the loop.
        return await asyncio.to_thread(_take_in, step, context, arguments)

    async def single() -> Any:
        return await call(await prepare())

    async def stream() -> AsyncIterator[Any]:
        async with contextlib.aclosing(call(await prepare())) as items:
            async for item in items:
                yield item

    if not any(_is_given(arguments.get(port.name)) for port in step.media):
        return call(arguments)
    return stream() if step.yields else single()


def _is_given(value: Any) -> bool:
    return value is not None and not (isinstance(value, list) and not value)


def _take_in(step: Step, context: Any, arguments: Json) -> Json:
    for port in step.media:
        if port.name in arguments:
            take, value = partial(_taken, port.type, context), arguments[port.name]
            try:
                is_many = port.gathers and isinstance(value, Iterator | list)
                arguments[port.name] = map(take, value) if is_many else take(value)
            except NodetoolError as error:
                raise NodetoolError(f"{port.name}: {error}") from None
    return arguments


def _taken(kind: DataType, context: Any, value: Any) -> Any:
    if kind.name == "list":
        if isinstance(value, list | tuple):
            return [_taken(kind.item, context, item) for item in value]
        is_one = is_media(value) or is_pil_image(value) or (kind.item.name in MEDIA and value is not None)
        return [_taken(kind.item, context, value)] if is_one else value
    if kind.name == "union":
        return _ref(value["type"], context, value) if is_media(value) else value
    if kind.name not in MEDIA:
        return _raw(kind, context, value)
    if is_missing(value) or (isinstance(value, str) and not value):
        return None
    if kind.python is None or issubclass(kind.python, MediaRef):
        return _ref(kind.name, context, value)
    if is_pil_image(value):
        return value
    ref = _ref(kind.name, context, value)
    return None if kind.optional and not ref.is_set else python.as_pil(ref)


def _raw(kind: DataType, context: Any, value: Any) -> Any:
    if not (is_media(value) or is_pil_image(value)):
        return value
    ref = _ref(value["type"] if is_media(value) else "image", context, value)
    if kind.optional and not ref.is_set:
        return None
    return ref.to_bytes() if kind.name == "bytes" else ref.to_array() if kind.name == "ndarray" else ref.to_path()


def _ref(kind: str, context: Any, value: Any) -> MediaRef:
    if isinstance(value, MediaRef) and value.held:
        return value
    if isinstance(value, PurePath):
        return python.file_ref(kind, value)
    if not isinstance(value, dict | str):
        return python.ref_of(kind, value)
    fields = value if isinstance(value, dict) else {"uri": value}
    return admitted(kind, fields, _find_reach(context, value)) if MediaRef.holds_media(fields) else MEDIA[kind](fields)
