"""Whole pytest runs on Tolk files."""

from xml.etree import ElementTree

import pytest

SUITE = """import "@chainjig/testing"

// @scope Pool::onSwap
get fun test_passes() { debug.printString("héllo"); }

get fun test_fails() { Assert.equal(1, 2, "<é> & %s"); }

// @todo soon
get fun test_later() { throw 5; }

// @runs 7
get fun testFuzz_small(x: uint8) { Assert.lessThan(x, 256); }
"""


@pytest.fixture
def run(own_cache, pytester):
    def run(*args, source=SUITE, name="a_test.tolk"):
        path = pytester.path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(source if isinstance(source, bytes) else source.encode())
        return pytester.runpytest_subprocess(*args)

    return run


def cases(pytester):
    return {
        one.get("name"): one for one in ElementTree.parse(pytester.path / "r.xml").iter("testcase")
    }


def properties(case):
    return {one.get("name"): one.get("value") for one in case.iter("property")}


@pytest.mark.parametrize("workers", [(), ("-n", "2")])
def test_each_test_is_an_item(run, pytester, workers):
    result = run("-rsP", "--junitxml=r.xml", *workers)
    result.assert_outcomes(passed=2, failed=1, skipped=1)
    text = result.stdout.str()
    assert text.count("chainjig: Tolk 1.4.2, TVM version 13 (@ton/sandbox 0.41.0)") == 1
    assert "SKIPPED [1] a_test.tolk:9: @todo soon" in text
    assert "héllo" in text
    assert ".py" not in text
    found = cases(pytester)
    assert found["test_fails"].find("failure").text.startswith("Assert.equal failed: <é> & %s\n")
    assert properties(found["test_passes"]) == {"scope": "Pool::onSwap"}
    assert properties(found["testFuzz_small"]) == {"runs": "7"}


def test_pytests_ways_of_choosing_tests_work(run):
    run("-x").assert_outcomes(passed=1, failed=1)
    run("--lf").assert_outcomes(failed=1, deselected=0)
    run("-k", "onSwap or small").assert_outcomes(passed=2, deselected=2)
    run("a_test.tolk::test_later").assert_outcomes(skipped=1)


def test_a_file_as_an_editor_saves_it_gives_the_same_result(run):
    source = "\ufeff" + SUITE.replace("\n", "\r\n")
    result = run("--tolk", "1.3", source=source, name="my tests/é b.test.tolk")
    result.assert_outcomes(passed=2, failed=1, skipped=1)
    result.stdout.fnmatch_lines(["chainjig: Tolk 1.3.0*", "my tests/é b.test.tolk:6:"])


@pytest.mark.parametrize(
    ("source", "options", "words"),
    [
        ("\nget test_a() { nothing(); }", (), "a_test.tolk:2:*error: undefined symbol `nothing`"),
        ("get test_a() {", ("--tolk", "0.99"), "a_test.tolk:1:*error: *"),
        ("fun helper() {}", (), "a_test.tolk has no tests. A test is a get-method*"),
        ("", ("--tolk", "1.2"), "a_test.tolk has no tests*"),
        (SUITE.encode("utf-16"), (), "a_test.tolk:1 is not UTF-8*"),
        (SUITE, ("--tolk", "0.6"), "Cannot host @ton/tolk-js 0.6*0.99.0, 1.0.0*"),
    ],
)
def test_a_file_that_cannot_run_is_a_collection_error(run, source, options, words):
    result = run(*options, source=source)
    result.assert_outcomes(errors=1)
    result.stdout.fnmatch_lines([words])
    assert "Traceback" not in result.stdout.str()


def test_a_test_that_cannot_run_fails_alone(run):
    source = """// @runs 0
        get fun testFuzz_none(x: int) {}
        get fun test_plain(x: int) {}
        get fun testFuzz_code(s: continuation) {}
        get fun test_fine() {}"""
    result = run(source=source)
    result.assert_outcomes(passed=1, failed=3)
    result.stdout.fnmatch_lines(
        [
            "a_test.tolk:1: @runs needs a whole number above 0*",
            "a_test.tolk:3: test_plain has parameters (x)*",
            "a_test.tolk:4: Cannot fuzz `s: continuation`*",
        ]
    )


def test_settings_and_options_reach_the_tests(run, pytester):
    pytester.makepyprojecttoml(
        '[tool.chainjig]\nfuzz = { runs = 5 }\nton = { tolk = "1.1", gas_limit = 90000 }'
    )
    source = "get fun testFuzz_a(x: int8) { repeat (500) { random.uint256(); } }"
    for options, runs in (((), "5"), (("--fuzz-runs", "11"), "11")):
        result = run("--junitxml=r.xml", *options, source=source)
        result.stdout.fnmatch_lines(["chainjig: Tolk 1.1.0*", "*1 passed*"])
        assert properties(cases(pytester)["testFuzz_a"]) == {"runs": runs}


def test_a_long_campaign_shows_its_progress(run):
    result = run("-k", "small", "--fuzz-time", "2s")
    result.assert_outcomes(passed=1, deselected=3)
    result.stderr.fnmatch_lines(["*chainjig: testFuzz_small: *%, * runs"])


def test_a_failure_names_its_seed_and_a_stale_one_is_noticed(run):
    failing = run("--fuzz-seed", "5", source="get fun testFuzz_a(x: int8) { throw 9; }")
    failing.stdout.fnmatch_lines(["  x = 0", "Found on run 1 with --fuzz-seed 5."])
    changed = run(source="get fun testFuzz_a(y: int8) {}")
    changed.stdout.fnmatch_lines(
        ["*testFuzz_a.json has an input that no longer fits*", "*1 passed*"]
    )


@pytest.mark.parametrize("option", ["--fuzz-runs=0", "--fuzz-runs=many", "--fuzz-time=soon"])
def test_a_bad_option_is_a_usage_error(run, option):
    result = run(option)
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    result.stderr.fnmatch_lines([f"*{option.split('=')[0]}: must be *above 0*"])


def test_actons_own_tests_are_skipped_with_the_reason(run, pytester):
    pytester.makefile(".test.tolk", own='import "@acton/testing/expect"\nget fun `test a`() {}')
    result = run("-q", source="get fun test_ours() {}")
    result.assert_outcomes(passed=1, skipped=1)
    result.stdout.fnmatch_lines(["chainjig: skipped 1 file. *use `acton test`."])


def test_tests_in_a_misnamed_file_are_reported_as_skipped(run, pytester):
    pytester.makefile(
        ".tolk",
        test_jar="get fun test_a() { throw 9; }",
        test_helpers="fun testAddress() {}",
        **{"contracts/contest": "get fun test_mode() {}"},
    )
    result = run("-q", source="get fun test_ours() {}")
    result.assert_outcomes(passed=1, skipped=1)
    result.stdout.fnmatch_lines(["chainjig: skipped test_jar.tolk. *must be named*"])
