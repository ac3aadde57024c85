"""Unpacks a runtime's code and asks a runtime for its metadata, neither of which needs wasmtime."""

import io
import sys
from collections.abc import Callable

from chainjig.core.errors import InputError
from chainjig.substrate.scale.wire import Reader

WASM_MAGIC = b"\0asm"
COMPRESSED_MAGIC = bytes((82, 188, 83, 118, 70, 219, 142, 5))
_MAX_SIZE = 50 * 2**20
# Version 15 has all that we use, and more clients read it than 16.
_PREFERRED = (15, 16)


def unpack(code: bytes) -> bytes:
    """Give the WebAssembly of code that may be packed as sp-maybe-compressed-blob does."""
    if code.startswith(COMPRESSED_MAGIC):
        if sys.version_info >= (3, 14):
            from compression import zstd
        else:
            from backports import zstd

        packed = io.BytesIO(code[len(COMPRESSED_MAGIC) :])
        try:
            with zstd.ZstdFile(packed) as file:
                code = file.read(_MAX_SIZE + 1)
        except (zstd.ZstdError, EOFError) as error:
            raise InputError(f"its compressed code is damaged or cut short: {error}") from None
        if len(code) > _MAX_SIZE:
            raise InputError("its code unpacks to more than 50 MiB, which is a node's limit")
    if not code.startswith(WASM_MAGIC):
        raise InputError("its code is not WebAssembly, or is cut short")
    return code


def best_metadata(
    call: Callable[[str, bytes], bytes | None], oldest: Callable[[], bytes | None]
) -> bytes:
    """Give a runtime's metadata in the version that suits us best.

    `call` makes a runtime call, and gives None if there is no such API. `oldest` gives the
    version that every runtime has.
    """
    for version in _PREFERRED:
        reader = Reader(
            call("Metadata_metadata_at_version", version.to_bytes(4, "little")) or b"\0"
        )
        if found := reader.maybe(reader.sized):
            return found
    if found := oldest():
        return found
    raise InputError("it gives no metadata")
