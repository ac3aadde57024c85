"""The installed bittensor SDK: its modules and caches, and the objects that the fake gives it."""

import functools
import importlib
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from chainjig.core.errors import ChainjigError, shown
from chainjig.substrate.scale.hashing import blake2_256

if TYPE_CHECKING:
    from bittensor.result import ExtrinsicResult

#: The fake's fee, in rao. The SDK's own tests count on this figure.
DEFAULT_FEE = 124_414


@functools.cache
def sdk(module: str) -> ModuleType:
    """Import a module of the SDK, such as `result`."""
    try:
        return importlib.import_module(f"bittensor.{module}")
    except ImportError as error:
        raise ChainjigError(
            f"FakeSubstrate needs version 11 of the bittensor SDK ({error}): "
            "pip install 'bittensor>=11'. For an older one, or another client, use `fake_node`."
        ) from None


def cache_variables(folder: Path) -> dict[str, str]:
    """Give the variables that move the SDK's caches out of the shared home folder."""
    return {
        "BITTENSOR_RUNTIME_CACHE_DIR": str(folder / "runtime"),
        "BTCLI_TOKEN_SYMBOLS_CACHE": str(folder / "token_symbols.json"),
        "BTCLI_SUBNET_NAMES_CACHE": str(folder / "subnet_names.json"),
        "BTCLI_MULTISIG_CACHE": str(folder / "multisig.json"),
    }


class ComposedCall:
    """A composed call, which unpacks and compares as `(module, function, params)`."""

    def __init__(
        self, module: str, function: str, params: object, data: bytes | None = None
    ) -> None:
        self.module, self.function, self._data = module, function, data
        self.params: Any = params

    @property
    def data(self) -> bytes:
        """The call's real bytes if the fake has metadata, and else a stand-in."""
        return repr(tuple(self)).encode() if self._data is None else self._data

    @property
    def call_hash(self) -> bytes:
        """The BLAKE2 hash of `data`, by which a multisig or a proxy names the call."""
        return blake2_256(self.data)

    def __iter__(self) -> Iterator[Any]:
        yield from (self.module, self.function, self.params)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ComposedCall | tuple) and tuple(self) == tuple(other)

    def __hash__(self) -> int:
        return hash((self.module, self.function))

    def __repr__(self) -> str:
        return f"ComposedCall({self.module}.{self.function}, {shown(self.params, 10_000)})"


#: What a program may compose: a module, a function and its parameters.
Composable = ComposedCall | tuple[str, str, object]


def block_hash_of(number: int) -> str:
    """Give the fake's hash for a block, which is its number in hex."""
    return f"0x{number:064x}"


def success_result(block: int = 100) -> "ExtrinsicResult":
    """Make the result of a submission that worked in this block, for `queue_result`."""
    fee = sdk("balance").Balance.from_rao(DEFAULT_FEE)
    return sdk("result").ExtrinsicResult(
        success=True, message="Success", fee=fee, **_position(block)
    )


def unawaited_result() -> "ExtrinsicResult":
    """Make all that the SDK knows of a submission that it did not wait for."""
    return sdk("result").ExtrinsicResult(success=True, message="Submitted (not waiting).")


def failure_result(name: str, message: str, block: int | None) -> "ExtrinsicResult":
    """Make the result of a submission that failed. With no block, it was refused."""
    results = sdk("result")
    where = {} if block is None else _position(block)
    error = results.ChainError(message, name)
    return results.ExtrinsicResult(success=False, message=message, error=error, **where)


def _position(block: int) -> dict[str, str]:
    return {"block_hash": block_hash_of(block), "extrinsic_id": f"{block}-0001"}
