"""Values and calls as readable Python."""

import json
import keyword
import unicodedata
from collections.abc import Sequence
from typing import Any

WIDTH = 100
_INDENT = "    "


class Source(str):
    """Python that is written as it is."""

    __slots__ = ()


def literal(value: Any, indent: str = "") -> str:
    if isinstance(value, Source):
        return value
    if isinstance(value, str):
        return _text(value)
    if isinstance(value, dict):
        inner = indent + _INDENT
        return bracketed("{", [f"{literal(k)}: {literal(v, inner)}" for k, v in value.items()], "}", indent)
    if isinstance(value, list):
        return bracketed("[", [literal(item, indent + _INDENT) for item in value], "]", indent)
    return f'float("{value}")' if isinstance(value, float) and value - value != 0 else repr(value)


def _text(text: str) -> str:
    lines = text.split("\n")
    if len(lines) > 1 and all(line.isprintable() for line in lines) and '"""' not in text and text[-1] != '"':
        return '"""' + text.replace("\\", "\\\\") + '"""'
    return json.dumps(text, ensure_ascii=False) if text.isprintable() and '"' not in text else repr(text)


def bracketed(opening: str, parts: Sequence[str], closing: str, indent: str = "") -> str:
    line = f"{opening}{', '.join(parts)}{closing}"
    if len(indent + line) <= WIDTH - 2 * len(indent) and "\n" not in line:
        return line
    return f"{opening}\n" + "".join(f"{indent}{_INDENT}{part},\n" for part in parts) + indent + closing


def call(function: str, /, *arguments: Any, **keywords: Any) -> str:
    odd = {name: value for name, value in keywords.items() if not _is_keyword_argument_name(name)}
    parts = [literal(argument, _INDENT) for argument in arguments]
    for name, value in keywords.items():
        parts.append(f"**{literal({name: value}, _INDENT)}" if name in odd else f"{name}={literal(value, _INDENT)}")
    return bracketed(f"{function}(", parts, ")")


def _is_keyword_argument_name(name: str) -> bool:
    """Python applies NFKC to identifiers, which would change a name such as `µg`."""
    return name.isidentifier() and not keyword.iskeyword(name) and unicodedata.is_normalized("NFKC", name)
