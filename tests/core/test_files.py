import json
import ntpath
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from chainjig import ChainjigError, InputError
from chainjig.core import files
from chainjig.core.files import (
    LaterFormatError,
    lock,
    read_text,
    read_versioned_json,
    relative_path,
    write_atomically,
    write_together,
)

KILLED = """
import os, sys
from pathlib import Path
from chainjig.core import files

if sys.argv[1] == "apart":
    files._can_rename = lambda *folders: False

def audit(event, args):
    if event == "os.rename" and str(args[1]).endswith("kept.json"):
        os.kill(os.getpid(), 9)

sys.addaudithook(audit)
files.write_atomically(Path("stored/kept.json"), b"new")
"""


@pytest.fixture(params=["together", "apart"])
def disks(request, project, tmp_path_factory, monkeypatch):
    """Whether the cache and the project are on one disk."""
    monkeypatch.setenv("CHAINJIG_CACHE", str(tmp_path_factory.mktemp("cache")))
    if request.param == "apart":
        monkeypatch.setattr(files, "_can_rename", lambda *folders: False)
    return request.param


def names_in(folder):
    return sorted(path.name for path in folder.rglob("*"))


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
def test_a_killed_write_leaves_the_old_file_and_nothing_to_commit(disks, project):
    kept = project("stored/kept.json", "old")
    assert subprocess.run([sys.executable, "-c", KILLED, disks]).returncode == -signal.SIGKILL
    subprocess.run(["git", "init", "--quiet"], check=True)
    untracked = subprocess.check_output(["git", "ls-files", "--others", "--exclude-standard"])
    assert (kept.read_text(), untracked) == ("old", b"stored/kept.json\n")

    write_atomically(kept.with_name("other.json"), b"")
    assert names_in(kept.parent) == ["kept.json", "other.json"]


def test_writers_at_the_same_time_lose_nothing(disks, project):
    path = project("stored/count", "0")

    def add_one(number):
        write_atomically(path.with_name(f"own{number}"), b"")
        with lock(path):
            write_atomically(path, b"%d" % (int(path.read_text()) + 1))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add_one, range(20)))
    assert (path.read_text(), len(names_in(path.parent))) == ("20", 21)


def test_no_file_is_replaced_unless_all_can_be(disks, project):
    first, blocker = project("a/first", "old"), project("b", "a file")
    with pytest.raises(ChainjigError, match=r"Cannot write b.second: "):
        write_together({first: b"new", blocker / "second": b"new"})
    assert (first.read_text(), names_in(first.parent)) == ("old", ["first"])


def test_a_link_stays_a_link(disks, project):
    target = project("shared/costs.json", "old")
    (link := target.parent.parent / "costs.json").symlink_to(target)
    write_atomically(link, b"new")
    assert (link.is_symlink(), target.read_text()) == (True, "new")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{\n<<<<<<< HEAD\n"format": 1}', "it has a merge conflict"),
        ('<<<<<<< HEAD\n{"format": 1}', "it has a merge conflict"),
        pytest.param("[" * 200_000, "Cannot read stored.json as JSON", id="deep"),
        ('{"format": 1, "a": 1, "a": 2}', "'a' is there twice"),
        ('{"format": "1"}', "must be a whole number such as 2, not '1'"),
        ('{"format": 0}', "must be a whole number such as 2, not 0"),
        ("{}", 'has no "format" number'),
        ("[]", "must hold a JSON object"),
        ("", "Expecting value"),
    ],
)
def test_a_damaged_file_is_named_with_its_fault_and_the_remedy(project, text, message):
    with pytest.raises(InputError, match=f"{message}.*Mend it\\.$") as caught:
        read_versioned_json(project("stored.json", text), 2, "Mend it.")
    assert not isinstance(caught.value, LaterFormatError)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_earlier_formats_open_and_a_later_one_does_not(project, encoding):
    def read(version):
        text = json.dumps({"format": version, "é": 1}, ensure_ascii=False)
        return read_versioned_json(project("stored.json", text.encode(encoding)), 2, "")

    assert [read(1), read(2)] == [{"format": 1, "é": 1}, {"format": 2, "é": 1}]
    with pytest.raises(LaterFormatError, match=r"has format 3.*Upgrade chainjig"):
        read(3)


def test_text_is_utf8_with_or_without_a_mark(project):
    assert read_text(project("a", "é\r\n".encode("utf-8-sig"))) == "é\n"
    with pytest.raises(InputError, match="a:2 is not UTF-8"):
        read_text(project("a", "\né".encode("latin-1")))


def test_a_path_on_another_windows_drive_stays_whole(monkeypatch):
    monkeypatch.setattr(files, "os", SimpleNamespace(path=ntpath, sep="\\"))
    assert relative_path(r"C:\app\tests\a.py", r"C:\app") == "tests/a.py"
    assert relative_path(r"D:\tests\a.py", r"C:\app") == "D:/tests/a.py"


def test_a_lock_admits_one_thread_at_a_time_and_leaves_no_file(tmp_path, monkeypatch):
    monkeypatch.setattr(files.tempfile, "tempdir", str(tmp_path))
    inside = []

    def enter(number):
        with lock(tmp_path / "shared"):
            inside.append(number)
            # Listing a folder lets the other threads run.
            assert len(list(tmp_path.iterdir())) == 1
            assert inside == [number]
            inside.clear()

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(enter, range(400)))
    with pytest.raises(KeyError), lock(tmp_path / "other"):
        raise KeyError
    assert list(tmp_path.iterdir()) == []
