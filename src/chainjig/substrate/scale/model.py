"""What metadata says, in one form for versions 14 to 16."""

from typing import NamedTuple

from chainjig.core.errors import printable
from chainjig.substrate.scale.hashing import Hasher
from chainjig.substrate.scale.registry import Docs, Field, Type
from chainjig.substrate.scale.wire import Reader, to_hex


class StorageItem(NamedTuple):
    """A pallet's stored value or map."""

    name: str
    #: Whether an absent entry reads as `default`, and not as None.
    has_default: bool
    hashers: tuple[Hasher, ...]
    #: The keys' type: a tuple when there are several hashers, and None for a plain value.
    key_type: int | None
    value_type: int
    default: bytes
    docs: Docs


class Constant(NamedTuple):
    """A pallet's constant, with its value encoded."""

    name: str
    type: int
    value: bytes
    docs: Docs


class Pallet(NamedTuple):
    """A pallet: its storage, its constants, and the type ids of its calls, events and errors."""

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
    """A method of a runtime API. `output` is its result's type id."""

    name: str
    inputs: tuple[Field, ...]
    output: int
    docs: Docs


class Api(NamedTuple):
    """A runtime API, with its methods by name."""

    name: str
    methods: dict[str, ApiMethod]
    docs: Docs


class Extension(NamedTuple):
    """A transaction extension, such as `CheckNonce`."""

    name: str
    #: The types of what the extrinsic carries, and of what is only signed.
    explicit_type: int
    implicit_type: int


class ExtrinsicFormat(NamedTuple):
    """The types and extensions that a runtime's extrinsics are made of."""

    version: int
    address_type: int | None
    call_type: int | None
    signature_type: int | None
    extensions: tuple[Extension, ...]
    #: Only version 14 names the whole extrinsic's type, and only 15 the extensions' tuple.
    whole_type: int | None = None
    extra_type: int | None = None


class Model(NamedTuple):
    """All that one runtime's metadata says. A type's id is its index in `types`."""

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
        """Decode what `Core_version` gives.

        Older runtimes stop before the last fields, which then have sp-version's defaults.
        """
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
        """The version of the trie's layout, 0 or 1."""
        return min(self.system_version, 1)

    def __str__(self) -> str:
        return printable(f"{self.spec_name} {self.spec_version}")

    def as_json(self) -> dict[str, object]:
        """Give it as `state_getRuntimeVersion` does."""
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
