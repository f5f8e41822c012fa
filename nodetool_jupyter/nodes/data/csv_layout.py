"""Finds the separator and the header line of a CSV file, which may start with title and comment lines."""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from ...core.errors import NodetoolError
from ...core.wording import brief

SEPARATORS = ",;\t|"
NO_SEPARATOR = "\x1f"

_QUOTED_CELL = re.compile(rf'(?<![^{SEPARATORS}\r\n]) *"(?:[^"]|"")*+"')
_NUMBER = re.compile(r"[-+−]?\d[\d.,]*(?:[eE][-+]?\d+)?")
_MAX_PREAMBLE_RECORDS = 100


class AmbiguityError(NodetoolError):
    """The file has two readings. The caller adds how to set `option`, which differs between a node and the CLI."""

    def __init__(self, message: str, option: str, choices: Collection[object]) -> None:
        super().__init__(message)
        self.option, self.choices = option, choices


def find_separator(lines: list[str]) -> str:
    """The separator that the most consecutive lines have. Titles and decimal commas do not outnumber it."""
    unquoted = re.split(r"[\r\n]+", _QUOTED_CELL.sub("x", "".join(lines)))
    unquoted = [line for line in unquoted if line.strip()]
    unquoted = list(itertools.dropwhile(lambda line: line.startswith("# "), unquoted[:-1])) + unquoted[-1:]
    scores = {}
    for separator in SEPARATORS:
        counts = [line.count(separator) for line in unquoted]
        runs = [list(run) for is_present, run in itertools.groupby(counts, bool) if is_present]
        if runs:
            longest = max(runs, key=len)
            scores[separator] = (len(longest), max(Counter(longest).values()))
    best = [separator for separator, score in scores.items() if score == max(scores.values())]
    if len(best) > 1:
        raise AmbiguityError(f"the separator could be {best[0]!r} or {best[1]!r}.", "separator", best)
    return best[0] if best else NO_SEPARATOR


class _Record(NamedTuple):
    line_number: int
    text: str
    cells: list[str]
    """Stripped of whitespace."""
    width: int
    """The number of cells up to the last one that is not empty."""
    follows_blank_line: bool

    @property
    def has_number(self) -> bool:
        return any(map(_NUMBER.fullmatch, self.cells))


def _parse_records(lines: list[str], separator: str) -> Iterator[_Record]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=separator != " ")
    line_number, follows_blank_line = 1, False
    for raw_cells in reader:
        cells = [cell.strip() for cell in raw_cells]
        width = max((index + 1 for index, cell in enumerate(cells) if cell), default=0)
        if width:
            yield _Record(line_number, lines[line_number - 1].rstrip("\r\n"), cells, width, follows_blank_line)
        follows_blank_line = not width and '"' not in lines[line_number - 1]
        line_number = reader.line_num + 1


@dataclass(frozen=True)
class _Candidate:
    """A record as the header of the records below it."""

    header: _Record
    rows: list[_Record]

    @property
    def fits_rows(self) -> bool:
        names = list(filter(None, self.header.cells))
        fitting_count = sum(row.width <= self.header.width <= len(row.cells) for row in self.rows)
        return len(set(names)) == len(names) and 2 * fitting_count >= len(self.rows) > 0

    @property
    def names_numeric_column(self) -> bool:
        """Whether it has no number itself, and is above a column that holds mostly numbers."""
        columns = itertools.zip_longest(*(row.cells for row in self.rows), fillvalue="")
        return not self.header.has_number and any(
            name and 2 * sum(1 for cell in cells if _NUMBER.fullmatch(cell)) > sum(map(bool, cells))
            for name, cells in zip(self.header.cells, columns, strict=False)
        )


def find_header_line(lines: list[str], separator: str, expected_names: Collection[str]) -> int:
    """The header's line number, or 0 if all lines are blank. `expected_names` decide between two possible headers."""
    records = list(_parse_records(lines, separator))
    if not records:
        return 0
    folded_names = {name.casefold() for name in expected_names}

    def choose_header(*options: _Record) -> int:
        for record in options:
            if folded_names.intersection(cell.casefold() for cell in record.cells):
                return record.line_number
        first, second = (f"line {record.line_number} ({brief(record.text)})" for record in options)
        line_numbers = [record.line_number for record in options]
        raise AmbiguityError(f"the header could be {first} or {second}.", "header_line", line_numbers)

    while len(records) > 1 and _is_comment(records[0], _Candidate(records[1], records[2:])):
        del records[0]
    first = records[0]
    max_width = first.width
    for index, record in enumerate(records[1:_MAX_PREAMBLE_RECORDS], 1):
        candidate = _Candidate(record, records[index + 1 :])
        if record.width > max_width:
            # After a one-cell title, column names may be years. A lone `1,5` is a decimal in a single column.
            is_data = _NUMBER.fullmatch(record.text.strip()) or (record.has_number and max_width > 1)
            if not is_data and candidate.fits_rows:
                is_set_apart = record.follows_blank_line and ", " not in record.text
                has_table_above = any(row.width > 1 and _NUMBER.fullmatch(row.cells[0]) for row in records[1:index])
                if (is_set_apart or candidate.names_numeric_column) and not has_table_above:
                    return record.line_number
                return choose_header(first, record)
            max_width = record.width
        elif record.width == max_width and _may_follow_preamble(records[:index], candidate):
            return choose_header(first, record)
    return first.line_number


def _is_comment(record: _Record, below: _Candidate) -> bool:
    """A header may start with # too: `#,name`, `#id,name`, or `# x,y` above numbers."""
    if not record.text.startswith("#") or (record.cells[0] == "#" and record.width > 1):
        return False
    if below.header.text.startswith("#"):
        return record.text.startswith(("# ", "##")) or record.width == 1
    if record.width != below.header.width:
        return record.text.startswith("# ") or record.width == 1 or below.names_numeric_column
    is_single_column_comment = record.width == 1 and record.text.startswith("# ") and not below.header.has_number
    return is_single_column_comment or below.names_numeric_column


def _may_follow_preamble(above: list[_Record], candidate: _Candidate) -> bool:
    """Whether records of the table's own width could be a title or `key,value` metadata."""
    header = candidate.header
    if header.has_number or not candidate.rows:
        return False
    is_prose = ", " in _QUOTED_CELL.sub("", above[0].text) and ", " not in header.text and header.width > 1
    if len(above) == 1 and (above[0].text.startswith("# ") or (is_prose and candidate.names_numeric_column)):
        return True
    if not header.follows_blank_line or candidate.rows[0].follows_blank_line:
        return False
    if header.width == 1:
        return len(above) == 1
    return candidate.names_numeric_column
