"""Snapshots of a local network, and set-up that runs once."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from chainjig.core.errors import ChainjigError, InputError
from chainjig.genlayer.client.session import session

T = TypeVar("T")


class HelperError(ChainjigError):
    """The network cannot take or restore snapshots."""


class InvalidSnapshotError(HelperError):
    """The snapshot is gone."""


class FixtureAnonymousFunctionError(InputError):
    """`load_fixture` got a function that is new on every call."""


@dataclass(frozen=True)
class SnapshotRestorer:
    snapshot_id: int

    def restore(self) -> None:
        """Put the whole network back. This and every other snapshot stay usable."""
        if session().client.provider.call("sim_restoreSnapshot", self.snapshot_id) is not True:
            raise InvalidSnapshotError(f"The network has no snapshot {self.snapshot_id}.")


def take_snapshot() -> SnapshotRestorer:
    """Save the state of the embedded network or a localnet."""
    network = session().config.network
    if network.chain_type != "localnet":
        raise HelperError(f"{network.name} has no snapshots. Use the embedded network or localnet.")
    return SnapshotRestorer(session().client.provider.call("sim_createSnapshot"))


def load_fixture(fixture: Callable[[], T]) -> T:
    """Run `fixture` once. Later calls put the network back as it left it, and give its result."""
    if callable(fixture) and getattr(fixture, "__name__", "<lambda>") == "<lambda>":
        raise FixtureAnonymousFunctionError(
            "load_fixture needs a named function: a lambda is a new one each time, and would "
            "never be found again."
        )
    active = session()
    # Restoring a network that other workers use would undo their tests.
    shared = not active.config.is_embedded and "PYTEST_XDIST_WORKER" in os.environ
    if shared or active.config.network.chain_type != "localnet":
        return fixture()
    return active.load_fixture(fixture)


def clear_snapshots() -> None:
    """Make `load_fixture` run each function again."""
    session().forget_setups()
