"""A runtime's code as a chain stores it, which may be packed as sp-maybe-compressed-blob does."""

import io

from chainjig.core.errors import InputError

WASM_MAGIC = b"\0asm"
COMPRESSED_MAGIC = bytes((82, 188, 83, 118, 70, 219, 142, 5))
_MAX_SIZE = 50 * 2**20


def unpack(code: bytes) -> bytes:
    if code.startswith(COMPRESSED_MAGIC):
        import zstandard

        packed = io.BytesIO(code[len(COMPRESSED_MAGIC) :])
        try:
            code = zstandard.ZstdDecompressor().stream_reader(packed).read(_MAX_SIZE + 1)
        except zstandard.ZstdError as error:
            raise InputError(f"its compressed code is damaged: {error}") from None
        if len(code) > _MAX_SIZE:
            raise InputError("its code unpacks to more than 50 MiB, which is a node's limit")
    if not code.startswith(WASM_MAGIC):
        raise InputError("its code is not WebAssembly, or is cut short")
    return code
