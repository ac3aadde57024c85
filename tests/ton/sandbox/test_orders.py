"""Keys, outgoing messages, and orders of several messages."""

import pytest
from pytoniq_core import MessageAny

from chainjig import InputError
from chainjig.ton import Outgoing, SigningKey, action_list, begin_cell, to_nano

CHECKER = """
get fun valid(body: slice, key: int, isFirst: bool): bool {
    val signature = isFirst ? body.getFirstBits(512) : body.getLastBits(512);
    val rest = isFirst ? body.skipBits(512) : body.removeLastBits(512);
    return isSignatureValid(rest.hash(), signature, key);
}
fun onInternalMessage(in: InMessage) {
    if (!in.body.isEmpty()) { setActions(in.body.preloadRef()); }
}
fun setActions(actions: cell): void asm "c5 POP"
"""


@pytest.fixture
def checker(ton, project):
    return ton.deploy(project("checker.tolk", CHECKER))


@pytest.mark.parametrize("first", [False, True])
def test_the_tvm_takes_a_signed_body_from_its_key_only(checker, first):
    key, body = SigningKey("a"), begin_cell().store_uint(5, 7).store_ref(checker.code).end_cell()
    signed = key.signed(body, signature_first=first)
    assert checker.get.valid(signed, SigningKey("a").public_key, first)
    assert not checker.get.valid(signed, SigningKey("b").public_key, first)


def test_a_seed_gives_the_first_vector_of_rfc_8032():
    seed = "9d61b19deffd5a60ba844af492ec2cc44449c5697b326919703bac031cae7f60"
    key = SigningKey(bytes.fromhex(seed))
    assert f"{key.public_key:x}".startswith("d75a980182b10ab7")
    assert key.sign(b"").hex().startswith("e5564300c360ac72")


def test_a_contract_sends_an_action_list_in_its_order_and_modes(ton, alice, checker):
    actions = action_list(Outgoing(alice, "one", value=10**7), Outgoing(alice, "all", mode=128))
    trace = alice.send(checker, begin_cell().store_ref(actions).end_cell())
    first, second = trace.transactions[0].sent
    assert (first.comment, first.value, second.comment) == ("one", 10**7, "all")
    assert checker.balance == 0


def test_an_outgoing_message_is_a_cell_that_another_library_reads(ton, alice, puppet_source):
    new = ton.prepare(puppet_source)
    message = Outgoing(new, "hi", value=5, bounce=False, deploy=True).to_cell().begin_parse()
    read = MessageAny.deserialize(message)
    assert (read.info.dest, read.info.value.grams, read.info.bounce) == (new.address, 5, False)
    assert read.init.code == new.compiled.code


def test_a_treasury_sends_in_the_given_mode(ton, alice, puppet):
    assert alice.send(puppet, value=to_nano(1), mode=0).transactions[0].value < to_nano(1)
    alice.send(puppet, mode=128)
    assert alice.balance == 0


def test_an_order_of_255_messages_is_one_transaction(ton, alice):
    bob = ton.treasury("bob")
    trace = alice.send_many(*(Outgoing(bob, str(number)) for number in range(255)))
    assert [run.comment for run in trace.transactions] == list(map(str, range(255)))
    assert len(trace.wallet_transaction.sent) == 255


def test_an_order_that_cannot_be_paid_for_sends_nothing(ton, alice, puppet):
    before = alice.balance
    with pytest.raises(InputError, match="too little"):
        alice.send_many(Outgoing(puppet), Outgoing(puppet, value=before))
    assert alice.balance == before


def test_only_messages_to_different_accounts_change_places(alice, puppet, other):
    trace = alice.start_many(Outgoing(puppet), Outgoing(puppet), Outgoing(other))
    with pytest.raises(InputError, match="arrive in the order"):
        trace.step(1)
    with pytest.raises(InputError, match="from 0 to 2, not 3"):
        trace.step(3)
    trace.step(2)
    assert [run.to for run in trace.finish().transactions] == [other, puppet, puppet]


@pytest.mark.parametrize(
    ("act", "words"),
    [
        (lambda alice: alice.send(alice, mode=256), "mode: 256 is out of range"),
        (lambda alice: alice.send_many(), "at least one message"),
        (lambda alice: alice.send_many([Outgoing(alice)]), r"write \*messages"),
        (lambda alice: action_list(*[Outgoing(alice)] * 256), "at most 255 messages, not 256"),
        (lambda _: SigningKey(bytes(64)), "the first 32 are the seed"),
        (lambda _: SigningKey("a").sign({"seqno": 1}), "signs a cell, or a struct"),
        (lambda _: SigningKey("a").signed(begin_cell().store_bytes(bytes(64))), "only 511 fit"),
    ],
)
def test_bad_input(alice, act, words):
    with pytest.raises(InputError, match=words):
        act(alice)
