"""The program, with its real client, against a fake node and then the real runtime."""

import pytest
from payroll import PayrollError, top_up

from chainjig.substrate import Keypair

client = pytest.importorskip("substrateinterface", reason="needs: pip install substrate-interface")

UNIT = 10**12
PAYER = client.Keypair.create_from_uri("//Alice")
RICH, POOR = (Keypair.from_uri(name).ss58_address for name in ("//Rich", "//Poor"))


def test_only_those_below_the_target_are_paid(fake_node):
    fake_node.set_balance(RICH, 9 * UNIT)
    fake_node.set_balance(POOR, 2 * UNIT)

    with client.SubstrateInterface(fake_node.url) as substrate:
        top_up(substrate, PAYER, [RICH, POOR], target=5 * UNIT)

    assert len(fake_node.submissions) == 1
    assert fake_node.last_call.params == {
        "dest": fake_node.metadata.address(POOR),
        "value": 3 * UNIT,
    }


def test_a_failure_comes_with_advice(fake_node):
    fake_node.queue_error("Balances.InsufficientBalance")

    substrate = client.SubstrateInterface(fake_node.url)
    with substrate, pytest.raises(PayrollError, match="fund the payer"):
        top_up(substrate, PAYER, [POOR], target=UNIT)


def test_the_money_arrives(substrate_node):
    with client.SubstrateInterface(substrate_node.url) as substrate:
        assert top_up(substrate, PAYER, [POOR], target=UNIT) == {POOR: UNIT}
        assert top_up(substrate, PAYER, [POOR], target=UNIT) == {}

    assert substrate_node.balance(POOR) == UNIT
