"""Direct mode: call a contract's methods from a test, with cheatcodes and mocks."""

from chainjig.genlayer.direct.caller import DeployedContract
from chainjig.genlayer.direct.vm import DirectVM, NondetBlock

__all__ = ["DeployedContract", "DirectVM", "NondetBlock"]
