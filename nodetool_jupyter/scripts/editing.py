"""Changes to a script's text: replacements, and differences between versions."""

import difflib
import json
from typing import Any

from ..core.errors import ScriptError
from ..core.wording import brief, nearest
from .results import Diff
from .store import Version


def replaced(code: str, ops: list[Any]) -> str:
    """Each `{old, new}` applies to the result of those before it, and `old` must occur exactly once."""
    if not ops:
        raise ScriptError("ops is empty.")
    for index, op in enumerate(ops):
        match op:
            case {"old": str(old), "new": str(new), **others} if old and not others:
                first = code.find(old)
                if first < 0 or code.find(old, first + 1) >= 0:
                    raise ScriptError(f"ops[{index}]: {_why_not_once(code, old)} Nothing was changed.")
                code = code.replace(old, new)
            case _:
                raise ScriptError(f"ops[{index}] must be {{old, new}}, both text and old not empty, not {brief(op)}.")
    return code


def _why_not_once(code: str, old: str) -> str:
    if old in code:
        return f"{brief(old)} is ambiguous: it matches {max(2, code.count(old))} times. Include more of the code."
    close = nearest(old.strip().partition("\n")[0], (line.strip() for line in code.splitlines()))
    return f"{brief(old)} matches nothing in the code." + (f" The nearest line is {close!r}." if close else "")


def difference(old: Version, new: Version) -> Diff:
    lines: list[str] = []
    for part, lines_of in (("code", lambda v: v.document.code.splitlines()), ("settings", _settings_lines)):
        labels = (f"{version.name} version {version.version}, {part}" for version in (old, new))
        lines += difflib.unified_diff(lines_of(old), lines_of(new), next(labels), next(labels), lineterm="")
    return Diff("\n".join(lines))


def _settings_lines(version: Version) -> list[str]:
    """A line for each setting, and for each member of a list."""
    settings = {key: value for key, value in sorted(version.document.record.items()) if key != "code"}
    return [
        f"{key}: {json.dumps(member, ensure_ascii=False, sort_keys=True)}"
        for key, value in settings.items()
        for member in (value if isinstance(value, list) else [value])
    ]
