"""The installed bittensor SDK, and where it keeps its caches."""

import functools
from pathlib import Path
from types import ModuleType
from typing import Any

from chainjig.core.errors import ChainjigError


@functools.cache
def sdk(module: str) -> Any:
    """One of its modules, such as `result`."""
    import importlib

    try:
        found: ModuleType = importlib.import_module(f"bittensor.{module}")
    except ImportError as error:
        raise ChainjigError(
            f"FakeSubstrate needs version 11 of the bittensor SDK ({error}): "
            "pip install 'bittensor>=11'. For an older one, or another client, use `fake_node`."
        ) from None
    return found


def cache_variables(folder: Path) -> dict[str, str]:
    """By default they lie in the user's home, where one test's chain would leak into the next."""
    return {
        "BITTENSOR_RUNTIME_CACHE_DIR": str(folder / "runtime"),
        "BTCLI_TOKEN_SYMBOLS_CACHE": str(folder / "token_symbols.json"),
        "BTCLI_SUBNET_NAMES_CACHE": str(folder / "subnet_names.json"),
        "BTCLI_MULTISIG_CACHE": str(folder / "multisig.json"),
    }
