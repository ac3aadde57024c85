import pytest


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    """An empty cache."""
    monkeypatch.setenv("CHAINJIG_CACHE", str(tmp_path / "my cache"))
    return tmp_path / "my cache"
