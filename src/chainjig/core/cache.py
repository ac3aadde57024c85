"""The user's cache: entries that are built once, whole or not at all, and checked when read."""

import contextlib
import hashlib
import json
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from chainjig.core.files import cache_folder, private_folder, write_atomically

_CHECKSUM_SIZE = 4

#: The entries that this process could not write.
UNSAVED: dict[Path, bytes] = {}


def digest(*parts: object) -> str:
    """Give a cache key of 32 hex digits, which changes when any of the parts does."""
    hasher = hashlib.sha256()
    for part in parts:
        data = part if isinstance(part, bytes) else repr(part).encode()
        hasher.update(len(data).to_bytes(8) + data)
    return hasher.hexdigest()[:32]


def cached(
    name: str,
    build: Callable[[], bytes],
    *,
    is_current: Callable[[bytes], bool] = lambda _: True,
    memory: dict[Path, bytes] | None = None,
) -> bytes:
    """Give an entry, and build it if it is absent, damaged or out of date.

    Parallel runs build it once.

    With `memory`, a new entry is kept there and not on the disk.
    """
    path = cache_folder() / name
    if (content := _read(path)) is not None and is_current(content):
        return content
    if path in UNSAVED and is_current(UNSAVED[path]):
        return UNSAVED[path]
    if memory is not None:
        if path not in memory or not is_current(memory[path]):
            memory[path] = build()
        return memory[path]
    from filelock import FileLock

    with contextlib.ExitStack() as stack:
        # With no lock the work may be done twice, but each entry is still written whole.
        with contextlib.suppress(OSError):
            private_folder(name.rpartition("/")[0])
            stack.enter_context(FileLock(f"{path}.lock"))
        if (content := _read(path)) is None or not is_current(content):
            content = build()
            try:
                write_atomically(path, content + _checksum(content), mode=0o600)
            except OSError as error:
                _keep_in_memory(path, content, error)
    return content


def cached_json(
    name: str,
    build: Callable[[], Any],
    *,
    is_current: Callable[[Any], bool] | None = None,
    memory: dict[Path, bytes] | None = None,
) -> Any:
    """Give an entry that holds JSON data, as `cached` does one of bytes."""

    def check(content: bytes) -> bool:
        return is_current is None or is_current(json.loads(content))

    return json.loads(
        cached(name, lambda: json.dumps(build()).encode(), is_current=check, memory=memory)
    )


def _checksum(content: bytes) -> bytes:
    return zlib.crc32(content, 1).to_bytes(_CHECKSUM_SIZE)


def _read(path: Path) -> bytes | None:
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    content = stored[:-_CHECKSUM_SIZE]
    return content if stored[-_CHECKSUM_SIZE:] == _checksum(content) else None


def _keep_in_memory(path: Path, content: bytes, error: OSError) -> None:
    """Keep an entry that could not be written, and say so once.

    A cache that is full, or baked read-only into an image, must not stop the tests.
    """
    from chainjig.core.progress import tell

    if not UNSAVED:
        tell(
            f"Cannot write to the cache in {cache_folder()}: {error.strerror}. Each run will do "
            "this work again. Set CHAINJIG_CACHE to another folder."
        )
    UNSAVED[path] = content
