"""Steps as lines of a test."""

from types import UnionType
from typing import NamedTuple

from pytoniq_core import Address, Cell

from chainjig.explore.adapter import SECONDS, SENDER, VALUE, Effect, Method
from chainjig.explore.script import Script, attribute, keywords
from chainjig.ton.abi import types as t
from chainjig.ton.abi.values import Member, Struct, Variant
from chainjig.ton.cells.bridge import Key, as_cell, key_of, raw_address
from chainjig.ton.sandbox.accounts import DEFAULT_VALUE, Account, Contract, Treasury
from chainjig.ton.sandbox.chain import Sandbox, harness_of
from chainjig.ton.units import from_nano, to_nano

BODY = "body"


class Sending(NamedTuple):
    """The `detail` of a method that sends a message."""

    contract: Contract
    #: None where the body is given whole.
    kind: t.StructType | None
    is_external: bool


class Speller:
    def __init__(self, script: Script, ton: Sandbox, made: dict[Key, str]) -> None:
        """`made` names the treasuries that the test may lack."""
        self._script, self._directory, self._made = script, harness_of(ton).network.directory, made
        self._ton = script.fixture("ton", lambda thing: thing is ton)

    def step(
        self, method: Method, fields: dict[str, object], sender: object, effect: Effect
    ) -> None:
        script, ton = self._script, self._ton
        # Making one takes a block, and the campaign made them all before its first step.
        for name in self._made.values():
            script.declare(name, f"{ton}.treasury({name!r})")
        if not isinstance(method.detail, Sending):
            script.lines.append(f"{ton}.now += {fields[SECONDS]!r}")
            return
        contract, kind, is_external = method.detail
        fields = {name: part for name, part in fields.items() if name != SENDER}
        value = fields.pop(VALUE, DEFAULT_VALUE)
        target = script.find(lambda thing: thing is contract) or str(self._find(Contract, contract))
        parts = [target]
        if kind is not None:
            spelt = {name: self._value(part) for name, part in fields.items()}
            maker = attribute(f"{target}.messages", kind.name)
            parts.append(f"{maker}({', '.join(keywords(spelt))})")
        elif fields[BODY] is not None:
            parts.append(self._value(fields[BODY]))
        if isinstance(value, int) and value != DEFAULT_VALUE:
            convert = script.find(lambda thing: thing is to_nano)
            convert = convert or script.imported("chainjig.ton", "to_nano")
            parts.append(f"value={convert}({from_nano(value)!r})")
        if effect.revert or effect.later:
            parts.append("check=False")
        if is_external:
            call = f"{ton}.send_external"
        elif isinstance(sender, Treasury):
            call = f"{self._treasury(sender)}.send"
        else:
            call, parts = f"{ton}.send_as", [self._value(sender), *parts]
        script.lines.append(f"{call}({', '.join(parts)})")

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
