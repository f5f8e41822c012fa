"""Text, JSON and JSON Lines files as people save them."""

import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ..core.errors import NodetoolError
from ..core.text_encoding import decode_file


def format_parameter(name: str, value: object) -> str:
    return f"{name}={value!r}"


def read_text(
    path: Path,
    note: Callable[[str], None],
    encoding: str = "",
    format_option: Callable[[str, object], str] = format_parameter,
) -> str:
    try:
        content = path.read_bytes()
    except OSError as error:
        raise NodetoolError(f"Cannot read {path}: {error.strerror}.") from None
    fix = f"Save it as UTF-8, or give its encoding, such as {format_option('encoding', 'cp1250')}."
    text = decode_file(content, path.name, note, fix, encoding)
    if (offset := text.find("\0")) >= 0:
        line_number = text.count("\n", 0, offset) + 1
        fix = f"If it is UTF-16 without a byte order mark, set {format_option('encoding', 'utf-16-le')}."
        raise NodetoolError(f"{path.name}, line {line_number}: it has a null character, which text does not. {fix}")
    return text


def encode_text(text: str, note: Callable[[str], None]) -> bytes:
    try:
        return text.encode()
    except UnicodeEncodeError as error:
        note(f"UTF-8 has no lone surrogates, so they are written as escapes, such as {text[error.start]!a}.")
        return text.encode(errors="backslashreplace")


def parse_json(text: str, place: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise NodetoolError(f"{place} is not valid JSON: {error}.") from None


def parse_json_lines(text: str, file_name: str) -> list[Any]:
    # `splitlines` would also split at characters that JSON text may hold.
    lines = enumerate(re.split(r"\r\n?|\n", text), 1)
    return [parse_json(line, f"{file_name}, line {number},") for number, line in lines if line.strip()]
