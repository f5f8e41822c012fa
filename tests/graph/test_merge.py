"""Two copies of one file, each edited before it sees the other's change."""

import json
import random

import pytest

import nodetool_jupyter as nt

from ..support import OUTPUT, STRING, document, edge, node, write
from .support import PATH, edit_externally, open_copy, read_values

REPLACE = "nodetool.text.Replace"


@nt.node
def join_parts(parts: list[str]) -> str:
    return "+".join(parts)


@pytest.fixture
def diverge():
    nodes = [node(name, STRING, value=name) for name in "abc"]
    nodes += [node("edit", REPLACE, old="x", new="y"), node("out", OUTPUT, name="out")]
    write(PATH, document(nodes, [edge("a.output", "edit.text"), edge("edit.output", "out.value")]))

    def apply_edits(edit_local, edit_remote):
        local, remote = open_copy(), open_copy()
        with local._saver.lock:  # Holds back its autosave and its polling.
            edit_local(local)
            edit_remote(remote)
            remote.save()
            remote.close()
            local._saver.pull()
        return local

    return apply_edits


def list_edges(wf):
    return [f"{edge.source}>{edge.target}" for edge in wf.edges]


def test_different_properties_of_one_node_merge(diverge):
    wf = diverge(lambda wf: wf.set("edit", old="a"), lambda wf: wf.set("edit", new="z"))
    assert wf.run()["out"] == "z"
    assert read_values(wf.save())["edit"] == {"old": "a", "new": "z"}
    assert nt.Workflow.drafts() == []


def test_the_same_edit_on_both_sides_is_no_conflict(diverge):
    def edit(wf):
        wf.add(STRING, "new", value="n")
        wf.connect("new", "edit.text")

    wf = diverge(edit, edit)
    wf.save()
    assert list_edges(wf) == list_edges(open_copy()) == ["edit>out", "new>edit"]


def test_edges_added_to_one_list_input_are_both_kept(diverge):
    first = open_copy()
    first.add(join_parts, "join", parts=[first.nodes["a"]])
    first.close()
    wf = diverge(lambda wf: wf.connect("b", "join.parts"), lambda wf: wf.connect("c", "join.parts"))
    assert wf.run()["join"] == open_copy(wf.save()).run()["join"] == "a+b+c"


def test_reordered_edges_change_a_list_input(diverge):
    wf = open_copy()
    wf.add(join_parts, "join", parts=[wf.nodes[name] for name in "abc"])
    wf.save()
    with edit_externally() as content:
        edges = content["graph"]["edges"]
        edges.insert(2, edges.pop())
    assert wf.run()["join"] == "c+a+b"
    wf.undo()
    assert wf.run()["join"] == "a+b+c"


def test_a_rewired_input_merges_with_its_disconnection(diverge):
    wf = diverge(lambda wf: wf.disconnect("edit.text"), lambda wf: wf.connect("b", "edit.text"))
    assert wf.run()["out"] == "b"


def test_moving_a_node_conflicts_with_neither_a_move_nor_a_removal(diverge):
    def move(wf, x):
        wf.patch({name: {"ui_properties": {"position": {"x": x, "y": x}}} for name in "bc"})

    wf = diverge(lambda wf: move(wf, 1), lambda wf: (move(wf, 2), wf.remove("c")))
    nodes = {record["id"]: record for record in json.loads(wf.save().read_bytes())["graph"]["nodes"]}
    assert "c" not in nodes
    assert nodes["b"]["ui_properties"]["position"] == {"x": 1, "y": 1}


CONFLICTS = {
    "value": (lambda wf: wf.set("a", value="L"), lambda wf: wf.set("a", value="R"), "a.value", "'L'", "'R'"),
    "input": (
        lambda wf: wf.connect("b", "edit.text"),
        lambda wf: wf.connect("c", "edit.text"),
        "edges into edit.text",
        "b.output → edit.text",
        "c.output → edit.text",
    ),
    "edited and removed": (lambda wf: wf.set("a", value="L"), lambda wf: wf.remove("a"), "a", "= L", "(removed)"),
    "removed and edited": (lambda wf: wf.remove("a"), lambda wf: wf.set("a", value="R"), "a", "(removed)", "= R"),
    "connected and removed": (
        lambda wf: wf.connect("b", "edit.text"),
        lambda wf: wf.remove("b"),
        "b",
        "b.output → edit.text",
        "(removed)",
    ),
    "removed and connected": (
        lambda wf: wf.remove("b"),
        lambda wf: wf.connect("b", "edit.text"),
        "b",
        "(removed)",
        "b.output → edit.text",
    ),
    "same id": (
        lambda wf: wf.patch({"n": node("n", STRING, value="L")}),
        lambda wf: wf.patch({"n": node("n", STRING, value="R")}),
        "n",
        "= L",
        "= R",
    ),
    "cycle": (
        lambda wf: wf.connect("b", "c.value"),
        lambda wf: wf.connect("c", "b.value"),
        "edges into b.value, c.value",
        "b.output → c.value",
        "c.output → b.value",
    ),
    "top-level key": (lambda wf: wf.patch(name="L"), lambda wf: wf.patch(name="R"), "name", "'L'", "'R'"),
}


@pytest.mark.parametrize("keeps_local", [True, False])
@pytest.mark.parametrize("case", CONFLICTS)
def test_a_conflict_shows_both_values_and_either_choice_keeps_all_other_edits(diverge, case, keeps_local):
    edit_local, edit_remote, label, local_text, remote_text = CONFLICTS[case]
    expected = nt.Workflow.from_dict(json.loads(PATH.read_bytes()))
    (edit_local if keeps_local else edit_remote)(expected)
    expected.set("edit", old="local", new="remote")
    wf = diverge(
        lambda wf: (edit_local(wf), wf.set("edit", old="local")),
        lambda wf: (edit_remote(wf), wf.set("edit", new="remote")),
    )
    for call in (wf.save, wf.run, lambda: wf.map([{}])):
        with pytest.raises(nt.FileChangedError, match="1 conflict") as raised:
            call()
        label_line, local_line, remote_line = str(raised.value).splitlines()[1:4]
        assert (label_line.strip(), local_text in local_line, remote_text in remote_line) == (label, True, True)
    assert read_values()["edit"] == {"old": "local", "new": "remote"}
    wf.save(overwrite=True) if keeps_local else wf.reload()
    assert wf.to_dict() == json.loads(wf.save().read_bytes()) == expected.to_dict()
    (draft,) = nt.Workflow.drafts()
    assert json.loads(draft.read_bytes()) != expected.to_dict()


def test_conflicts_are_resolved_one_at_a_time_in_the_editor(diverge):
    wf = diverge(*(lambda wf, text=text: [wf.set(name, value=text) for name in "ab"] for text in "LR"))
    assert wf.editor._document_row()["conflicts"] == [
        {"label": f"{name}.value", "local": "L", "remote": "R"} for name in "ab"
    ]
    wf.editor.handle("resolve_conflict", {"labels": ["a.value"], "keepLocal": True})
    assert [read_values()[name]["value"] for name in "ab"] == ["L", "R"]
    assert wf._saver.state == "changed_on_disk"
    wf.editor.handle("resolve_conflict", {"labels": ["b.value"], "keepLocal": False})
    assert (wf._saver.state, wf.nodes["b"].properties["value"]) == ("saved", "R")
    wf.undo()
    assert read_values(wf.save())["b"] == {"value": "L"}


def test_a_conflict_ends_when_both_sides_agree(diverge):
    wf = diverge(lambda wf: wf.set("a", value="L"), lambda wf: wf.set("a", value="R"))
    with pytest.raises(nt.FileChangedError):
        wf.save()
    wf.set("a", value="R")
    assert wf.run()["out"] == "R"
    wf.save()
    assert nt.Workflow.drafts() == []


def test_a_conflict_ends_when_the_local_edit_is_undone(diverge):
    wf = diverge(lambda wf: wf.set("a", value="L"), lambda wf: wf.set("a", value="R"))
    wf.undo()
    assert wf.run()["out"] == read_values(wf.save())["a"]["value"] == "R"


def test_a_conflict_ends_when_the_remote_edit_is_reverted(diverge):
    original = PATH.read_bytes()
    wf = diverge(lambda wf: wf.set("a", value="L"), lambda wf: wf.set("a", value="R"))
    wf._saver.flush()
    PATH.write_bytes(original)
    assert wf.run()["out"] == read_values(wf.save())["a"]["value"] == "L"


def edit_randomly(wf, rng, tag):
    for step in range(rng.randint(1, 4)):
        names = list(wf.nodes)
        source, target = rng.choice(names), rng.choice(names)
        edits = [
            lambda: wf.add(REPLACE, f"{tag}{step}", old=tag),  # noqa: B023
            lambda: wf.set(target, **{rng.choice(["old", "new", "value"]): tag}),  # noqa: B023
            lambda: wf.connect(source, f"{target}.{rng.choice(['text', 'old', 'value'])}"),  # noqa: B023
            lambda: wf.disconnect(f"{target}.text"),  # noqa: B023
            lambda: len(names) > 2 and wf.remove(target),  # noqa: B023
        ]
        try:
            rng.choices(edits, [2, 4, 6, 1, 1])[0]()
        except nt.EditError:
            continue


@pytest.mark.parametrize("seed", range(60))
def test_random_edits_merge_into_a_well_formed_graph_that_undo_separates_again(diverge, seed):
    rng, snapshots = random.Random(seed), []

    def edit_local(wf):
        edit_randomly(wf, rng, "local")
        snapshots.append((wf.to_dict(), len(wf._store.done)))

    wf = diverge(edit_local, lambda wf: edit_randomly(wf, rng, "remote"))
    wf._saver.flush()
    for graph in (wf, open_copy()):
        assert not {problem.code for problem in graph.validate()} & {"cycle", "dangling_edge", "too_many_edges"}
    assert wf.to_dict() == json.loads(wf.save(overwrite=True).read_bytes())
    local_document, step_count = snapshots[0]
    assert len(wf._store.done) - step_count in (0, 1)
    if len(wf._store.done) > step_count:
        wf.undo()
    assert wf.to_dict() == local_document
