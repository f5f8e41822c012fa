"""Running test cases."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from ..core.values import Json
from ..sandbox.access import Access
from .document import ScriptDocument
from .results import CaseResult, Mismatch, ScriptRun, TestReport
from .running import run_document
from .validation import case_errors, shape_errors

_SAVED_SPELLINGS = {"input_streams": "inputStreams", "expected_streamed": "expectedStreamed"}


def as_saved(case: Any) -> Any:
    """Tools spell two keys in snake case, and documents in camel case."""
    return {_SAVED_SPELLINGS.get(key, key): value for key, value in case.items()} if isinstance(case, dict) else case


async def run_tests(document: ScriptDocument, access: Callable[[], Access], *, as_node: bool = False) -> TestReport:
    if errors := shape_errors(document):
        return TestReport([CaseResult(name="the document", error="\n".join(map(str, errors)))])
    return TestReport([await _run_case(document, access(), case, as_node) for case in document.tests])


async def _run_case(document: ScriptDocument, access: Access, case: Json, as_node: bool) -> CaseResult:
    name = str(case.get("name"))
    if errors := list(case_errors(case, None if as_node else document)):
        return CaseResult(name=name, error="\n".join(map(str, errors)))
    run = await run_document(document, access, case.get("inputs"), case.get("inputStreams"), as_node=as_node)
    found = _mismatches(case, run) if run.ok else []
    mismatches = [replace(mismatch, actual=_masked(mismatch.actual, access.mask)) for mismatch in found]
    ok = run.ok and not mismatches
    return CaseResult(ok, run.outputs, run.streamed, run.logs, run.error, run.duration_ms, name, mismatches)


def _masked(value: Any, mask: Callable[[str], str]) -> Any:
    """A mismatch is shown like an error."""
    if isinstance(value, dict):
        return {mask(key): _masked(item, mask) for key, item in value.items()}
    if isinstance(value, list):
        return [_masked(item, mask) for item in value]
    return mask(value) if isinstance(value, str) else value


def _mismatches(case: Json, run: ScriptRun) -> list[Mismatch]:
    # An output that was only emitted to is compared as the list of its items.
    actual = run.by_output() | run.outputs
    found = [
        Mismatch(name, expected, actual.get(name))
        for name, expected in (case.get("expect") or {}).items()
        if name not in actual or not _equal(expected, actual[name])
    ]
    streamed = case.get("expectedStreamed")
    if streamed is not None and len(streamed) != len(run.streamed):
        found.append(Mismatch("streamed", streamed, run.streamed))
    elif streamed is not None:
        pairs = enumerate(zip(streamed, run.streamed, strict=True))
        found += [Mismatch(f"streamed[{i}]", want, got) for i, (want, got) in pairs if not _equal(want, got)]
    return found


def _equal(expected: Any, actual: Any) -> bool:
    """As JavaScript would see them: key order is nothing, 1 is 1.0, and true is not 1."""
    if isinstance(expected, dict) and isinstance(actual, dict):
        return expected.keys() == actual.keys() and all(_equal(expected[key], actual[key]) for key in expected)
    if isinstance(expected, list) and isinstance(actual, list | bytes):
        return len(expected) == len(actual) and all(map(_equal, expected, actual, strict=True))
    return isinstance(expected, bool) == isinstance(actual, bool) and bool(expected == actual)
