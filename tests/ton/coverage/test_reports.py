"""Whole pytest runs on Tolk whose coverage is known: each line's comment says what to expect."""

import json
import re
import sys
from pathlib import Path
from xml.etree import ElementTree

import coverage
import pytest

from chainjig.ton.coverage.outline import Outline

CONTRACT = """import "sums"
contract Till { storage: Storage, incomingMessages: Request }
struct Storage { total: int32 }
struct (0x01) Add { by: int32 }
struct (0x02) Clear {}
struct (0x03) Ping {}
struct (0x04) Spin { turns: int32 }
type Request = Add | Clear | Ping | Spin

fun onInternalMessage(in: InMessage) {
    val request = lazy Request.fromSlice(in.body);  // ran
    match (request) {  // ran 4/5
        Add => {
            assert (request.by > 0) throw 401;  // ran 2/2
            assert (request.by < 100) throw 402;  // ran 1/2
            if (request.by == 7) {  // ran 2/2
                return;  // ran
            } else if (request.by == 8) {  // ran 1/2
                throw 403;  // missed
            }
            val sign = "é"; save(doubled(request.by));  // ran
        }
        Clear => {
            save(0);  // missed
        }
        Ping => {}
        Spin => {
            var total = 0;  // ran
            if (request.turns > 5) {  // ran 1/2
                total = 5;  // ran
            }
            repeat (request.turns) {  // ran 2/2
                total += 1;  // ran
            }
            save(total);  // ran
        }
        else => {
            assert (in.body.isEmpty()) throw 0xffff;  // ran 1/2
        }
    }
}

fun save(total: int) {
    contract.setData(  // ran
        Storage { total }.toCell()
    );
}

get fun one() {
    return 1;  // ran
}

get fun another() {
    return 1;  // missed
}

get fun slowly(turns: int) {
    var total = 0;  // ran
    while (total < turns) {  // ran 2/2
        if (total == turns / 2) {  // ran 2/2
            total += 2;  // ran
        }
        total += 1;  // ran
    }
    return total;  // ran
}

get fun debugging() {  // pragma: no cover
    return 5;
}
"""
SUMS = """const LOUD = false

fun doubled(x: int) {
    return 2 * x;  // ran
}

fun calledByNothing(x: int) {
    if (x > 0) {  // missed 0/2
        return 1;  // missed
    }
    return 2;  // missed
}

fun same(x: int) {
    return x;  // ran
}

fun factorial(n: int): int {
    if (n == 0) {  // ran 2/2
        return 1;  // ran
    }
    return n * factorial(n - 1);  // ran
}

fun digits(n: int): int {
    var count = 0;  // ran
    do {  // ran
        n /= 10;  // ran
        count += 1;  // ran
    } while (n > 0);  // ran 2/2
    if (LOUD) {  // ran 1/2
        debug.print(count);  // missed
    }
    return same(count);  // ran
}

@noinline
fun kind(n: int): int {
    val add = fun(x: int): int {  // ran
        return x + 1;  // ran
    };
    val found = match (n) {  // ran 2/3
        1 => 10,  // ran
        2 => 20,  // missed
        else => add(n),  // ran
    };
    try {  // ran
        assert (found != 10) throw 5;  // ran 2/2
    } catch {
        return 0;  // ran
    }
    if (found > 1000) {  // pragma: no branch, ran
        return 1;  // missed
    }
    return found;  // ran
}
"""
TOLK_TESTS = """import "@chainjig/testing"
import "../contracts/sums"

get test_factorial() { Assert.equal(factorial(3), 6); }
get fun test_kinds() { Assert.equal(kind(1) + kind(3), 4); }
get fun testFuzz_digits(n: uint16) { Assert.lessThan(digits(n), 6); }
"""
PYTHON_TESTS = """
def test_till(ton):
    till, alice = ton.deploy("contracts/till.tolk", {"total": 0}), ton.treasury("alice")
    for by in (1, 7):
        alice.send(till, till.messages.Add(by=by))
    with ton.expect_exit(401):
        alice.send(till, till.messages.Add(by=0))
    alice.send(till, till.messages.Ping())
    assert till.get.one() == 1
    print("hash", till.code.hash.hex())

def test_runs_whose_logs_the_emulator_cuts(ton):
    till = ton.deploy("contracts/till.tolk", {"total": 0})
    trace = ton.treasury("alice").send(till, till.messages.Spin(turns=12_000), value=10**9)
    assert trace.transactions[0].gas_used > 250_000
    ton.get_method_gas = 10**7
    assert till.get.slowly(12_000) == 12_000
"""


@pytest.fixture
def write(pytester):
    def write(**files):
        for name, text in files.items():
            (path := pytester.path / name).parent.mkdir(exist_ok=True)
            path.write_text(text, "utf-8")

    write(**{"contracts/sums.tolk": SUMS, "tests/sums_test.tolk": TOLK_TESTS})
    return write


def expected(source):
    notes = (re.search(r"//.*(ran|missed)( \d/\d)?$", line) for line in source.split("\n"))
    return {number: "".join(one.groups("")) for number, one in enumerate(notes, 1) if one}


def reported(name):
    file = json.loads(Path("coverage.json").read_text())["files"][name]
    notes = dict.fromkeys(file["executed_lines"], "ran")
    notes |= dict.fromkeys(file["missing_lines"], "missed")
    taken, missed = (
        [line for line, _ in file.get(f"{kind}_branches", ())] for kind in ("executed", "missing")
    )
    for line in set(taken + missed):
        notes[line] += f" {taken.count(line)}/{(taken + missed).count(line)}"
    return notes


def without_branches(notes):
    return {line: note.split()[0] for line, note in notes.items()}


def test_every_report_has_the_lines_and_branches_of_both_kinds_of_test(pytester, write):
    write(**{"contracts/till.tolk": CONTRACT, "tests/test_till.py": PYTHON_TESTS})
    kinds = "term-missing", "json", "html", "xml", "lcov"

    plain = pytester.runpytest_subprocess("-s", "-k", "test_till and not cuts")
    result = pytester.runpytest_subprocess(
        "-s", "-Werror", "--cov", "--cov-branch", *(f"--cov-report={kind}" for kind in kinds)
    )

    result.assert_outcomes(passed=5)
    assert re.findall(r"hash \w{64}", str(result.stdout)) == [
        re.search(r"hash \w{64}", str(plain.stdout))[0]
    ]
    assert reported("contracts/till.tolk") == expected(CONTRACT)
    sums = expected(SUMS)
    sums[52] = "ran 1/1"
    assert reported("contracts/sums.tolk") == sums
    rows = [line.split()[0] for line in result.outlines if re.search(r" \d+%( |$)", line)]
    assert rows == [
        "contracts/sums.tolk",
        "contracts/till.tolk",
        "tests/sums_test.tolk",
        "tests/test_till.py",
        "TOTAL",
    ]
    lcov = Path("coverage.lcov").read_text().partition("SF:contracts/till.tolk")[2]
    assert {"DA:17,1", "DA:19,0", "BRDA:15,0,throw,0", "FNDA:0,another"} < set(lcov.split("\n"))
    xml = ElementTree.parse("coverage.xml").find(".//class[@name='till.tolk']//line[@number='12']")
    assert xml.get("condition-coverage") == "80% (4/5)"
    page = next(Path("htmlcov").glob("*till_tolk.html")).read_text()
    assert "line 12 didn't take the arm on line 23" in page.replace("&#x27;", "'")
    assert page.count('<span class="t">') == CONTRACT.count("\n")


def test_source_and_omit_choose_the_files_and_one_that_never_ran_is_listed(
    pytester, write, monkeypatch
):
    # From Python 3.14 coverage.py has another default, which warns of contexts.
    monkeypatch.setenv("COVERAGE_CORE", "ctrace")
    config = '[tool.coverage.run]\nomit = ["*/old_*"]\nrelative_files = true'
    write(
        **{"contracts/idle.tolk": SUMS, "contracts/old_sums.tolk": SUMS, "pyproject.toml": config}
    )

    result = pytester.runpytest_subprocess(
        "-Werror", "--cov=contracts", "--cov-report=json", "--cov-context=test"
    )

    result.assert_outcomes(passed=3, warnings=0)
    files = json.loads(Path("coverage.json").read_text())["files"]
    assert list(files) == ["contracts/idle.tolk", "contracts/sums.tolk"]
    assert reported("contracts/sums.tolk") == without_branches(expected(SUMS)) | {4: "missed"}
    assert reported("contracts/idle.tolk") == dict.fromkeys(expected(SUMS), "missed")
    (data := coverage.CoverageData()).read()
    contexts = data.contexts_by_lineno("contracts/sums.tolk")
    data.close()
    assert contexts[20] == ["tests/sums_test.tolk::test_factorial|run"]
    refused = pytester.run(sys.executable, "-m", "coverage", "report")
    assert 'needs plugins = ["chainjig.ton.coverage"]' in str(refused.stderr)


def test_coverages_own_commands_work_once_the_plugin_is_named(pytester, write):
    write(**{".coveragerc": "[run]\nplugins = chainjig.ton.coverage\nsource = contracts"})

    pytester.run(sys.executable, "-m", "coverage", "run", "-m", "pytest").assert_outcomes(passed=3)
    pytester.run(sys.executable, "-m", "coverage", "json")

    assert reported("contracts/sums.tolk") == without_branches(expected(SUMS)) | {4: "missed"}


def test_an_older_compiler_is_named_and_its_files_are_not_called_untested(pytester):
    pytester.makefile(".tolk", a_test="get fun test_a() { return 1; }")
    pytester.makepyfile(test_b="def test_b(): pass")

    result = pytester.runpytest_subprocess("--cov=.", "--tolk=0.99", "--cov-fail-under=50")

    result.assert_outcomes(passed=2)
    result.stdout.fnmatch_lines(["No coverage of a_test.tolk: it needs Tolk 1.4."])
    result.stdout.fnmatch_lines(["--cov-fail-under cannot pass*"])
    assert result.ret == 1
    result.stdout.no_fnmatch_line("a_test.tolk * 0%")


def test_an_endless_loop_is_never_partial():
    loops = "while (true) {}", "do {} while ( true );", "while (trueish) {}"
    assert Outline("\n".join(["fun f() {", *loops, "}"])).no_branch == {2, 3}
