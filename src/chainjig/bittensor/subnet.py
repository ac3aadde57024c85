"""A subnet on a node that runs Subtensor, set up with the chain's own calls."""

import contextlib
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from chainjig.core.errors import ChainjigError, InputError, shown
from chainjig.substrate.scale.keys import Keypair

if TYPE_CHECKING:
    from chainjig.substrate.nodes.events import Receipt
    from chainjig.substrate.nodes.real import Node

TAO = 10**9
_PALLET = "SubtensorModule"
_U16_MAX = 2**16 - 1
#: A pool this deep sells each validator nearly the same alpha for its stake.
_POOL = 1_000_000 * TAO
_POCKET_MONEY = 1000 * TAO
#: Mainnet lets a validator set weights every 100 blocks, in a tempo of 360.
_WEIGHTS_RATE_LIMIT, _USUAL_TEMPO = 100, 360


@dataclass(frozen=True)
class Neuron:
    """A miner or validator, whose figures come from the chain. The SDK takes it as a wallet."""

    hotkey: Keypair
    coldkey: Keypair
    subnet: "Subnet" = field(repr=False, compare=False)

    @property
    def coldkeypub(self) -> Keypair:
        return self.coldkey

    @property
    def uid(self) -> int:
        uid: int | None = self.subnet.query("Uids", self.hotkey)
        if uid is None:
            raise ChainjigError(f"{self.hotkey.uri} is not on subnet {self.subnet.netuid} now.")
        return uid

    @property
    def stake(self) -> int:
        """The alpha on its hotkey, in rao."""
        params = [self.hotkey, self.subnet.netuid]
        return int(self.subnet.node.query(_PALLET, "TotalHotkeyAlpha", params))

    @property
    def incentive(self) -> float:
        """Its share of what miners earned in the last epoch, from 0 to 1."""
        return self._figure("Incentive") / _U16_MAX

    @property
    def dividends(self) -> float:
        """Its share of what validators earned in the last epoch, from 0 to 1."""
        return self._figure("Dividends") / _U16_MAX

    @property
    def emission(self) -> int:
        """The alpha that it earned in the last epoch, in rao."""
        return self._figure("Emission")

    @property
    def has_permit(self) -> bool:
        return bool(self._figure("ValidatorPermit"))

    @property
    def weights(self) -> dict[int, int]:
        """By uid, as the chain stores them: the largest is 65,535."""
        return dict(self.subnet.query("Weights", self.uid))

    def _figure(self, item: str) -> int:
        return int(self.subnet.query(item)[self.uid])


class Subnet:
    """A subnet on a node that runs Subtensor. `Subnet.create` makes one."""

    def __init__(self, node: "Node", netuid: int, keys: str) -> None:
        self.node, self.netuid, self._keys = node, netuid, keys
        #: It is uid 0, and sets no weights.
        self.owner = self._neuron("owner")
        self.validators: tuple[Neuron, ...] = ()
        self.miners: tuple[Neuron, ...] = ()

    @classmethod
    def create(
        cls,
        node: "Node",
        *,
        validators: int = 1,
        miners: int = 1,
        tempo: int = 10,
        stake: int | Sequence[int] = 1000 * TAO,
    ) -> "Subnet":
        """Registers a subnet and its neurons, and runs the epoch that gives the permits.

        `stake` is the TAO, in rao, that each validator stakes; or a list with one for each.
        """
        if _PALLET not in node.metadata.pallets or not hasattr(node, "submit"):
            raise InputError(
                f"A subnet needs a Node that runs Subtensor, and this is {node.name}. "
                "Set `runtime` in [tool.chainjig.substrate] to one that `pull` saved."
            )
        for name, number, least in (
            ("validators", validators, 0),
            ("miners", miners, 0),
            ("tempo", tempo, 1),
        ):
            if type(number) is not int or not least <= number < _U16_MAX:
                raise InputError(
                    f"`{name}` must be a whole number from {least}, not {shown(number)}."
                )
        stakes = list(stake) if isinstance(stake, Sequence) else [stake] * validators
        if len(stakes) != validators or not all(type(s) is int and s > 0 for s in stakes):
            raise InputError(
                f"`stake` is rao above 0, or a list of {validators}; not {shown(stake)}."
            )
        before = node.snapshot()
        try:
            subnet = cls._register(node)
            subnet._configure(tempo, neurons=validators + miners + 1)
            subnet.validators = tuple(subnet.register(stake=amount) for amount in stakes)
            subnet.miners = tuple(subnet.register() for _ in range(miners))
            subnet._wait_to_set_weights(subnet.validators)
            subnet.run_epochs(1)
        except BaseException:
            node.revert(before)
            raise
        return subnet

    @classmethod
    def _register(cls, node: "Node") -> "Subnet":
        subnet = cls(node, 0, keys=f"//subnet{node.head.number}")
        owner = subnet.owner
        subnet._fund(owner, 2 * _POOL)
        terms = {"NetworkRateLimit": 0, "NetworkMinLockCost": _POOL, "NetworkLastLockCost": 0}
        with subnet._meanwhile(terms):
            receipt = node.submit(owner.coldkey, _PALLET, "register_network", hotkey=owner.hotkey)
        (added,) = (event for event in receipt.events if event.name == f"{_PALLET}.NetworkAdded")
        subnet.netuid = added.values[0]
        return subnet

    def _configure(self, tempo: int, neurons: int) -> None:
        settings = {
            "Tempo": tempo,
            "WeightsSetRateLimit": min(
                _WEIGHTS_RATE_LIMIT, _WEIGHTS_RATE_LIMIT * tempo // _USUAL_TEMPO
            ),
            # A reveal needs drand's pulses, which come from outside the chain.
            "CommitRevealWeightsEnabled": False,
            # What the owner's start_call and the root's approval would do, after a long wait.
            "FirstEmissionBlockNumber": self.node.head.number + 1,
            "SubtokenEnabled": True,
            "SubnetEmissionEnabled": True,
        }
        if neurons > (room := self.query("MaxAllowedUids")):
            raise InputError(f"With its owner that is {neurons} neurons; a subnet holds {room}.")
        for item, value in settings.items():
            if self.node.metadata.has_storage(_PALLET, item):
                self.seed(item, value)

    def _neuron(self, name: str) -> Neuron:
        hotkey, coldkey = (Keypair.from_uri(f"{self._keys}//{name}//{k}") for k in ("hot", "cold"))
        return Neuron(hotkey, coldkey, self)

    def _fund(self, neuron: Neuron, amount: int) -> None:
        self.node.set_balance(neuron.coldkey, amount + _POCKET_MONEY)
        self.node.set_balance(neuron.hotkey, _POCKET_MONEY)

    def _params(self, item: str, *keys: object) -> list[object]:
        is_map = bool(self.node.metadata.storage(_PALLET, item).key_types)
        return [self.netuid, *keys] if is_map else list(keys)

    def query(self, item: str, *keys: object) -> Any:
        """An item of SubtensorModule. In a map, the netuid goes before `keys`."""
        return self.node.query(_PALLET, item, self._params(item, *keys))

    def seed(self, item: str, value: object) -> None:
        """Sets a hyperparameter of this subnet, such as `Kappa`."""
        self.node.seed(_PALLET, item, self._params(item), value)

    @contextlib.contextmanager
    def _meanwhile(self, values: Mapping[str, object]) -> Iterator[None]:
        """The set-up skips the chain's limits, but the program under test must meet them."""
        old = {item: self.query(item) for item in values}
        try:
            for item, value in values.items():
                self.seed(item, value)
            yield
        finally:
            for item, value in old.items():
                self.seed(item, value)

    def register(self, *, stake: int = 0) -> Neuron:
        """One more neuron, with new and funded keys. With a stake, an epoch gives it a permit."""
        neuron = self._neuron(f"neuron{self.node.head.number}")
        burn = self.query("Burn")
        self._fund(neuron, stake + 2 * burn)
        args = {"netuid": self.netuid, "hotkey": neuron.hotkey}
        counts = ("RegistrationsThisInterval", "BurnRegistrationsThisInterval")
        with self._meanwhile({"Burn": burn, **dict.fromkeys(counts, 0)}):
            self.node.submit(neuron.coldkey, _PALLET, "burned_register", **args)
        if stake:
            self.node.submit(neuron.coldkey, _PALLET, "add_stake", **args, amount_staked=stake)
        return neuron

    def _wait_to_set_weights(self, neurons: Sequence[Neuron]) -> None:
        updates = self.query("LastUpdate")
        last = max((updates[neuron.uid] for neuron in neurons), default=None)
        if last is not None:
            due = last + self.query("WeightsSetRateLimit")
            self.node.advance(max(due - self.node.head.number, 0))

    def set_weights(self, validator: Neuron, weights: Mapping[Neuron | int, float]) -> "Receipt":
        """By neuron or uid, in any scale. It first waits out the rate limit."""
        numbers = list(weights.values())
        if not all(isinstance(n, int | float) and 0 <= n < math.inf for n in numbers) or not any(
            numbers
        ):
            raise InputError(f"Weights are numbers from 0, and not all 0; got {shown(numbers)}.")
        self._wait_to_set_weights([validator])
        return self.node.submit(
            validator.hotkey,
            _PALLET,
            "set_weights",
            netuid=self.netuid,
            dests=[key.uid if isinstance(key, Neuron) else key for key in weights],
            weights=[round(number / max(numbers) * _U16_MAX) for number in numbers],
            version_key=self.query("WeightsVersionKey"),
        )

    def run_epochs(self, epochs: int = 1) -> None:
        """Builds blocks until that many have ended."""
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
