"""What the program counts on, checked on the real runtime. These need no client."""

import pytest

from chainjig.substrate import DispatchError


def test_the_payer_pays_the_fee(substrate_node):
    # Alice and Bob may author the block, and then earn its fees.
    before = substrate_node.balance("//Dave")

    receipt = substrate_node.submit(
        "//Dave", "Balances", "transfer_keep_alive", dest="//Poor", value=10**12
    )

    assert "Balances.Transfer" in [event.name for event in receipt.events]
    assert substrate_node.balance("//Poor") == 10**12
    assert substrate_node.balance("//Dave") == before - 10**12 - receipt.fee


def test_too_little_cannot_open_an_account(substrate_node):
    least = substrate_node.metadata.constant("Balances", "ExistentialDeposit")

    with pytest.raises(DispatchError, match="ExistentialDeposit"):
        substrate_node.submit("//Dave", "Balances", "transfer", dest="//Poor", value=least - 1)
