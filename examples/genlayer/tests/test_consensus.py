"""Studio mode: five validators vote on each transaction, with no Docker."""

import json

import pytest

from gltest import get_contract_factory, get_validator_factory
from gltest.assertions import tx_execution_failed, tx_execution_succeeded

pytest.importorskip(
    "genlayer_py", reason="Studio mode needs Python 3.12 and: pip install --group dev"
)

PAGE = "https://example.com/docs"


def validators_saying(*verdicts):
    """One validator for each verdict. The first one leads."""
    factory = get_validator_factory()
    validators = [
        factory.create_mock_validator(
            {"nondet_exec_prompt": {"Is the task done": json.dumps({"done": verdict})}},
            {"nondet_web_render": {PAGE: {"mode": "text", "status": 200, "body": "The docs."}}},
        )
        for verdict in verdicts
    ]
    return {"validators": [validator.to_dict() for validator in validators]}


@pytest.fixture
def bounty():
    contract = get_contract_factory("Bounty").deploy(args=["Write the docs"])
    assert tx_execution_succeeded(contract.pledge().transact(value=100))
    return contract


def test_a_majority_pays_the_claim_once_it_is_final(bounty, gl_client, accounts):
    hunter = accounts[1]
    before = gl_client.get_balance(hunter.address)

    receipt = bounty.claim(args=[PAGE], account=hunter).transact(
        transaction_context=validators_saying(True, True, True, False, False),
        wait_transaction_status="FINALIZED",
        wait_triggered_transactions=True,
    )

    assert tx_execution_succeeded(receipt)
    assert gl_client.get_balance(hunter.address) == before + 100


def test_a_split_vote_changes_nothing(bounty):
    receipt = bounty.claim(args=[PAGE]).transact(
        transaction_context=validators_saying(True, False, True, False)
    )

    assert tx_execution_failed(receipt)
    assert receipt["status_name"] == "UNDETERMINED"
    assert bounty.status().call() == {"open": True, "reward": 100, "backers": 1}


def test_an_appeal_overturns_a_bad_majority(bounty):
    first_five, seven_more = [True] * 5, [False] * 7
    receipt = bounty.claim(args=[PAGE]).transact(
        transaction_context=validators_saying(*first_five, *seven_more)
    )
    assert bounty.status().call()["open"] is False

    receipt = bounty.appeal(receipt["tx_id"])

    assert tx_execution_failed(receipt, match_std_err="not done")
    assert bounty.status().call() == {"open": True, "reward": 100, "backers": 1}
