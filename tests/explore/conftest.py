import re
import shutil
from pathlib import Path
from textwrap import dedent

import pytest

ROOT = Path(__file__).parents[2]
PRINTED = re.compile(r"to paste beside this one:\n\n(.*?)\n(?=[-_=]{3,} )", re.DOTALL)


@pytest.fixture
def run(own_cache, pytester):
    """pytest, in a project that has the contracts with planted bugs."""
    shutil.copytree(ROOT / "benchmarks/planted/contracts", pytester.path / "contracts")
    shutil.copy(ROOT / "tests/ton/explore/shop.tolk", pytester.path / "contracts")
    pytester.makeini("[pytest]")

    def run(text=None, *args):
        if text is not None:
            (pytester.path / "test_it.py").write_text(dedent(text), "utf-8")
        return pytester.runpytest_subprocess("--tb=short", *args)

    return run


@pytest.fixture
def paste(run, pytester):
    """Runs failing tests, then each one that they print. Those must fail in the same words."""

    def errors(result):
        found = re.findall(r"^_+ \S+ _+\n.*?^E +(.*?)$", result.stdout.str(), re.DOTALL | re.M)
        return [line.removeprefix("AssertionError: ") for line in found]

    def paste(text, count):
        first = run(text, "--fuzz-seed=1")
        first.assert_outcomes(failed=count)
        printed = PRINTED.findall(first.stdout.str())
        assert len(printed) == count
        shutil.rmtree(pytester.path / ".chainjig", ignore_errors=True)
        # A method goes back into its class, which the text has last.
        ordered = sorted(printed, key=lambda test: not test.startswith(" "))
        second = run(dedent(text) + "\n" + "\n".join(ordered), "-k", "_failure")
        second.assert_outcomes(failed=count, deselected=count)
        assert sorted(errors(first)) == sorted(errors(second))
        return printed

    return paste
