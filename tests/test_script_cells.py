"""Run All is idempotent, and an unchanged cell reverts nothing: in other kernels, in clones and after a migration."""

import json
import os
import re
import shutil
from pathlib import Path

import pytest

import nodetool_jupyter as nt

from .test_script_files import VERSION_1_PATH, list_names, read_script_files, transfer_files, write_version_1_database
from .test_script_versions import CODE_PATH, DATABASE_PATH, create_code, open_workflow, run_cell, start_shell

TIMES_TEN = "scale.edit({'old': 'inputs.n', 'new': 'inputs.n * 10'})"
TWO_TO_FIVE = "scale.edit({'old': '* 2', 'new': '* 5'})"
SAVE_SEVEN = f"scale.save(code={create_code(7)!r})"


def run_all(*python_cells, factor=2):
    """Run the script's cell and `python_cells` in a new shell, and return the script's output for n=1."""
    shell = start_shell()
    shell.user_ns["nt"] = nt
    scale = run_cell(shell, factor)
    for cell in python_cells:
        shell.run_cell(cell).raise_error()
    return scale(n=1)["out"]


@pytest.mark.parametrize("has_history", [True, False])
@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ([TWO_TO_FIVE], 5),
        ([TIMES_TEN], 20),
        ([TIMES_TEN, TIMES_TEN], 200),
        ([SAVE_SEVEN, TIMES_TEN], 70),
        ([TIMES_TEN.replace("scale", "nt.jsscripts['scale']")], 20),
        (["scale.save(code=scale.code.replace('inputs.n', 'inputs.n * 3'))", TIMES_TEN], 60),
        (["scale.save('renamed')", TIMES_TEN], 20),
    ],
)
def test_run_all_with_python_edits_is_idempotent(cells, expected, has_history):
    assert run_all(*cells) == expected
    files = read_script_files()
    if not has_history:
        DATABASE_PATH.unlink()
    assert ([run_all(*cells), run_all(*cells)], read_script_files()) == ([expected, expected], files)


def test_edit_that_is_not_run_again_stays_and_a_replay_keeps_a_later_file_edit():
    assert [run_all(TIMES_TEN), run_all(), run_all(TWO_TO_FIVE), run_all(TWO_TO_FIVE)] == [20, 20, 50, 50]
    CODE_PATH.write_text(create_code(9))
    assert run_all(TIMES_TEN, TWO_TO_FIVE) == 9


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ([TIMES_TEN], [TIMES_TEN.replace("10", "100")], 200),
        ([TWO_TO_FIVE, TIMES_TEN], [TWO_TO_FIVE.replace("5", "6"), TIMES_TEN], 60),
        ([TWO_TO_FIVE], ["scale.edit({'old': 'n * 2', 'new': 'n * 8'})"], 8),
        ([SAVE_SEVEN, TIMES_TEN], [SAVE_SEVEN.replace("7", "8"), TIMES_TEN], 80),
    ],
)
def test_call_with_changed_arguments_applies_to_the_code_of_the_cell(before, after, expected, capsys):
    first_result = run_all(*before)
    assert [run_all(*after), run_all(*after)] == [expected, expected]
    (replaced_version,) = re.findall(r"replaced version (\d+)", capsys.readouterr().out)
    assert nt.jsscripts.get("scale", int(replaced_version))(n=1) == {"out": first_result}
    assert run_all(*before) == first_result


def test_edits_apply_again_after_a_changed_cell_or_a_restore():
    assert [run_all(TIMES_TEN), run_all(TIMES_TEN, factor=3), run_all(TIMES_TEN)] == [20, 30, 20]
    assert [run_all(TWO_TO_FIVE, "scale.restore(1)", TIMES_TEN) for _ in range(2)] == [20, 20]


def test_unchanged_cell_in_a_second_kernel_keeps_the_newer_cell_of_the_first(capsys):
    first, second = start_shell(), start_shell()
    steps = [(first, 2), (second, 2), (first, 3), (second, 2), (first, 2)]
    assert [run_cell(shell, factor)(n=1)["out"] for shell, factor in steps] == [2, 2, 3, 3, 2]
    run_cell(first, 4)
    assert "This cell replaced" not in capsys.readouterr().out
    assert (run_cell(second, 5)(n=1), "This cell replaced version 4" in capsys.readouterr().out) == ({"out": 5}, True)


def test_each_notebook_remembers_its_cell_across_restarts(monkeypatch):
    results = []
    for notebook, factor in [("a", 2), ("b", 2), ("a", 3), ("b", 2), ("a", 2)]:
        monkeypatch.setenv("JPY_SESSION_NAME", str(Path(f"{notebook}.ipynb").absolute()))
        results.append(run_all(factor=factor))
    assert results == [2, 2, 3, 3, 2]


@pytest.mark.parametrize("has_history", [True, False])
def test_cell_recognizes_its_renamed_script(has_history):
    wf = open_workflow()
    wf.add(scale := run_cell(start_shell(), 2), "js", n=1)
    CODE_PATH.write_text(create_code(12))
    transfer_files(os.replace, "scale", "multiply")
    if not has_history:
        DATABASE_PATH.unlink()
    wf.add(renamed := run_cell(shell := start_shell(), 2), "js", n=1)
    assert (wf.run()["js"], renamed.id, list_names()) == (12, scale.id, ["multiply"])
    assert (run_cell(shell, 3).name, wf.run()["js"]) == ("multiply", 3)
    # Once the cell has the new name, the old name is free.
    shell.run_cell_magic("jsscript", "multiply --in n --out out", create_code(3))
    assert (run_cell(shell, 3).id != scale.id, list_names()) == (True, ["multiply", "scale"])


def write_migration_source(*factors):
    write_version_1_database("scale", *((create_code(factor), "a cell") for factor in factors))


@pytest.mark.parametrize("cells", [[], [TWO_TO_FIVE, TIMES_TEN]])
def test_unchanged_cell_keeps_edits_from_before_the_migration(cells):
    write_migration_source(2, 5, "10 * 5")
    assert (run_all(*cells), len(nt.jsscripts.versions("scale"))) == (50, 3)
    DATABASE_PATH.unlink()
    VERSION_1_PATH.unlink()
    assert run_all(*cells) == 50


def test_changed_cell_names_the_migrated_version_that_it_replaces(capsys):
    write_migration_source(2, 5)
    assert (run_all(factor=3), "This cell replaced version 2" in capsys.readouterr().out) == (3, True)


def test_test_cell_with_no_record_keeps_a_test_that_was_added_in_the_file():
    cases = [{"name": name, "inputs": {"n": 1}} for name in "ab"]
    run_cell(shell := start_shell(), 2).save(tests=cases[:1])
    manifest_path = Path("scripts/scale.script.json")
    manifest_path.write_text(json.dumps(json.loads(manifest_path.read_text()) | {"tests": cases}))
    assert shell.run_cell_magic("jstest", "scale", "- {name: a, inputs: {n: 1}}").passed == 2


def test_checkouts_of_the_version_1_store_change_neither_history_nor_files():
    write_migration_source(2)
    content = VERSION_1_PATH.read_bytes()
    run_all(factor=3)
    versions, files = list(nt.jsscripts.versions("scale")), read_script_files()
    assert VERSION_1_PATH.read_bytes() == content
    for _ in range(2):
        shutil.move("scripts", "main_branch")
        VERSION_1_PATH.write_bytes(content)
        assert (list_names(), Path("scripts").exists()) == ([], False)
        shutil.move("main_branch", "scripts")
        VERSION_1_PATH.unlink()
        assert (list(nt.jsscripts.versions("scale")), read_script_files()) == (versions, files)


def test_tracked_version_1_store_does_not_restore_a_deleted_script_in_a_clone():
    write_migration_source(2)
    nt.jsscripts.delete("scale")
    DATABASE_PATH.unlink()
    assert (list_names(), nt.jsscripts.get("scale", 1).code) == ([], create_code(2))


def test_version_1_store_that_appears_later_only_adds_backups():
    run_all(factor=3)
    write_migration_source(2)
    assert (run_all(factor=3), nt.jsscripts.get("scale", 2).code) == (3, create_code(2))
