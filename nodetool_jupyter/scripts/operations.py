"""Every operation on scripts, written once. Python and the command line call the methods; `tools` offers the
same methods to code in the sandbox and to models. The docstrings are what a model reads.
"""

import asyncio
import json
from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial
from typing import Any

from ..core.errors import ScriptError
from ..core.grants import Grant, granted
from ..core.masking import load_known_secrets
from ..core.secrets import load_keyring_secrets
from ..core.tools import Tool
from ..core.values import Json
from ..providers import operations as models
from ..providers.messages import Say
from ..sandbox import packs
from ..sandbox.access import Access, TimelineLink
from . import editing
from .callers import CODE_AUTHOR, FILE_AUTHOR, Caller
from .document import DEFAULT_TIMEOUT, ScriptDocument
from .file_format import find_conflict_line
from .results import Diff, ScriptRun, ScriptValidation, TestReport
from .running import run_document
from .store import ScriptStore, Version, require_unchanged
from .testing import as_saved, run_tests
from .validation import errors_of_body, validate, validate_body

MOST_LISTED = 100
_MISFIT_CODES = ("js_script_test_input", "js_script_test_output")


class Operations:
    def __init__(self, caller: Caller | None = None, store: ScriptStore | None = None) -> None:
        self.caller, self.store = caller or Caller(), store or ScriptStore()

    def tools(self) -> dict[str, Tool]:
        return {name: Tool.of(getattr(self, name, None) or getattr(models, name)) for name in packs.tool_names()}

    def access(
        self,
        find_grant: Callable[[], Grant],
        secrets: Collection[str],
        granting: str,
        caller: Caller | None = None,
        by: str = "",
    ) -> Access:
        def tools_for(inner: Caller) -> dict[str, Tool]:
            return Operations(inner, self.store).tools()

        return (caller or self.caller).access_for(find_grant, secrets, granting, tools_for, by)

    def _access(self, document: ScriptDocument, name: str, stored: Version | None) -> Access:
        caller = self.caller.entering(stored.id if stored else "", name)
        granting = f"{name if name.isidentifier() else 'script'}.grant({{}})"
        find_grant = partial(granted, document.code)
        access = self.access(find_grant, document.secrets, granting, caller, stored.author if stored else "")
        link = TimelineLink(None, document.timeline_id)
        if stored:
            link = replace(link, script_id=stored.id, note=partial(self.store.note_timeline, stored.id))
        return replace(access, timeline_link=link)

    async def run(
        self, document: ScriptDocument, name: str, stored: Version | None, *given: Any, **options: Any
    ) -> ScriptRun:
        """For a document that need not be stored. The other arguments are those of `run_document`."""
        result = await run_document(document, self._access(document, name, stored), *given, **options)
        if result.error and stored and stored.author == FILE_AUTHOR and errors_of_body(document):
            result.error = await asyncio.to_thread(self.store.locate_error, stored.id, result.error)
        return result

    async def test(
        self, document: ScriptDocument, name: str, stored: Version | None, cases: list[Any] | None
    ) -> TestReport:
        tested = document if cases is None else document.with_fields(tests=_numbered(cases))
        return await run_tests(tested, lambda: self._access(document, name, stored))

    async def _get(self, id: str | None, name: str | None, version: int | None = None) -> Version:
        return await asyncio.to_thread(self.store.get, _require_reference(id, name), version)

    async def _update(self, base: Version, document: ScriptDocument, **details: Any) -> Version:
        return await asyncio.to_thread(self.store.update, base, document, self.caller.author, **details)

    def _require_deletable(self, versions: list[Version]) -> None:
        if self.caller.access and any(version.author != CODE_AUTHOR for version in versions):
            raise ScriptError("Code in the sandbox may delete only what such code wrote. Delete it from Python.")

    # Scripts

    async def list_js_scripts(self, query: str = "", limit: int = 20) -> Json:
        """List this project's scripts, or those whose name or description holds the query. At most 100."""
        if not 0 < limit <= MOST_LISTED:
            raise ScriptError(f"limit must be from 1 to {MOST_LISTED}.")
        found = await asyncio.to_thread(self.store.all, query)
        listed = {"js_scripts": [version.summary() for version in found[: int(limit)]], "total": len(found)}
        errors = await asyncio.to_thread(self.store.list_file_errors)
        return listed | {"errors": errors} if errors else listed

    async def get_js_script(self, js_script_id: str | None = None, name: str | None = None) -> Version:
        """Get a script with its document, by id or by name."""
        return await self._get(js_script_id, name)

    async def save_js_script(
        self,
        document: Any,
        name: str | None = None,
        js_script_id: str | None = None,
        base_updated_at: str | None = None,
    ) -> Version:
        """Validate and save a document: {schemaVersion: 1, code, inputs, outputs, secrets, timeoutSeconds, tests}.

        Without js_script_id it makes a new script. With it, give the updated_at that you read as base_updated_at,
        so that a change made meanwhile is not overwritten.
        """
        parsed, own_name = ScriptDocument.read(document)
        base = await self._get(js_script_id, None) if js_script_id else None
        if base and base_updated_at:
            require_unchanged(base, base_updated_at)
        await asyncio.to_thread(_require_valid, parsed, base)
        if base:
            return await self._update(base, parsed, name=name)
        return await asyncio.to_thread(self.store.create, name or own_name or "", parsed, self.caller.author)

    async def edit_js_script(
        self,
        ops: list[Json],
        js_script_id: str | None = None,
        name: str | None = None,
        base_updated_at: str | None = None,
    ) -> Version:
        """Change a script's code. Each op is {old, new}, and old must match exactly once. All apply, or none."""
        base = await self._get(js_script_id, name)
        document = base.document.with_fields(code=editing.replaced(base.document.code, ops))
        return await self.save_js_script(document.record, None, base.id, base_updated_at or base.updated_at)

    async def delete_js_script(self, js_script_id: str | None = None, name: str | None = None) -> Json:
        """Delete a script. Its versions are kept and can be restored. Nodes that link it keep their code."""
        latest = await self._get(js_script_id, name)
        self._require_deletable(await asyncio.to_thread(self.store.history, latest.id))
        deleted = await asyncio.to_thread(self.store.delete, latest.id)
        return {"deleted": deleted.id, "name": deleted.name, "last_version": deleted.version}

    async def validate_js_script(
        self, js_script_id: str | None = None, name: str | None = None, document: Any = None
    ) -> ScriptValidation:
        """Check a stored script, or a document, without running it."""
        parsed = ScriptDocument.read(document)[0] if document else (await self._get(js_script_id, name)).document
        return await asyncio.to_thread(validate, parsed)

    async def run_js_script(
        self,
        js_script_id: str | None = None,
        name: str | None = None,
        inputs: Json | None = None,
        input_streams: Json | None = None,
    ) -> ScriptRun:
        """Run a stored script. input_streams gives a list of items for each input that it streams."""
        stored = await self._get(js_script_id, name)
        return await self.run(stored.document, stored.name, stored, inputs, input_streams)

    async def test_js_script(
        self, js_script_id: str | None = None, name: str | None = None, cases: list[Json] | None = None
    ) -> TestReport:
        """Run a script's saved tests, or these cases: {name, inputs, input_streams, expect, expected_streamed}."""
        stored = await self._get(js_script_id, name)
        return await self.test(stored.document, stored.name, stored, cases)

    # Versions

    async def list_js_script_versions(self, js_script_id: str | None = None, name: str | None = None) -> Json:
        """List a script's versions, newest first, and then its backups: code that was replaced in a node."""
        history = await asyncio.to_thread(self.store.history, _require_reference(js_script_id, name))
        return {"versions": [version.summary() for version in history]}

    async def get_js_script_version(
        self, version: int, js_script_id: str | None = None, name: str | None = None
    ) -> Version:
        """Get one version of a script, with its document."""
        return await self._get(js_script_id, name, version)

    async def create_js_script_version(
        self, js_script_id: str | None = None, name: str | None = None, label: str = ""
    ) -> Version:
        """Mark the script as it is now with a labelled version. Every save makes a version anyway."""
        latest = await self._get(js_script_id, name)
        return await self._update(latest, latest.document, label=label or "Snapshot")

    async def restore_js_script_version(
        self, version: int, js_script_id: str | None = None, name: str | None = None
    ) -> Version:
        """Make an earlier version current, as a new version. To undo it, restore the version before that one."""
        script = _require_reference(js_script_id, name)
        _require_no_secret((await self._get(script, None, version)).document)  # A backup was never validated.
        return await asyncio.to_thread(self.store.restore, script, version, self.caller.author)

    async def delete_js_script_version(
        self, version: int, js_script_id: str | None = None, name: str | None = None
    ) -> Json:
        """Delete a version, other than the current one, for good."""
        old = await self._get(js_script_id, name, version)
        self._require_deletable([old])
        await asyncio.to_thread(self.store.delete_version, old.id, version)
        return {"deleted": version}

    async def diff_js_script_versions(
        self, version: int, to_version: int | None = None, js_script_id: str | None = None, name: str | None = None
    ) -> Diff:
        """A unified diff from a version to another, by default the current one."""
        return editing.difference(*[await self._get(js_script_id, name, number) for number in (version, to_version)])

    # Bodies of Code nodes

    async def validate_code(
        self, code: str, inputs: list[str] | None = None, outputs: list[str] | None = None
    ) -> ScriptValidation:
        """Check a Code node's body without running it, against the names of its ports if you give them."""
        return await asyncio.to_thread(validate_body, code, inputs, outputs)

    async def run_code(
        self,
        code: str,
        inputs: Json | None = None,
        input_streams: Json | None = None,
        timeout_seconds: float = DEFAULT_TIMEOUT,
    ) -> ScriptRun:
        """Run a Code node's body once. It gets no tools, no secrets and no other grant."""
        limits = {"timeout": timeout_seconds}
        return await run_document(
            ScriptDocument.new(code), Access(), inputs, input_streams, limits=limits, as_node=True
        )

    async def test_code(self, code: str, cases: list[Json]) -> TestReport:
        """Run a Code node's body on cases: {name, inputs, input_streams, expect, expected_streamed}."""
        return await run_tests(ScriptDocument.new(code, tests=_numbered(cases)), Access, as_node=True)

    # Agents

    async def run_agent(
        self,
        prompt: str,
        model: Any = None,
        tools: list[str] | None = None,
        output_schema: Json | None = None,
        system: str | None = None,
    ) -> Json:
        """Have a model work with the named tools until it answers. Its steps are logged as they happen.

        Gives text, transcript, usage, and with output_schema, result.
        """
        from .guest_agent import run_guest_agent

        said = [Say("system", system)] if system else []
        return await run_guest_agent(self.tools(), tools or [], model, [*said, Say("user", prompt)], output_schema)

    # Packs

    async def list_sandbox_packages(self) -> Json:
        """List the modules that sandbox code can import."""
        return {"packages": [{"specifier": pack.specifier, "summary": pack.summary} for pack in packs.all_packs()]}

    async def get_sandbox_package_docs(self, specifier: str) -> Json:
        """Get the documentation and the exports of a module that sandbox code can import."""
        pack = packs.find_pack(packs.PREFIX + specifier) or packs.require_pack(specifier)
        tools = (self.tools()[name] for name in pack.tools)
        lines = [f"- `{t.name}({{{', '.join(t.parameters['properties'])}}})`: {t.description}" for t in tools]
        docs = "\n".join([pack.docs, "", *lines]).strip()
        return {"specifier": pack.specifier, "docs": docs, "exports": list(pack.exports)}


def _require_reference(id: str | None, name: str | None) -> str:
    if not (script := id or name):
        raise ScriptError("Name the script, with js_script_id or name.")
    return script


def _numbered(cases: list[Any]) -> list[Any]:
    saved = map(as_saved, cases)
    return [{"name": f"case {n}"} | case if isinstance(case, dict) else case for n, case in enumerate(saved, 1)]


def _require_no_secret(document: ScriptDocument) -> None:
    try:
        text = json.dumps(document.record, allow_nan=False)
    except (TypeError, ValueError) as error:
        raise ScriptError(f"The script was not saved, because a document holds only JSON: {error}.") from None
    load_keyring_secrets()
    if load_known_secrets().is_found_in(text):
        advice = "Declare it in `secrets`, and read it with getSecret."
        raise ScriptError(f"The script was not saved, because it contains an API key or secret. {advice}")


def _require_valid(document: ScriptDocument, base: Version | None) -> None:
    _require_no_secret(document)
    if line := find_conflict_line(document.code):
        raise ScriptError(f"The script was not saved, because line {line} of its code is a merge conflict marker.")
    validation = validate(document)
    # Ports must be able to change before their tests do.
    excused = _MISFIT_CODES if base and document.record.get("tests") == base.document.record.get("tests") else ()
    if errors := [validation.describe(error) for error in validation.errors if error.code not in excused]:
        raise ScriptError("\n".join(["The script was not saved.", *errors]))
