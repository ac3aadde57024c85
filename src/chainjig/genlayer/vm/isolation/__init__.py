"""What a contract sees of Python: the modules, files and randomness that GenVM has.

This keeps an honest contract from passing here on things that the chain lacks. It is no defence
against a hostile one.
"""

from typing import Any

from chainjig.genlayer.sdk.host import current


def running_frame() -> Any:
    """The `Frame` of the contract that is running; that module imports this package."""
    return current()
