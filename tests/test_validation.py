import pytest

import nodetool_jupyter as nt

from .support import CODE, INTEGER, OUTPUT, PROMPT, REROUTE, STRING, STRING_INPUT, edge, greeting, node, shout, workflow

SHOUT = "python.shout"
EMITS = 'await emit("item", 1)'


@pytest.mark.parametrize(
    ("nodes", "edges", "expected", "fix"),
    [
        ([node("a", "nodetool.text.Promt")], [], ("unknown_type", "a", None), "nodetool.text.Prompt"),
        ([node("a", "python.gone")], [], ("unknown_type", "a", None), "function 'gone'"),
        ([node("a", SHOUT)], [], ("missing_input", "a", "text"), "Connect an output"),
        ([node("a", SHOUT, text=3)], [], ("invalid_value", "a", "text"), "type str"),
        (
            [node("n", INTEGER), node("a", SHOUT)],
            [edge("n.output", "a.text")],
            ("type_mismatch", "a", "text"),
            "Template",
        ),
        (
            [node("s", STRING), node("o", OUTPUT)],
            [edge("s.output", "o.valu")],
            ("unknown_port", "o", "valu"),
            "'value'",
        ),
        (
            [node("s", STRING), node("o", OUTPUT)],
            [edge("s.outpt", "o.value")],
            ("unknown_port", "o", "value"),
            "'output'",
        ),
        ([node("o", OUTPUT)], [edge("gone.output", "o.value")], ("dangling_edge", "o", "value"), "Disconnect"),
        ([node("s", STRING)], [edge("s.output", "gone.value")], ("dangling_edge", "s", "output"), "Disconnect"),
        ([node("a", OUTPUT, name="x"), node("b", OUTPUT, name="x")], [], ("duplicate_name", "b", "name"), "Rename"),
        ([node("a", STRING_INPUT, name="b"), node("b", STRING_INPUT)], [], ("duplicate_name", "b", "name"), "Rename"),
        (
            [node("a", STRING), node("b", STRING), node("o", OUTPUT)],
            [edge("a.output", "o.value"), edge("b.output", "o.value")],
            ("too_many_edges", "o", "value"),
            "Keep one",
        ),
        (
            [node("o", OUTPUT), node("a", REROUTE), node("b", REROUTE)],
            [edge("a.output", "b.input_value"), edge("b.output", "a.input_value"), edge("b.output", "o.value")],
            ("cycle", "a", "input_value"),
            "Remove one edge",
        ),
        (
            [node("a", CODE, code=EMITS), node("b", CODE, code=EMITS), node("p", PROMPT)],
            [edge("a.item", "p.x"), edge("b.item", "p.y")],
            ("unrelated_streams", "p", "y"),
            "Zip or Cross",
        ),
        ([node("c", CODE, code="let x = ;")], [], ("code_syntax", "c", "code"), "Correct"),
        ([node("c", CODE, code="await output('a', inputs.x)")], [], ("missing_input", "c", "x"), "Connect"),
    ],
)
def test_each_error_has_a_node_a_port_and_a_fix(nodes, edges, expected, fix):
    nt.node(shout)
    wf = workflow(nodes, edges)
    [problem] = wf.validate().errors
    assert (problem.code, problem.node, problem.port) == expected
    assert fix in problem.fix
    with pytest.raises(nt.RunError, match="1 error") as caught:
        wf.run()
    assert caught.value.result.problems == [problem]


def test_a_sound_graph_has_no_problems(wf):
    assert greeting(wf).validate() == []
    assert wf.validate().ok


def test_a_warning_does_not_stop_a_run(wf):
    wf.add(PROMPT, "p", prompt="Hi {{ who }}{{ mark|uper }}", mark="!")
    assert [(p.severity, p.code, p.port) for p in wf.validate()] == [
        ("warning", "unknown_filter", "prompt"),
        ("warning", "unfilled_placeholder", "who"),
    ]
    assert wf.run()["p"] == "Hi {{ who }}!"


def test_a_long_chain_and_a_long_cycle_need_no_recursion():
    count = 5000
    nodes = [node(f"n{i}", REROUTE) for i in range(count)]
    edges = [edge(f"n{i}.output", f"n{(i + 1) % count}.input_value") for i in range(count)]
    assert workflow(nodes, edges[:-1]).validate() == []
    [problem] = workflow(nodes, edges).validate()
    assert problem.code == "cycle"
    assert len(problem.message) < 200
