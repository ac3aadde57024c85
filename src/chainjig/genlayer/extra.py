"""The libraries that come with the `studio` extra."""

import importlib
import sys
import warnings
from types import ModuleType

from chainjig.core.installation import install_command
from chainjig.genlayer.errors import MissingExtraError


def require(module: str, purpose: str = "Studio mode") -> ModuleType:
    """Import one of the extra's modules, or raise MissingExtraError with what to install."""
    if sys.modules.get(module) is not None:
        # This waits if another thread is still importing it.
        return importlib.import_module(module)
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
    raise MissingExtraError(f"{purpose} needs: {install_command('studio')}{python}")
