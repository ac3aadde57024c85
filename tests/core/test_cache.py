import subprocess
import sys

import pytest

from chainjig.core.cache import cached, cached_json, digest

WORKER = """
import time
from chainjig.core.cache import cached

def build():
    print("built")
    time.sleep(0.5)
    return b"content"

print(cached("kind/entry", build).decode())
"""


def test_an_entry_is_built_once_and_is_private(cache):
    assert [cached("kind/entry", lambda word=word: word) for word in (b"a", b"b")] == [b"a", b"a"]
    paths = cache, cache / "kind", cache / "kind/entry"
    assert [path.stat().st_mode & 0o077 for path in paths] == [0, 0, 0]


@pytest.mark.parametrize(
    "damage",
    [lambda b: b"", lambda b: b[:-1], lambda b: bytes(len(b)), lambda b: b"X" + b[1:]],
    ids=["empty", "cut", "zeroed", "changed"],
)
def test_a_damaged_entry_is_rebuilt(cache, damage):
    cached("entry", lambda: b"old content")
    (cache / "entry").write_bytes(damage((cache / "entry").read_bytes()))
    assert cached("entry", lambda: b"new") == b"new"
    assert cached("entry", lambda: b"newer") == b"new"


def test_an_entry_that_is_out_of_date_is_rebuilt():
    cached_json("entry", lambda: {"n": 1})
    assert cached_json("entry", lambda: {"n": 2}, is_current=lambda e: e["n"] == 1) == {"n": 1}
    assert cached_json("entry", lambda: {"n": 2}, is_current=lambda e: e["n"] == 2) == {"n": 2}


def test_an_interrupted_build_leaves_no_entry_and_no_lock_held():
    def build():
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cached("entry", build)
    assert cached("entry", lambda: b"whole") == b"whole"


def test_parallel_processes_build_an_entry_once():
    command = [sys.executable, "-c", WORKER]
    workers = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for _ in range(3)]
    outputs = sorted(worker.communicate()[0] for worker in workers)
    assert outputs == ["built\ncontent\n", "content\n", "content\n"]


def test_a_cache_that_cannot_be_written_is_named_once_and_stops_nothing(cache, monkeypatch, capsys):
    monkeypatch.setattr("chainjig.core.cache.UNSAVED", {})
    cache.write_text("a file")
    assert [cached("kind/entry", lambda word=word: word) for word in (b"a", b"b")] == [b"a", b"a"]
    assert cached("other", lambda: b"c") == b"c"
    (line,) = capsys.readouterr().err.splitlines()
    assert "my cache: Not a directory" in line


def test_a_writer_that_is_killed_leaves_no_entry_and_no_lock_held():
    script = (
        "import os, pathlib; from chainjig.core.cache import cached\n"
        "pathlib.Path.replace = lambda *paths: os.kill(os.getpid(), 9)\n"
        "cached('entry', lambda: b'lost')"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == -9
    assert cached("entry", lambda: b"whole") == b"whole"


def test_a_key_tells_where_its_parts_end():
    assert len({digest(b"ab", b"c"), digest(b"a", b"bc"), digest(b"abc"), digest("abc")}) == 4
