"""Exact digests of data, equal in every process. `function_dependencies` adds the code that the data refers to."""

import _thread
import annotationlib
import copyreg
import functools
import hashlib
import marshal
import os
import re
import sys
import threading
import typing
from collections.abc import Iterable, MappingView
from concurrent.futures import ThreadPoolExecutor
from pathlib import PurePath
from types import CellType, CodeType, FunctionType, MappingProxyType, MethodType, ModuleType
from typing import Any, NamedTuple

from ...core.errors import NodetoolError, summarize_error
from ...core.refs import ADDRESS, MediaRef, Ref
from ..isolation import FROZEN_BASES, SharedValue
from .file_dependencies import get_file_state
from .libraries import PACKAGE_NAME, is_installed

_SCALAR_TYPES = frozenset({str, int, float, bool, bytes, complex, type(None)})
_REFERENCE_TYPES = (FunctionType, type, ModuleType, functools._lru_cache_wrapper)
_STATELESS_TYPES = (_thread.LockType, _thread.RLock, ThreadPoolExecutor, type(os.environ))
"""They contain nothing that a result could depend on. Reads of `os.environ` are tracked while a call runs."""
_DATA_MODULES = re.compile(r"(builtins|collections|datetime|decimal|numpy(?!\.random)|pandas|pyarrow|uuid|zoneinfo)\b")
_BYTES_PER_UNIT = 256
_MARSHAL_VERSION = 2
"""It records neither interning nor shared references, so equal values give equal bytes."""
_FORWARD_REFERENCES = annotationlib.Format.FORWARDREF


class FingerprintError(NodetoolError):
    """A value has state that cannot be compared, such as an open connection. Callers prefix the value's name."""


class ValueDigest(NamedTuple):
    digest: bytes
    references: tuple[Any, ...]
    """The functions, classes and modules in the value. `digest` covers only their names."""
    size: int
    """The work that hashing took, in units of about one object."""
    is_data: bool
    """False if it contains an object that is shared between nodes, and so may change."""


def digest_value(value: Any, *, partial: bool = False) -> ValueDigest:
    """Raise `FingerprintError` for a member that cannot be compared. With `partial`, its `repr` stands for it."""
    if type(value) is SharedValue:
        if value.digest is None:
            value.digest = digest_value(value.original)
        return typing.cast(ValueDigest, value.digest)
    if type(value) is str and len(value) < _BYTES_PER_UNIT:
        return ValueDigest(hash_scalars(value), (), 1, True)
    hasher = _Hasher(partial)
    try:
        digest = hasher.digest(value)
    except FingerprintError:
        raise
    except Exception as error:  # Another thread may change it, or it may be nested too deeply.
        raise FingerprintError(f"cannot be read ({summarize_error(error)})") from None
    return ValueDigest(digest, tuple(hasher.references), hasher.size, hasher.is_data)


def fingerprint(value: Any) -> bytes:
    """Return the digest of a value. Raise `FingerprintError` if a member cannot be compared."""
    return digest_value(value).digest


def identify_value(value: Any) -> bytes:
    """Return a digest that never fails. It can name a journal, and cannot prove that two values are equal."""
    try:
        return fingerprint(value)
    except FingerprintError:
        return digest_value(value.original if type(value) is SharedValue else value, partial=True).digest


def hash_scalars(value: Any) -> bytes:
    """Return the digest of a scalar, or of a list of scalars."""
    return hash_bytes(marshal.dumps(value, _MARSHAL_VERSION))


def hash_bytes(content: bytes | memoryview) -> bytes:
    return hashlib.sha256(content).digest()[:16]


def get_qualified_name(reference: Any) -> str:
    if isinstance(reference, ModuleType):
        return reference.__name__
    return f"{reference.__module__}.{reference.__qualname__}"


class _Hasher:
    def __init__(self, partial: bool) -> None:
        self.references: list[Any] = []
        self.size, self.is_data = 0, True
        self._partial = partial
        self._reference_indexes: dict[int, int] = {}
        self._depths: dict[int, int] = {}
        # Each entry keeps its value alive, so that a temporary object's id is not reused.
        self._digests: dict[int, tuple[Any, bytes]] = {}

    def digest(self, value: Any) -> bytes:
        cls = type(value)
        if cls in _SCALAR_TYPES:
            return self._hash_flat(value)
        if (identity := id(value)) in self._digests:
            return self._digests[identity][1]
        if identity in self._depths:
            return self._hash_flat(("cycle", len(self._depths) - self._depths[identity]))
        self._depths[identity] = len(self._depths)
        try:
            digest = self._digest_object(value, FROZEN_BASES.get(cls, cls))
        except Exception:
            if not self._partial:
                raise
            digest = self._hash_flat(re.sub(r"0x[0-9a-fA-F]+", "", repr(value)))
        finally:
            del self._depths[identity]
        self._digests[identity] = value, digest
        return digest

    def _hash_flat(self, value: Any) -> bytes:
        content = marshal.dumps(value, _MARSHAL_VERSION)
        self.size += 1 + len(content) // _BYTES_PER_UNIT
        return hash_bytes(content)

    def _hash_members(self, label: str, members: Iterable[Any]) -> bytes:
        members = list(members)
        if _SCALAR_TYPES.issuperset(map(type, members)):
            return self._hash_flat((label, members))
        return self._hash_flat((label, b"".join(map(self.digest, members))))

    def _digest_object(self, value: Any, cls: type) -> bytes:
        if cls is list or cls is tuple:
            return self._hash_members(cls.__name__, value)
        if cls is dict or cls is MappingProxyType:
            return self._hash_members("dict", [*value, *value.values()])
        if isinstance(value, MappingView):
            return self._hash_members(cls.__name__, typing.cast(Iterable[Any], value))
        if cls is set or cls is frozenset:  # Their order differs between processes.
            return self._hash_members(cls.__name__, sorted(map(self.digest, value)))
        if isinstance(value, _REFERENCE_TYPES):
            if (index := self._reference_indexes.setdefault(id(value), len(self.references))) == len(self.references):
                self.references.append(value)
            return self._hash_flat(("reference", get_qualified_name(value), index))
        parts = self._describe_array(value) or _describe_table(value) or self._describe_object(value)
        return self._hash_members("object", parts)

    def _describe_array(self, value: Any) -> list[Any] | None:
        numpy = sys.modules.get("numpy")
        if numpy is None or type(value) is not numpy.ndarray:
            return None
        if value.dtype.hasobject:
            return [repr(value.dtype), value.shape, value.tolist()]
        self.size += value.nbytes // _BYTES_PER_UNIT
        content = numpy.ascontiguousarray(value).reshape(-1).view("u1").data if value.nbytes else b""
        return [repr(value.dtype), value.shape, hash_bytes(content)]

    def _describe_object(self, value: Any) -> list[Any]:
        cls = type(value)
        if isinstance(value, MediaRef) and value.held:  # The same before and after it is stored as an asset.
            return [
                cls,
                {key: field for key, field in value.fields.items() if key not in ADDRESS},
                value.held.identity(),
            ]
        if isinstance(value, _STATELESS_TYPES):
            return [cls]
        if (parts := _describe_code_object(value)) is not None:
            return [cls.__name__, *parts]
        if cls.__module__.startswith(f"{PACKAGE_NAME}.api."):
            raise FingerprintError(f"contains a {cls.__name__}, which cannot be compared")
        self.is_data &= isinstance(value, PurePath | Ref) or bool(_DATA_MODULES.match(cls.__module__))
        if isinstance(value, threading.local):
            return [cls, vars(value)]
        if cls is not object and not any(is_installed(base.__module__) for base in cls.__mro__[:-1]):
            return [cls, object.__getstate__(value)]  # Its own `__getstate__` may leave attributes out.
        try:
            reducer = copyreg.dispatch_table.get(cls)
            reduction = reducer(value) if reducer else value.__reduce_ex__(4)
        except Exception:
            raise FingerprintError(f"contains a {get_qualified_name(cls)}, which cannot be compared") from None
        if isinstance(reduction, str):
            return [getattr(value, "__module__", None), reduction]
        parts = [*reduction[:3], *(items and list(items) for items in reduction[3:5])]
        if cls.__module__.startswith("pyarrow._dataset"):  # It was given its paths earlier, and opens them natively.
            parts += [get_file_state(path) for path in reduction[1] if isinstance(path, str)]
        return parts


def _describe_code_object(value: Any) -> list[Any] | None:
    """Return the parts of an object that belongs to a function or class, and that pickle cannot reduce."""
    match value:
        case CodeType():
            signature = value.co_argcount, value.co_posonlyargcount, value.co_kwonlyargcount, value.co_flags
            names = value.co_names, value.co_varnames, value.co_freevars
            return [value.co_code, value.co_exceptiontable, signature, names, value.co_consts]
        case CellType():
            return [value.cell_contents]
        case MethodType():
            return [value.__func__, value.__self__]
        case property():
            return [value.fget, value.fset]
        case staticmethod() | classmethod():
            return [value.__func__]
        case functools.cached_property():
            return [value.func]
        case typing.TypeAliasType():
            return [value.__name__, annotationlib.call_evaluate_function(value.evaluate_value, _FORWARD_REFERENCES)]
        case typing.TypeVar() | typing.ParamSpec() | typing.TypeVarTuple():
            return [value.__name__]
        case annotationlib.ForwardRef():
            return [value.__forward_arg__]
    return None


def _describe_table(value: Any) -> list[Any] | None:
    """Return the values of a pandas object, whose pickle depends on its memory layout."""
    if (pandas := sys.modules.get("pandas")) is None:
        return None
    if isinstance(value, pandas.DataFrame):
        columns = [_describe_column(pandas, column) for _, column in value.items()]
        return [type(value), value.columns, value.index, value.attrs, columns]
    if isinstance(value, pandas.Series):
        return [type(value), value.name, value.index, value.attrs, _describe_column(pandas, value)]
    if isinstance(value, pandas.RangeIndex):
        return [value.name, value.start, value.stop, value.step]
    if isinstance(value, pandas.MultiIndex):
        return [list(value.names), list(value.levels), list(value.codes)]
    if isinstance(value, pandas.Index):
        return [value.name, getattr(value, "freqstr", None), _describe_column(pandas, value)]
    return None


def _describe_column(pandas: Any, column: Any) -> list[Any]:
    dtype = column.dtype
    if isinstance(dtype, pandas.CategoricalDtype):
        return [dtype.categories, dtype.ordered, column.array.codes]
    if isinstance(dtype, pandas.DatetimeTZDtype):
        return [repr(dtype), dtype.tz, column.array.tz_convert(None).to_numpy()]
    if isinstance(dtype, pandas.StringDtype):
        return [repr(dtype), column.to_numpy(object, na_value=None).tolist()]
    if isinstance(dtype, pandas.api.extensions.ExtensionDtype):
        return [repr(dtype), column.array]  # `to_numpy` would round nullable integers to floats.
    return [column.to_numpy()]
