import asyncio
from fractions import Fraction

import bittensor
import pytest

from chainjig.bittensor import Subnet
from chainjig.core.errors import ChainjigError, InputError
from chainjig.substrate import (
    DispatchError,
    FakeNode,
    InvalidTransactionError,
    Node,
    Receipt,
)
from chainjig.substrate.scale.keys import verify_sr25519

TAO = 10**9
PALLET = "SubtensorModule"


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


def test_weights_and_refusals_are_not_misread(chain):
    subnet, other = Subnet.create(chain, miners=2), Subnet.create(chain)
    (validator,), (first, second) = subnet.validators, subnet.miners
    with pytest.raises(AttributeError, match="would not change the chain"):
        subnet.tempo = 5
    with pytest.raises(InputError, match=f"is not of subnet {subnet.netuid}"):
        subnet.set_weights(validator, {other.miners[0]: 1})
    subnet.set_weights(validator, {first: Fraction(1, 5), second: 1})
    assert validator.weights == {first.uid: 13107, second.uid: 65535}
    assert "//Alice" not in chain.trace()
    stake = {"hotkey": validator.hotkey, "netuid": subnet.netuid, "amount_staked": 1}
    with pytest.raises(InvalidTransactionError, match=r"error: 1 \(StakeAmountTooLow\)"):
        chain.submit(validator.coldkey, PALLET, "add_stake", **stake)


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
    subnet = Subnet.create(chain, miners=2, tempo=360, commit_reveal=False)
    (validator,), (miner, other) = subnet.validators, subnet.miners
    with pytest.raises(DispatchError, match=r"set_weights failed with .*NeuronNoValidatorPermit"):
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
    subnet = Subnet.create(chain, miners=2, commit_reveal=False)
    (validator,), uids = subnet.validators, [miner.uid for miner in subnet.miners]
    call = bittensor.calls.SubtensorModule.set_weights(subnet.netuid, uids, [1000, 3000], 0)

    async def program():
        async with bittensor_client(chain.url) as client:
            return await client.submit_call(call, validator, signer="hotkey")

    assert asyncio.run(program()).success
    subnet.run_epochs(2)
    assert [miner.incentive for miner in subnet.miners] == pytest.approx([0.25, 0.75], abs=1e-3)


@pytest.mark.parametrize("unit", [1, TAO, 30_000 * TAO])
def test_stakes_are_exact(chain, unit):
    stakes = [33 * unit, 33 * unit + 1, 34 * unit + 7]
    subnet = Subnet.create(chain, validators=3, miners=40, stake=stakes)
    assert [validator.stake for validator in subnet.validators] == stakes
    assert not any(neuron.stake for neuron in (subnet.owner, *subnet.miners))
    assert all(validator.has_permit for validator in subnet.validators)
    late = subnet.register(stake=5 * unit)
    for neuron, stake in zip((*subnet.validators, late), (*stakes, 5 * unit), strict=True):
        keys = [neuron.hotkey, neuron.coldkey, subnet.netuid]
        method = "get_stake_info_for_hotkey_coldkey_netuid"
        assert chain.runtime_call("StakeInfoRuntimeApi", method, keys)["stake"] == stake


def test_a_bare_majority_decides_and_can_unstake(chain):
    subnet = Subnet.create(chain, validators=2, miners=20, stake=[499 * TAO, 501 * TAO])
    (minority, majority), (loser, winner, *_) = subnet.validators, subnet.miners
    subnet.set_weights(minority, {loser: 1})
    subnet.set_weights(majority, {winner: 1})
    subnet.run_epochs(1)
    assert (loser.incentive, winner.incentive) == (0, 1)
    place = {"hotkey": minority.hotkey, "netuid": subnet.netuid}
    chain.submit(minority.coldkey, PALLET, "remove_stake", **place, amount_unstaked=minority.stake)
    assert minority.stake == 0


@pytest.mark.parametrize("netuid", [1, 2, 7, 300])
def test_a_chosen_netuid(chain, netuid):
    subnet = Subnet.create(chain, miners=2, netuid=netuid)
    assert dict(chain.query_map(PALLET, "NetworksAdded")).keys() == {0, 1, netuid}
    assert [n.uid for n in (subnet.owner, *subnet.validators, *subnet.miners)] == [0, 1, 2, 3]
    subnet.set_weights(subnet.validators[0], {subnet.miners[1]: 1})
    subnet.run_epochs(1)
    assert subnet.miners[1].emission > subnet.miners[0].emission == 0


def test_neurons_join_a_subnet_of_a_fork(chain):
    first = Subnet.create(chain, miners=2, netuid=9, tempo=36, commit_reveal=False)
    first.set_weights(first.validators[0], {first.miners[0]: 1})
    chain.advance(3)
    with Node.fork(chain.url) as fork:
        subnet = Subnet.create(fork, netuid=9, stake=100_000 * TAO)
        (validator,), (miner,) = subnet.validators, subnet.miners
        assert (subnet.owner.uid, validator.uid, miner.uid) == (0, 4, 5)
        assert (validator.stake, validator.has_permit) == (100_000 * TAO, True)
        assert (subnet.query("Tempo"), subnet.query("CommitRevealWeightsEnabled")) == (36, False)
        subnet.set_weights(validator, {miner: 1})
        subnet.run_epochs(1)
        assert miner.incentive == 1
        change = {"netuid": 9, "immunity_period": 7}
        fork.submit(subnet.owner.coldkey, "AdminUtils", "sudo_set_immunity_period", **change)
        with pytest.raises(InputError, match="no wallet"):
            _ = subnet.owner.wallet
        assert Subnet.create(fork, netuid=9, tempo=72).query("ImmunityPeriod") == 14


@pytest.mark.parametrize(
    ("tempo", "periods"),
    [(10, [2, 138, 138, 1, 27]), (360, [100, 5000, 5000, 50, 1000])],
)
def test_periods_follow_the_tempo(chain, tempo, periods):
    subnet = Subnet.create(chain, tempo=tempo)
    items = "WeightsSetRateLimit ImmunityPeriod ActivityCutoff ServingRateLimit TxRateLimit"
    assert [subnet.query(item) for item in items.split()] == periods
    second = Subnet.create(chain, tempo=tempo)
    assert [second.query(item) for item in items.split()] == periods


def test_only_the_test_can_skip_the_commit(chain):
    subnet = Subnet.create(chain)
    (validator,), (miner,) = subnet.validators, subnet.miners
    args = {"netuid": subnet.netuid, "dests": [miner.uid], "weights": [1], "version_key": 0}
    with pytest.raises(DispatchError, match="CommitRevealEnabled"):
        chain.submit(validator.hotkey, PALLET, "set_weights", **args)
    nonce = chain.nonce(validator.hotkey)
    receipt = subnet.set_weights(validator, {miner: 1})
    assert (validator.weights, chain.nonce(validator.hotkey)) == ({miner.uid: 65535}, nonce)
    assert f"{PALLET}.WeightsSet" in [event.name for event in receipt.events]
    assert subnet.query("CommitRevealWeightsEnabled")
    assert f"{validator.hotkey.uri}: {PALLET}.set_weights(netuid=2" in chain.trace()


def test_the_set_up_leaves_the_limits_on_registration(chain):
    subnet = Subnet.create(chain, miners=9)
    assert (subnet.query("MaxRegistrationsPerBlock"), subnet.query("SubnetOwnerCut")) == (1, 11796)
    assert subnet.query("NetworkMinLockCost") == chain.query(PALLET, "NetworkMinLockCost", block=0)


class Rehearsal(FakeNode):
    """It holds each call and item to the metadata, and gives just enough to go on."""

    def __init__(self, metadata):
        super().__init__(metadata)
        self.calls, self.uids = [], iter(range(100))
        for item in "LastUpdate", "Incentive", "Dividends", "Emission":
            self.seed(PALLET, item, [1], [0] * 9)
        self.seed(PALLET, "ValidatorPermit", [1], [False] * 9)

    def sudo(self, pallet, name, /, **args):
        whole = self.metadata.decode_call(self.metadata.encode_call(pallet, name, args))
        for step in whole.params["call"].params["calls"]:
            if call := step.params.get("call"):
                self.calls.append(call.function)
                if call.function == "register_network":
                    self.seed(PALLET, "NetworksAdded", [1], True)
                if call.function in ("register_network", "burned_register"):
                    self.seed(PALLET, "Uids", [1, call.params["hotkey"]], next(self.uids))
        return Receipt(whole, self.advance(), ())


def test_every_call_and_item_fits_subtensor_461(subtensor):
    with Rehearsal(subtensor) as node:
        subnet = Subnet.create(node, validators=1, miners=1, stake=7)
        (validator,), (miner,) = subnet.validators, subnet.miners
        params = subnet.set_weights(validator, {miner: 0.5, subnet.owner: 1}).call.params
    assert node.calls == [
        *("register_network", "burned_register", "add_stake", "burned_register", "set_weights")
    ]
    assert (params["dests"], params["weights"], validator.stake) == ([2, 0], [32768, 65535], 7)
    figures = miner.stake, miner.incentive, miner.dividends, miner.emission, miner.has_permit
    assert (any(figures), miner.weights) == (False, {})
    items = "Tempo", "CommitRevealWeightsEnabled", "AdminFreezeWindow", "OwnerCutEnabled"
    assert [subnet.query(item) for item in items] == [10, True, 1, True]


def test_a_wallet_is_the_sdks_own_and_replaces_no_key(subtensor, tmp_path):
    with Rehearsal(subtensor) as node:
        subnet = Subnet.create(node)
    (validator,), (miner,) = subnet.validators, subnet.miners
    wallet = validator.wallet
    assert isinstance(wallet, bittensor.Wallet)
    assert wallet.coldkeypub.ss58_address == validator.coldkey.ss58_address
    for theirs, ours in (wallet.hotkey, validator.hotkey), (wallet.coldkey, validator.coldkey):
        assert verify_sr25519(bytes(theirs.sign(b"hello")), b"hello", ours.public_key)
    validator.write_wallet(tmp_path)
    with pytest.raises(InputError, match="holds another key"):
        miner.write_wallet(tmp_path)
    assert bittensor.Wallet(path=str(tmp_path)).hotkey.ss58_address == wallet.hotkey.ss58_address


def test_bad_input(node, subtensor):
    with pytest.raises(InputError, match="needs a Node that runs Subtensor"):
        Subnet.create(node)
    with Rehearsal(subtensor) as rehearsal:
        for name, value in (
            *[("miners", -1), ("tempo", 0), ("stake", [1, 2]), ("stake", 1.5), ("stake", 2**64)],
            *[("netuid", 0), ("netuid", "7"), ("netuid", 4096), ("commit_reveal", "no")],
        ):
            with pytest.raises(InputError, match=name):
                Subnet.create(rehearsal, **{name: value})
        subnet = Subnet.create(rehearsal)
        with pytest.raises(InputError, match="takes a neuron and a dict"):
            subnet.set_weights(subnet.validators[0], [1, 2])
        for weights in {}, {0: 0}, {0: -1}, {0: float("nan")}:
            with pytest.raises(InputError, match="Weights are numbers"):
                subnet.set_weights(subnet.validators[0], weights)


def test_a_subnet_that_is_gone_runs_no_epoch(chain):
    before = chain.snapshot()
    subnet = Subnet.create(chain, netuid=7)
    assert repr(subnet.owner) == "<Neuron //subnet0//owner//hot of subnet 7>"
    chain.revert(before)
    with pytest.raises(ChainjigError, match="The chain has no subnet 7 now"):
        subnet.run_epochs()
