"""The SDK's modules: v0.2 is `from genlayer import *`, and v0.3 `import genlayer as gl`."""

import enum
import functools
import sys
from collections.abc import Callable, Iterable, Mapping
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, Generic, Literal, TypeVar

from chainjig.core.errors import did_you_mean
from chainjig.genlayer.sdk import blocks, calldata, evm, message, methods, nondet, proxies, results
from chainjig.genlayer.sdk.address import Address, Keccak256
from chainjig.genlayer.sdk.clock import get_timestamp
from chainjig.genlayer.sdk.contract import (
    MAX_TOPICS,
    Contract,
    ContractV03,
    Event,
    EventV03,
    emit_raw_event,
)
from chainjig.genlayer.sdk.host import RUNNING, V02, V03, Generation, current, invalid, unsupported
from chainjig.genlayer.sdk.integers import V02_INTEGERS, V03_INTEGERS
from chainjig.genlayer.sdk.message import overwrite
from chainjig.genlayer.sdk.results import Lazy
from chainjig.genlayer.sdk.storage import arrays, resolve, root, tree_map
from chainjig.genlayer.sdk.storage.layout import allow_storage
from chainjig.genlayer.sdk.storage.resolve import Pickled
from chainjig.genlayer.sdk.wire import ResultCode


class SdkModule(ModuleType):
    """A module with three kinds of name: fixed, computed on each use, and not modelled."""

    def __getattr__(self, name: str) -> object:
        names = vars(self)
        if name in names["__live__"]:
            return names["__live__"][name]()
        if name in names["__unmodelled__"]:
            unsupported(f"chainjig does not model {self.__name__}.{name}.")
        problem = f"module {self.__name__!r} has no attribute {name!r}"
        hint = "" if name.startswith("_") else did_you_mean(name, dir(self))
        raise AttributeError(f"{problem}.{hint}" if hint else problem)

    def __setattr__(self, name: str, value: object) -> None:
        if name in vars(self)["__live__"]:
            overwrite(name, value)
            return
        if host := RUNNING.get():
            host.about_to_patch(vars(self), name)
        super().__setattr__(name, value)

    def __dir__(self) -> list[str]:
        return [*vars(self), *vars(self)["__live__"]]


class _Package(dict[str, SdkModule]):
    def add(
        self,
        name: str,
        names: Mapping[str, object],
        *,
        star: Iterable[str] | None = None,
        live: Mapping[str, object] | None = None,
        unmodelled: Iterable[str] = (),
    ) -> SdkModule:
        """Add a module; its parent must be there. `star` is what `import *` gives."""
        module = self[name] = SdkModule(name)
        vars(module).update(
            names,
            __all__=tuple(names if star is None else star),
            __path__=[],
            __spec__=ModuleSpec(name, None, is_package=True),
            __live__=live or {},
            __unmodelled__=frozenset(unmodelled),
        )
        parent, _, child = name.rpartition(".")
        if parent:
            # This avoids setattr, as the first import may be a contract's, whose changes are
            # undone.
            vars(self[parent])[child] = module
        return module


def pick(module: ModuleType, names: str) -> dict[str, object]:
    """Give some of a module's members by name. `names` is separated by spaces."""
    return {name: getattr(module, name) for name in names.split()}


def trace(*objs: object, sep: str = " ") -> None:
    """Write to the log, which pytest shows with a failure."""
    # The log is no part of the stderr that a receipt keeps.
    print(*objs, sep=sep, file=getattr(sys.stderr, "uncaptured", sys.stderr))


def trace_time_micro() -> int:
    """Give zero, as deterministic code on the chain gets."""
    return 0


def yield_() -> None:
    """Do nothing, as on the chain."""


def get_self_balance() -> int:
    """Give the running contract's balance, less what it has sent so far."""
    return current().own_balance()


def get_balance(address: bytes, /) -> int:
    """Give the balance of the address that has these 20 bytes."""
    if not isinstance(address, bytes) or len(address) != Address.SIZE:
        raise invalid(f"get_balance takes the {Address.SIZE} bytes of an address")
    return current().balance_of(Address(address))


class EntryKind(enum.IntEnum):
    """Why a VM was started: for a call, for a sandbox, or for one side of a nondet block."""

    MAIN = 0
    SANDBOX = 1
    CONSENSUS_STAGE = 2


T = TypeVar("T")
Size = TypeVar("Size")


class SizedArray(Generic[T, Size]):
    """The annotation for an array of a fixed size."""


class EncodableWithDefault(Generic[T]):
    """The annotation for calldata, or for what `encode` is told how to turn into it."""


TYPES = {"Address": Address, "Keccak256": Keccak256, "Lazy": Lazy, "SizedArray": SizedArray}
DEBUGGING = {"trace": trace, "trace_time_micro": trace_time_micro}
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
    "EncodableWithDefault": EncodableWithDefault,
    "Decoded": Any,
    "Address": Address,
}
RESULTS = pick(results, "Return Result unpack_result") | {"ResultCode": ResultCode}
NONDET = pick(nondet, "exec_prompt Image NondetException")
WEB = pick(nondet, "render request get post delete head patch Response")
PRINCIPLES = pick(blocks, "strict_eq prompt_comparative prompt_non_comparative")
EVM = pick(evm, "contract_interface ContractProxy MethodEncoder InplaceTuple") | evm.FIXED_BYTES
EVM |= pick(evm, "encode decode type_name_of signature_of selector_of")
EVM |= {"ContractDeclaration": proxies.Declaration}


def _add_wasi(add: Callable[..., SdkModule]) -> SdkModule:
    balances = {"get_self_balance": get_self_balance, "get_balance": get_balance}
    return add("_genlayer_wasi", balances, unmodelled=["gl_call", "storage_read", "storage_write"])


def _build_v02(add: Callable[..., SdkModule]) -> None:
    types = TYPES | V02_INTEGERS
    storage = STORAGE | {"allow_storage": allow_storage}
    star = ["gl", "Address", "Keccak256", "allow_storage", *CONTAINERS, *V02_INTEGERS]
    add("genlayer", types | storage, star=star)

    add("genlayer.py", {})
    add("genlayer.py.types", types)
    add("genlayer.py.get_schema", pick(methods, "get_schema"))
    add("genlayer.py.keccak", {"Keccak256": types["Keccak256"]})
    add("genlayer.py.public_abi", pick(proxies, "StorageType") | {"ResultCode": ResultCode})
    reexported = {
        "calldata": add("genlayer.py.calldata", CALLDATA),
        "storage": add("genlayer.py.storage", storage, unmodelled=RAW_STORAGE),
        "evm": add("genlayer.py.evm", EVM, unmodelled=["contract_generator"]),
        "wasi": _add_wasi(add),
    }
    add("genlayer.py.storage.tree_map", {"TreeMap": storage["TreeMap"]})
    add("genlayer.py.storage.annotations", {"allow_storage": allow_storage})
    add("genlayer.py.storage.root", {"Root": storage["Root"]})
    add("genlayer.py.storage.vec", {name: storage[name] for name in ("DynArray", "Array")})

    contracts = pick(proxies, "contract_interface deploy_contract get_contract_at ContractProxy")
    contracts |= {"Contract": Contract, "BaseContract": Any}
    names = contracts | reexported | DECORATORS | {"Event": Event}
    names |= pick(message, "MessageType MessageRawType") | DEBUGGING
    live = pick(message, "message message_raw")
    star = [*names, *live, "Lazy", "vm", "nondet", "eq_principle", "advanced"]
    add("genlayer.gl", names | types, star=star, live=live)
    add("genlayer.gl.genvm_contracts", contracts | pick(proxies, "StorageType"))
    add("genlayer.gl.annotations", DECORATORS)
    add("genlayer.gl.events", {"Event": Event})
    errors = pick(results, "UserError VMError")
    runners = pick(blocks, "run_nondet run_nondet_unsafe spawn_sandbox")
    add("genlayer.gl.vm", RESULTS | errors | runners)
    add("genlayer.gl.nondet", NONDET, star=[*NONDET, "web"])
    add("genlayer.gl.nondet.web", WEB)
    add("genlayer.gl.eq_principle", PRINCIPLES)
    add(
        "genlayer.gl.advanced",
        {"emit_raw_event": emit_raw_event, "user_error_immediate": results.UserErrorV03.immediate},
    )


_MODULES = "contract chain message vm evm nondet eq_principle types calldata storage".split()


_STORAGE_MODULES = {
    "array": "Array",
    "dyn_array": "DynArray",
    "tree_map": "TreeMap Comparable",
    "root": "Root",
    "core": "Slot ROOT_SLOT_ID Indirection VLA",
}


def _field(name: str) -> object:
    return message.message_raw()[name]


def _build_v03(add: Callable[..., SdkModule]) -> None:
    keccak = {"Keccak256": Keccak256, "KeccakHash": Keccak256}
    types = TYPES | V03_INTEGERS | keccak
    names = types | DECORATORS | {"wasi": _add_wasi(add)}
    add("genlayer", names | {"IS_IN_VM": True}, star=[*names, *_MODULES], unmodelled=["gvm32"])
    add("genlayer.types", types)
    add("genlayer.types.keccak", keccak)
    encodings = CALLDATA | pick(calldata, "DataclassMixin Raw")
    add("genlayer.calldata", encodings, unmodelled=["encode_default_parameter"])
    accounts = {"Address": Address, "Account": evm.EvmAccount, "IAccount": proxies.IAccount}
    add("genlayer.evm", EVM | accounts, unmodelled=["contract_generator"])

    storage = STORAGE | {"allow": allow_storage, "Pickled": Pickled, "Comparable": tree_map.Ordered}
    add("genlayer.storage", storage, unmodelled=RAW_STORAGE)
    for module, members in _STORAGE_MODULES.items():
        add(f"genlayer.storage.{module}", {name: storage[name] for name in members.split()})

    stage = {"ON": Literal["decided", "finalized"]}
    contracts = pick(proxies, "get_at interface deploy StorageView StorageType") | stage
    contracts |= {"Contract": ContractV03, "Proxy": proxies.ContractProxyV03, "ErasedMethods": Any}
    add("genlayer.contract", contracts | {"GenVMContractDeclaration": proxies.Declaration})
    chain = pick(proxies, "Account IAccount InternalMessageParams") | stage | {"Event": EventV03}
    add("genlayer.chain", chain, live={"id": functools.partial(_field, "chain_id")})
    fields = [*message.MessageRawType.__annotations__, "signer_address"]
    live: dict[str, object] = {name: functools.partial(_field, name) for name in fields}
    live["raw"] = message.message_raw
    add("genlayer.message", pick(message, "MessageRawType"), star=live, live=live)

    machine = {
        "UserError": results.UserErrorV03,
        "VMError": results.VMErrorV03,
        "run_nondet": blocks.run_nondet_v03,
        "run_nondet_default": blocks.run_nondet_default,
        "spawn_sandbox": blocks.spawn_sandbox_v03,
        "get_timestamp": get_timestamp,
        "yield_": yield_,
        "IS_INSIDE": True,
        "RunnerID": str,
        "SandboxChangesOnError": Literal["inherit"],
    }
    runners = ["register_runner", "spawn_runner", "map_file", "RunnerIDOps"]
    vm = add("genlayer.vm", RESULTS | DEBUGGING | machine, unmodelled=runners)
    vars(vm)["ABI"] = add(
        "genlayer.vm.public_abi",
        pick(proxies, "StorageView StorageType")
        | {"ResultCode": ResultCode, "EntryKind": EntryKind, "EVENT_MAX_TOPICS": MAX_TOPICS},
        unmodelled=["Permissions", "SpecialMethod", "VmError", "root_offsets"],
    )

    prompts = NONDET | {"NondetException": nondet.NondetExceptionV03, "JSONValue": Any}
    add("genlayer.nondet", prompts, star=[*prompts, "web"], unmodelled=["ExecPromptKwArgs"])
    add("genlayer.nondet.web", WEB | pick(nondet, "put options"))
    add("genlayer.eq_principle", PRINCIPLES)


@functools.cache
def embeddings_module() -> SdkModule:
    """Give `genlayer_embeddings`, which loads numpy."""
    from chainjig.genlayer.sdk import embeddings

    names = pick(embeddings, "VecDB VecDBElement SentenceTransformer Distance")
    names |= pick(embeddings, "EuclideanDistance EuclideanDistanceSquared")
    names |= pick(embeddings, "ManhattanDistance ChebyshevDistance")
    models = ["Model", "get_model", "SentenceTransformerFromPath"]
    module = _Package().add("genlayer_embeddings", names, unmodelled=models)
    _PRISTINE.append((vars(module), dict(vars(module))))
    return module


@functools.cache
def early_v03_root() -> SdkModule:
    """Give `genlayer` as the early v0.3 runner has it, where `import *` brings the containers."""
    root, names = SdkModule("genlayer"), vars(modules_of(V03)["genlayer"])
    vars(root).update(names, **CONTAINERS, __all__=(*names["__all__"], *CONTAINERS))
    return root


def is_unmodelled(module: str, generation: Generation) -> bool:
    """Tell whether a module is one of the real SDK's own workings, which we lack."""
    if generation is V03:
        known = ("genlayer.gvm32", "genlayer.evm.calldata", "genlayer.evm.generate")
    else:
        known = ("genlayer.gl.msg", "genlayer.py.evm.calldata", "genlayer.py.evm.generate")
    return module in known or "._internal" in module


#: The namespace of each module that has been built, and a copy of it as it was then.
_PRISTINE: list[tuple[dict[str, object], dict[str, object]]] = []


@functools.cache
def modules_of(generation: Generation) -> dict[str, SdkModule]:
    """Give each module of one generation of the SDK, by its full name. They are built once."""
    package, build = _Package(), _build_v02 if generation is V02 else _build_v03
    build(package.add)
    _PRISTINE.extend((vars(module), dict(vars(module))) for module in package.values())
    return package


class _RootForTests(ModuleType):
    """v0.2's `genlayer`, with v0.3's names behind it.

    Importing a submodule sets an attribute on its parent, so tests cannot share the contracts'
    own root without lending one generation the other's names.
    """

    def __getattr__(self, name: str) -> object:
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(modules_of(V03)["genlayer"], name)


@functools.cache
def modules_for_tests() -> dict[str, ModuleType]:
    """Give the SDK's modules for a test's own imports: both generations, with v0.2's in front."""
    old, new = modules_of(V02), modules_of(V03)
    root = _RootForTests("genlayer")
    vars(root).update(vars(old["genlayer"]))
    return {**new, **old, "genlayer": root}


def undo_patches() -> None:
    """Undo what a test has patched into the modules, which outlive it."""
    for names, pristine in _PRISTINE:
        if names != pristine:
            # What the import system has set, such as `__spec__`, is no patch.
            pristine |= {name: value for name, value in names.items() if name[:2] == "__"}
            names.clear()
            names.update(pristine)
