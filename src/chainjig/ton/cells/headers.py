"""The header of an internal message, in a contract's draft or as the chain delivers it."""

from typing import NamedTuple

from chainjig.ton.cells.bridge import Key, load_address, load_key
from chainjig.ton.cells.raw import CellError, RawCell, Reader


class Header(NamedTuple):
    """The fields of an internal message's header that a bounce and a fine depend on."""

    to: Key
    value: int
    #: The flags, of which 1 asks for a rich bounce, and 3 for one with the whole body.
    extra_flags: int
    forward_fee: int
    logical_time: int
    time: int


def read_header(message: RawCell) -> Header | None:
    """Read an internal message's header. Give None for any other cell."""
    try:
        reader = Reader(message)
        if reader.load(4) >> 3:
            return None
        load_address(reader)
        to, value = load_key(reader), reader.load_variable()
        reader.load_maybe_ref()
        extra_flags, forward_fee = reader.load_variable(), reader.load_variable()
        return Header(to, value, extra_flags, forward_fee, reader.load(64), reader.load(32))
    except CellError:
        return None
