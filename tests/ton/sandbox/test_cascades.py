import pytest

from chainjig.core.errors import InputError
from chainjig.ton import (
    Address,
    Cell,
    EndlessCascade,
    ExternalAddress,
    ExternalRejected,
    TransactionFailed,
    begin_cell,
    to_nano,
)

NOBODY = Address("0:" + "77" * 32)


def route(trace):
    return [(one.to, one.name) for one in trace.transactions]


def test_a_cascade_runs_in_the_order_of_logical_time(alice, puppet, other, do, relay):
    deep = relay(puppet, do.Draw())
    trace = alice.send(
        puppet, relay(other, deep, to_nano("0.05"), then=relay(other, do.Echo(left=0)))
    )
    assert route(trace) == [(puppet, "Relay"), (other, "Relay"), (other, "Echo"), (puppet, "Draw")]
    first, second, third, fourth = trace.transactions
    assert [one.parent for one in trace.transactions] == [None, first, first, second]
    assert first.logical_time < second.logical_time < third.logical_time < fourth.logical_time
    assert (first.sender, second.message, second.value) == (alice, deep, to_nano("0.05"))


def test_no_money_is_made_or_lost(alice, puppet, other, do, relay):
    before, alices = puppet.balance + other.balance, alice.balance
    trace = alice.send(puppet, relay(other, do.Draw()), value=10**8)
    paid = sum(one.storage_fee + one.gas_fee + one.forward_fees for one in trace.transactions)
    assert before + 10**8 - puppet.balance - other.balance == paid > trace.fees > 0
    assert alices - alice.balance > 10**8 + trace.wallet_transaction.fees


def test_a_failure_anywhere_raises_and_the_rest_stays_done(alice, puppet, other, do, relay):
    with pytest.raises(TransactionFailed, match=r"other failed: exit code 700 \(ERR_ASK") as caught:
        alice.send(puppet, relay(other, do.Throw()))
    assert (caught.value.exit_code, puppet.storage.bounces) == (700, 1)
    assert [one.success for one in caught.value.trace.transactions] == [True, False, True]


@pytest.mark.parametrize(
    ("bounce", "fields"), [(1, ["id"]), (2, ["id", "extra"]), (3, ["id", "extra"])]
)
def test_a_bounce_has_the_fields_that_came_back(ton, project, alice, puppet, relay, bounce, fields):
    source = """contract C { incomingMessages: Big }
        struct (0x12345678) Big { id: uint64, extra: uint256 }
        fun onInternalMessage(in: InMessage) { throw 99; }"""
    refuser = ton.deploy(project("c.tolk", source))
    big = refuser.messages.Big(id=5, extra=6)
    trace = alice.send(puppet, relay(refuser, big, bounce=bounce), check=False)
    back = trace.expect(to=puppet, message="Big", bounced=True)
    assert back.message == {name: big[name] for name in fields}


def test_a_failed_action_phase_raises(alice, puppet, do, relay):
    with pytest.raises(TransactionFailed, match=r"action phase code 37 \(not enough TON\)") as got:
        alice.send(puppet, relay(alice, do.Draw(), to_nano(50)))
    (failed,) = got.value.failed
    assert (got.value.exit_code, failed.exit_code, failed.action_code) == (37, 0, 37)
    ignored = alice.send(puppet, relay(alice, do.Draw(), to_nano(50), mode=2))
    assert "1 failed action ignored" in str(ignored.expect(ignored_actions=1))


def test_a_message_that_no_code_could_handle_is_a_failure(ton, puppet_source, alice, puppet, do):
    absent = ton.prepare(puppet_source, {"id": 9})
    for to, options, words in (
        (NOBODY, {}, "no contract is there"),
        (absent, {"bounce": False}, "no contract is there"),
        (puppet, {"value": 1, "bounce": False}, "the value is too small to buy gas"),
    ):
        with pytest.raises(TransactionFailed, match=words):
            alice.send(to, do.Draw(), **options)
    with pytest.raises(TransactionFailed, match="send with bounce=False"):
        alice.send("0:" + "78" * 32)


def test_a_payment_needs_no_code(ton, alice, puppet, do, relay):
    assert alice.send(NOBODY, "hi", value=5, bounce=False).expect(comment="hi").skipped
    assert (ton.account(NOBODY).balance, ton.account(NOBODY).status) == (5, "uninitialized")
    # As a token's wallet notifies its owner.
    trace = alice.send(puppet, relay(alice, do.Draw(), value=1, bounce=0))
    assert trace.expect(to=alice, value=1).skipped == "no gas"


def test_a_long_comment_arrives_whole(alice, puppet):
    text = "héllo " * 100
    assert alice.send(puppet, text).transactions[0].message == text


def test_outgoing_external_messages(alice, puppet, do):
    trace = alice.send(puppet, do.Log(topic=7, text="hi"))
    (log,) = trace.external_out
    assert (log.sender, log.to, log.message) == (puppet, ExternalAddress(7, 256), {"text": "hi"})
    assert trace.expect_external(message="Logged").body == do.Logged(text="hi").to_cell()


def test_an_external_message_runs_its_cascade(ton, puppet, other, do, relay):
    trace = ton.send_external(puppet, do.Outside(accept=True, order=relay(other, do.Draw())))
    assert route(trace) == [(puppet, "Outside"), (other, "Draw")]
    assert (trace.transactions[0].sender, trace.wallet_transaction) == (None, None)


def test_an_external_message_may_deploy(ton, puppet_source, alice, do):
    wallet = ton.prepare(puppet_source)
    alice.send(wallet, bounce=False)
    knock = do.Outside(accept=True, order=do.Draw())
    with pytest.raises(ExternalRejected, match="uninitialized, and the message does not deploy"):
        ton.send_external(wallet, knock)
    assert ton.send_external(wallet, knock, deploy=True).transactions[0].deployed


def test_a_rejected_external_message_says_why_and_changes_nothing(ton, alice, puppet, do):
    before = ton.snapshot()
    huge = Cell.empty()
    for _ in range(600):
        huge = begin_cell().store_ref(huge).end_cell()
    for to, order, words in (
        (puppet, do.Draw(), "Puppet rejected the external message: its code ended without accept"),
        (puppet, do.Throw(), r"(?s)700 \(ERR_ASKED\) before accept.*puppet.tolk:\d+: throw order"),
        (puppet, do.Burn(rounds=999), r"-14 \(out of gas\) before accept"),
        (puppet, huge, "no node takes an"),
        (puppet, do.Log(topic=1, text=" ".join(map(str, range(13_000)))), "no node takes an"),
        (NOBODY, do.Draw(), "it has no TON"),
    ):
        with pytest.raises(ExternalRejected, match=words):
            ton.send_external(to, do.Outside(accept=False, order=order), check=False)
    assert ton.snapshot() == before
    assert "[REJECTED: it has no TON" in ton.history()
    alice.send(puppet, do.Draw())


def test_an_endless_cascade_stops_with_its_last_steps_and_is_undone(ton, alice, puppet, do):
    assert ton.max_transactions == 2000
    ton.max_transactions, before = 100, ton.snapshot()
    with pytest.raises(EndlessCascade, match="does not end within 100 transactions") as caught:
        alice.send(puppet, do.Echo(left=1000), value=to_nano(9), check=False)
    assert "(88 more)" in str(caught.value)
    assert "100. Puppet -> Puppet: Echo(left=901)" in str(caught.value).splitlines()[-2]
    assert ton.snapshot() == before
    assert len(alice.send(puppet, do.Echo(left=99), value=to_nano(9)).transactions) == 100


def test_stepping_stops_at_the_limit_too(ton, alice, puppet, do):
    ton.max_transactions = 3
    with pytest.raises(EndlessCascade):
        list(alice.start(puppet, do.Echo(left=9)).steps())


def test_cascades_can_be_stepped_and_interleaved(ton, alice, puppet, other, do, relay):
    slow = alice.start(puppet, relay(other, do.Note(first=1, count=1)))
    assert (slow.transactions, [one.name for one in slow.pending]) == ([], ["Relay"])
    assert slow.step().to == puppet
    assert "Puppet -> other: Note(first=1, count=1), 0.01 TON  [not delivered yet]" in str(slow)
    alice.send(other, do.Note(first=2, count=1))
    assert other.storage.notes == {2: 2}
    assert [one.to for one in slow.steps()] == [other]
    assert other.storage.notes == {1: 1, 2: 2}
    with pytest.raises(InputError, match="has ended"):
        slow.step()


def test_a_step_raises_for_its_own_failure(alice, puppet, do):
    trace = alice.start(puppet, do.Throw())
    with pytest.raises(TransactionFailed):
        trace.step()
    assert trace.step().bounced


def test_no_message_overtakes_another_between_the_same_accounts(alice, puppet, other, do, relay):
    first = alice.start(puppet, relay(other, do.Draw()))
    first.step()
    with pytest.raises(InputError, match=r"(?s)arrive in the order.*Echo.*this one first.*Draw"):
        alice.send(puppet, relay(other, do.Echo(left=0)))
    assert len(first.finish().transactions) == 2


def test_a_revert_brings_back_messages_in_flight(ton, alice, puppet, other, do, relay):
    start = ton.snapshot()
    trace = alice.start(puppet, relay(other, do.Note(first=1, count=1)))
    trace.step()
    middle = ton.snapshot()
    trace.finish()
    ton.revert(middle)
    assert (other.storage.notes, len(trace.transactions), len(trace.pending)) == ({}, 1, 1)
    ton.revert(start)
    assert trace.pending == []


def test_any_address_can_be_the_sender(ton, alice, puppet, other, do):
    real = alice.send(puppet, do.Draw()).transactions[0]
    balance = other.balance
    forged = ton.send_as(other, puppet, do.Draw()).expect(sender=other, message="Draw")
    assert (other.balance, forged.gas_used) == (balance, real.gas_used)
    back = ton.send_as(NOBODY, puppet, do.Echo(left=3), bounced=True).transactions[0]
    assert (back.opcode, back.message) == (0xFFFFFFFF, {"left": 3})
    assert (back.bounced, back.bounce, puppet.storage.bounces) == (True, False, 1)
    assert ton.account(NOBODY).status == "nonexistent"


def test_a_send_that_cannot_leave_its_wallet_changes_nothing(ton, alice, puppet, do):
    before = ton.snapshot()
    for arguments, options, words in (
        ((puppet,), {"value": 10**16}, "alice has 1000000 TON: too little"),
        ((puppet,), {"value": 0.1}, "value: expected a whole number .* to_nano"),
        ((puppet,), {"value": -1}, "value: -1 is out of range"),
        (("5:" + "00" * 32,), {}, "alice cannot send the message: invalid destination"),
        (("puppet",), {}, "to: expected an account or an address"),
        ((puppet, {"left": 1}), {}, "A body is a message such as"),
        ((puppet, do.Draw), {}, r"Make one: Draw\(...\)"),
        ((NOBODY,), {"deploy": True}, "needs a contract from ton.prepare"),
    ):
        with pytest.raises(InputError, match=words):
            alice.send(*arguments, **options, check=False)
    assert ton.snapshot() == before


def test_ctrl_c_leaves_no_half_of_a_cascade(ton, alice, puppet, do, monkeypatch):
    before, emulator = ton.snapshot(), ton._network.emulator
    real, calls = emulator.run_transaction, iter(range(3))

    def interrupted(*job, **options):
        if next(calls, None) is None:
            raise KeyboardInterrupt
        return real(*job, **options)

    with monkeypatch.context() as patch:
        patch.setattr(emulator, "run_transaction", interrupted)
        with pytest.raises(KeyboardInterrupt):
            alice.send(puppet, do.Echo(left=9))
    assert ton.snapshot() == before


def test_a_flood_of_messages_is_stopped_before_they_are_delivered(ton, alice, puppet, do, relay):
    order = None
    for _ in range(30):
        order = relay(puppet, do.Draw(), then=order)
    ton.max_transactions = 20
    with pytest.raises(EndlessCascade) as caught:
        alice.send(puppet, order, value=to_nano(1))
    assert len(caught.value.trace.transactions) == 1


def test_a_contract_that_was_not_there_meets_no_expectation(ton, puppet_source, alice, do):
    trace = alice.send(NOBODY, do.Draw(), bounce=False)
    with pytest.raises(AssertionError, match="no contract is there"):
        trace.expect(to=ton.at(NOBODY, puppet_source), message="Draw")


def test_a_throw_after_a_commit_is_a_failure_and_what_was_committed_stays(ton, alice, puppet, do):
    ton.now += 5
    order = do.Outside(accept=True, order=do.Throw(committed=True))
    words = r"(?s)exit code 700 \(ERR_ASKED\) after a commit.*throw order\.code"
    with pytest.raises(TransactionFailed, match=words):
        ton.send_external(puppet, order)
    assert puppet.storage.seenAt == ton.now
    with ton.expect_exit("ERR_ASKED") as expected:
        alice.send(puppet, do.Throw(committed=True))
    assert expected.trace.find(success=True) == expected.trace.find(bounced=True) == []


def test_a_cascade_that_was_undone_cannot_pass_for_finished(ton, alice, puppet, do):
    before = ton.snapshot()
    trace = alice.start(puppet, do.Draw())
    started = ton.snapshot()
    ton.revert(before)
    for go_on in (trace.finish, trace.step, lambda: list(trace.steps())):
        with pytest.raises(InputError, match="undone before it ended"):
            go_on()
    ton.revert(started)
    assert trace.finish().expect(message="Draw")
