"""Deploying, and making addresses."""

import os
from typing import Any

from chainjig.genlayer.direct import DeployedContract
from chainjig.genlayer.direct.caller import locate, program_at
from chainjig.genlayer.direct.settings import address_bytes
from chainjig.genlayer.sdk.address import Address
from gltest.direct.vm import ACTIVE, VMContext

ContractPath = str | os.PathLike[str]


def deploy_contract(
    contract_path: ContractPath,
    vm: VMContext,
    *args: Any,
    sdk_version: str | None = None,
    **kwargs: Any,
) -> DeployedContract:
    """`sdk_version` is not needed: the source decides which SDK generation it gets."""
    return vm.deploy(contract_path, *args, **kwargs)


def load_contract_class(
    contract_path: ContractPath, vm: VMContext, sdk_version: str | None = None
) -> Any:
    """The contract's class, for inspection. Its methods run only on a deployed contract."""
    vm._expose_sdk()
    program = program_at(locate(contract_path))
    return vm._caller.spare_execution(vm._caller.address, program).contract_class


def create_address(seed: str) -> Any:
    """Bytes before the test's first deploy and an Address after it: suites rely on both."""
    raw = address_bytes(seed)
    return Address(raw) if ACTIVE and ACTIVE[-1]._sdk_exposed else raw


def create_test_addresses(count: int = 10) -> list[Any]:
    return [create_address(f"test_address_{index}") for index in range(count)]


def _inject_message_to_fd0(vm: VMContext) -> None:
    """Never called: conftests replace it to mend genlayer-test's use of stdin on Windows."""
