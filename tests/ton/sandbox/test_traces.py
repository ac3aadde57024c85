import re
from textwrap import dedent

import pytest

from chainjig.core.errors import InputError
from chainjig.ton import TransactionFailed, begin_cell


def plain(text):
    """Without the figures and folders that any change to the puppet would move."""
    return re.sub(
        r", (gas|fees) [\d,.]*\d|\S*/(?=puppet)|(?<=tolk):\d+|(?<=\.00)\d+", "", str(text)
    )


def test_the_tree(ton, alice, puppet, other, do, relay):
    said = do.Print(number=-1, bytes="hé".encode())
    order = relay(other, said, then=relay(alice, do.Draw(), then=do.Log(topic=255, text="hi")))
    lines = plain(alice.send(puppet, order, check=False)).splitlines()
    assert lines[0].startswith("alice -> Puppet: Relay(to=other, value=10000000, mode=1, bounce=1,")
    assert lines[0].endswith("and 2 refs), 0.1 TON  [ok]")
    assert dedent("\n".join(lines[1:])) == dedent("""\
        Puppet -> external 0xff: Logged(text='hi')
        Puppet -> other: Print(number=-1, bytes=x{68C3A9}), 0.01 TON  [FAILED: exit code 700 (ERR_ASKED)]
          debug: -1
          debug: hé
          puppet.tolk: assert (order.number >= 0) throw ERR_ASKED;
          other -> Puppet: bounced Print(number=-1, bytes=x{68C3A9}), 0.00 TON  [ok]
        Puppet -> alice: Draw(), 0.01 TON  [ok]""")  # noqa: E501


def test_prints_can_be_asserted_on_whatever_their_bytes(alice, puppet, do):
    assert alice.send(puppet, do.Print(number=5, bytes=b"\xffA")).prints == ["5", "\\xffA"]
    assert alice.send(puppet, do.Draw()).prints == []


def test_a_line_and_prints_are_those_of_the_time_of_the_transaction(ton, alice, puppet, do):
    failed = alice.send(puppet, do.Print(number=-2, bytes=b"x"), check=False).transactions[0]
    ton.reset()
    assert (failed.prints, failed.line.text[:20]) == (["-2", "x"], "assert (order.number")


def test_bodies_that_no_abi_explains(alice, puppet):
    cut = begin_cell().store_uint(0x51000003, 32).store_uint(1, 4).end_cell()
    trace = alice.send(puppet, cut, check=False)
    assert (trace.transactions[0].message, trace.transactions[0].opcode) == (cut, 0x51000003)
    assert "malformed Note x{510000031}, 0.1 TON  [FAILED: exit code 9 (cell underflow)" in str(
        trace
    )
    with pytest.raises(AssertionError, match="No transaction has"):
        alice.send(alice, cut).expect(message="Note")


def test_a_contract_is_named_by_its_code_when_the_test_has_not_met_it(ton, puppet_source, alice):
    address = ton.deploy(puppet_source).address
    ton._network.directory.labels = type(ton._network.directory.labels)()
    assert re.search(r"-> Puppet\(0:\w{4}\.\.\w{4}\): \(empty\)", str(alice.send(address)))


def test_expect_takes_each_kind_of_condition(alice, puppet, other, do, relay):
    note = do.Note(first=4, count=1)
    trace = alice.send(puppet, relay(other, note))
    for conditions in (
        {"to": other},
        {"to": other.address.to_str(), "sender": puppet, "exit_code": 0},
        {"message": "Note"},
        {"message": do.Note, "fields": {"first": 4, "count": lambda count: count > 0}},
        {"message": note},
        {"message": note.to_cell()},
        {"opcode": 0x51000003, "deployed": False, "bounce": True},
        {"value": lambda value: value < 10**8},
    ):
        assert trace.expect(**conditions) is trace.transactions[1]
        assert trace.find(**conditions) == [trace.transactions[1]]
    assert trace.find(to=alice) == []


def test_a_miss_shows_the_nearest_transaction_and_how_it_differs(alice, puppet, other, do, relay):
    trace = alice.send(puppet, relay(other, do.Note(first=4, count=1)))
    with pytest.raises(AssertionError) as caught:
        trace.expect(to=other, message="Note", value=5, fields={"first": 3})
    assert plain(caught.value).startswith(
        dedent("""\
        No transaction has to=other, message=Note, value=5, bounced=False, success=True, first=3.
        The nearest is:
          Puppet -> other: Note(first=4, count=1), 0.01 TON  [ok]
            value: 10000000, expected 5
            first: 4, expected 3

        alice -> Puppet: Relay(""")
    )


def test_expect_is_not_met_by_a_failure_a_bounce_or_the_senders_own_wallet(alice, puppet, do):
    trace = alice.send(puppet, do.Throw(), check=False)
    with pytest.raises(AssertionError, match=r"success: False, with exit code 700 \(ERR_ASKED\)"):
        trace.expect(to=puppet, message="Throw")
    with pytest.raises(AssertionError, match="bounced: True, expected False"):
        trace.expect(to=alice)
    for conditions in ({"exit_code": 700}, {"exit_code": "ERR_ASKED"}, {"success": False}):
        assert trace.expect(**conditions).to == puppet


def test_a_condition_that_could_never_hold_is_refused(alice, puppet, do):
    trace = alice.send(puppet, do.Draw())
    for conditions, words in (
        ({"too": puppet}, "no condition 'too'. Did you mean 'to'"),
        ({"message": "Drew"}, "a message called 'Drew'. Did you mean 'Draw'"),
        ({"message": {"a": 1}}, "write fields="),
        ({"message": "Note", "fields": {"frist": 1}}, "Note has no field 'frist'. Did you mean"),
        ({"message": puppet.types.Storage}, "a message called 'Storage'"),
        ({"message": do.Draw(), "fields": {"to": alice}}, "Draw has no field 'to'"),
        ({"fields": {"value": "0.1"}}, "fields.value: expected a whole number .*to_nano"),
        ({"fields": {"count": 256}}, "fields.count: 256 is out of range"),
        ({"to": "Puppet"}, "to: expected an account"),
        ({"value": "0.1"}, "value takes int values"),
        ({"to": alice, "exit_code": "ERR_ASKD"}, "throws 'ERR_ASKD'. Did you mean 'ERR_ASKED'"),
    ):
        with pytest.raises(InputError, match=words):
            trace.find(**conditions)
    with pytest.raises(InputError, match="needs a condition"):
        trace.expect()


def test_expect_exit_takes_transactions_externals_and_get_methods(ton, alice, puppet, do, relay):
    with ton.expect_exit(700, at=puppet) as expected:
        alice.send(puppet, do.Throw())
    assert expected.trace.expect(bounced=True).to == alice
    with ton.expect_exit("ERR_ASKED"):
        ton.send_external(puppet, do.Outside(accept=False, order=do.Throw()))
    with ton.expect_exit(700, at=puppet):
        puppet.get.spin(-1)
    with ton.expect_exit(37):
        alice.send(puppet, relay(alice, do.Draw(), 10**12))


def test_expect_exit_takes_nothing_else(ton, alice, puppet, other, do, relay):
    def refuses(words, action, *codes, error=AssertionError, **options):
        with pytest.raises(error, match=words), ton.expect_exit(*codes, **options):
            action()

    def throw():
        alice.send(puppet, relay(other, do.Throw()))

    refuses("700, but nothing in the block", lambda: alice.send(puppet), 700)
    refuses("Expected exit code 5, but other failed: exit code 700", throw, 5)
    refuses("700 at Puppet, but other failed", throw, 700, at=puppet)
    refuses("700 and 5, but", throw, 700, 5)
    refuses("out of range", lambda: do.Throw(code=-1), 700, error=InputError)
    refuses("needs the code of a failure", throw, 0, error=InputError)
    # The bounce's handler fails as well, which must not go unseen.
    alice.send(puppet, do.Refuse())
    refuses("1 more failed after it", throw, 700)
    with ton.expect_exit(700, 701):
        throw()


def test_an_expected_failure_costs_no_rerun(ton, alice, puppet, do, monkeypatch):
    monkeypatch.setattr("chainjig.ton.sandbox.transactions.Delivery._log", None)
    with ton.expect_exit(700):
        alice.send(puppet, do.Throw())
    monkeypatch.undo()


def test_the_history_keeps_only_the_last_actions(ton, alice, puppet, do):
    for number in range(60):
        alice.send(puppet, do.Note(first=number, count=0))
    lines = ton.history().splitlines()
    assert (lines[0], len(lines)) == ("(11 earlier actions)", 51)


def test_a_long_cascade_shows_its_failure(alice, puppet, do, relay):
    fan = relay(puppet, do.Echo(left=70), 10**9 // 2, then=relay(puppet, do.Throw()))
    with pytest.raises(TransactionFailed) as caught:
        alice.send(puppet, fan)
    assert "3. Puppet -> Puppet: Throw(code=700" in str(caught.value)
    assert len(str(caught.value).splitlines()) < 25


def test_prints_that_the_emulator_drops_are_not_passed_off_as_none(ton, project, alice):
    source = """fun spin(): void asm "90000 PUSHINT REPEAT:<{ }>"
        fun onInternalMessage(in: InMessage) { debug.print(1); spin(); debug.print(2); }"""
    lost, last = ton.deploy(project("c.tolk", source)).deployment.prints
    assert ("earlier prints are lost" in lost, last) == (True, "2")


def test_a_message_and_its_fields_go_by_the_names_at_either_end(ton, project, alice, puppet, do):
    source = """struct (0x51000002) Fail { from: uint16, kept: bool = false }
        fun onInternalMessage(in: InMessage) {
            val dest = in.body.loadAddress();
            createMessage({ bounce: true, dest, value: 0, body: Fail { from: 9 } })
                .send(SEND_MODE_CARRY_ALL_REMAINING_MESSAGE_VALUE);
        }"""
    sender = ton.deploy(project("c.tolk", source))
    trace = alice.send(sender, puppet.address.to_cell(), check=False)
    _, *there_and_back = trace.transactions
    assert [one.bounced for one in there_and_back] == [False, True]
    for conditions in (
        {"message": "Fail", "fields": {"from_": 9}},
        {"message": "Throw", "fields": {"code": 9}},
        {"message": sender.messages.Fail(from_=9)},
        {"message": do.Throw(code=9)},
    ):
        assert trace.find(**conditions) == there_and_back
    assert trace.find(fields={"code": 8}) == trace.find(message=do.Throw(code=8)) == []


def test_a_condition_takes_a_value_in_any_form_that_a_message_does(alice, puppet, do, relay):
    stray = puppet.types.Storage(id=3)
    trace = alice.send(puppet, relay(alice, stray))
    first, second = trace.transactions
    for fields in ({"to": alice.address.to_str()}, {"body": stray}, {"then": None}):
        assert trace.find(fields=fields) == [first]
    assert trace.find(message=stray) == [second]


def test_a_line_that_a_formatter_broke_is_shown_whole(ton, project):
    source = """fun onInternalMessage(in: InMessage) {
        assert (
            in.valueCoins < 5
        ) throw 100;
    }"""
    (refusal,) = ton.deploy(project("Saved.TOLK", source)).deployment.transactions
    assert str(refusal.line) == "Saved.TOLK:2: assert (in.valueCoins < 5) throw 100;"
