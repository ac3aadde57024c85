"""Where metadata and runtimes come from: a node, one of several kinds of file, or a name."""

import binascii
import contextlib
import functools
import json
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from chainjig.core.cache import cached
from chainjig.core.errors import InputError, UnsupportedError, place, printable, shown
from chainjig.core.net import Url
from chainjig.core.npm import Package
from chainjig.substrate.client import Client, is_url
from chainjig.substrate.errors import CodecError
from chainjig.substrate.releases import is_release, release_code
from chainjig.substrate.runtime.code import COMPRESSED_MAGIC, WASM_MAGIC, best_metadata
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
# These are white space, and what UTF-16 or a byte order mark adds to ASCII in a Windows shell.
_FILLER = b" \t\r\n\0\xef\xbb\xbf\xfe\xff"


@dataclass(frozen=True, eq=False)
class Source:
    """What a source holds: metadata, a runtime's code, or both."""

    #: The name by which messages refer to it.
    name: str
    metadata_data: bytes | None = field(default=None, repr=False)
    code: bytes | None = field(default=None, repr=False)
    spec: dict[str, object] | None = field(default=None, repr=False)

    @property
    def runtime(self) -> "Runtime":
        """Its compiled runtime. It raises InputError if the source has only metadata."""
        from chainjig.substrate.runtime.runtime import runtime_of

        with naming(self.name):
            if self.code is None:
                raise InputError(
                    "it has metadata, but no runtime to run. "
                    "`chainjig substrate pull URL` saves a node's runtime"
                )
            return runtime_of(self.code)


@contextlib.contextmanager
def naming(source: str) -> Iterator[None]:
    """Put a source's name before the errors that its content causes."""
    try:
        yield
    except (InputError, UnsupportedError) as error:
        kind = InputError if isinstance(error, InputError) else UnsupportedError
        raise kind(printable(f"Cannot use {source}: {str(error).rstrip('.')}.")) from None


def resolve(source: str, root: Path) -> str:
    """Give a setting as a source: a path starts from `root`, and a URL hides its keys."""
    if is_url(source):
        return Url(source)
    return str(root / Path(source).expanduser()) if is_path(source) else source


def is_path(source: str) -> bool:
    """Tell a file's path from a URL, a release and `sample`."""
    return not (source == SAMPLE or is_release(source) or is_url(source))


def open_source(source: SourceName, *, with_code: bool = False) -> Source:
    """Read a source. A node's runtime is megabytes, so it is fetched only `with_code`."""
    if isinstance(source, bytes):
        return _from_content("the bytes given", source)
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"A source is a URL, a path or {SAMPLE!r}, not {type(source).__name__}.")
    if source == SAMPLE:
        return _sample()
    if is_release(source):
        return _release(str(source), release_code(str(source)))
    if is_url(source):
        # A Url hides its keys in a traceback's locals.
        source = Url(source)
        with Client(source) as client:
            return from_node(client, client.hash("chain_getFinalizedHead"), with_code=with_code)
    path = Path(source).absolute()
    try:
        status = path.stat()
        return _from_file(path, status.st_mtime_ns, status.st_ctime_ns, status.st_size)
    except OSError as error:
        raise InputError(
            f"Cannot read {place(str(path))[:200]}: {error.strerror}. A source is a node's URL, "
            f"{SAMPLE!r}, a release such as 'subtensor@466', or a file with {_KINDS}."
        ) from None


def from_node(client: Client, block: str, *, with_code: bool = False) -> Source:
    """Read a node's metadata at a block's hash, and its runtime too `with_code`."""

    def call(name: str, data: bytes) -> bytes | None:
        return client.runtime_call(name, data, block)

    name = f"the node at {client.name}"
    with naming(name):
        metadata = best_metadata(call, lambda: client.data("state_getMetadata", block))
    code = client.large_data("state_getStorage", to_hex(CODE), block) if with_code else None
    return Source(name, metadata, code)


@functools.lru_cache(maxsize=8)
def _from_file(path: Path, *stamp: int) -> Source:
    return _from_content(place(str(path)), path.read_bytes())


@functools.lru_cache(maxsize=8)
def _release(name: str, code: bytes) -> Source:
    """Give the same Source each time, so that its genesis is built once."""
    return Source(name, code=code)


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
        text = content
        if content.lstrip(_FILLER).startswith((b"{", b'"')):
            try:
                document = json.loads(content)
            except (ValueError, RecursionError) as error:
                raise InputError(f"its JSON is damaged or cut short: {error}") from None
            match document:
                case {"genesis": genesis}:
                    if not isinstance(document.get("properties") or {}, dict):
                        raise InputError("its `properties` are not a JSON object")
                    return Source(name, code=_code_in(genesis), spec=document)
                case {"metadata": dict(section)}:
                    return Source(name, _metadata_in(section))
                case {"error": refusal}:
                    raise InputError(f"it is a node's error reply, {shown(refusal, 200)}")
                case {"result": str(result)} | str(result):
                    text = result.encode(errors="replace")
        digits = text.translate(None, _FILLER).lower().removeprefix(b"0x")
        if len(digits) % 2 and digits.startswith(MAGIC.hex().encode()):
            raise InputError("its hex is cut short")
        with contextlib.suppress(binascii.Error, CodecError):
            binary = _from_binary(name, binascii.unhexlify(digits))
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


def _metadata_in(section: dict[str, object]) -> bytes | None:
    for key in ("v16_hex", "v15_hex", "v14_hex"):
        if section.get(key) and (found := _from_binary("", from_hex(section[key]))):
            return found.metadata_data
    raise InputError("it looks like a golden fixture, but has no metadata in it")


def _code_in(genesis: object) -> bytes:
    match genesis:
        case {"raw": {"top": {"0x3a636f6465": code}}}:
            return from_hex(code)
        case {"runtimeGenesis": {"code": code}} | {"runtime": {"system": {"code": code}}}:
            return from_hex(code)
    raise InputError("it is a chain spec with no runtime in its genesis, as light clients use")
