"""Checking a script document, or a Code node's body, without running it."""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from typing import Any

from ..core.secrets import read_secret
from ..core.types import parse_type
from ..core.values import Json
from ..core.wording import brief, suggest
from ..sandbox.analysis import Analysis, analyze, names
from ..sandbox.checks import Issue, body_issues, input_issues, output_issues, stream_issues
from ..sandbox.limits import MAX_TIMEOUT
from .document import SCHEMA_VERSION, ScriptDocument
from .results import ScriptValidation

_IDENTIFIER = re.compile(r"[A-Za-z_$][A-Za-z0-9_$]*")
_SECRET_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_.-]*")
_CASE_KEYS = {"name": str, "inputs": dict, "inputStreams": dict, "expect": dict, "expectedStreamed": list}


def validate(document: ScriptDocument) -> ScriptValidation:
    issues = shape_errors(document)
    if not issues:
        issues += [*_code_issues(document), *_test_issues(document), *_palette_issues(document)]
        unset = (name for name in document.secrets if read_secret(name) is None)
        issues += [_warning("secret_missing", f"The secret {name} is not set here.") for name in unset]
    return ScriptValidation.of(issues, document.code)


def errors_of_body(document: ScriptDocument, *, as_node: bool = False) -> str:
    """What would keep the body from running, in words. Empty if nothing would."""
    issues = shape_errors(document)
    issues = issues or list(body_issues(analyze(document.code), ()) if as_node else _code_issues(document))
    validation = ScriptValidation.of(issues, document.code)
    return "\n".join(map(validation.describe, validation.errors))


def validate_body(code: str, inputs: Collection[str] | None, outputs: Collection[str] | None) -> ScriptValidation:
    """For a Code node's body. Ports that are None are not checked."""
    analysis = analyze(code)
    issues = list(body_issues(analysis, inputs or ()))
    if not analysis.fault:
        issues += () if inputs is None else input_issues(analysis, inputs)
        issues += () if outputs is None else output_issues(analysis, outputs)
        issues += stream_issues(analysis, names(analysis.streams)) if analysis.pulls else ()
        issues += legacy_contract_issues(analysis)
    return ScriptValidation.of(issues, code)


def legacy_contract_issues(analysis: Analysis) -> Iterator[Issue]:
    if analysis.uses_return_contract and analysis.returns:
        message = "The code gives its values by return or yield, which NodeTool has deprecated."
        yield Issue("warning", "code_legacy_contract", f"{message} Use await output(name, value).")


def undeclared_secret_issues(analysis: Analysis, declared: Collection[str]) -> Iterator[Issue]:
    for name, line, column in analysis.secrets:
        if name is not None and name not in declared:
            message = f"The secret {name} is not in `secrets`, so reading it will fail."
            yield Issue("warning", "js_script_secret_missing", message, line, column)


def _error(code: str, message: str) -> Issue:
    return Issue("error", f"js_script_{code}", message)


def _warning(code: str, message: str) -> Issue:
    return Issue("warning", f"js_script_{code}", message)


def _repeated(names: list[Any]) -> list[Any]:
    return [name for name, count in Counter(names).items() if count > 1]


def shape_errors(document: ScriptDocument) -> list[Issue]:
    """Until there are none, the document's other properties cannot be read."""
    return list(_shape_errors(document.record))


def _shape_errors(record: Json) -> Iterator[Issue]:
    if record["schemaVersion"] != SCHEMA_VERSION:
        yield _error("schema", f"schemaVersion must be {SCHEMA_VERSION}, not {brief(record['schemaVersion'])}.")
    timeout = record.get("timeoutSeconds", 1)
    if type(timeout) not in (int, float) or not 0 < timeout <= MAX_TIMEOUT:
        yield _error("schema", f"The timeout must be above 0 and at most {MAX_TIMEOUT} s, not {brief(timeout)}.")
    for key, kind in (("inputs", dict), ("outputs", dict), ("tests", dict), ("secrets", str)):
        members = record.get(key) or []
        if not isinstance(members, list) or not all(isinstance(member, kind) for member in members):
            what = "objects" if kind is dict else "names"
            yield _error("schema", f"{key} must be a list of {what}, not {brief(members)}.")
        elif key == "secrets":
            # The text is not repeated: it may be the secret's value, put in the wrong place.
            faulty = (number for number, name in enumerate(members, 1) if not _SECRET_NAME.fullmatch(name))
            yield from (_error("secret_name", f"Secret {number} is not a name such as API_TOKEN.") for number in faulty)
        elif key != "tests":
            yield from _port_list_errors(key, members)


def _port_list_errors(side: str, members: list[Json]) -> Iterator[Issue]:
    for port in members:
        name, kind = port.get("name"), port.get("type") or "any"
        if not isinstance(name, str) or not _IDENTIFIER.fullmatch(name):
            yield _error("port_name", f"{brief(name)} in {side} is not a name that JavaScript can use.")
        try:
            parse_type(kind if isinstance(kind, str) else brief(kind))
        except ValueError as error:
            yield _error("schema", f"{name}: {error}")
    for name in _repeated([str(port.get("name")) for port in members]):
        yield _error("duplicate_port", f"{name!r} is in {side} twice.")


def _code_issues(document: ScriptDocument) -> Iterator[Issue]:
    analysis, inputs, outputs = analyze(document.code), document.inputs, document.outputs
    yield from body_issues(analysis, inputs, document.record.get("packages"))
    if analysis.fault:
        return
    yield from input_issues(analysis, inputs)
    yield from undeclared_secret_issues(analysis, document.secrets)
    if analysis.pulls:
        yield from stream_issues(analysis, names(analysis.streams))
    if analysis.yields or (outputs and analysis.uses_return_contract):
        advice = "Call await output(name, value) or await emit(name, value)."
        cause = "A script cannot give values by return or yield."
        if not (analysis.yields or analysis.returns):
            state = "never calls output or emit" if document.code.strip() else "is empty"
            cause = f"The code {state}, so the output {next(iter(outputs))!r} gets no value."
        yield _error("legacy_contract", f"{cause} {advice}")
    elif not analysis.uses_return_contract:
        yield from output_issues(analysis, outputs)


def _palette_issues(document: ScriptDocument) -> Iterator[Issue]:
    match document.record.get("palette"):
        case None:
            return
        case {"category": str(category)} if category.strip():
            if not document.outputs:
                yield _warning("palette_no_outputs", "The script is offered as a node, but has no outputs.")
        case _:
            yield _error("palette_category", "palette needs a category that is not blank.")


def _test_issues(document: ScriptDocument) -> Iterator[Issue]:
    cases, pulls = document.tests, analyze(document.code).pulls
    staging = [case for case in cases if case.get("inputStreams")]
    if not cases:
        yield _warning("no_tests", "The script has no tests.")
    elif pulls and not staging:
        yield _warning("tests_no_streams", "The body uses stream, and no test gives inputStreams.")
    for case in () if pulls else staging:
        yield _warning(
            "test_streams_unused", f"Test {case.get('name')!r} gives inputStreams, which the body does not read."
        )
    for name in _repeated([str(case.get("name")) for case in cases]):
        yield _error("duplicate_test", f"Two tests are named {name!r}.")
    for case in cases:
        yield from case_errors(case, document)


def case_errors(case: Json, document: ScriptDocument | None) -> Iterator[Issue]:
    """With no document, the case may name any port."""
    label = f"Test {case['name']!r}" if case.get("name") else "A test"
    faults = list(_case_shape_faults(case))
    yield from (_error("schema", f"{label} {fault}") for fault in faults)
    if faults or document is None:
        return
    streamed = [item["name"] for item in case.get("expectedStreamed") or []]
    for side, used, declared in (
        ("input", [*(case.get("inputs") or {}), *(case.get("inputStreams") or {})], document.inputs),
        ("output", [*(case.get("expect") or {}), *streamed], document.outputs),
    ):
        for name in dict.fromkeys(used):
            if name not in declared:
                advice = suggest(str(name), declared, f"{side}s")
                yield _error(f"test_{side}", f"{label} names the {side} {name!r}, which is not declared. {advice}")


def _case_shape_faults(case: Json) -> Iterator[str]:
    if not case.get("name"):
        yield "needs a name."
    for key, value in case.items():
        # A mistyped `expect` would make a test that cannot fail.
        if key not in _CASE_KEYS:
            meant = "expect" if key in ("output", "outputs") else str(key)
            yield f"has the unknown key {key!r}. {suggest(meant, _CASE_KEYS, 'keys')}"
        elif value is not None and not isinstance(value, _CASE_KEYS[key]):
            yield f"has {brief(value)} for {key}, which takes a {_CASE_KEYS[key].__name__}."
        elif key == "expectedStreamed" and not all(map(_is_streamed_item, value or [])):
            yield "needs a name and a value in each item of expectedStreamed."


def _is_streamed_item(item: Any) -> bool:
    return isinstance(item, dict) and isinstance(item.get("name"), str) and "value" in item
