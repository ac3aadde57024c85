"""The steps that set a subnet up. They use the chain's own calls, but skip its limits and waits."""

import contextlib
import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from chainjig.bittensor.neuron import U16_MAX, Neuron
from chainjig.substrate.nodes.events import DispatchError, Receipt
from chainjig.substrate.scale.codec import Storage
from chainjig.substrate.scale.keys import Signer

if TYPE_CHECKING:
    from chainjig.substrate.nodes.real import Node

PALLET = "SubtensorModule"
TAO = 10**9
MAINNET_TEMPO = 360
#: The rao in a new subnet's pool, which is so deep that a program's stake hardly moves the price.
_POOL = 1_000_000 * TAO
_FIRST_BALANCE = 1000 * TAO
#: The periods that Subtensor 293 to 461 count in blocks: each subnet's own, and the chain's.
_SUBNET_PERIODS = (
    "ActivityCutoff",
    "AdjustmentInterval",
    "BurnHalfLife",
    "EMAPriceHalvingBlocks",
    "ImmunityPeriod",
    "ServingRateLimit",
    "WeightsSetRateLimit",
)
_CHAIN_PERIODS = (
    "AdminFreezeWindow",
    "ColdkeySwapAnnouncementDelay",
    "ColdkeySwapReannouncementDelay",
    "ColdkeySwapRescheduleDuration",
    "ColdkeySwapScheduleDuration",
    "DissolveNetworkScheduleDuration",
    "MinActivityCutoff",
    "NetworkImmunityPeriod",
    "NetworkLockReductionInterval",
    "NetworkRateLimit",
    "PendingChildKeyCooldown",
    "RootStakeUnlockInterval",
    "StartCallDelay",
    "TxChildkeyTakeRateLimit",
    "TxDelegateTakeRateLimit",
    "TxRateLimit",
)


class Act(NamedTuple):
    """A call of SubtensorModule, and the account that makes it."""

    signer: Signer
    name: str
    arguments: Mapping[str, object]


class Steps:
    """The set-up steps for one netuid of a node, whether or not a subnet has it yet."""

    def __init__(self, node: "Node", netuid: int) -> None:
        self.node, self.netuid = node, netuid

    def has(self, item: str) -> bool:
        """Tell whether this runtime's SubtensorModule has a storage item."""
        return self.node.metadata.has_storage(PALLET, item)

    def _storage(self, item: str) -> Storage:
        return self.node.metadata.storage(PALLET, item)

    def _params(self, item: str, *keys: object) -> list[object]:
        return [self.netuid, *keys] if self._storage(item).key_types else list(keys)

    def query(self, item: str, *keys: object) -> Any:
        """Read an item of SubtensorModule. In a map, the netuid goes before `keys`."""
        return self.node.query(PALLET, item, self._params(item, *keys))

    def seed(self, item: str, value: object) -> None:
        """Set an item of SubtensorModule: in a map, this netuid's entry."""
        self.node.seed(PALLET, item, self._params(item), value)

    def entries(self, values: Mapping[str, object]) -> dict[bytes, bytes]:
        """Encode the values of those items that this runtime has."""
        return {
            self._storage(item).key(self._params(item)): self._storage(item).encode(value)
            for item, value in values.items()
            if self.has(item)
        }

    def act(self, acts: Sequence[Act], temporary: Mapping[bytes, bytes]) -> Receipt:
        """Make calls in one new block, with storage that is changed for them alone.

        Root makes the change, the calls and the way back in one extrinsic. So no program and no
        other call sees the change, and the signers' nonces stay for the programs that use them.
        """
        node, state = self.node, self.node.state_at(None)
        encode = node.metadata.encode_call
        old = {key: state.get(key) for key in temporary}
        calls = [encode(PALLET, act.name, act.arguments) for act in acts]
        batch = [
            encode("System", "set_storage", [list(temporary.items())]),
            *(
                encode("Utility", "dispatch_as", [{"system": {"Signed": act.signer}}, call])
                for act, call in zip(acts, calls, strict=True)
            ),
            encode("System", "set_storage", [[(k, v) for k, v in old.items() if v is not None]]),
            encode("System", "kill_storage", [[k for k, v in old.items() if v is None]]),
        ]

        def as_the_signers(receipt: Receipt) -> Receipt:
            # The events of the wrapping, and of the fee that Root's key paid, are not the calls'.
            events = tuple(
                event
                for event in receipt.events
                if not event.name.startswith(("Utility", "Sudo"))
                and event.values[:1] != (receipt.signer,)
            )
            call = node.metadata.decode_call(calls[0])
            signer = node.metadata.address(acts[0].signer)
            return dataclasses.replace(receipt, call=call, events=events, signer=signer)

        try:
            whole = encode("Utility", "batch_all", [batch])
            weight = {"ref_time": 0, "proof_size": 0}
            receipt = node.sudo("Sudo", "sudo_unchecked_weight", call=whole, weight=weight)
        except DispatchError as error:
            receipt = error.receipt
        receipt = as_the_signers(receipt)
        node.harness.backend.replace_traced(receipt)
        if receipt.failure is not None:
            raise DispatchError(receipt.call.name, *receipt.failure, receipt)
        return receipt

    def fund(self, neurons: Sequence[Neuron], amount: int) -> None:
        """Give each new key 1,000 TAO, and each coldkey `amount` rao more."""
        node = self.node
        empty = node.metadata.storage("System", "Account").decode(None)
        balances = {neuron.coldkey: _FIRST_BALANCE + amount for neuron in neurons}
        balances |= {neuron.hotkey: _FIRST_BALANCE for neuron in neurons}
        accounts = {
            key: empty | {"providers": 1, "data": empty["data"] | {"free": free}}
            for key, free in balances.items()
        }
        node.seed_map("System", "Account", accounts)
        issuance = node.query("Balances", "TotalIssuance") + sum(balances.values())
        node.seed("Balances", "TotalIssuance", [], issuance)

    def forget(self) -> None:
        """Remove a subnet that the runtime's genesis made as a placeholder."""
        metadata, state = self.node.metadata, self.node.state_at(None)
        unwrap = metadata.registry.unwrap
        netuid_type = unwrap(self._storage("Tempo").key_types[0])
        keys: list[bytes] = []
        for storage in map(self._storage, metadata.pallet(PALLET).storage):
            if storage.key_types and unwrap(storage.key_types[0]) == netuid_type:
                keys += state.keys(storage.key_of_parts([self.netuid.to_bytes(2, "little")]))
        self.node.seed_raw(dict.fromkeys(keys))
        self.seed("TotalNetworks", max(self.query("TotalNetworks") - 1, 0))

    def register_subnet(self, owner: Neuron) -> None:
        """Register the subnet. The chain gives it the lowest free netuid, so those below fill."""
        self.fund([owner], 2 * _POOL)
        temporary = self.entries(
            {
                "NetworkRateLimit": 0,
                "NetworkMinLockCost": _POOL,
                "NetworkLastLockCost": 0,
                "NetworkRegistrationStartBlock": 0,
                # A chain that is full would dissolve a subnet to make room.
                "SubnetLimit": U16_MAX,
            }
        )
        added, state = self._storage("NetworksAdded"), self.node.state_at(None)
        below = {added.key([netuid]) for netuid in range(1, self.netuid)}
        free = sorted(below.difference(state.keys(added.prefix())))
        temporary |= dict.fromkeys(free, added.encode(value=False))
        self.act([Act(owner.coldkey, "register_network", {"hotkey": owner.hotkey})], temporary)

    def set_tempo(self, tempo: int, *, was: int) -> None:
        """Set the tempo, and keep each period as many epochs long as it is at the tempo `was`."""

        def scaled(item: str, usual: int) -> int:
            blocks: int = self.query(item)
            largest = 256 ** len(self._storage(item).encode(0)) - 1
            return min(max(blocks * tempo // usual, min(blocks, 1)), largest)

        periods = {item: scaled(item, was) for item in _SUBNET_PERIODS if self.has(item)}
        first, now = self.node.harness.backend.history.first_state, self.node.state_at(None)
        for item in filter(self.has, _CHAIN_PERIODS):
            # The test or an earlier subnet may have set it already.
            if first.get(key := self._storage(item).key()) == now.get(key):
                periods[item] = scaled(item, MAINNET_TEMPO)
        self.node.seed_raw(self.entries(periods | {"Tempo": tempo}))

    def register_neurons(self, stakes: Mapping[Neuron, int]) -> None:
        """Register neurons in one block, each with exactly its stake."""
        burn, acts = self.query("Burn"), []
        self.fund(list(stakes), 2 * max(burn, self.query("MaxBurn")) + TAO)
        for neuron, stake in stakes.items():
            place = {"netuid": self.netuid, "hotkey": neuron.hotkey}
            acts.append(Act(neuron.coldkey, "burned_register", place))
            if stake:
                # The call makes all the records of a stake, and `set_stakes` then sets its size.
                acts.append(Act(neuron.coldkey, "add_stake", place | {"amount_staked": TAO}))
        counts = "RegistrationsThisBlock", "RegistrationsThisInterval"
        temporary: dict[str, object] = {
            **dict.fromkeys((*counts, "BurnRegistrationsThisInterval"), 0),
            "MaxRegistrationsPerBlock": U16_MAX,
            "TargetRegistrationsPerInterval": U16_MAX,
            "NetworkRegistrationAllowed": True,
            "SubtokenEnabled": True,
            "Burn": burn,
            "MaxBurn": burn,
        }
        self.act(acts, self.entries(temporary))
        self.set_stakes(stakes)

    def set_stakes(self, stakes: Mapping[Neuron, int]) -> None:
        """Set the alpha on hotkeys whose own coldkey is their only staker. It skips those of 0."""
        node, issued = self.node, self.query("SubnetAlphaOut")
        for neuron, stake in stakes.items():
            if not stake:
                continue
            pool = [neuron.hotkey, self.netuid]
            staker = [neuron.hotkey, neuron.coldkey, self.netuid]
            issued += stake - neuron.stake
            node.seed(PALLET, "TotalHotkeyAlpha", pool, stake)
            # Older runtimes keep shares in fixed point, which is exact only at one share a rao.
            if self.has("Alpha") and node.query(PALLET, "Alpha", staker)["bits"]:
                node.seed(PALLET, "Alpha", staker, {"bits": stake << 64})
                node.seed(PALLET, "TotalHotkeyShares", pool, {"bits": stake << 64})
        self.seed("SubnetAlphaOut", max(issued, 0))

    def leave_the_first_epoch(self) -> None:
        """Build blocks to the first epoch's end, if the runtime counts from block 0.

        Such a runtime drops the commits of the first two epochs.
        """
        if not self.has("SubnetEpochIndex"):
            last_of_the_first = self.query("Tempo") - self.netuid - 1
            self.node.advance(max(last_of_the_first - self.node.head.number, 0))

    def lift_rate_limit(self, neurons: Sequence[Neuron]) -> None:
        """Date the neurons' last weights back, so that they can set new ones at once."""
        limit = self.query("WeightsSetRateLimit")
        # No date is earlier than block 0, and the SDK counts from there.
        self.node.advance(max(limit - self.node.head.number, 0))
        updates = self.query("LastUpdate")
        for neuron in neurons:
            updates[neuron.uid] = self.node.head.number - limit
        self.seed("LastUpdate", updates)

    def start_emission(self) -> None:
        """Do what the owner's `start_call` and the root's approval would, after a long wait."""
        block = self.node.head.number + 1
        settings: dict[str, object] = {"SubtokenEnabled": True, "SubnetEmissionEnabled": True}
        if self.query("FirstEmissionBlockNumber") is None:
            settings["FirstEmissionBlockNumber"] = block
        # A runtime that can run an epoch on request spares us a tempo of blocks.
        self.node.seed_raw(self.entries(settings | {"PendingEpochAt": block}))

    @contextlib.contextmanager
    def unpaid_owner(self) -> Iterator[None]:
        """Keep the owner's cut from becoming a stake that the test did not ask for."""
        item, off = "SubnetOwnerCut", 0
        if self.has("OwnerCutEnabled"):
            item, off = "OwnerCutEnabled", False
        before = self.query(item)
        self.seed(item, off)
        yield
        self.seed(item, before)
