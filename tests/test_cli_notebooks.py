"""`--nodes` with a notebook, and `--profile NAME=OTHER`."""

import decimal
import json
import os
import re
import shutil
import sqlite3
import sys
from contextlib import closing
from pathlib import Path
from types import ModuleType
from unittest import mock

import nbformat
import pytest

import nodetool_jupyter as nt
from nodetool_jupyter.cli import main
from nodetool_jupyter.export.notebooks.loading import load_node_functions
from nodetool_jupyter.testing import ScriptedModel, edit

from .project_support import create_file, run_workflow
from .support import OUTPUT, ROOT, document, edge, node, write

HEADER = "import nodetool_jupyter as nt"
AGENT = "nodetool.agents.Agent"


@pytest.fixture(autouse=True)
def restore_process_state(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    with mock.patch.dict(os.environ), decimal.localcontext():
        yield


def write_notebook(path, *sources):
    cells = [nbformat.v4.new_markdown_cell("# Title"), *map(nbformat.v4.new_code_cell, sources)]
    nbformat.write(nbformat.v4.new_notebook(cells=cells), create_file(path))


def run_notebook(path):
    """Restart and Run All."""
    import nbclient

    nbclient.execute(nbformat.read(path, 4), cwd=str(Path(path).parent), timeout=120)


def run_function(capfd, *sources, arguments=()):
    """Return the report of a workflow that calls `f` of a notebook with these cells, which start at cell 3."""
    write_notebook("notebooks/a.ipynb", HEADER, *sources)
    write("a.json", document([node("f", "python.f"), node("out", OUTPUT, name="out")], [edge("f.output", "out.value")]))
    main(["run", "a.json", "--nodes", "notebooks/a.ipynb", "--json", *arguments])
    captured = capfd.readouterr()
    warnings = [line for line in captured.err.splitlines() if line.startswith("warning: ")]
    return json.loads(captured.out) | ({"warnings": warnings} if warnings else {})


def test_workflow_of_the_quickstart_notebook_runs_from_a_shell(tmp_path):
    notebook = shutil.copy(ROOT / "notebooks/quickstart.ipynb", create_file("project/quickstart.ipynb"))
    run_notebook(notebook)
    content = (path := tmp_path / "project/greet.workflow.json").read_bytes()
    assert run_workflow(path, "--nodes", notebook) == {"greeting": "ADA LOVELACE!!", "slug": "ada-lovelace"}
    assert path.read_bytes() == content


def test_workflow_of_the_readme_runs_from_a_shell(capfd):
    cells = re.findall(r"^```python\n(.*?)^```$", (ROOT / "README.md").read_text(), re.MULTILINE | re.DOTALL)
    write_notebook("a.ipynb", *cells)
    exec(cells[0], namespace := {})
    namespace["wf"].close()
    assert main(["run", "greet.workflow.json", "--nodes", "a.ipynb", "--inputs", '{"name": "ada"}']) == 0
    assert capfd.readouterr() == ("greeting: ADA!!\n", "")


LOADED = {
    "helpers, constants and classes": [
        "import math\nfrom dataclasses import dataclass\nSCALE = 2\nunused = open('written', 'w')",
        "@dataclass\nclass Box:\n    size: float\n    def grow(self): return helper(self.size)",
        "@nt.node\ndef f() -> int: return Box(1.5).grow() + LATER",
        "def helper(size): return math.floor(size * SCALE)\nLATER = 4",
    ],
    "magics and shell lines": [
        "%load_ext nodetool_jupyter\n!touch written\nK = 7\nK?",
        "%%bash\ntouch written",
        "%%time\n@nt.node\ndef f(): return K",
        "await something()\nthis is not Python (",
    ],
    "cells that run workflows": [
        "@nt.node\ndef f(): return 7\nwf = nt.Workflow.open('written', create=True)\nf = wf.add(f, 'f')",
        "wf.run()\nnt.complete('work', 'Hello')",
    ],
    "last definition": ["@nt.node\ndef f(): return 1", "K = 1", "K = 7\n@nt.node\ndef f(): return K"],
    "value at definition": ["K = 3\ndef g(): return K\nA = g()\nK = 4", "@nt.node\ndef f(): return A + g()"],
    "mutations": [
        "T = {}\nT['a'] = 1\nfor key in 'bc': T.update({key: 1})\nprint(T)\nT.keys()",
        "def fill(table): table['d'] = 2\nfill(T)\nN = 0\ndef setup():\n    global N\n    N += 1\nsetup()",
        "class C:\n    n = 0\n    def bump(self): self.n += 1\nc = C()\nc.bump()",
        "@nt.node\ndef f(): return sum(T.values()) + N + c.n",
    ],
    "registry decorator": [
        "R = []\ndef keep(function): R.append(function)",
        "@keep\ndef g(): return 7",
        "@nt.node\ndef f(): return R[0]()",
    ],
    "plain function": ["def f(): return 7\nwf = nt.Workflow()\nwf.add(f, 'f')"],
    "name in the decorator": ["from nodetool_jupyter import node as n\n@n(name='f', cache=True)\ndef g(): return 7"],
    "name in a call": ["K = 7\nwf = nt.Workflow()\nwf.add(nt.node(lambda: K, name='f'), 'f')"],
    "imported function": ["from plain_module import f\nwf = nt.Workflow()\nwf.add(f, 'f')"],
    "function that a module registers": ["import registering_module"],
    "import path": [
        "import sys\nsys.path.append('lib')",
        "@nt.node\ndef f():\n    import library\n    return library.K",
    ],
    "file beside the notebook": [
        "with open('seven.txt') as file:\n    K = int(file.read())\n@nt.node\ndef f(): return K"
    ],
    "unused function that cannot load": ["K = !echo\n@nt.node\ndef g(): return K\n@nt.node\ndef f(): return 7"],
    "star import": [
        "from math import *\nimport os.path\nimport os\n@nt.node\ndef f(): return floor(7.5 * len(os.sep))"
    ],
}


@pytest.mark.parametrize("case", LOADED)
def test_notebook_gives_the_function_and_runs_nothing_else(capfd, tmp_path, case):
    create_file("notebooks/plain_module.py", "def f(): return 7")
    create_file("notebooks/registering_module.py", f"{HEADER}\n@nt.node\ndef f(): return 7")
    create_file("notebooks/lib/library.py", "K = 7")
    create_file("notebooks/seven.txt", "7")
    assert run_function(capfd, *LOADED[case]) == {"status": "completed", "error": None, "outputs": {"out": [7]}}
    assert list(tmp_path.rglob("written")) == []


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("wf = nt.Workflow()\nK = wf.run()", "cell 3, line 1, which uses nt.Workflow"),
        ("def ask(): return nt.complete('work', 'Hello')\nK = ask()", "cell 3, line 2, which calls a model"),
        ("K = !touch written", "cell 3, line 1, which runs a magic or a shell command"),
        ("try: K = open('written', 'w')\nexcept Exception: K = 0", "cell 3, line 1, which writes the file written"),
        ("import os\nK = os.system('touch written')", "cell 3, line 2, which starts a process"),
        ("import socket\nK = socket.create_connection(('127.0.0.1', PORT))", "cell 3, line 2, which uses the network"),
        ("K = await g()", "cell 3, line 1, which uses await"),
        ("%%jsscript K\nawait output('a', 1)", "cell 4 uses 'K', which no Python statement defines"),
        ("K = 1 / 0", "cell 3 failed:"),
    ],
)
def test_function_that_cannot_be_loaded_names_the_cell(capfd, tmp_path, model, source, message):
    nt.profiles.save("work", model.profile)
    port = re.search(r":(\d+)", model.profile.base_url)[1]
    report = run_function(capfd, source.replace("PORT", port), "@nt.node\ndef f(): return K")
    assert f"a.ipynb, {message}" in report["error"]
    assert (list(tmp_path.rglob("written")), model.requests) == ([], [])


def define_function(expression):
    return f"@nt.node\ndef f(): return {expression}"


CHANGES = {
    "alias": ("config = {'model': {'t': 0}}\nm = config['model']\nm['t'] = 1", "config", {"model": {"t": 1}}),
    "alias that is read": ("config = {'m': {}}\nm = config['m']\nconfig['m']['t'] = 1", "m", {"t": 1}),
    "alias in a container": ("a = []\nholder = []\nholder.append(a)\nb = holder[0]\nb += [1]", "a", [1]),
    "alias from a function": ("a = {}\ndef get(): return a\nb = get()\nb['t'] = 1", "a", {"t": 1}),
    "alias of a method": ("a = []\npush = a.append\npush(1)", "a", [1]),
    "alias from get": ("a = {'x': []}\na.get('x').append(1)", "a", {"x": [1]}),
    "callback": ("a = []\nlist(map(lambda n: a.append(n), [1]))", "a", [1]),
    "closure": ("def make():\n    a = []\n    return a, a.append\nb, push = make()\npush(1)", "b", [1]),
    "global set indirectly": ("K = 0\ndef g():\n    global K\n    K = 1\nfor h in [g]: h()", "K", 1),
    "globals in a function": ("K = 0\ndef g(): globals()['K'] = 1\ng()", "K", 1),
    "loop": ("rows = [{'n': 'a '}]\nfor row in rows:\n    row['n'] = row['n'].strip()", "rows", [{"n": "a"}]),
    "loop over frames": (
        "import pandas as pd\ntrain = pd.DataFrame({'x': [1, None]})\ntest = train.copy()\n"
        "for df in (train, test):\n    df.dropna(inplace=True)",
        "len(train)",
        1,
    ),
    "%time": ("RATE = 1\n%time RATE = 2", "RATE", 2),
    "value of %time": ("RATE = %time 1 + 1", "RATE", 2),
    "%env": ("import os\n%env MODE=prod", "os.environ.get('MODE')", "prod"),
    "environment": ("import os\nos.environ['MODE'] = 'prod'\nfrom os import getenv", "getenv('MODE')", "prod"),
    "alias of the environment": ("import os\ne = os.environ\ne['MODE'] = 'prod'", "os.getenv('MODE')", "prod"),
    "chdir": ("import os\nos.chdir('..')\nwith open('a.txt') as file: TEXT = file.read()", "TEXT", "root"),
    "%cd": ("from pathlib import Path\n%cd ..", "Path('a.txt').read_text()", "root"),
    "relative path": ("from pathlib import Path\nDATA = Path('a.txt')", "DATA.read_text()", "notebook"),
    "decimal": ("from decimal import Decimal, getcontext\ngetcontext().prec = 3", "str(Decimal(1) / 3)", "0.333"),
    "generator's draws": (
        "import numpy as np\nrng = np.random.default_rng(0)\na = rng.random()\nb = rng.random()",
        "round(b, 2)",
        0.27,
    ),
    "global draws": ("import random\nrandom.seed(0)\nrandom.random()\nb = random.random()", "round(b, 2)", 0.76),
    "next": ("import io\nfile = io.StringIO('h\\n1')\nnext(file)\nrows = list(file)", "rows", ["1"]),
    "printed iterator": ("items = iter([1, 2])\nprint(next(items))", "list(items)", [2]),
    "defaultdict": ("from collections import defaultdict\nd = defaultdict(int)\nd['a']", "dict(d)", {"a": 0}),
    "heap": ("import heapq\nh = []\nheapq.heappush(h, 1)", "h", [1]),
    "setattr": ("class C: x = 0\nsetattr(C, 'x', 1)", "C.x", 1),
    "module's state": ("from settings_module import TABLE\nimport settings_module as s\ns.fill()", "TABLE", [1]),
    "database in memory": (
        "import sqlite3\nc = sqlite3.connect(':memory:')\nc.execute('create table t as select 1')\n"
        "rows = c.execute('select * from t').fetchall()\nK = rows[0][0]\nc.close()",
        "K",
        1,
    ),
}


@pytest.mark.parametrize("case", CHANGES)
def test_function_sees_a_change_as_in_the_notebook(capfd, case):
    create_file("a.txt", "root")
    create_file("notebooks/a.txt", "notebook")
    create_file("notebooks/settings_module.py", "TABLE = []\ndef fill(): TABLE.append(1)")
    source, expression, expected = CHANGES[case]
    report = run_function(capfd, source, define_function(expression))
    assert report == {"status": "completed", "error": None, "outputs": {"out": [expected]}}


def test_default_argument_sees_a_later_change(capfd):
    cells = ["a = []\ndef g(items=a): return items", define_function("g()"), "b = a\nb += [1]"]
    assert run_function(capfd, *cells)["outputs"] == {"out": [[1]]}


@pytest.mark.parametrize(
    "source",
    [
        "print(rows, len(rows))\nrows\nrows[0].keys()",
        "wf = nt.Workflow()\nwf.add(f, 'f')\nwf.map(rows)\nnt.complete('work', f'{rows}')",
        "import json\nwith open('written', 'w') as file: json.dump(rows, file)",
        "import absent_module\nabsent_module.upload(NAME)",
        "import matplotlib.pyplot as plt\nplt.plot(rows)\nfigure, axes = plt.subplots()\naxes.plot(rows)",
        "%matplotlib inline\n%env\n!touch written",
    ],
)
def test_statement_that_changes_nothing_is_skipped_without_a_warning(capfd, tmp_path, source):
    report = run_function(capfd, "rows = [{}]\nNAME = 'a' * 2", define_function("[rows, NAME]"), source)
    assert report == {"status": "completed", "error": None, "outputs": {"out": [[[{}], "aa"]]}}
    assert list(tmp_path.rglob("written")) == []


@pytest.mark.parametrize(
    ("setup", "statement", "reason"),
    [
        ("", "for row in rows: row['n'] = nt.complete('work', 'Hello').text", "calls complete"),
        ("", "for row in rows: open('written', 'w').write(row.pop('n'))", "writes the file written"),
        ("import os", "for row in rows: os.mkdir('written')", "changes a file"),
        ("wf = nt.Workflow()", "for row in rows: row['n'] = wf.run()", "uses nt.Workflow"),
        ("def go(row): nt.Workflow().save('written')", "for row in rows: go(row)", "calls Workflow"),
        ("import sqlite3; c = sqlite3.connect('written')", "c.executemany('', rows)", "calls connect"),
        ("import yaml", "yaml.safe_load(rows)", "calls safe_load"),
        ("", "for row in rows: 1 / 0", "ZeroDivisionError"),
        ("", "%timeit rows.append(1)", "runs a magic"),
        ("", "%run other.py", "runs a magic"),
        ("", "%env MODE=$rows", "runs a magic"),
        ("", "exec('rows = 1')", "computed names"),
    ],
)
def test_possible_change_that_cannot_run_warns_with_its_cell(capfd, tmp_path, model, setup, statement, reason):
    nt.profiles.save("work", model.profile)
    report = run_function(capfd, f"rows = [{{'n': 1}}]\n{setup}", statement, define_function("rows"))
    (warning,) = report["warnings"]
    assert f"a.ipynb, cell 4, line 1 (`{statement}`)" in warning
    assert reason in warning
    assert (report["outputs"], list(tmp_path.rglob("written")), model.requests) == ({"out": [[{"n": 1}]]}, [], [])


def test_database_file_that_a_function_reads_is_not_written(capfd):
    source = "import sqlite3\nc = sqlite3.connect('../a.db')\nc.execute('create table t(x)')\nK = [c.close()]"
    assert "cell 3, line 3" in run_function(capfd, source, define_function("len(K)"))["warnings"][0]
    with closing(sqlite3.connect("a.db")) as connection:
        assert connection.execute("select * from sqlite_master").fetchall() == []


@pytest.mark.parametrize("path", sorted((ROOT / "notebooks").glob("*.ipynb")), ids=lambda path: path.stem)
def test_example_notebook_loads_without_a_warning_or_a_file(tmp_path, path):
    notebook, notes = Path(shutil.copy(path, create_file("copy/a.ipynb"))).resolve(), []
    load_node_functions(notebook, ModuleType("a"), set(), loads_unused=True, note=notes.append)
    assert (notes, list(notebook.parent.iterdir())) == ([], [notebook])


def run_path_workflow(input_type, *arguments):
    """Return the exit status of a workflow whose function reads the file that its input `path` names."""
    write_notebook(
        "notebooks/a.ipynb", HEADER, "@nt.node\ndef f(path: str):\n    with open(path) as file: return file.read()"
    )
    nodes = [
        node("path", f"nodetool.input.{input_type}Input", name="path"),
        node("f", "python.f"),
        node("out", OUTPUT, name="out"),
    ]
    write("a.json", document(nodes, [edge("path.output", "f.path"), edge("f.output", "out.value")]))
    create_file("a.txt", "shell")
    create_file("notebooks/a.txt", "notebook")
    create_file("rows.csv", "path\na.txt\n")
    return main(["run", "a.json", "--nodes", "notebooks/a.ipynb", *arguments])


def test_paths_in_options_are_relative_to_the_shell(capfd, tmp_path):
    assert run_path_workflow("FilePath", "--map", "rows.csv", "--output", "out.jsonl") == 0
    assert (json.loads(Path("out.jsonl").read_text())["out"], Path.cwd()) == ("shell", tmp_path)
    assert "warning" not in capfd.readouterr().err
    assert run_path_workflow("FilePath", "--inputs", '{"path": "a.txt"}') == 0
    assert capfd.readouterr() == ("out: shell\n", "")


@pytest.mark.parametrize("arguments", [("--inputs", '{"path": "a.txt"}'), ("--map", "rows.csv")])
def test_text_input_that_names_a_file_in_both_directories_warns(capfd, tmp_path, arguments):
    assert run_path_workflow("String", *arguments) == 0
    assert f"the input 'a.txt' is {tmp_path / 'notebooks/a.txt'}, not" in capfd.readouterr().err


def test_syntax_error_in_a_required_function_names_the_cell(capfd):
    assert "a.ipynb, cell 3 has a syntax error in line 2" in run_function(capfd, "@nt.node\ndef f(: pass")["error"]


def test_export_carries_the_functions_of_a_notebook(capfd):
    run_function(capfd, "K = 7\n@nt.node\ndef f(): return K")
    assert main(["export", "a.json", "--nodes", "notebooks/a.ipynb", "--output", "program.py"]) == 0
    assert run_workflow("a.json", "--nodes", "program.py") == {"out": 7}


def test_agent_can_use_a_function_that_the_workflow_does_not_name(model):
    nt.profiles.save("mine", model.profile)
    write_notebook("a.ipynb", HEADER, "@nt.node\ndef f() -> int: return 7")
    model.replies += [edit({"op": "add", "id": "f", "type": "python.f"}), "Done."]
    arguments = ["--nodes", "a.ipynb", "--profile", "work", "--profile", "work=mine"]
    assert main(["agent", str(write("a.json", document([]))), "Add f", *arguments]) == 0
    assert nt.Workflow.open("a.json").run()["f"] == 7


def write_model_workflow(**ref):
    return str(write("a.json", document([node("ask", AGENT, prompt="Hello", model={"type": "language_model", **ref})])))


@pytest.mark.parametrize("ref", [{}, {"provider": "anthropic", "id": "their-model"}])
@pytest.mark.parametrize(("other", "expected_model"), [("mine", None), ("mine/small", "small")])
def test_mapped_profile_answers_in_place_of_a_saved_one(model, ref, other, expected_model):
    with ScriptedModel() as replaced:
        nt.profiles.save("work", replaced.profile)
        nt.profiles.save("mine", model.profile)
        model.replies.append("Hi")
        assert main(["run", write_model_workflow(profile="work", **ref), "--profile", f"work={other}"]) == 0
        assert [request["model"] for request in model.requests] == [expected_model or model.profile.model]
        assert (replaced.requests, nt.profiles["work"].name) == ([], "work")


def test_mapped_profile_reaches_a_function(model):
    nt.profiles.save("mine", model.profile)
    model.replies.append("Hi")
    create_file("nodes.py", f"{HEADER}\n@nt.node\ndef f(): return nt.complete('work', 'Hello').text")
    write("a.json", document([node("f", "python.f")]))
    assert run_workflow("a.json", "--nodes", "nodes.py", "--profile", "work=mine") == {"f": "Hi"}


@pytest.mark.parametrize("command", ["run", "validate"])
def test_mapping_of_a_name_that_cannot_match_is_refused(model, capfd, command):
    nt.profiles.save("work", model.profile)
    assert main([command, write_model_workflow(profile="work"), "--profile", "wrok=work"]) == 1
    assert "'wrok', which is neither a saved profile nor named by the workflow" in "".join(capfd.readouterr())
    assert model.requests == []


@pytest.mark.parametrize(("name", "expected_count"), [("wrok", 1), ("work", 0)])
def test_mapping_that_no_function_used_warns(model, capfd, name, expected_count):
    nt.profiles.save("mine", model.profile)
    model.replies.append("Hi")
    function = define_function("nt.complete('work', 'Hello').text")
    warnings = run_function(capfd, function, arguments=["--profile", f"{name}=mine"]).get("warnings", [])
    assert [f"--profile {name}=mine matched nothing" in warning for warning in warnings] == [True] * expected_count


@pytest.mark.parametrize(("name", "expected_status"), [("wrok", 1), ("work", 0)])
def test_mapping_is_checked_against_the_inputs(model, capfd, name, expected_status):
    nt.profiles.save("mine", model.profile)
    model.replies.append("Hi")
    nodes = [node("m", "nodetool.input.LanguageModelInput", name="m"), node("ask", AGENT, prompt="Hello")]
    path = str(write("a.json", document(nodes, [edge("m.output", "ask.model")])))
    assert main(["run", path, "--inputs", '{"m": "work"}', "--profile", f"{name}=mine"]) == expected_status
    assert ("--profile" in capfd.readouterr().err) == bool(expected_status)


def test_mapping_that_the_workflow_names_does_not_warn_if_its_node_never_runs(model, capfd):
    nt.profiles.save("mine", model.profile)
    assert main(["run", write_model_workflow(profile="work"), "--profile", "work=mine", "--map", "absent.csv"]) == 1
    assert "matched nothing" not in capfd.readouterr().err


def test_validate_warns_of_a_missing_profile_until_it_is_mapped(model, capfd):
    nt.profiles.save("mine", model.profile)
    path = write_model_workflow(profile="work")
    assert main(["validate", path, "--json"]) == 0
    (warning,) = json.loads(capfd.readouterr().out)["warnings"]
    assert (warning["code"], warning["node"], warning["port"]) == ("missing_profile", "ask", "model")
    assert (main(["validate", path, "--profile", "work=mine"]), capfd.readouterr().out) == (0, "No problems.\n")


def test_validate_warns_of_a_provider_that_has_no_profile():
    wf = nt.Workflow.open(write_model_workflow(provider="openai", id="gpt"))
    assert [(problem.code, "No profile is for openai" in problem.message) for problem in wf.validate()] == [
        ("missing_profile", True)
    ]


@pytest.mark.parametrize(
    "command", [["run", "a.json"], ["jsscript", "run", "a"], ["jsscript", "test", "a"], ["evaluate"]]
)
def test_mapping_to_a_missing_profile_fails_before_anything_runs(capfd, command):
    assert main([*command, "--profile", "work=absent"]) == 1
    assert "There is no profile 'absent'" in capfd.readouterr().err
    with pytest.raises(SystemExit, match="2"):
        main([*command, "--profile", "work="])
