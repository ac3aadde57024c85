"""Runs the manual's examples in the example projects, and checks its links and its lists."""

import re
import shutil
from importlib.util import find_spec
from pathlib import Path

import pytest
from typer.main import get_command

from chainjig.cli import app
from chainjig.core.settings import _TABLES

ROOT = Path(__file__).parent.parent
DOCS = ROOT / "docs"
PAGES = sorted(DOCS.rglob("*.md"))


def examples_in(language):
    # A tutorial is a project of its own, which test_tutorials.py runs.
    pages = [page for page in (ROOT / "README.md", *PAGES) if page.parent.name != "tutorials"]
    pattern = rf"```{language}\n(.*?)```"
    found = [text for page in pages for text in re.findall(pattern, page.read_text(), re.DOTALL)]
    assert found
    return found


def project_of(example):
    """The example project that it runs in, or `subnet` or `bittensor` for an empty one."""
    marks = {
        "subnet": "Subnet",
        "bittensor": "bittensor",
        "substrate": "substrate|fake_node",
        "ton": r"\bton\b",
    }
    return next((name for name, mark in marks.items() if re.search(mark, example)), "genlayer")


@pytest.mark.parametrize("name", sorted(set(map(project_of, examples_in("python")))))
def test_every_python_example_passes(name, own_cache, pytester, runtime_file):
    examples = [text for text in examples_in("python") if project_of(text) == name]
    # Not imported: pytester would unload it, and `requests` does not survive a second import.
    if "get_contract_factory" in "".join(examples) and not find_spec("genlayer_py"):
        pytest.skip("needs genlayer-py")
    options = [f"--runtime={runtime_file('subtensor')}"] if name == "subnet" else []
    if name not in ("subnet", "bittensor"):
        shutil.copytree(ROOT / "examples" / name, pytester.path, dirs_exist_ok=True)
    files = {f"tests/test_doc_{number}": text for number, text in enumerate(examples)}
    pytester.makepyfile(**files)
    result = pytester.runpytest_subprocess(*options, *(f"{file}.py" for file in files))
    result.assert_outcomes(passed="".join(examples).count("def test_"))


def test_every_tolk_example_passes(own_cache, pytester):
    examples = examples_in("tolk")
    shutil.copytree(ROOT / "examples/ton/contracts", pytester.path / "contracts")
    pytester.makefile(".tolk", **{f"tests/{n}_test": text for n, text in enumerate(examples)})
    pytester.runpytest_subprocess().assert_outcomes(passed="".join(examples).count("get fun test"))


def test_the_reference_names_every_fixture_option_setting_and_command(pytester):
    fixtures = pytester.runpytest_subprocess("--fixtures").stdout.str()
    helps = pytester.runpytest_subprocess("--help").stdout.str().split("\n\n")
    groups = "\n".join(text for text in helps if re.match(r".*chainjig\)?:\n", text))
    names = [
        *re.findall(r"^(\w+) .*chainjig.plugin", fixtures, re.MULTILINE),
        *re.findall(r"^  (--[\w-]+)", groups, re.MULTILINE),
        *(f"{table}.{key}" for table, (_, keys) in _TABLES.items() for key in keys),
        *(f"chainjig {name}" for name in get_command(app).commands),
    ]
    assert {"ton", "--tolk", "--network", "ton.tolk", "chainjig init"} <= set(names)
    text = (ROOT / "docs/reference/index.md").read_text()
    assert [name for name in names if not re.search(rf"`{name}[` ]", text)] == []


def test_every_link_leads_to_a_page_and_a_heading():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
        return [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]

    for page in (*ROOT.glob("*.md"), *PAGES):
        for target, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
            linked = page.parent / target if target else page
            assert linked.exists(), (page, target)
            assert not anchor or anchor in anchors(linked), (page, target)


@pytest.mark.parametrize("listing", ["docs/index.md", "mkdocs.yml"])
def test_every_page_is_listed(listing):
    listed = set(re.findall(r"[\w/-]+\.md", (ROOT / listing).read_text()))
    assert listed | {"index.md"} == {page.relative_to(DOCS).as_posix() for page in PAGES}


def test_every_page_that_the_code_names_exists():
    named = {
        name
        for folder in ("src", "examples", "benchmarks")
        for path in (ROOT / folder).rglob("*")
        if path.suffix in (".py", ".tolk", ".toml", ".md", ".yml", ".html")
        for name in re.findall(r"\bdocs/[\w/-]+\.md", path.read_text())
    }
    assert named
    assert [name for name in named if not (ROOT / name).exists()] == []
