"""Writes a DataFrame as CSV that `csv_reader` reads back row for row."""

import re
from collections.abc import Callable, Iterable
from typing import Any

from ...core.values import frame_records, is_missing, labels_to_columns
from ...core.wording import plural
from ..tabular import encode_text
from ..templates import as_text
from .csv_layout import SEPARATORS

_FORMULA = re.compile(r"[=@\t\r]|[-+](?![\d.,]*$)")
# More than the `csv` module quotes: also what a reader could take for another separator, padding or a comment.
_NEEDS_QUOTES = re.compile(rf'[{SEPARATORS}"\r\n]|^[\s#]|^sep=')


def encode_csv(frame: Any, note: Callable[[str], None], *, escape_formulas: bool = True) -> bytes:
    escaped_count = 0

    def format_cell(value: Any) -> str:
        nonlocal escaped_count
        if isinstance(value, str) and escape_formulas and _FORMULA.match(value):
            escaped_count += 1
            value = f"'{value}"
        text = "" if is_missing(value) else repr(value) if type(value) is float else as_text(value)
        return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text

    def format_row(values: Iterable[Any]) -> str:
        cells = list(map(format_cell, values))
        # Unquoted, a row of missing values would be a blank line or a spacer row.
        return ",".join(cells if any(cells) else ['""'] * len(cells)) + "\r\n"

    frame = labels_to_columns(frame)
    text = format_row(frame.columns) + "".join(format_row(record.values()) for record in frame_records(frame))
    if escaped_count:
        note(f"{plural(escaped_count, 'cell')} started as a formula does, and got a ' in front to stay text.")
    return encode_text(text, note)
