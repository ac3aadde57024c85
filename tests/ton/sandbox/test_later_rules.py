"""The rules of TVM 13 to 15 that the emulator lacks: each is applied, or refused when it is met."""

from contextlib import suppress

import pytest
from nacl.signing import SigningKey

from chainjig import UnsupportedError
from chainjig.ton import Cell, GetMethodFailed, begin_cell, to_nano
from chainjig.ton.cells import bridge, dictionaries
from chainjig.ton.cells.raw import RawCell
from chainjig.ton.sandbox import later_rules, layouts
from chainjig.ton.tvm.emulator import LOG_WITH_STACKS

IDENTITY = 1 << 248
#: A signature of anything under the identity.
FORGED = b"\x01" + bytes(63)
BASE_POINT = 0xE2F2AE0A6ABC4E71A884A961C500515F58E30B6AA582DD8DB6A65945E08D2D76
FINE_FOR_A_CELL = 6_666 // 4
GUARD = """
fun onInternalMessage(in: InMessage) {
    if (in.body.isEmpty()) { return; }
    var (body, sum) = (in.body, 0);
    repeat (body.loadUint(16)) { sum += 1; }
    val key = body.loadUint(256);
    assert (isSignatureValid(5, body.loadBits(512), key)) throw 33;
    repeat (body.loadUint(16)) { sum += 1; }
    contract.setData(beginCell().storeUint(sum, 32).endCell());
}
"""
ACTOR = """
fun setActions(list: cell): void asm "c5 POP"
fun onInternalMessage(in: InMessage) {
    if (!in.body.isEmpty()) { setActions(in.body.loadRef()); }
}
"""


def set_version(ton, version):
    ton.set_config_param(8, begin_cell().store_uint(0xC4 << 96 | version << 64 | 0x3EE, 104))


@pytest.fixture
def run_asm(ton, project):
    """Runs assembly, which leaves one value, as a get-method."""

    def run_asm(code):
        text = (
            f'fun raw(): unknown asm "{code}"\nget fun run() {{ return raw(); }}\nfun main() {{}}'
        )
        contract = ton.set_account("0:" + "11" * 32, code=project("raw.tolk", text))
        return contract.get.run()

    return run_asm


def estimate(stated_fee):
    header = "NEWC 196 INT SWAP 9 STU 0 INT SWAP 200 STU 0 INT SWAP 73 STU"
    return f"{header} {stated_fee} INT STGRAMS 0 INT SWAP 98 STU ENDC 1024 INT SENDMSG"


def recover(v):
    return f"7 INT {v} INT 1 INT 9 INT ECRECOVER NULLSWAPIFNOT NULLSWAPIFNOT2 3 1 BLKDROP2"


@pytest.mark.parametrize(
    ("code", "version", "words"),
    [
        ("2000 INT QPOW2 ISNAN", 13, "QPOW2"),
        ("1 INT 300 INT QUIET RSHIFTC ISNAN", 14, "quiet shift"),
        ("PUSHNAN 100 LSHIFT#", 14, "NaN"),
        ("1 INT 0 INT QDIV 5 RSHIFT#", 14, "NaN"),
        ("c4 SAVE c4 SAVE 1 INT", 14, "SAVECTR"),
        ("0 INT 3 INT RIST255_MUL", 14, "RIST255_MUL"),
        ("1 INT 0 INT RIST255_MUL", 14, "RIST255_MUL"),
        (recover(28), 14, "v = 28"),
        (f"5 INT x{{{FORGED.hex()}}} PUSHSLICE {IDENTITY} INT CHKSIGNU", 14, "CHKSIGNU"),
        (
            f"x{{05}} PUSHSLICE x{{{FORGED.hex()}}} PUSHSLICE {IDENTITY} INT CHKSIGNS",
            14,
            "CHKSIGNS",
        ),
        (estimate(10**9), 14, "SENDMSG"),
    ],
    ids=range(11),
)
def test_an_instruction_is_refused_only_under_its_version(ton, run_asm, code, version, words):
    with pytest.raises(UnsupportedError, match=f"{words}.*TVM {version}"):
        run_asm(code)
    set_version(ton, version - 1)
    # The old rule holds now, which for some is to throw.
    with suppress(GetMethodFailed):
        run_asm(code)


@pytest.mark.parametrize(
    ("code", "result"),
    [
        ("1 INT 0 INT QDIV DROP 3 INT 2 LSHIFT#", 12),
        (f"{BASE_POINT} INT 0 INT RIST255_MUL", 0),
        (f"{BASE_POINT} INT 1 INT RIST255_MUL", BASE_POINT),
        (recover(0), -1),
        (f"5 INT x{{{'77' * 64}}} PUSHSLICE {IDENTITY} INT CHKSIGNU", 0),
        (estimate(0), 66_667),
        (estimate(5), 66_667),
    ],
    ids=range(7),
)
def test_what_no_rule_changes_is_not_refused(run_asm, code, result):
    assert run_asm(code) == result


@pytest.mark.parametrize("code", ["2000 INT POW2", "1 INT 300 INT RSHIFTC"])
def test_a_plain_shift_still_throws(ton, run_asm, code):
    with ton.expect_exit(5):
        run_asm(code)


def signed(key, signature, before=0, after=0):
    body = begin_cell().store_uint(before, 16).store_uint(key, 256).store_bytes(signature)
    return body.store_uint(after, 16)


@pytest.mark.parametrize(("before", "after"), [(0, 0), (0, 4_000), (900, 4_000), (0, 30_000)])
def test_a_weak_key_is_found_anywhere_in_a_transaction(ton, alice, project, before, after):
    guard, key = ton.deploy(project("guard.tolk", GUARD)), SigningKey(bytes(range(32)))
    signature = key.sign((5).to_bytes(32)).signature
    alice.send(guard, signed(int.from_bytes(bytes(key.verify_key)), signature, before, after))
    balance = alice.balance
    with pytest.raises(UnsupportedError, match="CHKSIGNU"):
        alice.send(guard, signed(IDENTITY, FORGED, before, after))
    assert alice.balance == balance


def test_a_weak_key_is_found_before_a_megabyte_of_throws(ton, alice, project):
    """Even a brief log has a line for each of these, so the emulator drops its start."""
    start, _, end = GUARD.rpartition("sum += 1;")
    text = f'{start}pass();{end}fun pass(): void asm "0 INT 63 THROWIF"'
    prices = ton.config[21].begin_parse()
    before_limit, _ = prices.load_bits(8 + 2 * 64 + 8 + 64), prices.load_uint(64)
    with_more_gas = begin_cell().store_bits(before_limit).store_uint(3_000_000, 64)
    ton.set_config_param(21, with_more_gas.store_slice(prices))
    guard = ton.deploy(project("guard.tolk", text))
    with pytest.raises(UnsupportedError, match="CHKSIGNU"):
        alice.send(guard, signed(IDENTITY, FORGED, 0, 60_000), value=to_nano(1))


def test_an_ordinary_signature_is_inspected_once(ton, alice, project, monkeypatch):
    guard, key = ton.deploy(project("guard.tolk", GUARD)), SigningKey(bytes(range(32)))
    body = signed(int.from_bytes(bytes(key.verify_key)), key.sign((5).to_bytes(32)).signature)
    alice.send(guard, body)
    emulator = ton._network.emulator
    logs, run = [], emulator.run_transaction
    monkeypatch.setattr(
        emulator,
        "run_transaction",
        lambda job, log, **how: logs.append(log) or run(job, log, **how),
    )
    alice.send(guard, body)
    assert len(logs) == 2
    assert LOG_WITH_STACKS not in logs


def chain_of(cells):
    cell = begin_cell().store_uint(0, 16).end_cell()
    for number in range(1, cells):
        cell = begin_cell().store_uint(number, 16).store_ref(cell).end_cell()
    return cell


def both_versions(ton, send, older):
    """Gives the failed transaction and its account's balance, under an older version and ours."""
    start, results = ton.snapshot(), []
    for version in (older, 15):
        ton.revert(start)
        set_version(ton, version)
        failed = send().step()
        results.append((failed, ton.account(failed.to).balance))
    return results


@pytest.mark.parametrize("mode", [1, 17], ids=["kept", "bounced"])
def test_messages_before_a_failed_action_are_fined(ton, alice, puppet, relay, mode):
    order = relay(alice, chain_of(10), then=relay(alice, Cell.empty(), to_nano(50), mode))
    (old, old_balance), (new, balance) = both_versions(
        ton, lambda: alice.start(puppet, order, check=False), 14
    )
    fine = 10 * FINE_FOR_A_CELL
    assert (new.action_code, new.fees) == (37, old.fees + fine)
    assert [message.value for message in new.sent] == [message.value - fine for message in old.sent]
    assert (len(new.sent), balance) == ((1, old_balance) if mode == 17 else (0, old_balance - fine))


def test_a_failed_action_phase_bounces_value_that_was_to_be_carried_on(ton, alice, puppet, relay):
    def order(mode):
        failing = relay(alice, Cell.empty(), to_nano(50), 16)
        return relay(alice, Cell.empty(), 10**6, mode, then=failing)

    set_version(ton, 13)
    start = ton.snapshot()
    assert not alice.send(puppet, order(64), check=False).find(bounced=True)
    ton.revert(start)
    # The emulator's own bounce, where the first message carries none of the value.
    expected = alice.send(puppet, order(0), check=False).transactions
    balances = alice.balance, puppet.balance
    ton.revert(start)
    set_version(ton, 14)
    failed, back = alice.send(puppet, order(64), check=False).transactions
    assert (failed.fees, back.value, back.bounced) == (expected[0].fees, expected[1].value, True)
    assert (alice.balance, puppet.balance) == balances


@pytest.mark.parametrize("bounce", [1, 2, 3], ids=["short", "rich root", "rich"])
def test_our_bounce_is_the_emulators_to_the_bit(ton, alice, puppet, other, relay, bounce):
    failing = relay(alice, chain_of(3), to_nano(50), 17)
    failed = alice.send(puppet, relay(other, failing, bounce=bounce), check=False).transactions[1]
    result = failed._emulator.run_transaction(failed._job)
    outcome, config = layouts.read_transaction(result.transaction), ton._network.state.config
    account = later_rules._settled(failed._job, result, outcome, failed._envelope, config, 0)
    assert outcome.sent[0].cell.to_boc() == failed._outcome.sent[0].cell.to_boc()
    assert outcome.fees == failed.fees
    ours, theirs = map(layouts.AccountState.of, (account, result.account))
    assert ours.to_boc(failed._envelope.to) == theirs.to_boc(failed._envelope.to)


def test_a_fine_at_two_prices_is_refused(ton, alice, puppet, relay):
    failing = relay(alice, Cell.empty(), to_nano(50))
    dear = relay("-1:" + "ab" * 32, Cell.empty(), then=failing)
    with pytest.raises(UnsupportedError, match="both the masterchain and the basechain"):
        alice.send(puppet, relay(alice, Cell.empty(), then=dear))


def sending(message, mode, count=1):
    actions = Cell.empty()
    for _ in range(count):
        action = begin_cell().store_ref(actions).store_uint(layouts.SEND_ACTION << 8 | mode, 40)
        actions = action.store_ref(message).end_cell()
    return begin_cell().store_ref(actions)


def draft(to, *, sender=None, content=None):
    cell = begin_cell().store_uint(4, 4).store_address(sender).store_address(to.address)
    cell.store_coins(10**6).store_uint(0, 105)
    return cell.store_cell(content or begin_cell().store_uint(0, 2).end_cell()).end_cell()


@pytest.fixture
def actor(ton, project):
    return ton.deploy(project("actor.tolk", ACTOR), value=to_nano(10))


@pytest.mark.parametrize(("mode", "forged", "code"), [(0, True, 35), (0xC0, False, 34)])
def test_an_error_that_mode_2_now_ignores_is_refused(ton, alice, actor, mode, forged, code):
    message = draft(alice, sender=alice.address if forged else None)
    with ton.expect_exit(code):
        alice.send(actor, sending(message, mode))
    with pytest.raises(UnsupportedError, match=f"code {code}.*TVM 13"):
        alice.send(actor, sending(message, mode | 2))


def test_the_size_of_all_messages_is_limited(alice, actor):
    message = draft(
        alice, content=begin_cell().store_uint(1, 2).store_ref(chain_of(255)).end_cell()
    )
    assert len(alice.start(actor, sending(message, 1, 80)).step().sent) == 80
    with pytest.raises(UnsupportedError, match="20,736 cells"):
        alice.send(actor, sending(message, 1, 81))


@pytest.mark.parametrize("mode", [0, 1, 2, 18])
def test_a_change_of_libraries_is_refused(alice, puppet, do, mode):
    with pytest.raises(UnsupportedError, match=r"changes a library.*TVM 15"):
        alice.send(puppet, do.Publish(library=Cell.empty(), mode=mode))


def test_a_message_with_libraries_is_refused(alice, actor, puppet):
    library = RawCell(7, 8)
    libraries = dictionaries.build({bridge.hash_of(library): RawCell(0, 1, library)}, 256)
    content = bridge.to_cell(RawCell(0b10_00001_0, 8, libraries))
    with pytest.raises(UnsupportedError, match="carries libraries"):
        alice.send(actor, sending(draft(puppet, content=content), 1))


def test_a_fourth_library_is_refused_only_if_it_is_loaded(ton, alice, project):
    source = """fun onInternalMessage(in: InMessage) {
        var (body, sum) = (in.body, 0);
        repeat (body.loadUint(8)) { sum += body.loadRef().beginParse().loadUint(8); }
        contract.setData(beginCell().storeUint(sum, 8).endCell());
    }"""
    # The library that is a contract's whole code does not count.
    reader = ton.deploy(ton.add_library(project("reader.tolk", source)))

    def reading(count):
        body = begin_cell().store_uint(count, 8)
        for number in range(4):
            body.store_ref(ton.add_library(begin_cell().store_uint(number, 8).end_cell()))
        return body

    alice.send(reader, reading(3))
    with pytest.raises(UnsupportedError, match="more libraries than the 3"):
        alice.send(reader, reading(4))


def test_the_checks_stand_down_for_a_newer_emulator(ton, alice, puppet, do):
    network = ton._network
    network.state = network.state._replace(
        config=network.state.config._replace(emulator_version=15)
    )
    assert alice.send(puppet, do.Publish(library=Cell.empty(), mode=1)).transactions[0].success


def test_a_tolk_test_is_held_to_the_same_rules_and_sees_blocks(pytester):
    tests = """
    fun twice(): void asm "c4 SAVE c4 SAVE"
    fun lastBlock(): int asm "PREVMCBLOCKS FIRST THIRD"
    get fun test_saves() { twice(); }
    get fun test_blocks() { assert (lastBlock() > 0) throw 50; }
    """
    pytester.makefile(".tolk", rules_test=tests)
    result = pytester.runpytest()
    result.assert_outcomes(passed=1, failed=1)
    result.stdout.fnmatch_lines(["*SAVECTR*TVM 14*"])


def test_an_account_that_is_deleted_for_its_debt_is_destroyed(ton, alice, puppet_source):
    poor = ton.deploy(puppet_source, workchain=-1, value=to_nano("0.1"))
    ton.now += 10 * 365 * 86400
    assert not alice.send(poor, value=1, check=False).transactions[0].destroyed
    ton.now += 1
    # This value is too small to bounce, so it stays at the address.
    assert alice.send(poor, value=1, check=False).transactions[0].destroyed
