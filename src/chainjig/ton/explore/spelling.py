"""A sequence's steps as lines of a test."""

import itertools
from types import UnionType
from typing import NamedTuple

from pytoniq_core import Address, Cell

from chainjig.explore.adapter import VALUE
from chainjig.explore.script import Script, attribute, keywords
from chainjig.ton.abi import types as t
from chainjig.ton.abi.values import Member, Struct, Variant
from chainjig.ton.cells.bridge import Key, as_cell, key_of, raw_address
from chainjig.ton.explore.overlap import Moves, Resent
from chainjig.ton.sandbox.accounts import DEFAULT_VALUE, Account, Contract, Treasury
from chainjig.ton.sandbox.cascade import Trace
from chainjig.ton.sandbox.chain import Sandbox, harness_of
from chainjig.ton.units import from_nano, to_nano

BODY, BOUNCE = "body", "@bounce"
_ORDINALS = "first", "second", "third", "fourth"


class Sending(NamedTuple):
    """The `detail` of a method that sends a message."""

    contract: Contract
    #: The message's struct, or None where the body is given whole.
    kind: t.StructType | None
    is_external: bool


class Speller:
    """What writes the steps of one sequence into a script."""

    def __init__(self, script: Script, ton: Sandbox, made: dict[Key, str]) -> None:
        """Declare the treasuries in `made`, which the test may lack."""
        self._script = script
        self._directory = harness_of(ton).network.directory
        self._ton = script.fixture("ton", lambda thing: thing is ton)
        self._traces: dict[Trace, str] = {}
        # Making one takes a block, and the campaign made them all before its first step.
        for name in made.values():
            script.declare(name, f"{self._ton}.treasury({name!r})")

    def wait(self, seconds: object) -> None:
        """Add the line that moves the clock."""
        self._script.lines.append(f"{self._ton}.now += {seconds!r}")

    def send(
        self,
        sending: Sending,
        fields: dict[str, object],
        sender: object,
        started: Trace | None,
        *,
        fails: bool,
    ) -> None:
        """Add the line that sends a message, or only starts its cascade if that is `started`."""
        script, contract = self._script, sending.contract
        target = script.find(lambda thing: thing is contract) or str(self._find(Contract, contract))
        parts = [target, *self._body(target, sending.kind, fields)]
        value = fields.get(VALUE, DEFAULT_VALUE)
        if isinstance(value, int) and value != DEFAULT_VALUE:
            convert = script.find(lambda thing: thing is to_nano)
            convert = convert or script.imported("chainjig.ton", "to_nano")
            parts.append(f"value={convert}({from_nano(value)!r})")
        if not fields.get(BOUNCE, True):
            parts.append("bounce=False")
        if fails or started is not None:
            parts.append("check=False")
        verb = "send" if started is None else "start"
        if sending.is_external:
            call = f"{self._ton}.{verb}_external"
        elif isinstance(sender, Treasury):
            call = f"{self._treasury(sender)}.{verb}"
        else:
            call, parts = f"{self._ton}.{verb}_as", [self._value(sender), *parts]
        line = f"{call}({', '.join(parts)})"
        if started is not None:
            ordinal = _ORDINALS[min(len(self._traces), len(_ORDINALS) - 1)]
            self._traces[started] = script.unused(ordinal)
            line = f"{self._traces[started]} = {line}"
        script.lines.append(line)

    def deliver(self, moves: Moves) -> None:
        """Add the lines that make these deliveries."""
        for trace, group in itertools.groupby(moves.made, lambda move: move.trace):
            name, stretch = self._traces[trace], list(group)
            indexes, ends = [move.pending_index for move in stretch], stretch[-1].is_last
            finishes = ends and indexes[-1] == 0
            while finishes and indexes and indexes[-1] == 0:
                indexes.pop()
            self._script.lines += [f"{name}.step({index or ''})" for index in indexes]
            if finishes:
                self._script.lines.append(f"{name}.finish()")

    def _body(self, target: str, kind: t.StructType | None, fields: dict[str, object]) -> list[str]:
        if kind is not None:
            spelt = {field.name: self._value(fields[field.name]) for field in kind.fields}
            maker = attribute(f"{target}.messages", kind.name)
            return [f"{maker}({', '.join(keywords(spelt))})"]
        if isinstance(body := fields[BODY], Resent):
            # Its cell would not do, as it may hold a time or an address that differs in each run.
            earlier = f"{self._ton}.accepted_externals[{body.position}].body"
            return [earlier, "deploy=True"] if body.deploys else [earlier]
        return [] if body is None else [self._value(body)]

    def _find(self, kind: type | UnionType, account: Account | Address) -> str | None:
        return self._script.find(lambda thing: isinstance(thing, kind) and thing == account)

    def _treasury(self, account: Account) -> str:
        name, workchain = account.name, account.address.wc
        arguments = f"{name!r}, workchain={workchain}" if workchain else repr(name)
        expression = f"{self._ton}.treasury({arguments})"
        return self._find(Treasury, account) or self._script.declare(name, expression)

    def _value(self, value: object) -> str:
        return self._script.value(value, self._special, f"{self._ton}.now")

    def _special(self, value: object) -> str | None:
        script = self._script
        if isinstance(value, Account):
            if found := self._find(Account, value):
                return found
            if self._directory.is_treasury(key_of(value.address)):
                return self._treasury(value)
            value = value.address
        if isinstance(value, Address):
            found = self._find(Account | Address, value)
            return found or repr(raw_address(key_of(value)))
        if isinstance(value, Variant):
            make = script.imported("chainjig.ton", "Variant")
            return f"{make}({value.type!r}, {self._value(value.value)})"
        if isinstance(value, Member):
            return repr(value.name)
        if isinstance(value, Struct | Cell):
            # A dict would lose its kind, which a union or a whole body needs.
            return script.find(lambda thing: thing is value) or self._cell(as_cell(value))
        return None

    def _cell(self, cell: Cell) -> str:
        if cell.refs or cell.is_exotic:
            make = self._script.imported("chainjig.ton", "Cell")
            return f"{make}.one_from_boc({cell.to_boc().hex()!r})"
        size = len(cell.bits)
        stored = f".store_uint({int(cell.bits.to01(), 2)}, {size})" if size else ""
        return f"{self._script.imported('chainjig.ton', 'begin_cell')}(){stored}.end_cell()"
