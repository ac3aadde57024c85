"""Neurons' own programs, on Subtensor."""

import socket

import pytest

from chainjig.bittensor import Subnet
from chainjig.core.errors import InputError

MINER = """\
import sys, time
import bittensor as bt

class Question(bt.Synapse):
    answer: int = 0

def forward(synapse: Question) -> Question:
    time.sleep(float(sys.argv[2]))
    synapse.answer = 42
    return synapse

axon = bt.Axon(wallet=bt.Wallet(), port=int(sys.argv[1])).attach(forward)
axon.serve(netuid=7, subtensor=bt.Subtensor()).start()
while True:
    time.sleep(60)
"""

VALIDATOR = """\
import asyncio
import bittensor as bt

class Question(bt.Synapse):
    answer: int = 0

async def main():
    wallet = bt.Wallet()
    async with bt.AsyncSubtensor() as subtensor, bt.Dendrite(wallet) as dendrite:
        while True:
            await asyncio.sleep(60)
            axons = (await subtensor.metagraph(7)).axons[2:]
            replies = await dendrite(axons, Question(), timeout=10, deserialize=False)
            print([(r.answer, r.dendrite.status_code) for r in replies])
            scores = [1 / float(r.dendrite.process_time or 100) for r in replies]
            print(await subtensor.set_weights(wallet, 7, [2, 3], scores, wait_for_inclusion=True))

asyncio.run(main())
"""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return str(probe.getsockname()[1])


def test_a_validator_scores_miners_by_their_virtual_latency(chain, project, sdk_python):
    subnet, python = Subnet.create(chain, miners=2, netuid=7), sdk_python("9")
    for miner, delay in zip(subnet.miners, ["2", "30"], strict=True):
        subnet.launch(miner, project("miner.py", MINER), free_port(), delay, python=python)
    (neuron,) = subnet.validators
    validator = subnet.launch(neuron, project("validator.py", VALIDATOR), python=python)
    subnet.run_epochs(3)

    assert "[(42, 200), (0, 408)]" in validator.output
    assert neuron.weights[2] / neuron.weights[3] == pytest.approx(50, rel=0.01)
    assert "refused" not in chain.trace()


def test_a_program_has_its_neurons_wallet_and_none_of_the_shells(chain, project, monkeypatch):
    monkeypatch.setenv("BT_WALLET_NAME", "savings")
    text = """\
import os, subprocess, sys, bittensor
print(bittensor.Wallet().hotkey.ss58_address, os.environ.get("BT_WALLET_NAME"))
print(bittensor.settings.NETWORKS["finney"])
code = "import bittensor; print(bittensor.settings.NETWORKS['test'])"
subprocess.run([sys.executable, "-c", code])
"""
    subnet = Subnet.create(chain)
    program = subnet.launch(subnet.miners[0], project("miner.py", text))
    address = subnet.miners[0].hotkey.ss58_address
    assert program.output.split() == [address, "None", chain.url, chain.url]
    with pytest.raises(InputError, match="takes a neuron first"):
        subnet.launch("miner.py", "--netuid")
