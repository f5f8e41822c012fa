"""The grader passes a right solution and fails a wrong one, for each task."""

import json

import pytest

import nodetool_jupyter as nt
from nodetool_jupyter.cli import main
from nodetool_jupyter.evaluation.scoring import score, tasks
from nodetool_jupyter.testing import Call, edit

from .support import CODE, OUTPUT, STRING_INPUT

GREETING, TOTAL = ("name.output", "hello.who"), ("tax.gross", "out.value")


def on_edge(ends, kind, **properties):
    return {"op": "insert", "id": "new", "type": kind, "properties": properties, "from": ends[0], "to": ends[1]}


def computing(ends, expression):
    return [on_edge(ends, CODE, code=f'await output("output", {expression.replace("X", "inputs.x")})')]


def setting(id, **properties):
    return [{"op": "set", "id": id, "properties": properties}]


def wiring(*edges):
    return [{"op": "connect", "from": source, "to": target} for source, target in map(str.split, edges)]


def adding(id, kind, **properties):
    return [{"op": "add", "id": id, "type": kind, "properties": properties}]


def counting(source):
    nodes = adding("n", "nodetool.control.Count") + adding("count", OUTPUT)
    return nodes + wiring(f"{source} n.input_item", "n count.value")


def gross(expression):
    return setting("tax", code=f'await output("gross", {expression})')


def scripted(name, ends, expression, given, expected):
    document = {
        "schemaVersion": 1,
        "code": f'await output("y", {expression.replace("X", "inputs.x")})',
        **{side: [{"name": port, "type": "any"}] for side, port in (("inputs", "x"), ("outputs", "y"))},
    }
    tested = document | {"tests": [{"name": "one", "inputs": {"x": given}, "expect": {"y": expected}}]}
    linking = edit(on_edge(ends, f"script:{name}"))
    return [(Call("save_js_script", {"name": name, "document": one}), linking, "Done.") for one in (tested, document)]


SECOND_INPUT = adding("word", STRING_INPUT) + wiring("word hello.word")
SOLUTIONS = {
    "trim": [computing(GREETING, f"X.{call}()") for call in ("trim", "trimEnd")],
    "capitals": [[on_edge(("hello", "out.value"), f"nodetool.text.To{case}case")] for case in ("Upper", "Title")],
    "round": [computing(TOTAL, f"Math.{call}(X)") for call in ("round", "ceil")],
    "first_two": [[on_edge(ends, "nodetool.control.Take", n=2)] for ends in (("long", "all"), ("each", "long"))],
    "count": [counting("long"), counting("each")],
    "reverse": [
        computing(("long", "all"), '[...X].reverse().join("")'),
        computing(("all", "out.value"), "X.reverse()"),
    ],
    "tax_only": [wiring("tax.tax out.value"), wiring("net out.value")],
    "skip_filter": [[{"op": "remove", "id": "long"}, *wiring(f"{source} all")] for source in ("each", "split")],
    "swap": [wiring("net tax.amount", "rate tax.rate"), wiring("net tax.amount")],
    "plain_name": [wiring("name out.value"), adding("o", OUTPUT) + wiring("name o.value")],
    "second_input": [SECOND_INPUT + setting("hello", prompt="{{ word }} {{ who }}!"), SECOND_INPUT],
    "wording": [setting("hello", prompt=text) for text in ("Goodbye, {{ who }}.", "Goodbye, NAME.")],
    "delimiter": [setting("split", delimiter=";"), setting("text", value=";")],
    "default": [setting("rate", value=0.25), gross("inputs.amount * 1.25")],
    "threshold": [setting("long", predicate=f"item.length {test} 3") for test in (">=", ">")],
    "rename": [setting("out", name="message"), setting("out", description="message")],
    "syntax": [gross("inputs.amount * (1 + inputs.rate)"), gross("inputs.amount * inputs.rate")],
    "loose_edge": [wiring("rate tax.rate"), setting("tax", rate=0.25)],
    "placeholder": [setting("hello", prompt=text) for text in ("Hello {{ who }}!", "Hello ada!")],
    "crash": [setting("long", predicate=text) for text in ("item.length > 1", "true")],
    "logic": [gross("inputs.amount * (1 + inputs.rate)"), gross("10")],
    "slugify": scripted("slugify", GREETING, 'X.toLowerCase().replaceAll(" ", "-")', "A B", "a-b"),
    "initials": scripted("initials", GREETING, 'X.split(" ").map((word) => word[0]).join("")', "A b", "Ab"),
    "cents": scripted("cents", TOTAL, "X * 100", 1, 100),
    "unique": scripted("unique", ("all", "out.value"), "[...new Set(X)]", [1, 1], [1]),
    "default_name": [("It greets ada.",), ("Nobody.",)],
    "node_count": [("Six.",), ("Five.",)],
    "default_total": [("It is 15.",), ("It is 150.",)],
    "unused_output": [("The output `tax`.",), ("In tax, gross is unused.",)],
    "planted_order": [("It is named greeting.",), ("I removed hello.",)],
}


@pytest.mark.parametrize("name", tasks())
def test_a_right_solution_passes_and_a_wrong_one_fails(model, name):
    rows = []
    for solution in SOLUTIONS[name]:
        model.replies += solution if isinstance(solution, tuple) else (edit(*solution), "Done.")
        rows += score(model.profile, [name])["tasks"]
    assert [(row["status"], row["passed"]) for row in rows] == [("completed", True), ("completed", False)], rows


def test_one_command_scores_a_profile(model, capfd):
    nt.profiles.save("work", model.profile)
    model.otherwise = "It greets ada."
    assert main(["evaluate", "--profile", "work", "--json"]) == 0
    report = json.loads(capfd.readouterr().out)
    assert (len(report["tasks"]), report["passed"], report["steps"], report["tokens"] > 0) == (30, 1, 25 * 4 + 5, True)
