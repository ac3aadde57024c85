"""Whole pytest runs with --costs, in this process. A GenLayer contract keeps them quick."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

# pytester forgets the modules that a run imported, which an audit hook cannot outlive.
import chainjig.genlayer.vm.isolation.interpreter
import chainjig.plugin.costs  # noqa: F401
import gltest.direct.vm  # noqa: F401
from chainjig.substrate.sources import open_source

CONTRACT = """
class Notes(gl.Contract):
    notes: DynArray[str]

    def __init__(self):
        pass

    @gl.public.write
    def add(self, text: str):
        self.notes.append(text)

    @gl.public.write
    def clear(self):
        self.notes.clear()
"""
TESTS = """
import pytest

@pytest.fixture
def notes(direct_deploy):
    return direct_deploy("contracts/notes.py")

def test_short(notes):
    notes.add("ab")

def test_long(notes):
    notes.add("abcd")
    notes.add("abcdefgh")
"""
SHORT, LONG = "tests/test_it.py::test_short", "tests/test_it.py::test_long"


class Project:
    def __init__(self, pytester, source):
        self.pytester, self.baseline = pytester, pytester.path / "chainjig-costs.json"
        pytester.makepyfile(**{"contracts/notes": source(CONTRACT), "tests/test_it": TESTS})

    def run(self, mode, *options):
        options = "--import-mode=importlib", "-pno:cacheprovider", *options
        result = self.pytester.runpytest("--costs", mode, *options, no_reraise_ctrlc=True)
        result.said = str(result.stdout).partition("= costs =")[2]
        return result

    def edit(self, name, old, new):
        text = (path := self.pytester.path / name).read_text()
        assert old in text
        path.write_text(text.replace(old, new))

    def add_tests(self, text):
        self.edit("tests/test_it.py", "def test_short", f"{text}\ndef test_short")

    def make_dearer(self):
        self.edit("contracts/notes.py", "append(text)", "append(text + '!')")

    def entries(self, operation="Notes.add"):
        return json.loads(self.baseline.read_text())["costs"]["GenLayer"].get(operation, {})


@pytest.fixture
def notes(pytester, source):
    return Project(pytester, source)


@pytest.fixture
def saved(notes):
    assert notes.run("update").ret == 0
    return notes


def test_a_report_needs_no_baseline_and_writes_none(notes):
    result = notes.run("report")

    assert result.ret == 0
    result.stdout.re_match_lines(
        [
            "GenLayer +calls +llm calls +storage writes +text bytes +web requests$",
            r"Notes.add +3 +0 +2 +2\.\.8 +0$",
        ]
    )
    assert not notes.baseline.exists()


def test_a_rise_fails_until_it_is_accepted(saved):
    assert saved.entries()[LONG] == {"storage_writes": 2, "text_bytes": [4, 8]}
    assert saved.run("check").ret == 0
    saved.make_dearer()
    before = saved.baseline.read_text()

    result = saved.run("check")

    assert result.ret == 1
    assert f"Notes.add: text bytes 2 -> 3 (+50.00%) in {SHORT} and 1 more" in result.said
    assert "Costs rose by more than 0% in 2 of 4 entries" in result.said
    assert saved.baseline.read_text() == before
    assert "0 new, 2 changed, 0 removed" in saved.run("update").said
    assert saved.run("check").ret == 0


def test_a_fall_and_a_new_method_pass_and_are_shown(saved):
    saved.edit("contracts/notes.py", "append(text)", "append(text[1:])")
    saved.add_tests("def test_clear(notes): notes.clear()")

    result = saved.run("check")

    assert result.ret == 0
    assert "text bytes 2 -> 1 (-50.00%)" in result.said
    assert "Not in the baseline yet: 2 entries, of Notes.__init__, Notes.clear." in result.said


def test_the_settings_move_the_baseline_and_allow_a_rise(notes, pytester):
    pytester.makepyprojecttoml('[tool.chainjig.costs]\nbaseline = "ci/c.json"\ntolerance = "25%"')
    notes.run("update")
    notes.make_dearer()

    assert (pytester.path / "ci/c.json").is_file()
    assert notes.run("check", "-k", "long").ret == 0
    assert notes.run("check", "-k", "short").ret == 1


def test_a_check_that_compared_nothing_fails(notes):
    result = notes.run("check")
    assert (result.ret, "There is no chainjig-costs.json" in result.said) == (1, True)

    notes.run("update")
    notes.add_tests("def test_plain(): pass")
    result = notes.run("check", "-k", "plain")
    assert (result.ret, "No cost was measured" in result.said) == (1, True)

    notes.edit("contracts/notes.py", "class Notes", "class Renamed")
    result = notes.run("check")
    assert (result.ret, "Nothing was checked" in result.said) == (1, True)


@pytest.mark.parametrize("mode", ["check", "update"])
def test_a_damaged_baseline_stops_the_run_before_it_starts(saved, mode):
    saved.baseline.write_text("{")

    result = saved.run(mode)

    assert result.ret == pytest.ExitCode.USAGE_ERROR
    result.stderr.fnmatch_lines(["ERROR: Cannot read chainjig-costs.json as JSON*"])


@pytest.mark.parametrize("selection", [["-k", "short"], [SHORT], ["--deselect", LONG]])
def test_a_partial_update_keeps_what_it_did_not_measure(saved, selection):
    before = saved.entries()
    assert saved.run("check", *selection).ret == 0
    saved.make_dearer()

    saved.run("update", *selection)

    assert saved.entries() == before | {SHORT: {"storage_writes": 2, "text_bytes": 3}}


@pytest.mark.parametrize("end", ["assert False", "pytest.skip()", "pytest.xfail()"])
def test_a_test_that_did_not_pass_keeps_its_entries(saved, end):
    before = saved.baseline.read_text()
    saved.edit("tests/test_it.py", 'notes.add("abcdefgh")', f'notes.add("x" * 99); {end}')

    saved.run("update")

    assert saved.baseline.read_text() == before


def test_an_interrupted_run_changes_nothing(saved):
    before = saved.baseline.read_text()
    saved.make_dearer()
    saved.edit("tests/test_it.py", 'notes.add("abcd")', "raise KeyboardInterrupt")

    result = saved.run("update")

    assert result.ret == pytest.ExitCode.INTERRUPTED
    assert saved.baseline.read_text() == before


def test_entries_go_with_their_test_and_their_call(notes, pytester):
    pytester.makepyfile(**{"tests/test_other": TESTS})
    notes.run("update")
    (pytester.path / "tests/test_other.py").unlink()
    notes.edit("tests/test_it.py", "def test_long", "def helper")
    notes.edit("tests/test_it.py", 'notes.add("ab")', "notes.clear()")

    notes.run("update")

    assert notes.entries() == {}
    assert list(notes.entries("Notes.__init__")) == [SHORT]


def test_calls_that_are_drawn_at_random_do_not_count(saved):
    before = saved.entries()
    saved.add_tests(
        """
from hypothesis import given, settings, strategies

@settings(max_examples=3, database=None)
@given(strategies.text("abc"))
def test_given(notes, text): notes.add(text)

def test_explores(notes, explore): explore(notes, invariant=lambda: True, runs=2)

@pytest.mark.no_costs
def test_marked(notes): notes.add("random")
"""
    )

    saved.pytester.runpytest_subprocess("--costs", "update").assert_outcomes(passed=5)

    assert saved.entries() == before


def test_each_subtest_counts(notes):
    if not hasattr(pytest, "Subtests"):
        pytest.skip("needs pytest 9")
    notes.add_tests(
        """
def test_parts(notes, subtests):
    for text in ("a", "abc"):
        with subtests.test():
            notes.add(text)
    notes.add("ab")
"""
    )

    notes.run("update")

    written = notes.entries()["tests/test_it.py::test_parts"]["text_bytes"]
    assert written == {"least": 1, "most": 3, "calls": 3, "total": 6}


def test_it_is_the_same_baseline_from_the_tests_folder(saved, monkeypatch):
    before = saved.baseline.read_text()
    saved.edit("tests/test_it.py", "contracts/", "../contracts/")
    monkeypatch.chdir("tests")

    assert "Compared 4 entries" in saved.run("check").said
    saved.run("update")

    assert saved.baseline.read_text() == before
    assert not Path("chainjig-costs.json").exists()


def test_a_run_that_asks_for_nothing_loads_none_of_it(notes):
    script = "import pytest, sys; pytest.main(['-q']); print(*sys.modules)"
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)

    ours = {name for name in run.stdout.split() if name.startswith(("chainjig.", "coverage"))}
    assert "chainjig.core.meter" in ours
    unwanted = "coverage", "chainjig.plugin.co", "chainjig.plugin.workers", "chainjig.measure.b"
    assert not [name for name in ours if name.startswith(unwanted)]


def test_a_rise_between_the_cheapest_call_and_the_dearest_fails(notes):
    notes.edit("tests/test_it.py", 'add("abcd")', 'add("abcd"); notes.add("abcde")')
    assert notes.run("update").ret == 0
    assert notes.entries()[LONG]["text_bytes"] == {"least": 4, "most": 8, "calls": 3, "total": 17}
    assert notes.run("check").ret == 0
    notes.edit("contracts/notes.py", "append(text)", "append(text + '!' * (len(text) == 5))")

    result = notes.run("check")

    assert result.ret == 1
    assert f"Notes.add: total text bytes 17 -> 18 (+5.88%) in {LONG}" in result.said


@pytest.mark.parametrize(
    "fault",
    [
        ('"n", [1]', '"wrong", [1]'),
        ("class TestCases:", "class TestCases:\n    pytestmark = 5"),
    ],
)
def test_a_class_that_cannot_be_collected_keeps_its_entries(notes, fault):
    notes.add_tests(
        "class TestCases:\n"
        '    @pytest.mark.parametrize("n", [1])\n'
        '    def test_case(self, notes, n): notes.add("a")'
    )
    notes.run("update")
    before = notes.baseline.read_text()
    notes.edit("tests/test_it.py", *fault)
    notes.run("update", "--continue-on-collection-errors").assert_outcomes(passed=2, errors=1)
    assert notes.baseline.read_text() == before


def test_a_deleted_parameter_goes(notes):
    notes.add_tests('@pytest.mark.parametrize("n", [1, 2])\ndef test_n(notes, n): notes.add("a")')
    notes.run("update")
    notes.edit("tests/test_it.py", "[1, 2]", "[1]")
    notes.run("update")
    assert list(notes.entries()) == [LONG, "tests/test_it.py::test_n[1]", SHORT]


def test_a_test_that_only_this_run_lacks_keeps_its_entries(notes, monkeypatch):
    notes.add_tests(
        'import os\n@pytest.mark.parametrize("n", os.environ["CASES"])\n'
        "def test_n(notes, n): notes.add(n)\n"
        'if "b" in os.environ["CASES"]:\n    def test_maybe(notes): notes.add("b")'
    )
    monkeypatch.setenv("CASES", "ab")
    notes.run("update")
    before = notes.entries()
    monkeypatch.setenv("CASES", "a")
    notes.run("update", "-o", "python_functions=test_n test_short")
    assert (notes.entries(), len(before)) == (before, 5)


def test_a_test_that_measured_nothing_keeps_its_entries_until_it_is_exempt(saved):
    """It may have run on a network that is not ours."""
    saved.edit(
        "tests/test_it.py", 'def test_short(notes):\n    notes.add("ab")', "def test_short(): 1"
    )
    saved.run("update")
    assert SHORT in saved.entries()
    saved.edit("tests/test_it.py", "def test_short", "@pytest.mark.no_costs\ndef test_short")
    saved.run("update")
    assert list(saved.entries()) == [LONG]


def test_each_runtime_keeps_its_own_entries(pytester, own_cache):
    pytester.makefile(".json", other=json.dumps(open_source("sample").spec | {"name": "Other"}))
    pytester.makepyprojecttoml('[tool.chainjig.substrate]\nruntime = "sample"')
    pytester.makepyfile(
        test_it="""
        import os, pytest

        @pytest.mark.parametrize("to", ["//Zoe"])
        def test_pay(substrate_node, to):
            remark = os.environ["REMARK"].encode()
            substrate_node.submit("//Dave", "System", "remark", remark=remark)
        """
    )

    def run(mode, *runtimes, remark="a"):
        options = (f"--runtime={name}" for name in runtimes)
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("REMARK", remark)
            result = pytester.runpytest_subprocess("--costs", mode, *options)
        costs = json.loads((pytester.path / "chainjig-costs.json").read_text())["costs"]
        return result, {
            owner[20:]: fee for owner, fee in costs["Substrate"]["System.remark"].items()
        }

    _, first = run("update")
    # A runtime with no entries of its own is held to the test's entries on another.
    run("check", "other.json", remark="")[0].stdout.fnmatch_lines(["System.remark: fee * (-*"])
    _, second = run("update", "other.json", remark="longer")
    assert (list(second), second["[//Zoe]"]) == (
        ["[//Zoe]", "[other.json-//Zoe]"],
        first["[//Zoe]"],
    )
    _, third = run("update", "sample", "other.json")
    assert list(third) == [*second, "[sample-//Zoe]"]
    assert run("update")[1] == run("update", "other.json")[1] == third
