from types import SimpleNamespace

import pytest

from chainjig.ton import to_nano

FEE = to_nano("0.1")
COST = to_nano("0.04")


def deploy_token(ton):
    admin, alice, bob = (ton.treasury(name) for name in ("admin", "alice", "bob"))
    wallet_code = ton.compile("contracts/token/wallet.tolk")
    minter = ton.deploy("contracts/token/minter.tolk", {"admin": admin, "walletCode": wallet_code})
    alices, bobs = (
        ton.at(minter.get.walletAddress(owner), wallet_code, name=f"{owner.name}'s wallet")
        for owner in (alice, bob)
    )
    admin.send(minter, minter.messages.Mint(to=alice, amount=100), value=FEE)
    return SimpleNamespace(
        admin=admin, alice=alice, bob=bob, minter=minter, alices=alices, bobs=bobs
    )


@pytest.fixture
def token(ton):
    """Deployed once. Each test gets the chain as that left it."""
    return ton.load_fixture(deploy_token)


def test_a_transfer_deploys_the_receivers_wallet(token):
    transfer = token.alices.messages.Transfer(to=token.bob, amount=30)
    trace = token.alice.send(token.alices, transfer, value=FEE)

    trace.expect(to=token.bobs, message="Credit", fields={"amount": 30}, deployed=True)
    trace.expect(to=token.alice, message="Change")
    assert (token.alices.get.balance(), token.bobs.get.balance()) == (70, 30)


def test_only_the_admin_mints(ton, token):
    mint = token.minter.messages.Mint(to=token.bob, amount=5)
    with ton.expect_exit("Errors.NotAdmin"):
        token.bob.send(token.minter, mint, value=FEE)

    trace = token.admin.send(token.minter, mint, value=FEE)
    trace.expect_external(message="Minted", fields={"to": token.bob})
    assert token.minter.get.supply() == 105


def test_tokens_bounce_back_from_a_closed_wallet(token):
    messages = token.alices.messages
    token.alice.send(token.alices, messages.Transfer(to=token.bob, amount=1), value=FEE)
    token.bob.send(token.bobs, messages.SetOpen(open=False), value=FEE)

    transfer = messages.Transfer(to=token.bob, amount=50)
    trace = token.alice.send(token.alices, transfer, value=FEE, check=False)

    trace.expect(to=token.bobs, exit_code="Errors.WalletClosed")
    trace.expect(to=token.alices, message="Credit", bounced=True)
    assert (token.alices.storage.balance, token.bobs.storage.balance) == (99, 1)


def test_tokens_in_flight_are_in_neither_wallet(ton, token):
    transfer = token.alices.messages.Transfer(to=token.bob, amount=100)
    trace = token.alice.start(token.alices, transfer, value=FEE)
    trace.step()
    assert (token.alices.get.balance(), token.bobs.status) == (0, "nonexistent")

    with ton.expect_exit("Errors.TooFewTokens"):
        token.alice.send(token.alices, transfer, value=FEE)
    trace.finish()
    assert token.bobs.get.balance() == 100


def test_only_its_owner_commands_a_wallet(ton, token):
    messages = token.alices.messages
    for message in (messages.Transfer(to=token.bob, amount=1), messages.SetOpen(open=False)):
        with ton.expect_exit("Errors.NotOwner"):
            token.bob.send(token.alices, message, value=FEE)


@pytest.mark.parametrize("claims_a_source", [False, True])
def test_a_stranger_cannot_credit_a_wallet(ton, token, claims_a_source):
    source = {"from": token.bob if claims_a_source else None}
    credit = token.alices.messages.Credit(amount=1, changeTo=token.bob, **source)
    with ton.expect_exit("Errors.NotFamily"):
        token.bob.send(token.alices, credit, value=FEE)


def test_a_mint_and_a_transfer_must_bring_their_cost(ton, token):
    mint = token.minter.messages.Mint(to=token.bob, amount=1)
    transfer = token.alices.messages.Transfer(to=token.bob, amount=1)
    for sender, to, message in (
        (token.admin, token.minter, mint),
        (token.alice, token.alices, transfer),
    ):
        with ton.expect_exit("Errors.TooLittleTon"):
            sender.send(to, message, value=COST - 1)
        sender.send(to, message, value=COST)


def test_a_mint_that_bounces_adds_nothing_to_the_supply(token):
    token.alice.send(token.alices, token.alices.messages.SetOpen(open=False), value=FEE)
    mint = token.minter.messages.Mint(to=token.alice, amount=5)
    token.admin.send(token.minter, mint, value=FEE, check=False)

    assert token.minter.get.supply() == 100


def test_the_change_goes_back_and_each_wallet_keeps_its_own_ton(token):
    token.alice.send(token.alices, value=to_nano("1"))  # an empty message is a top-up
    transfer = token.alices.messages.Transfer(to=token.bob, amount=30)
    trace = token.alice.send(token.alices, transfer, value=FEE)

    # If the change bounced, it would be stuck in Bob's wallet.
    assert not trace.expect(to=token.alice, message="Change").bounce
    assert token.alices.balance > to_nano("1")
    assert token.bobs.balance == to_nano("0.01")


def test_the_minter_takes_a_top_up(token):
    token.admin.send(token.minter, value=FEE).expect(to=token.minter, exit_code=0)
