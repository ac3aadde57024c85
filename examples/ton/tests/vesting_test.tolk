// Fuzzing a struct needs Tolk 1.4, which is the default.
import "@chainjig/testing"
import "../contracts/vesting"

const OWNER = address("0:1111111111111111111111111111111111111111111111111111111111111111")

fun hundredDays(): Vesting {
    return { owner: OWNER, total: ton("1000"), paid: 0, start: 0, duration: 100 * 86400 };
}

// @scope claim
get fun test_a_quarter_of_the_time_pays_a_quarter() {
    var vesting = hundredDays();
    test.setTime(25 * 86400);
    Assert.equal(vesting.claim(OWNER), ton("250"));
}

// @scope claim
get fun test_nothing_is_paid_twice() {
    var vesting = hundredDays();
    test.setTime(86400);
    vesting.claim(OWNER);

    test.expectExitCode(ERR_NOTHING_DUE);
    vesting.claim(OWNER);
}

// @scope claim
get fun testFuzz_only_the_owner_may_claim(sender: address) {
    test.assume(sender != OWNER);
    var vesting = hundredDays();

    test.expectExitCode(ERR_NOT_OWNER);
    vesting.claim(sender);
}

get fun test_with_no_duration_all_is_vested_at_the_start() {
    var vesting = hundredDays();
    vesting.duration = 0;
    Assert.equal(vesting.vestedAt(vesting.start), vesting.total);
}

// @runs 2000
get fun testFuzz_no_more_than_the_total_is_vested(vesting: Vesting, time: uint32) {
    Assert.lessThanOrEqual(vesting.vestedAt(time), vesting.total);
}

// @runs 2000
get fun testFuzz_what_is_vested_stays_vested(vesting: Vesting, time: uint32, wait: uint32) {
    Assert.greaterThanOrEqual(vesting.vestedAt(time + wait), vesting.vestedAt(time));
}

get fun testFuzz_the_storage_fits_in_one_cell(vesting: Vesting) {
    Assert.equalAddress(Vesting.fromCell(vesting.toCell()).owner, vesting.owner);
}
