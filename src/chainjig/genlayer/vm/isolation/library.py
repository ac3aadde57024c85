"""Stand-ins for the standard library: only the contract's own files, and a VM's randomness."""

import base64
import errno
import functools
import io
import os
import random
from collections.abc import Callable, Iterator
from pathlib import Path
from types import MappingProxyType
from typing import IO, TYPE_CHECKING, Any, Self

from chainjig.genlayer.sdk.host import current, unsupported

_Path = str | bytes | os.PathLike[str]


def _normal(path: _Path) -> str:
    return os.path.normpath(os.path.join(os.sep, os.fsdecode(path)))  # noqa: PTH118


def _contents() -> dict[str, bytes]:
    return {_normal(path): content for path, content in current().own_files().items()}


def _not_found(path: _Path) -> FileNotFoundError:
    reason = "No such file: a contract can read only its own files"
    return FileNotFoundError(errno.ENOENT, reason, os.fsdecode(path))


def open_file(
    file: _Path,
    mode: str = "r",
    buffering: int = -1,
    encoding: str | None = None,
    errors: str | None = None,
    newline: str | None = None,
) -> IO[str] | IO[bytes]:
    """Open one of the contract's own files for reading. Anything else raises OSError."""
    if set(mode) & set("wax+"):
        raise OSError(errno.EROFS, "a contract cannot write files", os.fsdecode(file))
    if not _is_file(file):
        raise _not_found(file)
    binary = io.BytesIO(_contents()[_normal(file)])
    return binary if "b" in mode else io.TextIOWrapper(binary, encoding or "utf-8", errors, newline)


def _children(path: _Path) -> list[str]:
    prefix = _normal(path).rstrip(os.sep) + os.sep
    below = (name.removeprefix(prefix) for name in _contents() if name.startswith(prefix))
    return sorted({name.partition(os.sep)[0] for name in below})


def _list_folder(path: _Path = ".") -> list[str]:
    if not _is_folder(path):
        raise _not_found(path)
    return _children(path)


def _is_file(path: _Path) -> bool:
    return _normal(path) in _contents()


def _is_folder(path: _Path) -> bool:
    return bool(_children(path))


def _exists(path: _Path) -> bool:
    return _is_file(path) or _is_folder(path)


# Before Python 3.12, only the platform's concrete class can be subclassed.
class MountedPath(Path if TYPE_CHECKING else type(Path())):  # type: ignore[misc]
    """A `pathlib.Path` that sees only the contract's own files."""

    open = open_file
    exists = _exists
    is_file = _is_file
    is_dir = _is_folder

    def iterdir(self) -> Iterator[Self]:
        """Give the path of each entry in this folder, sorted by name."""
        return (self / name for name in _list_folder(self))


PATH_OVERRIDES: dict[str, object] = {"exists": _exists, "isfile": _is_file, "isdir": _is_folder}
OS_OVERRIDES: dict[str, object] = {
    "environ": MappingProxyType({}),
    "getenv": lambda key, default=None: default,
    "getcwd": lambda: "/",
    "listdir": _list_folder,
}


_WORDS = 624


def urandom(count: int) -> bytes:
    """Give bytes from the running VM's source of randomness."""
    return current().random_bytes(count)


class Random(random.Random):
    """A `random.Random` that seeds itself from the VM, and not from this machine."""

    def seed(self, a: Any = None, version: int = 2) -> None:
        """Seed the generator with `a`, or without one from the VM's random bytes."""
        if a is not None:
            super().seed(a, version)
        elif any(key := urandom(4 * _WORDS)):
            super().seed(key)
        else:
            self.setstate(_state_from_zeros())


@functools.cache
def _state_from_zeros() -> tuple[object, ...]:
    return random.Random.VERSION, twister_state([0] * _WORDS), None


def twister_state(key: list[int]) -> tuple[int, ...]:
    """Give the Mersenne Twister's state for a key of 624 words, by its init_by_array.

    `seed` will not do, as it drops a key's leading zeros.
    """
    state = [19650218]
    for index in range(1, _WORDS):
        state.append((1812433253 * (state[-1] ^ state[-1] >> 30) + index) % 2**32)
    index = 1
    for step in range(2 * _WORDS - 1):
        factor, addend = (1664525, key[step] + step) if step < _WORDS else (1566083941, -index)
        before = state[index - 1]
        state[index] = ((state[index] ^ (before ^ before >> 30) * factor) + addend) % 2**32
        index += 1
        if index == _WORDS:
            state[0], index = state[-1], 1
    return 0x80000000, *state[1:], _WORDS


class SystemRandom(random.SystemRandom):
    """A `random.SystemRandom` that draws from the VM, and not from this machine."""

    def random(self) -> float:
        """Give a float from 0 up to 1, made of 53 random bits."""
        return self.getrandbits(53) / 2**53

    def getrandbits(self, k: int, /) -> int:
        """Give a number made of `k` random bits."""
        return int.from_bytes(urandom((k + 7) // 8)) >> -k % 8

    def randbytes(self, n: int) -> bytes:
        """Give `n` random bytes."""
        return urandom(n)


def _of_running_vm(name: str) -> Callable[..., object]:
    return lambda *args, **kwargs: getattr(current().random_generator(), name)(*args, **kwargs)


def random_overrides() -> dict[str, object]:
    """Give the names that replace those of `random`, so that each VM has its own generator."""
    functions = {name: _of_running_vm(name) for name in random.__all__ if name.islower()}
    return functions | {"Random": Random, "SystemRandom": SystemRandom}


def secrets_overrides() -> dict[str, object]:
    """Give the names that replace those of `secrets`, so that they draw from the VM."""

    def token_bytes(nbytes: int | None = None) -> bytes:
        return urandom(32 if nbytes is None else nbytes)

    def token_urlsafe(nbytes: int | None = None) -> str:
        return base64.urlsafe_b64encode(token_bytes(nbytes)).rstrip(b"=").decode()

    return {
        "SystemRandom": SystemRandom,
        "choice": lambda seq: SystemRandom().choice(seq),
        "randbits": lambda k: SystemRandom().getrandbits(k),
        "randbelow": lambda bound: SystemRandom().randrange(bound),
        "token_bytes": token_bytes,
        "token_hex": lambda nbytes=None: token_bytes(nbytes).hex(),
        "token_urlsafe": token_urlsafe,
    }


def uuid_overrides() -> dict[str, object]:
    """Give the names that replace those of `uuid`: `uuid4` draws from the VM, and `uuid1` fails."""
    import uuid

    return {
        "uuid4": lambda: uuid.UUID(bytes=urandom(16), version=4),
        "uuid1": lambda *args: unsupported("chainjig does not model uuid1: use uuid4 or uuid5."),
    }
