"""A pytest framework for on-chain code. Each chain has its own package; this one imports none."""

from chainjig.core.errors import ChainjigError, ExplorationError, InputError, UnsupportedError

__all__ = ["ChainjigError", "ExplorationError", "InputError", "UnsupportedError"]
