"""A runtime's code as a chain stores it, which may be packed as sp-maybe-compressed-blob does."""

import io
import sys

from chainjig.core.errors import InputError

WASM_MAGIC = b"\0asm"
COMPRESSED_MAGIC = bytes((82, 188, 83, 118, 70, 219, 142, 5))
_MAX_SIZE = 50 * 2**20


def unpack(code: bytes) -> bytes:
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
