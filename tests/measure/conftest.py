import pytest


@pytest.fixture(autouse=True)
def cache(own_cache):
    return own_cache
