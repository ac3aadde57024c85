"""Accounts for Studio mode."""

from chainjig.genlayer.client.session import (
    create_account,
    create_accounts,
    get_accounts,
    get_default_account,
)

__all__ = ["create_account", "create_accounts", "get_accounts", "get_default_account"]
