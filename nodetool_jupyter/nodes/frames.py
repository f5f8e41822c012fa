"""DataFrames into streams of rows, and back."""

import contextlib
from collections.abc import Iterable, Iterator
from typing import Annotated, Any

from ..core.errors import NodetoolError
from ..core.refs import DataframeRef
from ..core.types import DataType
from ..core.values import Json, find_unused_name, is_dataframe, is_missing, is_series, is_table, labels_to_columns
from ..core.wording import brief, suggest
from ..engine.tasks import Failed
from ..graph.document import Node
from ..graph.nodetypes import Habits, NodeContext, Port, Ports, ports
from .signatures import Family, typed

TYPES = Family("Data")

Frame = Annotated[Any, typed("dataframe")]

# `index` has no type, because a column of that name replaces the row's position.
_ROW_OUTPUTS = ports(Port("row", DataType("dict"), stream=True), Port("index", stream=True, extra=True))
_INFERRED_MODULES = ("builtins", "datetime", "numpy", "pandas")  # Inference would strip a subclass of its class.
_ROWS_AT_A_TIME = 4096
_NO_ITEMS: Any = None


def column_of(values: list[Any]) -> Any:
    """A Series that holds each value as it is, and never raises. Its dtype is `object` unless another one is exact."""
    import numpy
    import pandas

    # From a list, pandas would look inside values that are arrays or tables.
    column = pandas.Series(numpy.fromiter(values, object, len(values)), dtype=object)
    kinds = {type(value) for value in values}
    # An Arrow string refuses a lone surrogate, and int64 a large integer.
    with contextlib.suppress(ValueError, OverflowError, TypeError):
        if kinds == {int, type(None)}:  # Inference would make them floats.
            return column.astype("Int64") if all(abs(value or 0) < 2**63 for value in values) else column
        if kinds == {float, type(None)}:
            return column.astype(float)
        if len(kinds) == 1 and kinds.pop().__module__.partition(".")[0] in _INFERRED_MODULES:
            return column.infer_objects()
    return column


def frame_of(table: Any) -> Any:
    """A DataFrame from one, from a Series, from a file's table, or from rows."""
    import pandas

    if is_dataframe(table):
        return table
    if is_series(table):
        return labels_to_columns(table)
    if is_table(table):
        names, rows = DataframeRef(table).names, DataframeRef(table).records()
    elif isinstance(table, list):
        rows = [_as_row(item) for item in table]
        names = list(dict.fromkeys(name for row in rows for name in row))
    else:
        raise NodetoolError(f"It takes a DataFrame or a list of rows, not {brief(table)}.")
    columns = {index: column_of([row.get(name) for row in rows]) for index, name in enumerate(names)}
    return pandas.DataFrame(columns, index=range(len(rows))).set_axis(pandas.Index(column_of(names)), axis=1)


def _as_row(item: Any) -> Json:
    return item if isinstance(item, dict) else {"error": str(item)} if isinstance(item, Failed) else {"value": item}


def _row_outputs(node: Node, declared: Ports, wired: list[str]) -> Ports:
    return {name: Port(name, stream=True, extra=True) for name in (*declared, *wired)} | dict(_ROW_OUTPUTS)


def _records(frame: Any) -> Iterable[Json]:
    frame = labels_to_columns(frame)
    if not frame.columns.is_unique:
        raise NodetoolError(f"Two columns are named {frame.columns[frame.columns.duplicated()][0]!r}. Rename one.")
    for start in range(0, len(frame), _ROWS_AT_A_TIME):
        for row in frame.iloc[start : start + _ROWS_AT_A_TIME].to_dict("records"):
            yield {name: None if is_missing(value) else value for name, value in row.items()}


@TYPES("nodetool.data.ForEachRow", outputs=_ROW_OUTPUTS, find_outputs=_row_outputs, by_handle=True)
def _for_each_row(context: NodeContext, /, dataframe: Frame = None) -> Iterator[Json]:
    """Sends a table's rows one at a time. Each column is an output too, as in node["text"]. Missing is null."""
    frame = frame_of(dataframe)
    context.expected = len(frame)
    columns: Json = {}
    for index, row in enumerate(_records(frame)):
        if not index:
            columns = _match_outputs(context, row)
        yield {"row": row, "index": index} | {output: row[name] for output, name in columns.items()}


def _match_outputs(context: NodeContext, row: Json) -> Json:
    """The column that each output sends. An output's name is text, and a column's may be a number."""
    names = {str(name): name for name in row}
    if unknown := [output for output in context.outputs if output not in names and output not in _ROW_OUTPUTS]:
        raise NodetoolError(f"There is no column {unknown[0]!r}. {suggest(unknown[0], names, 'columns')}")
    if "index" in names and "index" in context.outputs:
        context.note("The output 'index' sends the column 'index', not the position of the row.")
    if "row" in names:
        context.note("The output 'row' sends the whole row. The column 'row' is a key of that dict.")
    return {output: names[output] for output in context.outputs if output in names and output != "row"}


@TYPES("notebook.data.Record", habits=Habits(takes_failures=True))
def _record(row: Json | None = None, **fields: Any) -> Json:
    """A dict of its inputs, which may have any names, added to `row`. With keep_going, a failure goes in `error`."""
    failures = [value for value in (row, *fields.values()) if isinstance(value, Failed)]
    known = {name: None if isinstance(value, Failed) else value for name, value in fields.items()}
    base = row if isinstance(row, dict) else {} if row is None or isinstance(row, Failed) else {"row": row}
    record = base | known
    used_names = [name for name, value in record.items() if value is not None]
    return record | {find_unused_name("error", used_names, "_output"): str(failures[0])} if failures else record


@TYPES("notebook.data.ToDataFrame", title="To DataFrame", habits=Habits(takes_failures=True))
def _to_dataframe(rows: Iterator[Any] = _NO_ITEMS) -> Frame:
    """Gathers a stream of rows, of lists of rows or of DataFrames into one DataFrame."""
    gathered: list[Any] = []
    for item in rows:
        gathered += _records(frame_of(item)) if is_table(item) else item if isinstance(item, list) else [item]
    return frame_of(gathered)
