import subprocess
import sys

import pytest
from typer.testing import CliRunner

from chainjig.cli import app
from chainjig.ton.packages import tolk_package
from chainjig.ton.tolk.compiler import Compiler

TVM = "@ton/sandbox 0.41.0 (TVM 13)"


def fetch(*args):
    return CliRunner().invoke(app, ["fetch", *args])


@pytest.fixture
def remove_npm(tmp_path, monkeypatch):
    def remove():
        monkeypatch.setenv("PATH", str(tmp_path))
        monkeypatch.setattr(sys, "executable", str(tmp_path / "python"))

    return remove


def test_after_a_fetch_nothing_is_left_to_download_or_compile(project, tmp_path, remove_npm):
    assert fetch().stdout.splitlines() == ["@ton/tolk-js 1.4.2", TVM]
    remove_npm()
    again = fetch()
    assert (again.exit_code, len(again.stderr.splitlines())) == (0, 1)
    assert again.stderr.startswith("Ready for offline use, in ")
    assert "tolk_compile" in Compiler(tolk_package(tmp_path)).build.layout["exports"]


def test_func_is_fetched_when_asked_for(project):
    assert "@ton-community/func-js-bin 0.4.6-wasmfix.0" in fetch("--func").stdout.splitlines()


def test_the_setting_is_found_from_a_folder_inside_the_project(project, monkeypatch):
    project("pyproject.toml", '[tool.chainjig.ton]\ntolk = "1.2"')
    monkeypatch.chdir(project("tests/deep/file", "").parent)
    assert fetch().stdout.splitlines() == ["@ton/tolk-js 1.2.0", TVM]
    asked = fetch("--tolk", "0.99", "--tolk", "1.4", "--tolk", "1.4.2")
    assert asked.stdout.splitlines() == ["@ton/tolk-js 0.99.0", "@ton/tolk-js 1.4.2", TVM]


@pytest.mark.parametrize(
    ("args", "settings", "words"),
    [
        ([], "", "there is no npm to fetch it"),
        (["--tolk", "1.4", "--tolk", "7"], "", "Cannot host @ton/tolk-js 7"),
        ([], "[tool.chainjig.ton]\ntolc = '1'", "Did you mean 'tolk'?"),
    ],
)
def test_a_failure_is_one_line_and_exit_2(project, monkeypatch, remove_npm, args, settings, words):
    monkeypatch.setenv("CHAINJIG_CACHE", str(project("pyproject.toml", settings).parent / "cache"))
    remove_npm()
    result = fetch(*args)
    (line,) = result.stderr.splitlines()
    assert (result.exit_code, result.stdout, line[:7], words in line) == (2, "", "error: ", True)


def test_the_command_line_starts_without_the_engines():
    script = "import sys, chainjig.cli; print(*{'wasmtime', 'chainjig.ton'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "\n"


def test_the_help_shows_a_flag_with_no_value():
    assert "--func The FunC compiler too." in " ".join(fetch("--help").stdout.split())
