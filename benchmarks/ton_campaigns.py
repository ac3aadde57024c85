"""The campaigns that explore.py times, as pytest tests that the released commit can run too."""

import time
from pathlib import Path

import pytest


@pytest.fixture
def timed(explore, request):
    def timed(*targets, **options):
        start = time.process_time()
        calls = explore(*targets, runs=30, **options).calls
        Path(f"{request.node.name}.rate").write_text(str(calls / (time.process_time() - start)))

    return timed


def test_token(ton, timed):
    admin, alice, bob = (ton.treasury(name) for name in ("admin", "alice", "bob"))
    code = ton.compile("token/wallet.tolk")
    minter = ton.deploy("token/minter.tolk", {"admin": admin, "walletCode": code})
    wallets = [
        ton.at(minter.get.walletAddress(owner), code, name=f"{owner.name}'s wallet")
        for owner in (alice, bob)
    ]

    def holds():
        held = sum(wallet.storage.balance for wallet in wallets if wallet.status == "active")
        return held == minter.storage.supply

    timed(minter, wallets, invariant=holds, senders=[admin, alice, bob], addresses=[alice, bob])


def test_ledger(ton, timed):
    owner = ton.treasury("owner")
    ledger = ton.deploy("ledger.tolk", {"owner": owner, "balances": {}}, sender=owner)
    timed(ledger, invariant=lambda: sum(ledger.storage.balances.values()) == ledger.storage.supply)


def test_escrow(ton, timed):
    owner = ton.treasury("owner")
    escrow = ton.deploy("escrow.tolk", {"seller": owner, "buyer": owner}, sender=owner)
    timed(escrow, invariant=lambda: escrow.storage.paidOut <= escrow.storage.paidIn)
