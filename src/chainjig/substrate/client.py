"""A small blocking client, for reading a node's metadata and state."""

import contextlib
import itertools
import re
import time
from collections.abc import Mapping, Sequence
from typing import Self, TypeGuard

from chainjig.core.errors import shown
from chainjig.core.net import (
    NoAnswerError,
    RpcCall,
    RpcClient,
    checked_url,
    is_loopback,
    origin,
    outside_words,
)
from chainjig.core.progress import tell
from chainjig.core.threads import check_stop, stoppable
from chainjig.substrate.errors import NodeError
from chainjig.substrate.scale.wire import from_hex, to_hex
from chainjig.substrate.state.blocks import Block
from chainjig.wasm.signals import interrupts_allowed

#: A node has this long for its first answer, for later ones, and for a runtime's megabytes.
FIRST_SECONDS, LATER_SECONDS, LARGE_SECONDS = 5.0, 30.0, 180.0
#: The seconds before each new try. They outlast a node's rate limit, which counts by the minute.
PAUSES: tuple[float, ...] = (0, 0.25, 0.5, 1, 2, 4, 8, 16, 32)
#: A request is not tried again after this long, which ends the wait for a silent node.
_PATIENCE_SECONDS = 75.0
_BUSY_STATUSES = (429, 502, 503, 504)
_TOO_LARGE_STATUS = 413
#: The codes for polkadot-sdk's rate limit, and jsonrpsee's new and old ones for a busy server.
_BUSY_CODES = (-32999, -32009, -32604, *_BUSY_STATUSES)
_BUSY_WORDS = r"(?i)rate.?limit|too many requests|try again"
_MOST_CALLS_AT_ONCE, _MOST_KEYS_AT_ONCE = 100, 500
# A message shows the start of a value. Keys are hidden before it is cut, so that none is halved.
_LONGEST_SEARCHED = 100_000


class RefusedError(NodeError):
    """An error with which a node answered."""


def is_url(source: object) -> TypeGuard[str]:
    """Tell whether a source is a URL, of any scheme."""
    return isinstance(source, str) and "://" in source


class _PassingError(NodeError):
    """A failure of a request that the next try may not meet."""

    def __init__(self, message: str, least_pause: float = 0) -> None:
        super().__init__(message)
        self.least_pause = least_pause


class Client:
    """A reader of a node, with answers that are checked and errors that hold no key.

    A request that meets a rate limit or a lost connection is sent again, unless `retries` is off.
    """

    def __init__(self, url: str, *, retries: bool = True) -> None:
        self._rpc = RpcClient(url)
        #: The URL without its user, path and query, in any of which providers put their keys.
        self.name = origin(checked_url(url, "A node's URL", ("ws", "wss", "http", "https")))
        self._retries, self._is_local = retries, is_loopback(url)
        self._has_answered = False
        # Nothing tells a node's limits but its refusals, each of which lowers one of these.
        self._calls_at_once, self._keys_at_once = _MOST_CALLS_AT_ONCE, _MOST_KEYS_AT_ONCE

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        """Drop the connection. The next request makes a new one."""
        self._rpc.close()

    def request(self, method: str, *params: object, seconds: float | None = None) -> object:
        """Call a method. It raises RefusedError for the node's error, or else NodeError."""
        deadline = time.monotonic() + _PATIENCE_SECONDS
        pauses = iter(PAUSES if self._retries else ())
        while True:
            try:
                return self._request_once(method, params, seconds)
            except _PassingError as error:
                problem, least_pause = str(error), error.least_pause
            pause = next(pauses, None)
            if pause is None or time.monotonic() + max(pause, least_pause) > deadline:
                raise NodeError(problem)
            _wait(max(pause, least_pause), problem)

    def _request_once(self, method: str, params: Sequence[object], seconds: float | None) -> object:
        check_stop()
        seconds = seconds or (LATER_SECONDS if self._has_answered else FIRST_SECONDS)
        try:
            # A fork asks from inside a runtime call, which otherwise holds Ctrl-C back.
            with interrupts_allowed():
                reply = self._rpc.request(
                    method, params, seconds=seconds, connect_seconds=FIRST_SECONDS
                )
        except NoAnswerError as problem:
            raise self._unanswered(method, problem) from None
        self._has_answered = True
        if refusal := reply.get("error"):
            raise self._refused(method, refusal)
        return reply["result"]

    def _unanswered(self, method: str, problem: NoAnswerError) -> NodeError:
        message = f"Asked for {method}, the node at {self.name} {problem}."
        if problem.status in _BUSY_STATUSES:
            return _PassingError(message, problem.retry_after)
        if problem.status == _TOO_LARGE_STATUS:
            return RefusedError(message)
        message += " Check the URL, and that the node is running."
        # A wrong URL, or a node on this machine that has ended, does not mend itself.
        has_ended = self._is_local and problem.was_turned_away
        if self._has_answered and problem.status is None and not has_ended:
            return _PassingError(message)
        return NodeError(message)

    def _refused(self, method: str, refusal: object) -> NodeError:
        parts = refusal.values() if isinstance(refusal, dict) else [refusal]
        words = (p if isinstance(p, str) else shown(p, _LONGEST_SEARCHED) for p in parts)
        said = outside_words(" ".join(words))
        message = f"The node at {self.name} refused {method}: {said}"
        code = refusal.get("code") if isinstance(refusal, dict) else None
        if code in _BUSY_CODES or re.search(_BUSY_WORDS, said):
            return _PassingError(message)
        return RefusedError(message)

    def batch(self, calls: Sequence[RpcCall]) -> list[object]:
        """Make several calls in as few requests as the node allows, and give their results."""
        results: list[object] = []
        while part := calls[len(results) : len(results) + self._calls_at_once]:
            replies = self._replies(part) if len(part) > 1 else [{}]
            if replies is None:
                continue
            for (method, params), reply in zip(part, replies, strict=True):
                # A call that failed is made again alone, which waits or raises as it should.
                is_good = "result" in reply and not reply.get("error")
                results.append(reply["result"] if is_good else self.request(method, *params))
        return results

    def _replies(self, calls: Sequence[RpcCall]) -> Sequence[Mapping[str, object]] | None:
        """Send one batch. If the node does not take it, later ones are smaller."""
        check_stop()
        try:
            with interrupts_allowed():
                replies = self._rpc.batch(calls, seconds=LATER_SECONDS)
        except NoAnswerError:
            self._calls_at_once = 1
            return None
        if replies is None:
            self._calls_at_once = max(len(calls) // 4, 1)
        return replies

    def some_values(self, keys: Sequence[bytes], block: str) -> dict[bytes, bytes | None]:
        """Give the values of the first keys: as many as the node serves at once."""
        while self._keys_at_once > 1:
            part = keys[: self._keys_at_once]
            try:
                found = self.request("state_queryStorageAt", list(map(to_hex, part)), block)
            except RefusedError:
                self._keys_at_once = len(part) // 4
            else:
                return self._changes(found, part)
        part = keys[: self._calls_at_once]
        values = self.batch([("state_getStorage", (to_hex(key), block)) for key in part])
        return {
            key: self._maybe_unhex(value, "state_getStorage")
            for key, value in zip(part, values, strict=True)
        }

    def _changes(self, found: object, keys: Sequence[bytes]) -> dict[bytes, bytes | None]:
        method = "state_queryStorageAt"
        match found:
            case [{"changes": list(pairs)}]:
                with contextlib.suppress(LookupError, TypeError, ValueError):
                    values = {from_hex(key): value for key, value in pairs}
                    return {key: self._maybe_unhex(values[key], method) for key in keys}
        raise self.nonsense(method, found)

    def data(self, method: str, *params: object) -> bytes | None:
        """Call a method that answers with hex or null."""
        return self._maybe_unhex(self.request(method, *params), method)

    def large_data(self, method: str, *params: object) -> bytes | None:
        """Call a method that answers with hex or null, with time for megabytes over a slow link."""
        return self._maybe_unhex(self.request(method, *params, seconds=LARGE_SECONDS), method)

    def hash(self, method: str, *params: object) -> str:
        """Call a method that must answer with a hash."""
        return self.checked_hash(self.request(method, *params), method)

    def checked_hash(self, result: object, method: str) -> str:
        """Give a method's result, which must be a hash."""
        if len(found := self._unhex(result, method)) != 32:
            raise self.nonsense(method, result)
        return to_hex(found)

    def checked_keys(self, page: object, after: bytes = b"") -> list[bytes]:
        """Give a page's storage keys, which must be in order and come after `after`."""
        if isinstance(page, list):
            keys = [self._unhex(text, "state_getKeysPaged") for text in page]
            if all(first < second for first, second in itertools.pairwise([after, *keys])):
                return keys
        raise self.nonsense("state_getKeysPaged", page)

    def block(self, block_hash: str) -> Block | None:
        """Fetch a block, and check that it has that hash."""
        if (found := self.request("chain_getBlock", block_hash)) is None:
            return None
        with contextlib.suppress(LookupError, TypeError, ValueError, OverflowError):
            if (block := Block.from_json(found)).hash == block_hash.lower():
                return block
        raise self.nonsense("chain_getBlock", found)

    def runtime_call(self, name: str, data: bytes, block: str | None) -> bytes | None:
        """Call the node's runtime. The result is None if that has no such API."""
        try:
            return self.data("state_call", name, to_hex(data), block)
        except RefusedError as error:
            if "not found" in str(error).lower():
                return None
            raise

    def nonsense(self, method: str, result: object) -> NodeError:
        """Make the error for a result that no node would give."""
        said = outside_words(shown(result, _LONGEST_SEARCHED), 80)
        return NodeError(f"The node at {self.name} answered {method} with {said}, unlike a node.")

    def _maybe_unhex(self, text: object, method: str) -> bytes | None:
        return None if text is None else self._unhex(text, method)

    def _unhex(self, text: object, method: str) -> bytes:
        if isinstance(text, str) and text.startswith("0x"):
            with contextlib.suppress(ValueError):
                return bytes.fromhex(text[2:])
        raise self.nonsense(method, text)


def _wait(seconds: float, problem: str) -> None:
    if seconds >= 1:
        tell(f"{problem.rstrip('.')}. Trying again in {seconds:g} s.")
    with interrupts_allowed():
        stoppable(lambda: time.sleep(seconds))
