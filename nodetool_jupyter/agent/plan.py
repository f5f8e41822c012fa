"""`task.plan`: steps that the model says are left. Only a call that succeeds can complete one."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from ..core.errors import NodetoolError
from ..core.values import Json
from ..core.wording import suggest

EDIT = "graph.edit"
_MOST_STEPS = 40


@dataclass
class PlannedStep:
    description: str
    tool: str = EDIT
    node: str | None = None
    done: bool = False


class Plan(list[PlannedStep]):
    @property
    def pending(self) -> list[str]:
        return [step.description for step in self if not step.done]

    def record(self, steps: list[Json], tools: Collection[str]) -> None:
        """Planning again adds steps. It cannot drop one."""
        new = [PlannedStep(step["description"], step.get("tool") or EDIT, step.get("node")) for step in steps]
        for step in new:
            step.tool = step.tool.replace("__", ".")
            if step.tool not in tools:
                raise NodetoolError(f"No step can use {step.tool!r}. {suggest(step.tool, tools, 'tools')}")
        if len(self) + len(new) > _MOST_STEPS:
            raise NodetoolError(f"A plan has at most {_MOST_STEPS} steps.")
        known = {step.description for step in self}
        self.extend(step for step in new if step.description not in known)

    def credit(self, tool: str, nodes: Collection[Any], count: int) -> None:
        """A call of `tool` made `count` changes to `nodes`. Each change completes at most one step."""
        fitting = [step for step in self if not step.done and step.tool == tool and step.node in (None, *nodes)]
        for step in sorted(fitting, key=lambda step: step.node is None)[:count]:
            step.done = True
