"""A subnet on a node that runs Subtensor."""

import contextlib
import itertools
import math
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import TYPE_CHECKING, Any

from chainjig.bittensor.attach import attach
from chainjig.bittensor.epochs import EpochLog
from chainjig.bittensor.neuron import U16_MAX, Neuron
from chainjig.bittensor.steps import MAINNET_TEMPO, PALLET, TAO, Act, Steps
from chainjig.core.errors import ChainjigError, InputError, shown
from chainjig.core.run import current_run
from chainjig.substrate.scale.keys import Keypair

if TYPE_CHECKING:
    from chainjig.substrate.nodes.events import Receipt
    from chainjig.substrate.nodes.launch.program import Program, StrPath
    from chainjig.substrate.nodes.real import Node

_ATTRIBUTES = "node", "netuid", "owner", "validators", "miners"
_NEW_TEMPO = 10
#: Storage keys from 4,096 on belong to the further mechanisms of lower subnets.
_LAST_NETUID = 4095
_ALL_ALPHA = 21_000_000 * TAO


class Subnet:
    """A subnet on a node that runs Subtensor. `Subnet.create` makes one."""

    def __init__(self, node: "Node", netuid: int) -> None:
        self.node, self.netuid = node, netuid
        self._steps, self._keys = Steps(node, netuid), f"//subnet{node.head.number}"
        #: The subnet's owner. On a new subnet it is uid 0, has no stake at first, and sets no
        #: weights.
        self.owner = self._neuron("owner")
        self.validators: tuple[Neuron, ...] = ()
        self.miners: tuple[Neuron, ...] = ()

    if not TYPE_CHECKING:
        # A type checker that saw this method would accept any name.
        def __setattr__(self, name: str, value: object) -> None:
            is_known = name in _ATTRIBUTES or name.startswith("_") or hasattr(self, name)
            if type(self) is Subnet and not is_known:
                raise AttributeError(
                    f"Subnet has no {name!r}, and setting it would not change the chain. Give it "
                    "to Subnet.create, or set a hyperparameter as in subnet.seed('Kappa', 100)."
                )
            super().__setattr__(name, value)

    @classmethod
    def create(
        cls,
        node: "Node",
        *,
        validators: int = 1,
        miners: int = 1,
        tempo: int | None = None,
        stake: int | Sequence[int] = 1000 * TAO,
        netuid: int | None = None,
        commit_reveal: bool | None = None,
    ) -> "Subnet":
        """Create a subnet with its neurons, and run the epoch that gives the validators permits.

        `validators` and `miners` say how many to register. `stake` is the alpha, in rao, that each
        validator then has; or a list with one for each. `tempo` is the blocks in an epoch.

        A new subnet has a tempo of 10, commit-reveal on, and the lowest free netuid. If the chain
        has this `netuid` already, the neurons join that subnet, which keeps the settings that are
        not given here.
        """
        if not hasattr(node, "sudo"):
            raise InputError(
                "A subnet needs a Node that runs Subtensor, and this is a "
                f"{type(node).__name__}. Use the fixture `substrate_node`."
            )
        if PALLET not in node.metadata.pallets:
            raise InputError(
                f"A subnet needs a Node that runs Subtensor, and this is {node.name}. Set "
                '`runtime` in [tool.chainjig.substrate] to a release, such as "subtensor@466".'
            )
        _check_number("validators", validators, 0, U16_MAX)
        _check_number("miners", miners, 0, U16_MAX)
        if tempo is not None:
            _check_number("tempo", tempo, 1, U16_MAX - 1)
        if netuid is not None:
            _check_number("netuid", netuid, 1, _LAST_NETUID)
        if not isinstance(commit_reveal, bool | None):
            raise InputError(f"`commit_reveal` is True or False, not {shown(commit_reveal)}.")
        stakes = list(stake) if isinstance(stake, Sequence) else [stake] * validators
        if len(stakes) != validators:
            raise InputError(f"`stake` is rao, or a list of {validators}; not {shown(stake)}.")
        for amount in stakes:
            _check_number("stake", amount, 1, _ALL_ALPHA)
        attach(node.harness)
        before = node.snapshot()
        try:
            subnet = cls(node, netuid or _lowest_free_netuid(node))
            subnet._set_up(stakes, miners, tempo, commit_reveal)
        except BaseException:
            node.revert(before)
            raise
        if current_run().has_report:
            backend = node.harness.backend
            with backend.lock:
                log = EpochLog(backend, subnet.netuid)
                backend.observers.setdefault(f"subnet {subnet.netuid}", log)
        return subnet

    def _set_up(
        self, stakes: list[int], miners: int, tempo: int | None, commit_reveal: bool | None
    ) -> None:
        steps = self._steps
        if self._is_placeholder():
            steps.forget()
        is_new = not self.query("NetworksAdded")
        if is_new:
            steps.register_subnet(self.owner)
            steps.set_tempo(tempo or _NEW_TEMPO, was=MAINNET_TEMPO)
        else:
            hotkey = self.node.impersonate(self.query("SubnetOwnerHotkey"))
            self.owner = Neuron(hotkey, self.node.impersonate(self.query("SubnetOwner")), self)
            if tempo is not None:
                steps.set_tempo(tempo, was=self.query("Tempo") or MAINNET_TEMPO)
        if is_new or commit_reveal is not None:
            self.seed("CommitRevealWeightsEnabled", commit_reveal is not False)
        count, room = len(stakes) + miners + 1, self.query("MaxAllowedUids")
        if count > room:
            raise InputError(f"With its owner that is {count} neurons; a subnet holds {room}.")
        neurons = self._register([*stakes, *[0] * miners])
        self.validators, self.miners = tuple(neurons[: len(stakes)]), tuple(neurons[len(stakes) :])
        steps.leave_the_first_epoch()
        steps.lift_rate_limit(self.validators)
        steps.start_emission()
        with steps.unpaid_owner() if is_new else contextlib.nullcontext():
            self.run_epochs(1)
        # That epoch has paid the validators.
        steps.set_stakes(dict(zip(self.validators, stakes, strict=True)))

    def _is_placeholder(self) -> bool:
        """Tell whether this is the subnet of a development genesis, which nobody registered."""
        is_unused = self.query("NetworksAdded") and not self.query("NetworkRegisteredAt")
        return is_unused and not self.node.harness.backend.is_live

    def _neuron(self, name: str) -> Neuron:
        hotkey, coldkey = (Keypair.from_uri(f"{self._keys}//{name}//{k}") for k in ("hot", "cold"))
        return Neuron(hotkey, coldkey, self)

    def _register(self, stakes: Sequence[int]) -> list[Neuron]:
        block = self.node.head.number
        neurons = [self._neuron(f"neuron{block}-{index}") for index in range(len(stakes))]
        if neurons:
            self._steps.register_neurons(dict(zip(neurons, stakes, strict=True)))
        if any(self.query("Uids", neuron.hotkey) is None for neuron in neurons):
            raise InputError(
                f"Subnet {self.netuid} is full, and the new neurons replaced each other. Ask for "
                "fewer, or seed a larger MaxAllowedUids first."
            )
        return neurons

    def query(self, item: str, *keys: object) -> Any:
        """Read an item of SubtensorModule. In a map, the netuid goes before `keys`."""
        return self._steps.query(item, *keys)

    def seed(self, item: str, value: object) -> None:
        """Set a hyperparameter of this subnet, such as `Kappa`."""
        self._steps.seed(item, value)

    def register(self, *, stake: int = 0) -> Neuron:
        """Add a neuron, with new and funded keys. With a stake, an epoch gives it a permit."""
        _check_number("stake", stake, 0, _ALL_ALPHA)
        return self._register([stake])[0]

    def set_weights(self, validator: Neuron, weights: Mapping[Neuron | int, float]) -> "Receipt":
        """Set weights by neuron or uid, in any scale. It first waits out the rate limit.

        They take effect in one block, with no commit and no reveal.
        """
        if not isinstance(validator, Neuron) or not isinstance(weights, Mapping):
            raise InputError(
                "set_weights takes a neuron and a dict of weights by neuron or uid, not "
                f"{shown(validator)} and {shown(weights)}."
            )
        for neuron in (validator, *weights):
            if isinstance(neuron, Neuron) and neuron.subnet.netuid != self.netuid:
                raise InputError(f"{neuron} is not of subnet {self.netuid}. Give one that is.")
        numbers = list(weights.values())
        # NumPy's numbers, which validators keep scores in, are Real but not all are floats.
        are_valid = all(isinstance(n, Real) and 0 <= n < math.inf for n in numbers)
        if not are_valid or not any(numbers):
            raise InputError(f"Weights are numbers from 0, and not all 0; got {shown(numbers)}.")
        due = self.query("LastUpdate")[validator.uid] + self.query("WeightsSetRateLimit")
        self.node.advance(max(due - self.node.head.number, 0))
        largest = float(max(numbers))
        arguments = {
            "netuid": self.netuid,
            "dests": [key.uid if isinstance(key, Neuron) else key for key in weights],
            "weights": [round(float(number) / largest * U16_MAX) for number in numbers],
            "version_key": self.query("WeightsVersionKey"),
        }
        temporary = self._steps.entries({"CommitRevealWeightsEnabled": False})
        return self._steps.act([Act(validator.hotkey, "set_weights", arguments)], temporary)

    def launch(
        self,
        neuron: Neuron,
        script: "StrPath",
        *args: "StrPath",
        python: "StrPath | None" = None,
        env: "Mapping[str, StrPath | None] | None" = None,
    ) -> "Program":
        """Start a neuron's unmodified program on the virtual clock, and return once it waits.

        It has a process of its own, under `python` if its SDK is in another environment. Its HOME
        is new, and holds the neuron as the default wallet. Every named network is this node.
        """
        from chainjig.bittensor.launch import launch

        return launch(self.node.harness, neuron, (script, *args), python, env or {})

    def run_epochs(self, epochs: int = 1) -> None:
        """Build blocks until that many epochs have ended. Launched programs run meanwhile."""
        if type(epochs) is not int or epochs < 0:
            raise InputError(f"run_epochs takes a whole number, 0 or more, not {shown(epochs)}.")
        for _ in range(epochs):
            patience = 2 * self.query("Tempo") + 10
            for _ in range(patience):
                self.node.advance()
                if not self.query("BlocksSinceLastStep"):
                    break
            else:
                raise ChainjigError(f"Subnet {self.netuid} ran no epoch in {patience} blocks.")
            # A subnet that is gone reads as if its epoch had just ended.
            if not self.query("NetworksAdded"):
                raise ChainjigError(
                    f"The chain has no subnet {self.netuid} now: it was dissolved, or the node "
                    "was reverted to before it. Create it again."
                )


def _check_number(name: str, number: object, least: int, most: int) -> None:
    if type(number) is not int or not least <= number <= most:
        raise InputError(
            f"`{name}` must be a whole number from {least} to {most:,}, not {shown(number)}."
        )


def _lowest_free_netuid(node: "Node") -> int:
    taken = {netuid for netuid, _ in node.query_map(PALLET, "NetworksAdded")}
    return next(netuid for netuid in itertools.count(1) if netuid not in taken)
