"""Failures that a test asks for, to see how its program copes."""

from collections import defaultdict, deque
from collections.abc import Callable
from typing import Any, NoReturn

from chainjig.core.errors import InputError
from chainjig.server.jsonrpc import HangUp, RpcError

Fault = Callable[[Callable[[], Any]], NoReturn]


class Faults:
    def __init__(self, main_name: Callable[[str], str]) -> None:
        self._main_name = main_name
        self._planned: defaultdict[str, deque[Fault]] = defaultdict(deque)

    def fail(self, method: str, times: int, code: int, message: str) -> None:
        def fault(handle: Callable[[], Any]) -> NoReturn:
            raise RpcError(code, message)

        self._plan(method, times, fault)

    def hang_up(self, method: str, times: int, after: bool) -> None:
        def fault(handle: Callable[[], Any]) -> NoReturn:
            try:
                if after:
                    handle()
            finally:
                raise HangUp

        self._plan(method, times, fault)

    def _plan(self, method: str, times: int, fault: Fault) -> None:
        if type(times) is not int or not 1 <= times <= 10**6:
            raise InputError(f"`times` must be a whole number from 1 to a million, not {times!r}.")
        self._planned[self._main_name(method)] += [fault] * times

    def run(self, method: str, handle: Callable[[], Any]) -> Any:
        planned = self._planned.get(method)
        return planned.popleft()(handle) if planned else handle()

    def unused(self) -> list[str]:
        return [method for method, planned in self._planned.items() if planned]
