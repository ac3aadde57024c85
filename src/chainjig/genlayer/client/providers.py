"""What carries a client's JSON-RPC calls: to a URL, or to the embedded network."""

from __future__ import annotations

import json
from abc import abstractmethod
from typing import TYPE_CHECKING, Any

from genlayer_py.exceptions import GenLayerError
from genlayer_py.provider import GenLayerProvider

from chainjig.core import errors as core_errors
from chainjig.core.errors import ChainjigError, InputError, shorten
from chainjig.core.net import NoAnswerError, RpcClient, Url, endpoint, is_loopback
from chainjig.core.run import current_run
from chainjig.genlayer import errors
from chainjig.genlayer.answers.redaction import redact
from chainjig.genlayer.client.receipts import (
    Receipt,
    describe_failure,
)
from chainjig.genlayer.errors import NetworkError
from chainjig.server.jsonrpc import RpcError

if TYPE_CHECKING:
    from chainjig.genlayer.studio.rpc import Studio


#: The attribute in which an error of the embedded network keeps the contract's lines.
TRAIL = "__trail__"
#: How many seconds to wait for an answer. A read may wait for an LLM.
_SECONDS = 600
#: How many characters of a network's error to show. It may have a contract's traceback.
_MOST_WORDS = 10_000
#: Refusals that a real network makes too, so a test may expect genlayer-py's error for them.
_REFUSALS: dict[type[ChainjigError], type[ChainjigError]] = {
    kind: type(kind.__name__, (kind, GenLayerError), {"__module__": kind.__module__})
    for kind in (
        InputError,
        errors.ContractNotFoundError,
        errors.InvalidContractError,
        errors.NonceError,
        errors.UnfundedAccountError,
    )
}


class CallError(GenLayerError):  # type: ignore[misc]
    """A JSON-RPC error. If a contract failed, this has the receipt and says how."""

    def __init__(self, method: str, code: object, message: object, data: object) -> None:
        receipt = data.get("receipt") if isinstance(data, dict) else None
        self.receipt: Receipt | None = receipt if isinstance(receipt, dict) else None
        if self.receipt is not None:
            message = f"{message}: {describe_failure(self.receipt)}"
        elif isinstance(data, str):
            message = f"{message}: {data}"
        super().__init__(shorten(redact(f"{method} failed (code={code}): {message}"), _MOST_WORDS))


def raised(kind: type[ChainjigError], message: str) -> ChainjigError:
    """Make an error for the test.

    A network's refusal is also one of genlayer-py's errors, and any other must be named by a test
    that expects it.
    """
    error: ChainjigError = _REFUSALS.get(kind, kind)(message)
    # `analyze` counts unusable answers, and on a real network they fail the transaction too.
    if kind not in _REFUSALS and kind is not errors.UnusableAnswerError:
        current_run().must_be_named(error)
    return error


class Provider(GenLayerProvider):  # type: ignore[misc]
    """The carrier of a client's JSON-RPC calls. genlayer-py uses `make_request`."""

    def make_request(self, method: str, params: object) -> dict[str, object]:
        """Call a method, and give its result in a JSON-RPC reply. An error is raised."""
        return {"jsonrpc": "2.0", "id": 1, "result": self.result_of(method, params)}

    def call(self, method: str, *params: object) -> Any:
        """Call a JSON-RPC method with these parameters, and give its result."""
        return self.result_of(method, params)

    @abstractmethod
    def result_of(self, method: str, params: object) -> object:
        """Send a method with its list or dict of parameters, and give the result or raise."""


class EmbeddedProvider(Provider):
    """A provider that calls the embedded network in this process."""

    def __init__(self, studio: Studio) -> None:
        super().__init__("embedded")
        self._studio = studio

    def result_of(self, method: str, params: object) -> object:
        """Run a method on the embedded network. A JSON-RPC error raises CallError."""
        # Both ways go through JSON, so that nothing works here which a URL would not carry.
        sent = json.loads(_encoded(method, params))
        try:
            return json.loads(json.dumps(self._studio.call(method, sent)))
        except RpcError as error:
            data = json.loads(json.dumps(error.data))
            failure: Exception = CallError(method, error.code, error.message, data)
        except ChainjigError as error:
            failure = raised(type(error), str(error))
            setattr(failure, TRAIL, error.__traceback__)
        raise failure


def _encoded(method: str, value: object) -> str:
    try:
        return json.dumps(value, allow_nan=False)
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(f"The parameters of {method} cannot be sent as JSON: {error}.") from None


class HttpProvider(Provider):
    """A provider for a network at a URL.

    Unlike genlayer-py's own, it has a timeout, follows no redirect and never shows its URL.
    """

    def __init__(self, url: str, network: str) -> None:
        super().__init__(Url(url))
        self._network = f"The network {network} at {endpoint(url)}"
        self.rpc = RpcClient(url, {"User-Agent": "genlayer-py"})

    def result_of(self, method: str, params: object) -> object:
        """Post a method to the network. An error from `chainjig studio` keeps its class."""
        reply = self._request(method, params)
        error = reply.get("error")
        if not error:
            return reply["result"]
        error = error if isinstance(error, dict) else {"message": error}
        data = error.get("data")
        name = str(data.get("chainjig_error")) if isinstance(data, dict) else ""
        kind = getattr(errors, name, None) or getattr(core_errors, name, None)
        if isinstance(kind, type) and issubclass(kind, ChainjigError):
            raise raised(kind, shorten(redact(str(error.get("message"))), _MOST_WORDS))
        raise CallError(method, error.get("code"), error.get("message"), data)

    def _request(self, method: str, params: object) -> dict[str, object]:
        _encoded(method, params)
        try:
            return self.rpc.request(method, params, seconds=_SECONDS, connect_seconds=10)
        except NoAnswerError as error:
            problem = f"{self._network} {error}."
            if not error.was_reached and is_loopback(self.url):
                problem += " Start it, with `chainjig studio` for one, or use --network embedded."
        raise raised(NetworkError, problem)
