import asyncio

import bittensor
import pytest

from chainjig.bittensor import Subnet
from chainjig.core.errors import InputError
from chainjig.substrate import (
    DispatchError,
    Event,
    FakeNode,
    InvalidTransactionError,
    Node,
    Receipt,
)

TAO = 10**9


@pytest.fixture
def chain(runtime_file):
    with Node(runtime_file("subtensor")) as node:
        yield node


def test_weights_pay_miners(chain):
    subnet = Subnet.create(chain, validators=1, miners=3, tempo=10)
    subnet.set_weights(subnet.validators[0], dict(zip(subnet.miners, [1, 2, 3], strict=True)))
    subnet.run_epochs(2)
    incentives = [miner.incentive for miner in subnet.miners]
    assert incentives == pytest.approx([1 / 6, 2 / 6, 3 / 6], abs=1e-3)
    emissions = [miner.emission for miner in subnet.miners]
    assert 0 < emissions[0] == pytest.approx(emissions[2] / 3, rel=1e-3)
    assert subnet.miners[0].stake > 0
    assert subnet.validators[0].dividends == pytest.approx(1, abs=1e-3)


def test_consensus_ignores_a_minority(chain):
    stakes = [3000 * TAO, 3000 * TAO, 2000 * TAO]
    subnet = Subnet.create(chain, validators=3, miners=2, stake=stakes)
    honest, friend = subnet.miners
    for validator, miner in zip(subnet.validators, [honest, honest, friend], strict=True):
        subnet.set_weights(validator, {miner: 1})
    subnet.run_epochs(2)
    assert (honest.incentive, friend.incentive) == (1, 0)
    assert subnet.validators[2].dividends < subnet.validators[0].dividends


def test_the_chains_limits_hold_for_the_program(chain):
    subnet = Subnet.create(chain, miners=2, tempo=360)
    (validator,), (miner, other) = subnet.validators, subnet.miners
    with pytest.raises((DispatchError, InvalidTransactionError)):
        subnet.set_weights(miner, {other: 1})
    subnet.set_weights(validator, {miner: 1})
    args = {"netuid": subnet.netuid, "dests": [other.uid], "weights": [1], "version_key": 0}
    with pytest.raises(DispatchError, match="SettingWeightsTooFast"):
        chain.submit(validator.hotkey, "SubtensorModule", "set_weights", **args)


def test_subnets_share_a_chain_and_a_failed_set_up_leaves_nothing(chain):
    first, second = Subnet.create(chain), Subnet.create(chain)
    assert first.netuid != second.netuid
    head = chain.head
    with pytest.raises(InputError, match="a subnet holds"):
        Subnet.create(chain, miners=5000)
    assert chain.head == head


def test_the_sdk_signs_with_a_neurons_keys(chain, bittensor_client):
    subnet = Subnet.create(chain, miners=2)
    (validator,), uids = subnet.validators, [miner.uid for miner in subnet.miners]
    call = bittensor.calls.SubtensorModule.set_weights(subnet.netuid, uids, [1000, 3000], 0)

    async def program():
        async with bittensor_client(chain.url) as client:
            return await client.submit_call(call, validator, signer="hotkey")

    assert asyncio.run(program()).success
    subnet.run_epochs(2)
    assert [miner.incentive for miner in subnet.miners] == pytest.approx([0.25, 0.75], abs=1e-3)


class Rehearsal(FakeNode):
    """It holds each call and item to the metadata, and gives just enough to go on."""

    def __init__(self, metadata):
        super().__init__(metadata)
        self.calls, self.uids = [], iter(range(100))
        for item in "LastUpdate", "Incentive", "Dividends", "Emission":
            self.seed("SubtensorModule", item, [1], [0] * 9)
        self.seed("SubtensorModule", "ValidatorPermit", [1], [False] * 9)

    def submit(self, signer, pallet, name, /, **args):
        call = self.metadata.decode_call(self.metadata.encode_call(pallet, name, args))
        self.calls.append(call.function)
        if name in ("register_network", "burned_register"):
            self.seed(pallet, "Uids", [1, args["hotkey"]], next(self.uids))
        # This checks the event's shape.
        self.queue_events([("SubtensorModule.NetworkAdded", (1, 1))])
        return Receipt(call, self.advance(), (Event("SubtensorModule.NetworkAdded", (1, 1)),))


def test_every_call_and_item_fits_subtensor_461(subtensor):
    node = Rehearsal(subtensor)
    subnet = Subnet.create(node, validators=1, miners=1)
    (validator,), (miner,) = subnet.validators, subnet.miners
    receipt = subnet.set_weights(validator, {miner: 0.5, subnet.owner: 1})
    assert node.calls == [
        *("register_network", "burned_register", "add_stake", "burned_register", "set_weights")
    ]
    assert (receipt.call.params["dests"], receipt.call.params["weights"]) == (
        [2, 0],
        [32768, 65535],
    )
    figures = miner.stake, miner.incentive, miner.dividends, miner.emission, miner.has_permit
    assert (any(figures), miner.weights) == (False, {})
    assert (subnet.query("Tempo"), subnet.query("CommitRevealWeightsEnabled")) == (10, False)


def test_bad_input(node, subtensor):
    with pytest.raises(InputError, match="needs a Node that runs Subtensor"):
        Subnet.create(node)
    for options in {"miners": -1}, {"tempo": 0}, {"stake": [1, 2]}:
        with pytest.raises(InputError, match=next(iter(options))):
            Subnet.create(Rehearsal(subtensor), **options)
    subnet = Subnet.create(Rehearsal(subtensor))
    for weights in {}, {0: 0}, {0: -1}, {0: float("nan")}:
        with pytest.raises(InputError, match="Weights are numbers"):
            subnet.set_weights(subnet.validators[0], weights)
