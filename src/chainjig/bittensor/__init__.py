"""Bittensor: a fake for its SDK's `Substrate` protocol, and subnets on the real runtime."""

from typing import TYPE_CHECKING

from chainjig.core.lazy import lazy_names

if TYPE_CHECKING:
    from chainjig.bittensor.fake import FakeSubstrate
    from chainjig.bittensor.neuron import Neuron
    from chainjig.bittensor.sdk import ComposedCall, success_result
    from chainjig.bittensor.seeded import FakeSnapshot, Submission
    from chainjig.bittensor.subnet import Subnet
else:
    # A subnet needs no SDK, and the fake no runtime.
    __getattr__ = lazy_names(
        __name__,
        {
            "sdk": "ComposedCall success_result",
            "fake": "FakeSubstrate",
            "seeded": "FakeSnapshot Submission",
            "neuron": "Neuron",
            "subnet": "Subnet",
        },
    )

__all__ = [
    "ComposedCall",
    "FakeSnapshot",
    "FakeSubstrate",
    "Neuron",
    "Submission",
    "Subnet",
    "success_result",
]
