"""Replacing a file, and the temporary files that a kill leaves."""

import os
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from nodetool_jupyter.cli import main
from nodetool_jupyter.core import temporary_files
from nodetool_jupyter.core.storage import replacing, write_atomically
from nodetool_jupyter.media.content import Scratch

WRITER = """
import sys
from pathlib import Path
from nodetool_jupyter.core.storage import replacing
from nodetool_jupyter.media.content import Scratch

scratch = Scratch(".mp4")
with replacing(Path("data/a.csv")):
    print("writing", flush=True)
    sys.stdin.read()
"""


@pytest.fixture(autouse=True)
def scratch_directory(isolated, tmp_path, monkeypatch):
    Path("scratch").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "scratch"))
    monkeypatch.setattr(tempfile, "tempdir", None)
    monkeypatch.setattr(temporary_files, "_SCAN_INTERVAL_SECONDS", 0)


@contextmanager
def run_writer_until_killed():
    with subprocess.Popen([sys.executable, "-c", WRITER], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline() == b"writing\n"
            yield
        finally:
            process.kill()


def count_after_writing():
    write_atomically(Path("data/other.csv"), b"")
    Scratch(".mp4")
    return len(list(Path("data").glob(".a.csv.*.tmp"))), len(list(Path("scratch").iterdir()))


def test_files_of_a_killed_process_are_removed_and_those_of_a_live_one_stay():
    with run_writer_until_killed():
        assert count_after_writing() == (1, 1)
    assert count_after_writing() == (0, 0)


def test_files_of_other_programs_and_hosts_stay():
    names = [".a.csv.1234abcd.tmp", "b.tmp", ".a.csv.nt00000000-999999999-1234abcd.tmp"]
    scratch = Path("scratch/nodetool-scratch-nt00000000-999999999-a.mp4")
    for path in (*map(Path, names), scratch):
        path.touch()
    for path in (*names[:2], scratch):
        os.utime(path, (0, 0))
    write_atomically(Path("a.csv"), b"")
    Scratch(".mp4")
    assert all(path.exists() for path in (*map(Path, names), scratch))
    os.utime(names[2], (0, 0))
    write_atomically(Path("a.csv"), b"")
    assert not Path(names[2]).exists()


def test_clean_removes_abandoned_files_in_the_whole_project():
    with run_writer_until_killed():
        assert (main(["clean"]), len(list(Path("data").iterdir()))) == (0, 1)
    assert (main(["clean"]), list(Path("data").iterdir())) == (0, [])


def test_error_in_before_replace_keeps_the_old_file():
    def refuse():
        assert [partial.read_bytes() for partial in Path("data").glob(".a.*.tmp")] == [b"new"]
        raise FileExistsError

    write_atomically(path := Path("data/a"), b"old")
    with pytest.raises(FileExistsError), replacing(path, before_replace=refuse) as file:
        file.write(b"new")
    assert (list(path.parent.iterdir()), path.read_bytes()) == ([path], b"old")


def test_symbolic_link_stays_and_its_target_is_replaced():
    write_atomically(target := Path("data/target"), b"old")
    Path("link").symlink_to(target)
    write_atomically(Path("link"), b"new")
    assert (Path("link").is_symlink(), target.read_bytes()) == (True, b"new")
