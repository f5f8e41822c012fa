"""Reading and writing files. A write replaces its file whole, or not at all."""

import datetime
import io
import itertools
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, TypedDict

from ..core.errors import NodetoolError
from ..core.extras import require
from ..core.storage import create_directory, workspace_folder, write_atomically
from ..core.values import simplify, to_json
from ..graph.nodetypes import Habits, NodeContext
from . import tabular
from .data.csv_columns import ColumnParser
from .data.csv_reader import CsvOptions, read_csv
from .data.csv_writer import encode_csv
from .frames import Frame, frame_of
from .permissions import permitted
from .signatures import Extra, Family, Flags, Setting, typed
from .templates import as_text

TYPES = Family("Files", habits=Habits(effects=frozenset({"files"})), summary="path")

FilePath = Annotated[str, Flags(is_path=True)]
Folder = Annotated[Any, Flags(is_path=True)]

LINE_SUFFIXES = (".jsonl", ".ndjson")


@TYPES("notebook.files.ReadText")
def _read_text(context: NodeContext, /, path: FilePath, encoding: Setting[str] = "") -> str:
    """The text of a file. Without `encoding`, it is UTF-8, UTF-16, what its HTML declares, or Windows-1252."""
    return tabular.read_text(permitted(context, "path", path), context.note, encoding).replace("\r\n", "\n")


@TYPES("notebook.files.ReadCSV")
def _read_csv(
    context: NodeContext,
    /,
    path: FilePath,
    separator: Setting[str] = "",
    header_line: Setting[int] = 0,
    decimal: Setting[str] = "",
    encoding: Setting[str] = "",
) -> Frame:
    """A CSV file as a DataFrame. Its separator, header line, decimal mark and encoding are found unless given."""
    options = CsvOptions(separator, header_line, decimal, encoding, note=context.note)
    return ColumnParser(read_csv(permitted(context, "path", path), options)).build_dataframe()


@TYPES("notebook.files.ReadJSON")
def _read_json(context: NodeContext, /, path: FilePath, encoding: Setting[str] = "") -> Any:
    """The value in a JSON file, or the list of those in a .jsonl file."""
    real = permitted(context, "path", path)
    parse = tabular.parse_json_lines if real.suffix.lower() in LINE_SUFFIXES else tabular.parse_json
    return parse(tabular.read_text(real, context.note, encoding), real.name)


@TYPES("notebook.files.ReadParquet")
def _read_parquet(context: NodeContext, /, path: FilePath) -> Frame:
    """A Parquet file as a DataFrame."""
    import pandas

    require("pyarrow", "parquet")
    try:
        return pandas.read_parquet(real := permitted(context, "path", path))
    except (OSError, ValueError) as error:
        raise NodetoolError(f"Cannot read {real} as Parquet: {getattr(error, 'strerror', None) or error}") from None


def _write(context: NodeContext, path: Any, content: bytes) -> Path:
    real, execution = permitted(context, "path", path, is_written=True), context.surroundings
    written = execution.job.scratch.setdefault("written", {}) if execution else {}
    repeats = execution and (context.tag or execution.row is not None) and "path" not in context.wired
    if repeats or written.setdefault(real, own := object()) is not own:
        advice = "Gather the items first, with ToDataFrame or Collect, or give each a path of its own."
        raise NodetoolError(f"It would write {real.name} more than once in this run, and keep only the last. {advice}")
    try:
        write_atomically(real, content)
    except OSError as error:
        raise NodetoolError(f"Cannot write {real}: {error.strerror}.") from None
    return real


@TYPES("notebook.files.WriteCSV")
def _write_csv(context: NodeContext, /, data: Any, path: FilePath, escape_formulas: Setting[bool] = True) -> Path:
    """Writes a DataFrame, a Series or rows. Text that a spreadsheet would run as a formula gets a ' in front."""
    return _write(context, path, encode_csv(frame_of(data), context.note, escape_formulas=escape_formulas))


def json_bytes(data: Any, *, lines: bool) -> bytes:
    try:
        value = to_json(data, lambda item: None if type(item) is float and item != item else simplify(item))
    except (TypeError, ValueError) as error:
        raise NodetoolError(f"It cannot be written as JSON: {error}.") from None
    values = value if lines and isinstance(value, list) else [value]
    text = "".join(json.dumps(one, ensure_ascii=False, indent=None if lines else 2) + "\n" for one in values)
    return text.encode(errors="backslashreplace")


@TYPES("notebook.files.WriteJSON")
def _write_json(context: NodeContext, /, data: Any, path: FilePath) -> Path:
    """Writes a value as JSON. A .jsonl file gets one line for each item or row."""
    return _write(context, path, json_bytes(data, lines=str(path).lower().endswith(LINE_SUFFIXES)))


@TYPES("notebook.files.WriteParquet")
def _write_parquet(context: NodeContext, /, data: Any, path: FilePath) -> Path:
    """Writes a DataFrame or a list of rows."""
    require("pyarrow", "parquet")
    frame_of(data).to_parquet(file := io.BytesIO())
    return _write(context, path, file.getvalue())


class _Found(TypedDict):
    path: Path
    name: Extra[str]
    index: Extra[int]


@TYPES("notebook.files.ListFiles", summary="folder")
def _list_files(
    context: NodeContext, /, folder: Folder, pattern: Setting[str] = "*", include_subdirectories: Setting[bool] = False
) -> Iterator[_Found]:
    """Sends the path of each file in a folder that fits a pattern such as *.pdf, by name. Hidden ones are left out."""
    root, paths = files_in(context, folder, pattern, include_subdirectories)
    context.expected = len(paths)
    for index, path in enumerate(paths):
        yield {"path": path, "name": path.relative_to(root).as_posix(), "index": index}


def files_in(context: NodeContext, folder: Any, pattern: str, include_subdirectories: bool) -> tuple[Path, list[Path]]:
    root = permitted(context, "folder", folder)
    if not root.is_dir():
        raise NodetoolError(f"There is no folder {root}.")
    paths = []
    for path in sorted(root.rglob("*") if include_subdirectories else root.iterdir()):
        name = path.relative_to(root)
        fits = Path(name.as_posix().lower()).match(pattern.lower() or "*")
        if fits and path.is_file() and not any(part.startswith(".") for part in name.parts):
            if path.resolve().is_relative_to(root):
                paths.append(path)
            else:
                context.note(f"{name} is left out: it is a link to a file outside the folder.")
    return root, paths


@TYPES("nodetool.text.SaveText", summary="name")
def _save_text(
    context: NodeContext,
    /,
    text: Any = "",
    folder: Setting[Folder] = None,
    name: Setting[str] = "%Y-%m-%d-%H-%M-%S.txt",
) -> Annotated[Path, typed("any")]:
    """Writes text to a new file, by default in the workspace. The name may hold a date, as %Y does the year."""
    is_blank = not folder or (isinstance(folder, dict) and not (folder.get("path") or folder.get("uri")))
    root = workspace_folder() if is_blank else permitted(context, "folder", folder, is_written=True)
    wish = Path(datetime.datetime.now().astimezone().strftime(name))
    if wish.name != str(wish) or wish.name in ("", ".."):
        raise NodetoolError(f"name is a file's name with no folder, not {name!r}.")
    create_directory(root)
    for number in itertools.count(1):
        path = root / (wish if number == 1 else wish.with_stem(f"{wish.stem}-{number}"))
        try:
            with path.open("xb") as file:
                file.write(tabular.encode_text(as_text(text), context.note))
        except FileExistsError:
            continue
        break
    return path
