"""Text nodes that NodeTool has removed, and that its older files still hold. Patterns are Python's."""

import json
import re
import string
import unicodedata
from collections.abc import Callable
from typing import Any, Literal

from ..core.errors import NodetoolError
from ..core.wording import brief
from ..graph.nodetypes import PURE
from .chunking import split_into_chunks
from .signatures import Family, Setting
from .templates import as_text

TYPES = Family("Text", habits=PURE)

_PATH_STEP = re.compile(r"""\.\.(\w+)|\.?([\w-]+|\*)|\[(-?\d+|\*)\]|\[['"](.*?)['"]\]""")


def _text[F: Callable[..., Any]](name: str) -> Callable[[F], F]:
    return TYPES(f"nodetool.text.{name}")


def _compiled(
    pattern: str, *, dotall: bool = False, ignorecase: bool = False, multiline: bool = False
) -> re.Pattern[str]:
    flags = re.DOTALL * dotall | re.IGNORECASE * ignorecase | re.MULTILINE * multiline
    try:
        return re.compile(re.sub(r"\(\?<(?=\w)", "(?P<", pattern), flags)  # JavaScript's named groups, too.
    except re.error as error:
        raise NodetoolError(f"The pattern {brief(pattern)} is not valid: {error}.") from None


def _comparable(text: str, case_sensitive: bool, trim: bool = False) -> str:
    text = text.strip() if trim else text
    return text if case_sensitive else text.lower()


@_text("ToString")
def _to_string(value: Any = None, mode: Setting[Literal["str", "repr"]] = "str") -> str:
    """Any value as text. "repr" writes text in quotes too."""
    return json.dumps(value, ensure_ascii=False) if mode == "repr" and isinstance(value, str) else as_text(value)


@_text("Replace")
def _replace(text: str = "", old: Setting[str] = "", new: Setting[str] = "") -> str:
    """Replaces each `old` with `new`."""
    return text.replace(old, new) if old else text


@_text("Split")
def _split(text: str = "", delimiter: Setting[str] = ",") -> list[str]:
    """Splits text at a delimiter, or with none, into characters."""
    return text.split(delimiter) if delimiter else list(text)


@_text("Extract")
def _extract(text: str = "", start: Setting[int] = 0, end: Setting[int] = 0) -> str:
    """The characters from start to end. An end of 0 is the text's own."""
    return text[start : end or None]


@_text("Slice")
def _slice(text: str = "", start: Setting[int] = 0, stop: Setting[int] = 0, step: Setting[int] = 1) -> str:
    """A slice, as in Python. A stop of 0 is the end."""
    return text[start or None : stop or None : step or 1]


@TYPES("nodetool.text.Chunk", title="Chunk text")
def _chunk(
    text: str = "", length: Setting[int] = 100, overlap: Setting[int] = 0, separator: Setting[str] = " "
) -> list[str]:
    """Splits text into pieces of `length` words, which share `overlap` words."""
    if not 0 <= overlap < length:
        raise NodetoolError(f"overlap must be 0 or more, and less than length, {length}.")
    return split_into_chunks(text, length, overlap, separator or " ")


@_text("ExtractRegex")
def _extract_regex(
    text: str = "",
    regex: Setting[str] = "",
    dotall: Setting[bool] = False,
    ignorecase: Setting[bool] = False,
    multiline: Setting[bool] = False,
) -> list[str]:
    """The groups of the first match."""
    match = _compiled(regex, dotall=dotall, ignorecase=ignorecase, multiline=multiline).search(text)
    return list(match.groups("")) if match else []


@_text("FindAllRegex")
def _find_all_regex(
    text: str = "",
    regex: Setting[str] = "",
    dotall: Setting[bool] = False,
    ignorecase: Setting[bool] = False,
    multiline: Setting[bool] = False,
) -> list[str]:
    """Every match."""
    pattern = _compiled(regex, dotall=dotall, ignorecase=ignorecase, multiline=multiline)
    return [match[0] for match in pattern.finditer(text)]


@_text("RegexMatch")
def _regex_match(text: str = "", pattern: Setting[str] = "", group: Setting[int] = 0) -> list[str]:
    """One group of every match. Group 0 is the whole match."""
    if not 0 <= group <= (compiled := _compiled(pattern)).groups:
        raise NodetoolError(f"The pattern has no group {group}.")
    return [match[group] for match in compiled.finditer(text) if match[group] is not None]


@_text("RegexReplace")
def _regex_replace(
    text: str = "", pattern: Setting[str] = "", replacement: Setting[str] = "", count: Setting[int] = 0
) -> str:
    """Replaces matches, all of them if count is 0. $1 or \\1 stands for a group, and $& for the match."""
    compiled = _compiled(pattern)

    def fill(match: re.Match[str]) -> str:
        def part(found: re.Match[str]) -> str:
            group = int(found[1] or 0)
            return "$" if found[0] == "$$" else found[0] if group > compiled.groups else match[group] or ""

        return re.sub(r"[$\\]([1-9])|\$[$&]", part, replacement)

    return compiled.sub(fill, text, max(count, 0))


@_text("RegexSplit")
def _regex_split(text: str = "", pattern: Setting[str] = "", maxsplit: Setting[int] = 0) -> list[str]:
    """Splits text at matches, all of them if maxsplit is 0."""
    return _compiled(pattern).split(text, max(maxsplit, 0))


@_text("RegexValidate")
def _regex_validate(text: str = "", pattern: Setting[str] = "") -> bool:
    """Whether the pattern matches anywhere. Use ^ and $ for the whole text."""
    return bool(_compiled(pattern).search(text))


@_text("ParseJSON")
def _parse_json(text: str = "") -> Any:
    """The value that JSON text stands for."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise NodetoolError(f"The text is not JSON: {error}.") from None


def _members(value: Any) -> list[Any]:
    return list(value.values()) if isinstance(value, dict) else value if isinstance(value, list) else []


def _below(value: Any, key: str) -> list[Any]:
    own = [value[key]] if isinstance(value, dict) and key in value else []
    return own + [found for member in _members(value) for found in _below(member, key)]


def _step(value: Any, key: str) -> list[Any]:
    if key == "*":
        return _members(value)
    if isinstance(value, list) and re.fullmatch(r"-?\d+", key):
        return [value[int(key)]] if -len(value) <= int(key) < len(value) else []
    return [value[key]] if isinstance(value, dict) and key in value else []


@_text("ExtractJSON")
def _extract_json(text: str = "", json_path: Setting[str] = "$.*", find_all: Setting[bool] = False) -> Any:
    """The first value at a path such as $.items[0].name, or all of them. It knows * and .., and no filters."""
    path, found = json_path.strip().removeprefix("$"), [_parse_json(text)]
    if _PATH_STEP.sub("", path):
        raise NodetoolError(f"The path {brief(json_path)} holds more than names, indexes, * and ..")
    for deep, *keys in _PATH_STEP.findall(path):
        found = [inner for value in found for inner in (_below(value, deep) if deep else _step(value, "".join(keys)))]
    if not (found or find_all):
        raise NodetoolError(f"Nothing is at {json_path}.")
    return found if find_all else found[0]


@_text("Compare")
def _compare(
    text_a: str = "", text_b: str = "", case_sensitive: Setting[bool] = True, trim_whitespace: Setting[bool] = False
) -> str:
    """Whether the first text sorts as "less" than the second, "equal" or "greater"."""
    first, second = (_comparable(text, case_sensitive, trim_whitespace) for text in (text_a, text_b))
    return "equal" if first == second else "less" if first < second else "greater"


@_text("Equals")
def _equals(
    text_a: str = "", text_b: str = "", case_sensitive: Setting[bool] = True, trim_whitespace: Setting[bool] = False
) -> bool:
    """Whether two texts are the same."""
    return _compare(text_a, text_b, case_sensitive, trim_whitespace) == "equal"


@_text("ToUppercase")
def _upper(text: str = "") -> str:
    """The text in capitals."""
    return text.upper()


@_text("ToLowercase")
def _lower(text: str = "") -> str:
    """The text in small letters."""
    return text.lower()


@_text("ToTitlecase")
def _title(text: str = "") -> str:
    """Each word with a capital, and the rest small."""
    return re.sub(r"\w[\w'’]*", lambda word: word[0].capitalize(), text)


@_text("CapitalizeText")
def _capitalize(text: str = "") -> str:
    """The first letter as a capital, and the rest small."""
    return text.capitalize()


@_text("StartsWith")
def _starts_with(text: str = "", prefix: Setting[str] = "") -> bool:
    """Whether the text starts with the prefix."""
    return text.startswith(prefix)


@_text("EndsWith")
def _ends_with(text: str = "", suffix: Setting[str] = "") -> bool:
    """Whether the text ends with the suffix."""
    return text.endswith(suffix)


@_text("Contains")
def _contains(
    text: str = "",
    substring: Setting[str] = "",
    search_values: Setting[list[str]] = [],
    case_sensitive: Setting[bool] = True,
    match_mode: Setting[Literal["any", "all", "none"]] = "any",
) -> bool:
    """Whether the text holds the substring, or any, all or none of the search values."""
    text, wanted = _comparable(text, case_sensitive), search_values or [substring] * bool(substring)
    found = [_comparable(part, case_sensitive) in text for part in wanted]
    return bool(found) and {"any": any(found), "all": all(found), "none": not any(found)}[match_mode]


@_text("TrimWhitespace")
def _trim(text: str = "", trim_start: Setting[bool] = True, trim_end: Setting[bool] = True) -> str:
    """The text without white space at its ends."""
    text = text.lstrip() if trim_start else text
    return text.rstrip() if trim_end else text


@_text("CollapseWhitespace")
def _collapse(
    text: str = "",
    preserve_newlines: Setting[bool] = False,
    replacement: Setting[str] = " ",
    trim_edges: Setting[bool] = True,
) -> str:
    """Replaces each run of white space."""
    return re.sub(
        r"[^\S\r\n]+" if preserve_newlines else r"\s+", lambda _: replacement, _trim(text, trim_edges, trim_edges)
    )


@_text("IsEmpty")
def _is_empty(text: str = "", trim_whitespace: Setting[bool] = True) -> bool:
    """Whether there is no text."""
    return not (text.strip() if trim_whitespace else text)


@_text("RemovePunctuation")
def _remove_punctuation(
    text: str = "", replacement: Setting[str] = "", punctuation: Setting[str] = string.punctuation
) -> str:
    """Replaces each punctuation mark."""
    return text.translate(dict.fromkeys(map(ord, punctuation), replacement))


@_text("StripAccents")
def _strip_accents(text: str = "", preserve_non_ascii: Setting[bool] = True) -> str:
    """The letters without their accents."""
    bare = "".join(letter for letter in unicodedata.normalize("NFKD", text) if not unicodedata.combining(letter))
    return unicodedata.normalize("NFC", bare) if preserve_non_ascii else bare.encode("ascii", "ignore").decode()


@_text("Slugify")
def _slugify(
    text: str = "", separator: Setting[str] = "-", lowercase: Setting[bool] = True, allow_unicode: Setting[bool] = False
) -> str:
    """The words, joined as for an address."""
    letters = re.sub(r"[^\w\s-]", "", text if allow_unicode else _strip_accents(text, preserve_non_ascii=False))
    return separator.join(re.findall(r"[^\s_-]+", letters.lower() if lowercase else letters))


@_text("HasLength")
def _has_length(
    text: str = "", min_length: Setting[int] = 0, max_length: Setting[int] = 0, exact_length: Setting[int] = 0
) -> bool:
    """Whether the number of characters is as given. 0 sets no bound."""
    return len(text) == exact_length if exact_length else min_length <= len(text) <= (max_length or len(text))


@_text("TruncateText")
def _truncate(text: str = "", max_length: Setting[int] = 100, ellipsis: Setting[str] = "") -> str:
    """At most max_length characters, the ellipsis included."""
    if len(text) <= max_length:
        return text
    return text[: max_length - len(ellipsis)] + ellipsis if len(ellipsis) < max_length else text[: max(max_length, 0)]


@_text("PadText")
def _pad(
    text: str = "",
    length: Setting[int] = 0,
    pad_character: Setting[str] = " ",
    direction: Setting[Literal["left", "right", "both"]] = "right",
) -> str:
    """Fills the text up to a length."""
    if len(pad_character) != 1:
        raise NodetoolError(f"pad_character is one character, not {brief(pad_character)}.")
    missing = max(0, length - len(text))
    left = {"left": missing, "right": 0, "both": missing // 2}[direction]
    return pad_character * left + text + pad_character * (missing - left)


@_text("Length")
def _length(
    text: str = "",
    measure: Setting[Literal["characters", "words", "lines"]] = "characters",
    trim_whitespace: Setting[bool] = False,
) -> int:
    """The number of characters, words or lines."""
    text = text.strip() if trim_whitespace else text
    return len(text.split() if measure == "words" else text.splitlines() if measure == "lines" else text)


@_text("IndexOf")
def _index_of(
    text: str = "",
    substring: Setting[str] = "",
    case_sensitive: Setting[bool] = True,
    start_index: Setting[int] = 0,
    end_index: Setting[int] = 0,
    search_from_end: Setting[bool] = False,
) -> int:
    """Where the substring is, or -1. An end_index of 0 is the end."""
    text, substring = _comparable(text, case_sensitive), _comparable(substring, case_sensitive)
    return (text.rfind if search_from_end else text.find)(substring, start_index, end_index or None)


@_text("SurroundWith")
def _surround(
    text: str = "", prefix: Setting[str] = "", suffix: Setting[str] = "", skip_if_wrapped: Setting[bool] = True
) -> str:
    """The text between a prefix and a suffix."""
    is_wrapped = text.startswith(prefix) and text.endswith(suffix) and len(text) >= len(prefix + suffix)
    return text if skip_if_wrapped and is_wrapped else prefix + text + suffix


@_text("Join")
def _join(strings: list[Any] = [], separator: Setting[str] = "") -> str:
    """The items of a list as one text."""
    return separator.join(map(as_text, strings))
