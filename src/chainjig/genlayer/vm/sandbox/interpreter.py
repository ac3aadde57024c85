"""What a contract could do to the interpreter that it shares with the tests."""

import gc
import sys
from typing import Any

from chainjig.genlayer.sdk.host import RUNNING

#: The characters that one node's run may print. An endless loop would fill the disk.
MAX_OUTPUT = 2**20


def limited_print(*values: Any, file: Any = None, **options: Any) -> None:
    frame: Any = RUNNING.get()
    if frame is not None and file in (None, sys.stdout, sys.stderr):
        if frame.transaction.printed > MAX_OUTPUT:
            return
        values = tuple(map(str, values))
        frame.transaction.printed += sum(map(len, values)) + 1
    print(*values, file=file, **options)


def settings() -> tuple[int, int, bool]:
    return sys.getrecursionlimit(), sys.get_int_max_str_digits(), gc.isenabled()


def restore(recursion_limit: int, max_digits: int, collects: bool) -> None:
    sys.setrecursionlimit(recursion_limit)
    sys.set_int_max_str_digits(max_digits)
    (gc.enable if collects else gc.disable)()
