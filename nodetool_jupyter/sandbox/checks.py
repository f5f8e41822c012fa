"""Faults in a body that show without running it. The codes are NodeTool's."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any, Literal

from ..core.wording import nearest, suggest
from .analysis import Analysis, Use, has_computed_name, names
from .globals import defined_names
from .packs import FLOW, FLOW_CAPABILITY, find_pack, unavailable

Severity = Literal["error", "warning"]

_FORBIDDEN = {
    "export": "A body cannot export. Give values with output() or emit().",
    "import": "A body can only import statically, at its top level.",
    "require": 'There is no require. Write: import name from "@nodetool-ai/sandbox-...".',
}
_INSTEAD = {
    "setTimeout": "await sleep(milliseconds)",
    "setInterval": "a loop with await sleep(milliseconds)",
    "Intl": "format",
    "Buffer": "Uint8Array, toBase64 and fromBase64",
    "process": "inputs, or getSecret(name)",
    "structuredClone": "JSON.parse(JSON.stringify(value))",
    "Headers": "a plain object",
}
_OF_EVERY_OBJECT = ("call", "apply", "bind", "name", "length", "toString", "hasOwnProperty")


@dataclass(frozen=True)
class Issue:
    severity: Severity
    code: str
    message: str
    line: int | None = None
    column: int | None = None

    def __str__(self) -> str:
        return f"{self.message} (line {self.line}, column {self.column})" if self.line else self.message


def _issue(severity: Severity, code: str, message: str, use: Use | None = None) -> Issue:
    return Issue(severity, f"code_{code}", message, *(use[1:] if use else ()))


def _first_uses(uses: tuple[Use, ...]) -> dict[str, Use]:
    first: dict[str, Use] = {}
    for use in uses:
        if use.name is not None:
            first.setdefault(use.name, use)
    return first


def _computed(uses: tuple[Use, ...]) -> Use | None:
    return next((use for use in uses if use.name is None), None)


def body_issues(analysis: Analysis, inputs: Collection[str], packages: Any = None) -> Iterator[Issue]:
    """What is wrong with a body whatever its ports. `inputs` only improves the advice."""
    if fault := analysis.fault:
        yield Issue("error", "code_syntax", f"Syntax error: {fault.message}.", fault.line, fault.column)
        return
    for use in analysis.forbidden:
        yield _issue("error", "module", _FORBIDDEN[str(use.name)], use)
    yield from _import_issues(analysis, packages)
    yield from _name_issues(analysis, inputs)
    if not analysis.uses_return_contract and analysis.returns:
        message = "A value that is returned or yielded is ignored once a body uses output() or emit()."
        yield _issue("warning", "return_ignored", message, analysis.returns[0])
    for kind, uses in (("output", analysis.outputs + analysis.emits), ("stream", analysis.streams)):
        if computed := _computed(uses):
            message = f"This {kind}'s name is computed, so it can be checked only when the body runs."
            yield _issue("warning", f"{kind}_dynamic_name", message, computed)


def _import_issues(analysis: Analysis, packages: Any) -> Iterator[Issue]:
    packs = {specifier: find_pack(specifier) for specifier in names(analysis.modules)}
    for specifier, use in _first_uses(analysis.modules).items():
        if packs[specifier] is None:
            yield _issue("error", "package_unavailable", unavailable(specifier), use)
        elif specifier.startswith(FLOW) and FLOW_CAPABILITY not in packs:
            yield _issue("error", "package_unavailable", f'{specifier} also needs: import "{FLOW_CAPABILITY}";', use)
    for text, use in _first_uses(analysis.imported).items():
        specifier, _, name = text.partition(" ")
        if (pack := packs.get(specifier)) and name not in pack.exports:
            advice = suggest(name, pack.exports, "exports")
            yield _issue("error", "undefined_name", f"{specifier} does not export {name}. {advice}", use)
    for entry in packages if isinstance(packages, list) else ():
        listed = str(entry.get("specifier") if isinstance(entry, dict) else entry)
        if listed not in packs:
            message = f"`packages` lists {listed}, which the code does not import. Only imports count."
            yield _issue("warning", "package_mismatch", message)


def _name_issues(analysis: Analysis, inputs: Collection[str]) -> Iterator[Issue]:
    defined = defined_names()
    for name, use in _first_uses(analysis.globals).items():
        if name not in defined:
            yield _issue(
                "error", "undefined_name", f"{name} is not defined in the sandbox.{_instead(name, inputs)}", use
            )
    for path, use in _first_uses(analysis.members).items():
        owner, _, member = path.partition(".")
        if (members := defined.get(owner)) and member not in (*members, *_OF_EVERY_OBJECT):
            yield _issue(
                "error", "undefined_name", f"{path} is not defined. {suggest(member, members, 'members')}", use
            )


def _instead(name: str, inputs: Collection[str]) -> str:
    if name in _INSTEAD:
        return f" Use {_INSTEAD[name]}."
    close_input = nearest(name, inputs, cutoff=0.8)
    close = f"inputs.{close_input}" if close_input else nearest(name, defined_names(), cutoff=0.75)
    return f" Did you mean {close}?" if close else ""


def input_issues(analysis: Analysis, inputs: Collection[str]) -> Iterator[Issue]:
    """Where a body and its declared inputs disagree."""
    for code, written, uses in (
        ("input", "inputs.{}", analysis.inputs),
        ("stream", "The stream {!r}", analysis.streams),
    ):
        for name, use in _first_uses(uses).items():
            if name not in inputs:
                message = f"{written.format(name)} is not declared. {suggest(name, inputs, 'inputs')}"
                yield _issue("error", f"undefined_{code}", message, use)
    if not (has_computed_name(analysis.inputs) or analysis.reads_any_stream):
        used = names(analysis.inputs + analysis.streams)
        for name in inputs:
            if name not in used:
                yield _issue("warning", "unused_input", f"The input {name!r} is never read.")


def stream_issues(analysis: Analysis, streamed: Collection[str]) -> Iterator[Issue]:
    """For a body that takes its own items. `streamed` names the inputs that arrive that way."""
    for name, use in _first_uses(analysis.inputs).items():
        if name in streamed:
            message = f'A body that uses stream gets {name!r} only through it: await stream.first("{name}").'
            yield _issue("error", "stream_input_read", message, use)
    for name, use in _first_uses(analysis.streams).items():
        if name not in streamed:
            yield _issue("warning", "unconnected_stream", f"Nothing feeds the stream {name!r}, so it is empty.", use)
    if analysis.uses_return_contract and _returns_on_purpose(analysis):
        message = "A body that uses stream gives its values with output() or emit(), not by return or yield."
        yield _issue("error", "stream_return_contract", message, analysis.returns[0])


def _returns_on_purpose(analysis: Analysis) -> bool:
    """A last statement such as a call counts as returned too, but is seldom meant so."""
    return bool(names(analysis.returns)) or (bool(analysis.returns) and not analysis.returns_last_expression)


def output_issues(analysis: Analysis, outputs: Collection[str]) -> Iterator[Issue]:
    """Where a body and its declared outputs disagree. For the older return contract, most only warn."""
    returns = analysis.uses_return_contract
    severity: Severity = "warning" if returns else "error"
    given = analysis.returns if returns else analysis.outputs + analysis.emits
    if outputs and not given:
        yield _issue("error", "no_return", "The body gives no value. Call await output(name, value).")
    elif returns and outputs and "output" not in outputs and names(given) == ["output"] and not _computed(given):
        message = f"The body must return an object with its outputs: {{ {', '.join(outputs)} }}."
        yield _issue("error", "return_shape", message, given[0])
    elif not returns or list(outputs) not in ([], ["output"]):
        for name, use in _first_uses(given).items():
            if name not in outputs:
                message = f"The output {name!r} is not declared. {suggest(name, outputs, 'outputs')}"
                yield _issue(severity, "undeclared_output", message, use)
        for name in () if _computed(given) else outputs:
            if name not in names(given):
                yield _issue(severity, "missing_output", f"Nothing in the body gives the output {name!r}.")
