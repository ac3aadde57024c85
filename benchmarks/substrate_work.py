"""The work that substrate_release.py times. The released commit runs this file too."""

import time
from pathlib import Path

from chainjig.bittensor import Subnet
from chainjig.substrate import Node


def subnet(runtime, validators, miners, epochs):
    """Give the CPU seconds to create a subnet, and to run epochs once its weights are set."""
    with Node(runtime) as node:
        start = time.process_time()
        subnet = Subnet.create(node, validators=validators, miners=miners)
        creating = time.process_time() - start
        # The validators must stay active on both sides, whatever their defaults.
        subnet.seed("ActivityCutoff", 5000)
        for validator in subnet.validators:
            subnet.set_weights(validator, {miner: miner.uid for miner in subnet.miners})
        start = time.process_time()
        subnet.run_epochs(epochs)
        running = time.process_time() - start
        assert subnet.miners[-1].incentive > subnet.miners[0].incentive > 0
    return creating, running


def example(runtime):
    """Give the seconds that the first example of docs/substrate/bittensor.md takes."""
    start = time.perf_counter()
    with Node(runtime) as node:
        subnet = Subnet.create(node, validators=1, miners=3, tempo=10)
        subnet.set_weights(subnet.validators[0], dict(zip(subnet.miners, [1, 2, 3], strict=True)))
        subnet.run_epochs(2)
        assert [round(6 * miner.incentive) for miner in subnet.miners] == [1, 2, 3]
    return time.perf_counter() - start


def test_explore(substrate_node, explore):
    """Run the scaffold's campaign for 1,000 calls, and write its calls per CPU second to `rate`."""

    def uncounted():
        accounts = [info["data"] for _, info in substrate_node.query_map("System", "Account")]
        held = sum(data["free"] + data["reserved"] for data in accounts)
        return substrate_node.query("Balances", "TotalIssuance") - held

    at_first, start = uncounted(), time.process_time()
    pallet = substrate_node.pallet("Balances")
    calls = explore(pallet, invariant=lambda: uncounted() == at_first, runs=20).calls
    Path("rate").write_text(str(calls / (time.process_time() - start)))
