"""Steps as lines of a test."""

import functools
import re
from collections.abc import Callable
from typing import Any

from chainjig.explore.adapter import SECONDS, SENDER, VALUE, Effect, Method
from chainjig.explore.script import Script, attribute, keywords
from chainjig.genlayer.direct import DeployedContract, DirectVM
from chainjig.genlayer.direct.caller import Caller
from chainjig.genlayer.direct.settings import DEFAULT_SENDER, name_of
from chainjig.genlayer.explore.arguments import AddressText
from chainjig.genlayer.sdk.address import Address

HEX_ADDRESS = re.compile(r"0x[0-9a-fA-F]{40}")
_SEEDS = {"owner": DEFAULT_SENDER, "alice": "alice", "bob": "bob"}


class Speller:
    def __init__(self, caller: Caller, account: Callable[[str], Address]) -> None:
        self._caller, self._account = caller, account
        #: What `direct_vm.value` is after the lines so far.
        self._value = caller._settings.value

    def _vm(self, script: Script) -> str:
        return script.fixture(
            "direct_vm", lambda one: isinstance(one, DirectVM) and one._caller is self._caller
        )

    def step(self, script: Script, method: Method, fields: dict[str, Any], effect: Effect) -> None:
        vm, fields = self._vm(script), dict(fields)

        def spell(value: Any) -> str:
            special = functools.partial(self._special, script)
            return script.value(value, special, f"{vm}.unix_time()")

        if method.detail is None:
            script.lines.append(f"{vm}.skip({fields[SECONDS]!r})")
            return
        address, positional = method.detail
        sender = self._account(fields.pop(SENDER))
        managers = []
        if sender != self._caller._settings.caller.address:
            who = script.find(lambda one: raw_address(one) == sender.as_bytes) or spell(sender)
            managers.append(f"{vm}.prank({who})")
        if (value := fields.pop(VALUE, 0)) != self._value:
            script.lines.append(f"{vm}.value = {spell(value)}")
            self._value = value
        arguments = [spell(fields.pop(name)) for name in positional]
        arguments += keywords({name: spell(value) for name, value in fields.items()})
        target = self._contract(script, address) or f"{vm}.contract_at({address.as_hex!r})"
        call = f"{attribute(target, method.name)}({', '.join(arguments)})"
        managers += [f"{vm}.expect_revert({effect.detail!r})"] * bool(effect.later)
        script.lines += [f"with {', '.join(managers)}:", f"    {call}"] if managers else [call]

    def end(self, script: Script) -> None:
        if self._value:
            script.lines.append(f"{self._vm(script)}.value = 0")

    def _contract(self, script: Script, address: Address) -> str | None:
        raw = address.as_bytes
        return script.find(lambda one: isinstance(one, DeployedContract) and one.as_bytes == raw)

    def _special(self, script: Script, value: Any) -> str | None:
        if type(value) is AddressText:
            return f"{self._special(script, Address(str(value)))}.as_hex"
        if type(value) is bytes and value in self._caller._ledger.world.accounts:
            return f"{self._special(script, Address(value))}.as_bytes"
        if not isinstance(value, Address):
            return None
        raw = value.as_bytes
        if found := script.find(lambda one: isinstance(one, Address) and one == value):
            return found
        if contract := self._contract(script, value):
            if "address" not in self._caller.contract_class(value).__layout__.fields:
                return f"{contract}.address"
            source: str | None = f"{contract}.as_bytes"
        else:
            source = script.find(lambda one: type(one) is bytes and one == raw)
        name = name_of(raw)
        if source is None and name in _SEEDS:
            make = script.imported("gltest.direct", "create_address")
            return script.declare(name, f"{make}({_SEEDS[name]!r})")
        expression = f"{script.imported('genlayer', 'Address')}({source or repr(value.as_hex)})"
        return script.declare(name, expression) if name else expression


def raw_address(value: Any) -> bytes | None:
    if isinstance(value, Address | DeployedContract):
        return value.as_bytes
    if isinstance(value, str) and HEX_ADDRESS.fullmatch(value):
        return bytes.fromhex(value[2:])
    return value if type(value) is bytes and len(value) == Address.SIZE else None
