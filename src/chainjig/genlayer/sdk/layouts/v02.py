"""`from genlayer import *`: the layout of GenVM v0.1.2 to v0.2.x."""

from typing import Any

from chainjig.genlayer.sdk import blocks, events, message, proxies, results, schema, wire
from chainjig.genlayer.sdk.contract import Contract
from chainjig.genlayer.sdk.integers import V02_INTEGERS
from chainjig.genlayer.sdk.layouts import shared
from chainjig.genlayer.sdk.layouts.package import Package, pick
from chainjig.genlayer.sdk.storage.records import allow_storage


def build() -> Package:
    package = Package()
    add = package.add
    types = shared.TYPES | V02_INTEGERS
    storage = shared.STORAGE | {"allow_storage": allow_storage}
    star = ["gl", "Address", "Keccak256", "allow_storage", *shared.CONTAINERS, *V02_INTEGERS]
    add("genlayer", types | storage, star=star)

    add("genlayer.py", {})
    add("genlayer.py.types", types)
    add("genlayer.py.get_schema", pick(schema, "get_schema"))
    add("genlayer.py.keccak", {"Keccak256": types["Keccak256"]})
    add("genlayer.py.public_abi", pick(proxies, "StorageType") | pick(wire, "ResultCode"))
    reexported = {
        "calldata": add("genlayer.py.calldata", shared.CALLDATA),
        "storage": add("genlayer.py.storage", storage, unmodelled=shared.RAW_STORAGE),
        "evm": add("genlayer.py.evm", shared.EVM),
    }
    add("genlayer.py.storage.tree_map", {"TreeMap": storage["TreeMap"]})
    add("genlayer.py.storage.vec", {name: storage[name] for name in ("DynArray", "Array")})

    contracts = pick(proxies, "contract_interface deploy_contract get_contract_at ContractProxy")
    contracts |= {"Contract": Contract, "BaseContract": Any}
    names = contracts | reexported | shared.DECORATORS | pick(events, "Event")
    names |= pick(message, "MessageType MessageRawType") | pick(shared, "trace trace_time_micro")
    live = pick(message, "message message_raw")
    star = [*names, *live, "Lazy", "vm", "nondet", "eq_principle", "advanced"]
    add("genlayer.gl", names | types, star=star, live=live, unmodelled=["wasi"])
    add("genlayer.gl.genvm_contracts", contracts | pick(proxies, "StorageType"))
    add("genlayer.gl.annotations", shared.DECORATORS)
    add("genlayer.gl.events", pick(events, "Event"))
    add(
        "genlayer.gl.vm",
        shared.RESULTS
        | pick(results, "UserError VMError")
        | pick(blocks, "run_nondet run_nondet_unsafe spawn_sandbox"),
    )
    add("genlayer.gl.nondet", shared.NONDET, star=[*shared.NONDET, "web"])
    add("genlayer.gl.nondet.web", shared.WEB)
    add("genlayer.gl.eq_principle", shared.PRINCIPLES)
    add(
        "genlayer.gl.advanced",
        pick(events, "emit_raw_event") | {"user_error_immediate": results.fail_immediately},
    )
    return package.seal()
