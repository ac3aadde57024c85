"""A small blocking client, for reading a node's metadata and state."""

import contextlib
import itertools
from typing import Self, TypeGuard

from chainjig.core.errors import shown
from chainjig.core.net import NoAnswerError, RpcClient, checked_url, origin, outside_words
from chainjig.core.threads import check_stop
from chainjig.substrate.errors import NodeError
from chainjig.substrate.scale.wire import to_hex
from chainjig.substrate.state.blocks import Block
from chainjig.wasm.signals import interrupts_allowed

#: A node has this long for its first answer, and longer for later ones, which can be large.
FIRST_SECONDS, LATER_SECONDS = 5.0, 30.0
# A message shows the start of a value. Keys are hidden before it is cut, so that none is halved.
_LONGEST_SEARCHED = 100_000


class RefusedError(NodeError):
    """A node answered with an error."""


def is_url(source: object) -> TypeGuard[str]:
    return isinstance(source, str) and "://" in source


class Client:
    """A node's JSON-RPC methods, with answers that are checked and errors that hold no key."""

    def __init__(self, url: str) -> None:
        self._rpc = RpcClient(url)
        #: The URL without its user, path and query, in any of which providers put their keys.
        self.name = origin(checked_url(url, "A node's URL", ("ws", "wss", "http", "https")))
        self._seconds = FIRST_SECONDS

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        """Drops the connection. The next request makes a new one."""
        self._rpc.close()
        self._seconds = FIRST_SECONDS

    def request(self, method: str, *params: object) -> object:
        check_stop()
        try:
            # A fork asks from inside a runtime call, which otherwise holds Ctrl-C back.
            with interrupts_allowed():
                reply = self._rpc.request(method, params, seconds=self._seconds)
        except NoAnswerError as problem:
            self._seconds = FIRST_SECONDS
            raise NodeError(
                f"Asked for {method}, the node at {self.name} {problem}. "
                "Check the URL, and that the node is running."
            ) from None
        self._seconds = LATER_SECONDS
        if refusal := reply.get("error"):
            parts = refusal.values() if isinstance(refusal, dict) else [refusal]
            words = (p if isinstance(p, str) else shown(p, _LONGEST_SEARCHED) for p in parts)
            said = outside_words(" ".join(words))
            raise RefusedError(f"The node at {self.name} refused {method}: {said}")
        return reply["result"]

    def data(self, method: str, *params: object) -> bytes | None:
        """Calls a method that answers with hex or null."""
        result = self.request(method, *params)
        return None if result is None else self._unhex(result, method)

    def hash(self, method: str, *params: object) -> str:
        """Calls a method that must answer with a block's hash."""
        result = self.request(method, *params)
        if len(found := self._unhex(result, method)) != 32:
            raise self.nonsense(method, result)
        return to_hex(found)

    def keys(self, method: str, *params: object) -> list[bytes]:
        """Calls a method that lists storage keys in order."""
        found = self.request(method, *params)
        if isinstance(found, list):
            keys = [self._unhex(text, method) for text in found]
            if all(first < second for first, second in itertools.pairwise(keys)):
                return keys
        raise self.nonsense(method, found)

    def block(self, block_hash: str) -> Block | None:
        """Fetches a block, and checks that it has that hash."""
        if (found := self.request("chain_getBlock", block_hash)) is None:
            return None
        with contextlib.suppress(LookupError, TypeError, ValueError, OverflowError):
            if (block := Block.from_json(found)).hash == block_hash.lower():
                return block
        raise self.nonsense("chain_getBlock", found)

    def runtime_call(self, name: str, data: bytes, block: str | None) -> bytes | None:
        """Calls the node's runtime. The result is None if that has no such API."""
        try:
            return self.data("state_call", name, to_hex(data), block)
        except RefusedError as error:
            if "not found" in str(error).lower():
                return None
            raise

    def nonsense(self, method: str, result: object) -> NodeError:
        said = outside_words(shown(result, _LONGEST_SEARCHED), 80)
        return NodeError(f"The node at {self.name} answered {method} with {said}, unlike a node.")

    def _unhex(self, text: object, method: str) -> bytes:
        if isinstance(text, str) and text.startswith("0x"):
            with contextlib.suppress(ValueError):
                return bytes.fromhex(text[2:])
        raise self.nonsense(method, text)
