"""Gives the text cells of a CSV table their types: inferred for ReadCSV, and declared by the inputs for `--map`."""

import contextlib
import json
import re
from functools import cached_property
from typing import Any

from ...core.errors import NodetoolError
from ...core.types import DataType
from .csv_numbers import (
    AMBIGUOUS_NUMBER,
    DECIMAL_MARKS,
    NUMBER_PATTERNS,
    find_decimal_marks,
    find_identifier,
    loses_digits,
    normalize_number,
)
from .csv_reader import CsvTable

_BOOLEANS = {"true": True, "false": False}
_DECLARED_BOOLEANS = _BOOLEANS | {"yes": True, "1": True, "no": False, "0": False}
_INTEGER_LINES = re.compile(r"(?:-?(?:0|[1-9]\d{0,17})\n)++", re.ASCII)
_OCTET = r"(?:1?\d?\d|2[0-4]\d|25[0-5])"
_IP_ADDRESS_LINES = re.compile(rf"(?:(?:{_OCTET}\.){{3}}{_OCTET}\n)++", re.ASCII)
_NUMBER_LINES = {mark: re.compile(rf"(?:{number.pattern}\n)++", re.ASCII) for mark, number in NUMBER_PATTERNS.items()}


def _is_number(cell: str) -> bool:
    return any(pattern.fullmatch(cell) for pattern in NUMBER_PATTERNS.values())


class ColumnParser:
    def __init__(self, table: CsvTable) -> None:
        self._table, self._options = table, table.options

    def build_dataframe(self) -> Any:
        import pandas

        return pandas.DataFrame({name: self._infer_column(name) for name in self._table.columns})

    def parse_column(self, name: str, data_type: DataType) -> list[Any]:
        """A cell that does not fit `data_type` stays text, and so fails its row."""
        cells = self._table.columns[name]
        if data_type.name in ("str", "any", "union"):
            return cells
        cells = [cell.strip() for cell in cells]
        if data_type.name == "bool":
            return [_DECLARED_BOOLEANS.get(cell.lower(), cell or None) for cell in cells]
        if data_type.name not in ("int", "float"):
            return [_parse_json_cell(cell) for cell in cells]
        mark = self._find_mark(name, cells, is_integer=data_type.name == "int") or "."
        return [_parse_number_cell(cell, mark) for cell in cells]

    def _infer_column(self, name: str) -> Any:
        """Numbers and booleans only where nothing is lost: 007 and a long id stay text, and so does NA."""
        import pandas

        raw_cells = self._table.columns[name]
        cells = list(map(str.strip, raw_cells))
        filled = list(filter(None, cells))
        has_gaps = len(filled) < len(cells)
        values: list[Any] | None = None
        if filled and all(cell.lower() in _BOOLEANS for cell in filled):
            values, dtype = [_BOOLEANS[cell.lower()] for cell in filled], "boolean" if has_gaps else "bool"
        elif filled and (values := self._infer_numbers(name, filled)):
            dtype = "float64" if isinstance(values[0], float) else "Int64" if has_gaps else "int64"
        else:
            return pandas.Series([cell or None for cell in raw_cells])
        remaining = iter(values)
        return pandas.Series([next(remaining) if cell else None for cell in cells] if has_gaps else values, dtype=dtype)

    def _infer_numbers(self, name: str, cells: list[str]) -> list[int] | list[float] | None:
        """None if the column stays text."""
        if not _is_number(cells[0]):
            return None
        text = "\n".join(cells) + "\n"
        if text.count("\n") != len(cells):
            return None
        if _INTEGER_LINES.fullmatch(text):
            return list(map(int, cells))
        marks = [mark for mark, pattern in _NUMBER_LINES.items() if pattern.fullmatch(text)]
        if not marks:
            return None
        if not self._options.decimal and (cell := self._find_list_like_cell(cells, text)):
            self._note_text_column(name, cell, "may be several values or an identifier", marks[0])
            return None
        mark = self._find_mark(name, cells)
        if mark is None and re.search("[.,]", text):
            return None  # 1.200.300 has no fraction to show that it is a number.
        if (mark := mark or ".") not in marks:
            self._note_text_column(name, cells[0], f"is in a column without the decimal mark {mark!r}", marks[0])
            return None
        text = normalize_number(text, mark)
        numbers = text.split()
        if _INTEGER_LINES.fullmatch(text):
            return list(map(int, numbers))
        values = list(map(float, numbers))
        if loses_digits(numbers, values):
            return None
        if not self._options.decimal and (number := find_identifier(numbers)):
            self._note_text_column(name, cells[numbers.index(number)], "may be an identifier", mark)
            return None
        return values

    def _find_list_like_cell(self, cells: list[str], text: str) -> str | None:
        """123 456 may be a phone number, 192.168.100.200 an address, and "1,200" between commas a list."""
        if _IP_ADDRESS_LINES.fullmatch(text):
            return cells[0]
        if " " in text and not find_decimal_marks(cells):
            return next(cell for cell in cells if " " in cell)
        if self._table.separator == "," and "," in text and "." not in text and self._table_marks != {"."}:
            return next(cell for cell in cells if "," in cell)
        return None

    def _note_text_column(self, name: str, cell: str, reason: str, mark: str) -> None:
        fix = self._options.format_option("decimal", mark)
        self._options.note(f"{self._locate_cell(name, cell)} {reason}, so the column is text. For numbers, set {fix}.")

    def _locate_cell(self, name: str, cell: str) -> str:
        index = [other.strip() for other in self._table.columns[name]].index(cell)
        return f"{self._table.file_name}, line {self._table.line_numbers[index]}: {cell!r} in column {name!r}"

    @cached_property
    def _table_marks(self) -> set[str]:
        """The decimal marks of the columns that hold mostly numbers."""
        marks: set[str] = set()
        for column in self._table.columns.values():
            cells = list(filter(None, map(str.strip, set(column))))
            if (found := find_decimal_marks(cells) - marks) and 2 * sum(map(_is_number, cells)) > len(cells):
                marks |= found
        # A quoted "1,2" may be a list, so in a comma-separated file it does not rule out the point.
        return marks | {"."} if marks and self._table.separator == "," else marks

    def _find_mark(self, name: str, cells: list[str], *, is_integer: bool = False) -> str | None:
        """The column's decimal mark, or None if it has no evidence of one and needs none. Raises if it is ambiguous."""
        if self._options.decimal:
            return self._options.decimal
        if len(own_marks := find_decimal_marks(cells)) == 1:
            return own_marks.pop()
        if not any("." in cell or "," in cell for cell in cells):
            return None
        cell = next(filter(AMBIGUOUS_NUMBER.fullmatch, cells), None)
        marks = own_marks or self._table_marks
        if len(marks) == 1:
            [mark] = marks
            if cell and mark not in cell:
                self._options.note(f"{self._locate_cell(name, cell)} was read as {normalize_number(cell, mark)}.")
            return mark
        if cell is None:
            return None
        # With decimal commas, programs write semicolons, so any other file has decimal points by default.
        if marks or is_integer or "," in cell or self._table.separator == ";":
            readings = " or ".join(normalize_number(cell, mark) for mark in DECIMAL_MARKS)
            fix = self._options.format_fix("decimal", DECIMAL_MARKS)
            raise NodetoolError(f"{self._locate_cell(name, cell)} could be {readings}. {fix}")
        if self._table.separator != ",":
            fix = f"If the point separates thousands, set {self._options.format_option('decimal', ',')}."
            self._options.note(f"{self._locate_cell(name, cell)} was read with a decimal point. {fix}")
        return "."


def _parse_number_cell(cell: str, mark: str) -> Any:
    if NUMBER_PATTERNS[mark].fullmatch(cell):
        cell = normalize_number(cell, mark)
    elif mark == "," and "." in cell:
        return cell
    for parse in (int, float):
        with contextlib.suppress(ValueError):
            return parse(cell)
    return cell or None


def _parse_json_cell(cell: str) -> Any:
    try:
        return json.loads(cell) if cell else None
    except ValueError, RecursionError:
        return cell
