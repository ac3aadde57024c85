"""A client's extrinsic on its way into the pool, with the errors of `author` in sc-rpc-api."""

from typing import Any

from chainjig.server.jsonrpc import RpcError
from chainjig.substrate.errors import CodecError, InvalidTransactionError, RuntimeCallError
from chainjig.substrate.nodes import pool
from chainjig.substrate.nodes.backend import Backend
from chainjig.substrate.scale.hashing import blake2_256
from chainjig.substrate.scale.wire import Reader, to_hex

_BAD_FORMAT, _VERIFICATION, _INVALID, _UNKNOWN = 1001, 1002, 1010, 1011
#: The pool's own errors, each with its code and its data. Clients look for these words of a node.
_POOL_ERRORS = {
    pool.BANNED: (1012, None),
    pool.ALREADY_IMPORTED: (1013, None),
    pool.PRIORITY_TOO_LOW: (
        1014,
        "The transaction has too low priority to replace another transaction already in the pool.",
    ),
    pool.FULL: (1016, "The transaction couldn't enter the pool because of the limit"),
    pool.NO_TAGS: (1019, "Transaction does not provide any tags, so the pool can't identify it"),
}


def submit(backend: Backend[Any], extrinsic: bytes, watcher: pool.Watcher) -> str:
    """Put an extrinsic in the pool and give its hash, or raise what a node would answer."""
    digest = to_hex(blake2_256(extrinsic))
    try:
        Reader(extrinsic).sized()
    except CodecError as error:
        raise RpcError(_BAD_FORMAT, f"Extrinsic has invalid format: {error}") from None
    try:
        backend.receive(extrinsic, watcher)
    except InvalidTransactionError as error:
        raise _as_rpc_error(error, digest) from None
    except (CodecError, RuntimeCallError) as error:
        message = f"Verification Error: Runtime error: {error}"
        raise RpcError(_VERIFICATION, message, f'RuntimeApi("{error}")') from None
    return digest


def _as_rpc_error(error: InvalidTransactionError, digest: str) -> RpcError:
    if error.name in _POOL_ERRORS:
        code, data = _POOL_ERRORS[error.name]
        return RpcError(code, error.reason, digest if error.name == pool.ALREADY_IMPORTED else data)
    if error.is_known:
        return RpcError(_INVALID, "Invalid Transaction", error.reason)
    # Here a node gives the variant as Rust prints it, and not its description.
    number = error.reason.removeprefix("Custom error: ")
    variant = f"Custom({number})" if error.name == "Custom" else error.name
    return RpcError(_UNKNOWN, "Unknown Transaction Validity", variant)
