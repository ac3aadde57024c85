"""`pytest --audit` and `--audit-accept`, as a user runs them."""

import json
import re
import shutil
from pathlib import Path

import pytest

HERE = Path(__file__).parent
CARELESS = 'abs(theirs["score"] - own["score"]) <= 10'
TESTS = """
import pytest
from gltest.direct import VMContext, create_address

def delivered(vm):
    escrow = vm.deploy("contracts/escrow.py")
    escrow.open.with_value(100)("Write the docs")
    with vm.prank(create_address("bob")):
        escrow.deliver("Here are the docs")
    vm.mock_llm("Judge", {"verdict": "APPROVE", "score": 80, "reason": "It is all there"})
    return escrow
"""
LOADED = """
def test_first(direct_vm):
    assert direct_vm.load_fixture(delivered).work

def test_paid(direct_vm):
    escrow = direct_vm.load_fixture(delivered)
    escrow.judge()
    escrow.settle()
"""
SHARED = """
@pytest.fixture(scope="module")
def escrow():
    return delivered(VMContext())

def test_judged(escrow):
    escrow.judge()

def test_paid(escrow):
    escrow.settle()
"""


@pytest.fixture
def suite(bench, pytester, monkeypatch):
    """Writes an escrow with an uncompared verdict, and gives a function that runs pytest on it."""
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")

    def write(**parts):
        bench.write(**parts)
        pytester.makepyfile(**{"contracts/escrow": bench.path.read_text()})

    def run(*options):
        return pytester.runpytest("-p", "chainjig.plugin", *options)

    monkeypatch.chdir(pytester.path)
    pytester.makeini("[pytest]")
    pytester.makepyfile(test_escrow=TESTS + LOADED)
    write(vote=CARELESS)
    run.write, run.baseline = write, pytester.path / "chainjig-audit.json"
    return run


@pytest.mark.parametrize("tests", [LOADED, SHARED], ids=["load_fixture", "a wide fixture"])
def test_a_new_finding_fails_the_run_and_its_test_can_be_pasted(suite, pytester, tests):
    pytester.makepyfile(test_escrow=TESTS + tests)
    result = suite("--audit")

    result.assert_outcomes(passed=2)
    assert result.ret == 1
    result.stdout.fnmatch_lines(
        [
            "[[]money] contracts/escrow.py:* judge (leader)",
            "  Validators agree when the leader proposes verdict = 'REJECT' for 'APPROVE'.",
            "  Then bob is sent 100 less, owner is sent 100 more.",
            "  Found by replaying test_escrow.py::test_paid",
            "",
            "def test_leader_escrow_judge_verdict(direct_vm):",
        ],
        consecutive=True,
    )
    pytester.makepyfile(
        test_pasted=re.search(r"def test_leader.*(\n+ .*)+", result.stdout.str())[0]
    )
    suite("test_pasted.py").assert_outcomes(failed=1)
    suite.write()
    assert suite("--audit").ret == 0


def test_accepting_keeps_reasons_and_drops_only_what_a_whole_run_misses(suite):
    result = suite("--audit-accept")
    assert result.ret == 0
    result.stdout.fnmatch_lines(["Added 1 finding to *", 'Fill in the "reason" of 1 accepted *'])
    assert json.loads(suite.baseline.read_text())["accepted"][0]["rank"] == "money"

    shutil.copy(HERE / "baseline-format-1.json", suite.baseline)
    stored = suite.baseline.read_text()
    result = suite("--audit-accept", "-v")
    result.stdout.fnmatch_lines(["  Accepted: The client can appeal.", "Added 0 findings *"])
    assert suite.baseline.read_text() == stored

    suite.write()
    suite("--audit-accept", "-k", "first")
    result = suite("--audit")
    result.stdout.fnmatch_lines(["In the baseline, and no longer found:", "  leader * verdict"])
    assert (result.ret, suite.baseline.read_text()) == (0, stored)
    suite("--audit-accept")
    assert json.loads(suite.baseline.read_text()) == {"format": 1, "accepted": []}


def test_a_reason_can_be_given_when_accepting_and_replaces_no_other(suite):
    def reasons():
        return [entry["reason"] for entry in json.loads(suite.baseline.read_text())["accepted"]]

    result = suite("--audit-accept", "--audit-reason", 'The client can "appeal".')
    result.stdout.no_fnmatch_line("Fill in *")
    suite("--audit-accept", "--audit-reason", "Another")
    assert reasons() == ['The client can "appeal".']

    suite.baseline.unlink()
    suite("--audit-accept")
    suite("--audit-accept", "--audit-reason", "Given later")
    assert reasons() == ["Given later"]

    result = suite("--audit", "--audit-reason", "Lost")
    result.stderr.fnmatch_lines(["*--audit-reason needs --audit-accept*"])


@pytest.mark.parametrize(("rank", "status"), [("money", 0), ("decision", 1)])
def test_a_finding_that_has_become_graver_is_new(suite, rank, status):
    suite.baseline.write_text((HERE / "baseline-format-1.json").read_text().replace("money", rank))

    assert suite("--audit").ret == status


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"format": 1', '"format": 2', "*has format 2*Upgrade chainjig."),
        ('"money"', '"mony"', "*Entry 1 of * has no rank 'mony'. Did you mean 'money'?"),
        ('"reason"', '"reson"', "*has no key 'reson'. Did you mean 'reason'?"),
        ('"judge"', "7", '*"method" must be text, not 7.'),
        ("{", "<<<<<<< ours\n{", "*merge conflict*"),
    ],
)
def test_a_bad_baseline_is_refused_before_any_test_and_kept(suite, old, new, message):
    text = (HERE / "baseline-format-1.json").read_text().replace(old, new, 1)
    suite.baseline.write_text(text)
    result = suite("--audit-accept")

    result.stderr.fnmatch_lines([message])
    assert (result.ret, suite.baseline.read_text()) == (pytest.ExitCode.USAGE_ERROR, text)


def test_a_failing_test_is_listed_and_not_audited(suite, pytester):
    pytester.makepyfile(test_escrow=TESTS + LOADED + "    assert False")

    suite("--audit").stdout.fnmatch_lines(
        [
            "No replayed test reaches these blocks:",
            "  contracts/escrow.py:* judge",
            "Not audited:",
            "  test_escrow.py::test_paid: it did not pass",
            "Nothing was audited*",
        ]
    )


def test_workers_tapes_are_audited_together(suite, pytester):
    # Only the other file's result gets past this validator, and each file has its own worker.
    shape = 'return (result.calldata["verdict"], result.calldata["score"]) in SHAPES'
    suite.write(validator=shape, top='SHAPES = [("APPROVE", 80), ("REJECT", 23)]')
    other = TESTS.replace("APPROVE", "REJECT").replace("80", "23")
    pytester.makepyfile(test_other=other + LOADED)
    options = "-p", "chainjig.plugin", "-p", "xdist", "-n", "2", "--dist", "loadfile", "--audit"
    result = pytester.runpytest_subprocess(*options)

    result.stdout.fnmatch_lines(["[[]money] *", "*asks no model*", "Audited 1 method *"])
    assert result.ret == 1


def test_the_example_project_passes_its_audit(suite, pytester):
    shutil.rmtree(pytester.path / "contracts")
    shutil.copytree(HERE.parents[2] / "examples/genlayer", pytester.path, dirs_exist_ok=True)
    result = suite("--audit", "tests/test_bounty.py")

    result.stdout.fnmatch_lines(["Audited 1 method from * tests: 0 new findings."])
    assert result.ret == 0
