"""Where in its source a running contract stands."""

from types import FrameType

from chainjig.core.errors import place
from chainjig.genlayer.vm.sandbox.imports import BUILTINS


def contract_line(frame: FrameType | None) -> str:
    """The innermost of the contract's lines on the stack that ends at `frame`."""
    while frame is not None and frame.f_builtins is not BUILTINS:
        frame = frame.f_back
    return "an unknown line" if frame is None else place(frame.f_code.co_filename, frame.f_lineno)
