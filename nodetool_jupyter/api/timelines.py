"""`nt.timelines`."""

import copy
from functools import cached_property
from typing import TYPE_CHECKING, Any

from ..core.errors import NodetoolError
from ..core.project import get_project, in_own_project
from ..core.tables import Table
from ..core.values import Json
from ..media import ImageRef, VideoRef
from ..media.display import bundle
from ..media.timelines.store import Entry, TimelineStore

if TYPE_CHECKING:
    from ..media.timelines import document

_PREVIEW_SIDE = 960
_LONGEST_PREVIEW_SECONDS = 60


class Timeline:
    """One version of a timeline. Shown in a notebook, it plays."""

    def __init__(self, entry: Entry, record: Json) -> None:
        self.id, self.name, self.version, self.script_id = entry.id, entry.name, entry.version, entry.script_id
        self.width, self.height, self.fps = record["width"], record["height"], record["fps"]
        self.duration = entry.duration_ms / 1000
        self.project = get_project()
        self._entry, self._record = entry, record

    def to_dict(self) -> Json:
        return copy.deepcopy(self._record) | self._entry.summary()

    @in_own_project
    def versions(self) -> Table:
        listed = [entry.summary() for entry in TimelineStore().history(self.id)]
        return Table(listed, ["version", "name", "durationMs", "updated_at"], "")

    @in_own_project
    def render(self, *, scale: float = 1, audio: bool = True) -> VideoRef:
        """An MP4, which plays in a notebook. Keep it with `.save(path)`. A `scale` below 1 gives a quick draft."""
        from ..media.timelines.rendering import render

        return render(self._document, scale, audio=audio)

    @in_own_project
    def frame(self, time: float, *, scale: float = 1) -> ImageRef:
        """The picture at a time in seconds."""
        from ..media.pictures import image_ref
        from ..media.timelines.rendering import frame_at

        return image_ref(frame_at(self._document, time, scale))

    @cached_property
    def _document(self) -> document.Timeline:
        from ..media.timelines import document

        return document.read(self._record)

    @cached_property
    def _preview(self) -> VideoRef:
        if self.duration > _LONGEST_PREVIEW_SECONDS:
            raise NodetoolError(f"It lasts more than {_LONGEST_PREVIEW_SECONDS} s, so it plays only from .render().")
        return self.render(scale=min(1, _PREVIEW_SIDE / max(self.width, self.height)))

    def __repr__(self) -> str:
        frame = f"{self.width} × {self.height} at {self.fps:g} fps"
        return f"<Timeline {self.name!r}, version {self.version}: {self.duration:g} s, {frame}>"

    def _repr_mimebundle_(self, **options: Any) -> Json:
        try:
            shown = bundle(self._preview)
        except NodetoolError as error:
            return {"text/plain": f"{self!r}\n{error}"}
        return shown | {"text/plain": repr(self)} if "text/html" in shown else shown


class Timelines:
    """`nt.timelines`: the timelines that are stored in this project, by id or name."""

    def list(self, query: str = "") -> Table:
        found = [entry.summary() for entry in TimelineStore().all(query)]
        return Table(found, ["name", "version", "durationMs", "updated_at", "timeline_id"], "No timelines are stored.")

    def get(self, timeline: str, version: int | None = None) -> Timeline:
        return Timeline(*TimelineStore().get(str(timeline), version))

    def __getitem__(self, timeline: str) -> Timeline:
        return self.get(timeline)

    def __contains__(self, timeline: str) -> bool:
        return any(timeline.casefold() in (entry.id, entry.name.casefold()) for entry in TimelineStore().all())

    def delete(self, timeline: str) -> None:
        """With all its versions, for good. The next run of its script makes a new one."""
        TimelineStore().delete(str(timeline))

    def __repr__(self) -> str:
        return repr(self.list())

    def _repr_html_(self) -> str:
        return self.list()._repr_html_()


timelines = Timelines()
