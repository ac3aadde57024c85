"""What every outgoing request shares."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any
from urllib.parse import urlsplit

from chainjig.core.errors import InputError
from chainjig.core.net import is_loopback

_HTTP_LIBRARIES = ("httpcore", "httpx", "openai", "urllib3")
_is_ours = ContextVar("is_ours", default=False)


@contextmanager
def unlogged() -> Iterator[None]:
    """These libraries log whole URLs and headers, and pytest shows a failing test's log."""
    for name, logger in list(logging.root.manager.loggerDict.items()):
        if name.startswith(_HTTP_LIBRARIES) and isinstance(logger, logging.Logger):
            logger.addFilter(_is_not_ours)
    token = _is_ours.set(True)
    try:
        yield
    finally:
        _is_ours.reset(token)


def _is_not_ours(record: logging.LogRecord) -> bool:
    return not _is_ours.get()


def checked_url(url: object, role: str) -> str:
    """The message leaves the value out, as it may hold a key."""
    try:
        parts = urlsplit(url) if isinstance(url, str) else None
        if parts and parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return str(url)
    except ValueError:
        pass
    raise InputError(f"{role} must be a URL that starts with http:// or https:// and a host.")


def http_session(url: str) -> Any:
    import requests

    session = requests.Session()
    # A proxy cannot reach this machine's loopback, and has no business seeing its traffic.
    session.trust_env = not is_loopback(url)
    if "@" not in urlsplit(url).netloc:
        # Otherwise requests adds this user's login from `.netrc`.
        session.auth = lambda request: request
    return session


def failure_cause(error: BaseException) -> str:
    """A library's message repeats the whole URL. The error beneath it has only the cause."""
    link: BaseException | None = error
    cause = type(error).__name__
    while link is not None:
        if isinstance(link, TimeoutError):
            return "timed out"
        if isinstance(link, OSError) and isinstance(link.strerror, str):
            cause = link.strerror
        link = link.__cause__ or link.__context__
    return cause
