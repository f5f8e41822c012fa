import json
import subprocess
import sys
from pathlib import Path

import pytest

import nodetool_jupyter as nt
from nodetool_jupyter.cli import main

from .support import OUTPUT, SHARED, STRING, document, greeting, needs_shared, node, write

NODES = """
import os
import nodetool_jupyter as nt

@nt.node
def shout(text: str, marks: int = 1) -> str:
    print("chatter")
    os.system("echo more chatter")
    return text.upper() + "!" * (marks // len(text) * len(text) or marks)
"""


def cli(*arguments):
    program = Path(sys.executable).with_name("nodetool-jupyter")
    return subprocess.run([program, *map(str, arguments)], capture_output=True, text=True, check=False)


@pytest.fixture
def file():
    Path("nodes.py").write_text(NODES)
    return greeting(nt.Workflow()).save("greet.json")


def test_run_prints_only_json_on_standard_output(file):
    done = cli("run", file, "--nodes", "nodes.py", "--inputs", '{"name": "bob"}', "--json")
    assert json.loads(done.stdout) == {"status": "completed", "error": None, "outputs": {"greeting": ["BOB!"]}}
    assert (done.returncode, done.stderr.count("chatter")) == (0, 2)
    assert cli("run", file, "--nodes", "nodes.py").stdout == "greeting: ADA!\n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["greet.json"], "function 'shout'"),
        (["missing.json"], "no file"),
        (["greet.json", "--nodes", "nodes.py", "--inputs", '{"name": ""}'], "ZeroDivisionError"),
    ],
)
def test_a_failed_run_exits_non_zero_and_is_still_json(file, arguments, message):
    done = cli("run", *arguments, "--json")
    answer = json.loads(done.stdout)
    assert (done.returncode, answer["status"], message in answer["error"]) == (1, "failed", True)


def test_validate_reports_problems(file):
    assert cli("validate", file, "--nodes", "nodes.py").stdout == "No problems.\n"
    done = cli("validate", write("bad.json", document([node("a", "vendor.Thing")])), "--json")
    [error] = json.loads(done.stdout)["errors"]
    assert (done.returncode, error["code"], error["node"]) == (1, "unknown_type", "a")


@needs_shared
def test_run_gives_nodetools_asserted_results():
    folder = SHARED / "workflows"
    cases = [c for c in json.loads((folder / "expected.json").read_text()) if "inputs_scalar" in c["file"]]
    assert len(cases) == 4
    for case in cases:
        done = cli("run", folder / case["file"], "--inputs", json.dumps(case["params"]), "--json")
        answer = json.loads(done.stdout)
        assert (done.returncode == 0) == (answer["status"] == "completed") == (case["status"] == "completed")
        assert {name: answer["outputs"][name] for name in case["outputs"]} == case["outputs"]
        assert all(fragment in answer["error"] for fragment in case.get("error_contains", []))


@pytest.mark.parametrize("inputs", ["{", "[]"])
def test_inputs_that_are_no_json_object_are_wrong_usage(inputs, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["run", "any.json", "--inputs", inputs])
    assert "--inputs" in capsys.readouterr().err


SUMMING = {
    "schemaVersion": 1,
    "code": "let s = inputs.from; for await (const n of stream('n')) await emit('part', s += n); console.log('hi')",
    "inputs": [{"name": "n", "type": "int"}, {"name": "from", "type": "int"}],
    "outputs": [{"name": "part", "type": "int"}],
    "tests": [
        {
            "name": "t",
            "inputs": {"from": 0},
            "inputStreams": {"n": [1]},
            "expectedStreamed": [{"name": "part", "value": 1}],
        }
    ],
}


@pytest.fixture
def jsscript(capsys):
    def call(*arguments):
        status = main(["jsscript", *arguments, "--json"])
        return status, json.loads(capsys.readouterr().out)

    return call


def test_a_script_file_is_validated_run_and_tested_with_no_database(jsscript):
    Path("sum.json").write_text("\ufeff" + json.dumps({"name": "sum", "document": json.dumps(SUMMING)}))
    assert jsscript("validate", "sum.json") == (
        0,
        {
            "target": {"kind": "file", "ref": "sum.json", "name": "sum"},
            "validation": {"ok": True, "errors": [], "warnings": []},
        },
    )
    status, run = jsscript("run", "sum.json", "--inputs", '{"from": 10}', "--input-streams", '{"n": [1, 2]}')
    assert (status, [item["value"] for item in run["streamed"]], run["logs"]) == (0, [11, 13], ["hi"])
    status, report = jsscript("test", "sum.json")
    assert (status, report["passed"], report["results"][0]["mismatches"]) == (0, 1, [])
    assert not Path(".nodetool").exists()


def test_script_commands_exit_with_1_on_any_failure(jsscript):
    write("untested.json", SUMMING | {"tests": []})
    write("wrong.json", SUMMING | {"code": SUMMING["code"].replace("+=", "-=")})
    write("broken.json", SUMMING | {"code": "{"})
    Path("junk.json").write_text("{")
    assert jsscript("validate", "untested.json")[0] == 0
    for arguments in (
        *("validate untested.json --warnings-as-errors", "validate broken.json", "run broken.json", "test wrong.json"),
        *("test untested.json", "run junk.json", "run missing.json", "test nobody", "versions list nobody"),
    ):
        assert jsscript(*arguments.split())[0] == 1


def test_versions_from_the_command_line(jsscript):
    assert jsscript("save", str(write("sum.json", SUMMING)))[1]["version"] == 1
    assert jsscript("save", str(write("sum.json", SUMMING | {"description": "new"})))[1]["version"] == 2
    assert jsscript("versions", "create", "sum", "--label", "kept")[1]["label"] == "kept"
    assert '+description: "new"' in jsscript("versions", "diff", "sum", "1")[1]["diff"]
    assert jsscript("versions", "restore", "sum", "1")[1]["document"] == SUMMING
    assert jsscript("versions", "delete", "sum", "2")[0] == 0
    assert [version["version"] for version in jsscript("versions", "list", "sum")[1]["versions"]] == [4, 3, 1]
    assert jsscript("versions", "show", "sum", "3")[1]["document"]["description"] == "new"
    assert jsscript("test", jsscript("list")[1]["js_scripts"][0]["id"])[0] == 0
    write("sum", {"schemaVersion": 1, "code": ""})
    assert jsscript("validate", "sum")[1]["target"]["kind"] == "file"


def test_a_grant_flag_holds_for_one_run(monkeypatch, capsys):
    monkeypatch.setenv("TOKEN", "abc")
    write("a.json", document([node("js", "nodetool.code.Code", code="getSecret('TOKEN')", secrets=["TOKEN"])]))
    assert (main(["run", "a.json", "--grant", "secret:TOKEN"]), capsys.readouterr().out) == (0, "js: abc\n")
    assert main(["run", "a.json"]) == 1


def test_a_reader_that_has_seen_enough_causes_no_traceback():
    wf = nt.Workflow()
    wf.add(OUTPUT, "out", value=wf.add(STRING, "long", value="line\n" * 200_000))
    command = [sys.executable, "-m", "nodetool_jupyter", "run", wf.save("long.json")]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"out: line\n"
        process.stdout.close()
        assert b"BrokenPipe" not in process.stderr.read()
