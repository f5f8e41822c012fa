"""Pieces of HTML and text for showing scripts in a notebook. Whatever goes in as text is escaped."""

import difflib
import json
import reprlib
from collections.abc import Iterable
from typing import Any

from ..core.markup import text
from ..core.values import to_display_json

MOST_LOG_LINES = 50

_MOST_DIFF_LINES = 60
_MOST_LINES_COMPARED = 2000
_ONE_LINE = 100
_GOOD, _BAD, _MUTED = (
    f"color:var(--jp-{name},{fallback})"
    for name, fallback in (("success-color1", "#2e7d32"), ("error-color1", "#d32f2f"), ("ui-font-color2", "#666"))
)
_PRE = "margin:0;padding:0;background:none;white-space:pre-wrap;overflow-wrap:anywhere;text-align:left"

_value = reprlib.Repr()
_value.maxlist = _value.maxdict = 12
_value.maxstring = _value.maxother = 300
_value.maxlevel = 4


def shown(value: Any) -> str:
    return _value.repr(value)


def code(content: str, style: str = "") -> str:
    return f'<pre style="{_PRE};{style}">{text(content)}</pre>'


def error(message: str | None) -> str:
    return code(message, _BAD) if message else ""


def verdict(ok: bool, words: str) -> str:
    colour, sign = (_GOOD, "✓") if ok else (_BAD, "✕")
    return f'<div style="white-space:nowrap;font-weight:600;{colour}">{sign} {text(words)}</div>'


def logs(lines: list[str]) -> str:
    if not lines:
        return ""
    earlier = [f"… {len(lines) - MOST_LOG_LINES:,} earlier lines"] if len(lines) > MOST_LOG_LINES else []
    return code("\n".join([*earlier, *(line[:2000] for line in lines[-MOST_LOG_LINES:])]), _MUTED)


def progress(percent: float, message: str) -> str:
    return f'<progress max="100" value="{percent:g}"></progress> {percent:.0f}% {text(message[:200])}'


def listing(source: str) -> str:
    lines = source.splitlines()
    return "\n".join(f"{number:>{len(str(len(lines)))}}  {line}" for number, line in enumerate(lines, 1))


def diff(lines: Iterable[str]) -> str:
    return "".join(code(line, {"+": _GOOD, "-": _BAD, "@": _MUTED}.get(line[:1], "")) for line in lines)


def _compact(value: Any) -> str:
    return json.dumps(to_display_json(value), ensure_ascii=False, sort_keys=True)


def _is_short(*values: Any) -> bool:
    return all(len(_compact(value)) <= _ONE_LINE for value in values)


def difference(expected: Any, actual: Any) -> list[str]:
    """Diff lines from what was expected to what came."""
    if _is_short(expected, actual):
        return [f"- expected {_compact(expected)}", f"+ actual   {_compact(actual)}"]
    old, new = (
        value.split("\n")
        if isinstance(expected, str) and isinstance(actual, str)
        else json.dumps(to_display_json(value), ensure_ascii=False, sort_keys=True, indent=2).splitlines()
        for value in (expected, actual)
    )
    # Comparing takes quadratic time, so start just before the first difference and look at a part.
    start = max(
        0, next((i for i, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), min(len(old), len(new))) - 3
    )
    old, new = (side[start : start + _MOST_LINES_COMPARED] for side in (old, new))
    lines = [line[:500] for line in difflib.unified_diff(old, new, "expected", "actual", lineterm="")]
    lines = ["@@" if line.startswith("@@") else line for line in lines]
    return lines[:_MOST_DIFF_LINES] + (["… and more"] if len(lines) > _MOST_DIFF_LINES else [])


def mismatch_lines(output: str, expected: Any, actual: Any) -> list[str]:
    if _is_short(expected, actual):
        return [f"{output}: expected {expected!r}, got {actual!r}"]
    return [f"{output} differs:", *difference(expected, actual)]
