"""Tokens that a server hands out, as in OAuth.

The contract gets a stand-in, which a live request trades back. A token thus reaches no recording
or message, and the contract sees the same when it is recorded and when it is replayed.
"""

import hashlib
import re
from urllib.parse import quote

from chainjig.core.errors import InputError
from chainjig.genlayer.sdk.wire import WebRequest

_GRANT = re.compile(
    rb'"(?:access|refresh|id|auth|session)[-_]?token"\s*:\s*"([^"\\]{8,})"', re.IGNORECASE
)
_STAND_IN = re.compile(rb"hidden-token-[0-9a-f]{12}")
#: By stand-in.
_TOKENS: dict[bytes, bytes] = {}


def without_grants(request: WebRequest, body: bytes) -> bytes:
    """Also without the earlier ones, which a server may echo."""
    own = b" ".join([request.url.encode(), *request.headers.values(), request.body or b""])
    for token in _GRANT.findall(body):
        if token not in own:
            _TOKENS[b"hidden-token-" + hashlib.sha256(token).hexdigest()[:12].encode()] = token
    for stand_in, token in _TOKENS.items():
        body = body.replace(token, stand_in)
    return body


def with_grants(request: WebRequest) -> WebRequest:
    url = _STAND_IN.sub(lambda found: quote(_token(found), safe="").encode(), request.url.encode())
    return request._replace(
        url=url.decode(),
        headers={name: _STAND_IN.sub(_token, value) for name, value in request.headers.items()},
        body=request.body and _STAND_IN.sub(_token, request.body),
    )


def _token(found: re.Match[bytes]) -> bytes:
    if found[0] not in _TOKENS:
        raise InputError(
            f"A live request needs the token behind {found[0].decode()}, which an earlier run got "
            "and did not save. Delete the recordings that have this text, and record again."
        )
    return _TOKENS[found[0]]
