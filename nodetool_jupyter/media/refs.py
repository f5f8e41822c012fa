"""Making refs, and the one way to read them.

A ref may lead to its own data, to an asset and to a file in the workspace. All else needs a `Reach`.
"""

import base64
import binascii
import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path, PurePath
from typing import Any, NamedTuple
from urllib.parse import unquote, unquote_to_bytes

from ..core.errors import NodetoolError
from ..core.grants import is_beyond_grants
from ..core.project import DATA_DIRECTORY_NAME, get_project, use_project
from ..core.refs import MEDIA, MediaRef
from ..core.storage import workspace_folder
from ..core.values import is_pil_image
from ..core.wording import brief
from . import assets
from .content import Asset, Bytes, Content, Deferred, File
from .formats import kind_of, mime_of

HANDLE_PREFIX = "sandbox://media/"

_SCHEME = re.compile(r"([a-z][a-z0-9+.-]+):", re.IGNORECASE)
_ASSET = re.compile(r"(?:asset://|(?:https?://(?:localhost|127\.0\.0\.1)(?::\d+)?)?/api/storage/)([^/]+)")
_FILE_URL = re.compile(r"^file://[^/]*(/(?=[a-z]:))?", re.IGNORECASE)
_LONGEST_PATH = 4096


def _refuse_file(real: Path, text: str) -> None:
    raise NodetoolError(f"{text!r} is outside the workspace, and you did not type it here.")


def _refuse_address(url: str) -> Content:
    raise NodetoolError(f"Give the media's own data, not {brief(url)}. Addresses are not fetched here.")


class Reach(NamedTuple):
    """What a ref's address may lead to. The defaults allow nothing more than any ref may."""

    allows: Callable[[Path, str], None] = _refuse_file
    """Gets a file's real place and its path as written, and raises to refuse."""
    download: Callable[[str], Content] = _refuse_address
    folder: Path = Path()
    """Where a relative path starts."""


NO_REACH = Reach()


def holding(kind: str, content: Content, **fields: Any) -> Any:
    """A ref to content that is not stored until its address is needed."""
    ref = MEDIA[kind]({"uri": "", "asset_id": None} | fields)
    ref.held = content
    return ref


def stored_ref(content: bytes, mime: str | None = None, kind: str | None = None, **fields: Any) -> Any:
    """Store bytes as an asset. Without `kind`, the ref's type follows from the media type."""
    mime = mime_of(content, mime)
    return asset_ref(assets.store(content, mime), kind or kind_of(mime), **fields)


def asset_ref(path: Path, kind: str, **fields: Any) -> Any:
    return holding(kind, Asset(path), **assets.address_of(path) | fields)


def as_asset(content: Content, kind: str | None = None, filename: str | None = None) -> Any:
    named = {"metadata": {"filename": filename}} if filename else {}
    return asset_ref(content.stored(), kind or kind_of(content.mime), mimeType=content.mime, **named)


def read(value: Any, reach: Reach = NO_REACH) -> tuple[bytes, str]:
    """The bytes and media type of a ref. It blocks, so async code calls it on a thread.

    A node needs no `reach`: what arrives at a media port carries that node's own.
    """
    content = content_of(value, reach)
    return content.read(), content.mime


def content_of(value: Any, reach: Reach = NO_REACH) -> Content:
    """Of a ref, or of what only Python can make: bytes, a `Path` or a PIL image."""
    if isinstance(value, MediaRef) and value.held:
        found: Content = value.held.found()
        return found
    if isinstance(value, Content):
        return value.found()
    if isinstance(value, bytes | bytearray | memoryview):
        return Bytes(bytes(value))
    if isinstance(value, PurePath):
        return getattr(value, "taken", None) or File(Path(value).expanduser().resolve())
    if is_pil_image(value):
        from .pictures import Pixels, normalised

        return Pixels(normalised(value))
    if isinstance(value, str):
        value = {"uri": value}
    if not isinstance(value, Mapping | None):
        raise NodetoolError(f"{brief(value)} is not media. Give a ref, bytes or a path.")
    if not value or not MediaRef.holds_media(value):
        kind = (value or {}).get("type", "media")
        raise NodetoolError(f"No {kind} is set. Choose a file, or connect an output that gives one.")
    if value.get("data"):
        return _inline(value["data"], value.get("mimeType"))
    if getattr(value, "typed", False):
        reach = reach._replace(allows=lambda real, text: None, folder=Path())
    # Text that a function gave may hold a copy of its file, and gains no right from that.
    found = _at(str(value.get("uri") or f"asset://{value['asset_id']}"), reach)
    return getattr(value.get("uri"), "taken", None) or found


def admitted(kind: str, ref: Mapping[str, Any], reach: Reach) -> MediaRef:
    """The ref with the rules under which it will be read, wherever it goes from here."""
    plain, own = MEDIA[kind](ref), MEDIA[kind](ref)
    plain.typed = getattr(ref, "typed", False)
    project = get_project()

    def find_content() -> Content:
        with use_project(project):  # It may be read after the run, from a notebook of another project.
            return content_of(plain, reach)

    own.held = Deferred(find_content)
    return own


def file_named_by(value: Any) -> Path | None:
    """The path in a ref or in text, if that is what it holds. Nothing is checked or read."""
    text = dict.get(value, "uri") if isinstance(value, dict) else value
    if not isinstance(text, str | PurePath) or not 0 < len(text := str(text)) < _LONGEST_PATH or "\0" in text:
        return None
    if text.lower().startswith("file://"):
        return Path(unquote(_FILE_URL.sub("", text)).replace("\0", ""))
    return None if _SCHEME.match(text) or _ASSET.fullmatch(text) else Path(text)


def place_named_by(value: Any, base_directory: Path = Path()) -> Path | None:
    """As `file_named_by`, from `base_directory` and with links followed. Text that is no path cannot fail it."""
    try:
        if (path := file_named_by(value)) is None:
            return None
        is_in_home = any(part.startswith("~") for part in path.parts[:1])
        return Path(os.path.realpath(os.path.expanduser(path) if is_in_home else base_directory / path))  # noqa: PTH111
    except UnicodeError:
        return None


def _at(uri: str, reach: Reach) -> Content:
    if asset := _ASSET.fullmatch(uri):
        return Asset(assets.find(asset[1]))
    if uri.startswith("data:"):
        return _inline(uri, None)
    if uri.lower().startswith(("http://", "https://")):
        return reach.download(uri)
    if uri.startswith(HANDLE_PREFIX):
        raise NodetoolError(f"The handle {brief(uri)} ended with its run. Keep a result with toAsset.")
    if (path := file_named_by(uri)) is None:
        raise NodetoolError(f"{brief(uri)} is not an address that can be read here. Give the file itself.")
    try:
        is_data_path = path.parts[:1] == (DATA_DIRECTORY_NAME,) and reach.folder == Path()
        real = ((get_project().root if is_data_path else reach.folder) / path.expanduser()).resolve()
        if not real.is_relative_to(workspace_folder()) and not real.is_relative_to(assets.assets_folder()):
            if is_beyond_grants(real):
                raise NodetoolError(f"{uri!r} is in a folder of this package's own, which no grant covers.")
            reach.allows(real, uri)
        return File(real)
    except OSError, RuntimeError, UnicodeError:
        raise NodetoolError(f"{brief(uri)} is not the path of a file.") from None


def _inline(data: Any, mime: Any) -> Content:
    if isinstance(data, bytes | bytearray):
        return Bytes(bytes(data), mime if isinstance(mime, str) else None)
    if isinstance(data, str) and data.startswith("data:"):
        mime, _, data = data.removeprefix("data:").partition(",")
        if not mime.endswith(";base64"):
            return Bytes(unquote_to_bytes(data.encode(errors="replace")), mime or "text/plain")
    try:
        return _inline(base64.b64decode("".join(data.split()), validate=True), mime)
    except AttributeError, ValueError, binascii.Error:
        raise NodetoolError(f"A ref's data is bytes or base64, not {brief(data)}.") from None
