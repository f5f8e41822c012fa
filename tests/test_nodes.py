import numpy as np
import pandas as pd
import pytest

import nodetool_jupyter as nt

from .support import CODE, CONCAT, INTEGER_INPUT, OUTPUT, PROMPT, STRING, STRING_INPUT, edge, node, script, workflow


@pytest.mark.parametrize(
    ("template", "value", "expected"),
    [
        ("{{x}} {{ x }} {x}", "a", "a a a"),
        ("{{ other }} {other} {{ x.y }}", "a", "{{ other }} {other} {{ x.y }}"),
        ('{"key": {x}}', 1, '{"key": 1}'),
        ("{{ x|trim|upper }}", " a ", "A"),
        ("{{ x | capitalize }}/{{ x|title }}/{{ x|lower }}", "it's a B", "It's a B/It's A B/it's a b"),
        ("{{ x|truncate(3) }}", "abcdef", "abc..."),
        ("{{ x|default('a|b') }}", None, "a|b"),
        ("[{{ x }}]", None, "[]"),
        ("[{{ x }}]", float("nan"), "[]"),
        ("{{ x }}", "{{ x }} \\1", "{{ x }} \\1"),
        ("{{ x }}", [1.5, True, "é"], '[1.5, true, "é"]'),
        ("{{ x }}", np.float64(2), "2"),
        ("{{ x }}", pd.DataFrame({"a": range(100)}), str([{"a": n} for n in range(100)]).replace("'", '"')),
    ],
)
def test_a_prompt_fills_its_placeholders(wf, template, value, expected):
    wf.add(PROMPT, "p", prompt=template, x=wf.add("notebook.input.ObjectInput", "x"))
    assert wf.run({"x": value})["p"] == expected


@pytest.mark.parametrize(("kind", "field"), [("Template", "string"), ("FormatText", "template")])
def test_other_template_nodes_take_an_edge_that_is_declared_nowhere(kind, field):
    nodes = [node("s", STRING, value="you"), node("t", f"nodetool.text.{kind}", **{field: "hi {{ who }}"})]
    assert workflow(nodes, [edge("s.output", "t.who")]).run()["t"] == "hi you"


def test_concat_joins_in_the_order_given(wf):
    wf.add(CONCAT, "c", z=wf.add(STRING, value="1"), m="-", a=wf.add(STRING, value="2"))
    assert nt.Workflow.from_dict(wf.to_dict()).run()["c"] == "1-2"


def test_a_number_has_no_range_unless_one_is_stored(wf):
    wf.add(INTEGER_INPUT, "n")
    assert wf.run({"n": -(10**9)})["n"] == -(10**9)
    wf.set("n", min=0, max=10)
    result = wf.run({"n": 11})
    assert (result["n"], result.notes) == (10, ["n: 11 is above the maximum, so 10 was used."])
    with pytest.raises(nt.RunError, match="takes int"):
        wf.run({"n": 1.5})


def test_long_text_is_refused_and_not_cut(wf):
    wf.add(STRING_INPUT, "s", max_length=3)
    with pytest.raises(nt.RunError, match="4 characters"):
        wf.run({"s": "abcd"})


def test_a_select_takes_only_its_options(wf):
    wf.add("nodetool.input.SelectInput", "s", options=["a", "b"], value="a")
    assert wf.run({"s": "b"})["s"] == "b"
    with pytest.raises(nt.RunError, match="'c' is not offered.*a, b"):
        wf.run({"s": "c"})


def test_constants_previews_and_comments(wf):
    wf.add("nodetool.workflows.base_node.Comment", comment="nothing runs here")
    wf.add(
        "nodetool.workflows.base_node.Preview",
        "seen",
        value=wf.add("nodetool.constant.Date", year=2024, month=2, day=29),
    )
    wf.add("nodetool.constant.Bool", "flag")
    assert wf.run().outputs == {"seen": [{"year": 2024, "month": 2, "day": 29}], "flag": [False]}


def test_a_message_is_taken_apart(wf):
    message = nt.Message(
        role="user", content=[{"type": "text", "text": "hi"}, {"image": {"type": "image", "uri": "u"}}]
    )
    wf.add("nodetool.input.MessageDeconstructor", "parts", value=message)
    parts = wf.run()["parts"]
    assert (parts["role"], parts["text"], parts["image"]["uri"], parts["audio"]) == ("user", "hi", "u", None)


def test_a_code_nodes_ports_follow_its_code(wf):
    code = """// inputs.commented, emit("no")
    const { a } = inputs, local = (output) => output("shadowed");
    await output("sum", a + inputs["b"]); console.log("done"); progress(50, "half");"""
    js = wf.add(CODE, "js", code=code, a=1, b=2)
    assert (list(js.inputs)[-2:], list(js.outputs)) == (["a", "b"], ["sum"])
    result = wf.run()
    assert (result["js"], result.nodes["js"].logs) == (3, ["done"])


@pytest.mark.parametrize(
    ("code", "handle", "expected"),
    [
        ("return {a: inputs.x + 1, b: 2}", "a", [2]),
        ("const result = {a: 5}; return result", "a", [5]),
        ("return [inputs.x]", "output", [[1]]),
        ("const y = 2\ninputs.x * y // the answer", "output", [2]),
        ("if (inputs.x) return null; return {a: 1}", "a", []),
        ("for (const n of [1, 2]) yield({a: n})", "a", [1, 2]),
    ],
)
def test_the_return_contract_works_with_a_warning(code, handle, expected):
    js = node("js", CODE, code=code) | {"dynamic_properties": {"x": 1}}
    wf = workflow([js, node("out", OUTPUT)], [edge(f"js.{handle}", "out.value")])
    assert [problem.code for problem in wf.validate()] == ["code_legacy_contract"]
    assert wf.run().outputs["out"] == expected


def test_a_failing_code_node_gives_no_outputs_and_points_at_its_line(wf):
    wf.add(CODE, "js", code='await output("a", 1);\nnull.x;')
    with pytest.raises(nt.RunError, match=r"'js' failed: TypeError.*line 2") as caught:
        wf.run()
    assert caught.value.result.outputs == {"js": []}


def test_a_script_becomes_a_code_node_that_runs_without_it(wf):
    wf.add(script('await output("out", inputs.x * 2)', ["x"]), "js", x=4)
    assert nt.Workflow.from_dict(wf.to_dict()).run()["js"] == 8
    wf.add(script('await output("other", inputs.x * 3)', ["x"], ["other"]), "js", x=4)
    assert (wf.run()["js"], list(wf.nodes["js"].outputs)) == (12, ["other"])


def test_a_returned_spread_loses_no_key(wf):
    js = wf.add(CODE, "js", code="return {...inputs.r, b: 2}", r={"a": 1})
    assert wf.run()["js"] == {"a": 1, "b": 2}
    wf.add(OUTPUT, "a", value=js["a"])
    assert wf.run()["a"] == 1
