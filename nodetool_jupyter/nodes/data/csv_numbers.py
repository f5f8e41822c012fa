"""Numbers in CSV cells, with either decimal mark and with thousands separators."""

import re
from decimal import Decimal

import orjson

DECIMAL_MARKS = (".", ",")

_GROUP_SPACES = " \u00a0\u202f'’"
_TRANSLATIONS = {
    ".": str.maketrans("−", "-", "," + _GROUP_SPACES),
    ",": str.maketrans("−,", "-.", "." + _GROUP_SPACES),
}
_FLOAT_DIGITS = 15


def _compile_number(mark: str, group_mark: str) -> re.Pattern[str]:
    grouped = rf"[1-9]\d{{0,2}}(?:[{group_mark}{_GROUP_SPACES}]\d{{3}})+"
    return re.compile(rf"[-−]?(?:0|[1-9]\d*|{grouped})(?:[{mark}]\d+)?(?:[eE][-+]?\d{{1,2}})?", re.ASCII)


NUMBER_PATTERNS = {".": _compile_number(".", ","), ",": _compile_number(",", ".")}
AMBIGUOUS_NUMBER = re.compile(r"[-−]?[1-9]\d{0,2}[.,]\d{3}", re.ASCII)
"""1.200 is twelve hundred with decimal commas, and 1.2 with decimal points."""


def find_decimal_marks(cells: list[str]) -> set[str]:
    """The marks that some cell can only have as a decimal mark, as 7,25 and 1.234,5 have the comma."""
    text = "".join(cells)
    return {
        mark
        for mark, pattern in NUMBER_PATTERNS.items()
        if mark in text
        and any(mark in cell and pattern.fullmatch(cell) and not AMBIGUOUS_NUMBER.fullmatch(cell) for cell in cells)
    }


def normalize_number(text: str, mark: str) -> str:
    """The text in Python's syntax. It may hold several numbers."""
    return text.translate(_TRANSLATIONS[mark])


def find_identifier(cells: list[str]) -> str | None:
    """A normalized cell whose spelling a float would not keep: 12E3, or 2.10 beside 2.9."""
    text = "\n".join(cells) + "\n"
    # The first test of each condition is a fast scan that most columns fail.
    if re.search(r"e\d", text.lower()) and (code := re.search(r"^-?\d+[eE]\d+$", text, re.MULTILINE)):
        return code[0]
    # Prices have trailing zeros too, but all of them have the same number of decimals.
    if "0\n" in text and (padded := re.search(r"\.(\d+0)\n", text)):
        other_length = rf"\.(?!\d{{{len(padded[1])}}}\n)\d+\n"
        if re.search(other_length, text):
            return text[text.rfind("\n", 0, padded.start()) + 1 : padded.end(1)]
    return None


def loses_digits(cells: list[str], values: list[float]) -> bool:
    """Whether a normalized cell has digits that its float lacks."""
    # The shortest spellings, as from `repr`, which would take longer than the rest of the reader.
    spellings = orjson.dumps(values)[1:-1].decode().split(",")
    for cell, value, spelling in zip(cells, values, spellings, strict=True):
        if cell != spelling and len(cell) > _FLOAT_DIGITS:
            exact = Decimal(cell)
            precision = len(exact.as_tuple().digits) - 1
            if "." not in cell and abs(value) > 2**53:
                return True
            if exact not in (Decimal(repr(value)), Decimal(f"{value:.{precision}e}")):
                return True
    return False
