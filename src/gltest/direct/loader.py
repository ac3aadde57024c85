"""Deploying, and making addresses."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path

from chainjig.genlayer.compat.lacking import lacking
from chainjig.genlayer.compat.views import ContractModule
from chainjig.genlayer.compat.vm import VMContext, active_vm, create_address, create_test_addresses
from chainjig.genlayer.direct.caller import DeployedContract, locate
from chainjig.genlayer.direct.vm import caller_behind
from chainjig.genlayer.vm.program import Instance, program_for
from chainjig.genlayer.vm.source import as_built, read_source

__all__ = ["create_address", "create_test_addresses", "deploy_contract", "load_contract_class"]

__getattr__ = lacking(
    __name__,
    "_allocate_contract _calldata_roundtrip_args _find_contract_class _make_contract_proxy "
    "_mock_embeddings_for_direct_mode _patch_get_type_hints_for_pep695 "
    "_patch_run_nondet_for_direct_mode _validate_pickling",
    "It loads contracts in its own way, so remove this workaround.",
)

ContractPath = str | os.PathLike[str]


def deploy_contract(
    contract_path: ContractPath,
    vm: VMContext,
    *args: object,
    sdk_version: str | None = None,
    **kwargs: object,
) -> DeployedContract:
    """Deploy the contract at a path on `vm`, with these arguments for its constructor.

    `sdk_version` is ignored: the source decides which SDK generation it gets.
    """
    return vm.deploy(contract_path, *args, **kwargs)


def load_contract_class(
    contract_path: ContractPath, vm: VMContext, sdk_version: str | None = None
) -> type:
    """Give the contract's class, for inspection. Its methods run only on a deployed contract."""
    vm.expose_sdk()
    return _spare_execution(contract_path, vm)().contract_class


def _load_module(contract_path: Path) -> ContractModule:
    """Give a contract's module. A deploy does not call this, so replacing it changes nothing."""
    execution = _spare_execution(contract_path, active_vm())
    return ContractModule(f"_contract_{Path(contract_path).stem}", execution)


def _spare_execution(contract_path: ContractPath, vm: VMContext) -> Callable[[], Instance]:
    """Read a contract, and give the function that runs its module apart from any transaction."""
    caller, program = caller_behind(vm), program_for(as_built(read_source(locate(contract_path))))
    return partial(caller.spare_execution, caller.ledger.settings.last_called, program)


def _inject_message_to_fd0(vm: VMContext) -> None:
    """Do nothing. Conftests replace this to mend genlayer-test's use of stdin on Windows."""
