"""Keeps one node's mutation of plain data from every other node, row and run.

User code gets copies of DataFrames, arrays and containers. A large container that many calls share is frozen once
instead, so a call's cost does not grow with its size. Every other object, such as a model or a connection, is shared.
"""

import collections
import contextlib
import copy
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from functools import cached_property
from typing import Any, NoReturn

from ..core.errors import NodetoolError
from ..core.values import is_pil_image

SCALAR_TYPES = frozenset({int, float, str, bool, bytes, type(None)})

MAX_COPIED_ITEMS = 1000
"""A shared value with more members than this, at any depth, is read-only."""

_ARRAY_BYTES_PER_ITEM = 1024


class SharedValueError(NodetoolError, TypeError):
    """A function tried to change a large value that other calls use too."""


def _refuse_write(self: Any, *arguments: Any, **keywords: Any) -> NoReturn:
    raise SharedValueError(
        f"This {type(self).__mro__[-2].__name__} is read-only: it is part of a value with over {MAX_COPIED_ITEMS:,} "
        "items that other rows or items share. Change a copy: value.copy(), or copy.deepcopy(value) for its members."
    )


class FrozenList(list[Any]):
    append = extend = insert = remove = pop = clear = sort = reverse = _refuse_write
    __setitem__ = __delitem__ = __iadd__ = __imul__ = _refuse_write

    def __reduce_ex__(self, protocol: object) -> Any:
        return list, (), None, iter(self)


class FrozenDict(dict[Any, Any]):
    pop = popitem = clear = update = setdefault = __setitem__ = __delitem__ = __ior__ = _refuse_write

    def __reduce_ex__(self, protocol: object) -> Any:
        return dict, (), None, None, iter(self.items())


class FrozenDefaultDict(FrozenDict):
    """A missing key gives the default, and is not stored."""

    default_factory: Callable[[], Any] | None = None

    def __missing__(self, key: Any) -> Any:
        if self.default_factory is None:
            raise KeyError(key)
        return _Copier(freezes=True).copy(self.default_factory())

    def copy(self) -> dict[Any, Any]:
        return collections.defaultdict(self.default_factory, self)

    def __reduce_ex__(self, protocol: object) -> Any:
        return collections.defaultdict, (self.default_factory,), None, None, iter(self.items())


class FrozenCounter(FrozenDict, collections.Counter[Any]):
    __init__ = dict.__init__
    subtract = __iadd__ = __isub__ = __iand__ = _refuse_write

    def copy(self) -> Any:
        return collections.Counter(dict(self))

    def __reduce_ex__(self, protocol: object) -> Any:
        return collections.Counter, (dict(self),)


class FrozenSet(set[Any]):
    add = discard = remove = pop = clear = update = _refuse_write
    difference_update = intersection_update = symmetric_difference_update = _refuse_write
    __ior__ = __iand__ = __isub__ = __ixor__ = _refuse_write

    def copy(self) -> set[Any]:
        return set(self)

    def __reduce_ex__(self, protocol: object) -> Any:
        return set, (list(self),)

    def __repr__(self) -> str:
        return repr(set(self))


FROZEN_BASES: dict[type, type] = {FrozenList: list, FrozenDict: dict, FrozenSet: set}
_FROZEN_DICT_TYPES: dict[type, Any] = {collections.defaultdict: FrozenDefaultDict, collections.Counter: FrozenCounter}


class SharedValue:
    """A value that many calls receive. It is frozen and hashed at most once."""

    def __init__(self, original: Any) -> None:
        self.original = original
        self.digest: Any = None

    @cached_property
    def frozen(self) -> tuple[Any, bool] | None:
        """Its read-only form and whether that can be handed out as it is, or None if it is small enough to copy."""
        if not is_large(self.original):
            return None
        copier = _Copier(freezes=True)
        return copier.copy(self.original), not copier.has_unfrozen_members

    def get(self) -> Any:
        """Return a value through which the caller cannot change the original."""
        if self.frozen is None:
            return copy_value(self.original)
        value, is_immutable = self.frozen
        if _is_table(value):
            return value.copy(deep=False)
        return value if is_immutable else _Copier(freezes=True, refreshes_tables=True).copy(value)


def copy_value(value: Any, shared: Mapping[int, SharedValue] | None = None) -> Any:
    """Return a value whose plain data is not shared with `value`, except where it is read-only.

    `shared` has the members, by id, that are frozen once in place of being copied.
    """
    if type(value) in SCALAR_TYPES:
        return value
    if type(value) is SharedValue:
        return value.get()
    return _Copier(shared=shared).copy(value)


def copy_result(result: Any) -> Any:
    """A large result is left as it is: it is new, or else a constant that costs too much to copy for each call."""
    return result if type(result) in SCALAR_TYPES or is_large(result) else _Copier().copy(result)


async def copy_awaited_result(result: Awaitable[Any]) -> Any:
    return copy_result(await result)


def copy_items(items: Any) -> Iterator[Any]:
    """A generator may refill the list or the array that it has just yielded."""
    with contextlib.closing(items) if hasattr(items, "close") else contextlib.nullcontext():
        yield from map(copy_value, items)


async def copy_async_items(items: Any) -> AsyncIterator[Any]:
    async with contextlib.aclosing(items):
        async for item in items:
            yield copy_value(item)


def is_large(value: Any) -> bool:
    """Return whether a value has over `MAX_COPIED_ITEMS` members. Takes time in proportion to that limit at most."""
    pending, count = [value], 0
    while pending and count <= MAX_COPIED_ITEMS:
        member = pending.pop()
        if isinstance(member, list | tuple | set | dict | collections.deque):
            count += len(member)
            if count <= MAX_COPIED_ITEMS:
                pending += dict.values(member) if isinstance(member, dict) else member
        elif _is_table(member):
            count += len(member)
        elif _is_array(member):
            count += member.size if member.dtype.hasobject else member.nbytes // _ARRAY_BYTES_PER_ITEM
    return count > MAX_COPIED_ITEMS


def _is_table(value: Any) -> bool:
    pandas = sys.modules.get("pandas")
    return bool(pandas and isinstance(value, (pandas.DataFrame, pandas.Series)))


def _is_array(value: Any) -> bool:
    numpy = sys.modules.get("numpy")
    # A memory map stands for a file, which may not fit in memory.
    return bool(numpy and isinstance(value, numpy.ndarray) and not isinstance(value, numpy.memmap))


class _Copier:
    def __init__(
        self, *, freezes: bool = False, refreshes_tables: bool = False, shared: Mapping[int, SharedValue] | None = None
    ) -> None:
        self.has_unfrozen_members = False
        """Whether a frozen result contains a table or another type that has no read-only form."""
        self._freezes, self._refreshes_tables, self._shared = freezes, refreshes_tables, shared
        self._copies: dict[int, Any] = {}

    def copy(self, value: Any) -> Any:
        cls = type(value)
        if cls in SCALAR_TYPES:
            return value
        if id(value) in self._copies:
            return self._copies[id(value)]
        if self._shared and id(value) in self._shared:
            return self._shared[id(value)].get()
        if isinstance(value, FrozenList | FrozenDict | FrozenSet):
            if not (self._refreshes_tables and getattr(value, "has_unfrozen_members", False)):
                return value
        elif cls is not list and cls is not dict:
            self._copies[id(value)] = result = self._copy_other(value)
            return result
        return self._copy_container(value)

    def _copy_container(self, value: Any) -> Any:
        """Copy a list or a dict. The copy is registered before its members, which may refer back to it."""
        is_list = isinstance(value, list)
        result: Any
        if not self._freezes:
            result = copy.copy(value)
        elif is_list:
            result = FrozenList(value)
        else:
            result = _FROZEN_DICT_TYPES.get(type(value), FrozenDict if type(value) is dict else type(value))(value)
            if isinstance(result, FrozenDefaultDict):
                result.default_factory = value.default_factory
        self._copies[id(value)] = result
        if SCALAR_TYPES.issuperset(map(type, value if is_list else dict.values(value))):
            return result
        outer_flag, self.has_unfrozen_members = self.has_unfrozen_members, False
        set_item: Any = list.__setitem__ if is_list else dict.__setitem__
        for key, member in enumerate(value) if is_list else dict.items(value):
            if type(member) not in SCALAR_TYPES:
                set_item(result, key, self.copy(member))
        if self._freezes and self.has_unfrozen_members:
            result.has_unfrozen_members = True
        self.has_unfrozen_members |= outer_flag
        return result

    def _copy_other(self, value: Any) -> Any:
        cls = type(value)
        if isinstance(value, tuple):
            if SCALAR_TYPES.issuperset(map(type, value)) or not (cls is tuple or hasattr(cls, "_make")):
                return value
            return getattr(cls, "_make", tuple)(map(self.copy, value))
        if cls is set:
            return FrozenSet(value) if self._freezes else set(value)
        if _is_array(value):
            return self._copy_array(value)
        if self._freezes and cls in _FROZEN_DICT_TYPES:
            return self._copy_container(value)
        if _is_table(value):
            result = value.copy(deep=False) if self._refreshes_tables else self._copy_table(value)
        elif isinstance(value, list | dict):
            result = _Copier()._copy_container(value)
        elif cls is collections.deque:
            result = collections.deque(map(self.copy, value), value.maxlen)
        elif cls is bytearray or is_pil_image(value):
            result = copy.copy(value) if cls is bytearray else _copy_image(value)
        else:
            return value
        self.has_unfrozen_members = True
        return result

    def _copy_array(self, array: Any) -> Any:
        if not array.flags.writeable and not array.dtype.hasobject:
            return array
        result = array.view() if self._freezes and not array.dtype.hasobject else array.copy(order="K")
        if array.dtype == object and not SCALAR_TYPES.issuperset(map(type, array.flat)):
            for index, cell in enumerate(array.flat):
                result.flat[index : index + 1] = _to_cell(self.copy(cell))
        result.flags.writeable = not self._freezes
        return result

    def _copy_table(self, table: Any) -> Any:
        """pandas copies a column when one holder writes to it, but never the objects in its cells."""
        if table.ndim == 1:
            cells = self._copy_cells(table)
            return table.copy(deep=False) if cells is None else cells
        result = table.copy(deep=False)
        for index, dtype in enumerate(table.dtypes):
            if dtype == "object" and (cells := self._copy_cells(table.iloc[:, index])) is not None:
                result.isetitem(index, cells)
        return result

    def _copy_cells(self, column: Any) -> Any:
        """Return a Series with copied cells, or None if its cells need no copy."""
        if column.dtype != "object" or SCALAR_TYPES.issuperset(map(type, cells := column.to_numpy())):
            return None
        copies = sys.modules["numpy"].fromiter(map(self.copy, cells), object, len(cells))
        result = type(column)(copies, index=column.index, name=column.name, dtype=object, copy=False)
        result.attrs = column.attrs
        return result


def _to_cell(value: Any) -> Any:
    """Wrap a value so that numpy assigns it as one cell, also if it is a sequence."""
    return sys.modules["numpy"].fromiter([value], object, 1)


def _copy_image(image: Any) -> Any:
    if getattr(image, "n_frames", 1) > 1:  # A copy would keep only the current frame.
        return image
    result = image.copy()
    result.format = image.format
    return result
