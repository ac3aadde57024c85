"""Bittensor is a Substrate chain, so its tests use the same metadata and nodes."""

from ..substrate.conftest import (  # noqa: F401
    bittensor_client,
    fake,
    node,
    sdk_caches,
    sdk_golden,
    sdk_source,
    signed,
    subtensor,
    wallet,
)
