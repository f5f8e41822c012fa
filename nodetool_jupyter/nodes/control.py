"""Branches, loops, variables, and the nodes that start a stream."""

import builtins
from collections.abc import Iterator
from typing import Annotated, Any, TypedDict

from ..core.errors import NodetoolError
from ..core.types import BOOL
from ..core.values import is_missing
from ..core.wording import brief, suggest
from ..engine.tasks import Failed
from ..graph.nodetypes import NOTHING, Habits, NodeContext
from .signatures import Extra, Family, Final, Flags, Setting

TYPES = Family("Control")

_FEEDBACK = Flags(feedback=True)


class _Branches(TypedDict, total=False):
    if_true: Any
    if_false: Any


@TYPES("nodetool.control.If")
def _if(condition: bool = False, value: Any = None) -> _Branches:
    """Sends its value on one of two outputs. The nodes below the other are skipped."""
    return {"if_true": value} if condition and not is_missing(condition) else {"if_false": value}


class _Cases(TypedDict, total=False):
    matched: Any
    default: Any
    index: Extra[int]


@TYPES("nodetool.control.Switch")
def _switch(value: Any = "", cases: Setting[list[Any]] = [], input: Any = None) -> _Cases:
    """Sends `input` on `matched` if `value` equals one of the cases, and otherwise on `default`."""
    for index, case in enumerate(cases):
        if case == value and isinstance(case, bool) == (type(value).__name__ == "bool"):
            return {"matched": input, "index": index}
    return {"default": input, "index": -1}


class _Caught(TypedDict):
    output: Any
    error: Extra[str]
    has_error: Extra[bool]


@TYPES("nodetool.control.TryCatch", habits=Habits(takes_failures=True))
def _try_catch(value: Any = None, fallback: Any = None) -> _Caught:
    """Gives the fallback in place of null, or of an item that failed in a run with keep_going."""
    if value is None or isinstance(value, Failed):
        return {"output": fallback, "error": str(value or "The value is null."), "has_error": True}
    return {"output": value, "error": "", "has_error": False}


class Indexed(TypedDict):
    output: Any
    index: Extra[int]


def numbered(context: NodeContext, items: Any) -> Iterator[Indexed]:
    if not hasattr(items, "__iter__"):
        raise NodetoolError(f"It takes a list, not {brief(items)}.")
    context.expected = len(items) if hasattr(items, "__len__") else None
    return ({"output": item, "index": index} for index, item in enumerate(items))


@TYPES("nodetool.control.ForEach")
def _for_each(context: NodeContext, /, input_list: list[Any] = [], limit: Setting[int] = -1) -> Iterator[Indexed]:
    """Sends the items of a list, or the rows of a DataFrame, one at a time. A limit of -1 sends all."""
    return numbered(context, input_list if limit < 0 else input_list[:limit])


@TYPES("nodetool.control.Collection")
def _collection(context: NodeContext, /, items: list[Any] = []) -> Iterator[Indexed]:
    """Sends its items one at a time."""
    return numbered(context, items)


@TYPES("nodetool.control.RepeatCount", summary="count")
def _repeat_count(context: NodeContext, /, count: int = 1) -> Iterator[Indexed]:
    """Sends the numbers from 0 to count - 1."""
    return numbered(context, range(count))


class _Round(TypedDict, total=False):
    value: Any
    index: Extra[int]
    done: Final[Any]


@TYPES("nodetool.control.Loop")
def _loop(
    context: NodeContext,
    /,
    initial: Any = None,
    next: Annotated[Any, _FEEDBACK] = None,
    condition: Annotated[Any, _FEEDBACK, Flags(type=BOOL)] = True,
    max_iterations: Setting[int] = 10,
) -> Iterator[_Round]:
    """Sends `value` round a body that feeds `next`, while `condition` holds. `done` gives the last value."""
    value, rounds = initial, zip(next, condition, strict=False)
    for index in range(max(1, max_iterations)):
        yield {"value": value, "index": index}
        # A body that sends nothing back, as an If may, ends the loop.
        following, again = builtins.next(rounds, (NOTHING, False))
        if following is not NOTHING and ("next" in context.wired or following is not None):
            value = following
        if following is NOTHING or again is NOTHING or not again:
            break
    else:
        context.note(f"stopped at max_iterations, {max_iterations}.")
    yield {"done": value}


def _variables(context: NodeContext) -> dict[str, Any]:
    if context.surroundings is None:
        raise NodetoolError("Variables exist only in a workflow's run.")
    variables: dict[str, Any] = context.surroundings.variables
    return variables


@TYPES("nodetool.variable.SetVariable", habits=Habits(replayable=False), summary="name")
def _set_variable(context: NodeContext, /, name: Setting[str] = "", value: Any = None) -> Any:
    """Stores a value under a name for this run, and passes it on."""
    values = _variables(context).setdefault(name, {})
    # By item, because a stream may be well ahead of the node that reads it.
    values[context.tag] = values[None] = value
    return value


@TYPES("nodetool.variable.GetVariable", summary="name")
def _get_variable(context: NodeContext, /, name: Setting[str] = "", trigger: Any = None) -> Any:
    """Gives a stored value. Wire `trigger` from below the node that stores it, so that it runs after it."""
    variables = _variables(context)
    if name not in variables:
        known = suggest(name, variables, "variables so far")
        raise NodetoolError(f"{name!r} is not set yet. Wire `trigger` from the SetVariable node. {known}")
    values, tag = variables[name], context.tag
    return values[next((tag[:n] for n in range(len(tag), -1, -1) if tag[:n] in values), None)]
