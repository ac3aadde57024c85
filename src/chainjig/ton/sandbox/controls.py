"""The part of a sandbox that belongs to no account: its clock, seed, config and snapshots."""

from collections.abc import Mapping
from pathlib import Path

from pytoniq_core import Cell

from chainjig.core.errors import InputError, shown
from chainjig.ton.abi import types as t
from chainjig.ton.abi.packing import checked, referred, valid_number
from chainjig.ton.abi.values import naming
from chainjig.ton.sandbox.code import ConfigParams, read_config
from chainjig.ton.sandbox.network import Network, Snapshot
from chainjig.ton.sandbox.state import State
from chainjig.ton.threads import serialised

_UINT32 = t.integer(32)


@serialised(but=("revert", "snapshot"))
class Controls:
    """The base of `Sandbox`, with what a test can read and set of the chain as a whole."""

    __slots__ = ("_folders", "_lock", "_network")

    def __init__(self, network: Network) -> None:
        self._network, self._lock = network, network.lock
        #: The folders in which a relative path is looked for.
        self._folders: list[Path] = []

    @property
    def max_transactions(self) -> int:
        """The most transactions that one cascade may have. More raise EndlessCascade."""
        return self._network.max_transactions

    @max_transactions.setter
    def max_transactions(self, limit: int) -> None:
        self._network.max_transactions = valid_number("ton.max_transactions", _UINT32, limit)

    def _change(self, note: str, state: State) -> None:
        self._network.state = state
        self._network.remember(note)

    @property
    def now(self) -> int:
        """The Unix time of the next transaction. It moves only when it is set."""
        return self._network.state.now

    @now.setter
    def now(self, now: int) -> None:
        earliest = max(self._network.state.paid_until, 1)
        if valid_number("ton.now", _UINT32, now) < earliest:
            raise InputError(
                f"ton.now cannot go back to {now}, before {earliest}. Set an earlier time before "
                "the first transaction, or revert to a snapshot."
            )
        self._change(f"now = {now} ({now - self.now:+,} s)", self._network.state._replace(now=now))

    @property
    def logical_time(self) -> int:
        """The logical time of the last transaction."""
        return self._network.state.logical_time

    @property
    def random_seed(self) -> int | None:
        """Every block's seed. With None each cascade has its own, the same in every run."""
        return self._network.state.random_seed

    @random_seed.setter
    def random_seed(self, seed: int | bytes | None) -> None:
        if isinstance(seed, bytes) and len(seed) == 32:
            seed = int.from_bytes(seed)
        seed = None if seed is None else valid_number("ton.random_seed", t.integer(256), seed)
        self._change(f"random_seed = {seed}", self._network.state._replace(random_seed=seed))

    @property
    def tvm_version(self) -> int:
        """The TVM's version: the config's, or the emulator's newest if that is older."""
        return self._network.state.config.running_version

    @property
    def config(self) -> Mapping[int, Cell]:
        """Each parameter's cell. Set it to a whole config: a BOC, its file, or a cell.

        "@ton/sandbox" names the snapshot in that package.
        """
        return ConfigParams(self._network.state.config.params)

    @config.setter
    def config(self, config: object) -> None:
        self._set_config("set the config", config)

    def set_config_param(self, number: int, value: Cell | None) -> None:
        """Replace one parameter of the config. None removes it."""
        params = self._network.state.config.params
        params.pop(valid_number("The parameter's number", t.integer(32, signed=True), number), None)
        if value is not None:
            with naming(f"Parameter {number}"):
                params[number] = referred(t.CELL, checked(t.CELL, value))
        self._set_config(f"set the config's parameter {number}", ConfigParams(params))

    def _set_config(self, note: str, source: object) -> None:
        emulator = self._network.emulator
        config = read_config(source, self._folders, emulator)
        # A bad one is refused as it is set, and not by every transaction after that.
        if fault := emulator.fault_in(config):
            raise InputError(f"The config cannot be used. {fault}")
        self._change(note, self._network.state._replace(config=config))

    def snapshot(self) -> Snapshot:
        """Give the chain as it is now, for `revert`.

        It costs the same at any size of state, and may be reverted to any number of times.
        """
        # Taking the lock here is twice as quick as the wrapper that the other methods have.
        with self._lock:
            return self._network.snapshot()

    def revert(self, snapshot: Snapshot) -> None:
        """Put the chain back as it was at a snapshot."""
        if not isinstance(snapshot, Snapshot):
            raise InputError(f"revert takes what ton.snapshot() gave, not {shown(snapshot)}.")
        with self._lock:
            network = self._network
            if snapshot.directory is not network.directory:
                raise InputError(
                    "The snapshot is of another test or chain. To share a set-up, use "
                    "ton.load_fixture."
                )
            network.revert(snapshot)
            network.remember("revert to a snapshot")
