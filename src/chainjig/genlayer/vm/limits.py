"""What each kind of VM may not do, and the reason that a contract is given.

Rules: genvm-executor e3e1ffa8, executor/src/wasi/genlayer_sdk.rs; and genvm-manager,
docs/website/src/spec/03-vm/02-meta-properties.rst.
"""

from typing import NamedTuple
from urllib.parse import urlsplit

from chainjig.core.net import is_loopback


class Limits(NamedTuple):
    """What a VM may not do. Each field is the reason for a refusal, or None if there is none."""

    #: The refusal of web and LLM calls, which is None only inside a nondet block.
    no_io: str | None
    #: The refusal of storage writes, which also stops events.
    no_write: str | None = None
    no_send: str | None = None
    no_view: str | None = None
    no_block: str | None = None


WRITE = Limits(no_io="web and LLM calls are legal only inside a nondet block")
READ = WRITE._replace(
    no_write="a view is read-only: it cannot write storage or emit events",
    no_send="a view is read-only: it cannot send messages or value",
)
NONDET = Limits(
    no_io=None,
    no_write="a nondet block cannot write storage or emit events: return the value instead",
    no_send="messages and value cannot be sent inside a nondet block",
    no_view="other contracts cannot be called inside a nondet block",
    no_block="nondet blocks cannot be nested",
)


def sandboxed(outer: Limits, *, write: bool, send: bool) -> Limits:
    """Give a sandbox's limits: those of the VM that starts it, and what it was not granted."""
    return Limits(
        outer.no_io,
        outer.no_write or (None if write else "this sandbox may not write"),
        outer.no_send or (None if send else "this sandbox may not send messages"),
        outer.no_view or "a sandbox cannot call other contracts",
        outer.no_block or "a sandbox cannot start a nondet block",
    )


def url_refusal(url: str) -> str | None:
    """Give the cause for which a node refuses a URL, or None if it would fetch it."""
    try:
        parts = urlsplit(url)
        port = parts.port
    except ValueError:
        return "MALFORMED_URL"
    if parts.scheme and parts.scheme not in ("http", "https"):
        return "SCHEMA_FORBIDDEN"
    if not parts.scheme or not parts.hostname:
        return "MALFORMED_URL"
    # A node's operator can exempt hosts, which a local network does for its own.
    if port not in (None, 80, 443) and not is_loopback(url):
        return "PORT_FORBIDDEN"
    return None
