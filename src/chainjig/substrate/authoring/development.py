"""A genesis for a runtime that has no development preset: Alice is its only authority."""

from typing import Any

from chainjig.substrate.metadata import Metadata
from chainjig.substrate.scale.keys import Keypair

#: The secp256k1 key of //Alice, for BEEFY.
_ECDSA_KEY = "KW39r9CJjAVzmkf9zQ4YDb2hqfAVGdRqn53eRqyruqpxAP5YL"


def development_patch(defaults: dict[str, Any], metadata: Metadata) -> dict[str, Any]:
    """The node funds the accounts afterwards."""
    alice, finality = (Keypair.from_uri("//Alice", s).ss58_address for s in ("sr25519", "ed25519"))
    account = metadata.address("//Alice")
    sudo = "//Alith" if metadata.key_scheme == "ethereum" else "//Alice"
    patch: dict[str, Any] = {"sudo": {"key": metadata.address(sudo)}}
    if "session" in defaults:
        # That pallet sets the others' authorities.
        keys = metadata.registry[metadata.storage("Session", "NextKeys").item.value_type].fields
        named = {"grandpa": finality, "beefy": _ECDSA_KEY}
        own = {key.name: named.get(key.name or "", alice) for key in keys}
        patch["session"] = {"keys": [[account, account, own]]}
        patch["collatorSelection"] = patch["collatorStaking"] = {"invulnerables": [account]}
    else:
        patch |= {
            "aura": {"authorities": [alice]},
            "babe": {"authorities": [[alice, 1]]},
            "grandpa": {"authorities": [[finality, 1]]},
        }
    return {pallet: fields for pallet, fields in patch.items() if pallet in defaults}
