"""What metadata says, in one form for versions 14 to 16."""

from typing import NamedTuple

from chainjig.core.errors import printable
from chainjig.substrate.scale.hashing import Hasher
from chainjig.substrate.scale.registry import Docs, Field, Type
from chainjig.substrate.scale.wire import Reader, to_hex


class StorageItem(NamedTuple):
    name: str
    #: Whether an absent entry reads as `default`, and not as None.
    has_default: bool
    hashers: tuple[Hasher, ...]
    #: A tuple type when there are several hashers, and None for a plain value.
    key_type: int | None
    value_type: int
    default: bytes
    docs: Docs


class Constant(NamedTuple):
    name: str
    type: int
    value: bytes
    docs: Docs


class Pallet(NamedTuple):
    name: str
    number: int
    storage_prefix: str | None
    storage: dict[str, StorageItem]
    constants: dict[str, Constant]
    calls_type: int | None
    events_type: int | None
    errors_type: int | None
    docs: Docs


class ApiMethod(NamedTuple):
    name: str
    inputs: tuple[Field, ...]
    output: int
    docs: Docs


class Api(NamedTuple):
    name: str
    methods: dict[str, ApiMethod]
    docs: Docs


class Extension(NamedTuple):
    name: str
    #: What the extrinsic carries, and what is only signed.
    explicit_type: int
    implicit_type: int


class ExtrinsicFormat(NamedTuple):
    version: int
    address_type: int | None
    call_type: int | None
    signature_type: int | None
    extensions: tuple[Extension, ...]
    #: Only version 14 names the whole extrinsic's type, and only 15 the extensions' tuple.
    whole_type: int | None = None
    extra_type: int | None = None


class Model(NamedTuple):
    version: int
    types: tuple[Type, ...]
    pallets: dict[str, Pallet]
    extrinsic: ExtrinsicFormat
    runtime_type: int | None
    apis: dict[str, Api]
    #: The enums of all calls, events and errors, and the custom values, as they were encoded.
    ending: bytes


class RuntimeVersion(NamedTuple):
    """A runtime's name and version numbers."""

    spec_name: str
    impl_name: str
    authoring_version: int
    spec_version: int
    impl_version: int
    apis: tuple[tuple[bytes, int], ...]
    transaction_version: int
    system_version: int

    @classmethod
    def decode(cls, data: bytes) -> "RuntimeVersion":
        """Older runtimes stop before the last fields, which then have sp-version's defaults."""
        reader = Reader(data)
        return cls(
            spec_name=reader.text(),
            impl_name=reader.text(),
            authoring_version=reader.unsigned(4),
            spec_version=reader.unsigned(4),
            impl_version=reader.unsigned(4),
            apis=reader.many(lambda: (reader.take(8), reader.unsigned(4))),
            transaction_version=reader.unsigned(4) if reader.left else 1,
            system_version=reader.byte() if reader.left else 0,
        )

    @property
    def state_version(self) -> int:
        return min(self.system_version, 1)

    def __str__(self) -> str:
        return printable(f"{self.spec_name} {self.spec_version}")

    def as_json(self) -> dict[str, object]:
        return {
            "specName": self.spec_name,
            "implName": self.impl_name,
            "authoringVersion": self.authoring_version,
            "specVersion": self.spec_version,
            "implVersion": self.impl_version,
            "apis": [[to_hex(api), version] for api, version in self.apis],
            "transactionVersion": self.transaction_version,
            "systemVersion": self.system_version,
            "stateVersion": self.state_version,
        }
