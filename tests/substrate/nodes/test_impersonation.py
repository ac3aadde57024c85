"""Acting as an account whose key nobody has."""

import asyncio
from types import SimpleNamespace

import pytest

from chainjig.substrate import CodecError, InvalidTransactionError

UNIT = 10**12
WHALE = bytes(range(32))
TRANSFER = {"Balances": {"transfer": {"dest": "//Poor", "value": UNIT}}}


def test_the_account_pays_and_uses_its_nonce(node):
    node.set_balance(WHALE, 10 * UNIT)
    receipt = node.submit(node.impersonate(WHALE), TRANSFER)
    assert receipt.fee > 0
    assert (node.balance(WHALE), node.nonce(WHALE)) == (9 * UNIT - receipt.fee, 1)
    assert node.balance("//Poor") == UNIT


def test_an_account_with_nothing_cannot_pay(node):
    with pytest.raises(InvalidTransactionError, match="Payment"):
        node.submit(node.impersonate(WHALE), TRANSFER)


def test_its_signature_holds_for_no_other_call_or_account(node):
    other = bytes(range(1, 33))
    for account in (WHALE, other):
        node.set_balance(account, 10 * UNIT)
    signed = node.sign(node.impersonate(WHALE), TRANSFER)
    for forged in (signed[:-1] + b"\x01", signed.replace(WHALE, other)):
        with pytest.raises(InvalidTransactionError, match="BadProof"):
            node.submit_extrinsic(forged)


def test_a_mistyped_address_is_refused(node):
    with pytest.raises(CodecError, match="checksum"):
        node.impersonate(node.metadata.address(WHALE)[:-1] + "1")


def test_the_bittensor_sdk_signs_with_it(fake, bittensor_client):
    whale = fake.impersonate(WHALE)
    wallet = SimpleNamespace(coldkey=whale, coldkeypub=whale, hotkey=whale)

    async def remark():
        async with bittensor_client(fake.url) as client:
            return await client.submit_call(("System", "remark", {"remark": b"hi"}), wallet)

    assert asyncio.run(remark()).success
    assert fake.submissions[-1].signer == whale.ss58_address
