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
        provider = session().client.provider
        if provider.make_request("sim_restoreSnapshot", [self.snapshot_id])["result"] is not True:
            raise InvalidSnapshotError(
                f"Snapshot {self.snapshot_id} is gone. Restoring one drops those taken after it."
            )


def take_snapshot() -> SnapshotRestorer:
    network = session().config.network
    if network.chain_type != "localnet":
        raise HelperError(f"{network.name} has no snapshots. Use the embedded network or localnet.")
    return SnapshotRestorer(
        session().client.provider.make_request("sim_createSnapshot", [])["result"]
    )


def load_fixture(fixture: Callable[[], T]) -> T:
    """Run `fixture` once. Later calls put the network back as it left it, and give its result."""
    name = getattr(fixture, "__qualname__", "<lambda>")
    if name.endswith("<lambda>"):
        raise FixtureAnonymousFunctionError(
            "load_fixture needs a named function: a lambda is a new one each time, and would "
            "never be found again."
        )
    active = session()
    # Restoring a network that other workers use would undo their tests.
    shared = not active.is_embedded and "PYTEST_XDIST_WORKER" in os.environ
    if shared or active.config.network.chain_type != "localnet":
        return fixture()
    if fixture in active.fixtures:
        snapshot, result, spent = active.fixtures.pop(fixture)
        try:
            snapshot.restore()
        except InvalidSnapshotError:
            pass
        else:
            # A real Studio keeps the later snapshots, but they are not of this line of history.
            active.fixtures = {
                other: saved
                for other, saved in active.fixtures.items()
                if saved[0].snapshot_id < snapshot.snapshot_id
            } | {fixture: (snapshot, result, spent)}
            active.run.credit(spent)
            return result  # type: ignore[no-any-return]
    with active.run.sharing(name, fixture) as spent:
        result = fixture()
    active.fixtures[fixture] = take_snapshot(), result, spent
    active.run.credit(spent)
    return result


def clear_snapshots() -> None:
    """Make `load_fixture` run each function again."""
    session().fixtures.clear()
