"""Bittensor is a Substrate chain, so its tests use the same metadata and nodes."""

import os
from pathlib import Path

import pytest

from chainjig.substrate import Node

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


@pytest.fixture
def chain(runtime_file):
    with Node(runtime_file("subtensor")) as chain:
        yield chain


@pytest.fixture(scope="session")
def sdk_python():
    """Gives the interpreter of an environment that has an older SDK, and no chainjig."""

    def find(version):
        folder = os.environ.get("CHAINJIG_TEST_SDKS")
        if not folder:
            pytest.skip(f"needs sdk{version} in the folder that CHAINJIG_TEST_SDKS names")
        return Path(folder, f"sdk{version}", "bin", "python")

    return find
