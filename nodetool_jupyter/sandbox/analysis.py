"""What a JavaScript body reads and gives, from a real parse. The body is never run here."""

import json
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from typing import Any, NamedTuple

from ..core.static import static_text
from .engine import quickjs_module

MAX_CODE_CHARACTERS = 1_000_000
_PARSER_STACK_BYTES = 1 << 20


class Use(NamedTuple):
    """A name at a place in the code. It is None where the code computes it."""

    name: str | None
    line: int
    column: int


class SyntaxFault(NamedTuple):
    message: str
    line: int
    column: int


@dataclass(frozen=True)
class Analysis:
    """See `Facts` in js/src/analyzer/facts.ts."""

    fault: SyntaxFault | None = None
    globals: tuple[Use, ...] = ()
    members: tuple[Use, ...] = ()
    inputs: tuple[Use, ...] = ()
    outputs: tuple[Use, ...] = ()
    emits: tuple[Use, ...] = ()
    streams: tuple[Use, ...] = ()
    secrets: tuple[Use, ...] = ()
    returns: tuple[Use, ...] = ()
    modules: tuple[Use, ...] = ()
    imported: tuple[Use, ...] = ()
    forbidden: tuple[Use, ...] = ()
    yields: bool = False
    returns_last_expression: bool = False
    source: str = ""
    insertions: tuple[tuple[int, int, int], ...] = ()

    @property
    def uses_return_contract(self) -> bool:
        """The older way of giving values: by `return` or `yield`, with no `output` or `emit`."""
        return not (self.outputs or self.emits)

    @cached_property
    def global_names(self) -> frozenset[str]:
        return frozenset(names(self.globals))

    @cached_property
    def creates_dates(self) -> bool:
        """Whether the body can reach `Date` for more than `Date.now`."""
        reference_count = sum(use.name in ("Date", "globalThis") for use in self.globals)
        return reference_count > sum(use.name == "Date.now" for use in self.members)

    @property
    def pulls(self) -> bool:
        """Whether the body runs once and takes its own items, rather than once for each item."""
        return "stream" in self.global_names

    @property
    def reads_any_stream(self) -> bool:
        return has_computed_name(self.streams) or "stream.any" in names(self.members)


def names(uses: tuple[Use, ...]) -> list[str]:
    return list(dict.fromkeys(use.name for use in uses if use.name is not None))


def has_computed_name(uses: tuple[Use, ...]) -> bool:
    return any(use.name is None for use in uses)


@cache
def _analyzer_bytecode() -> bytes:
    return bytes(quickjs_module().Context().compile(static_text("analyzer.js")))


@lru_cache(maxsize=4096)
def analyze(code: str) -> Analysis:
    if len(code) > MAX_CODE_CHARACTERS:
        return Analysis(SyntaxFault(f"The code is longer than {MAX_CODE_CHARACTERS:,} characters", 1, 1))
    quickjs = quickjs_module()
    # A context belongs to the thread that made it, so each parse gets its own.
    context = quickjs.Context()
    context.set_max_stack_size(_PARSER_STACK_BYTES)
    context.eval_bytecode(_analyzer_bytecode())
    try:
        facts = json.loads(context.get("analyze")(json.dumps(code)))
    except quickjs.StackOverflow:
        return Analysis(SyntaxFault("The code is nested too deeply", 1, 1))
    if "fault" in facts:
        return Analysis(SyntaxFault(**facts["fault"]))
    plain = {key: facts.pop(key) for key in ("source", "yields", "returns_last_expression")}
    insertions = tuple(map(tuple, facts.pop("insertions")))
    uses: Any = {key: tuple(sorted((Use(**use) for use in found), key=lambda u: u[1:])) for key, found in facts.items()}
    return Analysis(**uses, **plain, insertions=insertions)
