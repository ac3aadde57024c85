"""A node's server: it finds the method for a request, and words what goes wrong as a node does."""

import asyncio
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

#: A hook that takes a method's name and what runs it, and raises any fault that is planned for it.
FaultHook = Callable[[str, Callable[[], object]], None]

_CLIENT_ERROR = 4003


@functools.cache
def _signature(name: str) -> inspect.Signature:
    return inspect.signature(getattr(Methods, name))


class Service(Server):
    """A node's server. It answers requests, and builds no block unasked."""

    def __init__(self, backend: Backend[Any], inject_fault: FaultHook, port: int) -> None:
        self._backend, self._inject_fault = backend, inject_fault
        #: Whether any client has sent it a request.
        self.was_asked = False
        self._pins: dict[str | None, State] = {}
        self._subscriptions = Subscriptions(backend.lock)
        super().__init__(self.answer, port=port)
        backend.listeners = [*backend.listeners, self.on_change]

    def close(self) -> None:
        """Stop the server."""
        self._backend.listeners = [f for f in self._backend.listeners if f != self.on_change]
        super().close()

    def on_change(self) -> None:
        """Tell the subscribers of a change of the chain."""
        self._subscriptions.announce()

    def answer(self, method: str, params: Params, caller: Connection | None) -> object:
        """Run a method and give its result, or raise the RpcError that a node would."""
        name, self.was_asked = ALIASES.get(method, method), True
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
                self._inject_fault(name, handle)
                if name != "dev_newBlock":
                    return handle()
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


class PacedService(Service):
    """The server for clients in real time, which also builds the blocks that they wait for."""

    def __init__(self, backend: Backend[Any], inject_fault: FaultHook, port: int) -> None:
        # No request or change may come before the pace is there.
        with backend.lock:
            super().__init__(backend, inject_fault, port)
            self._pace = Pace(backend, self._subscriptions, self.later, self.drop_connections)

    def on_change(self) -> None:
        """Tell the subscribers, and give them time to act."""
        super().on_change()
        self._pace.after_change()

    def hold(
        self, method: str, params: Params, caller: Connection | None
    ) -> asyncio.Future[None] | None:
        """Build a block first, if the client polls."""
        with self._backend.lock:
            return self._pace.before_request(method, params)

    def answer(self, method: str, params: Params, caller: Connection | None) -> object:
        """Answer a request, after which the client may wait for a block."""
        try:
            return super().answer(method, params, caller)
        finally:
            with self._backend.lock:
                self._pace.after_request()
