"""Values across the boundary, as JSON. See js/src/guest/values.ts for the other side."""

import base64
import contextlib
import json
import math
from collections.abc import Callable
from decimal import Decimal
from typing import Any

import orjson

from ..core.refs import ImageRef, MediaRef
from ..core.values import MAX_DEPTH, Json, is_pil_image, simplify, to_json

_MARK = "\0nt"
_ESCAPED_MARK = rb'"\u0000nt"'
_MAX_SAFE_INTEGER = 2**53 - 1
_STRICTLY = orjson.OPT_STRICT_INTEGER | orjson.OPT_PASSTHROUGH_DATACLASS | orjson.OPT_PASSTHROUGH_DATETIME
_STRICTLY |= orjson.OPT_PASSTHROUGH_SUBCLASS


def encode(value: Any, lend: Callable[[MediaRef], Json] = dict) -> bytes:
    """Raises TypeError or ValueError for a value that cannot cross."""
    with contextlib.suppress(TypeError):  # The careful way below converts it, or says what is wrong.
        text = orjson.dumps(value, _other_than_media, _STRICTLY)
        # orjson writes NaN as null, which is right, and infinity too, which is not.
        if b"null" not in text or "Infinity" not in json.dumps(value, default=_other):
            return text
    return json.dumps(_with_big_integers(to_json(_lent(value, lend), _other))).encode()


def _other_than_media(value: Any) -> Any:
    if isinstance(value, MediaRef) or is_pil_image(value):
        raise TypeError
    return _other(value)


def _lent(value: Any, lend: Callable[[MediaRef], Json], depth: int = 0) -> Any:
    if isinstance(value, MediaRef) or is_pil_image(value):
        return lend(value if isinstance(value, MediaRef) else ImageRef.of(value))
    if isinstance(value, dict) and depth < MAX_DEPTH:
        return {key: _lent(item, lend, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple) and depth < MAX_DEPTH:
        return [_lent(item, lend, depth + 1) for item in value]
    return value


def _other(value: Any) -> Any:
    if isinstance(value, bytes | bytearray | memoryview):
        return {_MARK: ["bytes", base64.b64encode(value).decode()]}
    if type(value) is float:
        # NaN is how pandas says "missing".
        return None if math.isnan(value) else {_MARK: ["float", "Infinity" if value > 0 else "-Infinity"]}
    if isinstance(value, Decimal):
        return _convert_decimal(value)
    return simplify(value)


def _convert_decimal(value: Decimal) -> float | int | Json | None:
    """A number that JavaScript prints with the same value. As text, `+` would concatenate two amounts."""
    number = math.nan if value.is_nan() else float(value)
    if not value.is_finite():
        return None if value.is_nan() else _other(number)
    if math.isfinite(number) and value == value.to_integral_value():
        return int(value)
    if Decimal(repr(number)) == value:
        return number
    fix = "Round it, or pass str(value) and use the decimal pack"
    raise ValueError(f"the Decimal {value} has more digits than a JavaScript number holds. {fix}")


def _with_big_integers(value: Any) -> Any:
    if type(value) is dict:
        return {key: _with_big_integers(item) for key, item in value.items()}
    if type(value) is list:
        return [_with_big_integers(item) for item in value]
    if type(value) is int and abs(value) > _MAX_SAFE_INTEGER:
        return {_MARK: ["int", str(value)]}
    return value


def decode(text: bytes) -> Any:
    if _ESCAPED_MARK not in text:
        with contextlib.suppress(ValueError):  # orjson refuses a lone surrogate.
            return orjson.loads(text)
    return json.loads(text, object_hook=_revive)


def _revive(record: Json) -> Any:
    match record.get(_MARK):
        case ["bytes", str(text)]:
            return base64.b64decode(text)
        case ["int", str(text)]:
            return int(text)
        case ["float", str(text)]:
            return float(text)
    return record


def as_bytes(data: object) -> bytes:
    """Text or bytes from the guest."""
    if isinstance(data, str):
        return data.encode("utf-16", "surrogatepass").decode("utf-16", "replace").encode()
    if isinstance(data, bytes):
        return data
    raise TypeError(f"it takes text or a Uint8Array, not {'null' if data is None else type(data).__name__}")
