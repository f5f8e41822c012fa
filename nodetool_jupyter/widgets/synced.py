"""A widget whose state is a few tables, mirrored in the browser. See js/src/widgets/mirror.ts.

The browser sends requests and never writes state. The kernel sends numbered patches, batched to stay under
the server's rate limit. A browser that is new, or sees a gap, says hello and gets a snapshot.
"""

import inspect
import json
import threading
import weakref
from collections import defaultdict
from collections.abc import Awaitable
from time import perf_counter
from typing import Any

import anywidget
import traitlets

from ..core import prompts
from ..core.errors import NodetoolError, summarize_error
from ..core.loop import call_later, submit
from ..core.masking import known_secrets, load_known_secrets
from ..core.project import Project, get_project, in_own_project
from ..core.secrets import how_to_keep, saved_place
from ..core.static import static_text
from ..core.values import Json
from .bundle import bundle_id

_FRAME_SECONDS = 1 / 30
# After a slow refresh, rest this many times as long, so that a run keeps most of the processor.
_REST_FACTOR = 4
# A cell that is moved takes its view down and draws it again.
_REDRAW_SECONDS = 3


class SyncedWidget(anywidget.AnyWidget):
    _esm = static_text("loader.js")
    _bundle = traitlets.Unicode().tag(sync=True)
    _kind = traitlets.Unicode().tag(sync=True)
    # Computed when asked for, so that a reloaded page and a saved notebook get the present state.
    # It is text, because ipywidgets walks through any other value in Python, looking for buffers.
    _snapshot = traitlets.Any().tag(sync=True, to_json=lambda _, widget: widget._take_snapshot())

    def __init__(self, kind: str) -> None:
        self.tables: dict[str, Json] = defaultdict(dict)
        self.is_watched = False
        self._patch: dict[str, Json] = defaultdict(dict)
        self._replies: list[Json] = []
        self._sequence = 0
        self._tables_lock = threading.RLock()
        self._due = False
        self._snapshot_wanted = False
        self._not_before = 0.0
        self._views: int | None = None
        self._ending: weakref.finalize[[], object] | None = None
        load_known_secrets()
        with self._tables_lock:
            self.refresh()
            self._patch.clear()
            super().__init__(_kind=kind, _bundle=bundle_id())
        self.on_msg(self._receive)
        prompts.watchers.add(self)

    @property
    def project(self) -> Project:
        return get_project()

    def refresh(self) -> None:
        """Bring the tables up to date with `put`."""
        raise NotImplementedError

    def handle(self, action: str, request: Json) -> Any:
        """Carry out a request. It runs on the kernel's own thread, so anything slow is returned as a coroutine."""
        raise NotImplementedError

    def put(self, table: str, key: str, value: Any) -> None:
        """None removes the row."""
        rows = self.tables[table]
        if rows.get(key) != value:
            self._patch[table][key] = value
            if value is None:
                del rows[key]
            else:
                rows[key] = value

    def invalidate(self) -> None:
        """Ask for a refresh soon. Safe from any thread and under any lock."""
        if not self._due:
            self._due = True
            call_later(max(0, self._not_before - perf_counter()), self._flush)

    def display_data(self, text: str) -> Any:
        """This widget as the display of another object, with `text` where widgets cannot be shown."""
        data, metadata = self._repr_mimebundle_() or ({}, {})
        return data | {"text/plain": text}, metadata

    def end_with(self, owner: object) -> None:
        """Close once `owner` is gone and the last output that showed this has been cleared."""
        if self._ending is None:
            self._ending = weakref.finalize(owner, self._orphaned)
            self._ending.atexit = False

    def _orphaned(self) -> None:
        call_later(_REDRAW_SECONDS, self._close_if_unreachable)

    def _close_if_unreachable(self) -> None:
        if self._ending and not self._ending.alive and self._views == 0:
            self.close()

    def _show_secret_requests(self) -> None:
        waiting = prompts.pending.copy()
        for id in self.tables["secrets"].keys() - waiting.keys():
            self.put("secrets", id, None)
        for id, request in waiting.items():
            request.shown |= self.is_watched
            self.put(
                "secrets",
                id,
                {"name": request.name, "reason": sendable(request.reason, 500), "helpUrl": request.help_url},
            )

    def _take_snapshot(self) -> str:
        with self._tables_lock:
            return json.dumps(_mask_message({"sequence": self._sequence, "tables": self.tables}), separators=(",", ":"))

    @in_own_project
    def _flush(self) -> None:
        began = perf_counter()
        self._not_before, self._due = began + _FRAME_SECONDS, False
        with self._tables_lock:
            if self.comm is None:
                return
            # Taken first, so that a reply never arrives before the change that it caused.
            replies, self._replies = self._replies, []
            load_known_secrets()
            self.refresh()
            self._show_secret_requests()
            patch, self._patch = self._patch, defaultdict(dict)
            if patch or replies:
                self._sequence += 1
                if self.is_watched:
                    self.send(_mask_message({"sequence": self._sequence, "tables": patch, "replies": replies}))
            # Until a browser says hello its code may not be listening, and a busy kernel would not hear the
            # hello. Widget state reaches it anyway.
            if self._snapshot_wanted or (patch and not self.is_watched):
                self._snapshot_wanted = False
                self.send_state("_snapshot")
        self._not_before = max(self._not_before, perf_counter() + (perf_counter() - began) * _REST_FACTOR)

    @in_own_project
    def _receive(self, _: object, request: Json, buffers: list[memoryview]) -> None:
        if request["action"] == "views":
            self._views = (self._views or 0) + request["change"]
            call_later(_REDRAW_SECONDS, self._close_if_unreachable)
            return
        buffer = bytes(buffers[0]) if buffers else None
        request = request | {
            "buffer": buffer,
            "secret": buffer.decode() if buffer and "upload" not in request else None,
        }
        reply: Json = {"id": request.get("id")}
        try:
            if request["action"] == "hello":
                self.is_watched = True
                self._snapshot_wanted |= request.get("sequence") != self._sequence
            if request["action"] != "secret":
                reply["result"] = self.handle(request["action"], request)
            elif asked := prompts.pending.get(request["request"]):
                asked.answer(request["secret"])
                reply["result"] = how_to_keep(asked.name) if saved_place(asked.name) == "memory" else None
        except NodetoolError as error:
            reply["error"] = str(error)
        except Exception as error:
            reply["error"] = summarize_error(error)
            raise
        finally:
            if inspect.isawaitable(reply.get("result")):
                submit(self._reply_later(reply["id"], reply["result"]))
            else:
                self._reply(reply)

    async def _reply_later(self, id: str, work: Awaitable[Any]) -> None:
        try:
            self._reply({"id": id, "result": await work})
        except Exception as error:
            self._reply({"id": id, "error": summarize_error(error)})

    def _reply(self, reply: Json) -> None:
        with self._tables_lock:
            self._replies.append(reply)
        self.invalidate()


def _mask_message(message: Json) -> Any:
    """A notebook can save what the browser receives, so no known secret is sent."""

    def mask(value: Any) -> Any:
        if isinstance(value, dict):
            return {mask(name): mask(item) for name, item in value.items()}
        if isinstance(value, list | tuple):
            return [*map(mask, value)]
        return known_secrets.replace_whole(value) if isinstance(value, str) else value

    return mask(message) if known_secrets and known_secrets.is_found_in(json.dumps(message, default=str)) else message


def sendable(text: str, limit: int) -> str:
    """Text that fits a message. Whatever is left out is counted in it."""
    text = known_secrets.replace_whole(text)  # Before truncation can split a secret.
    if len(text) > limit:
        text = f"{text[:limit]}… ({len(text) - limit:,} more characters)"
    return text.encode(errors="backslashreplace").decode()
