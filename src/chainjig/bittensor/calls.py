"""What the fake hands out for a composed call, and for a submission's result."""

from collections.abc import Iterator
from typing import Any

from chainjig.bittensor.sdk import sdk
from chainjig.substrate.scale.hashing import blake2_256

#: In rao. The SDK's own tests count on this figure.
DEFAULT_FEE = 124_414


class ComposedCall:
    """It unpacks and compares as `(module, function, params)`."""

    def __init__(self, module: str, function: str, params: Any, data: bytes | None = None) -> None:
        self.module, self.function, self.params, self._data = module, function, params, data

    @property
    def data(self) -> bytes:
        """The call's real bytes if the fake has metadata, and else a stand-in."""
        return repr(tuple(self)).encode() if self._data is None else self._data

    @property
    def call_hash(self) -> bytes:
        return blake2_256(self.data)

    def __iter__(self) -> Iterator[Any]:
        yield from (self.module, self.function, self.params)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ComposedCall | tuple) and tuple(self) == tuple(other)

    def __hash__(self) -> int:
        return hash((self.module, self.function))

    def __repr__(self) -> str:
        return f"ComposedCall({self.module}.{self.function}, {self.params})"


def block_hash_of(number: int) -> str:
    return f"0x{number:064x}"


def success_result(block: int = 100) -> Any:
    """An `ExtrinsicResult` for `queue_result`."""
    fee = sdk("balance").Balance.from_rao(DEFAULT_FEE)
    return sdk("result").ExtrinsicResult(True, "Success", fee=fee, **_position(block))


def unawaited_result() -> Any:
    """All that the SDK knows of a submission that it did not wait for."""
    return sdk("result").ExtrinsicResult(True, "Submitted (not waiting).")


def failure_result(name: str, message: str, block: int | None) -> Any:
    """With no block, the extrinsic was refused and not included."""
    results = sdk("result")
    where = {} if block is None else _position(block)
    return results.ExtrinsicResult(False, message, error=results.ChainError(message, name), **where)


def _position(block: int) -> dict[str, str]:
    return {"block_hash": block_hash_of(block), "extrinsic_id": f"{block}-0001"}
