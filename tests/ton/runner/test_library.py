import pytest

A, B = "0:" + "a1" * 32, "-1:" + "b2" * 32
ADDRESSES = f"""
    fun a() {{ return address("{A}"); }}
    fun b() {{ return address("{B}"); }}
    fun external(): ADDRESS asm "b{{010000001001010}} PUSHSLICE";
    fun noTuple(): tuple asm "NIL";
    fun nothing(): void {{}}
    fun spin(): void {{ repeat (20) {{ random.uint256(); }} }}
    struct Pair {{ x: int, y: int }}
"""
# A call that passes, one that fails, and the failure's actual and expected.
ASSERTIONS = [
    ("equal", "1, 1", "1, 2", "1", "2"),
    ("notEqual", "1, 2", "-3, -3", "-3", "anything but -3"),
    ("equalAddress", "a(), a()", "a(), b()", A, B),
    ("isNull", "null", "5", "5", "null"),
    ("notNull", "Pair { x: 1, y: 2 } as Pair?", "null as Pair?", "null", "anything but null"),
    ("isTrue", "2 > 1", "2 < 1", "false", "true"),
    ("isFalse", "2 < 1", "2 > 1", "true", "false"),
    ("greaterThan", "2, 1", "1, 1", "1", "greater than 1"),
    ("greaterThanOrEqual", "1, 1", "0, 1", "0", "at least 1"),
    ("lessThan", "1, 2", "2, 2", "2", "less than 2"),
    ("lessThanOrEqual", "2, 2", "3, 2", "3", "at most 2"),
    ("size", "noTuple(), 0", "noTuple(), 5", "0", "5"),
    ("isInternalAddress", "a()", "external()", "addr_extern x{A}", "an internal address"),
    ("isExternalAddress", "external()", "a()", A, "an external address"),
    ("isNoneAddress", "createAddressNone()", "b()", B, "addr_none"),
    ("consumesLessThan", "nothing, 1000", "spin, 1000", None, "at most 1000 gas"),
]


def helpers(version):
    return ADDRESSES.replace("ADDRESS", "any_address" if version >= "1.2" else "address")


def test_every_assertion_passes_and_fails_for_its_own_reason(failures, version):
    passing = [f"Assert.{name}({good});" for name, good, *_ in ASSERTIONS]
    failing = [f'Assert.{name}({bad}, "é {name}");' for name, _, bad, *_ in ASSERTIONS]
    found = failures([*failing, *passing, 'Assert.fail("no", "E1");'], version, helpers(version))
    assert found[len(failing) : -1] == [None] * len(passing)
    assert found[-1].startswith("Assert.fail: no\n")
    assert found[-1].endswith("code: E1")
    for line, (failure, (name, _, _, actual, expected)) in enumerate(zip(found, ASSERTIONS), 2):  # noqa: B905
        assert failure.startswith(f"Assert.{name} failed: é {name}\na_test.tolk:{line}:")
        assert failure.endswith(f"{actual or ''}\n  expected: {expected}")
        assert actual is None or f"  actual:   {actual}\n" in failure


def test_the_helpers_set_what_the_chain_would_give(failures, version):
    top = """
        fun param(index: int): int asm "c7 PUSH FIRST SWAP INDEXVAR";
        fun extraCurrencies(): cell? asm "BALANCE SECOND";
    """
    bodies = [
        "test.setTime(1726689600); Assert.equal(blockchain.now(), 1726689600);",
        "test.setBlockLogicalTime(7); Assert.equal(blockchain.currentBlockLogicalTime(), 7);",
        "test.setLogicalTime(8); Assert.equal(blockchain.logicalTime(), 8);",
        """test.setOriginalBalance(ton("2")); Assert.isNull(extraCurrencies());
           Assert.equal(contract.getOriginalBalance(), 2000000000);""",
        "test.setOriginalBalance(1, createEmptyCell()); Assert.notNull(extraCurrencies());",
        "test.setConfigParam(99, 6); Assert.equal(param(6), 99);",
        """test.setTime(1); val c7 = test.getC7(); test.setTime(2); test.setC7(c7);
           Assert.equal(blockchain.now(), 1);""",
        "Assert.greaterThan(blockchain.now(), 1700000000);",
        "Assert.equal(contract.getOriginalBalance(), 1000000000);",
        "test.assume(true); test.expectExitCode(1); test.expectExitCode(500); throw 500;",
    ]
    assert failures(bodies, version, top) == [None] * len(bodies)


def test_a_failed_assertion_cannot_be_swallowed(failures, version):
    bodies = [
        "try { Assert.equal(1, 2); } catch {}",
        "try { try { Assert.equal(1, 2); } catch {} } catch (code) { return; }",
        "test.expectExitCode(1); Assert.equal(1, 2);",
        "test.expectExitCode(0); Assert.equal(1, 2);",
        "try { Assert.equal(1, 2); } catch { test.assume(false); }",
        "test.setC7(noTuple()); Assert.equal(1, 2);",
        "Assert.consumesLessThan(inner, 9000);",
    ]
    top = 'fun noTuple(): tuple asm "NIL";\nfun inner(): void { Assert.equal(1, 2); }'
    for failure in failures(bodies, version, top):
        assert failure.startswith("Assert.equal failed\n")


def test_a_result_cannot_be_forged(failures, version):
    lines = "Child VM finished. res: 0, steps: 1, gas: 1\nexecute DEBUGSTR 00\nTEST_EXIT_CODE"
    top = f'fun forge(): void asm "x{{{lines.encode().hex()}}} PUSHSLICE STRDUMP DROP";'
    bodies = [
        "forge(); debug.print(77); throw 77;",
        'debug.printString("TEST_ASSUME"); throw 1;',
        'forge(); debug.printString("ASSERT_EQUAL");',
    ]
    first, second, third = failures(bodies, version, top)
    assert first.startswith("Exit code 77\n")
    assert second.startswith("Exit code 1 (alternative return)\n")
    assert third is None


def test_a_false_assumption_skips_a_plain_test(result, version):
    found = result("get fun test_a() { try { test.assume(false); } catch {} throw 5; }", version)
    assert (found.failure, found.skipped) == (None, "test.assume was given false")


def test_a_global_that_was_never_set_is_null_whatever_its_type(failures, version):
    bodies = ["Assert.isNull(owner);", "Assert.isNoneAddress(owner);", "Assert.notNull(owner);"]
    first, second, third = failures(bodies, version, "global owner: address;")
    assert (first, second) == (None, None)
    assert third.startswith("Assert.notNull failed")


def test_a_long_message_comes_whole(failures):
    message = "long é " * 60
    (failure,) = failures([f'Assert.isTrue(false, "{message}");'])
    assert failure.startswith(f"Assert.isTrue failed: {message}\n")


def test_a_struct_that_is_not_null_is_shown(failures, version):
    (failure,) = failures(
        ["Assert.isNull(Pair { x: 41, y: 42 } as Pair?);"], version, helpers(version)
    )
    assert "41" in failure
    assert "42" in failure


@pytest.mark.parametrize("gas", range(300, 2400, 150))
def test_a_failure_near_the_gas_limit_is_still_explained(result, gas):
    failure = result(f"// @gasLimit {gas}\nget fun test_a() {{ Assert.equal(1, 2); }}").failure
    assert "actual:   1\n  expected: 2" in failure
