"""A small blocking client, for reading a node's metadata and state."""

import contextlib
import itertools
import json
import threading
from typing import Any, Self
from urllib.parse import urlsplit

from chainjig.core.errors import InputError, shorten
from chainjig.substrate.errors import NodeError
from chainjig.substrate.state.blocks import block_from_json

#: A node has this long for its first answer, and longer for later ones, which can be large.
FIRST_SECONDS, LATER_SECONDS = 5.0, 30.0
_MAX_REPLY_SIZE = 2**28
_LOOPBACK = ("127.0.0.1", "localhost", "::1")


class RefusedError(NodeError):
    """A node answered with an error."""


def is_url(source: object) -> bool:
    return isinstance(source, str) and "://" in source


class Client:
    """It connects when it is first asked for something, and again after a failure."""

    def __init__(self, url: str) -> None:
        try:
            parts = urlsplit(url)
            is_usable = parts.scheme in ("ws", "wss", "http", "https") and parts.hostname
            port = f":{parts.port}" if parts.port else ""
        except ValueError:
            is_usable = False
        if not is_usable:
            raise InputError("A node's URL is like ws://127.0.0.1:9944, or has wss, http or https.")
        #: Without the user, path and query, in any of which providers put their keys.
        self.name = f"{parts.scheme}://{parts.hostname}{port}"
        self._url, self._is_local = url, parts.hostname in _LOOPBACK
        self._connection: Any = None
        self._seconds = FIRST_SECONDS
        self._numbers, self._lock = itertools.count(1), threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        if self._connection is not None:
            self._connection.close()
        self._connection, self._seconds = None, FIRST_SECONDS

    def request(self, method: str, *params: Any) -> Any:
        number = next(self._numbers)
        request = {"jsonrpc": "2.0", "id": number, "method": method, "params": params}
        with self._lock:
            try:
                send = self._over_websocket if self._url.startswith("ws") else self._over_http
                reply = json.loads(send(json.dumps(request)))
                if not isinstance(reply, dict) or not (
                    "error" in reply or ("result" in reply and reply.get("id") == number)
                ):
                    raise ValueError
            except BaseException as error:
                cause = self._describe(error)
                self.close()
                if not isinstance(error, Exception):
                    raise
                raise NodeError(
                    f"Asked for {method}, the node at {self.name} {cause}. "
                    "Check the URL, and that the node is running."
                ) from None
            self._seconds = LATER_SECONDS
        if refusal := reply.get("error"):
            words = refusal.values() if isinstance(refusal, dict) else [refusal]
            said = shorten(" ".join(map(str, words)), 300)
            raise RefusedError(f"The node at {self.name} refused {method}: {said}")
        return reply.get("result")

    def data(self, method: str, *params: Any) -> bytes | None:
        """For the methods that answer with hex or null."""
        result = self.request(method, *params)
        return None if result is None else self.unhex(result, method)

    def keys(self, method: str, *params: Any) -> list[bytes]:
        """For the methods that list storage keys, in order."""
        found = self.request(method, *params)
        keys = [
            self.unhex(text, method) for text in (found if isinstance(found, list) else [found])
        ]
        if not isinstance(found, list) or any(a >= b for a, b in itertools.pairwise(keys)):
            raise self.nonsense(method, found)
        return keys

    def block(self, block_hash: str) -> Any:
        """As `chain_getBlock` gives it, once it is known to have that hash."""
        found = self.request("chain_getBlock", block_hash)
        with contextlib.suppress(LookupError, TypeError, ValueError, AttributeError):
            if found is None or block_from_json(found).hash == block_hash.lower():
                return found
        raise self.nonsense("chain_getBlock", found)

    def unhex(self, text: Any, method: str) -> bytes:
        try:
            if text.startswith("0x"):
                return bytes.fromhex(text[2:])
        except (ValueError, AttributeError):
            pass
        raise self.nonsense(method, text)

    def nonsense(self, method: str, result: Any) -> NodeError:
        shown = shorten(repr(result), 80)
        return NodeError(f"The node at {self.name} answered {method} with {shown}, unlike a node.")

    def runtime_call(self, name: str, data: bytes, block: str | None) -> bytes | None:
        """None if the runtime has no such API."""
        try:
            return self.data("state_call", name, f"0x{data.hex()}", block)
        except RefusedError as error:
            if "not found" in str(error).lower():
                return None
            raise

    def _over_websocket(self, request: str) -> str | bytes:
        from websockets.sync.client import connect

        if self._connection is None:
            self._connection = connect(
                self._url,
                open_timeout=self._seconds,
                close_timeout=0.2,
                max_size=_MAX_REPLY_SIZE,
                proxy=None if self._is_local else True,
                compression=None if self._is_local else "deflate",
            )
        self._connection.send(request)
        return self._connection.recv(self._seconds)  # type: ignore[no-any-return]

    def _over_http(self, request: str) -> bytes:
        import requests

        if self._connection is None:
            self._connection = requests.Session()
            self._connection.trust_env = not self._is_local
        headers = {"Content-Type": "application/json"}
        response = self._connection.post(
            self._url, request, headers=headers, timeout=self._seconds, allow_redirects=False
        )
        response.raise_for_status()
        return response.content  # type: ignore[no-any-return]

    def _describe(self, error: BaseException) -> str:
        """The libraries' own words can hold the whole URL."""
        status = getattr(getattr(error, "response", None), "status_code", None)
        if status:
            return f"answered with HTTP status {status}"
        if "Timeout" in type(error).__name__:
            return f"was silent for {self._seconds:g} seconds"
        if isinstance(error, ValueError | RecursionError):
            return "answered with something other than JSON-RPC"
        return f"could not be reached ({getattr(error, 'strerror', None) or type(error).__name__})"
