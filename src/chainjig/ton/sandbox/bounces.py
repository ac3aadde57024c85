"""Writes bounced messages as the chain does (crypto/block/transaction.cpp in its repository)."""

import re
from typing import Literal, NamedTuple

from chainjig.core.errors import InputError, shown
from chainjig.ton.cells.bridge import store_key
from chainjig.ton.cells.headers import Header
from chainjig.ton.cells.raw import RawCell
from chainjig.ton.sandbox import layouts
from chainjig.ton.sandbox.code import Code
from chainjig.ton.sandbox.directory import BOUNCE_PREFIX, RICH_BOUNCE_PREFIX
from chainjig.ton.sandbox.layouts import Envelope

Form = Literal["short", "rich", "rich root"]
#: The extra flags with which a message asks for each form.
FLAGS: dict[Form, int] = {"short": 0, "rich root": 1, "rich": 3}
_MODES: dict[str, Form] = {
    "true": "short",
    "Only256BitsOfBody": "short",
    "RichBounceOnlyRootCell": "rich root",
    "RichBounce": "rich",
}
_MODE = re.compile(r"\bbounce : (?:BounceMode \. )?(\w+)")
_BITS_THAT_BOUNCE = 256
SKIPPED, COMPUTE_PHASE, ACTION_PHASE = range(3)


class Cause(NamedTuple):
    """Why a message bounced. By default no contract was there."""

    phase: int = SKIPPED
    exit_code: int = -1
    gas_used: int = 0
    steps: int = 0


def body(original: RawCell, header: Header, cause: Cause) -> RawCell:
    """Give what comes back of a body, in the form that its message's header asks for."""
    if not header.extra_flags & 1:
        kept = min(original.size, _BITS_THAT_BOUNCE)
        cell = RawCell(BOUNCE_PREFIX, 32)
        cell.store(original.bits >> original.size - kept, kept)
        return cell
    details = RawCell()
    details.store_variable(header.value)
    details.store(header.logical_time << 32 | header.time, 1 + 64 + 32)
    returned = original if header.extra_flags & 2 else RawCell(original.bits, original.size)
    cell = RawCell(RICH_BOUNCE_PREFIX << 8 | cause.phase, 32 + 8, returned, details)
    cell.store(cause.exit_code, 32)
    cell.store(cause.phase != SKIPPED, 1)
    if cause.phase != SKIPPED:
        cell.store(cause.gas_used << 32 | cause.steps, 64)
    return cell


def message(sender: int, header: Header, content: RawCell) -> Envelope:
    """Write the bounced message that `sender` returns, with a header and a body."""
    cell = RawCell(0b0101, 4)
    store_key(cell, sender)
    store_key(cell, header.to)
    cell.store_variable(header.value)
    cell.store_maybe_ref(None)
    cell.store_variable(header.extra_flags)
    cell.store_variable(header.forward_fee)
    cell.store(header.logical_time << 32 | header.time, 64 + 32)
    return layouts.read_message(layouts.with_content(cell, content, None))


def flags_for(form: object, code: Code | None, name: str | None) -> int:
    """Give the flags of a form. True is the form in which `code` sends the struct `name`."""
    if form is True:
        forms = _forms_in_source(code, name) or {"short"}
        if len(forms) > 1:
            choices = " or ".join(f'bounced="{each}"' for each in sorted(forms))
            raise InputError(f"The contract asks for several forms of bounce. Give {choices}.")
        (form,) = forms
    if not isinstance(form, str) or form not in FLAGS:
        raise InputError(f'bounced is True, "short", "rich" or "rich root", not {shown(form)}.')
    return FLAGS[form]


def _forms_in_source(code: Code | None, name: str | None) -> set[Form]:
    """Give the forms in the calls of createMessage that name the struct, or else in all calls."""
    files = code.compiled.parsed() if code and code.compiled else []
    calls = [
        text.partition(" ; ")[0]
        for file in files
        for text in " ".join(file.words).split("createMessage")[1:]
    ]
    naming_it = [call for call in calls if name in call.split()]
    modes = (_MODE.search(call) for call in naming_it or calls)
    return {_MODES[mode[1]] for mode in modes if mode and mode[1] in _MODES}
