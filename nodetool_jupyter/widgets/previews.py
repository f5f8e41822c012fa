"""A value in the form that suits it, a page at a time. The value itself stays in the kernel."""

import base64
import contextlib
import io
import itertools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ..core.errors import NodetoolError
from ..core.masking import known_secrets
from ..core.refs import MEDIA, DataframeRef, ImageRef, is_media
from ..core.values import Json, is_dataframe, is_missing, is_pil_image
from ..core.wording import brief, plural
from ..media.content import Bytes, Content
from ..media.display import shown
from ..media.formats import kind_of, sniffed
from ..media.refs import content_of
from .synced import sendable

PAGE_ROWS = 50
MOST_MEDIA_BYTES = 8 << 20

_PAGE_CHARACTERS = 20_000
_MOST_COLUMNS = 100
_MEDIA = ("image", "audio", "video")


def is_picture(value: Any) -> bool:
    """Cheap enough for every status row."""
    if isinstance(value, bytes):
        return (sniffed(value) or "").startswith("image")
    if isinstance(value, dict):
        return value.get("type") == "image"
    kind = type(value)
    return any(hasattr(kind, name) for name in ("getbands", "savefig", "get_figure", "_repr_png_", "_repr_svg_"))


def _media_of(value: Any) -> Content | None:
    if hasattr(figure := value.get_figure() if hasattr(type(value), "get_figure") else value, "savefig"):
        figure.savefig(file := io.BytesIO(), format="png", bbox_inches="tight")
        return Bytes(file.getvalue())
    if is_pil_image(value):
        return shown(ImageRef.of(value))
    for method, kind in (("_repr_png_", None), ("_repr_svg_", "image/svg+xml")):
        if hasattr(type(value), method) and isinstance(drawn := getattr(value, method)(), bytes | str):
            return Bytes(
                drawn if isinstance(drawn, bytes) else drawn.encode() if kind else base64.b64decode(drawn), kind
            )
    # A ref that may not be read is shown as its keys.
    with contextlib.suppress(NodetoolError):
        if is_media(value) and value["type"] in _MEDIA:
            return shown(value)
        if isinstance(value, Path | bytes) and (name := kind_of(content_of(value).mime)) in _MEDIA:
            return shown(MEDIA[name].of(value))
    return None


def _members(value: Any) -> Any:
    return value.items() if isinstance(value, Mapping) else enumerate(value)


def _has_members(value: Any) -> bool:
    return isinstance(value, Mapping | list | tuple) or getattr(value, "ndim", 0) > 0


def _is_records(value: Any) -> bool:
    first = value[:PAGE_ROWS] if isinstance(value, list) else []
    return len(first) > 1 and all(
        type(row) is dict and "type" not in row and not any(map(_has_members, row.values())) for row in first
    )


def _cell(value: Any) -> str:
    return "" if is_missing(value) else sendable(value if isinstance(value, str) else str(value), 300)


def _table(names: Sequence[Any], labels: Any, rows: Any, total: int) -> Json:
    cells = [[_cell(label), *map(_cell, row)] for label, row in zip(labels, rows, strict=False)]
    return {"kind": "table", "columns": ["", *map(_cell, names)], "rows": cells, "total": total, "size": PAGE_ROWS}


def _summary(value: Any) -> str:
    if is_dataframe(value):
        return f"DataFrame of {plural(len(value), 'row')}"
    if _has_members(value):
        return plural(len(value), "key" if isinstance(value, Mapping) else "item")
    return sendable(known_secrets(brief(value)), 200)


def preview_page(value: Any, path: Sequence[int], offset: int) -> Json:
    """`path` leads into the value, by the place of each member."""
    for place in path:
        value = next(itertools.islice(_members(value), place, None))[1]
    if (media := _media_of(value)) and (kind := kind_of(media.mime)) in _MEDIA:
        if media.size() > MOST_MEDIA_BYTES:
            return {"kind": "text", "text": f"This {media.mime} is too large to show here.", "total": 0, "size": 1}
        return {"kind": kind, "url": f"data:{media.mime};base64,{base64.b64encode(media.read()).decode()}"}
    page = slice(offset, offset + PAGE_ROWS)
    if is_dataframe(value):
        part = value.iloc[page, :_MOST_COLUMNS]
        return _table(part.columns, part.index, part.itertuples(index=False), len(value))
    if isinstance(value, dict) and value.get("type") == "dataframe":
        table = DataframeRef(value)
        return _table(table.names, itertools.count(offset), (table.data or [])[page], len(table.data or ()))
    if _is_records(value) and all(isinstance(row, dict) for row in value[page]):
        names = list(dict.fromkeys(name for row in value[page] for name in row))[:_MOST_COLUMNS]
        return _table(names, itertools.count(offset), (map(row.get, names) for row in value[page]), len(value))
    if _has_members(value):
        entries = list(itertools.islice(_members(value), page.start, page.stop))
        is_mixed = len({type(key) for key, _ in entries}) > 1
        members = [
            {"key": _cell(repr(key) if is_mixed else key), "summary": _summary(member), "opens": _opens(member)}
            for key, member in entries
        ]
        return {"kind": "tree", "members": members, "total": len(value), "size": PAGE_ROWS}
    text = value if isinstance(value, str) else repr(value)
    shown = sendable(text[offset : offset + _PAGE_CHARACTERS], _PAGE_CHARACTERS)
    return {"kind": "text", "text": shown, "total": len(text), "size": _PAGE_CHARACTERS}


def _opens(value: Any) -> bool:
    is_long = isinstance(value, str) and len(value) > 50
    return is_long or _has_members(value) or is_picture(value) or isinstance(value, bytes | Path)
