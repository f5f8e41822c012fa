"""Checking a value against a JSON Schema, in words from which a model can correct itself."""

import datetime
import functools
import json
import re
from collections.abc import Callable
from typing import Any

from .values import Json

_MOST_CHARACTERS = 300


def _refuse(address: str) -> Any:
    raise ValueError("a schema cannot refer to another document")


def _is_parsable(parse: Callable[[str], object], text: str) -> bool:
    try:
        parse(text)
    except ValueError:
        return False
    return True


# Unlike JSON Schema's own formats, and like pydantic, these take a time without an offset and a non-ASCII URL.
_FORMATS: dict[str, Callable[[str], bool]] = {
    "date-time": functools.partial(_is_parsable, datetime.datetime.fromisoformat),
    "time": functools.partial(_is_parsable, datetime.time.fromisoformat),
    "uri": lambda text: bool(re.match(r"[a-zA-Z][a-zA-Z\d+.-]*:\S", text)),
}


@functools.lru_cache(maxsize=256)
def _validator(schema: str) -> Any:
    import jsonschema_rs

    try:
        return jsonschema_rs.Draft202012Validator(
            json.loads(schema), formats=_FORMATS, validate_formats=True, retriever=_refuse
        )
    except jsonschema_rs.ValidationError as error:
        raise ValueError(_worded(error)) from None


def check_schema(schema: Any) -> None:
    """Raises TypeError or ValueError."""
    _validator(json.dumps(schema))


def fault_in(value: Any, schema: Json) -> str | None:
    # The library takes neither bytes, which count as an object here, nor half of a surrogate pair.
    plain = json.loads(json.dumps(value, ensure_ascii=False, default=lambda _: {}).encode(errors="replace"))
    error = next(_validator(json.dumps(schema)).iter_errors(plain), None)
    return None if error is None else _worded(error)


def argument_fault(arguments: Json, parameters: Json) -> str | None:
    return (fault := fault_in(arguments, parameters)) and f"Bad arguments {fault}"


def _worded(error: Any) -> str:
    # Of several allowed forms, the one that the value came closest to says most.
    while branches := [found[0] for found in getattr(error.kind, "context", None) or () if found]:
        error = max(branches, key=lambda one: (len(one.instance_path), one.schema_path[-1:] != ["type"]))
    place = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in error.instance_path)
    options, message = getattr(error.kind, "options", None), error.message
    if options:
        message = f"{json.dumps(error.instance)[:100]} is not one of {json.dumps(options, ensure_ascii=False)}"
    elif len(message) > _MOST_CHARACTERS:  # It starts with the value, and ends with the rule.
        message = f"{message[:100]}…{message[-100:]}"
    return f"at ${place}: {message[: 10 * _MOST_CHARACTERS]}"
