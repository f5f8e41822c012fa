"""Damaged input to each of our parsers gives a value or one of our own errors, never a crash."""

import contextlib
import json
import random
from pathlib import Path

import pytest

import nodetool_jupyter as nt
from nodetool_jupyter.graph import clips
from nodetool_jupyter.graph.storing import declared_outputs
from nodetool_jupyter.magics.cases import read_cases
from nodetool_jupyter.nodes import tabular, templates
from nodetool_jupyter.nodes.data.csv_columns import ColumnParser
from nodetool_jupyter.nodes.data.csv_reader import CsvOptions, read_csv
from nodetool_jupyter.providers.profiles import profiles

from .support import CODE, PROMPT, greeting

PIECES = [
    *"{}[]()\"'`\\,;:|&*!#%@-.=<>?/\n\r\t \0é\u2028",
    "{{",
    "}}",
    "null",
    "1e999",
    "9" * 5000,
    "[" * 400,
    "\ufeff",
]
ODD_VALUES = [None, True, -1, 1e300, "", "x", [], [None], [[]], {}, {"type": None}, {"x": "y"}]


def damaged_text(text, chance):
    for _ in range(chance.randint(1, 3)):
        start = chance.randrange(len(text) + 1)
        text = text[:start] + chance.choice(["", *PIECES]) + text[start + chance.choice([0, 0, 1, 5]) :]
    return text


def damaged_value(value, chance):
    """One member, at any depth, is replaced or dropped."""
    if not isinstance(value, dict | list) or not value or chance.random() < 0.1:
        return chance.choice(ODD_VALUES)
    value = value.copy()
    key = chance.choice(list(value)) if isinstance(value, dict) else chance.randrange(len(value))
    value[key] = damaged_value(value[key], chance)
    if chance.random() < 0.05:
        del value[key]
    return value


def in_a_file(read, name):
    def parse(text):
        Path(name).write_text(text, newline="")
        return read(Path(name))

    return parse


def template(text):
    list(templates.unusable_filters(text))
    templates.fill(text, dict.fromkeys(templates.placeholders(text), "value"))


def table(path):
    return ColumnParser(read_csv(path, CsvOptions(note=print))).build_dataframe()


TEXTS = {
    "types": (lambda text: declared_outputs("node", {"port": text}), "list[dict[str, int | None]]"),
    "templates": (template, "Hi {{ name|trim|truncate(3)|default('x') }} and {other}"),
    "test cases": (read_cases, "- name: a\n  inputs: &x {title: [1, 2.5, no]}\n  expect: {<<: *x, slug: 'b'}\n"),
    "CSV": (in_a_file(table, "a.csv"), 'id,text,n\n1,"a, ""b""",2.5\n007,c,\n'),
    "JSON lines": (lambda text: tabular.parse_json_lines(text, "a.jsonl"), '{"a": 1}\n\n{"a": [2, "é"]}\n'),
    "code": (
        lambda code: nt.jsscripts.validate_code(code, ["a"], ["b"]),
        'import y from "@nodetool-ai/sandbox-yaml";\nfor await (const n of stream("a")) await emit(`b`, /x/.test(n));',
    ),
}


@pytest.mark.parametrize("name", TEXTS)
def test_damaged_text(name):
    (parse, sample), chance = TEXTS[name], random.Random(name)
    parse(sample)
    for _ in range(300):
        with contextlib.suppress(nt.NodetoolError):
            parse(damaged_text(sample, chance))


def sample_workflow():
    wf = greeting(nt.Workflow())
    code = wf.add(CODE, "code", code='await output("b", inputs.a)', a=wf.add(PROMPT, prompt="{{ x }}", x=1))
    wf.add("nodetool.agents.Extractor", text=code, outputs={"mood": ["good", "bad"], "tags": "list[str]"})
    wf.add("nodetool.workflows.base_node.Group", "group")
    wf.patch(
        {"code": {"parent_id": "group", "ui_properties": {"position": {"x": 1, "y": 2}, "width": 9, "title": "t"}}}
    )
    return wf


def test_a_damaged_workflow_is_refused_or_can_be_validated_shown_exported_and_saved_whole():
    chance, document = random.Random(1), sample_workflow().to_dict()
    for _ in range(400):
        damaged = document | {"graph": damaged_value(document["graph"], chance)}
        with contextlib.suppress(nt.WorkflowFileError), contextlib.closing(nt.Workflow.from_dict(damaged)) as wf:
            wf.validate()
            wf._repr_mimebundle_()
            for id in wf.nodes:
                wf.editor.handle("fields", {"node": id})
            compile(wf.to_python(), "export", "exec")
            assert wf.to_dict()["graph"].get("nodes") == damaged["graph"].get("nodes")


def test_a_damaged_clipboard_is_refused_or_pasted(wf):
    chance, source = random.Random(2), sample_workflow()
    clip = json.loads(clips.copied(source._snapshot(), dict.fromkeys(source.nodes, (0, 0))))
    for _ in range(300):
        with contextlib.suppress(nt.NodetoolError):
            wf.editor.handle("paste", {"text": json.dumps(damaged_value(clip, chance)), "x": 0, "y": 0})
            wf.validate()
            wf.undo()


def test_a_damaged_profiles_file_is_refused_or_read():
    chance, path = random.Random(3), Path("home/profiles.json")
    nt.profiles.save("work", nt.Profile(provider="ollama", model="m", retries=1, extra_body={"a": 1}))
    stored = json.loads(path.read_bytes())
    for _ in range(300):
        path.write_text(json.dumps(damaged_value(stored, chance)))
        with contextlib.suppress(nt.NodetoolError):
            profiles.usable()
            profiles.resolve(None)
