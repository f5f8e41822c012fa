"""Bytes as text, for files and HTTP responses."""

import codecs
from collections.abc import Callable

from .errors import NodetoolError

_EMPTY_TEXTS = (b"", codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_WINDOWS_1252 = "windows-1252"
# It accepts any bytes, so no statistical detector gets a turn: those misread most short Western European files.
_UNKNOWN_ENCODING = "latin_1"


def decode_text(content: bytes, encoding: str | None = None, errors: str = "strict") -> tuple[str, str]:
    """The text and its encoding. `errors` applies to an explicit `encoding`.

    Without one, the order is the byte order mark, UTF-8, a `<meta charset>` or XML declaration, and Windows-1252.
    """
    if encoding:
        return content.decode(encoding, errors).removeprefix("\ufeff"), encoding
    if content in _EMPTY_TEXTS:  # The library takes an empty result for a failure.
        return "", "utf-8"
    from bs4.dammit import EncodingDetector, UnicodeDammit

    declared = EncodingDetector.find_declared_encoding(content, is_html=True) or "utf-8"
    decoded = UnicodeDammit(content, user_encodings=["utf-8", declared, _WINDOWS_1252, _UNKNOWN_ENCODING])
    return decoded.unicode_markup or "", decoded.original_encoding or _UNKNOWN_ENCODING


def decode_file(content: bytes, name: str, note: Callable[[str], None], fix: str, encoding: str = "") -> str:
    """`decode_text` that replaces no character and reports an assumed encoding. `fix` says how to choose another."""
    try:
        text, used_encoding = decode_text(content, encoding)
    except LookupError:
        raise NodetoolError(f"Unknown encoding {encoding!r}. Use a Python codec name, such as 'cp1250'.") from None
    except UnicodeError as error:
        raise NodetoolError(f"{name} is not {encoding} text: {error}. {fix}") from None
    if not encoding and used_encoding == _UNKNOWN_ENCODING:
        raise NodetoolError(f"{name} is not UTF-8, UTF-16 or Windows-1252 text. {fix}")
    if not encoding and used_encoding == _WINDOWS_1252:
        note(f"{name} is not UTF-8, and was decoded as Windows-1252. Is that the wrong encoding? {fix}")
    return text
