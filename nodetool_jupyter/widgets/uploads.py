"""Files that the user picks in the inspector. They come in pieces, and become assets or go to the workspace."""

import hashlib
import json
from pathlib import Path, PureWindowsPath

from ..core.errors import EditError, NodetoolError
from ..core.file_references import UPLOAD_DIRECTORY, UPLOAD_ID_LENGTH
from ..core.project import DATA_DIRECTORY_NAME, get_project
from ..core.refs import MEDIA
from ..core.storage import write_atomically
from ..core.values import Json, to_display_json
from ..graph.nodetypes import Port
from ..media.formats import mime_of_name
from ..media.refs import stored_ref
from ..nodes.data.csv_columns import ColumnParser
from ..nodes.data.csv_reader import CsvOptions, read_csv

MAX_UPLOAD_MB = 512
_MOST_TABLE_CELLS = 50_000


class Uploads:
    def __init__(self) -> None:
        self._id, self._content = "", bytearray()

    def take(self, port: Port, request: Json) -> str | None:
        """After the last piece, the text of a field that refers to the file."""
        if request["start"] == 0:
            self._id, self._content = request["upload"], bytearray()
        if (request["upload"], request["start"]) != (self._id, len(self._content)):
            raise EditError("A part of the file was lost on the way. Upload it again.")
        if request["size"] > MAX_UPLOAD_MB << 20:
            raise EditError(f"A file may have at most {MAX_UPLOAD_MB} MB. Type its path instead.")
        self._content += request["buffer"] or b""
        if len(self._content) < request["size"]:
            return None
        content, self._content = bytes(self._content), bytearray()
        name = PureWindowsPath(request["file"]).name.strip(".") or "file"
        if (kind := (port.type.item if port.type.name == "list" else port.type).name) in MEDIA:
            ref = stored_ref(content, mime_of_name(name), kind, metadata={"filename": name})
            return json.dumps([ref] if port.type.name == "list" else ref)
        relative_path = UPLOAD_DIRECTORY / hashlib.sha256(content).hexdigest()[:UPLOAD_ID_LENGTH] / name
        path = get_project().data_directory.resolve() / relative_path
        if path.resolve() != path:
            raise EditError(f"{path} leads through a symbolic link, and uploads are stored only in the project.")
        write_atomically(path, content)
        return _reference(port, path, f"{DATA_DIRECTORY_NAME}/{relative_path}")


def _reference(port: Port, path: Path, stored_path: str) -> str:
    kind = port.type
    if port.is_path:
        return stored_path if kind.name == "str" else json.dumps(stored_path)
    if kind.name != "dataframe":
        ref = {"type": (kind.item if kind.name == "list" else kind).name, "uri": stored_path}
        return json.dumps([ref] if kind.name == "list" else ref)
    advice = f"Give a Read CSV node the path {stored_path}."
    try:
        # The field shows the table that was read, and has no place for notes or options.
        frame = ColumnParser(read_csv(path, CsvOptions(note=lambda text: None))).build_dataframe()
    except NodetoolError as error:
        raise EditError(f"{error} {advice}") from None
    if frame.size > _MOST_TABLE_CELLS:
        raise EditError(f"This table is too large to keep in the workflow. {advice}")
    rows = zip(*(frame[name].tolist() for name in frame), strict=True)
    table = {"type": "dataframe", "columns": [{"name": name, "data_type": "object"} for name in frame]}
    return json.dumps(table | {"data": to_display_json([*map(list, rows)])})
