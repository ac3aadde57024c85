"""What a contract could do to the interpreter that it shares with the tests."""

import errno
import gc
import sys
from types import FrameType
from typing import IO

from chainjig.genlayer.sdk.host import RUNNING

#: The characters that one node's run may print. An endless loop would fill the disk.
MAX_OUTPUT = 2**20


def limited_print(
    *values: object,
    sep: str | None = " ",
    end: str | None = "\n",
    file: IO[str] | None = None,
    flush: bool = False,
) -> None:
    host = RUNNING.get()
    if host is not None and file in (None, sys.stdout, sys.stderr):
        values = texts = tuple(map(str, values))
        if not host.may_print(sum(map(len, texts)) + 1):
            return
    print(*values, sep=sep, end=end, file=file, flush=flush)


def settings() -> tuple[int, int, bool]:
    return sys.getrecursionlimit(), sys.get_int_max_str_digits(), gc.isenabled()


def restore(recursion_limit: int, max_digits: int, collects: bool) -> None:
    sys.setrecursionlimit(recursion_limit)
    sys.set_int_max_str_digits(max_digits)
    (gc.enable if collects else gc.disable)()


_FILES = """
    open os.chdir os.chmod os.chown os.link os.listdir os.mkdir os.remove os.rename os.rmdir
    os.scandir os.symlink os.truncate os.utime
"""
_SOCKETS = "socket.__new__ socket.getaddrinfo socket.gethostbyname socket.gethostname"
_PROCESSES = """
    os.exec os.fork os.kill os.posix_spawn os.spawn os.system subprocess.Popen ctypes.dlopen
    _thread.start_new_thread _thread.start_joinable_thread
"""
_REFUSALS = {
    **dict.fromkeys(_FILES.split(), (errno.ENOENT, "a contract cannot reach this machine's files")),
    **dict.fromkeys(
        _SOCKETS.split(), (errno.ENOTSUP, "a contract has no sockets: use gl.nondet.web")
    ),
    **dict.fromkeys(_PROCESSES.split(), (errno.ENOTSUP, "a contract has no threads or processes")),
}
#: Python's own work on a contract's behalf: importing, and showing source lines.
_TRUSTED = {"importlib", "_frozen_importlib", "_frozen_importlib_external", "zipimport"}
_TRUSTED |= {"linecache", "pdb", "bdb"}


def install_guard(contract_builtins: dict[str, object]) -> None:
    """An audit hook cannot be removed, so it does nothing unless a contract is running."""
    # It is still called while Python shuts down, when this module's names are gone.
    refusals, running = _REFUSALS, RUNNING

    def audit(event: str, arguments: tuple[object, ...]) -> None:
        if event in refusals and running.get() and _by_contract(sys._getframe(1)):
            number, reason = refusals[event]
            raise OSError(number, f"{reason} ({event})")

    def _by_contract(frame: FrameType | None) -> bool:
        while frame is not None and frame.f_builtins is not contract_builtins:
            package = frame.f_globals.get("__name__", "").partition(".")[0]
            if package in _TRUSTED or package not in sys.stdlib_module_names:
                return False
            frame = frame.f_back
        return frame is not None

    sys.addaudithook(audit)
