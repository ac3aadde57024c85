"""Get-methods: typed by the ABI where there is one, else with raw stack entries."""

import functools
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from chainjig.core.errors import ChainjigError, InputError, did_you_mean
from chainjig.core.run import current_run
from chainjig.core.trace import TraceNode
from chainjig.ton.abi import stack
from chainjig.ton.abi import types as t
from chainjig.ton.abi.checks import checked_fields, valid
from chainjig.ton.abi.model import GetMethod
from chainjig.ton.abi.values import naming
from chainjig.ton.cells.boc import from_base64
from chainjig.ton.cells.bridge import address_of
from chainjig.ton.cells.raw import RawCell
from chainjig.ton.cells.stack import Entry, read_stack, write_stack
from chainjig.ton.sandbox import costs
from chainjig.ton.sandbox.code import Code
from chainjig.ton.sandbox.execution import Run
from chainjig.ton.sandbox.failures import GetMethodFailed
from chainjig.ton.sandbox.show import show_value
from chainjig.ton.tvm.emulator import Context, GetResult, method_id
from chainjig.ton.tvm.exit_codes import OUT_OF_GAS

if TYPE_CHECKING:
    from chainjig.ton.sandbox.accounts import Account

#: What tonlib gives one (crypto/smc-envelope/SmartContract.cpp).
GET_METHOD_GAS = 1_000_000
_GAS, _METHOD_ID = t.IntType("uint48", 48, signed=False), t.IntType("int32", 32, signed=True)
#: Any instruction that can reach the config's root, which is in register c7.
_MAY_READ_CONFIG = re.compile(r"^execute .*(?:CONFIG|GETPARAM|GLOBVAR|CTR|c7)", re.MULTILINE)
#: With more gas than this, the log may have been thinned.
_GAS_OF_A_WHOLE_LOG = 1_000_000


class Getters:
    """`contract.get.name(...)`, or `contract.get["name"]`, which also takes a method's id."""

    def __init__(self, account: "Account", code: Code | None) -> None:
        self._account, self._abi = account, code.abi if code else None

    def __getitem__(self, name: str | int) -> "Getter":
        methods = self._abi.get_methods if self._abi else {}
        if not isinstance(name, str):
            valid("A get-method's id", _METHOD_ID, name)
            described = next((one for one in methods.values() if one.method_id == name), None)
        else:
            described = methods.get(name)
        return Getter(self._account, name, described)

    def __getattr__(self, name: str) -> "Getter":
        if name.startswith("__"):
            raise AttributeError(name)
        if self._abi and name not in (known := self._abi.get_methods):
            hint = did_you_mean(name, known) or f" It has {', '.join(known) or 'none'}."
            raise AttributeError(
                f"{self._account.name} has no get-method {name!r}.{hint}", name=name
            )
        return self[name]

    def __dir__(self) -> list[str]:
        return list(self._abi.get_methods if self._abi else ())

    def __iter__(self) -> Iterator[str]:
        return iter(dir(self))


class Getter:
    def __init__(self, account: "Account", name: str | int, described: GetMethod | None) -> None:
        self._account, self._name, self._described = account, name, described

    def __call__(self, /, *arguments: Any, **named: Any) -> Any:
        return self.run(*arguments, **named).value

    def run(self, /, *arguments: Any, **named: Any) -> "GetCall":
        """The same call, with its gas, prints and raw stack beside its `value`."""
        with naming(str(self._name)):
            entries = self._entries(arguments, named)
        call = GetCall(self, entries, arguments, named)
        self._account._chain._network.remember(call._nodes)
        if current_run().meter.on:
            current_run().meter.note(functools.partial(costs.of_get_call, call))
        if call.exit_code not in (0, 1):
            raise GetMethodFailed(call._explain, [call])
        return call

    def _entries(self, arguments: tuple[Any, ...], named: dict[str, Any]) -> list[Entry]:
        if self._described is None:
            if named:
                raise InputError(f"{self._name} is in no ABI, so its arguments have no names.")
            return list(map(stack.to_entry, arguments))
        parameters = self._described.parameters
        given = dict(zip((one.name for one in parameters), arguments, strict=False))
        if len(arguments) > len(parameters):
            listed = ", ".join(f"{one.name}: {one.type}" for one in parameters)
            raise InputError(f"{self._name}({listed}) was given {len(arguments)} arguments.")
        for twice in given.keys() & named.keys():
            raise InputError(f"{self._name} was given {twice} twice.")
        values = checked_fields(parameters, given | named, "it")
        parts = (stack.push_part(f".{one.name}", one.type, values[one.name]) for one in parameters)
        return [entry for part in parts for entry in part]

    def __bool__(self) -> bool:
        raise InputError(f"{self._name} is a get-method, not its result. Call it: {self._name}().")

    def __eq__(self, other: object) -> bool:
        return bool(self)

    def __repr__(self) -> str:
        return f"<get-method {self._name} of {self._account.name}>"


class GetCall(Run):
    def __init__(
        self,
        getter: Getter,
        entries: list[Entry],
        arguments: tuple[Any, ...],
        named: dict[str, Any],
    ) -> None:
        account, name = getter._account, getter._name
        network = account._chain._network
        state, before = network.state, network.account(account._key)
        if before.init is None or before.init.code is None:
            raise InputError(
                f"Cannot call {name}: {account.name} is not deployed (the account is "
                f"{before.status}). A contract exists once a message with its code has reached it."
            )
        # To the emulator, no gas means its own default.
        if not valid("ton.get_method_gas", _GAS, account._chain.get_method_gas):
            raise InputError("ton.get_method_gas must be above 0.")
        self._getter, self._arguments, self._named = getter, arguments, named
        self._init, self._gas = before.init, account._chain.get_method_gas
        self._directory, self._libraries = network.directory, state.libraries
        if before.balance >= 2**63:
            raise InputError(f"The emulator runs no get-method on a balance of {before.balance:,}.")
        raw_address = address_of(account._key).to_str(is_user_friendly=False)
        self._context = Context(
            state.now,
            raw_address,
            before.balance,
            state.block_seed(),
            state.libraries.boc,
            state.config.slim_boc,
        )
        number = getter._described.method_id if getter._described else name
        self._call = functools.partial(
            network.emulator.run_get_method,
            before.init.code.to_boc(),
            number if isinstance(number, int) else method_id(number),
            write_stack(entries).to_boc(),
            self._gas,
            data=(before.init.data or RawCell()).to_boc(),
        )
        # Most of a call's time would go on reading the whole config, which few methods look at.
        result: GetResult = self._call(self._context, prints=False)
        if result.gas_used > _GAS_OF_A_WHOLE_LOG or _MAY_READ_CONFIG.search(result.log):
            self._context = self._context._replace(config=state.config.boc)
            result = self._call(self._context, prints=False)
        self.exit_code, self.gas_used = result.exit_code, result.gas_used
        self._end_of_log, self._stack = result.log[-500:], result.stack
        if current_run().coverage.on:
            from chainjig.ton.coverage.follower import Follower

            code = self._directory.running(self._init.code)
            reader = Follower(code.path if code else None)
            self._call(self._context, locate=True, prints=False, reader=reader)

    @property
    def stack(self) -> list[Any]:
        """What it returned, with no types applied."""
        return list(map(stack.from_entry, read_stack(from_base64(self._stack))))

    @property
    def value(self) -> Any:
        """With no ABI: None, the one entry of the stack, or a tuple of them."""
        with naming(f"The result of {self._getter._name}"):
            if described := self._getter._described:
                return stack.from_entries(described.result, read_stack(from_base64(self._stack)))
            values = self.stack
        return tuple(values) if len(values) > 1 else values[0] if values else None

    @property
    def to(self) -> Any:
        return self._getter._account.address

    def _log(self, places: bool) -> str:
        return self._call(self._context, locate=places, prints=not places).log

    def _cells(self) -> list[RawCell | None]:
        return [self._init.code, self._init.data]

    @property
    def _typing(self) -> Code | None:
        return self._directory.typing(self._getter._account._key, self._init.code)

    def _action(self) -> str:
        shown = [show_value(value, self._directory) for value in self._arguments]
        shown += [f"{name}={show_value(one, self._directory)}" for name, one in self._named.items()]
        owner = self._directory.name(self._getter._account._key, self._init.code)
        return f"{owner}.get.{self._getter._name}({', '.join(shown)})"

    def _advice(self) -> list[str]:
        notes = self._notes(failed=self.exit_code not in (0, 1))
        if self.exit_code == OUT_OF_GAS:
            notes.append(f"a get-method has {self._gas:,} gas: ton.get_method_gas changes that")
        return notes

    def _explain(self) -> str:
        return "\n  ".join([f"{self._action()} failed: {self._exit_text()}", *self._advice()])

    def _nodes(self) -> list[TraceNode]:
        result = f"[FAILED: {self._exit_text()}]"
        if self.exit_code in (0, 1):
            try:
                result = f"= {show_value(self.value, self._directory)}"
            except ChainjigError:
                result = "= (what its ABI does not describe)"
        notes = tuple(TraceNode(note, "") for note in self._advice())
        return [TraceNode(self._action(), result, notes)]
