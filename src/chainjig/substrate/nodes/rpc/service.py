"""A node's server: it finds the method for a request, and words what goes wrong as a node does."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

from chainjig.core.errors import ChainjigError, InputError
from chainjig.core.run import notice
from chainjig.server.jsonrpc import INVALID_PARAMS, METHOD_NOT_FOUND, HangUp, Params, RpcError
from chainjig.server.loopback import Connection, Server
from chainjig.substrate.errors import RuntimeCallError
from chainjig.substrate.nodes.backend import Backend
from chainjig.substrate.nodes.rpc.methods import ALIASES, NAMES, Methods
from chainjig.substrate.nodes.rpc.pace import Pace
from chainjig.substrate.nodes.rpc.subscriptions import Subscriptions
from chainjig.substrate.state.blocks import UnknownBlockError
from chainjig.substrate.state.state import State

#: Takes a method's name and what runs it, and raises any fault that the test has planned for it.
Strike = Callable[[str, Callable[[], object]], None]

_CLIENT_ERROR = 4003


@functools.cache
def _signature(name: str) -> inspect.Signature:
    return inspect.signature(getattr(Methods, name))


class Service(Server):
    """A node's server, which also builds the blocks that its clients wait for."""

    def __init__(self, backend: Backend[Any], strike: Strike, port: int) -> None:
        self._backend, self._strike = backend, strike
        self._pins: dict[str | None, State] = {}
        self._subscriptions = Subscriptions(backend.lock)
        self._pace = Pace(backend, self._subscriptions, self.later)
        super().__init__(self.answer, port=port)
        backend.listeners = [*backend.listeners, self._on_change]

    def close(self) -> None:
        """Stops the server, and with it the blocks for its clients."""
        self._backend.listeners = [f for f in self._backend.listeners if f != self._on_change]
        super().close()

    def _on_change(self) -> None:
        self._subscriptions.announce()
        self._pace.after_change()

    def answer(self, method: str, params: Params, caller: Connection | None) -> object:
        name = ALIASES.get(method, method)
        if name not in NAMES:
            raise RpcError(METHOD_NOT_FOUND, "Method not found")
        ordered, named = ([], params) if isinstance(params, dict) else (params, {})
        # A node ignores parameters beyond those that it takes, and clients rely on that.
        ordered = ordered[: len(_signature(name).parameters) - 1]
        methods = Methods(self._backend, self._subscriptions, self._pins, caller)
        try:
            _signature(name).bind(methods, *ordered, **named)
        except TypeError as error:
            raise RpcError(INVALID_PARAMS, "Invalid params", str(error)) from None
        handle = functools.partial(getattr(methods, name), *ordered, **named)
        try:
            with self._backend.lock:
                try:
                    self._pace.before_request(name, params)
                    self._strike(name, handle)
                    if name != "dev_newBlock":
                        return handle()
                finally:
                    self._pace.after_request()
            # This one can take minutes, and lets the test use the node between its blocks.
            return handle()
        except UnknownBlockError as error:
            raise RpcError(_CLIENT_ERROR, f"Client error: UnknownBlock: {error}") from None
        except InputError as error:
            raise RpcError(INVALID_PARAMS, "Invalid params", str(error)) from None
        except RuntimeCallError as error:
            raise RpcError(_CLIENT_ERROR, f"Client error: Execution failed: {error}") from None
        except (RpcError, HangUp):
            raise
        except Exception as error:
            # No chain would have failed here, and the program may swallow the error.
            notice(f"A client's {method} failed: {error}")
            if not isinstance(error, ChainjigError):
                raise
            raise RpcError(_CLIENT_ERROR, f"Client error: {error}") from None
