"""The file system of a VM: the contract's own files, read-only."""

import errno
import io
import os
from collections.abc import Iterator
from pathlib import Path
from types import MappingProxyType
from typing import IO, TYPE_CHECKING, Self

from chainjig.genlayer.sdk.host import current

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
    open = open_file
    exists = _exists
    is_file = _is_file
    is_dir = _is_folder

    def iterdir(self) -> Iterator[Self]:
        return (self / name for name in _list_folder(self))


PATH_OVERRIDES: dict[str, object] = {"exists": _exists, "isfile": _is_file, "isdir": _is_folder}
OS_OVERRIDES: dict[str, object] = {
    "environ": MappingProxyType({}),
    "getenv": lambda key, default=None: default,
    "getcwd": lambda: "/",
    "listdir": _list_folder,
}
