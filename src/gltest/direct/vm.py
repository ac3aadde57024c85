"""The direct-mode VM, under genlayer-test's name."""

from chainjig.genlayer.compat.vm import VMContext

__all__ = ["VMContext"]
