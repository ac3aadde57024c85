// chainjig's testing library. library.py fills in the names that start with a dollar sign.
//
// A function tells the runner what happened through a mark in the VM's log, which no catch can
// take back. The mark holds a nonce, so a print does not look like one.
$imports

struct test {}
struct Assert {}

fun chainjig_markFailure(): void asm "B{$failure} B>$$ DEBUGSTR";
fun chainjig_markField(): void asm "B{$field} B>$$ DEBUGSTR";
fun chainjig_markRejection(): void asm "B{$rejection} B>$$ DEBUGSTR";
fun chainjig_markExpectation(code: int): void asm "B{$expectation} B>$$ DEBUGSTR s0 DUMP DROP";
fun chainjig_quit(): void asm "CONT:<{ RETALT }> c1 POP RETALT";
fun chainjig_dumpText(text: $text): void
    asm "$open_text UNTIL:<{ s0 DUMP DUP SREMPTY DUP IFNOT:<{ SWAP PLDREF CTOS SWAP }> }> DROP";

fun chainjig_c7(): tuple asm "c7 PUSH";
fun chainjig_setC7(c7: tuple): void asm "c7 POP";
fun chainjig_setParam<T>(value: T, index: int): void
    asm "c7 PUSH DUP FIRST 2SWAP SETINDEXVAR 0 SETINDEX c7 POP";
fun chainjig_sliceOf(text: $text): slice asm "$open_text";
fun chainjig_gas(): int asm "GASCONSUMED";
fun chainjig_length(items: tuple): int asm "TLEN";
// From Tolk 1.2 no one type takes `address`, `any_address` and `address?`, whose null is addr_none.
fun chainjig_address<T>(addr: T): slice asm "DUP ISNULL IF:<{ DROP b{00} PUSHSLICE }>";
fun chainjig_tag(addr: slice): int asm "2 PLDU";
fun chainjig_sameBits(a: slice, b: slice): bool asm "SDEQ";

// In a cell of its own, so a passing assertion does not pay to load it.
@inline_ref
fun chainjig_fail<A, B>(name: $text, actual: A, expected: B, msg: $text, at: $text): void {
    chainjig_markFailure();
    chainjig_dumpText(name);
    chainjig_markField();
    chainjig_dumpText(at);
    chainjig_markField();
    chainjig_dumpText(msg);
    chainjig_markField();
    debug.print(actual);
    chainjig_markField();
    debug.print(expected);
    chainjig_quit();
}

@inline
fun test.expectExitCode(exitCode: int): void {
    chainjig_markExpectation(exitCode);
}

@inline
fun test.assume(condition: bool): void {
    if (!condition) {
        chainjig_markRejection();
        chainjig_quit();
    }
}

@inline
fun test.getC7(): tuple {
    return chainjig_c7();
}

@inline
fun test.setC7(c7: tuple): void {
    chainjig_setC7(c7);
}

@inline
fun test.setConfigParam<T>(value: T, index: int): void {
    chainjig_setParam(value, index);
}

@inline
fun test.setTime(now: int): void {
    chainjig_setParam(now, 3);
}

@inline
fun test.setBlockLogicalTime(blockLT: int): void {
    chainjig_setParam(blockLT, 4);
}

@inline
fun test.setLogicalTime(lt: int): void {
    chainjig_setParam(lt, 5);
}

@inline
fun test.setOriginalBalance(balance: coins, extraCurrencies: cell? = null): void {
    val pair: [coins, cell?] = [balance, extraCurrencies];
    chainjig_setParam(pair, 7);
}

@inline
fun Assert.equal(actual: int, expected: int, msg: $text = ""$caller): void {
    if (actual != expected) { chainjig_fail("equal", actual, expected, msg, $at); }
}

@inline
fun Assert.notEqual(actual: int, expected: int, msg: $text = ""$caller): void {
    if (actual == expected) { chainjig_fail("notEqual", actual, expected, msg, $at); }
}

@inline
fun Assert.equalAddress<A, B>(actual: A, expected: B, msg: $text = ""$caller): void {
    val (a, b) = (chainjig_address(actual), chainjig_address(expected));
    if (!chainjig_sameBits(a, b)) { chainjig_fail("equalAddress", a, b, msg, $at); }
}

// The cast makes it a check at run time: a global that was never set is null, whatever its type.
@inline
fun Assert.isNull<T>(value: T, msg: $text = ""$caller): void {
    if ((value as T?) != null) { chainjig_fail("isNull", value, 0, msg, $at); }
}

@inline
fun Assert.notNull<T>(value: T, msg: $text = ""$caller): void {
    if ((value as T?) == null) { chainjig_fail("notNull", null, 0, msg, $at); }
}

@inline
fun Assert.isTrue(flag: bool, msg: $text = ""$caller): void {
    if (!flag) { chainjig_fail("isTrue", flag, 0, msg, $at); }
}

@inline
fun Assert.isFalse(flag: bool, msg: $text = ""$caller): void {
    if (flag) { chainjig_fail("isFalse", flag, 0, msg, $at); }
}

@inline
fun Assert.greaterThan(a: int, b: int, msg: $text = ""$caller): void {
    if (a <= b) { chainjig_fail("greaterThan", a, b, msg, $at); }
}

@inline
fun Assert.greaterThanOrEqual(a: int, b: int, msg: $text = ""$caller): void {
    if (a < b) { chainjig_fail("greaterThanOrEqual", a, b, msg, $at); }
}

@inline
fun Assert.lessThan(a: int, b: int, msg: $text = ""$caller): void {
    if (a >= b) { chainjig_fail("lessThan", a, b, msg, $at); }
}

@inline
fun Assert.lessThanOrEqual(a: int, b: int, msg: $text = ""$caller): void {
    if (a > b) { chainjig_fail("lessThanOrEqual", a, b, msg, $at); }
}

@inline
fun Assert.size(t: tuple, expected: int, msg: $text = ""$caller): void {
    val actual = chainjig_length(t);
    if (actual != expected) { chainjig_fail("size", actual, expected, msg, $at); }
}

@inline
fun Assert.isInternalAddress<T>(addr: T, msg: $text = ""$caller): void {
    val bits = chainjig_address(addr);
    if (chainjig_tag(bits) != 2) { chainjig_fail("isInternalAddress", bits, 0, msg, $at); }
}

@inline
fun Assert.isExternalAddress<T>(addr: T, msg: $text = ""$caller): void {
    val bits = chainjig_address(addr);
    if (chainjig_tag(bits) != 1) { chainjig_fail("isExternalAddress", bits, 0, msg, $at); }
}

@inline
fun Assert.isNoneAddress<T>(addr: T, msg: $text = ""$caller): void {
    val bits = chainjig_address(addr);
    if (chainjig_tag(bits) != 0) { chainjig_fail("isNoneAddress", bits, 0, msg, $at); }
}

// The figure includes the call itself, so the function's own gas is below any limit that it meets.
@inline
fun Assert.consumesLessThan(fn: () -> void, gasLimit: int, msg: $text = ""$caller): void {
    val before = chainjig_gas();
    fn();
    val used = chainjig_gas() - before;
    if (used > gasLimit) { chainjig_fail("consumesLessThan", used, gasLimit, msg, $at); }
}

@inline
fun Assert.fail(message: $text, code: $text = ""$caller): void {
    chainjig_fail("fail", chainjig_sliceOf(code), 0, message, $at);
}
