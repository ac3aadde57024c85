"""Where metadata and runtimes come from: a node, a file of one of several kinds, or `sample`."""

import contextlib
import functools
import json
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from chainjig.core.cache import cached
from chainjig.core.errors import InputError, UnsupportedError, place
from chainjig.core.npm import Package
from chainjig.substrate.client import Client, is_url
from chainjig.substrate.errors import CodecError
from chainjig.substrate.fetching import best_metadata
from chainjig.substrate.metadata import Metadata
from chainjig.substrate.runtime.code import COMPRESSED_MAGIC, WASM_MAGIC
from chainjig.substrate.scale.parse import MAGIC
from chainjig.substrate.scale.wire import Reader, from_hex, to_hex
from chainjig.substrate.state.state import CODE

if TYPE_CHECKING:
    from chainjig.substrate.runtime.runtime import Runtime

SourceName = str | os.PathLike[str] | bytes

SAMPLE = "sample"

_SAMPLE_PACKAGE = Package(
    "@substrate/connect-known-chains",
    "1.10.3",
    integrity="sha512-OJEZO1Pagtb6bNE3wCikc2wrmvEU5x7GxFFLqqbz1AJYYxSlrPCGu4N2og5YTExo4IcloNMQYFRkBGue0BKZ4w==",
)
_KINDS = "metadata (binary, hex or a JSON-RPC reply), a runtime, a chain spec or a golden fixture"


@dataclass(frozen=True, eq=False)
class Source:
    #: How messages refer to it.
    name: str
    metadata_data: bytes | None = field(default=None, repr=False)
    code: bytes | None = field(default=None, repr=False)
    spec: dict[str, Any] | None = field(default=None, repr=False)
    golden: dict[str, Any] | None = field(default=None, repr=False)

    @functools.cached_property
    def metadata(self) -> Metadata:
        if self.metadata_data is None:
            runtime = self.runtime
            with naming(self.name):
                return runtime.metadata
        with naming(self.name):
            try:
                return _parsed(self.metadata_data)
            except CodecError as error:
                raise InputError(f"its metadata is damaged or cut short: {error}") from None

    @property
    def runtime(self) -> "Runtime":
        from chainjig.substrate.runtime.runtime import runtime_of

        with naming(self.name):
            if self.code is None:
                raise InputError(
                    "it has metadata, but no runtime to run. "
                    "`chainjig substrate pull URL` saves a node's runtime"
                )
            return runtime_of(self.code)


_parsed = functools.lru_cache(maxsize=8)(Metadata)


@contextlib.contextmanager
def naming(source: str) -> Iterator[None]:
    try:
        yield
    except (InputError, UnsupportedError) as error:
        kind = InputError if isinstance(error, InputError) else UnsupportedError
        raise kind(f"Cannot use {source}: {str(error).rstrip('.')}.") from None


def resolve(source: str, root: Path) -> str:
    """A setting's paths start from the project's folder."""
    return source if source == SAMPLE or is_url(source) else str(root / Path(source).expanduser())


def load_metadata(source: SourceName) -> Metadata:
    return open_source(source).metadata


def open_source(source: SourceName, *, with_code: bool = False) -> Source:
    """`with_code` also fetches a node's runtime, which is megabytes."""
    if isinstance(source, bytes):
        return _from_content("the bytes given", source)
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"A source is a URL, a path or {SAMPLE!r}, not {type(source).__name__}.")
    if source == SAMPLE:
        return _sample()
    if is_url(source):
        with Client(str(source)) as client:
            return from_node(client, client.request("chain_getFinalizedHead"), with_code=with_code)
    path = Path(source).absolute()
    try:
        status = path.stat()
        return _from_file(path, status.st_mtime_ns, status.st_ctime_ns, status.st_size)
    except OSError as error:
        raise InputError(
            f"Cannot read {place(str(path))[:200]}: {error.strerror}. A source is a node's URL, "
            f"{SAMPLE!r}, or a file with {_KINDS}."
        ) from None


def from_node(client: Client, block: str, *, with_code: bool = False) -> Source:
    def call(name: str, data: bytes) -> bytes | None:
        return client.runtime_call(name, data, block)

    name = f"the node at {client.name}"
    with naming(name):
        metadata = best_metadata(call, lambda: client.data("state_getMetadata", block))
    code = client.data("state_getStorage", to_hex(CODE), block) if with_code else None
    return Source(name, metadata, code)


@functools.lru_cache(maxsize=8)
def _from_file(path: Path, *stamp: int) -> Source:
    return _from_content(place(str(path)), path.read_bytes())


@functools.cache
def _sample() -> Source:
    def unpack() -> bytes:
        script = _SAMPLE_PACKAGE.read("dist/esm/specs/rococo_v2_2_asset_hub.js")
        return script.split(b"`")[1]

    return _from_content(
        "the sample", cached(f"substrate/{_SAMPLE_PACKAGE.version}-sample", unpack)
    )


def _from_content(name: str, content: bytes) -> Source:
    with naming(name):
        if binary := _from_binary(name, content):
            return binary
        try:
            # Windows editors and shells add a byte order mark, or write UTF-16.
            text = content.decode(json.detect_encoding(content)).strip()
            document = json.loads(text) if text.startswith(("{", '"')) else text
        except UnicodeDecodeError:
            document = ""
        except (ValueError, RecursionError) as error:
            raise InputError(f"its JSON is damaged or cut short: {error}") from None
        if isinstance(document, dict):
            if "genesis" in document:
                if not isinstance(document.get("properties") or {}, dict):
                    raise InputError("its `properties` are not a JSON object")
                return Source(name, code=_code_in(document["genesis"]), spec=document)
            if isinstance(document.get("metadata"), dict):
                return Source(name, _metadata_in(document["metadata"]), golden=document)
            if "error" in document:
                raise InputError(f"it is a node's error reply, {str(document['error'])[:200]}")
            document = document.get("result")
        if isinstance(document, str) and document[:2].isalnum():
            digits = "".join(document.split()).lower().removeprefix("0x")
            if len(digits) % 2 and digits.startswith(MAGIC.hex()):
                raise InputError("its hex is cut short")
            with contextlib.suppress(CodecError):
                binary = _from_binary(name, from_hex(digits))
        if binary is None:
            raise InputError(f"it is not {_KINDS}" if content.strip() else "it is empty")
        return binary


def _from_binary(name: str, content: bytes) -> Source | None:
    if content.startswith((WASM_MAGIC, COMPRESSED_MAGIC)):
        return Source(name, code=content)
    # A runtime call's answer has a length before it, and may have an Option's byte before that.
    for start in (0, 4, 5, 2, 3):
        if content.startswith(MAGIC, start) and content[start + 4 : start + 5] < b" ":
            if start and Reader(content, start % 2).compact() > len(content) - start:
                raise InputError("its metadata is cut short")
            return Source(name, content[start:])
    return None


def _metadata_in(section: dict[str, Any]) -> bytes | None:
    for key in ("v16_hex", "v15_hex", "v14_hex"):
        if section.get(key) and (found := _from_binary("", from_hex(section[key]))):
            return found.metadata_data
    raise InputError("it looks like a golden fixture, but has no metadata in it")


def _code_in(genesis: Any) -> bytes:
    match genesis:
        case {"raw": {"top": {"0x3a636f6465": code}}}:
            return from_hex(code)
        case {"runtimeGenesis": {"code": code}} | {"runtime": {"system": {"code": code}}}:
            return from_hex(code)
    raise InputError("it is a chain spec with no runtime in its genesis, as light clients use")
