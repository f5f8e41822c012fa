"""Media on its way out of the user's function. It is taken at once, because the next call may overwrite it."""

import contextlib
from collections.abc import AsyncIterator, Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

from ..core.refs import MediaRef
from ..core.values import Json, is_pil_image
from ..graph.nodetypes import Port
from ..graph.topology import reached_from
from ..media.taking import mapped, taken, taken_ref
from .intake import takes_media

if TYPE_CHECKING:
    from .plan import Step

Take = Callable[[Json, Any], Any]
"""Gets a call's arguments, and what it returned or yielded."""


def with_media_taken(steps: list[Step]) -> list[Step]:
    """Only a function that hints at a ref, or whose result may reach a media port, pays for this."""

    def handed_on(position: int) -> Iterator[int]:
        step = steps[position]
        passing = ("ndarray",) if step.kind.own_defaults else ("any", "list", "dict", "union")
        return (index for feed in step.feeds if feed.port.type.name in passing for index, _ in feed.sources)

    feeds = (feed for step in steps for feed in step.feeds if step.kind.open_media or _reads_media(feed.port))
    feeding = reached_from((index for feed in feeds for index, _ in feed.sources), handed_on)
    return [_taking(step, at in feeding) if step.kind.own_defaults else step for at, step in enumerate(steps)]


def _reads_media(port: Port) -> bool:
    return takes_media(port.type) and not (port.type.is_raw_media or port.type.item.is_raw_media)


def _taking(step: Step, feeds_media: bool) -> Step:
    hints = {name: port.type.python for name, port in step.all_outputs.items()}
    refs = {name: hint for name, hint in hints.items() if hint and issubclass(hint, MediaRef)}
    if not (feeds_media or any(map(_reads_media, step.all_outputs.values()))):
        return step
    take = partial(_take, taken if feeds_media or step.yields else taken_ref, refs, list(hints) * step.by_handle)
    call = (_async_items if step.yields else _awaited) if step.is_async else _items if step.yields else _result
    # In a worker too, the file is taken before the next call there.
    remote = step.habits.remote and partial(call, step.habits.remote, take)
    habits = replace(step.habits, remote=remote)
    return replace(step, function=partial(call, step.function, take), habits=habits, gives_media=feeds_media)


def _take(take: Callable[[Any], Any], refs: Json, handles: list[str], arguments: Json, result: Any) -> Any:
    if not handles:
        result = _as_ref(refs.get("output"), result)
    elif isinstance(result, dict):
        result = {name: _as_ref(refs.get(name), value) for name, value in result.items()}
    elif isinstance(result, tuple) and len(result) == len(handles):
        result = tuple(_as_ref(refs.get(name), value) for name, value in zip(handles, result, strict=True))
    passed_on = {id(value) for value in arguments.values() if isinstance(value, MediaRef)}
    return mapped(result, lambda value: value if id(value) in passed_on else take(value))


def _as_ref(hint: type[MediaRef] | None, value: Any) -> Any:
    is_raw = isinstance(value, PurePath | bytes) or is_pil_image(value) or hasattr(value, "__array__")
    return hint.of(value) if hint and is_raw else value


def _result(function: Callable[..., Any], take: Take, /, **arguments: Any) -> Any:
    return take(arguments, function(**arguments))


async def _awaited(function: Callable[..., Any], take: Take, /, **arguments: Any) -> Any:
    return take(arguments, await function(**arguments))


def _items(function: Callable[..., Any], take: Take, /, **arguments: Any) -> Iterator[Any]:
    items = function(**arguments)
    with contextlib.closing(items) if hasattr(items, "close") else contextlib.nullcontext():
        for item in items:
            yield take(arguments, item)


async def _async_items(function: Callable[..., Any], take: Take, /, **arguments: Any) -> AsyncIterator[Any]:
    async with contextlib.aclosing(function(**arguments)) as items:
        async for item in items:
            yield take(arguments, item)
