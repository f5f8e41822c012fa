"""`nodetool.timelines`. The arguments are checked as those of the other media calls are."""

import json
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ...core.errors import ScriptError
from ...core.values import Json
from ...core.wording import brief
from ...media.checks import within
from ...media.timelines.store import SUMMARY_KEYS, Entry, Owner, TimelineStore
from ..access import TimelineLink

if TYPE_CHECKING:
    from .media import Media


class Timelines:
    """For one call of a body. `self` has a hint where `Media.apply` is to fill it in."""

    def __init__(self, media: Media, link: TimelineLink) -> None:
        self._media, self._link, self._store = media, link, TimelineStore()
        self._names: list[str | None] = []
        """A script has a timeline for each name that it saves under in a run, in this order."""
        self._saved: dict[str, int] = {}

    def _read(self, id: str, version: int | None) -> tuple[Entry, Json]:
        """A run sees what it saved, even if another run of its script has saved since."""
        return self._store.get(id, self._saved.get(id) if version is None else version)

    def listed(self: Timelines, *, query: str = "", limit: int = 20) -> Json:
        found = self._store.all(query)
        return {"timelines": [one.summary() for one in found[: int(within("limit", limit, 1))]], "total": len(found)}

    def get(self: Timelines, id: str, *, version: int | None = None) -> Json:
        entry, document = self._read(id, version)
        return document | entry.summary()

    def versions(self: Timelines, id: str) -> Json:
        return {"versions": [entry.summary() for entry in self._store.history(id)]}

    def set_document(
        self: Timelines,
        id: str | None = None,
        document: Any = None,
        *,
        name: str | None = None,
        width: Any = None,
        height: Any = None,
        fps: Any = None,
    ) -> Json:
        from ...media.timelines import sources
        from ...media.timelines.document import read

        if not isinstance(document, dict):
            raise ScriptError(f"It takes an id or null, and then a document, not {brief(document)}.")
        # What `get` adds may come back, and the frame stays as it is unless it is given.
        entry, old = self._store.get(id) if id is not None else (None, {})
        frame = {"width": width, "height": height, "fps": fps}
        record = {key: old[key] for key in frame if old}
        record |= {key: value for key, value in document.items() if key not in SUMMARY_KEYS}
        record |= {key: value for key, value in frame.items() if value is not None}
        timeline = sources.with_assets(read(record), self._media.find, self._media.keep)
        self._media.count_stored(len(json.dumps(record := timeline.record())))
        target = entry.id if entry else self._owner(name)
        saved = self._store.save(target, name, record, timeline.duration_ms)
        self._saved[saved.id] = saved.version
        if isinstance(target, Owner) and target.slot == 0:
            self._link.note(saved.id)
        warnings = sources.font_warnings(timeline)
        return {"timeline_id": saved.id, "version": saved.version, "errors": [], "warnings": warnings}

    def _owner(self, name: str | None) -> Owner:
        if name not in self._names:
            self._names.append(name)
        slot = self._names.index(name)
        return Owner(self._link.script_id, slot, None if slot else self._link.timeline_id)

    def render(
        self: Timelines, id: str, *, version: int | None = None, preview_scale: float = 1, include_audio: bool = True
    ) -> Any:
        from ...media.timelines.document import read
        from ...media.timelines.rendering import render

        scale = within("preview_scale", preview_scale, 0.01, 1)
        return render(read(self._read(id, version)[1]), scale, audio=include_audio)


TIMELINE_CALLS: dict[str, Callable[..., Any]] = {
    "timelines.list": Timelines.listed,
    "timelines.get": Timelines.get,
    "timelines.versions": Timelines.versions,
    "timelines.setDocument": Timelines.set_document,
    "timelines.render": Timelines.render,
}
