"""Bittensor: a fake for its SDK's `Substrate` protocol, and subnets on the real runtime."""

from typing import TYPE_CHECKING

from chainjig.core.lazy import lazy_names

if TYPE_CHECKING:
    from chainjig.bittensor.calls import ComposedCall, success_result
    from chainjig.bittensor.fake import FakeSubstrate
    from chainjig.bittensor.subnet import Neuron, Subnet
else:
    # A subnet needs no SDK, and the fake no runtime.
    __getattr__ = lazy_names(
        __name__,
        {
            "calls": "ComposedCall success_result",
            "fake": "FakeSubstrate",
            "subnet": "Neuron Subnet",
        },
    )

__all__ = ["ComposedCall", "FakeSubstrate", "Neuron", "Subnet", "success_result"]
