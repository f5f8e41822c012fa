"""Splitting text into chunks of words, also where no spaces separate the words."""

import re
import unicodedata
from collections.abc import Iterator

# Thai, Lao, Tibetan, Myanmar, Khmer, kana and Han.
_UNSPACED = (
    "\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\uff66-\uff9f\U00020000-\U0003ffff"
)
_UNSPACED_CHARACTER = re.compile(f"[{_UNSPACED}]")
_LETTER = f"[^\\W{_UNSPACED}]"

_SEGMENT_LENGTH = 8  # About one word of spaced text.
_MAX_WORD_LENGTH = 24
_MAX_TOKEN_LENGTH = 128  # A common URL, path or hash stays whole.

# An unspaced character, a word, or a slice of a longer run. Punctuation stays with what it follows.
_SEGMENT = re.compile(
    rf"(?:{_LETTER}{{1,{_MAX_WORD_LENGTH}}}+(?!{_LETTER})|{_LETTER}{{{_SEGMENT_LENGTH}}}|\w)\W{{0,4}}"
    rf"|\W{{1,{_SEGMENT_LENGTH}}}"
)

_JOINER = "\u200d"
# Besides combining marks: the vowel AM of Thai and Lao, half-width voicing marks, and emoji skin tones.
_EXTENDER = re.compile(f"[{_JOINER}\u0e33\u0eb3\uff9e\uff9f\U0001f3fb-\U0001f3ff]")


def split_into_chunks(text: str, length: int, overlap: int, separator: str) -> list[str]:
    """Each chunk is a slice of `text`. Only the separator between two chunks belongs to neither."""
    spans = list(_find_word_spans(text, separator)) if text else []
    starts = range(0, max(len(spans) - overlap, bool(spans)), length - overlap)
    return [text[spans[start][0] : spans[min(start + length, len(spans)) - 1][1]] for start in starts]


def _find_word_spans(text: str, separator: str) -> Iterator[tuple[int, int]]:
    offset = 0
    for token in text.split(separator):
        start = offset
        # Any other separator delimits a unit that must stay whole, such as a paragraph.
        for boundary in _find_boundaries(token) if separator == " " else ():
            yield start, (start := offset + boundary)
        yield start, offset + len(token)
        offset += len(token) + len(separator)


def _find_boundaries(token: str) -> list[int]:
    """The indexes at which a space-delimited token is split further."""
    is_word = len(token) <= _SEGMENT_LENGTH or (
        len(token) <= _MAX_TOKEN_LENGTH and not _UNSPACED_CHARACTER.search(token)
    )
    if is_word:
        return []
    indexes = (match.start() for match in _SEGMENT.finditer(token))
    return [index for index in indexes if index and not _is_inside_grapheme(token, index)]


def _is_inside_grapheme(token: str, index: int) -> bool:
    character = token[index]
    return unicodedata.category(character)[0] == "M" or token[index - 1] == _JOINER or bool(_EXTENDER.match(character))
