import difflib
import json
import random
import re

import pytest

import nodetool_jupyter as nt
from nodetool_jupyter.core.json_template import JsonTemplate

from ..support import OUTPUT, STRING, document, edge, node
from .support import PATH

NODES = [node("a", STRING, value="né 🙂"), node("b", STRING, value="old"), node("out", OUTPUT, name="out")]
DOCUMENT = document(NODES, [edge("a.output", "out.value")], name="é/x")
HANDWRITTEN = r"""{
   "name" : "a\/b \u003c é",   "scale": 1.50, "tiny": 1e-7,
   "graph": {
      "nodes": [
         { "id": "a", "type": "nodetool.constant.String", "data": { "value": "\u00e9" }, "tags": [1, 2] },

         { "id": "b", "type": "nodetool.constant.String", "data": { "value": "old" } },
         { "id": "out", "type": "nodetool.output.Output", "data": { "name": "out" } }
      ],
      "edges": [
         { "source": "a", "sourceHandle": "output", "target": "out", "targetHandle": "value" }
      ]
   }
}"""
FORMATTERS = {
    "four spaces, escaped": lambda value: json.dumps(value, indent=4).encode(),
    "tabs": lambda value: json.dumps(value, indent="\t", ensure_ascii=False).encode() + b"\n",
    "crlf, bom": lambda value: json.dumps(value, indent=2).replace("\n", "\r\n").encode("utf-8-sig") + b"\r\n",
    "minified": lambda value: json.dumps(value, separators=(",", ":"), ensure_ascii=False).encode(),
    "one line": lambda value: json.dumps(value).encode(),
    "utf-16": lambda value: json.dumps(value, indent=2, ensure_ascii=False).encode("utf-16"),
}
CONTENTS = {name: format_value(DOCUMENT) for name, format_value in FORMATTERS.items()}
CONTENTS |= {"handwritten": HANDWRITTEN.encode(), "bare": json.dumps(DOCUMENT["graph"], indent=1).encode()}


@pytest.mark.parametrize("name", CONTENTS)
def test_one_edit_changes_only_its_own_value(name):
    PATH.write_bytes(content := CONTENTS[name])
    wf = nt.Workflow.open(PATH)
    wf.set("b", value="new")
    encoding = json.detect_encoding(content)
    assert wf.save().read_bytes() == content.decode(encoding).replace("old", "new").encode(encoding)


@pytest.mark.parametrize("name", CONTENTS)
def test_undoing_saved_edits_restores_the_bytes(name):
    PATH.write_bytes(CONTENTS[name])
    wf = nt.Workflow.open(PATH)
    for edit in (lambda: wf.editor.handle("tidy", {}), lambda: wf.remove("a"), lambda: wf.add(STRING, "c")):
        edit()
        assert wf.save().read_bytes() != CONTENTS[name]
    while wf.undo():
        wf.save()
    assert PATH.read_bytes() == CONTENTS[name]


@pytest.mark.parametrize("name", FORMATTERS)
def test_new_items_take_the_formatting_of_the_file(name):
    PATH.write_bytes(CONTENTS[name])
    wf = nt.Workflow.open(PATH)
    wf.add("nodetool.text.Replace", "edit", text=wf.nodes["b"], old="ü")
    wf.editor.handle("tidy", {})
    assert wf.save().read_bytes() == FORMATTERS[name](wf.to_dict())


def test_a_new_edge_takes_one_line_where_the_others_do():
    PATH.write_text(HANDWRITTEN)
    wf = nt.Workflow.open(PATH)
    wf.connect("b", "out.value")
    diff = difflib.ndiff(HANDWRITTEN.splitlines(), wf.save().read_text().splitlines())
    (added,) = (line for line in diff if line[0] == "+")
    assert re.fullmatch(r'\+ {10}\{ "id": "e-\w+", "source": "b", .* "targetHandle": "value" }', added)


def test_a_bare_file_runs_nests_and_stays_bare():
    PATH.write_bytes(CONTENTS["bare"])
    wf, outer = nt.Workflow.open(PATH), nt.Workflow()
    assert wf.to_dict() == {"graph": DOCUMENT["graph"]}
    outer.add(wf, "inner")
    assert wf.run()["out"] == outer.run()["inner"] == "né 🙂"
    wf.add(STRING, "c")
    assert list(json.loads(wf.save().read_bytes())) == ["nodes", "edges", "nodetool_jupyter"]


def test_a_format_version_written_as_a_float_opens():
    PATH.write_text(json.dumps(DOCUMENT | {"version": 1.0, "nodetool_jupyter": {"version": 1.0}}))
    wf = nt.Workflow.open(PATH)
    wf.add(STRING, "c")
    assert wf.save().read_text().count('"version": 1.0') == 2


def generate_value(rng, depth=0):
    if depth > 3 or rng.random() < 0.3:
        return rng.choice([None, True, 1, 1.0, -2.5e-9, "", 'é"\\,:]', "\ud800", "x" * rng.choice([1, 5000])])
    items = [generate_value(rng, depth + 1) for _ in range(rng.randint(0, 4))]
    return items if rng.random() < 0.5 else {rng.choice(["id", "a", "b", 'é":', ""]): item for item in items}


def mutate_value(value, rng):
    if rng.random() < 0.1:
        return generate_value(rng, 2)
    if not isinstance(value, dict | list) or rng.random() < 0.2:
        return value
    pairs = [*(value.items() if isinstance(value, dict) else enumerate(value))]
    pairs = [(key, mutate_value(item, rng)) for key, item in pairs if rng.random() < 0.85]
    if rng.random() < 0.3:
        pairs.insert(rng.randint(0, len(pairs)), (rng.choice("xyz"), generate_value(rng, 2)))
    return dict(pairs) if isinstance(value, dict) else [item for _, item in pairs]


@pytest.mark.parametrize("seed", range(10))
def test_a_template_renders_any_value_and_its_own_value_as_its_text(seed):
    rng = random.Random(seed)
    for _ in range(30):
        value = original = {"root": generate_value(rng)}
        separators = rng.choice([(",", ":"), (", ", ": "), (" ,\n", " : ")])
        text = f" {json.dumps(original, indent=rng.choice([None, 0, 3]), separators=separators)}\n"
        template = JsonTemplate(text)
        for _ in range(4):
            value = mutate_value(value, rng)
            assert json.dumps(json.loads(template.render(value))) == json.dumps(value)
        assert template.render(original) == text
