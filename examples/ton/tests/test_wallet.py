import pytest

from chainjig.ton import Outgoing, SigningKey, action_list, to_nano

OWNER = SigningKey("owner")


@pytest.fixture
def wallet(ton):
    return ton.deploy("contracts/signed_wallet.tolk", storage={"publicKey": OWNER.public_key})


def order(wallet, valid_until, *messages):
    actions = action_list(*messages)
    return wallet.messages.Order(validUntil=valid_until, seqno=0, actions=actions, signature=b"")


def test_an_order_pays_once(ton, wallet):
    bob = ton.treasury("bob")
    payment = Outgoing(bob, value=to_nano("0.3"), mode=3)
    signed = OWNER.signed(order(wallet, ton.now + 1, payment))

    ton.send_external(wallet, signed).expect(to=bob, value=to_nano("0.3"))
    assert wallet.storage["seqno"] == 1
    with ton.expect_exit("ERR_WRONG_SEQNO"):
        ton.send_external(wallet, signed)


def test_an_order_must_be_the_owners_and_in_time(ton, wallet):
    with ton.expect_exit("ERR_WRONG_SIGNATURE"):
        ton.send_external(wallet, SigningKey("thief").signed(order(wallet, ton.now + 1)))
    with ton.expect_exit("ERR_EXPIRED"):
        ton.send_external(wallet, OWNER.signed(order(wallet, ton.now)))
