"""What running, testing and validating a script give. The fields are NodeTool's."""

from dataclasses import dataclass, field
from typing import Any

from ..core import markup
from ..core.masking import mask_secrets
from ..core.values import Json
from ..core.wording import plural
from ..sandbox.checks import Issue
from ..sandbox.failures import located
from . import pages


@dataclass(repr=False)
class ScriptRun:
    """`streamed` lists each `emit` as `{name, value}`, in order. While it runs, it is the body's observer."""

    ok: bool = False
    outputs: Json = field(default_factory=dict)
    streamed: list[Json] = field(default_factory=list)
    logs: list[str] = field(default_factory=list)
    error: str | None = None
    duration_ms: float = 0

    def __post_init__(self) -> None:
        self.latest_progress: tuple[float, str] | None = None
        self.logs_were_shown = False
        self.emitted: list[str] = []

    def by_output(self) -> Json:
        """As a node would give them: an output that was emitted to is the list of its values."""
        lists: dict[str, list[Any]] = {}
        for item in self.streamed:
            lists.setdefault(item["name"], []).append(item["value"])
        finals = {name: [*lists[name], v] if name in lists else v for name, v in self.outputs.items()}
        return {name: [] for name in self.emitted} | lists | finals

    def log(self, line: str) -> None:
        self.logs.append(mask_secrets(line))

    def warn(self, line: str) -> None:
        self.log(f"[warn] {line}")

    def progress(self, percent: float, message: str) -> None:
        self.latest_progress = percent, message

    def _rows(self) -> list[tuple[str, str]]:
        emitted = {item["name"] for item in self.streamed}
        return [
            (f"{name} ({plural(len(value), 'item')})" if name in emitted else name, pages.shown(value))
            for name, value in self.by_output().items()
        ]

    def __repr__(self) -> str:
        head = "Script completed" if self.ok else f"Script failed: {self.error}"
        return "\n".join([head, *(f"  {name} = {text}" for name, text in self._rows())])

    def _repr_html_(self) -> str:
        head = pages.verdict(self.ok, f"{'Completed' if self.ok else 'Failed'} in {self.duration_ms:,.0f} ms")
        rows = [[markup.text(name), pages.code(text)] for name, text in self._rows()]
        return (
            head
            + pages.error(self.error)
            + markup.table(["Output", "Value"], rows)
            + pages.logs([] if self.logs_were_shown else self.logs)
        )


@dataclass(frozen=True)
class Mismatch:
    """`output` is an output's name, "streamed" for a wrong number of emits, or "streamed[i]"."""

    output: str
    expected: Any
    actual: Any


@dataclass(repr=False)
class CaseResult(ScriptRun):
    name: str = ""
    mismatches: list[Mismatch] = field(default_factory=list)

    def __repr__(self) -> str:
        details = [line for m in self.mismatches for line in pages.mismatch_lines(m.output, m.expected, m.actual)]
        details += (self.error or "").splitlines()
        details += [] if self.ok else [f"log: {line}" for line in self.logs[-pages.MOST_LOG_LINES :]]
        return "\n      ".join([f"{'PASS' if self.ok else 'FAIL'}  {self.name}", *details])

    def _cells(self) -> list[str]:
        diffs = "".join(
            markup.text(m.output) + pages.diff(pages.difference(m.expected, m.actual)) for m in self.mismatches
        )
        details = diffs + pages.error(self.error) + ("" if self.ok else pages.logs(self.logs))
        return [pages.verdict(self.ok, "Pass" if self.ok else "Fail"), markup.text(self.name), details]

    def _repr_html_(self) -> str:
        return markup.table(["Result", "Case", "Details"], [self._cells()])


@dataclass(frozen=True, repr=False)
class TestReport:
    __test__ = False  # Not a pytest class, despite its name.

    results: list[CaseResult]

    @property
    def passed(self) -> int:
        return sum(result.ok for result in self.results)

    @property
    def failed(self) -> int:
        return len(self.results) - self.passed

    @property
    def ok(self) -> bool:
        """With no case at all, nothing was shown to work."""
        return bool(self.results) and not self.failed

    @property
    def _tally(self) -> str:
        return f"{self.passed} passed, {self.failed} failed" if self.results else "There are no test cases."

    def __json__(self) -> Json:
        return {"ok": self.ok, "passed": self.passed, "failed": self.failed, "results": self.results}

    def __repr__(self) -> str:
        return "\n".join([*map(repr, self.results), self._tally])

    def _repr_html_(self) -> str:
        columns = ["Result", "Case", "Details"][: 3 if self.failed else 2]
        rows = [result._cells()[: len(columns)] for result in self.results]
        return markup.table(columns, rows) + pages.verdict(self.ok, self._tally)


@dataclass(frozen=True, repr=False)
class ScriptValidation:
    errors: list[Issue]
    warnings: list[Issue]
    source: str = ""

    @classmethod
    def of(cls, issues: list[Issue], source: str) -> ScriptValidation:
        issues = sorted(issues, key=lambda issue: (issue.line or 0, issue.column or 0))
        return cls([i for i in issues if i.severity == "error"], [i for i in issues if i.severity != "error"], source)

    @property
    def ok(self) -> bool:
        return not self.errors

    def describe(self, issue: Issue) -> str:
        """The issue, with its line of code."""
        return located(issue.message, self.source, issue.line or 0, issue.column or 1)

    def __json__(self) -> Json:
        return {"ok": self.ok, "errors": self.errors, "warnings": self.warnings}

    def __repr__(self) -> str:
        return "\n".join(f"{i.severity}: {self.describe(i)}" for i in self.errors + self.warnings) or "No problems."

    def _repr_html_(self) -> str:
        issues = self.errors + self.warnings
        rows = [[markup.text(i.severity), markup.text(i.code), pages.code(self.describe(i))] for i in issues]
        tally = f"{plural(len(self.errors), 'error')}, {plural(len(self.warnings), 'warning')}"
        return markup.table(["Severity", "Code", "Problem"], rows) + pages.verdict(self.ok, tally)


class Diff(str):
    """A unified diff, which a notebook shows in colour."""

    def __repr__(self) -> str:
        return self or "No differences."

    def _repr_html_(self) -> str:
        return pages.diff(repr(self).splitlines())
