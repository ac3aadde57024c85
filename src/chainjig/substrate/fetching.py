"""Asks a runtime, here or behind a node, for its metadata."""

from collections.abc import Callable

from chainjig.core.errors import InputError
from chainjig.substrate.scale.wire import Reader

#: Takes a runtime API's name and arguments, and gives None if there is no such API.
RuntimeCall = Callable[[str, bytes], bytes | None]

# 15 has all that we use, and more clients read it than 16.
_PREFERRED = (15, 16)


def best_metadata(call: RuntimeCall, oldest: Callable[[], bytes | None]) -> bytes:
    """`oldest` gives the version that every runtime has."""
    for version in _PREFERRED:
        reader = Reader(
            call("Metadata_metadata_at_version", version.to_bytes(4, "little")) or b"\0"
        )
        if found := reader.maybe(reader.sized):
            return found
    if found := oldest():
        return found
    raise InputError("it gives no metadata")
