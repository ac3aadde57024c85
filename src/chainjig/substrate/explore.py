"""Pallets of a real runtime, as the search sees them."""

import functools
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from chainjig.core.errors import ChainjigError, InputError, UnsupportedError, shown
from chainjig.explore.adapter import SECONDS, SENDER, AccountNames, Chain, Effect, Method, Name
from chainjig.explore.script import Script, keywords
from chainjig.explore.steps import senders_among
from chainjig.explore.values import Accounts, Blobs, Lists, Numbers, OneOf, Texts
from chainjig.fuzz.generators import Built, Choice, Generator, Nullable, Record
from chainjig.substrate.errors import CodecError, InvalidTransactionError, RuntimeCallError
from chainjig.substrate.metadata import Metadata
from chainjig.substrate.nodes.backend import Snapshot
from chainjig.substrate.nodes.events import DispatchError, Receipt
from chainjig.substrate.nodes.real import NodePallet
from chainjig.substrate.scale.hashing import twox_128
from chainjig.substrate.scale.registry import Field, Shape, are_named
from chainjig.substrate.state.state import State

_DEEPEST = 8
#: The sender whose calls are made with `sudo`.
ROOT = "root"
_USUAL_SENDERS = "//Alice", "//Bob", "//Charlie"
#: An account with no balance, so that accounts are opened and closed.
_NEWCOMER = "//Newcomer"
_BOOKKEEPING = ("System.Extrinsic", "TransactionPayment.")
_UNDECODABLE = "Bad input data provided to validate_transaction"
_MOST_READ = 24
_FEES = "Balances.Withdraw", "Balances.Deposit", "Treasury.Deposit"
#: The errors that are the runtime's own mishaps, where others are a pallet's refusals.
_CRASHES = {"Overflow", "Underflow", "DivisionByZero", "Corruption", "Exhausted", "Unavailable"}


class Arguments:
    """The generators that draw arguments of the metadata's types."""

    def __init__(self, metadata: Metadata, accounts: Generator, pallets: Sequence[str]) -> None:
        """Start with none made. A call that is an argument is drawn from `pallets`."""
        self._metadata, self._registry = metadata, metadata.registry
        self._accounts, self._pallets = accounts, pallets
        self._made: dict[tuple[int, int], Generator | None] = {}

    def of(self, type_id: int, depth: int = 0) -> Generator:
        """Give a type's generator, or raise UnsupportedError if none of its values can be drawn."""
        key = type_id, depth
        if key not in self._made:
            self._made[key] = None
            with suppress(UnsupportedError):
                self._made[key] = self._make(type_id, depth + 1) if depth < _DEEPEST else None
        if (made := self._made[key]) is None:
            raise UnsupportedError(f"chainjig cannot draw a {self._registry.name(type_id)}")
        return made

    def _make(self, type_id: int, depth: int) -> Generator:
        registry = self._registry
        definition = registry[type_id]
        match registry.shape(type_id):
            case Shape.INTEGER:
                size, signed = registry.integer(type_id)
                low = -(1 << 8 * size - 1) if signed else 0
                return Numbers(low, low + (1 << 8 * size) - 1)
            case Shape.COMPACT if bits := registry.compact_bits(type_id):
                return Numbers(0, (1 << bits) - 1)
            case Shape.BOOL:
                return Choice([False, True])
            case Shape.CHAR:
                return Choice(["a", "τ"])
            case Shape.STR:
                return Texts()
            case Shape.BYTES | Shape.BYTE_ARRAY:
                return Blobs(definition.length or None)
            case Shape.ACCOUNT | Shape.ADDRESS:
                return self._accounts
            case Shape.BITS:
                return Lists(Choice([False, True]))
            case Shape.STRUCT | Shape.MAP:
                return self._fields(definition.fields, depth)
            case Shape.TUPLE:
                return self._members(definition.inner, depth)
            case Shape.ARRAY:
                return self._members(definition.inner * definition.length, depth)
            case Shape.SEQUENCE:
                with suppress(UnsupportedError):
                    return Lists(self.of(definition.inner[0], depth))
                return Built(Choice([None]), lambda _: [])
            case Shape.OPTION:
                with suppress(UnsupportedError):
                    return Nullable(self.of(registry.some(type_id), depth))
                return Choice([None])
            case Shape.ENUM:
                variants = {each.name: (each.fields, _variant) for each in definition.variants}
                return self._one_of(variants, depth)
            case Shape.CALL if depth <= 2:
                return self._calls(depth)
        raise UnsupportedError

    def _fields(self, fields: Sequence[Field], depth: int) -> Generator:
        if are_named(fields):
            return Record({str(field.name): self.of(field.type, depth) for field in fields})
        types = [field.type for field in fields]
        return self.of(types[0], depth) if len(types) == 1 else self._members(types, depth)

    def _members(self, types: Sequence[int], depth: int) -> Generator:
        record = Record({str(index): self.of(member, depth) for index, member in enumerate(types)})
        return Built(record, lambda fields: tuple(fields.values()))

    def _calls(self, depth: int) -> Generator:
        metadata = self._metadata
        calls = {"System.remark": (metadata.call("System", "remark").fields, _call)}
        for pallet in self._pallets:
            for name, call in metadata.variants(metadata.pallet(pallet).calls_type).items():
                calls[f"{pallet}.{name}"] = call.fields, _call
        return self._one_of(calls, depth + 1)

    def _one_of(
        self,
        variants: Mapping[str, tuple[Sequence[Field], Callable[[str, object], object]]],
        depth: int,
    ) -> Generator:
        found: dict[str, Generator] = {}
        for name, (fields, make) in variants.items():
            with suppress(UnsupportedError):
                found[name] = Built(self._fields(fields, depth), functools.partial(make, name))
        if not found:
            raise UnsupportedError
        return OneOf(found)


def _variant(name: str, payload: object) -> object:
    return name if payload == () else {name: payload}


def _call(name: str, arguments: object) -> object:
    return (*name.split("."), arguments or {})


class SubstrateChain(Chain):
    """The search's adapter for pallets of one node. Each call takes a block of its own."""

    default_calls = 1000
    faults = (ChainjigError,)

    def __init__(
        self,
        targets: Sequence[NodePallet],
        senders: Sequence[object] | None = None,
        addresses: Sequence[object] | None = None,
    ) -> None:
        node = targets[0].node
        if any(target.node is not node for target in targets):
            raise InputError("The targets must all be pallets of one node.")
        if node.harness.backend.clock.interval is not None:
            raise InputError(
                "The node builds blocks by itself. Call stop_timer() before exploring."
            )
        self._node, self._backend, metadata = node, node.harness.backend, node.metadata
        self._known = AccountNames[str, Any]()
        self.senders = self._know_all(senders or _USUAL_SENDERS)
        for name in self.senders:
            signer = self._known.accounts[name]
            if not (name == ROOT or name.startswith("//") or hasattr(signer, "sign")):
                raise InputError(
                    f"A sender is a name such as //Alice, a key pair or {ROOT!r}, "
                    f"not {shown(signer)}."
                )
        signers = [self._known.accounts[name] for name in self.senders if name != ROOT]
        self._signers = {name: self._signer(name) for name in self.senders if name != ROOT}
        self.accounts = self._know_all(addresses or [*signers, _NEWCOMER])
        pallets = list(dict.fromkeys(target.name for target in targets))
        self.constants = [
            value
            for pallet in dict.fromkeys([*pallets, *metadata.pallets.keys() & {"Balances"}])
            for name in metadata.pallet(pallet).constants
            for value in self._plain(metadata.constant(pallet, name))
        ]
        self.stored = self._balances([name for name in self._known.names if name != ROOT])
        self.reads_time = metadata.has_storage("Timestamp", "Now")
        accounts = Accounts(self.accounts, self.account, learns=addresses is None)
        arguments = Arguments(metadata, accounts, pallets)
        self.methods = []
        for pallet in pallets:
            for name, call in metadata.variants(metadata.pallet(pallet).calls_type).items():
                fields: dict[str, Callable[[], Generator]] = {
                    SENDER: functools.partial(senders_among, self.senders)
                }
                for field in call.fields:
                    fields[str(field.name)] = functools.partial(arguments.of, field.type)
                self.methods.append(Method(pallet, name, fields, detail=name))

    def _signer(self, name: str) -> Any:
        """Give a development key's stand-in, which saves making and checking real signatures."""
        signer = self._known.accounts[name]
        is_plain = isinstance(signer, str) and self._node.metadata.key_scheme == "sr25519"
        return self._node.impersonate(signer) if is_plain else signer

    def _know_all(self, accounts: Sequence[object]) -> list[str]:
        def entry(account: object) -> tuple[str, str, object]:
            address = ROOT if account == ROOT else self._node.metadata.address(account)
            is_name = isinstance(account, str) and account.startswith("//")
            return address, str(account) if is_name else address, account

        return self._known.add_all(map(entry, accounts))

    def account(self, name: str) -> str:
        """Check an account's name or address.

        A bad one raises CodecError, which is a ValueError.
        """
        if name == ROOT or name not in self._known.accounts:
            self._node.metadata.address(name)
        return name

    def name_of(self, value: object) -> str | None:
        """Give the name of the account that a value stands for, or None if it is no account."""
        if hasattr(value, "public_key") or (isinstance(value, str) and not value.startswith("0x")):
            with suppress(CodecError):
                address = ROOT if value == ROOT else self._node.metadata.address(value)
                return self._known.names.get(address, address)
        return None

    def _plain(self, value: object) -> Iterator[object]:
        """Give the numbers, bytes and known accounts in a decoded value, to draw arguments from."""
        if isinstance(value, dict | list | tuple):
            for part in value.values() if isinstance(value, dict) else value:
                yield from self._plain(part)
        elif isinstance(value, str) and value.startswith("0x"):
            with suppress(ValueError):
                yield bytes.fromhex(value[2:])
        elif isinstance(value, str) and value in self._known.names:
            yield Name(self._known.names[value])
        elif isinstance(value, int):
            yield value

    def _balances(self, addresses: list[str]) -> list[int]:
        if not self._node.metadata.has_storage("Balances", "TotalIssuance"):
            return []
        return list(map(self._node.balance, addresses))

    def now(self) -> int:
        """Give the head's time in seconds."""
        return (self._backend.now() or self._backend.clock.earliest()) // 1000

    def save(self) -> Snapshot:
        """Take a snapshot of the node."""
        return self._node.snapshot()

    def restore(self, state: Snapshot) -> None:
        """Revert the node to a snapshot."""
        self._node.revert(state)

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Keep the search's extrinsics out of the test's trace."""
        traced = self._backend.traced.copy()
        try:
            yield
        finally:
            self._backend.traced = traced

    def run(self, method: Method, fields: dict[str, Any]) -> Effect:
        """Make one call, or let time pass, and give what came of it."""
        node = self._node
        if method.detail is None:
            node.warp(fields[SECONDS])
            return Effect(reached=[event.name for event in node.events()])
        sender, failure = fields.pop(SENDER), None
        before = self._backend.state_at(None)
        try:
            if sender == ROOT:
                receipt = node.sudo(method.owner, method.name, **fields)
            else:
                receipt = node.submit(self._signers[sender], method.owner, method.name, **fields)
        except InvalidTransactionError as refusal:
            reached = [(method.full_name, refusal.name)]
            return Effect(f"refused: {refusal.name}", changed=False, reached=reached)
        except RuntimeCallError as panic:
            # Metadata leaves some limits out, such as a list's. A node refuses such a call too.
            if _UNDECODABLE not in str(panic):
                raise
            return Effect("refused: the runtime cannot decode it", changed=False)
        except DispatchError as error:
            # It is in a block, and has paid its fee.
            receipt, failure = error.receipt, error.name
        effect = self._effect(method.full_name, receipt, failure)
        if failure:
            return effect._replace(crashes=[failure] if failure in _CRASHES else ())
        return effect._replace(ignored=self._did_nothing(method.owner, receipt, before))

    def _did_nothing(self, pallet: str, receipt: Receipt, before: State) -> bool:
        """Tell whether a call had no event but its fee's, and wrote nothing in its own pallet."""
        routine = *_BOOKKEEPING, "Sudo.Sudid"
        if not all(e.name in _FEES or e.name.startswith(routine) for e in receipt.events):
            return False
        # Every fee writes in Balances, so only events can tell there.
        prefix = twox_128((self._node.metadata.pallet(pallet).storage_prefix or pallet).encode())
        return pallet == "Balances" or not self._backend.state_at(None).was_written(prefix, before)

    def _effect(self, call: str, receipt: Receipt, failure: str | None) -> Effect:
        events = [event for event in receipt.events if not event.name.startswith(_BOOKKEEPING)]
        reached: list[Hashable] = [(call, failure), *((call, event.name) for event in events)]
        # Fees differ in every call, and are of no use as arguments.
        told = [event for event in events if event.name not in _FEES]
        written = [
            ((event.name, index), value)
            for event in told
            for index, value in enumerate(self._plain(event.attributes))
        ]
        # These are few, or they would crowd out the ids that later calls need.
        seen = [receipt.block.number, *self._balances([receipt.signer] if receipt.signer else [])]
        return Effect(failure, reached=reached, written=written[:_MOST_READ], seen=seen)

    def advice(self, fault: Exception) -> str | None:
        """Say what to do about an error, unless it is the runtime's own panic."""
        if isinstance(fault, RuntimeCallError):
            return None
        return "If that is no bug, narrow its `arguments`, or leave the call out with `exclude`."

    def spell(self, script: Script, method: Method, fields: dict[str, Any], effect: Effect) -> None:
        """Add the lines that repeat a step to a test's script."""
        node = script.fixture("substrate_node", lambda value: value is self._node)
        if method.detail is None:
            script.lines.append(f"{node}.warp({fields[SECONDS]!r})")
            return

        def spell(value: object) -> str:
            # The clock starts at the same time in every run.
            return script.value(value, lambda _: None, None)

        sender = fields[SENDER]
        spelt = {name: spell(value) for name, value in fields.items() if name != SENDER}
        parts = ", ".join([repr(method.owner), repr(method.name), *keywords(spelt)])
        call = f"{node}.sudo({parts})"
        if sender != ROOT:
            call = f"{node}.submit({spell(self._known.accounts[sender])}, {parts})"
        if effect.revert is None:
            script.lines.append(call)
        else:
            raises = script.imported("pytest", "raises")
            error = script.imported("chainjig.substrate", "DispatchError")
            script.lines += [f"with {raises}({error}):", f"    {call}"]
