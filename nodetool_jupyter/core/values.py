"""Python values as JSON."""

import base64
import dataclasses
import datetime
import decimal
import enum
import hashlib
import json
import math
import sys
import uuid
from collections import ChainMap
from collections.abc import Callable, Container, Mapping
from pathlib import PurePath
from typing import Any

from .refs import ImageRef

Json = dict[str, Any]

MAX_DEPTH = 100

_YEARS = range(1800, 2201)
_VALUE_COUNTS_NAMES = ("count", "proportion")
_MAX_JSON_INTEGER_BITS = 14_000  # Python's `json` reads and writes at most 4,300 digits.


def is_dataframe(value: object) -> bool:
    # Whoever holds a DataFrame has imported pandas, so we never need to.
    return "pandas" in sys.modules and isinstance(value, sys.modules["pandas"].DataFrame)


def is_series(value: object) -> bool:
    return "pandas" in sys.modules and isinstance(value, sys.modules["pandas"].Series)


def is_table(value: object) -> bool:
    """A DataFrame, or the ref that a file holds for one."""
    return is_dataframe(value) or (isinstance(value, dict) and value.get("type") == "dataframe")


def is_pil_image(value: object) -> bool:
    return "PIL.Image" in sys.modules and isinstance(value, getattr(sys.modules["PIL.Image"], "Image", ()))


def is_missing(value: object) -> bool:
    """None, or one of the ways in which pandas says so."""
    return (
        value is None or (isinstance(value, float) and value != value) or type(value).__name__ in ("NAType", "NaTType")
    )


def has_labels(data: Any) -> bool:
    """Whether the index of a DataFrame or Series is data, and not the row numbers that a filter or a sort leaves."""
    index = data.index
    if any(name is not None for name in index.names):
        return True
    if index.empty or index.dtype.kind not in "iu":
        return not index.empty
    # pandas does not record where unnamed integers came from, so the rest is convention.
    if index.hasnans or index.min() < 0 or (int(index.min()) in _YEARS and int(index.max()) in _YEARS):
        return True
    if is_dataframe(data):
        is_counts = len(data.columns) == 1 and str(data.columns[0]) in _VALUE_COUNTS_NAMES
        return is_counts and not index.equals(sys.modules["pandas"].RangeIndex(len(index)))
    if data.name is not None:  # A column of a table has that table's row numbers.
        return str(data.name) in _VALUE_COUNTS_NAMES
    return bool(index.is_unique and index.max() >= len(index))


def _label(key: Any) -> Any:
    if isinstance(key, tuple):
        return "_".join(str(_label(part)) for part in key if part != "")
    return key.isoformat() if isinstance(key, datetime.date) else key


def find_unused_name(name: Any, used_names: Container[Any], suffix: str) -> Any:
    while name in used_names:
        name = f"{name}{suffix}"
    return name


def labels_to_columns(data: Any) -> Any:
    """A DataFrame or Series as a DataFrame with flat column names, whose index of labels has become columns."""
    pandas = sys.modules["pandas"]
    frame = data.to_frame("value" if data.name is None else data.name) if is_series(data) else data
    # Inference would refuse a name with a lone surrogate.
    frame = frame.set_axis(pandas.Index([_label(name) for name in frame.columns], dtype=object), axis=1)
    index, frame = frame.index, frame.reset_index(drop=True)
    for level in reversed(range(index.nlevels) if has_labels(data) else ()):
        name, labels = _label(index.names[level]), pandas.Series(index.get_level_values(level))
        if name is None:
            name = "index" if index.nlevels == 1 and "index" not in frame.columns else f"level_{level}"
        if name not in frame.columns or not labels.equals(frame[name]):
            frame.insert(0, find_unused_name(name, frame.columns, "_index"), labels)
    return frame


def frame_records(frame: Any) -> list[Json]:
    """Rows as dicts. An index of labels becomes a column, and a column name of several levels is joined."""
    frame = labels_to_columns(frame)
    if not frame.columns.is_unique:
        raise ValueError("the DataFrame has two columns of one name")
    return list(frame.to_dict("records"))


def _series_values(series: Any) -> Any:
    if not has_labels(series):
        return series.tolist()
    values = {str(_label(key)): item for key, item in series.items()}
    if len(values) < len(series):
        raise ValueError("the Series repeats a label. Use .tolist() or .reset_index()")
    return values


def simplify(value: Any) -> Any:
    """One step from a notebook value towards JSON. Raises TypeError if it has no such form."""
    pandas = sys.modules.get("pandas")
    if pandas and (value is pandas.NA or value is pandas.NaT):
        return None
    if is_dataframe(value):
        return frame_records(value)
    if is_series(value):
        return _series_values(value)
    if pandas and isinstance(value, pandas.Period | pandas.Interval):
        return str(value)
    if is_pil_image(value):
        return ImageRef.of(value)
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, datetime.timedelta):
        return value.total_seconds()
    if isinstance(value, PurePath | uuid.UUID | decimal.Decimal):
        return str(value)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, set | frozenset):
        return sorted(value, key=repr)
    if isinstance(value, tuple | range):
        return list(value)
    if isinstance(value, str) and type(value) is not str:
        return "".join(value)
    if not isinstance(value, type):
        if hasattr(value, "__json__"):
            return value.__json__()
        if dataclasses.is_dataclass(value):
            return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        if hasattr(value, "model_dump"):
            return value.model_dump()
        if type(value).__module__ == "numpy" and value.dtype.kind in "Mm":
            # `tolist` gives bare nanosecond counts for these.
            value = value.astype(f"{value.dtype.kind}8[us]")
        if hasattr(value, "tolist"):
            return value.tolist()
    raise TypeError(f"a value of type {type(value).__name__} has no JSON form")


def to_json(
    value: Any, other: Callable[[Any], Any] = simplify, key: Callable[[Any], str] = str, _depth: int = 0
) -> Any:
    """A copy made of JSON's types alone. `other` converts the rest, NaN included, and `key` keys that are no text."""
    if _depth > MAX_DEPTH:
        raise ValueError(f"the value holds itself, or is nested more than {MAX_DEPTH} deep")
    kind = type(value)
    if value is None or kind in (str, int, bool) or (kind is float and math.isfinite(value)):
        return value
    if isinstance(value, dict):
        members = {k if isinstance(k, str) else key(k): to_json(v, other, key, _depth + 1) for k, v in value.items()}
        if len(members) < len(value):
            raise ValueError("two keys of a dict are the same as text")
        return members
    if isinstance(value, list):
        return [to_json(item, other, key, _depth + 1) for item in value]
    return to_json(other(value), other, key, _depth + 1)


def to_display_json(value: Any, _parents: tuple[int, ...] = ()) -> Any:
    """`to_json` for reports and finished results, which never raises: NaN is null and an opaque object is its `str`."""
    kind = type(value)
    if value is None or kind in (str, bool):
        return value
    if kind is int:
        return value if value.bit_length() <= _MAX_JSON_INTEGER_BITS else _describe_value(value)
    if kind is float:
        return value if math.isfinite(value) else None if math.isnan(value) else str(value)
    if id(value) in _parents:
        return "<circular reference>"
    if len(_parents) > MAX_DEPTH:
        return _describe_value(value)
    parents = (*_parents, id(value))
    if isinstance(value, dict):
        members: Json = {}
        for key, item in value.items():
            if not isinstance(key, str):  # 1 must not replace "1".
                key = find_unused_name(_describe_value(key), ChainMap(members, value), f" ({type(key).__name__})")
            members[key] = to_display_json(item, parents)
        return members
    if isinstance(value, list):
        return [to_display_json(item, parents) for item in value]
    if isinstance(value, bytes | bytearray):
        return {"type": "bytes", "base64": base64.b64encode(value).decode()}
    try:
        simplified = simplify(value)
    except Exception:  # It may have run the value's own `__json__`, `model_dump` or `tolist`.
        is_pandas = is_dataframe(value) or is_series(value)  # Its labels repeat, and its `str` omits rows.
        simplified = labels_to_columns(value).to_dict("split", index=False) if is_pandas else _describe_value(value)
    return to_display_json(simplified, parents)


def _describe_value(value: object) -> str:
    try:
        return str(decimal.Decimal(value) if type(value) is int else value)
    except Exception:
        return object.__repr__(value)


def same(left: Any, right: Any) -> bool:
    """Whether two JSON values would be saved alike. Unlike `==`, it tells 1 from True."""
    return left is right or json.dumps(left) == json.dumps(right)


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:16]


def nesting_exceeds(value: Any, limit: int) -> bool:
    level = [value]
    for _ in range(limit):
        level = [
            child
            for parent in level
            for child in (parent.values() if isinstance(parent, dict) else parent)
            if isinstance(child, dict | list)
        ]
    return bool(level)
