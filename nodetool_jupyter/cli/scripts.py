"""`nodetool-jupyter jsscript`."""

import sys
from argparse import Namespace
from pathlib import Path
from typing import Any

from ..api.library import jsscripts
from ..api.script import Script
from ..core import grants
from ..core.errors import ScriptError
from ..core.grants import Grant
from ..core.loop import run_blocking
from ..scripts.callers import Caller
from ..scripts.operations import Operations
from .output import answer, as_line


def _operations() -> Operations:
    return Operations(Caller("the command line"))


def _script(options: Namespace) -> Script:
    if Path(options.script).is_file():
        script = Script.open(options.script)
    elif options.script.endswith((".json", ".js")) and options.script not in jsscripts:
        raise ScriptError(f"There is no file {options.script}.")
    else:
        script = jsscripts[options.script]
    grants.allow_for_now(script.code, Grant.from_flags(getattr(options, "grant", ())))
    return script


def validate(options: Namespace) -> int:
    script = _script(options)
    validation = script.validate()
    target = {"kind": "id" if script.id else "file", "ref": options.script, "name": script.name}
    answer(options, {"target": target, "validation": validation}, repr(validation))
    return 0 if validation.ok and not (options.warnings_as_errors and validation.warnings) else 1


def run(options: Namespace) -> int:
    result = _script(options).run(options.inputs, options.input_streams, **options.limits)
    for line in () if options.json else filter(None, [*result.logs, result.error]):
        print(line, file=sys.stderr)
    values = [*((item["name"], item["value"]) for item in result.streamed), *result.outputs.items()]
    answer(options, result, "" if options.json else "\n".join(as_line(*value) for value in values))
    return 0 if result.ok else 1


def test(options: Namespace) -> int:
    report = _script(options).test()
    answer(options, report, repr(report))
    return 0 if report.ok else 1


def list_scripts(options: Namespace) -> int:
    found = jsscripts.list(options.query)
    return answer(options, {"js_scripts": found}, repr(found))


def save(options: Namespace) -> int:
    script, operations = Script.open(options.file), _operations()
    name = options.name or script.name
    latest = operations.store.find(name)
    saved = run_blocking(operations.save_js_script(script.to_dict(), name, latest.id if latest else None))
    return answer(options, saved, f"{saved.name} is version {saved.version}.")


def versions(options: Namespace) -> int:
    operations, script = _operations(), options.script
    result: Any
    match options.versions:
        case "list":
            table = jsscripts.versions(script)
            return answer(options, {"versions": table}, repr(table))
        case "show":
            result = operations.store.get(script, options.version)
            return answer(options, result, result.document.code)
        case "diff":
            result = jsscripts.get(script, options.version).diff(options.version, options.to_version)
            return answer(options, {"diff": str(result)}, repr(result))
        case "delete":
            result = run_blocking(operations.delete_js_script_version(options.version, script))
            return answer(options, result, f"Deleted version {options.version}.")
        case "create":
            result = run_blocking(operations.create_js_script_version(script, None, options.label))
        case _:
            result = run_blocking(operations.restore_js_script_version(options.version, script))
    return answer(options, result, f"{result.name} is version {result.version}: {result.label}.")
