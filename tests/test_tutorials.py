"""Follows each tutorial in an empty folder, and compares the output with what the page shows.

A block of code is a step if the sentence before it ends with a file's name and a colon. A `diff`
edits that file, and any other block is added to its end. A `console` block is a pytest command
and all of its output, in which `...` stands for text that the page leaves out.
"""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

TUTORIALS = Path(__file__).parent.parent / "docs/tutorials"
BLOCK = re.compile(r"(?:`([\w./]+)`:\n\n)?^```(\w+)\n(.*?)^```", re.DOTALL | re.MULTILINE)


def append(path, text):
    path.parent.mkdir(exist_ok=True)
    if path.exists():
        text = f"{path.read_text()}\n{text}"
    path.write_text(text)


def apply_diff(path, diff):
    lines = diff.splitlines(keepends=True)
    old = "".join(line[1:] for line in lines if not line.startswith("+"))
    new = "".join(line[1:] for line in lines if not line.startswith("-"))
    text = path.read_text()
    assert text.count(old) == 1, f"{path.name} should have these lines once:\n{old}"
    path.write_text(text.replace(old, new))


def without_durations(text):
    return re.sub(r" in \d+\.\d+ ?s\b( \(\d+:\d\d:\d\d\))?", " in some seconds", text)


def is_shown_by(output, shown):
    """Says whether the output is what a page shows, apart from durations and `...`."""
    pattern = ""
    for line in without_durations(shown).splitlines():
        if line == "...":
            pattern += r"(?:.*\n)*?"
        else:
            pattern += ".*".join(map(re.escape, line.split("..."))) + r" *\n"
    return re.fullmatch(pattern, without_durations(output)) is not None


def run_command(folder, block):
    prompt, shown = block.split("\n", 1)
    assert prompt.startswith("$ pytest")
    command = [sys.executable, "-m", *shlex.split(prompt.removeprefix("$ "))]
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    assert is_shown_by(result.stdout, shown), f"{prompt}\n{result.stdout}{result.stderr}"
    return result.returncode


@pytest.mark.parametrize("page", sorted(TUTORIALS.glob("*.md")), ids=lambda page: page.stem)
def test_a_tutorial_finds_its_bug_and_mends_it(page, tmp_path, own_cache, monkeypatch, request):
    if page.stem == "bittensor":
        # This stands in for the page's download.
        runtime = request.getfixturevalue("runtime_file")("subtensor")
        (tmp_path / runtime.name).symlink_to(runtime)
    monkeypatch.setenv("COLUMNS", "80")
    # A reader has no other plugin, so a tutorial must not depend on one.
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.setenv("PYTEST_PLUGINS", "chainjig.plugin")
    # On a CI server, pytest prints longer messages than it does for a reader.
    monkeypatch.delenv("CI", raising=False)
    monkeypatch.delenv("BUILD_NUMBER", raising=False)

    statuses = []
    for name, language, block in BLOCK.findall(page.read_text()):
        if language == "console":
            statuses.append(run_command(tmp_path, block))
        elif language == "diff":
            apply_diff(tmp_path / name, block)
        elif language != "sh":
            assert name, f"No file is named for this block:\n{block}"
            append(tmp_path / name, block)

    assert pytest.ExitCode.TESTS_FAILED in statuses
    assert statuses[-1] == pytest.ExitCode.OK


@pytest.mark.parametrize(
    ("shown", "expected"),
    [
        ("a = 1\nb = 2\n2 passed in 9.99s\n", True),
        ("...\n2 passed in 9.99s\n", True),
        ("a = ...\n...\n", True),
        ("a = 2\n...\n", False),
        ("a = 1\n2 passed in 0.10s\n", False),
        ("...\n3 passed in 0.10s\n", False),
    ],
)
def test_a_page_may_leave_output_out_but_not_change_it(shown, expected):
    assert is_shown_by("a = 1\nb = 2\n2 passed in 0.10s\n", shown) is expected
