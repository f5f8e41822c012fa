"""Excel workbooks as rows, and back."""

import io
import json
import zipfile
from collections.abc import Iterable
from typing import Any

import openpyxl
from openpyxl.styles import Font, PatternFill
from openpyxl.utils import get_column_letter, rows_from_range

from ...core.values import Json
from ...core.wording import suggest

_STYLE_KEYS = ("range", "bold", "italic", "color", "background", "numberFormat")
# Excel keeps 15 digits of a number.
_LARGEST_EXACT = 10**15


def parse(content: bytes, options: Json) -> Any:
    if not zipfile.is_zipfile(io.BytesIO(content)):
        raise ValueError("this is not an .xlsx file. An older .xls file must be saved as one first")
    book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
    sheets, wanted = {sheet.title: sheet for sheet in book.worksheets}, options.get("sheet")
    if wanted is not None and wanted not in sheets:
        raise ValueError(f"there is no sheet {wanted!r}. {suggest(str(wanted), sheets, 'sheets')}")
    header = options.get("header", True)
    return _rows(sheets[wanted], header) if wanted else {name: _rows(sheet, header) for name, sheet in sheets.items()}


def _rows(sheet: Any, header: bool) -> list[Any]:
    sheet.reset_dimensions()  # Some programs record a wrong size, which would hide rows.
    rows = [row for row in sheet.iter_rows(values_only=True) if any(cell not in (None, "") for cell in row)]
    width = max((max(i for i, cell in enumerate(row) if cell not in (None, "")) + 1 for row in rows), default=0)
    rows = [[*row[:width], *[None] * (width - len(row))] for row in rows]
    if not header or not rows:
        return rows
    names = _unique(f"column_{i}" if cell in (None, "") else str(cell) for i, cell in enumerate(rows[0], 1))
    return [dict(zip(names, row, strict=True)) for row in rows[1:]]


def _unique(names: Iterable[str]) -> list[str]:
    taken: dict[str, None] = {}
    for name in names:
        candidates = (f"{name}_{copy}" if copy else name for copy in range(len(taken) + 1))
        taken[next(candidate for candidate in candidates if candidate not in taken)] = None
    return list(taken)


def write(sheets: Any, options: Json) -> bytes:
    if isinstance(sheets, dict):
        sheets = [{"name": name, "rows": rows} for name, rows in sheets.items()]
    if not sheets or not all(isinstance(sheet, dict) and isinstance(sheet.get("rows"), list) for sheet in sheets):
        raise ValueError("it takes {name: rows} or [{name, rows}], with at least one sheet")
    book = openpyxl.Workbook()
    book.remove(book.worksheets[0])
    for given in sheets:
        sheet = book.create_sheet(given.get("name"))
        _fill(sheet, given["rows"], given.get("columns"), options.get("header", True))
        for style in given.get("styles") or ():
            _apply_style(sheet, style)
    book.save(file := io.BytesIO())
    return file.getvalue()


def _fill(sheet: Any, rows: list[Any], columns: list[Any] | None, header: bool) -> None:
    keys = columns or dict.fromkeys(key for row in rows if isinstance(row, dict) for key in row)
    specs = [column if isinstance(column, dict) else {"key": column} for column in keys]
    records = [row for row in rows if isinstance(row, dict)]
    if records and specs and not any(spec.get("key") in row for spec in specs for row in records):
        raise ValueError(f"no row has any of the columns. {suggest(str(specs[0].get('key')), records[0], 'keys')}")
    table = [[row.get(spec.get("key")) for spec in specs] if isinstance(row, dict) else row for row in rows]
    titles = [[spec.get("header", spec.get("key")) for spec in specs]] if header and specs else []
    for number, row in enumerate(titles + table, 1):
        for index, value in enumerate(row, 1):
            if isinstance(value, dict | list) or (isinstance(value, int) and abs(value) >= _LARGEST_EXACT):
                value = json.dumps(value, ensure_ascii=False)
            if isinstance(value, str) and len(value) > 32767:
                raise ValueError(f"row {number}, column {index} has more text than a cell can hold")
            cell = sheet.cell(number, index, value)
            if isinstance(value, str):
                cell.data_type = "s"  # Text that starts with = is not a formula.
    for index, spec in enumerate(specs, 1):
        if spec.get("width"):
            sheet.column_dimensions[get_column_letter(index)].width = spec["width"]


def _apply_style(sheet: Any, style: Json) -> None:
    if unknown := [key for key in style if key not in _STYLE_KEYS]:
        raise ValueError(f"a style has no {unknown[0]!r}. {suggest(unknown[0], _STYLE_KEYS, 'keys')}")
    color, background = (str(style.get(key) or "").lstrip("#") or None for key in ("color", "background"))
    for cell in (sheet[name] for row in rows_from_range(style.get("range", "A1")) for name in row):
        if color or style.get("bold") or style.get("italic"):
            cell.font = Font(bold=style.get("bold"), italic=style.get("italic"), color=color)
        if background:
            cell.fill = PatternFill("solid", fgColor=background)
        cell.number_format = style.get("numberFormat", cell.number_format)
