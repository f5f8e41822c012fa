"""`workspace`: files in the guest's own folder, and in folders that the user granted."""

import asyncio
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ...core.errors import ScriptError
from ...core.grants import is_beyond_grants
from ...core.storage import create_directory, user_folder, workspace_folder, write_atomically
from ...core.text_encoding import decode_file
from ...core.values import Json
from ...core.wording import brief
from ...media.content import Content, File
from ...media.refs import as_asset
from ..access import Access
from ..values import as_bytes

MAX_FILE_MB = 256
MAX_WRITTEN_MB = 1024


class Workspace:
    def __init__(self, access: Access, find_media: Callable[[Any], Content], log: Callable[[str], None]) -> None:
        self._access, self._find_media, self._log = access, find_media, log
        self._root = workspace_folder()
        self._written = 0
        # One at a time and in order, so that a read sees the write before it, and no move outruns a check.
        self._turn = asyncio.Lock()

    async def call(self, member: str, arguments: list[Any]) -> Any:
        operations: dict[str, Any] = {
            "root": lambda: str(self._root),
            "read": self._read_text,
            "readBytes": self._read,
            "write": self._write,
            "writeBytes": self._write,
            "list": lambda path=".": sorted(entry.name for entry in self._inside(path).iterdir()),
            "mkdir": lambda path: self._inside(path).mkdir(parents=True, exist_ok=True),
            "copy": lambda source, target: self._write(target, self._read(source)),
            "move": self._move,
            "remove": self._remove,
            "stat": self._stat,
            "fromAsset": self._from_asset,
            "toAsset": self._to_asset,
        }
        async with self._turn:
            try:
                create_directory(self._root)
                return await asyncio.to_thread(operations[member], *arguments)
            except OSError as error:
                paths = ", ".join(map(repr, arguments[: 2 if member in ("copy", "move") else 1]))
                raise ScriptError(f"workspace.{member}({paths}): {error.strerror or error}") from None

    def _inside(self, path: object, *, follow: bool = True) -> Path:
        """The real place of a path. Without `follow`, a last part that is a link stands for the link."""
        if not isinstance(path, str):
            raise ScriptError(f"A workspace path is text, not {brief(path)}")
        joined = self._root / path
        real = joined.resolve() if follow or joined.name in ("", "..") else joined.parent.resolve() / joined.name
        if real.is_relative_to(self._root):
            return real
        if is_beyond_grants(real):
            raise ScriptError(f"{path!r} is outside the workspace, in a folder that no grant covers")
        if not any(real.is_relative_to(folder) for folder in self._access.grant.folders):
            raise self._access.refusal(f"{path!r} is outside the workspace", 'folders="PATH"', "folder:PATH")
        return real

    def _entry(self, path: object) -> Path:
        """A file or folder to move or remove."""
        real = self._inside(path, follow=False)
        kept = (self._root, user_folder().resolve(), *self._access.grant.folders)
        if any(folder.is_relative_to(real) for folder in kept):
            raise ScriptError(f"{path!r} is, or holds, a folder that must stay where it is")
        return real

    def _read(self, path: object) -> bytes:
        real = self._inside(path)
        size = real.stat().st_size
        if not real.is_file():
            raise ScriptError(f"{path!r} is not a file")
        if size > MAX_FILE_MB << 20:
            raise ScriptError(f"File limit: {path!r} is larger than {MAX_FILE_MB} MB")
        return real.read_bytes()

    def _read_text(self, path: object) -> str:
        fix = "Use readBytes, and a TextDecoder for its encoding."
        return decode_file(self._read(path), repr(path), lambda text: self._log(f"[warn] {text}"), fix)

    def _write(self, path: object, data: object) -> None:
        real, content = self._inside(path), as_bytes(data)
        if real.is_dir():
            raise ScriptError(f"{path!r} is a folder")
        self._count(len(content))
        write_atomically(real, content)

    def _from_asset(self, asset: object, path: object) -> object:
        is_id = isinstance(asset, str) and ":" not in asset and "/" not in asset
        self._write(path, self._find_media(f"asset://{asset}" if is_id else asset).read())
        return path

    def _to_asset(self, path: object) -> Any:
        content = File(real := self._inside(path))
        self._count(content.size())
        return as_asset(content, None, real.name)

    def _count(self, size: int) -> None:
        self._written += size
        if self._written > MAX_WRITTEN_MB << 20:
            raise ScriptError(f"Write limit: the body wrote more than {MAX_WRITTEN_MB:,} MB")

    def _move(self, source: object, target: object) -> None:
        old, new = self._entry(source), self._entry(target)
        if new.is_dir():
            raise ScriptError(f"{target!r} is a folder. Give the whole new path")
        old.lstat()
        new.parent.mkdir(parents=True, exist_ok=True)
        if new.is_symlink():
            new.unlink()  # A move across disks would write through it.
        shutil.move(old, new)

    def _remove(self, path: object) -> None:
        real = self._entry(path)
        if real.is_dir() and not real.is_symlink():
            real.rmdir()
        else:
            real.unlink()

    def _stat(self, path: object) -> Json:
        real = self._inside(path)
        if not real.exists():
            return {"exists": False}
        stat = real.stat()
        return {
            "exists": True,
            "size": stat.st_size,
            "isDirectory": real.is_dir(),
            "isFile": real.is_file(),
            "isSymlink": (self._root / str(path)).is_symlink(),
            "modifiedMs": stat.st_mtime * 1000,
            "createdMs": getattr(stat, "st_birthtime", stat.st_ctime) * 1000,
            "accessedMs": stat.st_atime * 1000,
        }
