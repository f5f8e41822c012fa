"""The editor widget."""

import asyncio
import contextlib
from concurrent.futures import ThreadPoolExecutor
from time import perf_counter
from typing import Any

import traitlets

from ..agent.desk import Desk
from ..core.errors import NodetoolError
from ..core.loop import submit
from ..core.masking import known_secrets
from ..core.project import Project
from ..core.values import Json
from ..core.wording import dollars
from ..engine.result import RunResult
from ..engine.run import Work
from ..engine.runner import Runner, require_known_names
from ..graph.commands import Command
from ..graph.edit import Edit
from ..graph.persistence.saver import Saver
from ..graph.registry import registry
from ..graph.store import Origin, Store
from . import controls, file_panel, script_panel
from .cards import palette_entry
from .chat import ChatPanel, pause_row, respond
from .controls import Controls, input_nodes
from .fields import field_of, port_of
from .gestures import LABELS, apply_gesture
from .picture import picture
from .queries import QUERIES
from .runview import RunView
from .scene import Scene, Touched
from .synced import SyncedWidget, sendable
from .uploads import Uploads

_OUTSIDE_CHECK_SECONDS = 1
# The checks that read the whole graph get at most this share of the time.
_WHOLE_GRAPH_SHARE = 0.02


_observers = ThreadPoolExecutor(1, "nodetool-observers")


class _Values(traitlets.Dict):
    """Every assignment counts as a change. Comparing would fail on DataFrames, and hide a repeated result."""

    def set(self, owner: Any, value: Any) -> None:
        old, owner._trait_values[self.name] = self.get(owner), self._validate(owner, value)
        owner._notify_trait(self.name, old, owner._trait_values[self.name])


class Editor(SyncedWidget):
    """Assigning to `inputs` runs the workflow on them. `outputs` and `status` are those of the latest run."""

    inputs = _Values()
    outputs = _Values(read_only=True)
    status = traitlets.Unicode(read_only=True)

    def __init__(self, store: Store, saver: Saver, runner: Runner, desk: Desk) -> None:
        self._store, self._saver, self._runner, self._desk = store, saver, runner, desk
        self._chat: ChatPanel | None = None
        self._scene = Scene(self.put)
        self._run_view = RunView(self.put)
        self._controls = Controls(runner, self._run_view)
        self._uploads = Uploads()
        self._file_panel = file_panel.FilePanel(saver)
        self._file_panel.refresh_offer()
        self._published: Work | None = None
        self._unchecked = True
        self._next_check = 0.0
        self._marks: dict[str, str] = {}
        self._marked: object = None
        self._changed_outside: set[str] = set()
        self._watching_outside = False
        with store.lock:
            graph = store.graph_of(store.proposal)
            self._touched = Touched(set(graph.nodes), set(graph.edges), set(registry.names()))
            store.listeners.append(self._note_edit)
            registry.watchers.add(self)
        super().__init__("editor")
        desk.watchers.add(self)
        saver.on_state = runner.on_change = self.invalidate
        self.invalidate()

    @property
    def project(self) -> Project:
        return self._store.project

    def close(self) -> None:
        with self._store.lock:
            if self._note_edit in self._store.listeners:
                self._store.listeners.remove(self._note_edit)
        registry.watchers.discard(self)
        self._desk.watchers.discard(self)
        if self._runner.on_change == self.invalidate:
            self._saver.on_state = self._runner.on_change = lambda: None
        super().close()

    def type_changed(self, name: str) -> None:
        with self._store.lock:
            self._touched.types.add(name)
            self._unchecked = True
        self.invalidate()

    def _note_edit(self, commands: list[Command], origin: Origin) -> None:
        self._touched.note(commands)
        self._controls.note_edit(commands)
        if any(command.changes_meaning for command in commands):
            self._unchecked = True
        self.invalidate()

    def refresh(self) -> None:
        store = self._store
        with store.lock:
            shown = store.graph_of(store.proposal)
            touched, self._touched = self._touched, Touched()
            graphs = (shown.copy(), store.snapshot()) if touched else None
            check = self._unchecked and perf_counter() >= self._next_check
            self._unchecked &= not check
            self.put("state", "document", self._document_row())
        for name in sorted(touched.types):
            self.put("types", name, palette_entry(registry[name]))
        if graphs:
            self._scene.update(*graphs, touched)
        if check:
            began = perf_counter()
            self._scene.check_whole_graph()
            self._next_check = began + (perf_counter() - began) / _WHOLE_GRAPH_SHARE
        if self._chat:
            self._chat.refresh(self.put)
        self.put("state", "focus", {"count": self._desk.focus[0], "nodes": self._desk.focus[1]})
        running = self._sample_run()
        if not running and not self._unchecked:
            self._mark_results()
        if running or self._unchecked:
            self.invalidate()

    def _mark_results(self) -> None:
        shown, store = self._runner.shown, self._store
        version = self._runner.latest, store.revision, registry.revision, [*shown.pins.values()], self._changed_outside
        if version != self._marked:
            self._marked = version
            is_current = self._runner.shows_all_as_it_is and not self._changed_outside
            stale = () if is_current else shown.stale(store.snapshot())
            marks = dict.fromkeys(stale, "stale") | dict.fromkeys(shown.pins, "pinned")
            for id in marks.keys() | self._marks.keys():
                self.put("marks", id, marks.get(id))
            self._marks = marks
            self._sample_run()

    def _document_row(self) -> Json:
        store = self._store
        return self._file_panel.create_row() | {
            "revision": store.revision,
            "undo": sendable(store.done[-1].label, 100) if store.done else None,
            "redo": sendable(store.undone[-1].label, 100) if store.undone else None,
            "inputsSet": len(self._controls.inputs),
            "agentWorking": store.proposal is not None,
            "agentPause": self._desk.proposing and pause_row(self._desk.proposing),
        }

    def _sample_run(self) -> bool:
        """Whether there is more to come."""
        run = self._runner.latest
        if run is None:
            return False
        result = run.future.result() if run.done else None
        self._run_view.sample(run)
        row = {
            "status": result.status if result else "running",
            "holdsCell": run.job.holds_cell,
            "seconds": result.seconds if result else None,
            "cost": dollars(cost) if (cost := run.job.model_calls.usage.cost) else None,
            "notes": [sendable(note, 300) for note in result.notes[:5]] if result else [],
            "outdated": bool(result and self._marks)
            and any(self._marks.get(t.step.node.id) == "stale" for t in run.tasks),
        }
        self.put("state", "run", row)
        if result:
            self._publish(run)
        return result is None

    def _publish(self, run: Work) -> None:
        # Observers are the user's code: they may block, or start another run.
        if run is not self._published:
            self._published, result = run, run.future.result()
            if self._trait_notifiers.keys() & {"outputs", "status", traitlets.All}:
                _observers.submit(self._set_result, result)
            else:
                self._set_result(result)

    def _set_result(self, result: RunResult) -> None:
        self.set_trait("status", result.status)
        if result.status == "completed":
            self.set_trait("outputs", dict(result))

    @traitlets.observe("inputs")
    def _run_on_new_inputs(self, change: Json) -> None:
        require_known_names(input_nodes(graph := self._store.snapshot()), change["new"])
        self._controls.inputs = self._controls.inputs | change["new"]
        if self._runner.latest:
            self._runner.latest.cancel()
        self._controls.run(graph)

    def display_data(self, text: str) -> Any:
        data, metadata = super().display_data(text)
        with self._tables_lock:
            self.refresh()
            self.invalidate()
            return data | {
                "image/svg+xml": picture(known_secrets.in_json(self.tables["nodes"]), self.tables["edges"])
            }, metadata

    def handle(self, action: str, request: Json) -> Any:
        store, desk = self._store, self._desk
        if action in LABELS:
            is_outdated = action == "set" and self._is_field_outdated(request)
            with self._saver.disputing(request["node"]) if is_outdated else contextlib.nullcontext():
                return self._apply_gesture(action, request)
        if action in QUERIES:
            with store.lock:
                return QUERIES[action](store.graph_of(store.proposal), request)
        if action in controls.ACTIONS:
            return self._controls.handle(store.snapshot(), action, request)
        if action in script_panel.ACTIONS:
            return script_panel.carry_out(store, action, request)
        if action in file_panel.ACTIONS:
            return self._file_panel.handle(action, request)
        if action == "open_chat" or action in ChatPanel.ACTIONS:
            self._chat = self._chat or ChatPanel(desk)
            return self._chat.handle(action, request)
        match action:
            case "undo" | "redo":
                if note := (store.undo if action == "undo" else store.redo)("canvas"):
                    raise NodetoolError(note)
            case "copy":
                with self._tables_lock:
                    return self._scene.copied(request["nodes"])
            case "upload":
                graph = store.snapshot()
                return self._uploads.take(port_of(graph, Edit(graph).node(request["node"]), request["name"]), request)
            case "select":
                desk.selection = request["nodes"]
            case "decide":
                respond(desk.proposing, request)
            case "hello" if not self._watching_outside:
                self._watching_outside = True
                submit(self._watch_outside())
        return None

    def _is_field_outdated(self, request: Json) -> bool:
        """Return whether another writer changed the field while the user was typing in it."""
        if request.get("baseText") is None:
            return False
        self._saver.pull(is_exact=False)
        with self._store.lock:
            graph = self._store.graph
            node = graph.nodes.get(request["node"])
            return bool(node and field_of(node, port_of(graph, node, request["name"]))["text"] != request["baseText"])

    def _apply_gesture(self, action: str, request: Json) -> list[str]:
        with self._tables_lock, self._store.lock:
            if self._touched:  # A gesture reads the boxes of all nodes.
                self.refresh()
            with self._store.edit(LABELS[action], "canvas") as edit:
                added_ids = apply_gesture(edit, self._scene, action, request)
        for message in edit.notes if action in ("delete", "reset") else ():  # These can discard a node's code.
            self._saver.notices.add(message)
            self.invalidate()
        return added_ids

    async def _watch_outside(self) -> None:
        """Nothing announces a change to a global, or to a file that a node read."""
        while self.comm is not None:
            if (changed := await asyncio.to_thread(self._runner.shown.changed_from_outside)) != self._changed_outside:
                self._changed_outside = changed
                self.invalidate()
            await asyncio.sleep(_OUTSIDE_CHECK_SECONDS)
