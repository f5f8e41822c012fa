"""The Code node: JavaScript in the sandbox, with ports that follow from the code."""

import json
import math
import re
from collections.abc import AsyncIterator, Iterator
from contextlib import aclosing
from dataclasses import replace
from functools import partial
from typing import Any

from ..core.loop import run_blocking
from ..core.types import BOOL, FLOAT, STR, DataType, parse_type
from ..core.values import Json
from ..engine.calling import Errand, call_node, described
from ..engine.middleware.executors import RemoteResult
from ..graph.document import Node
from ..graph.nodetypes import Finding, Habits, NodeContext, NodeType, Port, Ports, ports
from ..sandbox.analysis import Analysis, analyze, has_computed_name, names
from ..sandbox.checks import Issue, body_issues, output_issues, stream_issues
from ..sandbox.globals import MEDIA_GLOBALS, overview
from ..sandbox.limits import MEANINGS, Limits
from ..sandbox.packs import is_host_module
from ..sandbox.session import Session
from ..scripts.callers import CODE_AUTHOR, Caller
from ..scripts.operations import Operations
from ..scripts.validation import legacy_contract_issues, undeclared_secret_issues
from .permissions import CODE, code_of, get_node_grant, guest_behind

_LIMITS = (
    "memory_mb",
    "max_response_mb",
    "max_fetches",
    "fetch_timeout",
    "max_model_calls",
    "max_sleep",
    "max_log_lines",
)
_FILE_GLOBALS = {"workspace", "assetToSandbox", "sandboxToAsset", "createCanvas", *MEDIA_GLOBALS}
_KERNEL_GLOBALS = {"getSecret", "nodetool", *_FILE_GLOBALS}


def _setting(name: str, kind: DataType, default: Any, help: str = "") -> Port:
    return Port(name, kind, default, setting=True, wirable=False, help=help)


_SETTINGS = ports(
    replace(_setting("code", STR, ""), editor="code"),
    _setting("timeout", FLOAT, Limits.timeout, "Seconds for each call. 0 means no limit."),
    _setting("secrets", parse_type("list[str]"), [], "The secrets that it may read, once wf.grant allows them."),
    _setting("script", DataType("dict", optional=True), None, "The script and version that the code came from."),
    _setting("cache", BOOL, False, "Equal inputs give the stored result, without running the code."),
    *(_setting(name, FLOAT, getattr(Limits, name), MEANINGS[name]) for name in _LIMITS),
)
RESERVED_INPUTS = frozenset(_SETTINGS)
_LOOKS_LIKE_AN_OUTPUT = re.compile(r"""\bawait (?:output|emit)\(["'](\w+)["'],""")


def _analysis(node: Node) -> Analysis:
    return analyze(code_of(node))


def _find_inputs(node: Node) -> list[Port]:
    analysis = _analysis(node)
    return [Port(name, dynamic=True) for name in names(analysis.inputs + analysis.streams)]


def _find_outputs(node: Node, declared: Ports, wired: list[str]) -> Ports:
    analysis = _analysis(node)
    returns = analysis.uses_return_contract
    given = analysis.returns if returns else analysis.outputs + analysis.emits
    found = [*declared, *names(given)]
    if returns and has_computed_name(given) and not (declared or wired):
        found = []  # Its keys are not all known, so the whole object is the result.
    if analysis.fault or has_computed_name(given):
        found += wired  # The code does not tell, so trust the edges.
    if analysis.fault:
        found += _LOOKS_LIKE_AN_OUTPUT.findall(code_of(node))  # So that it can be wired before it is mended.
    if returns and given and not found:
        found = ["output"]
    all_stream = analysis.yields or has_computed_name(analysis.emits)
    emitted = names(analysis.emits)
    return {name: replace(declared.get(name) or Port(name), stream=all_stream or name in emitted) for name in found}


def _issues(node: Node, analysis: Analysis, wired: set[str], known: set[str]) -> Iterator[Issue]:
    yield from body_issues(analysis, known, node.properties.get("packages"))
    if analysis.fault:
        return
    if analysis.pulls:
        yield from stream_issues(analysis, wired)
    secrets = node.properties.get("secrets")
    yield from undeclared_secret_issues(analysis, secrets if isinstance(secrets, list) else ())
    # A node's outputs follow its code, so one that is declared and not given only sends nothing.
    for issue in output_issues(analysis, node.section("dynamic_outputs")):
        if issue.code != "code_undeclared_output":
            yield replace(issue, severity="warning")
    yield from legacy_contract_issues(analysis)


def _check(node: Node, wired: set[str]) -> Iterator[Finding]:
    analysis = _analysis(node)
    known = {*wired, *node.section("dynamic_properties"), *node.section("dynamic_inputs")}
    for issue in _issues(node, analysis, wired, known):
        yield Finding(issue.severity, issue.code, "code", str(issue), "Correct the code." * (issue.severity == "error"))
    for name in names(analysis.inputs):
        if name in RESERVED_INPUTS:
            message = f"inputs.{name} is never set, because {name!r} is a property of the node itself."
            yield Finding("error", "code_undefined_input", "code", message, "Give the input another name.")
        elif name not in wired and name not in node.properties:
            message = f"The code reads inputs.{name}, which has no edge and no value."
            severity: Any = "warning" if name in known else "error"
            yield Finding(severity, "missing_input", name, message, "Connect an output to it, or set a value.")


def _session(context: NodeContext) -> Session:
    stored = context.node.properties
    settings = {name: port.default if stored.get(name) is None else stored[name] for name, port in _SETTINGS.items()}
    code, timeout, secrets = settings["code"], settings["timeout"], settings["secrets"]
    limits = Limits.of({name: settings[name] for name in _LIMITS}, context.note)
    operations = Operations(Caller(CODE_AUTHOR, guest) if (guest := guest_behind(context)) else None)
    return Session(
        code,
        outputs=list(context.outputs),
        limits=replace(limits, timeout=timeout if timeout > 0 else math.inf),
        access=operations.access(
            partial(get_node_grant, context.node),
            [secrets] if isinstance(secrets, str) else secrets,
            f"wf.grant({json.dumps(context.node.id)}, {{}})",
        ),
        return_contract=True,
        streamable=context.wired,
    )


class _Sessions:
    """One context serves every item of the run, which keeps `state`. Items that overlap get one each."""

    def __init__(self) -> None:
        self.idle: list[Session] = []
        self.all: list[Session] = []

    def close(self) -> None:
        for session in self.all:
            session.close()


async def _run(context: NodeContext, /, **values: Any) -> AsyncIterator[Json]:
    sessions = context.held = context.held or _Sessions()
    if not sessions.idle:
        sessions.all.append(_session(context))
    session = sessions.idle.pop() if sessions.idle else sessions.all[-1]
    for name in context.wired if context.inflow else ():
        values.pop(name, None)
    finals = {}
    try:
        async with aclosing(session.call(values, context, context.inflow)) as sent:
            async for name, value, final in sent:
                if final:
                    finals[name] = value
                else:
                    yield {name: value}
    except BaseException:
        session.close()
        sessions.all.remove(session)
        raise
    sessions.idle.append(session)
    if finals:
        yield finals


def _run_elsewhere(node: Node, /, **values: Any) -> RemoteResult:
    subject, logs = described(node), list[str]()

    async def run() -> list[Json]:
        context = Errand(subject, None)
        context.log = logs.append  # type: ignore[method-assign, assignment]
        return [result async for result in call_node(context, subject, values)]

    return RemoteResult(run_blocking(run()), logs)


def _habits(node: Node) -> Habits:
    analysis = _analysis(node)
    used, modules = analysis.global_names, names(analysis.modules)
    calls_scripts = any(module.endswith("/js-scripts") for module in modules)
    needs_kernel = used & _KERNEL_GLOBALS or any(map(is_host_module, modules))
    is_lone = not (analysis.emits or analysis.yields or used & {"state", "stream", "globalThis"})
    travels = is_lone and not needs_kernel and not has_computed_name(analysis.outputs + analysis.returns)
    # Each overlapping item takes a process, which pays only for a body that waits.
    waits = not used & _FILE_GLOBALS and (needs_kernel or used & {"fetch", "sleep"})
    return Habits(
        effects=frozenset({"code"}),
        cache="always"
        if node.properties.get("cache") is True and "state" not in used and not calls_scripts
        else "never",
        concurrency=None if is_lone and waits else 1,
        remote=partial(_run_elsewhere, node) if travels else None,
    )


TYPES = [
    NodeType(
        CODE,
        "Code",
        f"Runs JavaScript in a sandbox. Its ports are the names that the code uses. {overview()}",
        _run,
        inputs=_SETTINGS,
        by_handle=True,
        takes_context=True,
        reads_own_settings=True,
        open_inputs=True,
        find_inputs=_find_inputs,
        find_outputs=_find_outputs,
        check=_check,
        find_habits=_habits,
        pulls=lambda node: _analysis(node).pulls,
        summary="code",
        category="Code",
        starting_values={"code": 'await output("output", inputs.value);'},
    )
]
