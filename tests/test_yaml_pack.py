"""Where the yaml pack's defaults and options differ from js-yaml's own."""

import pytest

from .support import evaluate


def run_yaml(expression, **inputs):
    return evaluate(f"yaml.{expression}", "import yaml from '@nodetool-ai/sandbox-yaml';", **inputs)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", None),
        ("a: &x {b: 1}\nc: {<<: *x}", {"a": {"b": 1}, "c": {"b": 1}}),
        ("[2024-01-31, no, 0b11, -0x1f, 1_000]", ["2024-01-31T00:00:00.000Z", "no", 3, -31, "1_000"]),
        ("2024-01-31: x", {"2024-01-31": "x"}),
        ("[!!set {a}, !!binary aGk=, !!omap [a: 1]]", [{"a": None}, b"hi", [{"a": 1}]]),
        ('a: [\n  1\n]\nb: "x\ny"', {"a": [1], "b": "x y"}),
    ],
)
def test_load_with_the_default_schema(text, expected):
    assert run_yaml("load(inputs.text)", text=text) == expected


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("load('[~, 2024-01-31]', {schema: yaml.JSON_SCHEMA})", [None, "2024-01-31"]),
        ("loadAll('a: {<<: {b: 1}}\\n---\\n2')", [{"a": {"b": 1}}, 2]),
        ("loadAll('1\\n---\\n2', (document) => (state.last = document)) ?? state.last", 2),
        ("dump(new (class { x = 1 })())", "x: 1\n"),
        ("dump({a: ['yes']}, {noArrayIndent: true, quotingType: '\"'})", 'a:\n- "yes"\n'),
        ("dump(['yes', '0b1'], {noCompatMode: true})", "- yes\n- '0b1'\n"),
        ("dump('yes', {schema: yaml.CORE_SCHEMA})", "'yes'\n"),
        ("dump({a: [1, 2]}, {flowLevel: 0, condenseFlow: true})", '{"a":[1,2]}\n'),
        (
            "dump({a: {key: 1, b: 2}}, {replacer: (name, value) => (name === 'key' ? undefined : value)})",
            "a:\n  b: 2\n",
        ),
        ("dump([null, 255], {styles: {'!!null': 'canonical', '!!int': 'hex'}})", "- ~\n- 0xFF\n"),
    ],
)
def test_options(expression, expected):
    assert run_yaml(expression) == expected
