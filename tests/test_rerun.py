"""Running the same `wf.add` calls again."""

from pathlib import Path

import pytest

import nodetool_jupyter as nt

from .support import OUTPUT, REROUTE, STRING, STRING_INPUT, document, greeting, node, shout, wires, write

PATH = Path("greet.workflow.json")


def restarted(wf):
    wf.close()
    return nt.Workflow.open(PATH)


@pytest.fixture
def wf():
    return greeting(nt.Workflow.open(PATH, create=True), marks=2)


def test_the_same_calls_change_nothing_and_say_nothing(wf, capsys):
    wf = restarted(wf)
    before = PATH.stat().st_mtime_ns
    greeting(wf, marks=2).close()
    assert not wf.undo()
    assert PATH.stat().st_mtime_ns == before
    assert capsys.readouterr().out == ""


def test_later_edits_stand_with_a_note(wf, capsys):
    wf.set("loud", marks=5)
    wf.add(REROUTE, "between", input_value=wf.nodes["loud"])
    wf.connect("between", "out.value")
    wf = restarted(wf)
    before = PATH.read_bytes()
    capsys.readouterr()
    greeting(wf, marks=2).close()
    assert PATH.read_bytes() == before
    assert capsys.readouterr().out.splitlines() == [
        "loud: kept later edits that differ from this code: marks=5.",
        "out: kept later edits that differ from this code: value from between.output.",
    ]


def test_only_the_argument_that_changed_is_applied(wf):
    wf.set("name", value="bob")
    wf.set("loud", marks=5)
    assert greeting(restarted(wf), marks=3).run()["greeting"] == "BOB!!!"


def test_a_dropped_argument_goes_back_to_its_default_unless_edited_since(wf):
    assert greeting(wf).run()["greeting"] == "ADA!"
    greeting(wf, marks=2).set("loud", marks=4)
    assert greeting(wf).run()["greeting"] == "ADA!!!!"


def test_an_edge_can_become_a_value(wf):
    wf.add(shout, "loud", text="eve", marks=2)
    assert wf.run()["greeting"] == "EVE!!"


def test_a_deleted_node_comes_back_with_its_edges(wf):
    wf.remove("loud")
    assert greeting(restarted(wf), marks=2).run()["greeting"] == "ADA!!"


def test_a_node_that_comes_back_leaves_a_newer_edge_alone(wf):
    wf.remove("loud")
    wf.connect("name", "out.value")
    assert wires(greeting(wf, marks=2)) == {"name.output>loud.text", "name.output>out.value"}


def test_a_removed_edge_stays_removed(wf):
    wf.disconnect("out.value")
    assert wires(greeting(wf, marks=2)) == {"name.output>loud.text"}


def test_another_function_takes_the_nodes_place(wf):
    def whisper(text: str) -> str:
        return text.lower() + "…"

    wf.add(whisper, "loud", text=wf.nodes["name"])
    assert (wf.run()["greeting"], wf.validate()) == ("ada…", [])


def test_set_and_connect_always_apply_and_still_leave_the_same_file(wf):
    def notebook(wf):
        greeting(wf, marks=2)
        wf.set("loud", marks=3)
        wf.connect("name.output", "out.value")
        wf.close()
        return PATH.read_bytes()

    first = notebook(wf)
    wf = nt.Workflow.open(PATH)
    wf.set("loud", marks=9)
    assert notebook(restarted(wf)) == first


def test_add_does_not_take_over_a_foreign_node_of_another_type():
    wf = nt.Workflow.open(write("foreign.json", document([node("a", STRING_INPUT, value="mine")])))
    with pytest.raises(nt.EditError, match="already a node 'a'"):
        wf.add(OUTPUT, "a")


def test_undo_takes_back_the_memory_too(wf):
    wf.add(STRING, "s", value="one")
    wf.add(STRING, "s", value="two")
    wf.undo()
    assert wf.add(STRING, "s", value="two").properties == {"value": "two"}


def test_code_that_undoes_later_wiring_says_so(wf, capsys):
    wf.add(REROUTE, "between", input_value=wf.nodes["loud"])
    wf.connect("between", "out.value")
    wf.remove("name")
    capsys.readouterr()
    wf.connect("loud", "out.value")
    greeting(wf, marks=2)
    assert capsys.readouterr().out.splitlines() == [
        "out.value: replaced its edge from between.output.",
        "name: had been deleted, and this code added it again.",
    ]
