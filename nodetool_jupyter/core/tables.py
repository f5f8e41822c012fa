"""A list of records that shows as a table."""

from collections.abc import Iterable
from typing import Any

from . import markup
from .values import Json


class Table(list[Json]):
    def __init__(self, rows: Iterable[Json], columns: list[str], when_empty: str) -> None:
        super().__init__(rows)
        self._columns, self._when_empty = columns, when_empty

    def _cells(self) -> list[list[str]]:
        return [[_cell(name, row.get(name)) for name in self._columns] for row in self]

    def __repr__(self) -> str:
        lines = [self._columns, *self._cells()]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        aligned = ("  ".join(map(str.ljust, line, widths, strict=False)).rstrip() for line in lines)
        return "\n".join(aligned) if self else self._when_empty

    def _repr_html_(self) -> str:
        return markup.table(self._columns, ([*map(markup.text, row)] for row in self._cells())) or self._when_empty


def _cell(name: str, value: Any) -> str:
    if name.endswith("_at"):
        return f"{value[:19].replace('T', ' ')} UTC"
    if isinstance(value, dict):
        return ", ".join(f"{key}: {item}" for key, item in value.items())
    if isinstance(value, list):
        return ", ".join(map(str, value))
    return "" if value is None else " ".join(str(value).split())
