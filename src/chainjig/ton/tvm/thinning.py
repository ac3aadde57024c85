"""Bounds the memory that the TVM's log takes, at any gas limit."""

import re
import struct
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from chainjig.ton.errors import LongLogError

if TYPE_CHECKING:
    from chainjig.wasm.emscripten.system import Memory

_MEGABYTE = 2**20
_LONGEST_WHOLE_LOG, _MOST_PRINTED = 6 * _MEGABYTE, 20 * _MEGABYTE
#: How many bytes of the end stay whole, as they tell where a run stopped.
_KEPT_AT_THE_END = 2**16
THINNED = "\nexecute (thinned)"
_STARTS = b"execute ", b"code cell hash"
_WORTH_KEEPING = re.compile(
    rb"\n(?:#DEBUG#|Child VM finished|execute (?:DEBUGSTR|PREV|CHKSIGN|ECRECOVER|RIST255|SENDMSG))"
    rb"[^\n]*"
)


class LogThinner:
    """What keeps a long run's log small.

    A whole log has every instruction, and the emulator copies it many times: an empty loop would
    take 120 MB for each million gas. So while it runs, we find the C++ string that it appends to,
    and drop the lines of instructions from the middle.
    """

    def __init__(self, memory: "Memory") -> None:
        self._memory = memory
        #: The function that gets each stretch of the log before it is thinned. THINNED then marks
        #: that one's end.
        self.tap: Callable[[str], None] | None = None
        #: The size that each likely string had at the last look, by its place in the stack.
        self._sizes: dict[int, int] = {}

    def thin(self, stack: range) -> None:
        """Shorten any long log that has grown since the last look at the C++ `stack`."""
        before, self._sizes = self._sizes, dict(self._long_logs(stack))
        for field, size in self._sizes.items():
            # The stack also has remains of strings that are gone. Only a live one changes.
            if size >= _LONGEST_WHOLE_LOG and before.get(field, size) < size:
                self._sizes[field] = self._rewrite(field, size)

    def _long_logs(self, stack: range) -> Iterator[tuple[int, int]]:
        """Find the place and size of each string on the stack that looks like a long log.

        A long string is its address, its size, and its room with the top bit set.
        """
        words = struct.unpack(f"<{len(stack) // 4}I", self._memory.read(stack.start, len(stack)))
        end = self._memory.size()
        for index, room in enumerate(words[2:]):
            if room >> 31:
                address, size = words[index : index + 2]
                if (
                    _KEPT_AT_THE_END < size < room - 2**31 < end - address
                    and self._memory.read(address, 16).startswith(_STARTS)
                    and self._memory.read(address + size - 1, 2) == b"\n\0"
                ):
                    yield stack.start + 4 * index, size

    def _rewrite(self, field: int, size: int) -> int:
        address = self._memory.read_word(field)
        log = self._memory.read(address, size)
        start, end = log.index(b"\n"), log.rindex(b"\nexecute ", 0, size - _KEPT_AT_THE_END)
        kept = [log[:start], *_WORTH_KEEPING.findall(log, start, end)]
        if self.tap:
            self.tap(log[: end + 1].decode(errors="replace").rpartition(THINNED)[2])
            kept.append(THINNED.encode())
        thinned = b"".join([*kept, log[end:]])
        if len(thinned) > _MOST_PRINTED:
            raise LongLogError(
                f"The run printed more than {_MOST_PRINTED // _MEGABYTE} MB, so it was stopped. "
                "Is a print inside an endless loop?"
            )
        self._memory.write(address, thinned + b"\0")
        self._memory.write_word(field + 4, len(thinned))
        return len(thinned)
