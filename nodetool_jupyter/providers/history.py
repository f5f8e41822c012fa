"""A conversation as one model may be given it."""

import re
from collections.abc import Sequence
from dataclasses import replace

from ..core.values import digest
from .messages import Entry, ToolResult, Turn


def wire_name(name: str) -> str:
    """Vendors allow 64 letters, digits, underscores and hyphens. No two names get the same one."""
    encoded = name.replace(".", "__")
    if re.fullmatch(r"[A-Za-z0-9_-]{1,64}", encoded) and encoded.replace("__", ".") == name:
        return encoded
    return f"{re.sub(r'[^A-Za-z0-9_-]', '_', encoded)[:55]}_{digest(name)[:8]}"


def for_author(entries: Sequence[Entry], author: tuple[str, ...]) -> list[Entry]:
    """Its own turns stay as received. Of another's it gets text and calls, with ids that every vendor takes."""
    given: list[Entry] = []
    ids: dict[str, str] = {}
    for place, entry in enumerate(entries):
        if isinstance(entry, Turn):
            ids = {}
            if entry.author != author:
                calls = [replace(call, id=digest([place, n])[:9]) for n, call in enumerate(entry.tool_calls)]
                ids = {old.id: new.id for old, new in zip(entry.tool_calls, calls, strict=True)}
                entry = Turn(entry.text, calls)
        elif isinstance(entry, ToolResult) and entry.call.id in ids:
            entry = ToolResult(replace(entry.call, id=ids[entry.call.id]), entry.text)
        given.append(entry)
    return given
