"""The libraries that come with the `studio` extra."""

import importlib
import sys
import warnings
from typing import Any

from chainjig.genlayer.errors import MissingExtraError


def require(module: str, purpose: str = "Studio mode") -> Any:
    if module in sys.modules and sys.modules[module] is not None:
        return sys.modules[module]
    try:
        with warnings.catch_warnings():
            # web3 imports a deprecated part of websockets, which a user can do nothing about.
            warnings.simplefilter("ignore", DeprecationWarning)
            return importlib.import_module(module)
    except ModuleNotFoundError as error:
        if error.name != module.partition(".")[0]:
            raise
    too_old = module.startswith("genlayer_py") and sys.version_info < (3, 12)
    python = ", on Python 3.12 or later" if too_old else ""
    raise MissingExtraError(f"{purpose} needs: pip install 'chainjig[studio]'{python}")
