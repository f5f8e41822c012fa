"""`nodetool-jupyter run --map`."""

import argparse
import itertools
import shlex
from pathlib import Path

from ..api.workflow import Workflow
from ..core.errors import NodetoolError
from ..core.storage import write_atomically
from ..core.types import STR
from ..core.values import Json, find_unused_name, to_display_json
from ..nodes import tabular
from ..nodes.data.csv_columns import ColumnParser
from ..nodes.data.csv_reader import CsvOptions, read_csv
from ..nodes.data.csv_writer import encode_csv
from ..nodes.files import LINE_SUFFIXES, json_bytes
from ..nodes.frames import frame_of
from .working_directory import anchor_input_paths


def _is_lines(path: Path) -> bool:
    return path.suffix.lower() in LINE_SUFFIXES


def _format_flag(name: str, value: object) -> str:
    return f"--{name.replace('_', '-')} " + shlex.quote(str(value).replace("\t", "tab"))


def _read(options: argparse.Namespace, workflow: Workflow) -> tuple[list[Json], list[Json]]:
    """The rows as they are written, and as the inputs take them."""
    path = options.map
    if _is_lines(path):
        rows = tabular.parse_json_lines(tabular.read_text(path, print, options.encoding, _format_flag), path.name)
        if odd := [number for number, row in enumerate(rows, 1) if not isinstance(row, dict)]:
            raise NodetoolError(f"{path.name}: row {odd[0]} is not an object.")
        return rows, rows
    separator = "\t" if options.separator == "tab" else options.separator
    csv_options = CsvOptions(
        separator, options.header_line, options.decimal, options.encoding, _format_flag, note=print
    )
    input_types = workflow._runner.input_types()
    table = read_csv(path, csv_options, input_types)
    parser, typed_columns = ColumnParser(table), {}
    folded = {name.casefold(): name for name in input_types if name not in table.columns}
    for column in table.columns:
        name = folded.pop(column.casefold(), column)
        typed_columns[name] = parser.parse_column(column, input_types.get(name, STR))
    return _transpose_columns(table.columns), _transpose_columns(typed_columns)


def _transpose_columns(columns: Json) -> list[Json]:
    return [dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True)]


def _choose_trial_path(path: Path) -> Path:
    """A trial replaces no file, because any file may hold the results of a full batch."""
    numbered = (path.with_stem(f"{path.stem}.trial-{number}") for number in itertools.count(1))
    trial_path = next(candidate for candidate in itertools.chain([path], numbered) if not candidate.exists())
    if trial_path != path:
        print(f"{path} exists, so the trial is written to {trial_path}.")
    return trial_path


def map_file(workflow: Workflow, options: argparse.Namespace, settings: Json) -> Json:
    """Gives the status, the error, and each row with its outputs."""
    target: Path | None = options.output
    if target and (target.resolve() == options.map.resolve() or target.is_dir()):
        raise NodetoolError("--output must be a file other than the one that is read.")
    for path in [options.map, *filter(None, [target])]:
        if path.suffix.lower() in (".parquet", ".xlsx", ".xls") or (path == target and path.suffix.lower() == ".json"):
            raise NodetoolError(f"{path.name}: --map reads and writes CSV and JSON Lines (.jsonl).")
    written, typed = _read(options, workflow)
    typed = anchor_input_paths(options, workflow._snapshot(), typed)
    frame = workflow.map(typed, inputs=options.inputs, trial=options.trial, **settings)
    # An output overwrites neither a column nor another output.
    column_names = {name for row in written for name in row}
    outputs: Json = {}
    for name in frame:
        used_names = {*column_names, *outputs, *frame.columns.drop(name)}
        outputs[find_unused_name(name, used_names, "_output")] = frame[name].tolist()
    rows = [written[index] | row for index, row in zip(frame.index, _transpose_columns(outputs), strict=True)]
    if target:
        is_lines = _is_lines(target)
        content = json_bytes(to_display_json(rows), lines=True) if is_lines else encode_csv(frame_of(rows), print)
        try:
            write_atomically(target if options.trial is None else _choose_trial_path(target), content)
        except OSError as error:
            print(f"Cannot write {target}: {error.strerror}. The rows follow.")
            options.output, frame.attrs["status"] = None, "failed"
    return {"status": frame.attrs["status"], "error": next(filter(None, frame["error"]), None), "rows": rows}
