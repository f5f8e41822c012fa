"""A script as two text files: STEM.js with its code, and the manifest STEM.script.json with the rest."""

import hashlib
import json
import re
import unicodedata
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

from ..core.errors import ScriptError
from ..core.source_text import normalize_text
from ..core.values import Json
from .document import MAX_FILE_BYTES, ScriptDocument
from .validation import shape_errors

CODE_SUFFIX = ".js"
MANIFEST_SUFFIX = ".script.json"
FORMAT_VERSION = 1

_OWN_KEY = "nodetool_jupyter"
# The timeline is in this clone's timelines.db, so its id means nothing to another clone.
_OMITTED_KEYS = ("code", "linkedTimelineId", _OWN_KEY)
_PORTABLE_STEM = re.compile(r"(?!(con|prn|aux|nul|com\d|lpt\d)$)\w[\w-]{0,79}", re.ASCII | re.IGNORECASE)
_ID = re.compile(r"[\w-]{1,64}", re.ASCII)
_CONFLICT = re.compile(r"^<{7}( .*)?$(?s:.*?)^>{7}( .*)?$", re.MULTILINE)


class ScriptFileError(ScriptError):
    """One script's files cannot be read. They are not written until the user corrects them."""


class ScriptFiles(NamedTuple):
    id: str | None
    name: str
    document: ScriptDocument


def list_stems(name: str) -> list[str]:
    """Return the stems that may hold the script `name`, in order of preference. All are portable ASCII."""
    words = re.findall(r"\w+", unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode())
    prefix, digest = "-".join(words)[:40] or "script", hashlib.sha256(name.casefold().encode()).hexdigest()
    hashed_stems = [f"{prefix}-{digest[:length]}" for length in (8, 16, 64)]
    return [name, *hashed_stems] if _PORTABLE_STEM.fullmatch(name) else hashed_stems


def is_stem_of(stem: str, name: str) -> bool:
    return stem.casefold() in map(str.casefold, list_stems(name))


def get_default_name(stem: str) -> str:
    return unicodedata.normalize("NFC", stem)  # macOS may decompose a file name.


def encode_text(text: str) -> bytes:
    return f"{normalize_text(text)}\n".encode(errors="surrogatepass")


def decode_text(content: bytes) -> str:
    return normalize_text(content.decode(json.detect_encoding(content), "surrogatepass"))


def find_conflict_line(text: str) -> int | None:
    conflict = _CONFLICT.search(text)
    return text.count("\n", 0, conflict.start()) + 1 if conflict else None


def get_manifest_fields(document: ScriptDocument) -> Json:
    return {key: value for key, value in document.record.items() if key not in _OMITTED_KEYS}


def serialize_script(id: str, name: str, stem: str, document: ScriptDocument) -> tuple[bytes, bytes]:
    """Return the content of the code file and of the manifest."""
    own: Json = {"version": FORMAT_VERSION, "id": id}
    if name != get_default_name(stem):
        own["name"] = name
    # A grant is for the exact code, and editors change the end of a file.
    if trailing_whitespace := document.code[len(document.code.rstrip()) :]:
        own["trailing_whitespace"] = trailing_whitespace
    manifest = json.dumps({_OWN_KEY: own} | get_manifest_fields(document), indent=2, ensure_ascii=False)
    return encode_text(document.code), encode_text(manifest)


def parse_script(directory: Path, stem: str, code: bytes, manifest: bytes) -> ScriptFiles | None:
    """Return None if the manifest is another program's JSON."""
    path = Path(directory.name, stem + MANIFEST_SUFFIX)
    record = _parse_json(path, manifest)
    if not isinstance(record, dict) or _OWN_KEY not in record:
        return None
    own = _check_own_fields(path, record.pop(_OWN_KEY))
    text = _decode_file(Path(directory.name, stem + CODE_SUFFIX), code) + own.get("trailing_whitespace", "")
    try:
        document = ScriptDocument.read({"document": {"schemaVersion": 1} | record | {"code": text}})[0]
    except ScriptError as error:
        _fail(path, None, str(error))
    if errors := shape_errors(document):
        _fail(path, None, errors[0].message)
    # A name that does not lead to this stem means that the files were renamed.
    name = own.get("name", "")
    is_current_name = name and name.isprintable() and is_stem_of(stem, name)
    return ScriptFiles(own.get("id"), name if is_current_name else get_default_name(stem), document)


def load_script_files(path: Path) -> ScriptFiles | None:
    """Read the script whose code file or manifest is `path`. Return None if `path` is another kind of file."""
    suffix = next((suffix for suffix in (CODE_SUFFIX, MANIFEST_SUFFIX) if path.name.endswith(suffix)), None)
    if suffix is None or not path.is_file():
        return None
    stem = path.name.removesuffix(suffix)
    code_path, manifest_path = path.with_name(stem + CODE_SUFFIX), path.with_name(stem + MANIFEST_SUFFIX)
    if suffix == CODE_SUFFIX and not manifest_path.exists():
        raise ScriptFileError(f"Cannot open {path}: its manifest {manifest_path.name} is missing.")
    manifest = read_script_file(manifest_path)
    if parse_script(path.parent, stem, b"", manifest) is None:
        return None
    return parse_script(path.parent, stem, read_script_file(code_path), manifest)


def read_script_file(path: Path) -> bytes:
    relative_path = Path(path.parent.name, path.name)
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            _fail(relative_path, None, f"The file is over {MAX_FILE_BYTES >> 20} MB.")
        return path.read_bytes()
    except OSError as error:
        _fail(relative_path, None, f"{error.strerror}.")


def _fail(path: Path, line: int | None, reason: str) -> NoReturn:
    raise ScriptFileError(f"{path.as_posix()}{f', line {line}' if line else ''}: {reason}")


def _decode_file(path: Path, content: bytes) -> str:
    try:
        text = decode_text(content)
    except UnicodeDecodeError as error:
        _fail(path, content.count(b"\n", 0, error.start) + 1, "The text is not UTF-8. Save the file as UTF-8.")
    if line := find_conflict_line(text):
        _fail(path, line, "The file has an unresolved merge conflict. Resolve it and remove the markers.")
    return text


def _parse_json(path: Path, content: bytes) -> Any:
    try:
        return json.loads(_decode_file(path, content))
    except json.JSONDecodeError as error:
        _fail(path, error.lineno, f"Invalid JSON at column {error.colno}: {error.msg}.")
    except (ValueError, RecursionError) as error:
        _fail(path, None, f"Invalid JSON: {error}.")


def _check_own_fields(path: Path, own: Any) -> Json:
    fields: Json = dict(own) if isinstance(own, dict) else {}
    version = fields.pop("version", None)
    if isinstance(version, int | float) and version > FORMAT_VERSION:
        _fail(path, None, "A newer nodetool-jupyter wrote this file. Upgrade to use it.")
    if version != FORMAT_VERSION or not all(isinstance(value, str) for value in fields.values()):
        _fail(path, None, f'{_OWN_KEY} must be an object with "version": 1, and strings for its other keys.')
    if "id" in fields and not _ID.fullmatch(fields["id"]):
        _fail(path, None, f"{_OWN_KEY}.id must be 1 to 64 letters, digits, '_' or '-'.")
    if fields.get("trailing_whitespace", "").strip():
        _fail(path, None, f"{_OWN_KEY}.trailing_whitespace must contain only whitespace.")
    return fields
