"""Studio mode's API, which `gltest` hands out. It drives genlayer-py, on any network.

Only `connection` imports genlayer-py, and not until a test first needs the network. These
names are not in `chainjig.genlayer`, all of whose own can be imported without the `studio` extra.
"""

from typing import TYPE_CHECKING

from chainjig.core.lazy import lazy_names

if TYPE_CHECKING:
    from chainjig.genlayer.client.analysis import MethodStatsSummary
    from chainjig.genlayer.client.connection import Client
    from chainjig.genlayer.client.contracts import Contract, ContractFactory, DeploymentError
    from chainjig.genlayer.client.function import ContractFunction, return_value
    from chainjig.genlayer.client.validators import Validator

__all__ = [
    "Client",
    "Contract",
    "ContractFactory",
    "ContractFunction",
    "DeploymentError",
    "MethodStatsSummary",
    "Validator",
    "return_value",
]
__getattr__ = lazy_names(
    __name__,
    {
        "analysis": "MethodStatsSummary",
        "connection": "Client",
        "contracts": "Contract ContractFactory DeploymentError",
        "function": "ContractFunction return_value",
        "validators": "Validator",
    },
)
