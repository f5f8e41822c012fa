"""Setting a task up, and grading it by running the graph that it leaves."""

import contextlib
import re
import tempfile
import tomllib
from collections.abc import Collection
from functools import cache
from pathlib import Path

from ..agent.task import AgentTask
from ..api.agent import Agent
from ..api.script import Script
from ..api.workflow import Workflow
from ..core import consent
from ..core.errors import NodetoolError
from ..core.project import Project, use_project
from ..core.values import Json
from ..core.wording import brief, suggest
from ..graph.ops import apply_ops
from ..nodes.links import linked_id
from ..providers.messages import Usage
from ..providers.profiles import ModelChoice, profiles
from ..scripts.store import ScriptStore


@cache
def tasks() -> dict[str, Json]:
    table = tomllib.loads(Path(__file__).with_name("tasks.toml").read_text(encoding="utf-8"))
    graphs = table.pop("graphs")
    return {
        name: task | {"kind": kind, "ops": graphs[task["graph"]] + task.get("setup", [])}
        for kind, members in table.items()
        for name, task in members.items()
    }


def prepared(task: Json) -> Workflow:
    workflow = Workflow()
    with workflow._edit("Set up") as edit:
        apply_ops(edit, task["ops"])
    return workflow


async def _refuse(effects: Collection[str], what: str) -> None:
    raise NodetoolError(f"Grading does not {what}.")


def fault_of(task: Json, workflow: Workflow, outcome: AgentTask) -> str | None:
    """Why it failed, or None if it passed."""
    if outcome.status != "completed":
        return outcome.error
    if "says" in task:
        if outcome.changes:
            return "It changed the graph."
        return None if all(re.search(pattern, outcome.text) for pattern in task["says"]) else "The answer is wrong."
    token = consent.gate.set(_refuse)
    try:
        if effects := workflow._runner.effects().keys() - {"code"}:
            return f"The graph needs more than the sandbox: {', '.join(effects)}."
        return _script_fault(task, workflow) or _run_fault(task, workflow)
    except NodetoolError as error:
        return str(error)
    finally:
        consent.gate.reset(token)


def _script_fault(task: Json, workflow: Workflow) -> str | None:
    if "script" not in task:
        return None
    stored = ScriptStore().get(task["script"])
    if not (stored.document.record.get("tests") and Script(stored.document, stored.name, stored).test().ok):
        return "The script has no tests, or fails them."
    return None if stored.id in map(linked_id, workflow._snapshot().nodes.values()) else "No node uses the script."


def _run_fault(task: Json, workflow: Workflow) -> str | None:
    for inputs, expected in task["runs"]:
        outputs = workflow.run(inputs, cache=False, timeout=10).outputs
        for name, value in expected.items():
            if outputs.get(name) != [value]:
                return f"For {inputs}, {name} is {brief(outputs.get(name))}, not {[value]}."
    return None


def score(model: ModelChoice, only: Collection[str] = ()) -> Json:
    """Each task gets a project folder of its own, and the agent no approvals."""
    profile, known = profiles.resolve(model), {*tasks(), *(task["kind"] for task in tasks().values())}
    if unknown := [name for name in only if name not in known]:
        raise NodetoolError(f"There is no task {unknown[0]!r}. {suggest(unknown[0], sorted(known), 'tasks')}")
    rows, usage = [], Usage(cost=0)
    for name, task in tasks().items():
        if only and name not in only and task["kind"] not in only:
            continue
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder), use_project(Project(Path(folder))):
            agent = Agent(workflow := prepared(task), profile)
            agent._session.attended = False
            outcome = agent.ask(task["request"])
            fault = fault_of(task, workflow, outcome)
            workflow.close()
        usage += outcome.usage
        facts = {"status": outcome.status, "steps": outcome.steps, "tokens": outcome.usage.tokens}
        rows.append({"task": name, "kind": task["kind"], "passed": fault is None, **facts, "why": (fault or "")[:100]})
        print(f"{name}: {'passed' if fault is None else 'failed'}")
    passed, steps = (sum(row[key] for row in rows) for key in ("passed", "steps"))
    totals = {"passed": passed, "pass_rate": passed / len(rows), "steps": steps, "tokens": usage.tokens}
    return {"model": f"{profile.provider}/{profile.model}", **totals, "cost": usage.cost, "tasks": rows}
