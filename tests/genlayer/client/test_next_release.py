"""The API of genlayer-test 0.30, on genlayer-py 0.18 and on 0.19."""

import os
import subprocess
import sys

import pytest

from chainjig import InputError, UnsupportedError
from gltest import get_default_account, get_gl_client
from gltest.assertions import tx_execution_failed, tx_execution_succeeded

NEXT_CLIENT = "genlayer-py==0.19.0rc2"


@pytest.fixture
def client(embedded):
    return get_gl_client()


def test_receipts_have_both_forms_of_stage(client, oracle, saying):
    contract = oracle().deploy(wait_until="finalized", fees=None)
    receipts = [
        contract.note(args=["a"]).transact(wait_until="decided"),
        contract.note(args=["b"]).transact(wait_until="finalized"),
        contract.ask(args=["?"]).transact(transaction_context=saying(*"abcdefgh")),
    ]
    receipts.append(client.wait_for_transaction_receipt(receipts[2]["hash"], "FINALIZED"))
    assert [(receipt["status_name"], receipt["lifecycle"]) for receipt in receipts] == [
        ("ACCEPTED", {"state": "decided", "outcome": "accepted"}),
        ("FINALIZED", {"state": "finalized", "outcome": "accepted"}),
        ("UNDETERMINED", {"state": "decided", "outcome": "undetermined"}),
        ("FINALIZED", {"state": "finalized", "outcome": "undetermined"}),
    ]
    assert list(map(tx_execution_succeeded, receipts)) == [True, True, False, False]
    with pytest.raises(InputError, match="'decided' or 'finalized', not 'accepted'"):
        contract.note(args=["c"]).transact(wait_until="accepted")


def test_a_lifecycle_alone_is_enough_to_judge():
    returned = {"consensus_data": {"leader_receipt": [{"execution_result": "SUCCESS"}]}}
    stages = {"state": "decided", "outcome": "leader_timeout"}, {"state": "processing"}
    receipts = [returned | {"lifecycle": stage} for stage in stages]
    assert list(map(tx_execution_succeeded, receipts)) == [False, False]
    assert list(map(tx_execution_failed, receipts)) == [True, False]


def test_a_deposit_for_fees_is_not_the_contracts(client, oracle, saying):
    from gltest.types import TransactionStatus

    contract, sender = oracle().deploy(), get_default_account().address
    before = client.get_balance(sender)
    receipt = contract.ask(args=["?"]).transact(
        value=5, fee_value=100, transaction_context=saying(*"a" * 12)
    )
    assert (client.get_balance(contract.address), client.get_balance(sender)) == (5, before - 5)
    appealed = contract.appeal(receipt["hash"], wait_transaction_status=TransactionStatus.FINALIZED)
    assert (appealed["num_of_rounds"], appealed["status_name"]) == ("2", "FINALIZED")
    with pytest.raises(InputError, match="cannot be appealed"):
        contract.appeal(receipt["hash"])


def test_quotes(client, oracle):
    if not hasattr(client, "get_appeal_quote"):
        pytest.skip("genlayer-py 0.18 asks for no quotes")
    contract = oracle().deploy()
    fees = client.estimate_transaction_fees_for_write(contract.address, "note", args=["a"])
    hash = contract.note(args=["a"]).transact(fees=fees)["hash"]
    assert (fees["feeValue"], client.can_appeal(hash), contract.all().call()) == (0, True, ["a"])
    with pytest.raises(InputError, match="stale"):
        client.appeal_transaction(hash, value=0, expected_decision_id=7)
    client.wait_for_transaction_receipt(hash, wait_until="finalized")
    assert not client.can_appeal(hash)


def test_this_file_with_the_next_client(needs, request, pip_once):
    needs("genlayer_py")
    folder = pip_once(NEXT_CLIENT, "install", NEXT_CLIENT, "--no-deps", "--upgrade", "--target")
    others = [__file__, "-q", "-p", "no:cacheprovider", "-k", f"not {request.node.name}"]
    run = subprocess.run(
        [sys.executable, "-m", "pytest", *others],
        env=os.environ | {"PYTHONPATH": os.pathsep.join([str(folder), *sys.path])},
        capture_output=True,
        text=True,
    )
    assert (run.returncode, "skipped" in run.stdout) == (0, False), run.stdout


def test_artifacts_find_what_a_factory_does(embedded, oracle):
    from gltest.artifacts import contract, find_contract_definition_from_name

    code = oracle().contract_code
    found = find_contract_definition_from_name("Oracle")
    assert found == contract.find_contract_definition_from_path("oracle.py")
    assert (found.contract_code, found.runner_file_path) == (code, None)
    assert contract.compute_contract_code(found.main_file_path) == code


def test_the_helpers_of_direct_mode(direct_vm, contract, project, source):
    from gltest.direct import loader, sdk_compat, wasi_mock

    sender = sdk_compat.import_address()(bytes(range(20)))
    reader = contract("return gl.message.sender_address", v03=True)
    sdk_compat.sync_message_context(sender_address=sender)
    assert (reader.run(), wasi_mock.get_vm()) == (sender, direct_vm)
    text = source("LIMIT = 3\nclass C(gl.Contract):\n    def __init__(self): pass")
    assert loader._load_module(project("limit.py", text)).LIMIT == 3
    with pytest.raises(UnsupportedError, match="no raw host calls"):
        wasi_mock.gl_call(b"")
    assert not hasattr(loader, "_allocate_contract")
