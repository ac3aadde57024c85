"""What `analyze` gives."""

from chainjig.genlayer.client.analysis import MethodStatsSummary

__all__ = ["MethodStatsSummary"]
