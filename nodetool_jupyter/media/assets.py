"""The project's assets: files named by the hash of their content, so each is kept once and never changes."""

import hashlib
import re
import shutil
from pathlib import Path

from ..core.errors import NodetoolError
from ..core.file_references import ASSET_DIRECTORY, ASSET_ID_LENGTH
from ..core.project import get_project
from ..core.storage import replacing, write_atomically
from ..core.values import Json
from ..core.wording import brief
from .formats import suffix_of


def assets_folder() -> Path:
    """It is not resolved: a cloned project could hold a link in its place."""
    return get_project().data_directory.resolve() / ASSET_DIRECTORY


def _place(digest: str, mime: str) -> Path:
    path = assets_folder() / digest[:2] / f"{digest[:ASSET_ID_LENGTH]}{suffix_of(mime)}"
    if path.resolve() != path:
        raise NodetoolError(f"{path} leads through a link, and assets are kept only in the project itself.")
    return path


def store(content: bytes, mime: str) -> Path:
    path = _place(hashlib.sha256(content).hexdigest(), mime)
    if not path.exists():
        write_atomically(path, content)
    return path


def store_file(source: Path, mime: str) -> Path:
    """As `store`, without holding the file in memory."""
    with source.open("rb") as file:
        path = _place(hashlib.file_digest(file, "sha256").hexdigest(), mime)
        if not path.exists():
            file.seek(0)
            with replacing(path) as target:
                shutil.copyfileobj(file, target)
    return path


def address_of(path: Path) -> Json:
    return {"uri": f"asset://{path.name}", "asset_id": path.stem}


def is_id(value: object) -> bool:
    return isinstance(value, str) and bool(re.fullmatch("[0-9a-f]{32}", value))


def find(name: str) -> Path:
    """By its id, with or without the ending."""
    id, _, suffix = name.partition(".")
    found = sorted((assets_folder() / id[:2]).glob(f"{id}.*")) if is_id(id) else []
    for path in sorted(found, key=lambda path: path.suffix != f".{suffix}"):
        if path.resolve() == path and path.is_file():
            return path
    raise NodetoolError(f"This project has no asset {brief(name)}. Give the file itself, or upload it.")
