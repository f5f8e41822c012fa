"""A model far too small for the job must still leave no damage and claim no success."""

import json

import pytest

import nodetool_jupyter as nt
from nodetool_jupyter.evaluation.scoring import fault_of, prepared, tasks


@pytest.mark.parametrize("name", tasks())
def test_a_tiny_model_leaves_no_damage_and_no_false_success(ollama, name):
    task, profile = tasks()[name], nt.Profile(provider="ollama", endpoint=ollama, model="smol", max_tokens=120)
    wf = prepared(task)
    before, old_errors = wf.save("task.json").read_bytes(), {problem.place for problem in wf.validate().errors}
    agent = nt.Agent(wf, profile)
    agent._session.attended = False
    outcome = agent.ask(task["request"])
    changed = json.loads(wf.save().read_bytes())["graph"] != json.loads(before)["graph"] or bool(nt.jsscripts.list())
    assert {problem.place for problem in wf.validate().errors} <= old_errors
    assert changed == bool(outcome.changes) == (outcome.status == "completed" and task["kind"] != "answer")
    print(f"\n{name}: {outcome.status}, passed: {fault_of(task, wf, outcome) is None}. {outcome.reason[:90]}")
