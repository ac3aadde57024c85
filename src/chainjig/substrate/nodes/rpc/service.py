"""A node's server: it finds the method for a request, and words what goes wrong as a node does."""

import functools
import inspect
from typing import Any

from chainjig.core.errors import ChainjigError, InputError
from chainjig.server.jsonrpc import INVALID_PARAMS, METHOD_NOT_FOUND, HangUp, Params, RpcError
from chainjig.server.loopback import Connection, Server
from chainjig.substrate.errors import RuntimeCallError
from chainjig.substrate.nodes.base import BaseNode
from chainjig.substrate.nodes.rpc.faults import Faults
from chainjig.substrate.nodes.rpc.methods import ALIASES, NAMES, Methods
from chainjig.substrate.nodes.rpc.subscriptions import Subscriptions
from chainjig.substrate.scale.values import unknown
from chainjig.substrate.state.blocks import UnknownBlockError

_CLIENT_ERROR = 4003


def _main_name(method: str) -> str:
    if (name := ALIASES.get(method, method)) not in NAMES:
        raise InputError(unknown("The node has no RPC method", method, [*NAMES, *ALIASES]))
    return name


@functools.cache
def _signature(name: str) -> inspect.Signature:
    return inspect.signature(getattr(Methods, name))


class Service(Server):
    def __init__(self, node: BaseNode, port: int) -> None:
        self._node, self.faults = node, Faults(_main_name)
        self.subscriptions = Subscriptions(node.lock)
        self._methods = Methods(node, self.subscriptions)
        super().__init__(self._answer, port=port)

    def _answer(self, method: str, params: Params, caller: Connection | None) -> Any:
        name = ALIASES.get(method, method)
        if name not in NAMES:
            raise RpcError(METHOD_NOT_FOUND, "Method not found")
        ordered, named = ([], params) if isinstance(params, dict) else (params, {})
        # A node ignores parameters beyond those that it takes, and clients rely on that.
        ordered = ordered[: len(_signature(name).parameters) - 1]
        try:
            _signature(name).bind(self._methods, *ordered, **named)
        except TypeError as error:
            raise RpcError(INVALID_PARAMS, "Invalid params", str(error)) from None
        handle = functools.partial(getattr(self._methods, name), *ordered, **named)
        with self._node.lock:
            self._methods.caller = caller
            try:
                return self.faults.run(name, handle)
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
                self._node.notices.append(f"A client's {method} failed: {error}")
                if not isinstance(error, ChainjigError):
                    raise
                raise RpcError(_CLIENT_ERROR, f"Client error: {error}") from None
