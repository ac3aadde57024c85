"""The parts of SDK v0.3 that suites ask for by these names."""

from types import ModuleType

from chainjig.genlayer.sdk.address import Address
from chainjig.genlayer.sdk.layouts import modules_for_tests
from chainjig.genlayer.sdk.message import overwrite
from chainjig.genlayer.sdk.results import Lazy


def import_calldata() -> ModuleType:
    """Give the SDK's `calldata` module."""
    return modules_for_tests()["genlayer.calldata"]


def import_types() -> ModuleType:
    """Give the SDK's `types` module."""
    return modules_for_tests()["genlayer.types"]


def import_address() -> type[Address]:
    """Give the SDK's `Address` class."""
    return Address


def import_address_u256() -> tuple[type[Address], object]:
    """Give the SDK's `Address` class and its `u256`."""
    return Address, import_types().u256


def import_lazy() -> type:
    """Give the SDK's `Lazy` class."""
    return Lazy


def sync_message_context(**fields: object) -> None:
    """Set fields of the next call's message, such as `sender_address` and `value`."""
    overwrite("raw", fields)
