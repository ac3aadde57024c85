"""The fixtures, for conftests that import them or list this module in `pytest_plugins`."""

from chainjig.plugin.genlayer import (
    direct_accounts,
    direct_alice,
    direct_bob,
    direct_charlie,
    direct_deploy,
    direct_owner,
    direct_vm,
)

__all__ = [
    "direct_accounts",
    "direct_alice",
    "direct_bob",
    "direct_charlie",
    "direct_deploy",
    "direct_owner",
    "direct_vm",
]
