import subprocess
import sys
from pathlib import Path

from typer.testing import CliRunner

from chainjig.cli import app

ROOT = Path(__file__).parents[2]
EXAMPLE = [
    "contracts/bounty.py",
    "tests/test_bounty.py",
    "tests/test_consensus.py",
    "tests/test_invariants.py",
]


def chainjig(*args):
    return CliRunner().invoke(app, args)


def test_init_writes_the_example_and_may_be_repeated(project):
    assert chainjig("init", "genlayer", "my app").stdout.splitlines() == [
        f"my app/{name}" for name in EXAMPLE
    ]
    for name in EXAMPLE:
        assert Path("my app", name).read_text() == (ROOT / "examples/genlayer" / name).read_text()
    again = chainjig("init", "genlayer", "my app")
    assert (again.exit_code, again.stdout, again.stderr) == (0, "", "Next: cd 'my app' && pytest\n")


def test_init_replaces_nothing(project):
    mine = project("tests/test_bounty.py", "mine")
    result = chainjig("init", "genlayer")
    assert (result.exit_code, mine.read_text(), Path("contracts").exists()) == (2, "mine", False)
    assert "would replace tests/test_bounty.py" in result.stderr


def test_bad_input_exits_with_2(project):
    project("file", "")
    for args, text in ((("genlayer", "file"), "Cannot write file"), (("solana",), "solana")):
        result = chainjig("init", *args)
        assert (result.exit_code, text in result.stderr) == (2, True)


def test_an_installed_copy_scaffolds_passing_projects(tmp_path, own_cache):
    def run(*command):
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    run(sys.executable, "-m", "venv", ".venv")
    tools = tmp_path / ".venv" / "bin"
    run(tools / "pip", "install", "--constraint", ROOT / "constraints.txt", ROOT)
    run(tools / "chainjig", "init", "genlayer")
    output = run(tools / "gltest", "-rs", "-W", "error")
    assert "8 passed, 1 skipped" in output
    assert "pip install 'chainjig[studio]'" in output
    run(tools / "chainjig", "init", "ton", "ton")
    assert "22 passed" in run(tools / "pytest", "ton")
    run(tools / "chainjig", "init", "substrate", "substrate")
    assert "3 passed, 1 skipped" in run(tools / "pytest", "substrate")
    run(tools / "chainjig", "init", "bittensor", "subnet")
    assert "pip install 'bittensor>=11'" in run(tools / "pytest", "-rs", "subnet")


def test_the_bittensor_scaffold_passes(runtime_file, pytester, own_cache):
    assert chainjig("init", "bittensor").exit_code == 0
    result = pytester.runpytest_subprocess(f"--runtime={runtime_file('subtensor')}")
    result.assert_outcomes(passed=2)
