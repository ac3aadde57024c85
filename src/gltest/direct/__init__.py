"""Direct mode under genlayer-test's names."""

from gltest.direct.loader import (
    create_address,
    create_test_addresses,
    deploy_contract,
    load_contract_class,
)
from gltest.direct.vm import VMContext
from gltest.direct.wasi_mock import ContractRollback, MockNotFoundError

__all__ = [
    "ContractRollback",
    "MockNotFoundError",
    "VMContext",
    "create_address",
    "create_test_addresses",
    "deploy_contract",
    "load_contract_class",
]
