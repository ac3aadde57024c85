"""The names that users of genlayer-test import, as a thin face on chainjig.genlayer."""

import importlib
from typing import TYPE_CHECKING, Any

from chainjig.genlayer import finder
from chainjig.genlayer.rival import refuse_genlayer_test

if TYPE_CHECKING:
    from gltest.accounts import create_account, create_accounts, get_accounts, get_default_account
    from gltest.clients import get_gl_client
    from gltest.contracts import get_contract_factory
    from gltest.validators import get_validator_factory

refuse_genlayer_test()
finder.install()

__all__ = [
    "create_account",
    "create_accounts",
    "get_accounts",
    "get_contract_factory",
    "get_default_account",
    "get_gl_client",
    "get_validator_factory",
]
_MODULES = {
    "get_contract_factory": "contracts",
    "get_gl_client": "clients",
    "get_validator_factory": "validators",
}


def __getattr__(name: str) -> Any:
    """Direct tests import this package too, and must not pay for Studio mode."""
    if name not in __all__:
        raise AttributeError(f"module 'gltest' has no attribute {name!r}")
    return getattr(importlib.import_module(f"gltest.{_MODULES.get(name, 'accounts')}"), name)
