"""Errors of the TON engines."""

from chainjig.core.errors import ChainjigError


class EngineError(ChainjigError):
    """The compiler or the TVM cannot be hosted, or gave up."""


class CompileError(ChainjigError):
    """A source that the compiler refuses, in the compiler's words."""


class LongLogError(EngineError):
    """A call of the TVM printed more than we keep."""
