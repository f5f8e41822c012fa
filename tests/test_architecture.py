import ast
import subprocess
import sys

import nodetool_jupyter as nt

from .support import ROOT

PACKAGE = ROOT / "nodetool_jupyter"
ROWS = [
    {"core"},
    {"graph", "media"},
    {"sandbox", "providers"},
    {"scripts"},
    {"engine"},
    {"nodes"},
    {"agent", "export"},
    {"widgets"},
    {"api"},
    {"evaluation"},
    {"magics", "cli"},
]


def imported_packages(path):
    for statement in ast.walk(ast.parse(path.read_text())):
        if isinstance(statement, ast.ImportFrom):
            assert not (statement.module or "").startswith("nodetool_jupyter"), f"{path} imports absolutely"
            if statement.level == len(path.relative_to(PACKAGE).parts):
                yield statement.module.partition(".")[0]


def test_a_package_imports_only_from_rows_below_its_own():
    row_of = {package: index for index, row in enumerate(ROWS) for package in row}
    homes = {path: path.relative_to(PACKAGE).parts[0] for path in PACKAGE.glob("*/**/*.py")}
    assert set(homes.values()) == row_of.keys()
    for path, home in homes.items():
        for package in imported_packages(path):
            assert row_of[package] < row_of[home], f"{path} imports {package}"


def test_the_export_list_is_what_is_public():
    assert sorted(nt._HOMES) == sorted(nt.__all__)
    assert all(getattr(nt, name) is not None for name in nt.__all__)


def test_a_headless_run_loads_no_heavy_library():
    code = (
        "import sys, nodetool_jupyter as nt; wf = nt.Workflow(); wf.add('nodetool.constant.String'); wf.run();"
        "print({'ipywidgets', 'httpx', 'pandas', 'jsonschema_rs', 'yaml', '_quickjs', 'PIL', 'numpy'} & {*sys.modules})"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "set()\n"
