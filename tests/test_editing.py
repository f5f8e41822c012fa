import contextlib
import datetime
import json
import random
import threading

import pandas as pd
import pytest

import nodetool_jupyter as nt
from nodetool_jupyter.graph import fileformat
from nodetool_jupyter.graph.commands import Command
from nodetool_jupyter.graph.ops import apply_ops

from .support import (
    CONCAT,
    INTEGER,
    OUTPUT,
    PROMPT,
    REROUTE,
    STRING,
    edge,
    greeting,
    node,
    shout,
    wires,
    workflow,
)


def saved(wf):
    return fileformat.dumps(wf._store.graph)


def assert_one_step(wf, change):
    """The change is one undo step, undo and redo are exact, and its commands replay from JSON."""
    start, before = wf._store.snapshot(), saved(wf)
    change()
    after = saved(wf)
    assert after != before
    for command in wf._store.done[-1].commands:
        Command.from_dict(json.loads(json.dumps(command.to_dict()))).apply(start)
    assert fileformat.dumps(start) == after
    assert wf.undo()
    assert saved(wf) == before
    assert wf.redo()
    assert saved(wf) == after


def total(values: list[int]) -> int:
    return sum(values)


@pytest.mark.parametrize(
    "change",
    [
        lambda wf: wf.add(STRING, "extra", value="x"),
        lambda wf: wf.add(shout, "again", text=wf.nodes["loud"], marks=3),
        lambda wf: wf.set("loud", marks=4),
        lambda wf: wf.set("out", value=wf.nodes["name"]["output"]),
        lambda wf: wf.remove("loud"),
        lambda wf: wf.connect("name.output", "out.value"),
        lambda wf: wf.disconnect("name.output", "loud.text"),
        lambda wf: wf.disconnect("loud.text"),
    ],
)
def test_each_edit_is_one_exact_step(wf, change):
    greeting(wf)
    assert_one_step(wf, lambda: change(wf))


def test_connecting_to_an_occupied_input_replaces_its_edge(wf):
    greeting(wf).connect("name.output", "out.value")
    assert wires(wf) == {"name.output>loud.text", "name.output>out.value"}


def test_a_list_input_takes_several_edges(wf):
    numbers = [wf.add(INTEGER, value=value) for value in (1, 2, 3)]
    wf.add(total, "sum", values=numbers[:2])
    wf.connect(numbers[2], "sum.values")
    assert wf.run()["sum"] == 6


def test_ids_are_made_up_only_without_a_file(wf):
    assert [wf.add(shout).id, wf.add(shout).id] == ["shout", "shout_2"]
    with pytest.raises(nt.EditError, match="needs an id"):
        nt.Workflow.open("a.json", create=True).add(shout)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda wf: wf.add("nodetool.text.Promt", "x"), "Did you mean 'nodetool.text.Prompt'"),
        (lambda wf: wf.add(shout, "x", txet="a"), "x.txet.*Did you mean 'text'"),
        (lambda wf: wf.add(shout, "x", text=wf.nodes["name"], marks="two"), "x.marks.*takes int"),
        (lambda wf: wf.set("loud", marks=True), "takes int"),
        (lambda wf: wf.set("lod", marks=1), "Did you mean 'loud'"),
        (lambda wf: wf.set("out", value=object()), "out.value.*cannot hold"),
        (lambda wf: wf.set("out", value=float("nan")), "JSON has no nan"),
        (lambda wf: wf.set("out", value=pd.DataFrame({"a": [1]})), "cannot hold.*run\\(\\)"),
        (lambda wf: wf.set("out", value=[datetime.date.min]), "not come back as the date"),
        (lambda wf: wf.connect("name.output", "loud.marks"), "takes int, but name.output gives str"),
        (lambda wf: wf.connect("name.result", "loud.text"), "no output 'result'"),
        (lambda wf: wf.connect("out.output", "loud.text"), "cycle: loud → out → loud"),
        (lambda wf: wf.connect("loud.output", "loud.text"), "cycle"),
        (lambda wf: wf.connect("loud.output", "out.name"), "cannot take an edge"),
        (lambda wf: wf.disconnect("name.output", "out.value"), "no edge.*loud.output → out.value"),
        (lambda wf: wf.set("out", value=greeting(nt.Workflow()).nodes["loud"]), "another workflow"),
        (lambda wf: wf.add(lambda x: x, "x"), "saved by name"),
    ],
)
def test_a_refused_edit_names_the_cause_and_changes_nothing(wf, change, message):
    before, steps = saved(greeting(wf)), len(wf._store.done)
    with pytest.raises(nt.EditError, match=message):
        change(wf)
    assert (saved(wf), len(wf._store.done)) == (before, steps)


def test_values_are_copied_in_and_out(wf):
    value = {"a": [1]}
    out = wf.add(OUTPUT, "out", value=value)
    value["a"].append(2)
    out.properties["value"]["a"].append(3)
    wf.to_dict()["graph"]["nodes"][0]["data"]["value"]["a"].append(4)
    assert out.properties == {"value": {"a": [1]}}


def test_one_and_true_are_different_values(wf):
    wf.add(OUTPUT, "out", value=1)
    wf.set("out", value=True)
    assert wf.run()["out"] is True


def test_setting_a_wired_input_says_that_the_edge_wins(wf, capsys):
    greeting(wf).set("loud", text="bob")
    assert "loud.text takes name.output" in capsys.readouterr().out


def test_a_value_is_set_where_the_file_keeps_it():
    wf = workflow([{"id": "a", "type": STRING, "data": {"value": "old"}, "properties": {"value": "wins"}}])
    wf.set("a", value="new")
    assert wf.run()["a"] == "new"


def test_renaming_an_output_renames_its_result():
    wf = workflow([{"id": "o", "type": OUTPUT, "name": "old", "data": {"name": "old", "value": 1}}])
    wf.set("o", name="new")
    assert wf.run().outputs == {"new": [1]}


def test_ids_may_hold_dots(wf):
    wf.add(STRING, "a.b", value="x")
    wf.add(OUTPUT, "c.d")
    wf.connect("a.b", "c.d.value")
    assert wf.run()["c.d"] == "x"


def test_a_transaction_is_one_step(wf):
    def build():
        with wf.transaction("build"):
            greeting(wf)
            assert len(wf.nodes) == 3

    assert_one_step(wf, build)


@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt])
def test_a_transaction_that_raises_leaves_nothing(wf, error):
    def attempt():
        with wf.transaction():
            wf.remove("loud")
            raise error

    before = saved(greeting(wf))
    with pytest.raises(error):
        attempt()
    assert saved(wf) == before


def test_an_inner_transaction_fails_alone(wf):
    def inner(id, fail):
        with wf.transaction():
            wf.add(STRING, id)
            if fail:
                raise ValueError

    with wf.transaction():
        inner("a", fail=False)
        with pytest.raises(ValueError):  # noqa: PT011
            inner("b", fail=True)
        wf.add(STRING, "c")
    assert list(wf.nodes) == ["a", "c"]
    wf.undo()
    assert not wf.nodes


def test_an_open_transaction_is_private_and_holds_nobody_up(wf):
    greeting(wf)
    seen = []

    def elsewhere():
        seen.append(list(wf.nodes))
        wf.set("loud", marks=5)

    with wf.transaction():
        wf.add(STRING, "new")
        thread = threading.Thread(target=elsewhere)
        thread.start()
        thread.join()
        with pytest.raises(nt.NodetoolError, match="inside a transaction"):
            wf.run()
    assert seen == [["name", "loud", "out"]]
    assert "new" in wf.nodes
    assert wf.nodes["loud"].properties["marks"] == 5


def test_a_new_edit_clears_redo(wf):
    assert not wf.undo()
    greeting(wf).undo()
    wf.set("loud", marks=2)
    assert not wf.redo()


def test_insert_keeps_the_order_of_a_list_input(wf):
    def listed(values: list[int]) -> list[int]:
        return values

    wf.add(listed, "all", values=[wf.add(INTEGER, f"n{value}", value=value) for value in (1, 2, 3)])
    with wf._edit("insert") as edit:
        apply_ops(edit, [{"op": "insert", "id": "r", "type": REROUTE, "from": "n1.output", "to": "all.values"}])
    assert wf.run()["all"] == [1, 2, 3]


def test_edges_of_unknown_nodes_can_be_edited():
    wf = workflow([node("x", "vendor.Thing"), node("o", OUTPUT)], [edge("x.text", "o.value")])
    wf.connect("x.other", "o.value")
    assert wires(wf) == {"x.other>o.value"}


def random_edit(wf, rng):
    ids = [f"n{number}" for number in range(8)]
    a, b = rng.choice(ids), rng.choice(ids)
    handle = rng.choice(["value", "input_value", "text", "a", "b", "prompt"])
    value = rng.choice(["x", "{{ a }}", 1, True, None, [1], {"k": "é"}])
    rng.choice(
        [
            lambda: wf.add(rng.choice([STRING, REROUTE, PROMPT, CONCAT, OUTPUT, shout]), a),
            lambda: wf.add(CONCAT, a, a=wf.nodes.get(b, value)),
            lambda: wf.set(a, **{handle: value}),
            lambda: wf.connect(f"{a}.output", f"{b}.{handle}"),
            lambda: wf.connect(f"{a}.output", f"{b}.{handle}"),
            lambda: wf.disconnect(f"{b}.{handle}"),
            lambda: wf.remove(a),
        ]
    )()


@pytest.mark.parametrize("seed", range(20))
def test_random_edits_undo_and_redo_exactly_and_never_damage_the_graph(wf, seed):
    rng = random.Random(seed)
    states = [saved(wf)]
    for _ in range(150):
        try:
            random_edit(wf, rng)
        except nt.EditError:
            assert saved(wf) == states[-1]
        if len(wf._store.done) == len(states):
            states.append(saved(wf))
        assert not {"cycle", "dangling_edge", "too_many_edges"} & {problem.code for problem in wf.validate()}
    assert len(states) > 20
    assert fileformat.dumps(fileformat.loads(states[-1], "test")) == states[-1]
    for state in reversed(states[:-1]):
        wf.undo()
        assert saved(wf) == state
    for state in states[1:]:
        wf.redo()
        assert saved(wf) == state


@pytest.mark.parametrize("seed", range(60))
def test_a_draft_and_concurrent_edits_merge_soundly_or_conflict(wf, seed):
    rng = random.Random(seed)

    def some_edits(count):
        for _ in range(count):
            with contextlib.suppress(nt.EditError):
                random_edit(wf, rng)

    some_edits(60)
    draft = wf._store.open_draft()
    for turn in range(6):
        wf._transaction.draft = None if turn % 2 else draft
        some_edits(5)
    before, steps = saved(wf), len(wf._store.done)
    with contextlib.suppress(nt.ConflictError):
        wf._store.commit(draft, "draft", "agent")
    assert not {"cycle", "dangling_edge", "too_many_edges"} & {problem.code for problem in wf.validate()}
    if len(wf._store.done) > steps:
        wf.undo()
    assert saved(wf) == before
