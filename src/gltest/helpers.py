"""Snapshots, and set-up that runs once."""

from chainjig.genlayer.client.session import clear_snapshots, load_fixture, take_snapshot

__all__ = ["clear_snapshots", "load_fixture", "take_snapshot"]
