"""Nodes called from JavaScript."""

from collections.abc import Iterator
from pathlib import Path

import pytest

import nodetool_jupyter as nt
from nodetool_jupyter.core import consent
from nodetool_jupyter.sandbox.packs import function_name

from .support import CODE, evaluate, script, shout

FLOW = 'import "@nodetool-ai/sandbox-nodetool/flow"; import { callNode } from "@nodetool-ai/sandbox-flow";'


def importing(names, namespace):
    return f'{FLOW} import {{ {names} }} from "@nodetool-ai/sandbox-flow/{namespace}";'


def test_function_names():
    names = {"TextToImage": "textToImage", "HSB": "hsb", "SVGGenerator": "svgGenerator", "If": "if_", "my_f": "my_f"}
    assert {name: function_name(f"a.b.{name}") for name in names} == names


def test_built_in_and_python_nodes_are_functions():
    nt.node(shout)
    before = importing("if_, forEach", "nodetool.control") + 'import { shout } from "@nodetool-ai/sandbox-flow/python";'
    calls = (
        'await Promise.all([if_({ condition: true, value: 1 }), forEach({ input_list: [5, 6] }), shout({ text: "a" })])'
    )
    assert evaluate(calls, before) == [{"if_true": 1}, {"output": 6, "index": 1}, {"output": "A!"}]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ('callNode("nodetool.text.Concatt")', "Did you mean"),
        ('callNode("nodetool.text.Split", { txt: "" })', "no input 'txt'"),
        ('callNode("nodetool.text.Split", { text: 1 })', "takes str"),
        ('callNode("notebook.files.ReadText", { path: "../../private.txt" })', "outside the workspace"),
        ('callNode("notebook.workflow.Workflow", { workflow: { graph: {} } })', "cannot run a workflow"),
    ],
)
def test_a_bad_call_rejects(call, message):
    Path("private.txt").write_text("x")
    assert message in evaluate(f"await {call}.catch(String)", FLOW)


def test_both_imports_are_needed():
    lone = script('import { concat } from "@nodetool-ai/sandbox-flow/nodetool.text"; await output("out", concat)')
    assert "sandbox-nodetool/flow" in lone.validate().errors[0].message
    assert "sandbox-nodetool/flow" in lone.run().error


def test_a_break_runs_the_cleanup_before_the_code_goes_on():
    events = []

    @nt.node
    def ticks() -> Iterator[int]:
        try:
            for number in range(100):
                events.append(number)
                yield number
        finally:
            events.append("closed")

    @nt.node
    def seen() -> list:
        return list(events)

    before = importing("ticks, seen", "python") + "for await (const { output } of ticks.stream()) if (output) break;"
    assert evaluate("(await seen()).output", before) == [0, 1, "closed"]


def test_a_node_for_streams_takes_an_array_and_yields_slots():
    before = (
        importing("take", "nodetool.control")
        + "const all = []; for await (const x of take.stream({ input_item: [7, 8], n: 1 })) all.push(x);"
    )
    assert evaluate("all", before) == [{"slot": "output", "value": 7}, {"slot": "index", "value": 0}]


def test_the_caps_on_depth_and_open_streams():
    again = f"""{FLOW}
        const deeper = callNode("nodetool.code.Code", {{ code: inputs.me, me: inputs.me, n: inputs.n + 1 }});
        await output("out", await deeper.then((r) => r.out, (error) => [inputs.n, String(error)]))"""
    depth, error = script(again, ["me", "n"])(me=again, n=0)["out"]
    assert (depth, "nested 4 deep" in error) == (4, True)
    opening = (
        importing("repeatCount", "nodetool.control")
        + "let n = 0; try { for (;; n++) await repeatCount.stream({ count: 3 }).next() } catch {}"
    )
    assert evaluate("n", opening) == 16


def test_called_code_gets_no_grant_of_its_own(wf, monkeypatch):
    monkeypatch.setenv("TOKEN", "a-long-secret-value")
    trusted = 'await output("size", (await getSecret("TOKEN")).length)'
    wf.add(CODE, "trusted", code=trusted, secrets=["TOKEN"])
    wf.grant("trusted", secrets="TOKEN")
    call = 'await callNode("nodetool.code.Code", { code: inputs.body, secrets: ["TOKEN"] }).catch(String)'
    assert (wf.run()["trusted"], "not granted" in evaluate(call, FLOW, body=trusted)) == (19, True)


def test_each_call_passes_the_gate_and_is_billed_to_the_calling_node(wf, model):
    nt.profiles.save("work", model.profile)
    model.otherwise, asked = "ok", []
    wf.add(
        CODE,
        "js",
        code=importing("agent", "nodetool.agents") + 'await output("out", (await agent({ prompt: "x" })).text)',
    )
    result = wf.run()
    assert (result["js"], result.nodes["js"].usage.tokens > 0) == ("ok", True)

    async def refuse(effects, what):
        asked.append((set(effects), what))
        raise nt.NodetoolError("Refused.")

    token = consent.gate.set(refuse)
    try:
        assert "Refused" in wf.start().wait().error
    finally:
        consent.gate.reset(token)
    assert (asked, len(model.requests)) == ([({"model"}, "call the node nodetool.agents.Agent")], 1)
