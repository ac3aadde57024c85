"""What every outgoing request shares: no proxy for loopback, and no key in a message or a log."""

import ipaddress
import itertools
import json
import logging
import re
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar
from urllib.parse import urlsplit

from chainjig.core.errors import InputError, printable, shorten
from chainjig.core.secrets import hide, keep_url_secret
from chainjig.core.threads import stoppable

if TYPE_CHECKING:
    import requests
    from websockets.sync.connection import Connection

T = TypeVar("T")
#: A method's name and its parameters.
RpcCall = tuple[str, Sequence[object]]

HTTP = "http", "https"
_LIBRARIES = "httpcore", "httpx", "openai", "urllib3"
_MAX_REPLY_SIZE = 2**28
_is_ours = ContextVar("is_ours", default=False)


class Url(str):
    """A service's URL, whose keys are hidden in reports. A traceback shows only its endpoint."""

    def __new__(cls, url: str) -> "Url":
        """Make the URL, and have the run hide the keys in it."""
        keep_url_secret(url)
        return super().__new__(cls, url)

    def __repr__(self) -> str:
        return repr(endpoint(self))


def is_loopback(url: str) -> bool:
    """Tell whether a URL stays on this machine."""
    try:
        host = urlsplit(url).hostname or ""
        return f".{host}".endswith(".localhost") or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def checked_url(url: object, role: str, schemes: tuple[str, ...] = HTTP) -> str:
    """Give the URL, or raise InputError. The message leaves it out, as it may hold a key."""
    try:
        parts = urlsplit(url) if isinstance(url, str) else None
        if parts and parts.scheme in schemes and parts.hostname and parts.port != 0:
            return str(url)
    except ValueError:
        pass
    starts = " or ".join(f"{scheme}://" for scheme in schemes)
    raise InputError(f"{role} must be a URL that starts with {starts} and a host.")


def origin(url: str) -> str:
    """Give a URL's scheme, host and port."""
    parts = urlsplit(url)
    return printable(f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}")


def endpoint(url: str) -> str:
    """Give a service's URL for a message, without the parts in which hosted ones put a key."""
    try:
        path = urlsplit(url).path
    except ValueError:
        return "<a malformed URL>"
    return origin(url) + (path if re.fullmatch(r"(/(api|rpc|v\d))*/?", path) else "/...")


def outside_words(text: str, limit: int = 300) -> str:
    """Give a service's text for a message: with no key or terminal escape, and not too long."""
    return printable(shorten(hide(text), limit))


@contextmanager
def unlogged() -> Iterator[None]:
    """Keep the HTTP libraries from logging, as they log whole URLs and headers."""
    for name, logger in list(logging.root.manager.loggerDict.items()):
        if name.startswith(_LIBRARIES) and isinstance(logger, logging.Logger):
            logger.addFilter(_is_not_ours)
    token = _is_ours.set(True)
    try:
        yield
    finally:
        _is_ours.reset(token)


def _is_not_ours(record: logging.LogRecord) -> bool:
    return not _is_ours.get()


def http_session(url: str) -> "requests.Session":
    """Give a session for one service.

    It takes no login from `.netrc`, and no proxy for loopback.
    """
    import requests

    session = requests.Session()
    # A proxy cannot reach this machine's loopback, and has no business seeing its traffic.
    session.trust_env = not is_loopback(url)
    if "@" not in urlsplit(url).netloc:
        # Otherwise requests adds this user's login from `.netrc`.
        session.auth = lambda request: request
    return session


def failure_cause(error: BaseException) -> str:
    """Say in a few words why a request failed. A library's own message repeats the whole URL."""
    cause = type(error).__name__
    for link in _causes(error):
        if isinstance(link, TimeoutError):
            return "timed out"
        if isinstance(link, OSError) and isinstance(link.strerror, str):
            cause = link.strerror
    return cause


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__ or error.__context__


class NoAnswerError(Exception):
    """A service gave no JSON-RPC answer. The message completes a sentence about the service."""

    def __init__(
        self,
        problem: str,
        *,
        was_reached: bool = True,
        was_turned_away: bool = False,
        status: int | None = None,
        retry_after: float = 0,
    ) -> None:
        super().__init__(problem)
        self.was_reached = was_reached
        #: Whether nothing listens on the port.
        self.was_turned_away = was_turned_away
        #: The HTTP status, if the service answered with something other than JSON-RPC.
        self.status = status
        #: The seconds for which the service asked to be left alone.
        self.retry_after = retry_after


class _Response(NamedTuple):
    content: bytes
    #: The HTTP status. A WebSocket's message counts as a success.
    status: int = 200
    retry_after: str | None = None

    def json(self) -> object:
        try:
            return json.loads(self.content)
        except (ValueError, RecursionError):
            return None

    def failure(self) -> NoAnswerError:
        what = (
            "something other than JSON-RPC" if self.status == 200 else f"HTTP status {self.status}"
        )
        text = self.content[:100_000].decode(errors="replace")
        words = outside_words(" ".join(text.split()), 200)
        # The header may also hold a date, for which the caller's own pauses will do.
        is_seconds = re.fullmatch("[0-9]{1,9}", self.retry_after or "")
        return NoAnswerError(
            f"answered with {what}: {words}" if words else f"answered with {what}",
            status=self.status,
            retry_after=int(is_seconds[0]) if is_seconds else 0,
        )


class RpcClient:
    """A blocking JSON-RPC client, over HTTP or WebSocket, that any thread may use.

    It connects when it is first asked for something, and again after a failure. It follows no
    redirect over HTTP, and never shows its URL.
    """

    def __init__(self, url: str, headers: Mapping[str, str] | None = None) -> None:
        self._url = Url(url)
        self._headers = {"Content-Type": "application/json", **(headers or {})}
        self._numbers, self._lock = itertools.count(1), threading.Lock()
        self._open = ExitStack()
        self._session: requests.Session | None = None
        self._websocket: Connection | None = None

    def close(self) -> None:
        """Drop the connection. The next request opens another."""
        self._session = self._websocket = None
        self._open.close()

    def request(
        self, method: str, params: object, *, seconds: float, connect_seconds: float | None = None
    ) -> dict[str, Any]:
        """Call a method, and give the reply with its "result" or "error". Raises NoAnswerError."""
        request = self._numbered(method, params)

        def read(response: _Response) -> dict[str, Any]:
            # Each provider words its rate limit in its own way, but all give this status.
            reply = None if response.status == 429 else response.json()
            if isinstance(reply, dict) and (
                reply.get("error") or ("result" in reply and reply.get("id") == request["id"])
            ):
                return reply
            raise response.failure()

        return self._exchange(request, read, min(connect_seconds or seconds, seconds), seconds)

    def batch(self, calls: Sequence[RpcCall], *, seconds: float) -> list[dict[str, Any]] | None:
        """Give the whole reply to each call, or None if the service refuses such a batch.

        A call that the service left out has an empty reply. Raises NoAnswerError.
        """
        requests = [self._numbered(*call) for call in calls]

        def read(response: _Response) -> list[dict[str, Any]] | None:
            replies = response.json()
            if isinstance(replies, dict) and replies.get("error"):
                return None
            if not isinstance(replies, list):
                raise response.failure()
            by_id = {str(reply.get("id")): reply for reply in replies if isinstance(reply, dict)}
            return [by_id.get(str(request["id"]), {}) for request in requests]

        return self._exchange(requests, read, seconds, seconds)

    def _numbered(self, method: str, params: object) -> dict[str, object]:
        return {"jsonrpc": "2.0", "id": next(self._numbers), "method": method, "params": params}

    def _exchange(
        self, message: object, read: Callable[[_Response], T], to_connect: float, seconds: float
    ) -> T:
        text = json.dumps(message)
        send = self._over_http if urlsplit(self._url).scheme in HTTP else self._over_websocket
        try:
            return read(stoppable(lambda: send(text, (to_connect, seconds))))
        except BaseException as error:
            # A late answer must not be taken for the next request's.
            self.close()
            if not isinstance(error, Exception):
                raise
            failure = _described(error, seconds)
        # It is raised out here so that no report shows the library's frames, which hold the URL.
        raise failure

    def _over_http(self, text: str, waits: tuple[float, float]) -> _Response:
        with self._lock:
            session = self._session or self._open.enter_context(http_session(self._url))
            self._session = session
        with unlogged():
            response = session.post(
                self._url, text, headers=self._headers, timeout=waits, allow_redirects=False
            )
        return _Response(
            response.content, response.status_code, response.headers.get("Retry-After")
        )

    def _over_websocket(self, text: str, waits: tuple[float, float]) -> _Response:
        from websockets.sync.client import connect

        with self._lock:
            if (websocket := self._websocket) is None:
                is_local = is_loopback(self._url)
                connecting = connect(
                    self._url,
                    open_timeout=waits[0],
                    close_timeout=0.2,
                    max_size=_MAX_REPLY_SIZE,
                    proxy=None if is_local else True,
                    compression=None if is_local else "deflate",
                    # The library logs the request's path, also from a thread of its own.
                    logger=logging.Logger("unlogged", logging.CRITICAL + 1),
                )
                websocket = self._websocket = self._open.enter_context(connecting)
            websocket.send(text)
            return _Response(websocket.recv(waits[1], decode=False))


def _described(error: Exception, seconds: float) -> NoAnswerError:
    if isinstance(error, NoAnswerError):
        return error
    # An error of either library may carry the response, as when a handshake is refused.
    if (response := getattr(error, "response", None)) is not None:
        retry_after = None
        # websockets raises a LookupError for a header that is absent or repeated.
        with suppress(LookupError):
            retry_after = response.headers["Retry-After"]
        return _Response(b"", response.status_code, retry_after).failure()
    cause = failure_cause(error)
    if cause == "timed out" and "Connect" not in type(error).__name__:
        return NoAnswerError(f"was silent for {seconds:g} seconds")
    was_turned_away = any(isinstance(link, ConnectionRefusedError) for link in _causes(error))
    return NoAnswerError(
        f"could not be reached ({cause})", was_reached=False, was_turned_away=was_turned_away
    )
