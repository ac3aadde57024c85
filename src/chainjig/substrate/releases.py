"""Subtensor's published runtimes, such as `subtensor@466`: fetched once, checked and cached."""

import hashlib
import json
import os
import re

from chainjig.core.cache import cached, digest
from chainjig.core.errors import ChainjigError, InputError, shown
from chainjig.core.net import checked_url, failure_cause, http_session, origin, unlogged
from chainjig.core.progress import waiting
from chainjig.core.secrets import keep_url_secret

_PREFIX = "subtensor@"
_RELEASES = "https://github.com/RaoFoundation/subtensor/releases/download"
_MIRROR = "CHAINJIG_SUBTENSOR_RELEASES"
_MAX_SIZE = 50 * 2**20
_SECONDS_OF_SILENCE = 30


def is_release(source: object) -> bool:
    """Tell whether a source names a release, rightly or not."""
    return isinstance(source, str) and source.startswith(_PREFIX) and not source.endswith(".wasm")


def release_code(source: str) -> bytes:
    """Give a release's runtime."""
    if not (found := re.fullmatch(rf"{_PREFIX}v?([1-9][0-9]{{0,8}})", source)):
        raise InputError(
            f"A release is named by its spec version, as in subtensor@466; not {shown(source)}."
        )
    base = checked_url(os.environ.get(_MIRROR) or _RELEASES, _MIRROR).rstrip("/")
    keep_url_secret(base)
    # A mirror brings its own digests, so its files never stand for the official ones.
    entry = f"substrate/subtensor-{found[1]}-{digest(base)[:8]}"
    return cached(entry, lambda: _download(source, f"{base}/v{found[1]}"))


def _download(source: str, folder: str) -> bytes:
    with waiting(f"Downloading {source}"):
        report = _asset(source, folder, "subtensor-digest.json")
        try:
            expected = json.loads(report)["sha256"].removeprefix("0x").lower()
        except (ValueError, LookupError, TypeError, AttributeError):
            raise ChainjigError(
                f"The digest of {source} at {origin(folder)} gives no SHA-256, so its runtime "
                "cannot be checked. `chainjig substrate pull URL` saves a node's runtime."
            ) from None
        code = _asset(source, folder, "subtensor.wasm")
    if hashlib.sha256(code).hexdigest() != expected:
        raise ChainjigError(
            f"The runtime of {source} from {origin(folder)} does not have the SHA-256 in its "
            "release's digest, so it was not used. Try again, and check any proxy on the way."
        )
    return code


def _asset(source: str, folder: str, name: str) -> bytes:
    import requests

    content = bytearray()
    try:
        with (
            unlogged(),
            http_session(folder) as session,
            session.get(f"{folder}/{name}", timeout=_SECONDS_OF_SILENCE, stream=True) as response,
        ):
            if response.status_code == requests.codes.not_found:
                raise InputError(
                    f"{origin(folder)} has no {name} for {source}. Name a spec version whose "
                    "release has that file, or use `chainjig substrate pull URL`."
                )
            if response.ok:
                for chunk in response.iter_content(2**16):
                    content += chunk
                    if len(content) > _MAX_SIZE:
                        raise ChainjigError(f"The {name} of {source} has more than 50 MiB.")
                return bytes(content)
            cause = f"HTTP status {response.status_code}"
    except requests.RequestException as error:
        cause = failure_cause(error)
    raise ChainjigError(
        f"{source} is not in the cache, and {origin(folder)} did not give it ({cause}): run "
        "`chainjig fetch` when you are online."
    )
