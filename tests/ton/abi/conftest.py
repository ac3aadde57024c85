import pytest


@pytest.fixture
def contract(ton, project):
    """Puts this source on the chain, with empty data."""

    def contract(source):
        path = project("c.tolk", f"{source}\nfun onInternalMessage(in: InMessage) {{}}")
        return ton.set_account("0:" + "11" * 32, code=path)

    return contract
