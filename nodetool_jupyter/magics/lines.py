"""`%jsscript` and `%jstest`."""

import ast
import shlex
from typing import Any

from ..api.library import jsscripts
from ..api.script import Script
from ..core.errors import ScriptError
from ..core.values import Json
from ..scripts.document import DEFAULT_TIMEOUT
from ..scripts.results import TestReport
from .common import Namespace, Parser, passing, run_on_variables, script_named


def _parser() -> Parser:
    parser = Parser(prog="%jsscript")
    verbs = parser.add_subparsers(dest="verb", required=True)
    verbs.add_parser("list").add_argument("query", nargs="?", default="")
    named = {verb: verbs.add_parser(verb) for verb in ("show", "run", "test", "versions", "diff", "restore")}
    for command in named.values():
        command.add_argument("name")
    named["show"].add_argument("version", type=int, nargs="?")
    named["restore"].add_argument("version", type=int)
    named["diff"].add_argument("version", type=int)
    named["diff"].add_argument("to_version", type=int, nargs="?")
    return parser


def manage_scripts(namespace: Namespace, line: str) -> Any:
    """Work with this project's stored scripts.

    %jsscript list [QUERY]
    %jsscript show NAME [VERSION]
    %jsscript run NAME [input=value, ...]    other inputs take the variables of their names
    %jsscript test NAME
    %jsscript versions NAME
    %jsscript diff NAME VERSION [VERSION]
    %jsscript restore NAME VERSION
    """
    match line.split(None, 2):
        case ["run", name, *rest]:
            return run_on_variables(script_named(namespace, name), namespace, _keywords("".join(rest), namespace))
    options = _parser().parse_line(line or "list")
    match options.verb:
        case "list":
            return jsscripts.list(options.query)
        case "show":
            return _Source(jsscripts.get(options.name, options.version))
        case "test":
            return passing(script_named(namespace, options.name))
        case "versions":
            return jsscripts.versions(options.name)
        case "diff":
            return jsscripts.get(options.name, options.version).diff(options.version, options.to_version)
    return _restore(namespace, options.name, options.version)


def run_saved_tests(namespace: Namespace, line: str) -> TestReport:
    """`%jstest NAME` runs a script's saved tests. A failing case raises."""
    parser = Parser(prog="%jstest")
    parser.add_argument("name")
    return passing(script_named(namespace, parser.parse_line(line).name))


def _keywords(text: str, namespace: Namespace) -> Json:
    try:
        call = ast.parse(f"(lambda **given: given)({text}\n)", mode="eval")
    except SyntaxError:
        call = None
    if call is None or not isinstance(call.body, ast.Call) or call.body.args:
        raise ScriptError(f'Give inputs as in a Python call, such as title="A B", count=2, not: {text}')
    return dict(eval(compile(call, "<inputs>", "eval"), namespace))


def _restore(namespace: Namespace, name: str, version: int) -> Script:
    replaced = jsscripts[name].version if name in jsscripts else None
    script = jsscripts.restore(name, version)
    if isinstance(variable := namespace.get(script.name), Script) and variable.id == script.id:
        variable.reload()
    undo = f" To undo: %jsscript restore {shlex.quote(name)} {replaced}" if replaced else ""
    print(f"Version {version} is current again, as version {script.version}.{undo}")
    return script


class _Source:
    """A version as the cell that would define it."""

    def __init__(self, script: Script) -> None:
        document = script.document
        words = [script.name]
        for flag, side in (("--in", document.inputs), ("--out", document.outputs)):
            words += (
                [flag, *(shlex.quote(f"{name}:{kind}".replace(" ", "")) for name, kind in side.items())] if side else []
            )
        words += ["--secret", *document.secrets] if document.secrets else []
        words += ["--timeout", f"{document.timeout:g}"] if document.timeout != DEFAULT_TIMEOUT else []
        words += ["--description", shlex.quote(document.description)] if document.description else []
        self._text = f"%%jsscript {' '.join(words)}\n{document.code}"

    def __repr__(self) -> str:
        return self._text
