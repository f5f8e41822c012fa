"""Serializing JSON in the formatting of an earlier text, so that only changed values change."""

import json
import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any, NamedTuple

from .values import same

_WHITESPACE = re.compile(r"[ \t\r\n]*")
_KEY = re.compile(r'("(?:[^"\\]|\\.)*")[ \t\r\n]*:[ \t\r\n]*')
_NON_ASCII_ESCAPE = re.compile(r"(?<!\\)(?:\\\\)*\\u(?!00[0-7])[0-9a-fA-F]{4}")
# A longer container is patched member by member, which uses the members' caches.
_MAX_COMPARED_CHARACTERS = 4096
_UNSET: Any = object()
_decode_value = json.JSONDecoder().raw_decode


class _Style(NamedTuple):
    """The formatting of values that the template does not have."""

    indent_unit: str
    space: str
    ensure_ascii: bool

    def format_value(self, value: Any, line_start: str | None) -> str:
        """`line_start` is the newline and indentation of the value's line, or None to format it on one line."""
        indent, comma = (None, f",{self.space}") if line_start is None else (self.indent_unit, ",")
        text = json.dumps(value, indent=indent, separators=(comma, f":{self.space}"), ensure_ascii=self.ensure_ascii)
        return text.replace("\n", line_start or "")


class _Member(NamedTuple):
    leading: str | None
    """The whitespace after the preceding comma. None for the first member and for a new one."""
    key_text: str
    fragment: _Fragment
    trailing: str
    """The whitespace before the following comma."""


class _Container(NamedTuple):
    members: dict[Any, _Member]
    first_leading: str
    default_leading: str
    last_trailing: str


class _Fragment:
    """The source text of one value."""

    def __init__(self, text: str, line_start: str | None, style: _Style) -> None:
        self.text, self._line_start, self._style = text, line_start, style
        self._cached_value, self._cached_text = _UNSET, ""
        self._replacement: _Fragment | None = None
        self._new_members: dict[Any, _Member] = {}

    def render(self, value: Any) -> str:
        if value is not self._cached_value:
            self._cached_value, self._cached_text = value, self._render_uncached(value)
        return self._cached_text

    def _render_uncached(self, value: Any) -> str:
        bracket = "{" if isinstance(value, dict) else "[" if isinstance(value, list) else None
        if not (bracket and value):
            return self.text if self._is_equal(value) else self._style.format_value(value, None)
        if self.text[0] == bracket:
            if len(self.text) <= _MAX_COMPARED_CHARACTERS and self._is_equal(value):
                return self.text
            if self._container.members:
                return self._patch_members(value)
        if self._replacement and self._replacement.text[0] == bracket:
            return self._replacement.render(value)
        self._replacement = _Fragment(self._style.format_value(value, self._line_start), self._line_start, self._style)
        return self._replacement.text

    def _is_equal(self, value: Any) -> bool:
        # `==` rejects a large value without serializing it, and `same` tells 1 from 1.0 and True.
        return (own := json.loads(self.text)) == value and same(own, value)

    def _patch_members(self, value: dict[str, Any] | list[Any]) -> str:
        container, new_members, parts = self._container, {}, list[str]()
        trailing = ""
        for key, item in value.items() if isinstance(value, dict) else zip(_identify(value), value, strict=True):
            if (member := container.members.get(key)) is None:
                member = new_members[key] = self._new_members.get(key) or self._create_member(key)
            leading = container.default_leading if member.leading is None else member.leading
            parts += (f"{trailing},{leading}" if parts else container.first_leading), member.key_text
            parts.append(member.fragment.render(item))
            trailing = member.trailing
        self._new_members = new_members
        return "".join([self.text[0], *parts, container.last_trailing, self.text[-1]])

    def _create_member(self, key: Any) -> _Member:
        style, line_start = self._style, _get_line_start(self._container.default_leading)
        if self.text[0] == "{":
            key_text = f"{style.format_value(key, None)}:{style.space}"
            return _Member(None, key_text, _Fragment("null", line_start, style), "")
        return _Member(None, "", _Fragment(self._element_prototype, line_start, style), "")

    @cached_property
    def _element_prototype(self) -> str:
        """The text that a new element is patched from: the last one's, if it has a formatting of its own."""
        last = next(reversed(self._container.members.values())).fragment
        is_small = len(last.text) <= _MAX_COMPARED_CHARACTERS
        is_custom = is_small and self._style.format_value(json.loads(last.text), last._line_start) != last.text
        return last.text if is_custom else "null"

    @cached_property
    def _container(self) -> _Container:
        text, keys, members = self.text, [], list[_Member]()
        first_leading = leading = trailing = _match_whitespace(text, 1)
        index = 1 + len(leading)
        while index < len(text) - 1:
            key = _KEY.match(text, index) if text[0] == "{" else None
            value, end = _decode_value(text, start := key.end() if key else index)
            keys.append(json.loads(key[1]) if key else value)
            trailing = _match_whitespace(text, end)
            index = end + len(trailing) + 1
            fragment = _Fragment(text[start:end], _get_line_start(leading), self._style)
            own_trailing = trailing if index < len(text) else ""
            members.append(_Member(leading if members else None, key[0] if key else "", fragment, own_trailing))
            leading = _match_whitespace(text, index)
            index += len(leading)
        default_leading = members[-1].leading if members else None
        if default_leading is None:
            default_leading = first_leading if "\n" in first_leading else self._style.space
        by_key = dict(zip(keys if text[0] == "{" else _identify(keys), members, strict=True))
        return _Container(by_key, first_leading, default_leading, trailing)


class JsonTemplate:
    """Renders values with the indentation, escapes, number spellings and newlines of the valid JSON `text`.

    The value of `text` renders as `text`. Results are cached by identity, so a rendered value must not be mutated.
    """

    def __init__(self, text: str) -> None:
        self._prefix, self._suffix = text[: len(text) - len(text.lstrip())], text[len(text.rstrip()) :]
        body = text.strip()
        first_line, first_key = re.search(r"(\r?\n)([ \t]*)[^\s]", body), _KEY.search(body)
        style = _Style(
            indent_unit=first_line[2] if first_line else "",
            space="" if first_key and first_key[0].endswith(":") else " ",
            ensure_ascii=body.isascii() and "\\u" in body and bool(_NON_ASCII_ESCAPE.search(body)),
        )
        self._root = _Fragment(body, first_line[1] if first_line else None, style)

    def render(self, value: Any) -> str:
        return f"{self._prefix}{self._root.render(value)}{self._suffix}"


def _identify(elements: Iterable[Any]) -> Iterator[tuple[str, int]]:
    """Yield a unique key for each array element: its id or else its content, and the count of earlier equal ones."""
    counts: dict[str, int] = {}
    for element in elements:
        identifier = element.get("id") if isinstance(element, dict) else None
        key = identifier if isinstance(identifier, str) else json.dumps(element if identifier is None else identifier)
        yield key, counts.get(key, 0)
        counts[key] = counts.get(key, 0) + 1


def _match_whitespace(text: str, index: int) -> str:
    match = _WHITESPACE.match(text, index)
    return match[0] if match else ""


def _get_line_start(whitespace: str) -> str | None:
    _, newline, indent = whitespace.rpartition("\n")
    return ("\r\n" if "\r" in whitespace else "\n") + indent if newline else None
