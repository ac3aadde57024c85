"""The builtins of a contract, and above all its `__import__`."""

import builtins
import functools
import hashlib
import importlib
import importlib.util
import sys
from collections.abc import Callable, Sequence
from types import FrameType, ModuleType
from typing import NoReturn

from chainjig.core.errors import place
from chainjig.genlayer.sdk import clock
from chainjig.genlayer.sdk.host import EARLY_V03_RUNNER, RUNNING, current, unsupported
from chainjig.genlayer.sdk.layouts import (
    early_v03_root,
    embeddings_module,
    is_unmodelled,
    modules_of,
)
from chainjig.genlayer.vm.isolation import interpreter, library
from chainjig.genlayer.vm.isolation.interpreter import HELPERS

#: GenVM runs CPython 3.13 for WASI. These need an OS library, had gone by 3.13, or came later.
_ABSENT = frozenset(
    """
    _hashlib _posixsubprocess _sqlite3 _ssl curses fcntl grp idlelib mmap msvcrt pty pwd readline
    resource sqlite3 ssl syslog termios tkinter tty turtle winreg
    aifc asynchat asyncore audioop cgi cgitb chunk crypt distutils imghdr imp lib2to3 mailcap nis
    nntplib ossaudiodev pipes smtpd sndhdr spwd sunau telnetlib uu xdrlib
    _zstd annotationlib compression
    """.split()
)
#: What the py-genlayer runner has beyond the standard library, and the name to install.
_BUNDLED = {"numpy": "numpy", "PIL": "pillow", "cloudpickle": "cloudpickle"}


def _import(
    name: str,
    globals: dict[str, str] | None = None,
    locals: dict[str, object] | None = None,
    fromlist: Sequence[str] | None = (),
    level: int = 0,
) -> ModuleType:
    # Only C code passes an empty list, as `strptime` and `pickle` do for their own needs.
    if fromlist == [] or RUNNING.get() is None:
        return builtins.__import__(name, globals, locals, fromlist or (), level)
    name = "." * level + name
    module = _import_module(name, (globals or {}).get("__package__"))
    if not fromlist:
        return _import_module(name.partition(".")[0])
    for wanted in fromlist:
        if wanted != "*" and not hasattr(module, wanted):
            _import_missing_name(module.__name__, wanted)
    return module


def _import_missing_name(package: str, name: str) -> None:
    try:
        _import_module(f"{package}.{name}")
    except ModuleNotFoundError as error:
        if error.name != f"{package}.{name}":
            raise
        raise ImportError(f"cannot import name {name!r} from {package!r}") from None


def _import_module(name: str, package: str | None = None) -> ModuleType:
    name = importlib.util.resolve_name(name, package)
    top = name.partition(".")[0]
    frame = current()
    if top == "contract":
        return frame.import_module(name)
    if top in ("genlayer", "genlayer_embeddings", "numpy"):
        frame.layouts.first_import = frame.layouts.first_import or top
    if top == "genlayer_embeddings":
        if "py-lib-genlayer-embeddings:" not in frame.runner:
            raise _absent(
                name, 'the header must also depend on "py-lib-genlayer-embeddings:<hash>"'
            )
        _import_module("numpy")
        if name == top:
            return embeddings_module()
    if name == "genlayer" and EARLY_V03_RUNNER in frame.runner:
        return early_v03_root()
    if top in ("genlayer", "_genlayer_wasi"):
        if name in (modules := modules_of(frame.generation)):
            return modules[name]
        if is_unmodelled(name, frame.generation):
            unsupported(f"chainjig does not model {name}. Use the SDK's public names.")
        raise _absent(name, f"SDK {frame.generation.value} has none")
    if top in ("genlayer_embeddings", "genlayermodelwrappers"):
        unsupported(f"chainjig does not model {name}. Test this contract on a GenLayer node.")
    if top in ("sys", "gc"):
        frame.watch_interpreter()
    if top in _BUNDLED:
        if importlib.util.find_spec(top) is None:
            unsupported(f"This contract imports {top}: pip install {_BUNDLED[top]}")
    elif top in _ABSENT or top not in sys.stdlib_module_names:
        raise _absent(
            name,
            "on the chain a contract has only the standard library of Python 3.13 for WASI, "
            "numpy, PIL and, if it is a package, its own modules",
        )
    return _stand_in(name) if name in _OVERRIDES else importlib.import_module(name)


def _absent(name: str, reason: str) -> ModuleNotFoundError:
    return ModuleNotFoundError(f"No module named {name!r}: {reason}", name=name)


def _needs_openssl(*args: object, **kwargs: object) -> NoReturn:
    raise AttributeError("the chain's hashlib is built without OpenSSL, and lacks this function")


def _new_hash(name: str, *data: object, **options: object) -> object:
    if name.lower() not in hashlib.algorithms_guaranteed:
        raise ValueError(f"unsupported hash type {name}: the chain's hashlib has no OpenSSL")
    new: Callable[..., object] = hashlib.new
    return new(name, *data, **options)


@functools.cache
def _stand_in(name: str) -> ModuleType:
    """Give the standard library's module, with some names replaced."""
    module = ModuleType(name)
    vars(module).update(vars(importlib.import_module(name)), **_OVERRIDES[name]())
    return module


_OVERRIDES: dict[str, Callable[[], dict[str, object]]] = {
    "datetime": lambda: clock.DATETIME_OVERRIDES,
    "time": lambda: clock.TIME_OVERRIDES,
    "random": library.random_overrides,
    "secrets": library.secrets_overrides,
    "uuid": library.uuid_overrides,
    "os": lambda: library.OS_OVERRIDES | {"urandom": library.urandom, "path": _stand_in("os.path")},
    "os.path": lambda: library.PATH_OVERRIDES,
    "hashlib": lambda: {"new": _new_hash, "pbkdf2_hmac": _needs_openssl, "scrypt": _needs_openssl},
    "io": lambda: {"open": library.open_file},
    "pathlib": lambda: {"Path": library.MountedPath},
    "importlib": lambda: {"import_module": _import_module, "util": importlib.util},
}

BUILTINS: dict[str, object] = vars(builtins) | {
    "__import__": _import,
    "open": library.open_file,
    "print": interpreter.limited_print,
    "exit": sys.exit,
    "quit": sys.exit,
    **HELPERS,
}
guard_host = functools.cache(lambda: interpreter.install_guard(BUILTINS))


def contract_line(frame: FrameType | None) -> str:
    """Give the innermost of the contract's lines on the stack that ends at `frame`."""
    while frame is not None and frame.f_builtins is not BUILTINS:
        frame = frame.f_back
    return "an unknown line" if frame is None else place(frame.f_code.co_filename, frame.f_lineno)
