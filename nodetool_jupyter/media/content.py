"""What a ref leads to: bytes, a file, or decoded pixels or samples. None of them is ever changed."""

import hashlib
import io
import os
import shutil
import tempfile
import weakref
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any, BinaryIO, Self

from ..core.errors import NodetoolError
from ..core.storage import call_untracked
from ..core.temporary_files import get_scratch_prefix, remove_abandoned_files
from ..core.values import Json
from . import assets
from .formats import HEAD_BYTES, mime_of, mime_of_name

MAX_READ_MB = 1024

_MOST_PICKLED_BYTES = 16 << 20


class Content:
    mime: str
    memory = 0
    """The bytes that a copy of it would take."""
    origin: Path | None = None
    """The user's file that it came from."""

    def read(self) -> bytes:
        raise NotImplementedError

    def open(self) -> BinaryIO:
        return io.BytesIO(self.read())

    def size(self) -> int:
        return len(self.read())

    def identity(self) -> Any:
        """Equal only for equal content."""
        return hashlib.blake2b(self.read()).digest()

    def stored(self) -> Path:
        return assets.store(self.read(), self.mime)

    def lasting_path(self) -> Path:
        """A file that is still there when the ref is gone."""
        return self.stored()

    def error(self, message: object) -> NodetoolError:
        return NodetoolError(f"{self.origin}: {message}" if self.origin else str(message))

    def address(self) -> Json:
        return assets.address_of(self.stored())

    def found(self) -> Content:
        return self

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __str__(self) -> str:
        return f"{self.mime}, {self.size():,} bytes"


class Bytes(Content):
    def __init__(self, content: bytes, mime: str | None = None) -> None:
        self._content, self.mime, self.memory = content, mime_of(content, mime), len(content)

    def read(self) -> bytes:
        return self._content


class File(Content):
    def __init__(self, path: Path) -> None:
        if not path.is_file():
            raise NodetoolError(f"There is no file {path}.")
        self._path = self.origin = path

    @cached_property
    def mime(self) -> str:  # type: ignore[override]
        with self.open() as file:
            return mime_of(file.read(HEAD_BYTES), mime_of_name(self._path.name))

    def open(self) -> BinaryIO:
        try:
            return self._path.open("rb")
        except OSError as error:
            raise NodetoolError(f"Cannot read {self._path}: {error.strerror}.") from None

    def read(self) -> bytes:
        with self.open() as file:
            if self.size() > MAX_READ_MB << 20:
                raise NodetoolError(f"Size limit: {self._path.name} has more than {MAX_READ_MB:,} MB to read at once.")
            return file.read()

    def size(self) -> int:
        return self._path.stat().st_size

    def identity(self) -> Any:
        return _state_of(self._path)

    def stored(self) -> Path:
        return assets.store_file(self._path, self.mime)

    def path(self) -> Path:
        return self._path

    def lasting_path(self) -> Path:
        return self._path

    def __reduce__(self) -> Any:
        return type(self), (self._path,)


def _state_of(path: Path) -> Any:
    try:
        state = path.stat()
    except OSError:
        return None
    return str(path), state.st_size, state.st_mtime_ns, state.st_ctime_ns


class Watched(File):
    """A file that would cost too much to copy. Once it has changed, it is refused."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._state = _state_of(path)

    @property
    def has_changed(self) -> bool:
        return bool(_state_of(self._path) != self._state)

    def found(self) -> Content:
        if self.has_changed:
            raise self.error("The file has changed since the node that gave it ran. Run that node again.")
        return self

    def identity(self) -> Any:
        return self._state

    def __reduce__(self) -> Any:
        return type(self), (self._path,), {"_state": self._state}


class Asset(File):
    def identity(self) -> Any:
        return self._path.name

    def stored(self) -> Path:
        return self._path if self._path.is_relative_to(assets.assets_folder()) else super().stored()

    def __reduce__(self) -> Any:
        return _asset_here, (self._path,)


def _asset_here(path: Path) -> Asset:
    """The cache serves every project. One that outlives its asset fails here, which makes it a miss."""
    return Asset(Asset(path).stored())


class Scratch(File):
    """A file to write a result to. It is deleted with the last ref to it."""

    def __init__(self, suffix: str) -> None:
        call_untracked(remove_abandoned_files, Path(tempfile.gettempdir()))
        descriptor, name = tempfile.mkstemp(suffix, get_scratch_prefix())
        os.close(descriptor)
        super().__init__(Path(name))
        self.origin = None
        weakref.finalize(self, self._path.unlink, missing_ok=True)

    @cached_property
    def _asset(self) -> Path:
        return super().stored()

    def identity(self) -> Any:
        return self._asset.name

    def stored(self) -> Path:
        return self._asset

    def lasting_path(self) -> Path:
        return self._asset

    def __reduce__(self) -> Any:
        return _asset_here, (self._asset,)


class Copy(Scratch):
    """What a file held at one time. One that stands for the file is known by it for as long as that is unchanged."""

    def __init__(self, file: File, *, stands_for_it: bool = False) -> None:
        super().__init__(file.path().suffix)
        self.origin, self._state = file.origin, file.identity() if stands_for_it else None
        try:
            shutil.copyfile(file.path(), self._path)
        except OSError as error:
            raise NodetoolError(f"Cannot copy {file.path()}: {error.strerror}.") from None

    def identity(self) -> Any:
        if self._state:
            return self._state
        with self._path.open("rb") as file:
            return hashlib.file_digest(file, "blake2b").digest()

    def lasting_path(self) -> Path:
        return self.origin if self.origin and self._state and self._state == _state_of(self.origin) else self._asset

    def __reduce__(self) -> Any:
        if self.size() > _MOST_PICKLED_BYTES:
            return super().__reduce__()
        return Bytes, (self.read(), self.mime), {"origin": self.origin}


class Decoded(Content):
    """Pixels or samples. They are encoded at most once, and only for someone who needs the bytes."""

    def encode(self) -> bytes:
        raise NotImplementedError

    @cached_property
    def _encoded(self) -> bytes:
        return self.encode()

    def read(self) -> bytes:
        return self._encoded


class Deferred(Content):
    """An address, with the rules that hold for it. A node that only passes it on reads and fetches nothing."""

    def __init__(self, find: Callable[[], Content]) -> None:
        self._find = find
        self._found: Content | None = None

    def found(self) -> Content:
        self._found = self._found or self._find()
        return self._found

    def identity(self) -> Any:
        return self.found().identity()

    def __reduce__(self) -> Any:
        try:
            return _same, (self.found(),)
        except NodetoolError:
            return _same, (None,)


def _same(content: Content | None) -> Content | None:
    return content
