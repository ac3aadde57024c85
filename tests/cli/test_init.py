import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import yaml
from typer.testing import CliRunner

from chainjig.cli import app
from chainjig.core.cache import digest

ROOT = Path(__file__).parents[2]
PINS = "pyproject.toml", "constraints.txt"
EXAMPLE = [
    ".github/workflows/chainjig.yml",
    ".gitignore",
    "README.md",
    "chainjig-costs.json",
    "contracts/bounty.py",
    "pyproject.toml",
    "tests/test_bounty.py",
    "tests/test_consensus.py",
    "tests/test_invariants.py",
]
FROM_GIT = {"url": "https://me:pass@git.example/c", "vcs_info": {"vcs": "git", "commit_id": "0a1b"}}


def chainjig(*args):
    return CliRunner().invoke(app, args)


def gate_of(folder):
    """The arguments that a project's workflow gives to pytest."""
    workflow = yaml.safe_load((folder / ".github/workflows/chainjig.yml").read_text())
    commands = [shlex.split(step.get("run", "")) for step in workflow["jobs"]["test"]["steps"]]
    (arguments,) = [words[1:] for words in commands if words[:1] == ["pytest"]]
    return arguments


def test_init_writes_the_example_and_may_be_repeated(project, installed_from):
    installed_from(FROM_GIT)
    assert chainjig("init", "genlayer", "my app").stdout.splitlines() == [
        f"my app/{name}" for name in EXAMPLE
    ]
    for name in set(EXAMPLE) - {"pyproject.toml"}:
        assert Path("my app", name).read_text() == (ROOT / "examples/genlayer" / name).read_text()
    again = chainjig("init", "genlayer", "my app")
    assert (again.exit_code, again.stdout, again.stderr) == (0, "", "Next: cd 'my app' && pytest\n")


def test_init_replaces_nothing(project):
    mine = project("tests/test_bounty.py", "mine")
    result = chainjig("init", "genlayer")
    assert (result.exit_code, mine.read_text(), Path("contracts").exists()) == (2, "mine", False)
    assert "would replace tests/test_bounty.py" in result.stderr


@pytest.mark.parametrize("chain", ["genlayer", "ton", "substrate", "bittensor"])
def test_a_project_installs_chainjig_from_where_it_came(chain, project, installed_from):
    installed_from(FROM_GIT)

    result = chainjig("init", chain)

    group = tomllib.loads(Path("pyproject.toml").read_text())["dependency-groups"]["dev"]
    (ours,) = [requirement for requirement in group if requirement.startswith("chainjig")]
    assert ours.endswith(" @ git+https://git.example/c@0a1b")
    assert result.stderr == "Next: pytest\n"
    assert {".gitignore", "README.md"} < set(result.stdout.splitlines())
    assert gate_of(Path())[:2] == ["--costs", "check"]


@pytest.mark.parametrize("record", [None, {"url": "file:///home/me/chainjig", "dir_info": {}}])
def test_init_says_when_ci_cannot_reach_chainjig(record, project, installed_from):
    installed_from(record)

    assert "a URL that CI can reach, in app/pyproject.toml" in chainjig("init", "ton", "app").stderr


def test_a_folder_keeps_its_own_project_files(project, installed_from):
    installed_from(FROM_GIT)
    mine = [project(name, "# mine") for name in (".gitignore", "README.md", "pyproject.toml")]

    result = chainjig("init", "ton")

    assert (result.exit_code, Path("contracts/counter.tolk").exists()) == (0, True)
    for path in mine:
        assert path.read_text() == "# mine"
        assert f"Kept your {path.name}." in result.stderr
    assert 'dev = ["chainjig @ git+https://git.example/c@0a1b", "pytest-cov"]' in result.stderr


def test_init_writes_nothing_if_the_tests_would_lack_their_settings(project, tmp_path):
    mine = project("pyproject.toml", "# mine")

    result = chainjig("init", "substrate")

    assert (result.exit_code, list(tmp_path.iterdir())) == (2, [mine])
    assert "would replace pyproject.toml" in result.stderr


def test_bad_input_exits_with_2(project):
    project("file", "")
    for args, text in ((("genlayer", "file"), "Cannot write file"), (("solana",), "solana")):
        result = chainjig("init", *args)
        assert (result.exit_code, text in result.stderr) == (2, True)


def test_an_installed_copy_scaffolds_passing_projects(tmp_path, own_cache, pip_once):
    def run(*command, folder="."):
        done = subprocess.run(command, cwd=tmp_path / folder, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    run(sys.executable, "-m", "venv", "--without-pip", ".venv")
    tools = tmp_path / ".venv" / "bin"
    # Reading the index takes most of pip's time, so the dependencies' wheels are kept.
    wanted = "--constraint", ROOT / "constraints.txt", ROOT, "pytest-cov"
    key = digest(sys.version, *((ROOT / name).read_bytes() for name in PINS))
    wheels = pip_once(f"wheels-{key}", "wheel", *wanted, "hatchling", "--wheel-dir")
    pip = sys.executable, "-m", "pip", "--python", tools / "python"
    run(*pip, "install", "--no-compile", "--no-index", "--find-links", wheels, *wanted)
    # The build leaves out whatever .gitignore matches, even a file that git tracks.
    (installed,) = tmp_path.glob(".venv/lib/*/site-packages")
    sources = [path for path in (ROOT / "src").rglob("*.*") if "__pycache__" not in path.parts]
    names = [path.relative_to(ROOT / "src") for path in sources]
    assert [name for name in names if not (installed / name).exists()] == []

    def pass_the_gate(chain, *pytest_command):
        run(tools / "chainjig", "init", chain, chain)
        output = run(*pytest_command, *gate_of(tmp_path / chain), folder=chain)
        assert (tmp_path / chain / "report.html").exists()
        return output

    output = pass_the_gate("genlayer", tools / "gltest", "-W", "error")
    assert "8 passed, 1 skipped" in output
    assert "pip install --group dev" in output
    assert all((tmp_path / "genlayer" / name).exists() for name in EXAMPLE)
    assert "24 passed" in pass_the_gate("ton", tools / "pytest")
    assert f"chainjig @ {ROOT.as_uri()}" in (tmp_path / "ton/pyproject.toml").read_text()
    assert "3 passed, 1 skipped" in pass_the_gate("substrate", tools / "pytest")
    run(tools / "chainjig", "init", "bittensor", "subnet")
    assert "pip install 'bittensor>=11.3,<12'" in run(tools / "pytest", "subnet")


def test_the_bittensor_scaffold_passes(runtime_file, pytester, own_cache):
    assert chainjig("init", "bittensor").exit_code == 0
    result = pytester.runpytest_subprocess(f"--runtime={runtime_file('subtensor')}")
    result.assert_outcomes(passed=2)
