"""`nt.jsscripts`."""

import json
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from ..core.loop import run_blocking
from ..core.tables import Table
from ..core.values import Json
from ..scripts.operations import Operations
from ..scripts.results import ScriptRun, ScriptValidation, TestReport
from ..scripts.store import ScriptStore
from .script import Script, tabulate_versions


class Scripts:
    """`nt.jsscripts`: the scripts that are stored in this project, by name or id."""

    def list(self, query: str = "") -> Table:
        store = ScriptStore()
        found = [version.summary() for version in store.all(query)]
        for error in store.list_file_errors():
            print(f"warning: {error}", file=sys.stderr)
        return Table(found, ["name", "version", "inputs", "outputs", "description"], "No scripts are stored.")

    def get(self, script: str, version: int | None = None) -> Script:
        """With `version`, the result stays at that version, which may be of a deleted script."""
        return Script._of(ScriptStore().get(script, version), is_pinned=version is not None)

    def __getitem__(self, script: str) -> Script:
        return self.get(script)

    def __contains__(self, script: str) -> bool:
        return ScriptStore().find(script) is not None

    def delete(self, script: str) -> None:
        """Delete its files. Its versions are kept, and nodes that link it keep their code."""
        deleted = ScriptStore().delete(script)
        restoring = f"nt.jsscripts.restore({json.dumps(deleted.name, ensure_ascii=False)}, {deleted.version})"
        print(f"Deleted {deleted.name}. Its code is kept as version {deleted.version}: {restoring}")

    def versions(self, script: str) -> Table:
        """The history of a script, also of a deleted one."""
        return tabulate_versions(ScriptStore().history(script))

    def restore(self, script: str, version: int) -> Script:
        """Make a version current, as a new version. A deleted script gets its files again."""
        return self.get(script, version).restore(version)

    def validate_code(
        self, code: str, inputs: Sequence[str] | None = None, outputs: Sequence[str] | None = None
    ) -> ScriptValidation:
        """Check a Code node's body, against the names of its ports if given."""
        given = (None if side is None else [*side] for side in (inputs, outputs))
        return run_blocking(Operations().validate_code(code, *given))

    def run_code(self, code: str, inputs: Json | None = None, input_streams: Json | None = None) -> ScriptRun:
        """Run a Code node's body once, with no tools and no grants."""
        return run_blocking(Operations().run_code(code, inputs, input_streams))

    def test_code(self, code: str, cases: Sequence[Mapping[str, Any]]) -> TestReport:
        return run_blocking(Operations().test_code(code, [dict(case) for case in cases]))

    def packages(self) -> Table:
        """The modules that a body can import."""
        return Table(run_blocking(Operations().list_sandbox_packages())["packages"], ["specifier", "summary"], "")

    def package_docs(self, specifier: str) -> str:
        return str(run_blocking(Operations().get_sandbox_package_docs(specifier))["docs"])

    def __repr__(self) -> str:
        return repr(self.list())

    def _repr_html_(self) -> str:
        return self.list()._repr_html_()


jsscripts = Scripts()
