"""Tests in the forms that jest-tolk documents."""

import pytest

IMPORTS = 'import "../node_modules/@tonkite/jest-tolk/testing.tolk"\nimport "sum.tolk"\n'
SUM = "fun calculateSum(a: int, b: int) {\n    return a + b;\n}"
NOT_AN_INT = """
    fun cast<T, X>(value: X): T asm "NOP";

    // @scope sum()
    get test_fails_if_value_is_not_int() {
        test.expectExitCode(7);
        val a: int = cast<int, null>(null);
        calculateSum(a, 7);
    }
"""


def test_the_documented_forms_pass_on_every_compiler(project, results, version):
    project("sum.tolk", SUM)
    found = results(
        IMPORTS
        + """
        fun div(x: int, y: int): int
            asm "DIV";

        // @scope sum()
        get test_returns_sum_of_numbers() {
            val a: int = 4;
            val b: int = 7;
            assert(calculateSum(a, b) == a + b) throw 100;
        }

        /** @runs 1000 */
        get testFuzz_div(x: int8, y: uint16) {
            if (y == 0) {
                test.expectExitCode(4);
            }
            Assert.equal(x / y, div(x, y));
        }

        /**
         * @scope examples
         */
        get test_fail_with_exit_code_500() {
            test.expectExitCode(500);
            throw 500;
        }

        struct myContract {}
        fun myContract.someDangerousCall() { throw 13; }

        get sample_test() {
            test.setTime(1726689600);
            test.setBlockLogicalTime(1234567);
            test.setLogicalTime(1234568);
            Assert.isTrue(2 + 2 == 4);
            Assert.equal(0xdead, 0xdead);
            test.expectExitCode(13);
            myContract.someDangerousCall();
        }
        """,
        version,
    )
    assert [(one.failure, one.skipped) for one in found.values()] == [(None, None)] * 4
    assert found["testFuzz_div"].tally.passed == 1000


def test_an_unused_call_throws_on_the_oldest_compiler(project, result):
    project("sum.tolk", SUM)
    assert result(IMPORTS + NOT_AN_INT, "0.99").failure is None


@pytest.mark.parametrize("version", ["1.0", "1.4"])
def test_newer_compilers_drop_the_call_and_the_hint_mends_it(project, result, version):
    project("sum.tolk", SUM)
    assert "mark the function @noinline" in result(IMPORTS + NOT_AN_INT, version).failure
    project("sum.tolk", f"@noinline\n{SUM}")
    assert result(IMPORTS + NOT_AN_INT, version).failure is None


@pytest.mark.parametrize("annotation", ["", "// @no-main"])
@pytest.mark.parametrize("entry", ["main", "onInternalMessage"])
def test_a_contract_may_bring_its_entry_point(project, results, version, annotation, entry):
    project("contract.tolk", f"fun {entry}() {{}}\nget fun test_not_ours(): int {{ return 3; }}")
    source = (
        f'{annotation}\nimport "contract"\nget test_a() {{ Assert.equal(test_not_ours(), 3); }}'
    )
    assert {name: one.failure for name, one in results(source, version).items()} == {"test_a": None}
