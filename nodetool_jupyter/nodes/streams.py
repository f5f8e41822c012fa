"""Nodes that filter, gather and join streams. A filter keeps each item's identity, so pairing still holds."""

import contextlib
import itertools
from collections import deque
from collections.abc import Iterator
from typing import Annotated, Any, TypedDict, cast

from ..core.errors import NodetoolError
from ..core.values import is_table
from ..core.wording import brief
from ..engine.tasks import Task
from ..graph.document import Node
from ..graph.nodetypes import NOTHING, Finding, Habits, NodeContext
from ..graph.rules import table_problem
from ..sandbox.access import Access
from ..sandbox.analysis import analyze
from ..sandbox.checks import body_issues
from ..sandbox.limits import Limits
from ..sandbox.session import Session
from .control import Indexed
from .signatures import Extra, Family, Fixed, Flags, Setting
from .templates import as_text

TYPES = Family("Streams")

_KEEPS_FAILURES = Habits(takes_failures=True)
_NO_ITEMS: Any = None
_MOST_TAP_LINES = 1000

_Item = Annotated[Any, Flags(takes_items=True)]


def _check_item(context: NodeContext, port_name: str, item: Any) -> Any:
    """Refuses a single table whose type validation could not know. A table that is an item of a stream passes."""
    if is_table(item) and port_name in context.wired:
        feeds = cast(Task, context).step.feeds
        if any(feed.port.name == port_name and not feed.depth for feed in feeds):
            problem = table_problem(context.node.id, port_name)
            raise NodetoolError(f"{problem.message} {problem.fix}")
    return item


def _check_items(context: NodeContext, port_name: str, items: Iterator[Any]) -> Iterator[Any]:
    return (_check_item(context, port_name, item) for item in items)


class _Memory(dict[str, Any]):
    """What a node remembers of the stream so far. A nested stream starts afresh for each outer item."""

    group: object = None
    session: Session | None = None

    @classmethod
    def of(cls, context: NodeContext) -> _Memory:
        memory: _Memory = context.held or cls()
        if memory.group != context.tag[:-1]:
            memory.clear()
        context.held, memory.group = memory, context.tag[:-1]
        return memory

    def __bool__(self) -> bool:
        return True

    def close(self) -> None:
        if self.session:
            self.session.close()


@TYPES("nodetool.control.Collect", habits=_KEEPS_FAILURES)
def _collect(input_item: Iterator[Any] = _NO_ITEMS) -> list[Any]:
    """Gathers a stream into one list. A nested stream gives one list for each outer item."""
    return list(input_item)


@TYPES("nodetool.control.Count")
def _count(context: NodeContext, /, input_item: Iterator[_Item] = _NO_ITEMS) -> int:
    """The number of items in a stream."""
    return sum(1 for _ in _check_items(context, "input_item", input_item))


class _Maybe(TypedDict, total=False):
    output: Any


@TYPES("nodetool.control.Last")
def _last(context: NodeContext, /, input_item: Iterator[_Item] = _NO_ITEMS) -> _Maybe:
    """The final item of a stream. An empty stream gives nothing."""
    return {"output": (deque(_check_items(context, "input_item", input_item), maxlen=1) or [NOTHING])[0]}


@TYPES("nodetool.control.Chunk", habits=_KEEPS_FAILURES)
def _chunk(
    context: NodeContext, /, input_item: Iterator[_Item] = _NO_ITEMS, size: Setting[int] = 10
) -> Iterator[Indexed]:
    """Sends lists of `size` items. The last may be shorter."""
    if size < 1:
        raise NodetoolError(f"size must be 1 or more, not {size}.")
    input_item = _check_items(context, "input_item", input_item)
    for index, items in enumerate(iter(lambda: list(itertools.islice(input_item, size)), [])):
        yield {"output": items, "index": index}


def _body(predicate: object) -> str:
    return f'const item = inputs.item; await output("holds", Boolean({predicate or "false"}\n));'


def _check_predicate(node: Node, wired: set[str]) -> Iterator[Finding]:
    for issue in body_issues(analyze(_body(node.properties.get("predicate"))), {"item"}, None):
        if issue.severity == "error":
            yield Finding("error", issue.code, "predicate", issue.message, "Write one expression over `item`.")


async def _holds(context: NodeContext, predicate: str, item: Any) -> bool:
    _check_item(context, "input_item", item)
    memory = _Memory.of(context)
    memory.session = memory.session or Session(_body(predicate), outputs=["holds"], limits=Limits(), access=Access())
    async with contextlib.aclosing(memory.session.call({"item": item}, context)) as sent:
        return any([value async for _, value, _ in sent])


_JUDGES = {"check": _check_predicate, "summary": "predicate", "habits": Habits(effects=frozenset({"code"}))}


@TYPES("nodetool.control.FilterCode", title="Filter", **_JUDGES)
async def _filter(context: NodeContext, /, input_item: _Item = None, predicate: Fixed[str] = "true") -> _Maybe:
    """Keeps the items for which a JavaScript expression over `item` is true, such as item.length > 10."""
    return {"output": input_item} if await _holds(context, predicate, input_item) else {}


@TYPES("nodetool.control.DropWhile", **_JUDGES)
async def _drop_while(context: NodeContext, /, input_item: _Item = None, predicate: Fixed[str] = "false") -> _Maybe:
    """Drops items until a JavaScript expression over `item` is first false, and keeps all from there on."""
    memory = _Memory.of(context)
    memory["open"] = memory.get("open") or not await _holds(context, predicate, input_item)
    return {"output": input_item} if memory["open"] else {}


class _Taken(TypedDict, total=False):
    output: Any
    index: Extra[int]


@TYPES("nodetool.control.Take", summary="n")
def _take(context: NodeContext, /, input_item: _Item = None, n: Setting[int] = 1) -> _Taken:
    """Keeps the first n items. The stream is then stopped, unless another node reads it."""
    _check_item(context, "input_item", input_item)
    memory = _Memory.of(context)
    index = memory["index"] = memory.get("index", -1) + 1
    context.enough = index + 1 >= n and len(context.tag) == 1
    return {"output": input_item, "index": index} if index < n else {}


@TYPES("nodetool.control.Tap", summary="label")
def _tap(context: NodeContext, /, input_item: Any = None, label: Setting[str] = "tap") -> Any:
    """Logs each item, up to 1,000, and passes it on."""
    context.held = (context.held or 0) + 1
    if context.held <= _MOST_TAP_LINES + 1:
        context.log(f"{label}: {brief(input_item) if context.held <= _MOST_TAP_LINES else 'and more'}")
    return input_item


@TYPES("nodetool.text.Collect", title="Text so far", category="Text")
def _text_so_far(context: NodeContext, /, input_item: Any = "", separator: Setting[str] = "") -> str:
    """After each item of a stream, sends all its text so far."""
    memory = _Memory.of(context)
    text: str = memory["text"] + separator + as_text(input_item) if "text" in memory else as_text(input_item)
    memory["text"] = text
    return text


class _Pair(TypedDict, total=False):
    left: Any
    right: Any
    index: Extra[int]


@TYPES("nodetool.control.Zip", habits=_KEEPS_FAILURES)
def _zip(
    context: NodeContext,
    /,
    left: Iterator[_Item] = _NO_ITEMS,
    right: Iterator[_Item] = _NO_ITEMS,
    max_unmatched_pairs: Setting[int] = 1024,
) -> Iterator[_Pair]:
    """Pairs the items of two unrelated streams by position, until the shorter ends."""
    left, right = _check_items(context, "left", left), _check_items(context, "right", right)
    for index, (first, second) in enumerate(itertools.zip_longest(left, right, fillvalue=NOTHING)):
        if first is NOTHING or second is NOTHING:
            context.note(
                f"{'left' if second is NOTHING else 'right'} had more than the {index:,} items that were paired."
            )
            return
        yield {"left": first, "right": second, "index": index}


@TYPES("nodetool.control.Cross", habits=_KEEPS_FAILURES)
def _cross(
    context: NodeContext,
    /,
    left: Iterator[_Item] = _NO_ITEMS,
    right: Iterator[_Item] = _NO_ITEMS,
    max_output_count: Setting[int] = 1024,
) -> Iterator[_Pair]:
    """Sends every combination of the items of two streams. With more than max_output_count, it sends none and fails."""
    left, right = _check_items(context, "left", left), _check_items(context, "right", right)
    firsts, seconds = (list(itertools.islice(side, max_output_count + 1)) for side in (left, right))
    if len(firsts) * len(seconds) > max_output_count:
        raise NodetoolError(f"There are more than {max_output_count:,} combinations. Raise max_output_count.")
    for index, (first, second) in enumerate(itertools.product(firsts, seconds)):
        yield {"left": first, "right": second, "index": index}
