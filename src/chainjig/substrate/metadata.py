"""A runtime's metadata: its pallets by name, and the bytes that each value has on the chain."""

import functools
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple, TypeVar

from chainjig.core.errors import InputError, UnsupportedError
from chainjig.substrate.errors import CodecError, UnknownNameError
from chainjig.substrate.scale.codec import Codec, Storage
from chainjig.substrate.scale.encoder import account_id
from chainjig.substrate.scale.extrinsics import Extrinsics, Terms
from chainjig.substrate.scale.keys import multisig_id, ss58_encode
from chainjig.substrate.scale.model import ApiMethod, Constant, Model, Pallet, RuntimeVersion
from chainjig.substrate.scale.parse import parse, serialise
from chainjig.substrate.scale.registry import Registry, Shape, Variant
from chainjig.substrate.scale.values import IMMORTAL, Call, Era, as_call, unknown
from chainjig.substrate.scale.wire import Reader, bytes_or_hex, from_hex, to_hex
from chainjig.substrate.sources import Source, SourceName, naming, open_source

T = TypeVar("T")


class Failure(NamedTuple):
    """A `DispatchError` by name. Errors such as `BadOrigin` have no pallet."""

    pallet: str | None
    name: str
    docs: str


class Metadata:
    """A runtime's pallets and types, with the codec for them. It never changes."""

    def __init__(self, data: bytes | Model) -> None:
        """Parse bytes that start with `meta`. For a file, a node or a runtime, use `load`."""
        self.model = parse(data) if isinstance(data, bytes) else data
        # We write no version 16, so changed metadata is 15 at most.
        self.version = self.model.version if isinstance(data, bytes) else min(data.version, 15)
        self.pallets, self.apis = self.model.pallets, self.model.apis
        self.registry = Registry(self.model.types, self.model.extrinsic.call_type, None)
        system = self.pallets.get("System")
        if system and "Events" in system.storage:
            records = self.registry[system.storage["Events"].value_type]
            self.registry.event_type = self.registry.field(records.inner[0], "event")
        prefix = system.constants.get("SS58Prefix") if system else None
        # sp-core drops the top two bits, and chains that show no such address do set them.
        self.ss58_format = int.from_bytes(prefix.value, "little") % 2**14 if prefix else 42
        self.codec = Codec(self.registry, self.ss58_format)
        self._loose = Codec(self.registry, self.ss58_format, loose=True)
        self._storage: dict[tuple[str, str], Storage] = {}
        self._versions = {self.version: data} if isinstance(data, bytes) else {}

    @staticmethod
    def load(source: "SourceName | Metadata") -> "Metadata":
        """Read it from a node's URL, `sample`, or a file: metadata, a runtime or a chain spec."""
        return source if isinstance(source, Metadata) else metadata_in(open_source(source))

    @property
    def data(self) -> bytes:
        """Its bytes, which start with `meta`."""
        return self.as_version(self.version) or b""

    def __repr__(self) -> str:
        return f"<Metadata v{self.version} of {self.runtime_version}>"

    def decode(self, type_id: int, data: bytes | str) -> Any:
        """Decode bytes or hex as the type with this id.

        Unlike calls and storage, it takes the over-wide compacts of the SDK's shape corpus.
        """
        return self._strictly_if_possible(lambda codec: codec.decode(type_id, bytes_or_hex(data)))

    def encode(self, type_id: int, value: object) -> bytes:
        """Encode a value as the type with this id. It takes all that `decode` gives."""
        return self._strictly_if_possible(lambda codec: codec.encode(type_id, value))

    def _strictly_if_possible(self, work: Callable[[Codec], T]) -> T:
        try:
            return work(self.codec)
        except CodecError as error:
            try:
                return work(self._loose)
            except CodecError:
                raise error from None

    def zero(self, type_id: int) -> Any:
        """Give the value whose bytes are all 0, which for most types is their default."""
        return self.codec.read(type_id, Reader(bytes(2**14)))

    def as_version(self, version: int) -> bytes | None:
        """Give its bytes as a node would for `version`, or None if it cannot have that one."""
        if version not in self._versions and 14 <= version <= self.version:
            self._versions[version] = serialise(self.model, version)
        return self._versions.get(version)

    @functools.cached_property
    def runtime_version(self) -> RuntimeVersion:
        """The runtime's name and version numbers, from `System.Version`."""
        return RuntimeVersion.decode(self.constant_item("System", "Version").value)

    @functools.cached_property
    def extrinsics(self) -> Extrinsics:
        """The builder and decoder of this runtime's extrinsics."""
        return Extrinsics(self.codec, self.model.extrinsic)

    @functools.cached_property
    def key_scheme(self) -> str | None:
        """The scheme of a name such as `//Alice`: `sr25519`, `ethereum`, or None if unknown."""
        if not self.has_storage("System", "Account"):
            return None
        account = self.storage("System", "Account").key_types[0]
        if self.registry.shape(account) is Shape.ACCOUNT:
            return "sr25519"
        inner = self.registry.unwrap(account)
        is_short = self.registry.shape(inner) is Shape.BYTE_ARRAY
        return "ethereum" if is_short and self.registry[inner].length == 20 else None

    def terms(
        self, genesis: str, *, nonce: int = 0, tip: int = 0, era: Era = IMMORTAL, birth: str = ""
    ) -> Terms:
        """Give what an extrinsic is signed with. `birth` is the hash of its era's first block."""
        version = self.runtime_version
        numbers = version.spec_version, version.transaction_version, nonce, tip
        return Terms(from_hex(genesis), *numbers, era, from_hex(birth or genesis))

    def pallet(self, name: str) -> Pallet:
        """Give a pallet by name, or raise UnknownNameError."""
        return _named("The chain has no pallet", name, self.pallets)

    def has_storage(self, pallet: str, item: str) -> bool:
        """Tell whether the chain has this pallet, and that has this storage item."""
        return pallet in self.pallets and item in self.pallets[pallet].storage

    def storage(self, pallet: str, item: str) -> Storage:
        """Give the codec for a storage item's keys and values, or raise UnknownNameError."""
        if not isinstance(item, str) or (pallet, item) not in self._storage:
            owner = self.pallet(pallet)
            entry = _named(f"{pallet} has no storage item", item, owner.storage)
            self._storage[pallet, item] = Storage(self.codec, owner, entry)
        return self._storage[pallet, item]

    def has_constant(self, pallet: str, name: str) -> bool:
        """Tell whether the chain has this pallet, and that has this constant."""
        return pallet in self.pallets and name in self.pallets[pallet].constants

    def constant_item(self, pallet: str, name: str) -> Constant:
        """Give a constant's type, encoded value and docs, or raise UnknownNameError."""
        return _named(f"{pallet} has no constant", name, self.pallet(pallet).constants)

    def constant(self, pallet: str, name: str) -> Any:
        """Give a constant's decoded value."""
        item = self.constant_item(pallet, name)
        return self.codec.decode(item.type, item.value, f"{pallet}.{name}")

    def with_constant(self, pallet: str, name: str, value: object) -> "Metadata":
        """Give a copy of the metadata in which a constant has another value."""
        item = self.constant_item(pallet, name)
        changed = item._replace(value=self.codec.encode(item.type, value, f"{pallet}.{name}"))
        owner = self.pallets[pallet]
        owner = owner._replace(constants=owner.constants | {name: changed})
        return Metadata(self.model._replace(pallets=self.pallets | {pallet: owner}))

    def variants(self, type_id: int | None) -> dict[str, Variant]:
        """Give an enum's variants by name, as for a pallet's `calls_type`. None has none."""
        return {} if type_id is None else {v.name: v for v in self.registry[type_id].variants}

    def call(self, pallet: str, name: str) -> Variant:
        """Give a call's definition, whose fields are its arguments, or raise UnknownNameError."""
        return _named(f"{pallet} has no call", name, self.variants(self.pallet(pallet).calls_type))

    def encode_call(self, pallet: str, name: str, params: object = None) -> bytes:
        """Encode a call. `params` has its arguments, by name or in order."""
        call = self.call(pallet, name)
        arguments = self.codec.encode_arguments(call.fields, params or {}, f"{pallet}.{name}")
        return bytes((self.pallets[pallet].number, call.number)) + arguments

    def decode_call(self, data: bytes) -> Call:
        """Decode a call, and likewise the calls among its arguments."""
        return as_call(self.codec.decode(self.codec.call_type, data, "call"))

    def method(self, api: str, name: str) -> ApiMethod:
        """Give the definition of a runtime API's method. Version 14 metadata has none."""
        if self.version < 15:
            raise UnsupportedError(
                f"Version 14 metadata does not describe runtime APIs such as {api}.{name}. "
                "Use version 15, which `chainjig substrate pull` saves if the runtime has it."
            )
        methods = _named("The chain has no runtime API", api, self.apis).methods
        return _named(f"{api} has no method", name, methods)

    def encode_arguments(self, api: str, name: str, params: object = None) -> bytes:
        """Encode the arguments of a runtime API's method, given by name or in order."""
        inputs = self.method(api, name).inputs
        return self.codec.encode_arguments(inputs, params or {}, f"{api}.{name}")

    def decode_arguments(self, api: str, name: str, data: bytes) -> list[object]:
        """Decode the arguments of a runtime API's method, in order."""
        reader, inputs = Reader(data), self.method(api, name).inputs
        params = [self.codec.read(f.type, reader, f"{api}.{name}.{f.name}") for f in inputs]
        try:
            reader.finish()
        except CodecError as error:
            raise error.under(f"{api}.{name}") from None
        return params

    def encode_result(self, api: str, name: str, value: object) -> bytes:
        """Encode the result of a runtime API's method."""
        return self.codec.encode(self.method(api, name).output, value, f"{api}.{name}()")

    def decode_result(self, api: str, name: str, data: bytes) -> Any:
        """Decode the result of a runtime API's method."""
        return self.codec.decode(self.method(api, name).output, data, f"{api}.{name}()")

    def failure(self, error: object) -> Failure:
        """Name a decoded `DispatchError`."""
        match error:
            case {"Module": {"index": index, "error": code}}:
                # Until 2022 the error was one byte.
                number = code if isinstance(code, int) else from_hex(code)[0]
                for pallet in self.pallets.values():
                    for variant in self.variants(pallet.errors_type).values():
                        if (pallet.number, variant.number) == (index, number):
                            docs = " ".join(variant.docs).strip()
                            return Failure(pallet.name, variant.name, docs)
                return Failure(None, f"error {number} of pallet {index}", "")
            case dict():
                ((kind, detail),) = error.items()
                return Failure(None, detail if isinstance(detail, str) else kind, "")
        return Failure(None, str(error), "")

    def address(self, account: object) -> str:
        """Give the address, in this chain's format, of an address, a key pair or `//Alice`."""
        data = account_id(account, self.key_scheme)
        return to_hex(data) if len(data) == 20 else ss58_encode(data, self.ss58_format)

    def multisig_address(self, signatories: Iterable[object], threshold: int) -> str:
        """Give the address of a multisig that needs `threshold` of these signatories."""
        accounts = [account_id(account, self.key_scheme) for account in signatories]
        return self.address(multisig_id(accounts, threshold)[: len(accounts[0])])


#: A maker of Metadata that parses the same bytes only once.
parsed = functools.lru_cache(maxsize=8)(Metadata)


def metadata_in(source: Source) -> Metadata:
    """Give a source's own metadata, or else its runtime's."""
    runtime = None if source.metadata_data else source.runtime
    with naming(source.name):
        try:
            return parsed(runtime.metadata_data if runtime else source.metadata_data)
        except CodecError as error:
            raise InputError(f"its metadata is damaged or cut short: {error}") from None


@functools.lru_cache(maxsize=4)
def sdk_codec(metadata: Metadata) -> Any:
    """Give the bittensor SDK's own codec for this metadata, which has no type hints."""
    try:
        import bittensor_core
    except ImportError:
        raise InputError("That codec is not installed: pip install bittensor-core.") from None
    version, data = metadata.runtime_version, metadata.as_version(min(metadata.version, 15))
    numbers = version.spec_version, version.transaction_version, metadata.ss58_format
    return bittensor_core.Runtime(data, *numbers)


def _named(lacking: str, name: str, known: Mapping[str, T]) -> T:
    if not isinstance(name, str) or name not in known:
        raise UnknownNameError(unknown(lacking, name, known))
    return known[name]
