"""The examples in the docs are tests of the example projects."""

import re
import shutil
from pathlib import Path

ROOT = Path(__file__).parent.parent


def examples_in(language):
    pages = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]
    pattern = rf"```{language}\n(.*?)```"
    found = [text for page in pages for text in re.findall(pattern, page.read_text(), re.DOTALL)]
    assert found
    return found


def test_every_python_example_passes(pytester):
    examples = examples_in("python")
    shutil.copytree(ROOT / "examples/genlayer/contracts", pytester.path / "contracts")
    pytester.makepyfile(**{f"test_{number}": text for number, text in enumerate(examples)})
    pytester.runpytest_subprocess().assert_outcomes(passed=len(examples))


def test_every_tolk_example_passes(own_cache, pytester):
    examples = examples_in("tolk")
    shutil.copytree(ROOT / "examples/ton/contracts", pytester.path / "contracts")
    pytester.makefile(".tolk", **{f"tests/{n}_test": text for n, text in enumerate(examples)})
    pytester.runpytest_subprocess().assert_outcomes(passed="".join(examples).count("get fun test"))
