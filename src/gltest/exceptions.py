"""Studio mode's errors."""

from chainjig.genlayer.client.contracts import DeploymentError
from chainjig.genlayer.client.session import (
    FixtureAnonymousFunctionError,
    HelperError,
    InvalidSnapshotError,
)

#: Another name for InvalidSnapshotError. `load_fixture` runs a function again if its snapshot is
#: gone, so it has no error of its own.
FixtureSnapshotError = InvalidSnapshotError

__all__ = [
    "DeploymentError",
    "FixtureAnonymousFunctionError",
    "FixtureSnapshotError",
    "HelperError",
    "InvalidSnapshotError",
]
