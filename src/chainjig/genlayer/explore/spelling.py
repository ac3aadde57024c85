"""The writing of `explore`'s steps as lines of a direct-mode test."""

import functools
import re
from collections.abc import Callable

from chainjig.explore.adapter import SECONDS, SENDER, VALUE, Effect, Method
from chainjig.explore.script import Script, attribute, keywords
from chainjig.genlayer.direct import DeployedContract, DirectVM
from chainjig.genlayer.direct.caller import Caller
from chainjig.genlayer.direct.settings import DEFAULT_SENDER, NAMES
from chainjig.genlayer.direct.vm import caller_behind
from chainjig.genlayer.explore.arguments import AddressText
from chainjig.genlayer.sdk.address import Address

HEX_ADDRESS = re.compile(r"0x[0-9a-fA-F]{40}")
_SEEDS = {"owner": DEFAULT_SENDER, "alice": "alice", "bob": "bob"}


class Speller:
    """The writer of a printed test's lines, which uses the test's own names where it can."""

    def __init__(self, caller: Caller, account: Callable[[str], Address]) -> None:
        self._caller, self._account = caller, account
        #: What `direct_vm.value` is after the lines so far.
        self._value: object = caller.ledger.settings.value
        #: How many messages there are after those lines.
        self._sent = len(caller.ledger.world.messages)

    def _vm(self, script: Script) -> str:
        return script.fixture(
            "direct_vm",
            lambda thing: isinstance(thing, DirectVM) and caller_behind(thing) is self._caller,
        )

    def step(
        self, script: Script, method: Method, fields: dict[str, object], effect: Effect
    ) -> None:
        """Add the lines for one step: a wait, or a call with its sender, value and revert."""
        vm, fields = self._vm(script), dict(fields)

        def spell(value: object) -> str:
            special = functools.partial(self._special, script)
            return script.value(value, special, f"{vm}.unix_time()")

        if method.detail is None:
            script.lines.append(f"{vm}.skip({fields[SECONDS]!r})")
            return
        address, positional = method.detail
        sender = self._account(str(fields.pop(SENDER)))
        managers = []
        if sender != self._caller.ledger.settings.caller.address:
            who = script.find(lambda thing: raw_address(thing) == sender.as_bytes) or spell(sender)
            managers.append(f"{vm}.prank({who})")
        if (value := fields.pop(VALUE, 0)) != self._value:
            script.lines.append(f"{vm}.value = {spell(value)}")
            self._value = value
        arguments = [spell(fields.pop(name)) for name in positional]
        arguments += keywords({name: spell(value) for name, value in fields.items()})
        target = self._contract(script, address)
        if not target:
            spelled = self._recipient(script, address) or repr(str(address))
            target = f"{vm}.contract_at({spelled})"
        call = f"{attribute(target, method.name)}({', '.join(arguments)})"
        reported, self._sent = effect.detail or (None, self._sent)
        if effect.revert or effect.later:
            managers.append(f"{vm}.expect_revert({reported!r})")
        script.lines += [f"with {', '.join(managers)}:", f"    {call}"] if managers else [call]

    def end(self, script: Script) -> None:
        """Set the VM's value back to 0, if the last call left it set."""
        if self._value:
            script.lines.append(f"{self._vm(script)}.value = 0")

    def _contract(self, script: Script, address: Address) -> str | None:
        raw = address.as_bytes
        return script.find(
            lambda thing: isinstance(thing, DeployedContract) and thing.as_bytes == raw
        )

    def _recipient(self, script: Script, address: Address) -> str | None:
        """Spell the address of a contract that another has deployed, in any checkout."""
        for position, sent in self._caller.ledger.world.messages.items():
            if sent.kind == "deploy" and sent.to == address and position < self._sent:
                return f"{self._vm(script)}.messages[{position}].to"
        return None

    def _special(self, script: Script, value: object) -> str | None:
        if type(value) is AddressText:
            return f"{self._special(script, Address(str(value)))}.as_hex"
        if type(value) is bytes and value in self._caller.ledger.world.accounts:
            return f"{self._special(script, Address(value))}.as_bytes"
        if not isinstance(value, Address):
            return None
        raw = value.as_bytes
        if found := script.find(lambda thing: type(thing) is Address and thing == value):
            return found
        if contract := self._contract(script, value):
            if "address" not in self._caller.contract_class(value).__layout__.fields:
                return f"{contract}.address"
            source: str | None = f"{contract}.as_bytes"
        elif recipient := self._recipient(script, value):
            return recipient
        else:
            source = script.find(lambda thing: type(thing) is bytes and thing == raw)
        name = NAMES.get(raw)
        if source is None and name in _SEEDS:
            make = script.imported("gltest.direct", "create_address")
            return script.declare(name, f"{make}({_SEEDS[name]!r})")
        expression = f"{script.imported('genlayer', 'Address')}({source or repr(value.as_hex)})"
        return script.declare(name, expression) if name else expression


def raw_address(value: object) -> bytes | None:
    """Give the bytes of an Address, of its hex text or of 20 bytes, and None for anything else."""
    if isinstance(value, Address):
        return value.as_bytes
    if isinstance(value, str) and HEX_ADDRESS.fullmatch(value):
        return bytes.fromhex(value[2:])
    return value if type(value) is bytes and len(value) == Address.SIZE else None
