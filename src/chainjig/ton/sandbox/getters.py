"""Get-methods: typed by the ABI where there is one, else with raw stack entries."""

import functools
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NoReturn

from pytoniq_core import Address

from chainjig.core.errors import ChainjigError, InputError, did_you_mean
from chainjig.core.meter import Cost, outcome_name
from chainjig.core.run import current_run
from chainjig.core.trace import TraceNode
from chainjig.ton.abi import stack
from chainjig.ton.abi import types as t
from chainjig.ton.abi.model import GetMethod
from chainjig.ton.abi.packing import checked_fields, valid_number
from chainjig.ton.abi.values import naming
from chainjig.ton.cells.boc import from_base64, written
from chainjig.ton.cells.bridge import raw_address
from chainjig.ton.cells.raw import RawCell
from chainjig.ton.cells.vm_stack import Entry, method_id, read_stack, write_stack
from chainjig.ton.sandbox.code import Code
from chainjig.ton.sandbox.directory import MOST_CELLS_SHOWN
from chainjig.ton.sandbox.execution import Execution, GetMethodFailed
from chainjig.ton.sandbox.state import BLOCK
from chainjig.ton.tvm.emulator import EMPTY_STACK, Context, GetResult
from chainjig.ton.tvm.exit_codes import OUT_OF_GAS

if TYPE_CHECKING:
    from chainjig.ton.sandbox.accounts import Account

#: The gas that a lite server gives a get-method (validator/impl/liteserver.hpp).
GET_METHOD_GAS = 300_000
_GAS, _METHOD_ID = t.integer(48), t.integer(32, signed=True)
#: Any instruction that can reach the config's root, which is in register c7.
_READS_CONFIG = re.compile("execute .*(?:CONFIG|GETPARAM|GLOBVAR|CTRX|CTRMANY|c7)")
#: Any instruction that reads the parameters which c7 has unpacked.
_READS_PRICES = re.compile(r"execute (?:\w*FEE|GLOBALID|GETPRECOMPILED|SENDMSG)")
#: The gas above which the log may have been thinned.
_GAS_OF_A_WHOLE_LOG = 1_000_000


class Getters:
    """An account's get-methods, as `contract.get.name` or `contract.get["name"]`.

    The second form also takes a method's id.
    """

    __slots__ = ("_abi", "_account")

    def __init__(self, account: "Account", code: Code | None) -> None:
        self._account, self._abi = account, code.abi if code else None

    def __getitem__(self, name: str | int) -> "Getter":
        methods = self._abi.get_methods if self._abi else {}
        if isinstance(name, str):
            return Getter(self._account, name, methods.get(name))
        by_id = {method.method_id: method for method in methods.values()}
        number = valid_number("A get-method's id", _METHOD_ID, name)
        return Getter(self._account, number, by_id.get(number))

    def __getattr__(self, name: str) -> "Getter":
        if name.startswith("__"):
            raise AttributeError(name)
        if self._abi and name not in (known := self._abi.get_methods):
            hint = did_you_mean(name, known) or f" It has {', '.join(known) or 'none'}."
            text = f"{self._account.name} has no get-method {name!r}.{hint}"
            raise AttributeError(text, name=name)
        return self[name]

    def __dir__(self) -> list[str]:
        return list(self._abi.get_methods if self._abi else ())

    def __iter__(self) -> Iterator[str]:
        return iter(dir(self))


class Getter:
    """One get-method of an account."""

    def __init__(self, account: "Account", name: str | int, described: GetMethod | None) -> None:
        self._account, self._name, self._described = account, name, described

    def __call__(self, /, *arguments: object, **named: object) -> Any:
        """Call the get-method, and give its result. Raises GetMethodFailed."""
        return self.run(*arguments, **named).value

    def run(self, /, *arguments: object, **named: object) -> "GetCall":
        """Call the get-method, and give its gas, prints and raw stack beside its `value`."""
        entries = []
        if arguments or named or (self._described and self._described.parameters):
            with naming(str(self._name)):
                entries = self._entries(arguments, named)
        call = GetCall(self, entries, arguments, named)
        with self._account._lock:
            self._account._chain._network.remember(call._nodes)
        if current_run().meter.on:
            current_run().meter.note(call._cost)
        if call.exit_code not in (0, 1):
            raise GetMethodFailed(call._explain, [call])
        return call

    def _entries(self, arguments: tuple[object, ...], named: dict[str, object]) -> list[Entry]:
        if self._described is None:
            if named:
                raise InputError(f"{self._name} is in no ABI, so its arguments have no names.")
            return list(map(stack.to_entry, arguments))
        parameters = self._described.parameters
        given = dict(zip((field.name for field in parameters), arguments, strict=False))
        if len(arguments) > len(parameters):
            listed = ", ".join(f"{field.name}: {field.type}" for field in parameters)
            raise InputError(f"{self._name}({listed}) was given {len(arguments)} arguments.")
        for twice in given.keys() & named.keys():
            raise InputError(f"{self._name} was given {twice} twice.")
        return stack.push_fields(parameters, checked_fields(parameters, given | named, "it"))

    def __bool__(self) -> bool:
        raise InputError(f"{self._name} is a get-method, not its result. Call it: {self._name}().")

    def __eq__(self, other: object) -> bool:
        return bool(self)

    def __repr__(self) -> str:
        return f"<get-method {self._name} of {self._account.name}>"


def _may_read_config(result: GetResult) -> bool:
    return result.gas_used > _GAS_OF_A_WHOLE_LOG or _READS_CONFIG.search(result.log) is not None


class GetCall(Execution):
    """One call of a get-method, with its `value`, `gas_used`, `prints` and raw `stack`."""

    def __init__(
        self,
        getter: Getter,
        entries: list[Entry],
        arguments: tuple[object, ...],
        named: dict[str, object],
    ) -> None:
        account, name = getter._account, getter._name
        network = account._chain._network
        with network.lock:
            state, before = network.state, network.account(account._key)
        if before.init is None or before.init.code is None:
            raise InputError(
                f"Cannot call {name}: {account.name} is not deployed (the account is "
                f"{before.status}). A contract exists once a message with its code has reached it."
            )
        # To the emulator, no gas means its own default.
        if not valid_number("ton.get_method_gas", _GAS, account._chain.get_method_gas):
            raise InputError("ton.get_method_gas must be above 0.")
        self._getter, self._arguments, self._named = getter, arguments, named
        self._init, self._gas = before.init, account._chain.get_method_gas
        self._directory, self._libraries = network.directory, state.libraries
        if before.balance >= 2**63:
            raise InputError(f"The emulator runs no get-method on a balance of {before.balance:,}.")
        self._context = Context(
            state.now,
            raw_address(account._key),
            before.balance,
            state.block_seed(state.logical_time),
            state.libraries.boc,
            state.config.bare_boc,
            state.config.tvm_version,
            state.logical_time // BLOCK,
        )
        number = getter._described.method_id if getter._described else name
        self._call = functools.partial(
            network.emulator.run_get_method,
            written(before.init.code),
            number if isinstance(number, int) else method_id(number),
            write_stack(entries).to_boc() if entries else EMPTY_STACK,
            self._gas,
            data=written(before.init.data or RawCell()),
        )
        # Most of a call's time would go on reading the whole config, which few methods look at.
        result = self._run_with(state.config.bare_boc)
        if not _may_read_config(result) and _READS_PRICES.search(result.log):
            result = self._run_with(state.config.slim_boc)
        if _may_read_config(result):
            result = self._run_with(state.config.boc)
        self.exit_code, self.gas_used = result.exit_code, result.gas_used
        self._end_of_log, self._stack = result.log[-500:], result.stack
        if current_run().mutating:
            from chainjig.ton.sandbox.watched import note_get_call

            note_get_call(self)
        if current_run().coverage.on:
            from chainjig.ton.coverage.tracer import Follower

            code = self._directory.running(self._init.code)
            reader = Follower(code.compiled if code else None)
            self._call(self._context, locate=True, prints=False, reader=reader)

    def _refuse_as_result(self, *other: object) -> NoReturn:
        """Fail a check such as `assert contract.get.is_open.run()`, which would always pass."""
        raise InputError(f"{self._getter._name}.run() gives the whole call. Its result is .value.")

    __bool__ = __ne__ = _refuse_as_result

    def _run_with(self, config: str) -> GetResult:
        if config is not self._context.config:
            self._context = self._context._replace(config=config)
        return self._call(self._context, prints=False, brief=True)

    @property
    def stack(self) -> list[Any]:
        """What it returned, with no types applied."""
        with naming(f"The result of {self._getter._name}"):
            return [stack.from_entry(entry) for entry in read_stack(from_base64(self._stack))]

    @property
    def value(self) -> Any:
        """Its result, as the ABI types it.

        With no ABI it is None, the one entry of the stack, or a tuple of the entries.
        """
        if described := self._getter._described:
            with naming(f"The result of {self._getter._name}"):
                return stack.from_entries(described.result, read_stack(from_base64(self._stack)))
        values = self.stack
        if len(values) > 1:
            return tuple(values)
        return values[0] if values else None

    @property
    def to(self) -> Address:
        """The address of the account that was called."""
        return self._getter._account.address

    def _log(self, *, places: bool) -> str:
        return self._call(self._context, locate=places, prints=not places).log

    def _cells(self) -> list[RawCell | None]:
        return [self._init.code, self._init.data]

    @property
    def _typing(self) -> Code | None:
        return self._directory.typing(self._getter._account._key, self._init.code)

    def _action(self) -> str:
        shown = list(map(self._directory.show, self._arguments))
        shown += [f"{name}={self._directory.show(value)}" for name, value in self._named.items()]
        owner = self._directory.name(self._getter._account._key, self._init.code)
        return f"{owner}.get.{self._getter._name}({', '.join(shown)})"

    def _advice(self) -> list[str]:
        notes = self._notes(failed=self.exit_code not in (0, 1))
        if self.exit_code == OUT_OF_GAS:
            source = ", as on a lite server" if self._gas == GET_METHOD_GAS else ""
            notes.append(
                f"a get-method has {self._gas:,} gas{source}: ton.get_method_gas changes that"
            )
        return notes

    def _explain(self) -> str:
        return "\n  ".join([f"{self._action()} failed: {self._exit_text()}", *self._advice()])

    def _cost(self) -> Cost:
        getter = self._getter
        contract = self._directory.lasting_name(getter._account._key, self._typing)
        name = f"{contract}.get.{getter._described.name if getter._described else getter._name}"
        return Cost("TON", outcome_name(name, self.exit_code in (0, 1)), {"gas": self.gas_used})

    def _nodes(self) -> list[TraceNode]:
        if self.exit_code not in (0, 1):
            result = f"[FAILED: {self._exit_text()}]"
        elif from_base64(self._stack).unfolded_size() > MOST_CELLS_SHOWN:
            result = "= (too much to show)"
        else:
            try:
                result = f"= {self._directory.show(self.value)}"
            except ChainjigError:
                result = "= (what its ABI does not describe)"
        notes, failed = tuple(map(TraceNode, self._advice())), self.exit_code not in (0, 1)
        return [TraceNode(self._action(), result, notes, failed=failed, place=self._place())]
