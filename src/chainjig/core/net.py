"""What every outgoing request shares: no proxy for loopback, and no key in a message or a log."""

import ipaddress
import itertools
import json
import logging
import re
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from chainjig.core.errors import InputError, printable, shorten
from chainjig.core.secrets import hide, keep_url_secret
from chainjig.core.threads import stoppable

if TYPE_CHECKING:
    import requests
    from websockets.sync.connection import Connection

HTTP = "http", "https"
_LIBRARIES = "httpcore", "httpx", "openai", "urllib3"
_MAX_REPLY_SIZE = 2**28
_is_ours = ContextVar("is_ours", default=False)


class Url(str):
    """A service's URL, whose keys are hidden in reports. A traceback shows only its endpoint."""

    def __new__(cls, url: str) -> "Url":
        keep_url_secret(url)
        return super().__new__(cls, url)

    def __repr__(self) -> str:
        return repr(endpoint(self))


def is_loopback(url: str) -> bool:
    """Whether a URL stays on this machine."""
    try:
        host = urlsplit(url).hostname or ""
        return f".{host}".endswith(".localhost") or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def checked_url(url: object, role: str, schemes: tuple[str, ...] = HTTP) -> str:
    """Raise InputError unless it is a URL. The message leaves it out, as it may hold a key."""
    try:
        parts = urlsplit(url) if isinstance(url, str) else None
        if parts and parts.scheme in schemes and parts.hostname and parts.port != 0:
            return str(url)
    except ValueError:
        pass
    starts = " or ".join(f"{scheme}://" for scheme in schemes)
    raise InputError(f"{role} must be a URL that starts with {starts} and a host.")


def origin(url: str) -> str:
    """A URL's scheme, host and port."""
    parts = urlsplit(url)
    return printable(f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}")


def endpoint(url: str) -> str:
    """A service's URL for a message. Hosted ones put the key anywhere after the host."""
    try:
        path = urlsplit(url).path
    except ValueError:
        return "<a malformed URL>"
    return origin(url) + (path if re.fullmatch(r"(/(api|rpc|v\d))*/?", path) else "/...")


def outside_words(text: str, limit: int = 300) -> str:
    """What a service said, for a message: with no key, no terminal escapes, and not too long."""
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
    import requests

    session = requests.Session()
    # A proxy cannot reach this machine's loopback, and has no business seeing its traffic.
    session.trust_env = not is_loopback(url)
    if "@" not in urlsplit(url).netloc:
        # Otherwise requests adds this user's login from `.netrc`.
        session.auth = lambda request: request
    return session


def failure_cause(error: BaseException) -> str:
    """Why a request failed. A library's own message repeats the whole URL."""
    link: BaseException | None = error
    cause = type(error).__name__
    while link is not None:
        if isinstance(link, TimeoutError):
            return "timed out"
        if isinstance(link, OSError) and isinstance(link.strerror, str):
            cause = link.strerror
        link = link.__cause__ or link.__context__
    return cause


class NoAnswerError(Exception):
    """A service gave no JSON-RPC answer. The message completes a sentence about the service."""

    def __init__(self, problem: str, *, was_reached: bool = True) -> None:
        super().__init__(problem)
        self.was_reached = was_reached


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
        self._session = self._websocket = None
        self._open.close()

    def request(
        self, method: str, params: object, *, seconds: float, connect_seconds: float | None = None
    ) -> dict[str, Any]:
        """The whole reply, which has a "result" or an "error". Raises NoAnswerError."""
        number = next(self._numbers)
        request = {"jsonrpc": "2.0", "id": number, "method": method, "params": params}
        text, waits = json.dumps(request), (connect_seconds or seconds, seconds)
        send = self._over_http if urlsplit(self._url).scheme in HTTP else self._over_websocket
        try:
            status, content = stoppable(lambda: send(text, waits))
            return _reply(content, status, number)
        except BaseException as error:
            # A late answer must not be taken for the next request's.
            self.close()
            if not isinstance(error, Exception):
                raise
            failure = _described(error, seconds)
        # It is raised out here so that no report shows the library's frames, which hold the URL.
        raise failure

    def _over_http(self, text: str, waits: tuple[float, float]) -> tuple[int | None, bytes]:
        with self._lock:
            session = self._session or self._open.enter_context(http_session(self._url))
            self._session = session
        with unlogged():
            response = session.post(
                self._url, text, headers=self._headers, timeout=waits, allow_redirects=False
            )
        return response.status_code, response.content

    def _over_websocket(self, text: str, waits: tuple[float, float]) -> tuple[int | None, bytes]:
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
            return None, websocket.recv(waits[1], decode=False)


def _reply(content: bytes, status: int | None, number: int) -> dict[str, Any]:
    try:
        reply = json.loads(content)
    except (ValueError, RecursionError):
        reply = None
    if isinstance(reply, dict) and (
        reply.get("error") or ("result" in reply and reply.get("id") == number)
    ):
        return reply
    what = "something other than JSON-RPC" if status in (None, 200) else f"HTTP status {status}"
    words = outside_words(" ".join(content[:100_000].decode(errors="replace").split()), 200)
    raise NoAnswerError(f"answered with {what}: {words}" if words else f"answered with {what}")


def _described(error: Exception, seconds: float) -> NoAnswerError:
    if isinstance(error, NoAnswerError):
        return error
    if status := getattr(getattr(error, "response", None), "status_code", None):
        return NoAnswerError(f"answered with HTTP status {status}")
    cause = failure_cause(error)
    if cause == "timed out" and "Connect" not in type(error).__name__:
        return NoAnswerError(f"was silent for {seconds:g} seconds")
    return NoAnswerError(f"could not be reached ({cause})", was_reached=False)
