"""The CSV reader of ReadCSV, `--map` and uploads. It gives cells as text; `csv_columns` gives them types."""

import csv
import io
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from pathlib import Path

from ...core.errors import NodetoolError
from ...core.wording import brief, plural
from ..tabular import format_parameter, read_text
from .csv_layout import NO_SEPARATOR, AmbiguityError, find_header_line, find_separator
from .csv_numbers import DECIMAL_MARKS

_SAMPLE_LINE_COUNT = 1000


@dataclass(frozen=True)
class CsvOptions:
    """An empty or zero option is found from the file."""

    separator: str = ""
    header_line: int = 0
    decimal: str = ""
    encoding: str = ""
    note: Callable[[str], None] = field(kw_only=True)
    format_option: Callable[[str, object], str] = format_parameter
    """Writes an option and its value as the user would type them."""

    def __post_init__(self) -> None:
        if len(self.separator) > 1 or self.separator in ('"', "\r", "\n"):
            raise NodetoolError(f"separator must be one character, and no quote or line break, not {self.separator!r}.")
        if self.decimal not in ("", *DECIMAL_MARKS):
            raise NodetoolError(f"decimal must be '.' or ',', not {self.decimal!r}.")

    def format_fix(self, option: str, choices: Collection[object]) -> str:
        return f"Set {' or '.join(self.format_option(option, choice) for choice in choices)}."


@dataclass(frozen=True)
class CsvTable:
    file_name: str
    columns: dict[str, list[str]]
    line_numbers: list[int]
    """The line on which each row starts."""
    separator: str
    options: CsvOptions


def read_csv(path: Path, options: CsvOptions, expected_names: Collection[str] = ()) -> CsvTable:
    csv.field_size_limit(2**31 - 1)
    text = read_text(path, options.note, options.encoding, options.format_option)
    lines = io.StringIO(text, newline="").readlines()
    try:
        separator, header_line = _find_layout(path.name, lines, options, expected_names)
    except AmbiguityError as error:
        raise NodetoolError(f"{path.name}: {error} {options.format_fix(error.option, error.choices)}") from None
    rows, line_numbers = _parse_rows(path.name, lines, separator, header_line, options.note)
    names = [name.strip() for name in rows.pop(0)]
    del line_numbers[0]
    _note_repeated_header(path.name, names, rows, line_numbers, options.note)
    _pad_short_rows(path.name, names, rows, line_numbers, lines[-1], options)
    columns: dict[str, list[str]] = {}
    for index, name in enumerate(names):
        cells = [row[index] for row in rows]
        if name or any(cell.strip() for cell in cells):
            if (name := name or f"column_{index + 1}") in columns:
                raise NodetoolError(f"{path.name}, line {header_line}: two columns are named {name!r}. Rename one.")
            columns[name] = cells
    return CsvTable(path.name, columns, line_numbers, separator, options)


def _find_layout(name: str, lines: list[str], options: CsvOptions, expected_names: Collection[str]) -> tuple[str, int]:
    """The separator and the header's line number."""
    separator, start = options.separator, 0
    if lines and (directive := re.fullmatch(r'sep=([^"\r\n])\r?\n?', lines[0])):
        separator, start = separator or directive[1], 1
    if options.header_line:
        start = options.header_line - 1
        if not 0 <= start < len(lines) or not lines[start].strip():
            raise NodetoolError(f"{name} has no header at line {options.header_line}. Lines are counted from 1.")
    sample = lines[start : start + _SAMPLE_LINE_COUNT]
    is_explicit, separator = bool(separator), separator or find_separator(sample)
    header_line = options.header_line
    if not header_line:
        if not (offset := find_header_line(sample, separator, expected_names)):
            raise NodetoolError(f"{name} is empty: it has no row of column names.")
        header_line = start + offset
        if skipped := next((line.strip() for line in sample[: offset - 1] if line.strip()), None):
            options.note(
                f"{name}: the header is line {header_line}. Skipped the lines above it, from {brief(skipped)}."
            )
    if not is_explicit and len(next(csv.reader(lines[header_line - 1 :], delimiter=separator))) == 1:
        if separator != NO_SEPARATOR and not options.header_line:
            options.note(f"{name} was read as one column: its header, line {header_line}, has no {separator!r}.")
        separator = NO_SEPARATOR
    return separator, header_line


def _has_padded_separators(lines: list[str], separator: str) -> bool:
    """Whether a space follows each separator in the header, or in the rows. Otherwise a space is part of its cell."""
    if separator in (" ", NO_SEPARATOR):
        return False
    unpadded = re.compile(rf"{re.escape(separator)}[^\s{re.escape(separator)}]")
    header, _, rows = re.sub(r'"[^"]*"', "x", "".join(lines)).replace("\r", "\n").partition("\n")
    return any(f"{separator} " in text and not unpadded.search(text) for text in (header, rows))


def _is_data_row(line: str, cells: list[str], column_count: int) -> bool:
    is_comment = line.startswith("# ") and len(cells) == 1 < column_count
    # Quotes tell a row of missing values from a spreadsheet's spacer row.
    return not is_comment and ('"' in line or bool("".join(cells).strip()))


def _parse_rows(
    name: str, lines: list[str], separator: str, header_line: int, note: Callable[[str], None]
) -> tuple[list[list[str]], list[int]]:
    """The header and the rows, and the line number of each."""
    body = lines[header_line - 1 :]
    is_padded = _has_padded_separators(body[:_SAMPLE_LINE_COUNT], separator)
    reader = csv.reader(body, delimiter=separator, skipinitialspace=is_padded, strict=True)
    rows: list[list[str]] = []
    line_numbers: list[int] = []
    skipped: list[int] = []
    blank_line_numbers: list[int] = []
    line_number = header_line
    try:
        for cells in reader:
            line = lines[line_number - 1]
            if line[0].isalnum() or not rows or _is_data_row(line, cells, len(rows[0])):
                rows.append(cells)
                line_numbers.append(line_number)
            elif line.strip(" \r\n"):
                skipped.append(line_number)
            elif len(rows[0]) == 1 and lines[line_number - 2][-1] == line[-1]:  # "\r\r\n" is one line ending.
                blank_line_numbers.append(line_number)
            line_number = header_line + reader.line_num
    except csv.Error as error:
        problem = f"a quote is not closed, or stands inside a cell ({error})"
        raise NodetoolError(f"{name}, line {line_number}: {problem}: {brief(lines[line_number - 1])}.") from None
    if skipped:
        note(
            f"{name}: skipped {plural(len(skipped), 'line')} with a comment or only separators, from line {skipped[0]}."
        )
    if gaps := [number for number in blank_line_numbers if number < line_numbers[-1]]:
        note(
            f"{name}: skipped {plural(len(gaps), 'blank line')}, from line {gaps[0]}. "
            'In a file with one column, write "" to keep an empty cell as a row.'
        )
    return rows, line_numbers


def _note_repeated_header(
    name: str, names: list[str], rows: list[list[str]], line_numbers: list[int], note: Callable[[str], None]
) -> None:
    """Concatenated files repeat the header, with its byte order mark if they have one."""
    for row, line_number in zip(rows, line_numbers, strict=True) if len(names) > 1 else ():
        if names[0] in row[0] and [cell.strip('\ufeff" ') for cell in row] == names:
            note(f"{name}, line {line_number}: it repeats the header, and was read as a row.")
            return


def _pad_short_rows(
    name: str, names: list[str], rows: list[list[str]], line_numbers: list[int], last_line: str, options: CsvOptions
) -> None:
    """Raises for a row with surplus cells, and for a last row that looks truncated."""
    column_count = max((index + 1 for index, column in enumerate(names) if column), default=0)
    short_indexes = []

    def describe_row(index: int) -> str:
        counts = f"{plural(len(rows[index]), 'cell')}, and the header has {column_count}"
        return f"{name}, line {line_numbers[index]}: it has {counts}: {brief(rows[index])}."

    irregular_indexes = [index for index, row in enumerate(rows) if len(row) != len(names)]
    for index in irregular_indexes:
        if any(cell.strip() for cell in rows[index][len(names) :]):
            header_option = options.format_option("header_line", 2)
            fix = f"Quote a cell that contains the separator, or give the header's line, as {header_option} does."
            raise NodetoolError(f"{describe_row(index)} {fix}")
        if len(rows[index]) < column_count:
            short_indexes.append(index)
    # Some programs omit the trailing empty cells of every row, but they end the last line.
    if short_indexes[-1:] == [len(rows) - 1] and (len(short_indexes) == 1 or not last_line.endswith(("\r", "\n"))):
        raise NodetoolError(f"{describe_row(-1)} The file may be truncated. Complete that row, or delete it.")
    if short_indexes:
        options.note(
            f"{describe_row(short_indexes[0])} Absent cells are missing in {plural(len(short_indexes), 'row')}."
        )
    for index in irregular_indexes:
        rows[index] += [""] * (len(names) - len(rows[index]))
