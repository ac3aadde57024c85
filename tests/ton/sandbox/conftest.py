from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def puppet_source():
    return Path(__file__).with_name("puppet.tolk")


@pytest.fixture
def alice(ton):
    return ton.treasury("alice")


@pytest.fixture
def puppet(ton, puppet_source):
    return ton.deploy(puppet_source)


@pytest.fixture
def other(ton, puppet_source):
    return ton.deploy(puppet_source, {"id": 1}, name="other")


@pytest.fixture
def do(ton, puppet_source):
    """The puppet's messages."""
    return ton.compile(puppet_source).messages


@pytest.fixture
def relay(do):
    def relay(to, body, value=10**7, mode=1, bounce=1, then=None):
        return do.Relay(to=to, value=value, mode=mode, bounce=bounce, body=body, then=then)

    return relay
