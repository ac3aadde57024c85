"""Steps as lines of a test."""

import functools
from typing import Any

from pytoniq_core import Address, Cell

from chainjig.explore.adapter import SECONDS, SENDER, VALUE, Effect, Method
from chainjig.explore.script import Script, attribute, keywords
from chainjig.ton.abi.values import Member, Struct, Variant
from chainjig.ton.cells.bridge import Key, key_of
from chainjig.ton.sandbox.accounts import DEFAULT_VALUE, Account, Contract, Treasury
from chainjig.ton.sandbox.chain import Sandbox
from chainjig.ton.units import from_nano, to_nano

BODY = "body"


class Speller:
    def __init__(self, script: Script, ton: Sandbox, made: dict[Key, str]) -> None:
        """`made` names the treasuries that the test may lack."""
        self._script, self._directory, self._made = script, ton._network.directory, made
        self._ton = script.fixture("ton", lambda one: one is ton)

    def step(self, method: Method, fields: dict[str, Any], sender: Any, effect: Effect) -> None:
        script, ton = self._script, self._ton
        # Making one takes a block, and the campaign made them all before its first step.
        for name in self._made.values():
            script.declare(name, f"{ton}.treasury({name!r})")
        if method.detail is None:
            script.lines.append(f"{ton}.now += {fields[SECONDS]!r}")
            return
        contract, kind, is_external = method.detail
        fields = {name: part for name, part in fields.items() if name != SENDER}
        value, target = fields.pop(VALUE, DEFAULT_VALUE), self._contract(contract)
        parts = [target]
        if kind is not None:
            spelt = {name: self._value(part) for name, part in fields.items()}
            maker = attribute(f"{target}.messages", kind.name)
            parts.append(f"{maker}({', '.join(keywords(spelt))})")
        elif fields[BODY] is not None:
            parts.append(self._value(fields[BODY]))
        if value != DEFAULT_VALUE:
            convert = script.find(lambda one: one is to_nano)
            convert = convert or script.imported("chainjig.ton", "to_nano")
            parts.append(f"value={convert}({str(from_nano(value))!r})")
        parts += ["check=False"] * bool(effect.revert or effect.later)
        if is_external:
            call = f"{ton}.send_external"
        elif isinstance(sender, Treasury):
            call = f"{self._treasury(sender)}.send"
        else:
            call, parts = f"{ton}.send_as", [self._value(sender), *parts]
        script.lines.append(f"{call}({', '.join(parts)})")

    def _find(self, kind: type, key: Key) -> str | None:
        return self._script.find(lambda one: isinstance(one, kind) and one._key == key)  # type: ignore[attr-defined]

    def _contract(self, contract: Contract) -> str:
        return self._script.find(lambda one: one is contract) or str(
            self._find(Contract, contract._key)
        )

    def _treasury(self, account: Account) -> str:
        name, workchain = account.name, account.address.wc
        expression = f"{self._ton}.treasury({name!r}{f', workchain={workchain}' * bool(workchain)})"
        return self._find(Treasury, account._key) or self._script.declare(name, expression)

    def _value(self, value: Any) -> str:
        return self._script.value(value, self._special, f"{self._ton}.now")

    def _special(self, value: Any) -> str | None:
        script = self._script
        if isinstance(value, Account):
            if found := self._find(Account, value._key):
                return found
            if self._directory.is_treasury(value._key):
                return self._treasury(value)
            value = value.address
        if isinstance(value, Address):
            is_same = functools.partial(_is_address, key_of(value))
            return script.find(is_same) or repr(value.to_str(is_user_friendly=False))
        if isinstance(value, Variant):
            make = script.imported("chainjig.ton", "Variant")
            return f"{make}({value.type!r}, {self._value(value.value)})"
        if isinstance(value, Member):
            return repr(value.name)
        if isinstance(value, Struct):
            # A dict would lose its kind, which a union or a whole body needs.
            return script.find(lambda one: one is value) or self._cell(value.to_cell())
        if isinstance(value, Cell):
            return script.find(lambda one: one is value) or self._cell(value)
        return None

    def _cell(self, cell: Cell) -> str:
        if cell.refs or cell.is_exotic:
            make = self._script.imported("chainjig.ton", "Cell")
            return f"{make}.one_from_boc({cell.to_boc().hex()!r})"
        size = len(cell.bits)
        stored = f".store_uint({int(cell.bits.to01(), 2)}, {size})" if size else ""
        return f"{self._script.imported('chainjig.ton', 'begin_cell')}(){stored}.end_cell()"


def _is_address(key: Key, thing: Any) -> bool:
    if isinstance(thing, Account):
        return thing._key == key
    return isinstance(thing, Address) and key_of(thing) == key
