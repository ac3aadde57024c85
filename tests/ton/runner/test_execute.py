import re

import pytest

from chainjig.core.run import current_run
from chainjig.ton.runner.driver import MAX_GAS

LOOP = "var n = 0; while (true) { n += 1; }"


def test_a_check_that_cannot_fail_gets_a_notice(results):
    results("""
        get fun test_sum(): bool { return helper() == 2; }
        get fun test_number(): int { return 0; }
        get fun helper(): int { return 1; }
        get fun fuzz_sum(x: int) { Assert.equal(x, 1); }
    """)
    uncalled, returned = current_run().take_notices().items()
    assert uncalled[0].startswith("fuzz_sum in a_test.tolk never runs")
    assert returned == (
        "a Tolk test passes even if it returns false: check the value with Assert.isTrue",
        1,
    )


def test_an_exit_code_comes_with_its_meaning_or_its_name(failures, version):
    top = """
        const ERR_NOT_OWNER = 401;
        const ERR_LOW: int = 0x192;
        const AMOUNT = 403;
    """
    bodies = [
        "throw ERR_NOT_OWNER;",
        "assert(blockchain.now() < 5, ERR_LOW);",
        "throw 403;",
        "debug.print(createEmptySlice().loadUint(8));",
        "test.expectExitCode(ERR_NOT_OWNER); throw 5;",
    ]
    assert [failure.splitlines()[0] for failure in failures(bodies, version, top)] == [
        "Exit code 401 (ERR_NOT_OWNER)",
        "Exit code 402 (ERR_LOW)",
        "Exit code 403",
        "Exit code 9 (cell underflow)",
        "Exit code 5 (integer out of range), but expected 401 (ERR_NOT_OWNER)",
    ]


@pytest.mark.parametrize("version", ["1.2", "1.4"])
def test_an_enum_names_its_exit_codes(failures, version):
    top = "enum Errors { Early = 100, Late, Gone = 0x200 }"
    found = failures(["throw Errors.Late;", "throw Errors.Gone;"], version, top)
    assert [failure.splitlines()[0] for failure in found] == [
        "Exit code 101 (Errors.Late)",
        "Exit code 512 (Errors.Gone)",
    ]


@pytest.mark.parametrize("attribute", ["", "@noinline", "@inline_ref"])
@pytest.mark.parametrize(("amount", "line"), [(0, 5), (11, 4), (3, 7)])
def test_a_throw_is_traced_to_its_line(project, result, attribute, amount, line):
    source = f"""fun limit(): int {{ return 10 + (blockchain.now() < 0 ? 1 : 0); }}
        {attribute}
        fun withdraw(amount: int) {{
            assert(amount <= limit()) throw 401;
            val share = 100 / amount;
            if (share == 33) {{
                throw 402;
            }}
            debug.print(share);
        }}"""
    project("vault.tolk", source)
    test = f"withdraw({amount} + (blockchain.now() < 0 ? 1 : 0));"
    failure = result(f'import "vault"\nget fun test_a() {{ {test} }}').failure
    assert f"\nvault.tolk:{line}:\n    {source.splitlines()[line - 1].strip()}" in failure


def test_an_assertion_in_a_helper_gives_the_helpers_line(project, result):
    project("lib/a b.tolk", 'import "@chainjig/testing"\n\nfun check() { Assert.isTrue(false); }')
    failure = result('import "lib/a b"\nget fun test_a() { check(); }').failure
    assert "\nlib/a b.tolk:3:\n    fun check() { Assert.isTrue(false); }\n" in failure


def test_a_missing_exit_code_hints_at_dropped_calls(failures):
    (failure,) = failures(["test.expectExitCode(4); 1 / (blockchain.now() * 0);"])
    assert failure.startswith("Expected exit code 4 (integer overflow or division by zero), but it")
    assert "drops a pure call whose result is unused" in failure


def test_prints_are_shown_and_the_librarys_are_not(results, version):
    address = "0:" + "ab" * 32
    prints = f"""debug.print(-5); debug.printString("hé"); debug.print(null);
        debug.print(address("{address}")); test.expectExitCode(0);"""
    found = results(
        f"""
        get fun test_a() {{ {prints} }}
        get fun test_b() {{ {prints} Assert.equal(1, 2); }}
        get fun test_c() {{ {prints} throw 9; }}
        """,
        version,
    )
    printed = ["-5", "hé", "null", address]
    assert found["test_a"].prints == printed
    for name in ("test_b", "test_c"):
        assert found[name].failure.endswith("\n  ".join(["Debug prints:", *printed]))


def test_running_out_of_gas_tells_exactly_how_much_is_needed(result):
    test = "get fun test_a() { repeat (500) { random.uint256(); } }"
    failure = result(test).failure
    assert "and the limit is 10,000" in failure
    needed = int(re.search(r"@gasLimit (\d+)", failure)[1])
    assert result(f"// @gasLimit {needed}\n{test}").failure is None
    assert result(f"// @gasLimit {needed - 1}\n{test}").failure.startswith("Out of gas")


def test_a_failure_beyond_the_gas_limit_is_told_too(failures):
    (failure,) = failures(["repeat (500) { random.uint256(); } Assert.equal(1, 2);"])
    assert "With that gas it fails too:\nAssert.equal failed" in failure


@pytest.mark.parametrize("start", ["", "acceptExternalMessage();", "setGasLimit(1 << 60);"])
def test_an_endless_loop_ends_at_the_gas_limit(result, start):
    source = f'import "@stdlib/gas-payments"\nget fun test_a() {{ {start} {LOOP} }}'
    assert "is a loop endless?" in result(source).failure


def test_running_out_of_gas_can_be_expected(failures):
    assert failures([f"test.expectExitCode(-14); {LOOP}"]) == [None]


def test_our_own_ceiling_never_counts_as_the_expected_exit(result):
    body = "test.expectExitCode(-14); while (true) { newCell(); }"
    top = 'fun newCell(): void asm "NEWC ENDC DROP";'
    failure = result(f"{top}\n// @gasLimit {MAX_GAS + 1}\nget fun test_a() {{ {body} }}").failure
    assert f"chainjig can give no more than {MAX_GAS:,}" in failure


def test_marks_and_lines_outlast_a_long_run(results):
    found = results(
        """
        fun spin(): void asm "400000 PUSHINT REPEAT:<{ }>";
        // @gasLimit 9000000
        get fun test_a() { spin(); test.expectExitCode(55); spin(); throw 55; }
        // @gasLimit 9000000
        get fun test_b() { debug.print(1); debug.print(2); spin();
            throw 55; }
        """
    )
    assert found["test_a"].failure is None
    assert found["test_b"].failure.endswith(":7:\n    throw 55; }\n\nDebug prints:\n  1\n  2")


def test_a_print_that_is_not_text_loses_nothing(failures):
    top = 'fun junk(): void asm "x{41FF0A42} PUSHSLICE STRDUMP DROP";'
    passing, failing = failures(["junk();", "junk(); Assert.equal(1, 2);"], top=top)
    assert passing is None
    assert failing.endswith("expected: 2\n\nDebug prints:\n  A\\xff\nB")


def test_a_thrown_zero_must_be_expected(failures, version):
    thrown, expected = failures(["throw 0;", "test.expectExitCode(0); throw 0;"], version)
    assert "The rest of the test did not run" in thrown
    assert expected is None


def test_an_expected_code_that_is_no_number_fails(failures):
    (failure,) = failures(["test.expectExitCode(unset);"], top="global unset: int")
    assert failure.startswith("Expected exit code null, but it ended with 0")


@pytest.mark.parametrize("attribute", ["@noinline", "@inline_ref"])
def test_equal_code_elsewhere_is_not_blamed(results, attribute):
    found = results(
        f"""
        {attribute} fun used() {{ throw 70; }}
        {attribute} fun twin() {{ throw 70; }}"""
        """
        get fun test_a() { debug.print(1); used(); }
        get fun test_b() { twin(); }
        get fun test_c() { throw 71; }
        get fun test_d() { throw 71; }
        """
    )
    lines = [re.search(r"a_test.tolk:(\d+)", one.failure)[1] for one in found.values()]
    assert lines == ["2", "3", "6", "7"]


def test_a_limit_that_the_code_sets_is_not_called_a_loop(result):
    body = "setGasLimit(1000); repeat (50) { random.uint256(); }"
    failure = result(f'import "@stdlib/gas-payments"\nget fun test_a() {{ {body} }}').failure
    assert "at a limit that the code set itself" in failure


def test_only_the_uncaught_exception_is_quoted(failures):
    underflow = "debug.print(createEmptySlice().loadUint(8));"
    uncaught, caught = failures([underflow, f"try {{ {underflow} }} catch {{ throw 9; }}"])
    assert ("the TVM says" in uncaught, "the TVM says" in caught) == (True, False)
