import random

import pytest

import nodetool_jupyter as nt

from .support import CODE, script

OUT = "await output('out', 1);"
TEST = [{"name": "t"}]


def codes(validation):
    return sorted(f"{issue.severity} {issue.code}" for issue in validation.errors + validation.warnings)


@pytest.mark.parametrize(
    ("expected", "code", "fields"),
    [
        ("error js_script_schema", OUT, {"schemaVersion": 2}),
        ("error js_script_schema", OUT, {"timeoutSeconds": 0}),
        ("error js_script_schema", OUT, {"secrets": "A"}),
        ("error js_script_port_name", OUT, {"inputs": ["a b"]}),
        ("error js_script_duplicate_port", OUT, {"outputs": ["out", "out"]}),
        ("error js_script_secret_name", OUT, {"secrets": ["a b"]}),
        ("error js_script_duplicate_test", OUT, {"tests": TEST * 2}),
        ("error js_script_test_input", OUT, {"tests": [{"name": "t", "inputs": {"x": 1}}]}),
        ("error js_script_test_output", OUT, {"tests": [{"name": "t", "expect": {"x": 1}}]}),
        ("error js_script_palette_category", OUT, {"palette": {"category": " "}}),
        ("error js_script_legacy_contract", "return {out: 1}", {}),
        ("error code_syntax", "let a; let a;", {}),
        ("error code_module", OUT + "export const a = 1", {}),
        ("error code_module", OUT + "require('fs')", {}),
        ("error code_module", OUT + "await import('x')", {}),
        ("error code_module", OUT + "{ import a from '@nodetool-ai/sandbox-qr' }", {}),
        ("error code_undefined_name", OUT + "{ let a } a", {}),
        ("error code_undefined_name", OUT + "workspace.readFile('a')", {}),
        ("error code_undefined_name", OUT + "import {lode} from '@nodetool-ai/sandbox-yaml'", {}),
        ("error code_undefined_input", OUT + "const {a} = inputs", {}),
        ("error code_missing_output", OUT, {"outputs": ["out", "other"]}),
        ("error code_undeclared_output", OUT + "emit('other', 1)", {}),
        ("error code_package_unavailable", OUT + "import 'left-pad'", {}),
        ("error code_undefined_stream,warning js_script_tests_no_streams", OUT + "stream('a')", {}),
        (
            "error code_stream_input_read,warning js_script_tests_no_streams",
            OUT + "stream('a'); inputs.a",
            {"inputs": "a"},
        ),
        ("warning js_script_no_tests", OUT, {"tests": []}),
        ("warning js_script_palette_no_outputs", "", {"outputs": [], "palette": {"category": "Mine"}}),
        ("warning js_script_secret_missing", OUT, {"secrets": ["NOT_SET_HERE"]}),
        ("warning js_script_secret_missing", OUT + "getSecret('A')", {}),
        (
            "warning js_script_test_streams_unused",
            OUT + "inputs.a",
            {"inputs": "a", "tests": [{"name": "t", "inputStreams": {"a": []}}]},
        ),
        ("warning code_unused_input", OUT + "const f = (inputs) => inputs.a", {"inputs": "a"}),
        ("warning code_return_ignored", OUT + "return 1", {}),
        ("warning code_output_dynamic_name", "output('o' + 'ut', 1)", {}),
        ("warning code_stream_dynamic_name,warning js_script_tests_no_streams", OUT + "stream('a' + '')", {}),
        ("warning code_package_mismatch", OUT, {"packages": [{"specifier": "@nodetool-ai/sandbox-yaml"}]}),
        ("", OUT + "f(); function f(output) { output('x'); return typeof nothing } if (!f) return;", {}),
    ],
)
def test_a_document_gets_nodetools_codes(expected, code, fields):
    assert ",".join(codes(script(code, **{"tests": TEST} | fields).validate())) == expected


@pytest.mark.parametrize(
    ("expected", "code"),
    [
        ("error code_no_return", "const a = 1"),
        ("error code_return_shape", "return [1]"),
        ("warning code_missing_output", "return {}; return {b: 1}"),
        ("warning code_undeclared_output", "return {a: 1, b: 1}"),
        ("error code_stream_return_contract", "return {a: await stream.first('x')}"),
    ],
)
def test_a_body_with_the_older_contract_gets_nodetools_codes(expected, code):
    assert expected in codes(nt.jsscripts.validate_code(code, outputs=["a"]))


def test_a_stream_with_no_edge_is_a_warning(wf):
    wf.add(CODE, code="await output('out', await stream.first('a'))")
    assert [problem.code for problem in wf.validate().warnings] == ["code_unconnected_stream"]


@pytest.mark.parametrize(
    ("code", "advice"),
    [
        ("import 'left-pad'", "Install `left-pad`."),
        ("import '@nodetool-ai/sandbox-yml'", 'did you mean "@nodetool-ai/sandbox-yaml"'),
        ("import 'date-fns'", 'did you mean "@nodetool-ai/sandbox-dates"'),
        ("import {meen} from '@nodetool-ai/sandbox-stats'", "Did you mean 'mean'"),
        ("consol.log(1)", "Did you mean console?"),
        ("setTimeout()", "sleep"),
        ("format.numbr(1)", "Did you mean 'number'"),
    ],
)
def test_an_issue_says_what_to_write(code, advice):
    assert advice in nt.jsscripts.validate_code(code).errors[0].message


@pytest.mark.parametrize("seed", range(3))
def test_any_document_is_judged_without_a_crash(seed):
    rng = random.Random(seed)
    junk = [None, 1, "a", [], {}, [1], [{}], [{"name": []}], [{"name": "a", "type": {}}], {"category": 1}, True]
    text = "async function f ( ) { } => await stream . import 'a' , ; \n 🙂 ` / output return yield class"
    words = text.split(" ")
    keys = ["inputs", "outputs", "secrets", "tests", "palette", "packages", "timeoutSeconds", "description"]
    for _ in range(40):
        fields = {key: rng.choice(junk) for key in rng.sample(keys, rng.randrange(3))}
        made = nt.Script.from_dict(
            {"schemaVersion": 1, "code": " ".join(rng.choices(words, k=rng.randrange(6)))} | fields
        )
        validation, run = made.validate(), made.run()
        assert validation.ok or not run.ok or fields
        assert all([repr(validation), repr(made), made._repr_html_(), repr(made.test())])
