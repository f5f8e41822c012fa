"""`nodetool-jupyter agent` and `evaluate`."""

from argparse import Namespace

from ..api.agent import Agent
from ..core.tables import Table
from ..core.wording import dollars
from ..evaluation.scoring import score
from .output import answer, prints_to_stderr
from .workflows import open_workflow


def agent(options: Namespace) -> int:
    with prints_to_stderr():
        workflow = open_workflow(options)
        editor = Agent(workflow, options.profile, options.mode, allow=",".join(options.allow))
        editor._session.attended = False
        task = editor.ask(options.request, again=options.again)
        for card in task.activity:
            print(
                f"{card.tool}: {'; '.join(card.lines)}" if card.ok else f"{card.tool} failed: {'; '.join(card.lines)}"
            )
        if task.changes:
            workflow.save()
    facts = {name: getattr(task, name) for name in ("status", "text", "error", "changes", "diagnostics")}
    answer(options, facts, repr(task))
    return int(task.status != "completed")


def evaluate(options: Namespace) -> int:
    with prints_to_stderr():
        report = score(options.profile, options.only)
    table = Table(report["tasks"], ["task", "kind", "passed", "status", "steps", "tokens", "why"], "")
    totals = f"{report['passed']} of {len(table)} passed, in {report['steps']} steps and {report['tokens']:,} tokens"
    return answer(options, report, f"{table!r}\n{report['model']}: {totals}, for {dollars(report['cost'])}.")
