"""`%%jsscript` and `%%jstest`."""

import argparse
import itertools
import keyword
import shlex

from ..api.script import Script
from ..core import grants
from ..core.database import is_read_only
from ..core.errors import ScriptError, ScriptStoreError
from ..core.grants import Grant
from ..core.source_text import is_equivalent_json
from ..core.types import KNOWN_NAMES, DataType, parse_type
from ..core.values import Json
from ..core.wording import suggest
from ..scripts import replay
from ..scripts.callers import FILE_AUTHOR
from ..scripts.cell_records import format_definition, format_tests
from ..scripts.cell_store import CellStore
from ..scripts.document import DEFAULT_TIMEOUT, ScriptDocument
from ..scripts.file_format import encode_text
from ..scripts.history import generate_ids
from ..scripts.results import ScriptRun, TestReport
from ..scripts.store import ScriptStore, Version
from ..scripts.validation import errors_of_body
from .cases import read_cases
from .cell_tracking import KernelRecords, TrackedCell
from .common import Namespace, Parser, operations, passing, run_on_variables, script_named


def _names_in(kind: DataType) -> list[str]:
    return [kind.name, *(name for argument in kind.args for name in _names_in(argument))]


def _port(text: str) -> Json:
    name, _, kind = text.removesuffix(",").partition(":")
    try:
        unknown = [part for part in _names_in(parse_type(kind or "any")) if part not in (*KNOWN_NAMES, "union")]
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
    if unknown:
        raise argparse.ArgumentTypeError(
            f"There is no type {unknown[0]!r}. {suggest(unknown[0], KNOWN_NAMES, 'types')}"
        )
    return {"name": name, "type": kind or "any"}


def seconds(text: str) -> float:
    return int(text) if text.isdecimal() else float(text)


def _script_parser() -> Parser:
    parser = Parser(prog="%%jsscript")
    parser.add_argument("name")
    for flag, side in (("--in", "inputs"), ("--out", "outputs")):
        parser.add_argument(flag, dest=side, type=_port, action="extend", nargs="+", default=[], metavar="NAME:TYPE")
    parser.add_argument("--secret", "--secrets", dest="secrets", action="extend", nargs="+", default=[], metavar="NAME")
    parser.add_argument("--grant", action="extend", nargs="+", default=[], metavar="WHAT")
    parser.add_argument("--timeout", type=seconds, default=DEFAULT_TIMEOUT, metavar="SECONDS")
    parser.add_argument("--description", default="", metavar="TEXT")
    parser.add_argument("--run", action="store_true")
    return parser


def define_script(kernel_records: KernelRecords, namespace: Namespace, line: str, cell: str) -> Script | ScriptRun:
    """Define and store a sandboxed JavaScript script, as a variable of the same name.

    %%jsscript slugify --in title:str --out slug:str
    await output("slug", inputs.title.toLowerCase().replace(/\\W+/g, "-"));

    --secret NAME ...    let it read these secrets
    --grant WHAT ...     let it reach folder:PATH or local-network
    --timeout SECONDS, --description TEXT
    --run                run it now, on the variables named like its inputs
    """
    options = _script_parser().parse_line(line)
    name = options.name
    if not name.isidentifier() or keyword.iskeyword(name):
        raise ScriptError(f"The script becomes a Python variable, and {name!r} cannot name one.")
    if name in (port["name"] for port in options.inputs) and options.run:
        raise ScriptError(f"The script would replace the variable {name!r}, which is its input. Rename one of them.")
    grant = Grant.from_flags(options.grant) | Grant.of(options.secrets)
    fields = {
        "description": options.description,
        "code": cell.rstrip(),
        "inputs": options.inputs,
        "outputs": options.outputs,
        "secrets": sorted(grant.secrets),
        "timeoutSeconds": options.timeout,
    }
    document = ScriptDocument.new(**fields)
    if errors := errors_of_body(document):
        raise ScriptError(f"{name} was not defined.\n{errors}")
    try:
        script = _store_definition(kernel_records, name, fields)
    except ScriptStoreError as error:
        print(f"warning: {name} is defined but not stored. {error}")
        script = Script(document, name)
    namespace[name] = script
    grants.allow_for_now(document.code, grant)  # Not `script.code`, which may be a newer version from a file.
    if grant and script.document.code != document.code:
        print(f"warning: --secret and --grant apply only to this cell's code. For the newer code, call {name}.grant.")
    validation = script.validate()
    for issue in validation.errors + validation.warnings:
        if issue.code not in ("js_script_no_tests", "js_script_tests_no_streams"):
            print(f"warning: {issue}")
    return run_on_variables(script, namespace, {}) if options.run else script


def _find_defined_script(kernel_records: KernelRecords, store: ScriptStore, name: str, record: bytes) -> Version | None:
    """Return the script of the cell called `name`. It may have been renamed since the cell last ran."""
    cells = CellStore(store)
    if latest := store.find(name) or cells.find_by_cell_name(name):
        return latest
    # A migrated script has no cell record yet, but its id derives from its first name.
    latest = store.find(next(generate_ids(name)))
    if latest and cells.read_committed(latest.id, "name") is None:
        return latest if TrackedCell(kernel_records, store, latest.id, "jsscript", record).is_unchanged() else None
    return None


def _store_definition(kernel_records: KernelRecords, name: str, fields: Json) -> Script:
    """What the cell does not give, such as the tests, is kept from the stored script."""
    own, document = operations(), ScriptDocument.new(**fields)
    store, author, record = own.store, own.caller.author, format_definition(document)
    latest = _find_defined_script(kernel_records, store, name, record)
    latest = latest or Script(document, name, None, own).save()._require_stored()
    if latest.name.casefold() != name.casefold():
        print(f"The script {name} was renamed to {latest.name}. The variable {name} refers to it.")
    cell, script = TrackedCell(kernel_records, store, latest.id, "jsscript", record), Script._of(latest, own)
    is_unchanged, is_equal = cell.is_unchanged(), cell.format_version(latest) == record
    is_applied = is_equal or not is_unchanged
    if is_applied:
        script._save(name if name.casefold() == latest.name.casefold() else None, fields)
    if is_equal:
        store.claim_authorship(latest, author)
    elif is_applied:
        if latest.author not in (author, FILE_AUTHOR) or not cell.is_source_of(latest):
            _print_replaced_version(latest)
    elif is_read_only(store.path):
        print(f"This cell is unchanged, so {name} runs its newer files. The project is read-only.")
    else:
        _print_kept_version(latest, store.back_up(latest.id, name, document, author, "The code of an unchanged cell"))
    cell.record_run(is_applied=is_applied)
    if not is_read_only(store.path):
        CellStore(store).write_committed(latest.id, "name", encode_text(name.casefold()))
    later_codes = () if is_applied else _list_later_codes(store, latest.id, document.code)
    log = replay.start_log(store, latest.id, record, document.code, later_codes, is_unchanged=is_unchanged)
    if is_equal:
        log.reset_code(document.code)
    return script


def _list_later_codes(store: ScriptStore, id: str, code: str) -> list[str]:
    """Return the code of each version after the last one that has `code`."""
    codes = (version.document.code for version in store.history(id) if not version.is_backup)
    return list(itertools.takewhile(lambda later_code: later_code != code, codes))


def _print_kept_version(latest: Version, cell_version: Version) -> None:
    name = shlex.quote(latest.name)
    print(
        f"This cell is unchanged, so {latest.name} stays at the newer version {latest.version}, from {latest.author}. "
        f"To see it as a cell: %jsscript show {name}\n"
        f"To use this cell's code: %jsscript restore {name} {cell_version.version}"
    )


def _print_replaced_version(replaced: Version) -> None:
    undo = f"%jsscript restore {shlex.quote(replaced.name)} {replaced.version}"
    print(f"This cell replaced version {replaced.version}, made by {replaced.author}. That version is kept: {undo}")


def test_script(kernel_records: KernelRecords, namespace: Namespace, line: str, cell: str) -> TestReport:
    """Replace a script's test cases with these, in YAML or JSON, and run them. A failing case raises.

    %%jstest slugify
    - name: spaces
      inputs: {title: Hello World}
      expect: {slug: hello-world}
    """
    parser = Parser(prog="%%jstest")
    parser.add_argument("name")
    script, cases = script_named(namespace, parser.parse_line(line).name), read_cases(cell)
    tracked_cell = None
    if script.id:
        store, latest = script._operations.store, script.reload()._require_stored()
        tracked_cell = TrackedCell(kernel_records, store, latest.id, "jstest", format_tests(cases))
        if _has_other_tests(latest, cases) and tracked_cell.is_unchanged():
            tracked_cell.record_run(is_applied=False)
            print(
                f"This cell is unchanged, so the newer tests of {latest.name}, version {latest.version}, "
                "are kept and run."
            )
            return passing(script)
    tested = Script(script.document.with_fields(tests=cases), script.name)
    if errors := tested.validate().errors:
        raise ScriptError("\n".join(map(str, errors)))
    if tracked_cell:
        _store_tests(script, cases, tracked_cell)
    else:
        script._last_read = tested._last_read
    return passing(script)


def _has_other_tests(version: Version, cases: list[Json]) -> bool:
    return bool(version.document.tests) and not is_equivalent_json(version.document.tests, cases)


def _store_tests(script: Script, cases: list[Json], cell: TrackedCell) -> None:
    latest = script._require_stored()
    script._save(None, {"tests": cases})
    cell.record_run(is_applied=True)
    if _has_other_tests(latest, cases) and not cell.is_source_of(latest):
        _print_replaced_version(latest)
