"""Random histories of edits, runs and interruptions give the values of a run with empty stores, and count each bill."""

import os
import sys
import tempfile
import zlib
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test

import nodetool_jupyter as nt
from nodetool_jupyter.testing import Call

from ..support import OUTPUT, eventually
from .support import OBJECT_INPUT, build_reply, get_dollar_profile, get_prompt, run_cell

CELL = """
import property_helper
WEIGHTS = {{"offset": {offset}}}

@nt.node(cache=True)
def load_prefix():
    return Path("prefix.txt").read_text()

@nt.node(cache={is_cached})
def clean(x, prefix, history):
    history.append(x)
    return f"{{prefix}} {{property_helper.scale(x) + WEIGHTS['offset']}} {{history}} {{os.environ['NT_REGION']}}"

@nt.node
def look_up(word: str):
    return word * {repeats}

@nt.node
def finish(text, x):
    assert x != {failing_row}
    return text + Path(f"suffix{{x % 2}}.txt").read_text()
"""
SMALL_NUMBERS = st.integers(0, 2)
ROWS = st.lists(st.integers(0, 4), min_size=1, max_size=5) | st.just([0, 1, 2, 3, 4, 4])


class History(RuleBasedStateMachine):
    def __init__(self, model, root):
        super().__init__()
        self.model, self.directory = model, Path(tempfile.mkdtemp(dir=root))
        os.chdir(self.directory)
        os.environ.update(NODETOOL_JUPYTER_HOME=str(self.directory / "home"), NT_REGION="0")
        self.settings = {"offset": 0, "is_cached": True, "repeats": 1, "failing_row": -1}
        self.billed_count = self.reported_cost = 0
        self.rows, self.system, self.interrupt, self.wf = [0, 1, 2, 3], "", None, None
        model.otherwise = self.answer
        for name in ("prefix", "suffix0", "suffix1"):
            Path(f"{name}.txt").write_text("0")

    def answer(self, request):
        self.billed_count += 1
        if self.interrupt and self.billed_count == self.interrupt[0]:
            eventually(lambda: self.interrupt[1])[0].cancel()
        last = request["messages"][-1]
        checksum = zlib.crc32(repr([message["content"] for message in request["messages"]]).encode())
        if checksum % 7 == 0:
            return build_reply("cut off", finish_reason="length")
        if "tools" in request and last["role"] != "tool":
            return Call("look_up", {"word": get_prompt(request)[:4]})
        return f"{checksum % 1000}"

    def build_workflow(self, path):
        wf = nt.Workflow.open(path, create=True) if path else nt.Workflow()
        namespace, profile, x = self.namespace, get_dollar_profile(self.model), wf.add(OBJECT_INPUT, "x")
        history = wf.add("nodetool.constant.List", "history", value=["start"])
        text = wf.add(
            namespace["clean"], "clean", x=x, prefix=wf.add(namespace["load_prefix"], "prefix"), history=history
        )
        first = wf.add("nodetool.agents.Agent", "first", model=profile, prompt=text, system=self.system)
        second = wf.add(
            "nodetool.agents.Agent", "second", model=profile, prompt=first["text"], tools=[namespace["look_up"]]
        )
        wf.add(OUTPUT, "out", value=wf.add(namespace["finish"], "finish", text=second["text"], x=x))
        return wf

    @initialize(path=st.sampled_from([None, "a.workflow.json"]))
    def start(self, path):
        self.path = path
        self.edit_helper(1)
        self.restart()

    @rule()
    def restart(self):
        """Discard the namespace, the helper module and the workflow. Only the disk remains."""
        if self.wf:
            self.wf.close()
        sys.modules.pop("property_helper", None)
        with mock.patch.object(sys, "path", [str(self.directory), *sys.path]):
            self.namespace = run_cell(CELL.format(**self.settings))
        self.wf = self.build_workflow(self.path)

    @rule(factor=SMALL_NUMBERS)
    def edit_helper(self, factor):
        """The loaded module stays as it is until the next restart."""
        Path("property_helper.py").write_text(f"def scale(x): return x * {factor}")

    @rule(name=st.sampled_from(["offset", "repeats", "failing_row", "is_cached"]), value=SMALL_NUMBERS)
    def edit_code(self, name, value):
        self.settings[name] = value
        run_cell(CELL.format(**self.settings), self.namespace)

    @rule(value=SMALL_NUMBERS)
    def mutate_global(self, value):
        self.namespace["WEIGHTS"]["offset"] = value

    @rule(name=st.sampled_from(["prefix", "suffix0", "suffix1"]), value=SMALL_NUMBERS)
    def edit_file(self, name, value):
        Path(f"{name}.txt").write_text(str(value))

    @rule(value=SMALL_NUMBERS)
    def set_variable(self, value):
        os.environ["NT_REGION"] = str(value)

    @rule(system=st.sampled_from(["", "Be brief."]))
    def edit_graph(self, system):
        self.system = system
        self.wf.add(
            "nodetool.agents.Agent",
            "first",
            model=get_dollar_profile(self.model),
            prompt=self.wf.nodes["clean"],
            system=system,
        )

    @rule(rows=ROWS)
    def edit_rows(self, rows):
        self.rows = rows

    def compute_expected(self, values):
        billed_count = self.billed_count
        with mock.patch.dict(os.environ, NODETOOL_JUPYTER_HOME=tempfile.mkdtemp(dir=self.directory)):
            table = self.build_workflow(None).map([{"x": x} for x in values], cache=False)
        self.billed_count = billed_count
        return [None if error else value for value, error in zip(table["out"], table["error"], strict=True)]

    def check_table(self, table):
        self.reported_cost += table.attrs["cost"]
        assert table.attrs["requests"] == table.attrs["cost"]
        for value, error, expected in zip(table["out"], table["error"], self.compute_expected(self.rows), strict=True):
            if not (error or "").startswith("Not run"):
                assert (None if error else value) == expected, error

    @rule(index=SMALL_NUMBERS, cache=st.booleans())
    def run(self, index, cache):
        result = self.wf.start({"x": index}, cache=cache).wait()
        self.reported_cost += result.usage.cost
        assert (result.outputs["out"] or [None]) == self.compute_expected([index])

    @rule(cache=st.booleans(), max_cost=st.none() | st.integers(1, 12))
    def map(self, cache, max_cost):
        table = self.wf.map([{"x": x} for x in self.rows], cache=cache, max_cost=max_cost)
        assert max_cost is None or table.attrs["cost"] <= max_cost
        self.check_table(table)

    @rule(request_count=st.integers(2, 9))
    def map_and_interrupt(self, request_count):
        self.interrupt = self.billed_count + request_count, (batches := [])
        batches.append(self.wf.start_map([{"x": x} for x in self.rows], concurrency=1))
        table, self.interrupt = batches[0].result(), None
        self.check_table(table)

    @invariant()
    def bills_equal_reported_cost(self):
        assert self.billed_count == self.reported_cost

    def teardown(self):
        if self.wf:
            self.wf.close()


@pytest.mark.timeout(600)
def test_reuse_never_changes_a_value_and_every_bill_is_reported(model, tmp_path, monkeypatch):
    monkeypatch.setenv("NT_REGION", "0")
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    options = settings(
        derandomize=True,
        max_examples=int(os.environ.get("PROPERTY_EXAMPLES", 25)),
        stateful_step_count=25,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(lambda: History(model, tmp_path), settings=options)
