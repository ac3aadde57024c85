"""The parts of SDK v0.3 that suites ask for by these names."""

from types import ModuleType
from typing import Any

from chainjig.genlayer.sdk.address import Address
from chainjig.genlayer.sdk.layouts import modules_for_tests
from chainjig.genlayer.sdk.message import overwrite
from chainjig.genlayer.sdk.results import Lazy


def import_calldata() -> ModuleType:
    return modules_for_tests()["genlayer.calldata"]


def import_types() -> ModuleType:
    return modules_for_tests()["genlayer.types"]


def import_address() -> type[Address]:
    return Address


def import_address_u256() -> tuple[type[Address], Any]:
    return Address, import_types().u256


def import_lazy() -> type:
    return Lazy


def sync_message_context(**fields: object) -> None:
    """Set fields of the next call's message, such as `sender_address` and `value`."""
    overwrite("raw", fields)
