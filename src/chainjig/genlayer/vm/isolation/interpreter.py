"""The compiling of a contract, and the guard on the interpreter that tests share with it."""

import ast
import errno
import gc
import re
import sys
import warnings
from collections.abc import Callable
from types import CodeType, FrameType
from typing import IO, TypeVar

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
    """Print for a contract, and drop what its transaction prints past `MAX_OUTPUT`."""
    host = RUNNING.get()
    if host is not None and file in (None, sys.stdout, sys.stderr):
        values = texts = tuple(map(str, values))
        if not host.may_print(sum(map(len, texts)) + 1):
            return
    print(*values, sep=sep, end=end, file=file, flush=flush)


def settings() -> tuple[int, int, bool]:
    """Give the recursion limit, the limit on an int's digits, and whether the collector is on."""
    return sys.getrecursionlimit(), sys.get_int_max_str_digits(), gc.isenabled()


def restore(recursion_limit: int, max_digits: int, collects: bool) -> None:
    """Put back the interpreter's settings that `settings` gave."""
    sys.setrecursionlimit(recursion_limit)
    sys.set_int_max_str_digits(max_digits)
    if collects:
        gc.enable()
    else:
        gc.disable()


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
    """Refuse a contract this machine's files, sockets, threads and processes.

    An audit hook cannot be removed, so it does nothing unless a contract is running.
    """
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


T = TypeVar("T")
Rewrite = Callable[[ast.Module], ast.Module]

CHAIN_PYTHON = (3, 13)
_CATCHES_EVERYTHING = re.compile(rb"except\s*:|BaseException")
_IS_NEWER = sys.version_info[:2] > CHAIN_PYTHON


class Halt(BaseException):
    """The exception that unwinds a contract whose VM has ended."""


class TimeUp(Halt):
    """The watchdog's halt."""


def _evaluate_annotations(definition: T) -> T:
    _ = definition.__annotations__
    return definition


#: The builtins that the rewritten code uses.
HELPERS = {"__halt__": Halt, "__annotated__": _evaluate_annotations}


def compile_contract(content: bytes, filename: str, rewrite: Rewrite | None = None) -> CodeType:
    """Compile a contract's file to behave as on the chain's Python, after any `rewrite`."""
    if not (rewrite or _IS_NEWER or _CATCHES_EVERYTHING.search(content)):
        return compile(content, filename, "exec", dont_inherit=True, optimize=0)
    with warnings.catch_warnings():
        # Only a later Python than the chain's warns of this.
        warnings.filterwarnings("ignore", ".* in a 'finally' block")
        tree = ast.parse(content, filename, feature_version=CHAIN_PYTHON if _IS_NEWER else None)
        tree = _adapted(rewrite(tree) if rewrite else tree)
        return compile(tree, filename, "exec", dont_inherit=True, optimize=0)


def _adapted(tree: ast.Module) -> ast.Module:
    for node in ast.walk(tree):
        if isinstance(node, ast.Try) and node.handlers:
            # Without this, `while True:` around a bare `except:` would outlive any time limit.
            passes_on = ast.ExceptHandler(ast.Name("__halt__", ast.Load()), None, [ast.Raise()])
            for part in ast.walk(passes_on):
                ast.copy_location(part, node.handlers[0].type or node.handlers[0])
            node.handlers.insert(0, passes_on)
    if _IS_NEWER:
        _make_annotations_eager(tree)
    return ast.fix_missing_locations(tree)


def _make_annotations_eager(tree: ast.Module) -> None:
    """Have annotations evaluated where they stand.

    Python 3.14 defers them, so it would accept a name that the chain finds undefined.
    """
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and node.module == "__future__":
            if any(alias.name == "annotations" for alias in node.names):
                return
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            node.decorator_list.append(ast.Name("__annotated__", ast.Load()))
    for index, statement in reversed(list(enumerate(tree.body))):
        if isinstance(statement, ast.AnnAssign):
            evaluation = ast.copy_location(ast.Expr(statement.annotation), statement)
            tree.body.insert(index + 1, evaluation)
