"""`nt.Script`."""

import contextlib
import copy
import json
import os
import weakref
from collections.abc import Callable, Coroutine, Iterable, Mapping, Sequence
from pathlib import Path, PurePath
from typing import Any, Protocol

from ..core import grants, markup
from ..core.errors import EditError, ScriptError
from ..core.grants import Grant, Paths
from ..core.loop import run_blocking
from ..core.project import Project, use_project
from ..core.tables import Table
from ..core.types import type_from_metadata
from ..core.values import Json
from ..core.wording import suggest
from ..graph.document import Node
from ..media.taking import mapped
from ..nodes import links
from ..nodes.plugins import load_plugins
from ..sandbox.analysis import analyze, names
from ..scripts import pages, replay
from ..scripts.callers import FILE_AUTHOR
from ..scripts.directory import DIRECTORY_NAME
from ..scripts.document import FIELDS, ScriptDocument
from ..scripts.file_format import load_script_files
from ..scripts.operations import Operations
from ..scripts.results import Diff, ScriptRun, ScriptValidation, TestReport
from ..scripts.store import ScriptStore, Version
from ..scripts.validation import shape_errors, validate
from .live import LiveView


class Follower(Protocol):
    def _follow(self, project: Project, old: Version, new: Version) -> None: ...


followers: weakref.WeakSet[Follower] = weakref.WeakSet()
"""The open workflows, whose linked nodes move on when a script is changed from here."""


def _with_ref(declared: str | None, value: Any) -> Any:
    ref = type_from_metadata(declared).media_ref
    return mapped(value, lambda one: ref.of(one) if isinstance(one, str | PurePath) and one else one) if ref else value


def _with_refs(document: ScriptDocument, given: Any) -> Any:
    """A path that Python gives for a media input is the user's own. One from a test case or a guest is not."""
    if not isinstance(given, Mapping) or shape_errors(document):
        return given
    return {name: _with_ref(document.inputs.get(name), value) for name, value in given.items()}


def tabulate_versions(versions: list[Version]) -> Table:
    return Table(map(Version.summary, versions), ["version", "updated_at", "author", "label"], "No versions.")


def _format_signature(document: ScriptDocument, name: str) -> str:
    if shape_errors(document):
        return f"{name}, which is not valid"
    sides = (document.inputs, document.outputs)
    inputs, outputs = (", ".join(f"{port}: {kind}" for port, kind in side.items()) for side in sides)
    return f"{name}({inputs}) → {outputs or 'nothing'}"


def _print_replaced_version(method: str, replaced: Version) -> None:
    undo = f"nt.jsscripts.restore({json.dumps(replaced.name, ensure_ascii=False)}, {replaced.version})"
    print(f"This {method} replaced version {replaced.version} of {replaced.name}. That version is kept: {undo}")


class Script:
    """JavaScript with declared ports and saved tests, run in the sandbox. `%%jsscript` makes one.

    A stored script runs and shows its latest version, unless `nt.jsscripts.get` was given a version.
    """

    def __init__(
        self, document: ScriptDocument, name: str, stored: Version | None = None, operations: Operations | None = None
    ) -> None:
        load_plugins()  # Its body may call nodes.
        self._operations = operations or Operations()
        self._last_read = document, name, stored
        self._base = stored
        """The version that `save` and `edit` compare with. Only `reload` and a save change it."""
        self._is_pinned = False

    @classmethod
    def from_dict(cls, document: Mapping[str, Any], name: str | None = None) -> Script:
        """From NodeTool's JSON: a bare document, or `{name, document}`."""
        parsed, own_name = ScriptDocument.read(document)
        return cls(parsed, name or own_name or "script")

    @classmethod
    def open(cls, path: str | os.PathLike[str]) -> Script:
        """From a file of NodeTool's JSON, or either file of a script. Only one in the project's scripts is stored."""
        file_path = Path(path).expanduser().absolute()
        if (files := load_script_files(file_path)) is None:
            return cls(*ScriptDocument.load(Path(path).expanduser()))
        store = ScriptStore()
        is_in_project = file_path.parent.resolve() == (store.project.root / DIRECTORY_NAME).resolve()
        stored = store.find(files.name) if is_in_project else None
        return cls._of(stored) if stored else cls(files.document, files.name)

    @classmethod
    def _of(cls, stored: Version, operations: Operations | None = None, *, is_pinned: bool = False) -> Script:
        script = cls(stored.document, stored.name, stored, operations)
        script._is_pinned = is_pinned
        return script

    def _read_latest(self) -> tuple[ScriptDocument, str, Version | None]:
        """A script that was deleted keeps the version that it last read."""
        if self._base and not self._is_pinned and (latest := self._operations.store.find(self._base.id)):
            self._last_read = latest.document, latest.name, latest
        return self._last_read

    def _run_blocking[T](self, coroutine: Coroutine[Any, Any, T], tick: Callable[[], object] = lambda: None) -> T:
        with use_project(self._operations.store.project):
            return run_blocking(coroutine, tick)

    @property
    def document(self) -> ScriptDocument:
        return self._read_latest()[0]

    @property
    def name(self) -> str:
        return self._read_latest()[1]

    @property
    def id(self) -> str | None:
        return self._base.id if self._base else None

    @property
    def version(self) -> int | None:
        stored = self._read_latest()[2]
        return stored.version if stored else None

    @property
    def code(self) -> str:
        # `save(code=script.code + ...)` must compute the same argument on each Run All.
        if not self._is_pinned and (log := self._find_call_log()) and log.is_repeating_save():
            return log.code
        return self.document.code

    def to_dict(self) -> Json:
        return copy.deepcopy(self.document.record)

    # Running

    def validate(self) -> ScriptValidation:
        return validate(self.document)

    def run(
        self,
        inputs: Mapping[str, Any] | None = None,
        input_streams: Mapping[str, Iterable[Any]] | None = None,
        **limits: float,
    ) -> ScriptRun:
        """Run once. A failure is reported in the result, not raised. `limits` are such as `timeout=5`."""
        try:
            document, name, stored = self._read_latest()
        except ScriptError as error:
            return ScriptRun(error=str(error))
        given = _with_refs(document, inputs), _with_refs(document, input_streams)
        return self._run_blocking(self._operations.run(document, name, stored, *given, limits=limits))

    def __call__(self, /, **inputs: Any) -> Json:
        """Run like a function: show logs and progress, raise on failure, and give the outputs.

        An input that the body streams takes a list of items, and an output that it emits to is a list.
        """
        return self._run_live(inputs).by_output()

    def _run_live(self, inputs: Json) -> ScriptRun:
        document, script_name, stored = self._read_latest()
        analysis, run, inputs = analyze(document.code), ScriptRun(), _with_refs(document, inputs)
        read, named = names(analysis.inputs), names(analysis.streams)
        streamed = [name for name in inputs if name in named or (analysis.reads_any_stream and name not in read)]
        staged = {name: inputs[name] for name in streamed}
        values = {name: value for name, value in inputs.items() if name not in staged}
        view = LiveView(run)
        try:
            self._run_blocking(self._operations.run(document, script_name, stored, values, staged, run=run), view.tick)
        finally:
            view.finish()
        if not run.ok:
            missing = [name for name in read if name not in inputs]
            raise ScriptError(
                f"{script_name}: {run.error}" + (f"\nNot given: {', '.join(missing)}." if missing else "")
            )
        return run

    def test(self, cases: Sequence[Json] | None = None) -> TestReport:
        """Run the saved test cases, or those given."""
        return self._run_blocking(self._operations.test(*self._read_latest(), None if cases is None else list(cases)))

    def _describe_node(self, old: Node | None) -> tuple[Json, Json]:
        document, name, stored = self._read_latest()
        try:
            return links.node_for_script(document, name, stored, old, is_pinned=self._is_pinned)
        except EditError as error:
            if stored and stored.author == FILE_AUTHOR:
                raise EditError(self._operations.store.locate_error(stored.id, str(error))) from None
            raise

    def grant(self, *, secrets: str | Iterable[str] = (), folders: Paths = (), local_network: bool = False) -> None:
        """Allow this exact code, in this project, what it may not reach by default. Nodes made from it get the same."""
        grant, (document, name, _) = Grant.of(secrets, folders, local_network), self._read_latest()
        if undeclared := grant.secrets.difference(document.secrets):
            raise ScriptError(f"{name} does not declare the secret {min(undeclared)}, so it could not read it.")
        with use_project(self._operations.store.project):
            grants.remember(document.code, grant)

    def revoke(self) -> None:
        with use_project(self._operations.store.project):
            for code in {self.document.code, self._base.document.code} if self._base else [self.document.code]:
                grants.revoke(code)

    # Storing

    def save(self, name: str | None = None, **changes: Any) -> Script:
        """Validate and store it, with any changed fields of its document, such as `code=`.

        Raises `ScriptConflictError` if the stored script has changed since this one was obtained, reloaded or saved.
        """
        if (log := self._find_call_log()) is None or not (name or changes):
            return self._save(name, changes)
        call, base = replay.describe_save(name, changes), self._require_stored()
        code = changes["code"] if isinstance(changes.get("code"), str) else None
        if log.replay_call(call, code):
            return self._report_replay("save")
        self._save(name, changes)
        replaces_code = code not in (None, base.document.code)
        if replaces_code and base.document.code != log.code:
            _print_replaced_version("save", base)
        log.record_call(call, code, replaces_code=replaces_code)
        return self

    def _save(self, name: str | None, changes: Json) -> Script:
        document, own_name, _ = self._read_latest()
        if unknown := [field for field in changes if field not in (*FIELDS, *document.record)]:
            raise ScriptError(f"A script has no field {unknown[0]!r}. {suggest(unknown[0], FIELDS, 'fields')}")
        document, base = document.with_fields(**changes), self._base.updated_at if self._base else None
        saving = self._operations.save_js_script(document.record, name or own_name, self.id, base)
        return self._take(run_blocking(saving))

    def edit(self, *ops: Json) -> Script:
        """`edit({"old": "a", "new": "b"})`. Each `old` must occur exactly once in the code."""
        base, edits = self._require_stored(), list(ops)
        if (log := self._find_call_log()) is None:
            return self._apply_edits(edits)
        call, code = replay.describe_edit(edits), replay.try_edit(log.code, edits)
        if log.replay_call(call, code):
            return self._report_replay("edit")
        if is_revised := log.is_revised_edit(call, edits, self.document.code):
            self._save(None, {"code": code})
            if self.version != base.version:
                _print_replaced_version("edit", base)
        else:
            self._apply_edits(edits)
        log.record_call(call, code, replaces_code=is_revised)
        return self

    def _apply_edits(self, edits: list[Json]) -> Script:
        base = self._require_stored()
        return self._take(run_blocking(self._operations.edit_js_script(edits, base.id, None, base.updated_at)))

    def _find_call_log(self) -> replay.CallLog | None:
        return replay.find_log(self._operations.store, self.id)

    def _report_replay(self, method: str) -> Script:
        print(f"This {method} was already applied, so {self.name} stays at version {self.version}.")
        return self

    def reload(self) -> Script:
        """Accept the latest stored version as the base of the next `save` or `edit`."""
        self._hold(run_blocking(self._operations.get_js_script(self._require_stored().id)))
        return self

    def versions(self) -> Table:
        return tabulate_versions(self._operations.store.history(self._require_stored().id))

    def snapshot(self, label: str = "") -> Script:
        """Mark the latest version with a label, as a new version."""
        return self._take(
            run_blocking(self._operations.create_js_script_version(self._require_stored().id, None, label))
        )

    def restore(self, version: int) -> Script:
        """Make an earlier version current, as a new version. The one that it replaces is kept."""
        if self._operations.store.find(self._require_stored().id):
            self.reload()
        old_code = self.document.code
        self._take(run_blocking(self._operations.restore_js_script_version(version, self.id)))
        if self.document.code != old_code and (log := self._find_call_log()):
            log.reset_code(self.document.code)
        return self

    def delete_version(self, version: int) -> None:
        run_blocking(self._operations.delete_js_script_version(version, self._require_stored().id))

    def diff(self, version: int, to_version: int | None = None) -> Diff:
        """From a version to another, by default the latest."""
        return run_blocking(self._operations.diff_js_script_versions(version, to_version, self._require_stored().id))

    def _require_stored(self) -> Version:
        if self._base is None:
            raise ScriptError(f"{self.name} is not stored yet. Call save() first.")
        return self._base

    def _hold(self, stored: Version) -> None:
        self._last_read, self._base, self._is_pinned = (stored.document, stored.name, stored), stored, False

    def _take(self, new: Version) -> Script:
        old = self._base
        self._hold(new)
        if old and not old.document.runs_like(new.document):
            for follower in list(followers):
                follower._follow(self._operations.store.project, old, new)
        return self

    # Display

    def _read_for_display(self) -> tuple[ScriptDocument, str, Version | None]:
        with contextlib.suppress(ScriptError):  # Running it reports the error.
            self._read_latest()
        return self._last_read

    def __repr__(self) -> str:
        return f"<Script {_format_signature(*self._read_for_display()[:2])}>"

    def _repr_html_(self) -> str:
        document, name, stored = self._read_for_display()
        signature, version = _format_signature(document, name), f"version {stored.version}" if stored else "not stored"
        summary = f"<code>{markup.text(signature)}</code> · {version} {markup.text(document.description)}"
        return f"<details><summary>{summary}</summary>{pages.code(pages.listing(document.code))}</details>"
