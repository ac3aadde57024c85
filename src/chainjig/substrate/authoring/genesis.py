"""The first state of a chain, from a chain spec or from the runtime's own builder."""

import functools
import json
import re
from collections.abc import Mapping

from chainjig.core.errors import InputError, shorten, shown
from chainjig.substrate.errors import RuntimeCallError
from chainjig.substrate.metadata import Metadata, parsed
from chainjig.substrate.runtime.runtime import Runtime
from chainjig.substrate.scale.keys import Keypair
from chainjig.substrate.scale.values import unknown
from chainjig.substrate.scale.wire import Reader, from_hex, optional, sized
from chainjig.substrate.sources import Source, naming
from chainjig.substrate.state.state import CODE, Child, Overlay, State

_DEV_PRESETS = ("development", "local_testnet")
_TOO_OLD = "this runtime is too old to build its own genesis. Use a raw chain spec, or fork a node"
#: The secp256k1 key of //Alice, for BEEFY.
_ECDSA_KEY = "KW39r9CJjAVzmkf9zQ4YDb2hqfAVGdRqn53eRqyruqpxAP5YL"


def genesis_state(source: Source, preset: str | None, patch: Mapping[str, object] | None) -> State:
    """Give a source's first state, from a preset with a patch on it. Each is built once."""
    if not isinstance(patch, Mapping | None) or not isinstance(preset, str | None):
        raise InputError("A preset is a name, and a patch a dict like the genesis config's JSON.")
    try:
        return _genesis_state(source, preset, json.dumps(patch or {}))
    except (TypeError, RecursionError) as error:
        raise InputError(f"A patch must be JSON: {error}.") from None


@functools.lru_cache(maxsize=8)
def _genesis_state(source: Source, preset: str | None, patch_text: str) -> State:
    runtime, patch = source.runtime, json.loads(patch_text)
    with naming(source.name):
        genesis = _table(source.spec["genesis"]) if source.spec else {}
        if genesis and (preset is not None or (patch and "raw" in genesis)):
            raise InputError(
                "a chain spec takes no preset, and a raw one no patch. Use `seed` on the node"
            )
        if "raw" in genesis:
            return _from_raw(_table(genesis["raw"]), runtime.version.state_version)
        return _build(runtime, _merge(_config(runtime, genesis, preset), patch))


def _table(value: object) -> dict[str, object]:
    if not isinstance(value, dict):
        raise InputError(f"its genesis has {shown(value, 60)} for a table")
    return value


def _from_raw(raw: dict[str, object], version: int) -> State:
    def unhex(entries: object) -> dict[bytes, bytes | None]:
        return {from_hex(key): from_hex(value) for key, value in _table(entries).items()}

    changes: dict[Child, dict[bytes, bytes | None]] = {None: unhex(raw.get("top"))}
    for name, entries in _table(raw.get("childrenDefault") or {}).items():
        changes[from_hex(name)] = unhex(entries)
    return State().updated(changes, version)


def _config(runtime: Runtime, genesis: object, preset: str | None) -> object:
    match genesis:
        case {"runtimeGenesis": {"config": config}}:
            return config
        case {"runtimeGenesis": {"patch": patch}}:
            return _merge(_preset(runtime, None), patch)
        case {"runtime": {"system": dict(system), **others}}:
            return others | {"system": {k: v for k, v in system.items() if k != "code"}}
    defaults, names = _preset(runtime, None), _preset_names(runtime)
    if preset is not None:
        if preset not in names:
            raise InputError(unknown("it has no preset", preset, names))
        return _merge(defaults, _preset(runtime, preset))
    if name := next((name for name in _DEV_PRESETS if name in names), None):
        config = _merge(defaults, _preset(runtime, name))
        # Asset Hub's preset would make over 100,000 keys for stakers that few tests want.
        has_stakers = "devStakers" in _table(_table(config).get("staking") or {})
        return _merge(config, {"staking": {"devStakers": None}}) if has_stakers else config
    return _merge(defaults, _development_patch(defaults, parsed(runtime.metadata_data)))


def _development_patch(defaults: dict[str, object], metadata: Metadata) -> dict[str, object]:
    """Make Alice the only authority of a runtime that has no development preset."""
    alice, finality = (Keypair.from_uri("//Alice", s).ss58_address for s in ("sr25519", "ed25519"))
    account = metadata.address("//Alice")
    sudo = "//Alith" if metadata.key_scheme == "ethereum" else "//Alice"
    patch: dict[str, object] = {"sudo": {"key": metadata.address(sudo)}}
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


def _preset_names(runtime: Runtime) -> list[str]:
    if "GenesisBuilder_preset_names" not in runtime.exports:
        return []
    reader = Reader(runtime.call("GenesisBuilder_preset_names"))
    return list(reader.many(reader.text))


def _preset(runtime: Runtime, name: str | None) -> dict[str, object]:
    """Give a preset's genesis config, or with no name each pallet's defaults."""
    if "GenesisBuilder_get_preset" in runtime.exports:
        wanted = optional(None if name is None else sized(name.encode()))
        reader = Reader(runtime.call("GenesisBuilder_get_preset", wanted))
        return _table(json.loads(reader.maybe(reader.sized) or "{}"))
    if "GenesisBuilder_create_default_config" in runtime.exports:
        reader = Reader(runtime.call("GenesisBuilder_create_default_config"))
        return _table(json.loads(reader.sized()))
    raise InputError(_TOO_OLD)


def _merge(config: object, patch: object) -> object:
    """Merge a patch in as sc-chain-spec does: objects by their keys, and anything else whole."""
    if not (isinstance(config, dict) and isinstance(patch, dict)):
        return patch
    return config | {key: _merge(config.get(key), value) for key, value in patch.items()}


def _build(runtime: Runtime, config: object) -> State:
    overlay, name = Overlay(State()), "GenesisBuilder_build_state"
    name = name if name in runtime.exports else "GenesisBuilder_build_config"
    if name not in runtime.exports:
        raise InputError(_TOO_OLD)
    text = json.dumps(config)
    try:
        # Presets with many stakers take long.
        result = runtime.call(name, sized(text.encode()), overlay, time_limit=300)
    except RuntimeCallError as error:
        raise InputError(f"the runtime refuses its genesis config. {error}") from None
    if (reader := Reader(result)).flag():
        # Its position is in the merged config, which the user never sees.
        words, _, column = reader.text().partition(" at line 1 column ")
        end = int(re.sub(r"\D.*", "", column, flags=re.DOTALL) or 0)
        where = f", at the end of `{text[max(end - 80, 0) : end]}`" if end else ""
        raise InputError(f"the runtime refuses its genesis config: {shorten(words, 600)}{where}")
    overlay.top.set(CODE, runtime.code)
    return overlay.settle(runtime.version.state_version)
