"""The URLs that a node refuses to fetch, mocked or not.

Rules: genvm v0.1.8, executor/modules/implementation/scripting/lib-web.lua.
"""

from urllib.parse import urlsplit

_LOOPBACK = ("localhost", "127.0.0.1", "::1")


def refusal(url: str) -> str | None:
    """The cause that the node reports, if it has one."""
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
    if port not in (None, 80, 443) and parts.hostname not in _LOOPBACK:
        return "PORT_FORBIDDEN"
    return None
