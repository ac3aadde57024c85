"""A runtime's name and version numbers."""

from dataclasses import dataclass
from typing import Any

from chainjig.substrate.scale.wire import Reader, to_hex


@dataclass(frozen=True)
class RuntimeVersion:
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
        return f"{self.spec_name} {self.spec_version}"

    def as_json(self) -> dict[str, Any]:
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
