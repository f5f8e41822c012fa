"""NodeTool's structured values.

Each is a dict in NodeTool's JSON shape, so it saves and crosses into JavaScript unchanged, unknown keys
included. As a type hint it gives a port its type. Keys also read as attributes:

    >>> ImageRef(uri="photo.png").uri
    'photo.png'
"""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, ClassVar, Self

ADDRESS = ("uri", "asset_id", "data")


class Ref(dict[str, Any]):
    type_name: ClassVar[str]
    blank: ClassVar[Mapping[str, Any]]

    def __init__(self, fields: Mapping[str, Any] | None = None, /, **more: Any) -> None:
        super().__init__({"type": self.type_name, **(fields or {}), **more})

    def __getattr__(self, name: str) -> Any:
        if name in self or name in self.blank:
            return self.get(name, self.blank.get(name))
        raise AttributeError(f"{type(self).__name__} has no {name!r}")


class MediaRef(Ref):
    """Media by address (`uri`), by stored asset (`asset_id`) or inline (`data`).

    A ref may also hold its content, such as decoded pixels. Those are encoded and stored as an asset only when
    something reads the ref's address, which all that turns it into JSON does.
    """

    blank: ClassVar = {"uri": "", "asset_id": None, "data": None, "metadata": None}

    library: ClassVar[Any] = None
    """`media/python.py`, which lies above this package and puts itself here."""

    held: Any = None
    """Content that whoever has this very object may read. JSON cannot carry it, so no file or guest can forge it."""
    typed = False
    """The user's Python wrote its address, as `uri=`. Fields from elsewhere are passed as one mapping."""

    def __init__(self, fields: Mapping[str, Any] | None = None, /, **more: Any) -> None:
        super().__init__(fields, **more)
        self.typed = "uri" in more

    @classmethod
    def of(cls, value: Any, *, rate: int | None = None) -> Self:
        """From a path, bytes, a PIL image or an array. `rate` is an array's samples in a second, for audio."""
        ref: Self = cls.library.ref_of(cls.type_name, value, rate)
        return ref

    def to_bytes(self) -> bytes:
        return bytes(self.library.as_bytes(self))

    def to_path(self) -> Path:
        return Path(self.library.as_path(self))

    def to_pil(self) -> Any:
        return self.library.as_pil(self)

    def to_array(self) -> Any:
        return self.library.as_array(self)

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write it to a file, in the format that the name's ending stands for."""
        return Path(self.library.save(self, Path(path).expanduser()))

    def _repr_mimebundle_(self, **_: Any) -> Any:
        return self.library.bundle(self)

    @property
    def is_set(self) -> bool:
        return self.holds_media(self)

    @staticmethod
    def holds_media(ref: Mapping[str, Any]) -> bool:
        return bool(getattr(ref, "held", None) or ref.get("uri") or ref.get("asset_id") or ref.get("data"))

    @property
    def is_unstored(self) -> bool:
        return self.held is not None and not any(map(super().get, ADDRESS))

    @property
    def fields(self) -> dict[str, Any]:
        """Its keys as they are now. This stores nothing."""
        return dict(super().items())

    def _address(self, key: str = "uri") -> None:
        if key in ADDRESS and self.is_unstored:
            self.update(self.held.address())

    def __getitem__(self, key: str) -> Any:
        self._address(key)
        return super().__getitem__(key)

    def __setitem__(self, key: str, value: Any) -> None:
        if key in ADDRESS:
            super().update({name: self.blank[name] for name in ADDRESS if name in self and self.held})
            self.held, self.typed = None, False
        super().__setitem__(key, value)

    def get(self, key: str, default: Any = None) -> Any:
        self._address(key)
        return super().get(key, default)

    def items(self) -> Any:
        self._address()
        return super().items()

    def values(self) -> Any:
        self._address()
        return super().values()

    def __iter__(self) -> Iterator[str]:
        # Without a method here, `dict(ref)` and `**ref` would copy the keys behind the back of those above.
        return super().__iter__()

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, dict) and dict(self) == dict(other))

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __reduce__(self) -> Any:
        return type(self), (self.fields,), vars(self)

    def __repr__(self) -> str:
        return f"<{self.type_name}: {self.held}>" if self.is_unstored else super().__repr__()


class ImageRef(MediaRef):
    type_name = "image"


class AudioRef(MediaRef):
    type_name = "audio"


class VideoRef(MediaRef):
    type_name = "video"


class DocumentRef(MediaRef):
    type_name = "document"


class ModelRef(Ref):
    """A model of a provider. Models other than language models carry their own `type`."""

    type_name = "language_model"
    blank: ClassVar = {"provider": "", "id": "", "name": ""}


class DataframeRef(Ref):
    """A table as files hold it: `columns` of `{name, data_type}`, and `data` as rows of cells."""

    type_name = "dataframe"
    blank: ClassVar = {"columns": (), "data": ()}

    @property
    def names(self) -> list[str]:
        return [column["name"] for column in self.columns or ()]

    def records(self) -> list[dict[str, Any]]:
        names = self.names
        return [dict(zip(names, row, strict=True)) for row in self.data or ()]


class Color(Ref):
    type_name = "color"
    blank: ClassVar = {"value": None}


class ImageSize(Ref):
    type_name = "image_size"
    blank: ClassVar = {"width": 0, "height": 0}


class Message(Ref):
    type_name = "message"
    blank: ClassVar = {"id": None, "role": "", "content": "", "thread_id": None}


REFS: dict[str, type[Ref]] = {
    ref.type_name: ref
    for ref in (ImageRef, AudioRef, VideoRef, DocumentRef, ModelRef, DataframeRef, Color, ImageSize, Message)
} | {f"{kind}_model": ModelRef for kind in ("image", "video", "asr", "embedding", "tts")}

MEDIA: dict[str, type[MediaRef]] = {ref.type_name: ref for ref in (ImageRef, AudioRef, VideoRef, DocumentRef)}


def is_media(value: object) -> bool:
    """A media ref, also as the plain dict that a file or a guest gives."""
    return isinstance(value, dict) and isinstance(kind := value.get("type"), str) and kind in MEDIA
