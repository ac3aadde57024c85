"""Failures that a test asks for, to see how its program copes."""

from collections.abc import Callable
from typing import NamedTuple

from chainjig.core.errors import InputError, shown
from chainjig.server.jsonrpc import HangUp, RpcError


class Fault(NamedTuple):
    method: str
    times: int
    #: The code and message to answer with. With none, the server hangs up.
    error: tuple[int, str] | None = None
    takes_effect: bool = False


class Faults:
    """The faults that have not happened yet, in order. They are used under the node's lock."""

    def __init__(self) -> None:
        self.planned: tuple[Fault, ...] = ()

    def plan(self, fault: Fault) -> None:
        from chainjig.substrate.nodes.rpc.methods import main_name

        if type(fault.times) is not int or not 1 <= fault.times <= 10**6:
            raise InputError(
                f"`times` must be a whole number from 1 to a million, not {shown(fault.times)}."
            )
        self.planned += (fault._replace(method=main_name(fault.method)),)

    def strike(self, method: str, handle: Callable[[], object]) -> None:
        """Raises the method's next fault, if it has one. `handle` gives the request its effect."""
        for index, fault in enumerate(planned := self.planned):
            if fault.method == method:
                rest = (fault._replace(times=fault.times - 1),) if fault.times > 1 else ()
                self.planned = planned[:index] + rest + planned[index + 1 :]
                if fault.error:
                    raise RpcError(*fault.error)
                try:
                    if fault.takes_effect:
                        handle()
                finally:
                    raise HangUp
