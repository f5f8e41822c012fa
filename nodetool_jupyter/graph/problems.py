"""What validation reports."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, slots=True)
class Problem:
    """Something wrong at a node, and how to fix it. An error stops a run; a warning does not."""

    severity: Literal["error", "warning"]
    code: str
    node: str | None
    port: str | None
    message: str
    fix: str

    @property
    def place(self) -> str:
        return ".".join(part for part in (self.node, self.port) if part) or "workflow"

    def __str__(self) -> str:
        return f"{self.place}: {self.message} {self.fix}".rstrip()


class Problems(list[Problem]):
    """Every problem of a graph, errors first."""

    @property
    def errors(self) -> list[Problem]:
        return [problem for problem in self if problem.severity == "error"]

    @property
    def warnings(self) -> list[Problem]:
        return [problem for problem in self if problem.severity == "warning"]

    @property
    def ok(self) -> bool:
        return not self.errors

    def __repr__(self) -> str:
        return "\n".join(f"{problem.severity}: {problem}" for problem in self) or "No problems."
