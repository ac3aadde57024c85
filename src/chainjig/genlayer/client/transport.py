"""Carries genlayer-py's calls: to a URL, or to the embedded network in this process."""

import base64
import json
import re
from typing import TYPE_CHECKING, Any

import requests
from genlayer_py.exceptions import GenLayerError
from genlayer_py.provider import GenLayerProvider

from chainjig.core import errors as core_errors
from chainjig.core.errors import ChainjigError, InputError, shorten
from chainjig.core.net import is_loopback
from chainjig.genlayer import errors
from chainjig.genlayer.answers.http import failure_cause, http_session, unlogged
from chainjig.genlayer.answers.redaction import endpoint, redact
from chainjig.genlayer.errors import NetworkError
from chainjig.genlayer.notices import notice_fault
from chainjig.server.jsonrpc import RpcError

if TYPE_CHECKING:
    from chainjig.genlayer.studio.rpc import Studio

#: The attribute in which an error of the embedded network keeps the contract's lines.
TRAIL = "__trail__"
#: Seconds to connect, and for an answer. A read may wait for an LLM.
_TIMEOUT = 10, 600
#: Refusals that a real network makes too, so a test may expect genlayer-py's error for them.
_REFUSALS: dict[type[ChainjigError], Any] = {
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

    def __init__(self, method: str, code: Any, message: Any, data: Any) -> None:
        self.receipt = data.get("receipt") if isinstance(data, dict) else None
        if isinstance(self.receipt, dict):
            message = f"{message}: {describe_failure(self.receipt)}"
        elif isinstance(data, str):
            message = f"{message}: {data}"
        super().__init__(redact(f"{method} failed (code={code}): {message}"))


def describe_failure(receipt: dict[str, Any]) -> str:
    reported = base64.b64decode(receipt.get("result") or "")[1:].decode(errors="replace")
    stderr = (receipt.get("genvm_result") or {}).get("stderr") or ""
    return f"{reported}\n{stderr}".strip()


def raised(kind: type[ChainjigError], message: str) -> ChainjigError:
    error: ChainjigError = _REFUSALS.get(kind, kind)(message)
    # `analyze` counts unusable answers, and on a real network they fail the transaction too.
    if kind not in _REFUSALS and kind is not errors.UnusableAnswerError:
        notice_fault(error)
    return error


class EmbeddedProvider(GenLayerProvider):  # type: ignore[misc]
    def __init__(self, studio: "Studio") -> None:
        super().__init__("embedded")
        self._studio = studio

    def make_request(self, method: str, params: Any) -> dict[str, Any]:
        # Through JSON both ways, so that nothing works here which a URL would not carry.
        sent = json.loads(_encoded(method, params))
        try:
            return {"jsonrpc": "2.0", "id": 1, "result": _copy(self._studio.call(method, sent))}
        except RpcError as error:
            failure: Exception = CallError(method, error.code, error.message, _copy(error.data))
        except ChainjigError as error:
            failure = raised(type(error), str(error))
            setattr(failure, TRAIL, error.__traceback__)
        raise failure


def _copy(value: Any) -> Any:
    return json.loads(json.dumps(value))


def _encoded(method: str, value: Any) -> str:
    try:
        return json.dumps(value, allow_nan=False)
    except (TypeError, ValueError) as error:
        raise InputError(f"The parameters of {method} cannot be sent as JSON: {error}.") from None


class HttpProvider(GenLayerProvider):  # type: ignore[misc]
    """Unlike genlayer-py's own, it has a timeout, follows no redirect and never shows its URL."""

    def __init__(self, url: str, network: str) -> None:
        super().__init__(url)
        self._network = f"The network {network} at {endpoint(url)}"
        self.http = http_session(url)

    def make_request(self, method: str, params: Any) -> dict[str, Any]:
        reply = self._post(method, params)
        error = reply.get("error")
        if not error:
            return reply
        error = error if isinstance(error, dict) else {"message": error}
        data = error.get("data")
        name = str(data.get("chainjig_error")) if isinstance(data, dict) else ""
        kind = getattr(errors, name, None) or getattr(core_errors, name, None)
        if isinstance(kind, type) and issubclass(kind, ChainjigError):
            raise raised(kind, redact(str(error.get("message"))))
        raise CallError(method, error.get("code"), error.get("message"), data)

    def _post(self, method: str, params: Any) -> dict[str, Any]:
        body = _encoded(method, {"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
        headers = {"Content-Type": "application/json", "User-Agent": "genlayer-py"}
        try:
            with unlogged():
                response = self.http.post(
                    self.url, data=body, headers=headers, timeout=_TIMEOUT, allow_redirects=False
                )
        except requests.RequestException as error:
            problem = f"cannot be reached ({failure_cause(error)})."
            if is_loopback(self.url):
                problem += " Start it, with `chainjig studio` for one, or use --network embedded."
        else:
            try:
                reply = json.loads(response.content)
            except ValueError:
                reply = None
            if isinstance(reply, dict) and ("result" in reply or reply.get("error")):
                return reply
            text = shorten(redact(re.sub(r"\s+", " ", response.text[:2000])), 200)
            problem = (
                f"gave no JSON-RPC answer to {method}, but status {response.status_code}: {text}"
            )
        # Out here, so that no report shows the library's frames, whose arguments hold the URL.
        raise raised(NetworkError, f"{self._network} {problem}")
