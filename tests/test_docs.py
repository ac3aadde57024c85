"""The examples in the docs are tests of the example projects."""

import re
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


def examples_in(language):
    pages = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]
    pattern = rf"```{language}\n(.*?)```"
    found = [text for page in pages for text in re.findall(pattern, page.read_text(), re.DOTALL)]
    assert found
    return found


def chain_of(example):
    if re.search(r"substrate|fake_node", example):
        return "substrate"
    return "ton" if re.search(r"\bton\b", example) else "genlayer"


@pytest.mark.parametrize("chain", sorted(set(map(chain_of, examples_in("python")))))
def test_every_python_example_passes(chain, own_cache, pytester):
    examples = [text for text in examples_in("python") if chain_of(text) == chain]
    if any("get_contract_factory" in text for text in examples):
        pytest.importorskip("genlayer_py")
    shutil.copytree(ROOT / "examples" / chain, pytester.path, dirs_exist_ok=True)
    files = {f"tests/test_doc_{number}": text for number, text in enumerate(examples)}
    pytester.makepyfile(**files)
    result = pytester.runpytest_subprocess(*(f"{name}.py" for name in files))
    result.assert_outcomes(passed="".join(examples).count("def test_"))


def test_every_tolk_example_passes(own_cache, pytester):
    examples = examples_in("tolk")
    shutil.copytree(ROOT / "examples/ton/contracts", pytester.path / "contracts")
    pytester.makefile(".tolk", **{f"tests/{n}_test": text for n, text in enumerate(examples)})
    pytester.runpytest_subprocess().assert_outcomes(passed="".join(examples).count("get fun test"))
