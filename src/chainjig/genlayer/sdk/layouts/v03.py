"""`import genlayer as gl`: the layout of GenVM v0.3."""

import datetime
from functools import partial

from chainjig.genlayer.sdk import blocks, clock, message, proxies, results
from chainjig.genlayer.sdk.contract import ContractV03
from chainjig.genlayer.sdk.events import EventV03
from chainjig.genlayer.sdk.integers import V03_INTEGERS
from chainjig.genlayer.sdk.layouts import shared
from chainjig.genlayer.sdk.layouts.package import Package, pick
from chainjig.genlayer.sdk.storage.records import allow_storage
from chainjig.genlayer.sdk.storage.resolve import Pickled

_MODULES = "contract chain message vm evm nondet eq_principle types calldata storage".split()


def _message_field(name: str) -> object:
    return message.message_raw()[name]


def _get_timestamp() -> datetime.datetime:
    return clock.datetime.now(datetime.UTC).replace(microsecond=0)


def build() -> Package:
    package = Package()
    add = package.add
    types = shared.TYPES | V03_INTEGERS
    names = types | shared.DECORATORS
    add("genlayer", names | {"IS_IN_VM": True}, star=[*names, *_MODULES], unmodelled=["wasi"])
    add("genlayer.types", types)
    add("genlayer.types.keccak", {"Keccak256": types["Keccak256"]})
    add("genlayer.calldata", shared.CALLDATA, unmodelled=["DataclassMixin"])
    add("genlayer.evm", shared.EVM)
    add(
        "genlayer.storage",
        shared.STORAGE | {"allow": allow_storage, "Pickled": Pickled},
        unmodelled=shared.RAW_STORAGE,
    )
    add(
        "genlayer.contract",
        pick(proxies, "get_at interface deploy StorageView")
        | {"Contract": ContractV03, "Proxy": proxies.ContractProxyV03},
    )
    add(
        "genlayer.chain",
        {"Account": proxies.Account, "Event": EventV03},
        live={"id": partial(_message_field, "chain_id")},
        unmodelled=["InternalMessageParams"],
    )
    fields = {
        name: partial(_message_field, name) for name in message.MessageRawType.__annotations__
    }
    live: dict[str, object] = {**fields, "raw": message.message_raw}
    add("genlayer.message", pick(message, "MessageRawType"), star=live, live=live)
    add(
        "genlayer.vm",
        shared.RESULTS
        | pick(shared, "trace trace_time_micro")
        | {
            "UserError": results.UserErrorV03,
            "VMError": results.VMErrorV03,
            # The plain name moved to the form that v0.2 calls unsafe.
            "run_nondet": blocks.run_nondet_unsafe,
            "run_nondet_default": blocks.run_nondet,
            "spawn_sandbox": blocks.spawn_sandbox_v03,
            "get_timestamp": _get_timestamp,
        },
        unmodelled=["register_runner", "map_file", "yield_", "ABI"],
    )
    add("genlayer.nondet", shared.NONDET, star=[*shared.NONDET, "web"])
    add("genlayer.nondet.web", shared.WEB)
    add("genlayer.eq_principle", shared.PRINCIPLES)
    return package.seal()
