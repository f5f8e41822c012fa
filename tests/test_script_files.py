"""Scripts as text files: outside edits, renames, invalid files, kills and migration."""

import codecs
import json
import os
import random
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import pytest

import nodetool_jupyter as nt
from nodetool_jupyter.core import database
from nodetool_jupyter.scripts import directory, history, migration, store
from nodetool_jupyter.scripts.staging import StagedStore
from nodetool_jupyter.scripts.store import ScriptStore

from .support import script

CODE = "const factor = 2;\nawait output('out', inputs.n * factor);"
CONFLICT = "<<<<<<< HEAD\nconst a = 1;\n=======\nconst a = 2;\n>>>>>>> other\n"
CODE_PATH, MANIFEST_PATH = Path("scripts/double.js"), Path("scripts/double.script.json")
DATABASE_PATH = Path(".nodetool/script-history.db")
VERSION_1_PATH = Path(".nodetool/scripts.db")


@pytest.fixture
def double():
    return script(CODE, ["n"], future=[1]).save("double")


def replace_text(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def list_names():
    return [row["name"] for row in nt.jsscripts.list()]


def read_script_files():
    return {path: path.read_bytes() for path in Path("scripts").rglob("*") if path.is_file()}


def transfer_files(operation, old_stem, new_stem):
    for suffix in (".js", ".script.json"):
        operation(f"scripts/{old_stem}{suffix}", f"scripts/{new_stem}{suffix}")


def test_files_hold_the_whole_document_and_nothing_of_the_history(double):
    first_files, document = read_script_files(), double.to_dict()
    assert (set(first_files), CODE_PATH.read_text()) == ({CODE_PATH, MANIFEST_PATH}, CODE + "\n")
    double.edit({"old": "2", "new": "3"})
    assert MANIFEST_PATH.read_bytes() == first_files[MANIFEST_PATH]
    double.restore(1)
    DATABASE_PATH.unlink()
    assert (nt.jsscripts[double.id].to_dict(), double.version, read_script_files()) == (document, 1, first_files)


def test_outside_edit_becomes_a_version_and_conflicts_with_an_older_save(double):
    replace_text(CODE_PATH, "2", "3")
    assert double(n=1) == {"out": 3}
    replace_text(MANIFEST_PATH, '"future"', '"description": "Thrice", "future"')
    assert [(row["version"], row["author"]) for row in double.versions()][1:] == [
        (2, "a change on disk"),
        (1, "Python"),
    ]
    assert (double.version, double.document.description) == (3, "Thrice")
    with pytest.raises(nt.ScriptConflictError, match="now version 3"):
        double.save(code=CODE)
    assert double.reload().save(code=CODE).version == 4


def test_outside_edit_during_a_save_is_not_overwritten(double, monkeypatch):
    append_version = history.append_version

    def edit_and_append(*arguments, **options):
        replace_text(CODE_PATH, "2", "7")
        return append_version(*arguments, **options)

    with monkeypatch.context() as patch:
        patch.setattr(history, "append_version", edit_and_append)
        with pytest.raises(nt.ScriptConflictError, match="during the save"):
            double.edit({"old": "2", "new": "3"})
    assert double(n=1) == {"out": 7}


@pytest.mark.parametrize("ending", ["", "\n", "\n    "])
@pytest.mark.parametrize(
    "convert",
    [
        lambda content: codecs.BOM_UTF8 + content.replace(b"\n", b"\r\n"),
        lambda content: content + b"\n",
        bytes.rstrip,
        lambda content: content.decode().encode("utf-16"),
    ],
)
def test_editor_conventions_change_no_version_grant_or_link(wf, monkeypatch, convert, ending):
    monkeypatch.setenv("TOKEN", "abc")
    code = f"const token = await getSecret('TOKEN');\nawait output('out', token.length){ending}"
    reader = script(code, secrets=["TOKEN"]).save("reader")
    reader.grant(secrets="TOKEN")
    wf.add(reader, "js")
    graph = wf.to_dict()
    for path, content in read_script_files().items():
        path.write_bytes(convert(content))
    converted_code = Path("scripts/reader.js").read_bytes()
    for _ in ("with history", "without history"):
        assert (reader.code, reader.version, reader(), wf.run()["js"], wf.to_dict()) == (code, 1, {"out": 3}, 3, graph)
        DATABASE_PATH.unlink()
    reader.reload().save(description="changed")
    assert Path("scripts/reader.js").read_bytes() == converted_code


@pytest.mark.parametrize("has_history", [True, False])
@pytest.mark.parametrize(
    ("path", "content", "message"),
    [
        (CODE_PATH, f"// first\n{CONFLICT}".encode(), "double.js, line 2: .*merge conflict"),
        (CODE_PATH, b"1;\n// caf\xe9", "double.js, line 2: .*not UTF-8"),
        (MANIFEST_PATH, f"{{\n\n{CONFLICT}}}".encode(), "double.script.json, line 3: .*merge conflict"),
        (MANIFEST_PATH, b'{\n"a": 1\n"b": 2}', "double.script.json, line 3: Invalid JSON"),
        (MANIFEST_PATH, b"", "double.script.json, line 1: Invalid JSON"),
        (MANIFEST_PATH, b'{"nodetool_jupyter": {"version": 2}}', "double.script.json: A newer"),
        (MANIFEST_PATH, b'{"nodetool_jupyter": {"version": 1, "id": "../a"}}', "double.script.json: .*id must"),
        (MANIFEST_PATH, b'{"nodetool_jupyter": {"version": 1}, "inputs": 5}', "double.script.json: inputs must"),
    ],
)
def test_invalid_file_fails_only_its_script_and_is_not_overwritten(
    double, wf, capsys, path, content, message, has_history
):
    script("await output('out', 1)").save("other")
    wf.add(double, "js", n=1)
    original = path.read_bytes()
    path.write_bytes(content)
    if not has_history:
        DATABASE_PATH.unlink()
    for action in (
        lambda: double(n=1),
        lambda: double.save(description="x"),
        lambda: script(CODE, ["n"]).save("Double"),
        lambda: nt.jsscripts.delete("double"),
        wf.run,
    ):
        with pytest.raises(nt.NodetoolError, match=f"scripts/{message}"):
            action()
    assert (nt.jsscripts["other"](), "other" in list_names(), path.read_bytes()) == ({"out": 1}, True, content)
    assert (path.name in capsys.readouterr().err, path.name in double.run().error) == (True, True)
    path.write_bytes(original)
    assert (double.version, wf.run()["js"]) == (1, 2)


def test_code_with_conflict_markers_is_not_saved():
    with pytest.raises(nt.ScriptError, match="line 2 of its code is a merge conflict marker"):
        script(f"await output('out', `\n{CONFLICT}`)").save("markers")


def test_every_name_gets_a_distinct_portable_file_name():
    names = ["a b", "a/b", "a-b", "a.b", "../a", "CON", "nul.txt", ".hidden", "a.", "-r", "日本", "é", "e\u0301", "?"]
    names += ["x" * 200, "x" * 199, "語" * 200, "a.script", "Straße"]
    for index, name in enumerate(names):
        script(f"await output('out', {index})").save(name)
    stems = [path.name.removesuffix(".js") for path in Path("scripts").glob("*.js")]
    assert len({stem.casefold() for stem in stems}) == len(names) == len(read_script_files()) / 2
    assert all(stem.isascii() and stem.replace("-", "").isalnum() and stem[0] != "-" for stem in stems)
    assert max(map(len, stems)) <= 80
    assert "con" not in map(str.casefold, stems)
    DATABASE_PATH.unlink()
    assert [nt.jsscripts[name].code for name in names] == [f"await output('out', {n})" for n in range(len(names))]


def test_unrelated_files_are_ignored_and_never_changed():
    Path("scripts/tools.js").mkdir(parents=True)
    contents = {"Build.js": CONFLICT, "deploy.sh": "", "a.js": "1", "a.script.json": "{}", "b.script.json": "{"}
    for name, text in contents.items():
        Path("scripts", name).write_text(text)
    before = read_script_files()
    assert (list_names(), ScriptStore().list_file_errors()) == ([], [])
    names = ["a", "b", "build", "tools"]
    for name in names:
        script("await output('out', 1)").save(name).edit({"old": "1", "new": "2"})
    DATABASE_PATH.unlink()
    assert (list_names(), Path("scripts/build.js").exists()) == (names, False)
    for name in names:
        nt.jsscripts.delete(name)
    assert read_script_files() == before


def test_symbolic_link_is_not_read_as_code(double):
    Path("private.txt").write_text("private")
    CODE_PATH.unlink()
    CODE_PATH.symlink_to(Path("private.txt").resolve())
    assert ("double" in nt.jsscripts, len(nt.jsscripts.versions("double"))) == (False, 1)


def test_renamed_files_keep_the_id_and_history_and_a_copy_is_a_new_script(double):
    double.edit({"old": "2", "new": "3"})
    transfer_files(shutil.copy, "double", "a_copy")
    DATABASE_PATH.rename("kept.db")
    copy_id = nt.jsscripts["a_copy"].id
    assert nt.jsscripts["double"].id == double.id != copy_id
    Path("kept.db").replace(DATABASE_PATH)
    transfer_files(os.rename, "double", "times three")
    assert (double.name, len(double.versions()), list_names()) == ("times three", 2, ["a_copy", "times three"])
    double.save("triple")
    assert sorted(path.name for path in Path("scripts").glob("*.js")) == ["a_copy.js", "triple.js"]
    assert (script("", outputs=[]).save("double").id != double.id, nt.jsscripts["a_copy"].id) == (True, copy_id)


def test_handwritten_files_are_a_script():
    Path("scripts").mkdir()
    Path("scripts/one.js").write_text("await output('out', 1)\n")
    Path("scripts/one.script.json").write_text('{"nodetool_jupyter": {"version": 1}, "outputs": [{"name": "out"}]}')
    assert nt.jsscripts["one"]() == {"out": 1}


@pytest.mark.parametrize(
    "delete", [CODE_PATH.unlink, lambda: shutil.rmtree("scripts"), lambda: nt.jsscripts.delete("double")]
)
def test_deleted_script_keeps_its_history_and_can_be_restored(double, delete):
    double.edit({"old": "2", "new": "3"})
    files = read_script_files()
    delete()
    with pytest.raises(nt.ScriptError, match=r'restore\("double", 2\)'):
        nt.jsscripts["double"]
    assert (list_names(), nt.jsscripts.get("double", 1).code, CODE_PATH.exists()) == ([], CODE, False)
    assert (nt.jsscripts.restore("double", 2).version, read_script_files()) == (3, files)


def test_deleting_every_version_of_a_deleted_script_erases_it(double, capsys):
    nt.jsscripts.delete("double")
    assert "kept as version 1" in capsys.readouterr().out
    double.delete_version(1)
    with pytest.raises(nt.ScriptError, match="There are no scripts"):
        nt.jsscripts.versions("double")


@pytest.mark.parametrize(("write_count", "factor", "description"), [(1, 2, ""), (2, 2, "new"), (3, 3, "new")])
def test_kill_during_a_save_loses_no_version_and_leaves_no_temporary_file(double, write_count, factor, description):
    program = f"""
import os, pathlib, nodetool_jupyter as nt
from nodetool_jupyter.scripts import directory
calls = []
def exit_before(function):
    def call(*arguments):
        calls.append(1)
        return os._exit(9) if len(calls) == {write_count} else function(*arguments)
    return call
pathlib.Path.replace = exit_before(pathlib.Path.replace)
directory.ScriptDirectory.read_stamp = exit_before(directory.ScriptDirectory.read_stamp)
nt.jsscripts["double"].save(code={CODE.replace("2", "3")!r}, description="new")
"""
    assert subprocess.run([sys.executable, "-c", program]).returncode == 9
    assert (double(n=1), double.document.description) == ({"out": factor}, description)
    double.reload().save(description="last")
    assert (nt.jsscripts.get("double", 1).code, set(read_script_files())) == (CODE, {CODE_PATH, MANIFEST_PATH})


def test_failed_write_restores_the_other_file(double, monkeypatch):
    files, write_atomically = read_script_files(), directory.write_atomically

    def fail_for_code(path, content):
        if path.suffix == ".js":
            raise OSError(28, "No space left on device")
        write_atomically(path, content)

    monkeypatch.setattr(directory, "write_atomically", fail_for_code)
    with pytest.raises(nt.ScriptError, match="No space left"):
        double.save(code=CODE + " 1", description="new")
    assert (double.version, read_script_files()) == (1, files)


def test_read_only_project_runs_its_files(double, monkeypatch):
    for module in (database, store):
        monkeypatch.setattr(module, "is_read_only", lambda path: True)
    content = DATABASE_PATH.read_bytes()
    replace_text(CODE_PATH, "2", "3")
    assert (double(n=1), DATABASE_PATH.read_bytes()) == ({"out": 3}, content)
    DATABASE_PATH.unlink()
    assert (double(n=1), DATABASE_PATH.exists()) == ({"out": 3}, False)


def test_reading_one_script_reads_no_other_file(double, monkeypatch):
    for name in "abc":
        script("", outputs=[]).save(name)
    read_stems, read_files = [], directory.ScriptDirectory.read_files
    monkeypatch.setattr(
        directory.ScriptDirectory, "read_files", lambda self, stem: read_stems.append(stem) or read_files(self, stem)
    )
    replace_text(CODE_PATH, "2", "3")
    assert (double(n=1), len(list_names()), "x" in nt.jsscripts, set(read_stems)) == ({"out": 3}, 4, False, {"double"})


def test_script_from_a_file_needs_its_own_grant_when_another_calls_it(monkeypatch):
    monkeypatch.setenv("TOKEN", "abc")
    child = script("await output('out', await nodetool.secrets.list())", secrets=["TOKEN"]).save("child")
    calling = "import tools from '@nodetool-ai/sandbox-nodetool/js-scripts';"
    calling += "await output('out', (await tools.run_js_script({name: 'child'})).outputs.out)"
    parent = script(calling, secrets=["TOKEN"])
    parent.grant(secrets="TOKEN")
    assert parent() == {"out": ["TOKEN"]}
    replace_text(Path("scripts/child.js"), "await output", "1; await output")
    assert parent() == {"out": []}
    child.grant(secrets="TOKEN")
    assert parent() == {"out": ["TOKEN"]}


def test_staged_store_writes_no_file_and_keeps_a_backup_made_meanwhile(double, tmp_path, monkeypatch):
    (tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temporary"))
    staged, files = StagedStore(real := ScriptStore()), read_script_files()
    staged.update(base := staged.get("double"), base.document.with_fields(code="// staged"), "the agent")
    assert (list(Path("temporary").iterdir()), read_script_files()) == ([], files)
    real.back_up(base.id, "", base.document.with_fields(code="// backup"), "a node", "")
    (changes := staged.changes()).apply()
    assert [(one.version, one.document.code) for one in real.history("double")] == [
        (3, "// staged"),
        (1, CODE),
        (2, "// backup"),
    ]
    assert (changes.travel(back=True), read_script_files()) == (None, files)
    assert [(one.version, one.is_backup) for one in real.history("double")] == [(1, False), (3, True), (2, True)]


def write_version_1_database(name, *versions):
    VERSION_1_PATH.parent.mkdir(exist_ok=True)
    id = next(history.generate_ids(name))
    with closing(sqlite3.connect(VERSION_1_PATH, autocommit=True)) as db:
        for statement in (*migration.VERSION_1_DATABASE.tables, "PRAGMA user_version = 1"):
            db.execute(statement)
        db.execute("INSERT INTO scripts VALUES (?, ?, ?, ?)", (id, name, name.casefold(), len(versions)))
        for number, (code, author) in enumerate(versions, 1):
            row = id, number, json.dumps(script(code, ["n"]).to_dict()), f"2026-01-0{number}T00:00:00+00:00", author
            db.execute("INSERT INTO versions VALUES (?, ?, ?, ?, ?, 'label')", row)


def test_version_1_store_migrates_with_exact_code_authors_and_labels():
    crlf_code = CODE.replace("\n", "\r\n") + "\r\n"
    write_version_1_database("double", ("// old", "a cell in a.ipynb"), (crlf_code, "code in the sandbox"))
    assert [(row["author"], row["label"], row["updated_at"][:10]) for row in nt.jsscripts.versions("double")] == [
        ("code in the sandbox", "label", "2026-01-02"),
        ("a cell in a.ipynb", "label", "2026-01-01"),
    ]
    assert CODE_PATH.read_text() == CODE + "\n"
    CODE_PATH.write_text(CODE)
    assert (nt.jsscripts["double"].code, nt.jsscripts["double"].version) == (crlf_code, 2)


def test_version_1_store_does_not_overwrite_files_that_a_colleague_committed(double):
    DATABASE_PATH.unlink()
    files = read_script_files()
    write_version_1_database("double", ("// older", "Python"))
    assert (double.code, nt.jsscripts.get("double", 1).code, read_script_files()) == (CODE, "// older", files)


def test_version_1_store_is_read_while_its_files_cannot_be_written():
    Path("scripts").write_text("a file of the user's")
    write_version_1_database("double", (CODE, "Python"))
    assert nt.jsscripts["double"](n=1) == {"out": 2}
    Path("scripts").unlink()
    assert (list_names(), CODE_PATH.exists()) == (["double"], True)


@pytest.mark.parametrize("seed", range(8))
def test_random_operations_keep_the_current_code_and_all_history(seed):
    generator, stores = random.Random(seed), [ScriptStore(), ScriptStore()]
    current, ids, acknowledged = {}, {}, set()
    for step in range(70):
        scripts, code = generator.choice(stores), f"// {step}"
        name, other = generator.sample("abcde", 2)
        actions = ["save", "edit", "edit", "rename", "move", "delete", "unlink", "back up", "lose database"]
        action = generator.choice(actions) if name in current else "create"
        document = script(code).document
        if action in ("create", "save"):
            base = name in current and scripts.get(name)
            saved = scripts.update(base, document, "Python") if base else scripts.create(name, document, "Python")
            current[name], ids[name] = code, saved.id
            acknowledged.add((saved.id, code))
        elif action == "edit":
            Path(f"scripts/{name}.js").write_bytes(generator.choice([b"%b", b"\xef\xbb\xbf%b\r\n"]) % code.encode())
            current[name] = code
        elif action in ("rename", "move") and other not in current:
            if action == "rename":
                scripts.update(base := scripts.get(name), base.document, "Python", name=other)
            else:
                transfer_files(os.replace, name, other)
            current[other], ids[other] = current.pop(name), ids.pop(name)
        elif action == "delete":
            acknowledged.add((scripts.delete(name).id, current.pop(name)))
        elif action == "unlink":
            for path in Path("scripts").glob(f"{name}.*"):
                path.unlink()
            del current[name]
        elif action == "back up":
            acknowledged.add((scripts.back_up(ids[name], "unused", document, "a node", "").id, code))
        elif action == "lose database":
            DATABASE_PATH.unlink(missing_ok=True)
            acknowledged.clear()
        # Most steps are not followed by a read, so that outside changes accumulate.
        if generator.random() < 0.3 or step == 69:
            for name in generator.sample(sorted(current), len(current)):
                assert scripts.get(generator.choice([name, ids[name]])).document.code == current[name]
                acknowledged.add((ids[name], current[name]))
            assert {one.name: one.id for one in scripts.all()} == {name: ids[name] for name in current}
            assert len(read_script_files()) == 2 * len(current)
            for id, code in acknowledged:
                assert code in [version.document.code for version in scripts.history(id)]
