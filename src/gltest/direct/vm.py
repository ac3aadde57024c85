"""`VMContext`: the direct-mode VM, plus the private names that existing suites reach for."""

import sys
from collections.abc import Callable, Iterator, MutableMapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, Self

from chainjig.core.errors import UnsupportedError
from chainjig.genlayer.compat import hooks as hook
from chainjig.genlayer.compat.views import (
    Balances,
    CapturedValidators,
    ContractModule,
    InspectableContract,
    MockList,
    PendingMessage,
)
from chainjig.genlayer.direct import DeployedContract, DirectVM
from chainjig.genlayer.direct.settings import to_address
from chainjig.genlayer.sdk.address import Address
from chainjig.genlayer.sdk.calldata import detach
from chainjig.genlayer.sdk.clock import read_time
from chainjig.genlayer.sdk.layouts import modules_for_tests
from chainjig.genlayer.sdk.message import BETWEEN_CALLS
from chainjig.genlayer.sdk.results import Return, unpack_outcome
from chainjig.genlayer.sdk.wire import EmittedEvent, Message
from chainjig.genlayer.vm.consensus import lead_again
from chainjig.genlayer.vm.transaction import Block
from gltest.direct.surroundings import install_hooks

#: Innermost last.
ACTIVE: list["VMContext"] = []


def _alias(name: str) -> property:
    return property(lambda vm: getattr(vm, name), lambda vm, value: setattr(vm, name, value))


class VMContext(DirectVM):
    #: Called as `hook(vm, request)`: asked to answer views, and shown messages and events.
    _gl_call_hook: Callable[["VMContext", dict[str, Any]], Any] | None = None
    #: Called with a request that no mock matches, unless `_strict_mock_mode` is on.
    _live_llm_handler: Callable[[dict[str, Any]], Any] | None = None
    _live_web_handler: Callable[[dict[str, Any]], Any] | None = None
    _strict_mock_mode = False
    _sdk_exposed = False

    _sender = _alias("sender")
    _origin = _alias("origin")
    _value = _alias("value")
    _strict_mocks = _alias("strict_mocks")
    _check_pickling = _alias("check_pickling")

    def __init__(self) -> None:
        super().__init__()
        install_hooks(self, self._mocks)
        self._modules: list[str] = []

    @contextmanager
    def activate(self) -> Iterator[Self]:
        ACTIVE.append(self)
        BETWEEN_CALLS.append(self.get_message_raw)
        try:
            with super().activate():
                yield self
        finally:
            ACTIVE.remove(self)
            BETWEEN_CALLS.remove(self.get_message_raw)
            for name in self._modules:
                sys.modules.pop(name, None)
            self._cleanup_after_deactivate()

    def deploy(self, path: Any, /, *args: Any, **kwargs: Any) -> DeployedContract:
        self._expose_sdk()
        contract = super().deploy(path, *args, **kwargs)
        self._expose_internals(contract, f"_contract_{Path(path).stem}")
        return contract

    def _expose_internals(self, contract: DeployedContract, module_name: str) -> None:
        address = Address(contract.as_bytes)
        module = ContractModule(module_name, partial(self._caller.spare_execution, address))
        sys.modules[module_name] = module
        self._modules.append(module_name)

        def bind() -> Any:
            cls = module.__instance__().contract_class
            cls.__module__ = module_name
            return self._caller.storage_of(address, cls)

        names = {"__slots__": (), "__module__": module_name, "__bind__": bind}
        kind = type(self._caller.contract_class(address).__name__, (InspectableContract,), names)
        object.__setattr__(contract, "__class__", kind)

    def _expose_sdk(self) -> None:
        """After a deploy, suites look `genlayer.gl` up in `sys.modules` without importing it."""
        self._sdk_exposed = True
        modules = modules_for_tests()
        for name in (
            "genlayer",
            "genlayer.gl",
            "genlayer.gl.vm",
            "genlayer.py",
            "genlayer.py.types",
        ):
            sys.modules.setdefault(name, modules[name])

    def _cleanup_after_deactivate(self) -> None:
        """Conftests wrap this for their own clean-up."""

    # The message

    def get_message_raw(self) -> dict[str, Any]:
        settings = self._settings
        fields = {
            "contract_address": self._caller.address,
            "sender_address": settings.caller.address,
            "origin_address": (settings.origin or settings.caller).address,
            "stack": [],
            "value": settings.value,
            "datetime": settings.time,
            "is_init": False,
            "chain_id": settings.chain_id,
            "entry_kind": 0,
            "entry_data": b"",
            "entry_stage_data": None,
        }
        return PendingMessage(fields, self._set_message_field)

    def _set_message_field(self, key: str, value: Any) -> None:
        attributes = {
            "sender_address": "sender",
            "origin_address": "origin",
            "value": "value",
            "datetime": "_datetime",
            "chain_id": "_chain_id",
        }
        if key not in attributes:
            raise UnsupportedError(f"A test can set {', '.join(attributes)}, but not {key!r}.")
        setattr(self, attributes[key], value)

    def _refresh_gl_message(self) -> None:
        """Nothing to do, as each call builds its own message. Conftests wrap and call this."""

    @property
    def _datetime(self) -> str:
        return self._settings.time

    @_datetime.setter
    def _datetime(self, text: str) -> None:
        """Unlike `warp`, keeps the spelling: suites compare it with what the contract stored."""
        normal = read_time(text)
        self._settings.time = text if isinstance(text, str) else normal

    @property
    def _chain_id(self) -> int:
        return self._settings.chain_id

    @_chain_id.setter
    def _chain_id(self, chain_id: int) -> None:
        self._settings.chain_id = chain_id

    @property
    def _contract_address(self) -> bytes:
        return self._caller.address.as_bytes

    # Balances

    def _to_bytes(self, address: Any) -> bytes:
        return to_address(address, "The address").as_bytes

    @property
    def _balances(self) -> MutableMapping[bytes, int]:
        return Balances(self)

    # Mocks and validators

    @property
    def _web_mocks(self) -> MockList:
        return MockList(self._mocks, "web", self.mock_web)

    @_web_mocks.setter
    def _web_mocks(self, pairs: list[Any]) -> None:
        self._web_mocks[:] = list(pairs)

    @property
    def _llm_mocks(self) -> MockList:
        return MockList(self._mocks, "llm", self.mock_llm)

    @_llm_mocks.setter
    def _llm_mocks(self, pairs: list[Any]) -> None:
        self._llm_mocks[:] = list(pairs)

    @property
    def _web_mocks_hit(self) -> set[int]:
        return {
            index for index, mock in enumerate(self._web_mocks.own()) if mock in self._mocks.used
        }

    @property
    def _llm_mocks_hit(self) -> set[int]:
        return {
            index for index, mock in enumerate(self._llm_mocks.own()) if mock in self._mocks.used
        }

    def _match_web_mock(self, url: str, method: str = "GET") -> Any:
        return getattr(self._mocks.match("web", url, method), "given", None)

    def _match_llm_mock(self, prompt: str) -> Any:
        return getattr(self._mocks.match("llm", prompt), "given", None)

    @property
    def _captured_validators(self) -> list[tuple[Any, Callable[[], Any], Callable[[Any], bool]]]:
        """For each block: the leader's result, the leader, and the validator."""
        entries = [
            (
                detach(block.outcome.value),
                partial(self._lead, block),
                partial(self._validate, index),
            )
            for index, block in enumerate(self._ledger.blocks)
        ]
        return CapturedValidators(entries, self)

    def _lead(self, block: Block) -> Any:
        return unpack_outcome(lead_again(self._world, block, self._mocks))

    def _validate(self, index: int, result: Any) -> bool:
        if isinstance(result, Return):
            return self.run_validator(leader_result=result.calldata, index=index)
        return self.run_validator(leader_error=result, index=index)

    # The hook

    def _observe(self, sent: Message | EmittedEvent) -> None:
        if self._gl_call_hook is not None:
            self._gl_call_hook(self, hook.request_for(sent))
