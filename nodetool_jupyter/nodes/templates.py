"""NodeTool's placeholders: `{{ name|filter }}` and `{name}`. Not Jinja: no loops and no dotted access."""

import json
import re
import unicodedata
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

from ..core.values import to_display_json
from ..core.wording import brief, suggest

# A name is any text on one line, such as a column's header. Quotes mark JSON or code instead.
_NAME_TAIL = r'[^{}|"\n]*+'
_PLACEHOLDER = re.compile(
    r"\{\{\s*+(?P<name>[^{}|\"'\s]" + _NAME_TAIL + r")\s*+(?P<filters>\|[^{}]*)?\}\}"
    r"|\{(?P<bare>[^\W\d]" + _NAME_TAIL + r")(?<!\s)\}"
)
_FILTER = re.compile(r"""\|\s*(\w*)\s*(?:\(\s*("[^"]*"|'[^']*'|[^)]*?)\s*\))?""")


def _truncate(text: str, limit: str) -> str:
    return text if len(text) <= int(limit) else text[: int(limit)] + "..."


_FILTERS: dict[str, Callable[[str, str], str]] = {
    "upper": lambda text, _: text.upper(),
    "lower": lambda text, _: text.lower(),
    "capitalize": lambda text, _: text[:1].upper() + text[1:],
    "title": lambda text, _: re.sub(r"(?<![\w'’])\w", lambda first: first[0].upper(), text),
    "trim": lambda text, _: text.strip(),
    "truncate": _truncate,
    "default": lambda text, fallback: text or fallback,
}


def as_text(value: Any) -> str:
    """A value as it reads in a prompt: missing is empty, and structures are JSON, never a cut-off repr."""
    if not isinstance(value, str):
        value = to_display_json(value)
    if value is None or isinstance(value, str):
        return value or ""
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e21:
        return str(int(value))  # As JavaScript, and so NodeTool, writes it.
    return json.dumps(value, ensure_ascii=False)


def _normalize_name(name: str) -> str:
    # Python applies NFKC to a keyword argument, which changes names in Thai and in full-width letters.
    return " ".join(unicodedata.normalize("NFKC", name).split())


def _resolve_name(match: re.Match[str], input_names: Collection[str]) -> str:
    """The input that a placeholder refers to, or else its name as written."""
    name = (match["name"] or match["bare"]).rstrip()
    if name in input_names:
        return name
    normalized = _normalize_name(name)
    equivalents = {candidate for candidate in input_names if _normalize_name(candidate) == normalized}
    return equivalents.pop() if len(equivalents) == 1 else name


def placeholders(template: str, input_names: Collection[str] = ()) -> dict[str, str]:
    """Each name, with the first placeholder that uses it.

    Single braces are common in prose and code, so they count only around an identifier or one of `input_names`.
    """
    found: dict[str, str] = {}
    for match in _PLACEHOLDER.finditer(template):
        name = _resolve_name(match, input_names)
        if match["name"] or name.isidentifier() or name in input_names:
            found.setdefault(name, match[0])
    return found


def unusable_filters(template: str) -> Iterator[tuple[str, str]]:
    """A message and a fix for each filter that `fill` passes over. Real files hold a few of Jinja's."""
    for match in _PLACEHOLDER.finditer(template):
        for name, argument in _filters(match):
            if not _is_usable(name, argument):
                fix = "Give a length, as in truncate(100)." if name in _FILTERS else suggest(name, _FILTERS, "filters")
                yield f"The filter {name!r} in {brief(match[0])} is ignored.", fix


def _filters(match: re.Match[str]) -> list[tuple[str, str]]:
    found = _FILTER.findall(match["filters"] or "")
    return [(name, argument[1:-1] if argument.startswith(("'", '"')) else argument) for name, argument in found]


def _is_usable(name: str, argument: str) -> bool:
    return name in _FILTERS and (name != "truncate" or argument.isdecimal())


def fill(template: str, values: Mapping[str, Any], escape: Callable[[str], str] = str) -> str:
    """One pass, so braces inside a value stay text. Unknown names stay as written."""

    def substitute(match: re.Match[str]) -> str:
        name = _resolve_name(match, values)
        if name not in values:
            return match[0]
        text = as_text(values[name])
        for filter_name, argument in _filters(match):
            if _is_usable(filter_name, argument):
                text = _FILTERS[filter_name](text, argument)
        return escape(text)

    return _PLACEHOLDER.sub(substitute, template)
