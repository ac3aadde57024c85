"""`VMContext`: the direct-mode VM, with the private names that existing suites reach for."""

import os
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, Self, TypeVar

from chainjig.core.errors import InputError, UnsupportedError, shown
from chainjig.core.run import Run, current_run
from chainjig.genlayer.answers.pipeline import as_json, read_web_mock
from chainjig.genlayer.compat import views
from chainjig.genlayer.direct.caller import DeployedContract
from chainjig.genlayer.direct.settings import address_bytes, to_address
from chainjig.genlayer.direct.vm import DirectVM, NondetBlock, caller_behind, harness_of
from chainjig.genlayer.errors import MockNotFoundError
from chainjig.genlayer.sdk import calldata, wire
from chainjig.genlayer.sdk.address import Address
from chainjig.genlayer.sdk.clock import read_time
from chainjig.genlayer.sdk.host import EARLY_V03_RUNNER, V03, running_late_v03
from chainjig.genlayer.sdk.layouts import modules_for_tests
from chainjig.genlayer.sdk.message import active_vms
from chainjig.genlayer.sdk.nondet import nondet_failure
from chainjig.genlayer.sdk.results import Return
from chainjig.genlayer.vm.dispatch import bind

T = TypeVar("T")
#: What a suite's hook is given, in genlayer-test's shape.
Request = dict[str, Any]

_SDK_MODULES = """
    genlayer genlayer.gl genlayer.gl.vm genlayer.py genlayer.py.types
    genlayer.calldata genlayer.message genlayer.types genlayer.vm
""".split()
_MESSAGE_FIELDS = {
    "sender_address": "sender",
    "origin_address": "origin",
    "value": "value",
    "datetime": "_datetime",
    "chain_id": "_chain_id",
}


def _alias(name: str) -> property:
    return property(lambda vm: getattr(vm, name), lambda vm, value: setattr(vm, name, value))


def _mock_properties(kind: str) -> tuple[property, property]:
    """Make the property for a list of mocks, and that for the positions of those that matched."""

    def assign(vm: DirectVM, pairs: list[views.Pair]) -> None:
        views.MockList(vm, kind)[:] = list(pairs)

    mocks = property(lambda vm: views.MockList(vm, kind), assign)
    return mocks, property(lambda vm: views.MockList(vm, kind).hit())


class VMContext(DirectVM):
    """A DirectVM that also has genlayer-test's private names."""

    __slots__ = ("_published",)

    #: A suite's hook, called as `hook(vm, request)` to answer views and to see messages and events.
    _gl_call_hook: Callable[[Self, Request], object] | None = None
    #: A suite's handlers of the requests that no mock matches, unless `_strict_mock_mode` is on.
    _live_llm_handler: Callable[[Request], object] | None = None
    _live_web_handler: Callable[[Request], object] | None = None
    _strict_mock_mode = False
    _sdk_exposed = False
    _modules: Mapping[str, views.ContractModule] = {}
    #: The handler of every prompt. `gltest.direct.wasi_mock` sets it, so that suites can wrap it.
    llm_handler: ClassVar[Callable[[Self, Request], object] | None] = None

    _sender = _alias("sender")
    _origin = _alias("origin")
    _value = _alias("value")
    _check_pickling = _alias("check_pickling")
    _balances = property(views.Balances)
    _web_mocks, _web_mocks_hit = _mock_properties("web")
    _llm_mocks, _llm_mocks_hit = _mock_properties("llm")

    def __init__(self) -> None:
        super().__init__()
        self._published: list[views.ContractModule] = []
        _install_hooks(self)

    @contextmanager
    def activate(self) -> Iterator[Self]:
        """Make this the active VM for one test, and withdraw its contracts' modules afterwards."""
        active = active_vms()
        active.append(self)
        try:
            with super().activate():
                yield self
        finally:
            active.remove(self)
            while self._published:
                self._published.pop().__withdraw__()
            self._cleanup_after_deactivate()

    def deploy(
        self, path: str | os.PathLike[str], /, *args: object, **kwargs: object
    ) -> DeployedContract:
        """Deploy the contract at a path, and offer its module as `_contract_<file stem>`."""
        self.expose_sdk()
        contract = super().deploy(path, *args, **kwargs)
        caller, address = caller_behind(self), Address(contract.as_bytes)
        name = f"_contract_{Path(path).stem}"
        module = views.ContractModule(name, partial(caller.spare_execution, address))
        self._modules = {**self._modules, name: module}
        self._publish(module)

        def instance(contract: DeployedContract) -> object:
            """Give the contract object over its real storage, outside any transaction."""
            self._published.append(module)
            cls = module.__execution__().contract_class
            cls.__module__ = name
            return bind(caller.account(address), cls)

        members = {"__slots__": (), "__module__": name, "_instance": property(instance)}
        kind = type(caller.contract_class(address).__name__, (DeployedContract,), members)
        object.__setattr__(contract, "__class__", kind)
        return contract

    def load_fixture(self, setup: Callable[..., T]) -> T:
        """Run `setup(direct_vm)` once. After that, restore what it left and give its result."""
        result = super().load_fixture(setup)
        for module in self._modules.values():
            self.expose_sdk()
            self._publish(module)
        return result

    def _publish(self, module: views.ContractModule) -> None:
        sys.modules[module.__name__] = module
        self._published.append(module)

    def expose_sdk(self) -> None:
        """Put the SDK in `sys.modules`, where suites look it up after a deploy with no import."""
        self._sdk_exposed = True
        for name in _SDK_MODULES:
            sys.modules.setdefault(name, modules_for_tests()[name])

    def _cleanup_after_deactivate(self) -> None:
        """Do nothing. Conftests wrap this for their own clean-up."""

    def _refresh_gl_message(self) -> None:
        """Do nothing, as each call builds its own message. Conftests wrap and call this."""

    # The message

    def get_message_raw(self) -> dict[str, Any]:
        """Give the message of the next call. Writing to it changes the VM's settings."""
        settings = caller_behind(self).ledger.settings
        fields = {
            "contract_address": settings.last_called,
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
        return views.PendingMessage(fields, self._set_message_field)

    def _set_message_field(self, key: str, value: object) -> None:
        if key not in _MESSAGE_FIELDS:
            raise UnsupportedError(f"A test can set {', '.join(_MESSAGE_FIELDS)}, but not {key!r}.")
        setattr(self, _MESSAGE_FIELDS[key], value)

    @property
    def _datetime(self) -> str:
        return caller_behind(self).ledger.settings.time

    @_datetime.setter
    def _datetime(self, text: str) -> None:
        """Set the time.

        Unlike `warp`, this keeps the spelling, which suites compare with what the contract stored.
        """
        normal = read_time(text)
        caller_behind(self).ledger.settings.time = text if isinstance(text, str) else normal

    @property
    def _chain_id(self) -> int:
        return caller_behind(self).ledger.settings.chain_id

    @_chain_id.setter
    def _chain_id(self, chain_id: int) -> None:
        caller_behind(self).ledger.settings.chain_id = chain_id

    @property
    def _contract_address(self) -> bytes:
        return caller_behind(self).ledger.settings.last_called.as_bytes

    # Balances, mocks and validators

    def _to_bytes(self, address: object) -> bytes:
        return to_address(address, "The address").as_bytes

    def _match_web_mock(self, url: str, method: str = "GET") -> object:
        return getattr(caller_behind(self).ledger.mocks.match("web", url, method), "given", None)

    def _match_llm_mock(self, prompt: str) -> object:
        return getattr(caller_behind(self).ledger.mocks.match("llm", prompt), "given", None)

    @property
    def _captured_validators(self) -> views.CapturedValidators:
        """The leader's result, the leader and the validator of each block."""
        entries = (
            (block.result, block.run_leader, partial(_validate, block)) for block in self.blocks
        )
        return views.CapturedValidators(entries, self)


def _validate(block: NondetBlock, result: object) -> bool:
    if isinstance(result, Return):
        return block.run_validator(leader_result=result.calldata)
    return block.run_validator(leader_error=result)


def active_vm() -> VMContext:
    """Give the VM of the test that is running."""
    active = active_vms()
    if not active or not isinstance(active[-1], VMContext):
        raise InputError("No VM is active. Ask for the direct_vm fixture, or use vm.activate().")
    return active[-1]


def create_address(seed: str) -> Any:
    """Make an address. Suites rely on bytes before a test's first deploy, and an Address after."""
    active = active_vms()
    exposed = active and isinstance(active[-1], VMContext) and active[-1]._sdk_exposed
    return Address(address_bytes(seed)) if exposed else address_bytes(seed)


def create_test_addresses(count: int = 10) -> list[Any]:
    """Make the addresses that `direct_accounts` has, or another number of them."""
    return [create_address(f"test_address_{index}") for index in range(count)]


def _kept_vms(run: Run) -> list[VMContext]:
    """Make room for a VM that has loaded a set-up. It is reused, as contracts are bound to it."""
    return []


@contextmanager
def vm_for_test() -> Iterator[VMContext]:
    """Give the present test an empty chain, which its report and its checkpoints include."""
    run = current_run()
    kept = run.part(_kept_vms)
    vm = kept.pop() if kept else VMContext()
    harness = harness_of(vm)
    if harness.has_setups:
        harness.reset()
        _install_hooks(vm)
    run.watch(harness)
    try:
        with vm.activate():
            yield vm
    finally:
        if harness.has_setups:
            kept.append(vm)


def _install_hooks(vm: VMContext) -> None:
    ledger = caller_behind(vm).ledger
    ledger.observer = partial(_observe, vm)
    ledger.mocks.prompt_hook = partial(_answer_prompt, vm)
    ledger.mocks.web_hook = partial(_answer_request, vm)
    ledger.mocks.view_hook = partial(_answer_view, vm)


def handle_llm_request(vm: VMContext, data: Request) -> object:
    """Answer a prompt with `{"ok": text or JSON data}`."""
    details = data.get("response_format", "text"), data.get("images", [])
    prompt = wire.Prompt(data["prompt"], *details, data.get("instructions", ""))
    try:
        return {"ok": caller_behind(vm).ledger.mocks.answer_prompt(prompt)}
    except MockNotFoundError:
        if vm._live_llm_handler is None or vm._strict_mock_mode:
            raise
    caller_behind(vm).ledger.mocks.ask_more_voters()
    return vm._live_llm_handler(data)


def _answer_prompt(vm: VMContext, prompt: wire.Prompt) -> str:
    text, response_format, images, instructions = prompt
    data = {"prompt": text, "response_format": response_format, "images": images}
    if instructions:
        data["instructions"] = instructions
    handler = type(vm).llm_handler or handle_llm_request
    answer = _payload(handler(vm, data))
    return answer if isinstance(answer, str) else as_json(answer, "The LLM handler")


def _answer_request(vm: VMContext, request: wire.WebRequest) -> wire.WebAnswer | None:
    if vm._live_web_handler is None or vm._strict_mock_mode:
        return None
    caller_behind(vm).ledger.mocks.ask_more_voters()
    fields = {name: getattr(request, name) for name in ("url", "method", "headers", "body")}
    return read_web_mock(request.url, _payload(vm._live_web_handler(fields)))[1]


def _payload(reply: object) -> object:
    if isinstance(reply, dict) and reply.get("error"):
        raise nondet_failure(str(reply["error"]))
    if not isinstance(reply, dict) or "ok" not in reply:
        raise InputError(
            f"A handler answers {{'ok': ...}} or {{'error': ...}}, not {shown(reply)}."
        )
    return reply["ok"]


def _answer_view(
    vm: VMContext, address: Address, call: wire.Call, state: int
) -> wire.Outcome | None:
    if vm._gl_call_hook is None:
        return None
    request = {"address": address, "calldata": call.as_calldata(), "state": state}
    if running_late_v03():
        request |= {"calldata": call.as_calldata(""), "storage_view": state}
    answer = vm._gl_call_hook(vm, {"CallContract": request})
    if answer is None:
        return None
    if isinstance(answer, dict) and "ok" in answer:
        return wire.Outcome(wire.RETURN, calldata.detach(answer["ok"]))
    if isinstance(answer, bytes | bytearray | memoryview):
        with suppress(IndexError, ValueError):
            code, payload = wire.ResultCode(answer[0]), bytes(answer[1:])
            returned = code is wire.RETURN
            return wire.Outcome(code, calldata.decode(payload) if returned else payload.decode())
    raise InputError(
        f"_gl_call_hook answered a view with {shown(answer)}. It may answer None, "
        "{'ok': value}, or a result code byte followed by calldata."
    )


def _observe(vm: VMContext, sent: wire.Message | wire.EmittedEvent) -> None:
    if vm._gl_call_hook is not None:
        vm._gl_call_hook(vm, _request_for(vm, sent))


def _request_for(vm: VMContext, sent: wire.Message | wire.EmittedEvent) -> Request:
    if isinstance(sent, wire.EmittedEvent):
        return {"EmitEvent": {"topics": sent.topics, "blob": sent.blob}}
    # The later runners of v0.3 renamed the requests, and moved the method to the empty key.
    program = caller_behind(vm).account(sent.sender).program
    is_late = program.generation is V03 and EARLY_V03_RUNNER not in program.source.runner
    if sent.kind == "evm":
        name = "EmitExternalMessage" if is_late else "EthSend"
        return {name: {"address": sent.to, "calldata": sent.data, "value": sent.value}}
    call = sent.call.as_calldata("" if is_late else "method")
    fields = {"calldata": call, "value": sent.value, "on": sent.on}
    if sent.kind == "deploy":
        name = "EmitInternalDeployMessage" if is_late else "DeployContract"
        return {name: fields | {"code": sent.data}}
    return {"EmitInternalMessage" if is_late else "PostMessage": fields | {"address": sent.to}}
