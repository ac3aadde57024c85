"""The list of previous blocks that a contract can read. Their hashes are made up.

The list takes longer to parse than most contracts take to run. So a run starts without it, and is
repeated with it if the log shows that the code looked.
"""

import functools
import hashlib
import re

from chainjig.ton.cells.vm_stack import Entry, write_entry
from chainjig.ton.tvm import mainnet

#: A read of the list by its index. It is item 13 of the first tuple in register c7.
_BY_INDEX = re.compile(r"\nexecute (?:GETPARAM|INDEX)\w* 13\n")
_LISTED, _BETWEEN_KEY_BLOCKS = 16, 100_000
_WHOLE_MASTERCHAIN = 1 << 63


def are_read(log: str) -> bool:
    """Tell whether a log shows that the code looked at the list."""
    return "execute PREV" in log or (" 13\n" in log and _BY_INDEX.search(log) is not None)


@functools.lru_cache(maxsize=16)
def previous(time: int, steps: int) -> str:
    """Give the list as a BOC in base64. It moves on by a block for each second and each step."""
    last = mainnet.BLOCK_NUMBER + max(time - mainnet.BLOCK_TIME, 0) + steps
    latest = [_block(last - age) for age in range(_LISTED)]
    key_block = _block(last - last % _BETWEEN_KEY_BLOCKS)
    hundredths = [_block((last // 100 - age) * 100) for age in range(_LISTED)]
    return write_entry([latest, key_block, hundredths]).to_boc()


def _block(number: int) -> Entry:
    hashes = hashlib.sha512(f"block {number}".encode()).digest()
    root_hash, file_hash = int.from_bytes(hashes[:32]), int.from_bytes(hashes[32:])
    return [-1, _WHOLE_MASTERCHAIN, number, root_hash, file_hash]
