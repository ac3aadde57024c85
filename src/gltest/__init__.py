"""The names that users of genlayer-test import, as a thin layer over chainjig.genlayer."""

from typing import TYPE_CHECKING

from chainjig.core.lazy import lazy_names
from chainjig.genlayer import finder
from chainjig.genlayer.finder import refuse_genlayer_test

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
# Direct tests import this package too, and must not pay for Studio mode.
__getattr__ = lazy_names(
    __name__,
    {
        "accounts": "create_account create_accounts get_accounts get_default_account",
        "clients": "get_gl_client",
        "contracts": "get_contract_factory",
        "validators": "get_validator_factory",
    },
)
