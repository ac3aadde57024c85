"""The groups of names that both generations have."""

import sys
from typing import Any, Generic, TypeVar

from chainjig.genlayer.sdk import blocks, calldata, evm, evm_abi, methods, nondet, results, wire
from chainjig.genlayer.sdk.address import Address
from chainjig.genlayer.sdk.keccak import Keccak256
from chainjig.genlayer.sdk.layouts.package import pick
from chainjig.genlayer.sdk.lazy import Lazy
from chainjig.genlayer.sdk.storage import arrays, resolve, root, tree_map


def trace(*objs: object, sep: str = " ") -> None:
    """Write to the log, which pytest shows with a failure."""
    # The log is no part of the stderr that a receipt keeps.
    print(*objs, sep=sep, file=getattr(sys.stderr, "uncaptured", sys.stderr))


def trace_time_micro() -> int:
    """Zero, as in deterministic code on the chain."""
    return 0


T = TypeVar("T")
Size = TypeVar("Size")


class SizedArray(Generic[T, Size]):
    """For annotations: an array of a fixed size."""


TYPES = {"Address": Address, "Keccak256": Keccak256, "Lazy": Lazy, "SizedArray": SizedArray}
DECORATORS = pick(methods, "public private")
CONTAINERS = pick(arrays, "Array DynArray") | pick(tree_map, "TreeMap")
STORAGE = (
    CONTAINERS
    | pick(resolve, "inmem_allocate copy_to_memory Indirection VLA")
    | pick(root, "Root Slot ROOT_SLOT_ID")
)
RAW_STORAGE = ("Manager", "InmemManager", "cast_slot")
CALLDATA = pick(calldata, "encode decode to_str CalldataEncodable DecodingError") | {
    "Encodable": Any,
    "Decoded": Any,
    "Address": Address,
}
RESULTS = pick(results, "Return Result unpack_result") | pick(wire, "ResultCode")
NONDET = pick(nondet, "exec_prompt Image NondetException")
WEB = pick(nondet, "render request get post delete head patch Response")
PRINCIPLES = pick(blocks, "strict_eq prompt_comparative prompt_non_comparative")
EVM = (
    pick(evm, "contract_interface ContractProxy")
    | pick(
        evm_abi, "encode decode type_name_of signature_of selector_of MethodEncoder InplaceTuple"
    )
    | evm_abi.FIXED_BYTES
)
