"""The Python examples in the docs are tests of the example project."""

import re
import shutil
from pathlib import Path

ROOT = Path(__file__).parent.parent


def test_every_example_passes(pytester):
    pages = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]
    examples = [
        example
        for page in pages
        for example in re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)
    ]
    shutil.copytree(ROOT / "examples/genlayer/contracts", pytester.path / "contracts")
    pytester.makepyfile(**{f"test_{number}": text for number, text in enumerate(examples)})
    assert examples
    pytester.runpytest_subprocess().assert_outcomes(passed=len(examples))
