import json
import re
import subprocess
import sys
from collections import Counter
from math import floor
from pathlib import Path
from typing import TypedDict

import pandas as pd
import pytest

import nodetool_jupyter as nt
from nodetool_jupyter.graph.document import Edge, Node

from .support import CODE, CONCAT, OUTPUT, SHARED, STRING_INPUT, greeting, needs_shared
from .test_run_rules import doubling

STOP_WORDS = {"the"}
WORD = re.compile(r"\w+")
API_KEY = "a-made-up-value"
TABLE = pd.DataFrame({"a": [1]})


class Counts(TypedDict):
    words: int
    half: int


def words_in(text):
    return [word for word in WORD.findall(text) if word not in STOP_WORDS]


def tally(text: str) -> Counts:
    """Counts words."""
    total = Counter(words_in(text)).total()
    return {"words": total, "half": floor(pd.Series([total]).mean() / 2)}


def rebuilt(wf):
    exec(wf.to_python(), program := {"__name__": "exported"})
    return program["wf"]


def meaning(wf):
    graph = wf.to_dict()["graph"]
    values = ("data", "properties", "dynamic_properties", "id")
    nodes = {
        Node(record).id: (
            Node(record).properties,
            {k: v for k, v in record.items() if k not in values and v not in (None, {})},
        )
        for record in graph["nodes"]
    }
    return (
        nodes,
        {(Edge(record).source, Edge(record).target) for record in graph["edges"]},
        wf.to_dict().get("params") or {},
    )


def test_a_graph_reads_as_it_was_written(wf):
    assert greeting(wf, marks=2).to_python().split("\n\n\n")[1:] == [
        'def shout(text: str, marks: int = 1) -> str:\n    return text.upper() + "!" * marks',
        "wf = nt.Workflow()\n"
        'name = wf.add("nodetool.input.StringInput", "name", name="name", value="ada")\n'
        'loud = wf.add(shout, "loud", marks=2, text=name)\n'
        'wf.add("nodetool.output.Output", "out", name="greeting", value=loud)\n',
    ]


def test_loops_tools_odd_names_and_odd_text_come_back(wf, model):
    doubling(wf, 3)
    text = wf.add(STRING_INPUT, "class", value='a """ \\n \'\n\r\ud800"')
    wf.add(CONCAT, "my node.1", **{"z": text, "for": "x\ny\\", "a b": text})
    wf.add(CODE, "wf", code='const a = "\\d";\nawait output("x", inputs.v);', v=1)
    wf.add("nodetool.agents.Agent", "agent", model=model.profile, tools=[tally], outputs={"mood": ["a", "b"], "n": int})
    wf.connect("agent.__control__", "wf")
    wf.add(greeting(nt.Workflow()), "inner", name=text)
    assert "wf.patch" not in wf.to_python()
    assert meaning(rebuilt(wf)) == meaning(wf)


@needs_shared
@pytest.mark.parametrize("path", sorted(SHARED.glob("workflows/*/*.json")), ids=lambda path: path.stem)
def test_a_real_file_comes_back_equal(path):
    wf = nt.Workflow.from_dict(json.loads(path.read_bytes()))
    assert meaning(rebuilt(wf)) == meaning(wf)


def test_the_export_serves_the_command_line_which_needs_it(wf):
    wf.add(OUTPUT, "out", value=wf.add(tally, text=wf.add(STRING_INPUT, "text"))["half"])
    wf.save("tally.json")
    Path("pipeline.py").write_text(wf.to_python())

    def command(*arguments):
        return subprocess.run([sys.executable, "-m", "nodetool_jupyter", *arguments], capture_output=True, text=True)

    running = ("run", "tally.json", "--inputs", '{"text": "the a b c d"}')
    assert command(*running, "--nodes", "pipeline").stdout == "out: 2\n"
    assert "defines the @nt.node function 'tally'" in command(*running).stderr
    assert command("export", "tally.json", "--nodes", "pipeline.py").stdout == wf.to_python()
    assert ("tally_2 = " in wf.to_python(), "builtins" in wf.to_python()) == (True, False)


def test_a_global_that_cannot_be_carried_is_named_and_a_secret_stays_behind(wf, capsys):
    def lookup() -> int:
        return len(TABLE) + len(API_KEY)

    wf.add(lookup)
    source = wf.to_python()
    assert API_KEY not in source
    for text in (source, capsys.readouterr().out):
        assert re.search("TABLE.*DataFrame.*\n.*API_KEY.*secret", text)


class Settings:
    scale = 1


def times(n):
    def multiply(x):
        return x * n

    return multiply


Settings.scale, OFFSET, wf = 10, 1, 7
double, triple = times(2), times(3)
negate = lambda x: -x  # noqa: E731


def shifted(x, by=OFFSET):
    return x + by


OFFSET = 5


def tangled() -> list:
    return [Settings.scale, shifted(0), wf, double(1), triple(1), negate(1)]


def test_what_has_changed_since_its_definition_gives_the_same_answers():
    (workflow := nt.Workflow()).add(tangled, "out")
    assert rebuilt(workflow).run()["out"] == [10, 1, 7, 2, 3, -1]
