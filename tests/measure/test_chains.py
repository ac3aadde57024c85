"""Each chain's figures, against what its own receipts say."""

import json
import shutil
from pathlib import Path

import pytest

from chainjig.core.run import current_run
from chainjig.substrate import DispatchError, Node

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def costs(monkeypatch):
    """Gives what has been noted since it was last called, by operation."""
    monkeypatch.setattr(current_run().meter, "asked", True)
    current_run().meter.start(on=True)

    def costs():
        noted = current_run().meter.stop()
        current_run().meter.start(on=True)
        return {cost.operation: cost.amounts for cost in noted}

    yield costs
    current_run().meter.start(on=False)


def test_ton_messages_get_methods_and_code(ton, costs):
    alice, bob = ton.treasury("alice"), ton.treasury("bob")
    counter = ton.deploy(EXAMPLES / "ton/contracts/counter.tolk", {"owner": alice})
    deployed = costs()
    ton.now += 10**6
    (raised,) = alice.send(counter, counter.messages.Increase(by=1)).transactions
    refused = bob.send(counter, counter.messages.Reset(), check=False).transactions[0]
    alice.send(counter, "Hello", check=False)

    read, noted = counter.get.current.run(), costs()

    assert deployed.keys() == {"Counter", "Counter.(deploy)"}
    assert deployed["Counter"] == {"code_cells": 4, "code_bits": 845}
    assert raised.storage_fee > 0
    assert noted.pop("Counter.(comment) (failed)")
    assert noted == {
        "Counter.Increase": {"gas": raised.gas_used, "fee": raised.fees - raised.storage_fee},
        "Counter.Reset (failed)": {"gas": refused.gas_used, "fee": refused.fees},
        "Counter.get.current": {"gas": read.gas_used},
    }


def test_substrate_calls(costs):
    def pay(node):
        return node.submit("//Bob", "Balances", "transfer", dest="//Zoe", value=10**12)

    with Node("sample") as node:
        start = node.snapshot()
        receipt, first = node.load_fixture(pay), costs()
        assert first == {"Balances.transfer": {"ref_time": receipt.weight, "fee": receipt.fee}}

        node.harness.end_test()
        node.harness.restart(start)
    with node:
        assert (node.load_fixture(pay), costs()) == (receipt, first)

        node.revert(start)
        tipped = node.submit_extrinsic(node.sign("//Bob", receipt.call, tip=5))
        assert costs()["Balances.transfer"]["fee"] == tipped.fee - 5

        with pytest.raises(DispatchError):
            node.submit("//Bob", "Balances", "transfer", dest="//Poor", value=1)
        assert costs().keys() == {"Balances.transfer (failed)"}


def test_genlayer_methods(contract, direct_vm, costs):
    oracle = contract(
        """
        ask = lambda: gl.nondet.exec_prompt(gl.nondet.web.get(arg).body.decode())
        self.last = "first"
        self.last = gl.eq_principle.prompt_comparative(ask, "the same")
        self.seen[arg] = 1
        assert arg.endswith("a")
        """,
        fields="last: str; seen: TreeMap[str, u8]",
    )
    direct_vm.mock_web("", {"body": "Page"})
    direct_vm.mock_llm("Page", "é")
    costs()

    oracle.run("https://a.com/a")
    with direct_vm.expect_revert():
        oracle.run("https://a.com/b")

    asked = {"llm_calls": 1, "web_requests": 1}
    assert costs() == {
        # Two to `last`, then the map's size, its key and its value.
        "C.run": asked | {"storage_writes": 5, "text_bytes": len("firstéhttps://a.com/a".encode())},
        "C.run (failed)": asked,
        "C.run (validator)": asked | {"llm_calls": 2},
    }


SHARED = """
import pytest
from gltest import get_contract_factory
from gltest.helpers import load_fixture

def counter(ton):
    return ton.deploy("contracts/counter.tolk", {"owner": ton.treasury("alice")})

def bounty():
    return get_contract_factory("Bounty").deploy(args=["Task"])

@pytest.fixture(scope="module")
def pledged():
    bounty().pledge().transact(value=1)

@pytest.mark.parametrize("turn", [1, 2])
def test_ton(ton, turn): ton.load_fixture(counter)

@pytest.mark.parametrize("turn", [1, 2])
def test_studio(turn): load_fixture(bounty)

@pytest.mark.parametrize("turn", [1, 2])
def test_module(pledged, turn): pass
"""


def test_a_shared_set_up_counts_for_every_test_that_uses_it(pytester):
    pytest.importorskip("genlayer_py")
    for chain in ("ton", "genlayer"):
        shutil.copytree(EXAMPLES / chain / "contracts", "contracts", dirs_exist_ok=True)
    pytester.makepyfile(test_it=SHARED)
    tolk = "get fun test_sum() { return 1; }\nget fun testFuzz_any(x: uint8) { return x; }"
    pytester.makefile(".tolk", sum_test=tolk)

    pytester.runpytest_subprocess("--costs", "update").assert_outcomes(passed=8)

    chains = json.loads(Path("chainjig-costs.json").read_text())["costs"]
    tests = {
        operation: [owner.rpartition("::test_")[2] for owner in owners]
        for operations in chains.values()
        for operation, owners in operations.items()
    }
    assert tests == {
        "Bounty.__init__": ["module[1]", "module[2]", "studio[1]", "studio[2]"],
        "Bounty.pledge": ["module[1]", "module[2]"],
        "Counter": ["contracts/counter.tolk"],
        "Counter.(deploy)": ["ton[1]", "ton[2]"],
        "sum_test.test_sum": ["sum"],
    }
